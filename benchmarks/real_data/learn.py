"""Learns the latent components' default priors, and writes priors/latent.toml.

    python -m benchmarks.real_data.learn FOLDER

It reads only the learning part of each file. The fits are by the Laplace approximation, and the
figures are iterated to near a fixed point, as in the EM algorithm.
"""

import itertools
import logging
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from calibrate.models.contagion import MODEL
from calibrate.models.contagion.national import ALL_CONSTRUCTION, for_trade
from scipy import optimize, special, stats

from benchmarks.real_data import files, holdout
from calibrate._core.arrays import Floats
from calibrate.forecast.backtest import crps
from calibrate.inference.events import LEAST_VALUES, Searched, search_record
from calibrate.inference.problem import Problem
from calibrate.model.learned import MOST_WANDER, SCALE_LOG_SD, learned_priors
from calibrate.study.trades import find_trade

Figures = dict[str, dict[str, float]]

_ROUNDS = 3
_HORIZONS = (1, 2, 3, 5)
_GRID = np.linspace(-3, 3, 7)
# Of the firms and of the mines. Small ones say next to nothing of a trend.
_LARGEST = 100
_LARGEST_SCALE = 1.5
_START: Figures = {
    "trend": {
        "slope_sd": 0.05,
        "damping": 0.5,
        "drift": 0.0,
        "drift_sd": 0.02,
        "wander": 0.1,
    },
    "shifts": {"a_year": 0.05, "sd": 1.0},
    "clusters": {"a_period": 0.02, "sd": 1.0},
    "seasons": {"size": 0.1},
    "industry": {"wander": 0.1, "noise": 0.1},
}
_HEADING = """\
# Default priors of the latent components, on the log scale and with time in years.
# `python -m benchmarks.real_data.learn FOLDER` writes this file; docs/real-data.md has the method.
# Sources: ILOSTAT (April 2021) for the slope, shifts, clusters and industries; the New York MTA
# for seasons, clusters and wander; OSHA Form 300A filings of 2023 to 2025 for a site's size, trade
# and wander; MSHA's mines of 2013 to 2016 for wander.
"""


@dataclass(frozen=True, eq=False)
class Fitted:
    """One real series, searched and fitted."""

    problem: Problem
    whole: Searched

    def sizes(self, lasting: bool) -> list[float]:
        found, coefficients = self.whole.found, self.whole.account.mode.coefficients
        pairs = zip(found, coefficients[len(coefficients) - len(found) :], strict=True)
        return [event.sd * size for (kind, event), size in pairs if kind.lasting == lasting]

    def expected_events(self, lasting: bool) -> tuple[float, int]:
        """The posterior number of events, counting those too small to find, and of periods."""
        whole = self.whole
        kind = next(each for each in whole.search.kinds if each.lasting == lasting)
        unseen = special.expit(kind.log_odds(whole.account.model, whole.account.mode))
        taken = np.isin(whole.periods, [event.period for _, event in whole.found])
        periods = int(np.ptp(whole.periods)) if lasting else len(whole.periods)
        return len(self.sizes(lasting)) + float(unseen[~taken].sum()), periods

    def likelihood(self, block: int, logs: Floats) -> Floats:
        """One scale's log marginal likelihood at these logarithms of it."""
        model, mode = self.whole.account.model, self.whole.account.mode
        axes = [[0.0] if each == block else _GRID for each in range(len(mode.scores))]
        found = []
        for log in logs:
            held = model.log_scales.copy()
            held[block] = log
            fits = (
                replace(model, log_scales=held).at(np.array(scores), mode.coefficients)
                for scores in itertools.product(*axes)
            )
            found.append(special.logsumexp([each.evidence for each in fits]))
        return np.array(found)


def searched(problem: Problem, last: int | None = None) -> Searched:
    series = problem.series[0]
    values = problem.observed[series.column][0].copy()
    values[len(values) if last is None else last + 1 :] = np.nan
    return search_record(problem, series, values, problem.exposure(series)[0, : len(values)], None)


def fitted(tables: list[pd.DataFrame]) -> list[Fitted]:
    problems = map(holdout.problem_of, tables)
    return [Fitted(problem, searched(problem)) for problem in problems]


def median_scale(fits: list[Fitted], block: int, upper: float) -> float:
    """The centre of a scale's log-normal prior, cut off at `upper`, by marginal likelihood."""
    logs = np.linspace(-7, np.log(upper), 20)
    curves = np.array([fit.likelihood(block, logs) for fit in fits])

    def loss(centre: float) -> float:
        prior = special.log_softmax(stats.norm.logpdf(logs, centre, SCALE_LOG_SD))
        return -float(special.logsumexp(curves + prior, axis=1).sum())

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-6, 0)).x))


def rare_events(fits: list[Fitted], lasting: bool) -> tuple[float, float]:
    """The chance in a period, and the SD of the slab."""
    events, periods = np.sum([fit.expected_events(lasting) for fit in fits], axis=0)
    square = np.mean([size**2 for fit in fits for size in fit.sizes(lasting)])
    # A shift's slab is centred at -sd² / 2, so its mean square is sd² + sd⁴ / 4.
    variance = 2 * (np.sqrt(1 + square) - 1) if lasting else square
    return float(events / periods), float(np.sqrt(variance))


def slopes(fits: list[Fitted]) -> tuple[Floats, Floats]:
    """Each series' posterior mean and variance of its slope."""
    widths = np.array([fit.problem.width("recordables_trend") for fit in fits])
    moments = [
        (fit.whole.account.mode.coefficients[1], fit.whole.account.mode.covariance[1, 1])
        for fit in fits
    ]
    means, variances = np.transpose(moments)
    return widths * means, widths**2 * variances


