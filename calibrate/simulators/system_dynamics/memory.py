"""Constructs that remember a value: INITIAL, PREVIOUS, fixed delays and SAMPLE IF TRUE."""

from dataclasses import replace

from calibrate.simulators.system_dynamics.graph import Node, State, apply, choose, held, number
from calibrate.simulators.system_dynamics.scope import Construct, Scope, pure
from calibrate.simulators.system_dynamics.syntax import Expression


def _initial(value: Node) -> Node:
    return State(value)


def _previous(value: Node, initial: Node | None = None) -> Node:
    state = State(initial or number(0.0))
    state.following = value
    return state


def _delay_fixed(scope: Scope, value: Node, time: Node, initial: Node) -> Node:
    """The delay time is that at the start, rounded to a whole number of steps above 0."""
    lag = apply("maximum", apply("nearest_step", time / scope.step), 1.0)
    state = State(initial)
    state.following, state.lag = value, lag if lag.op == "number" else State(lag)
    return state


def _xmile_delay(scope: Scope, value: Node, time: Node, initial: Node | None = None) -> Node:
    if time.op == "number" and time.value == 0:
        return value

    def check() -> None:
        if scope.compiler.moves(time):
            scope.warn("has a DELAY whose length changes. It keeps the length that it starts with.")
        steps = scope.compiler.at_start(time, structural=False) / scope.step
        if steps < 0.5 or abs(steps - round(steps)) > 1e-6:
            scope.warn(
                f"has a DELAY of {steps:g} steps, which is rounded to a whole number above 0."
            )

    scope.compiler.later(check)
    return _delay_fixed(scope, value, time, initial or value)


def _sample(scope: Scope, condition: Expression, value: Expression, initial: Expression) -> Node:
    """In its own arguments the variable is its last value, as in a running maximum."""
    last = State(scope.node(initial))
    inner = replace(scope, previous=last)
    last.following = held(choose(inner.node(condition), inner.node(value), last))
    return Node("phased", last.following, last)


VENSIM = {
    "initial": pure(_initial, 1),
    "active_initial": pure(lambda active, initial: Node("phased", active, initial), 2),
    "delay_fixed": Construct(_delay_fixed, 3, 3),
    "sample_if_true": Construct(_sample, 3, 3, lazy=True),
}
XMILE = {
    "init": pure(_initial, 1),
    "previous": pure(_previous, 1, 2),
    "self": Construct(lambda scope: scope.variable, 0, 0),
    "delay": Construct(_xmile_delay, 2, 3),
}
