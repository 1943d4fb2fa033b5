"""Interventions in order: by total index, by effect, or by effect for the money."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import tell
from calibrate.decisions import notice
from calibrate.decisions.findings import DUTY, NOTHING, Duties, LeverIndex, Ranking
from calibrate.decisions.outcomes import Outcomes, SiteGains, outcomes, singles
from calibrate.decisions.part_way import with_part_ways
from calibrate.decisions.prices import costs_alone
from calibrate.decisions.trust import Trust
from calibrate.forecast.findings import Estimate
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import harm_shares
from calibrate.forecast.running import failed_rows
from calibrate.inference.problem import ALL_SITES, Problem
from calibrate.interventions import catalogue
from calibrate.interventions.actions import Action, to_safe_end
from calibrate.sensitivity.findings import Indices
from calibrate.sensitivity.fitted import InterventionExperiment
from calibrate.sensitivity.screening import morris_effects
from calibrate.sensitivity.sobol import sobol_indices
from calibrate.settings.study import AIMS

ORDERS = ("index", "effect", "value")
_PAYING = ("net_benefit", "p_pays", "break_even_reduction", "cost_per_case_avoided")


def rank(
    forecast: Forecast,
    by: str,
    cost_per_case: float | None,
    earlier: Indices | None = None,
) -> tuple[Ranking, Indices]:
    """The ranking, and the indices that it rests on. `earlier` gives their samples and seeds."""
    if by not in ORDERS:
        raise unknown("order", by, ORDERS, "by")
    if by == "value" and all(action.cost is None for action in forecast.problem.actions):
        raise InputError("ranking by value needs costs; give each of [[interventions]] a cost")
    if cost_per_case is None:
        cost_per_case = forecast.problem.study.settings.objective.cost_per_case
    elif not (math.isfinite(cost_per_case) and cost_per_case > 0):
        raise InputError(f"cost per case: {cost_per_case:g} is not an amount; give more than 0")
    by = _order(forecast.problem, by)
    experiment = InterventionExperiment(forecast.joint, forecast.key)

    def asked(method: str) -> tuple[int | None, int]:
        design = earlier.designs.get(method) if earlier else None
        same = design and design.varied == experiment.varied
        return (design.samples, design.seed) if design and same else (None, forecast.seed)

    sobol = sobol_indices(experiment, *asked("sobol"))
    morris = morris_effects(experiment, *asked("morris"))
    overall = {each.site: place for place, each in enumerate(experiment.columns) if not each.time}
    sites = (*forecast.joint.site_names, ALL_SITES)
    columns = {site: overall.get(site, experiment.focus) for site in sites}
    totals = {site: sobol.resampled["ST"][:, :-1, column] for site, column in columns.items()}
    ranking = _ranking(forecast, forecast.problem.actions, by, cost_per_case, totals)
    mu_stars = {site: morris.mu_star[:, column] for site, column in columns.items()}
    _add_columns(ranking.table, forecast, by, totals, mu_stars)
    trust = Trust.of(forecast)
    ranking = replace(ranking, table=trust.applied_to(ranking.table))
    if len(ranking.leaders) > 1 and not (trust.fault or ranking.is_weighed):
        ranking = replace(ranking, levers=_lever_indices(forecast))
    tell(*ranking.caveats(forecast.problem))
    return ranking, sobol.indices().updated(morris.indices())


def rank_additions(forecast: Forecast, offered: Sequence[Action], site: str) -> Ranking:
    """What each would add at a site to the forecast's own interventions. It needs no indices."""
    ranking = _ranking(forecast, offered, plain_order(offered), None, {}, only=site)
    return replace(ranking, table=Trust.of(forecast).applied_to(ranking.table))


def plain_order(offered: Sequence[Action]) -> str:
    """By value where all that can be ranked has a cost, and otherwise by effect."""
    costs = [each.cost for each in offered if not each.duty]
    return "value" if costs and None not in costs else "effect"


def duties(problem: Problem) -> Duties:
    """Every legal duty in the catalogue, whether or not the study offers it."""
    sizes = harm_shares(problem)[:-1]
    shares = np.sum(problem.burden.harm, axis=0)[:, : len(sizes)] @ sizes
    of_harm = dict(zip(catalogue.hazards(), shares, strict=True))
    rows = [
        (each.name, each.label, each.duty, each.action, each.hazard, of_harm[str(each.hazard)])
        for each in catalogue.duties()
    ]
    columns = ["intervention", "label", "duty", "action", "hazard", "share_of_harm"]
    return Duties(pd.DataFrame(rows, columns=columns))


def _order(problem: Problem, by: str) -> str:
    """The indices are those of the model's own output, so they give no order by harm."""
    return "effect" if by == "index" and problem.goal.is_weighed else by


