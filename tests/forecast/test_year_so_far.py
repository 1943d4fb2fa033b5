"""A forecast window that begins inside the data. All the data are made up."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import calibrate
from calibrate.inference.problem import build_problem
from calibrate.report.answer import expectation

CASES = [0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 0, 1]
MONTHS = pd.date_range("2024-01-01", periods=len(CASES), freq="MS")
LOG = pd.DataFrame({"date": MONTHS, "hours": 50_000, "recordables": CASES})
YEAR = {"from": date(2025, 1, 1), "to": date(2025, 12, 31)}
QUICK = {"draws": 200, "warmup": 200, "attempts": 1}


def test_a_target_that_is_already_missed_has_no_chance():
    fit = calibrate.fit("contagion", LOG, forecast=YEAR | {"target": 1.5}, sampling=QUICK)
    summary = calibrate.summarize(fit)
    rows = summary.set_index("quantity")
    assert rows.loc["hours", "mean"] == 600_000
    assert rows.loc["cases", "q05"] == 5
    assert rows.loc["rate", "q05"] == pytest.approx(5 / 3)
    assert rows.loc["chance_of_meeting_target", "mean"] == 0
    to_come = calibrate.summarize(fit, horizon=3).set_index("quantity")
    assert rows.loc["cases", "mean"] == pytest.approx(5 + to_come.loc["cases", "mean"], abs=0.15)
    sentence = expectation(fit, summary, summary.attrs["window"])
    assert sentence.startswith("For January 2025 to December 2025")
    assert "includes the 5 recorded in January 2025 to September 2025" in sentence


def test_published_rates_count_as_they_were():
    rates = pd.DataFrame({"date": MONTHS, "rate": [2.0, 2.2] * 6 + [4.0] * 9})
    fit = calibrate.fit("contagion", rates, forecast=YEAR | {"hours": 2.4e6}, sampling=QUICK)
    rows = calibrate.summarize(fit).set_index("quantity")
    assert rows.loc["hours", "mean"] == pytest.approx(2.4e6)
    assert 36 < rows.loc["cases", "q05"] < rows.loc["cases", "q95"] < 36 + 30


@pytest.mark.parametrize(("planned", "monthly"), [(750_000, 100_000), (400_000, 50_000)])
def test_planned_hours_include_those_worked(planned, monthly):
    problem = build_problem(calibrate.Study("contagion", LOG, forecast=YEAR | {"hours": planned}))
    np.testing.assert_allclose(problem.exposures["hours"][0, 12:], [50_000] * 9 + [monthly] * 3)
    assert ("set aside" in " ".join(problem.notes)) == (planned < 450_000)


def test_a_financial_year_runs_twelve_months_from_its_start():
    study = calibrate.Study("contagion", LOG, forecast={"from": date(2025, 4, 1)})
    timeline = build_problem(study).timeline
    assert timeline.describe_window(whole=True) == "April 2025 to March 2026"
    assert timeline.describe_window() == "October 2025 to March 2026"
