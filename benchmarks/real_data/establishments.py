"""Scores forecasts of the last year's cases at firms and mines: pooled, and large firms alone.

python -m benchmarks.real_data.establishments FOLDER
"""

import numpy as np
import pandas as pd

from benchmarks.real_data import files, holdout, rivals

_MOST_SITES = 1000
_LARGE_HOURS = 1e6


def pooled(rows: pd.DataFrame) -> pd.DataFrame:
    problem = holdout.problem_of(rows[rows["site"].isin(rows["site"].unique()[:_MOST_SITES])])
    cases, last = problem.observed["recordables"], problem.timeline.fitted - 1
    hours = problem.exposures["hours"]
    ((_, draws, passed),) = holdout.forecasts(problem, [last])
    past = cases[:, :last].sum(axis=1), hours[:, :last].sum(axis=1)
    methods = {
        "calibrate": draws[..., last],
        "credibility": rivals.credibility(*past, hours[:, last]),
    }
    return holdout.scored(methods, cases[:, last], np.random.default_rng(0), passed=passed)


def alone(rows: pd.DataFrame) -> pd.DataFrame:
    """The firms that were large before the held-out year, each in a fit of its own."""
    earlier = rows[rows["date"] < rows["date"].max()].groupby("site")["hours"].mean()
    large = rows[rows["site"].isin(earlier.index[earlier > _LARGE_HOURS])]
    problems = [holdout.problem_of(own.drop(columns="site")) for _, own in large.groupby("site")]
    fitter, rng, scores = holdout.fitter_for(problems[0]), np.random.default_rng(0), []
    for problem in problems:
        last = problem.timeline.fitted - 1
        ((_, draws, passed),) = holdout.forecasts(problem, [last], fitter)
        actual = problem.observed["recordables"][:, last]
        scores.append(holdout.scored({"calibrate": draws[..., last]}, actual, rng, passed=passed))
    return pd.concat(scores)


def main() -> None:
    given = holdout.arguments()
    firms, mines = (
        files.establishments(given.folder, name, given.part)
        for name in ("us_construction_firms", "us_mines")
    )
    large = alone(firms)
    bias = large["mean"].sum() / large["actual"].sum() - 1
    print(f"Large firms alone, biased by {bias:+.1%}\n{holdout.summary(large)}", flush=True)
    for name, rows in (("Firms", firms), ("Mines", mines)):
        print(f"{name}\n{holdout.summary(pooled(rows))}", flush=True)


if __name__ == "__main__":
    main()
