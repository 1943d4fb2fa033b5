"""Months, quarters, weeks and accounting periods, placed in their calendar or financial years."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import groupby, pairwise, starmap

import numpy as np

from calibrate._core.arrays import Integers
from calibrate._core.errors import InputError, Remedy
from calibrate.data.apply.rows import Keys
from calibrate.data.dates import Part, Stamp, Year, full_year, read_part, read_year
from calibrate.data.sheet import Sheet
from calibrate.model.names import folded, text_of
from calibrate.settings.data import DataSettings, DatedSource

_LAST = {"month": (12,), "quarter": (4,), "week": (52, 53, 54), "period": (12, 13)}
# The months in which financial years usually start.
_USUAL_STARTS = (1, 4, 7, 10)


@dataclass(frozen=True)
class Row:
    """A row's numbered period, and the year that it is under."""

    at: int
    site: int
    part: Part
    year: Year


def parts_of(sheet: Sheet, keys: Keys) -> list[Part | None]:
    role, column = next(iter(keys.time.items()))
    unit = role if role in _LAST else ""
    return list(
        sheet.mapped(column, lambda cell: None if role == "year" else read_part(cell, unit))
    )


def numbered_rows(sheet: Sheet, keys: Keys, sites: Integers, shared: Year | None) -> list[Row]:
    """In order of site, and then as in the file. `shared` is the year of rows that have none."""
    column, year_column = next(iter(keys.time.values())), keys.time.get("year")
    parts, rows = parts_of(sheet, keys), []
    years = [shared] * len(sheet) if year_column is None else _years(sheet, year_column)
    for at in np.argsort(sites, kind="stable").tolist():
        if (part := parts[at]) is None:
            continue
        year = part.year or years[at]
        if year is None and year_column is not None:
            raise sheet.refuse(at, year_column, "is not a year; write it like 2025 or 2024/25")
        if year is None:
            raise sheet.refuse(at, column, "has no year; add a column of years")
        if not (0 if part.unit == "week" else 1) <= part.number <= _LAST[part.unit][-1]:
            raise sheet.refuse(at, column, f"is no {part.unit}; correct it")
        rows.append(Row(at, sites[at], part, year))
    if year_column is None and shared and shared.form == "calendar":
        return [row for _, run in groupby(rows, lambda row: row.site) for row in _run_on(list(run))]
    return rows


def planned_year(plan: DatedSource) -> Year | None:
    if plan.year_start:
        return Year(plan.year_start.year, "split")
    return Year(plan.year) if plan.year else None


def place_parts(sheet: Sheet, keys: Keys, sites: Integers, plan: DatedSource) -> dict[int, Stamp]:
    """The period of each row whose time is a part of a year."""
    rows, start = numbered_rows(sheet, keys, sites, planned_year(plan)), plan.year_start
    financial = any(row.year.form != "calendar" for row in rows)
    if start and rows:
        rows = _by_first_year(sheet, rows, start)
    elif financial or passes_december(rows):
        raise InputError(f"{sheet.source}: the plan does not say on which day the years start")
    four_weekly = isinstance(plan, DataSettings) and plan.period == "four-week period"
    stamps: dict[int, Stamp] = {}
    for unit in dict.fromkeys(row.part.unit for row in rows):
        own = [row for row in rows if row.part.unit == unit]
        if unit == "week":
            stamps |= _weeks(sheet, own, start)
        elif unit == "period" and (four_weekly or any(row.part.number == 13 for row in own)):
            stamps |= _four_week_periods(own, start or date(own[0].year.number, 1, 1))
        else:
            stamps |= _months(own, start.month if start else 1, financial)
    if rows and (start or rows[0].part.unit == "period"):
        first, row = stamps[rows[0].at], sheet.line(rows[0].at)
        other = [starting(sheet, start or date(first.day.year, 1, 1))]
        sheet.notice("years_start", remedies=other, row=row, day=first.day, period=first.precision)
    return stamps


def starting(sheet: Sheet, day: date) -> Remedy:
    words = "Give the first day of the earliest year"
    return Remedy(words, sheet.section, {"year_start": day}, example=True)


def _years(sheet: Sheet, column: int) -> list[Year | None]:
    financial = re.search(r"\bf(y|iscal|in)", folded(sheet.headers[column]))

    def read(cell: object) -> Year | None:
        short = re.fullmatch(r"'?(\d\d)", text_of(cell))
        year = Year(full_year(short[1])) if short else read_year(cell)
        if financial and year and year.form == "calendar":
            return Year(year.number, "financial")
        return year

    return list(sheet.mapped(column, read))


