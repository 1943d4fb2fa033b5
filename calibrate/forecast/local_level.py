"""A plain forecast whose level wanders: a mean, an AR(1) departure from it, and white noise.

A constant takes periods to be independent, so it is too sure of a total over many of them. Here all
three terms are on the link scale, and the forecast averages over a grid of their variances and of
the departure's persistence. A Kalman filter runs at each grid point, with Laplace steps for counts.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from calibrate._core.arrays import Floats
from calibrate.forecast.baselines import DRAWS, BaselineForecast, Kind, link, recorded

# SDs on the link scale for counts, and otherwise in a unit taken from the values. The priors are
# exponential, so that the data must ask for any wander.
_NOISES, _WANDERS = np.geomspace(0.02, 1.5, 24), np.geomspace(0.02, 1.5, 9)
_MEAN_SD_OF_COUNTS, _MEAN_SD_OF_MEASURES = 0.3, 0.7
_PERSISTENCES = 5
_NEWTON_STEPS = 6
_NODES, _NODE_WEIGHTS = special.roots_hermitenorm(5)


class _Grid(NamedTuple):
    """[grid point]: the SDs, the time in which a departure fades to 1/e, and the log prior."""

    noise: Floats
    wander: Floats
    persistence: Floats
    log_prior: Floats


def local_level(
    times: Floats,
    values: Floats,
    exposure: Floats,
    future_times: Floats,
    future_exposure: Floats,
    kind: Kind,
    rng: np.random.Generator,
    draws: int = DRAWS,
) -> BaselineForecast:
    """Predictive draws that start at the recent level, and drift back to the record's mean.

    Times are in periods, and every past value must be known.
    """
    if kind in ("count", "proportion"):
        centre, unit = _empirical(values.sum(), exposure.sum(), kind)[0], 1.0
        grid = _grid(times, unit, _MEAN_SD_OF_COUNTS)
    else:
        values = link(values / exposure, kind)
        centre = float(values.mean())
        # A short record shows only a part of a slow wander, and a flat one not even its noise.
        unit = 2 * float(values.std()) or 0.1 * (abs(centre) if kind == "real" else 1.0) or 1e-9
        grid = _grid(times, unit, _MEAN_SD_OF_MEASURES)
    state, covariance, log_chance = _filtered(times, values, exposure, kind, grid, centre, unit)

    at = rng.choice(len(log_chance), draws, p=special.softmax(log_chance))
    noise, wander, persistence, _ = (each[at] for each in grid)
    errors = np.linalg.cholesky(covariance.transpose(2, 0, 1)[at]) @ rng.normal(size=(draws, 2, 1))
    mean, departure = state[:, at] + errors[..., 0].T
    # In order of time, so that a longer horizon keeps the earlier draws.
    scores = rng.standard_normal((len(future_times), 2, draws))
    path = np.empty((len(future_times), draws))
    for step, gap in enumerate(np.diff(future_times, prepend=times[-1])):
        kept = np.exp(-gap / persistence)
        departure = kept * departure + wander * np.sqrt(1 - kept**2) * scores[step, 0]
        path[step] = mean + departure
    at_nodes = _unlink(path[..., None] + noise[:, None] * _NODES, kind)
    level = np.average(at_nodes, axis=-1, weights=_NODE_WEIGHTS).T
    rate = _unlink(path + noise * scores[:, 1], kind).T
    return BaselineForecast(level, rate, recorded(rate, future_exposure, kind, rng))


def _grid(times: Floats, unit: float, mean_sd: float) -> _Grid:
    persistences = np.geomspace(3, max(12, 2 * np.ptp(times)), _PERSISTENCES)
    noise, wander, persistence = (
        each.ravel() for each in np.meshgrid(_NOISES, _WANDERS, persistences)
    )
    log_prior = np.log(noise * wander) - (noise + wander) / mean_sd
    return _Grid(unit * noise, unit * wander, persistence, log_prior)


def _filtered(
    times: Floats,
    values: Floats,
    exposure: Floats,
    kind: Kind,
    grid: _Grid,
    centre: float,
    unit: float,
) -> tuple[Floats, Floats, Floats]:
    """The last state [mean or departure, grid point], its covariance, and each log posterior."""
    ones, log_chance = np.ones(len(grid.noise)), grid.log_prior.copy()
    state, covariance = np.array([centre * ones, 0 * ones]), np.zeros((2, 2, len(ones)))
    covariance[0, 0], covariance[1, 1] = unit**2, grid.wander**2
    for gap, value, amount in zip(np.diff(times, prepend=times[0]), values, exposure, strict=True):
        kept = np.array([ones, np.exp(-gap / grid.persistence)])
        state, covariance = kept * state, kept * kept[:, None] * covariance
        covariance[1, 1] += grid.wander**2 * (1 - kept[1] ** 2)
        shared, expected = covariance.sum(axis=1), state.sum(axis=0)
        variance = shared.sum(axis=0) + grid.noise**2
        found, left, log_density = _observed(value, amount, kind, expected, variance)
        state = state + shared * (found - expected) / variance
        covariance = covariance - shared * shared[:, None] * (1 - left) / variance
        log_chance += log_density
    return state, covariance, log_chance


def _observed(
    value: float, amount: float, kind: Kind, expected: Floats, variance: Floats
) -> tuple[Floats, Floats | float, Floats]:
    """Given a value: its linked rate, the share of that one's variance left, and a log density."""
    if kind not in ("count", "proportion"):
        log_density = -((value - expected) ** 2 / variance + np.log(variance)) / 2
        return np.full(len(expected), value), 0.0, log_density
    # Newton's method starts between the forecast and the count, each weighted by its precision.
    own, error = _empirical(value, amount, kind)
    mode = expected + (own - expected) * variance / (variance + error)
    for _ in range(_NEWTON_STEPS):
        rate = _unlink(mode, kind)
        curvature = amount * rate * (1 - rate if kind == "proportion" else 1.0)
        left = 1 / (1 + variance * curvature)
        step = left * (variance * (value - amount * rate) - (mode - expected))
        mode = mode + np.clip(step, -1, 1)
        if np.abs(step).max() < 1e-3:
            break
    normaliser = np.logaddexp(0, mode) if kind == "proportion" else np.exp(mode)
    log_density = value * mode - amount * normaliser - (mode - expected) ** 2 / (2 * variance)
    # The mode of a skewed posterior is not its mean, and a filter would add up the difference.
    skew = curvature * (1 - 2 * rate if kind == "proportion" else 1.0)
    return mode - skew * (left * variance) ** 2 / 2, left, log_density + np.log(left) / 2


def _empirical(count: float, amount: float, kind: Kind) -> tuple[float, float]:
    """A count's own log rate or log odds, and the variance of that."""
    hits, misses = count + 0.5, amount - count + 0.5
    if kind == "proportion":
        return np.log(hits / misses), 1 / hits + 1 / misses
    return np.log(hits / amount), 1 / hits


def _unlink(linked: Floats, kind: Kind) -> Floats:
    if kind == "real":
        return linked
    return np.asarray(special.expit(linked) if kind == "proportion" else np.exp(linked))
