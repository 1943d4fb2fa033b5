"""The guard on a verdict that rests on the last months, whose cases may not all be in yet."""

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Z95
from calibrate.inference.problem import Problem
from calibrate.latent.changes import DatedChange
from calibrate.model import families
from calibrate.model.table import YEARS

# Where no delay is known, the periods of this many years may be incomplete.
_UNSETTLED_YEARS = 0.25
# A period is unsettled too where the log of its reported share has an SD above this.
_IN_DOUBT = 0.15
# The normal score below which they are suspect: chance gives that 1 time in 40.
_DIP = -1.96


def settled_by(problem: Problem, change: DatedChange, low: float, high: float) -> str:
    """The month by which the periods will have settled that a fall needs; empty if it needs none.

    `low` and `high` are the ends of its ratio's interval.
    """
    periods = _unsettled(problem, change)
    if high >= 1 or not periods or _falls_without(periods, problem, change, low, high):
        return ""
    return f"{problem.table.axis.end(problem.timeline.fitted + periods - 1):%Y-%m}"


def _unsettled(problem: Problem, change: DatedChange) -> int:
    """How many of the latest periods may lack cases that the fit does not allow for."""
    if not families.may_be_late(change.series):
        return 0
    if change.column not in problem.table.completeness:
        return round(_UNSETTLED_YEARS / YEARS[str(problem.table.axis.period)])
    return int((problem.reported(change.series)[1] > _IN_DOUBT).sum())


def _falls_without(
    periods: int, problem: Problem, change: DatedChange, low: float, high: float
) -> bool:
    """Whether the last `periods` show no dip, or the ratio's interval is below 1 without them."""
    cases, fitted = problem.observed[change.column], problem.timeline.fitted
    exposure = np.where(np.isfinite(cases), problem.exposure(change.series)[:, :fitted], 0)
    # The cases due at each site's own rate, since the sites may have started at different times.
    rates = np.nansum(cases, axis=1) / np.maximum(exposure.sum(axis=1), 1e-9)
    after = change.after(fitted)[:-1]
    seen, due = (np.nansum(after * each, axis=0) for each in (cases, rates[:, None] * exposure))
    kept = due[:-periods].sum() / due.sum()
    if not kept > 0:
        return False
    if not _dips(seen, due, periods):
        return True
    rise = (seen[:-periods].sum() + kept / 2) / (kept * (seen.sum() + 0.5))
    # Leaving cases out adds the difference of the two Poisson variances.
    variance = (np.log(high / low) / (2 * Z95)) ** 2 + (1 / kept - 1) / (seen.sum() + 0.5)
    return bool(rise * np.sqrt(low * high) * np.exp(Z95 * np.sqrt(variance)) < 1)


def _dips(seen: Floats, due: Floats, periods: int) -> bool:
    """Whether cases tail off over the last `periods`, by Cochran and Armitage's test of trend."""
    doses = np.maximum(np.arange(len(seen)) - (len(seen) - periods - 1), 0.0)
    doses -= np.average(doses, weights=due)
    return bool(doses @ seen < _DIP * np.sqrt(seen.sum() * np.average(doses**2, weights=due)))
