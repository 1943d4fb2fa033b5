"""The key of a problem's PyMC model: all that shapes its graph, and none of the data's values."""

from dataclasses import replace

import jax
import numpy as np

from calibrate._core.files import digest
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model.coordinates import sampled_in_modes
from calibrate.inference.pymc_model.data import Cells
from calibrate.model.equations import FitEquations


def structure_key(problem: Problem, equations: FitEquations, cells: Cells) -> str | None:
    """Problems with one key have one graph. None where a user's code is a part of it."""
    own = equations.likelihood.key
    if own is None or any(series.custom for series in problem.series):
        return None
    data, _ = cells.for_density(problem)
    priors = {
        name: (prior.dist, prior.lower, prior.upper, name in problem.data_driven or prior.arguments)
        for name, prior in problem.priors.items()
    }
    parts = (
        priors,
        problem.fixed,
        problem.pooled,
        problem.model_inputs,
        len(problem.table.sites),
        {each.name: each.scales for each in problem.model.outputs},
        problem.series,
        [replace(each, value=0.0, sd=1.0) for each in problem.evidence],
        [each.key for each in problem.discrepancy.components],
        [(*terms.coefficients, *terms.vectors) for terms in sampled_in_modes(problem)],
        equations.emulator and equations.emulator.rank,
        cells.innovations,
        jax.tree.map(np.shape, data),
    )
    return digest(
        own, repr(parts), *map(np.ndarray.tobytes, jax.tree.leaves([cells.times, cells.indices]))
    )
