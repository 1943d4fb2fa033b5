"""The sampler's preconditioner, and its estimation from the warm-up's draws and gradients."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from calibrate._core.arrays import Array, Floats
from calibrate.inference.sampler.skew import SkewCorrection, estimate_skew

# Up to this many unknowns, the mass matrix is dense.
_MOST_DIRECTIONS = 96
# With more unknowns than this, a warm-up's draws can tell only the diagonal.
_MOST_FOR_DIRECTIONS = 512
# The skew is estimated only from at least this many draws.
_DRAWS_FOR_SKEW = 400


class Metric(NamedTuple):
    """A square root of the inverse mass matrix: diagonal, with a low-rank correction.

    `scales` is the diagonal. `sds` are the standard deviations that remain along the orthonormal
    `directions`. Whitened coordinates are those in which the mass matrix is the identity.
    """

    scales: Array
    directions: Array
    sds: Array

    @classmethod
    def diagonal(cls, scales: Floats) -> "Metric":
        count = min(len(scales), _MOST_DIRECTIONS) if len(scales) <= _MOST_FOR_DIRECTIONS else 0
        return cls(scales, np.eye(len(scales), count), np.ones(count))

    def _rescale(self, vector: Array, by: Array) -> Array:
        return vector + ((vector @ self.directions) * (by - 1)) @ self.directions.T

    def to_unconstrained(self, whitened: Array) -> Array:
        return self.scales * self._rescale(whitened, self.sds)

    def to_whitened(self, point: Array) -> Array:
        return self._rescale(point / self.scales, 1 / self.sds)

    def gradient_to_whitened(self, gradient: Array) -> Array:
        return self._rescale(gradient * self.scales, self.sds)

    def gradient_to_unconstrained(self, whitened: Array) -> Array:
        return self._rescale(whitened, 1 / self.sds) / self.scales


class Preconditioner(NamedTuple):
    """Maps sampler coordinates to unconstrained parameters: a skew correction, then the metric."""

    metric: Metric
    skew: SkewCorrection

    @classmethod
    def diagonal(cls, scales: Floats) -> "Preconditioner":
        return cls(Metric.diagonal(scales), SkewCorrection.none(len(scales)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> "Preconditioner":
        return cls(
            Metric(*map(arrays.get, Metric._fields)),
            SkewCorrection(*map(arrays.get, SkewCorrection._fields)),
        )

    def arrays(self) -> dict[str, Floats]:
        return self.metric._asdict() | self.skew._asdict()

    def to_unconstrained(self, sampled: Array, xp: Any = np) -> Array:
        return self.metric.to_unconstrained(self.skew.to_whitened(sampled, xp))

    def to_sampled(self, point: Floats) -> Array:
        return self.skew.to_sampled(self.metric.to_whitened(point))

    def log_jacobian(self, sampled: Array, xp: Any = np) -> Array:
        """The log-determinant of the Jacobian of `to_unconstrained`, up to a constant."""
        return xp.log(self.skew.slopes(sampled, xp)).sum(axis=-1)

    def gradient_to_unconstrained(self, sampled: Floats, gradient: Floats) -> Array:
        return self.metric.gradient_to_unconstrained(
            self.skew.gradient_to_whitened(sampled, gradient)
        )


def estimate(points: Floats, gradients: Floats, previous: Preconditioner) -> Preconditioner:
    """The preconditioner, from warm-up draws and gradients as [chain, draw, unknown]."""
    metric = _estimate_metric(points, gradients)
    if metric is None:
        return previous
    points, gradients = (each.reshape(-1, each.shape[-1]) for each in (points, gradients))
    if len(points) < _DRAWS_FOR_SKEW:
        return Preconditioner(metric, SkewCorrection.none(points.shape[1]))
    return Preconditioner(
        metric, estimate_skew(metric.to_whitened(points), metric.gradient_to_whitened(gradients))
    )


def _estimate_metric(points: Floats, gradients: Floats) -> Metric | None:
    """The geometric mean of the draws' covariance and the inverse of the gradients' covariance.

    For a normal posterior it is exact from a few more draws than unknowns.
    """
    size = points.shape[-1]
    points, gradients = (
        (each - each.mean(axis=1, keepdims=True)).reshape(-1, size) for each in (points, gradients)
    )
    with np.errstate(all="ignore"):
        scales = np.sqrt(points.std(axis=0) / gradients.std(axis=0))
    if not (np.isfinite(scales).all() and (scales > 0).all()):
        return None
    if len(points) < 1.5 * size or size > _MOST_FOR_DIRECTIONS:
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
