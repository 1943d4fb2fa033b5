"""A JAX function as a PyTensor operation, for PyMC's own samplers.

Unlike those of `pytensor.wrap_jax`, it also runs in chains that were started by a fork.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from calibrate._core.arrays import Array
from calibrate._core.forks import Compiled
from calibrate._core.numerics import jax
from calibrate.inference.quiet_pymc import jax_funcify, pt, pytensor


class JaxOp(pytensor.graph.Op):  # type: ignore[misc]
    """From arrays to one array of `shape`, all of floats. It has a gradient in the first."""

    def __init__(self, function: Callable[..., Array], shape: Sequence[int | None]) -> None:
        self.compiled, self.shape = Compiled(function), tuple(shape)

    def make_node(self, *inputs: Any) -> Any:
        floats = [pt.as_tensor(each).astype("float64") for each in inputs]
        return pytensor.graph.Apply(self, floats, [pt.tensor(dtype="float64", shape=self.shape)])

    def perform(self, node: Any, inputs: Sequence[Array], outputs: list[list[Array]]) -> None:
        outputs[0][0] = self.compiled(*inputs)

    def grad(self, inputs: Sequence[Any], weights: Sequence[Any]) -> list[Any]:
        if len(inputs) > 1:
            missing = pytensor.gradient.grad_not_implemented
            return [missing(self, place, each) for place, each in enumerate(inputs)]
        return [self._pulled_back(inputs[0], weights[0])]

    @cached_property
    def _pulled_back(self) -> "JaxOp":
        return JaxOp(partial(_pull_back, self.compiled.function), [None])


def _pull_back(function: Callable[[Array], Array], point: Array, weights: Array) -> Array:
    return jax.vjp(function, point)[1](weights)[0]


def on_vector(
    function: Callable[[Array], Array], parts: Sequence[Any], shape: Sequence[int]
) -> Any:
    """`function` of the tensors, ravelled and joined. One argument is quicker to pass than many."""
    vector = pt.concatenate([pt.as_tensor(each).astype("float64").ravel() for each in parts])
    return JaxOp(function, shape)(vector)


jax_funcify.register(JaxOp, lambda op, **_: op.compiled.function)
