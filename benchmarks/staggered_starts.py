"""A dated change's interval and verdict, on simulated firms whose sites start on their own dates.

python -m benchmarks.staggered_starts [at_random] [after_a_bad_spell] [halving] [nothing]
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.real_data import holdout
from benchmarks.scoreboard import Scoreboard, run_parts
from calibrate._core.distributions import Z95
from calibrate.forecast.bands import predictive
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.sampling import prepare
from calibrate.latent.changes import STEP_SD
from calibrate.monitoring.changes import changes
from calibrate.monitoring.findings import HELPED
from calibrate.monitoring.precision import StepDesign
from calibrate.monitoring.year import Measure
from calibrate.settings.study import Sampling

RUNS, SITES, TREATED = 100, 6, 4
MONTHS = pd.date_range("2022-01-01", periods=36, freq="MS")
FIRST_START, LAST_START = 12, 30
# Enough for the ends of a 90% interval.
SAMPLING = Sampling(draws=150, warmup=200, attempts=1)
# The firms take these in turn: no entry of the catalogue, a programme, and equipment.
ENTRIES = ({}, {"use": "foreman_coaching"}, {"use": "slip_prevention"})


@dataclass(frozen=True)
class Firms:
    """A kind of firm. By default a site has about 3 cases a month, and the effect is drawn."""

    seed: int
    after_a_bad_spell: bool = False
    # Whether every site starts on one date, so that there are no controls.
    together: bool = False
    ratio: float | None = None
    # About how many the whole record has.
    cases: float | None = None


def firm(rng, kind):
    """The record, each treated site's start, and the true log ratio.

    All sites share a trend and a season, and each has passing spells of its own: an AR(1) process
    with an SD of 0.2 that halves in three months.
    """
    shape, years = (SITES, len(MONTHS)), np.arange(len(MONTHS)) / 12
    hours = 250_000 * rng.lognormal(0, 0.4, (SITES, 1)) * rng.lognormal(0, 0.1, shape)
    spells = rng.normal(0, 0.2, shape)
    for month in range(1, len(MONTHS)):
        spells[:, month] = 0.8 * spells[:, month - 1] + 0.6 * spells[:, month]
    shared = rng.normal(-0.03, 0.08) * years + 0.1 * np.sin(2 * np.pi * (years + rng.random()))
    expected = hours * 2.4 / 200_000 * np.exp(rng.normal(0, 0.4, (SITES, 1)) + shared + spells)
    treated = SITES if kind.together else TREATED
    if kind.cases:
        share_after = treated / SITES * (1 - (FIRST_START + LAST_START) / 2 / len(MONTHS))
        scale = kind.cases / expected.sum() / (1 - share_after * (1 - kind.ratio))
        hours, expected = scale * hours, scale * expected
    cases = rng.poisson(expected)
    effect = rng.normal(-0.15, 0.25) if kind.ratio is None else np.log(kind.ratio)
    months, starts = rng.integers(FIRST_START, LAST_START + 1, treated), {}
    for month in np.full(treated, months[0]) if kind.together else np.sort(months):
        waiting = [site for site in range(SITES) if site not in starts]
        rates = [cases[:, part].sum(1) / hours[:, part].sum(1) for part in _halves(month)]
        worst = max(waiting, key=(rates[1] / (rates[0] + 1e-9)).__getitem__)
        site = worst if kind.after_a_bad_spell else int(rng.choice(waiting))
        starts[site] = MONTHS[month].date()
        cases[site, month:] = rng.poisson(expected[site, month:] * np.exp(effect))
    rows = {
        "site": np.repeat([f"S{site}" for site in range(SITES)], len(MONTHS)),
        "date": np.tile(MONTHS, SITES),
        "hours": hours.round().ravel(),
        "recordables": cases.ravel(),
    }
    return pd.DataFrame(rows), {f"S{site}": day for site, day in starts.items()}, effect


def _halves(month):
    """The months up to the last half-year, and that half-year."""
    return slice(month - 6), slice(month - 6, month)


def _problem(table, starts, entry):
    return holdout.problem_of(table, changes=[{"name": "It", "sites": starts, **entry}])


@cache
def _fitter():
    table, starts, _ = firm(np.random.default_rng(0), Firms(0))
    return holdout.fitter_for(_problem(table, starts, {}))


def reviewed(kind: Firms) -> Iterator[dict]:
    """Each firm's row of `changes.csv`, with the truth and the SD that its design foretold."""
    rng, fitter = np.random.default_rng(kind.seed), _fitter()
    equations = fitter.fit_equations.forecast
    for run in range(RUNS):
        table, starts, effect = firm(rng, kind)
        problem, _ = prepare(_problem(table, starts, ENTRIES[run % len(ENTRIES)]), equations)
        draws = fitter.fit(problem, run, SAMPLING).flat
        prediction = predictive(JointDraws.of(problem, equations, draws, run), run)
        [change] = problem.discrepancy.changes()
        design = StepDesign.of(prediction, change.series, change.starts[None, :-1], change.unit)
        yield {
            **changes(Measure(problem), prediction).table.iloc[0],
            "effect": effect,
            "cases": table["recordables"].sum(),
            "foretold_sd": (design.precision() + STEP_SD**-2) ** -0.5,
        }


