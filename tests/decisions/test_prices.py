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
