"""A monotone transform of each whitened coordinate that makes a skewed marginal more normal.

The logarithm of a standard deviation that may be close to 0 has one long tail and one steep side.
The steep side limits the step size, and the tail is then explored slowly.
"""

from typing import Any, NamedTuple

import numpy as np

from calibrate._core.arrays import Array, Floats

# The slope turns from 1 - asymmetry to 1 + asymmetry over about this many SDs on each side.
_TRANSITION = 2.0
_ASYMMETRIES = np.array([0.0, -0.3, 0.3, -0.55, 0.55, -0.75, 0.75, -0.9, 0.9])


class SkewCorrection(NamedTuple):
    """Maps sampler coordinates to whitened ones, by a hyperbola in each coordinate.

    With v = gain × sampled, whitened = centre + width × (v + asymmetry × (√(v² + 4) − 2)).
    """

    centres: Array
    widths: Array
    asymmetries: Array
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
    centres, widths, ones = (
        np.median(whitened, axis=0),
        whitened.std(axis=0),
        np.ones(whitened.shape[1]),
    )
    spreads = []
    for asymmetry in _ASYMMETRIES:
        tried = SkewCorrection(centres, widths, asymmetry * ones, ones)
        sampled = tried.to_sampled(whitened)
        spreads.append(
            (sampled.std(axis=0), tried.gradient_to_sampled(sampled, gradients).std(axis=0))
        )
    best = np.prod(spreads, axis=1).argmin(axis=0)
    of_draws, of_gradients = np.take_along_axis(np.array(spreads), best[None, None], axis=0)[0]
    return SkewCorrection(centres, widths, _ASYMMETRIES[best], np.sqrt(of_draws / of_gradients))
