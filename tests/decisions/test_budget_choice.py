"""The solver against enumeration, on made-up prices and effects."""

from itertools import product

import numpy as np
import pytest
import toy

import calibrate
from calibrate._core.errors import InputError
from calibrate.decisions.allocation import Allocation
from calibrate.decisions.prices import Prices


def made_up(seed, sites, programmes, *, overlapping=0):
    """Effects multiply, but of the first `overlapping` only the largest counts."""
    rng = np.random.default_rng(seed)
    at_site = rng.integers(0, 60, (sites, programmes)).astype(float)
    at_site[rng.random(at_site.shape) < 0.15] = np.nan
    once = rng.integers(1, 40 * sites, programmes) * (rng.random(programmes) < 0.3) * (sites > 1)
    stake, cut = rng.lognormal(0, 1, sites), rng.uniform(-0.05, 0.4, at_site.shape)

    def losses(bought):
        cuts = np.where(bought, cut, 0.0)
        shared = cuts[..., :overlapping].max(axis=-1, initial=0)
        return stake * (1 - shared) * (1 - cuts[..., overlapping:]).prod(axis=-1)

    budget = np.floor(rng.uniform(0, 0.7) * (np.nansum(at_site) + once.sum()))
    at_most = rng.choice([np.inf, 20.0 * programmes])
    return Allocation(Prices(at_site, once.astype(float), stake), budget, at_most), losses


def solved(allocation, losses):
    sets = allocation.every_set(2**14)
    return allocation.best_of(sets, losses(sets))


def within_budgets(allocation, plans):
    prices = allocation.prices
    at_sites = np.where(plans, prices.at_site, 0).sum(axis=-1)
    total = at_sites.sum(axis=-1) + plans.any(axis=-2) @ prices.once
    return (total <= allocation.budget) & (at_sites <= allocation.site_budget).all(axis=-1)


@pytest.mark.parametrize(("sites", "programmes"), [(1, 9), (2, 6), (3, 4), (6, 2)])
def test_the_plan_is_the_best_of_all_that_the_budgets_allow(sites, programmes):
    plans = np.array(list(product([False, True], repeat=sites * programmes)))
    plans = plans.reshape(-1, sites, programmes)
    for seed in range(25):
        allocation, losses = made_up(seed, sites, programmes, overlapping=seed % 3)
        least = losses(plans[within_budgets(allocation, plans)]).sum(axis=1).min()
        bought = solved(allocation, losses)
        assert within_budgets(allocation, bought)
        assert losses(bought).sum() == pytest.approx(least)


@pytest.mark.parametrize(
    ("sites", "programmes", "overlapping", "share"),
    [(1, 11, 0, 0.999), (5, 7, 0, 0.98), (5, 7, 3, 0.98)],
)
def test_a_shortlist_gains_nearly_as_much_as_every_set(sites, programmes, overlapping, share):
    for seed in range(8):
        allocation, losses = made_up(seed, sites, programmes, overlapping=overlapping)
        plans = np.array([allocation.searched(losses), solved(allocation, losses)])
        found, best = (losses(allocation.nothing) - losses(plans)).sum(axis=1)
        assert within_budgets(allocation, plans).all() and found >= share * best


def at_two_sites(costs, left, budget):
    prices = Prices(np.array([costs] * 2, float), np.zeros(len(costs)), np.ones(2))
    allocation = Allocation(prices, budget, np.inf)
    return solved(allocation, lambda plans: np.where(plans, left, 1.0).prod(axis=-1) * [2, 1])


@pytest.mark.parametrize("other", [1.0, 1 - 1e-15, 1.05])
@pytest.mark.parametrize("cost", [0.0, 1.0])
def test_a_useless_or_harmful_item_is_not_bought(other, cost):
    assert at_two_sites([cost, 1.0], [other, 0.8], 5).tolist() == [[False, True]] * 2


def test_of_identical_items_the_cheaper_is_bought():
    assert at_two_sites([3, 2], [0.5, 0.5], 2.5).tolist() == [[False, True], [False, False]]


@pytest.mark.parametrize(("budget", "count"), [(2e7, 2), (2e7 - 0.01, 1), (0, 0)])
def test_a_budget_is_not_passed_by_a_penny(budget, count):
    assert at_two_sites([1e7], [0.5], budget).sum() == count


@pytest.mark.parametrize(
    ("costs", "budget", "words"),
    [
        ([1], -1, "budget"),
        ([1], np.nan, "budget"),
        ([1], None, "give a budget"),
        ([np.nan], 1, "cost"),
        ([-1], 1, "cost"),
        ([1] * 41, 3, "under a budget"),
    ],
)
def test_bad_amounts_are_refused(costs, budget, words):
    offers = [{"name": f"No. {n}", "scale": {"a": 0.5}, "cost": c} for n, c in enumerate(costs)]
    with pytest.raises(InputError, match=words):
        calibrate.spend(toy.fit_of(toy.study(interventions=offers)), budget)
