"""The local linear trend. Stored fits are forecast with it, so its numbers must not change."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.distributions import Prior
from calibrate._core.links import POSITIVE
from calibrate.latent.component import DEFAULT_SOURCE
from calibrate.latent.trend import Trend
from calibrate.model.definition import Parameter

_MOST_KNOTS = 24
# The slope's step as a share of the level's. A few years of data cannot tell the two apart.
_SLOPE_STEP = 0.5


class LocalLinearTrend(Trend):
    """A random walk in a series' level and in its slope, about a mean slope."""

    method = "a local linear trend"
    fades = False

    def parameters(self) -> list[Parameter]:
        unit, label = self.scope.trend_unit, self.scope.label
        slope = Parameter(
            self.name,
            prior=Prior("Normal", {"mu": 0.0, "sigma": 0.15 * unit}),
            label=f"Slope of the trend in {label}",
            unit=self.scope.rate_unit,
            source=DEFAULT_SOURCE,
            reason="Follows what the model leaves out, and widens the forecast for it",
            role="observation",
            site_spread=0.07 * unit,
        )
        walk_sd = replace(
            slope,
            name=self.walk_sd_name,
            prior=Prior("HalfNormal", {"sigma": 0.12 * unit}),
            label=f"Random-walk SD of the trend in {label}",
            bounds=POSITIVE,
            site_spread=0.0,
        )
        return [slope, walk_sd]

    def innovations(self, periods: int) -> Mapping[str, int]:
        return {self.walk_name: 2 * len(self.scope.knots(periods, _MOST_KNOTS)[0])}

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
        return {"slope": since, "basis": basis}

    def effect(self, values: Values, design: Values) -> Array:
        return values[self.name][..., None] * design["slope"] + self.walk(values, design)
