"""Works out nodes of the graph, in NumPy. `traced.py` swaps in JAX."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from calibrate._core.arrays import Array
from calibrate.simulators.system_dynamics.graph import Node, Phase
from calibrate.simulators.system_dynamics.operations import OPERATIONS

Known: TypeAlias = dict[Node, Array]


class Backend:
    """The few things that NumPy and JAX do differently."""

    xp: Any = np

    def library(self, arguments: Sequence[Array]) -> Any:
        """The one that works on these arguments."""
        return np

    def gate(self, is_open: Array, value: Array) -> Array:
        return value

    def replaced(self, array: Array, index: Array, value: Array) -> Array:
        array[index] = value
        return array

    def repeat(self, step: Callable[[Any], Any], carried: Any, count: int) -> Any:
        for _ in range(count):
            carried = step(carried)
        return carried

    def record(
        self, step: Callable[[Any], tuple[Any, list[Array]]], carried: Any, count: int
    ) -> list[Array]:
        """What `step` gives beside the carried values, each as an array over the repeats."""
        rows = []
        for _ in range(count):
            carried, row = step(carried)
            rows.append(row)
        return list(np.array(rows, float).T)


def evaluate(
    nodes: Iterable[Node],
    phase: Phase,
    known: Mapping[Node, Array],
    parameters: Mapping[str, Array],
    backend: Backend,
) -> Known:
    """`known` with the values of `nodes`, which are in order, added."""
    values = dict(known)
    for node in nodes:
        arguments = [values[each] for each in node.needs(phase)]
        xp = backend.library(arguments)
        if node.op in OPERATIONS:
            value = OPERATIONS[node.op](xp, *arguments)
        elif node.op == "number":
            value = node.value
        elif node.op == "parameter":
            value = backend.xp.asarray(parameters[node.value], float)
        elif node.op == "lookup":
            value = node.value(xp, *arguments)
        elif node.op == "gate":
            value = backend.gate(*arguments)
        else:
            (value,) = arguments
        values[node] = value
    return values
