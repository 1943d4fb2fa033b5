"""Puts a PyMC model together: the data, then the unknowns, then the likelihood.

Where `coordinates` says so, PyMC samples an auxiliary variable, and the parameter is a
deterministic function of that.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from calibrate._core import links
from calibrate._core.arrays import Array, Values
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model.coordinates import (
    LinearTerms,
    Modes,
    auxiliary_name,
    non_identified_scales,
    sampled_in_modes,
)
from calibrate.inference.pymc_model.data import Cells, ModelData
from calibrate.inference.pymc_model.likelihood import Likelihood
from calibrate.inference.quiet_pymc import pm, pt, pytensor
from calibrate.inference.unknowns import spread_name
from calibrate.model.equations import EMULATOR_ERROR, FitEquations
from calibrate.model.observation import by_site_name

Tensors = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Priors:
    """Declares parameters in the PyMC model that is open."""

    problem: Problem
    # The arguments that are `pm.Data`, by parameter.
    from_data: Mapping[str, Values]

    def arguments(self, name: str) -> dict[str, Any]:
        return {**self.problem.priors[name].arguments, **self.from_data.get(name, {})}

    def variable(self, name: str) -> Any:
        """The parameter, with its own prior."""
        prior, arguments = self.problem.priors[name], self.arguments(name)
        if not prior.truncated:
            return getattr(pm, prior.dist)(name, **arguments)
        low, high = (np.float64(end) if math.isfinite(end) else None for end in prior.support)
        if prior.dist == "Normal":
            return pm.TruncatedNormal(name, **arguments, lower=low, upper=high)
        # Confining the sampler truncates the prior, up to a constant.
        return getattr(pm, prior.dist)(
            name,
            **arguments,
            default_transform=pm.distributions.transforms.Interval(low, high),
            initval=float(prior.quantile(0.5)),
        )


def build_model(
    problem: Problem,
    equations: FitEquations,
    likelihood: Likelihood | None = None,
    kind: Any = pm.Model,
) -> Any:
    """The problem as a `kind` of `pm.Model`. The usual `likelihood` has no padding."""
    likelihood = likelihood or Likelihood(problem, equations.likelihood, Cells.of(problem))
    # The graph runs in JAX, so nothing here should need a C compiler.
    with pytensor.config.change_flags(cxx=""), kind() as model:
        shared = likelihood.cells.data(problem).map(pm.Data)
        # PyMC takes a bare `pm.Data` alone for observed values.
        data = replace(shared.map(_of_fixed_shape), observed=shared.observed)
        priors = Priors(problem, data.prior_arguments)
        scalars, values, level_shifts = _unknowns(priors, data, likelihood.cells)
        if equations.emulator is not None:
            error = pm.Normal(EMULATOR_ERROR, shape=(equations.emulator.rank,))
            values[EMULATOR_ERROR] = error[None]
        for name, levels in data.site_levels.items():
            centres = partial(likelihood.centres, name, values, levels=levels)
            values[name] = _about_centres(problem, name, scalars, centres)
        raw = likelihood.outputs(values)
        # These scales come last, as each is sampled as its product with an output.
        for name, series in non_identified_scales(problem).items():
            shift = pt.log(raw[series.output].mean(axis=-1) + 1e-100)
            shift = shift + level_shifts.get(series.column, 0.0)
            for other in (*problem.model.output(series.output).scales, series.scale):
                if other in values:
                    shift = shift + pt.log(values[other])
            scalars[name], values[name] = _as_level(priors, name, shift, scalars)
        likelihood.observe(raw, values, scalars, data)
    return model


def _of_fixed_shape(name: str, shared: Any) -> Array:
    shape = np.shape(shared.get_value())
    return pt.specify_shape(shared, shape) if shape else shared


def _unknowns(priors: Priors, data: ModelData, cells: Cells) -> tuple[Tensors, Tensors, Tensors]:
    """The unknowns as scalars and as [site, ...], and how far they shift each series' log-level.

    The non-identified scales and the partially centred values need these, and so are left out.
    """
    problem = priors.problem
    by_modes = sampled_in_modes(problem)
    later = {name for terms in by_modes for name in terms.coefficients}
    later |= set(non_identified_scales(problem))
    fitted = {name: priors.variable(name) for name in problem.priors if name not in later}
    values: Tensors = {}
    level_shifts = {}
    for terms in by_modes:
        column = terms.series.column
        found = _in_modes(priors, terms, data.modes[column], problem.fixed | fitted)
        fitted |= found.coefficients
        values |= {name: each[None] for name, each in found.vectors.items()}
        level_shifts[column] = found.level_shift
    for name, length in cells.innovations.items():
        if name not in values:
            values[name] = pm.Normal(name, shape=(length,))[None]
    scalars = problem.fixed | fitted
    for name, variable in fitted.items():
        if name not in problem.pooled:
            values[name] = variable[None]
        elif name not in data.site_levels:
            values[name] = _non_centred(problem, name, scalars)
    return scalars, values, level_shifts


def _non_centred(problem: Problem, name: str, scalars: Values) -> Any:
    """A pooled parameter at each site, from standard normal scores."""
    scores = pm.Normal(auxiliary_name(by_site_name(name)), shape=(len(problem.table.sites),))
    offsets = scalars[spread_name(name)] * scores
    value = links.moved(scalars[name], offsets, problem.priors[name].support, pt)
    return pm.Deterministic(by_site_name(name), value)


def _about_centres(
    problem: Problem, name: str, scalars: Values, centres: Callable[[Any, Any], Any]
) -> Any:
    """A pooled parameter at each site, sampled about the centres that its mean and spread give."""
    support = problem.priors[name].support
    spread = pt.as_tensor(scalars[spread_name(name)], dtype=float)
    mean, by_site = links.unbound(scalars[name], support, pt), by_site_name(name)
    centre, sd = centres(mean, spread)
    shape = (len(problem.table.sites),)
    scores = pm.Normal(auxiliary_name(by_site), (mean - centre) / sd, spread / sd, shape=shape)
    return pm.Deterministic(by_site, links.bound(centre + sd * scores, support, pt))


@dataclass(frozen=True, eq=False)
class InModes:
    """The variables that sampling in eigenmodes gives."""

    # The innovations, and the other vectors of standard normals.
    vectors: dict[str, Any]
    coefficients: dict[str, Any]
    # How far the innovations move the logarithm of the series' level.
    level_shift: Any


def _in_modes(priors: Priors, terms: LinearTerms, modes: Modes, scalars: Values) -> InModes:
    """Standard normal innovations, sampled about their approximate posterior."""
    name, scale = terms.innovations.name, scalars[terms.innovations.scale]
    fixed, typical = modes.variances[0], modes.variances[1]
    weight = (fixed + typical) / (fixed + scalars.get(terms.series.noise or "", 0.0) ** 2)
    precision = 1 + weight * scale**2 * modes.eigenvalues
    centre, root = weight * scale * modes.scores / precision, pt.sqrt(precision)
    shape = modes.eigenvalues.type.shape
    # So that the modes, and with them the innovations, are standard normal.
    amplitudes = centre + pm.Normal(auxiliary_name(name), -centre * root, root, shape=shape) / root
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
        shift = shifts[first : first + len(basis)]
        first += len(basis)
        sampled = pm.Normal(auxiliary_name(each), shift, shape=(len(basis),))
        vectors[each] = pm.Deterministic(each, sampled - shift)
    return InModes(vectors, coefficients, shifts[0])


def _as_level(priors: Priors, name: str, shift: Any, scalars: Values) -> tuple[Any, Any]:
    """A non-identified scale and its value at each site, sampled as a series' log-level.

    `shift` is [site]: the logarithm of all else that the level is a product of.
    """
    log_scale = _shifted(priors, name, shift.mean())
    scale = pm.Deterministic(name, pt.exp(log_scale))
    problem = priors.problem
    if name not in problem.pooled:
        return scale, scale[None]
    by_site, shape = by_site_name(name), (len(problem.table.sites),)
    levels = pm.Normal(
        auxiliary_name(by_site), log_scale + shift, scalars[spread_name(name)], shape=shape
    )
    return scale, pm.Deterministic(by_site, pt.exp(levels - shift))


def _shifted(priors: Priors, name: str, shift: Any) -> Any:
    """A normal variable, sampled as its sum with `shift`."""
    prior = priors.arguments(name)
    return pm.Normal(auxiliary_name(name), prior["mu"] + shift, prior["sigma"]) - shift
