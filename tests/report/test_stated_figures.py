"""No figure outside its interval, and no rate without the data for it. The data are made up."""

import pandas as pd
import pytest
import toy

import calibrate
from calibrate.api.jobs import with_bands, with_ranking
from calibrate.report import fit_parts
from calibrate.report.answer import expectation, opening
from calibrate.report.words import estimate
from calibrate.store.results import Results

MONTHS = pd.date_range("2024-01-01", periods=12, freq="MS")
PROGRAMME = [{"use": "management_system", "cost": 100}]


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((4.2, 1, 9, 4), "4.2 cases (90% interval 1 to 9)"),
        ((39.3, 0.478, 12.8, 2.4), "2.4 cases (the median; 90% interval 0.478 to 12.8)"),
        ((39.3, 0.478, 12.8), "0.478 to 12.8 cases (90% interval)"),
        ((0.1 + 0.2, 0.3, 0.3), "0.3 cases (90% interval 0.3 to 0.3)"),
    ],
)
def test_a_mean_outside_its_interval_is_not_stated(figures, text):
    assert estimate(*figures, unit="cases") == text


def test_a_tiny_site_is_not_told_to_expect_a_fraction_outside_0_to_0():
    fit = toy.fit_of(toy.study({"cases": [0] * 12, "hours": 100}), rate_scale=1)
    summary = calibrate.summarize(fit)
    assert 0 < summary["mean"][0] < 0.05
    assert "expect 0 cases (the median; 90% interval 0 to 0)" in expectation(fit, summary, "2025")


def results_of(columns, **keys):
    frame = pd.DataFrame({"date": MONTHS, **columns})
    study = calibrate.Study("contagion", frame, interventions=PROGRAMME, **keys)
    return with_ranking(with_bands(Results(study, toy.fit_of(study, 200))), "effect", 100)


def assert_no_rate(results):
    rates = {"rate", "accident_rate", "near_miss_rate"}
    assert not rates & {*results.tables["bands"]["output"], *results.tables["summary"]["quantity"]}
    assert "200,000" not in " ".join(opening(results))
    assert "200,000" not in str(list(fit_parts.forecast(results, results.fit)))


def test_notices_alone_give_no_accident_rate_and_effects_in_percent():
    results = results_of({"violations": 20, "hours": 4e4}, forecast={"target": 2})
    assert_no_rate(results)
    assert " violations written down (" in opening(results)[0]
    assert "The target is set aside" in " ".join(results.fit.problem.warnings)
    ranking, budget = results.tables["ranking"], results.tables["budget"]
    assert "cases_avoided" not in ranking
    assert ranking["effect"].tolist() == pytest.approx(ranking["effect_percent"].tolist())
    assert budget["unit"][0] == "percent"
    assert budget["gain"][0] == pytest.approx(-ranking["effect"].min())


def test_cases_without_hours_give_cases_and_no_rate():
    results = results_of({"recordables": 2})
    assert_no_rate(results)
    assert " recordable cases (" in opening(results)[0]
    assert results.tables["budget"]["unit"][0] == "cases"
