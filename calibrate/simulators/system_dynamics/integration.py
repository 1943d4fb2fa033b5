"""Steps a compiled model through time, by the file's own method and step."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers, Values
from calibrate._core.errors import InputError
from calibrate.simulators.system_dynamics.graph import (
    Backend,
    Known,
    Node,
    State,
    evaluate,
    in_order,
    upstream,
)
from calibrate.simulators.system_dynamics.system import System

# For each slope of a step: its weight, and how far along the last slope it is taken.
_METHODS = {
    "euler": ((1.0, 0.0),),
    "midpoint": ((0.0, 0.0), (1.0, 0.5)),
    "heun": ((0.5, 0.0), (0.5, 1.0)),
    "rk4": ((1 / 6, 0.0), (1 / 3, 0.5), (1 / 3, 0.5), (1 / 6, 1.0)),
}
_MOST_STEPS = 10_000_000
# Of a step. A time that is this near to one is on it.
_NEAR = 1e-7

# Dates, which rise, each with all the parameters' values from then on.
Changes = Sequence[tuple[Array, Values]]


def integrate(
    system: System,
    outputs: Sequence[str],
    times: Floats,
    values: Values,
    changes: Changes,
    backend: Backend,
) -> dict[str, Array]:
    """The outputs at `times`. Between two steps they follow a straight line."""
    places = steps_to(system, times)
    before, after = np.floor(places).astype(int), np.ceil(places).astype(int)
    kept = np.unique([before, after])
    targets = [system.outputs[name] for name in outputs]
    # The branch of a condition that is not taken may divide by 0.
    with np.errstate(all="ignore"):
        paths = _Run(system, targets, values, changes, backend).at(kept)
    found = {}
    for name, target in zip(outputs, targets, strict=True):
        path = backend.xp.broadcast_to(paths[target], len(kept))
        if not np.array_equal(kept, places):
            low, high = (path[np.searchsorted(kept, each)] for each in (before, after))
            path = backend.xp.where(before == after, low, low + (places - before) * (high - low))
        found[name] = path
    return found


def steps_to(system: System, times: Floats) -> Floats:
    """How many steps after the start each time is."""
    places = (np.asarray(times, float) - system.start) / system.step
    places = np.where(np.abs(places - np.rint(places)) < _NEAR, np.rint(places), places)
    if places.min() < 0:
        raise InputError(
            f"{system.file.name} starts at time {system.start:g}, after {np.min(times):g}; "
            "use later times"
        )
    if places.max() > _MOST_STEPS:
        raise InputError(
            f"{system.file.name}: time {np.max(times):g} is over {_MOST_STEPS:,} steps of "
            f"{system.step:g} from the start; use the model's own times, or a longer step"
        )
    return np.asarray(places)


class _Run:
    """One run, of only those states that the targets depend on."""

    def __init__(
        self,
        system: System,
        targets: Sequence[Node],
        values: Values,
        changes: Changes,
        backend: Backend,
    ) -> None:
        self.system, self.backend, self.values, self.changes = system, backend, values, changes
        states = [n for n in upstream(targets) if isinstance(n, State)]
        self.moving = [each for each in states if each.updates]
        self.rates = {each: each.rate for each in states if each.rate is not None}
        updates = [node for each in states for node in each.updates]
        at_start = in_order(states, "start", [system.time])

        def started(values: Values) -> list[Array]:
            known = evaluate(at_start, "start", {system.time: system.start}, values, backend)
            return [backend.xp.asarray(known[each], float) for each in states]

        self.initial = dict(zip(states, self._staged(started)(system.start), strict=True))
        self.fixed: Known = {each: self.initial[each] for each in states if not each.updates}

        # What depends on the parameters alone is worked out once, outside the loop.
        changing = {system.time, *self.moving}
        steady = []
        for node in in_order([*updates, *targets], "step", {system.time, *states}):
            if any(each in changing for each in node.needs("step")):
                changing.add(node)
            else:
                steady.append(node)
        given = {system.time, *states, *steady}
        self.each_step = in_order(updates, "step", given)
        self.held = [node for node in self.each_step if node.op == "held"]
        self.each_slope = in_order(self.rates.values(), "step", given | set(self.held))
        self.at_outputs = in_order(targets, "step", given)
        self.fixed |= {node: node.value for node in steady if node.op == "number"}
        read = {*updates, *targets, *(each for node in changing for each in node.needs("step"))}
        self.steady = [node for node in steady if node in read and node.op != "number"]

        def worked_out(values: Values) -> list[Array]:
            known = evaluate(steady, "step", self.fixed, values, backend)
            return [known[each] for each in self.steady]

        self.steady_at = self._staged(worked_out)

    def _staged(self, work: Callable[[Values], list[Array]]) -> Callable[[Array], list[Array]]:
        """Does `work` once for each stage's parameters, and picks among the results by time."""
        first = work(self.values)
        later = [(date, work(values)) for date, values in self.changes]

        def at(time: Array) -> list[Array]:
            current = first
            for date, staged in later:
                begun = time >= date - _NEAR * self.system.step
                pairs = zip(staged, current, strict=True)
                current = [self.backend.xp.where(begun, new, old) for new, old in pairs]
            return current

        return at

    def at(self, steps: Integers) -> Known:
        """All that the targets need, each as an array over these steps, which rise."""
        xp, last = self.backend.xp, int(steps[-1])
        paths = [self.initial[each] for each in self.moving]
        if last and self.moving:
            stride = int(np.gcd.reduce(steps))
            pipes = [xp.zeros(_length(each.lag, last)) for each in self.moving if each.lag]

            def block(carried: Any) -> tuple[Any, list[Array]]:
                carried = self.backend.repeat(self._step, carried, stride)
                return carried, carried[1]

            later = self.backend.record(block, (xp.asarray(0), paths, pipes), last // stride)
            paths = [xp.append(first, rest) for first, rest in zip(paths, later, strict=True)]
            if len(steps) <= last // stride:
                paths = [each[steps // stride] for each in paths]
        known = self._given(self.system.start + self.system.step * steps, paths)
        return evaluate(self.at_outputs, "step", known, {}, self.backend)

    def _given(self, time: Array, states: Sequence[Array]) -> Known:
        known = self.fixed | dict(zip(self.steady, self.steady_at(time), strict=True))
        return known | dict(zip(self.moving, states, strict=True)) | {self.system.time: time}

    def _step(self, carried: Any) -> Any:
        """From the count of steps, the states and the fixed delays' contents to the next such."""
        count, states, pipes = carried
        xp = self.backend.xp
        given = self._given(self.system.start + self.system.step * count, states)
        now = evaluate(self.each_step, "step", given, {}, self.backend)
        moved = self._integrated(given | {node: now[node] for node in self.held}, now)
        contents, filled = iter(pipes), []
        for state in self.moving:
            if state.following is not None and state.lag is not None:
                pipe = next(contents)
                pipe = self.backend.replaced(pipe, count % len(pipe), now[state.following])
                entered = count + 1 - xp.minimum(now[state.lag], count + 2).astype(int)
                moved[state] = xp.where(entered < 0, now[state], pipe[entered % len(pipe)])
                filled.append(pipe)
            elif state.following is not None:
                moved[state] = now[state.following]
            elif state.non_negative:
                moved[state] = xp.where(moved[state] < 0, 0.0, moved[state])
        return count + 1, [xp.asarray(moved[each], float) for each in self.moving], filled

    def _integrated(self, given: Mapping[Node, Array], now: Known) -> Known:
        """The stocks one step on, by an explicit Runge-Kutta method."""
        time, length = self.system.time, self.system.step
        after: Known = {state: given[state] for state in self.rates}
        for weight, along in _METHODS[self.system.file.method]:
            if along:
                probe: Known = {
                    state: given[state] + along * length * now[rate]
                    for state, rate in self.rates.items()
                }
                probe[time] = given[time] + along * length
                now = evaluate(self.each_slope, "step", {**given, **probe}, {}, self.backend)
            if weight:
                for state, rate in self.rates.items():
                    after[state] = after[state] + weight * length * now[rate]
        return after


def _length(lag: Node, steps: int) -> int:
    """How much of its past a fixed delay keeps. One that a parameter sets keeps it all."""
    return int(min(lag.value, steps)) if lag.op == "number" else steps
