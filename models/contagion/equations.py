"""The model as the engine runs it. Time is the number of the week.

A plain run starts afresh, as the paper's do. A fit uses the rates at which a site settles, since a
real one is never restarted.
"""

from collections.abc import Callable, Sequence
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrate._core.arrays import Array, Booleans, Floats, Integers, Values
from calibrate._core.errors import InputError
from calibrate.model import (
    Approximated,
    Batching,
    Equations,
    FitEquations,
    Options,
    Region,
    Schedule,
    Stochastic,
)
from calibrate.model.emulators.emulator import Emulator
from calibrate.model.equations import EMULATOR_ERROR

from . import notice
from .emulator import domain_holding, emulated_rates, emulator_over
from .mean_field import regimes_for, settled_rates, weekly_rates
from .rules import (
    DEFAULT_READING,
    LARGEST_GOAL,
    READINGS,
    SETTLED_WEEKS,
    USUAL_GOAL,
    Rates,
    Rules,
    outputs_of,
    rules_of,
)

_CHUNK = 64
_RunMany = Callable[[Schedule, Floats, Sequence[str]], dict[str, Floats]]


def equations(options: Options) -> Equations:
    """The model under the chosen reading and likelihood."""
    return Contagion(
        options.get("reading", DEFAULT_READING),
        emulated=options.get("likelihood") != "mean_field",
    )


class Contagion(Stochastic, Approximated):
    """The mean field, with the agents as its stochastic version and its steady state for fits."""

    batching = Batching(_CHUNK, samples=512)

    def __init__(self, reading: str, *, emulated: bool = True) -> None:
        self.reading, self.emulated = reading, emulated
        self.always_noisy = self.printed = READINGS[reading].printed
        # Large goals cost twice as much, so only the runs that have one pay for it.
        self._usual, self._large = MeanField(USUAL_GOAL, reading), MeanField(LARGEST_GOAL, reading)

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        self._require_mean_field()
        outputs: dict[str, Array] = lax.cond(
            _has_goal_over(USUAL_GOAL, schedule),
            lambda: self._large.run(schedule, times),
            lambda: self._usual.run(schedule, times),
        )
        return outputs

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        self._require_mean_field()
        large = _has_goal_over(USUAL_GOAL, schedule)
        return _run_either(
            large, self._large.run_many, self._usual.run_many, schedule, times, outputs
        )

    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        from .agents import run_agents

        weeks = _weeks_of(times)
        totals = run_agents(values, seeds, int(weeks.max()), reading=self.reading)
        rules = Rules(*(np.reshape(value, (-1, 1)) for value in rules_of(values)))
        outputs = outputs_of(totals.rates(), rules)
        return {name: output[:, weeks - 1] for name, output in outputs.items()}

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        if self.printed:
            raise InputError(
                'reading = "printed" exists for the agents only, so it cannot be fitted; '
                f'use reading = "{DEFAULT_READING}"'
            )
        before, last = SETTLED_WEEKS
        note = notice("site_taken_as_settled", first_week=before + 1, last_week=last)
        reach = {name: (value, value) for name, value in region.fixed.items()} | dict(region.reach)
        if self.emulated:
            emulator = stored or emulator_over(domain_holding(reach), self.reading)
            emulated = Emulated(emulator, self.reading)
            return FitEquations(emulated, emulated, emulator, notices=(note,))
        # With no box to truncate it, the goal goes wherever its prior allows.
        prior = region.priors.get("safe_goal")
        largest_goal = min(prior.support[1], LARGEST_GOAL) if prior else reach["safe_goal"][1]
        exact = Settled(largest_goal, self.reading)
        return FitEquations(exact, exact, notices=(note,))

    def _require_mean_field(self) -> None:
        if self.printed:
            raise InputError(
                'reading = "printed" exists for the agents only; add --replicates 100 to run them'
            )


