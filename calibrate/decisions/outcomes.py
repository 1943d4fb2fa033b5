"""What plans do to the objective, draw by draw, on the same futures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from calibrate.arrays import Floats
from calibrate.forecast.objective import expected_cases, objective, site_shares
from calibrate.forecast.worlds import Worlds
from calibrate.problem import ALL_SITES
from calibrate.sensitivity.running import State, fold, joined

# A plan is the positions of its interventions. The empty plan is to do nothing.
Plan = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each is [plan, draw, site]. With many sites, the last is all of them together."""

    sites: list[str]
    objective: Floats
    cases: Floats | None
    sign: int

    @property
    def loss(self) -> Floats:
        return self.sign * self.objective


def singles(worlds: Worlds) -> list[Plan]:
    """Nothing, then each intervention alone."""
    return [(), *((number,) for number in range(len(worlds.problem.actions)))]


def outcomes(worlds: Worlds, plans: Sequence[Plan], key: str) -> Outcomes:
    runs = len(plans) * len(worlds) * len(worlds.sites)
    work = partial(_one_plan, worlds)
    keys = key, repr((plans, len(worlds), worlds.sites))
    found = fold("Interventions", keys, work, plans, joined, worlds.equations, runs)
    value, cases, sites = found["objective"], found.get("cases"), worlds.site_names
    if len(worlds.sites) > 1:
        whole = value[..., :-1] @ site_shares(worlds.known_sites())
        value, sites = np.dstack([value, whole]), [*sites, ALL_SITES]
        cases = None if cases is None else np.dstack([cases, cases[..., :-1].sum(axis=-1)])
    return Outcomes(sites, value, cases, worlds.problem.goal.sign)


def _one_plan(worlds: Worlds, plan: Plan) -> State:
    problem = worlds.problem
    name = problem.goal.output.name
    # Interventions outside the plan run at intensity 0, so that every plan does the same
    # arithmetic.
    chosen = np.isin(np.arange(len(problem.actions)), plan).astype(float)
    outputs = worlds.outputs([name], problem.actions, chosen)
    cases = expected_cases(worlds, outputs)
    found = {"objective": objective(worlds, outputs[name])[None]}
    return found if cases is None else found | {"cases": cases[None]}


def chance_of_least(loss: Floats) -> Floats:
    """For [option, draw], how often each option is the best. Equal options share a draw."""
    least = loss <= loss.min(axis=0) + 1e-12 * np.abs(loss).max(axis=0)
    return np.asarray((least / least.sum(axis=0)).mean(axis=1))
