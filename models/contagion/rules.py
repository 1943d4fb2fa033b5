"""What the agents and the mean field share: the parameters, the constants and the outputs."""

import math
from typing import NamedTuple

from calibrate._core.arrays import Array, Values

WORKERS = 100
CREW = 20
DAYS_A_WEEK = 7
# Rates are per 100 workers a year of 250 days, which is 200,000 hours.
WORKER_DAYS_A_RATE = 25_000
HOURS_A_RATE = 200_000.0

NORMAL_SPEED = 20.0
TOP_HAZARD = 200.0
CRANE_HAZARD = 160.0
LEAST_ACCEPTED, MOST_ACCEPTED = 20.0, 180.0
ACCIDENT_WEIGHT = 10
ACCIDENT_SHOCK, NEAR_MISS_SHOCK = 50.0, 5.0
DAYS_OFF = 3.0
# The share of the 3,600 m² site within 5 m of one of its five managers.
WIDEST_VIEW = math.pi * 5**2 / 3600
MANAGERS = 5
# Workers' contagion is uniform over this share of the widest range that its median allows.
CONTAGION_WIDTH = 0.8
# Table 1's "scaling parameter", on production pressure and on support.
SCALING = 100.0

# The paper's highest goal, and the highest at which one accident still brings full pressure.
USUAL_GOAL, LARGEST_GOAL = 2.0, ACCIDENT_WEIGHT / 2
# A site that has forgotten its start: the weeks after the first, up to and with the second.
SETTLED_WEEKS = (26, 52)


class Reading(NamedTuple):
    """The rules in which readings of the paper differ. See docs/contagion.md."""

    # Equation 2 averages over tasks, and feedback is given only in view and changes no worker.
    printed: bool = False
    # Equation 4 only raises the acceptable hazard. Feedback and events are what lower it.
    one_way: bool = False
    # Support rests on the counts since the start, and not on today's alone.
    running_support: bool = False


DEFAULT_READING = "one_way"
READINGS = {
    DEFAULT_READING: Reading(one_way=True, running_support=True),
    "tables": Reading(),
    "printed": Reading(printed=True),
}


class Rules(NamedTuple):
    """The parameters that the agents and the mean field read. See priors/contagion.toml."""

    safe_goal: Array
    proac_man: Array
    contagion: Array
    production_incr: Array
    hazard_mode: Array
    mean_workload: Array
    constraint_probability: Array
    accident_probability: Array
    near_miss_ratio: Array
    efficiency: Array
    memory: Array
    pressure_weight: Array
    support_weight: Array
    crane_share: Array


class Rates(NamedTuple):
    """The three rates per worker-day from which the other outputs follow."""

    routine_ratio: Array
    situational_ratio: Array
    productivity: Array


def rules_of(values: Values) -> Rules:
    """Those parameters, from among all of the model's values."""
    return Rules(*(values[name] for name in Rules._fields))


def outputs_of(rates: Rates, rules: Rules) -> dict[str, Array]:
    """Every output. Accidents and near misses are those that the violations should cause."""
    violations = rates.routine_ratio + rates.situational_ratio
    accidents = WORKER_DAYS_A_RATE * rules.accident_probability * violations
    return {
        "accident_rate": accidents,
        "near_miss_rate": rules.near_miss_ratio * accidents,
        "violation_ratio": violations,
        # A week of the agents may have no violation at all; its share is then 0.
        "situational_share": rates.situational_ratio / (violations + (violations == 0)),
        "near_misses_per_accident": rules.near_miss_ratio + 0 * violations,
        **rates._asdict(),
    }
