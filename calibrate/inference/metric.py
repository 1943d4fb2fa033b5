"""The linear map under which the sampler sees a roughly round posterior."""

from typing import NamedTuple

import numpy as np

from calibrate.arrays import Array, Floats

# Up to this many unknowns, the map is a full matrix.
_MOST_DIRECTIONS = 96


class Metric(NamedTuple):
    """A scale for each unknown, and a stretch along a few orthonormal directions."""

    scales: Array
    directions: Array
    stretches: Array

    @classmethod
    def diagonal(cls, scales: Floats) -> "Metric":
        count = min(len(scales), _MOST_DIRECTIONS)
        return cls(scales, np.eye(len(scales), count), np.ones(count))

    def _stretch(self, vector: Array, by: Array) -> Array:
        return vector + ((vector @ self.directions) * (by - 1)) @ self.directions.T

    def to_point(self, white: Array) -> Array:
        return self.scales * self._stretch(white, self.stretches)

    def to_white(self, point: Array) -> Array:
        return self._stretch(point / self.scales, 1 / self.stretches)

    def gradient_to_white(self, gradient: Array) -> Array:
        return self._stretch(gradient * self.scales, self.stretches)

    def gradient_to_point(self, white: Array) -> Array:
        return self._stretch(white, 1 / self.stretches) / self.scales


def estimate(points: Floats, gradients: Floats, previous: Metric) -> Metric:
    """From [chain, draw, unknown] of warm-up, pooled over the chains.

    It is the geometric mean of the draws' covariance and the inverse of the gradients', which for
    a normal posterior is exact from a few more draws than unknowns.
    """
    size = points.shape[-1]
    points, gradients = (
        (each - each.mean(axis=1, keepdims=True)).reshape(-1, size) for each in (points, gradients)
    )
    with np.errstate(all="ignore"):
        scales = np.sqrt(points.std(axis=0) / gradients.std(axis=0))
    if not (np.isfinite(scales).all() and (scales > 0).all()):
        return previous
    if len(points) < 1.5 * size:
        return Metric.diagonal(scales)
    ridge = np.eye(size) / len(points) / 10
    spread, curvature = (
        each.T @ each / len(each) + ridge for each in (points / scales, gradients * scales)
    )
    root, inverse_root = _power(curvature, 0.5), _power(curvature, -0.5)
    covariance = inverse_root @ _power(root @ spread @ root, 0.5) @ inverse_root
    variances, directions = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 1e-12)
    strongest = np.argsort(-np.abs(np.log(variances)))[:_MOST_DIRECTIONS]
    return Metric(
        scales, np.ascontiguousarray(directions[:, strongest]), np.sqrt(variances[strongest])
    )


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 1e-14) ** exponent) @ vectors.T)
