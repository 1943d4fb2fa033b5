"""The best set of interventions for a budget, and what it would be worth to know more first."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate._core.workers import parallel_map
from calibrate.decisions.findings import Budget, Information
from calibrate.decisions.information import partial_information, perfect_information
from calibrate.decisions.outcomes import Outcomes, Plan, outcomes, singles
from calibrate.decisions.portfolio import affordable_sets, choose
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.problem import ALL_SITES
from calibrate.interventions.actions import Action
from calibrate.settings import limits

EVERYTHING = "(everything)"
_MOST_RUNS = 20_000_000
_LEAST_DRAWS = 200


def check_budget(actions: Sequence[Action], budget: float) -> list[float]:
    """The interventions' costs."""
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
        gain = loss[:, 0] - loss[:, choice.index]
        low, high = np.quantile(gain, [0.05, 0.95])
        rows += [
            {
                "site": site,
                "intervention": action.name,
                "cost": action.cost,
                "chosen": number in plans[choice.index],
                "budget": budget,
                "gain": gain.mean(),
                "gain_low": low,
                "gain_high": high,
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
