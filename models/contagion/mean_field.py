"""The agents' expected rates, in a form that JAX can differentiate.

Control pressure is nearly an on/off switch, so its mean is a poor summary of it. The site is
instead a mixture of regimes, one for each count of last week's events. Arrays are indexed
[..., cohort, regime, run], where a cohort is a Gauss-Legendre node of the workers' contagion.
With the run last, a batch is vectorised far better than by `jax.vmap`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrate._core.arrays import Array

from .rules import (
    ACCIDENT_SHOCK,
    CONTAGION_WIDTH,
    CRANE_HAZARD,
    CREW,
    DAYS_A_WEEK,
    DAYS_OFF,
    LEAST_ACCEPTED,
    MANAGERS,
    MOST_ACCEPTED,
    NEAR_MISS_SHOCK,
    NORMAL_SPEED,
    SCALING,
    SETTLED_WEEKS,
    TOP_HAZARD,
    WIDEST_VIEW,
    WORKERS,
    Rates,
    Reading,
    Rules,
)

_COHORTS = np.array([-1, 1]).reshape(2, 1, 1) / math.sqrt(3)
# An accident takes less than its 50 from the mean, since nobody accepts less than no hazard.
_SHOCK_FELT = 0.8


class _Workers(NamedTuple):
    """The moments of a cohort's workers, given the regime."""

    accepted: Array  # the mean of AR
    accepted_squared: Array
    accepted_cubed: Array
    time_violating: Array  # f
    helped: Array  # feedback and improvements a worker-day


class _Site(NamedTuple):
    """The state that one day hands to the next."""

    workers: _Workers
    chances: Array  # of the regimes
    norm: Array  # TC
    # So far, a worker, with each cohort's and regime's part kept apart: XLA would work out a
    # day's figures again, and slowly, to add them up at once.
    violations: Array
    violated_hazard: Array
    helped: Array


def regimes_for(goal: float) -> int:
    """How many regimes tell apart every control pressure under this goal, or any lower one."""
    return max(math.ceil(2 * goal), 4) + 1


def weekly_rates(
    rules_in: Callable[[Array], Rules], weeks: int, regimes: int, reading: Reading
) -> Rates:
    """[week, run] from a fresh start. `rules_in` gives the rules of week 1, 2, ..., each [run]."""
    middle, width = (LEAST_ACCEPTED + MOST_ACCEPTED) / 2, MOST_ACCEPTED - LEAST_ACCEPTED
    each = jnp.ones(jnp.size(rules_in(1.0).safe_goal))
    everyone = jnp.ones((len(_COHORTS), regimes, 1)) * each
    workers = _Workers(
        accepted=middle * everyone,
        accepted_squared=(middle**2 + width**2 / 12) * everyone,
        accepted_cubed=(middle**3 + middle * width**2 / 4) * everyone,
        time_violating=0 * everyone,
        helped=0 * everyone,
    )
    none = 0 * everyone
    start = _Site(workers, jnp.eye(regimes, 1) * each, middle * each, none, none, none)
    _, rates = lax.scan(
        lambda site, week: _week(site, week, rules_in(week), reading),
        start,
        jnp.arange(1.0, weeks + 1),
    )
    return Rates(*rates)


def settled_rates(rules: Rules, regimes: int, reading: Reading) -> Rates:
    """[run]: the mean rates once a site has forgotten its start."""
    first, last = SETTLED_WEEKS
    weekly = weekly_rates(lambda week: rules, last, regimes, reading)
    return Rates(*(rate[first:].mean(0) for rate in weekly))


def _week(site: _Site, week: Array, rules: Rules, reading: Reading) -> tuple[_Site, Rates]:
    """Seven days in each regime, then the Poisson counts of events that pick the next regime."""
    regimes = len(site.chances)
    counts = np.arange(regimes - 1.0)[:, None]
    gap = (counts - rules.safe_goal) / rules.safe_goal
    partial = _ramp(gap, 0.04) - _ramp(gap - 1, 0.04)
    control = jnp.concatenate([partial, jnp.ones_like(partial[:1])])
    response = control + _ramp(1 - rules.proac_man - control, 0.04)  # Table 1
    # Workers adapt overnight, and so not before the first day.
    adapts = (week > 1) | (np.arange(DAYS_A_WEEK) > 0)
    day = jax.checkpoint(
        lambda now, adapt: _day(now, adapt, response, rules, reading), prevent_cse=False
    )
    site, daily = lax.scan(day, site, adapts)
    rates = Rates(*(rate.mean(0) for rate in daily))

    violations = WORKERS * DAYS_A_WEEK * (rates.routine_ratio + rates.situational_ratio)
    accidents = rules.accident_probability * violations[:, None]
    near_misses = rules.near_miss_ratio * accidents
    factorials = np.maximum(counts, 1).cumprod(0)
    few = jnp.exp(counts * jnp.log(near_misses) - accidents - near_misses) / factorials
    moves = jnp.concatenate([few, jnp.maximum(1 - few.sum(1, keepdims=True), 0)], 1)
    # The floor keeps the moments of an impossible regime finite.
    flows = site.chances[:, None] * (moves + 1e-30)
    chances = flows.sum(0)
    workers = _Workers(*((part[:, :, None] * flows).sum(1) / chances for part in site.workers))
    # With too few regimes for the goal, the answer would be wrong: give none.
    known = jnp.where(2 * rules.safe_goal <= regimes - 1 + 1e-9, 1.0, jnp.nan)
    expected = Rates(*(known * (rate * site.chances).sum(0) for rate in rates))
    return site._replace(workers=workers, chances=chances * known), expected


