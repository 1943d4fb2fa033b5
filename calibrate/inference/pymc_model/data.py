"""All that a fit takes from its data, as NumPy arrays or as `pm.Data`, and the key of the rest.

So a compiled sampler serves other data of the same shape, and a backtest takes nothing from the
periods that it holds out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np

from calibrate._core.arrays import (
    Array,
    Booleans,
    Floats,
    Integers,
    Values,
    padded_times,
    padded_to,
)
from calibrate._core.files import digest
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model.coordinates import (
    Modes,
    modes_of,
    partially_centred,
    sampled_in_modes,
    site_levels,
)
from calibrate.model import families
from calibrate.model.equations import FitEquations

# With more sites × periods, sampling the padding would take longer than compiling does.
_MOST_PADDED = 400


@dataclass(frozen=True, eq=False)
class ModelData:
    """The data of a PyMC model, by what they are for."""

    # By latent component.
    designs: Mapping[str, Values]
    # [period]: 1 at the time to which outside figures apply.
    reference: Array
    # By series, and for `observed` by outside figure too.
    observed: Values
    exposures: Values
    modes: Mapping[str, Modes]
    # By partially centred parameter.
    site_levels: Values
    # By outside figure.
    errors: Values
    # By parameter, where its default prior follows the data.
    prior_arguments: Mapping[str, Values]

    def map(self, convert: Callable[[str, Array], Array]) -> Self:
        """The same with each array converted, given its name in the PyMC model."""

        def each(arrays: Values, before: str = "", after: str = "") -> dict[str, Any]:
            return {key: convert(f"{before}{key}{after}", array) for key, array in arrays.items()}

        return type(self)(
            {name: each(design, f"{name}_design_") for name, design in self.designs.items()},
            convert("design_reference", self.reference),
            each(self.observed, after="_data"),
            each(self.exposures, after="_exposure"),
            {
                name: Modes(**each(modes._asdict(), f"{name}_modes_"))
                for name, modes in self.modes.items()
            },
            each(self.site_levels, after="_site_levels"),
            each(self.errors, after="_sd"),
            {name: each(given, f"{name}_prior_") for name, given in self.prior_arguments.items()},
        )

    def by_name(self) -> dict[str, Array]:
        named: dict[str, Array] = {}
        self.map(named.setdefault)
        return named


@dataclass(frozen=True, eq=False)
class Cells:
    """Which cells of [site, period] each series' observed variable holds, and the sizes of all."""

    indices: Mapping[str, tuple[Integers, ...]]
    # Of the periods.
    times: Floats
    # The length of each vector of standard normals.
    innovations: Mapping[str, int]

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """The cells that hold values."""
        fitted = problem.timeline.fitted
        indices = {name: np.nonzero(np.isfinite(each)) for name, each in problem.observed.items()}
        return cls(indices, problem.times[:fitted], problem.discrepancy.innovations(fitted))

    @classmethod
    def padded(cls, problem: Problem) -> Self:
        """Every cell, and some periods more, so that other gaps and next month fit in too.

        The added cells have no weight and the added innovations no effect: the posterior is exact.
        """
        exact = cls.of(problem)
        times = padded_times(exact.times)
        grid = np.ones((len(problem.table.sites), len(times)))
        if grid.size > _MOST_PADDED:
            return exact
        longer = problem.discrepancy.innovations(len(times))
        innovations = {name: longer[name] for name in exact.innovations}
        return cls(dict.fromkeys(exact.indices, np.nonzero(grid)), times, innovations)

    def data(self, problem: Problem) -> ModelData:
        """The data of `problem` in these cells. One that it lacks gets a placeholder."""
        timeline, periods = problem.timeline, len(self.times)
        distances = np.abs(timeline.positions[: timeline.fitted] - problem.discrepancy.reference)
        observed, exposures = {}, {}
        for series in problem.series:
            column, whole = series.column, series.family in families.COUNTS
            values = np.nan_to_num(
                self._at(column, problem.observed[column]), nan=0 if whole else 1
            )
            observed[column] = values.astype(np.int64 if whole else float)
            exposure = problem.exposure(series)[:, : timeline.fitted]
            exposure = self._at(column, exposure)
            exposures[column] = np.where(exposure > 0, exposure, 1.0)
        figures = {each.name: each.linked(np.float64(each.value), np) for each in problem.evidence}
        return ModelData(
            designs=problem.discrepancy.padded_designs(
                timeline.fitted, periods, len(problem.table.sites)
            ),
            reference=np.eye(1, periods, int(distances.argmin()))[0],
            observed=observed | figures,
            exposures=exposures,
            modes={
                terms.series.column: modes_of(problem, terms).padded(
                    self.innovations[terms.innovations.name]
                )
                for terms in sampled_in_modes(problem)
            },
            site_levels={
                name: site_levels(problem, each)
                for name, each in partially_centred(problem).items()
            },
            errors={each.name: np.float64(each.sd) for each in problem.evidence},
            prior_arguments={
                name: {
                    key: np.float64(each) for key, each in problem.priors[name].arguments.items()
                }
                for name in problem.data_driven
            },
        )

    def for_density(self, problem: Problem) -> tuple[dict[str, Array], dict[str, Array]]:
        """Each `pm.Data` by name, and a weight for each cell: 0 where `problem` holds it out."""
        weights = {name: self.filled(problem, name).astype(float) for name in self.indices}
        return self.data(problem).by_name(), weights

    def filled(self, problem: Problem, column: str) -> Booleans:
        """Which of a series' cells hold a value."""
        return np.isfinite(self._at(column, problem.observed[column]))

    def _at(self, column: str, grid: Floats) -> Floats:
        return np.asarray(
            padded_to(grid, (len(grid), len(self.times)), np.nan)[self.indices[column]]
        )


def structure_key(problem: Problem, equations: FitEquations, cells: Cells) -> str | None:
    """Covers all that shapes the PyMC graph, and none of the data's values.

    None where a user's code is a part of the graph.
    """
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
