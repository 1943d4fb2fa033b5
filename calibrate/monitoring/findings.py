"""The findings of a monthly review, as typed results that own their verdicts."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal

from calibrate._core.notices import Notice
from calibrate._core.result import Result
from calibrate.forecast.findings import Estimate, Row, rows_as, rows_of
from calibrate.model.layout import DEATHS, GRAVE

# The most that the chance may be of any signal in a period in which nothing has changed.
FALSE_ALARMS = 0.05
HIGH, RUN, DROP = "high", "run", "drop"
SIGNAL, ABOVE, WORSENING = "a signal", "a high rate", "getting worse"
FALLEN, FEW, SCARCE, BLANK = "a drop", "few reports", "under-reporting", "no figure"
HELPED, HARMED, NO_LARGE_EFFECT = "helped", "harmed", "no large effect"
TOO_EARLY, NEVER = "too early to tell", "can never tell"
# For a series that may move because reporting does.
ROSE, FELL = "rose", "fell"
LONGEST_WAIT_YEARS = 5
# A fall of this share is large, and so is the rise that would undo it.
LARGE_FALL = 0.4
# A pilot can tell where a review has this chance of saying that it helped.
ENOUGH_POWER = 0.8
# What a list of sites is in order of.
BY_FORECAST, BY_HOURS, BY_CASES = "the forecast", "hours", "last year's cases"
# A serious event is of the latest period or after it, new since the last review, of the last twelve
# months, or older.
LATEST, ADDED, RECENT, EARLIER = "latest", "added", "recent", "earlier"
# What an earlier forecast was of.
NEXT_PERIOD, YEAR_END = "the next period", "the year's end"
# The words for each verdict on a target.
TARGET_IS = {
    "missed": "already missed",
    "unlikely": "unlikely to be met",
    "open": "in the balance",
    "likely": "likely to be met",
}
DAYS, COST = "days_lost", "cost"
# The classes of serious cases, of which a review follows the first that the file has.
_SERIOUS = ("days_away_cases", "dart_cases", "over_7_day_injuries", "over_3_day_injuries")
# From this chance a target is likely to be met, and up to the other unlikely.
_LIKELY, _UNLIKELY = 0.7, 0.3
# Where no site stands out, those with this chance of being worse than the firm come nearest.
_NEAR = 0.7


@dataclass(frozen=True)
class Target:
    """A target, with the chance of meeting it and the further cases that it allows (or NaN)."""

    limit: float
    chance: float
    cases_allowed: float

    @property
    def verdict(self) -> Literal["missed", "unlikely", "open", "likely"]:
        if self.cases_allowed < 0:
            return "missed"
        if self.chance <= _UNLIKELY:
            return "unlikely"
        return "likely" if self.chance >= _LIKELY else "open"


@dataclass(frozen=True)
class Standing:
    """A row of `year.csv`: a site's year so far, its last twelve months and its year's end."""

    cases: float
    exposure: float
    so_far: float
    rolling: float
    q05: float
    q50: float
    q95: float
    year_exposure: float
    target: float
    chance: float
    cases_allowed: float

    @property
    def year_end(self) -> Estimate:
        return Estimate(self.q50, self.q05, self.q95)

    @property
    def judged(self) -> Target | None:
        if math.isnan(self.chance):
            return None
        return Target(self.target, self.chance, self.cases_allowed)


@dataclass(frozen=True, eq=False)
class Year(Result):
    """`year.csv`: where the year stands, and where it is heading."""

    stem = "year"
    # Whether the latest period ended a year.
    closed: bool
    # On a window or planned hours of the study that the review did not use, and on too few cases.
    notices: tuple[Notice, ...] = ()

    @cached_property
    def standings(self) -> dict[str, Standing]:
        return dict(zip(self.table["site"], rows_as(Standing, self.table), strict=True))

    @property
    def firm(self) -> Standing:
        return self.standings[self.table["site"].iloc[-1]]


@dataclass(frozen=True, eq=False)
class Serious(Result):
    """`serious.csv`: the deaths, serious cases and potentially serious events, gravest first."""

    stem = "serious"

    @property
    def pressing(self) -> list[Row]:
        """Those that open the review, and whose sites are to be visited."""
        return rows_of(self.table[self.table["status"].isin([LATEST, ADDED])])

    @property
    def recent(self) -> list[Row]:
        """The others of the last twelve months."""
        return rows_of(self.table[self.table["status"] == RECENT])

    @property
    def deaths(self) -> float:
        return float(self.table.loc[self.table["kind"] == DEATHS, "count"].sum())

    def foremost_recent(self, most: int) -> list[Row]:
        """Every death, however many there are."""
        return [each for at, each in enumerate(self.recent) if at < most or each.kind == DEATHS]


@dataclass(frozen=True)
class Signal:
    """A signal of the latest period, with the totals over the periods that gave it."""

    site: str
    output: str
    signal: str
    p: float
    periods: int
    observed: float
    expected: float


@dataclass(frozen=True, eq=False)
class Signals(Result):
    """`signals.csv`: each period beside its forecast from earlier periods."""

    stem = "signals"
    # The loudest first.
    latest: list[Signal]

    def judged(self, time: str) -> list[Row]:
        """The values of one period that could be judged, and whether each `is_usual`."""
        own = self.table[(self.table["time"] == time) & self.table["p"].notna()]
        return rows_of(own.assign(is_usual=own["observed"].between(own["q05"], own["q95"])))

    def nearest(self, time: str, output: str, sites: Collection[str]) -> Row | None:
        """The site farthest above its range, if it is beyond its share of the false alarms."""
        own = [each for each in self.judged(time) if each.output == output and each.site in sites]
        level = FALSE_ALARMS / len(sites)
        far = [each for each in own if each.observed > each.q95 and each.p < level]
        return min(far, key=lambda each: each.p) if far and len(sites) > 1 else None


@dataclass(frozen=True, eq=False)
class Rolling(Result):
    """`rolling.csv`: the twelve months up to each period."""

    stem = "rolling"


@dataclass(frozen=True)
class Toll:
    """A row of `severity.csv`: a class of cases, the deaths, the days lost or the cost."""

    quantity: str
    so_far: float
    rolling: float
    recorded: float
    per_case: float
    q05: float
    q50: float
    q95: float

    @property
    def year_end(self) -> Estimate:
        """An amount has two digits, or three in a narrow range, and is never below that so far."""
        exact = Estimate(self.q50, self.q05, self.q95)
        if self.quantity not in (DAYS, COST) or math.isnan(self.q50):
            return exact
        digits = 3 if self.q95 - self.q05 < 0.3 * self.q50 else 2
        return Estimate(*(max(float(f"{each:.{digits}g}"), self.so_far) for each in exact))


@dataclass(frozen=True, eq=False)
class Severity(Result):
    """`severity.csv`: the classes of the cases, the days lost and the cost."""

    stem = "severity"

    @cached_property
    def tolls(self) -> dict[str, Toll]:
        return {each.quantity: each for each in rows_as(Toll, self.table)}

    @property
    def deaths(self) -> Toll | None:
        return self.tolls.get(DEATHS)

    @property
    def serious(self) -> list[Toll]:
        """The class of serious cases that the review follows, if the file has one."""
        return [self.tolls[name] for name in _SERIOUS if name in self.tolls][:1]

    @property
    def amounts(self) -> list[Toll]:
        return [self.tolls[name] for name in (DAYS, COST) if name in self.tolls]

    @property
    def cost_per_case(self) -> float | None:
        """The file's own average."""
        cost = self.tolls.get(COST)
        return cost.per_case if cost and cost.per_case > 0 else None


