"""A forecast window that begins inside the data. All the data are made up."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
import toy

import calibrate
from calibrate.api.jobs import with_bands
from calibrate.forecast.outlook import summary
from calibrate.inference.problem import build_problem
from calibrate.reporting.screens import on_run
from calibrate.store.results import Results

CASES = [0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 0, 1]
MONTHS = pd.date_range("2024-01-01", periods=len(CASES), freq="MS")
LOG = pd.DataFrame({"date": MONTHS, "hours": 50_000, "recordables": CASES})
YEAR = {"from": date(2025, 1, 1), "to": date(2025, 12, 31)}


def test_a_target_that_is_already_missed_has_no_chance():
    fit = toy.fit_of(
        toy.study({"cases": CASES, "hours": 5e4}, forecast=YEAR | {"target": 1.5}), rate_scale=0.5
    )
    rows = calibrate.summarize(fit).set_index("quantity")
    assert rows.loc["hours", "mean"] == 600_000
    assert rows.loc["cases", "q05"] == 5
    assert rows.loc["rate", "q05"] == pytest.approx(5 / 3)
    assert rows.loc["chance_of_meeting_target", "mean"] == 0
    to_come = calibrate.summarize(fit, horizon=3).set_index("quantity")
    assert rows.loc["cases", "mean"] == pytest.approx(5 + to_come.loc["cases", "mean"], abs=0.15)
    sentence = on_run(with_bands(Results(fit.study, fit)))[0]
    assert sentence.startswith("For January 2025 to December 2025")
    assert "includes the 5 recorded in January 2025 to September 2025" in sentence
    assert sentence.endswith("at most 1.5 per 200,000 hours, is 0%.")


def test_published_rates_count_as_they_were():
    rates = pd.DataFrame({"date": MONTHS, "rate": [2.0, 2.2] * 6 + [4.0] * 9})
    fit = calibrate.fit(
        "contagion", rates, forecast=YEAR | {"hours": 2.4e6}, discrepancy={"rivals": False}
    )
    rows = calibrate.summarize(fit).set_index("quantity")
    assert rows.loc["hours", "mean"] == pytest.approx(2.4e6)
    assert 36 < rows.loc["cases", "q05"] < rows.loc["cases", "q95"] < 36 + 30


def test_planned_hours_include_those_worked():
    problem = build_problem(calibrate.Study("contagion", LOG, forecast=YEAR | {"hours": 750_000}))
    np.testing.assert_allclose(problem.exposures["hours"][0, 12:], [50_000] * 9 + [100_000] * 3)


def test_a_financial_year_runs_twelve_months_from_its_start():
    study = calibrate.Study("contagion", LOG, forecast={"from": date(2025, 4, 1)})
    timeline = build_problem(study).timeline
    assert timeline.describe_window(whole=True) == "April 2025 to March 2026"
    assert timeline.describe_window() == "October 2025 to March 2026"


def test_the_cases_behind_rates_never_rise_with_a_programme_that_lowers_them():
    rates = pd.DataFrame({"date": MONTHS, "rate": 2.0})
    offers = [{"name": f"{cut}", "reduces": {"accident_rate": cut}} for cut in (0.001, 0.002)]
    keys = {"forecast": YEAR | {"hours": 2.4e7}, "interventions": offers}
    fit = toy.fit_of(calibrate.Study("contagion", rates, **keys), 200)
    plans = [(), *([each] for each in fit.problem.actions)]
    means = [summary(fit.forecast.under(each)).totals[""]["cases"].mean for each in plans]
    assert means[0] > means[1] > means[2] > 0.997 * means[0]
