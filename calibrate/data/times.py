"""Each row's time, from one column or several, and the period that it stands for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrate._core.arrays import Floats, Integers
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.dates import SERIALS, Stamp, read_part, read_stamp, read_year
from calibrate.data.headers import is_numeric_time
from calibrate.data.numbered_periods import place_parts
from calibrate.data.numbers import is_number, number_or_nan, read_numbers
from calibrate.data.sheet import Cells, Sheet, day_words
from calibrate.model.layout import Layout
from calibrate.model.names import compact, folded, text_of, words
from calibrate.model.table import Axis, Period
from calibrate.settings.data import DatedSource

Days = NDArray[np.datetime64]

_FROM_1900_TO_1904 = 1462
_MOMENT = re.compile(
    r"(?P<day>\d+[-/.]\d+[-/.]\d+)(?:[t ](?P<hour>\d\d):(?P<minute>\d\d)(?::00(?:\.0+)?)?"
    r" ?(?P<utc>z|utc|gmt|\+00:?00)?)?"
)
# Midnight in New Zealand's summer, and in Eastern Europe's.
_EARLIEST, _EARLIEST_UNMARKED = 11, 21
_ORDERS = ("dmy", "mdy")
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAYS = {"day": 1, "week": 7, "four-week period": 28}
# NumPy counts days from Thursday, 1 January 1970.
_MONDAY = 4


@dataclass(frozen=True, eq=False)
class Dates:
    """The day of each row, and the length of time that its cell names."""

    days: Days
    precision: Period
    # Whether each date is the last day of its period.
    ends: bool = False


def read_times(
    sheet: Sheet,
    roles: Mapping[str, int],
    layout: Layout,
    settings: DatedSource,
    sites: Integers,
    regular: bool,
) -> Dates | Floats:
    """Each row's date or number. `regular` rows are one a period, which may settle 01/02/2024."""
    column = next(iter(roles.values()))
    named = (
        "time" in settings.columns and layout.numeric_time and sheet.test(column, is_number).all()
    )
    if (
        len(roles) == 1
        and settings.year is None
        and (named or is_numeric_time(sheet, layout, column))
    ):
        times = read_numbers(sheet, {column: "value"}, settings.decimal)[column]
        if np.isnan(times).any():
            raise sheet.refuse(int(np.argmax(np.isnan(times))), column, "is no time; fill it in")
        return times
    codes, cells = pd.factorize(_joined(sheet, roles, sites, settings))
    written = _Written(sheet, column, codes, list(cells))
    stamps = _split_years(written) or _stamps(written, settings, regular)
    precision = _precision(written, stamps, regular)
    stamps = _in_the_workbooks_era(written, stamps)
    days = np.array([stamp.day for stamp in stamps], dtype="datetime64[D]")[codes]
    header = sheet.headers[column]
    ends = {"end", "ending", "ended", "ends", "to"} & set(words(header)) or compact(header) == "we"
    return Dates(days, precision, bool(ends) or folded(cells[0]).startswith(("w/e", "week end")))


@dataclass(frozen=True)
class _Written:
    """The different cells of a column of times, and which of them each row holds."""

    sheet: Sheet
    column: int
    codes: Integers
    cells: Sequence[object]

    def row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def refuse(self, code: int, fault: str, *remedies: Remedy) -> InputError:
        return self.sheet.refuse(self.row(code), self.column, fault, *remedies)


def _precision(written: _Written, stamps: Sequence[Stamp], regular: bool) -> Period:
    first = stamps[0].precision
    for code, stamp in enumerate(stamps):
        if stamp.precision != first and not (
            regular and {stamp.precision, first} == {"day", "month"}
        ):
            raise written.refuse(
                code,
                f"is a {stamp.precision}, but {written.sheet.line(0)} holds a {first}; "
                "keep one kind of period, without subtotals",
            )
    if _lack_years(written.cells, stamps):
        raise written.refuse(0, "may be a day with no year; write the year in four digits")
    return "month" if any(stamp.precision != first for stamp in stamps) else first


