"""The simulator that calls a user's model once a run, and so can run any model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers, Values
from calibrate.model.emulators.emulator import Emulator
from calibrate.model.equations import (
    Batching,
    Equations,
    FitEquations,
    Region,
    Schedule,
    Stochastic,
)
from calibrate.settings.study import StudySettings
from calibrate.simulators.function import Function
from calibrate.simulators.method import fit_equations
from calibrate.simulators.simulator import (
    STEP_FLOOR,
    FiniteDifferences,
    Simulator,
    called_back,
    count_runs,
)
from calibrate.simulators.trial import Trial
from calibrate.simulators.user_model import UserModel, isolated, seed_globally


class BlackBox(Simulator):
    """Calls the model in Python for each run. Its derivatives are finite differences."""

    # How many seeds, from 0 up, `run_many` averages.
    mean_seeds = 1

    def __init__(self, model: UserModel, trial: Trial, settings: StudySettings) -> None:
        super().__init__(model, trial, settings)
        chunk = max(model.chunk // 8, 1) if self.stochastic else model.chunk
        self.batching = Batching(chunk, model.samples, threadsafe=False)

    def with_model(self, model: UserModel) -> Self:
        return type(self)(model, self.trial, self.settings)

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        if schedule.changes and isinstance(self.model, Function):
            return self.run_with_restarts(schedule, times, outputs)
        if schedule.changes:
            return self._run_changing(schedule, times, outputs)
        values = schedule.values
        seeds = np.zeros(count_runs(values), dtype=np.int64)
        total = self.run_seeded(values, seeds, times, outputs)
        for seed in range(1, self.mean_seeds):
            for name, result in self.run_seeded(values, seeds + seed, times, outputs).items():
                total[name] += result
        return {name: result / self.mean_seeds for name, result in total.items()}

    def run_seeded(
        self, values: Values, seeds: Integers, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        results = {name: np.full((len(seeds), len(times)), np.nan) for name in outputs}
        columns = {name: np.broadcast_to(values[name], len(seeds)).tolist() for name in self.names}
        with isolated():
            for run, seed in enumerate(seeds.tolist()):
                row = {name: float(column[run]) for name, column in columns.items()}
                if self.stochastic:
                    seed_globally(seed)
                try:
                    result = self.model.run(row, times, seed, outputs)
                except (Exception, SystemExit):
                    continue
                for name in outputs:
                    results[name][run] = result[name]
        return results

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        row = {name: float(values[name]) for name in self.names}
        with isolated():
            for seed in range(self.mean_seeds):
                seed_globally(seed)
                try:
                    cause = self.model.first_not_finite(row, times, seed, self.outputs)
                except (Exception, SystemExit) as error:
                    cause = self.model.describe_error(error)
                if cause:
                    return cause
        return "it fails with some seeds only" if self.stochastic else "it ran when tried again"

    def traceable(self, varied: Collection[str]) -> Equations:
        floors = dict.fromkeys(varied, STEP_FLOOR)
        return FiniteDifferences(self, floors, self.outputs, central=True)

    def at_points(self, times: Floats, outputs: Sequence[str]) -> Callable[[Array], Array]:
        def runs(points: Floats) -> Floats:
            schedule = Schedule(dict(zip(self.names, points.T, strict=True)))
            return np.stack(list(self.run_many(schedule, times, outputs).values()), axis=1)

        return called_back(runs, (len(outputs), len(times)))

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        return fit_equations(self, region, stored)

    def _run_changing(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        """For a file, which makes each run's changes itself."""
        runs = []
        for run in range(count_runs(schedule.values)):
            changes = [
                (float(np.max(start)), {name: each[run] for name, each in values.items()})
                for start, values in schedule.changes
            ]
            first = Schedule({name: each[[run]] for name, each in schedule.values.items()})
            changing = self.with_model(self.model.changing(changes))
            runs.append(changing.run_many(first, times, outputs))
        return {name: np.concatenate([run[name] for run in runs]) for name in outputs}


class StochasticBlackBox(BlackBox, Stochastic):
    """A black box that draws random numbers. Its deterministic version is a mean over seeds."""

    stochastic = True
    always_noisy = True
    mean_seeds = 32

    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        return self.run_seeded(values, seeds, times, self.outputs)
