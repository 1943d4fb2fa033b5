"""A data column as a covariate: a regression term on a series' link scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError
from calibrate.latent.component import BY_SITE, DEFAULT_SOURCE, LinearForm
from calibrate.latent.scope import Scope
from calibrate.model.definition import Parameter
from calibrate.model.table import Table
from calibrate.study.inputs import input_over
from calibrate.study.study import Study


@dataclass(frozen=True, eq=False)
class Covariate:
    """Its coefficient is for a rise of one standard deviation."""

    scope: Scope
    input: str
    # [site, period], standardised. A new site is last, and has the mean of the others.
    scores: Floats
    sd: float
    lasting = False

    @property
    def name(self) -> str:
        return f"{self.column}_with_{self.input}"

    @property
    def column(self) -> str:
        return self.scope.series.column

    @property
    def words(self) -> str:
        return f"the association with {self.input}"

    def parameters(self) -> list[Parameter]:
        return [
            Parameter(
                self.name,
                prior=Prior("Normal", {"mu": 0.0, "sigma": 0.25 * self.scope.unit}),
                label=f"Association of {self.scope.label} with {self.input}",
                unit=f"link scale, for a rise of {self.sd:.3g}",
                source=DEFAULT_SOURCE,
                reason="Either direction; a doubling for one standard deviation is unlikely",
                role="observation",
            )
        ]

    def innovations(self, periods: int) -> Mapping[str, int]:
        return {}

    def design(self, periods: int) -> Mapping[str, Floats]:
        return {BY_SITE: self.scores[:, :periods]}

    def effect(self, values: Values, design: Values) -> Array:
        return values[self.name][..., None] * design[BY_SITE]

    def linear_form(self, periods: int) -> LinearForm:
        return LinearForm({self.name: self.scores[:-1, :periods].mean(axis=0)})


def covariates_in(study: Study, table: Table, scope: Scope) -> list[Covariate]:
    """The study's inputs, but for those that the model's equations take."""
    seen, found = np.isfinite(table.columns[scope.series.column]), []
    for name in (each for each in study.settings.inputs if each not in study.model.inputs):
        values = input_over(table, name, study.settings, len(scope.timeline.axis), seen)
        past = table.columns[name][seen]
        if not np.ptp(past):
            raise InputError(
                f'{table.source}: "{name}" never changes while {scope.label} is recorded, so no '
                "association can be found; remove it from inputs"
            )
        scores = (np.vstack([values, values.mean(axis=0)]) - past.mean()) / past.std()
        found.append(Covariate(scope, name, scores, float(past.std())))
    return found
