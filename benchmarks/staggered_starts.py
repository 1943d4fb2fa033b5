"""Whether a dated change's 90% interval holds its true effect, on simulated staggered starts.

python -m benchmarks.staggered_starts [at_random] [after_a_bad_spell]
"""

import logging

import numpy as np
import pandas as pd

from benchmarks.real_data import holdout
from benchmarks.scoreboard import Scoreboard, run_parts
from calibrate.inference.sampling import prepare
from calibrate.settings.study import Sampling

RUNS, SITES, TREATED = 100, 6, 4
MONTHS = pd.date_range("2022-01-01", periods=36, freq="MS")
FIRST_START, LAST_START = 12, 30
# Enough for the ends of a 90% interval.
SAMPLING = Sampling(draws=150, warmup=200, attempts=1)


def firm(rng, after_a_bad_spell):
    """The record, each treated site's start, and the true log ratio.

    A site has about 3 cases a month. All share a trend and a season, and each has passing spells
    of its own: an AR(1) process with an SD of 0.2 that halves in three months.
    """
    shape, years = (SITES, len(MONTHS)), np.arange(len(MONTHS)) / 12
    hours = 250_000 * rng.lognormal(0, 0.4, (SITES, 1)) * rng.lognormal(0, 0.1, shape)
    spells = rng.normal(0, 0.2, shape)
    for month in range(1, len(MONTHS)):
        spells[:, month] = 0.8 * spells[:, month - 1] + 0.6 * spells[:, month]
    shared = rng.normal(-0.03, 0.08) * years + 0.1 * np.sin(2 * np.pi * (years + rng.random()))
    expected = hours * 2.4 / 200_000 * np.exp(rng.normal(0, 0.4, (SITES, 1)) + shared + spells)
    cases, effect = rng.poisson(expected), rng.normal(-0.15, 0.25)
    starts = {}
    for month in np.sort(rng.integers(FIRST_START, LAST_START + 1, TREATED)):
        waiting = [site for site in range(SITES) if site not in starts]
        rates = [cases[:, part].sum(1) / hours[:, part].sum(1) for part in _halves(month)]
        worst = max(waiting, key=(rates[1] / (rates[0] + 1e-9)).__getitem__)
        site = worst if after_a_bad_spell else int(rng.choice(waiting))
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


def coverage(board: Scoreboard, name: str, after_a_bad_spell: bool) -> None:
    rng, fitter, rows = np.random.default_rng(int(after_a_bad_spell)), None, []
    for run in range(RUNS):
        table, starts, effect = firm(rng, after_a_bad_spell)
        problem = holdout.problem_of(table, changes=[{"name": "It", "sites": starts}])
        fitter = fitter or holdout.fitter_for(problem)
        problem, _ = prepare(problem, fitter.fit_equations.forecast)
        draws = fitter.fit(problem, run, SAMPLING).flat["recordables_change_1"]
        rows.append(np.quantile(draws, [0.05, 0.5, 0.95]) - effect)
    low, error, high = np.transpose(rows)
    held = np.mean(low * high <= 0)
    detail = (
        f"{RUNS} firms, ± {np.sqrt(held * (1 - held) / RUNS):.2f}; in the log ratio, mean error "
        f"{error.mean():+.3f} ± {error.std(ddof=1) / np.sqrt(RUNS):.3f}, "
        f"mean width {np.mean(high - low):.2f}"
    )
    board.at_least(f"True effects in the 90% interval, {name}", held, 0.85, detail)
    board.at_most(f"True effects in the 90% interval, {name}", held, 0.95)


def at_random(board: Scoreboard) -> None:
    coverage(board, "sites chosen at random", False)


def after_a_bad_spell(board: Scoreboard) -> None:
    coverage(board, "sites chosen for a bad half-year", True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts({each.__name__: each for each in (at_random, after_a_bad_spell)})
