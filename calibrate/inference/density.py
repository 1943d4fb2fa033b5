"""A PyMC model's log-posterior as a JAX function of a flat vector and of the data."""

import json
import math
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from calibrate._core.arrays import Array, Booleans, Floats, padded_to
from calibrate._core.files import cached, code_version
from calibrate._core.programs import Program, float64
from calibrate._core.workers import parallel_map

# The value of each `pm.Data`, and a weight for each cell of those observed variables that have one.
Data = tuple[Mapping[str, Array], Mapping[str, Array]]
_BATCH = 250


class Density:
    """The log-posterior of the PyMC model that `build` gives.

    With a `key` that covers all that `build` reads, a later process has no need to call it.
    """

    def __init__(
        self,
        build: Callable[[], Any],
        summed: Iterable[tuple[str, str]] = (),
        key: str | None = None,
    ) -> None:
        """Each of `summed` names two scalars that are the logarithms of the parts of a sum.

        Where data identify the sum alone, those lie along an L. So the vector holds the logarithms
        of the sum and of the parts' ratio instead, a change that keeps volumes as they are.
        """
        self._build, self._summed = build, list(summed)
        listed = cached("variables", key + code_version(), self._list) if key else self._list()
        self._free, shapes, self._observed, self._kept, self._data = json.loads(listed)
        self._shapes = list(map(tuple, shapes))
        self.size = sum(map(math.prod, self._shapes))
        self._describe = Program(
            jax.vmap(self._values_and_terms, in_axes=(0, None)), key and f"describe {key}"
        )

    def _list(self) -> bytes:
        model = self._model
        groups = model.free_RVs, model.observed_RVs, model.unobserved_RVs, model.data_vars
        free, *others = ([variable.name for variable in group] for group in groups)
        return json.dumps([free, [each.type.shape for each in model.free_RVs], *others]).encode()

    @cached_property
    def _model(self) -> Any:
        with float64():
            return self._build()

    @cached_property
    def _graph(self) -> Any:
        from calibrate.inference.pymc_model.graphs import terms_and_values

        # This is first asked for inside a trace, whose values its constants must outlive.
        with jax.ensure_compile_time_eval():
            return terms_and_values(self._model)

    def flatten(self, unbounded: Mapping[str, Floats], count: int) -> Floats:
        """[count, size] from the free variables' unbounded values; what is not given is 0."""
        values = {
            name: padded_to(
                np.reshape(unbounded.get(name, np.zeros(count)), (count, -1)),
                (count, math.prod(shape)),
            )
            for name, shape in zip(self._free, self._shapes, strict=True)
        }
        for first, second in self._summed:
            parts = values[first], values[second]
            values[first] = np.logaddexp(*parts)
            values[second] = np.subtract(*parts)
        return np.hstack(list(values.values()))

    def entries(self, names: Container[str]) -> Booleans:
        """Where in the vector these free variables are."""
        sizes = [math.prod(shape) for shape in self._shapes]
        return np.repeat([name in names for name in self._free], sizes)

    def energy(self, point: Array, data: Data) -> Array:
        """Minus the log-posterior, on the unbounded scale."""
        prior, terms, _ = self._evaluate(point, data)
        _, weights = data
        return -prior - sum(jnp.sum(term * weights.get(name, 1.0)) for name, term in terms.items())

    def describe(self, points: Floats, data: Data) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Every variable's values, and the pointwise log-likelihood, at [point, size]."""
        rows = np.minimum(np.arange(math.ceil(len(points) / _BATCH) * _BATCH), len(points) - 1)
        batches = points[rows.reshape(-1, _BATCH)]
        parts = parallel_map(lambda batch: self._describe(batch, data), batches, remote=False)
        values, terms = jax.tree.map(lambda *each: np.concatenate(each)[: len(points)], *parts)
        return values, terms

    def _values_and_terms(self, point: Array, data: Data) -> tuple[Any, Any]:
        _, terms, values = self._evaluate(point, data)
        return values, terms

    def _evaluate(self, point: Array, data: Data) -> tuple[Array, dict[str, Any], dict[str, Any]]:
        pieces = jnp.split(point, np.cumsum([math.prod(shape) for shape in self._shapes])[:-1])
        values = dict(zip(self._free, map(jnp.reshape, pieces, self._shapes), strict=True))
        for first, second in self._summed:
            total, ratio = values[first], values[second]
            values[second] = total - jax.nn.softplus(ratio)
            values[first] = values[second] + ratio
        arrays, _ = data
        prior, *rest = self._graph(*values.values(), *(arrays[name] for name in self._data))
        terms = dict(zip(self._observed, rest, strict=False))
        return prior, terms, dict(zip(self._kept, rest[len(terms) :], strict=True))
