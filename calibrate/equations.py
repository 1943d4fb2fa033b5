"""A model's equations, as the engine calls them. Importing this loads JAX."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from calibrate.arrays import Array, Floats, Integers, Values
from calibrate.distributions import Prior
from calibrate.errors import InputError
from calibrate.numerics import jax, jnp

if TYPE_CHECKING:
    from calibrate.inference.emulator import Emulator

# The value under which emulated equations get their error's standard normal scores, a vector.
EMULATOR_ERROR = "emulator_error"
# A change takes effect this much before its start, which absorbs round-off in the times.
SAME_TIME = 1e-9


class Schedule(NamedTuple):
    """Parameter values over time: `values` at first, then each change's from its start on.

    Every stage holds every parameter, and the starts rise.
    """

    values: Values
    changes: tuple[tuple[Array, Values], ...] = ()

    @property
    def stages(self) -> list[Values]:
        return [self.values, *(values for _, values in self.changes)]

    def blend(self, of_stage: Callable[[Values], Any]) -> Callable[[Array], Any]:
        """Works out `of_stage` once a stage, and returns a function that picks it by time."""
        first = of_stage(self.values)
        later = [(start, of_stage(values)) for start, values in self.changes]

        def at(time: Array) -> Any:
            current = first
            for start, staged in later:
                started = time >= start - SAME_TIME
                current = jax.tree.map(
                    lambda old, new, started=started: jnp.where(started, new, old), current, staged
                )
            return current

        return at


@dataclass(frozen=True, eq=False)
class Region:
    """Where a fit will call the equations."""

    priors: Mapping[str, Prior]
    fixed: Mapping[str, float]
    # The least and greatest value of each parameter, under its prior and under the interventions.
    reach: Mapping[str, tuple[float, float]]
    # The times of the data, and the outputs that the likelihood reads.
    times: Floats
    outputs: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class FitEquations:
    """The equations that a fit uses, where they differ from those of a plain run."""

    # Differentiable, and called at the region's times only.
    likelihood: Equations
    # Called through `run_many`, at any times.
    forecast: Equations
    # Priors are truncated to its box, and its error is a part of the likelihood.
    emulator: Emulator | None = None
    # Given posterior draws, equations that are more accurate there, or None if these will do.
    sharpen: Callable[[Mapping[str, Floats]], FitEquations | None] | None = None
    # What a reader of the report must know about them.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class Equations:
    """Subclasses write `run`, or `run_many` where JAX cannot trace the model. They must pickle."""

    # Runs in one call of `run_many` or `run_noisy`, and whether calls may overlap in threads.
    chunk = 1024
    threadsafe = True
    # The default base sample of a Sobol design.
    samples = 1024
    # Whether `run_noisy` exists, and whether it is the only honest version of the model.
    stochastic = False
    always_noisy = False
    # The integrator's step, where there is one to check.
    step: float | None = None

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        """One run in `jax.numpy`: each output at `times`, which is a concrete array."""
        raise NotImplementedError

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        """[run, time] for a schedule whose arrays have the run first. A failed run is NaN."""
        runs = len(next(iter(schedule.values.values())))
        # Few batch sizes mean few compilations, and the same numbers wherever a run falls.
        size = 1 if runs == 1 else self.chunk
        compiled = self._batched(tuple(times.tolist()), tuple(outputs))
        parts = []
        for first in range(0, runs, size):
            rows: Any = slice(first, first + size)
            if first + size > runs:
                rows = np.minimum(np.arange(first, first + size), runs - 1)
            part = compiled(jax.tree.map(lambda array, rows=rows: array[rows], schedule))
            parts.append({name: np.asarray(part[name])[: runs - first] for name in outputs})
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in outputs}

    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        """[run, time] from the stochastic version. Runs with one seed share their noise."""
        raise InputError("this model has no stochastic version; leave out --replicates")

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        """The cause of a run that gave NaN, such as the exception that it raised."""
        return "its outputs were not finite"

    def refined(self) -> Equations | None:
        """The same equations at half the step. None where the step is a part of the model."""
        return None

    def halved(self) -> Equations | None:
        """Half the step, even where the step is a part of the model: for measuring its error."""
        return self.refined()

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        """`stored` is the emulator of a saved fit, which is used as it is."""
        return FitEquations(self, self)

    def _batched(self, times: tuple[float, ...], outputs: tuple[str, ...]) -> Any:
        def selected(schedule: Schedule) -> dict[str, Array]:
            result = self.run(schedule, np.array(times))
            return {name: jnp.broadcast_to(result[name], len(times)) for name in outputs}

        return self._compiled.setdefault((times, outputs), jax.jit(jax.vmap(selected)))

    @cached_property
    def _compiled(self) -> dict[Any, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}
