"""The sampler's preconditioner, and its estimation from the warm-up's draws and gradients.

It has two parts. The mass matrix is diagonal with a low-rank correction, and minimises the Fisher
divergence from a standard normal, as nutpie's does.

The skew correction is this package's own, and has no published source. The logarithm of a standard
deviation that may be close to 0 has one long tail and one steep side. The steep side limits the
step size, and the tail is then explored slowly. So each whitened coordinate gets a smooth, rising
map with a different slope on each side. The map is fixed after the warm-up and its Jacobian is in
the density, so it changes how fast the chains mix, and not what they converge to.
"""

from typing import Any, NamedTuple

import numpy as np

from calibrate._core.arrays import Array, Floats

# The slope turns from 1 - asymmetry to 1 + asymmetry over about this many SDs on each side.
_TRANSITION = 2.0
_ASYMMETRIES = np.array([0.0, -0.3, 0.3, -0.55, 0.55, -0.75, 0.75, -0.9, 0.9])

# Up to this many unknowns, the mass matrix is dense.
_MOST_DIRECTIONS = 96
# With more unknowns than this, a warm-up's draws can tell only the diagonal.
_MOST_FOR_DIRECTIONS = 512
# The skew is estimated only from at least this many draws.
_DRAWS_FOR_SKEW = 400


class SkewCorrection(NamedTuple):
    """Maps sampler coordinates to whitened ones, by a hyperbola in each coordinate.

    With v = gain × sampled, whitened = centre + width × (v + asymmetry × (√(v² + 4) − 2)).
    """

    # The median and the SD of each whitened coordinate.
    centres: Array
    widths: Array
    # From -1 to 1. Above 0, the upper tail is the long one.
    asymmetries: Array
    # They give a sampler coordinate and its gradient the same SD.
    gains: Array

    @classmethod
    def none(cls, size: int) -> "SkewCorrection":
        return cls(np.zeros(size), np.ones(size), np.zeros(size), np.ones(size))

    def to_whitened(self, sampled: Array, xp: Any = np) -> Array:
        v = self.gains * sampled
        return self.centres + self.widths * (
            v + self.asymmetries * (_hyperbola(v, xp) - _TRANSITION)
        )

    def to_sampled(self, whitened: Array) -> Array:
        u = (whitened - self.centres) / self.widths + self.asymmetries * _TRANSITION
        room = 1 - self.asymmetries**2
        return (u - self.asymmetries * np.sqrt(u**2 + room * _TRANSITION**2)) / room / self.gains

    def slopes(self, sampled: Array, xp: Any = np) -> Array:
        v = self.gains * sampled
        return self.widths * self.gains * (1 + self.asymmetries * v / _hyperbola(v, xp))

    def gradient_to_sampled(self, sampled: Array, gradient: Array) -> Array:
        """The energy's gradient in sampler coordinates, with the log-Jacobian's term."""
        return gradient * self.slopes(sampled) - self._log_slope_gradient(sampled)

    def gradient_to_whitened(self, sampled: Array, gradient: Array) -> Array:
        return (gradient + self._log_slope_gradient(sampled)) / self.slopes(sampled)

    def _log_slope_gradient(self, sampled: Array) -> Array:
        v = self.gains * sampled
        root = _hyperbola(v)
        return (
            self.gains
            * self.asymmetries
            * _TRANSITION**2
            / (root**2 * (root + self.asymmetries * v))
        )


def _hyperbola(v: Array, xp: Any = np) -> Array:
    return xp.sqrt(v**2 + _TRANSITION**2)


