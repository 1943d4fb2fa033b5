"""The best set of interventions for a budget, and the value of information.

That value is how much less a choice would lose if something were known first.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache, partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import interpolate, sparse, special, stats
from threadpoolctl import threadpool_limits

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate._core.workers import parallel_map
from calibrate.decisions.findings import EVERYTHING, Budget, Information
from calibrate.decisions.outcomes import Outcomes, Plan, outcomes, singles
from calibrate.decisions.trust import Trust
from calibrate.forecast.findings import Estimate
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.problem import ALL_SITES
from calibrate.interventions.actions import Action
from calibrate.settings import limits

_MOST_RUNS = 20_000_000
_LEAST_DRAWS = 200
# Losses that differ by less than this part of their size are equal, and so are sums of money.
_EQUAL = 1e-10
# Two knots make a straight line.
_KNOTS = (2, 3, 4, 6, 9, 14)
_DRAWS_FOR_A_KNOT = 10
_RESAMPLES = 200
# The curves are smooth, so they are compared at the means of this many runs of neighbouring draws.
_GROUPS = 200
_ROUND_OFF = 1e-12


@dataclass(frozen=True, eq=False)
class Choice:
    """The set of least expected loss."""

    # Its place among the sets.
    index: int
    # The chance that no set does better. A useless item on offer leaves that as it is.
    p_unbeaten: float
    # Its expected loss above that of the best set in each draw.
    regret: float


def affordable_sets(costs: Sequence[float] | Floats, budget: float) -> list[tuple[int, ...]]:
    """Every set of items within the budget, by size, from the empty set on."""
    most = budget * (1 + _EQUAL)
    items = [item for item, cost in enumerate(costs) if cost <= most]
    every = (each for size in range(len(items) + 1) for each in combinations(items, size))
    return [each for each in every if _cost(each, costs) <= most]


def choose(loss: Floats, sets: Sequence[Sequence[int]], costs: Sequence[float] | Floats) -> Choice:
    """The set of least expected `loss` [draw, set]; among equals the cheapest and smallest."""
    if loss.shape[1:] != (len(sets),) or not loss.size or not np.isfinite(loss).all():
        raise ValueError("the loss needs a finite value for each draw and set")
    least = loss.min(axis=1, keepdims=True)
    slack = _EQUAL * np.abs(least)
    regret = (loss - least).mean(axis=0)
    equals = np.flatnonzero(regret <= regret.min() + slack.mean()).tolist()
    index = min(equals, key=lambda each: (_cost(sets[each], costs), len(sets[each])))
    unbeaten = (loss <= least + slack)[:, index]
    return Choice(index, float(unbeaten.mean()), float(regret[index]))


def _cost(items: Sequence[int], costs: Sequence[float] | Floats) -> float:
    return math.fsum(costs[item] for item in items)


def check_budget(actions: Sequence[Action], budget: float) -> list[float]:
    """The interventions' costs, if each has one and the budget can be spent on them."""
    if not (math.isfinite(budget) and budget >= 0):
        raise InputError(f"budget: {budget:g} is not an amount; give 0 or more")
    for action in actions:
        if action.cost is None:
            raise InputError(
                f'a budget needs costs, and "{action.name}" has none; '
                "list [[interventions]] in the study, each with a cost"
            )
    place = "interventions under a budget"
    limits.require_between(place, len(actions), 1, limits.BUDGET_INTERVENTIONS)
    return [action.cost or 0.0 for action in actions]


def best_sets(forecast: Forecast, budget: float, cost_per_case: float | None = None) -> Budget:
    """`budget.csv`. Every affordable set is run as a whole, because interventions interact."""
    _, plans, found = _under_budget(forecast, budget)
    costs, trust = check_budget(forecast.problem.actions, budget), Trust.of(forecast)
    rows = []
    for index, site in enumerate(found.sites):
        if site == ALL_SITES or site in forecast.problem.finished:
            continue
        loss = _loss(found, index)
        choice = choose(loss, plans, costs)
        gain = Estimate.mean_of(loss[:, 0] - loss[:, choice.index])
        rows += [
            {
                "site": site,
                "intervention": action.name,
                "cost": action.cost,
                "chosen": number in plans[choice.index],
                "budget": budget,
                "gain": gain.value,
                "gain_low": gain.low,
                "gain_high": gain.high,
                "p_best": choice.p_unbeaten,
                "regret": choice.regret,
                "unit": _unit(forecast, found),
            }
            for number, action in enumerate(forecast.problem.actions)
            if not trust.bars(action)
        ]
    table = pd.DataFrame(rows)
    cost_per_case = cost_per_case or forecast.problem.study.settings.objective.cost_per_case
    if cost_per_case and found.cases is not None:
        spent = (table["cost"] * table["chosen"]).groupby(table["site"]).transform("sum")
        table["net_benefit"] = cost_per_case * table["gain"] - spent
    return Budget(
        table,
        budget=budget,
        cost_per_case=cost_per_case,
        sets=len(plans),
        window=forecast.problem.timeline.describe_window(),
    )


