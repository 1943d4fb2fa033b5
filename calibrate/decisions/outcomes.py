"""What plans do to the objective on the same futures, and each one's verdict and rank at a site."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Z95
from calibrate.decisions.findings import (
    BASELINE,
    HARMS,
    HELPS,
    NEGLIGIBLE,
    PROBABLE,
    PROBABLY_HELPS,
    UNCLEAR,
)
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import (
    expected_cases,
    harm_shares,
    objective,
    site_shares,
    weights,
)
from calibrate.forecast.running import State, map_reduce
from calibrate.inference.problem import ALL_SITES, Goal
from calibrate.interventions.actions import Action

# A plan is the positions of its interventions. The empty plan is to do nothing.
# One that differs between sites has such positions for each site.
Plan = tuple[int, ...] | tuple[tuple[int, ...], ...]
_MOST_PIECES = 32
# Plans that have been run, for as long as their draws are in use: a new budget repeats most.
_KNOWN: WeakKeyDictionary[JointDraws, dict[Plan, State]] = WeakKeyDictionary()
# A share of the objective.
NEGLIGIBLE_EFFECT = 0.01
_UNITS = {
    "harm": "percent of harm",
    "days": "average cases' days lost",
    "cost": "average cases' cost",
}


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each is [plan, draw, site]. With many sites, the last is all of them together.

    An objective whose size the data cannot tell is a percentage of the first plan's.
    """

    sites: list[str]
    objective: Floats
    cases: Floats | None
    goal: Goal
    # Harm, days and cost in the units of `_UNITS`, where the objective is an injury rate.
    weighed: Mapping[str, Floats]

    @property
    def sign(self) -> int:
        return self.goal.sign

    @property
    def loss(self) -> Floats:
        """What a choice minimises. Where it counts cases or weighs them, it adds up over sites."""
        if self.goal.is_weighed:
            return self.weighed[self.goal.aim]
        return self.sign * (self.objective if self.cases is None else self.cases)

    @property
    def unit(self) -> str | None:
        """That of the loss; None where it is the objective's own."""
        return _UNITS.get(self.goal.aim, None if self.cases is None else "cases")

    @property
    def costed_cases(self) -> Floats:
        """The cases, each weighed by its cost against the average. A price multiplies these."""
        assert self.cases is not None
        return self.weighed.get("cost", self.cases)

    def aiming_at(self, aim: str) -> "Outcomes":
        return replace(self, goal=replace(self.goal, aim=aim))


def singles(joint: JointDraws) -> list[Plan]:
    """Nothing, then each intervention alone."""
    return [(), *((number,) for number in range(len(joint.problem.actions)))]


