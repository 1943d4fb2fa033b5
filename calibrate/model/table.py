"""The tidy table: one value a site and period, on a grid that all sites share."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Self

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import Notice
from calibrate.settings.data import Period

YEARS: Mapping[str, float] = {
    "day": 1 / 365.25,
    "week": 7 / 365.25,
    "fortnight": 14 / 365.25,
    "four-week period": 28 / 365.25,
    "month": 1 / 12,
    "quarter": 1 / 4,
    "year": 1.0,
}
_STEP = {
    "day": {"days": 1},
    "week": {"days": 7},
    "fortnight": {"days": 14},
    "four-week period": {"days": 28},
    "month": {"months": 1},
    "quarter": {"months": 3},
    "year": {"months": 12},
}


@dataclass(frozen=True)
class Axis:
    """When the rows are.

    With dates, `first` starts the first period and `positions` are 0, 1, 2, ... without gaps.
    Without dates, `positions` are the file's own times, rising.
    """

    positions: tuple[float, ...]
    period: Period | None = None
    first: date | None = None

    @classmethod
    def dated(cls, first: date, period: Period, length: int) -> Self:
        return cls(tuple(float(index) for index in range(length)), period, first)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def step(self) -> float:
        return float(np.median(np.diff(self.positions))) if len(self) > 1 else 1.0

    def resized(self, length: int) -> Self:
        """Cut short, or continued at the usual step."""
        more = self.positions[-1] + self.step * np.arange(1, length - len(self) + 1)
        return replace(self, positions=(*self.positions, *more.tolist())[:length])

    def start(self, index: int) -> date:
        """The first day of a period, which may lie beyond the rows."""
        assert self.first is not None and self.period is not None
        offset = pd.DateOffset(**{unit: n * index for unit, n in _STEP[self.period].items()})
        day: date = (pd.Timestamp(self.first) + offset).date()
        return day

    def end(self, index: int) -> date:
        return self.start(index + 1) - timedelta(days=1)

    def position_of(self, day: date) -> float:
        """The number of periods from `first` to the start of `day`."""
        assert self.first is not None and self.period is not None
        index = int((day - self.first).days / 365.25 / YEARS[self.period]) + 1
        while self.start(index) > day:
            index -= 1
        start = self.start(index)
        return index + (day - start).days / (self.start(index + 1) - start).days

    def position(self, moment: float | date, place: str, *, end: bool = False) -> float:
        """Where a date or time of the study file lies. With `end`, its day or year is included."""
        if self.period is None:
            if isinstance(moment, date):
                raise InputError(
                    f"{place}: the data have no dates; give a time such as {len(self)}"
                )
            return moment
        year = moment.year if isinstance(moment, date) else moment
        if not (float(year).is_integer() and 1800 <= year <= 3000):
            raise InputError(
                f"{place}: the data are dated; give a year from 1800 to 3000, or a date such as "
                "2027-03-01"
            )
        if isinstance(moment, date):
            return self.position_of(date.fromordinal(moment.toordinal() + end))
        return self.position_of(date(int(year) + end, 1, 1))

    @property
    def calendar_years(self) -> bool:
        return self.period == "year" and self.start(0).timetuple().tm_yday == 1

    def labels(self) -> list[str]:
        """The `time` of each row in files: an ISO date, a year, or the file's own number."""
        if self.first is None:
            return [f"{position:.12g}" for position in self.positions]
        starts = [self.start(index) for index in range(len(self))]
        return [str(day.year) if self.calendar_years else day.isoformat() for day in starts]


@dataclass(frozen=True)
class RateBase:
    """What a rate is counted per: its words, and the hours of work that they stand for."""

    label: str = "200,000 hours"
    hours: float = 200_000.0


@dataclass(frozen=True)
class SeriousEvents:
    """A site's deaths, serious cases or potentially serious events, of one period and hazard."""

    site: str
    # The period's first day.
    start: date
    # One of `GRAVE`.
    kind: str
    # Empty where it is not known.
    hazard: str
    count: int


@dataclass(frozen=True)
class Completeness:
    """The share of each recent period's cases that has been reported by now."""

    # The first day of the latest period.
    latest: date
    # Of that period, and then of those before it that are incomplete too.
    shares: tuple[float, ...]
    # The doubt about each, as the SD of its logarithm.
    log_sds: tuple[float, ...]
    # Whether it is from a log's dates of report, and not from the revisions that reviews found.
    dated: bool


