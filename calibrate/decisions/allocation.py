"""The purchase of least loss within a budget, as a multiple-choice knapsack with fixed charges.

Interventions overlap, so their gains do not add up at a site, but the sites' losses do. Each site
therefore takes one of its candidate sets, each of which has been run through the model as a whole.
Where there are few sets, all are candidates and the answer is exact. Otherwise they are shortlisted
by taking the interventions' effects to multiply, which for most programmes they do.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import optimize, sparse

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate.decisions.prices import Prices

# Losses that differ by less than this part of their size are equal, and so are sums of money.
EQUAL = 1e-10
# How often the shortlist is drawn up again, around the best purchase so far.
_PASSES = 4
# With more than a few sets, the solver stops within this part of the best gain. So does the search.
_GAP, _FEW_SETS = 1e-3, 500
# It is stopped by its branches and not by the clock, so that every machine buys the same.
# A branch costs more with more sets, so the limit is on branches × sets.
_MOST_WORK, _LEAST_NODES = 100_000, 50
# A site's frontier tells apart effects that differ by this part of all its effects together.
_FINEST = 1e-4
_solving = threading.Lock()

# From purchases [purchase, site, intervention] to their expected losses [purchase, site].
Losses = Callable[[Booleans], Floats]


@dataclass(frozen=True, eq=False)
class Allocation:
    """What can be bought, and the most that the firm and each site may spend. Either may be inf."""

    prices: Prices
    budget: float
    site_budget: float

    @property
    def nothing(self) -> Booleans:
        return np.zeros_like(self.prices.offered)

    @property
    def most_at_a_site(self) -> float:
        return min(self.budget, self.site_budget) * (1 + EQUAL)

    @property
    def shortlisted(self) -> int:
        """How many sets near its own spending each site tries, in each pass of the search."""
        return int(np.clip(1000 // len(self.nothing), 5, 250))

    def affords(self, bought: Booleans) -> bool:
        return self.prices.total(bought) <= self.budget * (1 + EQUAL)

    def every_set(self, most: int) -> Booleans | None:
        """[set, site, intervention]: each set that some site can afford, or None if over `most`."""
        offered = self.prices.offered
        cheapest = np.where(offered, self.prices.at_site, np.inf).min(axis=0)
        sets, costs = np.zeros((1, len(cheapest)), bool), np.zeros(1)
        for place in np.flatnonzero(offered.any(axis=0)):
            room = costs + cheapest[place] <= self.most_at_a_site
            sets = np.vstack([sets, sets[room] | (np.arange(len(cheapest)) == place)])
            costs = np.append(costs, costs[room] + cheapest[place])
            if len(sets) > most:
                return None
        return np.asarray(sets[:, None] & offered)

    def best_of(self, candidates: Booleans, loss: Floats) -> Booleans:
        """The best purchase that takes each site's set from any candidate. The first is nothing."""
        cost = np.where(candidates, self.prices.at_site, 0.0).sum(axis=2)
        kept = [
            self._undominated(candidates[:, site], cost[:, site], loss[:, site])
            for site in range(loss.shape[1])
        ]
        favourites = [rows[loss[rows, site].argmin()] for site, rows in enumerate(kept)]
        if self.affords(bought := candidates[favourites, np.arange(len(kept))]):
            return np.asarray(bought)
        rows, sites = np.concatenate(kept), np.repeat(range(len(kept)), list(map(len, kept)))
        gain = loss[0, sites] - loss[rows, sites]
        return self._solved(sites, candidates[rows, sites], cost[rows, sites], gain)

    def _undominated(self, sets: Booleans, cost: Floats, loss: Floats) -> Integers:
        """A site's affordable sets, less any that a cheaper or smaller one does as well as."""
        charged, slack = sets[:, self.prices.once > 0], EQUAL * np.abs(loss).max()
        kept: list[int] = []
        for row in np.lexsort([sets.sum(axis=1), cost]):
            no_more_charged = (charged[kept] <= charged[row]).all(axis=1)
            beaten = (no_more_charged & (loss[kept] <= loss[row] + slack)).any()
            if cost[row] <= self.most_at_a_site and not beaten:
                kept.append(row)
        return np.array(kept)

    def _solved(self, sites: Integers, sets: Booleans, cost: Floats, gain: Floats) -> Booleans:
        """One binary for each site's set, and then one for each price that the firm pays once."""
        once, count = self.prices.once, len(self.nothing)
        charged = np.flatnonzero(once)
        takes = sparse.csr_array((np.ones(len(sites)), (sites, np.arange(len(sites)))))
        unpaid = sparse.csr_array((count, len(charged)))
        rules = [optimize.LinearConstraint(sparse.hstack([takes, unpaid]), 1, 1)]
        for number, place in enumerate(charged):
            paid = np.tile(np.arange(len(charged)) == number, (count, 1))
            uses = sparse.hstack([takes * sets[:, place], -paid.astype(float)])
            rules.append(optimize.LinearConstraint(uses, ub=0))
        # Where prices are alike, this bound spares it the search for one more purchase.
        most = (
            np.sort(self.prices.at_site[self.prices.offered]).cumsum() <= self.budget * (1 + EQUAL)
        ).sum()
        rules.append(optimize.LinearConstraint(np.append(sets.sum(axis=1), 0 * charged), ub=most))
        # The solver's tolerances are absolute, so both scales are set here.
        objective = np.append(-1e3 * gain / gain.max(), np.zeros(len(charged)))
        spending = 1e3 * np.append(cost, once[charged]) / (self.budget or 1.0)
        margin, gap = 0.0, _GAP if len(sites) > _FEW_SETS else 0.0
        nodes = max(_LEAST_NODES, _MOST_WORK // len(sites))
        while True:
            within = optimize.LinearConstraint(spending, ub=1e3 * bool(self.budget) - margin)
            with _no_output():
                found = optimize.milp(
                    objective,
                    integrality=1,
                    bounds=optimize.Bounds(0, 1),
                    constraints=[*rules, within],
                    options={"mip_rel_gap": gap, "node_limit": nodes},
                )
            bought = sets[found.x[: len(sites)] > 0.5]
            if self.affords(bought):
                return np.asarray(bought)
            # Those tolerances let it overspend by a hair.
            margin = 10 * margin or 1e-5

    def searched(self, losses: Losses) -> Booleans:
        """The best purchase among shortlists, each made from the effects next to the last best."""
        bought = self.nothing
        candidates, loss = bought[None], losses(bought[None])
        for _ in range(_PASSES):
            near = self.neighbours(bought)
            near_loss = losses(near)
            shortlist = np.array(list(self._shortlist(Product.around(bought, near_loss), bought)))
            candidates = np.concatenate([candidates, near, shortlist])
            loss = np.concatenate([loss, near_loss, losses(shortlist)])
            best = self.best_of(candidates, loss)
            gain = loss[0].sum() - near_loss[0].sum()
            improved = near_loss[0].sum() - losses(best[None]).sum()
            bought = best if improved >= 0 else bought
            if improved <= _GAP * gain:
                break
        return bought

    def neighbours(self, bought: Booleans) -> Booleans:
        """The purchase itself, and then with each intervention added or dropped at every site."""
        changes = np.eye(bought.shape[1] + 1, bought.shape[1], -1, dtype=bool)[:, None]
        return np.asarray(bought ^ (changes & self.prices.offered))

    def _shortlist(self, product: Product, bought: Booleans) -> Iterator[Booleans]:
        """Good purchases, under the firm's own prices as now paid and as a greedy buyer would."""
        paid, now = self._worth_paying(product), bought.any(axis=0) & (self.prices.once > 0)
        yield from self._near_greedy(product, paid, self.shortlisted)
        if bought.any() and (now != paid).any():
            yield from self._near_greedy(product, now, self.shortlisted)
        for other in self._one_change_from(paid):
            yield from self._near_greedy(product, other, self.shortlisted // 10)

    def _near_greedy(self, product: Product, paid: Booleans, count: int) -> Iterator[Booleans]:
        """The greedy purchase, and each site's best sets that cost about what it spends there."""
        usable, rough = self._usable(product, paid), self._filled(product, paid)
        yield rough
        nearest = []
        for site, costs in enumerate(self.prices.at_site if count else ()):
            sets, cost = _frontier(costs, product.logs[site], usable[site], self.most_at_a_site)
            aim = costs[rough[site]].sum() if np.isfinite(self.budget) else cost.max()
            nearest.append(sets[np.argsort(np.abs(cost - aim), kind="stable")[:count]])
        for turn in range(max(map(len, nearest), default=0)):
            yield np.array([sets[min(turn, len(sets) - 1)] for sets in nearest])

    def greedy(self, product: Product) -> Booleans:
        """A good purchase, quickly: the steps that gain most for the money, while it lasts."""
        return self._filled(product, self._worth_paying(product))

    def _worth_paying(self, product: Product) -> Booleans:
        """[intervention]: the firm's own prices to pay, changed one by one while that gains."""
        paid = np.zeros(len(self.prices.once), bool)
        while others := self._one_change_from(paid):
            best = min([paid, *others], key=lambda each: product.loss(self._filled(product, each)))
            if best is paid:
                break
            paid = best
        return paid

    def _one_change_from(self, paid: Booleans) -> Sequence[Booleans]:
        once = self.prices.once
        changed = paid ^ np.eye(len(once), dtype=bool)[once > 0]
        return list(changed[changed @ once <= self.budget * (1 + EQUAL)])

    def _usable(self, product: Product, paid: Booleans) -> Booleans:
        open_to_all = paid | (self.prices.once == 0)
        affordable = self.prices.at_site <= self.most_at_a_site
        return np.asarray(affordable & open_to_all & (product.logs < -EQUAL))

    def _filled(self, product: Product, paid: Booleans) -> Booleans:
        """The greedy purchase, once the firm has paid these of its own prices."""
        usable = self._usable(product, paid)
        cost = np.where(usable, self.prices.at_site, 0.0)
        cut = np.where(usable, -np.expm1(product.logs), 0.0)
        # At a site the order of merit is the same whatever has been bought before.
        merit = cut / np.maximum(cost, EQUAL)
        sites, order = np.arange(len(cost))[:, None], np.argsort(-merit, axis=1)
        cost, cut, merit = cost[sites, order], cut[sites, order], merit[sites, order]
        left = np.cumprod(np.column_stack([product.stake, 1 - cut[:, :-1]]), axis=1)
        merit = np.where(cost.cumsum(axis=1) <= self.most_at_a_site, merit * left, 0.0).ravel()
        steps = np.argsort(-merit)[: np.count_nonzero(merit)]
        money = self.budget * (1 + EQUAL) - paid @ self.prices.once
        steps = steps[cost.ravel()[steps].cumsum() <= money]
        bought = self.nothing
        bought[steps // cost.shape[1], order.ravel()[steps]] = True
        return bought


@dataclass(frozen=True, eq=False)
class Product:
    """The losses if effects multiplied, which is exact at one purchase and at its neighbours."""

    # [..., site]: the loss with nothing bought.
    stake: Floats
    # [..., site, intervention]: the logarithm of the share of it that each leaves.
    logs: Floats

    @classmethod
    def around(cls, bought: Booleans, loss: Floats) -> Product:
        """From the losses [neighbour, ..., site]. Sums of them may be out by a constant."""
        loss = loss + cls.lift(loss)
        logs = np.log(loss + EQUAL * (loss.max() or 1.0))
        logs = np.moveaxis(logs[1:] - logs[0], 0, -1) * np.where(bought, -1, 1)
        return cls(loss[0] / np.exp((logs * bought).sum(axis=-1)), logs)

    @staticmethod
    def lift(loss: Floats) -> float:
        """What can be negative has no ratios. Far above zero, to multiply is nearly to add."""
        return 0.0 if loss.min() >= 0 else 1e3 * float(np.abs(loss).max())

    def loss(self, bought: Booleans) -> Floats:
        """[...], summed over the sites."""
        return np.asarray(np.vecdot(self.stake, np.exp(np.vecdot(self.logs, bought))))


@contextmanager
def _no_output() -> Iterator[None]:
    """HiGHS sometimes prints a line for its developers, which would land in a command's table."""
    with _solving, Path(os.devnull).open("wb") as nowhere:
        usual = os.dup(1)
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(usual, 1)
            os.close(usual)


def _frontier(
    costs: Floats, logs: Floats, usable: Booleans, most: float
) -> tuple[Booleans, Floats]:
    """The sets that leave less than any cheaper one, with their costs (Nemhauser and Ullmann)."""
    sets, cost, left = np.zeros((1, len(costs)), bool), np.zeros(1), np.zeros(1)
    step = _FINEST * -logs[usable].sum()
    for place in np.flatnonzero(usable):
        sets = np.vstack([sets, sets | (np.arange(len(costs)) == place)])
        cost, left = np.append(cost, cost + costs[place]), np.append(left, left + logs[place])
        order = np.lexsort([left, cost])
        least = np.minimum.accumulate(np.floor(left[order] / step))
        kept = order[(np.diff(least, prepend=np.inf) < 0) & (cost[order] <= most)]
        sets, cost, left = sets[kept], cost[kept], left[kept]
    return sets, cost
