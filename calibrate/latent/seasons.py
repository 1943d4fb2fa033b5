"""A yearly cycle, as a Fourier series with a shrinkage prior. All sites share it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.links import POSITIVE
from calibrate.latent.component import LEARNED_SOURCE, Component, LinearForm, ScaledInnovations
from calibrate.model.definition import Parameter
from calibrate.model.learned import learned_priors, scale_prior

# With no bound on the size, a rate would have no finite mean.
_LARGEST = 1.5


@dataclass(frozen=True, eq=False)
class Seasons(Component):
    """A yearly cycle, in which harmonic k has a prior SD in proportion to 1 / k."""

    harmonics: int
    words = "the seasons"
    kind = "season"
    lasting = False

    @property
    def name(self) -> str:
        """That of its size, too."""
        return f"{self.column}_season"

    def parameters(self) -> list[Parameter]:
        size, unit = learned_priors()["seasons"]["size"], self.unit
        return [
            Parameter(
                self.name,
                prior=scale_prior(size * unit, _LARGEST * unit),
                label=f"Size of the seasons in {self.scope.label}",
                unit="standard deviation on the link scale",
                source=LEARNED_SOURCE,
                reason="Slight unless the data show a cycle",
                bounds=POSITIVE,
                role="observation",
            )
        ]

    def innovations(self, periods: int) -> Mapping[str, int]:
        return {self._weights: len(self.design(1)["basis"])}

    def design(self, periods: int) -> Mapping[str, Floats]:
        years, orders = self.scope.years, np.arange(1.0, self.harmonics + 1)[:, None]
        angles = 2 * np.pi * orders * years * self.timeline.positions[:periods]
        waves = np.vstack([np.cos(angles) / orders, np.sin(angles) / orders])
        # A sine that turns every second period is zero in all of them.
        if math.isclose(2 * self.harmonics * years, 1):
            waves = waves[:-1]
        return {"basis": waves / np.linalg.norm(1 / orders)}

    def effect(self, values: Values, design: Values) -> Array:
        return values[self.name][..., None] * (values[self._weights] @ design["basis"])

    def linear_form(self, periods: int) -> LinearForm:
        basis = self.design(periods)["basis"]
        return LinearForm(innovations=ScaledInnovations(self._weights, self.name, basis))

    @property
    def _weights(self) -> str:
        return f"{self.name}_weights"
