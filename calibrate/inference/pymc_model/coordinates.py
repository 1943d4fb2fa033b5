"""Which unknowns are sampled through a stand-in. `reparameterisation` makes the changes."""

from collections.abc import Mapping

import numpy as np

from calibrate._core import links
from calibrate._core.arrays import Floats
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model.modes import LinearTerms, linear_terms
from calibrate.model import families
from calibrate.model.observation import Series, by_site_name


def stand_in(name: str) -> str:
    """The name of the variable that is sampled in place of this one."""
    return f"{name}__sampled"


def anchored(problem: Problem) -> dict[str, Series]:
    """The scales known only through their product with an output, which is sampled instead."""
    found: dict[str, Series] = {}
    for series in problem.series:
        prior = problem.priors.get(series.anchor or "")
        if series.anchor and prior and prior.dist == "LogNormal" and not prior.truncated:
            found.setdefault(series.anchor, series)
    return found


def summed(problem: Problem) -> list[tuple[str, str]]:
    """Pairs (offset, scale) known only through their sum; sampled as log-sum and log-ratio."""
    return [
        (series.offset, stand_in(scale))
        for scale, series in anchored(problem).items()
        if series.offset in problem.priors
        and problem.priors[series.offset].support == links.POSITIVE
    ]


def sampled_in_modes(problem: Problem) -> list[LinearTerms]:
    """The innovations sampled in their eigenmodes: those of each anchored, positive series."""
    positive = (s for s in anchored(problem).values() if families.support(s) == links.POSITIVE)
    return [terms for series in positive if (terms := linear_terms(problem, series))]


def starting_values(problem: Problem, draws: Mapping[str, Floats]) -> dict[str, Floats]:
    """Prior draws as rough values of the free variables, on their unbounded scales."""
    free = {
        name: links.unbound(values, problem.priors[name].support)
        if name in problem.priors
        else values
        for name, values in draws.items()
    }
    anchors = anchored(problem)
    for name in problem.pooled:
        by_site = free.pop(by_site_name(name))
        if name in anchors:
            free[by_site_name(name)] = np.log(by_site)
    return free | {stand_in(name): values for name, values in free.items()}
