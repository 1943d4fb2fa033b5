from itertools import product

import numpy as np
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

import calibrate
from calibrate._core.errors import InputError
from calibrate.decisions.spending import affordable_sets, choose


def losses(left, sets):
    """Each item leaves a part of the loss, so that items interact."""
    return np.column_stack([100 * left[:, list(each)].prod(axis=1) for each in sets])


def test_beats_picking_by_ratio():
    costs, cuts = np.array([6.0, 5.0, 5.0]), np.array([0.30, 0.22, 0.22])
    left = 1 - cuts * np.random.default_rng(0).lognormal(0, 0.3, (2000, 3))
    # The best ratio is the first item's, and after it nothing else is affordable.
    assert np.argmax(cuts / costs) == 0
    sets = affordable_sets(costs, 10)
    choice = choose(losses(left, sets), sets, costs)

    masks = [np.array(mask) for mask in product([False, True], repeat=3) if costs @ mask <= 10]
    every = np.array([100 * np.where(mask, left, 1).prod(axis=1) for mask in masks])
    best = every.mean(axis=1).argmin()
    assert sets[choice.index] == tuple(np.flatnonzero(masks[best])) == (1, 2)
    assert choice.p_unbeaten == pytest.approx(np.mean(every.argmin(axis=0) == best))
    assert choice.regret == pytest.approx(np.mean(every[best] - every.min(axis=0)))
    assert 0.5 < choice.p_unbeaten < 1


@pytest.mark.parametrize("other", [1.0, 1 - 1e-15, 1.05])
@pytest.mark.parametrize("cost", [0.0, 1.0])
def test_a_useless_or_harmful_item_is_not_bought(other, cost):
    costs = [cost, 1.0]
    sets = affordable_sets(costs, 5)
    choice = choose(losses(np.tile([other, 0.8], (10, 1)), sets), sets, costs)
    assert sets[choice.index] == (1,)
    assert choice.p_unbeaten == 1


def test_identical_items_tie_and_the_cheaper_is_bought():
    left = np.random.default_rng(0).uniform(0.5, 0.9, (100, 1)).repeat(2, axis=1)
    sets = affordable_sets([3, 2], 4)
    choice = choose(losses(left, sets), sets, [3, 2])
    assert sets[choice.index] == (1,)
    assert choice.p_unbeaten == 1
    assert choice.regret == 0


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(0, 9), max_size=6), st.integers(0, 30))
def test_the_sets_are_those_of_whole_number_arithmetic(tenths, budget):
    sets = affordable_sets([cost * 0.1 for cost in tenths], budget / 10)
    masks = product([0, 1], repeat=len(tenths))
    expected = [tuple(np.flatnonzero(mask)) for mask in masks if np.dot(mask, tenths) <= budget]
    assert sets[0] == ()
    assert sorted(sets) == sorted(expected)


@pytest.mark.parametrize(
    ("costs", "budget", "words"),
    [
        ([1], -1, "budget"),
        ([1], np.nan, "budget"),
        ([np.nan], 1, "cost"),
        ([-1], 1, "cost"),
        ([1] * 15, 3, "under a budget"),
    ],
)
def test_bad_amounts_are_refused(costs, budget, words):
    offers = [{"name": f"No. {n}", "scale": {"a": 0.5}, "cost": c} for n, c in enumerate(costs)]
    with pytest.raises(InputError, match=words):
        calibrate.spend(toy.fit_of(toy.study(interventions=offers)), budget)