def median_step(tables: list[pd.DataFrame]) -> float:
    steps = [
        np.log(table["recordables"] / table["workers"]).diff()[table["date"].diff() == 1]
        for table in tables
    ]
    return float(pd.concat(steps).median())


def damping(fits: list[Fitted], drift: float, drift_sd: float) -> float:
    """The damping that forecasts best, by CRPS from every origin."""
    rows = [row for fit in fits for row in _forecasts(fit.problem, fit.whole)]
    ahead, change, slope, variance = np.transpose(rows)
    scores = stats.norm.ppf((np.arange(200) + 0.5) / 200)[:, None]

    def loss(choice: float) -> float:
        carried = (choice**ahead - 1) / np.log(choice)
        spread = np.sqrt(variance + (drift_sd * (ahead - carried)) ** 2)
        centre = slope * carried + drift * (ahead - carried)
        return float(crps(centre + spread * scores, change).mean())

    return float(min(np.arange(1, 10) / 10, key=loss))


def _forecasts(problem: Problem, whole: Searched) -> list[tuple[float, ...]]:
    """For each origin and horizon: the years ahead, the change, the slope and the variance."""
    cases, hours = problem.observed["recordables"][0], problem.exposures["hours"][0]
    rows = []
    for last in whole.periods[LEAST_VALUES:-1]:
        past = searched(problem, last)
        model, mode = past.account.model, past.account.mode
        level, doubt = past.account.final_level
        rate = model.record.expected[-1] / hours[last] * np.exp(level)
        slope = problem.width("recordables_trend") * mode.coefficients[1]
        wander, noise = model.scales(mode.scores)
        known = doubt + noise**2
        for later in np.intersect1d(last + np.array(_HORIZONS), whole.periods):
            due = rate * hours[later] + 0.5
            variance = known + wander**2 * (later - last) + 1 / due
            rows.append((later - last, np.log((cases[later] + 0.5) / due), slope, variance))
    return rows


def size(firms: pd.DataFrame) -> dict[str, float]:
    """rate = benchmark × (hours a year / `hours`) ^ `power`, by negative binomial regression."""
    by_firm = firms.groupby("site").agg(
        cases=("recordables", "sum"), hours=("hours", "sum"), yearly=("hours", "mean")
    )
    benchmark = for_trade(ALL_CONSTRUCTION, sorted(firms["date"].unique())).rate
    centre, power = _power_law(by_firm, benchmark, by_firm["yearly"] / 200_000)
    least, most = by_firm["yearly"].quantile([0.01, 0.999])
    return {"power": power, "hours": 200_000 * np.exp(centre), "least": least, "most": most}


def trade(firms: pd.DataFrame) -> dict[str, float]:
    """A firm's rate goes as its trade's published one to this `power`."""
    by_firm = firms.groupby("site").agg(
        cases=("recordables", "sum"), hours=("hours", "sum"), code=("trade", "first")
    )
    rates = by_firm["code"].map(lambda code: find_trade(MODEL, str(code)).rate)
    return {"power": _power_law(by_firm, 3.0, rates)[1]}


def _power_law(by_firm: pd.DataFrame, rate: float, values: pd.Series) -> Floats:
    """The centre and the power of rate × (value / e ^ centre) ^ power."""
    expected, logs = rate * by_firm["hours"] / 200_000, np.log(values)

    def loss(point: Floats) -> float:
        mean, shape = expected * np.exp(point[1] * (logs - point[0])), np.exp(point[2])
        return -float(stats.nbinom.logpmf(by_firm["cases"], shape, shape / (shape + mean)).sum())

    return optimize.minimize(loss, [0.0, -0.1, 0.0], method="Nelder-Mead").x[:2]


def write(figures: Figures) -> None:
    sections = (
        f"[{name}]\n" + "".join(f"{key} = {float(f'{each:.2g}')}\n" for key, each in table.items())
        for name, table in figures.items()
    )
    path = Path(__file__).parents[2] / "priors" / "latent.toml"
    path.write_text("\n".join([_HEADING, *sections]), encoding="utf-8")
    learned_priors.cache_clear()


def main(folder: Path) -> None:
    logging.disable(logging.WARNING)
    tables = list(files.nations(folder, "learning").values())
    figures = {name: dict(table) for name, table in _START.items()}
    firms = files.establishments(folder, "us_construction_firms", "learning", "trade")
    figures |= {"size": size(firms), "trade": trade(firms)}
    trend = figures["trend"]
    trend["drift"] = median_step(tables)
    write(figures)
    monthly = list(files.transit(folder, "learning").values())
    single = [
        each
        for name in ("us_construction_firms", "us_mines")
        for each in files.largest(files.establishments(folder, name, "learning"), _LARGEST)
    ]
    for _ in range(_ROUNDS):
        write(figures)
        nations, agencies = fitted(tables), fitted(monthly)
        trend["wander"] = median_scale([*fitted(single), *agencies], 0, MOST_WANDER)
        figures["industry"] = {
            "wander": median_scale(nations, 0, MOST_WANDER),
            "noise": median_scale(nations, 1, _LARGEST_SCALE),
        }
        figures["seasons"]["size"] = median_scale(agencies, 1, _LARGEST_SCALE)
        means, variances = slopes(nations)
        trend["slope_sd"] = np.sqrt(np.mean(means**2 + variances))
        trend["drift_sd"] = np.sqrt(np.mean((means - trend["drift"]) ** 2 + variances))
        figures["shifts"] = dict(zip(("a_year", "sd"), rare_events(nations, True), strict=True))
        clusters = rare_events([*nations, *agencies], False)
        figures["clusters"] = dict(zip(("a_period", "sd"), clusters, strict=True))
        print(figures)
    write(figures)
    trend["damping"] = damping(fitted(tables), trend["drift"], trend["drift_sd"])
    write(figures)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
