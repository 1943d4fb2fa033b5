"""How well predictive draws [draw, ...] match what happened. A missing value scores NaN."""

import numpy as np

from calibrate._core.arrays import Array, Floats


def crps(draws: Floats, observed: Array) -> Floats:
    """The continuous ranked probability score, in the data's units; lower is better.

    This is the unbiased estimate, so forecasts with different numbers of draws can be compared.
    """
    misses = np.sort(np.asarray(draws, dtype=float), axis=0) - observed
    count = len(misses)
    below = np.arange(count) / (count - 1) if count > 1 else np.array([0.5])
    below = below.reshape(-1, *[1] * (misses.ndim - 1))
    # As a sum of quantile losses no term is negative, so a far tail cannot cancel the digits.
    return np.asarray(2 * (misses * ((misses > 0) - below)).mean(axis=0))


def randomised_pit(draws: Floats, observed: Array, rng: np.random.Generator) -> Floats:
    """The observation's rank among the draws, from 0 to 1, with ties broken at random.

    It is exactly uniform for a calibrated forecast, even of counts.
    """
    below = (draws < observed).sum(axis=0)
    equal = (draws == observed).sum(axis=0)
    rank = (below + rng.random(np.shape(below)) * (equal + 1)) / (len(draws) + 1)
    return np.where(np.isnan(observed) | np.isnan(draws).any(axis=0), np.nan, rank)