def _lack_years(cells: Sequence[object], stamps: Sequence[Stamp]) -> bool:
    """Read as months and years, "Jan 15", "Jan 22" and "Feb 05" lie scattered over decades."""
    if not all(re.fullmatch(r"[^\W\d]+\W*\d\d|\d\d?[-/.]\d\d", folded(cell)) for cell in cells):
        return False
    months = np.unique([12 * stamp.day.year + stamp.day.month for stamp in stamps])
    # Months follow each other within a year or so; days of one month become successive years.
    gaps = np.diff(months)
    return len(months) > 2 and bool(np.median(gaps) > 6 and (gaps != 12).any())


def _joined(
    sheet: Sheet, roles: Mapping[str, int], sites: Integers, settings: DatedSource
) -> Cells:
    """Each row's time in one cell, even if the file spreads it over several."""
    role, column = next(iter(roles.items()))
    if role == "year":
        return sheet.mapped(column, _whole)
    if role == "day" and roles.keys() >= {"month", "year"}:
        dates = sheet.cells[:, [roles["year"], roles["month"], column]]
        joined = ["-".join(map(_whole, row)) if is_number(row[2]) else row[2] for row in dates]
        return np.array(joined, dtype=object)
    cells = sheet.cells[:, column].copy()
    unit = role if role in ("month", "quarter", "week", "period") else ""
    if any(parts := list(sheet.mapped(column, lambda cell: read_part(cell, unit)))):
        stamps = place_parts(sheet, column, roles.get("year"), parts, sites, settings)
        cells[list(stamps)] = list(stamps.values())
    return cells


def _whole(cell: object) -> str:
    return text_of(float(number_or_nan(cell))) if is_number(cell) else text_of(cell)


def _in_the_workbooks_era(written: _Written, stamps: list[Stamp]) -> list[Stamp]:
    """Excel's serial numbers count from 1904 in some workbooks."""
    sheet = written.sheet
    serial = [SERIALS[0] <= number_or_nan(cell) <= SERIALS[1] for cell in written.cells]
    if not any(serial) or not (sheet.grid.counts_from_1904 or sheet.grid.opaque):
        return stamps
    later = timedelta(days=_FROM_1900_TO_1904 if sheet.grid.counts_from_1904 else 0)
    code = serial.index(True)
    sheet.notice(
        "serial_dates",
        written=text_of(written.cells[code]),
        day=stamps[code].day + later,
        epoch=1904 if later else 1900,
    )
    return [
        replace(stamp, day=stamp.day + later) if is_serial else stamp
        for stamp, is_serial in zip(stamps, serial, strict=True)
    ]


def _split_years(written: _Written) -> list[Stamp] | None:
    """Financial years such as "2023/24", each under the year in which it starts."""
    years = []
    for cell in written.cells:
        year = read_year(cell)
        if year is None or year.form != "split":
            return None
        years.append(Stamp(date(year.number, 1, 1), "year"))
    # "2011-12" alone is a month.
    if len(years) == 1 and read_stamp(written.cells[0], "ymd"):
        return None
    written.sheet.notice("split_years", written=text_of(written.cells[0]), year=years[0].day.year)
    return years


def _stamps(written: _Written, settings: DatedSource, regular: bool) -> list[Stamp]:
    orders = [settings.date_order] if settings.date_order else _ORDERS
    readings = {order: [read_stamp(cell, order) for cell in written.cells] for order in orders}
    for code, stamps in enumerate(zip(*readings.values(), strict=True)):
        if not any(stamps):
            raise _not_a_date(written, code, settings.date_order)
    whole = {order: list(filter(None, stamps)) for order, stamps in readings.items() if all(stamps)}
    if not whole:
        day_first, month_first = (readings[order].index(None) for order in ("mdy", "dmy"))
        raise written.refuse(
            month_first,
            f'has the month first, but "{text_of(written.cells[day_first])}" in '
            f"{written.sheet.line(written.row(day_first))} has the day first; "
            "write all dates one way",
        )
    if len(whole) == 1 or whole["dmy"] == whole["mdy"]:
        return next(iter(whole.values()))
    return _in_settled_order(written, whole, regular)


