"""A forecast far from the record, on a toy whose rate is 3. All the data are made up."""

import numpy as np
import pytest
import toy

from calibrate.forecast.findings import Summary
from calibrate.forecast.outlook import outlook
from calibrate.forecast.scenario import Scenario, predict, window_of
from calibrate.reporting.screens import on_run
from calibrate.store.results import Results

KNOWN = {"a": 2, "b": 1, "noise": 1e-3, "rate_scale": 1}


def results_of(columns, horizon=None, draws=None, **keys):
    fit = toy.fit_of(toy.study(columns, **keys), **KNOWN | (draws or {}))
    if by_site := fit.posterior.draws.get("rate_scale_by_site", np.empty(0)).shape[1:]:
        fit.posterior.draws["rate_scale_by_site"] = np.ones((4, *by_site))
    forecast = predict(fit, Scenario(window_of(fit.problem, horizon)))
    return Results(fit.study, fit).adding(*outlook(forecast))


def flagged(results):
    found = results[Summary].departure
    return found.kind, pytest.approx(found.forecast, rel=0.04), pytest.approx(found.recorded)


@pytest.mark.parametrize(("cases", "hours"), [(3, 2e5), (250, 2e7), (0, 1e4)])
def test_a_small_gap_or_one_within_chance_is_not_flagged(cases, hours):
    assert results_of({"cases": [cases] * 24, "hours": hours})[Summary].departure is None


def test_more_hours():
    results = results_of({"cases": [3] * 24, "hours": 2e5}, forecast={"hours": 4.8e6})
    assert flagged(results) == ("total", 72, 36)
    expected, far = on_run(results)[:2]
    cases = f"{results[Summary].departure.forecast:.0f} cases"
    assert f"expect {cases}" in expected
    assert far == (
        f"The forecast, at {cases} a year, is well above the 36 recorded in January 2025 to "
        "December 2025."
    )


def test_a_shorter_window_is_compared_over_as_long_as_the_record():
    results = results_of({"cases": [3] * 12 + [1] * 12, "hours": 2e5}, horizon=6)
    assert flagged(results) == ("total", 36, 12)


def test_fewer_hours_do_not_hide_a_higher_rate():
    results = results_of({"cases": [1] * 24, "hours": 2e5}, forecast={"hours": 8e5})
    assert flagged(results) == ("rate", 3, 1)
    assert "cases per 200,000 hours, is well above the 1 recorded on average" in on_run(results)[1]


def test_a_finished_site_counts_in_the_record():
    hours = np.array([[2e5] * 24, [2e6] * 16 + [np.nan] * 8])
    results = results_of({"cases": 3 * hours / 2e5, "hours": hours}, sites=("Open", "Done"))
    assert flagged(results) == ("total", 36, 156)


def test_a_series_that_is_no_count_is_compared_by_its_mean():
    columns = {"index": [5.0] * 24}
    assert flagged(results_of(columns)) == ("mean", 3, 5)
    assert results_of(columns, draws={"rate_scale": 1.5})[Summary].departure is None