def _share(found: pd.Series) -> tuple[float, str]:
    share = found.mean()
    return share, f"{len(found)} firms, ± {np.sqrt(share * (1 - share) / len(found)):.3f}"


def coverage(board: Scoreboard, name: str, kind: Firms) -> None:
    rows = pd.DataFrame(reviewed(kind))
    low, error, high = (np.log(rows[each]) - rows["effect"] for each in ("low", "ratio", "high"))
    held, detail = _share(low * high <= 0)
    detail += (
        f"; in the log ratio, mean error {error.mean():+.3f} ± {error.sem():.3f}, "
        f"mean width {np.mean(high - low):.2f}"
    )
    board.at_least(f"True effects in the 90% interval, {name}", held, 0.85, detail)
    board.at_most(f"True effects in the 90% interval, {name}", held, 0.95)


def called_a_help(kind: Firms) -> tuple[float, str]:
    rows = pd.DataFrame(reviewed(kind))
    share, detail = _share(rows["verdict"] == HELPED)
    beside = np.log(rows["high"] / rows["low"]) / (2 * Z95) / rows["foretold_sd"]
    return share, (
        f"{detail}; {rows['cases'].mean():.0f} cases; {rows['verdict'].value_counts().to_dict()}; "
        f"{np.mean(rows['high'] < 1):.2f} with an interval below 1; "
        f"the fit's SD over the design's {beside.mean():.2f}, SD {beside.std():.2f}"
    )


def at_random(board: Scoreboard) -> None:
    coverage(board, "sites chosen at random", Firms(0))


def after_a_bad_spell(board: Scoreboard) -> None:
    coverage(board, "sites chosen for a bad half-year", Firms(1, after_a_bad_spell=True))


def halving(board: Scoreboard) -> None:
    for name, kind in {
        "staggered starts": Firms(2, ratio=0.5, cases=200),
        "all sites at once": Firms(3, together=True, ratio=0.5, cases=200),
    }.items():
        share, detail = called_a_help(kind)
        board.at_least(f"Halvings called a help, {name}", share, 0.9, detail)


def nothing(board: Scoreboard) -> None:
    for name, kind in {
        "staggered starts": Firms(4, ratio=1.0, cases=200),
        "all sites at once": Firms(5, together=True, ratio=1.0, cases=200),
        "after a bad half-year": Firms(6, after_a_bad_spell=True, ratio=1.0, cases=200),
    }.items():
        share, detail = called_a_help(kind)
        board.at_most(f"No effect called a help, {name}", share, 0.05, detail)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts({each.__name__: each for each in (at_random, after_a_bad_spell, halving, nothing)})
