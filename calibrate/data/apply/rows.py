"""A sheet's rows of data: corrected, without totals and footnotes, and each with its site."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from calibrate._core.arrays import Booleans, Integers
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.apply.clocks import as_days
from calibrate.data.dates import is_quarter_or_year, may_be_time
from calibrate.data.facets import is_plan, vocabulary_of
from calibrate.data.headers import (
    any_cell,
    first_cells,
    is_footnote,
    is_only_total,
    is_total,
    leave_out,
    require_rows,
)
from calibrate.data.numbers import is_amount_of, is_dash, number_or_nan, rough_numbers
from calibrate.data.sheet import Sheet, require_size
from calibrate.data.vocabulary import is_missing
from calibrate.model.layout import Kind, Layout
from calibrate.model.names import is_faulty, label_key, text_of
from calibrate.settings import limits
from calibrate.settings.data import Correction, DatedSource

# The keys of `columns` that give the time, from the finest.
TIME_KEYS = ("date", "day", "week", "month", "period", "quarter", "time", "year")


def one_column(sheet: Sheet, plan: DatedSource, name: str) -> int | None:
    columns = sheet.columns(plan.columns.get(name, []))
    if len(columns) > 1:
        raise InputError(f"[{sheet.section}.columns] {name}: name one column, not a list")
    return columns[0] if columns else None


@dataclass(frozen=True)
class Keys:
    """The columns that say where and when a row is."""

    site: int | None
    time: Mapping[str, int]

    @classmethod
    def of(cls, sheet: Sheet, plan: DatedSource) -> Self:
        named = {key: one_column(sheet, plan, key) for key in TIME_KEYS}
        time = {key: at for key, at in named.items() if at is not None}
        return cls(one_column(sheet, plan, "site"), time)

    @property
    def columns(self) -> list[int]:
        return [*self.time.values(), *([] if self.site is None else [self.site])]

    @property
    def main_time(self) -> int | None:
        return next(iter(self.time.values()), None)


def series_columns(sheet: Sheet, plan: DatedSource, layout: Layout) -> dict[int, Kind]:
    """The columns that give the model's series, with the kind of each."""
    return {
        at: each.kind
        for each in layout.columns
        for at in sheet.columns(plan.columns.get(each.name, []))
    }


def data_rows(sheet: Sheet, plan: DatedSource, layout: Layout, is_log: bool) -> tuple[Sheet, Sheet]:
    """The rows that are read, and the rows of totals. Both start with no notices."""
    sheet, keys = sheet.silent(), Keys.of(sheet, plan)
    sheet.columns(list(plan.where))
    if keys.site is not None and len(sheet.distinct(keys.site)[1]) > 10 * limits.SITES:
        # No merging of spellings could bring so many within the limit.
        require_size(sheet.source, len(sheet.distinct(keys.site)[1]), 1)
    if keys.main_time is not None and "time" not in keys.time:
        sheet = as_days(sheet, keys.main_time)
    for column in (keys.site, keys.time.get("year") if len(keys.time) > 1 else None):
        if column is not None and not is_log:
            sheet = _filled_down(sheet, column, keys)
    for correction in applicable(sheet, plan):
        rows = sheet.holding(correction.where)
        for header, value in correction.set.items():
            column = sheet.column(header)
            sheet = sheet.with_cells(column, np.where(rows, value, sheet.cells[:, column]))
        if correction.omit:
            sheet = leave_out(sheet, rows, "plan")
    kinds = series_columns(sheet, plan, layout)
    sheet = leave_out(sheet, _comparisons(sheet, keys, layout), "targets")
    is_sum = _total_rows(sheet, keys) | _unlabelled_totals(sheet, keys, list(kinds))
    totals, sheet = sheet.keep(is_sum), leave_out(sheet, is_sum, "totals")
    text = _notes_in_log(sheet, keys) if is_log else _text_rows(sheet, keys, kinds)
    sheet = leave_out(sheet, text, "text")
    if keys.time and not (is_log or plan.zeros):
        # A death or a cost is a record even where the hours and the total are blank.
        beside = [at for name in layout.kinds for at in sheet.columns(plan.columns.get(name, []))]
        has_figure = any_cell(sheet, beside, lambda cell: number_or_nan(cell) > 0)
        has_figure &= _dated(sheet, keys)
        sheet = sheet.keep(any_cell(sheet, list(kinds), _is_written) | has_figure)
    require_rows(sheet, [at for name in plan.columns for at in sheet.columns(plan.columns[name])])
    return sheet, totals


def applicable(sheet: Sheet, plan: DatedSource) -> list[Correction]:
    """The corrections whose headers the file still has. The others' doubts are asked afresh."""
    return [c for c in plan.corrections if all(map(sheet.find, (*c.where, *c.set, *c.times)))]


def _is_written(cell: object) -> bool:
    return is_faulty(cell) or is_dash(cell) or not is_missing(cell)


def _dated(sheet: Sheet, keys: Keys) -> Booleans:
    return any_cell(sheet, list(keys.time.values())[:1], may_be_time)


def _total_rows(sheet: Sheet, keys: Keys) -> Booleans:
    rows, labels = any_cell(sheet, list(keys.time.values()), is_total), first_cells(sheet)
    if keys.site is not None:
        rows |= sheet.test(keys.site, is_only_total)
    for row in np.flatnonzero(~_dated(sheet, keys)):
        rows[row] |= is_total(labels[row]) if keys.time else is_only_total(labels[row])
    return rows


