"""The best set of items that a budget can buy, where the items interact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate.settings import limits

# Losses that differ by less than this part of their size are equal, and so are sums of money.
_EQUAL = 1e-10


@dataclass(frozen=True, eq=False)
class Choice:
    """The set of least expected loss."""

    # Its place among the sets.
    index: int
    # The chance that no set does better. A useless item on offer leaves that as it is.
    p_unbeaten: float
    # Its expected loss above that of the best set in each draw.
    regret: float


def affordable_sets(costs: Sequence[float] | Floats, budget: float) -> list[tuple[int, ...]]:
    """Every set of items within the budget, by size, from the empty set on."""
    if not budget >= 0:
        raise InputError(f"budget: {budget:g} cannot be spent; give 0 or more")
    for cost in costs:
        if not 0 <= cost < math.inf:
            raise InputError(f"cost: {cost:g} is not an amount of money; give 0 or more")
    most = budget * (1 + _EQUAL)
    items = [item for item, cost in enumerate(costs) if cost <= most]
    if len(items) > limits.BUDGET_INTERVENTIONS:
        raise InputError(
            f"budget: {len(items)} interventions are affordable, too many to try in every "
            f"combination; keep at most {limits.BUDGET_INTERVENTIONS}"
        )
    every = (each for size in range(len(items) + 1) for each in combinations(items, size))
    return [each for each in every if _cost(each, costs) <= most]


def choose(loss: Floats, sets: Sequence[Sequence[int]], costs: Sequence[float] | Floats) -> Choice:
    """The set of least expected `loss` [draw, set]; among equals the cheapest and smallest."""
    if loss.shape[1:] != (len(sets),) or not loss.size or not np.isfinite(loss).all():
        raise ValueError("the loss needs a finite value for each draw and set")
    least = loss.min(axis=1, keepdims=True)
    slack = _EQUAL * np.abs(least)
    regret = (loss - least).mean(axis=0)
    equals = np.flatnonzero(regret <= regret.min() + slack.mean()).tolist()
    index = min(equals, key=lambda each: (_cost(sets[each], costs), len(sets[each])))
    unbeaten = (loss <= least + slack)[:, index]
    return Choice(index, float(unbeaten.mean()), float(regret[index]))


def _cost(items: Sequence[int], costs: Sequence[float] | Floats) -> float:
    return math.fsum(costs[item] for item in items)
