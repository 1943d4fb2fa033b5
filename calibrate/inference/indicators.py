"""Whether each leading indicator improves a series' forecast, or only follows the series.

It is a test of Granger causality. A credibility forecast from each site's earlier values is the
offset of a regression on the series' own lags, to which the indicator is added. Like the search for
events, it is settled before the fit, which then has a term for each indicator that predicts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.distributions import Z95
from calibrate.inference.mixed_model import SCORES, Counts, Measures, MixedModel, Record
from calibrate.inference.problem import Problem
from calibrate.inference.sequential import predictives, record_of
from calibrate.inference.unknowns import spread_name
from calibrate.latent.component import FOLLOWS, NO_EVIDENCE, PREDICTS, Indicator
from calibrate.latent.covariates import COEFFICIENT_SD
from calibrate.latent.indicators import History, periods_a_lag

# The chance that any useless indicator passes. It is shared as if there were at least five.
_FALSE_FINDS, _LEAST_SHARES = 0.1, 5
# Each lag's share of that, from the shortest.
_LAG_SHARES = np.array([0.6, 0.2, 0.2])
# The series has more lags, since a follower echoes it late.
_OWN_LAGS = 5
_MOST_ORIGINS = 36
# The prior of the variation beyond Poisson, as `MixedModel` takes it.
_LOG_NOISE = (np.log(0.3) + SCORES)[None]


class _Coefficient(NamedTuple):
    mean: float
    sd: float
    # The size of the test statistic, which is a standard normal where there is no effect.
    z: float


@dataclass(frozen=True, eq=False)
class _Panel:
    """The values that had a forecast from earlier ones, in order of time."""

    values: Floats
    expected: Floats
    counts: bool
    # The site and the period of each.
    cells: tuple[Integers, Integers]
    # [control, value], each with a standard normal coefficient.
    controls: Floats
    # The normal score of the noise. Every regression has the same, so that their scores compare.
    noise: Floats

    def row(self, regressor: Floats) -> Floats:
        """From [site, period], scaled by its coefficient's prior SD."""
        return np.asarray(COEFFICIENT_SD * np.nan_to_num(regressor[self.cells]))

    def with_controls(self, regressors: Sequence[Floats]) -> "_Panel":
        return replace(self, controls=np.vstack([self.controls, *map(self.row, regressors)]))

    def coefficient(self, regressor: Floats) -> _Coefficient:
        """Its variance grows by the periods' design effect, as all sites may share a bad month."""
        basis = self.with_controls([regressor]).controls
        mode = self.model(basis).at(self.noise)
        pulls = np.bincount(self.cells[1], mode.gradient * (mode.covariance[-1] @ basis), 1)
        mean, variance = mode.coefficients[-1], mode.covariance[-1, -1]
        # How far the shrunk estimate strays by chance, by the model or else by its residuals.
        by_chance = max(variance * (1 - variance), (pulls**2).sum(), 1e-12)
        sd = np.sqrt(by_chance + variance**2)
        return _Coefficient(COEFFICIENT_SD * mean, COEFFICIENT_SD * sd, abs(mean) / by_chance**0.5)

    @cached_property
    def held_out(self) -> float:
        """The log score of forecasts of each period, from a fit to the periods before it."""
        periods, total, start = self.cells[1], 0.0, None
        for block in filter(len, np.array_split(np.unique(periods), _MOST_ORIGINS)):
            model = self.model(self.controls, periods < block[0])
            start, ahead = model.at(self.noise, start).coefficients, np.isin(periods, block)
            noise = model.scales(self.noise)[-1]
            total += self._record(ahead).terms(start @ self.controls[:, ahead], noise)[0]
        return total

    def _record(self, kept: Booleans | slice) -> Record:
        values, expected = self.values[kept], self.expected[kept]
        if self.counts:
            return Counts(values, expected)
        return Measures(np.log(values / expected), np.zeros(len(values)))

    def model(self, basis: Floats, kept: Booleans | slice = slice(None)) -> MixedModel:
        return MixedModel(self._record(kept), basis[:, kept], (-1,) * len(basis), _LOG_NOISE)


def with_indicators(problem: Problem) -> Problem:
    """The problem with its indicators tested, and a term for each one that predicts."""
    series, names = problem.main_series, problem.study.settings.indicators
    discrepancy = problem.discrepancy
    structure = discrepancy.structures[series.column]
    if structure.indicators or not names:
        return problem
    history = History(problem.study, discrepancy.scopes[series.column], discrepancy.of(series))
    panel, level = _panel(problem, history), _FALSE_FINDS / max(len(names), _LEAST_SHARES)
    tested = tuple(_tested(name, history, panel, level) for name in names)
    leads = history.leads(tested)
    structures = {**discrepancy.structures, series.column: replace(structure, indicators=tested)}
    components = (*discrepancy.components, *leads)
    coefficients = {each.name: each for lead in leads for each in lead.parameters()}
    # In the order that a stored fit's problem is built with.
    spreads = {name: problem.parameters[name] for name in map(spread_name, problem.pooled)}
    others = {name: each for name, each in problem.parameters.items() if name not in spreads}
    return replace(
        problem,
        discrepancy=replace(discrepancy, components=components, structures=structures),
        parameters=others | coefficients | spreads,
    )


def _panel(problem: Problem, history: History) -> _Panel:
    """Its controls are a level, a trend, the dated changes and the series' own lags."""
    series = problem.main_series
    record = record_of(problem, series)
    assert record is not None
    expected = predictives(record, [1])[1].mean
    periods, sites = np.nonzero(np.isfinite(record.values + expected).T)
    cells, step = (sites, periods), periods_a_lag(problem.table.axis)
    line = np.array([np.ones(len(periods)), periods / problem.timeline.fitted - 0.5])
    own = history.scores(series.column)
    controls = [history.lagged(own, 1 + step * each) for each in range(_OWN_LAGS)]
    controls += [each.after(len(expected.T)) for each in problem.discrepancy.changes(series)]
    panel = _Panel(record.values[cells], expected[cells], record.counts, cells, line, np.zeros(1))
    panel = panel.with_controls(controls)
    return replace(panel, noise=panel.model(panel.controls).fit().scores)


def _tested(name: str, history: History, panel: _Panel, level: float) -> Indicator:
    """`level` is the chance of each false verdict."""
    scores, step = history.scores(name), periods_a_lag(history.scope.timeline.axis)
    bars = -special.ndtri(level * _LAG_SHARES / 2)
    lags = [1 + step * each for each in range(len(bars))]
    earlier = [history.lagged(scores, lag) for lag in lags]
    found = list(map(panel.coefficient, earlier))
    best = int(np.argmax([each.z for each in found] - bars))
    (mean, sd, z), verdict = found[best], NO_EVIDENCE
    if z > bars[best] and panel.with_controls([earlier[best]]).held_out > panel.held_out:
        verdict = PREDICTS
    else:
        # Sims's test: the series goes with what the indicator does then and later.
        later = (history.lagged(scores, 2 - step - lag) for lag in lags)
        if ([each.z for each in map(panel.with_controls(earlier).coefficient, later)] > bars).any():
            verdict = FOLLOWS
    ratio, low, high = np.exp([mean, mean - Z95 * sd, mean + Z95 * sd]).tolist()
    return Indicator(name, lags[best], ratio, low, high, verdict, history.per(name))