@dataclass(frozen=True, eq=False)
class Sites(Result):
    """`sites.csv`: the sites to visit, and those whose reporting needs a check."""

    stem = "sites"

    @cached_property
    def flags(self) -> list[Row]:
        """The most pressing first. `ratio` is a site's level over the firm's."""
        return rows_of(self.table)

    @property
    def visits(self) -> list[Row]:
        return [each for each in self.flags if each.visit]

    @property
    def checks(self) -> list[Row]:
        return [each for each in self.flags if each.check]

    @property
    def flagged(self) -> list[Row]:
        return [each for each in self.flags if each.visit or each.check]

    def foremost(self, most: int) -> list[Row]:
        """The visits, with two places kept for checks. Failing any, the three that come nearest."""
        if not self.flagged:
            return [each for each in self.flags if each.p_worse >= _NEAR][:3]
        only_checks = [each for each in self.checks if not each.visit]
        # The site of a serious event is always named.
        room = max(most - min(len(only_checks), 2), sum(e.visit in GRAVE for e in self.visits))
        return [*self.visits[:room], *only_checks][: max(most, room)]


@dataclass(frozen=True, eq=False)
class NextQuarter(Result):
    """`next_quarter.csv`: the sites in order of the cases that they can expect."""

    stem = "next_quarter"
    window: str

    @property
    def rows(self) -> list[Row]:
        return rows_of(self.table)

    @property
    def listed(self) -> list[Row]:
        """The top fifth."""
        return [each for each in self.rows if each.listed]


