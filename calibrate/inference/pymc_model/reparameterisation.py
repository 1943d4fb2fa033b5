"""Exact changes of variable that straighten a posterior, and leave it as it is.

In each, PyMC samples a stand-in, and the parameter is a deterministic function of that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from calibrate._core import links
from calibrate._core.arrays import Values
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model.coordinates import stand_in
from calibrate.inference.pymc_model.modes import LinearTerms, Modes
from calibrate.inference.pymc_model.priors import Priors
from calibrate.inference.quiet_pymc import pm, pt
from calibrate.inference.unknowns import spread_name
from calibrate.model.observation import by_site_name


def non_centred(problem: Problem, name: str, scalars: Values) -> Any:
    """A pooled parameter at each site, from standard normal scores."""
    scores = pm.Normal(stand_in(by_site_name(name)), shape=(len(problem.table.sites),))
    offsets = scalars[spread_name(name)] * scores
    value = links.moved(scalars[name], offsets, problem.priors[name].support, pt)
    return pm.Deterministic(by_site_name(name), value)


def partly_centred(
    problem: Problem, name: str, scalars: Values, centres: Callable[[Any, Any], Any]
) -> Any:
    """A pooled parameter at each site, sampled about the centres that its mean and spread give."""
    support, spread = (
        problem.priors[name].support,
        pt.as_tensor(scalars[spread_name(name)], dtype=float),
    )
    mean, by_site = links.unbound(scalars[name], support, pt), by_site_name(name)
    centre, sd = centres(mean, spread)
    shape = (len(problem.table.sites),)
    scores = pm.Normal(stand_in(by_site), (mean - centre) / sd, spread / sd, shape=shape)
    return pm.Deterministic(by_site, links.bound(centre + sd * scores, support, pt))


@dataclass(frozen=True, eq=False)
class InModes:
    """The variables that sampling in eigenmodes gives."""

    # The innovations, and the other vectors of standard normals.
    vectors: dict[str, Any]
    coefficients: dict[str, Any]
    # How far the innovations move the logarithm of the series' level.
    level_shift: Any


def in_modes(priors: Priors, terms: LinearTerms, modes: Modes, scalars: Values) -> InModes:
    """Standard normal innovations, sampled about their approximate posterior."""
    name, scale = terms.innovations.name, scalars[terms.innovations.scale]
    fixed, typical = modes.variances[0], modes.variances[1]
    weight = (fixed + typical) / (fixed + scalars.get(terms.series.noise or "", 0.0) ** 2)
    precision = 1 + weight * scale**2 * modes.eigenvalues
    centre, root = weight * scale * modes.scores / precision, pt.sqrt(precision)
    shape = modes.eigenvalues.type.shape
    # So that the modes, and with them the innovations, are standard normal.
    amplitudes = centre + pm.Normal(stand_in(name), -centre * root, root, shape=shape) / root
    innovations = pm.Deterministic(name, (modes.eigenvectors * amplitudes).sum(axis=1))
    shifts = scale * (modes.shifts * amplitudes).sum(axis=1)
    coefficients = {}
    for row, each in enumerate(terms.coefficients, 1):
        prior = priors.problem.priors.get(each)
        if prior and prior.dist == "Normal" and not prior.truncated:
            coefficients[each] = pm.Deterministic(each, _shifted(priors, each, shifts[row]))
        elif prior:
            coefficients[each] = priors.variable(each)
    vectors, first = {name: innovations}, 1 + len(terms.coefficients)
    for each, basis in terms.vectors.items():
        shift, first = shifts[first : first + len(basis)], first + len(basis)
        sampled = pm.Normal(stand_in(each), shift, shape=(len(basis),))
        vectors[each] = pm.Deterministic(each, sampled - shift)
    return InModes(vectors, coefficients, shifts[0])


def as_level(priors: Priors, name: str, shift: Any, scalars: Values) -> tuple[Any, Any]:
    """An anchored scale and its value at each site, sampled as the logarithm of a series' level.

    `shift` is [site]: the logarithm of all else that the level is a product of.
    """
    log_scale = _shifted(priors, name, shift.mean())
    scale, problem = pm.Deterministic(name, pt.exp(log_scale)), priors.problem
    if name not in problem.pooled:
        return scale, scale[None]
    by_site, shape = by_site_name(name), (len(problem.table.sites),)
    levels = pm.Normal(
        stand_in(by_site), log_scale + shift, scalars[spread_name(name)], shape=shape
    )
    return scale, pm.Deterministic(by_site, pt.exp(levels - shift))


def _shifted(priors: Priors, name: str, shift: Any) -> Any:
    """A normal variable, sampled as its sum with `shift`."""
    prior = priors.arguments(name)
    return pm.Normal(stand_in(name), prior["mu"] + shift, prior["sigma"]) - shift
