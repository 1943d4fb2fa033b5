"""Functions of time: test inputs such as STEP, delays and smooths, and those that remember a value.

A delay is written out as the stocks that it hides. Vensim compares with the time half a step ahead,
so an event falls on the nearest step. In XMILE it falls on the first step that is not before it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from calibrate.simulators.system_dynamics import notice
from calibrate.simulators.system_dynamics.arithmetic import divide_or, remainder
from calibrate.simulators.system_dynamics.graph import (
    Node,
    Operand,
    State,
    apply,
    choose,
    held,
    number,
)
from calibrate.simulators.system_dynamics.scope import Construct, Scope, pure
from calibrate.simulators.system_dynamics.syntax import Expression, Refusal

# Of a step. It absorbs the round-off in a difference of times.
_EARLY = 1e-7
_HIGHEST_ORDER = 1_000


def _ramp(scope: Scope, slope: Node, start: Node, end: Node | None = None) -> Node:
    def check() -> None:
        if end and scope.compiler.at_start(end < start, structural=False):
            scope.doubt(notice("ramp_ends_first", scope.place))

    scope.compiler.put_off.append(check)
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


def _smooth(order: int, value: Node, time: Node, initial: Node | None = None) -> Node:
    """An information delay: each stage closes its gap to the one before."""
    initial = initial or value
    time = time / order
    for _ in range(order):
        stage = State(initial)
        stage.rate = (value - stage) / time
        value = stage
    return value


def _delay(order: int, flow: Node, time: Node, initial: Node | None = None) -> Node:
    """A material delay: each stage drains into the next, and nothing is lost if `time` changes."""
    time = time / order
    content = (initial or flow) * time
    for _ in range(order):
        stage = State(content)
        outflow = stage / time
        stage.rate = flow - outflow
        flow = outflow
    return flow


def _order(scope: Scope, order: Node) -> int:
    value = scope.compiler.at_start(order, structural=True)
    if not 1 <= value <= _HIGHEST_ORDER:
        raise Refusal(f"has a delay of order {value:g}; use 1 to {_HIGHEST_ORDER:,}")
    if value != int(value):
        scope.doubt(notice("fractional_delay_order", scope.place, order=value))
    return int(value)


def _stages_used(scope: Scope, time: Node, order: int) -> Node:
    """Vensim lowers the order until each stage lasts a step or more."""
    steps = apply("whole_steps", time / scope.step)
    return State(apply("maximum", apply("minimum", steps, order), 1.0))


def _last_used(stages: Sequence[Node], used: Node) -> Node:
    last = stages[-1]
    for count, stage in enumerate(stages[:-1], 1):
        last = choose(apply("within", used - count, 0.0), stage, last)
    return last


def _smooth_n(scope: Scope, value: Node, time: Node, initial: Node, order: Node) -> Node:
    """Vensim's SMOOTH N, which moves by whole steps under any method of integration."""
    count = _order(scope, order)
    used = _stages_used(scope, time, count)
    stages = []
    share = used * scope.step / time
    for _ in range(count):
        stage = State(initial)
        stage.following = stage + (value - stage) * share
        stages.append(stage)
        value = stage
    return _last_used(stages, used)


def _delay_n(scope: Scope, flow: Node, time: Node, initial: Node, order: Node) -> Node:
    """Vensim's DELAY N. It too moves by whole steps. A new delay time moves on a stage a step."""
    count = _order(scope, order)
    used = _stages_used(scope, time, count)
    times, stages = [time], list[Node]()
    for _ in range(count):
        stage, earlier = State(initial * time), State(time)
        outflow = stage / times[-1]
        stage.following = stage + (flow - outflow) * used * scope.step
        flow = outflow
        earlier.following = times[-1]
        times.append(earlier)
        stages.append(stage)
    return _last_used(stages, used) / times[1]


def _average(value: Node, time: Node, trend: Operand) -> Node:
    return _smooth(1, value, time, value / (time * trend + 1.0))


def _vensim_trend(value: Node, time: Node, initial: Node) -> Node:
    average = _average(value, time, initial)
    return divide_or(value - average, time * apply("abs", average))


def _vensim_forecast(value: Node, time: Node, horizon: Node) -> Node:
    average = _average(value, time, 0.0)
    return value * (divide_or(value - average, time * average) * horizon + 1.0)


