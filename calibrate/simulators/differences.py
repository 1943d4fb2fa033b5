"""Plain Python functions inside JAX programs, with finite differences for derivatives."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from calibrate._core.arrays import Array, Floats
from calibrate._core.numerics import jax, jnp

# Of a value's size. A smaller one would magnify the noise of a solver's own tolerance.
_STEP = 1e-5


def called_back(function: Callable[[Floats], Floats], shape: Sequence[int]) -> Callable[..., Array]:
    """A NumPy function from [point, input] to [point, *shape], for JAX arrays of [..., input]."""

    def on_host(points: Array) -> Floats:
        flat = np.asarray(points).reshape(math.prod(points.shape[:-1]), points.shape[-1])
        return np.asarray(function(flat), float).reshape(*points.shape[:-1], *shape)

    def call(points: Array) -> Array:
        result = jax.ShapeDtypeStruct((*points.shape[:-1], *shape), float)
        return jax.pure_callback(on_host, result, points, vmap_method="expand_dims")

    return call


def differenced(
    function: Callable[[Array], Array], point: Array, floors: Floats, *, central: bool
) -> Array:
    """`function` of [..., input] at one point, with a derivative by finite differences.

    An input is nudged in proportion to its size plus its floor. One whose floor is NaN is constant.
    """
    free = np.flatnonzero(np.isfinite(floors))
    evaluate = jax.custom_jvp(function)

    def with_tangent(points: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
        here = function(points[0])
        steps = _STEP * (jnp.abs(points[0][free]) + floors[free])
        nudges = steps[:, None] * np.eye(len(floors))[free]
        above = function(points[0] + nudges)
        change = (above - function(points[0] - nudges)) / 2 if central else above - here
        return here, jnp.tensordot(tangents[0][free] / steps, change, 1)

    evaluate.defjvp(with_tangent)
    return evaluate(point)
