"""A graphical function of system dynamics: linear between its points, and flat outside them."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from calibrate._core.arrays import Array

# The first and last input, then the evenly spaced outputs.
Points = tuple[tuple[int, int], Sequence[float]]


def place(x: Array, points: Points) -> Array:
    """How many intervals `x` is past the first point."""
    (first, last), heights = points
    return (x - first) * ((len(heights) - 1) / (last - first))


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def graph(x: Array, points: Points) -> Array:
    """`jnp.interp` for evenly spaced points, which need no search for the interval."""
    return _with_slope(points, (x,), (0.0,))[0]


@graph.defjvp
def _with_slope(points: Points, at: tuple[Array], change: tuple[Array]) -> tuple[Array, Array]:
    heights = np.array(points[1])
    rises = np.diff(heights, prepend=heights[0], append=heights[-1])
    steps = jnp.clip(place(at[0], points), -1, len(heights) - 1)
    segment = (steps + 1).astype(int)
    starts = np.append(heights[0], heights) - rises * np.arange(-1, len(heights))
    start, rise = (jnp.asarray(each).at[segment].get(mode="clip") for each in (starts, rises))
    return start + rise * steps, rise * place(points[0][0] + 1, points) * change[0]
