"""No figure outside its interval, and no rate without the data for it. The data are made up."""

import pandas as pd
import pytest
import toy

import calibrate
from calibrate.api.jobs import with_bands, with_ranking
from calibrate.forecast.findings import Estimate, League
from calibrate.reporting.screens import files_of, on_run
from calibrate.reporting.wording import estimate
from calibrate.store.results import Results

MONTHS = pd.date_range("2024-01-01", periods=12, freq="MS")
PROGRAMME = [{"use": "management_system", "cost": 100}]


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((4.2, 1, 9), "4.20 cases (90% interval 1 to 9)"),
        ((39.3, 0.478, 12.8), "0.48 to 12.8 cases (90% interval)"),
        ((0.1 + 0.2, 0.3, 0.3), "0.30 cases (90% interval 0.30 to 0.30)"),
        ((3 + 4e-16, 0.0123, 1234.5678), "3 cases (90% interval 0.012 to 1,235)"),
    ],
)
def test_a_mean_outside_its_interval_is_not_stated(figures, text):
    assert estimate(Estimate(*figures), "cases") == text


def test_a_tiny_site_is_not_told_to_expect_a_fraction_outside_0_to_0():
    study = toy.study({"cases": [0] * 12, "hours": 100})
    results = with_bands(Results(study, toy.fit_of(study, rate_scale=1)))
    assert 0 < results.tables["summary"]["mean"][0] < 0.05
    assert "expect 0 cases (90% interval 0 to 0)" in on_run(results)[0]


def test_a_site_is_getting_worse_from_a_fifth_above_its_past_and_95_percent_sure():
    rows = [("slight", 2.3, 0.3, 1), ("unsure", 3, 1, 0.94), ("worse", 2.5, 0.5, 0.95)]
    rows += [("worst", 4, 2, 1), ("finished", 4, 2, 1)]
    league = League(pd.DataFrame(rows, columns=["site", "q50", "change", "p_worse"]), "")
    assert [each.site for each in league.worsening(["finished"])] == ["worst", "worse"]


def results_of(columns, **keys):
    frame = pd.DataFrame({"date": MONTHS, **columns})
    study = calibrate.Study("contagion", frame, interventions=PROGRAMME, **keys)
    fit = toy.fit_of(study, 200)
    return with_ranking(with_bands(Results(study, fit)), fit.forecast, "effect", 100)


def assert_no_rate(results):
    rates = {"rate", "accident_rate", "near_miss_rate"}
    assert not rates & {*results.tables["bands"]["output"], *results.tables["summary"]["quantity"]}
    assert "200,000" not in " ".join(on_run(results))
    assert b"200,000" not in files_of(results)["figures/bands.svg"]


def test_notices_alone_give_no_accident_rate_and_effects_in_percent():
    results = results_of({"violations": 20, "hours": 4e4}, forecast={"target": 2})
    assert_no_rate(results)
    assert " violations written down (" in on_run(results)[0]
    assert "target_set_aside" in [each.code for each in results.fit.notices]
    ranking, budget = results.tables["ranking"], results.tables["budget"]
    assert "cases_avoided" not in ranking
    assert ranking["effect"].tolist() == pytest.approx(ranking["effect_percent"].tolist())
    assert budget["unit"][0] == "percent"
    assert budget["gain"][0] == pytest.approx(-ranking["effect"].min())


def test_cases_without_hours_give_cases_and_no_rate():
    results = results_of({"recordables": 2})
    assert_no_rate(results)
    assert " recordable cases (" in on_run(results)[0]
    assert results.tables["budget"]["unit"][0] == "cases"
