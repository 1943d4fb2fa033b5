"""Chooses the columns that say when and where a row is, and what caused its event."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from calibrate._core.notices import Question
from calibrate.data import WORDS, notice
from calibrate.data.apply.rows import Keys
from calibrate.data.dates import month_number, read_stamp
from calibrate.data.headers import SAMPLE, holds_dates, is_numeric_time, names_site, time_role
from calibrate.data.numbers import is_number, number_or_nan
from calibrate.data.sheet import Sheet
from calibrate.data.vocabulary import header_key, says
from calibrate.model.layout import Layout
from calibrate.model.names import folded, split_brackets, words
from calibrate.settings.data import DatedSource

_Roles = dict[str, list[int]]


def key_columns(
    sheet: Sheet, layout: Layout, plan: DatedSource, free: Sequence[int]
) -> dict[str, int]:
    """Those of the site and of the time, by their keys in the plan."""
    named = Keys.of(sheet, plan)
    site = named.site if "site" in plan.columns else _site(sheet, free)
    free = [at for at in free if at != site and not says("other_date", sheet.headers[at])]
    time = dict(named.time)
    if not time.keys() & {"date", "time"}:
        found = _time_roles(sheet, layout, time, free)
        time = {role: _one(sheet, role, columns) for role, columns in found.items()}
    if not time:
        _ask_for_times(sheet, layout, free, site)
    elif len(time) == 1 and plan.year is None:
        [at] = time.values()
        is_named = "time" in named.time and layout.numeric_time and sheet.test(at, is_number).all()
        if is_named or is_numeric_time(sheet, layout, at):
            return {"time": at} | ({} if site is None else {"site": site})
    time = {"date" if role in ("end", "time") else role: at for role, at in time.items()}
    return time | ({} if site is None else {"site": site})


def _time_roles(
    sheet: Sheet, layout: Layout, chosen: Mapping[str, int], free: Sequence[int]
) -> _Roles:
    """The columns that could give each part of the time."""
    by_role: _Roles = {}
    for column in free:
        role = time_role(sheet.headers[column], layout)
        if role and (not chosen or role == "year"):
            by_role.setdefault(role, []).append(column)
    by_role |= {key: [at] for key, at in chosen.items()}
    numeric = [role for role, at in by_role.items() if is_numeric_time(sheet, layout, at[0])]
    if numeric and not {"year", "date"} & (by_role.keys() - ({"year"} & {numeric[0]})):
        return {numeric[0]: by_role[numeric[0]]}
    found = {role: by_role[role] for role in _roles_that_give_the_date(sheet, by_role)}
    found = found if numeric and "year" not in found else _by_cells(sheet, layout, found, free)
    if "date" in found and "month" in by_role:
        month = by_role["month"][0]
        if _in_other_months(sheet, found["date"][0], month):
            return found | {"date": [*found["date"], month]}
    return found


def _roles_that_give_the_date(sheet: Sheet, by_role: _Roles) -> list[str]:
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


def _by_cells(sheet: Sheet, layout: Layout, found: _Roles, free: Sequence[int]) -> _Roles:
    """Where no header names the date, a column's cells may."""
    roles, dated = list(found), [at for at in free if holds_dates(sheet, at)]
    if roles == ["year"]:
        if months := [at for at in dated if month_number(folded(sheet.cells[0, at]))]:
            return {"month": months, **found}
        dated = [at for at in dated if not sheet.headers[at]]
    elif roles in ([], ["time"]):
        dated = [at for at in dated if not (layout.time_optional and sheet.headers[at])]
        dated = _edges(sheet, dated) or dated
    else:
        # Numbered weeks or periods, beside the day on which each starts or ends.
        is_numbered = roles == ["week"] or roles[0] == "period"
        dated = _edges(sheet, dated) if is_numbered and found[roles[0]][0] not in dated else []
    return {"date": dated} if dated else found


def _edges(sheet: Sheet, dated: Sequence[int]) -> list[int]:
    """The column of first days, or else of last days."""
    for names in (("from", "start", "starting", "begins"), ("to", "end", "ending", "ends")):
        if found := [at for at in dated if set(words(sheet.headers[at])) - {"date"} <= set(names)]:
            return [at for at in found if sheet.headers[at]][:1]
    return []


def _one(sheet: Sheet, role: str, columns: Sequence[int]) -> int:
    # When it happened comes before when it was reported, and a month's name before its number.
    columns = [at for at in columns if not says("later_date", sheet.headers[at])] or columns
    if role == "month":
        columns = [at for at in columns if holds_dates(sheet, at)] or columns
    return sheet.only("date" if role == "end" else role, columns)


def _in_other_months(sheet: Sheet, dates: int, months: int) -> bool:
    """Whether most dates lie outside their row's month, as the dates of reports do."""
    pairs = [tuple(map(_possible_months, row)) for row in sheet.cells[:SAMPLE, [dates, months]]]
    outside = [not of_day & of_month for of_day, of_month in pairs if of_day and of_month]
    return sum(outside) > len(outside) / 2


def _possible_months(cell: object) -> set[int]:
    stamps = [read_stamp(cell, order) for order in ("dmy", "mdy")]
    named = month_number(folded(cell))
    return {named} if named else {stamp.day.month for stamp in stamps if stamp}


def _ask_for_times(sheet: Sheet, layout: Layout, free: Sequence[int], site: int | None) -> None:
    """A model that needs no time numbers the rows, which is wrong if a column holds other times."""
    if not layout.time_optional:
        remedies = [sheet.taking("date", [at]) for at in free]
        raise Question(notice("which_dates", sheet.source, remedies=remedies))
    for first in free[:1]:
        header = header_key(split_brackets(sheet.headers[first])[0])
        numbers = pd.Series(sheet.mapped(first, number_or_nan, float))
        steps = (numbers if site is None else numbers.groupby(sheet.cells[:, site])).diff().dropna()
        is_series = any(header_key(each.name) == header for each in layout.columns)
        if not is_series and len(steps) > 1 and (steps > 0).all() and (steps != 1).any():
            remedies = [
                sheet.taking("time", [first], "Yes, the time is"),
                sheet.ignoring("No, leave it out", [first]),
            ]
            title = sheet.title(first)
            raise Question(notice("rises_like_time", sheet.source, remedies=remedies, header=title))


def _site(sheet: Sheet, free: Sequence[int]) -> int | None:
    found = [at for at in free if names_site(sheet.headers[at])]
    # A name and a code of the same sites are no rivals, and one project may hold many sites.
    varied = [at for at in found if len(sheet.distinct(at)[1]) > 1] or found
    if any(
        not np.array_equal(sheet.distinct(at)[0], sheet.distinct(varied[0])[0]) for at in varied
    ):
        return sheet.only("site", varied)

    def preference(at: int) -> tuple[bool, str]:
        header = sheet.headers[at]
        return bool({"id", "code", "no", "number"} & set(words(header))), header_key(header)

    return min(varied, key=preference, default=None)


def text_column(sheet: Sheet, free: Sequence[int], patterns: str) -> int | None:
    """That of a log's "causes" or "descriptions"."""
    for pattern in WORDS["patterns"][patterns]:
        for at in free:
            named = re.search(pattern, " ".join(words(sheet.headers[at])))
            if named and sheet.test(at, lambda cell: cell != "" and not is_number(cell)).any():
                return at
    return None
