"""Which columns say when and where a row is, and what caused its event."""

import re
from collections.abc import Mapping, Sequence

from calibrate.data.dates import SERIALS, is_date, month_number, read_stamp
from calibrate.data.numbers import is_number, number_or_nan
from calibrate.data.sheet import Sheet
from calibrate.data.totals import only, which_column
from calibrate.model.layout import Layout, spellings
from calibrate.model.names import folded, header_key, is_amount, is_missing, words
from calibrate.settings.data import DatedSource

_HEADERS = {
    "date": """date, dates, datum, fecha, incident date, event date, accident date, injury date,
        date of incident, date of event, date of accident, date of injury, inspection date,
        date of inspection, occurrence date, date occurred, date time, period start, week start,
        week starting, week beginning, week commencing, w/c, month start, month starting,
        occurred, date of occurrence""",
    "end": "week ending, week end, w/e, month ending, month end, period end, period ending",
    "month": "month, months, month year, year month, reporting month, month name, mth, monat, mes",
    "quarter": "quarter, qtr, year quarter",
    "week": "week, wk, iso week, calendar week, year week",
    "period": "period, reporting period, time period, period no, accounting period, fiscal period",
    "day": "day",
    "year": """year, yr, calendar year, reporting year, fiscal year, financial year, fin year, fy,
        jahr""",
    "time": "time, timestamp",
}
_ROLES = {header_key(name): role for role, names in _HEADERS.items() for name in spellings(names)}
_LATER = {"reported", "recorded"}
# Rows enough to tell what a column holds.
_SAMPLE = 40
TIME_KEYS = ("date", "year", "quarter", "month", "week", "day", "time")
_SITE = frozenset(
    header_key(f"{place} {suffix}")
    for place in spellings("site, project, job, jobsite, worksite, establishment")
    for suffix in ("", "name", "id", "code")
)
# From the surest sign that a column names the hazard to the weakest.
_CAUSE_HEADERS = (
    r"mechanism|kind of (accident|incident)|(accident|incident) kind|event (or )?exposure",
    r"^(?!.*\b(root|underlying|basic)\b).*\b(causes?|causation|caused)\b",
    r"\bhazards?\b|\b(fatal|critical) risk|focus (four|4)|energy (source|type)",
    r"\b(accident|contact|event|incident) type\b|type of (accident|contact|event|incident)",
    r"\bcauses?\b",
)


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
    named = {key: sheet.chosen(settings.columns.get(key, []), key) for key in TIME_KEYS}
    chosen = {key: at for key, at in named.items() if at is not None}
    if chosen.keys() & {"date", "time"}:
        return chosen
    by_role = _by_header(sheet, layout, free) | {key: [at] for key, at in chosen.items()}
    numeric = [role for role, at in by_role.items() if is_numeric_time(sheet, layout, at[0])]
    if numeric and not {"year", "date"} & (by_role.keys() - ({"year"} & {numeric[0]})):
        found = {numeric[0]: by_role[numeric[0]]}
    else:
        found = {role: by_role[role] for role in _roles_that_give_the_date(sheet, by_role, chosen)}
        found = found if numeric and "year" not in found else _by_cells(sheet, layout, found, free)
    if "date" in found and "month" in by_role:
        month = by_role["month"][0]
        if _in_other_months(sheet, found["date"][0], month):
            found["date"].append(month)
    return {role: _one(sheet, role, columns) for role, columns in found.items()}


def _by_header(sheet: Sheet, layout: Layout, free: Sequence[int]) -> dict[str, list[int]]:
    by_role: dict[str, list[int]] = {}
    for column in free:
        if role := time_role(sheet.headers[column], layout):
            by_role.setdefault(role, []).append(column)
    return by_role


def _by_cells(
    sheet: Sheet, layout: Layout, found: dict[str, list[int]], free: Sequence[int]
) -> dict[str, list[int]]:
    """Where no header names the date, a column's cells may."""
    roles = list(found)
    if roles == ["year"]:
        return _beside_the_year(sheet, found["year"], free)
    if roles in ([], ["time"]):
        allowed = [at for at in free if not (layout.time_optional and sheet.headers[at])]
        dated = [at for at in allowed if holds_dates(sheet, at)]
        return {"date": _edges(sheet, dated) or dated} if dated else found
    # Numbered weeks or periods, beside the day on which each starts or ends.
    is_numbered = roles == ["week"] or roles[0] == "period"
    if is_numbered and not holds_dates(sheet, found[roles[0]][0]):
        edge = _edges(sheet, [at for at in free if holds_dates(sheet, at)])
        return {"date": edge} if edge else found
    return found


