"""The test inputs STEP, PULSE and RAMP, to which the two formats give different meanings.

Vensim compares with the time half a step ahead, so an event falls on the nearest step. In XMILE it
falls on the first step that is not before it.
"""

from calibrate.simulators.system_dynamics.arithmetic import remainder
from calibrate.simulators.system_dynamics.graph import Node, apply, choose, held
from calibrate.simulators.system_dynamics.scope import Construct, Scope
from calibrate.simulators.system_dynamics.syntax import Refusal

# Of a step. It absorbs the round-off in a difference of times.
_EARLY = 1e-7


def _ramp(scope: Scope, slope: Node, start: Node, end: Node | None = None) -> Node:
    def check() -> None:
        if end and scope.compiler.at_start(end < start, structural=False):
            scope.warn("has a RAMP that ends before it starts, and so stays at 0.")

    scope.compiler.later(check)
    until = scope.time if end is None else apply("minimum", scope.time, end)
    return slope * apply("maximum", until - start, 0.0)


def _vensim_step(scope: Scope, height: Node, start: Node) -> Node:
    return held(choose(scope.time + scope.step / 2 > start, height, 0.0))


def _vensim_pulse(scope: Scope, start: Node, width: Node) -> Node:
    """1 for `width` units of time."""
    ahead = scope.time + scope.step / 2
    return held((ahead > start) * (ahead < start + choose(width, width, scope.step)))


def _pulse_train(scope: Scope, start: Node, width: Node, between: Node, end: Node) -> Node:
    ahead, width = scope.time + scope.step / 2, apply("maximum", width, scope.step)
    is_on = choose(between > width, remainder(ahead - start, between) < width, 1.0)
    return held((ahead > start) * (1 - (scope.time > end)) * is_on)


def _xmile_step(scope: Scope, height: Node, start: Node) -> Node:
    return choose(held(scope.time + _EARLY * scope.step > start), height, 0.0)


def _xmile_pulse(scope: Scope, amount: Node, first: Node, interval: Node | None = None) -> Node:
    """The whole of `amount` in one step."""
    since = scope.time + _EARLY * scope.step - first
    last = since if interval is None else choose(interval > 0.0, remainder(since, interval), since)
    return held(choose((since > 0.0) * (last < scope.step), amount / scope.step, 0.0))


def _time_value(scope: Scope, relative_to: Node, offset: Node, measure: Node) -> Node:
    if any(each.op != "number" or each.value for each in (relative_to, measure)):
        raise Refusal("uses GET TIME VALUE for a date or the computer's clock; use Time instead")
    return scope.time + offset


VENSIM = {
    "get_time_value": Construct(_time_value, 3, 3),
    "step": Construct(_vensim_step, 2, 2),
    "pulse": Construct(_vensim_pulse, 2, 2),
    "pulse_train": Construct(_pulse_train, 4, 4),
    "ramp": Construct(lambda *arguments: held(_ramp(*arguments)), 3, 3),
}
XMILE = {
    "step": Construct(_xmile_step, 2, 2),
    "pulse": Construct(_xmile_pulse, 2, 3),
    "ramp": Construct(_ramp, 2, 3),
}
