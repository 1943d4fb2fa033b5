"""The workers, one by one (Liang, Lin and Zhang 2018, section 3). Importing this loads numba."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from calibrate._core.arrays import Floats, Integers, Values
from calibrate._core.kernels import compiled
from calibrate._core.workers import parallel_map

from .rules import (
    ACCIDENT_SHOCK,
    ACCIDENT_WEIGHT,
    CONTAGION_WIDTH,
    CRANE_HAZARD,
    CREW,
    DAYS_A_WEEK,
    DAYS_OFF,
    DEFAULT_READING,
    LEAST_ACCEPTED,
    MANAGERS,
    MOST_ACCEPTED,
    NEAR_MISS_SHOCK,
    NORMAL_SPEED,
    READINGS,
    SCALING,
    TOP_HAZARD,
    WIDEST_VIEW,
    WORKERS,
    Rates,
    Reading,
    Rules,
    rules_of,
)

_RUNS_A_PIECE = 16
_ROUTINE, _SITUATIONAL, _OUTPUT, _ACCIDENTS, _NEAR_MISSES = range(5)
# Each task has a random number for each purpose, used or not, so that a worker meets the same
# tasks whatever the parameters are.
_WORKLOAD, _HAZARD, _CRANE, _CONSTRAINT, _MANAGER, _OUTCOME, _PURPOSES = range(7)
_WORKER = np.dtype(
    [
        ("stream", np.uint64),
        ("tasks", np.int64),
        ("contagion", float),
        ("accepted", float),  # AR
        ("norm", float),  # TC
        ("speed", float),
        ("task_ends", float),
        ("next_starts", float),
        ("violations", float),
        ("violated_hazard", float),
        # Table 1's support rests on these two, which a reading may clear each morning.
        ("recent_violations", float),
        ("helped", float),
        ("output_today", float),
    ]
)


class Weeks(NamedTuple):
    """A site's totals, each [run, week]."""

    routine: Floats
    situational: Floats
    output: Floats
    accidents: Floats
    near_misses: Floats

    def rates(self, workers: int = WORKERS) -> Rates:
        totals = self.routine, self.situational, self.output
        return Rates(*(total / (workers * DAYS_A_WEEK) for total in totals))


def run_agents(
    values: Values,
    seeds: Integers,
    weeks: int,
    *,
    reading: str = DEFAULT_READING,
    workers: int = WORKERS,
) -> Weeks:
    """Simulates a site once for each seed. Each value is a number, or an array with one a run."""
    assert workers % CREW == 0
    table = np.column_stack([np.broadcast_to(each, len(seeds)) for each in rules_of(values)])
    rules = [Rules(*row) for row in table.astype(float).tolist()]
    totals = np.zeros((len(seeds), weeks, len(Weeks._fields)))
    kernel = compiled(_run_site, rules[0], READINGS[reading], np.zeros(0, _WORKER), totals[0])

    def run_piece(first: int) -> None:
        for run in range(first, min(first + _RUNS_A_PIECE, len(seeds))):
            site = np.zeros(workers, _WORKER)
            entropy = np.random.SeedSequence(int(seeds[run]) % 2**64)
            site["stream"] = entropy.generate_state(workers, np.uint64)
            kernel(rules[run], READINGS[reading], site, totals[run])

    list(parallel_map(run_piece, range(0, len(seeds), _RUNS_A_PIECE), remote=False))
    return Weeks(*np.moveaxis(totals, -1, 0))


def _run_site(rules: Rules, reading: Reading, site: Any, totals: Floats) -> None:
    """One run of the site's workers, whose weekly counts are added to `totals`."""
    half_range = CONTAGION_WIDTH * min(rules.contagion, 1 - rules.contagion)
    for worker in site:
        worker.contagion = rules.contagion + half_range * (2 * _uniform(worker, 0) - 1)
        worker.accepted = LEAST_ACCEPTED + (MOST_ACCEPTED - LEAST_ACCEPTED) * _uniform(worker, 1)
        worker.norm = worker.accepted
    goal = rules.safe_goal * len(site) / WORKERS
    control = 0.0
    for week in range(len(totals)):
        # Table 1.
        tolerated = 100 * min(rules.proac_man, 1 - control)
        response = max(1 - rules.proac_man, control)
        coverage = 1 - (1 - WIDEST_VIEW * response**2) ** MANAGERS
        improvement = coverage * response
        feedback = improvement if reading.printed else response
        total = totals[week]
        for day in range(week * DAYS_A_WEEK, (week + 1) * DAYS_A_WEEK):
            output = 0.0
            for worker in site:
                _work(worker, day, rules, tolerated, improvement, feedback, reading, total)
                output += worker.output_today
            total[_OUTPUT] += output
            for first in range(0, len(site), CREW):
                _adapt(site[first : first + CREW], output / len(site), rules, tolerated, reading)
        events = total[_NEAR_MISSES] + ACCIDENT_WEIGHT * total[_ACCIDENTS]
        control = min(max((events - goal) / goal, 0.0), 1.0)


