"""Months, quarters, weeks and accounting periods, placed in their calendar or financial years."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import groupby, pairwise, starmap

import numpy as np

from calibrate._core.arrays import Integers
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.dates import Part, Stamp, Year, find_year, read_year
from calibrate.data.headers import is_footnote
from calibrate.data.sheet import Sheet
from calibrate.model.names import folded, text_of
from calibrate.settings.data import DataSettings, DatedSource

_LAST = {"month": (12,), "quarter": (4,), "week": (52, 53, 54), "period": (12, 13)}
# The months in which financial years usually start.
_USUAL_STARTS = (1, 4, 7, 10)
# A line that dates the document, and not its figures.
_DATED = re.compile(r"(?i)\b(printed|updated|issued|revised|rev|run on|report date|date:)(?!\w)")


@dataclass(frozen=True)
class _Row:
    """A row's numbered period, and the year that it is under."""

    at: int
    site: int
    part: Part
    year: Year


def place_parts(
    sheet: Sheet,
    column: int,
    year_column: int | None,
    parts: Sequence[Part | None],
    sites: Integers,
    settings: DatedSource,
) -> dict[int, Stamp]:
    """The period of each row whose cell in `column` holds a part of a year."""
    # In order of site, and then as in the file.
    held = [(int(at), part) for at in np.argsort(sites, kind="stable") if (part := parts[at])]
    shared, rows = None, []
    if year_column is None and not all(part.year for _, part in held):
        shared = _year_of_all(sheet, settings)
    years = [shared] * len(sheet) if year_column is None else _years(sheet, year_column)
    for at, part in held:
        if (year := part.year or years[at]) is None:
            raise _no_year(sheet, at, column, year_column)
        if not (0 if part.unit == "week" else 1) <= part.number <= _LAST[part.unit][-1]:
            raise sheet.refuse(at, column, f"is no {part.unit}; correct it")
        rows.append(_Row(at, sites[at], part, year))
    if shared and shared.form == "calendar":
        rows = [row for _, run in groupby(rows, lambda row: row.site) for row in _run_on(list(run))]
    return _placed(sheet, rows, settings)


def _placed(sheet: Sheet, rows: list[_Row], settings: DatedSource) -> dict[int, Stamp]:
    financial = any(row.year.form != "calendar" for row in rows)
    start = settings.year_start or _start_of_year(sheet, rows, financial)
    rows = _by_first_year(sheet, rows, start)
    stamps: dict[int, Stamp] = {}
    for unit in dict.fromkeys(row.part.unit for row in rows):
        own = [row for row in rows if row.part.unit == unit]
        if unit == "week":
            stamps |= _weeks(sheet, own, start)
        elif unit == "period" and _is_four_weekly(sheet, own, start, settings):
            stamps |= _four_week_periods(own, start or date(own[0].year.number, 1, 1))
        else:
            stamps |= _months(own, start.month if start else 1, financial)
    if start:
        other, row, day = _starting(sheet, start), sheet.line(rows[0].at), stamps[rows[0].at].day
        sheet.notice("years_start", remedies=[other], start=start, row=row, day=day)
    return stamps


def _starting(sheet: Sheet, day: date) -> Remedy:
    words = "Give the first day of the earliest year"
    return Remedy(words, sheet.section, {"year_start": day}, example=True)


def _in_year(sheet: Sheet, year: int) -> Remedy:
    return Remedy("Give the year of the first row", sheet.section, {"year": year}, example=True)


def _no_year(sheet: Sheet, row: int, column: int, year_column: int | None) -> InputError:
    if year_column is not None:
        return sheet.refuse(row, year_column, "is not a year; write it like 2025 or 2024/25")
    place, written = sheet.place(row, column), text_of(sheet.cells[row, column])
    return Question(notice("which_year", place, remedies=[_in_year(sheet, 2025)], written=written))


def _years(sheet: Sheet, column: int) -> list[Year | None]:
    financial = re.search(r"\bf(y|iscal|in)", folded(sheet.headers[column]))

    def read(cell: object) -> Year | None:
        short = re.fullmatch(r"'?(\d\d)", text_of(cell))
        year = Year(2000 + int(short[1])) if short else read_year(cell)
        return (
            Year(year.number, "financial")
            if financial and year and year.form == "calendar"
            else year
        )

    return list(sheet.mapped(column, read))


def _year_of_all(sheet: Sheet, settings: DatedSource) -> Year | None:
    """From a setting, or a title such as "Safety statistics 2024", but not from a date."""
    if settings.year_start:
        return Year(settings.year_start.year, "split")
    if settings.year:
        return Year(settings.year)
    title = " ; ".join(t for t in sheet.captions if not (is_footnote(t) or _DATED.search(t)))
    year, named = find_year(title)[0], sorted(map(int, set(re.findall(r"\b20\d\d\b", title))))
    if np.diff(named).tolist() == [1]:
        year = Year(named[0], "split") if re.search(r"20\d\d ?(-|–|to\b)", title) else None
    elif year and re.search(r"(?i)\b(year|months) (end|to\b(?! date))|\by/?e\b", title):
        year = Year(year.number, "financial") if year.form == "calendar" else year
    if year:
        sheet.notice("year_from_title", remedies=[_in_year(sheet, year.number)], year=str(year))
    return year


