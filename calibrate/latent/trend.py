"""A damped trend: a slope that fades once the data end, and a random walk in the level."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.distributions import Prior
from calibrate._core.links import POSITIVE
from calibrate.latent.component import LEARNED_SOURCE, LinearForm, ScaledInnovations
from calibrate.latent.scope import Scope
from calibrate.model.definition import Parameter
from calibrate.model.learned import MOST_WANDER, learned_priors, scale_prior

_MOST_KNOTS = 48
_SLOPE_BETWEEN_SITES = 0.07


@dataclass(frozen=True, eq=False)
class DampedTrend:
    """Zero at the reference time. Beyond the data, its slope gives way to a long-run drift."""

    scope: Scope
    damping: float
    words = "a damped trend"
    lasting = True

    @property
    def name(self) -> str:
        """That of its slope, too."""
        return f"{self.column}_trend"

    @property
    def column(self) -> str:
        return self.scope.series.column

    def parameters(self) -> list[Parameter]:
        unit, label, figures = self.scope.trend_unit, self.scope.label, learned_priors()["trend"]
        slope = Parameter(
            self.name,
            prior=Prior("Normal", {"mu": 0.0, "sigma": figures["slope_sd"] * unit}),
            label=f"Slope of the trend in {label}",
            unit=self.scope.rate_unit,
            source=LEARNED_SOURCE,
            reason="Follows what the model leaves out, and fades beyond the data",
            role="observation",
            site_spread=_SLOPE_BETWEEN_SITES * unit,
        )
        drift = replace(
            slope,
            name=self._drift,
            prior=Prior("Normal", {"mu": 0.0, "sigma": figures["drift_sd"] * unit}),
            label=f"Long-run drift in {label}",
            reason="The slope that is left in the far future, of which the data say nothing",
            site_spread=0.0,
        )
        wander = replace(
            drift,
            name=self._wander,
            prior=scale_prior(figures["wander"] * unit, MOST_WANDER * unit),
            label=f"Wander of the trend in {label}",
            reason="Follows what the model leaves out, and widens the forecast for it",
            bounds=POSITIVE,
        )
        return [slope, drift, wander]

    def innovations(self, periods: int) -> Mapping[str, int]:
        return {self._steps: len(self.scope.knots(periods, _MOST_KNOTS)[0])}

    def design(self, periods: int) -> Mapping[str, Floats]:
        scope = self.scope
        positions = scope.timeline.positions[:periods]
        knots, spacing = scope.knots(periods, _MOST_KNOTS)
        taken = np.clip((np.append(positions, scope.reference) - knots[:, None]) / spacing, 0, 1)
        ahead = np.maximum(positions - scope.timeline.positions[scope.last], 0) * scope.years
        # The integral of the share of the slope that is lost.
        lost = ahead - (self.damping**ahead - 1) / math.log(self.damping)
        return {
            "slope": (positions - scope.reference) * scope.years - lost,
            "drift": lost,
            "basis": math.sqrt(spacing * scope.years) * (taken[:, :-1] - taken[:, -1:]),
        }

    def effect(self, values: Values, design: Values) -> Array:
        walk = values[self._steps][..., : len(design["basis"])] @ design["basis"]
        return (
            values[self.name][..., None] * design["slope"]
            + values[self._drift][..., None] * design["drift"]
            + values[self._wander][..., None] * walk
        )

    def linear_form(self, periods: int) -> LinearForm:
        design = self.design(periods)
        steps = ScaledInnovations(self._steps, self._wander, design["basis"])
        return LinearForm({self.name: design["slope"]}, steps)

    @property
    def _drift(self) -> str:
        return f"{self.name}_drift"

    @property
    def _wander(self) -> str:
        return f"{self.name}_wander"

    @property
    def _steps(self) -> str:
        return f"{self.name}_steps"
