"""The scope in which an expression is compiled, and the form of a construct."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from calibrate._core.notices import Notice
from calibrate.simulators.system_dynamics.graph import Node, Variable
from calibrate.simulators.system_dynamics.subscripts import Binding, Elements, Ranges
from calibrate.simulators.system_dynamics.syntax import (
    Expression,
    ModelFile,
    Name,
)


class Compiling(Protocol):
    """The compiler, as the constructs see it."""

    file: ModelFile
    ranges: Ranges
    time: Node
    # By key, and then by element.
    variables: dict[str, dict[Elements, Variable]]
    doubts: list[Notice]
    # Work that needs the other variables' equations, and is done last.
    put_off: list[Callable[[], object]]

    @property
    def step(self) -> float: ...

    def node(self, expression: Expression, scope: Scope) -> Node: ...

    def reference(self, name: Name, scope: Scope) -> Node: ...

    def at_start(self, node: Node, *, structural: bool) -> float:
        """A node's value at the start. With `structural`, the graph will be built on it."""

    def moves(self, node: Node) -> bool:
        """Whether a node's value can change during a run."""


@dataclass(frozen=True, eq=False)
class Scope:
    """Where an expression stands: in which variable, at which elements, inside which macros."""

    compiler: Compiling
    variable: Variable
    binding: Binding = field(default_factory=dict)
    # A macro's parameters and variables, by key.
    local: Mapping[str, Node] = field(default_factory=dict)
    macros: tuple[str, ...] = ()
    # What the variable's own name stands for, where that is its last value.
    previous: Node | None = None

    def node(self, expression: Expression) -> Node:
        return self.compiler.node(expression, self)

    def at(self, binding: Binding) -> Scope:
        return replace(self, binding={**self.binding, **binding})

    def doubt(self, caveat: Notice) -> None:
        """Records that the file's own program may give other numbers here."""
        self.compiler.doubts.append(caveat)

    @property
    def place(self) -> str:
        """The file and the variable, without its subscripts."""
        name = self.variable.name.partition("[")[0]
        return f'{self.compiler.file.name}, "{name}"'

    @property
    def time(self) -> Node:
        return self.compiler.time

    @property
    def step(self) -> float:
        return self.compiler.step


class Construct(NamedTuple):
    """A function of a model's language. `build` takes the scope, then the arguments."""

    build: Callable[..., Node]
    least: int
    most: int
    # Whether it takes its arguments as expressions, and compiles them itself.
    lazy: bool = False


def pure(function: Callable[..., Node], least: int, most: int | None = None) -> Construct:
    """A construct that needs only its arguments."""
    return Construct(lambda scope, *arguments: function(*arguments), least, most or least)
