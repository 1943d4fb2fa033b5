"""A PyMC model whose whole log-density is one JAX operation.

PyTensor takes minutes to compile these models to C, and a plain `pm.sample()` would wait for that.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from calibrate._core.arrays import Array
from calibrate._core.numerics import jax, jnp
from calibrate.inference.pymc_model.graphs import to_jax
from calibrate.inference.pymc_model.jax_op import on_vector
from calibrate.inference.quiet_pymc import pm


class JaxModel(pm.Model):  # type: ignore[misc]
    """Any part of the log-density that is asked for alone is PyMC's own graph."""

    def logp(self, vars: Any = None, jacobian: bool = True, sum: bool = True) -> Any:
        graph = super().logp(vars, jacobian, sum)
        values = self.value_vars
        fixed = all(None not in each.type.shape and each.dtype == "float64" for each in values)
        if vars is not None or not sum or not fixed:
            return graph
        return on_vector(_LogDensity(graph, values, self.data_vars), values, ())


class _LogDensity:
    """A graph as a JAX function of its joined inputs, with the data as they stand now."""

    def __init__(self, graph: Any, inputs: Sequence[Any], shared: Sequence[Any]) -> None:
        self.graph, self.inputs, self.shared = graph, inputs, shared
        self.data = [each.get_value() for each in shared]

    def __call__(self, vector: Array) -> Array:
        shapes = [each.type.shape for each in self.inputs]
        pieces = jnp.split(vector, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        return self._function(*map(jnp.reshape, pieces, shapes), *self.data)[0]

    @cached_property
    def _function(self) -> Any:
        # This is first asked for inside a trace, whose values its constants must outlive.
        with jax.ensure_compile_time_eval():
            return to_jax([self.graph], self.inputs, self.shared)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_function"}