def _follows(before: _Row, after: _Row) -> bool:
    wraps = after.part.number == 1 and before.part.number in _LAST[before.part.unit]
    return before.site == after.site and (after.part.number == before.part.number + 1 or wraps)


def _run_on(rows: list[_Row]) -> list[_Row]:
    """Periods that follow each other through December, such as April to March, enter a new year."""
    if not all(_follows(*pair) for pair in pairwise(rows)):
        return rows
    turns = np.cumsum([False, *(row.part.number == 1 for row in rows[1:])])
    return [
        replace(row, year=Year(row.year.number + int(turn)))
        for row, turn in zip(rows, turns, strict=True)
    ]


def _first_months(rows: Sequence[_Row]) -> set[int]:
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
        if run[0].part.number in _USUAL_STARTS or _passes_december(run)
    }


def _runs(rows: Sequence[_Row]) -> list[list[_Row]]:
    """The rows of each site and year, where their periods follow each other."""
    runs = (list(run) for _, run in groupby(rows, lambda row: (row.site, row.year)))
    return [run for run in runs if 1 < len(run) <= 12 and all(starmap(_follows, pairwise(run)))]


def _passes_december(rows: Sequence[_Row]) -> bool:
    return any(run[0].part.number + len(run) > 13 for run in _runs(rows))


def _start_of_year(sheet: Sheet, rows: Sequence[_Row], financial: bool) -> date | None:
    """The first day of the earliest financial year, or None for calendar years."""
    earliest = min(rows, key=lambda row: row.year.number).year
    months = [row for row in rows if row.part.unit == "month"]
    if not financial and not _passes_december(months):
        return None
    firsts = _first_months(months)
    month = min(firsts) if len(firsts) == 1 else 0
    if month == 1 and earliest.form == "financial" and months[0].part.named:
        return None
    # "FY25" is named after the year in which it ends.
    first_year = earliest.number - 1 if earliest.form == "financial" else earliest.number
    if month > 1 and financial:
        if earliest.form == "financial":
            later = {"year_start": date(earliest.number, month, 1)}
            other = Remedy(f"It starts in {earliest.number}", sheet.section, later)
            sheet.notice("financial_year_ends", remedies=[other], year=earliest.number)
        return date(first_year, month, 1)
    example = _starting(sheet, date(first_year, month if month > 1 else 4, 1))
    unit = rows[0].part.unit
    raise Question(notice("which_year_start", sheet.source, remedies=[example], unit=unit))


def _by_first_year(sheet: Sheet, rows: list[_Row], start: date | None) -> list[_Row]:
    """With each year under the calendar year in which it starts."""
    earliest = min(row.year.number for row in rows)
    shift = start.year - earliest if start else 0
    if start and shift not in (0, -1):
        raise InputError(
            f"{sheet.source}: its earliest year is {earliest}, which cannot start on {start}",
            _starting(sheet, date(earliest, start.month, 1)),
        )
    return [replace(row, year=Year(row.year.number + shift)) for row in rows] if shift else rows


def _months(rows: Sequence[_Row], first_month: int, financial: bool) -> dict[int, Stamp]:
    # Months that are numbered 1 to 12 through a financial year count from its start.
    from_start = financial and _first_months(rows) == {1}
    stamps = {}
    for row in rows:
        unit, passed = row.part.unit, row.part.number - 1
        if unit == "month" and (row.part.named or not from_start):
            passed = (row.part.number - first_month) % 12
        years, month = divmod(first_month - 1 + passed * (3 if unit == "quarter" else 1), 12)
        day = date(row.year.number + years, month + 1, 1)
        stamps[row.at] = Stamp(day, "quarter" if unit == "quarter" else "month")
    return stamps


def _is_four_weekly(
    sheet: Sheet, rows: Sequence[_Row], start: date | None, settings: DatedSource
) -> bool:
    told = settings.period if isinstance(settings, DataSettings) else None
    four_weekly = told == "four-week period" or any(row.part.number == 13 for row in rows)
    if not start or not (four_weekly or told):
        remedies = [_starting(sheet, start or date(rows[0].year.number, 1, 1))]
        if not four_weekly:
            remedies.append(
                Remedy("They are four weeks each", "data", {"period": "four-week period"})
            )
        sheet.notice(
            "numbered_periods_assumed", remedies=remedies, four_weekly=four_weekly, start=start
        )
    return four_weekly


def _four_week_periods(rows: Sequence[_Row], start: date) -> dict[int, Stamp]:
    passed = {row.at: 13 * (row.year.number - start.year) + row.part.number - 1 for row in rows}
    return {
        at: Stamp(start + timedelta(weeks=4 * n), "four-week period") for at, n in passed.items()
    }


def _weeks(sheet: Sheet, rows: Sequence[_Row], start: date | None) -> dict[int, Stamp]:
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