@dataclass(frozen=True, eq=False)
class TrackRecord(Result):
    """`track_record.csv`: the cases at the top fifth of each earlier quarter's lists."""

    stem = "track_record"

    @property
    def cases(self) -> float:
        return float(self.table.loc[self.table["list"] == BY_FORECAST, "cases"].sum())

    def share(self, by: str) -> float:
        """Over all the quarters. NaN for a list that could not be made."""
        held = self.table.loc[self.table["list"] == by, "at_top_fifth"]
        return float(held.sum()) / self.cases if len(held) and self.cases else math.nan


@dataclass(frozen=True, eq=False)
class Pilot(Result):
    """`pilot.csv`: the power of a pilot of each size and length, the shortest first."""

    stem = "pilot"
    # The share by which the series falls: as the user assumes, or on average for the intervention.
    effect: float
    is_assumed: bool
    intervention: str
    # The sites that can take part. A pilot starts at the first ones, and the rest are controls.
    order: list[str]
    # The least fall that the best pilot could tell; None if it could tell none.
    least_effect: float | None

    @property
    def rows(self) -> list[Row]:
        return rows_of(self.table)

    @property
    def advised(self) -> Row:
        """The shortest and then the smallest that has enough power or, failing that, the best."""
        enough = (each for each in self.rows if each.power >= ENOUGH_POWER)
        return next(enough, max(self.rows, key=lambda each: each.power))

    @property
    def can_tell(self) -> bool:
        return bool(self.advised.power >= ENOUGH_POWER)

    def starting(self, row: Row) -> list[str]:
        return self.order[: int(row.sites)]

    def controls(self, row: Row) -> list[str]:
        return self.order[int(row.sites) :]


@dataclass(frozen=True)
class Trial:
    """What the verdict on a dated change rests on."""

    sites: int = 0
    controls: int = 0
    # Whether its prior held outside evidence, as a study's own prior does.
    evidence: bool = False


@dataclass(frozen=True, eq=False)
class Changes(Result):
    """`changes.csv`: a verdict on each dated change."""

    stem = "changes"
    # For each row.
    more: list[Trial]

    @property
    def verdicts(self) -> list[tuple[Row, Trial]]:
        """`ratio` is the level with the change over that without."""
        return list(zip(rows_of(self.table), self.more, strict=True))

    def on(self, output: str) -> list[tuple[Row, Trial]]:
        return [(row, trial) for row, trial in self.verdicts if row.output == output]


@dataclass(frozen=True, eq=False)
class Reviews(Result):
    """`reviews.csv`: the whole firm's figures at each review."""

    stem = "reviews"

    @property
    def number(self) -> int:
        """That of the latest review."""
        return int(self.table["review"].iloc[-1])

    @property
    def previous(self) -> tuple[date, Standing] | None:
        """The last earlier review of the same year whose fit passed, with its data's last day."""
        earlier, year = self.table.iloc[:-1], self.table["window"].iloc[-1]
        last = earlier[earlier["passed"] & (earlier["window"] == year)].tail(1)
        if last.empty:
            return None
        return date.fromisoformat(last["as_of"].item()), rows_as(Standing, last)[0]


@dataclass(frozen=True, eq=False)
class PastForecasts(Result):
    """`forecasts.csv`: each review's forecast of the main series."""

    stem = "forecasts"


@dataclass(frozen=True, eq=False)
class Revisions(Result):
    """`revisions.csv`: the past figures that each review found altered."""

    stem = "revisions"

    def found_by(self, review: int, main_column: str) -> list[Row]:
        """The main series' come first, since a changed count matters more than changed hours."""
        found = rows_of(self.table[self.table["review"] == review])
        return sorted(found, key=lambda each: each.column != main_column)


@dataclass(frozen=True)
class ClosedYear:
    """A year that has ended: its periods, the whole firm's figure, and the target that it had."""

    start: int
    stop: int
    figure: float
    target: float | None


@dataclass(frozen=True, eq=False)
class Scores(Result):
    """`scores.csv`: what earlier reviews said, what happened, and what last year's rate said."""

    stem = "scores"
    # The year that the latest period ended, or that ended since the last review.
    closed: ClosedYear | None = None

    def of_year_end(self, window: str) -> list[Row]:
        """The forecasts of one year's end, from the earliest."""
        table = self.table
        return rows_of(table[(table["forecast_of"] == YEAR_END) & (table["period"] == window)])

    def of_periods(self, site: str, first: date, stop: date) -> list[Row]:
        """A site's forecasts made from one day until another, each of the period after it."""
        table = self.table
        own = table[(table["forecast_of"] == NEXT_PERIOD) & (table["site"] == site)]
        return rows_of(own[own["as_of"].between(str(first), str(stop), inclusive="left")])


# Every review has these.
ESSENTIAL = (Year, Signals, Rolling, Severity, Sites, Changes, Reviews, PastForecasts, Revisions)
RESULTS = (Serious, *ESSENTIAL, Scores, NextQuarter, TrackRecord, Pilot)
