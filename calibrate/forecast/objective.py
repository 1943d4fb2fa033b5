"""The objective over the forecast window, and the cases that it stands for."""

import numpy as np

from calibrate import families
from calibrate.arrays import Floats
from calibrate.forecast.worlds import Worlds
from calibrate.inference.prior_draws import Draws
from calibrate.problem import is_rate


def case_exposure(worlds: Worlds) -> Floats | None:
    """[site, window]: what turns the headline series' level into cases, if it counts any."""
    problem, series = worlds.problem, worlds.problem.headline
    if series is None:
        return None
    if series.family in families.COUNTS:
        exposure = worlds.exposure(series.exposure)
    elif is_rate(problem.model, series) and "hours" in problem.exposures:
        exposure = worlds.exposure("hours") / problem.table.rate_base.hours
    else:
        return None
    return np.nan_to_num(exposure[:, problem.timeline.window] * series.factor)


def expected_cases(worlds: Worlds, outputs: Draws) -> Floats | None:
    """[draw, site], without observation noise."""
    exposure, series = case_exposure(worlds), worlds.problem.headline
    if exposure is None or series is None:
        return None
    level = worlds.level(series, outputs)[..., worlds.problem.timeline.window]
    return np.einsum("dsp,sp->ds", level, exposure)  # type: ignore[no-any-return]


def objective(worlds: Worlds, output: Floats) -> Floats:
    """[draw, site] from [draw, site, period]. A mean is weighted by the exposure."""
    problem = worlds.problem
    if problem.goal.over == "last":
        return output[..., -1]
    inside = output[..., problem.timeline.window]
    weights = case_exposure(worlds)
    if weights is None:
        return np.asarray(inside.mean(axis=-1))
    weights = np.where(weights.sum(axis=1, keepdims=True) > 0, weights, 1.0)
    return np.asarray(np.einsum("dsp,sp->ds", inside, weights / weights.sum(axis=1, keepdims=True)))


def site_shares(worlds: Worlds) -> Floats:
    """Each site's weight in the figure for all sites."""
    exposure = case_exposure(worlds)
    weights = np.ones(len(worlds.sites)) if exposure is None else exposure.sum(axis=1)
    weights = weights if weights.sum() > 0 else np.ones(len(weights))
    return np.asarray(weights / weights.sum())
