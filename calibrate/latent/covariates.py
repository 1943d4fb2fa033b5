"""Regression terms on a series' link scale: a covariate, and each site's random intercept."""

from dataclasses import dataclass

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError
from calibrate.latent.component import DEFAULT_SOURCE, Regression, Scope
from calibrate.model.definition import Parameter
from calibrate.model.table import Table
from calibrate.study.inputs import input_over
from calibrate.study.study import Study


@dataclass(frozen=True, eq=False)
class Covariate(Regression):
    """A column of the data. Its coefficient is for a rise of one standard deviation."""

    input: str
    # [site, period], standardised. A new site is last, and has the mean of the others.
    scores: Floats
    sd: float
    kind = "covariate"
    lasting = False

    @property
    def name(self) -> str:
        return f"{self.column}_with_{self.input}"

    @property
    def words(self) -> str:
        return f"the association with {self.input}"

    def parameters(self) -> list[Parameter]:
        return [
            Parameter(
                self.name,
                prior=Prior("Normal", {"mu": 0.0, "sigma": 0.25 * self.unit}),
                label=f"Association of {self.scope.label} with {self.input}",
                unit=f"link scale, for a rise of {self.sd:.3g}",
                source=DEFAULT_SOURCE,
                reason="Either direction; a doubling for one standard deviation is unlikely",
                role="observation",
            )
        ]

    def regressor(self, periods: int) -> Floats:
        return self.scores[:, :periods]


@dataclass(frozen=True, eq=False)
class Intercepts(Regression):
    """Each site's lasting gap between its record and the model's output.

    Without them, a model's parameters go to extremes to give each site its level.
    """

    words = "each site's own standard for what is recorded"
    kind = "intercept"
    lasting = True

    @property
    def name(self) -> str:
        return f"{self.column}_intercept"

    def parameters(self) -> list[Parameter]:
        return [
            Parameter(
                self.name,
                prior=Prior("Normal", {"mu": 0.0, "sigma": self.unit}),
                label=f"How far {self.scope.label} stand above the model",
                unit="link scale",
                source=DEFAULT_SOURCE,
                reason="Sites differ in what they record, for reasons outside the model",
                role="observation",
                site_spread=0.5 * self.unit,
            )
        ]

    def regressor(self, periods: int) -> Floats:
        return np.ones(periods)


def covariates_in(study: Study, table: Table, scope: Scope) -> list[Covariate]:
    """The study's inputs, but for those that the model's equations take."""
    seen, found = np.isfinite(table.columns[scope.series.column]), []
    for name in study.settings.inputs:
        if name in study.model.inputs:
            continue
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
