import numpy as np
import pandas as pd
import pytest

import calibrate
from calibrate import InputError
from calibrate.forecast.backtest import until
from calibrate.forecast.league import league
from calibrate.inference.problem import build_problem
from calibrate.model import Schedule
from calibrate.monitoring.scope import scope_of, year_ahead

RNG = np.random.default_rng(0)
OVERTIME = RNG.uniform(5, 25, 38).round(1)
LOG = pd.DataFrame(
    {
        "date": pd.date_range("2022-01-01", periods=38, freq="MS"),
        "hours": 2e6,
        "overtime": np.append(OVERTIME[:36], [5, 25]),
        "recordables": np.append(RNG.poisson(15 * np.exp(0.05 * OVERTIME[:36])), [np.nan] * 2),
    }
)


def test_a_covariate_is_recovered_and_follows_its_plan():
    fit = calibrate.fit("contagion", LOG, inputs=["overtime"], discrepancy={"rivals": False})
    assert fit.passed and (fit.problem.table.columns["hours"] == 2e6).all()
    slope = fit.posterior.draws["recordables_with_overtime"] / OVERTIME[:36].std()
    assert abs(slope.mean() - 0.05) < 3 * slope.std() < 0.025
    calm, busy = calibrate.predict(fit).query("output == 'recordables'")["q50"].tail(2)
    assert busy / calm == pytest.approx(np.exp(20 * slope.mean()), rel=0.2)
    [note] = [each for each in fit.notices if each.code == "input_in_forecast"]
    assert note.values["planned_in"] == "all rows"


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.drop(columns="overtime"), 'no values under "overtime"'),
        (LOG.assign(overtime=3.0), "never changes"),
        (LOG.assign(overtime=LOG["overtime"].mask(LOG.index == 4)), "2022-05-01"),
    ],
)
def test_a_covariate_that_cannot_be_used_is_refused(log, message):
    with pytest.raises(InputError, match=message):
        calibrate.check("contagion", log, inputs=["overtime"])


def follower():
    """Simulated. The talks follow the month's cases, and the first site is the worst."""
    rng = np.random.default_rng(1)
    cases = rng.poisson(np.array([[6.0], [3], [2], [2], [1]]), (5, 30)).ravel()
    months = np.tile(pd.date_range("2022-01-01", periods=30, freq="MS"), 5)
    table = {"site": np.repeat(list("ABCDE"), 30), "date": months, "hours": 2e5}
    return pd.DataFrame(table | {"recordables": cases, "talks": rng.poisson(1 + 4 * cases)})


def test_a_follower_flatters_neither_the_backtest_nor_the_worst_site():
    table = follower()
    fit = calibrate.fit("contagion", table, inputs=["talks"])
    assert fit.posterior.draws["recordables_with_talks"].mean() > 0.3
    assert fit.baselines.verdict != "better"
    assert league(fit.forecast.predictive).table["site"].iloc[-1] == "A"
    cases = calibrate.summarize(fit).query("site == '(all sites)' and quantity == 'cases'")
    assert cases["q50"].item() == pytest.approx(table["recordables"].sum() * 12 / 30, rel=0.15)


def test_a_backtest_sees_no_later_input_and_no_plan():
    table, plan = follower(), {"inputs": {"talks": 50}}
    altered = table.assign(talks=table["talks"].mask(table["date"] >= "2023-09", 99))
    designs = []
    for each, forecast in ((table, {}), (altered, plan)):
        study = calibrate.Study("contagion", each, inputs=["talks"], forecast=forecast)
        past = until(build_problem(study), 20).discrepancy
        designs.append(past.designs(42, range(6))["recordables_with_talks"])
    np.testing.assert_equal(*designs)


@pytest.mark.parametrize("planned", [False, True])
def test_a_backtest_gives_the_equations_a_later_input_only_if_it_is_planned_ahead(planned):
    def model(t, dose, gain=1.0):
        return {"level": gain * dose}

    table = pd.DataFrame({"time": range(12), "dose": [1.0, 3] * 4 + [9] * 4, "level": range(12)})
    forecast = {"inputs": {"dose": 2}} if planned else {}
    keys = {"parameters": {"gain": {"dist": "Normal", "mu": 1, "sigma": 1}}, "forecast": forecast}
    keys["observe"] = {"level": {"dist": "Normal"}}
    past = until(build_problem(calibrate.Study(model, table, inputs=["dose"], **keys)), 8)
    run = past.model.equations({}).run_many(Schedule({"gain": np.ones(1)}), past.times, ["level"])
    assert run["level"][0, 8:12].tolist() == [9 if planned else 2] * 4


def test_an_unplanned_covariate_varies_as_it_did_and_apart_at_each_site():
    problem = build_problem(calibrate.Study("contagion", follower(), inputs=["talks"]))
    [talks] = [each for each in problem.discrepancy.components if each.kind == "covariate"]
    scores = np.random.default_rng(0).normal(size=(4000, 1, 12))
    values = {talks.name: np.ones((4000, 1)), f"{talks.name}_ahead": scores}
    ahead, past = talks.effect(values, talks.design(42))[:, :5, -1], talks.scores[:5, :30]
    assert ahead.mean(axis=0) == pytest.approx(past.mean(axis=1), abs=0.05)
    assert ahead.var(axis=0).mean() == pytest.approx(past.var(axis=1).mean(), rel=0.1)
    assert np.abs(np.corrcoef(ahead.T) - np.eye(5)).max() < 0.2


def test_a_review_keeps_the_plan_of_an_input():
    keys = {"inputs": ["talks"], "forecast": {"inputs": {"talks": 4}}}
    scoped = scope_of(calibrate.Study("contagion", follower(), **keys), None).study
    assert year_ahead(build_problem(scoped)).inputs == {"talks": 4}
