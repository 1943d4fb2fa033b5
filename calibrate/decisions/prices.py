"""What each intervention costs at each site over the forecast window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate.forecast.joint_draws import JointDraws
from calibrate.interventions.actions import Action


@dataclass(frozen=True, eq=False)
class Prices:
    """A purchase is a table [site, intervention] of what is bought."""

    # [site, intervention]. NaN where it is not on offer, or has no price.
    at_site: Floats
    # [intervention]: what the firm pays once, if any site has it.
    once: Floats
    # [site]: its hours, or its time at work, by which the sites share what is paid once.
    size: Floats

    @classmethod
    def of(cls, joint: JointDraws, actions: Sequence[Action]) -> Prices:
        """A site pays for the part of the window from its first period of work to its last."""
        problem = joint.problem
        column = "hours" if "hours" in problem.exposures else None
        work = np.nan_to_num(joint.exposure(column)[:, problem.timeline.window])
        begun, to_come = work.cumsum(axis=1) > 0, work[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
        # A window inside the data has no end of work in it.
        span = (begun & to_come).mean(axis=1) if work.any() else joint.is_open.astype(float)
        size = work.sum(axis=1) if work.any() else span
        worker_years = size / problem.table.hours_per_worker_year
        at_site = np.full((len(span), len(actions)), np.nan)
        for place, each in enumerate(actions):
            if each.cost is not None:
                price = each.cost * span + each.cost_per_worker * each.reach * worker_years
                at_site[:, place] = np.where(joint.offered(each) & (span > 0), price, np.nan)
        once = np.array([each.firm_cost for each in actions])
        if not problem.table.pooled:
            return cls(at_site + once, np.zeros_like(once), size)
        return cls(at_site, once, size)

    @property
    def offered(self) -> Booleans:
        return np.asarray(np.isfinite(self.at_site))

    def total(self, bought: Booleans) -> float:
        return math.fsum([*self.at_site[bought], *self.once[bought.any(axis=0)]])

    def shared_by(self, payers: Booleans) -> Floats:
        """[site, intervention], with what is paid once shared among its payers by their size."""
        running = np.cumsum(self.size[:, None] * payers, axis=0)
        due = self.once * (running / np.where(payers.any(axis=0), running[-1], 1.0))
        # Whole sums add up to the price exactly.
        due = np.where((due < self.once) & (self.once >= 1000), np.floor(due), due)
        return np.asarray(self.at_site + np.diff(due, axis=0, prepend=0.0))


def costs_alone(joint: JointDraws, actions: Sequence[Action]) -> Floats:
    """[site, intervention]: each bought wherever it is on offer. The firm follows many sites."""
    prices = Prices.of(joint, actions)
    own = (np.array(joint.sites) < len(joint.problem.table.sites))[:, None]
    costs = prices.shared_by(prices.offered & own)
    if len(joint.sites) == 1:
        return costs
    # A new site is judged as though it bore its part of what is paid once.
    costs[-1] += prices.once * prices.size[-1] / prices.size[:-1].sum()
    firm = np.where(prices.offered[:-1].any(axis=0), np.nansum(costs[:-1], axis=0), np.nan)
    return np.vstack([costs, firm])
