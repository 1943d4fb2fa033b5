"""Checks an integrator's step by halving it, and refines it where it may."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.notices import log
from calibrate.model.equations import Equations, Integrator, Schedule

_MOST_REFINEMENTS = 4
_DRAWS = 256


@dataclass(frozen=True)
class Tolerance:
    words: str
    # This share of the runs must change by less than this share of each output's size.
    runs: float
    change: float


# The far corners of a prior only have to be recognisable as wrong.
OVER_PRIOR = Tolerance("prior draws", 0.95, 0.01)
OVER_POSTERIOR = Tolerance("posterior draws", 0.99, 0.001)
_OVER_RUNS = Tolerance("runs", 0.99, 0.001)


@dataclass(frozen=True)
class StepError:
    step: float
    output: str
    change: float
    tolerance: Tolerance
    refinable: bool

    @property
    def acceptable(self) -> bool:
        return self.change <= self.tolerance.change

    def __str__(self) -> str:
        found = (
            f"Halving the integrator's step of {self.step:g} changes {self.output} by up to "
            f"{float(f'{100 * self.change:.2g}'):g}% of its size, over {self.tolerance.runs:.0%} "
            f"of the {self.tolerance.words}."
        )
        if self.acceptable:
            return found
        if self.refinable:
            return f"{found} The step is not refined further; narrow what sets the model's speed."
        return f"{found} The step is a part of this model, so it is kept."


def refine(
    equations: Equations,
    values: Mapping[str, Floats],
    times: Floats,
    outputs: Sequence[str],
    tolerance: Tolerance,
    done: int = 0,
) -> tuple[Equations, int, StepError | None]:
    """The equations at a step that is fine enough, the halvings so far, and the error left."""
    count = len(next(iter(values.values())))
    rows = np.linspace(0, count - 1, min(count, _DRAWS, equations.batching.chunk)).astype(int)
    schedule = Schedule({name: value[rows] for name, value in values.items()})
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
    """For plain runs. A step that is a part of the model is left alone."""
    if not refinable(equations):
        return equations
    equations, done, error = refine(equations, values, times, outputs, _OVER_RUNS)
    if error is not None and not error.acceptable:
        log.warning("%s", error)
    elif error is not None and done:
        log.info("The integrator's step was refined to %g.", error.step)
    return equations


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
