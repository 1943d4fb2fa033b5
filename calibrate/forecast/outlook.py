"""A forecast's bands and its totals over the window: as fitted, under a change, and the prior."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.notices import Notice
from calibrate._core.result import Result
from calibrate.forecast import baselines
from calibrate.forecast.bands import Predictive, interval_ends
from calibrate.forecast.coupling import Coupling
from calibrate.forecast.findings import (
    CHANCE,
    Bands,
    Goodness,
    Indicators,
    Peers,
    PriorBands,
    ScenarioBands,
    ScenarioSummary,
    Summary,
)
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.league import league
from calibrate.forecast.objective import case_exposure, objective, rate_unit, site_shares
from calibrate.forecast.plausibility import beyond_measured, departure
from calibrate.forecast.scenario import AS_FITTED
from calibrate.inference.observed import is_rate
from calibrate.inference.problem import ALL_SITES, Problem
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.study.trades import trades_of

_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def bands(forecast: Forecast, level: float | None = None) -> Bands:
    """The posterior predictive of each period."""
    return Bands(
        forecast.predictive.bands(level), forecast.problem.timeline.describe_window(whole=True)
    )


def summary(forecast: Forecast, level: float | None = None) -> Summary:
    """The totals over the window, and the chance of meeting the study's target."""
    return totals(forecast, forecast.problem.study.settings.forecast.target, level)


def prior_bands(forecast: Forecast, level: float | None = None) -> PriorBands:
    """The prior predictive of each period."""
    return PriorBands(forecast.prior_predictive.bands(level))


def outlook(forecast: Forecast, *, prior: bool = True) -> list[Result]:
    """All that a folder keeps of a forecast with no intervention, and the prior's bands."""
    flagged = replace(summary(forecast), departure=departure(forecast.predictive))
    found = [bands(forecast), flagged, goodness(forecast.predictive)]
    if forecast.problem.table.pooled:
        found.append(league(forecast.predictive))
    found += _of_the_record(forecast.problem)
    return [*found, prior_bands(forecast)] if prior else found


def _of_the_record(problem: Problem) -> Iterator[Result]:
    """The tests of its indicators, and its sites beside their peers, where it has either."""
    if tested := problem.discrepancy.structures[problem.main_series.column].indicators:
        table = pd.DataFrame(tested)
        yield Indicators(table.drop(columns="per"), {each.indicator: each.per for each in tested})
    if problem.model.peers:
        table = problem.model.peers(problem.table, [e.code for e in trades_of(problem.study)])
        yield from [Peers(table)] if len(table) else []


def what_if(changed: Forecast, level: float | None = None) -> tuple[ScenarioBands, ScenarioSummary]:
    """The bands and the totals, as fitted and then under the forecast's interventions."""
    fitted, actions = changed.under(()), changed.actions
    name = ", ".join(action.name for action in actions)
    labels = [action.label for action in actions]
    measured = all(action.basis == "evidence" for action in actions)
    notices: tuple[Notice, ...] = ()
    if not measured:
        # In the last period, every change has begun.
        goal = changed.problem.goal.output.name
        old, new = (each.predictive.outputs[goal][..., -1].mean() for each in (fitted, changed))
        percent = float(100 * (new / old - 1)) if old else 0.0
        notices = tuple(beyond_measured(changed.problem, ", ".join(labels), percent))

    def both(before: Result, after: Result) -> pd.DataFrame:
        parts = before.table.assign(scenario=AS_FITTED), after.table.assign(scenario=name)
        return pd.concat(parts, ignore_index=True)

    timeline = changed.problem.timeline
    window, elapsed = timeline.describe_window(whole=True), timeline.elapsed
    summaries = both(summary(fitted, level), summary(changed, level))
    return (
        ScenarioBands(both(bands(fitted, level), bands(changed, level)), window),
        ScenarioSummary(summaries, window, {name: labels}, measured, notices, elapsed=elapsed),
    )


def goodness(prediction: Predictive) -> Goodness:
    """`goodness.csv`: each series' in-sample RMSE beside the baselines', and its 90% coverage."""
    joint = prediction.joint
    problem = joint.problem
    fitted, sites = problem.timeline.fitted, len(problem.table.sites)
    times = problem.timeline.positions[:fitted]
    rows = []
    for series in problem.series:
        observed = problem.observed[series.column]
        exposure = problem.exposure(series)[:, :fitted]
        level = joint.level(series, prediction.outputs).mean(axis=0)[:sites, :fitted]
        means = {"model": families.mean(series, level, exposure)}
        for name, slope in (("constant", False), ("trend", True)):
            means[name] = [
                baselines.fitted(times, values, own, baselines.kind_of(series), slope)
                for values, own in zip(observed, exposure, strict=True)
            ]
        draws = prediction.series[series.column][:, :sites, :fitted]
        low, high = np.quantile(draws, [0.05, 0.95], axis=0, method="inverted_cdf")
        inside = int(((low <= observed) & (observed <= high)).sum())
        rows.append(
            {
                "output": series.column,
                "rows": int(np.isfinite(observed).sum()),
                "inside_90": inside if np.isfinite(low).any() else np.nan,
                **{
                    f"rmse_{name}": np.sqrt(np.nanmean((observed - mean) ** 2))
                    for name, mean in means.items()
                },
            }
        )
    return Goodness(pd.DataFrame(rows))


