"""A baseline whose level moves: a mean, an AR(1) departure from it, and white noise.

A constant takes periods to be independent, so it is too sure of a total over many of them. Here all
three terms are on the link scale, and the forecast averages over a grid of their variances and of
the departure's persistence. A Kalman filter runs at each grid point, with Laplace steps for counts.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from calibrate._core.arrays import Floats
from calibrate.forecast.baselines import Kind, Rates, Record, empirical_link, inverse_link

# SDs on the link scale for counts, and otherwise in a unit taken from the values. The priors are
# exponential, so that the data must ask for any departure.
_NOISE_SDS = np.geomspace(0.02, 1.5, 24)
_DEPARTURE_SDS = np.geomspace(0.02, 1.5, 9)
_MEAN_SD_OF_COUNTS = 0.3
_MEAN_SD_OF_MEASURES = 0.7
_PERSISTENCES = 5
_NEWTON_STEPS = 6
_NODES, _NODE_WEIGHTS = special.roots_hermitenorm(5)


class _Grid(NamedTuple):
    """The hyperparameters at each grid point."""

    noise_sd: Floats
    departure_sd: Floats
    # The time in which a departure fades to 1/e.
    persistence: Floats
    log_prior: Floats


def local_level(record: Record, times: Floats, rng: np.random.Generator, draws: int) -> Rates:
    """A forecast that starts at the recent level, and drifts back to the record's mean."""
    centre, unit = _centre_and_unit(record)
    grid = _grid(record, unit)
    state, covariance, log_posterior = _filtered(record, grid, centre, unit)

    at = rng.choice(len(log_posterior), draws, p=special.softmax(log_posterior))
    drawn = _Grid(*(each[at] for each in grid))
    errors = np.linalg.cholesky(covariance.transpose(2, 0, 1)[at]) @ rng.normal(size=(draws, 2, 1))
    mean, departure = state[:, at] + errors[..., 0].T
    # In order of time, so that a longer horizon keeps the earlier draws.
    scores = rng.standard_normal((len(times), 2, draws))
    path = np.empty((len(times), draws))
    for step, gap in enumerate(np.diff(times, prepend=record.times[-1])):
        kept = np.exp(-gap / drawn.persistence)
        departure = kept * departure + drawn.departure_sd * np.sqrt(1 - kept**2) * scores[step, 0]
        path[step] = mean + departure
    at_nodes = inverse_link(path[..., None] + drawn.noise_sd[:, None] * _NODES, record.kind)
    level = np.average(at_nodes, axis=-1, weights=_NODE_WEIGHTS).T
    return Rates(level, inverse_link(path + drawn.noise_sd * scores[:, 1], record.kind).T)


def _centre_and_unit(record: Record) -> tuple[float, float]:
    """The prior mean and SD of the record's mean. The SD is the unit of the other priors."""
    if record.is_counted:
        return empirical_link(record.values.sum(), record.exposure.sum(), record.kind)[0], 1.0
    linked = record.linked()
    centre = float(linked.mean())
    # A short record shows only a part of a slow departure, and a flat one not even its noise.
    if linked.std() > 0:
        return centre, 2 * float(linked.std())
    size = abs(centre) if record.kind == "real" else 1.0
    return centre, 0.1 * size or 1e-9


def _grid(record: Record, unit: float) -> _Grid:
    persistences = np.geomspace(3, max(12, 2 * np.ptp(record.times)), _PERSISTENCES)
    points = np.meshgrid(_NOISE_SDS, _DEPARTURE_SDS, persistences)
    noise, departure, persistence = (each.ravel() for each in points)
    mean_sd = _MEAN_SD_OF_COUNTS if record.is_counted else _MEAN_SD_OF_MEASURES
    log_prior = np.log(noise * departure) - (noise + departure) / mean_sd
    return _Grid(unit * noise, unit * departure, persistence, log_prior)


def _filtered(
    record: Record, grid: _Grid, centre: float, unit: float
) -> tuple[Floats, Floats, Floats]:
    """The last state [mean or departure, grid point], its covariance, and each log posterior."""
    points, log_posterior = len(grid.log_prior), grid.log_prior.copy()
    state = np.array([np.full(points, centre), np.zeros(points)])
    covariance = np.zeros((2, 2, points))
    covariance[0, 0] = unit**2
    covariance[1, 1] = grid.departure_sd**2
    gaps = np.diff(record.times, prepend=record.times[0])
    values = record.values if record.is_counted else record.linked()
    for gap, value, exposure in zip(gaps, values, record.exposure, strict=True):
        kept = np.array([np.ones(points), np.exp(-gap / grid.persistence)])
        state = kept * state
        covariance = kept * kept[:, None] * covariance
        covariance[1, 1] += grid.departure_sd**2 * (1 - kept[1] ** 2)
        shared, expected = covariance.sum(axis=1), state.sum(axis=0)
        variance = shared.sum(axis=0) + grid.noise_sd**2
        found, left, log_density = _observed(value, exposure, record.kind, expected, variance)
        state = state + shared * (found - expected) / variance
        covariance = covariance - shared * shared[:, None] * (1 - left) / variance
        log_posterior += log_density
    return state, covariance, log_posterior


def _observed(
    value: float, exposure: float, kind: Kind, expected: Floats, variance: Floats
) -> tuple[Floats, Floats | float, Floats]:
    """Given a value: its linked rate, the share of that one's variance left, and a log density."""
    if kind not in ("count", "proportion"):
        log_density = -((value - expected) ** 2 / variance + np.log(variance)) / 2
        return np.full(len(expected), value), 0.0, log_density
    # Newton's method starts between the forecast and the count, each weighted by its precision.
    own, error = empirical_link(value, exposure, kind)
    mode = expected + (own - expected) * variance / (variance + error)
    for _ in range(_NEWTON_STEPS):
        rate = inverse_link(mode, kind)
        curvature = exposure * rate * (1 - rate if kind == "proportion" else 1.0)
        left = 1 / (1 + variance * curvature)
        step = left * (variance * (value - exposure * rate) - (mode - expected))
        mode = mode + np.clip(step, -1, 1)
        if np.abs(step).max() < 1e-3:
            break
    normaliser = np.logaddexp(0, mode) if kind == "proportion" else np.exp(mode)
    log_density = value * mode - exposure * normaliser - (mode - expected) ** 2 / (2 * variance)
    # The mode of a skewed posterior is not its mean, and a filter would add up the difference.
    skew = curvature * (1 - 2 * rate if kind == "proportion" else 1.0)
    return mode - skew * (left * variance) ** 2 / 2, left, log_density + np.log(left) / 2
