"""Totals over the forecast window, with what has been recorded in it, and the target's chance."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate.forecast.coupling import poisson_cases
from calibrate.forecast.findings import CHANCE, Summary
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import case_exposure, objective, rate_unit, site_shares
from calibrate.inference.problem import ALL_SITES, Problem, is_rate
from calibrate.model import families
from calibrate.model.observation import Series

_COLUMNS = ["site", "quantity", "mean", "q05", "q50", "q95", "unit"]


class _Quantity(NamedTuple):
    unit: str
    # [draw, site]. Where there are several sites, all of them together come last.
    draws: Floats
    # Whether its quantiles are among its draws, and not interpolated.
    is_discrete: bool = False


def objective_quantity(problem: Problem) -> str:
    """The summary's name for the objective without noise, kept apart from its other names."""
    name = problem.goal.output.name
    return f"underlying_{name}" if name in ("cases", "rate", *problem.exposures) else name


def totals(forecast: Forecast, target: float | None) -> Summary:
    """`summary.csv`. The target is for the rate, or else the cases, or else the objective."""
    problem, timeline = forecast.problem, forecast.problem.timeline
    sites = forecast.joint.site_names + ([ALL_SITES] if problem.table.pooled else [])
    quantities = dict(_quantities(forecast))
    names = ("rate", "cases", objective_quantity(problem))
    judged = next((quantities[name] for name in names if name in quantities), None)
    in_window = forecast.predictive.in_span[:, timeline.whole_window]
    rows = []
    for index, site in enumerate(sites):
        if site in problem.finished and not in_window[index].any():
            continue
        for name, (unit, draws, is_discrete) in quantities.items():
            method = "inverted_cdf" if is_discrete else "linear"
            ends = np.quantile(draws[:, index], [0.05, 0.5, 0.95], method=method)  # type: ignore[call-overload]
            rows.append((site, name, draws[:, index].mean(), *ends, unit))
        if target is not None and judged and not np.isnan(judged.draws[:, index]).any():
            met = problem.goal.sign * (judged.draws[:, index] - target) <= 1e-9 * abs(target)
            limit = "at most" if problem.goal.sign > 0 else "at least"
            unit = f"chance of {limit} {target:g} {judged.unit}".strip()
            rows.append((site, CHANCE, met.mean(), np.nan, np.nan, np.nan, unit))
    table = pd.DataFrame(rows, columns=_COLUMNS).dropna(subset="mean", ignore_index=True)
    return Summary(table, timeline.describe_window(whole=True), elapsed=timeline.elapsed)


def _quantities(forecast: Forecast) -> Iterator[tuple[str, _Quantity]]:
    problem, timeline = forecast.problem, forecast.problem.timeline
    whole = replace(timeline, window=timeline.whole_window, elapsed=0)
    joint = forecast.joint
    if timeline.elapsed:
        joint = replace(joint, problem=replace(problem, timeline=whole))
    headline, goal = problem.headline, problem.goal
    exposure = case_exposure(joint)
    if headline is not None and exposure is not None:
        cases = _summed(joint, _cases(forecast, headline, exposure))
        yield "cases", _Quantity(headline.label or headline.column, cases, is_discrete=True)
        column = "hours" if is_rate(problem.model, headline) else headline.exposure
        if column is not None:
            work = _summed(joint, np.nansum(joint.exposure(column)[None, :, whole.window], axis=-1))
            base = problem.table.rate_base.hours if column == "hours" else 1.0
            rate = base * cases / np.where(work > 0, work, np.nan)
            yield "rate", _Quantity(rate_unit(problem, headline), rate, is_discrete=True)
            yield column, _Quantity("assumed over the window", work)
    elif headline is not None and is_rate(problem.model, headline):
        rate = _averaged(joint, _in_window(forecast, headline).mean(axis=-1))
        yield "rate", _Quantity(rate_unit(problem, headline), rate, is_discrete=True)
    if goal.output.name not in problem.withheld:
        value = objective(joint, forecast.predictive.outputs[goal.output.name])
        yield objective_quantity(problem), _Quantity(goal.output.unit, _averaged(joint, value))
    for series in problem.series:
        if series.family in families.COUNTS and series is not headline:
            total = _summed(joint, np.nansum(_in_window(forecast, series), axis=-1))
            yield f"{series.column}_total", _Quantity(series.label, total)
        elif series.family not in families.COUNTS and not is_rate(problem.model, series):
            mean = _averaged(joint, _in_window(forecast, series).mean(axis=-1))
            yield f"{series.column}_mean", _Quantity(series.label, mean)


def _in_window(forecast: Forecast, series: Series) -> Floats:
    """[draw, site, period of the whole window], with what has happened in place of its draws."""
    prediction, timeline = forecast.predictive, forecast.problem.timeline
    window = timeline.whole_window
    draws = prediction.series[series.column][..., window]
    if not timeline.elapsed:
        return draws
    if series.family in families.COUNTS:
        draws = np.where(prediction.in_span[:, window], draws, np.nan)
    observed = prediction.observed(series.column)[:, window]
    return np.where(np.isfinite(observed), observed, draws)


def _cases(forecast: Forecast, series: Series, exposure: Floats) -> Floats:
    """[draw, site]. Behind a series of rates, those to come are Poisson about its level."""
    values, timeline = _in_window(forecast, series), forecast.problem.timeline
    if series.family in families.COUNTS:
        return np.asarray(np.nansum(values, axis=-1))
    is_past = np.arange(exposure.shape[1]) < timeline.elapsed

    def expected(scenario: Forecast) -> Floats:
        level = scenario.joint.level(series, scenario.predictive.outputs)
        to_come = np.where(is_past, 0.0, exposure)
        return np.asarray(np.einsum("dsp,sp->ds", level[..., timeline.whole_window], to_come))

    drawn = poisson_cases(expected(forecast), expected(forecast.under(())), forecast.seed)
    recorded = np.nansum(values / series.factor * np.where(is_past, exposure, 0.0), axis=-1)
    return np.asarray(drawn + recorded)


def _summed(joint: JointDraws, by_site: Floats) -> Floats:
    """With the sum over the data's own sites, where there are several."""
    if not joint.problem.table.pooled:
        return by_site
    return np.column_stack([by_site, by_site[:, :-1].sum(axis=1)])


def _averaged(joint: JointDraws, by_site: Floats) -> Floats:
    """With their mean by exposure, where there are several."""
    if not joint.problem.table.pooled:
        return by_site
    known = joint.known_sites()
    counted = known.is_open | np.isfinite(by_site[0, :-1])
    shares = site_shares(known)[counted]
    return np.column_stack([by_site, by_site[:, :-1][:, counted] @ shares / shares.sum()])