def objective_quantity(problem: Problem) -> str:
    """The summary's name for the objective without noise, kept apart from its other names."""
    name = problem.goal.output.name
    return f"underlying_{name}" if name in ("cases", "rate", *problem.exposures) else name


def totals(forecast: Forecast, target: float | None, level: float | None = None) -> Summary:
    """`summary.csv`. The target is for the rate, or else the cases, or else the objective."""
    problem, timeline = forecast.problem, forecast.problem.timeline
    sites = forecast.joint.site_names + ([ALL_SITES] if problem.table.pooled else [])
    quantities = dict(_quantities(forecast))
    names = ("rate", "cases", objective_quantity(problem))
    judged = next((quantities[name] for name in names if name in quantities), None)
    in_window = forecast.predictive.in_span[:, timeline.whole_window]
    chances, rows = _QUANTILES | interval_ends(level), []
    for index, site in enumerate(sites):
        if site in problem.finished and not in_window[index].any():
            continue
        for name, (unit, draws, is_discrete) in quantities.items():
            method = "inverted_cdf" if is_discrete else "linear"
            ends = np.quantile(draws[:, index], list(chances.values()), method=method)  # type: ignore[call-overload]
            rows.append((site, name, draws[:, index].mean(), *ends, unit))
        if target is not None and judged and not np.isnan(judged.draws[:, index]).any():
            met = problem.goal.sign * (judged.draws[:, index] - target) <= 1e-9 * abs(target)
            limit = "at most" if problem.goal.sign > 0 else "at least"
            unit = f"chance of {limit} {target:g} {judged.unit}".strip()
            rows.append((site, CHANCE, met.mean(), *[np.nan] * len(chances), unit))
    table = pd.DataFrame(rows, columns=["site", "quantity", "mean", *chances, "unit"]).dropna(
        subset="mean", ignore_index=True
    )
    return Summary(table, timeline.describe_window(whole=True), elapsed=timeline.elapsed)


class _Quantity(NamedTuple):
    unit: str
    # [draw, site]. Where there are several sites, all of them together come last.
    draws: Floats
    # Whether its quantiles are among its draws, and not interpolated.
    is_discrete: bool = False


def _quantities(forecast: Forecast) -> Iterator[tuple[str, _Quantity]]:
    problem, timeline = forecast.problem, forecast.problem.timeline
    whole = replace(timeline, window=timeline.whole_window, elapsed=0, is_over=False)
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
            work = np.nan_to_num(joint.exposure(column)) + joint.unreported * (column == "hours")
            work = _summed(joint, work[None, :, whole.window].sum(axis=-1))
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
    """[draw, site, period of the whole window], with what has happened in place of its draws.

    A count has its cases that are still to be reported too.
    """
    prediction, timeline = forecast.predictive, forecast.problem.timeline
    window = timeline.whole_window
    draws = prediction.series[series.column][..., window]
    if not timeline.elapsed:
        return draws
    observed = prediction.observed(series.column)[:, window]
    values = np.where(np.isfinite(observed), observed, draws)
    if series.family not in families.COUNTS:
        return values
    values = np.nan_to_num(values)
    values[..., : timeline.elapsed] += forecast.under(()).predictive.late_cases(series)
    return np.asarray(values * prediction.in_span[:, window])


def _cases(forecast: Forecast, series: Series, exposure: Floats) -> Floats:
    """[draw, site]. Behind a series of rates, those to come are Poisson about its level."""
    values, timeline = _in_window(forecast, series), forecast.problem.timeline
    if series.family in families.COUNTS:
        return np.asarray(np.nansum(values, axis=-1))
    is_past = np.arange(exposure.shape[1]) < timeline.elapsed
    per_hour = series.factor / forecast.problem.table.rate_base.hours

    def expected(scenario: Forecast) -> Floats:
        level = scenario.joint.level(series, scenario.predictive.outputs)
        unreported = scenario.joint.unreported[:, timeline.whole_window] * per_hour
        to_come = np.where(is_past, unreported, exposure)
        return np.asarray(np.einsum("dsp,sp->ds", level[..., timeline.whole_window], to_come))

    coupling = Coupling(families.poisson, expected(forecast.under(())), forecast.seed, "cases")
    recorded = np.nansum(values / series.factor * np.where(is_past, exposure, 0.0), axis=-1)
    return np.asarray(coupling.at(expected(forecast)) + recorded)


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
