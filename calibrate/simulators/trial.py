"""Trial runs, which show what a user's model gives and how it behaves.

They find its outputs, whether it is stochastic, whether it looks ahead in time, and whether a run
can be continued from its own outputs, which is what lets its parameters change at a date.
"""

from __future__ import annotations

import random
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.distributions import parse_prior
from calibrate._core.errors import InputError
from calibrate.settings.study import StudySettings
from calibrate.simulators.function import Function
from calibrate.simulators.stock_and_flow import StockAndFlow
from calibrate.simulators.system_dynamics.system import only_at_start
from calibrate.simulators.user_model import (
    Clock,
    UserModel,
    isolated,
    seed_globally,
    show,
    varied_in,
)

_POINTS = 12
_TIMES = 8
# Of an output's size. It allows for a solver's own tolerance.
_TOLERANCE = 5e-3


@dataclass(frozen=True, eq=False)
class Trial:
    """The inputs and outputs of one run that returned."""

    values: Mapping[str, float]
    times: Floats
    outputs: Mapping[str, Floats]
    settings: StudySettings


def try_out(model: UserModel, settings: StudySettings, times: tuple[float, ...]) -> Trial:
    """The first finite run among a few plausible ones, or else the first that returned."""
    grids = [np.array(times)]
    if model.timed and settings.times is None:
        # The data's times are not known yet, and the model may have no value at 0.
        grids.append(grids[0] + 1)
    failures: list[tuple[dict[str, float], BaseException]] = []
    returned: list[Trial] = []
    with isolated():
        for values in plausible(model, settings):
            for grid in grids:
                seed_globally(0)
                try:
                    trial = Trial(values, grid, model.run(values, grid), settings)
                except (Exception, SystemExit) as error:
                    failures.append((values, error))
                    continue
                if all(np.isfinite(output).all() for output in trial.outputs.values()):
                    return trial
                returned.append(trial)
    if returned:
        return returned[0]
    values, cause = failures[0]
    if isinstance(cause, InputError):
        raise cause
    unset = [
        parameter.name
        for parameter in model.parameters
        if parameter.default is None and parameter.name not in settings.parameters
    ]
    if unset:
        remedy = f"give {', '.join(unset)} a default, or an entry in [parameters]"
    elif len(grids) > 1:
        remedy = f"mend the model, or set `times` if it cannot run at {times[0]:g} to {times[-1]:g}"
    else:
        remedy = "mend the model"
    named = {name: value for name, value in values.items() if name in settings.parameters}
    shown = show(named if len(values) > 8 else values)
    raise InputError(
        f"{model.describe_error(cause)}, in a trial run{' at ' if shown else ''}{shown}; {remedy}"
    ) from cause


def is_stochastic(model: UserModel, trial: Trial) -> bool:
    """Whether a model draws random numbers. One whose runs cannot be repeated is refused."""

    def run(seed: int) -> tuple[bytes, tuple[float, float]]:
        """The outputs, and a mark of the global random state that the run left."""
        seed_globally(seed)
        try:
            outputs = model.run(trial.values, trial.times, 0, list(trial.outputs))
        except (Exception, SystemExit):
            outputs = {}
        return b"".join(output.tobytes() for output in outputs.values()), _next_draws()

    with isolated():
        first, *repeats = (run(0) for _ in range(4))
        other = run(1)
        seed_globally(0)
        untouched = _next_draws()
    if not all(_same(first[0], repeat[0]) for repeat in repeats):
        raise InputError(
            f"{model.place}: two runs with the same inputs gave different outputs; take an "
            "argument `rng`, draw all noise from it, and keep nothing between runs"
        )
    # A model that seeds the global state itself leaves it the same whatever it was before.
    drew = any(
        mark not in (before, after)
        for mark, before, after in zip(first[1], untouched, other[1], strict=True)
    )
    return drew or model.takes_seed or not _same(first[0], other[0])


