"""Which columns say when a row is, and what they say."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrate.arrays import Floats, Integers
from calibrate.errors import InputError
from calibrate.tables.dates import SERIALS, Stamp, is_date, month_number, read_stamp
from calibrate.tables.layout import Layout, spellings
from calibrate.tables.names import (
    compact,
    folded,
    header_key,
    is_amount,
    is_missing,
    quoted,
    text_of,
    words,
)
from calibrate.tables.numbers import is_number, number_or_nan, read_numbers
from calibrate.tables.settings import DatedSource
from calibrate.tables.sheet import Sheet
from calibrate.tables.table import Period

Days = NDArray[np.datetime64]

_HEADERS = {
    "date": """date, dates, datum, fecha, incident date, event date, accident date, injury date,
        date of incident, date of event, date of accident, date of injury, inspection date,
        date of inspection, occurrence date, date occurred, date time, period start, week start,
        week starting, week beginning, week commencing, w/c, month start, month starting""",
    "end": "week ending, week end, w/e, month ending, month end, period end, period ending",
    "month": "month, months, month year, year month, reporting month, month name, mth, monat, mes",
    "quarter": "quarter, qtr, year quarter",
    "week": "week, wk, iso week, calendar week, year week",
    "period": "period, reporting period, time period",
    "day": "day",
    "year": "year, yr, calendar year, reporting year, fiscal year, financial year, fy, jahr",
    "time": "time, timestamp",
}
_ROLES = {header_key(name): role for role, names in _HEADERS.items() for name in spellings(names)}
TIME_KEYS = ("date", "year", "quarter", "month", "week", "day", "time")


@dataclass(frozen=True, eq=False)
class Dates:
    days: Days
    precision: Period
    # Whether each date is the last day of its period.
    ends: bool = False


def time_role(header: str, layout: Layout) -> str | None:
    if is_amount(header):
        return None
    if role := _ROLES.get(header_key(header)):
        return role
    if _is_numeric_header(header, layout):
        return "time"
    return None


def _is_numeric_header(header: str, layout: Layout) -> bool:
    keys = {header_key(header), header_key(re.sub(r"[(\[].*", "", header))}
    return any(header_key(name) in keys for name in layout.numeric_time)


def time_columns(
    sheet: Sheet, layout: Layout, settings: DatedSource, free: Sequence[int]
) -> dict[str, int]:
    """The columns that together give the time, by their role."""
    named = {key: settings.columns[key] for key in TIME_KEYS if key in settings.columns}
    for key, header in named.items():
        if not isinstance(header, str):
            raise InputError(f"[{sheet.section}.columns] {key}: name one column, not a list")
    chosen = {key: sheet.column(str(header), f"columns.{key}") for key, header in named.items()}
    if chosen.keys() & {"date", "time"}:
        return chosen
    by_role: dict[str, list[int]] = {}
    for column in free:
        role = time_role(sheet.headers[column], layout)
        if role and column not in chosen.values():
            by_role.setdefault(role, []).append(column)
    by_role |= {key: [column] for key, column in chosen.items()}
    numeric = [role for role, at in by_role.items() if _is_numeric(sheet, layout, at[0])]
    if numeric and "year" not in by_role.keys() - set(numeric[:1]) and "date" not in by_role:
        roles = numeric[:1]
    else:
        roles = _roles_that_give_the_date(sheet, by_role, chosen)
    if roles in ([], ["time"]) and not numeric:
        # No header names the date, but a column's cells may.
        allowed = [at for at in free if not (layout.time_optional and sheet.headers[at])]
        if unnamed := [at for at in allowed if _holds_dates(sheet, at)]:
            by_role["date"], roles = unnamed, ["date"]
    elif roles == ["year"]:
        months = [at for at in free if sheet.test(at, _is_month_name).sum() > len(sheet) / 2]
        if months:
            by_role["month"], roles = months, ["month", "year"]
    if roles[:1] == ["date"] and "month" in by_role:
        rivals = by_role["date"][0], by_role["month"][0]
        by_role["date"] += rivals[1:] if _in_other_months(sheet, *rivals) else ()
    for role in roles:
        if len({tuple(sheet.cells[:, at]) for at in by_role[role]}) > 1:
            key = role if role in TIME_KEYS else "date"
            raise InputError(
                f"{sheet.source}: {sheet.named(by_role[role], ' and ')} could each give the {key}; "
                f"choose with {key} = {sheet.named(by_role[role][:1])} in [{sheet.section}.columns]"
            )
    return {role: by_role[role][0] for role in roles}


def _in_other_months(sheet: Sheet, dates: int, months: int) -> bool:
    """Whether most dates lie outside their row's month, as the dates of reports do."""
    outside = []
    for day, month in sheet.cells[:40, [dates, months]]:
        of_day, of_month = _possible_months(day), _possible_months(month)
        if of_day and of_month:
            outside.append(not of_day & of_month)
    return sum(outside) > len(outside) / 2


