"""A forecast's bands and totals: as fitted, under a change, and under the prior."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibrate._core.notices import Notice
from calibrate._core.result import Result
from calibrate.forecast import baselines
from calibrate.forecast.bands import Predictive
from calibrate.forecast.baselines import kind_of
from calibrate.forecast.findings import (
    Bands,
    Goodness,
    PriorBands,
    ScenarioBands,
    ScenarioSummary,
    Summary,
)
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.league import league
from calibrate.forecast.plausibility import beyond_measured, departure
from calibrate.forecast.scenario import AS_FITTED
from calibrate.forecast.totals import totals
from calibrate.model import families


def bands(forecast: Forecast) -> Bands:
    """The posterior predictive of each period."""
    return Bands(forecast.predictive.bands(), _window(forecast))


def summary(forecast: Forecast) -> Summary:
    """The totals over the window, and the chance of meeting the study's target."""
    return totals(forecast, forecast.problem.study.settings.forecast.target)


def prior_bands(forecast: Forecast) -> PriorBands:
    """The prior predictive of each period."""
    return PriorBands(forecast.prior_predictive.bands())


def outlook(forecast: Forecast) -> list[Result]:
    """All that a folder keeps of a forecast with no intervention."""
    flagged = replace(summary(forecast), departure=departure(forecast.predictive))
    found = [bands(forecast), flagged, goodness(forecast.predictive)]
    if forecast.problem.table.pooled:
        found.append(league(forecast.predictive))
    return [*found, prior_bands(forecast)]


def what_if(changed: Forecast) -> tuple[ScenarioBands, ScenarioSummary]:
    """The bands and the totals, as fitted and then under the forecast's interventions."""
    fitted, actions = changed.under(()), changed.actions
    name = ", ".join(action.name for action in actions)
    labels = [action.label for action in actions]
    measured = all(action.basis == "evidence" for action in actions)
    notices: tuple[Notice, ...] = ()
    if not measured:
        percent = _percent_change(fitted, changed)
        notices = tuple(beyond_measured(changed.problem, ", ".join(labels), percent))

    def both(before: Result, after: Result) -> pd.DataFrame:
        parts = before.table.assign(scenario=AS_FITTED), after.table.assign(scenario=name)
        return pd.concat(parts, ignore_index=True)

    window, elapsed = _window(changed), changed.problem.timeline.elapsed
    summaries = both(summary(fitted), summary(changed))
    return (
        ScenarioBands(both(bands(fitted), bands(changed)), window),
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
                baselines.fitted(
                    times, values, own if series.exposure else None, kind_of(series), slope
                )
                if np.isfinite(values).any()
                else values
                for values, own in zip(observed, exposure, strict=True)
            ]
        draws = prediction.series[series.column][:, :sites, :fitted]
        low, high = np.quantile(draws, [0.05, 0.95], axis=0, method="inverted_cdf")
        rows.append(
            {
                "output": series.column,
                "rows": int(np.isfinite(observed).sum()),
                "inside_90": int(((low <= observed) & (observed <= high)).sum()),
                **{
                    f"rmse_{name}": np.sqrt(np.nanmean((observed - mean) ** 2))
                    for name, mean in means.items()
                },
            }
        )
    return Goodness(pd.DataFrame(rows))


def _window(forecast: Forecast) -> str:
    return forecast.problem.timeline.describe_window(whole=True)


def _percent_change(before: Forecast, after: Forecast) -> float:
    """The change in the objective's mean in the last period, when every change has begun."""
    name = before.problem.goal.output.name
    old, new = (float(each.predictive.outputs[name][..., -1].mean()) for each in (before, after))
    return 100 * (new / old - 1) if old else 0.0