def information(forecast: Forecast, budget: float | None) -> Information:
    """`information.csv`: for the choice of one intervention, or of a set within the budget."""
    Trust.of(forecast).require_choice()
    if budget is None:
        joint = forecast.joint
        found = outcomes(joint, _advisable(forecast, singles(joint)), forecast.key)
    else:
        joint, _, found = _under_budget(forecast, budget)
    loss = _loss(found, -1)
    # An option that is never the best changes no choice.
    loss = loss[:, np.unique([loss.mean(axis=0).argmin(), *loss.argmin(axis=1)])]
    everything = perfect_information(loss)
    changes = float((loss.min(axis=1) < loss[:, loss.mean(axis=0).argmin()]).mean())
    uncertain = _uncertain(joint)
    # On matrices this thin, BLAS's threads mostly wait for each other.
    with threadpool_limits(1, "blas"):
        work = partial(partial_information, loss, seed=forecast.seed)
        parts = parallel_map(work, uncertain.values(), remote=False)
        rows = [(name, *astuple(part)) for name, part in zip(uncertain, parts, strict=True)]
    rows.sort(key=lambda row: row[1], reverse=True)
    columns = ["parameter", "value", "low", "high", "chance_of_change"]
    table = pd.DataFrame(
        [(EVERYTHING, everything, np.nan, np.nan, changes), *rows], columns=columns
    )
    table = table.assign(unit=_unit(forecast, found))
    return Information(table, budget=budget)


def _under_budget(forecast: Forecast, budget: float) -> tuple[JointDraws, list[Plan], Outcomes]:
    Trust.of(forecast).require_choice()
    costs = check_budget(forecast.problem.actions, budget)
    plans = _advisable(forecast, affordable_sets(costs, budget))
    joint = forecast.joint
    draws = (
        _MOST_RUNS
        * forecast.posterior.equations.batching.samples
        // 1024
        // (len(plans) * len(joint.sites))
    )
    if draws < len(joint):
        joint = forecast.thinned(max(draws, _LEAST_DRAWS))
    return joint, plans, outcomes(joint, plans, forecast.key)


def _advisable(forecast: Forecast, plans: Sequence[Plan]) -> list[Plan]:
    trust, actions = Trust.of(forecast), forecast.problem.actions
    return [plan for plan in plans if not any(trust.bars(actions[place]) for place in plan)]


def _loss(found: Outcomes, site: int) -> Floats:
    """[draw, plan]."""
    return found.loss[..., site].T


def _unit(forecast: Forecast, found: Outcomes) -> str:
    if found.unit:
        return found.unit
    return "percent" if forecast.problem.in_percent else forecast.problem.goal.output.name


def _uncertain(joint: JointDraws) -> dict[str, Floats]:
    """Each uncertain number. One that differs between sites is taken as their mean."""
    return {
        name: each.mean(axis=1)
        for name, each in joint.values.items()
        if each.ndim == 2 and np.ptp(each) > 0
    }


@dataclass(frozen=True)
class PartialInformation:
    """In the loss's units, with the 90% interval of the error that comes from having few draws."""

    value: float
    low: float
    high: float
    # The chance that knowing the parameter would lead to another choice.
    chance_of_change: float


def perfect_information(loss: Floats) -> float:
    """The expected value of knowing everything, from `loss` [draw, option]."""
    return float(-_beside_the_best(loss).min(axis=1).mean()) + 0.0


