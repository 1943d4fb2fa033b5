"""The columns that say when and where a row is, and what caused its event."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Integers
from calibrate._core.errors import InputError, Remedy, unknown
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.dates import is_date, may_be_time, month_number, read_stamp
from calibrate.data.headers import (
    any_cell,
    first_cells,
    is_numeric_time,
    is_only_total,
    is_total,
    names_site,
    require_rows,
    time_role,
)
from calibrate.data.numbers import is_number, number_or_nan
from calibrate.data.sheet import Sheet, require_size
from calibrate.data.totals import only, which_column
from calibrate.model.layout import Layout
from calibrate.model.names import (
    folded,
    header_key,
    is_missing,
    label_key,
    split_brackets,
    text_of,
    words,
)
from calibrate.settings import limits
from calibrate.settings.data import DatedSource, as_list

_LATER = {"reported", "recorded"}
# Rows enough to tell what a column holds.
_SAMPLE = 40
TIME_KEYS = ("date", "year", "quarter", "month", "week", "day", "time")
# From the surest sign that a column names the hazard to the weakest.
_CAUSE_HEADERS = (
    r"mechanism|kind of (accident|incident)|(accident|incident) kind|event (or )?exposure",
    r"^(?!.*\b(root|underlying|basic)\b).*\b(causes?|causation|caused)\b",
    r"\bhazards?\b|\b(fatal|critical) risk|focus (four|4)|energy (source|type)",
    r"\b(accident|contact|event|incident) type\b|type of (accident|contact|event|incident)",
    r"\bcauses?\b",
)


@dataclass(frozen=True)
class Keys:
    """The columns that say where and when a row is."""

    site: int | None
    # By role, with the year last.
    time: Mapping[str, int]

    @property
    def columns(self) -> list[int]:
        return [*self.time.values(), *([] if self.site is None else [self.site])]

    @property
    def main_time(self) -> int | None:
        return next(iter(self.time.values()), None)

    @property
    def roles(self) -> dict[int, str]:
        """The key of `[data.columns]` that would name each."""
        roles = {at: role if role in TIME_KEYS else "date" for role, at in self.time.items()}
        return roles | ({} if self.site is None else {self.site: "site"})


def time_columns(
    sheet: Sheet, layout: Layout, settings: DatedSource, free: Sequence[int]
) -> dict[str, int]:
    """The columns that together give the time, by their role."""
    named = {key: sheet.chosen(settings.columns.get(key, []), key) for key in TIME_KEYS}
    chosen = {key: at for key, at in named.items() if at is not None}
    if chosen.keys() & {"date", "time"}:
        return chosen
    by_role: dict[str, list[int]] = {}
    for column in free:
        if role := time_role(sheet.headers[column], layout):
            by_role.setdefault(role, []).append(column)
    by_role |= {key: [at] for key, at in chosen.items()}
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


def _by_cells(
    sheet: Sheet, layout: Layout, found: dict[str, list[int]], free: Sequence[int]
) -> dict[str, list[int]]:
    """Where no header names the date, a column's cells may."""
    roles = list(found)
    if roles == ["year"]:
        if months := [at for at in free if _holds_month_names(sheet, at)]:
            return {"month": months, **found}
        dated = [at for at in free if not sheet.headers[at] and holds_dates(sheet, at)]
        return {"date": dated} if dated else found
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


def free_columns(sheet: Sheet, settings: DatedSource) -> list[int]:
    """The columns that hold something, and that the settings neither name nor set aside."""
    if not len(sheet):
        require_rows(sheet, ())
    taken = {at for header in settings.ignore for at in sheet.find(header)}
    for header in settings.ignore:
        if not sheet.find(header):
            lost = unknown("column", header, filter(None, sheet.headers), sheet.source)
            forget = Remedy("Forget which columns were left out", sheet.section, {"ignore": None})
            raise InputError(lost.fault, forget)
    for name, headers in settings.columns.items():
        taken |= {sheet.column(header, f"columns.{name}") for header in as_list(headers)}
    return [at for at in sheet.filled_columns if at not in taken]


def find_keys(sheet: Sheet, layout: Layout, settings: DatedSource, free: Sequence[int]) -> Keys:
    site = site_column(sheet, settings, free)
    time = time_columns(sheet, layout, settings, [at for at in free if at != site])
    if not time and not layout.time_optional:
        remedies = [sheet.taking("date", [at]) for at in free]
        headers = list(filter(None, sheet.headers))
        raise Question(notice("which_dates", sheet.source, remedies=remedies, headers=headers))
    if not time and free:
        _require_no_times(sheet, layout, next((at for at in free if at != site), free[0]), site)
    return Keys(site, dict(sorted(time.items(), key=lambda pair: pair[0] == "year")))


def _require_no_times(sheet: Sheet, layout: Layout, first: int, site: int | None) -> None:
    """Rows are about to be numbered 0, 1, 2, which is wrong if this column holds other times."""
    header = header_key(split_brackets(sheet.headers[first])[0])
    if first == site or any(header_key(each.name) == header for each in layout.columns):
        return
    numbers = pd.Series([number_or_nan(cell) for cell in sheet.cells[:, first]])
    by_site = numbers if site is None else numbers.groupby(sheet.cells[:, site])
    steps = by_site.diff().dropna()
    if len(steps) > 1 and (steps > 0).all() and (steps != 1).any():
        remedies = [
            sheet.taking("time", [first], "Yes, the time is"),
            sheet.ignoring("No, leave it out", [first]),
        ]
        header = sheet.title(first)
        raise Question(notice("rises_like_time", sheet.source, remedies=remedies, header=header))


