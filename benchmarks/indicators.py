"""How often a leading indicator is found, and a useless one passes, on simulated firms.

python -m benchmarks.indicators [a_lead] [no_lead]
"""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.real_data import holdout
from benchmarks.scoreboard import Scoreboard, run_parts
from calibrate.inference.indicators import with_indicators
from calibrate.latent.component import FOLLOWS, PREDICTS

RUNS, SITES = 100, 10
MONTHS = pd.date_range("2022-01-01", periods=36, freq="MS")
NAMES = ["Overtime %", "New starters %", "Observations", "Inspections", "Toolbox talks"]


@dataclass(frozen=True)
class Firms:
    """A kind of firm, whose rate is 3 cases in 200,000 hours."""

    seed: int
    # Of a typical site, in a month.
    hours: float = 40_000
    # For one SD of last month's overtime.
    ratio: float = 1.0
    # Whether the rate and the indicators have trends, seasons and spells, and share bad months.
    rough: bool = False


def persistent(rng, shape, kept=0.6):
    """Standard normal AR(1) paths, as [site, month]."""
    paths = rng.normal(size=shape)
    for month in range(1, shape[1]):
        paths[:, month] = kept * paths[:, month - 1] + np.sqrt(1 - kept**2) * paths[:, month]
    return paths


def firm(rng, kind):
    """Only overtime may lead. Talks follow this month's and last month's cases."""
    shape, years = (SITES, len(MONTHS)), np.arange(len(MONTHS)) / 12
    hours = kind.hours * rng.lognormal(-0.1, 0.4, (SITES, 1)) * rng.lognormal(0, 0.2, shape)
    overtime, starters = persistent(rng, shape), rng.normal(size=shape)
    logs = rng.normal(-0.08, 0.4, (SITES, 1)) + np.log(kind.ratio) * np.roll(overtime, 1, axis=1)
    cards = rng.lognormal(0, 0.5, (SITES, 1)) * np.exp(0.2 * persistent(rng, shape))
    if kind.rough:
        logs += 0.2 * persistent(rng, shape, 0.8) + rng.normal(0, 0.15, len(MONTHS))
        logs += -0.1 * (years - 1.5) + 0.15 * np.sin(2 * np.pi * years)
        cards *= np.exp(0.3 * years)
        starters = 0.5 * starters + rng.normal(size=len(MONTHS))
    cases = rng.poisson(3 * hours / 200_000 * np.exp(logs))
    columns = [
        rng.uniform(10, 20, (SITES, 1)) + 3 * overtime,
        12 + 3 * starters,
        rng.poisson(cards * hours / 500),
        rng.poisson(hours / 5000),
        rng.poisson(3 + 2 * cases + 2 * np.pad(cases, ((0, 0), (1, 0)))[:, :-1]),
    ]
    rows = {
        "site": np.repeat([f"S{site}" for site in range(SITES)], len(MONTHS)),
        "date": np.tile(MONTHS, SITES),
        "hours": hours.round().ravel(),
        "recordables": cases.ravel(),
    }
    named = {name: each.round(1).ravel() for name, each in zip(NAMES, columns, strict=True)}
    return pd.DataFrame(rows | named)


def tested(table, names):
    """The rows of `indicators.csv`, with no fit."""
    problem = with_indicators(holdout.problem_of(table, indicators=names))
    found = problem.discrepancy.structures[problem.main_series.column].indicators
    return pd.DataFrame(found).set_index("indicator")


def of_firms(kind: Firms) -> tuple[pd.DataFrame, str]:
    """[firm, (column, indicator)], and their mean cases in words."""
    rng = np.random.default_rng(kind.seed)
    tables = [firm(rng, kind) for _ in range(RUNS)]
    found = pd.DataFrame([tested(each, NAMES).unstack() for each in tables])
    return found, f"{np.mean([each['recordables'].sum() for each in tables]):.0f} cases"


def a_lead(board: Scoreboard) -> None:
    for kind in (Firms(0, 20_000, 1.3), Firms(1, 40_000, 1.3), Firms(2, 80_000, 1.3, rough=True)):
        found, size = of_firms(kind)
        lead = found.xs(NAMES[0], axis=1, level=1)
        others = (found["verdict"][NAMES[1:]] == PREDICTS).any(axis=1).mean()
        held = ((lead["low"] <= kind.ratio) & (kind.ratio <= lead["high"])).mean()
        detail = f"median ratio {lead['ratio'].median():.2f}; {held:.2f} of intervals hold it"
        board.at_least(f"Leads found, {size}", (lead["verdict"] == PREDICTS).mean(), 0.8, detail)
        board.at_most(f"Firms at which another passes, {size}", others, 0.1)


def no_lead(board: Scoreboard) -> None:
    for kind in (Firms(3), Firms(4, rough=True), Firms(5, 400_000, rough=True)):
        found, size = of_firms(kind)
        passes, follows = found["verdict"] == PREDICTS, found["verdict"] == FOLLOWS
        detail = f"pass {passes.mean().tolist()}; follow {follows.mean().tolist()}"
        name = f"Firms at which any passes, {size}{', rough' * kind.rough}"
        board.at_most(name, passes.any(axis=1).mean(), 0.1, detail)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts({each.__name__: each for each in (a_lead, no_lead)})
