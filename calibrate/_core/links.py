"""Maps between a bounded range and the real line, for NumPy and JAX alike."""

import math
from typing import Any

import numpy as np

from calibrate._core.arrays import Array

Support = tuple[float, float]

REAL: Support = (-math.inf, math.inf)
POSITIVE: Support = (0.0, math.inf)
UNIT: Support = (0.0, 1.0)


def unbound(value: Array, support: Support, xp: Any = np) -> Array:
    """The link from the support to the real line: identity, log or logit, as in PyMC."""
    low, high = support
    if math.isfinite(low) and math.isfinite(high):
        return xp.log(value - low) - xp.log(high - value)
    if math.isfinite(low):
        return xp.log(value - low)
    return xp.log(high - value) if math.isfinite(high) else value


def bound(free: Array, support: Support, xp: Any = np) -> Array:
    """The inverse link, from the real line to the support."""
    low, high = support
    if math.isfinite(low) and math.isfinite(high):
        return low + (high - low) * (1 + xp.tanh(free / 2)) / 2
    if math.isfinite(low):
        return low + xp.exp(free)
    return high - xp.exp(free) if math.isfinite(high) else free


def moved(value: Array, by: Array, support: Support, xp: Any = np) -> Array:
    """`value` shifted by `by` on the link scale. A value at an end of its range stays there."""
    if support == POSITIVE:
        return value * xp.exp(by)
    if support == UNIT:
        grown = value * xp.exp(by)
        return grown / (1 - value + grown)
    return bound(unbound(value, support, xp) + by, support, xp)