def _not_a_date(written: _Written, code: int, order: str | None) -> InputError:
    in_order = f" in the order {order}" if order else ""
    fault = f"is not a date{in_order}; write it like 2025-03-31 or Mar 2025"
    if not read_stamp(written.cells[code], "ymd"):
        return written.refuse(code, fault)
    year_first = Remedy("The year comes first", written.sheet.section, {"date_order": "ymd"})
    return written.refuse(code, fault, year_first)


def _in_settled_order(
    written: _Written, readings: Mapping[str, list[Stamp]], regular: bool
) -> list[Stamp]:
    """Of dates that are all possible with the day first, and with the month first."""
    sheet, cells = written.sheet, written.cells
    code = next(at for at, stamp in enumerate(readings["dmy"]) if stamp != readings["mdy"][at])
    by_month = "month" in words(sheet.headers[written.column])
    settled = [order for order in readings if regular and _is_regular(readings[order], by_month)]
    if not settled and all(re.match(r"\d+\.\d+\.", folded(cell)) for cell in cells):
        settled = ["dmy"]
    days = {order: stamps[code].day for order, stamps in readings.items()}
    remedies = {
        order: Remedy(f"It is {day_words(day)}", sheet.section, {"date_order": order})
        for order, day in days.items()
    }
    cell = text_of(cells[code])
    if len(settled) != 1:
        place = sheet.place(written.row(code), written.column)
        raise Question(
            notice(
                "which_date_order",
                place,
                remedies=remedies.values(),
                written=cell,
                days=list(days.values()),
            )
        )
    [order] = settled
    del remedies[order]
    sheet.notice("date_order_found", remedies=remedies.values(), written=cell, day=days[order])
    return readings[order]


def _is_regular(stamps: Sequence[Stamp], by_month: bool) -> bool:
    """Whether the dates fall on one day of different months, as a monthly log's do."""
    days = {stamp.day for stamp in stamps}
    if len({day.day for day in days}) > 1 or len({day.month for day in days}) < 2:
        return False
    over_years = len({day.year for day in days}) > 1
    return by_month or (len(days) > 2 and (over_years or min(days).day == 1))


def at_local_midnights(sheet: Sheet, column: int) -> Sheet:
    """Moves dates that an export wrote in UTC, where an eastern midnight is on the day before."""
    codes, cells = sheet.distinct(column)
    moments: dict[int, tuple[date, float, bool]] = {}
    for code, cell in enumerate(cells):
        found = _MOMENT.fullmatch(folded(cell))
        days = {stamp.day for o in _ORDERS if found and (stamp := read_stamp(found["day"], o))}
        if found and days:
            hour = int(found["hour"] or 0) + int(found["minute"] or 0) / 60
            if hour % 0.25 or 0 < hour < _EARLIEST or (hour and len(days) > 1):
                return sheet
            moments[code] = min(days), hour or 24, bool(found["utc"])
    late = {code: day for code, (day, hour, _) in moments.items() if hour < 24}
    if not late or not _is_one_zone(list(moments.values())):
        ends = all((day + timedelta(days=1)).day == 1 for day in late.values())
        if ends and len(late) == len(moments) > 2:
            sheet.notice("month_end_times", written=text_of(cells[min(late)]))
        return sheet
    moved = cells.copy()
    moved[list(late)] = [day + timedelta(days=1) for day in late.values()]
    first = min(late)
    sheet.notice("midnights_in_utc", written=text_of(cells[first]), day=moved[first])
    return sheet.with_cells(column, np.asarray(moved)[codes])


def _is_one_zone(moments: list[tuple[date, float, bool]]) -> bool:
    """Whether the times are one zone's midnights, with or without its summer time."""
    days, hours, marked = zip(*moments, strict=True)
    if len(days) < 2 or max(hours) - min(hours) not in (0, 1) or all(d.day == 1 for d in days):
        return False
    # Noon is a common way to write a day that no zone can move.
    return min(hours) >= _EARLIEST_UNMARKED or (all(marked) and set(hours) != {12})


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


def period_of(dates: Dates, sites: Integers) -> Period:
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
    own = period_of(dates, sites)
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
    if period_of(dates, sites) != "four-week period":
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