def _beside_the_year(sheet: Sheet, years: list[int], free: Sequence[int]) -> dict[str, list[int]]:
    if months := [at for at in free if _holds_month_names(sheet, at)]:
        return {"month": months, "year": years}
    dated = [at for at in free if not sheet.headers[at] and holds_dates(sheet, at)]
    return {"date": dated} if dated else {"year": years}


def _edges(sheet: Sheet, dated: Sequence[int]) -> list[int]:
    """The column of first days, or else of last days."""
    for names in (("from", "start", "starting", "begins"), ("to", "end", "ending", "ends")):
        if found := [at for at in dated if set(words(sheet.headers[at])) - {"date"} <= set(names)]:
            return [at for at in found if sheet.headers[at]][:1]
    return []


def _one(sheet: Sheet, role: str, columns: Sequence[int]) -> int:
    # When it happened comes before when it was reported, and a month's name before its number.
    columns = [at for at in columns if not _LATER & set(words(sheet.headers[at]))] or columns
    if role == "month":
        columns = [at for at in columns if holds_dates(sheet, at)] or columns
    if len(columns) > 1 and len({tuple(sheet.cells[:, at]) for at in columns}) > 1:
        key = role if role in TIME_KEYS else "date"
        raise which_column(sheet, key, columns)
    return columns[0]


def _in_other_months(sheet: Sheet, dates: int, months: int) -> bool:
    """Whether most dates lie outside their row's month, as the dates of reports do."""
    outside = []
    for day, month in sheet.cells[:_SAMPLE, [dates, months]]:
        of_day, of_month = _possible_months(day), _possible_months(month)
        if of_day and of_month:
            outside.append(not of_day & of_month)
    return sum(outside) > len(outside) / 2


def _possible_months(cell: object) -> set[int]:
    stamps = [read_stamp(cell, order) for order in ("dmy", "mdy")]
    named = month_number(folded(cell))
    return {named} if named else {stamp.day.month for stamp in stamps if stamp}


def _holds_month_names(sheet: Sheet, column: int) -> bool:
    cells = sheet.cells[:_SAMPLE, column]
    return sum(bool(month_number(folded(cell))) for cell in cells) > len(cells) / 2


def holds_dates(sheet: Sheet, column: int) -> bool:
    cells = [cell for cell in sheet.cells[:_SAMPLE, column] if not is_missing(cell)]
    if "date" in words(sheet.headers[column]):
        return any(is_date(cell) or read_stamp(cell, "dmy") for cell in cells)
    return sum(map(is_date, cells)) > len(cells) / 2


def is_numeric_time(sheet: Sheet, layout: Layout, column: int) -> bool:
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
    if "day" in by_role and holds_dates(sheet, by_role["day"][0]):
        return ["day"]
    for role in ("week", "month", "period", "quarter"):
        if role in by_role:
            return [role, *year]
    return year or (["time"] if "time" in by_role else [])


def names_site(header: str) -> bool:
    return header_key(header) in _SITE and not is_amount(header)


def site_column(sheet: Sheet, settings: DatedSource, free: Sequence[int]) -> int | None:
    if "site" in settings.columns:
        return sheet.chosen(settings.columns["site"], "site")
    found = [at for at in free if names_site(sheet.headers[at])]
    # A name and a code of the same sites are no rivals, and one project may hold many sites.
    varied = [at for at in found if len(sheet.distinct(at)[1]) > 1] or found
    if len({tuple(sheet.distinct(at)[0]) for at in varied}) > 1:
        return only(sheet, "site", varied)

    def preference(at: int) -> tuple[bool, str]:
        header = sheet.headers[at]
        return bool({"id", "code", "no", "number"} & set(words(header))), header_key(header)

    return min(varied, key=preference, default=None)


def cause_column(sheet: Sheet, settings: DatedSource, free: Sequence[int]) -> int | None:
    if "cause" in settings.columns:
        return sheet.chosen(settings.columns["cause"], "cause")
    for pattern in _CAUSE_HEADERS:
        for at in free:
            named = re.search(pattern, " ".join(words(sheet.headers[at])))
            if named and sheet.test(at, lambda cell: cell != "" and not is_number(cell)).any():
                return at
    return None