def _follows(before: Row, after: Row) -> bool:
    wraps = after.part.number == 1 and before.part.number in _LAST[before.part.unit]
    return before.site == after.site and (after.part.number == before.part.number + 1 or wraps)


def _run_on(rows: list[Row]) -> list[Row]:
    """Periods that follow each other through December, such as April to March, enter a new year."""
    if not all(_follows(*pair) for pair in pairwise(rows)):
        return rows
    turns = np.cumsum([False, *(row.part.number == 1 for row in rows[1:])])
    return [
        replace(row, year=Year(row.year.number + int(turn)))
        for row, turn in zip(rows, turns, strict=True)
    ]


def first_months(rows: Sequence[Row]) -> set[int]:
    """The months in which the order of the rows shows years to start."""
    for ordered in (rows, rows[::-1]):
        if found := {
            after.part.number
            for before, after in pairwise(ordered)
            if _follows(before, after) and after.year.number == before.year.number + 1
        }:
            return found
    return {
        run[0].part.number
        for run in _runs(rows)
        if run[0].part.number in _USUAL_STARTS or passes_december(run)
    }


def _runs(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each site and year, where their periods follow each other."""
    runs = (list(run) for _, run in groupby(rows, lambda row: (row.site, row.year)))
    return [run for run in runs if 1 < len(run) <= 12 and all(starmap(_follows, pairwise(run)))]


def passes_december(rows: Sequence[Row]) -> bool:
    """Whether the months under one year run on into January."""
    months = [row for row in rows if row.part.unit == "month"]
    return any(run[0].part.number + len(run) > 13 for run in _runs(months))


def _by_first_year(sheet: Sheet, rows: list[Row], start: date) -> list[Row]:
    """With each year under the calendar year in which it starts."""
    earliest = min(row.year.number for row in rows)
    if (shift := start.year - earliest) not in (0, -1):
        raise InputError(
            f"{sheet.source}: its earliest year is {earliest}, which cannot start on {start}",
            starting(sheet, date(earliest, start.month, 1)),
        )
    return [replace(row, year=Year(row.year.number + shift)) for row in rows]


def _months(rows: Sequence[Row], first_month: int, financial: bool) -> dict[int, Stamp]:
    # Months that are numbered 1 to 12 through a financial year count from its start.
    from_start = financial and first_months(rows) == {1}
    stamps = {}
    for row in rows:
        unit, passed = row.part.unit, row.part.number - 1
        if unit == "month" and (row.part.named or not from_start):
            passed = (row.part.number - first_month) % 12
        years, month = divmod(first_month - 1 + passed * (3 if unit == "quarter" else 1), 12)
        day = date(row.year.number + years, month + 1, 1)
        stamps[row.at] = Stamp(day, "quarter" if unit == "quarter" else "month")
    return stamps


def _four_week_periods(rows: Sequence[Row], start: date) -> dict[int, Stamp]:
    passed = {row.at: 13 * (row.year.number - start.year) + row.part.number - 1 for row in rows}
    return {
        at: Stamp(start + timedelta(weeks=4 * n), "four-week period") for at, n in passed.items()
    }


def _weeks(sheet: Sheet, rows: Sequence[Row], start: date | None) -> dict[int, Stamp]:
    """ISO weeks if all can be. Otherwise week 1 holds the year's first day, and may be short."""
    if start is None and all(
        1 <= row.part.number <= date(row.year.number, 12, 28).isocalendar().week for row in rows
    ):
        return {
            row.at: Stamp(date.fromisocalendar(row.year.number, row.part.number, 1), "week")
            for row in rows
        }
    sheet.notice("weeks_not_iso")
    lowest, stamps = min(1, *(row.part.number for row in rows)), {}
    for row in rows:
        first, following = (
            date(row.year.number + later, start.month if start else 1, 1)
            + timedelta(days=start.day - 1 if start else 0)
            for later in (0, 1)
        )
        lead = (first.weekday() - (start.weekday() if start else 0)) % 7
        day = first + timedelta(weeks=row.part.number - lowest, days=-lead)
        stamps[row.at] = Stamp(min(max(day, first), following - timedelta(days=1)), "week")
    return stamps