def _possible_months(cell: object) -> set[int]:
    stamps = [read_stamp(cell, order) for order in ("dmy", "mdy")]
    named = month_number(folded(cell))
    return {named} if named else {stamp.day.month for stamp in stamps if stamp}


def _is_month_name(cell: object) -> bool:
    return isinstance(cell, str) and cell[:1].isalpha() and bool(month_number(folded(cell)))


def _holds_dates(sheet: Sheet, column: int) -> bool:
    cells = [cell for cell in sheet.cells[:40, column] if not is_missing(cell)]
    if "date" in words(sheet.headers[column]):
        return any(is_date(cell) or read_stamp(cell, "dmy") for cell in cells)
    return sum(map(is_date, cells)) > len(cells) / 2


def _is_numeric(sheet: Sheet, layout: Layout, column: int) -> bool:
    """Whether a column holds the model's own time, and not dates."""
    header = sheet.headers[column]
    listed = _is_numeric_header(header, layout)
    if not (listed or (layout.time_optional and header_key(header) in _ROLES)):
        return False
    cells = [cell for cell in sheet.distinct(column)[1] if not is_missing(cell)]
    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) < sum(map(is_date, cells)) or not numbers:
        return False
    least = SERIALS[0] if listed else 0
    coded_dates = all(number_or_nan(n) >= least and read_stamp(n, "dmy") for n in numbers)
    return not (coded_dates and _ROLES.get(header_key(header), "time") != "time")


def _roles_that_give_the_date(
    sheet: Sheet, by_role: Mapping[str, list[int]], chosen: Mapping[str, int]
) -> list[str]:
    if chosen:
        by_role = {role: at for role, at in by_role.items() if role in chosen or role == "year"}
    year = ["year"] if "year" in by_role else []
    if whole := [role for role in ("date", "end") if role in by_role]:
        return whole[:1] + year
    if {"year", "month", "day"} <= by_role.keys():
        return ["day", "month", "year"]
    if "day" in by_role and _holds_dates(sheet, by_role["day"][0]):
        return ["day"]
    for role in ("week", "month", "period", "quarter"):
        if role in by_role:
            return [role, *year]
    return year or (["time"] if "time" in by_role else [])


