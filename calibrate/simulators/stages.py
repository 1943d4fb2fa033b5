"""Runs a user's program with parameters that change at dates."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from calibrate._core.arrays import Floats, Values
from calibrate.model.equations import SAME_TIME, Equations, Schedule
from calibrate.simulators.function import Function
from calibrate.simulators.program import Program
from calibrate.simulators.restart import Restart, find_restart
from calibrate.simulators.trial import Trial


@dataclass(eq=False)
class Stages:
    """A function is started again at each date. Any other program makes the change itself."""

    program: Program
    trial: Trial
    varied: Collection[str]
    equations_of: Callable[[Program], Equations]
    # By the clock's shift, so that each is compiled once.
    _equations: dict[float | None, Equations] = field(default_factory=dict)

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        """As `Equations.run_many`, for starts that all runs share."""
        changes = [(float(np.max(start)), values) for start, values in schedule.changes]
        if isinstance(self.program, Function):
            return self._restarted(self.program, schedule.values, changes, times, outputs)
        runs = []
        for run in range(len(next(iter(schedule.values.values())))):
            own = [(at, {n: each[run] for n, each in values.items()}) for at, values in changes]
            first = Schedule({name: each[[run]] for name, each in schedule.values.items()})
            equations = self.equations_of(self.program.changing(own))
            runs.append(equations.run_many(first, times, outputs))
        return {name: np.concatenate([run[name] for run in runs]) for name in outputs}

    def _restarted(
        self,
        function: Function,
        values: Values,
        changes: Sequence[tuple[float, Values]],
        times: Floats,
        outputs: Sequence[str],
    ) -> dict[str, Floats]:
        restart = self._restart
        # One more time, since many solvers refuse a run of no length.
        grid = np.append(times, times[-1] + (np.diff(times[-2:]).sum() or 1.0))
        between = [at for at, _ in changes if times[0] < at and not np.isclose(at, grid).any()]
        grid = np.union1d(grid, between if restart.continuous else [])
        names = list(dict.fromkeys([*outputs, *restart.states.values()]))
        first = self._equations.setdefault(None, self.equations_of(function))
        runs = first.run_many(Schedule(values), grid, names)
        runs = {name: np.array(each) for name, each in runs.items()}
        for start, later in changes:
            if (edge := int(np.searchsorted(grid, start - SAME_TIME))) < len(grid) - 1:
                clock = restart.clock(function.clock, grid[0], grid[edge])
                then = self._equations.setdefault(
                    clock.shift, self.equations_of(function.on(clock))
                )
                states = {name: runs[output][:, edge] for name, output in restart.states.items()}
                found = then.run_many(Schedule({**later, **states}), grid[edge:], names)
                for name in names:
                    runs[name][:, edge:] = found[name]
        return {name: runs[name][:, np.searchsorted(grid, times)] for name in outputs}

    @cached_property
    def _restart(self) -> Restart:
        assert isinstance(self.program, Function)
        restart = find_restart(self.program, self.trial, self.varied)
        assert restart is not None, "the study's interventions were checked"
        return restart

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_equations": {}}
