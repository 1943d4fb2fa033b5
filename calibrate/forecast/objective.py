"""The objective over the forecast window, and the cases that it stands for."""

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.prior_draws import Draws
from calibrate.inference.problem import is_rate
from calibrate.model import families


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
    level = joint.level(series, outputs)[..., joint.problem.timeline.window]
    return np.einsum("dsp,sp->ds", level, exposure)  # type: ignore[no-any-return]


def objective(joint: JointDraws, output: Floats) -> Floats:
    """[draw, site] from [draw, site, period]. A mean is weighted by the exposure."""
    problem = joint.problem
    if problem.goal.over == "last":
        return output[..., -1]
    inside = output[..., problem.timeline.window]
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
