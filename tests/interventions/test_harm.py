"""Harm, days and cost as objectives, against sums done by hand from the published figures."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import toy

import calibrate
from calibrate import InputError
from calibrate.api import jobs
from calibrate.decisions.outcomes import outcomes, singles
from calibrate.decisions.ranking import duties, rank_additions
from calibrate.decisions.spending import best_sets
from calibrate.inference.problem import build_problem
from calibrate.interventions import catalogue
from calibrate.monitoring.scope import scope_of
from calibrate.reporting import wording
from calibrate.reporting.screens import files_of
from calibrate.reporting.view import View
from calibrate.store.results import Results
from calibrate.study.study import with_parts

MONTHS = pd.date_range("2024-01-01", periods=12, freq="MS")
LOG = pd.DataFrame({"date": MONTHS, "hours": 2e5, "recordables": 3})
TWO = pd.concat([LOG.assign(site="A"), LOG.assign(site="B", hours=6e5, recordables=30)])
# For 100,000 workers, in cases with days away.
DEATHS, INJURIES = 9.9 * 4e6 / 42e3, 1327
FATAL = DEATHS / (DEATHS + INJURIES)
FALLS = FATAL * 353 / 985 + (1 - FATAL) * 11150 / 79890
HALVES = {"name": "halves", "reduces": {"recordables": 0.5}}
FALL, BOOTS, TRENCH = (
    {"use": name} for name in ("fall_protection", "slip_prevention", "trench_protection")
)


def study(*interventions, aim="harm", log=LOG, price=None, hazards=None, **keys):
    keys = {"parameters": {"rate_scale": 1.0}, "discrepancy": {"trend": False}} | keys
    objective = {"minimize": aim, "cost_per_case": price}
    made = calibrate.Study(
        "contagion", log, interventions=list(interventions), objective=objective, **keys
    )
    return with_parts(made, table=replace(made.table, hazards=hazards or {}))


def site(*interventions, **keys):
    return toy.fit_of(study(*interventions, **keys), 1000)


def gains(fit):
    """[intervention, site]: the mean fall in the loss."""
    joint = fit.forecast.joint
    loss = outcomes(joint, singles(joint), fit.forecast.key).loss
    return (loss[0] - loss[1:]).mean(axis=1)


def mean_cut(name):
    given = catalogue.programmes()[name].ratio.arguments
    return 1 - np.exp(given["mu"] + given["sigma"] ** 2 / 2)


def share_of_falls(**keys):
    table = duties(build_problem(study(**keys))).table.set_index("hazard")
    return table.loc["fall_from_height", "share_of_harm"]


def test_the_hazards_add_up_to_the_published_totals():
    hazards = catalogue.hazards().values()
    assert (sum(e.cases for e in hazards), sum(e.deaths for e in hazards)) == (79_890, 985)


def test_each_programme_gets_the_part_of_harm_that_it_acts_on():
    expected = [
        (1 - FATAL) * 0.5,
        FALLS * mean_cut("fall_protection"),
        (1 - FATAL) * 3980 / 79890 * mean_cut("slip_prevention"),
        (FATAL * 48 / 985 + (1 - FATAL) * 300 / 79890) * 0.36 * mean_cut("trench_protection"),
    ]
    found = gains(site(HALVES, FALL, BOOTS, TRENCH))[:, 0]
    np.testing.assert_allclose(found / 100, expected, rtol=0.005)


def test_a_control_that_starts_halfway_or_reaches_half_gains_half():
    late, half = FALL | {"from": "2025-07-01", "name": "late"}, FALL | {"reach": 0.5, "name": "few"}
    whole, *halves = gains(site(FALL, late, half))[:, 0]
    assert halves == pytest.approx([whole / 2] * 2, rel=0.02)


def test_harm_follows_the_hours_and_never_the_recordable_rate():
    low, high = (gains(site(HALVES, FALL, log=TWO, parameters={"rate_scale": k})) for k in (1, 9))
    np.testing.assert_allclose(low, high)
    np.testing.assert_allclose(low[:, :2] / low[:, -1:], [[0.25, 0.75]] * 2)


def test_a_control_gains_nothing_where_it_is_not_offered():
    found = gains(site(FALL | {"sites": ["B"]}, log=TWO))[0]
    assert found[:2] == pytest.approx([0, 75 * FALLS * mean_cut("fall_protection")], rel=0.005)


def test_with_no_hours_the_sites_count_as_equal():
    found = gains(site(FALL, log=TWO.drop(columns="hours")))[0]
    assert found[0] == pytest.approx(found[1]) == pytest.approx(found[-1] / 2)


def test_the_trade_sets_the_mix_and_a_sites_log_moves_it_little():
    assert share_of_falls() == pytest.approx(FALLS)
    deaths = 9.9 * (1 - 353 / 985) + 34.2
    roofers = (34.2 * 4e6 / 42e3 + INJURIES * 11150 / 79890) / (deaths * 4e6 / 42e3 + INJURIES)
    assert share_of_falls(options={"trade": "23816"}) == pytest.approx(roofers)
    assert 2 / 3 * FALLS < share_of_falls(hazards={"": {"overexertion": 5000}}) < FALLS
    assert FALLS < share_of_falls(hazards={"": {"fall_from_height": 10}}) < 1.2 * FALLS


@pytest.mark.parametrize("aim", ["days", "cost"])
def test_a_fall_from_height_counts_for_more_than_the_average_case(aim):
    hazards = catalogue.hazards().values()
    amounts = [e.days if aim == "days" else 0.428 * 15518 * e.cost + 0.572 * 382 for e in hazards]
    relative = amounts[0] / np.average(amounts, weights=[each.cases for each in hazards])
    weighed, cases = (gains(site(HALVES, FALL, aim=each))[:, 0] for each in (aim, "cases"))
    assert weighed / cases == pytest.approx([1, relative], rel=0.002)


def test_a_site_whose_cases_lose_time_has_dearer_cases():
    log = TWO.assign(recordables=30, hours=2e5, days_away_cases=[27] * 12 + [3] * 12)
    by_site, _ = build_problem(study(log=log)).burden.per_case["cost"]
    assert by_site[:2].mean() == pytest.approx(1)
    assert by_site[0] / by_site[1] == pytest.approx(14_004 / 1_896, rel=0.12)


def test_the_national_share_with_days_away_is_for_recordables_alone():
    problem = build_problem(study(log=LOG.assign(recordables=1, days_away_cases=1)))
    other = replace(problem.table, definitions={"recordables": "lost-time injuries"})
    national = catalogue.figures("severity")["shares"]["of_recordables"]["days_away_cases"]
    for table, firm in ((problem.table, (10 * national + 12) / 22), (other, 13 / 14)):
        shares, _ = replace(problem.burden, table=table)._days_away()
        assert shares == pytest.approx([(10 * firm + 12) / 22])


@pytest.fixture(scope="module")
def priced():
    cuts = {"name": "cuts", "reduces": {"recordables": 0.1}}
    return site(*(each | {"cost": 1e6} for each in (cuts, FALL, TRENCH)), price=1000.0)


def test_a_duty_is_apart_and_no_guard_is_judged_by_its_savings(priced):
    table = calibrate.rank(priced).set_index("intervention")
    duty = table.loc["trench_protection"]
    assert (duty["unranked"], duty["duty"]) == ("legal duty", "29 CFR 1926.652(a)(1)")
    assert pd.isna(duty["rank"]) and table.loc["fall_protection", "rank"] == 1
    money = table.filter(regex="net_benefit|p_pays|break_even|per_case")
    assert money.loc[["fall_protection", "trench_protection"]].isna().all(axis=None)
    assert money.loc["cuts"].notna().all()


def test_a_guard_of_the_users_own_is_not_judged_by_its_savings_either():
    offers = [HALVES | {"name": name} for name in ("Guardrails", "Trench training", "Gloves")]
    offers.append({"name": "Safety nets", "use": "unstudied"})
    fit = site(*(each | {"cost": 1e6} for each in offers), price=1000.0)
    judged = calibrate.rank(fit).dropna(subset="p_pays")
    assert set(judged["intervention"]) == {"Gloves", "(do nothing)"}


def test_the_advice_names_the_duties_and_says_when_the_order_changes(priced):
    ranking = rank_additions(priced.forecast, priced.problem.actions, "")
    assert ranking.other_firsts == {"cuts": ["cases", "days lost", "the cost of cases"]}
    view = View(Results(priced.study, priced).adding(ranking))
    text = str(wording.macros("advice.html", view).first_choice())
    assert all(each.duty in text for each in catalogue.duties())
    assert "would come first" in text and "saves" not in text


def test_another_objective_needs_no_new_fit(priced):
    table = calibrate.rank(priced, "effect", objective="cases").set_index("intervention")
    assert table.loc["cuts", "effect_percent"] == pytest.approx(-10)
    assert table.loc["fall_protection", "place_by_harm"] == 1


def test_duties_alone_leave_nothing_to_choose():
    fit = site(TRENCH | {"cost": 1.0})
    assert calibrate.rank(fit)["rank"].isna().all()
    with pytest.raises(InputError, match="legal duty"):
        calibrate.spend(fit, 10)


@pytest.mark.parametrize(
    ("named", "aim"), [(None, "harm"), ("days", "days"), ("accident_rate", "cases")]
)
def test_a_review_minimises_harm_unless_told(named, aim):
    assert build_problem(scope_of(study(aim=named), None).study).goal.aim == aim
    assert build_problem(study(aim=None)).goal.aim == "cases"


def test_an_objective_that_cannot_be_had_is_refused():
    with pytest.raises(InputError, match='did you mean "harm"'):
        build_problem(study(aim="harms"))
    with pytest.raises(InputError, match="model of injury rates"):
        build_problem(toy.study(objective={"minimize": "harm"}))


def test_a_report_on_duties_alone_names_them_and_advises_nothing_else():
    fit = site(TRENCH)
    results = jobs.with_ranking(jobs.with_bands(Results(fit.study, fit)), fit.forecast)
    page = files_of(results)["report.html"].decode()
    assert "29 CFR 1926.652(a)(1)" in page and "nothing to choose between" in page


def test_a_budget_names_its_own_objective_without_a_ranking(priced):
    budget = best_sets(priced.forecast.aiming_at("days"), 2e6)
    view = View(Results(priced.study, priced).adding(budget))
    text = wording.macros("advice.html", view).plan_gain(budget.gain)
    assert "Expect days lost to fall" in text
