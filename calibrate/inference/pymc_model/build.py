"""Puts a PyMC model together: the data, then the unknowns, then the likelihood."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calibrate._core.arrays import Array
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model import reparameterisation
from calibrate.inference.pymc_model.coordinates import anchored, sampled_in_modes
from calibrate.inference.pymc_model.data import Cells, ModelData
from calibrate.inference.pymc_model.likelihood import Likelihood
from calibrate.inference.pymc_model.priors import Priors
from calibrate.inference.quiet_pymc import pm, pt, pytensor
from calibrate.model.equations import EMULATOR_ERROR, FitEquations

Tensors = dict[str, Any]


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
            values[name] = reparameterisation.partly_centred(problem, name, scalars, centres)
        raw = likelihood.outputs(values)
        # These scales come last, as each is sampled as its product with an output.
        for name, series in anchored(problem).items():
            shift = pt.log(raw[series.output].mean(axis=-1) + 1e-100)
            shift = shift + level_shifts.get(series.column, 0.0)
            for other in (*problem.model.output(series.output).scales, series.scale):
                if other in values:
                    shift = shift + pt.log(values[other])
            scalars[name], values[name] = reparameterisation.as_level(priors, name, shift, scalars)
        likelihood.observe(raw, values, scalars, data)
    return model


def _of_fixed_shape(name: str, shared: Any) -> Array:
    shape = np.shape(shared.get_value())
    return pt.specify_shape(shared, shape) if shape else shared


def _unknowns(priors: Priors, data: ModelData, cells: Cells) -> tuple[Tensors, Tensors, Tensors]:
    """All but the anchored and the pinned: as scalars, as [site, ...], and each level's shift."""
    problem = priors.problem
    in_modes = sampled_in_modes(problem)
    later = {name for terms in in_modes for name in terms.coefficients}
    later |= set(anchored(problem))
    fitted = {name: priors.variable(name) for name in problem.priors if name not in later}
    values: Tensors = {}
    level_shifts = {}
    for terms in in_modes:
        column = terms.series.column
        found = reparameterisation.in_modes(
            priors, terms, data.modes[column], problem.fixed | fitted
        )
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
            values[name] = reparameterisation.non_centred(problem, name, scalars)
    return scalars, values, level_shifts
