"""What plans do to the objective, draw by draw, on the same futures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import expected_cases, objective, site_shares
from calibrate.forecast.running import State, joined, map_reduce
from calibrate.inference.problem import ALL_SITES

# A plan is the positions of its interventions. The empty plan is to do nothing.
Plan = tuple[int, ...]
_MOST_PIECES = 32
# Plans that have been run, for as long as their draws are in use: a new budget repeats most.
_KNOWN: WeakKeyDictionary[JointDraws, dict[Plan, State]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each is [plan, draw, site]. With many sites, the last is all of them together.

    An objective whose size the data cannot tell is a percentage of the first plan's.
    """

    sites: list[str]
    objective: Floats
    cases: Floats | None
    sign: int

    @property
    def loss(self) -> Floats:
        return self.sign * self.objective


def singles(joint: JointDraws) -> list[Plan]:
    """Nothing, then each intervention alone."""
    return [(), *((number,) for number in range(len(joint.problem.actions)))]


def outcomes(joint: JointDraws, plans: Sequence[Plan], key: str) -> Outcomes:
    known = _KNOWN.setdefault(joint, {})
    if new := [plan for plan in dict.fromkeys(plans) if plan not in known]:
        runs = len(new) * len(joint) * len(joint.sites)
        work, keys = partial(_plans, joint), (key, repr((new, len(joint), joint.sites)))
        size = max(1, len(new) // _MOST_PIECES)
        pieces = [new[first : first + size] for first in range(0, len(new), size)]
        ran = map_reduce("Interventions", keys, work, pieces, joined, joint.equations, runs)
        for row, plan in enumerate(new):
            known[plan] = {name: each[row] for name, each in ran.items()}
    found = {name: np.array([known[plan][name] for plan in plans]) for name in known[plans[0]]}
    value, cases, sites = found["objective"], found.get("cases"), joint.site_names
    if len(joint.sites) > 1:
        whole = value[..., :-1] @ site_shares(joint.known_sites())
        value, sites = np.dstack([value, whole]), [*sites, ALL_SITES]
        cases = None if cases is None else np.dstack([cases, cases[..., :-1].sum(axis=-1)])
    if joint.problem.in_percent:
        value = 100 * value / value[0]
    return Outcomes(sites, value, cases, joint.problem.goal.sign)


def _plans(joint: JointDraws, plans: Sequence[Plan]) -> State:
    found = [_one_plan(joint, plan) for plan in plans]
    return {name: np.array([each[name] for each in found]) for name in found[0]}


def _one_plan(joint: JointDraws, plan: Plan) -> State:
    problem = joint.problem
    name = problem.goal.output.name
    # Interventions outside the plan run at intensity 0, so that every plan does the same
    # arithmetic.
    chosen = np.isin(np.arange(len(problem.actions)), plan).astype(float)
    outputs = joint.outputs([name], problem.actions, chosen)
    cases = expected_cases(joint, outputs)
    found = {"objective": objective(joint, outputs[name])}
    return found if cases is None else found | {"cases": cases}


def chance_of_least(loss: Floats) -> Floats:
    """For [option, draw], how often each option is the best. Equal options share a draw."""
    least = loss <= loss.min(axis=0) + 1e-12 * np.abs(loss).max(axis=0)
    return np.asarray((least / least.sum(axis=0)).mean(axis=1))
