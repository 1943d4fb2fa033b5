"""Figures that need a second look: forecasts far from the record, and effects beyond any study."""

from typing import Literal

import numpy as np
from scipy import stats

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.notices import Notice
from calibrate.forecast import notice
from calibrate.forecast.bands import Predictive
from calibrate.forecast.findings import Departure, Estimate
from calibrate.forecast.objective import periods_a_year, rate_base
from calibrate.inference.problem import Problem
from calibrate.interventions.catalogue import largest_measured_cut
from calibrate.model import families

# The ratio of the larger figure to the smaller, from which they are far apart.
_FAR = 4 / 3
# In either tail beyond this, a record is not put down to chance.
_TAIL = 0.05


def beyond_measured(problem: Problem, label: str, percent: float) -> list[Notice]:
    """A caveat, or none, for a change in the objective that does not come from the catalogue."""
    most = 100 * largest_measured_cut()
    if problem.goal.output.name != problem.model.injury_rate or not -percent > most:
        return []
    return [notice("beyond_measured", label=label, cut=-percent, most=most)]


def departure(prediction: Predictive) -> Departure | None:
    """The main series' forecast over all sites, if it is far from the last year of record.

    A count is compared as a total and then as a rate, since fewer hours can hide a rise.
    """
    joint, problem = prediction.joint, prediction.joint.problem
    series, window, axis = problem.main_series, problem.timeline.window, problem.table.axis
    if axis.period is None or window.start < problem.timeline.fitted:
        return None
    observed, sites = problem.observed[series.column], len(problem.table.sites)
    filled = np.flatnonzero(np.isfinite(observed).any(axis=0))
    recent = slice(int(filled[filled > filled[-1] - periods_a_year(axis)][0]), int(filled[-1]) + 1)
    exposure = np.nan_to_num(joint.exposure(series.exposure))[:sites] * problem.reported(series)[0]
    seen, coming = np.isfinite(observed[:, recent]), exposure[:, window] > 0
    worked, planned = _sum(exposure[:, recent], seen), _sum(exposure[:, window], coming)
    draws = prediction.series[series.column][:, :sites]
    recorded = float(_sum(observed[:, recent], seen))
    to_come = Estimate.median_of(_sum(draws[..., window], coming))
    if to_come.high <= 0 or not (worked > 0 and planned > 0):
        return None

    def is_chance(expected: float) -> bool:
        """Whether the record's total is a likely one, for sites that expect so much."""
        if series.family in families.COUNTS:
            due = stats.poisson(expected)
            return bool(min(due.cdf(recorded), due.sf(recorded - 1)) >= _TAIL)
        level = joint.level(series, prediction.outputs)[:, :sites, recent]
        noise = _sum(draws[..., recent] - series.factor * level, seen)
        low, high = np.quantile(noise, [_TAIL, 1 - _TAIL])
        return bool(low <= recorded - expected <= high)

    # Each way to compare: what brings the forecast to the record's size, and both to their unit.
    ways: dict[Literal["total", "rate", "mean"], tuple[float, float]] = {}
    if series.family not in families.COUNTS:
        ways["mean"] = float(worked / planned), float(1 / worked)
    else:
        ways["total"] = seen.shape[1] / coming.shape[1], 1.0
        if series.exposure is not None:
            ways["rate"] = float(worked / planned), float(rate_base(problem, series) / worked)
    for kind, (to_record, to_unit) in ways.items():
        expected = to_record * to_come.value
        smaller, larger = sorted([abs(recorded), abs(expected)])
        if larger > _FAR * smaller and not is_chance(expected):
            figures = to_unit * expected, to_unit * recorded
            return Departure(kind, *figures, recent.start, recent.stop)
    return None


def _sum(values: Floats, cells: Booleans) -> Floats:
    """Over the chosen cells of [..., site, period]."""
    return np.asarray(np.where(cells, values, 0.0).sum(axis=(-2, -1)))
