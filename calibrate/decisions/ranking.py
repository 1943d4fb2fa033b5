"""Interventions in order: by total index, by effect, or by effect for the money."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import log
from calibrate.decisions.findings import Ranking
from calibrate.decisions.order import SiteGains
from calibrate.decisions.outcomes import Outcomes, chance_of_least, outcomes, singles
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.plausibility import beyond_evidence
from calibrate.forecast.running import failed_rows
from calibrate.inference.problem import ALL_SITES
from calibrate.interventions.actions import Action, to_safe_end
from calibrate.sensitivity.analysis import describe
from calibrate.sensitivity.experiment import FitExperiment
from calibrate.sensitivity.findings import Indices, indices_of
from calibrate.sensitivity.morris_effects import MorrisEffects, morris_effects
from calibrate.sensitivity.sobol_indices import SobolIndices, sobol_indices

ORDERS = ("index", "effect", "value")
NOTHING = "(do nothing)"


def rank(
    forecast: Forecast,
    by: str,
    cost_per_case: float | None,
    earlier: Indices | None = None,
) -> tuple[Ranking, Indices]:
    """The ranking, and the indices that it rests on. `earlier` gives their samples and seeds."""
    _check_order(forecast, by)
    if cost_per_case is None:
        cost_per_case = forecast.problem.study.settings.objective.cost_per_case
    elif not (math.isfinite(cost_per_case) and cost_per_case > 0):
        raise InputError(f"cost per case: {cost_per_case:g} is not an amount; give more than 0")
    experiment = FitExperiment(forecast.joint, forecast.key)
    asked = {
        method: vars(earlier.designs[method]) if earlier and method in earlier.designs else {}
        for method in ("sobol", "morris")
    }
    seeds = {method: each.get("seed", forecast.seed) for method, each in asked.items()}
    sobol = sobol_indices(experiment, asked["sobol"].get("samples"), seeds["sobol"])
    morris = morris_effects(experiment, asked["morris"].get("samples"), seeds["morris"])
    tables = {"sobol": sobol.table(), "morris": morris.table()}
    for method, table in tables.items():
        table.attrs |= describe(experiment) | {"seed": seeds[method], "on": "fit"}
    table = _table(forecast, by, sobol, morris, cost_per_case)
    for warning in beyond_evidence(forecast.problem, table.table):
        log.warning("%s", warning)
    return table, indices_of(tables["sobol"]).updated(indices_of(tables["morris"]))


def _check_order(forecast: Forecast, by: str) -> None:
    if by not in ORDERS:
        raise unknown("order", by, ORDERS, "by")
    if by == "value" and all(action.cost is None for action in forecast.problem.actions):
        raise InputError("ranking by value needs costs; give each of [[interventions]] a cost")


def _table(
    forecast: Forecast,
    by: str,
    sobol: SobolIndices,
    morris: MorrisEffects,
    cost_per_case: float | None,
) -> Ranking:
    """`ranking.csv`."""
    experiment = sobol.experiment
    assert isinstance(experiment, FitExperiment)
    joint, actions = experiment.joint, forecast.problem.actions
    found = outcomes(joint, singles(joint), experiment.key)
    if cost_per_case is not None and found.cases is None:
        raise InputError("a cost per case needs an objective that counts cases; leave it out")
    costs, (prior_ranks, prior_p_best) = _costs(actions), _before_the_data(forecast, by)
    ceilings = _ceilings(joint, experiment.key)
    columns = {each.site: number for number, each in enumerate(experiment.columns) if not each.time}
    # A site with no work in the window buys nothing.
    working = np.count_nonzero(experiment.shares)
    rows = []
    for index, name in enumerate(found.sites):
        if name in forecast.problem.finished:
            continue
        column = columns.get(name, experiment.focus)
        totals = sobol.resampled["ST"][:, :-1, column]
        site_costs = costs * (working if name == ALL_SITES else 1)
        site = SiteGains.of(found, index, site_costs, totals if by == "index" else None)
        p_best = chance_of_least(-site.scores(by))
        for option, rank in site.ranks(by).items():
            action = actions[option - 1] if option else None
            rows.append(
                {
                    "site": name,
                    "rank": rank,
                    "intervention": action.name if action else NOTHING,
                    "output": experiment.output,
                    "total_index": totals[0, option - 1] if option else 0.0,
                    "mu_star": morris.mu_star[option - 1, column] if option else 0.0,
                    **_interval(
                        "effect", np.diff(found.objective[[0, option], :, index], axis=0)[0]
                    ),
                    "p_improves": site.chance_improves(option),
                    "p_best": p_best[option],
                    "prior_rank": prior_ranks.get(option),
                    "cost": site_costs[option],
                    "verdict": site.verdict(option),
                    "effect_percent": -found.sign * site.percent(option),
                    **_worth(found, index, option, site, cost_per_case),
                    "label": action.label if action else "Do nothing",
                    "basis": action.basis if action else "",
                    "evidence": action.programme.strength if action and action.programme else "",
                    "ceiling_percent": ceilings[action.name][index]
                    if action and action.lever
                    else np.nan,
                    "prior_p_best": prior_p_best.get(option, np.nan),
                }
            )
    table = pd.DataFrame(rows).astype({"prior_rank": "Int64"})
    return Ranking(
        table,
        by=by,
        window=forecast.problem.timeline.describe_window(),
        cost_per_case=cost_per_case,
        in_percent=forecast.problem.in_percent,
    )


def _interval(name: str, draws: Floats) -> dict[str, float]:
    low, high = np.quantile(draws, [0.05, 0.95])
    return {name: draws.mean(), f"{name}_low": low, f"{name}_high": high}


def _worth(
    found: Outcomes, index: int, option: int, site: SiteGains, cost_per_case: float | None
) -> dict[str, Any]:
    cost = site.costs[option]
    columns: dict[str, Any] = {}
    if found.cases is not None:
        baseline = found.cases[0, :, index]
        avoided = baseline - found.cases[option, :, index]
        columns |= _interval("cases_avoided", avoided)
        if cost_per_case is not None:
            at_stake = cost_per_case * baseline.mean()
            columns["break_even_reduction"] = cost / at_stake if at_stake else np.nan
            columns["p_pays"] = (cost_per_case * avoided > cost).mean() if cost >= 0 else np.nan
            columns |= _interval("net_benefit", cost_per_case * avoided - cost)
        if np.isfinite(site.costs[1:]).any():
            columns["cost_per_case_avoided"] = (
                cost / avoided.mean() if avoided.mean() > 0 else np.nan
            )
    if np.isfinite(site.costs[1:]).any():
        columns |= _interval("value", site.gain[option] / (cost if cost > 0 else np.nan))
    return columns


def _ceilings(joint: JointDraws, key: str) -> dict[str, list[float]]:
    """By intervention and site: the percentage change if its lever went over its whole range."""
    levered = [
        (each.name, to_safe_end(each.lever, each.start))
        for each in joint.problem.actions
        if each.lever
    ]
    wholes = tuple(dict.fromkeys(whole for _, whole in levered))
    if not wholes:
        return {}
    joint = joint.with_actions(wholes)
    found = outcomes(joint, singles(joint), f"ceilings {key}")
    sites = [SiteGains.of(found, site, _costs(wholes), None) for site in range(len(found.sites))]
    return {
        name: [-found.sign * site.percent(1 + wholes.index(whole)) for site in sites]
        for name, whole in levered
    }


def _costs(actions: Sequence[Action]) -> Floats:
    return np.array([0.0, *(np.nan if each.cost is None else each.cost for each in actions)])


def ranks_on(joint: JointDraws, key: str, by: str, seed: int) -> dict[int, int]:
    """Each option's rank over all the sites, on other draws than the posterior's."""
    return _gains_on(joint, key, by, seed).ranks(by)


def _gains_on(
    joint: JointDraws, key: str, by: str, seed: int, *, relative: bool = False
) -> SiteGains:
    totals = None
    if by == "index":
        experiment = FitExperiment(joint, key, over_time=False)
        indices = sobol_indices(experiment, None, seed, second_order=False)
        totals = indices.resampled["ST"][:, :-1, 0]
    found = outcomes(joint, singles(joint), key)
    if relative:
        found = replace(found, objective=found.objective / found.objective[0], cases=None)
    return SiteGains.of(found, -1, _costs(joint.problem.actions), totals)


def _before_the_data(forecast: Forecast, by: str) -> tuple[dict[int, int], dict[int, float]]:
    """Each option's rank and chance of being best under the prior, which all sites share."""
    prior = forecast.prior
    joint = _that_run(prior.at_site(prior.sites[-1]), forecast.problem.actions)
    if joint is None:
        return {}, {}
    # Prior injury rates span orders of magnitude, so a few draws would decide any mean in cases.
    relative = forecast.problem.goal.output.name == forecast.problem.model.injury_rate
    try:
        gains = _gains_on(joint, f"prior {forecast.key}", by, forecast.seed, relative=relative)
    except InputError as error:
        log.warning("There are no ranks under the prior: %s", error)
        return {}, {}
    return gains.ranks(by), dict(enumerate(chance_of_least(-gains.scores(by))))


def _that_run(joint: JointDraws, actions: Sequence[Action]) -> JointDraws | None:
    name = joint.problem.goal.output.name
    failed = failed_rows(joint.outputs([name], actions, 0.0, strict=False))
    if failed.any():
        log.warning(
            "The model fails on %d of %d prior draws; the ranks under the prior leave those out.",
            failed.sum(),
            len(failed),
        )
    return None if failed.all() else joint.take(~failed)
