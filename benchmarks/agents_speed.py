"""The contagion agents in numba against the same rules as plain Python objects, on one core."""

import math
import random
import sys
import time
from collections import Counter

import numpy as np
from calibrate.models.contagion import MODEL
from calibrate.models.contagion.agents import run_agents
from calibrate.models.contagion.rules import Rules, rules_of

REACH = 50
WEEKS, WORKER_DAYS = 21, 21 * 7 * 100
# As many runs as stay on one thread.
RUNS = 16


class Management:
    def __init__(self, rules: Rules, pressure: float) -> None:
        self.tolerated = 100 * min(rules.proac_man, 1 - pressure)
        self.feedback = max(1 - rules.proac_man, pressure)
        in_view = 1 - (1 - math.pi * (5 * self.feedback) ** 2 / 3600) ** 5
        self.improvement = in_view * self.feedback


class Worker:
    def __init__(self, rules: Rules, rng: random.Random) -> None:
        self.rules, self.rng = rules, rng
        self.accepted = self.norm = rng.uniform(20, 180)
        half = 0.8 * min(rules.contagion, 1 - rules.contagion)
        self.contagion = rng.uniform(rules.contagion - half, rules.contagion + half)
        self.gap = rules.mean_workload / 20 * (1 / rules.efficiency - 1)
        self.speed = self.busy_until = self.idle_until = self.hazard = 0.0
        self.violations = self.helped = 0

    def work(self, day: int, management: Management, log: Counter) -> None:
        self.output = self.speed * max(min(self.busy_until, day + 1) - day, 0)
        while self.idle_until < day + 1:
            start = self.idle_until
            workload = self.rng.uniform(0, 2 * self.rules.mean_workload)
            hazard = self.rng.triangular(0, 200, self.rules.hazard_mode)
            kind = self.decide(workload, hazard, management)
            self.speed = 20 * (1 + self.rules.production_incr) if kind else 20
            self.busy_until = start + workload / self.speed
            self.idle_until = self.busy_until + self.gap
            self.output += self.speed * (min(self.busy_until, day + 1) - start)
            if kind:
                log[kind] += 1
                self.violate(hazard, log)

    def decide(self, workload: float, hazard: float, management: Management) -> str | None:
        rules, chance, noticed = self.rules, self.rng.random, hazard > management.tolerated
        if chance() < rules.constraint_probability * workload / rules.mean_workload:
            if noticed and chance() < management.improvement:
                self.helped += 1
                return None
            return "situational"
        if hazard >= self.accepted:
            return None
        if noticed and chance() < management.feedback:
            self.helped += 1
            self.accepted = management.tolerated
        return "routine"

    def violate(self, hazard: float, log: Counter) -> None:
        self.violations += 1
        self.hazard += hazard
        luck = self.rng.random() / self.rules.accident_probability
        if luck < 1:
            log["accidents"] += 1
            self.accepted = max(self.accepted - 50, 0)
            self.idle_until += 3
        elif luck < 1 + self.rules.near_miss_ratio:
            log["near_misses"] += 1
            self.accepted = max(self.accepted - 5, 0)


def adapt(crew: list[Worker], mean_output: float, rules: Rules, tolerated: float) -> None:
    behind = 1 - sum(worker.output for worker in crew) / len(crew) / mean_output
    pressure = min(max(100 * behind, 0), 1)
    helped = sum(worker.helped for worker in crew)
    violations = sum(worker.violations for worker in crew)
    hazard = sum(worker.hazard for worker in crew)
    for worker in crew:
        support = min(100 * (helped - worker.helped) / max(violations - worker.violations, 1), 1)
        weight = max(rules.pressure_weight * pressure - rules.support_weight * support, 0)
        if violations > worker.violations:
            seen = (hazard - worker.hazard) / (violations - worker.violations)
            worker.norm += (seen - worker.norm) / rules.memory
        perceived = weight * worker.norm + (1 - weight) * tolerated
        worker.accepted += worker.contagion * max(perceived - worker.accepted, 0)


def run_objects(rules: Rules, seed: int) -> Counter:
    rng, total, pressure = random.Random(seed), Counter(), 0.0
    crews = [[Worker(rules, rng) for _ in range(20)] for _ in range(5)]
    workers = [worker for crew in crews for worker in crew]
    for week in range(WEEKS):
        management, log = Management(rules, pressure), Counter()
        for day in range(7 * week, 7 * week + 7):
            for worker in workers:
                worker.work(day, management, log)
            output = sum(worker.output for worker in workers)
            log["output"] += output
            for crew in crews:
                adapt(crew, output / len(workers), rules, management.tolerated)
        events = log["near_misses"] + 10 * log["accidents"]
        pressure = min(max(events / rules.safe_goal - 1, 0), 1)
        total.update(log)
    return total


def measure() -> float:
    """How many times as fast numba is. Raises if the two disagree by four standard errors."""
    values = {name: float(value) for name, value in MODEL.defaults({}).items()}
    run_agents(values, np.arange(1), 1)
    objects, compiled, slow, fast = [], [], [], []
    for round_number in range(4):
        seeds = np.arange(RUNS) + RUNS * round_number
        start = time.process_time()
        objects += [run_objects(rules_of(values), seed) for seed in seeds.tolist()]
        middle = time.process_time()
        compiled.append(run_agents(values, seeds, WEEKS))
        slow.append(middle - start)
        fast.append(time.process_time() - middle)
    for name in compiled[0]._fields:
        theirs = np.array([total[name] for total in objects])
        ours = np.concatenate([getattr(weeks, name).sum(axis=1) for weeks in compiled])
        if abs(ours.mean() - theirs.mean()) > 4 * math.sqrt(
            (ours.var() + theirs.var()) / len(ours)
        ):
            raise AssertionError(f"{name}: numba {ours.mean():g}, objects {theirs.mean():g}")
    objects_speed, numba_speed = (RUNS * WORKER_DAYS / np.median(each) for each in (slow, fast))
    print(f"Worker-days a second: numba {numba_speed:,.0f}, Python objects {objects_speed:,.0f}")
    return float(numba_speed / objects_speed)


if __name__ == "__main__":
    ratio = measure()
    print(f"{ratio:.0f} times as fast (reach {REACH})")
    sys.exit(ratio < REACH)
