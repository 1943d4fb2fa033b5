"""The local linear trend of format 1. Stored folders are forecast with it, so it must not change.

The trend is zero at the reference time. Its level and its slope each take a random step between
knots, so it is linear in those steps, and the steps beyond the data widen the forecast.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.distributions import Prior
from calibrate._core.links import POSITIVE, REAL
from calibrate.latent.component import DEFAULT_SOURCE, LinearForm, ScaledInnovations
from calibrate.latent.scope import Scope
from calibrate.model.definition import Parameter

_MOST_KNOTS = 24
# The slope's step as a share of the level's. A few years of data cannot tell the two apart.
_SLOPE_STEP = 0.5


@dataclass(frozen=True, eq=False)
class LocalLinearTrend:
    """A random walk in a series' level and in its slope, about a mean slope."""

    scope: Scope
    words = "a local linear trend"
    lasting = True

    @property
    def name(self) -> str:
        """That of its mean slope, too."""
        return f"{self.column}_trend"

    @property
    def column(self) -> str:
        return self.scope.series.column

    def parameters(self) -> list[Parameter]:
        unit, label = self.scope.trend_unit, self.scope.label
        slope = Parameter(
            self.name,
            prior=Prior("Normal", {"mu": 0.0, "sigma": 0.15 * unit}),
            label=f"Slope of the trend in {label}",
            unit=self.scope.rate_unit,
            source=DEFAULT_SOURCE,
            reason="Follows what the model leaves out, and widens the forecast for it",
            bounds=REAL,
            role="observation",
            site_spread=0.07 * unit,
        )
        step_size = replace(
            slope,
            name=self._step_size,
            prior=Prior("HalfNormal", {"sigma": 0.12 * unit}),
            label=f"Wander of the trend in {label}",
            bounds=POSITIVE,
            site_spread=0.0,
        )
        return [slope, step_size]

    def innovations(self, periods: int) -> Mapping[str, int]:
        return {self._steps: 2 * len(self.scope.knots(periods, _MOST_KNOTS)[0])}

    def design(self, periods: int) -> Mapping[str, Floats]:
        scope = self.scope
        positions = scope.timeline.positions[:periods]
        knots, spacing = scope.knots(periods, _MOST_KNOTS)
        width = spacing * scope.years

        def passed(at: Floats) -> tuple[Floats, Floats]:
            """How much of each step is taken by then, and the integral of that."""
            progress = (at[:, None] - knots) / spacing
            share = np.clip(progress, 0, 1)
            return share, width * (share**2 / 2 + np.maximum(progress - 1, 0))

        since = (positions - scope.reference) * scope.years
        share, area = passed(positions)
        share_then, area_then = passed(np.array([scope.reference]))
        level = share - share_then
        slope = _SLOPE_STEP * (area - area_then - share_then * since[:, None])
        # Each knot's step in the level, then its step in the slope.
        basis = math.sqrt(width) * np.dstack([level, slope]).reshape(len(since), -1).T
        return {"since": since, "basis": basis}

    def effect(self, values: Values, design: Values) -> Array:
        slope, size = values[self.name], values[self._step_size]
        path = values[self._steps][..., : len(design["basis"])] @ design["basis"]
        return slope[..., None] * design["since"] + size[..., None] * path

    def linear_form(self, periods: int) -> LinearForm:
        design = self.design(periods)
        steps = ScaledInnovations(self._steps, self._step_size, design["basis"])
        return LinearForm({self.name: design["since"]}, steps)

    @property
    def _step_size(self) -> str:
        return f"{self.name}_wander"

    @property
    def _steps(self) -> str:
        return f"{self.name}_steps"