def read_times(
    sheet: Sheet, roles: Mapping[str, int], layout: Layout, settings: DatedSource, regular: bool
) -> Dates | Floats:
    """Each row's date or number. `regular` rows are one a period, which may settle 01/02/2024."""
    role, column = next((pair for pair in roles.items() if pair[0] != "year"), (*roles.items(),)[0])
    told = (
        "time" in settings.columns and layout.numeric_time and sheet.test(column, is_number).all()
    )
    if len(roles) == 1 and settings.year is None and (told or _is_numeric(sheet, layout, column)):
        times = read_numbers(sheet, {column: "value"}, settings.decimal)[column]
        if np.isnan(times).any():
            raise sheet.refuse(int(np.argmax(np.isnan(times))), column, "is no time; fill it in")
        return times
    texts = _joined(sheet, roles, role, settings.year)
    codes, cells = pd.factorize(texts)
    stamps = _stamps(sheet, column, codes, list(cells), settings, regular)
    for code, stamp in enumerate(stamps):
        if stamp.precision != stamps[0].precision and (
            {stamp.precision, stamps[0].precision} != {"day", "month"} or not regular
        ):
            raise sheet.refuse(
                int(np.argmax(codes == code)),
                column,
                f"is a {stamp.precision}, but {sheet.line(0)} holds a {stamps[0].precision}; "
                "keep one kind of period, without subtotals",
            )
    if _lack_years(cells, stamps):
        raise sheet.refuse(0, column, "may be a day with no year; write the year in four digits")
    precision = "month" if len({stamp.precision for stamp in stamps}) > 1 else stamps[0].precision
    days = np.array([stamp.day for stamp in stamps], dtype="datetime64[D]")[codes]
    header = sheet.headers[column]
    ends = bool({"end", "ending", "ended"} & set(words(header))) or compact(header) == "we"
    return Dates(days, precision, ends or folded(cells[0]).startswith(("w/e", "week end")))


def _lack_years(cells: Sequence[object], stamps: Sequence[Stamp]) -> bool:
    """Read as months and years, "Jan 15", "Jan 22" and "Feb 05" lie scattered over decades."""
    if not all(re.fullmatch(r"[^\W\d]+\W*\d\d|\d\d?[-/.]\d\d", folded(cell)) for cell in cells):
        return False
    months = np.unique([12 * stamp.day.year + stamp.day.month for stamp in stamps])
    # Months follow each other within a year or so; days of one month become successive years.
    gaps = np.diff(months)
    return len(months) > 2 and bool(np.median(gaps) > 6 and (gaps != 12).any())


def may_be_time(cell: object) -> bool:
    return is_number(cell) or is_date(cell) or bool(_within_year(cell, ""))


def _within_year(cell: object, role: str) -> str | None:
    """A cell that needs a year, in words that can take one after them."""
    text = folded(cell)
    if month_number(text) or re.fullmatch(r"(q|qtr|quarter|w|wk|week|m) ?\d\d?", text):
        return text
    prefix = {"month": "m", "quarter": "q", "week": "w", "day": ""}.get(role)
    number = re.fullmatch(r"(\d\d?)([.,]0)?", text)
    return prefix + number[1] if number and prefix is not None else None


def _joined(
    sheet: Sheet, roles: Mapping[str, int], role: str, year: int | None
) -> NDArray[np.object_]:
    """Each row's time in one cell, even if the file spreads it over several."""
    column = roles[role]
    cells = sheet.cells[:, column]
    codes, distinct = sheet.distinct(column)
    if role == "year":
        return _years(sheet, column)
    parts = [_within_year(cell, role) for cell in distinct]
    if not any(parts):
        return cells
    if "year" in roles:
        years = [text_of(cell) for cell in _years(sheet, roles["year"])]
        if re.search(r"\bf(y|iscal|inancial)", folded(sheet.headers[roles["year"]])):
            raise InputError(
                f"{sheet.source}: {sheet.named([roles['year']])} does not say in which calendar "
                f'year each {role} lies; add a column of dates, such as "2025-03"'
            )
    elif year is not None:
        years = _years_from(year, [parts[code] for code in codes])
    else:
        row = int(np.argmax(np.array([bool(part) for part in parts])[codes]))
        raise sheet.refuse(
            row, column, f'has no year; add a column "Year", or set year in [{sheet.section}]'
        )
    if role == "day" and "month" in roles:
        months = (folded(cell) for cell in sheet.cells[:, roles["month"]])
        days = (parts[code] for code in codes)
        return np.array(
            [f"{y}-{m}-{d}" for y, m, d in zip(years, months, days, strict=True)], object
        )
    joined = [
        f"{parts[code]} {of}" if parts[code] else distinct[code]
        for code, of in zip(codes, years, strict=True)
    ]
    return np.array(joined, dtype=object)


