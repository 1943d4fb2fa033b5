"""Shapley effects: shares of an output's variance among inputs that may be correlated."""

import math

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from calibrate._core.arrays import Floats, Integers
from calibrate._core.distributions import stream
from calibrate.sensitivity.copula import Copula, to_unit
from calibrate.sensitivity.experiment import Experiment
from calibrate.sensitivity.findings import Indices

# Each order of the factors costs a Cholesky factor. With more samples, rows share an order.
_MOST_ORDERS = 2048
_LEAST_ORDERS = 32
_CELLS_IN_A_CALL = 4_000_000


def shapley_effects(experiment: Experiment, samples: int | None, seed: int) -> Indices:
    """Each factor's share, with the 90% interval of its sampling error.

    Each sample conditions on the factors one by one, in a random order. A factor's contribution is
    the fall in half the squared difference from the sample's own output, whose expectation is the
    fall in the conditional variance. That takes about samples × (factors + 1) evaluations.

    Chance correlations among a fit's draws give an inert factor about its inputs / (2 × draws).
    """
    samples = samples or 8 * experiment.equations.batching.samples
    factors, rng = len(experiment.factors), stream(seed, "shapley")
    pairs = int(np.clip(samples, _LEAST_ORDERS, _MOST_ORDERS)) // 2
    rows = max(1, math.ceil(samples / (2 * pairs)))
    forward = rng.permuted(np.tile(np.arange(factors), (pairs, 1)), axis=1)
    # A factor that comes early in one order comes late in its reverse, so their errors offset.
    places = np.stack([forward, factors - 1 - forward], axis=1).reshape(2 * pairs, -1)

    points, owners = (factors + 1) * rows, experiment.owners
    copula = experiment.copula or Copula(np.eye(len(owners)))
    at_once = max(1, _CELLS_IN_A_CALL // (points * len(owners)))
    parts = []
    for some in np.split(places, range(at_once, len(places), at_once)):
        # On matrices this small, BLAS's threads mostly wait for each other.
        with threadpool_limits(1, "blas"):
            scores = np.stack([_walk(copula, each[owners], rows, rng) for each in some])
        unit = to_unit(scores.reshape(-1, len(owners)))
        parts.append(experiment.evaluate_all("Shapley effects", unit))
    # [order, factors known, row, column]
    outputs = experiment.where_defined(np.concatenate(parts)).reshape(
        2 * pairs, factors + 1, rows, -1
    )
    unexplained = ((outputs - outputs[:, -1:]) ** 2).mean(axis=2) / 2
    contributions = np.take_along_axis(-np.diff(unexplained, axis=1), places[..., None], axis=1)

    by_pair = contributions.reshape(pairs, 2, factors, -1).mean(axis=1)
    totals = by_pair.sum(axis=1, keepdims=True)
    variance = totals.mean(axis=0)
    value = by_pair.mean(axis=0) / variance
    error = (by_pair - value * totals).std(axis=0, ddof=1) / (variance * np.sqrt(pairs))
    margin = stats.t.ppf(0.95, pairs - 1) * error
    table = experiment.rows("shapley", experiment.names, value, value - margin, value + margin)
    return Indices.of("shapley", [table], experiment.design(samples, len(places) * points, seed))


def _walk(copula: Copula, places: Integers, rows: int, rng: np.random.Generator) -> Floats:
    """Normal scores [factors known, row, input]. `places` has the step that makes each known."""
    other, own = rng.standard_normal((2, rows, len(places)))
    known = places < np.arange(places.max() + 2)[:, None, None]
    shocks = np.where(known, own, other)
    return copula.scores(shocks.reshape(-1, len(places)), np.argsort(places)).reshape(shocks.shape)
