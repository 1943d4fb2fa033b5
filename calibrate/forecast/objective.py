"""The main series with its rate, and the objective over the forecast window with its cases."""

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.prior_draws import Draws
from calibrate.inference.problem import Problem, is_rate
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.model.table import YEARS, Axis


def main_series(problem: Problem) -> Series:
    """The series that shows the objective or, failing that, the first."""
    return problem.headline or problem.series[0]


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
    level = joint.level(series, outputs)[..., joint.problem.timeline.window]
    return np.einsum("dsp,sp->ds", level, exposure)  # type: ignore[no-any-return]


def objective(joint: JointDraws, output: Floats, over: str | None = None) -> Floats:
    """[draw, site] from [draw, site, period]. A mean is weighted by the exposure."""
    problem = joint.problem
    if (over or problem.goal.over) == "last":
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