def total_rows(sheet: Sheet, keys: Keys, dated: Booleans) -> Booleans:
    rows = any_cell(sheet, list(keys.time.values()), is_total)
    if keys.site is not None:
        rows |= sheet.test(keys.site, is_only_total)
    labels = first_cells(sheet)
    for row in np.flatnonzero(~dated):
        rows[row] |= is_total(labels[row]) if keys.time else is_only_total(labels[row])
    return rows


def dated_rows(sheet: Sheet, keys: Keys) -> Booleans:
    if keys.main_time is None:
        return np.zeros(len(sheet), dtype=bool)
    return sheet.test(keys.main_time, may_be_time)


def filled_down(sheet: Sheet, column: int, keys: Keys) -> Sheet:
    """Carries a label down to the empty cells below it, as merged cells leave them."""
    dated = dated_rows(sheet, keys)
    rows = np.flatnonzero(~total_rows(sheet, keys, dated) & (dated | (not keys.time)))
    blank = sheet.test(column, lambda cell: not text_of(cell))[rows]
    labels = sheet.cells[rows[~blank], column]
    if not blank.any() or blank[0]:
        return sheet
    # A label that follows itself shows that the empty cells are omissions. A year may do so
    # where a new site starts.
    if column == keys.site and len(set(labels)) < len(labels):
        return sheet
    if (~blank[1:] & ~blank[:-1]).sum() > blank.sum():
        return sheet
    cells = sheet.cells[:, column].copy()
    cells[rows] = labels[np.cumsum(~blank) - 1]
    sheet.notice("filled_down", header=sheet.title(column))
    return sheet.with_cells(column, cells)


def list_columns(sheet: Sheet, roles: Mapping[int, str], layout: Layout) -> None:
    """Tells what every column was taken for. `roles` are as in `Records`."""
    meanings = {column.name: column.meaning for column in layout.columns}
    for role in dict.fromkeys(roles[at] for at in sorted(roles)):
        headers = sheet.titles([at for at in sorted(roles) if roles[at] == role])
        if role in meanings:
            sheet.notice("column_used", column=role, headers=headers, meaning=meanings[role])
        else:
            sheet.notice("column_role", role=role, headers=headers)
    list_unused(sheet, roles)


def list_unused(sheet: Sheet, used: Collection[int]) -> None:
    filled = sheet.filled_columns
    if ignored := [at for at in filled if at not in used]:
        sheet.notice("columns_ignored", headers=sheet.titles(ignored), empty=False)
    named = {at for at, header in enumerate(sheet.headers) if header}
    if empty := sorted(named - {*filled, *used}):
        sheet.notice("columns_ignored", headers=sheet.titles(empty), empty=True)


def _name(cell: object) -> str:
    # The apostrophe that keeps a spreadsheet from running a name as a formula is no part of it.
    return re.sub(r"^'(?=[=+\-@])", "", text_of(cell))


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Alphabetical, but with "Site 2" before "Site 10"."""

    def padded(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label_key(name)), name

    return tuple(sorted(names, key=padded))


def require_few_sites(sheet: Sheet, column: int) -> None:
    """Refuses at once what no merging of spellings could bring within the limit."""
    if (labels := len(sheet.distinct(column)[1])) > 10 * limits.SITES:
        require_size(sheet.source, labels, 1)


def read_sites(sheet: Sheet, column: int | None) -> tuple[tuple[str, ...], Integers]:
    """The sites, and each row's place among them."""
    if column is None:
        return ("",), np.zeros(len(sheet), dtype=np.int64)
    codes, cells = sheet.distinct(column)
    names = [_name(cell) for cell in cells]
    if "" in names and any(names):
        row = int(np.argmax(codes == names.index("")))
        raise sheet.refuse(row, column, "names no site; fill it in")
    spellings: dict[str, list[str]] = {}
    for _, name in sorted(zip(-np.bincount(codes), names, strict=True)):
        spellings.setdefault(label_key(name), []).append(name)
    require_size(sheet.source, len(spellings), 1)
    for same in spellings.values():
        if len(set(same)) > 1:
            sheet.notice("site_spellings", names=list(dict.fromkeys(same)))
    sites = in_order(same[0] for same in spellings.values())
    number = {label_key(name): at for at, name in enumerate(sites)}
    of_rows = np.array([number[label_key(name)] for name in names])[codes]
    _warn_of_strays(sheet, sites, np.bincount(of_rows))
    return sites, of_rows


def _warn_of_strays(sheet: Sheet, sites: Sequence[str], rows: Integers) -> None:
    """A name that stands once beside a like one that stands often is probably a slip."""
    usual = {label_key(name): name for name, count in zip(sites, rows, strict=True) if count > 2}
    for name in [name for name, count in zip(sites, rows, strict=True) if count == 1][:20]:
        key = label_key(name)
        digits = re.findall(r"\d+|\b\w\b", key)
        peers = [other for other in usual if re.findall(r"\d+|\b\w\b", other) == digits]
        if alike := get_close_matches(key, peers, 1, 0.75) or [p for p in peers if p in key]:
            sheet.notice("stray_site", site=name, alike=usual[alike[0]])
