"""Each row's time, from one column or several."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrate._core.arrays import Floats, Integers
from calibrate._core.errors import InputError
from calibrate.data.cells.dates import SERIALS, Stamp, is_date, read_stamp
from calibrate.data.cells.numbers import is_number, number_or_nan, read_numbers
from calibrate.data.cells.years import read_part, read_year
from calibrate.data.columns.time_columns import is_numeric_time
from calibrate.data.questions import Answer, asked
from calibrate.data.rows.numbered_periods import place_parts
from calibrate.model.layout import Layout
from calibrate.model.names import compact, folded, quoted, text_of, words
from calibrate.model.sheet import Cells, Sheet
from calibrate.model.table import Period
from calibrate.settings.data import DatedSource

Days = NDArray[np.datetime64]

_FROM_1900_TO_1904 = 1462


@dataclass(frozen=True, eq=False)
class Dates:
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
    if len(roles) == 1 and settings.year is None and _is_numbered(sheet, column, layout, settings):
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


def _is_numbered(sheet: Sheet, column: int, layout: Layout, settings: DatedSource) -> bool:
    told = "time" in settings.columns and layout.numeric_time
    return bool(told and sheet.test(column, is_number).all()) or is_numeric_time(
        sheet, layout, column
    )


@dataclass(frozen=True)
class _Written:
    """The different cells of a column of times, and which of them each row holds."""

    sheet: Sheet
    column: int
    codes: Integers
    cells: Sequence[object]

    def row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def refuse(self, code: int, fault: str) -> InputError:
        return self.sheet.refuse(self.row(code), self.column, fault)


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


def may_be_time(cell: object) -> bool:
    return is_number(cell) or is_date(cell) or bool(read_part(cell) or read_year(cell))


def _joined(
    sheet: Sheet, roles: Mapping[str, int], sites: Integers, settings: DatedSource
) -> Cells:
    """Each row's time in one cell, even if the file spreads it over several."""
    role, column = next(iter(roles.items()))
    codes, distinct = sheet.distinct(column)
    if role == "year":
        return np.array([_whole(cell) for cell in distinct], dtype=object)[codes]
    if role == "day" and roles.keys() >= {"month", "year"}:
        dates = sheet.cells[:, [roles["year"], roles["month"], column]]
        joined = ["-".join(map(_whole, row)) if is_number(row[2]) else row[2] for row in dates]
        return np.array(joined, dtype=object)
    cells = sheet.cells[:, column].copy()
    unit = role if role in ("month", "quarter", "week", "period") else ""
    parts = [read_part(cell, unit) for cell in distinct]
    if any(parts):
        of_rows = [parts[code] for code in codes]
        stamps = place_parts(sheet, (column, roles.get("year")), of_rows, sites, settings)
        cells[list(stamps)] = list(stamps.values())
    return cells


def _whole(cell: object) -> str:
    return text_of(float(number_or_nan(cell))) if is_number(cell) else text_of(cell)


def _in_the_workbooks_era(written: _Written, stamps: list[Stamp]) -> list[Stamp]:
    """Excel's serial numbers count from 1904 in some workbooks."""
    sheet = written.sheet
    serial = [SERIALS[0] <= number_or_nan(cell) <= SERIALS[1] for cell in written.cells]
    if not any(serial) or not (sheet.counts_from_1904 or sheet.opaque):
        return stamps
    later = timedelta(days=_FROM_1900_TO_1904 * sheet.counts_from_1904)
    code = serial.index(True)
    sheet.warn(
        f"{text_of(written.cells[code])} is read as {stamps[code].day + later}, counting days from "
        f"{1904 if later else 1900}; if that is four years out, write the dates as dates."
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
    first = quoted(written.cells[:1])
    written.sheet.note(f"{first} is taken as the year {years[0].day.year}, and so on.")
    return years


def _stamps(written: _Written, settings: DatedSource, regular: bool) -> list[Stamp]:
    orders = [settings.date_order] if settings.date_order else ["dmy", "mdy"]
    readings = {order: [read_stamp(cell, order) for cell in written.cells] for order in orders}
    for code, stamps in enumerate(zip(*readings.values(), strict=True)):
        if not any(stamps):
            raise _not_a_date(written, code, settings.date_order)
    whole = {order: list(filter(None, stamps)) for order, stamps in readings.items() if all(stamps)}
    if not whole:
        day_first, month_first = (readings[order].index(None) for order in ("mdy", "dmy"))
        raise written.refuse(
            month_first,
            f"has the month first, but {quoted([written.cells[day_first]])} in "
            f"{written.sheet.line(written.row(day_first))} has the day first; "
            "write all dates one way",
        )
    if len(whole) == 1 or whole["dmy"] == whole["mdy"]:
        return next(iter(whole.values()))
    return _in_settled_order(written, whole, regular)


def _not_a_date(written: _Written, code: int, order: str | None) -> InputError:
    remedy = "write it like 2025-03-31 or Mar 2025"
    if read_stamp(written.cells[code], "ymd"):
        section = written.sheet.section
        remedy += f', or set date_order = "ymd" in [{section}] if it starts with the year'
    return written.refuse(
        code, f"is not a date{f' in the order {order}' if order else ''}; {remedy}"
    )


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
    if len(settled) != 1:
        days = {order: readings[order][code].day for order in ("dmy", "mdy")}
        error = written.refuse(
            code,
            f"could be {days['dmy']} or {days['mdy']}; "
            f'set date_order = "dmy" (day first) or "mdy" (month first) in [{sheet.section}]',
        )
        raise asked(
            error,
            f"Which day is {quoted([cells[code]])}?",
            *(
                Answer(f"{day.day} {day:%B %Y}", sheet.section, {"date_order": order})
                for order, day in days.items()
            ),
        )
    stamps = readings[settled[0]]
    sheet.note(
        f"{quoted([cells[code]])} is read as {stamps[code].day}; "
        f"if that is wrong, set date_order in [{sheet.section}]."
    )
    return stamps


def _is_regular(stamps: Sequence[Stamp], by_month: bool) -> bool:
    """Whether the dates fall on one day of different months, as a monthly log's do."""
    days = {stamp.day for stamp in stamps}
    if len({day.day for day in days}) > 1 or len({day.month for day in days}) < 2:
        return False
    over_years = len({day.year for day in days}) > 1
    return by_month or (len(days) > 2 and (over_years or min(days).day == 1))
