"""The paper's site, with a switch for each rule that its text leaves open.

With no switch set, the rules are those of the package's `reading = "tables"`.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

WORKERS, CREW, CREWS, DAYS, SIDE = 100, 20, 5, 147, 60
_STEPS = np.indices((2 * SIDE - 1, 2 * SIDE - 1)).reshape(2, -1).T - (SIDE - 1)
_NEAREST_FIRST = _STEPS[np.argsort(np.hypot(*_STEPS.T), kind="stable")]
_WORKER = np.dtype(
    [
        (name, float)
        for name in (
            *("contagion", "accepted", "norm", "speed", "task_ends", "next_starts"),
            *("tasks", "hazard", "violations", "violated_hazard", "helped", "recent_violations"),
        )
    ]
    + [("x", int), ("y", int)]
)


class Reading(NamedTuple):
    """The rules in which a reading differs from `tables`, each with its ground in the paper."""

    # Equation 2 as printed: the hazard of violations, over the count of all tasks.
    norm_as_printed: bool = False
    # The words round equation 2: the mean hazard of all the tasks that coworkers did.
    norm_of_exposure: bool = False
    # Equation 1 has no starting value. It is the worker's own acceptable hazard, or else:
    norm_from_zero: bool = False
    norm_from_management: bool = False
    # Section 3.2.2 calls feedback a warning, and gives it no effect on the worker.
    feedback_only_counts: bool = False
    # Section 3.2.2: managers act within a distance, as a share of the site or from their places.
    feedback_within_view: bool = False
    managers_have_places: bool = False
    # Section 3.2.1: a cell's work is used up, and the worker walks to the nearest that has some.
    cells_used_up: bool = False
    # Table 1 does not say over what time the stocks of support, or a crew's productivity, run.
    support_since_start: bool = False
    pressure_since_start: bool = False
    # Nor whether a crew's productivity counts the time between tasks.
    pressure_from_speed: bool = False
    # Section 3.2.3: seeing violations raises the acceptable hazard. Equation 4 never lowers it.
    one_way: bool = False
    # Section 5.2: contagion is the probability that coworkers influence a worker at all.
    influenced_by_chance: bool = False


class Constants(NamedTuple):
    """The numbers that the paper does not print."""

    mean_workload: float
    constraint_probability: float
    accident_probability: float
    efficiency: float
    crane_share: float


def run_site(reading: Reading, constants: Constants, point: np.ndarray, seed: int) -> list[float]:
    """The four responses of one run, at a design point's four levers and its hazard mode."""
    workers, rng = np.zeros(WORKERS, _WORKER), np.random.default_rng(seed)
    totals = _run(reading, constants, point, workers, _NEAREST_FIRST, rng)
    routine, situational, output = totals / (WORKERS * DAYS)
    accidents = 25_000 * constants.accident_probability * (routine + situational)
    return [accidents, routine, situational, output]


