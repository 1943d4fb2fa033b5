"""A model as a graph of scalar operations, in which every loop passes through a state.

Each operation takes the array library first, to serve NumPy and JAX alike. Truth is 1 or 0.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from calibrate._core.arrays import Array

# Numbers that differ by round-off alone are equal. Otherwise 3 * 0.1 would be past 0.3, and an
# event could move by a whole step.
ROUND_OFF = 1e-14


def _same(xp: Any, a: Array, b: Array) -> Array:
    return (a == b) | (xp.abs(a - b) <= ROUND_OFF * xp.minimum(xp.abs(a), xp.abs(b)))


def _whole(xp: Any, x: Array) -> Array:
    return xp.floor(x + ROUND_OFF * xp.abs(x))


def _named(name: str, xp: Any, *arguments: Array) -> Array:
    return getattr(xp, name)(*arguments)


FUNCTIONS = (
    "abs",
    "exp",
    "sin",
    "cos",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "sinh",
    "cosh",
    "tanh",
)
# Those whose value moves in jumps, so that their derivative is 0 wherever it exists.
JUMPS: dict[str, Callable[..., Array]] = {
    "equal": lambda xp, a, b: xp.where(_same(xp, a, b), 1.0, 0.0),
    "less": lambda xp, a, b: xp.where((a < b) & ~_same(xp, a, b), 1.0, 0.0),
    "true": lambda xp, x: xp.where(x != 0, 1.0, 0.0),
    "floor": partial(_named, "floor"),
    "truncate": partial(_named, "trunc"),
    "nearest_step": lambda xp, steps: _whole(xp, steps + 0.5),
}
# Tests that only keep a formula inside its domain.
GUARDS: dict[str, Callable[..., Array]] = {
    "within": lambda xp, x, size: xp.where(xp.abs(x) <= size, 1.0, 0.0),
    "whole_steps": _whole,
}
OPERATIONS: dict[str, Callable[..., Array]] = {
    "add": lambda xp, a, b: a + b,
    "subtract": lambda xp, a, b: a - b,
    "multiply": lambda xp, a, b: a * b,
    # XLA multiplies by the reciprocal of a divisor that a whole array shares. This hides it.
    "divide_exactly": lambda xp, a, b: xp.divide(a, xp.where(xp.isnan(a + b), xp.nan, b)),
    "choose": lambda xp, condition, a, b: xp.where(condition != 0, a, b),
    **{
        name: partial(_named, name)
        for name in (*FUNCTIONS, "divide", "power", "sqrt", "log", "log10", "minimum", "maximum")
    },
    **JUMPS,
    **GUARDS,
}
# Those that can give NaN or infinity from ordinary numbers.
SINGULAR = {"divide", "power", "sqrt", "log", "log10", "exp", "arcsin", "arccos", "sinh", "cosh"}


# When a value is worked out: to set the states at the start, or from them at each step.
Phase: TypeAlias = Literal["start", "step"]
Operand: TypeAlias = "Node | float"


class Node:
    """One number at each time.

    Besides those in OPERATIONS, `op` may be a leaf ("number", "parameter", "time"), or:
    "lookup", whose `value` is a function; "held", which keeps its value through a Runge-Kutta
    step; "phased", which is its first argument at a step and its second at the start; and "gate",
    which is its second argument, but has a derivative only where its first is true.
    """

    def __init__(self, op: str, *arguments: Node, value: Any = None) -> None:
        self.op, self.arguments, self.value = op, arguments, value

    def needs(self, phase: Phase) -> tuple[Node, ...]:
        """The nodes that must be worked out first."""
        if self.op == "phased":
            return self.arguments[1:] if phase == "start" else self.arguments[:1]
        return self.arguments

    def sources(self) -> tuple[Node, ...]:
        """The nodes that bear on it at any time."""
        return self.arguments if self.op == "phased" else self.needs("step")

    def __add__(self, other: Operand) -> Node:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Node:
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> Node:
        return apply("divide", self, other)

    def __lt__(self, other: Operand) -> Node:
        return apply("less", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply("less", other, self)


class Variable(Node):
    """A named node. Its equation is compiled when first needed, so their order does not matter."""

    def __init__(self, name: str, define: Callable[[Variable], Node]) -> None:
        super().__init__("variable")
        self.name, self._define = name, define
        # The lookup that it can be called as, and whether it is nothing else.
        self.table: Any = None
        self.is_lookup = False

    @property
    def definition(self) -> Node:
        if not self.arguments:
            self.arguments = (self._define(self),)
        return self.arguments[0]

    def needs(self, phase: Phase) -> tuple[Node, ...]:
        return (self.definition,)


class State(Node):
    """A number that is carried from step to step. With no `rate` or `following`, it never moves."""

    def __init__(self, initial: Node, *, non_negative: bool = False) -> None:
        super().__init__("state")
        self.initial, self.non_negative = initial, non_negative
        # Its derivative; or else what it becomes, `lag` steps later if that is set.
        self.rate: Node | None = None
        self.following: Node | None = None
        self.lag: Node | None = None

    @property
    def updates(self) -> tuple[Node, ...]:
        return tuple(each for each in (self.rate, self.following, self.lag) if each is not None)

    def needs(self, phase: Phase) -> tuple[Node, ...]:
        return (self.initial,) if phase == "start" else ()

    def sources(self) -> tuple[Node, ...]:
        return (self.initial, *self.updates)


class Circle(Exception):
    """Variables that need one another at the same moment."""

    def __init__(self, nodes: Iterable[Node], phase: Phase) -> None:
        self.names = list(dict.fromkeys(each.name for each in nodes if isinstance(each, Variable)))
        self.phase = phase


def number(value: Operand) -> Node:
    return value if isinstance(value, Node) else Node("number", value=np.float64(value))


def apply(op: str, *operands: Operand) -> Node:
    """An operation's node, or its result if all the operands are plain numbers."""
    arguments = list(map(number, operands))
    if all(each.op == "number" for each in arguments):
        with np.errstate(all="ignore"):
            return number(float(OPERATIONS[op](np, *(each.value for each in arguments))))
    return Node(op, *arguments)


