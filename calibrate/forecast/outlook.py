"""A forecast's bands and totals: as fitted, under a change, and under the prior."""

import pandas as pd

from calibrate._core.notices import Notice
from calibrate._core.result import Result
from calibrate.forecast.findings import (
    Bands,
    Goodness,
    PriorBands,
    ScenarioBands,
    ScenarioSummary,
    Summary,
)
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.goodness import goodness
from calibrate.forecast.league import league
from calibrate.forecast.plausibility import beyond_measured
from calibrate.forecast.scenario import AS_FITTED


def bands(forecast: Forecast) -> Bands:
    return Bands(forecast.predictive.bands(), _window(forecast))


def summary(forecast: Forecast) -> Summary:
    return Summary(forecast.predictive.summary(), _window(forecast))


def prior_bands(forecast: Forecast) -> PriorBands:
    return PriorBands(forecast.prior_predictive.bands())


def outlook(forecast: Forecast) -> list[Result]:
    """All that a folder keeps of a forecast with no intervention."""
    found = [bands(forecast), summary(forecast), Goodness(goodness(forecast.predictive))]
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

    window = _window(changed)
    return (
        ScenarioBands(both(bands(fitted), bands(changed)), window),
        ScenarioSummary(
            both(summary(fitted), summary(changed)), window, {name: labels}, measured, notices
        ),
    )


def _window(forecast: Forecast) -> str:
    return forecast.problem.timeline.describe_window(whole=True)


def _percent_change(before: Forecast, after: Forecast) -> float:
    """The change in the objective's mean in the last period, when every change has begun."""
    name = before.problem.goal.output.name
    old, new = (float(each.predictive.outputs[name][..., -1].mean()) for each in (before, after))
    return 100 * (new / old - 1) if old else 0.0
