"""Forecasts of Chicago's weekly failed inspections by `supervision`, beside a constant's.

    python -m benchmarks.real_data.inspections FOLDER

Each origin is a whole fit with default settings on the earlier weeks, which forecasts the next half
year with its true numbers of inspections. Exits 1 if a bar is missed.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import calibrate
from benchmarks.real_data import holdout
from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate.forecast import baselines
from calibrate.forecast.bands import predictive
from calibrate.forecast.fit import Fit, fit_and_score
from calibrate.forecast.forecast import Forecast
from calibrate.inference.problem import build_problem

FIRST_ORIGIN, ORIGINS, HORIZON = 52, 5, 26
LEAST_COVERAGE, MOST_CRPS = 0.85, 1.05
COLUMN = "inspections_failed"


def forecasts(fit: Fit, weeks: pd.DataFrame, origin: int) -> Iterator[tuple[str, Floats]]:
    """Each forecaster's draws of the failures after the origin, [draw, week]."""
    times, failed, done = (
        np.asarray(each, float) for each in (weeks.index, weeks[COLUMN], weeks["inspections"])
    )
    with_true_exposure = replace(fit.problem, exposures={"inspections": done[None]})
    forecast = Forecast(fit.posterior, fit.baselines, with_true_exposure)
    for name, joint in (("calibrate", forecast.joint), ("equations alone", forecast.own())):
        yield name, predictive(joint, fit.seed).series[COLUMN][:, 0, origin:]
    past = baselines.Record.of(times[:origin], failed[:origin], done[:origin], "proportion")
    rng = stream(0, "constant", origin)
    shares = baselines.constant(past, times[origin:], rng, holdout.DRAWS).rate
    yield "constant", baselines.recorded(shares, np.nan_to_num(done[origin:]), "proportion", rng)


def scored(weeks: pd.DataFrame, origin: int) -> pd.DataFrame:
    """The scores of each week after one origin, as shares of the week's inspections."""
    weeks = weeks[: origin + HORIZON]
    study = calibrate.Study("supervision", weeks[:origin].dropna(), forecast={"horizon": HORIZON})
    # A fit that fails is scored too, and the summary says how many did.
    fit = fit_and_score(build_problem(study), allow_failed=True)
    assert fit.baselines is not None
    later = weeks[origin:]
    print(f"From {later['date'].iloc[0]:%Y-%m-%d}:", fit.baselines.verdict, fit.baselines.weights)
    actual, done = later[COLUMN].to_numpy(float), later["inspections"].to_numpy(float)
    seen = np.isfinite(actual)
    draws = {name: (each / done)[:, seen] for name, each in forecasts(fit, weeks, origin)}
    rng = stream(0, "pit", origin)
    return holdout.scored(draws, (actual / done)[seen], rng, origin=origin, passed=fit.passed)


def main() -> int:
    file = holdout.arguments().folder / "chicago_inspections.csv"
    rows = pd.read_csv(file, parse_dates=["date"])
    weeks = rows[rows["inspections"] > 0].set_index("date").asfreq("7D").reset_index()
    # An origin follows a week with data, since a fit's forecast begins where its data end.
    possible = weeks.index[weeks[COLUMN].shift().notna()]
    possible = possible[(possible >= FIRST_ORIGIN) & (possible <= len(weeks) - HORIZON)]
    if not len(possible):
        sys.exit(f"{file} needs at least {FIRST_ORIGIN + HORIZON} weeks")
    origins = sorted(set(possible[np.linspace(0, len(possible) - 1, ORIGINS).round().astype(int)]))
    scores = pd.concat(scored(weeks, origin) for origin in origins)
    print(
        scores.pivot_table("crps", "origin", "method").round(4), holdout.summary(scores), sep="\n"
    )
    means = scores.groupby("method")[["in_90", "crps"]].mean()
    coverage, error = means.loc["calibrate"]
    return int(coverage < LEAST_COVERAGE or error > MOST_CRPS * means["crps"]["constant"])


if __name__ == "__main__":
    sys.exit(main())
