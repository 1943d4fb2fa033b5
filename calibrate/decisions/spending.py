"""The best plan for a budget: which interventions to buy at which sites, and what it gains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError
from calibrate.decisions.allocation import EQUAL, Allocation
from calibrate.decisions.findings import Budget
from calibrate.decisions.outcomes import Outcomes, Plan, outcomes
from calibrate.decisions.prices import Prices
from calibrate.decisions.trust import Trust
from calibrate.forecast.findings import Estimate
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import site_shares
from calibrate.inference.problem import Problem
from calibrate.settings import limits

# For one site and for many: the most sets × sites that are all run, and the most runs to choose on.
_ONE_SITE, _MANY_SITES = (2**14, 20_000_000), (2**12, 2_000_000)
_LEAST_DRAWS = 200


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs the model under purchases [purchase, site, intervention], on one set of joint draws."""

    joint: JointDraws
    key: str
    offered: Booleans

    def outcomes(self, purchases: Booleans | Sequence[Booleans]) -> Outcomes:
        """To buy nothing comes first, and then the purchases."""
        return outcomes(self.joint, [(), *map(self._plan, purchases)], self.key)

    def losses(self, purchases: Booleans) -> Floats:
        """[purchase, draw, site], weighted so that the sites' losses add up to the firm's."""
        found = self.outcomes(purchases)
        loss = found.loss[1:, :, : len(self.offered)]
        if found.unit or len(self.offered) == 1:
            return loss
        # A new site buys only for itself, so any weight will do.
        return np.asarray(loss * np.append(site_shares(self.joint.known_sites()), 1.0))

    def expected(self, purchases: Booleans) -> Floats:
        return np.asarray(self.losses(purchases).mean(axis=1))

    def _plan(self, bought: Booleans) -> Plan:
        anywhere = bought.any(axis=0)
        # The same set everywhere is quicker to run, and may have been run for the ranking.
        if (bought == anywhere & self.offered).all():
            return tuple(np.flatnonzero(anywhere).tolist())
        return tuple(tuple(np.flatnonzero(each).tolist()) for each in bought)


@dataclass(frozen=True, eq=False)
class Purchase:
    """What is bought [site, intervention], with the draws that it was chosen on."""

    bought: Booleans
    allocation: Allocation
    runs: Runs
    # None where there were too many, and a shortlist was run.
    every_set: Booleans | None


def check_budget(problem: Problem, budget: float | None, site_budget: float | None) -> None:
    """Raises InputError unless the budgets can be spent on the problem's interventions."""
    for name, given in (("budget", budget), ("site budget", site_budget)):
        if given is not None and not (math.isfinite(given) and given >= 0):
            raise InputError(f"{name}: {given:g} is not an amount; give 0 or more")
    if budget is None and site_budget is None:
        raise InputError("give a budget for the firm, or a site budget for each site")
    for action in problem.actions:
        if action.cost is None and not action.duty:
            raise InputError(
                f'a budget needs costs, and "{action.name}" has none; '
                "list [[interventions]] in the study, each with a cost"
            )
        if action.firm_cost and budget is None and problem.table.pooled and not action.duty:
            raise InputError(
                f'"{action.label}" has a price for the firm, which no site pays; '
                "give a budget for the firm too"
            )
    place = "interventions under a budget"
    limits.require_between(place, len(problem.actions), 1, limits.BUDGET_INTERVENTIONS)