def held(node: Node) -> Node:
    return node if node.op == "number" else Node("held", node)


def gate(is_open: Node, node: Node) -> Node:
    return node if node.op in ("number", "time") else Node("gate", is_open, node)


def choose(condition: Node, if_true: Operand, if_false: Operand) -> Node:
    """One of two values. A division by 0 in the other does not spoil the gradient."""
    if condition.op == "number":
        return number(if_true if condition.value else if_false)
    first = _gated(condition, number(if_true))
    second = _gated(apply("within", condition, 0.0), number(if_false))
    return Node("choose", condition, first, second)


def _gated(is_open: Node, branch: Node) -> Node:
    """A copy of a branch's own arithmetic, with a gate on all that it reads."""

    def inner(node: Node) -> tuple[Node, ...]:
        return node.arguments if node.op in (*OPERATIONS, "gate", "held", "lookup") else ()

    nodes = upstream([branch], inner)
    if not any(node.op in SINGULAR for node in nodes):
        return branch
    copies: dict[Node, Node] = {}
    for node in nodes:
        own = [copies[each] for each in inner(node)]
        copies[node] = Node(node.op, *own, value=node.value) if own else gate(is_open, node)
    return copies[branch]


def in_order(targets: Iterable[Node], phase: Phase, known: Container[Node] = ()) -> list[Node]:
    """The targets and all that they need, each after its needs, less those that are known."""
    return upstream(targets, lambda node: node.needs(phase), known, phase)


def upstream(
    targets: Iterable[Node],
    sources: Callable[[Node], Iterable[Node]] = lambda node: node.sources(),
    known: Container[Node] = (),
    phase: Phase | None = None,
) -> list[Node]:
    """The targets and all that `sources` leads to from them, each after its sources.

    It is a depth-first search without recursion. With a phase, a loop is an error.
    """
    done: dict[Node, None] = {}
    path: dict[Node, None] = {}
    waiting = [iter(targets)]
    while waiting:
        node = next(waiting[-1], None)
        if node is None:
            waiting.pop()
            if path:
                finished, _ = path.popitem()
                done[finished] = None
        elif node in path:
            if phase:
                raise Circle(list(path)[list(path).index(node) :], phase)
        elif node not in done and node not in known:
            path[node] = None
            waiting.append(iter(sources(node)))
    return list(done)


Known: TypeAlias = dict[Node, Array]


class Backend:
    """Runs a graph in NumPy. `jax_backend.py` replaces the few things that JAX does differently."""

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
