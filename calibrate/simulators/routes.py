"""Chooses how to run a user's program: compiled by JAX where it can be, or else call by call."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from calibrate._core.arrays import Array
from calibrate._core.notices import log
from calibrate._core.numerics import jax, jnp
from calibrate._core.programs import Program as Jitted
from calibrate.model.equations import Equations, Schedule
from calibrate.settings.study import StudySettings
from calibrate.simulators.compiled import Compiled
from calibrate.simulators.emulation import emulated_fit
from calibrate.simulators.equations import Called, Noisy, Setup, Traced
from calibrate.simulators.function import Function
from calibrate.simulators.program import Program
from calibrate.simulators.stock_and_flow import StockAndFlow
from calibrate.simulators.trial import Trial, find_noise


class _NotTraced(Exception):
    """Why JAX cannot stand in for a function."""


def choose_equations(
    program: Program, trial: Trial, settings: StudySettings, varied: Collection[str]
) -> Equations:
    """The quickest equations that give the program's own numbers. The log says which, and why."""
    setup = Setup(program, trial, varied, find_noise(program, trial), settings, emulated_fit)
    chosen, reason = Called(setup) if setup.noise == "none" else Noisy(setup), ""
    if isinstance(program, StockAndFlow) and not program.system.foreign:
        chosen = Compiled(setup)
    elif isinstance(program, Function) and not chosen.stochastic:
        try:
            chosen = _traced(setup, program)
        except _NotTraced as error:
            reason = f" The cause: {error}"
    log.info("%s%s", chosen.route(), reason)
    return chosen


def _traced(setup: Setup, function: Function) -> Traced:
    trial, varied = setup.trial, setup.varied
    if whole := sorted(function.rounded & set(varied)):
        raise _NotTraced(f"{whole[0]} is a whole number, and the study varies it.")
    traced = _with_fewest_held(setup, function)

    def outputs(free: Mapping[str, Array]) -> Any:
        return traced.run(Schedule({**trial.values, **free}), trial.times)

    free = {name: jnp.asarray(trial.values[name]) for name in varied if name in trial.values}
    try:
        compiled = Jitted(outputs)(free)
    except Exception as error:
        raise _NotTraced(setup.program.describe_error(error)) from error
    for name, expected in trial.outputs.items():
        slack = 1e-6 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if not np.allclose(compiled[name], expected, rtol=1e-6, atol=slack, equal_nan=True):
            raise _NotTraced(f'compiled, it gives other values of "{name}".')
    observed = list(setup.settings.observe)
    try:
        slopes = Jitted(
            jax.grad(lambda free: sum((outputs(free)[name].sum() for name in observed), 0.0))
        )(free)
        finite = all(np.isfinite(trial.outputs[name]).all() for name in observed)
        traced.differentiable = not finite or all(map(np.isfinite, slopes.values()))
    except Exception as error:
        log.info("JAX finds no gradient: %s", setup.program.describe_error(error))
        traced.differentiable = False
    return traced


def _with_fewest_held(setup: Setup, function: Function) -> Traced:
    """Traces the function, with only those parameters compiled in that have to be."""
    trial, rounded = setup.trial, function.rounded
    values, errors = dict(trial.values), []

    def traces(equations: Traced) -> bool:
        try:
            jax.eval_shape(lambda values: equations.run(Schedule(values), trial.times), values)
        except (Exception, SystemExit) as error:
            errors.append(error)
            return False
        return True

    # Where the study varies nothing, as for a forward function, any plain real number may be.
    odd = {
        *rounded,
        *function.whole,
        *(name for each in function.vectors.values() for name in each),
    }
    varied = setup.varied or values.keys() - odd
    steady = {name: value for name, value in values.items() if name not in varied}
    for jax_times in (False, True):
        if traces(traced := Traced(setup, {name: values[name] for name in rounded}, jax_times)):
            return traced
        if 0 < len(steady) < len(values) and traces(traced := Traced(setup, steady, jax_times)):
            for name in (name for name in steady if name not in rounded):
                fewer = {other: value for other, value in traced.held.items() if other != name}
                if traces(candidate := Traced(setup, fewer, jax_times)):
                    traced = candidate
            return traced
    raise _NotTraced(setup.program.describe_error(errors[0]))