def estimate_skew(whitened: Floats, gradients: Floats) -> SkewCorrection:
    """The correction that makes each marginal most normal, from [draw, unknown].

    The SDs of a draw and of its gradient multiply to 1 for a normal distribution and to more for
    any other, so each asymmetry is the one with the least product.
    """
    centres, widths = np.median(whitened, axis=0), whitened.std(axis=0)
    ones = np.ones(whitened.shape[1])
    sds = []
    for asymmetry in _ASYMMETRIES:
        tried = SkewCorrection(centres, widths, asymmetry * ones, ones)
        sampled = tried.to_sampled(whitened)
        sds.append((sampled.std(axis=0), tried.gradient_to_sampled(sampled, gradients).std(axis=0)))
    best = np.prod(sds, axis=1).argmin(axis=0)
    of_draws, of_gradients = np.take_along_axis(np.array(sds), best[None, None], axis=0)[0]
    return SkewCorrection(centres, widths, _ASYMMETRIES[best], np.sqrt(of_draws / of_gradients))


class Preconditioner(NamedTuple):
    """Maps sampler coordinates to unconstrained parameters: a skew correction, then a linear map.

    That map is a square root of the inverse mass matrix. `scales` is its diagonal, and `sds` are
    the standard deviations that remain along the orthonormal `directions`. Whitened coordinates,
    between the two maps, are those in which the mass matrix is the identity.
    """

    scales: Array
    directions: Array
    sds: Array
    skew: SkewCorrection

    @classmethod
    def diagonal(cls, scales: Floats) -> "Preconditioner":
        size = len(scales)
        count = min(size, _MOST_DIRECTIONS) if size <= _MOST_FOR_DIRECTIONS else 0
        return cls(scales, np.eye(size, count), np.ones(count), SkewCorrection.none(size))

    def to_unconstrained(self, sampled: Array, xp: Any = np) -> Array:
        return self.scales * self._rescale(self.skew.to_whitened(sampled, xp), self.sds)

    def to_sampled(self, point: Floats) -> Array:
        return self.skew.to_sampled(self._whitened(point))

    def log_jacobian(self, sampled: Array, xp: Any = np) -> Array:
        """The log-determinant of the Jacobian of `to_unconstrained`, up to a constant."""
        return xp.log(self.skew.slopes(sampled, xp)).sum(axis=-1)

    def gradient_to_unconstrained(self, sampled: Floats, gradient: Floats) -> Array:
        whitened = self.skew.gradient_to_whitened(sampled, gradient)
        return self._rescale(whitened, 1 / self.sds) / self.scales

    def skewed_to(self, points: Floats, gradients: Floats) -> "Preconditioner":
        """With the skew correction that suits these unconstrained draws, [draw, unknown]."""
        whitened_gradients = self._rescale(gradients * self.scales, self.sds)
        return self._replace(skew=estimate_skew(self._whitened(points), whitened_gradients))

    def _whitened(self, point: Array) -> Array:
        return self._rescale(point / self.scales, 1 / self.sds)

    def _rescale(self, vector: Array, by: Array) -> Array:
        return vector + ((vector @ self.directions) * (by - 1)) @ self.directions.T


def estimate(points: Floats, gradients: Floats, previous: Preconditioner) -> Preconditioner:
    """The preconditioner, from warm-up draws and gradients as [chain, draw, unknown]."""
    metric = _estimate_metric(points, gradients)
    if metric is None:
        return previous
    points, gradients = (each.reshape(-1, each.shape[-1]) for each in (points, gradients))
    return metric if len(points) < _DRAWS_FOR_SKEW else metric.skewed_to(points, gradients)


def _estimate_metric(points: Floats, gradients: Floats) -> Preconditioner | None:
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
        return Preconditioner.diagonal(scales)
    ridge = np.eye(size) / len(points) / 10
    of_draws, curvature = (
        each.T @ each / len(each) + ridge for each in (points / scales, gradients * scales)
    )
    root, inverse_root = _power(curvature, 0.5), _power(curvature, -0.5)
    covariance = inverse_root @ _power(root @ of_draws @ root, 0.5) @ inverse_root
    variances, directions = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 1e-12)
    strongest = np.argsort(-np.abs(np.log(variances)))[:_MOST_DIRECTIONS]
    kept = np.ascontiguousarray(directions[:, strongest])
    return Preconditioner(scales, kept, np.sqrt(variances[strongest]), SkewCorrection.none(size))


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 1e-14) ** exponent) @ vectors.T)
