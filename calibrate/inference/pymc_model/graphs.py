"""PyTensor graphs as JAX functions, with a quicker log-gamma for positive numbers.

JAX's own, and its slope, also work out the reflection for negative ones. That doubles the time of
a fit of counts.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.special import bernoulli, gammaln

from calibrate._core.arrays import Array
from calibrate._core.programs import float64
from calibrate.inference.quiet_pymc import jax_funcify, pt, pytensor

# Stirling's series is exact to round-off from here on, with seven terms.
_SHIFT = 8
_TERMS = [(n, float(bernoulli(n)[n])) for n in range(2, 16, 2)]


def to_jax(outputs: Sequence[Any], values: Sequence[Any], shared: Sequence[Any]) -> Any:
    """PyTensor graphs as a JAX function of the value variables, and then of the `pm.Data`."""
    with pytensor.config.change_flags(cxx=""):
        as_inputs = {
            each: pt.tensor(each.name, dtype=each.dtype, shape=(None,) * each.ndim)
            for each in shared
        }
        graph = pytensor.graph.FunctionGraph(
            [*values, *as_inputs.values()],
            pytensor.graph.graph_replace(outputs, as_inputs, strict=False),
        )
        # XLA simplifies the graph itself, and PyTensor's other rewrites take seconds.
        pytensor.compile.mode.optdb.query(
            pytensor.graph.RewriteDatabaseQuery(["merge", "stabilize", "jax"])
        ).rewrite(graph)
        _replace_log_gamma(graph, graph.inputs[: len(values)])
    with warnings.catch_warnings(), float64():
        # JAX cannot raise on a bad argument; it gives NaN, which the sampler rejects.
        warnings.filterwarnings("ignore", "Skipping .*Check")
        return jax_funcify(graph)


def terms_and_values(model: Any) -> Any:
    """Gives the log-prior, each observed variable's terms, and then each other variable's value."""
    unobserved = [*model.free_RVs, *model.potentials]
    free = len(unobserved)
    with pytensor.config.change_flags(cxx=""):
        terms = model.logp([*unobserved, *model.observed_RVs], sum=False)
        prior = pt.add(0.0, *(term.sum() for term in terms[:free]))
        outputs = [prior, *terms[free:], *model.replace_rvs_by_values(model.unobserved_RVs)]
    values = [model.rvs_to_values[variable] for variable in model.free_RVs]
    return jax.jit(to_jax(outputs, values, model.data_vars))


@jax.custom_jvp
def log_gamma(x: Array) -> Array:
    """The logarithm of the gamma function, by Stirling's series. It is NaN below 0."""
    return _value_and_slope(x)[0]


@log_gamma.defjvp
def _with_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, slope = _value_and_slope(*primals)
    return value, slope * tangents[0]


def _value_and_slope(x: Array) -> Any:
    # A branch is compiled on its own. Fused with its neighbours, this would not be vectorised.
    return lax.cond(x.ravel()[0] >= 0, _stirling, _stirling, x)


def _stirling(x: Array) -> tuple[Array, Array]:
    z = x + _SHIFT
    inverse, log_z = 1 / z, jnp.log(z)
    series = inverse * _polynomial([b / (n * (n - 1)) for n, b in _TERMS], inverse**2)
    # Each factor is over z, so that the product cannot overflow.
    rising = math.prod((x + k) * inverse for k in range(_SHIFT))
    value = (x - 0.5) * log_z - z + math.log(2 * math.pi) / 2 + series - jnp.log(rising)
    series = inverse**2 * _polynomial([b / n for n, b in _TERMS], inverse**2)
    last = _SHIFT - 1
    reciprocals = (2 * x + last) * sum(1 / ((x + k) * (x + (last - k))) for k in range(_SHIFT // 2))
    slope = log_z - inverse / 2 - series - reciprocals
    return jnp.where(x > 0, value, jnp.where(x == 0, jnp.inf, jnp.nan)), slope


def _polynomial(coefficients: list[float], x: Array) -> Array:
    total: Array = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


class _AllAtOnce(pytensor.graph.Op):  # type: ignore[misc]
    """The log-gamma of several arrays in one call."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Any:
        return pytensor.graph.Apply(
            self, inputs, [each.type.clone(dtype="float64")() for each in inputs]
        )

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        for given, output in zip(inputs, outputs, strict=True):
            output[0] = gammaln(given)


def _all_at_once(*inputs: Array) -> Any:
    flat = log_gamma(jnp.concatenate([jnp.ravel(each) for each in inputs], dtype=float))
    parts = jnp.split(flat, np.cumsum([jnp.size(each) for each in inputs])[:-1])
    outputs = [part.reshape(jnp.shape(each)) for part, each in zip(parts, inputs, strict=True)]
    return outputs if len(outputs) > 1 else outputs[0]


jax_funcify.register(_AllAtOnce, lambda *_, **__: _all_at_once)


def _replace_log_gamma(graph: Any, unknowns: Sequence[Any]) -> None:
    """Replaces PyTensor's log-gamma by this one, in a graph that takes it of positives only.

    Calls on the data alone stay apart from the rest, so that they leave the sampler's loop.
    """
    calls: dict[bool, list[Any]] = {}
    for node in graph.toposort():
        if isinstance(getattr(node.op, "scalar_op", None), pytensor.scalar.math.GammaLn):
            varies = not set(unknowns).isdisjoint(pytensor.graph.ancestors(node.inputs))
            calls.setdefault(varies, []).append(node)
    for nodes in calls.values():
        outputs = _AllAtOnce()(*(node.inputs[0] for node in nodes), return_list=True)
        pairs = zip((node.outputs[0] for node in nodes), outputs, strict=True)
        graph.replace_all([(old, new.astype(old.dtype)) for old, new in pairs])
