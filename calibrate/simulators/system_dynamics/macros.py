"""Macros. Each call gets its own copy of the macro's variables, and so its own stocks."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from calibrate.simulators.system_dynamics.graph import Node, Variable
from calibrate.simulators.system_dynamics.scope import Scope
from calibrate.simulators.system_dynamics.syntax import (
    Equation,
    Expression,
    Macro,
    Name,
    Refusal,
    key,
)

# Makes the variable of an equation, which will be compiled in a scope.
Declare = Callable[[Equation, Scope], Variable]


def expand(macro: Macro, arguments: Sequence[Expression], scope: Scope, declare: Declare) -> Node:
    """The value of one call."""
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
