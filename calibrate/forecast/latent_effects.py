"""What a fit credits to its latent components: steps, outliers, trend, seasons and dated changes.

A move is reported where 95% of its draws have one sign. A dated change or a covariate always is.
"""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from calibrate._core import links
from calibrate._core.arrays import Floats
from calibrate.forecast.findings import Estimate
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import periods_a_year
from calibrate.latent.changes import DatedChange
from calibrate.latent.covariates import Covariate
from calibrate.latent.seasons import Seasons
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.model.table import YEARS

# The correlation between two effects, from which the data cannot tell them apart.
_CONFOUNDED = 0.5
# On the link scale, from trough to peak.
_LEAST_SWING = 0.1


class Move(NamedTuple):
    """A change in a series: in its own units, in percent, or in percent of its odds."""

    size: Estimate
    scale: Literal["level", "percent", "odds"]


@dataclass(frozen=True)
class Jump:
    """A level shift if it lasts, and otherwise an outlier."""

    series: Series
    lasting: bool
    period: int
    # None where all sites share it.
    site: str | None
    move: Move
    # The total that its period recorded, in a series of counts.
    count: float | None
    # Whether no value follows it, and the forecast allows that it may or may not last.
    is_open: bool


@dataclass(frozen=True)
class Swing:
    """The seasons' move from the trough to the peak, with a day in each."""

    move: Move
    trough: date
    peak: date


@dataclass(frozen=True)
class Step:
    """The move at a dated change, and what the data cannot tell from it."""

    title: str
    move: Move
    confounded_with_trend: bool
    confounded_with: list[str]
    # The first periods with it, at the sites where it has begun.
    starts: list[int]
    # A level shift near its start. A programme that took hold late shows as one.
    nearby: Jump | None


class LatentEffects:
    """The jumps of every series, and the other components of the main one."""

    def __init__(self, joint: JointDraws) -> None:
        self.joint = joint.known_sites()
        self._series = joint.problem.main_series
        self._discrepancy = joint.problem.discrepancy
        self.trend = self._discrepancy.trend(self._series)

    @cached_property
    def jumps(self) -> list[Jump]:
        """The latest first. One that the full fit puts down to something else is left out."""
        problem, found = self.joint.problem, []
        for events in problem.discrepancy.events():
            series = events.series
            shifts = problem.discrepancy.structures[series.column].shifts
            doubted = {each.site for each in shifts.doubts} if shifts else set()
            sizes = events.sizes(self.joint.values).T
            for event, size in zip(events.prior.found, sizes, strict=True):
                if not _has_one_sign(size):
                    continue
                sites = slice(None) if event.site is None else [event.site]
                values = problem.observed[series.column][sites, event.period :]
                counts = series.family in families.COUNTS
                found.append(
                    Jump(
                        series=series,
                        lasting=events.lasting,
                        period=event.period,
                        site=None if event.site is None else problem.table.sites[event.site],
                        move=_move(series, size),
                        count=float(np.nansum(values[:, 0])) if counts else None,
                        is_open=event.site in doubted and not np.isfinite(values[:, 1:]).any(),
                    )
                )
        return sorted(found, key=lambda each: -each.period)

    @property
    def recent_jumps(self) -> list[Jump]:
        """The main series' in its last year, which part the forecast from that year's figure."""
        timeline = self.joint.problem.timeline
        first = timeline.fitted - periods_a_year(timeline.axis)
        return [each for each in self._main_jumps if each.period >= first]

    @cached_property
    def slope(self) -> Move | None:
        """The trend's mean move in a year of the data."""
        timeline = self.joint.problem.timeline
        if self.trend is None or timeline.axis.period is None or timeline.fitted < 2:
            return None
        years = (timeline.fitted - 1) * YEARS[timeline.axis.period]
        slope = (self._trend_path[:, -1] - self._trend_path[:, 0]) / years
        return _move(self._series, slope) if _has_one_sign(slope) else None

    @cached_property
    def swing(self) -> Swing | None:
        components = self._discrepancy.of(self._series)
        seasons = next((each for each in components if isinstance(each, Seasons)), None)
        if seasons is None:
            return None
        axis = self.joint.problem.timeline.axis
        year = min(len(axis), periods_a_year(axis))
        cycle = seasons.effect(self.joint.values, seasons.design(year))[:, 0]
        low, high = int(cycle.mean(axis=0).argmin()), int(cycle.mean(axis=0).argmax())
        swing = cycle[:, high] - cycle[:, low]
        if np.quantile(swing, 0.05) < _LEAST_SWING * seasons.scope.unit:
            return None
        trough, peak = (axis.start(at) + (axis.end(at) - axis.start(at)) / 2 for at in (low, high))
        return Swing(_move(self._series, swing), trough, peak)

    @property
    def associations(self) -> list[tuple[Covariate, Move]]:
        """The move that goes with one standard deviation of each covariate."""
        values = self.joint.values
        return [
            (each, _move(self._series, values[each.name][:, 0]))
            for each in self._discrepancy.of(self._series)
            if isinstance(each, Covariate) and each.kind == "covariate"
        ]

    @cached_property
    def steps(self) -> list[Step]:
        changes = self._discrepancy.changes(self._series)
        return [self._step(each, changes) for each in changes]

    def _step(self, change: DatedChange, changes: list[DatedChange]) -> Step:
        values, fitted = self.joint.values, self.joint.problem.timeline.fitted
        size, after = change.size(values)[:, 0], change.after(fitted)[:-1].mean(axis=0)
        trend_across = self._trend_path @ (after / after.sum() - (1 - after) / (1 - after).sum())
        return Step(
            title=change.title,
            move=_move(self._series, size),
            confounded_with_trend=_are_confounded(size, trend_across),
            confounded_with=[
                other.title
                for other in changes
                if other is not change and _are_confounded(size, values[other.name][:, 0])
            ],
            starts=np.unique(change.starts[change.starts < fitted].astype(int)).tolist(),
            nearby=next((each for each in self._main_jumps if self._is_near(each, change)), None),
        )

    def _is_near(self, jump: Jump, change: DatedChange) -> bool:
        """Whether a level shift lies from half a year before the change to a year after it."""
        table = self.joint.problem.table
        if not jump.lasting or table.axis.period is None:
            return False
        sites = slice(None, -1) if jump.site is None else [table.sites.index(jump.site)]
        years = (jump.period - change.starts[sites]) / periods_a_year(table.axis)
        return bool(((years > -0.5) & (years <= 1)).any())

    @property
    def _main_jumps(self) -> list[Jump]:
        return [each for each in self.jumps if each.series.column == self._series.column]

    @cached_property
    def _trend_path(self) -> Floats:
        """[draw, fitted period], as the mean over the sites."""
        fitted, trend = self.joint.problem.timeline.fitted, self.trend
        if trend is None:
            return np.zeros((len(self.joint), fitted))
        return np.asarray(trend.effect(self.joint.values, trend.design(fitted)).mean(axis=1))


def _move(series: Series, draws: Floats) -> Move:
    """From draws on the series' link scale."""
    size, support = Estimate.median_of(draws), families.support(series)
    if support == links.REAL:
        return Move(size, "level")
    percent = Estimate(*(100 * np.expm1(size)).tolist())
    return Move(percent, "odds" if support == links.UNIT else "percent")


def _has_one_sign(draws: Floats) -> bool:
    return bool(abs(np.sign(draws).mean()) >= 0.9)


def _are_confounded(first: Floats, second: Floats) -> bool:
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return False
    return bool(abs(np.corrcoef(first, second)[0, 1]) >= _CONFOUNDED)
