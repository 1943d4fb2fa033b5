"""Leading indicators, lists of sites and new projects' targets, on real records.

python -m benchmarks.real_data.what_next FOLDER
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.indicators import tested
from benchmarks.real_data import files, holdout
from calibrate.forecast.fit import Fit
from calibrate.forecast.project import NewSite, Staffing
from calibrate.forecast.scenario import Scenario, predict
from calibrate.inference.problem import Problem
from calibrate.inference.sampling import sample
from calibrate.monitoring.findings import BY_CASES, BY_FORECAST, BY_HOURS
from calibrate.monitoring.next_quarter import at_top, track_record
from calibrate.monitoring.signals import signals
from calibrate.settings.study import ForecastSettings
from calibrate.study.trades import find_trade

_FITTED_SITES = 300
_SHORT = holdout.SAMPLING.model_dump()


def taiwan(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(folder / "taiwan_contractors.csv")
    return rows.rename(columns={"major_accidents": "recordables"})


def new_york(folder: Path) -> pd.DataFrame:
    """The months in which the feed ran. The days on which a site was listed stand for its hours."""
    rows = pd.read_csv(folder / "nyc_sites_monthly.csv").query(
        "feed_stalled == 0 and days_seen > 0"
    )
    rows = rows.assign(hours=800 * rows["days_seen"], recordables=rows["accidents"])
    return rows[["site", "date", "hours", "recordables", "score_at_start"]]


def lists(problem: Problem) -> dict[str, float]:
    record = track_record(problem, signals(problem))
    return {by: record.share(by) for by in (BY_FORECAST, BY_HOURS, BY_CASES)} | {"n": record.cases}


def fit_before_last_year(rows: pd.DataFrame) -> tuple[Fit, pd.DataFrame]:
    """A short fit to the first sites' earlier years, and every site's last year."""
    is_last = rows["date"] == rows["date"].max()
    own = rows[~is_last & rows["site"].isin(rows["site"].unique()[:_FITTED_SITES])]
    posterior, _ = sample(holdout.problem_of(own, sampling=_SHORT))
    return Fit(posterior), rows[is_last].set_index("site")


def own_list(fit: Fit, last: pd.DataFrame) -> dict[str, float]:
    """The fit's own list, beside the quick forecast's that stands in for it in a track record."""
    problem, series = fit.problem, fit.problem.main_series
    joint = predict(fit, Scenario(ForecastSettings(horizon=1))).joint.known_sites()
    rates = joint.level(series, joint.outputs([series.output]))[..., -1].mean(axis=0)
    cases = last["recordables"][list(problem.table.sites)].to_numpy()
    return {"the fit's": at_top(rates * joint.exposure("hours")[:, -1], cases) / cases.sum()}


def targets(fit: Fit, last: pd.DataFrame) -> pd.DataFrame:
    """Each firm that the fit has not seen, taken as a new project."""
    unseen = last.drop(list(fit.problem.table.sites))
    site, rows = NewSite(predict(fit, Scenario(ForecastSettings(horizon=1)))), []
    year = Staffing.of(fit.problem, [1 / 12] * 12)
    for firm in unseen.itertuples():
        staffing = replace(year, by_period=firm.hours * year.by_period)
        row = site.project(staffing, find_trade(fit.problem.model, str(firm.trade))).row
        rows.append((row.chance, firm.recordables <= row.target_cases, firm.hours))
    found = pd.DataFrame(rows, columns=["stated", "met", "hours"])
    thirds = found.groupby(pd.qcut(found["hours"], 3), observed=True)
    return pd.concat([thirds.mean(), found.mean().to_frame(f"all {len(found)}").T])


def main() -> None:
    given = holdout.arguments()
    folder = given.folder
    print(tested(taiwan(folder), ["penalties", "fall_penalties"]).round(3).to_string())
    print(tested(new_york(folder), ["score_at_start"]).round(3).to_string(), flush=True)
    records = {
        "firms": files.establishments(folder, "us_construction_firms", given.part, "trade"),
        "mines": files.establishments(folder, "us_mines", given.part),
        "New York": new_york(folder),
        "Taiwan": taiwan(folder),
    }
    shares = {name: lists(holdout.problem_of(rows)) for name, rows in records.items()}
    print(pd.DataFrame(shares).T.round(3).to_string(), flush=True)
    for name in ("firms", "mines"):
        rows = records[name]
        fit, last = fit_before_last_year(rows)
        problem = holdout.problem_of(rows[rows["site"].isin(fit.problem.table.sites)])
        latest = track_record(problem, signals(problem)).table.tail(3).set_index("list")
        others = dict(latest["at_top_fifth"] / latest["cases"])
        print(name, {by: np.round(each, 3) for by, each in (own_list(fit, last) | others).items()})
        if "trade" in rows:
            print(targets(fit, last).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