def _years(sheet: Sheet, column: int) -> NDArray[np.object_]:
    """A column of years, in which a spreadsheet may have made "2,024" or "2024.0" of 2024."""
    codes, cells = sheet.distinct(column)
    years = [text_of(float(number_or_nan(cell))) if is_number(cell) else cell for cell in cells]
    return np.array(years, dtype=object)[codes]


def _years_from(year: int, parts: Sequence[str | None]) -> list[str]:
    """Months that run on through December, such as April to March, enter the next year."""
    months = [
        month_number(part) or (int(part[1:]) if re.fullmatch(r"m\d+", part) else 0)
        for part in (part or "" for part in parts)
    ]
    if all(months) and all(after == before % 12 + 1 for before, after in pairwise(months)):
        return [str(year + (months[0] - 1 + row) // 12) for row in range(len(months))]
    return [str(year)] * len(months)


def _split_years(cells: Sequence[object]) -> list[Stamp] | None:
    """Financial years such as "2023/24", each under the year in which it starts."""
    found = [re.fullmatch(r"(?:fy ?)?(\d{4})[-/–](\d\d|\d{4})", folded(cell)) for cell in cells]
    years = [int(at[1]) for at in found if at and (int(at[1]) + 1 - int(at[2])) % 100 == 0]
    if len(years) < max(2, len(cells)) or not 1900 <= min(years) <= max(years) <= 2200:
        return None
    return [Stamp(date(year, 1, 1), "year") for year in years]


def _stamps(
    sheet: Sheet,
    column: int,
    codes: Integers,
    cells: Sequence[object],
    settings: DatedSource,
    regular: bool,
) -> list[Stamp]:
    def row_of(code: int) -> int:
        return int(np.argmax(codes == code))

    if years := _split_years(cells):
        sheet.note(f"{quoted(cells[:1])} is taken as the year {years[0].day.year}, and so on.")
        return years
    orders = [settings.date_order] if settings.date_order else ["dmy", "mdy"]
    readings = {order: [read_stamp(cell, order) for cell in cells] for order in orders}
    for code in range(len(cells)):
        if not any(stamps[code] for stamps in readings.values()):
            order = f" in the order {settings.date_order}" if settings.date_order else ""
            remedy = "write it like 2025-03-31 or Mar 2025"
            if read_stamp(cells[code], "ymd"):
                remedy += (
                    f', or set date_order = "ymd" in [{sheet.section}] if it starts with the year'
                )
            raise sheet.refuse(row_of(code), column, f"is not a date{order}; {remedy}")
    whole = {
        order: [stamp for stamp in stamps if stamp]
        for order, stamps in readings.items()
        if all(stamps)
    }
    if not whole:
        day_first, month_first = (readings[order].index(None) for order in ("mdy", "dmy"))
        raise sheet.refuse(
            row_of(month_first),
            column,
            f"has the month first, but {quoted([cells[day_first]])} in "
            f"{sheet.line(row_of(day_first))} has the day first; write all dates one way",
        )
    if len(whole) == 1 or whole["dmy"] == whole["mdy"]:
        return next(iter(whole.values()))
    code = next(at for at, stamp in enumerate(whole["dmy"]) if stamp != whole["mdy"][at])
    by_month = "month" in words(sheet.headers[column])
    settled = [order for order in whole if regular and _is_regular(whole[order], by_month)]
    if not settled and all(re.match(r"\d+\.\d+\.", folded(cell)) for cell in cells):
        settled = ["dmy"]
    if len(settled) != 1:
        raise sheet.refuse(
            row_of(code),
            column,
            f"could be {whole['dmy'][code].day} or {whole['mdy'][code].day}; "
            f'set date_order = "dmy" (day first) or "mdy" (month first) in [{sheet.section}]',
        )
    stamps = whole[settled[0]]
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
