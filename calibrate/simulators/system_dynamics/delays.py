"""Smooths, exponential delays and trends, each written out as the stocks that it hides."""

from collections.abc import Sequence
from functools import partial

from calibrate.simulators.system_dynamics.arithmetic import divide_or
from calibrate.simulators.system_dynamics.graph import Node, Operand, State, apply, choose
from calibrate.simulators.system_dynamics.scope import Construct, Scope, pure
from calibrate.simulators.system_dynamics.syntax import Refusal

_HIGHEST_ORDER = 1_000


def _smooth(order: int, value: Node, time: Node, initial: Node | None = None) -> Node:
    """An information delay: each stage closes its gap to the one before."""
    initial, time = initial or value, time / order
    for _ in range(order):
        stage = State(initial)
        stage.rate, value = (value - stage) / time, stage
    return value


def _delay(order: int, flow: Node, time: Node, initial: Node | None = None) -> Node:
    """A material delay: each stage drains into the next, and nothing is lost if `time` changes."""
    time = time / order
    content = (initial or flow) * time
    for _ in range(order):
        stage = State(content)
        outflow = stage / time
        stage.rate, flow = flow - outflow, outflow
    return flow


def _order(scope: Scope, order: Node) -> int:
    value = scope.compiler.at_start(order, structural=True)
    if not 1 <= value <= _HIGHEST_ORDER:
        raise Refusal(f"has a delay of order {value:g}; use 1 to {_HIGHEST_ORDER:,}")
    if value != int(value):
        scope.warn(f"has a delay of order {value:g}, which is taken as {int(value)}.")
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
    used, stages = _stages_used(scope, time, count), []
    share = used * scope.step / time
    for _ in range(count):
        stage = State(initial)
        stage.following, value = stage + (value - stage) * share, stage
        stages.append(value)
    return _last_used(stages, used)


def _delay_n(scope: Scope, flow: Node, time: Node, initial: Node, order: Node) -> Node:
    """Vensim's DELAY N. It too moves by whole steps. A new delay time moves on a stage a step."""
    count = _order(scope, order)
    used = _stages_used(scope, time, count)
    times, stages = [time], list[Node]()
    for _ in range(count):
        stage, earlier = State(initial * time), State(time)
        outflow = stage / times[-1]
        stage.following, flow = stage + (flow - outflow) * used * scope.step, outflow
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


VENSIM = {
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
}
XMILE = {
    "smth1": pure(partial(_smooth, 1), 2, 3),
    "smth3": pure(partial(_smooth, 3), 2, 3),
    "smthn": Construct(lambda s, x, time, n, *rest: _smooth(_order(s, n), x, time, *rest), 3, 4),
    "delay1": pure(partial(_delay, 1), 2, 3),
    "delay3": pure(partial(_delay, 3), 2, 3),
    "delayn": Construct(lambda s, x, time, n, *rest: _delay(_order(s, n), x, time, *rest), 3, 4),
    "trend": pure(_xmile_trend, 2, 3),
    "forcst": pure(_xmile_forecast, 3, 4),
}
