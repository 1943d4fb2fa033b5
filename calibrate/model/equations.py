"""A model's equations, as a plain run and a fit call them. Importing this loads JAX."""

from __future__ import annotations

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from calibrate._core.arrays import Array, Floats, Integers, Values, padded_times
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError
from calibrate._core.files import digest
from calibrate._core.notices import Notice
from calibrate._core.programs import Program

if TYPE_CHECKING:
    from calibrate.model.emulators.emulator import Emulator


# The value under which emulated equations get their error's standard normal scores, a vector.
EMULATOR_ERROR = "emulator_error"
# The same for the innovations of a stochastic simulator's run. Each site has its own.
PROCESS_NOISE = "process_noise"
# One score, which seeds the fresh run that a forecast of such a simulator starts from.
FUTURE_NOISE = "future_noise"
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


@dataclass(frozen=True)
class Batching:
    """How much work the engine asks of some equations at a time."""

    # Runs in one call.
    chunk: int = 1024
    # The default base sample of a Sobol design.
    samples: int = 1024
    # Whether calls may overlap in threads.
    threadsafe: bool = True
    # The most draws for the prior's bands.
    prior_draws: int = 1024


@dataclass(frozen=True)
class Integrator:
    """The fixed step of an ODE solver, whose error the engine measures by halving it."""

    step: float
    halved: Callable[[], Equations]
    # False where the step is a part of the model, so that its error is reported but kept.
    # Otherwise an error that halving cannot remove fails a fit, and refuses a plain run.
    refinable: bool = False


class Equations:
    """A model's forward function, from parameter values to outputs over time.

    A subclass writes `run`, or `run_many` where JAX cannot trace the model. It must pickle.
    Set `self_contained` or `key` so that a later fit loads its compiled code, and `extensible`
    only if `run` stays finite past the last time that is asked for.
    """

    batching = Batching()
    # Whether `run` reads only this package's code and the object's attributes. A later process
    # can then load its machine code without tracing it.
    self_contained = False
    # Whether it may be run on past the asked times, so that more periods need no compilation.
    extensible = False

    @property
    def key(self) -> str | None:
        """Covers all that `run` reads; None where that cannot be known.

        Your own must change whenever the code of `run` or a file that it reads does, or the old
        compiled code is run. With None, every process traces `run`.
        """
        return digest(pickle.dumps(self)) if self.self_contained else None

    @property
    def integrator(self) -> Integrator | None:
        """None where there is no step to check."""
        return None

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        """One run in `jax.numpy`: each output at `times`, which is a concrete array."""
        raise NotImplementedError

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        """[run, time] for a schedule whose arrays have the run first. A failed run is NaN."""
        runs = len(next(iter(schedule.values.values())))
        # Few batch sizes mean few compilations, and the same numbers wherever a run falls.
        size = 1 if runs == 1 else self.batching.chunk
        run_at = padded_times(times) if self.extensible else times
        compiled = self._batched(tuple(run_at.tolist()), tuple(outputs))
        parts = []
        for first in range(0, runs, size):
            rows: Any = slice(first, first + size)
            if first + size > runs:
                rows = np.minimum(np.arange(first, first + size), runs - 1)
            part = compiled(jax.tree.map(lambda array, rows=rows: array[rows], schedule))
            asked = slice(runs - first), slice(len(times))
            parts.append({name: np.asarray(part[name])[asked] for name in outputs})
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in outputs}

    def run_batch(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Array]:
        """One chunk of `run_many`, in `jax.numpy`. A subclass may know a faster way than `vmap`."""

        def selected(one: Schedule) -> dict[str, Array]:
            result = self.run(one, times)
            return {name: jnp.broadcast_to(result[name], len(times)) for name in outputs}

        return jax.vmap(selected)(schedule)

    def traceable(self, varied: Collection[str]) -> Equations:
        """Equations whose `run` JAX can compile, and differentiate in these parameters."""
        return self

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        """The cause of a run that gave NaN, such as the exception that it raised."""
        return "its outputs were not finite"

    def _batched(self, times: tuple[float, ...], outputs: tuple[str, ...]) -> Any:
        if (times, outputs) not in self._compiled:
            key = self.key and digest(self.key, repr((times, outputs)))
            batch = partial(self.run_batch, times=np.array(times), outputs=outputs)
            self._compiled.setdefault((times, outputs), Program(batch, key))
        return self._compiled[times, outputs]

    @cached_property
    def _compiled(self) -> dict[Any, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}


class Stochastic(Equations, ABC):
    """Equations that also have a stochastic version, such as the agents behind a mean field."""

    # Whether a plain run uses that version too, since there is no deterministic one.
    always_noisy = False

    @abstractmethod
    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        """[run, time] of each output. Runs with one seed share their noise."""


def replicate_count(equations: Equations, asked: int | None) -> int:
    """How many stochastic runs to average; 0 means the deterministic version."""
    if isinstance(equations, Stochastic):
        return asked or int(equations.always_noisy)
    if asked:
        raise InputError("this model has no stochastic version; leave out --replicates")
    return 0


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
    # The study's `[sampling] method`, the count of fitted numbers, and the runs for one density.
    method: str = "auto"
    unknowns: int = 1
    sites: int = 1


class ProcessNoise(Protocol):
    """The noise in one run of a likelihood's equations, which get it as `PROCESS_NOISE`."""

    @property
    def size(self) -> int:
        """How many scores a run has."""

    def scores_given(
        self, values: Values, sampled: Array, seen: Array, precision: Array
    ) -> tuple[Array, Array]:
        """The scores and their log-Jacobian, from coordinates that are easier to sample.

        `sampled` would be standard normal if the data were normal measurements of the outputs.
        Those are `seen`, with their `precision`, each as [series, output, time].
        """


@dataclass(frozen=True, eq=False)
class FitEquations:
    """The equations that a fit uses, where they differ from those of a plain run."""

    # Differentiable, and called at the region's times only.
    likelihood: Equations
    # Called through `run_many`, at any times.
    forecast: Equations
    # Priors are truncated to its training domain, and its error is a part of the likelihood.
    emulator: Emulator | None = None
    # Given posterior draws, equations that are more accurate there, or None if these will do.
    refine: Callable[[Mapping[str, Floats]], FitEquations | None] | None = None
    # What a reader of the report must know about them.
    notices: tuple[Notice, ...] = ()
    # Why a posterior from these equations is known to be cut short or wrong. The fit then fails.
    failures: tuple[Notice, ...] = ()
    # Whether the posterior is sampled by gradient-free Metropolis.
    direct: bool = False
    # Each takes a sample of the values that forecasts will ask for, and stands in for `forecast`.
    for_posterior: Callable[[Values], Equations] | None = None
    for_prior: Callable[[Values], Equations] | None = None
    process_noise: ProcessNoise | None = None


class Approximated(Equations, ABC):
    """Equations that a fit replaces, as by an emulator or by their steady state."""

    @abstractmethod
    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        """The equations for a fit within `region`. `stored` is a saved fit's emulator, to reuse."""


def equations_for_fit(
    equations: Equations, region: Region, stored: Emulator | None = None
) -> FitEquations:
    """The likelihood's and the forecast's equations, for a fit within `region`."""
    found = FitEquations(equations, equations)
    if isinstance(equations, Approximated):
        found = equations.for_fit(region, stored)
    if region.method == "emulator" and found.emulator is None and region.priors:
        raise InputError('sampling.method: this model has no emulator; use "auto"')
    return replace(found, direct=True) if region.method == "direct" else found