def outcomes(joint: JointDraws, plans: Sequence[Plan], key: str) -> Outcomes:
    """The gain of a plan at a site, draw by draw, is the fall in `loss` from the empty plan's."""
    known = _KNOWN.setdefault(joint, {})
    if new := [plan for plan in dict.fromkeys([(), *plans]) if plan not in known]:
        runs = len(new) * len(joint) * len(joint.sites)
        ahead = joint.since(joint.problem.timeline.window.start)
        work, keys = partial(_plans, ahead), (key, repr((new, len(joint), joint.sites)))
        size = max(1, len(new) // _MOST_PIECES)
        pieces = [(first, new[first : first + size]) for first in range(0, len(new), size)]
        ran = map_reduce("Interventions", keys, work, pieces, operator.or_, joint.equations, runs)
        for label, rows in ran.items():
            first, name = label.split()
            for plan, row in zip(new[int(first) :], rows, strict=False):
                known.setdefault(plan, {})[name] = row
    return gathered(joint, [known[plan] for plan in plans], known[()])


def gathered(joint: JointDraws, runs: Sequence[State], nothing: State) -> Outcomes:
    """The outcomes of plans, from what `run_plan` gave for each and for the empty one."""
    found = _stacked(runs)
    value, cases, sites = found["objective"], found.get("cases"), joint.site_names
    by_aim = _weighed(joint, found, nothing["objective"]) if joint.problem.goal.aim else {}
    if len(joint.sites) > 1:
        whole = value[..., :-1] @ site_shares(joint.known_sites())
        value, sites = np.dstack([value, whole]), [*sites, ALL_SITES]
        cases = None if cases is None else _with_total(cases)
        by_aim = {aim: _with_total(each) for aim, each in by_aim.items()}
    if joint.problem.in_percent:
        value = 100 * value / value[0]
    return Outcomes(sites, value, cases, joint.problem.goal, by_aim)


def _with_total(by_site: Floats) -> Floats:
    """A new site, which is last, is no part of the total."""
    return np.dstack([by_site, by_site[..., :-1].sum(axis=-1)])


def _weighed(joint: JointDraws, found: State, fitted: Floats) -> State:
    """Only the rate's change from the `fitted` one bears on harm, and never its level."""
    rate = found["objective"]
    relative = np.divide(rate, fitted, np.ones_like(rate), where=fitted > 0)
    cases = found.get("cases", rate * harm_shares(joint.problem)[list(joint.sites)])
    harm = found["deaths"] + found["injuries"] * relative
    return {"harm": harm, "days": cases * found["days"], "cost": cases * found["cost"]}


def _plans(joint: JointDraws, piece: tuple[int, Sequence[Plan]]) -> State:
    """Each array is named after the piece's first plan too, so that pieces need no joining."""
    first, plans = piece
    found = _stacked([run_plan(joint, plan) for plan in plans])
    return {f"{first} {name}": each for name, each in found.items()}


def _stacked(runs: Sequence[State]) -> State:
    return {name: np.array(np.broadcast_arrays(*(run[name] for run in runs))) for name in runs[0]}


def actions_in(joint: JointDraws, plan: Plan) -> list[Action]:
    """Every intervention, on offer only at the sites where the plan has it.

    The rest run at intensity 0, so that every plan does the same arithmetic.
    """
    by_site: Sequence[Any] = (
        plan if plan and isinstance(plan[0], tuple) else [plan] * len(joint.sites)
    )
    sets = dict(zip(joint.sites, by_site, strict=True))
    return [
        replace(each, not_at=each.not_at | {site for site in sets if place not in sets[site]})
        for place, each in enumerate(joint.problem.actions)
    ]


def run_plan(joint: JointDraws, plan: Plan) -> State:
    """[draw, site] of the objective under one plan, and of what weighs its cases."""
    name = joint.problem.goal.output.name
    actions = actions_in(joint, plan)
    outputs = joint.outputs([name], actions)
    cases = expected_cases(joint, outputs)
    found = {"objective": objective(joint, outputs[name])}
    if joint.problem.goal.aim:
        found |= weights(joint, actions)
    return found if cases is None else found | {"cases": cases}


def chance_of_least(loss: Floats) -> Floats:
    """For [option, draw], how often each option is the best. Equal options share a draw."""
    least = loss <= loss.min(axis=0) + 1e-12 * np.abs(loss).max(axis=0)
    return np.asarray((least / least.sum(axis=0)).mean(axis=1))


class _Tier(IntEnum):
    """Groups in their order. No tie spans two of them."""

    FREE = auto()
    HELPFUL = auto()
    UNPRICED = auto()
    NEGLIGIBLE = auto()
    NO_GAIN = auto()
    HARMFUL = auto()


@dataclass(frozen=True, eq=False)
class SiteGains:
    """What each option gains at one site, draw by draw. Option 0 is to do nothing."""

    # [option, draw]: the fall in the loss, in cases where the objective counts any. Where it
    # weighs them, it is a percentage of the site's own.
    gain: Floats
    # The size of the objective with no intervention, in the same units.
    size: float
    costs: Floats
    # [1 + resample, option], or None where the order does not use the indices.
    totals: Floats | None

    @classmethod
    def of(
        cls, found: Outcomes, site: int, costs: Floats | None = None, totals: Floats | None = None
    ) -> "SiteGains":
        """Only an order by value needs `costs`, and only one by index the `totals`."""
        costs = np.zeros(len(found.objective)) if costs is None else costs
        value = found.objective[..., site]
        if found.goal.is_weighed:
            value = found.loss[..., site]
            value = 100 * value / (value[0].mean() or 1.0)
        elif found.cases is not None and found.cases[0, :, site].any():
            value = found.cases[..., site]
        if totals is not None:
            totals = np.column_stack([np.zeros(len(totals)), np.nan_to_num(totals)])
        gain = found.sign * (value[0] - value)
        # Round-off is no effect.
        gain = np.where(np.abs(gain) > 1e-12 * np.abs(value[0]), gain, 0.0)
        return cls(gain, float(np.abs(value[0]).mean()), costs, totals)

    def percent(self, option: int) -> float:
        """The mean gain, as a percentage of the objective."""
        return 100 * float(self.gain[option].mean()) / (self.size or np.nan)

    def verdict(self, option: int) -> str:
        gain = self.gain[option]
        if option == 0:
            return BASELINE
        if abs(gain.mean()) <= NEGLIGIBLE_EFFECT * self.size:
            return NEGLIGIBLE
        if gain.mean() > 0 and (gain > 0).mean() >= PROBABLE:
            return HELPS if (gain < 0).mean() <= 0.05 else PROBABLY_HELPS
        return HARMS if (gain < 0).mean() >= PROBABLE else UNCLEAR

    def is_expected_to_help(self, option: int) -> bool:
        """On average and on most draws, by more than a negligible amount."""
        gain = self.gain[option]
        return bool(gain.mean() > NEGLIGIBLE_EFFECT * self.size and np.sign(gain).mean() >= 0)

    def scores(self, by: str) -> Floats:
        """[option, draw], higher being better."""
        if by != "value":
            return self.gain
        # What is free ranks by its effect, ahead of all that costs; what has no cost gets no value.
        costs = np.where(self.costs > 0, self.costs, 1e-9 * max(np.nanmax(self.costs), 1.0))
        return np.asarray(self.gain / np.where(np.isnan(self.costs), np.inf, costs)[:, None])

    def chances_of_best(self, by: str, among: Sequence[int]) -> dict[int, float]:
        chances = chance_of_least(-self.scores(by)[among]) if among else ()
        return dict(zip(among, chances, strict=True))

    def ranks(self, by: str, among: Sequence[int]) -> dict[int, int]:
        """The rank of each of these options, best first."""
        scores = self.scores(by)
        measure = scores.mean(axis=1) if self.totals is None else self.totals[0]
        # Doing nothing has no index.
        options = [option for option in among if option or by != "index"]
        tiers = {option: self._tier(option, by) for option in options}

        def merit(option: int) -> tuple[int, float, float]:
            # Among those that do not help, the least harm comes first.
            helping = tiers[option] < _Tier.NO_GAIN
            return (
                tiers[option],
                -(measure if helping else self.gain.mean(axis=1))[option],
                -self.gain[option].mean(),
            )

        ranks: dict[int, int] = {}
        leader = None
        for place, option in enumerate(sorted(options, key=merit), 1):
            if (
                leader is None
                or tiers[leader] != tiers[option]
                or self._apart(scores, leader, option)
            ):
                leader = option
            ranks[option] = ranks.get(leader, place)
        return ranks

    def _tier(self, option: int, by: str) -> _Tier:
        verdict, cost = self.verdict(option), self.costs[option]
        if verdict in (HARMS, UNCLEAR) and not self.is_expected_to_help(option):
            return _Tier.HARMFUL
        if self.gain[option].mean() <= 0:
            return _Tier.NO_GAIN
        if verdict == NEGLIGIBLE:
            return _Tier.NEGLIGIBLE
        if by != "value" or cost > 0:
            return _Tier.HELPFUL
        return _Tier.FREE if cost == 0 else _Tier.UNPRICED

    def _apart(self, scores: Floats, first: int, second: int) -> bool:
        if not (scores[first].any() or scores[second].any()):
            scores = self.gain
        gap = scores[first] - scores[second]
        gap = np.where(np.abs(gap) > 1e-9 * np.abs(scores[first]), gap, 0.0)
        if (gap > 0).mean() + (gap == 0).mean() / 2 < PROBABLE:
            return False
        if self.totals is None:
            return True
        difference = self.totals[:, first] - self.totals[:, second]
        return bool(abs(difference[0]) > Z95 * np.std(difference[1:], ddof=1))