def _lever_indices(forecast: Forecast) -> tuple[LeverIndex, ...]:
    """Programmes of like size tie, where the levers that they move may differ widely."""
    levers = forecast.problem.whole_ranges
    if len(levers) < 2:
        return ()
    joint = forecast.joint.with_actions(levers)
    experiment = InterventionExperiment(joint, f"levers overall {forecast.key}", over_time=False)
    table = sobol_indices(experiment, None, forecast.seed, second_order=False).indices().table
    rows = table[table["index"] == "ST"].dropna(subset="value").set_index("factor")
    found = [
        LeverIndex(each.label, Estimate(*rows.loc[each.name, ["value", "low", "high"]]))
        for each in levers
        if each.name in rows.index
    ]
    return tuple(sorted(found, key=lambda each: -each.total.value))


def _ranking(
    forecast: Forecast,
    offered: Sequence[Action],
    by: str,
    cost_per_case: float | None,
    totals: Mapping[str, Floats],
    only: str | None = None,
) -> Ranking:
    """`totals` are each site's total indices as [1 + resample, offer], for an order by index."""
    problem, joint = forecast.problem, forecast.joint
    places = {each.name: place for place, each in enumerate(problem.actions)}
    applied = tuple(places[each.name] for each in forecast.actions)
    plans = [applied, *((*applied, places[each.name]) for each in offered)]
    found = outcomes(joint, plans, forecast.key)
    if cost_per_case is not None and found.cases is None:
        raise InputError("a cost per case needs an objective that counts cases; leave it out")
    prices = costs_alone(joint, offered)
    choices, rows = Trust.of(forecast).choices(offered), []
    for index, name in enumerate(found.sites):
        if name in problem.finished or only not in (None, name):
            continue
        costs = np.append(0.0, prices[index])
        site = SiteGains.of(found, index, costs, totals[name] if by == "index" else None)
        ranks, p_best = site.ranks(by, choices), site.chances_of_best(by, choices)
        objective = found.objective[..., index]
        change = -site.gain if found.goal.is_weighed else objective - objective[0]
        in_cases = SiteGains.of(found.aiming_at("cases"), index)
        other_places = _places_by_aim(found, index, costs, by, choices)
        for option in dict.fromkeys([*ranks, *range(1, len(plans))]):
            action = offered[option - 1] if option else None
            rows.append(
                {
                    "site": name,
                    "rank": ranks.get(option, np.nan),
                    "intervention": action.name if action else NOTHING,
                    "output": found.goal.aim if found.goal.is_weighed else found.goal.output.name,
                    **_interval("effect", change[option]),
                    "p_improves": (site.gain[option] > 0).mean(),
                    "p_best": p_best.get(option, np.nan),
                    "cost": costs[option],
                    "verdict": DUTY if action and action.duty else site.verdict(option),
                    "effect_percent": -found.sign * site.percent(option),
                    **({"cases_percent": -in_cases.percent(option)} if found.goal.aim else {}),
                    **_worth(found, index, option, site, cost_per_case),
                    "label": action.label if action else "Do nothing",
                    "basis": action.basis if action else "",
                    "evidence": action.programme.strength if action and action.programme else "",
                    "expected_to_help": site.is_expected_to_help(option),
                    **{name: each.get(option, np.nan) for name, each in other_places.items()},
                }
            )
    window = problem.timeline.describe_window()
    table = with_part_ways(_with_guards(pd.DataFrame(rows), offered), forecast, offered)
    in_percent = problem.in_percent or problem.goal.is_weighed
    return Ranking(table, by, window, cost_per_case, in_percent, aim=problem.goal.aim)


def _places_by_aim(
    found: Outcomes, site: int, costs: Floats, by: str, among: Sequence[int]
) -> dict[str, dict[int, int]]:
    """By column, each option's place under one objective. Ties are broken by the mean."""
    by, places = "effect" if by == "index" else by, {}
    for aim in AIMS if found.goal.aim else ():
        ranks = SiteGains.of(found.aiming_at(aim), site, costs).ranks(by, among)
        places[f"place_by_{aim}"] = {option: place for place, option in enumerate(ranks, 1)}
    return places


def _with_guards(table: pd.DataFrame, offered: Sequence[Action]) -> pd.DataFrame:
    """Savings leave deaths out, so they cannot tell whether guarding against them pays."""
    guards = {each.name: each.duty for each in offered if each.guards_life}
    if not guards:
        return table
    is_guard = table["intervention"].isin(list(guards))
    blank = {name: table[name].mask(is_guard) for name in table if name.startswith(_PAYING)}
    duty = table["intervention"].map(guards).fillna("")
    return table.assign(**blank, guards_life=is_guard, duty=duty)


def _add_columns(
    table: pd.DataFrame,
    forecast: Forecast,
    by: str,
    totals: Mapping[str, Floats],
    mu_stars: Mapping[str, Floats],
) -> None:
    """Completes `ranking.csv` with each option's indices, its ceiling and its prior rank."""
    actions, ceilings = forecast.problem.actions, _ceilings(forecast.joint, forecast.key)
    prior_ranks, prior_p_best = _before_the_data(forecast, by)
    options = table["intervention"].map([NOTHING, *(each.name for each in actions)].index)
    cells = list(zip(table["site"], options, strict=True))
    total_index = [totals[site][0, option - 1] if option else 0.0 for site, option in cells]
    mu_star = [mu_stars[site][option - 1] if option else 0.0 for site, option in cells]
    table.insert(table.columns.get_loc("effect"), "total_index", total_index)
    table.insert(table.columns.get_loc("effect"), "mu_star", mu_star)
    prior_rank = options.map(prior_ranks).astype("Int64")
    table.insert(table.columns.get_loc("cost"), "prior_rank", prior_rank)
    table["ceiling_percent"] = [ceilings.get(cell, np.nan) for cell in cells]
    table["prior_p_best"] = options.map(prior_p_best).astype(float)
    table["under"] = "posterior"


