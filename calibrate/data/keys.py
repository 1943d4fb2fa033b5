"""Where and when a row is: its key columns, its site, and the rows that are no data."""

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
from calibrate.data.headers import any_cell, first_cells, is_only_total, is_total, require_rows
from calibrate.data.key_columns import TIME_KEYS, site_column, time_columns
from calibrate.data.numbers import number_or_nan
from calibrate.data.periods import require_size
from calibrate.data.sheet import Sheet
from calibrate.data.times import may_be_time
from calibrate.model.layout import Layout
from calibrate.model.names import header_key, label_key, split_brackets, text_of
from calibrate.settings import limits
from calibrate.settings.data import DatedSource, as_list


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