@dataclass(frozen=True, eq=False)
class Table:
    """`columns` are [site, period] under the model's names, with NaN for what is missing.

    Exposure is always in `hours`, whatever the file held. A rate stays in `rate_base`.
    """

    source: str
    axis: Axis
    columns: Mapping[str, Floats]
    sites: tuple[str, ...] = ("",)
    rate_base: RateBase = field(default_factory=RateBase)
    hours_per_worker_year: float = 2000.0
    notices: tuple[Notice, ...] = ()
    # What a column counts, where the file names something else than the model means by it.
    definitions: Mapping[str, str] = field(default_factory=dict)
    # By site, the first days of the periods after its last count that have 0 hours.
    idle: Mapping[str, tuple[date, ...]] = field(default_factory=dict, kw_only=True)
    # An event log's cases by site, and then by their hazard. The causes' own words are not kept.
    hazards: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # The classes of the cases, such as "deaths", with days, cost and `TALLIES`. None is fitted.
    breakdown: Mapping[str, Floats] = field(default_factory=dict)
    # The file's own short name for its rate, such as TRIR.
    rate_name: str = ""
    # The sign or code of the currency that its costs are in, such as £ or CHF.
    currency: str = ""
    # These stand even where their site or period has nothing to fit.
    serious: tuple[SeriousEvents, ...] = field(default=(), kw_only=True)
    # By column of counts, where something tells of the delay with which they are reported.
    completeness: Mapping[str, Completeness] = field(default_factory=dict, kw_only=True)
    # By site, its trade as the file words it.
    trades: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    @property
    def pooled(self) -> bool:
        return len(self.sites) > 1

    def has(self, column: str) -> bool:
        return column in self.columns and bool(np.isfinite(self.columns[column]).any())

    def reported(self, column: str, periods: int) -> tuple[Floats, Floats]:
        """[period]: the share of a column's cases that is on record, and the SD of its log."""
        shares, log_sds = np.ones(periods), np.zeros(periods)
        if known := self.completeness.get(column):
            latest = round(self.axis.position_of(known.latest))
            for age, figures in enumerate(zip(known.shares, known.log_sds, strict=True)):
                if 0 <= latest - age < min(periods, len(self.axis)):
                    shares[latest - age], log_sds[latest - age] = figures
        return shares, log_sds

    def place(self, column: str, site: int, period: int) -> str:
        """Names a cell in a message."""
        where = [self.source, self.sites[site], self.axis.labels()[period], f'"{column}"']
        return ", ".join(part for part in where if part)

    def to_frame(self, *, breakdown: bool = False) -> pd.DataFrame:
        """One row a site and period, without the periods in which a site has nothing."""
        axis = self.axis
        time = "time"
        if axis.first is not None:
            time = "year" if axis.calendar_years else "date"
        columns = {**self.columns, **(self.breakdown if breakdown else {})}
        frame = pd.DataFrame(
            {
                "site": np.repeat(self.sites, len(axis)),
                time: np.tile(axis.labels(), len(self.sites)),
                **{name: values.ravel() for name, values in columns.items()},
            }
        ).dropna(how="all", subset=list(columns), ignore_index=True)
        # What the numbers mean goes with them, so that the file reads back as it was.
        if "rate" in self.columns and self.rate_base != RateBase():
            frame["rate_per"] = self.rate_base.label
        for name, definition in self.definitions.items():
            frame[f"{name}_definition"] = definition
        if self.trades:
            frame["trade"] = frame["site"].map(self.trades)
        return frame if any(self.sites) else frame.drop(columns="site")


def replicate_name(column: str, number: int) -> str:
    """The column for one of the rows that share a time, from 0: "count", "count (2)" and so on."""
    return f"{column} ({number + 1})" if number else column


def replicates_of(column: str, others: Collection[str]) -> dict[int, str]:
    """The column, and those of the `others` that are its replicates, by their numbers."""
    found = (re.fullmatch(rf"{re.escape(column)} \((\d+)\)", each) for each in others)
    return {0: column} | dict(sorted((int(each[1]) - 1, each[0]) for each in found if each))


def require_sites(names: Iterable[str], table: Table, place: str) -> None:
    """Raises InputError unless the table has each of the sites that a study's entry lists."""
    if strangers := [site for site in names if site not in table.sites]:
        if not any(table.sites):
            raise InputError(f"{place}: the data name no sites; remove its sites")
        raise unknown("site", strangers[0], table.sites, f"{place}, sites")
