"""Reviews of simulated firms whose rate never changes, and whose cases reach the log late.

python -m benchmarks.late_reports [dates] [revisions] [unknown]
"""

import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import calibrate
from benchmarks.real_data import holdout
from benchmarks.scoreboard import Scoreboard, run_parts
from calibrate.forecast.bands import predictive
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.problem import build_problem
from calibrate.inference.sampling import prepare
from calibrate.monitoring.changes import changes
from calibrate.monitoring.findings import HELPED
from calibrate.monitoring.history import Earlier, revisions
from calibrate.monitoring.scope import scope_of
from calibrate.monitoring.signals import signals
from calibrate.monitoring.year import Measure
from calibrate.settings.study import Sampling

RUNS, CASES_A_MONTH, HOURS, MEAN_DELAY_DAYS = 40, 20, 1e6, 45
MONTHS = pd.period_range("2022-10", "2024-12", freq="M")
# The review is of September, and the folder has the three before it.
REVIEWED, EARLIER_REVIEWS = 24, 3
SAMPLING = Sampling(draws=150, warmup=200, attempts=1)


def cases_of(rng):
    """All the cases, to the end of the year, with exponential delays."""
    days = pd.date_range(MONTHS[0].start_time, MONTHS[-1].end_time)
    happened = days.repeat(rng.poisson(CASES_A_MONTH / days.days_in_month))
    delays = pd.to_timedelta(rng.exponential(MEAN_DELAY_DAYS, len(happened)).round(), "D")
    return pd.DataFrame(
        {"Date": happened, "Date reported": happened + delays, "Type": "Recordable"}
    )


def study_of(cases, months, folder, dated, **keys):
    """The log as it stood after so many months, or its monthly totals."""
    log = cases[cases["Date reported"] <= MONTHS[months - 1].end_time]
    hours = pd.DataFrame({"Month": MONTHS[:months].to_timestamp(), "Hours": HOURS})
    if not dated:
        counts = log["Date"].dt.to_period("M").value_counts().reindex(MONTHS[:months], fill_value=0)
        return calibrate.Study("contagion", hours.assign(Recordables=counts.to_numpy()), **keys)
    log.to_csv(folder / "log.csv", index=False)
    hours.to_csv(folder / "hours.csv", index=False)
    data = {"file": str(folder / "log.csv"), "hours": {"file": str(folder / "hours.csv")}}
    data |= {"from": MONTHS[0].start_time.date(), "to": MONTHS[months - 1].end_time.date()}
    return calibrate.Study("contagion", data, **keys)


def earlier_of(cases, folder):
    months = range(REVIEWED - EARLIER_REVIEWS, REVIEWED)
    tables = [study_of(cases, each, folder, dated=False).table for each in months]
    days = [str(MONTHS[each - 1].end_time.date()) for each in months]
    pairs = zip(months, [tables[0], *tables], tables, strict=False)
    altered = pd.concat(revisions(old, new).assign(review=number) for number, old, new in pairs)
    reviews = pd.DataFrame({"review": months, "as_of": days})
    return Earlier(tables[-1], {"reviews": reviews, "revisions": altered})


def reviewed(board: Scoreboard, route: str) -> None:
    rng, fitter, rows = np.random.default_rng(0), None, []
    for run in range(RUNS):
        cases, start = cases_of(rng), MONTHS[REVIEWED - (3, 6)[run % 2]].start_time.date()
        with tempfile.TemporaryDirectory() as name:
            change = {"name": "Nothing", "from": start}
            study = study_of(cases, REVIEWED, Path(name), route == "dates", changes=[change])
            earlier = earlier_of(cases, Path(name)) if route == "revisions" else None
        problem = build_problem(scope_of(study, None, earlier).study, with_actions=False)
        fitter = fitter or holdout.fitter_for(problem)
        equations = fitter.fit_equations.forecast
        problem, _ = prepare(problem, equations)
        draws = fitter.fit(problem, run, SAMPLING).flat
        prediction = predictive(JointDraws.of(problem, equations, draws, run), run)
        measure = Measure(problem)
        found = changes(measure, prediction)
        totals = (
            measure.cases_in(problem.timeline.elapsed)
            + prediction.late_cases(measure.series).sum(axis=(1, 2))
            + prediction.series["recordables"][..., problem.timeline.window].sum(axis=(1, 2))
        )
        low, middle, high = np.quantile(totals, [0.05, 0.5, 0.95])
        truth = (cases["Date"].dt.year == MONTHS[-1].year).sum()
        rows.append(
            {
                "helped": found.table["verdict"].item() == HELPED,
                "unguarded": found.table["high"].item() < 1,
                "held": low <= truth <= high,
                "error": middle / truth - 1,
                "signal": bool(signals(problem).latest),
            }
        )
    means = pd.DataFrame(rows).mean()
    detail = f"{RUNS} firms; {means['unguarded']:.2f} without the guard on the last months"
    board.at_most(f"Nothing called a help, {route}", means["helped"], 0.05, detail)
    detail = f"mean error {means['error']:+.1%}; a signal in {means['signal']:.0%}"
    board.at_least(f"Years in their 90% range, {route}", means["held"], 0.85, detail)


def dates(board: Scoreboard) -> None:
    reviewed(board, "dates")


def revisions_found(board: Scoreboard) -> None:
    reviewed(board, "revisions")


def unknown(board: Scoreboard) -> None:
    reviewed(board, "unknown")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts({"dates": dates, "revisions": revisions_found, "unknown": unknown})
