"""Trial runs, which show a program's outputs and where its randomness comes from."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.distributions import parse_prior
from calibrate._core.errors import InputError
from calibrate.settings.study import StudySettings
from calibrate.simulators.program import BadReturn, Program, isolated, seed_globally, show

Noise = Literal["none", "argument", "global"]

_POINTS = 12


@dataclass(frozen=True, eq=False)
class Trial:
    """The inputs and outputs of one run that returned."""

    values: Mapping[str, float]
    times: Floats
    outputs: Mapping[str, Floats]


def try_out(program: Program, settings: StudySettings, times: tuple[float, ...]) -> Trial:
    """The first finite run among a few plausible ones, or else the first that returned."""
    grids = [np.array(times)]
    if program.timed and settings.times is None:
        # The data's times are not known yet, and the model may have no value at 0.
        grids.append(grids[0] + 1)
    failures: list[tuple[dict[str, float], BaseException]] = []
    returned: list[Trial] = []
    with isolated():
        for values in plausible(program, settings):
            for grid in grids:
                seed_globally(0)
                try:
                    trial = Trial(values, grid, program.run(values, grid, 0, None))
                except (Exception, SystemExit) as error:
                    failures.append((values, error))
                    continue
                if all(np.isfinite(output).all() for output in trial.outputs.values()):
                    return trial
                returned.append(trial)
    if returned:
        return returned[0]
    values, cause = failures[0]
    if isinstance(cause, BadReturn):
        raise InputError(str(cause))
    unset = [
        parameter.name
        for parameter in program.parameters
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
        f"{program.describe_error(cause)}, in a trial run{' at ' if shown else ''}{shown}; {remedy}"
    ) from cause


def find_noise(program: Program, trial: Trial) -> Noise:
    """Where a program's randomness comes from. One whose runs cannot be repeated is refused."""

    def run(seed: int) -> tuple[bytes, tuple[float, float]]:
        """The outputs, and a mark of the global random state that the run left."""
        seed_globally(seed)
        try:
            outputs = program.run(trial.values, trial.times, 0, list(trial.outputs))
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
            f"{program.place}: two runs with the same inputs gave different outputs; take an "
            "argument `rng`, draw all noise from it, and keep nothing between runs"
        )
    # A program that seeds the global state itself leaves it the same whatever it was before.
    drew = any(
        mark not in (before, after)
        for mark, before, after in zip(first[1], untouched, other[1], strict=True)
    )
    if drew or not _same(first[0], other[0]):
        return "global"
    return "argument" if program.takes_seed else "none"


def _same(first: bytes, second: bytes) -> bool:
    """But for round-off, which threads in a library may change."""
    return len(first) == len(second) and np.allclose(
        np.frombuffer(first), np.frombuffer(second), rtol=1e-10, atol=0, equal_nan=True
    )


def _next_draws() -> tuple[float, float]:
    return np.random.random(), random.random()


def plausible(program: Program, settings: StudySettings) -> Iterator[dict[str, float]]:
    """The defaults, with the priors' medians where there are none; then draws from the priors."""
    values, priors = {}, {}
    for parameter in program.parameters:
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
