"""From dates to the periods that they stand for."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from calibrate._core.arrays import Integers
from calibrate._core.errors import InputError, Remedy
from calibrate.data.times import Dates, Days
from calibrate.model.table import Axis, Period
from calibrate.settings import limits

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAYS = {"day": 1, "week": 7, "four-week period": 28}
# NumPy counts days from Thursday, 1 January 1970.
_MONDAY = 4
CHOOSE_SITES = Remedy("Keep only some sites", "data", {"where": {"Site": ["…"]}}, example=True)


@dataclass(frozen=True)
class Calendar:
    """Numbers the periods. `offset` says on which weekday or in which month they start."""

    period: Period
    offset: int = 0

    @classmethod
    def usual(cls, period: Period) -> "Calendar":
        return cls(period, _MONDAY if period == "week" else 0)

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

    def axis(self, first: int, last: int) -> Axis:
        return Axis.dated(self.start(first), self.period, last - first + 1)


def _gaps(values: Integers, sites: Integers) -> Integers:
    """The steps between a site's successive values; between all of them if no site has two."""
    order = np.lexsort((values, sites))
    steps = np.diff(values[order])[np.diff(sites[order]) == 0]
    return np.asarray(steps[steps > 0] if steps.any() else np.diff(np.unique(values)), np.int64)


def _period_of(dates: Dates, sites: Integers) -> Period:
    if dates.precision not in ("day", "month"):
        return dates.precision
    gaps = _gaps(dates.days.astype(np.int64), sites)
    if dates.precision == "day" and len(gaps):
        if np.median(gaps) < 5:
            return "day"
        if np.median(gaps) < 25:
            return "week"
        # Calendars of 4, 4 and 5 weeks are months. A year's last four-week period may be longer.
        if np.median(gaps) == 28 and len(gaps) > 2 and np.mean(gaps % 28 == 0) > 0.8:
            return "four-week period"
    months = _gaps(dates.days.astype("datetime64[M]").astype(np.int64), sites)
    step = int(np.gcd.reduce(months)) if len(months) else 1
    if step % 12 == 0:
        return "year"
    return "quarter" if step == 3 and len(months) > 1 else "month"


def calendar_of(dates: Dates, sites: Integers, period: Period | None) -> Calendar:
    """The calendar of a table that has one row a site and period, or finer rows than `period`."""
    own = _period_of(dates, sites)
    period = period or own
    one_row = len(np.unique(dates.days)) == 1
    if period != own and not one_row:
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
    if _period_of(dates, sites) != "four-week period":
        return dates
    days = dates.days.astype(np.int64)
    off = (days - np.bincount(days % 28).argmax() + 14) % 28 - 14
    return replace(dates, days=dates.days - off.astype("timedelta64[D]"))


def stray_row(dates: Dates, today: date) -> tuple[int, float] | None:
    """A row that lies a year or more from nearly all the others, and that distance in years."""
    days = np.unique(dates.days)
    gaps = np.diff(days).astype(np.int64)
    if len(days) < 4:
        return None
    few, future = max(1, min(2, len(days) // 4)), (days > np.datetime64(today)).sum()
    # A slip may have been dragged down over the last rows.
    last = max(few, future if 2 * future < len(days) else 0)
    cuts = [*range(few), *range(len(gaps) - last, len(gaps))]
    cut = max(cuts, key=lambda cut: gaps[cut])
    if gaps[cut] <= max(360, 5 * np.median(gaps)):
        return None
    stray = days[cut] if cut < few else days[cut + 1]
    return int(np.argmax(dates.days == stray)), gaps[cut] / 365


def misdated_row(dates: Dates) -> tuple[int, int] | None:
    """A row that fills the gap between its neighbours but for its year, and the year that would."""
    months = dates.days.astype("datetime64[M]").astype(np.int64)
    middle = (months[:-2] + months[2:]) // 2
    off = months[1:-1] - middle
    slips = np.flatnonzero((np.abs(months[2:] - months[:-2]) == 2) & (off != 0) & (off % 12 == 0))
    slips = slips[~np.isin(middle[slips], months)]
    return (int(slips[0]) + 1, 1970 + int(middle[slips[0]]) // 12) if len(slips) else None


def require_size(source: str, sites: int, periods: int, span: str = "") -> None:
    longer = Remedy("Count by a longer period", "data", {"period": "year"}, example=True)
    for size, limit, noun, remedy in (
        (sites, limits.SITES, "sites", CHOOSE_SITES),
        (periods, limits.PERIODS, f"periods{span}", longer),
        (sites * periods, limits.SITE_PERIODS, "site-periods", longer),
    ):
        if size > limit:
            raise InputError(f"{source} has {size:,} {noun}, over the limit of {limit:,}", remedy)
