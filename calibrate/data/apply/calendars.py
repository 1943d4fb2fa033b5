"""The periods that dated rows stand for."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from calibrate._core.arrays import Integers
from calibrate.model.table import Axis
from calibrate.settings.data import Period

Days = NDArray[np.datetime64]

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAYS = {"day": 1, "week": 7, "fortnight": 14, "four-week period": 28}
# NumPy counts days from Thursday, 1 January 1970.
_MONDAY = 4


@dataclass(frozen=True, eq=False)
class Dates:
    """The day of each row, and the length of time that its cell names."""

    days: Days
    precision: Period
    # Whether each date is the last day of its period.
    ends: bool = False


@dataclass(frozen=True)
class Calendar:
    """Numbers the periods. `offset` says on which weekday or in which month they start."""

    period: Period
    offset: int = 0

    @classmethod
    def usual(cls, period: Period) -> "Calendar":
        return cls(period, _MONDAY if period in ("week", "fortnight") else 0)

    def number(self, days: Days) -> Integers:
        unit, length = ("D", _DAYS) if self.period in _DAYS else ("M", _MONTHS)
        counted = days.astype(f"datetime64[{unit}]").astype(np.int64)
        return (counted - self.offset) // length[self.period]

    def number_of(self, day: date) -> int:
        return int(self.number(np.array([day], dtype="datetime64[D]"))[0])

    def start(self, number: int) -> date:
        unit, length = ("D", _DAYS) if self.period in _DAYS else ("M", _MONTHS)
        counted = np.array(number * length[self.period] + self.offset)
        day: date = counted.astype(f"datetime64[{unit}]").astype("datetime64[D]").item()
        return day

    def end(self, number: int) -> date:
        return self.start(number + 1) - timedelta(days=1)

    def axis(self, first: int, last: int) -> Axis:
        return Axis.dated(self.start(first), self.period, last - first + 1)


def gaps_between(values: Integers, sites: Integers) -> Integers:
    """The steps between a site's successive values; between all of them if no site has two."""
    order = np.lexsort((values, sites))
    steps = np.diff(values[order])[np.diff(sites[order]) == 0]
    return np.asarray(steps[steps > 0] if steps.any() else np.diff(np.unique(values)), np.int64)


def period_of(dates: Dates, sites: Integers) -> Period:
    """The period that the spacing of the rows shows."""
    if dates.precision not in ("day", "month"):
        return dates.precision
    gaps = gaps_between(dates.days.astype(np.int64), sites)
    if dates.precision == "day" and len(gaps):
        if np.median(gaps) < 5:
            return "day"
        if np.median(gaps) == 14 and np.mean(gaps % 14 == 0) > 0.8:
            return "fortnight"
        if np.median(gaps) < 25:
            return "week"
        # Calendars of 4, 4 and 5 weeks are months. A year's last four-week period may be longer.
        if np.median(gaps) == 28 and len(gaps) > 2 and np.mean(gaps % 28 == 0) > 0.8:
            return "four-week period"
    months = gaps_between(dates.days.astype("datetime64[M]").astype(np.int64), sites)
    step = int(np.gcd.reduce(months)) if len(months) else 1
    if step % 12 == 0:
        return "year"
    return "quarter" if step == 3 and len(months) > 1 else "month"


def calendar_of(dates: Dates, sites: Integers, period: Period) -> Calendar:
    """The calendar of a table that has one row a site and period, or finer rows than `period`."""
    if period != period_of(dates, sites) and len(np.unique(dates.days)) > 1:
        return Calendar.usual(period)
    if period in _DAYS:
        usual = int(np.bincount(dates.days.astype(np.int64) % _DAYS[period]).argmax())
        return Calendar(period, (usual + dates.ends) % _DAYS[period])
    if period in ("quarter", "year"):
        # A year may start in any month: dates on the first start it, and on the last end it.
        for edge in (dates.days, dates.days + np.timedelta64(1, "D")):
            months = edge.astype("datetime64[M]")
            offsets = np.unique(months.astype(np.int64) % _MONTHS[period])
            if (months == edge).all() and len(offsets) == 1:
                names_last_month = period == "quarter" and offsets[0] == 2
                return Calendar(period, 0 if names_last_month else int(offsets[0]))
    return Calendar(period)


def evenly_spaced(dates: Dates, sites: Integers) -> Dates:
    """Four-week periods that start again with each year, moved onto one cycle of 28 days."""
    if period_of(dates, sites) != "four-week period":
        return dates
    days = dates.days.astype(np.int64)
    off = (days - np.bincount(days % 28).argmax() + 14) % 28 - 14
    return replace(dates, days=dates.days - off.astype("timedelta64[D]"))
