"""Finds out, by trial, whether a function can be stopped and started again from its own outputs.

That is what lets its parameters change at a date.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.simulators.clock import Clock
from calibrate.simulators.function import Function
from calibrate.simulators.program import Program, isolated
from calibrate.simulators.stock_and_flow import StockAndFlow
from calibrate.simulators.system_dynamics.jumps import only_at_start
from calibrate.simulators.trial import Trial

_TIMES = 8
# Of an output's size. It allows for a solver's own tolerance.
_TOLERANCE = 5e-3


@dataclass(frozen=True)
class Restart:
    """How to go on from where a run stopped."""

    # Each parameter that is an initial value, with the output that it is the start of.
    states: Mapping[str, str]
    # Whether t begins afresh, as a closed form needs.
    from_zero: bool
    # Whether a time can be put between two others, and change nothing.
    continuous: bool = False

    def clock(self, original: Clock, first: float, restart: float) -> Clock:
        """For a run from `restart`, where the first run was asked for times from `first`."""
        began = original.arguments(np.array([first]))["t"][0]
        shift = began - restart if self.from_zero else original.shift
        return replace(original, lead=np.empty(0), shift=shift)


def why_not_midway(
    program: Program, trial: Trial, varied: Collection[str], moved: Collection[str]
) -> str:
    """Why these parameters cannot change at a date, with the remedy; empty if they can."""
    if isinstance(program, StockAndFlow):
        initial: Collection[str] = {*only_at_start(program.system), *program.system.structural}
        what = "is read only at the start"
    else:
        assert isinstance(program, Function)
        restart = find_restart(program, trial, varied) if program.timed else None
        if restart is None:
            return (
                f"{program.name} cannot change midway, as a run cannot be continued from its "
                "outputs. Return every state, make each initial value a parameter, and draw no "
                "noise"
            )
        initial, what = restart.states, "is an initial value"
    for name in (name for name in moved if name in initial):
        return f'"{name}" {what}, so it cannot change later. Move another parameter'
    return ""


def find_restart(function: Function, trial: Trial, varied: Collection[str]) -> Restart | None:
    """None unless a restarted run follows the unbroken one."""
    function = function.on(replace(function.clock, lead=np.empty(0)))
    times = trial.times[0] + (np.diff(trial.times[:2]).sum() or 1.0) * np.arange(_TIMES)
    # Away from the trial's values, which may be an equilibrium that hides a forgotten state.
    nudges = np.random.default_rng(0).uniform(0.7, 0.95, len(trial.values))
    values = {
        name: value * nudge if name in varied else value
        for (name, value), nudge in zip(trial.values.items(), nudges, strict=True)
    }
    whole, middle = _run(function, values, times), _TIMES // 2
    if not whole:
        return None
    states = _states(function, values, times, whole)
    then = values | {name: float(whole[output][middle]) for name, output in states.items()}
    # With no state, any formula in t would follow the unbroken run.
    for restart in [Restart(states, False)] * bool(states) + [Restart(states, True)]:
        again = function.on(restart.clock(function.clock, times[0], times[middle]))
        if _agree(_run(again, then, times[middle:]), whole, slice(middle, None)):
            finer = _run(function, values, np.insert(times, 1, times[:2].mean()))
            same = _agree(whole, finer, np.delete(np.arange(_TIMES + 1), 1))
            return replace(restart, continuous=same)
    return None


def _states(
    function: Function, values: dict[str, float], times: Floats, whole: Mapping[str, Floats]
) -> dict[str, str]:
    """The parameters that an output starts at, and then moves away from."""
    states: dict[str, str] = {}
    for name, value in values.items():
        if any(np.isclose(run[0], value, rtol=1e-9, atol=0) for run in whole.values()):
            other = 0.9 * value or 0.1
            for output, run in _run(function, values | {name: other}, times).items():
                if np.isclose(run[0], other, rtol=1e-9, atol=0) and np.ptp(run) > 0:
                    states.setdefault(name, output)
    return states


def _run(function: Function, values: Mapping[str, float], times: Floats) -> dict[str, Floats]:
    """Empty if the run fails."""
    with isolated(), suppress(Exception, SystemExit):
        found = function.run(values, times, 0, None)
        return {name: np.broadcast_to(run, len(times)) for name, run in found.items()}
    return {}


def _agree(some: Mapping[str, Floats], whole: Mapping[str, Floats], part: object) -> bool:
    """Beside how far each output moves, so that a large level hides nothing."""
    return some.keys() == whole.keys() and all(
        np.allclose(some[name], run[part], rtol=1e-9, atol=_TOLERANCE * np.ptp(run))  # type: ignore[call-overload]
        for name, run in whole.items()
    )
