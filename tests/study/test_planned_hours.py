"""Planned hours, and the remedies for a forecast that cannot be made. The data are made up."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
import toy

import calibrate
from calibrate._core.notices import Kind, Question, of_kind
from calibrate.inference.problem import build_problem
from calibrate.inference.sampling import sample
from calibrate.settings.study import ForecastSettings

# Six months of it have been worked, at 200,000 hours each.
YEAR = {"from": date(2025, 7, 1), "to": date(2026, 6, 30)}
WORKED = 1_200_000


def problem_of(forecast, sites=("",), **given):
    return build_problem(toy.study(sites=sites, forecast=forecast), **given)


def remedied(forecast, remedy):
    assert remedy.section == "forecast"
    return {key: each for key, each in {**forecast, **remedy.keys}.items() if each is not None}


def questions(problem):
    return of_kind(Kind.QUESTION, problem.notices)


def test_the_hours_that_are_left_are_spread_over_the_months_to_come():
    problem = problem_of(YEAR | {"hours": WORKED + 600})
    assert problem.exposures["hours"][0, 24:].tolist() == [100] * 6
    assert not questions(problem)


@pytest.mark.parametrize(
    ("sites", "hours"), [(("",), 1e6), (("A", "B"), {"A": 1e6, "B": WORKED + 600})]
)
def test_used_up_hours_stop_a_fit_and_each_remedy_answers(sites, hours):
    forecast = YEAR | {"hours": hours}
    with pytest.raises(Question) as stop:
        sample(problem_of(forecast, sites))
    assert stop.value.notice.code == "planned_hours_used_up"
    assert stop.value.notice.values["worked"] == {sites[0]: WORKED}
    assert len(stop.value.remedies) == 2
    for remedy in stop.value.remedies:
        answered = problem_of(remedied(forecast, remedy), sites)
        assert not questions(answered)
        assert answered.exposures["hours"][:, -1].tolist() == [2e5, 100][: len(sites)]


def test_what_was_fitted_is_not_asked_again_but_new_hours_are():
    forecast = YEAR | {"hours": 1e6}
    stored = problem_of(forecast, finished=())
    assert not questions(stored)
    with_target = stored.over(ForecastSettings.model_validate(forecast | {"target": 2}))
    assert with_target.exposures["hours"][0, 24:].tolist() == [2e5] * 6
    with pytest.raises(Question):
        stored.over(ForecastSettings.model_validate(YEAR | {"hours": 9e5}))


def test_without_hours_in_the_data_every_site_shares_its_plan_over_the_whole_year():
    months = pd.date_range("2024-01-01", periods=24, freq="MS")
    rates = pd.concat(pd.DataFrame({"site": site, "date": months, "rate": 2.5}) for site in "AB")
    study = calibrate.Study("contagion", rates, forecast=YEAR | {"hours": {"A": 1200, "B": 1200}})
    np.testing.assert_array_equal(build_problem(study).exposures["hours"][:, 18:], 100)


@pytest.mark.parametrize(
    ("sites", "forecast"),
    [
        (("",), {"horizon": 0}),
        (("",), {"to": date(2025, 3, 31)}),
        (("",), {"from": date(2025, 1, 1), "horizon": 3}),
        (("",), YEAR | {"hours": 3e6, "horizon": 12}),
        (("A", "B"), {"hours": 3e6}),
    ],
)
def test_a_refusal_names_no_key_and_its_remedy_mends_it(sites, forecast):
    with pytest.raises(calibrate.InputError) as refusal:
        problem_of(forecast, sites)
    assert "forecast." not in refusal.value.fault and "[" not in refusal.value.fault
    [remedy] = refusal.value.remedies
    timeline = problem_of(remedied(forecast, remedy), sites).timeline
    assert timeline.window.stop > timeline.fitted
