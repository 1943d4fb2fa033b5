"""PyTensor graphs as JAX functions."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax

from calibrate._core.programs import float64
from calibrate.inference import log_gamma
from calibrate.inference.quiet_pymc import jax_funcify, pt, pytensor


def to_jax(outputs: Sequence[Any], values: Sequence[Any], shared: Sequence[Any]) -> Any:
    """PyTensor graphs as a JAX function of the value variables, and then of the `pm.Data`."""
    with pytensor.config.change_flags(cxx=""):
        stand_ins = {
            each: pt.tensor(each.name, dtype=each.dtype, shape=(None,) * each.ndim)
            for each in shared
        }
        graph = pytensor.graph.FunctionGraph(
            [*values, *stand_ins.values()],
            pytensor.graph.graph_replace(outputs, stand_ins, strict=False),
        )
        # XLA simplifies the graph itself, and PyTensor's other rewrites take seconds.
        pytensor.compile.mode.optdb.query(
            pytensor.graph.RewriteDatabaseQuery(["merge", "stabilize", "jax"])
        ).rewrite(graph)
        log_gamma.use_in(graph, graph.inputs[: len(values)])
    with warnings.catch_warnings(), float64():
        # JAX cannot raise on a bad argument; it gives NaN, which the sampler rejects.
        warnings.filterwarnings("ignore", "Skipping .*Check")
        return jax_funcify(graph)


def terms_and_values(model: Any) -> Any:
    """Gives the log-prior, each observed variable's terms, and then each other variable's value."""
    free = len(model.free_RVs)
    with pytensor.config.change_flags(cxx=""):
        terms = model.logp([*model.free_RVs, *model.observed_RVs], sum=False)
        prior = pt.add(0.0, *(term.sum() for term in terms[:free]))
        outputs = [prior, *terms[free:], *model.replace_rvs_by_values(model.unobserved_RVs)]
    values = [model.rvs_to_values[variable] for variable in model.free_RVs]
    return jax.jit(to_jax(outputs, values, model.data_vars))
