"""All the tables of one review."""

import pandas as pd

from calibrate._core.notices import tell
from calibrate._core.result import Result
from calibrate.forecast.findings import Bands, Summary
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.objective import periods_a_year
from calibrate.monitoring.changes import changes
from calibrate.monitoring.findings import Rolling, Severity, Sites, Year
from calibrate.monitoring.history import Earlier, history
from calibrate.monitoring.late_cases import on_under_reporting
from calibrate.monitoring.scope import Scope
from calibrate.monitoring.scores import scores
from calibrate.monitoring.serious import serious, with_visits
from calibrate.monitoring.severity import severity
from calibrate.monitoring.signals import signals, sites
from calibrate.monitoring.year import Measure, rolling, year


def review_findings(
    forecast: Forecast, scope: Scope, bands: Bands, summary: Summary, earlier: Earlier | None
) -> list[Result]:
    """All that a review adds to the forecast."""
    problem, prediction = forecast.problem, forecast.predictive
    measure, flags = Measure(problem), signals(problem)
    notices = (*scope.notices, *on_under_reporting(problem, measure.series))
    tell(*notices)
    standing = year(measure, summary)
    whole_year = problem.timeline.fitted >= periods_a_year(problem.table.axis)
    events = serious(problem, earlier)
    said = bands.table
    if problem.table.pooled:
        said = pd.concat([said, prediction.band(measure.series.column, measure.firm)])
    reviews, forecasts, altered = history(measure, standing, said, earlier)
    return [
        events,
        Year(standing, scope.closed and whole_year, notices),
        flags,
        Rolling(rolling(measure)),
        Severity(severity(measure, prediction)),
        with_visits(Sites(sites(measure, prediction, standing, flags)), events),
        changes(measure, prediction),
        reviews,
        forecasts,
        altered,
        scores(measure, reviews, forecasts, scope.closed, scope.target_until),
    ]
