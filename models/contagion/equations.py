"""The model from a fresh start, as the paper runs it. Time is the number of the week."""

from collections.abc import Sequence

import jax
import numpy as np
from jax import lax

from calibrate.model import (
    Approximated,
    Array,
    Batching,
    Equations,
    FitEquations,
    Floats,
    InputError,
    Integers,
    Region,
    Schedule,
    Stochastic,
    Values,
)
from calibrate.model.emulators.emulator import Emulator

from .mean_field import regimes_for, weekly_rates
from .rules import LARGEST_GOAL, USUAL_GOAL, Rates, Rules, outputs_of, rules_of
from .settled import settled_equations


class MeanField(Equations):
    """For goals up to `largest_goal`. A larger one gives NaN."""

    batching = Batching(chunk=64)
    self_contained = True

    def __init__(self, largest_goal: float) -> None:
        self.regimes = regimes_for(largest_goal)

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        weeks = _weeks_of(times)
        rules_in = schedule.blend(rules_of)
        rates = weekly_rates(rules_in, int(weeks.max()), self.regimes)
        return outputs_of(Rates(*(rate[weeks - 1, 0] for rate in rates)), rules_in(weeks))


class Contagion(Stochastic, Approximated):
    """The mean field, with the agents as its stochastic version and its steady state for fits."""

    batching = Batching(MeanField.batching.chunk, samples=512)

    def __init__(self, *, printed: bool = False, emulated: bool = True) -> None:
        self.printed, self.emulated = printed, emulated
        self.always_noisy = printed
        # Large goals cost twice as much, so only the runs that have one pay for it.
        self._usual, self._large = MeanField(USUAL_GOAL), MeanField(LARGEST_GOAL)

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        self._require_mean_field()
        outputs: dict[str, Array] = lax.cond(
            _has_large_goal(schedule),
            lambda: self._large.run(schedule, times),
            lambda: self._usual.run(schedule, times),
        )
        return outputs

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        self._require_mean_field()
        large = _has_large_goal(schedule)
        results = {name: np.empty((len(large), len(times))) for name in outputs}
        for equations, rows in ((self._usual, ~large), (self._large, large)):
            if rows.any():
                part = jax.tree.map(lambda array, rows=rows: array[rows], schedule)
                for name, values in equations.run_many(part, times, outputs).items():
                    results[name][rows] = values
        return results

    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        from .agents import run_agents

        weeks = _weeks_of(times)
        totals = run_agents(values, seeds, int(weeks.max()), printed=self.printed)
        rules = Rules(*(np.reshape(value, (-1, 1)) for value in rules_of(values)))
        outputs = outputs_of(totals.rates(), rules)
        return {name: output[:, weeks - 1] for name, output in outputs.items()}

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        if self.printed:
            raise InputError(
                'reading = "printed" exists for the agents only, so it cannot be fitted; '
                'use reading = "tables"'
            )
        return settled_equations(region, stored, emulated=self.emulated)

    def _require_mean_field(self) -> None:
        if self.printed:
            raise InputError(
                'reading = "printed" exists for the agents only; add --replicates 100 to run them'
            )


def _has_large_goal(schedule: Schedule) -> Array:
    large = schedule.values["safe_goal"] > USUAL_GOAL
    for _, values in schedule.changes:
        large = large | (values["safe_goal"] > USUAL_GOAL)
    return large


def _weeks_of(times: Floats) -> Integers:
    """Week 1 holds the times up to 1."""
    if np.min(times) < 0:
        raise InputError(f"time {np.min(times):g} is before the start; use weeks from 1 on")
    return np.maximum(np.ceil(np.asarray(times) - 1e-9), 1).astype(np.int64)