def partial_information(loss: Floats, parameter: Floats, seed: int = 0) -> PartialInformation:
    """The expected value of knowing one parameter, by regression on a natural spline of it.

    Taking the least of noisy curves overstates the value. So the spline has only the knots that
    the Bayesian information criterion grants, which is none for an irrelevant parameter, and the
    bootstrap's estimate of the remaining bias is taken off.
    """
    if parameter.shape != loss.shape[:1] or not np.isfinite(parameter).all():
        raise ValueError("the parameter needs one finite value for each draw of the loss")
    ceiling = perfect_information(loss)
    if ceiling == 0 or np.ptp(parameter) == 0:
        return PartialInformation(0.0, 0.0, 0.0, 0.0)
    excess = _beside_the_best(loss)
    basis, relevant = _supported_basis(parameter, excess)
    # An irrelevant parameter needs only a rough upper bound.
    weights = _weights(len(loss), seed)[: 1 + (_RESAMPLES if relevant else _RESAMPLES // 8)]
    gains, chances = _gains(parameter, basis, excess, weights)
    gain, chance, resampled = gains[0], float(chances[0]), gains[1:]
    if not relevant:
        return PartialInformation(0.0, 0.0, min(float(np.quantile(resampled, 0.95)), ceiling), 0.0)
    centre = 2 * gain - resampled.mean()
    ends = centre + np.quantile(resampled, [0.05, 0.95]) - resampled.mean()
    value, low, high = np.clip([centre, *ends], 0, ceiling).tolist()
    return PartialInformation(value, min(low, value), max(high, value), chance)


def _beside_the_best(loss: Floats) -> Floats:
    """Each loss minus that of the option that is best on average, without round-off."""
    if loss.ndim != 2 or not loss.size or not np.isfinite(loss).all():
        raise ValueError("the loss needs a finite value for each draw and option")
    excess = loss - loss[:, [loss.mean(axis=0).argmin()]]
    return np.where(np.abs(excess) > _ROUND_OFF * np.abs(loss).max(axis=1)[:, None], excess, 0.0)


def _supported_basis(parameter: Floats, excess: Floats) -> tuple[Floats, bool]:
    """The richest orthonormal basis that any option needs, and whether any needs more than a mean.

    All options share it, so that the errors of like options cancel.
    """
    count = len(parameter)
    scores = special.ndtri((stats.rankdata(parameter) - 0.5) / count)
    centred = (excess - excess.mean(axis=0))[:, np.ptp(excess, axis=0) > 0]
    total = (centred**2).sum(axis=0)
    bases: list[Floats] = []
    criteria = [np.zeros_like(total)]
    for asked in _KNOTS:
        if bases and asked * _DRAWS_FOR_A_KNOT > count:
            break
        knots = np.unique(np.quantile(scores, np.linspace(0, 1, asked), method="nearest"))
        splines = interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        basis = np.linalg.qr(splines(scores))[0]
        unexplained = np.maximum(1 - ((basis.T @ centred) ** 2).sum(axis=0) / total, _ROUND_OFF)
        bases.append(basis)
        criteria.append(count * np.log(unexplained) + (len(knots) - 1) * np.log(count))
    richest = int(np.argmin(criteria, axis=0).max(initial=0))
    return bases[max(richest - 1, 0)], richest > 0


@lru_cache(maxsize=1)
def _weights(count: int, seed: int) -> Floats:
    """[1 + resample, draw]: equal weights, and then those of a Bayesian bootstrap."""
    drawn = np.random.default_rng(seed).exponential(size=(_RESAMPLES, count))
    weights = np.vstack([np.ones(count), drawn])
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _gains(
    parameter: Floats, basis: Floats, excess: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """For each weighting: what choosing by the fitted curves saves, and how often it differs."""
    count, size = basis.shape
    both = np.hstack([basis, excess])
    moments = np.stack([weights @ (column[:, None] * both) for column in basis.T], axis=1)
    coefficients = np.linalg.solve(moments[..., :size], moments[..., size:])
    groups = np.unique(stats.rankdata(parameter) * _GROUPS // (count + 1), return_inverse=True)[1]
    members = sparse.csr_array((np.ones(count), (groups, np.arange(count))))
    shares = weights @ members.T
    # [weighting, option, group]
    curves = coefficients.mT @ (members @ basis / members.sum(axis=1)[:, None]).T
    usual = np.vecdot(curves, shares[:, None]).argmin(axis=1)
    saved = curves[np.arange(len(curves)), usual] - curves.min(axis=1)
    differs = saved > _ROUND_OFF * np.abs(curves).max()
    return np.vecdot(shares, saved), np.vecdot(shares, differs)