class MeanField(Equations):
    """The weekly rates from a fresh start, for goals up to `largest_goal`. Others give NaN."""

    batching = Batching(_CHUNK)
    self_contained = True

    def __init__(self, largest_goal: float, reading: str) -> None:
        self.regimes, self.reading = regimes_for(largest_goal), reading

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        return {name: each[:, 0] for name, each in self._weekly(schedule, times).items()}

    def run_batch(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Array]:
        weekly = self._weekly(schedule, times)
        return {name: weekly[name].T for name in outputs}

    def _weekly(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        """[time, run] of each output."""
        weeks = _weeks_of(times)
        rules_in = schedule.blend(rules_of)
        rates = weekly_rates(rules_in, int(weeks.max()), self.regimes, READINGS[self.reading])
        return outputs_of(Rates(*(rate[weeks - 1] for rate in rates)), rules_in(weeks[:, None]))


class _SteadyState(Equations):
    """A site that is at the settled rates of whichever stage of the schedule is in force."""

    self_contained = extensible = True

    def rates(self, values: Values) -> Rates:
        raise NotImplementedError

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        outputs_at = schedule.blend(lambda values: outputs_of(self.rates(values), rules_of(values)))
        return {
            name: jnp.broadcast_to(each, len(times)) for name, each in outputs_at(times).items()
        }


class Settled(_SteadyState):
    """The settled rates by the mean field itself, differentiable for goals to `largest_goal`."""

    batching = Batching(_CHUNK, samples=256)

    def __init__(self, largest_goal: float, reading: str) -> None:
        self.regimes, self.reading = regimes_for(largest_goal), reading

    def rates(self, values: Values) -> Rates:
        rates = settled_rates(rules_of(values), self.regimes, READINGS[self.reading])
        return Rates(*(rate[0] for rate in rates))

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        too_large = _has_goal_over(LARGEST_GOAL, schedule)
        beyond = _has_goal_over((self.regimes - 1) / 2, schedule) & ~too_large
        exact = _for_any_goal(self.reading)
        return _run_either(beyond, exact.run_many, super().run_many, schedule, times, outputs)


class Emulated(_SteadyState):
    """The settled rates by an emulator of the mean field."""

    def __init__(self, emulator: Emulator, reading: str) -> None:
        self.emulator, self.reading = emulator, reading

    def rates(self, values: Values) -> Rates:
        return emulated_rates(self.emulator, rules_of(values), values.get(EMULATOR_ERROR))

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        """The emulator is never extrapolated.

        A value set outside its box is refused. A draw near the edge that an intervention carries
        over it is nobody's mistake, so the mean field runs that one.
        """
        box = self.emulator.domain
        beyond = np.zeros(len(schedule.values["safe_goal"]), bool)
        for values in schedule.stages:
            for name, (low, high) in box.ranges.items():
                outside = (values[name] < low) | (values[name] > high)
                if outside.all() and np.ptp(values[name]) < 1e-9 * (high - low):
                    box.check({name: values[name]})
                beyond |= outside
        exact = _for_any_goal(self.reading)
        return _run_either(beyond, exact.run_many, super().run_many, schedule, times, outputs)


@cache
def _for_any_goal(reading: str) -> Settled:
    return Settled(LARGEST_GOAL, reading)


def _run_either(
    chosen: Booleans,
    run_chosen: _RunMany,
    run_others: _RunMany,
    schedule: Schedule,
    times: Floats,
    outputs: Sequence[str],
) -> dict[str, Floats]:
    """[run, time] of each output, with the chosen runs made one way and the others another."""
    if not chosen.any():
        return run_others(schedule, times, outputs)
    results = {name: np.empty((len(chosen), len(times))) for name in outputs}
    for run, rows in ((run_chosen, chosen), (run_others, ~chosen)):
        if rows.any():
            part = jax.tree.map(lambda array, rows=rows: array[rows], schedule)
            for name, values in run(part, times, outputs).items():
                results[name][rows] = values
    return results


def _has_goal_over(limit: float, schedule: Schedule) -> Array:
    """For each run, whether its goal is over the limit at any stage."""
    over = schedule.values["safe_goal"] > limit
    for _, values in schedule.changes:
        over = over | (values["safe_goal"] > limit)
    return over


def _weeks_of(times: Floats) -> Integers:
    """Week 1 holds the times up to 1."""
    if np.min(times) < 0:
        raise InputError(f"time {np.min(times):g} is before the start; use weeks from 1 on")
    return np.maximum(np.ceil(np.asarray(times) - 1e-9), 1).astype(np.int64)