def _day(
    site: _Site, adapts: Array, response: Array, rules: Rules, reading: Reading
) -> tuple[_Site, Rates]:
    """The expectation of the agents' day (section 3.2). Equation numbers are the paper's."""
    workers = site.workers
    gain, efficiency = rules.production_incr, rules.efficiency
    constrained = rules.constraint_probability
    tolerated = 100 * (1 - response)

    if reading.running_support:
        helped, violations = _total(site.helped), _total(site.violations)
        supported = jnp.minimum(SCALING * helped / (violations + 1e-12), 1)
    else:
        supported = 1 - jnp.exp(-(CREW - 1) * workers.helped.mean(0))
    half_range = CONTAGION_WIDTH * jnp.minimum(rules.contagion, 1 - rules.contagion)
    contagion = rules.contagion + half_range * _COHORTS
    perceived = [
        (share, ambivalence * site.norm + (1 - ambivalence) * tolerated)  # (3)
        for share, ambivalence in _ambivalence(workers, supported, rules)
    ]
    accepted, weights = _accepted(workers, skewed=reading.one_way)
    # Workers adapt in the evening. Taking that as the next morning starts each regime a night
    # early, which cancels out only if they adapt both ways.
    if not reading.one_way:  # (4)
        moved = [accepted + adapts * contagion * (to - accepted) for _, to in perceived]
        accepted = jnp.concatenate(moved)
        weights = jnp.concatenate([share * weights for share, _ in perceived])

    tasks = _usual_tasks(rules) * (1 + gain * efficiency * workers.time_violating)
    below, below_hazard = _hazards_below(accepted, rules)
    allowed, allowed_hazard = _hazards_below(tolerated, rules)
    feedback = response * (1 - constrained) * _ramp(below - allowed, 0.02)
    unwarned = 1 / (1 + (tasks - 0.65) * feedback / 2)
    warned = jnp.minimum(tasks * feedback * unwarned, 1)

    def mean(at_nodes: Array) -> Array:
        return (weights * at_nodes).sum(0)

    # Each per task.
    routine = (1 - constrained) * (allowed + mean(unwarned * (below - allowed)))
    improvement = response * (1 - (1 - WIDEST_VIEW * response**2) ** MANAGERS)
    improved = constrained * improvement * (1 - allowed)
    situational = constrained - improved
    every_hazard = _hazards_below(TOP_HAZARD, rules)[1]
    hazard = (1 - constrained) * (allowed_hazard + mean(unwarned * (below_hazard - allowed_hazard)))
    hazard += constrained * (every_hazard - improvement * (every_hazard - allowed_hazard))

    accidents = rules.accident_probability * tasks * (routine + situational)
    shock = accidents * (_SHOCK_FELT * ACCIDENT_SHOCK + NEAR_MISS_SHOCK * rules.near_miss_ratio)

    def moments_overnight(level: Array) -> list[Array]:
        ends = [(1.0, level)]
        if reading.one_way:  # (4)
            ends = [(share, level + contagion * _ramp(to - level, 0.5)) for share, to in perceived]
        return [sum(share * end**power for share, end in ends) for power in (1, 2, 3)]

    # Without feedback, and with it.
    ends = zip(moments_overnight(accepted), moments_overnight(tolerated), strict=True)
    first, second, third = (mean(alone + warned * (told - alone)) for alone, told in ends)
    # Constraints fall on the larger tasks, which hold 4/3 of the mean workload.
    work_violating = routine + 4 / 3 * situational * (1 - routine)
    workers = _Workers(
        accepted=first - shock,
        accepted_squared=second - 2 * first * shock + shock**2,
        accepted_cubed=third - 3 * second * shock + 3 * first * shock**2 - shock**3,
        time_violating=work_violating / (1 + gain - work_violating * gain),
        helped=mean(warned) + tasks * improved,
    )
    pace = NORMAL_SPEED * efficiency / (1 - efficiency * work_violating * gain / (1 + gain))
    rates = tasks * routine, tasks * situational, pace * (1 - DAYS_OFF * accidents)

    violations = site.violations + site.chances * tasks * (routine + situational)
    violated_hazard = site.violated_hazard + site.chances * tasks * hazard
    seen = _total(violated_hazard) / _total(violations)
    norm = site.norm + (seen - site.norm) / rules.memory  # (1), (2)
    helped = site.helped + site.chances * workers.helped
    after = _Site(workers, site.chances, norm, violations, violated_hazard, helped)
    return after, Rates(*(rate.mean(0) for rate in rates))