def _xmile_trend(value: Node, time: Node, initial: Operand = 0.0) -> Node:
    average = _average(value, time, initial)
    return divide_or(value - average, time * average, small=0.0)


def _xmile_forecast(value: Node, time: Node, horizon: Node, initial: Operand = 0.0) -> Node:
    return value * (_xmile_trend(value, time, initial) * horizon + 1.0)


def _previous(value: Node, initial: Node | None = None) -> Node:
    state = State(initial or number(0.0))
    state.following = value
    return state


def _delay_fixed(scope: Scope, value: Node, time: Node, initial: Node) -> Node:
    """The delay time is that at the start, rounded to a whole number of steps above 0."""
    lag = apply("maximum", apply("nearest_step", time / scope.step), 1.0)
    state = State(initial)
    state.following = value
    state.lag = lag if lag.op == "number" else State(lag)
    return state


def _xmile_delay(scope: Scope, value: Node, time: Node, initial: Node | None = None) -> Node:
    if time.op == "number" and time.value == 0:
        return value

    def check() -> None:
        if scope.compiler.moves(time):
            scope.doubt(notice("delay_length_changes", scope.place))
        steps = scope.compiler.at_start(time, structural=False) / scope.step
        if steps < 0.5 or abs(steps - round(steps)) > 1e-6:
            scope.doubt(notice("delay_rounded", scope.place, steps=steps))

    scope.compiler.put_off.append(check)
    return _delay_fixed(scope, value, time, initial or value)


def _sample(scope: Scope, condition: Expression, value: Expression, initial: Expression) -> Node:
    """In its own arguments the variable is its last value, as in a running maximum."""
    last = State(scope.node(initial))
    inner = replace(scope, previous=last)
    last.following = held(choose(inner.node(condition), inner.node(value), last))
    return Node("phased", last.following, last)


VENSIM = {
    "get_time_value": Construct(_time_value, 3, 3),
    "step": Construct(_vensim_step, 2, 2),
    "pulse": Construct(_vensim_pulse, 2, 2),
    "pulse_train": Construct(_pulse_train, 4, 4),
    "ramp": Construct(lambda *arguments: held(_ramp(*arguments)), 3, 3),
    "smooth": pure(partial(_smooth, 1), 2),
    "smoothi": pure(partial(_smooth, 1), 3),
    "smooth3": pure(partial(_smooth, 3), 2),
    "smooth3i": pure(partial(_smooth, 3), 3),
    "smooth_n": Construct(_smooth_n, 4, 4),
    "delay1": pure(partial(_delay, 1), 2),
    "delay1i": pure(partial(_delay, 1), 3),
    "delay3": pure(partial(_delay, 3), 2),
    "delay3i": pure(partial(_delay, 3), 3),
    "delay_n": Construct(_delay_n, 4, 4),
    "trend": pure(_vensim_trend, 3),
    "forecast": pure(_vensim_forecast, 3),
    "initial": pure(State, 1),
    "active_initial": pure(lambda active, initial: Node("phased", active, initial), 2),
    "delay_fixed": Construct(_delay_fixed, 3, 3),
    "sample_if_true": Construct(_sample, 3, 3, lazy=True),
}
XMILE = {
    "step": Construct(_xmile_step, 2, 2),
    "pulse": Construct(_xmile_pulse, 2, 3),
    "ramp": Construct(_ramp, 2, 3),
    "smth1": pure(partial(_smooth, 1), 2, 3),
    "smth3": pure(partial(_smooth, 3), 2, 3),
    "smthn": Construct(lambda s, x, time, n, *rest: _smooth(_order(s, n), x, time, *rest), 3, 4),
    "delay1": pure(partial(_delay, 1), 2, 3),
    "delay3": pure(partial(_delay, 3), 2, 3),
    "delayn": Construct(lambda s, x, time, n, *rest: _delay(_order(s, n), x, time, *rest), 3, 4),
    "trend": pure(_xmile_trend, 2, 3),
    "forcst": pure(_xmile_forecast, 3, 4),
    "init": pure(State, 1),
    "previous": pure(_previous, 1, 2),
    "self": Construct(lambda scope: scope.variable, 0, 0),
    "delay": Construct(_xmile_delay, 2, 3),
}
