"""The best set of interventions for a budget, and what it would be worth to know more first."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate._core.workers import parallel_map
from calibrate.decisions.findings import EVERYTHING, Budget, Information
from calibrate.decisions.information import partial_information, perfect_information
from calibrate.decisions.outcomes import Outcomes, Plan, outcomes, singles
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
    if not budget >= 0:
        raise InputError(f"budget: {budget:g} cannot be spent; give 0 or more")
    for cost in costs:
        if not 0 <= cost < math.inf:
            raise InputError(f"cost: {cost:g} is not an amount of money; give 0 or more")
    most = budget * (1 + _EQUAL)
    items = [item for item, cost in enumerate(costs) if cost <= most]
    if len(items) > limits.BUDGET_INTERVENTIONS:
        raise InputError(
            f"budget: {len(items)} interventions are affordable, too many to try in every "
            f"combination; keep at most {limits.BUDGET_INTERVENTIONS}"
        )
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
    costs = check_budget(forecast.problem.actions, budget)
    _, plans, found = _under_budget(forecast, budget)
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
    if budget is None:
        joint = forecast.joint
        found = outcomes(joint, singles(joint), forecast.key)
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
    plans = affordable_sets(check_budget(forecast.problem.actions, budget), budget)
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


def _loss(found: Outcomes, site: int) -> Floats:
    """[draw, plan], in cases where the objective counts any."""
    value = found.objective if found.cases is None else found.cases
    return np.asarray(found.sign * value[..., site].T)


def _unit(forecast: Forecast, found: Outcomes) -> str:
    if found.cases is not None:
        return "cases"
    return "percent" if forecast.problem.in_percent else forecast.problem.goal.output.name


def _uncertain(joint: JointDraws) -> dict[str, Floats]:
    """Each uncertain number. One that differs between sites is taken as their mean."""
    return {
        name: each.mean(axis=1)
        for name, each in joint.values.items()
        if each.ndim == 2 and np.ptp(each) > 0
    }