def _filled_down(sheet: Sheet, column: int, keys: Keys) -> Sheet:
    """Carries a label down to the empty cells below it, as merged cells leave them."""
    rows = np.flatnonzero(~_total_rows(sheet, keys) & (_dated(sheet, keys) | (not keys.time)))
    blank = sheet.test(column, lambda cell: not text_of(cell))[rows]
    labels = sheet.cells[rows[~blank], column]
    if not blank.any() or blank[0]:
        return sheet
    # A site that follows itself shows that the empty cells are omissions. A year may do so
    # where a new site starts.
    is_repeated = column == keys.site and len(set(labels)) < len(labels)
    if is_repeated or (~blank[1:] & ~blank[:-1]).sum() > blank.sum():
        return sheet
    cells = sheet.cells[:, column].copy()
    cells[rows] = labels[np.cumsum(~blank) - 1]
    sheet.notice("filled_down", header=sheet.title(column))
    return sheet.with_cells(column, cells)


def _comparisons(sheet: Sheet, keys: Keys, layout: Layout) -> Booleans:
    """The rows that have a label such as "Target" or "Brought forward" for a time."""

    def compares(cell: object) -> bool:
        named = isinstance(cell, str) and not (may_be_time(cell) or is_total(cell))
        return named and is_plan(str(cell), vocabulary_of(layout))

    return any_cell(sheet, list(keys.time.values())[:1], compares)


def _unlabelled_totals(sheet: Sheet, keys: Keys, columns: Sequence[int]) -> Booleans:
    """The rows with no time, or a longer one than the rest, that hold the sum of those above."""
    totals = np.zeros(len(sheet), dtype=bool)
    if not (keys.time and columns):
        return totals
    dated, labelled = _dated(sheet, keys), _total_rows(sheet, keys)
    longer = any_cell(sheet, keys.columns[:1], is_quarter_or_year)
    data = dated & ~labelled & ~(longer & (2 * longer.sum() < dated.sum()))
    if (data | labelled).all():
        return totals
    for column in columns:
        # A row with a date of its own may equal a small count's sum by chance.
        others = ~data & ~labelled & (~dated | (column == columns[0]))
        values = rough_numbers(sheet, column)
        so_far, before, last = np.nancumsum(values * data), 0.0, 0
        for row in np.flatnonzero(others & (values > 0)):
            if data[last:row].sum() > 1 or last:
                totals[row] |= np.isclose(values[row], so_far[row] - [0, before], 0, 0.01).any()
            before, last = so_far[row], int(row)
    return totals


def _text_rows(sheet: Sheet, keys: Keys, kinds: Mapping[int, Kind]) -> Booleans:
    """A table's headings and footnotes."""
    dated, labels = _dated(sheet, keys), first_cells(sheet)
    numeric = np.zeros(len(sheet), dtype=bool)
    if dated.all():
        return numeric
    for column, kind in kinds.items():
        numeric |= sheet.test(column, partial(is_amount_of, kind=kind))
    text = ~dated & ~numeric
    if not keys.time:
        # Such rows are numbered, so one whose values are missing keeps its place.
        return np.asarray(text & (np.cumsum(numeric[::-1])[::-1] == 0))
    for row in np.flatnonzero(~dated & numeric):
        text[row] = is_footnote(labels[row])
    return text


def _notes_in_log(sheet: Sheet, keys: Keys) -> Booleans:
    text, labels = ~_dated(sheet, keys), first_cells(sheet)
    for row in np.flatnonzero(text):
        alone = sum(map(bool, map(text_of, sheet.cells[row]))) <= 1 < len(sheet.headers)
        text[row] = is_footnote(labels[row]) or (alone and not text_of(labels[row])[:1].isdigit())
    return text


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Alphabetical, but with "Site 2" before "Site 10"."""

    def padded(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label_key(name)), name

    return tuple(sorted(names, key=padded))


def read_sites(sheet: Sheet, column: int | None) -> tuple[tuple[str, ...], Integers]:
    """The sites, and each row's place among them."""
    if column is None:
        return ("",), np.zeros(len(sheet), dtype=np.int64)
    codes, cells = sheet.distinct(column)
    # The apostrophe that keeps a spreadsheet from running a name as a formula is no part of it.
    names = [re.sub(r"^'(?=[=+\-@])", "", text_of(cell)) for cell in cells]
    if "" in names and any(names):
        header, blank = sheet.title(column), sheet.test(column, lambda cell: not text_of(cell))
        own_site = {"where": {header: ""}, "set": {header: "No site"}}
        remedies = [
            Remedy("Add all rows up, with no sites", f"{sheet.section}.columns", {"site": []}),
            sheet.correcting('Count them under the name "No site"', own_site),
            sheet.correcting("Leave them out", {"where": {header: ""}, "omit": True}),
        ]
        rows = sheet.lines(blank)
        raise Question(notice("site_empty", sheet.source, remedies=remedies, rows=rows))
    spellings: dict[str, list[str]] = {}
    for _, name in sorted(zip(-np.bincount(codes), names, strict=True)):
        spellings.setdefault(label_key(name), []).append(name)
    require_size(sheet.source, len(spellings), 1)
    for same in spellings.values():
        if len(set(same)) > 1:
            sheet.notice("site_spellings", names=list(dict.fromkeys(same)))
    sites = in_order(same[0] for same in spellings.values())
    number = {label_key(name): at for at, name in enumerate(sites)}
    return sites, np.array([number[label_key(name)] for name in names])[codes]
