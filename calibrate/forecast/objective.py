"""The main series with its rate, and the objective over the forecast window with its cases.

Where it is an injury rate, its cases are also weighed by their harm, days lost and cost.
"""

from collections.abc import Sequence

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.plans import Plan, prorated
from calibrate.inference.observed import is_rate
from calibrate.inference.prior_draws import Draws
from calibrate.inference.problem import Problem
from calibrate.interventions.actions import Action, share_name
from calibrate.interventions.catalogue import hazards
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.model.table import YEARS, Axis


def periods_a_year(axis: Axis) -> int:
    """Of an axis with dates."""
    return round(1 / YEARS[str(axis.period)])


def rate_base(problem: Problem, series: Series) -> float:
    """How much of a series' exposure its rate is counted per."""
    return problem.table.rate_base.hours if series.exposure == "hours" else 1.0


def rate_unit(problem: Problem, series: Series) -> str:
    """Such as "per 200,000 hours" or "as a share of checks". Empty where a series has no rate."""
    if series.exposure == "hours" or is_rate(problem.model, series):
        return f"per {problem.table.rate_base.label}"
    if series.exposure is None:
        return ""
    over = "as a share of" if series.family in families.OUT_OF_TRIALS else "per"
    return f"{over} {series.exposure}"


def case_exposure(joint: JointDraws) -> Floats | None:
    """[site, window]: what turns the headline series' level into cases, if it counts any."""
    problem, series = joint.problem, joint.problem.headline
    if series is None:
        return None
    if series.family in families.COUNTS:
        exposure = joint.exposure(series.exposure)
    elif is_rate(problem.model, series) and "hours" in problem.exposures:
        exposure = joint.exposure("hours") / problem.table.rate_base.hours
    else:
        return None
    return np.nan_to_num(exposure[:, problem.timeline.window] * series.factor)


def expected_cases(joint: JointDraws, outputs: Draws) -> Floats | None:
    """[draw, site], without observation noise."""
    exposure, series = case_exposure(joint), joint.problem.headline
    if exposure is None or series is None:
        return None
    level = joint.in_window(joint.level(series, outputs))
    return np.einsum("dsp,sp->ds", level, exposure)  # type: ignore[no-any-return]


def objective(joint: JointDraws, output: Floats, over: str | None = None) -> Floats:
    """[draw, site] from [draw, site, period]. A mean is weighted by the exposure."""
    problem = joint.problem
    if (over or problem.goal.over) == "last":
        return output[..., -1]
    inside = joint.in_window(output)
    weights = case_exposure(joint)
    if weights is None:
        return np.asarray(inside.mean(axis=-1))
    weights = np.where(weights.sum(axis=1, keepdims=True) > 0, weights, 1.0)
    return np.asarray(np.einsum("dsp,sp->ds", inside, weights / weights.sum(axis=1, keepdims=True)))


def site_shares(joint: JointDraws) -> Floats:
    """Each site's weight in the figure for all sites."""
    exposure = case_exposure(joint)
    weights = joint.is_open if exposure is None else exposure.sum(axis=1)
    weights = weights if weights.sum() > 0 else joint.is_open
    return np.asarray(weights / weights.sum())


def harm_shares(problem: Problem) -> Floats:
    """Each site's share of the firm's harm, and then a new site's: that of its hours to come.

    Where there are no hours, the sites at work are taken to be of one size.
    """
    sizes = problem.is_open[:-1].astype(float)
    if "hours" in problem.exposures:
        hours = np.nansum(problem.exposures["hours"][:, problem.timeline.window], axis=1)
        sizes = hours if hours.any() else sizes
    shares: Floats = np.append(sizes, np.median(sizes[sizes > 0])) / sizes.sum()
    return shares


def weights(joint: JointDraws, actions: Sequence[Action]) -> Draws:
    """[draw, site]: how a plan bears on harm, days and cost, beyond what it does to the rate.

    "deaths" and "injuries" are percentages of the firm's harm, and the latter is yet to take the
    rate's relative change. "days" and "cost" multiply the cases, and are 1 where those are like
    the firm's average. One row serves for all draws where no control acts.
    """
    burden, sites = joint.problem.burden, list(joint.sites)
    names, size = list(map(share_name, hazards())), 100 * harm_shares(joint.problem)[sites]
    deaths, injuries = (each[:, sites] for each in burden.harm)
    of_deaths, of_injuries = (
        dict(zip(names, each / each.sum(axis=0), strict=True)) for each in (deaths, injuries)
    )
    controls = [e for e in actions if e.programme and e.programme.hazard and joint.offered(e).any()]
    guards = [each for each in controls if each.guards_life]
    # A control acts on its hazard's share of each objective, in place of its share of the cases.
    of_cases = _left(joint, controls, {})
    found = {
        "deaths": size * deaths.sum(axis=0) * _left(joint, guards, of_deaths),
        "injuries": size * injuries.sum(axis=0) * _left(joint, controls, of_injuries) / of_cases,
    }
    for aim, (by_site, by_hazard) in burden.per_case.items():
        shares = {
            name: np.minimum(joint.values[name] * weight[sites], 1.0)
            for name, weight in zip(names, by_hazard, strict=True)
            if controls and name in joint.values
        }
        found[aim] = by_site[sites] * _left(joint, controls, shares) / of_cases
    return found


def _left(joint: JointDraws, controls: Sequence[Action], shares: Draws) -> Floats:
    """[draw, site]: what the controls of single hazards leave of a total with these shares."""
    problem, sites = joint.problem, len(joint.sites)
    if not controls:
        return np.ones((1, sites))
    periods = len(problem.timeline.axis) - problem.timeline.window.start
    left = np.zeros((len(joint), sites, periods))
    for weight, some in prorated(problem, controls):
        plan = Plan(problem, joint.equations, joint.values | shares, joint.dosed(some, 1.0))
        left += weight * plan.factors(plan.stages({}), periods)[problem.goal.output.name]
    return objective(joint, left)
