"""The ways of running a user's program: traced by JAX where it can be, or else call by call."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers, Values
from calibrate._core.errors import InputError
from calibrate._core.notices import log, untyped
from calibrate._core.numerics import jnp
from calibrate.model.equations import (
    Approximated,
    Batching,
    Equations,
    FitEquations,
    Integrator,
    Region,
    Schedule,
    Stochastic,
)
from calibrate.settings.study import StudySettings
from calibrate.simulators.differences import called_back, differenced
from calibrate.simulators.function import Function
from calibrate.simulators.method import is_affordable
from calibrate.simulators.program import Program, isolated, seed_globally, show
from calibrate.simulators.stages import Stages
from calibrate.simulators.trial import Noise, Trial

if TYPE_CHECKING:
    from calibrate.model.emulators.emulator import Emulator

# The seeds whose mean stands for a stochastic model.
MEAN_SEEDS = 32
# Keeps a finite difference's step from vanishing at 0, as a share of the prior's width.
_FLOOR = 0.01


# Gives the equations of a fit through an emulator, which may be a stored one.
Emulate = Callable[["Called", Region, "Emulator | None"], FitEquations]


@dataclass(frozen=True, eq=False)
class Setup:
    """A user's program, with a trial run, its source of randomness and the study's settings."""

    program: Program
    trial: Trial
    # The parameters that the study does not hold at one value.
    varied: Collection[str]
    noise: Noise
    settings: StudySettings
    emulate: Emulate


def count_runs(values: Values) -> int:
    """The length of a batch. A model with no parameters has one run."""
    return len(next(iter(values.values()), [0]))


class Called(Approximated):
    """Equations that call the program once a run."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.program, self.settings = setup.program, setup.settings
        self.outputs = tuple(setup.trial.outputs)
        self.names = tuple(parameter.name for parameter in self.program.parameters)
        chunk = max(self.program.chunk // 8, 1) if self.stochastic else self.program.chunk
        self.batching = Batching(chunk, self.program.samples, threadsafe=False)

    @property
    def stochastic(self) -> bool:
        return self.setup.noise != "none"

    @property
    def integrator(self) -> Integrator | None:
        if self.program.step is None:
            return None
        return Integrator(
            self.program.step, lambda: Called(replace(self.setup, program=self.program.halved()))
        )

    def route(self) -> str:
        kind = {
            "none": "cannot be differentiated by JAX, so it is run as it is",
            "argument": "is stochastic, so runs that are compared share their seeds",
            "global": "draws from the global random state, which is seeded before each run",
        }[self.setup.noise]
        return f"{self.program.name} {kind}."

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        if schedule.changes:
            return self._stages.run_many(schedule, times, outputs)
        values = schedule.values
        seeds = np.zeros(count_runs(values), dtype=np.int64)
        count = MEAN_SEEDS if self.stochastic else 1
        total = self.calls(values, seeds, times, outputs)
        for seed in range(1, count):
            for name, result in self.calls(values, seeds + seed, times, outputs).items():
                total[name] += result
        return {name: result / count for name, result in total.items()}

    def calls(
        self, values: Values, seeds: Integers, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        """Each output as [run, time], with NaN for a run that raised an exception."""
        results = {name: np.full((len(seeds), len(times)), np.nan) for name in outputs}
        columns = [np.broadcast_to(values[name], len(seeds)) for name in self.names]
        rows = np.reshape(columns, (len(columns), len(seeds))).T
        with isolated():
            for run, (row, seed) in enumerate(zip(rows.tolist(), seeds.tolist(), strict=True)):
                try:
                    result = self._once(row, times, seed, outputs)
                except (Exception, SystemExit):
                    continue
                for name in outputs:
                    results[name][run] = result[name]
        return results

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        row = [float(values[name]) for name in self.names]
        with isolated():
            for seed in range(MEAN_SEEDS if self.stochastic else 1):
                try:
                    result = self._once(row, times, seed, self.outputs)
                except (Exception, SystemExit) as error:
                    return self.program.describe_error(error)
                for name, output in result.items():
                    for index in np.flatnonzero(~np.isfinite(output)):
                        when = f" at time {times[index]:g}" if len(output) > 1 else ""
                        return f'"{name}" was {output[index]}{when}'
        return "it fails with some seeds only" if self.stochastic else "it ran when tried again"

    def traceable(self, varied: Collection[str]) -> Equations:
        return Differenced(self, dict.fromkeys(varied, _FLOOR), self.outputs, central=True)

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        if stored is not None:
            return self.setup.emulate(self, region, stored)
        self.require_causal(region)
        if region.method == "nuts" or (region.method == "direct" and self.stochastic):
            raise InputError(
                f'sampling.method: {self.route()[:-1]}, and "{region.method}" cannot fit it; '
                'use "auto"'
            )
        if self.stochastic or region.method == "emulator" or not region.priors:
            return self.setup.emulate(self, region, None)

        def run(values: Values) -> None:
            self.calls(values, np.zeros(1, np.int64), region.times, region.outputs)

        if region.method == "auto" and not is_affordable(run, region):
            return self.setup.emulate(self, region, None)
        floors = {
            name: _FLOOR * float(np.ptp(prior.quantile([0.25, 0.75])))
            for name, prior in region.priors.items()
        }
        likelihood = Differenced(self, floors, region.outputs, central=False)
        note = f"{self.route()} The fit samples it directly, with no emulator."
        return FitEquations(likelihood, self, notices=untyped([note]), direct=True)

    def at_points(self, times: Floats, outputs: Sequence[str]) -> Callable[[Array], Array]:
        """A JAX function from [..., parameter] to [..., output, time]."""

        def runs(points: Floats) -> Floats:
            schedule = Schedule(dict(zip(self.names, points.T, strict=True)))
            return np.stack(list(Called.run_many(self, schedule, times, outputs).values()), axis=1)

        return called_back(runs, (len(outputs), len(times)))

    def with_program(self, program: Program) -> Self:
        other = copy(self)
        other.program = program
        return other

    @cached_property
    def _stages(self) -> Stages:
        return Stages(self.program, self.setup.trial, self.setup.varied, self.with_program)

    def require_causal(self, region: Region) -> None:
        """Refuses a program whose outputs at the data's times change when later times are added."""
        if not self.program.timed or self.stochastic:
            return
        middle = {name: float(prior.quantile(0.5)) for name, prior in region.priors.items()}
        values = {name: (dict(region.fixed) | middle)[name] for name in self.names}
        times, seed = region.times, np.zeros(1, dtype=np.int64)
        longer = np.append(times, times[-1] + (np.ptp(times) / 2 or 1.0))
        before, after = (self.calls(values, seed, each, region.outputs) for each in (times, longer))
        for name in region.outputs:
            fitted, extended = before[name][0], after[name][0]
            # A solver's own tolerance may move its steps, and so its outputs a little.
            if np.abs(extended[:-1] - fitted).max() > 0.01 * np.abs(fitted).max():
                raise InputError(
                    f'{self.program.place}: "{name}" at the data\'s times changes when later '
                    f"times are added (at {show(values)}), so a forecast would not continue the "
                    "fit; do not use the end, mean or length of t"
                )

    def _once(
        self, row: list[float], times: Floats, seed: int, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        if self.setup.noise == "global":
            seed_globally(seed)
        return self.program.run(dict(zip(self.names, row, strict=True)), times, seed, outputs)


class Differenced(Equations):
    """A program inside JAX, with finite differences in the parameters that have `floors`."""

    def __init__(
        self, model: Called, floors: Mapping[str, float], outputs: Sequence[str], *, central: bool
    ) -> None:
        self.model, self.floors, self.outputs, self.central = model, floors, outputs, central

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        names = self.model.names
        point = jnp.array([schedule.values[name] for name in names], float)
        floors = np.array([self.floors.get(name, np.nan) for name in names])
        function = self.model.at_points(times, self.outputs)
        runs = differenced(function, point, floors, central=self.central)
        return dict(zip(self.outputs, runs, strict=True))


class Noisy(Called, Stochastic):
    """A stochastic program. Its deterministic version is the mean over some fixed seeds."""

    always_noisy = True

    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        return self.calls(values, seeds, times, self.outputs)


class Traced(Called):
    """Equations that JAX compiles. `held` parameters, such as a loop's length, are static."""

    def __init__(self, setup: Setup, held: Mapping[str, float], jax_times: bool) -> None:
        super().__init__(setup)
        self.held, self.jax_times = held, jax_times
        self.batching = Batching(samples=self.program.samples)
        self.differentiable = True
        self._warned = False

    def route(self) -> str:
        if self.differentiable:
            return f"{self.program.name} is compiled and differentiated by JAX."
        return f"{self.program.name} is compiled by JAX but has no finite gradient."

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        values = {name: self.held.get(name, schedule.values[name]) for name in self.names}
        function = self.program
        if self.jax_times and isinstance(function, Function):
            function = function.on(function.clock)
            function.as_array = jnp.asarray
        with isolated():
            result = function.call(values, times, 0, None)
        return {
            name: jnp.broadcast_to(jnp.ravel(jnp.asarray(result[name], float)), len(times))
            for name in self.outputs
        }

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        values = {name: schedule.values[name] for name in self.names}
        if not schedule.changes and all(
            np.all(values[name] == value) for name, value in self.held.items()
        ):
            try:
                return Equations.run_many(self, Schedule(values), times, outputs)
            # A user's code may raise anything, and may do so at these times alone.
            except Exception as error:
                if not self._warned:
                    self._warned = True
                    log.warning(
                        "JAX could not compile %s for these times (%s), so it is called once a "
                        "run, which is far slower.",
                        self.program.name,
                        self.program.describe_error(error),
                    )
        return super().run_many(schedule, times, outputs)

    def traceable(self, varied: Collection[str]) -> Equations:
        return self._untraced().traceable(varied) if self.held.keys() & varied else self

    def at_points(self, times: Floats, outputs: Sequence[str]) -> Callable[[Array], Array]:
        def run(point: Array) -> Array:
            found = self.run(Schedule(dict(zip(self.names, point, strict=True))), times)
            return jnp.stack([found[name] for name in outputs])

        return jnp.vectorize(run, signature="(p)->(o,t)")

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        if any(region.fixed.get(name) != value for name, value in self.held.items()):
            return self._untraced().for_fit(region, stored)
        if stored is not None or not self.differentiable or region.method == "emulator":
            return super().for_fit(region, stored)
        self.require_causal(region)
        return FitEquations(self, self, notices=untyped([self.route()]))

    def _untraced(self) -> Called:
        return Called(replace(self.setup, program=self.program))
