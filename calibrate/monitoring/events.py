"""Outliers and level shifts, recognised as they come, so that they blunt no later forecast.

The fit's own events were found with hindsight, so a period's judgement may not use them.
"""

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate.monitoring.mixture import Mixture

# The tail probability beyond which a period is an outlier, or a run of them a shift.
OUTLYING = 0.002
_SHIFT_YEARS = 0.5


def shift_span(years: float) -> int:
    """How many periods a new level must last before it is taken as the usual one."""
    return max(3, round(_SHIFT_YEARS / years))


def winsorised(values: Floats, forecast: Mixture) -> Floats:
    """[site]: each outlier is brought in to the edge of its forecast."""
    for tail, level in ((forecast.at_least, 1 - OUTLYING), (forecast.at_most, OUTLYING)):
        if (outlying := tail(values) < OUTLYING).any():
            values = np.where(outlying, forecast.quantile(level), values)
    return values


def shifted(values: Floats, exposure: Floats, forecast: Mixture) -> Booleans:
    """[site]: whether a new level began with the first of these periods and held to the last.

    `forecast` is of their total, from before them.
    """
    total, work = values.sum(axis=1), exposure.sum(axis=1)
    far = np.fmin(forecast.at_least(total), forecast.at_most(total)) < OUTLYING
    # No cases at all may be no reporting, and is not taken for a new level.
    far &= total > 0
    ratio = (total / forecast.mean)[far, None]
    expected = exposure[far] * (forecast.mean[far] / work[far])[:, None]
    # The Poisson log-likelihood ratio of the new level must favour it in every head and tail.
    gains = (values[far] * np.log(ratio) - expected * (ratio - 1)).cumsum(axis=1)
    far[far] = (gains.min(axis=1) >= 0) & (gains[:, -1] >= gains.max(axis=1))
    # One period between gaps is an outlier.
    return np.asarray(far & (2 * (exposure > 0).sum(axis=1) > exposure.shape[1]))
