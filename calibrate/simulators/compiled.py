"""The equations of a Vensim or Stella file, in JAX."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers, Values
from calibrate._core.notices import log, untyped
from calibrate._core.words import listed
from calibrate.model.equations import (
    Batching,
    Equations,
    FitEquations,
    Integrator,
    Region,
    Schedule,
)
from calibrate.simulators.equations import Setup, Traced, count_runs
from calibrate.simulators.stock_and_flow import StockAndFlow
from calibrate.simulators.system_dynamics.graph import Variable, in_order
from calibrate.simulators.system_dynamics.integration import integrate, steps_to
from calibrate.simulators.system_dynamics.jumps import find_jumps
from calibrate.simulators.system_dynamics.traced import Jax

if TYPE_CHECKING:
    from calibrate.model.emulators.emulator import Emulator

# One run of fewer steps than this is over in NumPy before JAX could compile it.
_FEW_STEPS = 1_000
# Nodes of the graph.
_LARGE = 20_000
# Of an output's size.
_STALE = 0.005
_JUMP = "a jump, such as a condition, a rounding or the time of a step"


class Compiled(Traced):
    """A file's graph, stepped by `lax.scan`. Parameters that shape the graph are `held`."""

    program: StockAndFlow

    def __init__(self, setup: Setup) -> None:
        assert isinstance(setup.program, StockAndFlow)
        super().__init__(setup, setup.program.system.structural, jax_times=False)
        self.batching = Batching(256)
        self._told: set[str] = set()

    @property
    def key(self) -> str:
        return self.program.key

    @property
    def integrator(self) -> Integrator:
        return Integrator(
            self.program.step, lambda: Compiled(replace(self.setup, program=self.program.halved()))
        )

    def route(self) -> str:
        slow = " It is large, so that may take minutes." * (self.program.system.size > _LARGE)
        return super().route() + slow

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        return integrate(self.program.system, self.outputs, times, *schedule, Jax())

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        steps = steps_to(self.program.system, times).max()
        is_small = count_runs(schedule.values) == 1 and steps < _FEW_STEPS
        reshaped = any(np.any(schedule.values[name] != each) for name, each in self.held.items())
        if is_small or reshaped or not self.names:
            return self._untraced().run_many(schedule, times, outputs)

        def own(values: Values) -> Values:
            return {name: values[name] for name in self.names}

        changes = tuple((date, own(values)) for date, values in schedule.changes)
        return Equations.run_many(self, Schedule(own(schedule.values), changes), times, outputs)

    def calls(
        self, values: Values, seeds: Integers, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        runs = {name: np.broadcast_to(values[name], len(seeds)) for name in self.names}
        return self.run_many(Schedule(runs), times, outputs)

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        """Names the first variable to fail, from which the others follow."""
        system = self.program.system
        steps = np.arange(np.ceil(steps_to(system, times).max()) + 1)
        grid = system.start + system.step * steps
        runs = self.calls(values, np.zeros(1, np.int64), grid, self.outputs)
        nodes = in_order(system.outputs.values(), "step")
        names = [each.name for each in nodes if isinstance(each, Variable) and each.name in runs]
        for step, index in np.argwhere(~np.isfinite([runs[name][0] for name in names]).T)[:1]:
            name = names[index]
            return (
                f'{self.program.place}: "{name}" was {runs[name][0, step]} at time {grid[step]:g}'
            )
        return super().why_failed(values, times)

    def traceable(self, varied: Collection[str]) -> Equations:
        system, new = self.program.system, set(varied) - self._told
        self._told |= new
        jumps = find_jumps(system, self.outputs)
        if only := _quoted(sorted(new), jumps.only):
            log.warning("%s only through %s, so the gradient is 0.", _act(only), _JUMP)
        if partly := _quoted(sorted(new), jumps.partly):
            log.warning("%s partly through %s, which the gradient leaves out.", _act(partly), _JUMP)
        return super().traceable(varied)

    def require_causal(self, region: Region) -> None:
        """No construct can see later times."""

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        found = super().for_fit(region, stored)
        if stored is not None:
            self._check_stored(stored, found.likelihood, region)
        if found.likelihood is not self:
            return found
        only, partly = (
            _quoted(region.priors, names)
            for names in find_jumps(self.program.system, region.outputs)
        )
        if only:
            cause = f"{_act(only)} on the data only through {_JUMP}, so the gradient is 0"
            if region.method == "nuts":
                return replace(
                    found, notices=untyped((), (f'{cause}. NUTS may stick; use method = "auto".',))
                )
            log.info(note := f"{cause}. The fit uses the direct sampler, which needs none.")
            return replace(
                found,
                notices=untyped((f"{self.program.name} is compiled by JAX.", note)),
                direct=True,
            )
        if partly and region.method != "direct":
            note = (
                f"{_act(partly)} partly through {_JUMP}, which the gradient leaves out. NUTS is "
                'still exact; if it mixes slowly, set method = "direct" in [sampling].'
            )
            return replace(found, notices=(*found.notices, *untyped([note])))
        return found

    def _check_stored(self, stored: Emulator, emulated: Equations, region: Region) -> None:
        """Release 0.1 emulated PySD's runs, which are wrong for some files."""
        middle = {
            name: region.priors[name].within(*ends).quantile(0.5)
            for name, ends in stored.box.ranges.items()
        }
        then = emulated.run(Schedule(middle), region.times)
        now = self.calls(
            {**region.fixed, **middle}, np.zeros(1, np.int64), region.times, list(then)
        )
        for name, (path,) in now.items():
            if (gap := np.abs(then[name] - path).max() / (np.abs(path).max() or 1)) > _STALE:
                log.warning(
                    'This fit was made with runs in which "%s" is up to %.1f%% from what %s gives '
                    "now, so new forecasts will not follow it. Fit the study again.",
                    *(name, 100 * gap, self.program.place),
                )


def _quoted(names: Iterable[str], among: Collection[str]) -> list[str]:
    return [f'"{name}"' for name in names if name in among]


def _act(names: Sequence[str]) -> str:
    return f"{listed(names)} act{'s' * (len(names) == 1)}"