def require_causal(
    model: UserModel, values: Mapping[str, float], times: Floats, outputs: Collection[str]
) -> None:
    """Refuses a deterministic model whose outputs at these times change when more are added."""
    if model.is_compiled or not model.timed:
        return
    longer = np.append(times, times[-1] + (np.ptp(times) / 2 or 1.0))
    fitted, extended = _run(model, values, times), _run(model, values, longer)
    for name in outputs:
        if name not in fitted or name not in extended:
            continue
        # A solver's own tolerance may move its steps, and so its outputs a little.
        if np.abs(extended[name][:-1] - fitted[name]).max() > 0.01 * np.abs(fitted[name]).max():
            raise InputError(
                f'{model.place}: "{name}" at the data\'s times changes when later times are added '
                f"(at {show(values)}), so a forecast would not continue the fit; do not use the "
                "end, mean or length of t"
            )


def _same(first: bytes, second: bytes) -> bool:
    """But for round-off, which threads in a library may change."""
    return len(first) == len(second) and np.allclose(
        np.frombuffer(first), np.frombuffer(second), rtol=1e-10, atol=0, equal_nan=True
    )


def _next_draws() -> tuple[float, float]:
    return np.random.random(), random.random()


def plausible(model: UserModel, settings: StudySettings) -> Iterator[dict[str, float]]:
    """The defaults, with the priors' medians where there are none; then draws from the priors."""
    values, priors = {}, {}
    for parameter in model.parameters:
        name, given = parameter.name, settings.parameters.get(parameter.name)
        if isinstance(given, dict):
            priors[name] = parse_prior(given, f"[parameters] {name}")
        if isinstance(given, int | float):
            values[name] = float(given)
        elif parameter.default is not None:
            values[name] = parameter.default
        elif name in priors:
            values[name] = float(priors[name].quantile(0.5))
        else:
            values[name] = sum(settings.levers[name].range) / 2 if name in settings.levers else 1.0
    yield values
    rng = np.random.default_rng(0)
    for _ in range(_POINTS if priors else 0):
        yield values | {
            name: float(prior.quantile(rng.uniform(0.05, 0.95))) for name, prior in priors.items()
        }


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


def why_not_midway(model: UserModel, trial: Trial, moved: Collection[str]) -> str:
    """Why these parameters cannot change at a date, with the remedy; empty if they can."""
    if isinstance(model, StockAndFlow):
        initial: Collection[str] = {*only_at_start(model.system), *model.system.structural}
        what = "is read only at the start"
    else:
        assert isinstance(model, Function)
        restart = find_restart(model, trial) if model.timed else None
        if restart is None:
            return (
                f"{model.name} cannot change midway, as a run cannot be continued from its "
                "outputs. Return every state, make each initial value a parameter, and draw no "
                "noise"
            )
        initial = restart.states
        what = "is an initial value"
    if fixed := [name for name in moved if name in initial]:
        return f'"{fixed[0]}" {what}, so it cannot change later. Move another parameter'
    return ""


def find_restart(function: Function, trial: Trial) -> Restart | None:
    """None unless a restarted run follows the unbroken one."""
    function = function.on(replace(function.clock, lead=np.empty(0)))
    times = trial.times[0] + (np.diff(trial.times[:2]).sum() or 1.0) * np.arange(_TIMES)
    # Away from the trial's values, which may be an equilibrium that hides a forgotten state.
    nudges = np.random.default_rng(0).uniform(0.7, 0.95, len(trial.values))
    varied = varied_in(trial.settings)
    values = {
        name: value * nudge if name in varied else value
        for (name, value), nudge in zip(trial.values.items(), nudges, strict=True)
    }
    whole, middle = _run(function, values, times), _TIMES // 2
    if not whole:
        return None
    states = _states(function, values, times, whole)
    then = values | {name: float(whole[output][middle]) for name, output in states.items()}
    candidates = [Restart(states, from_zero=True)]
    # With no state, any formula in t would follow the unbroken run.
    if states:
        candidates.insert(0, Restart(states, from_zero=False))
    for restart in candidates:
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


def _run(model: UserModel, values: Mapping[str, float], times: Floats) -> dict[str, Floats]:
    """Empty if the run fails."""
    with isolated(), suppress(Exception, SystemExit):
        found = model.run(values, times)
        return {name: np.broadcast_to(run, len(times)) for name, run in found.items()}
    return {}


def _agree(some: Mapping[str, Floats], whole: Mapping[str, Floats], part: Any) -> bool:
    """Beside how far each output moves, so that a large level hides nothing."""
    return some.keys() == whole.keys() and all(
        np.allclose(some[name], run[part], rtol=1e-9, atol=_TOLERANCE * np.ptp(run))
        for name, run in whole.items()
    )
