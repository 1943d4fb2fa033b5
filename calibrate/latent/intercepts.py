"""A random intercept: each site's lasting gap between its record and the model's output."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.distributions import Prior
from calibrate.latent.component import DEFAULT_SOURCE, LinearForm
from calibrate.latent.scope import Scope
from calibrate.model.definition import Parameter

_MEAN_SD = 1.0
_BETWEEN_SITES = 0.5


@dataclass(frozen=True, eq=False)
class Intercepts:
    """Without them, a model's parameters go to extremes to give each site its level."""

    scope: Scope
    words = "each site's own standard for what is recorded"
    lasting = True

    @property
    def name(self) -> str:
        return f"{self.column}_intercept"

    @property
    def column(self) -> str:
        return self.scope.series.column

    def parameters(self) -> list[Parameter]:
        unit = self.scope.unit
        return [
            Parameter(
                self.name,
                prior=Prior("Normal", {"mu": 0.0, "sigma": _MEAN_SD * unit}),
                label=f"How far {self.scope.label} stand above the model",
                unit="link scale",
                source=DEFAULT_SOURCE,
                reason="Sites differ in what they record, for reasons outside the model",
                role="observation",
                site_spread=_BETWEEN_SITES * unit,
            )
        ]

    def innovations(self, periods: int) -> Mapping[str, int]:
        return {}

    def design(self, periods: int) -> Mapping[str, Floats]:
        return {"always": np.ones(periods)}

    def effect(self, values: Values, design: Values) -> Array:
        return values[self.name][..., None] * design["always"]

    def linear_form(self, periods: int) -> LinearForm:
        return LinearForm({self.name: np.ones(periods)})
