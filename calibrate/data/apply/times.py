"""Each row's time, from one column or several."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats, Integers
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.apply.calendars import Dates
from calibrate.data.apply.numbered_periods import place_parts
from calibrate.data.apply.rows import Keys
from calibrate.data.dates import SERIALS, Stamp, read_stamp, read_year
from calibrate.data.numbers import is_number, number_or_nan, read_numbers
from calibrate.data.sheet import Cells, Sheet, day_words
from calibrate.model.names import compact, folded, text_of, words
from calibrate.settings.data import DatedSource, Period

_FROM_1900_TO_1904 = 1462
_ORDERS = ("dmy", "mdy")


def read_times(sheet: Sheet, keys: Keys, plan: DatedSource, sites: Integers) -> Dates | Floats:
    """Each row's date or, under the key `time`, its number."""
    column = keys.main_time
    if column is None:
        sheet.notice("rows_numbered")
        return np.asarray(pd.Series(sites).groupby(sites).cumcount(), dtype=float)
    if "time" in keys.time:
        times = read_numbers(sheet, {column: "value"}, plan.decimal)[column]
        if np.isnan(times).any():
            raise sheet.refuse(int(np.argmax(np.isnan(times))), column, "is no time; fill it in")
        return times
    codes, cells = pd.factorize(_joined(sheet, keys, sites, plan))
    written = _Written(sheet, column, codes, list(cells))
    stamps = _split_years(written) or _stamps(written, plan.date_order)
    precision = _precision(written, stamps)
    pairs = zip(cells, _in_the_workbooks_era(written, stamps), strict=True)
    days = [unmangled(cell, stamp.day, plan.mangled_dates) for cell, stamp in pairs]
    header = sheet.headers[column]
    ends = {"end", "ending", "ended", "ends", "to"} & set(words(header)) or compact(header) == "we"
    return Dates(
        np.array(days, dtype="datetime64[D]")[codes],
        precision,
        bool(ends) or folded(cells[0]).startswith(("w/e", "week end")),
    )


def is_converted(cell: object) -> bool:
    """Whether a spreadsheet made a date of the cell, so that its day and month are not in doubt."""
    return isinstance(cell, date) or bool(re.match(r"\d{4}-\d\d-\d\d|\d{5}$", text_of(cell)))


def unmangled(cell: object, day: date, mangled: str | None) -> date:
    if mangled == "year taken for day":
        return date(2000 + day.day, day.month, 1)
    if mangled and day.day <= 12 and is_converted(cell):
        return date(day.year, day.day, day.month)
    return day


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


def _precision(written: _Written, stamps: Sequence[Stamp]) -> Period:
    first = stamps[0].precision
    for code, stamp in enumerate(stamps):
        if stamp.precision != first and {stamp.precision, first} != {"day", "month"}:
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


def _joined(sheet: Sheet, keys: Keys, sites: Integers, plan: DatedSource) -> Cells:
    """Each row's time in one cell, even if the file spreads it over several."""
    role, column = next(iter(keys.time.items()))
    if role == "year":
        return sheet.mapped(column, _whole)
    if role == "day" and keys.time.keys() >= {"month", "year"}:
        dates = sheet.cells[:, [keys.time["year"], keys.time["month"], column]]
        joined = ["-".join(map(_whole, row)) if is_number(row[2]) else row[2] for row in dates]
        return np.array(joined, dtype=object)
    cells, stamps = sheet.cells[:, column].copy(), place_parts(sheet, keys, sites, plan)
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


def _stamps(written: _Written, order: str | None) -> list[Stamp]:
    orders = [order] if order else _ORDERS
    readings = {each: [read_stamp(cell, each) for cell in written.cells] for each in orders}
    for code, stamps in enumerate(zip(*readings.values(), strict=True)):
        if not any(stamps):
            raise _not_a_date(written, code, order)
    whole = {each: list(filter(None, stamps)) for each, stamps in readings.items() if all(stamps)}
    if not whole:
        day_first, month_first = (readings[each].index(None) for each in ("mdy", "dmy"))
        raise written.refuse(
            month_first,
            f'has the month first, but "{text_of(written.cells[day_first])}" in '
            f"{written.sheet.line(written.row(day_first))} has the day first; "
            "write all dates one way",
        )
    if len(whole) == 1 or whole["dmy"] == whole["mdy"]:
        return next(iter(whole.values()))
    code = next(at for at, stamp in enumerate(whole["dmy"]) if stamp != whole["mdy"][at])
    sheet, days = written.sheet, {each: stamps[code].day for each, stamps in whole.items()}
    raise Question(
        notice(
            "which_date_order",
            sheet.place(written.row(code), written.column),
            remedies=[
                Remedy(f"It is {day_words(day)}", sheet.section, {"date_order": each})
                for each, day in days.items()
            ],
            written=text_of(written.cells[code]),
            days=list(days.values()),
        )
    )


def _not_a_date(written: _Written, code: int, order: str | None) -> InputError:
    in_order = f" in the order {order}" if order else ""
    fault = f"is not a date{in_order}; write it like 2025-03-31 or Mar 2025"
    if not read_stamp(written.cells[code], "ymd"):
        return written.refuse(code, fault)
    year_first = Remedy("The year comes first", written.sheet.section, {"date_order": "ymd"})
    return written.refuse(code, fault, year_first)
