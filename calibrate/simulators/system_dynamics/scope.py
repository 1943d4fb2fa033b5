"""The scope in which an expression is compiled, the form of a construct, and macros' own scopes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from calibrate._core.notices import Notice
from calibrate.simulators.system_dynamics.graph import Node, Variable
from calibrate.simulators.system_dynamics.subscripts import Binding, Elements, Ranges
from calibrate.simulators.system_dynamics.syntax import (
    Equation,
    Expression,
    Macro,
    ModelFile,
    Name,
    Refusal,
    key,
)


class Compiling(Protocol):
    """The compiler, as the constructs see it."""

    file: ModelFile
    ranges: Ranges
    time: Node
    # By key, and then by element.
    variables: dict[str, dict[Elements, Variable]]
    doubts: list[Notice]

    @property
    def step(self) -> float: ...

    def node(self, expression: Expression, scope: Scope) -> Node: ...

    def reference(self, name: Name, scope: Scope) -> Node: ...

    def at_start(self, node: Node, *, structural: bool) -> float:
        """A node's value at the start. With `structural`, the graph will be built on it."""

    def moves(self, node: Node) -> bool:
        """Whether a node's value can change during a run."""

    def later(self, work: Callable[[], None]) -> None:
        """Puts off work that needs the other variables' equations."""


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


# Makes the variable of an equation, which will be compiled in a scope.
Declare = Callable[[Equation, Scope], Variable]


def expand_macro(
    macro: Macro, arguments: Sequence[Expression], scope: Scope, declare: Declare
) -> Node:
    """The value of one call, which gets its own copy of the macro's variables and stocks."""
    name, parameters = key(macro.name), list(map(key, macro.parameters))
    called = f"calls the macro {macro.name.upper()}"
    if name in scope.macros:
        raise Refusal(f"{called}, which calls itself; write it without recursion")
    missing = [each for each in parameters[len(arguments) :] if each not in macro.defaults]
    if missing or len(arguments) > len(parameters):
        raise Refusal(f"{called} with {len(arguments)} arguments; give it {len(parameters)}")
    local: dict[str, Node] = {}
    inner = replace(scope, local=local, macros=(*scope.macros, name), previous=None)
    for parameter, given in zip(parameters, arguments, strict=False):
        # By reference, since an argument may be a lookup.
        if isinstance(given, Name):
            local[parameter] = scope.compiler.reference(given, scope)
        else:
            local[parameter] = scope.node(given)
    for parameter in parameters[len(arguments) :]:
        local[parameter] = inner.node(macro.defaults[parameter])
    for equation in macro.equations:
        if equation.subscripts or key(equation.name) in local:
            raise Refusal(f'{called}, whose "{equation.name}" is an array or is defined twice')
        local[key(equation.name)] = declare(equation, inner)
    if name not in local:
        raise Refusal(f"{called}, which has no equation of its own name; add one")
    return local[name]