@lru_cache(maxsize=1)
def purchase(forecast: Forecast, budget: float | None, site_budget: float | None) -> Purchase:
    """The purchase of least expected loss. The value of information asks for the same one next."""
    problem, joint, trust = forecast.problem, forecast.joint, Trust.of(forecast)
    trust.require_choice()
    check_budget(problem, budget, site_budget)
    prices = Prices.of(joint, problem.actions)
    barred = _outside(joint, budget)[:, None] | [trust.bars(each) for each in problem.actions]
    prices = replace(prices, at_site=np.where(barred, np.nan, prices.at_site))
    allocation = Allocation(prices, *(np.inf if b is None else b for b in (budget, site_budget)))

    most_sets, most_runs = _MANY_SITES if problem.table.pooled else _ONE_SITE
    every_set = allocation.every_set(most_sets // len(joint.sites))
    plans = 2 * (len(trust.actions) + allocation.shortlisted)
    if every_set is not None:
        plans = len(every_set)
    speed = forecast.posterior.equations.batching.samples
    if (draws := most_runs * speed // 1024 // (plans * len(joint.sites))) < len(joint):
        joint = forecast.thinned(max(draws, _LEAST_DRAWS))
    runs = Runs(joint, forecast.key, prices.offered)
    if every_set is None:
        bought = allocation.searched(runs.expected)
    else:
        bought = allocation.best_of(every_set, runs.expected(every_set))
    return Purchase(bought, allocation, runs, every_set)


def _outside(joint: JointDraws, budget: float | None) -> Booleans:
    """[site]: those that have finished, and a new one where the money is the firm's."""
    is_new = np.array(joint.sites) == len(joint.problem.table.sites)
    return np.asarray(~joint.is_open | (is_new & (budget is not None)))


def best_sets(
    forecast: Forecast,
    budget: float | None,
    cost_per_case: float | None = None,
    site_budget: float | None = None,
) -> Budget:
    """`budget.csv`. The plan is scored on all the joint draws, whatever it was chosen on."""
    problem, joint, trust = forecast.problem, forecast.joint, Trust.of(forecast)
    chosen = purchase(forecast, budget, site_budget)
    bought, prices = chosen.bought, chosen.allocation.prices
    costs = prices.shared_by(np.where(bought.any(axis=0), bought, prices.offered))
    # A guard against a hazard that kills is never weighed against what it saves.
    guards = bought & [each.guards_life for each in problem.actions]
    found = Runs(joint, forecast.key, prices.offered).outcomes([guards, bought])
    gain, unit = found.loss[0] - found.loss[2], unit_of(found, problem)
    gain = np.where(np.abs(gain) > EQUAL * np.abs(found.loss[0]), gain, 0.0)
    price = cost_per_case or problem.study.settings.objective.cost_per_case
    costed = None if found.cases is None else found.costed_cases[1] - found.costed_cases[2]
    # Only where the sites do not compete for the money has each a best set of its own.
    compared = chosen.every_set is not None and not (problem.table.pooled and budget is not None)
    p_best, regret = _against_every_set(chosen) if compared else np.full((2, len(bought)), np.nan)
    if problem.goal.is_weighed:
        percent, unit = 100 / found.loss[0, :, -1].mean(), f"percent of {problem.goal.aim}"
        gain, regret = percent * gain, percent * regret
    limits_given = {"budget": budget, "site_budget": site_budget}
    rows = []
    for site in np.flatnonzero(~_outside(joint, budget)):
        expected = Estimate.mean_of(gain[:, site])
        of_set = {name: each for name, each in limits_given.items() if each is not None} | {
            "gain": expected.value,
            "gain_low": expected.low,
            "gain_high": expected.high,
            "p_harm": (gain[:, site] < 0).mean(),
            "p_best": p_best[site],
            "regret": regret[site],
            "unit": unit,
        }
        if price and costed is not None:
            spent = costs[site, bought[site] & ~guards[site]].sum()
            of_set["net_benefit"] = price * costed[:, site].mean() - spent
        rows += [
            {
                "site": found.sites[site],
                "intervention": action.name,
                "cost": costs[site, place],
                "chosen": bought[site, place],
                **of_set,
            }
            for place, action in enumerate(problem.actions)
            if not trust.bars(action)
        ]
    own = len(problem.table.sites)
    return Budget(
        pd.DataFrame(rows),
        budget=budget,
        site_budget=site_budget,
        cost_per_case=price,
        sets=0 if chosen.every_set is None else len(chosen.every_set),
        window=problem.timeline.describe_window(),
        gain=Estimate.mean_of(gain[:, -1]),
        aim=problem.goal.aim if problem.goal.is_weighed else "",
        p_harm=float((gain[:, -1] < 0).mean()),
        costed_cases=None if costed is None else Estimate.mean_of(costed[:, -1]),
        guards_cost=float(costs[:own][guards[:own]].sum()) if guards[:own].any() else None,
    )


def _against_every_set(chosen: Purchase) -> tuple[Floats, Floats]:
    """[site]: the chance that no affordable set does better, and the expected gap to the best."""
    sets, allocation = chosen.every_set, chosen.allocation
    assert sets is not None
    loss = chosen.runs.outcomes([chosen.bought, *sets]).loss[1:, :, : len(chosen.bought)]
    cost = np.where(sets, allocation.prices.at_site, 0.0).sum(axis=2)
    least = np.where(cost[:, None] <= allocation.most_at_a_site, loss[1:], np.inf).min(axis=0)
    return (loss[0] <= least + EQUAL * np.abs(least)).mean(axis=0), (loss[0] - least).mean(axis=0)


def unit_of(found: Outcomes, problem: Problem) -> str:
    """That of the loss."""
    return found.unit or ("percent" if problem.in_percent else problem.goal.output.name)
