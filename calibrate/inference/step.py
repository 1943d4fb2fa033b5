"""Checks an integrator's step by halving it, and refines it where it may."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate._core.notices import Notice, tell
from calibrate.inference import notice
from calibrate.model.equations import Equations, Integrator, Schedule

_MOST_REFINEMENTS = 4
_DRAWS = 256


@dataclass(frozen=True)
class Tolerance:
    """This share of the `runs` must `change` by less than this share of each output's size."""

    runs: float
    change: float


ACCURATE = Tolerance(0.99, 0.001)
# The far corners of a prior only have to be recognisable as wrong.
ROUGH = Tolerance(0.95, 0.01)


@dataclass(frozen=True)
class StepError:
    """How far halving the step moves the output that it moves most, as a share of its size."""

    step: float
    output: str
    change: float
    tolerance: Tolerance
    refinable: bool

    @property
    def acceptable(self) -> bool:
        return self.change <= self.tolerance.change

    @property
    def is_fault(self) -> bool:
        """Whether the results are wrong. A step that is a part of the model cannot make them so."""
        return self.refinable and not self.acceptable

    def as_notice(self) -> Notice:
        """For a check over posterior draws, or for a fault."""
        found: dict[str, Any] = {"step": self.step, "output": self.output, "change": self.change}
        if self.is_fault:
            return notice("step_too_coarse", **found)
        if self.acceptable:
            return notice("step_checked", **found, runs=self.tolerance.runs)
        return notice("step_kept", **found, runs=self.tolerance.runs)


def refine(
    equations: Equations,
    values: Mapping[str, Floats],
    times: Floats,
    outputs: Sequence[str],
    tolerance: Tolerance,
    done: int = 0,
) -> tuple[Equations, int, StepError | None]:
    """The equations at a step that is fine enough, the halvings so far, and the error left."""
    schedule = Schedule(_some_runs(equations, values))
    while integrator := equations.integrator:
        error = _error(equations, integrator, schedule, times, outputs, tolerance)
        if error.acceptable or not integrator.refinable or done == _MOST_REFINEMENTS:
            return equations, done, error
        equations, done = integrator.halved(), done + 1
    return equations, done, None


def refinable(equations: Equations) -> bool:
    """Whether the equations have a step that the engine may make finer."""
    return equations.integrator is not None and equations.integrator.refinable


def halved(equations: Equations, times: int) -> Equations:
    """The equations with their step halved so many times, as a stored fit had them."""
    for _ in range(times):
        equations = equations.integrator.halved() if equations.integrator else equations
    return equations


def fine_enough(
    equations: Equations, values: Mapping[str, Floats], times: Floats, outputs: Sequence[str]
) -> Equations:
    """The equations at a step that is accurate for plain runs at these values, or a refusal.

    A step that is a part of the model is left alone.
    """
    if not refinable(equations):
        return equations
    equations, done, error = refine(equations, values, times, outputs, ACCURATE)
    if error is not None and error.is_fault:
        # Runs that fail are the caller's to report, with their cause. The others must be accurate.
        values = _some_runs(equations, values)
        found = equations.run_many(Schedule(values), times, outputs)
        ran = np.isfinite(list(found.values())).all(axis=(0, 2))
        if not ran.any():
            return equations
        values = {name: each[ran] for name, each in values.items()}
        _, _, error = refine(equations, values, times, outputs, ACCURATE, done)
    if error is not None and error.is_fault:
        raise InputError(error.as_notice().text)
    if error is not None and done:
        tell(notice("step_refined", step=error.step))
    return equations


def _some_runs(equations: Equations, values: Mapping[str, Floats]) -> dict[str, Floats]:
    count = len(next(iter(values.values())))
    rows = np.linspace(0, count - 1, min(count, _DRAWS, equations.batching.chunk)).astype(int)
    return {name: value[rows] for name, value in values.items()}


def _error(
    equations: Equations,
    integrator: Integrator,
    schedule: Schedule,
    times: Floats,
    outputs: Sequence[str],
    tolerance: Tolerance,
) -> StepError:
    finer = integrator.halved()
    coarse, fine = (each.run_many(schedule, times, outputs) for each in (equations, finer))
    changes = {}
    for name in outputs:
        # A run that blows up at either step counts as wholly wrong.
        size = np.median(np.nan_to_num(np.abs(fine[name]), posinf=0.0).max(axis=1)) or 1.0
        with np.errstate(invalid="ignore"):
            gap = np.nan_to_num(np.abs(coarse[name] - fine[name]) / size, nan=1.0, posinf=1.0)
        changes[name] = float(np.quantile(gap.max(axis=1), tolerance.runs))
    worst = max(changes, key=lambda name: changes[name])
    return StepError(integrator.step, worst, changes[worst], tolerance, integrator.refinable)