def _interval(name: str, draws: Floats) -> dict[str, float]:
    expected = Estimate.mean_of(draws)
    return {name: expected.value, f"{name}_low": expected.low, f"{name}_high": expected.high}


def _worth(
    found: Outcomes, index: int, option: int, site: SiteGains, cost_per_case: float | None
) -> dict[str, Any]:
    cost = site.costs[option]
    columns: dict[str, Any] = {}
    if found.cases is not None:
        baseline = found.cases[0, :, index]
        avoided = baseline - found.cases[option, :, index]
        columns |= _interval("cases_avoided", avoided)
        costed = found.costed_cases[..., index]
        moved = np.abs(avoided).mean()
        relative = np.abs(costed[0] - costed[option]).mean() / moved if moved else 1.0
        if found.goal.aim:
            columns["relative_cost"] = relative
        if cost_per_case is not None:
            at_stake, saved = cost_per_case * costed[0].mean(), cost_per_case * relative * avoided
            columns["break_even_reduction"] = cost / at_stake if at_stake else np.nan
            columns["p_pays"] = (saved > cost).mean() if cost >= 0 else np.nan
            columns |= _interval("net_benefit", saved - cost)
        if np.isfinite(site.costs[1:]).any():
            columns["cost_per_case_avoided"] = (
                cost / avoided.mean() if avoided.mean() > 0 else np.nan
            )
    if np.isfinite(site.costs[1:]).any():
        columns |= _interval("value", site.gain[option] / (cost if cost > 0 else np.nan))
    return columns


def _ceilings(joint: JointDraws, key: str) -> dict[tuple[str, int], float]:
    """By site and option: the percentage change if its lever went over its whole range."""
    levered = {
        option: to_safe_end(each.lever, each.start)
        for option, each in enumerate(joint.problem.actions, 1)
        if each.lever
    }
    wholes = tuple(dict.fromkeys(levered.values()))
    if not wholes:
        return {}
    joint = joint.with_actions(wholes)
    found, ceilings = outcomes(joint, singles(joint), f"ceilings {key}"), {}
    for index, name in enumerate(found.sites):
        site = SiteGains.of(found, index)
        for option, whole in levered.items():
            ceilings[name, option] = -found.sign * site.percent(1 + wholes.index(whole))
    return ceilings


def ranks_on(joint: JointDraws, key: str, among: Sequence[int], seed: int) -> dict[int, int]:
    """These options' ranks by index over all the sites, on other draws than the posterior's."""
    by = _order(joint.problem, "index")
    return _gains_on(joint, key, by, seed).ranks(by, among)


def _gains_on(
    joint: JointDraws, key: str, by: str, seed: int, *, relative: bool = False
) -> SiteGains:
    totals = None
    if by == "index":
        experiment = InterventionExperiment(joint, key, over_time=False)
        indices = sobol_indices(experiment, None, seed, second_order=False)
        totals = indices.resampled["ST"][:, :-1, 0]
    found = outcomes(joint, singles(joint), key)
    if relative:
        weighed = {aim: each / each[0] for aim, each in found.weighed.items()}
        objective = found.objective / found.objective[0]
        found = replace(found, objective=objective, cases=None, weighed=weighed)
    return SiteGains.of(found, -1, totals=totals)


def _before_the_data(forecast: Forecast, by: str) -> tuple[dict[int, int], dict[int, float]]:
    """Each option's rank and chance of being best under the prior, which all sites share."""
    problem, goal = forecast.problem, forecast.problem.goal.output.name
    if not (choices := Trust.of(forecast).choices(problem.actions)):
        return {}, {}
    everywhere = tuple(replace(each, not_at=frozenset()) for each in problem.actions)
    joint = forecast.prior.at_site(forecast.prior.sites[-1]).with_actions(everywhere)
    failed = failed_rows(joint.outputs([goal], problem.actions, 0.0, strict=False))
    if failed.any():
        tell(notice("prior_draws_left_out", failed=int(failed.sum()), draws=len(failed)))
    if failed.all():
        return {}, {}
    joint = joint.take(~failed)
    # Prior injury rates span orders of magnitude, so a few draws would decide any mean in cases.
    relative = goal == problem.model.injury_rate
    try:
        gains = _gains_on(joint, f"prior {forecast.key}", by, forecast.seed, relative=relative)
        gains = replace(gains, costs=np.append(0.0, costs_alone(joint, everywhere)[0]))
    except InputError as error:
        tell(notice("no_prior_ranks", fault=error.fault))
        return {}, {}
    return gains.ranks(by, choices), gains.chances_of_best(by, choices)