@njit(inline="always")  # type: ignore[untyped-decorator]
def _work(
    worker: Any,
    day: int,
    rules: Rules,
    tolerated: float,
    improvement: float,
    feedback: float,
    reading: Reading,
    total: Floats,
) -> None:
    """One worker's day (section 3.2.1). A task is counted on the day that it starts."""
    midnight = day + 1.0
    gap = rules.mean_workload / NORMAL_SPEED * (1 / rules.efficiency - 1)
    if not reading.running_support:
        worker.recent_violations = worker.helped = 0.0
    worker.output_today = worker.speed * max(min(worker.task_ends, midnight) - day, 0.0)
    while worker.next_starts < midnight:
        worker.tasks += 1
        relative_workload = 2 * _uniform(worker, _WORKLOAD)
        hazard = _hazard(worker, rules)
        if _uniform(worker, _CONSTRAINT) < rules.constraint_probability * relative_workload:
            violates = not (hazard > tolerated and _uniform(worker, _MANAGER) < improvement)
            if violates:
                total[_SITUATIONAL] += 1
            else:
                worker.helped += 1
        else:
            violates = hazard < worker.accepted
            if violates:
                total[_ROUTINE] += 1
                if hazard > tolerated and _uniform(worker, _MANAGER) < feedback:
                    worker.helped += 1
                    if not reading.printed:
                        worker.accepted = tolerated

        start = worker.next_starts
        worker.speed = NORMAL_SPEED * (1 + rules.production_incr) if violates else NORMAL_SPEED
        worker.task_ends = start + relative_workload * rules.mean_workload / worker.speed
        worker.next_starts = worker.task_ends + gap
        worker.output_today += worker.speed * (min(worker.task_ends, midnight) - start)
        if violates:
            worker.violations += 1
            worker.recent_violations += 1
            worker.violated_hazard += hazard
            outcome = _uniform(worker, _OUTCOME)
            if outcome < rules.accident_probability:
                total[_ACCIDENTS] += 1
                worker.accepted = max(worker.accepted - ACCIDENT_SHOCK, 0.0)
                worker.next_starts += DAYS_OFF
            elif outcome < rules.accident_probability * (1 + rules.near_miss_ratio):
                total[_NEAR_MISSES] += 1
                worker.accepted = max(worker.accepted - NEAR_MISS_SHOCK, 0.0)


@njit(inline="always")  # type: ignore[untyped-decorator]
def _adapt(crew: Any, site_output: float, rules: Rules, tolerated: float, reading: Reading) -> None:
    """A crew's end of day (section 3.2.3). A worker's coworkers are the crew less the worker."""
    output = helped = recent_violations = violations = hazard = hazard_a_task = 0.0
    for worker in crew:
        output += worker.output_today / CREW
        helped += worker.helped
        recent_violations += worker.recent_violations
        violations += worker.violations
        hazard += worker.violated_hazard
        if reading.printed:
            hazard_a_task += worker.violated_hazard / worker.tasks
    behind = (site_output - output) / site_output if site_output > 0 else 0.0
    pressure = min(max(SCALING * behind, 0.0), 1.0)  # Table 1
    for worker in crew:
        by_others = max(recent_violations - worker.recent_violations, 1.0)
        support = min(SCALING * (helped - worker.helped) / by_others, 1.0)
        ambivalence = max(rules.pressure_weight * pressure - rules.support_weight * support, 0.0)
        if reading.printed:
            seen = (hazard_a_task - worker.violated_hazard / worker.tasks) / (CREW - 1)  # (2)
        elif violations > worker.violations:
            seen = (hazard - worker.violated_hazard) / (violations - worker.violations)
        else:
            seen = worker.norm
        worker.norm += (seen - worker.norm) / rules.memory  # (1)
        perceived = ambivalence * worker.norm + (1 - ambivalence) * tolerated  # (3)
        if perceived > worker.accepted or not reading.one_way:
            worker.accepted += worker.contagion * (perceived - worker.accepted)  # (4)


@njit(inline="always")  # type: ignore[untyped-decorator]
def _hazard(worker: Any, rules: Rules) -> float:
    """A task's hazard: triangular about its mode, or uniform and high under a crane."""
    rank: float = _uniform(worker, _HAZARD)
    if rules.crane_share > 0 and _uniform(worker, _CRANE) < rules.crane_share:
        return CRANE_HAZARD + (TOP_HAZARD - CRANE_HAZARD) * rank
    if rank * TOP_HAZARD < rules.hazard_mode:
        return math.sqrt(rank * TOP_HAZARD * rules.hazard_mode)
    return TOP_HAZARD - math.sqrt((1 - rank) * TOP_HAZARD * (TOP_HAZARD - rules.hazard_mode))


@njit(inline="always")  # type: ignore[untyped-decorator]
def _uniform(worker: Any, purpose: int) -> Any:
    """SplitMix64, which can be read at any place in a stream. numba's generators cannot."""
    place = np.uint64(worker.tasks * _PURPOSES + purpose)
    bits = worker.stream + place * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
