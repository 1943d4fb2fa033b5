"""NUTS's metric, and its estimate from the draws and gradients of a window of the warm-up."""

from typing import NamedTuple

import numpy as np

from calibrate._core.arrays import Array, Floats

# The metric's directions. Up to this many unknowns, it can be dense.
_MOST_DIRECTIONS = 32
# With more unknowns than this, a warm-up's draws can tell only the diagonal.
_MOST_FOR_DIRECTIONS = 512


class Metric(NamedTuple):
    """The inverse mass matrix: a diagonal with a low-rank correction, in BlackJAX's order."""

    # The square root of the diagonal.
    scales: Array
    # [unknown, direction], orthonormal, and the variance that remains along each.
    directions: Array
    variances: Array

    @classmethod
    def diagonal(cls, scales: Floats) -> "Metric":
        rank = _rank(len(scales))
        return cls(scales, np.eye(len(scales), rank), np.ones(rank))


def _rank(unknowns: int) -> int:
    return min(unknowns, _MOST_DIRECTIONS) if unknowns <= _MOST_FOR_DIRECTIONS else 0


def estimate_metric(points: Floats, gradients: Floats, previous: Metric) -> Metric:
    """The geometric mean of a window's covariance and the inverse of its gradients' covariance.

    BlackJAX has such an estimate, but XLA rounds its products by the number of cores, and a seed
    would then give other draws on another machine.
    """
    # [chain, draw, unknown], about each chain's own mean, as chains may be in different modes.
    points, gradients = (
        np.concatenate(each - each.mean(axis=1, keepdims=True)) for each in (points, gradients)
    )
    if not (points.any(axis=0).all() and gradients.any(axis=0).all()):
        return previous
    (draws, size), scales = points.shape, np.sqrt(points.std(axis=0) / gradients.std(axis=0))
    if draws < 1.5 * size or not _rank(size):
        return Metric.diagonal(scales)
    spread, curvature = (
        (each.T @ each + np.eye(size) / 10) / draws
        for each in (points / scales, gradients * scales)
    )
    root, inverse_root = _power(curvature, 0.5), _power(curvature, -0.5)
    covariance = inverse_root @ _power(root @ spread @ root, 0.5) @ inverse_root
    variances, directions = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 1e-12)
    strongest = np.argsort(-np.abs(np.log(variances)))[: _rank(size)]
    return Metric(scales, np.ascontiguousarray(directions[:, strongest]), variances[strongest])


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 1e-14) ** exponent) @ vectors.T)
