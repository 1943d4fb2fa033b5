"""What a latent component knows of its series: the link scale's unit, the times and the sites."""

import math
from dataclasses import dataclass

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.model.observation import Series
from calibrate.model.table import YEARS
from calibrate.study.timeline import Timeline

_LEAST_YEARS_BETWEEN_KNOTS = 0.25
# What is written down can drift much faster than what happens.
_REPORTING_DRIFT = 3.0


@dataclass(frozen=True, eq=False)
class Scope:
    """One series of a fit, on the scale of its link function."""

    series: Series
    timeline: Timeline
    sites: int
    # The size of one unit on the link scale.
    unit: float
    # The position at which trends are zero.
    reference: float
    # The last period that holds a value. In a backtest, fitted periods follow it.
    last: int

    @property
    def label(self) -> str:
        return self.series.label or self.series.column

    @property
    def trend_unit(self) -> float:
        """The unit of a trend's priors."""
        return self.unit * (1.0 if self.series.direct else _REPORTING_DRIFT)

    @property
    def years(self) -> float:
        """Years in a step of position; without dates, the data's span counts as one."""
        axis = self.timeline.axis
        return YEARS[axis.period] if axis.period else 1 / (self._span or 1.0)

    @property
    def rate_unit(self) -> str:
        per = "a year" if self.timeline.axis.period else "over the data's span"
        return f"link scale, {per}"

    def knots(self, periods: int, most: int) -> tuple[Floats, float]:
        """Where a random walk's steps begin, and their spacing. The data span at most `most`."""
        positions, step = self.timeline.axis.positions, self.timeline.axis.step
        least = max(_LEAST_YEARS_BETWEEN_KNOTS / self.years, self._span / most)
        spacing = step * max(1, math.ceil(least / step - 1e-9))
        beyond = max(periods - len(positions), 0)
        last = max(positions[periods - beyond - 1] + beyond * step, self.reference)
        count = max(1, math.ceil((last - positions[0]) / spacing - 1e-9))
        return positions[0] + spacing * np.arange(count), spacing

    @property
    def _span(self) -> float:
        positions = self.timeline.axis.positions
        return positions[self.timeline.fitted - 1] - positions[0]
