"""How often a change at a made-up date shows an effect, and whether a real one is found.

    python -m benchmarks.real_data.made_up_dates FOLDER

Britain's seat-belt law took effect in February 1983, and did not cover rear seats. Each fit has
four years before its date and nearly two after it, as the law has.
"""

import numpy as np
import pandas as pd

from benchmarks.real_data import holdout
from calibrate.inference.fitter import Fitter
from calibrate.inference.problem import Problem
from calibrate.inference.sampling import prepare

_LAW = pd.Timestamp("1983-02-01")
# Five months apart, so that they fall in every season.
_MADE_UP = pd.date_range("1973-01-01", "1981-02-01", freq="5MS")
_BEFORE, _AFTER = 48, 23


def around(rows: pd.DataFrame, day: pd.Timestamp) -> Problem:
    first, end = day - pd.DateOffset(months=_BEFORE), day + pd.DateOffset(months=_AFTER)
    inside = rows.loc[rows["date"].between(first, end, "left"), ["date", "hours", "recordables"]]
    return holdout.problem_of(inside, changes=[{"name": "change", "from": day.date()}])


def effect(problem: Problem, fitters: dict[tuple[str, ...], Fitter]) -> list[float]:
    """In percent: the median, and the ends of the 90% interval."""
    # The default priors differ in kind with a series' size.
    if problem.data_driven not in fitters:
        fitters[problem.data_driven] = holdout.fitter_for(problem)
    fitter = fitters[problem.data_driven]
    problem, _ = prepare(problem, fitter.fit_equations.forecast)
    posterior = fitter.fit(problem, 0, holdout.SAMPLING)
    return list(
        100 * np.expm1(np.quantile(posterior.flat["recordables_change_1"], [0.5, 0.05, 0.95]))
    )


def main() -> None:
    rows = pd.read_csv(holdout.arguments().folder / "seat_belt_law.csv", parse_dates=["date"])
    fitters: dict[tuple[str, ...], Fitter] = {}
    table = pd.DataFrame(
        [
            (site, day, *effect(around(own, day), fitters))
            for site, own in rows.groupby("site")
            for day in (*_MADE_UP, _LAW)
        ],
        columns=["series", "date", "percent", "low", "high"],
    )
    table["shows"] = table["low"] * table["high"] > 0
    made_up = table[table["date"] != _LAW]
    print(f"{made_up['shows'].sum()} of {len(made_up)} made-up dates show an effect")
    print(table[table["shows"] | (table["date"] == _LAW)].round(1).to_string(index=False))


if __name__ == "__main__":
    main()
