"""Runs a compiled model in JAX, with its steps in a `lax.scan`. Importing this loads JAX."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from calibrate._core.arrays import Array
from calibrate._core.numerics import jax, jnp, lax
from calibrate.simulators.system_dynamics.graph import Backend


class Jax(Backend):
    """The backend that can be compiled, batched and differentiated."""

    xp = jnp

    def library(self, arguments: Sequence[Array]) -> Any:
        # What depends on the times alone is worked out now, and need not be compiled.
        return jnp if any(isinstance(each, jax.Array) for each in arguments) else np

    def gate(self, is_open: Array, value: Array) -> Array:
        if not isinstance(value, jax.Array):
            return value
        return jnp.where(is_open != 0, value, lax.stop_gradient(value))

    def replaced(self, array: Array, index: Array, value: Array) -> Array:
        return lax.dynamic_update_index_in_dim(array, jnp.asarray(value, float), index, 0)

    def repeat(self, step: Callable[[Any], Any], carried: Any, count: int) -> Any:
        # A gradient is faster working out each step again than storing all that it went through.
        step = jax.checkpoint(step, prevent_cse=False)
        if count == 1:
            return step(carried)
        return lax.scan(lambda now, _: (step(now), None), carried, length=count)[0]

    def record(
        self, step: Callable[[Any], tuple[Any, list[Array]]], carried: Any, count: int
    ) -> list[Array]:
        rows: list[Array] = lax.scan(lambda now, _: step(now), carried, length=count)[1]
        return rows