@njit
def _run(reading, constants, point, workers, steps, rng):
    goal, proac_man, contagion, gain, mode = point
    for worker in workers:
        worker.contagion = contagion + 0.8 * min(contagion, 1 - contagion) * rng.uniform(-1, 1)
        worker.accepted = worker.norm = rng.uniform(20, 180)
        if reading.norm_from_zero:
            worker.norm = 0
        if reading.norm_from_management:
            worker.norm = 100 * proac_man
        worker.x, worker.y = int(SIDE * rng.random()), int(SIDE * rng.random())
    mean_gap = constants.mean_workload / 20 * (1 / constants.efficiency - 1)
    worked, managers = np.zeros((SIDE, SIDE), np.bool_), np.zeros((CREWS, 2))
    outputs, busy = np.zeros(CREWS), np.zeros(CREWS)
    routine = situational = output = events = control = walked = 0.0
    walks = 0
    for day in range(DAYS):
        if day % 7 == 0:
            control, events = min(max(events / goal - 1, 0.0), 1.0), 0.0
        tolerated, response = 100 * min(proac_man, 1 - control), max(1 - proac_man, control)
        in_view = 1 - (1 - math.pi * (5 * response) ** 2 / SIDE**2) ** CREWS
        for crew in range(CREWS):
            visited = workers[crew * CREW + int(CREW * rng.random())]
            managers[crew, 0], managers[crew, 1] = visited.x, visited.y
        if not reading.pressure_since_start:
            outputs[:] = busy[:] = 0.0
        for number, worker in enumerate(workers):
            if not reading.support_since_start:
                worker.helped = worker.recent_violations = 0.0
            at_work = max(min(worker.task_ends, day + 1) - day, 0.0)
            done = worker.speed * at_work
            while worker.next_starts < day + 1:
                gap = mean_gap
                if reading.cells_used_up:
                    if walks % worked.size == 0:
                        worked[:] = False  # the next floor
                    distance = _walk(worker, worked, steps)
                    walks, walked = walks + 1, walked + distance
                    gap *= distance * walks / max(walked, 1.0)
                elif reading.managers_have_places:
                    worker.x = (worker.x + int(3 * rng.random()) - 1) % SIDE
                    worker.y = (worker.y + int(3 * rng.random()) - 1) % SIDE
                if reading.managers_have_places:
                    in_view = _is_near(worker, managers, 5 * response)

                size, hazard = 2 * rng.random(), rng.triangular(0.0, mode, 200.0)
                if rng.random() < constants.crane_share:
                    hazard = rng.uniform(160, 200)
                if rng.random() < constants.constraint_probability * size:
                    violates = not (hazard > tolerated and rng.random() < in_view * response)
                    situational += violates
                    worker.helped += not violates
                else:
                    violates = hazard < worker.accepted
                    routine += violates
                    feedback = response * in_view if reading.feedback_within_view else response
                    if violates and hazard > tolerated and rng.random() < feedback:
                        worker.helped += 1
                        if not reading.feedback_only_counts:
                            worker.accepted = tolerated

                start = worker.next_starts
                worker.speed = 20 * (1 + gain * violates)
                worker.task_ends = start + size * constants.mean_workload / worker.speed
                worker.next_starts = worker.task_ends + gap
                at_work += min(worker.task_ends, day + 1) - start
                done += worker.speed * (min(worker.task_ends, day + 1) - start)
                worker.tasks += 1
                worker.hazard += hazard
                if violates:
                    luck = rng.random() / constants.accident_probability
                    events += _violate(worker, hazard, luck)
            output += done
            outputs[number // CREW] += done
            busy[number // CREW] += at_work
        pace = outputs / busy if reading.pressure_from_speed else outputs
        for crew in range(CREWS):
            pressure = min(max(100 * (1 - pace[crew] / pace.mean()), 0.0), 1.0)
            _adapt(reading, workers[crew * CREW : (crew + 1) * CREW], pressure, tolerated, rng)
    return np.array([routine, situational, output])


@njit(inline="always")
def _walk(worker, worked, steps):
    """Moves the worker to the nearest cell with work, and gives the distance."""
    for step in range(len(steps)):
        x, y = worker.x + steps[step, 0], worker.y + steps[step, 1]
        if 0 <= x < SIDE and 0 <= y < SIDE and not worked[x, y]:
            break
    distance = math.hypot(x - worker.x, y - worker.y)
    worker.x, worker.y, worked[x, y] = x, y, True
    return distance


@njit(inline="always")
def _is_near(worker, managers, distance):
    for each in range(len(managers)):
        if (worker.x - managers[each, 0]) ** 2 + (worker.y - managers[each, 1]) ** 2 <= distance**2:
            return 1.0
    return 0.0


@njit(inline="always")
def _violate(worker, hazard, luck):
    """Records a violation, and gives its weight among the week's events."""
    worker.violations += 1
    worker.recent_violations += 1
    worker.violated_hazard += hazard
    if luck < 1:
        worker.accepted = max(worker.accepted - 50, 0.0)
        worker.next_starts += 3
        return 10
    if luck < 11:
        worker.accepted = max(worker.accepted - 5, 0.0)
        return 1
    return 0


@njit
def _adapt(reading, crew, pressure, tolerated, rng):
    helped = recent = violations = violated = as_printed = exposure = 0.0
    for worker in crew:
        helped += worker.helped
        recent += worker.recent_violations
        violations += worker.violations
        violated += worker.violated_hazard
        as_printed += worker.violated_hazard / worker.tasks
        exposure += worker.hazard / worker.tasks
    for worker in crew:
        support = min(100 * (helped - worker.helped) / max(recent - worker.recent_violations, 1), 1)
        ambivalence = max(0.68 * pressure - 0.13 * support, 0.0)
        seen = worker.norm
        if reading.norm_as_printed:
            seen = (as_printed - worker.violated_hazard / worker.tasks) / (CREW - 1)
        elif reading.norm_of_exposure:
            seen = (exposure - worker.hazard / worker.tasks) / (CREW - 1)
        elif violations > worker.violations:
            seen = (violated - worker.violated_hazard) / (violations - worker.violations)
        worker.norm += (seen - worker.norm) / 28  # (1)
        if reading.influenced_by_chance and rng.random() > worker.contagion:
            ambivalence = 0.0
        perceived = ambivalence * worker.norm + (1 - ambivalence) * tolerated  # (3)
        if perceived > worker.accepted or not reading.one_way:
            worker.accepted += worker.contagion * (perceived - worker.accepted)  # (4)
