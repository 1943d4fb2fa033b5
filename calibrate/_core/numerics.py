"""JAX, in float64 for the whole process: for code that runs together with the caller's own.

A caller's function, or their `jax.grad` of ours, runs outside any scope that we could set. The
engine and the bundled models do not import this; they compile through `programs`.
"""

import jax
import jax.numpy as jnp
from jax import lax

__all__ = ["jax", "jnp", "lax"]

jax.config.update("jax_enable_x64", True)
