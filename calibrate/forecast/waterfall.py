"""The steps that lead from a series' last year of record to its forecast.

Each step changes one thing and holds the rest, so that the steps add up to the whole gap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from calibrate._core import links
from calibrate._core.arrays import Booleans, Floats
from calibrate.forecast.bands import Predictive
from calibrate.inference.problem import Problem
from calibrate.latent.component import Component
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.model.table import YEARS

FINISHED, POOLING, EXPOSURE, EQUATIONS = "finished", "pooling", "exposure", "equations"
_TAIL = 0.05


@dataclass(frozen=True, eq=False)
class Waterfall:
    """One dated series over all sites.

    Counts are totals over as many periods as the record has, or with `per_exposure` their ratio to
    the exposure. Other series are means.
    """

    prediction: Predictive
    series: Series
    per_exposure: bool = False

    @property
    def problem(self) -> Problem:
        return self.prediction.joint.problem

    @cached_property
    def recent(self) -> slice:
        """The last year in which the series has values, or as much of one as there is."""
        seen = np.flatnonzero(np.isfinite(self.problem.observed[self.series.column]).any(axis=0))
        year = round(1 / YEARS[self.problem.table.axis.period or "year"])
        return slice(int(seen[seen > seen[-1] - year][0]), int(seen[-1]) + 1)

    @property
    def is_total(self) -> bool:
        return self._counts and not self.per_exposure

    @cached_property
    def record(self) -> float:
        return float(self._figure(self._observed, self._seen))

    @cached_property
    def forecast(self) -> Floats:
        """[draw], with observation noise."""
        draws = self.prediction.series[self.series.column][:, : len(self._seen)]
        return self._figure(draws[..., self.problem.timeline.window], self._coming, ahead=True)

    def beyond_chance(self, forecast: float) -> bool:
        """Whether a site at the forecast's level would seldom give such a record."""
        if self._counts:
            count = self._observed[self._seen].sum()
            size = self._then[self._seen].sum() if self.per_exposure else 1.0
            due = stats.poisson(forecast * size)
            return bool(min(due.cdf(count), due.sf(count - 1)) < _TAIL)
        draws = self.prediction.series[self.series.column][:, : len(self._seen), self.recent]
        noise = self._figure(draws - self.series.factor * self._level[..., self.recent], self._seen)
        low, high = np.quantile(noise, [_TAIL, 1 - _TAIL])
        return not low <= self.record - forecast <= high

    def steps(self) -> dict[str | Component, float]:
        """What each cause adds to the record, on the way to the model's mean forecast."""
        problem, open_cells = self.problem, self._seen & self._coming.any(axis=1, keepdims=True)
        fitted = self._values(self._level.mean(axis=0)[:, self.recent], self._then)
        held = self._expected(self._level)[0]
        stages: dict[str | Component, float] = {
            FINISHED: float(self._figure(self._observed, open_cells)),
            POOLING: float(self._figure(fitted, open_cells)),
            EXPOSURE: held,
        }
        joint, support = self.prediction.joint, families.support(self.series)
        designs = problem.discrepancy.designs(len(problem.timeline.axis), joint.sites)
        level, moved = self._level, []
        # Each component is taken out in turn, until only the equations move the level.
        for component in (*problem.discrepancy.of(self.series), None):
            before, after = self._expected(level)
            scaled = support != links.REAL and before > 0
            value = held * after / before if scaled else held + after - before
            moved.append((component or EQUATIONS, value))
            if component is not None:
                effect = component.effect(joint.values, designs[component.name])
                level = links.moved(level, -np.asarray(effect)[:, : len(self._seen)], support)
        stages |= dict(reversed(moved))
        return dict(zip(stages, np.diff([self.record, *stages.values()]).tolist(), strict=True))

    def exposures(self) -> tuple[float, float]:
        """That of the open sites over the record, and that of the forecast over as long."""
        then = self._then[self._seen & self._coming.any(axis=1, keepdims=True)].sum()
        return float(then), float(self._ahead[self._coming].sum() * self._scale)

    @property
    def _counts(self) -> bool:
        return self.series.family in families.COUNTS

    @cached_property
    def _observed(self) -> Floats:
        return self.problem.observed[self.series.column][:, self.recent]

    @cached_property
    def _seen(self) -> Booleans:
        return np.isfinite(self._observed)

    @cached_property
    def _exposure(self) -> Floats:
        return np.nan_to_num(self.prediction.joint.exposure(self.series.exposure))[
            : len(self._seen)
        ]

    @property
    def _then(self) -> Floats:
        return self._exposure[:, self.recent]

    @property
    def _ahead(self) -> Floats:
        return self._exposure[:, self.problem.timeline.window]

    @property
    def _coming(self) -> Booleans:
        return self._ahead > 0

    @property
    def _scale(self) -> float:
        """The periods on record for each one of the forecast."""
        return float(self._seen.shape[1] / self._ahead.shape[1])

    @cached_property
    def _level(self) -> Floats:
        level = self.prediction.joint.level(self.series, self.prediction.outputs)
        return level[:, : len(self._seen)]

    def _values(self, level: Floats, exposure: Floats) -> Floats:
        return np.asarray(families.mean(self.series, level, exposure))

    def _figure(self, values: Floats, cells: Booleans, *, ahead: bool = False) -> Floats:
        """From [..., site, period] of the record or of the window."""
        total = np.where(cells, values, 0.0).sum(axis=(-2, -1))
        if self.is_total:
            return np.asarray(total * (self._scale if ahead else 1.0))
        size = ((self._ahead if ahead else self._then) * cells).sum()
        return np.asarray(total / (size or np.nan))

    def _expected(self, level: Floats) -> tuple[float, float]:
        """The window's figure with each site held at its recent level, and then as it moves."""
        mean = level.mean(axis=0)
        # A site with no recent value is held at its level over the same periods.
        weights = np.where(self._seen.any(axis=1, keepdims=True), self._then * self._seen, 1.0)
        recent = np.average(mean[:, self.recent], axis=1, weights=weights, keepdims=True)
        held, moving = (
            float(self._figure(self._values(each, self._ahead), self._coming, ahead=True))
            for each in (recent, mean[:, self.problem.timeline.window])
        )
        return held, moving
