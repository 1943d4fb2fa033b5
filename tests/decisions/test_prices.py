"""Where an intervention is on offer and what it costs there. All the data are made up."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import toy

import calibrate
from calibrate.decisions.outcomes import outcomes
from calibrate.inference.problem import build_problem

HALVE = {"name": "Halve", "reduces": {"cases": 0.5}}


def firm(*offers, **keys):
    """Big has 36 cases to come and 1,200 workers, and Small half. Short is Big for three months."""
    hours = np.array([[2e5] * 36, [1e5] * 36, [2e5] * 27 + [np.nan] * 9])
    cases = np.where(np.arange(36) < 24, 3.0, np.nan)
    columns = {"cases": cases, "hours": hours}
    study = toy.study(columns, ("Big", "Small", "Short"), interventions=list(offers), **keys)
    fit = toy.fit_of(study, 400, a=2, b=1, noise=1e-3)
    ones = np.ones_like(fit.posterior.draws["rate_scale_by_site"])
    draws = fit.posterior.draws | {"rate_scale_by_site": ones}
    return replace(fit, posterior=replace(fit.posterior, draws=draws))


def ranked(fit, column):
    rows = calibrate.rank(fit, "effect").query("intervention == 'Halve'").set_index("site")
    return rows.loc[["Big", "Small", "Short", "(all sites)"], column].tolist()


@pytest.mark.parametrize(
    ("prices", "costs"),
    [
        ({"cost": 1200}, [1200, 1200, 300, 2700]),
        ({"cost_per_worker": 10}, [12_000, 6000, 3000, 21_000]),
        ({"firm_cost": 7000, "cost": 100}, [4100, 2100, 1025, 7225]),
        ({"firm_cost": 900, "sites": ["Big", "Small"]}, [600, 300, np.nan, 900]),
    ],
)
def test_a_price_follows_the_months_left_the_workers_or_the_firm(prices, costs):
    assert ranked(firm(HALVE | prices), "cost") == pytest.approx(costs, nan_ok=True)


def test_a_programme_acts_only_where_it_is_on_offer():
    fit = firm(HALVE | {"sites": ["Small", "Short"]})
    assert ranked(fit, "cases_avoided") == pytest.approx([0, 9, 4.5, 13.5])
    plan = ((0,), (0,), (), ())
    cases = outcomes(fit.forecast.joint, [plan], "").cases.mean(axis=1)[0]
    assert cases[:3] == pytest.approx([36, 9, 9])


def test_a_programme_that_has_begun_is_not_on_offer_even_before_data_follow_it():
    begun = {"name": "Halve", "sites": {"Big": date(2026, 1, 1)}, "pending": True}
    fit = firm(HALVE | {"cost": 100}, changes=[begun])
    assert ranked(fit, "cost") == pytest.approx([np.nan, 100, 25, 125], nan_ok=True)


def test_an_unknown_site_and_workers_without_hours_are_refused():
    with pytest.raises(calibrate.InputError, match='unknown site "Bgi"'):
        firm(HALVE | {"sites": ["Bgi"]})
    offer = {"name": "x", "scale": {"a": 0.5}, "cost_per_worker": 1}
    with pytest.raises(calibrate.InputError, match="no hours"):
        build_problem(toy.study({"index": [1, 2, 3]}, interventions=[offer]))


def bought(table):
    return table.query("chosen")[["site", "intervention", "cost"]].to_numpy().tolist()


def test_the_budget_is_the_firms_and_a_site_budget_is_each_sites():
    fit = firm(HALVE | {"cost": 1200})
    table = calibrate.spend(fit, 1500)
    assert bought(table) == [["Big", "Halve", 1200], ["Short", "Halve", 300]]
    assert table.attrs["gain"].value == pytest.approx(18 + 4.5)
    each = calibrate.spend(fit, site_budget=1500)
    assert each.query("chosen")["site"].tolist() == ["Big", "Small", "Short", "(new site)"]
    assert bought(calibrate.spend(fit, 1500, site_budget=1000)) == [["Short", "Halve", 300]]


def test_two_programmes_at_a_site_overlap():
    cuts = ({"name": name, "reduces": {"cases": 0.6}, "cost": 1} for name in "ab")
    # A second at Big would avoid 36 × 0.4 × 0.6 cases, and a first at Small avoids 18 × 0.6.
    table = calibrate.spend(firm(*(each | {"sites": ["Big", "Small"]} for each in cuts)), 2)
    assert table.query("chosen")["site"].tolist() == ["Big", "Small"]


def test_a_firms_price_is_paid_once_and_needs_the_firms_budget():
    fit = firm(HALVE | {"firm_cost": 10_000})
    table = calibrate.spend(fit, 10_000)
    assert table["chosen"].all() and table["cost"].sum() == 10_000
    assert not calibrate.spend(fit, 9999)["chosen"].any()
    with pytest.raises(calibrate.InputError, match="price for the firm"):
        calibrate.spend(fit, site_budget=1e6)


def test_the_chance_of_harm_and_the_worth_of_knowing_are_the_whole_plans():
    doubtful = {"name": "Doubtful", "reduces": {"cases": [-0.3, 0.4]}, "cost": 1}
    fit = firm(doubtful)
    [left] = (each for name, each in fit.forecast.joint.values.items() if "Doubtful" in name)
    assert calibrate.spend(fit, 3).attrs["p_harm"] == pytest.approx((left > 1).mean())
    # Knowing the size, the firm would not buy where it harms. With 1 it could buy only at Big.
    for budget, cases in ((3, 36 + 18 + 9), (1, 36)):
        worth = calibrate.value_of_information(fit, budget)["value"][:2].tolist()
        assert worth == pytest.approx([cases * np.maximum(left - 1, 0).mean()] * 2, rel=0.15)


def test_twenty_programmes_are_searched_and_at_one_site_both_budgets_agree():
    offers = [{"name": f"P{n}", "reduces": {"cases": n / 100}, "cost": 10} for n in range(1, 21)]
    fit = toy.fit_of(toy.study(interventions=offers), 200)
    for table in (calibrate.spend(fit, 105), calibrate.spend(fit, site_budget=105)):
        assert table["chosen"].tolist() == [False] * 10 + [True] * 10