def _total(parts: Array) -> Array:
    return parts.mean(0).sum(0)


def _usual_tasks(rules: Rules) -> Array:
    return NORMAL_SPEED * rules.efficiency / rules.mean_workload


def _accepted(workers: _Workers, *, skewed: bool) -> tuple[Array, Array]:
    """Three nodes of the acceptable hazard and their weights, each [node, cohort, regime, run].

    They have its mean, variance and skewness, and the kurtosis of a gamma distribution with that
    skewness. With no skew they are the Gauss-Hermite nodes.
    """
    mean = workers.accepted
    variance = jnp.maximum(workers.accepted_squared - mean**2, 0)
    sd = jnp.sqrt(variance + 1e-2)
    skew = (workers.accepted_cubed - 3 * mean * variance - mean**3) / sd**3 if skewed else 0 * sd
    half_gap = jnp.sqrt(3 + 0.75 * skew**2)
    low, high = skew / 2 - half_gap, skew / 2 + half_gap
    below, above = -1 / (2 * half_gap * low), 1 / (2 * half_gap * high)
    nodes = mean + sd * jnp.stack([low, 0 * low, high])
    return nodes, jnp.stack([below, 1 - below - above, above])


def _ambivalence(workers: _Workers, supported: Array, rules: Rules) -> list[tuple[Array, Array]]:
    """Three nodes of Table 1's ambivalence, each as its share of the workers and its value."""
    violating = workers.time_violating.mean(0)
    gap = rules.mean_workload / NORMAL_SPEED * (1 / rules.efficiency - 1)
    longest = 2 * rules.mean_workload / NORMAL_SPEED
    # A worker's daily output varies through the gaps, and through the time spent violating.
    of_gaps = gap**2 * (0.3 * _usual_tasks(rules) + 1 / 6)
    of_speed = 2 * rules.production_incr**2 * violating * (1 - violating)
    variance = (1 / CREW - 1 / WORKERS) * (of_gaps + of_speed * (longest / 3 - longest**2 / 12))
    sd = SCALING / rules.efficiency * jnp.sqrt(jnp.maximum(variance, 0) + 1e-10)

    # Pressure is clip(sd Z, 0, 1), and support is all or nothing.
    slope, (above_high, at_high) = rules.pressure_weight * sd, _normal_tail(1 / sd)

    def moments(offset: Array, low: Array) -> tuple[Array, Array, Array]:
        """Of orders 0 to 2, over Z above `low`, where pressure outweighs the support."""
        top, (above_low, at_low) = rules.pressure_weight - offset, _normal_tail(low)
        between, z = above_low - above_high, at_low - at_high
        z_squared = between + low * at_low - at_high / sd
        first = slope * z - offset * between + top * above_high
        second = slope**2 * z_squared - 2 * slope * offset * z + offset**2 * between
        return above_low, first, second + top**2 * above_high

    support = jnp.minimum(rules.support_weight, rules.pressure_weight)
    both = zip(moments(0.0, 0.0), moments(support, support / slope), strict=True)
    positive, first, second = (no + supported * (yes - no) for no, yes in both)
    positive += 1e-12
    mean = first / positive
    deviation = jnp.sqrt(jnp.maximum(second / positive - mean**2, 0) + 1e-10)
    return [(1 - positive, 0.0), (positive / 2, mean - deviation), (positive / 2, mean + deviation)]


def _normal_tail(z: Array) -> tuple[Array, Array]:
    """A standard normal's chance of being above `z`, and its density there."""
    return (1 - lax.erf(z / math.sqrt(2))) / 2, jnp.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


def _hazards_below(level: Array, rules: Rules) -> tuple[Array, Array]:
    """The share of tasks with less hazard than `level`, and their part of the mean hazard."""
    mode = jnp.clip(rules.hazard_mode, 1e-6, TOP_HAZARD - 1e-6)
    fall = TOP_HAZARD - mode
    rising, left = jnp.clip(level, 0, mode), jnp.clip(TOP_HAZARD - level, 0, fall)
    of_rise = rising**2 * (1 / (TOP_HAZARD * mode))
    of_left = left**2 * (1 / (TOP_HAZARD * fall))
    share = of_rise + (fall - left) * (fall + left) * (1 / (TOP_HAZARD * fall))
    hazard = (
        2 / 3 * rising * of_rise
        + fall / TOP_HAZARD * (TOP_HAZARD - 2 / 3 * fall)
        - of_left * (TOP_HAZARD - 2 / 3 * left)
    )
    under_crane = jnp.clip(level, CRANE_HAZARD, TOP_HAZARD)
    crane = (under_crane - CRANE_HAZARD) * (1 / (TOP_HAZARD - CRANE_HAZARD))
    return (
        share + rules.crane_share * (crane - share),
        hazard + rules.crane_share * (crane * (under_crane + CRANE_HAZARD) / 2 - hazard),
    )


def _ramp(x: Array, width: float) -> Array:
    """max(x, 0), with its corner rounded over about `width`."""
    return (x + jnp.sqrt(x**2 + width**2)) / 2
