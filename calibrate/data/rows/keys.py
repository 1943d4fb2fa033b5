"""The columns that say where and when a row is, and the rows that are no data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans
from calibrate.data.cells.headers import (
    any_cell,
    first_cells,
    is_only_total,
    is_total,
    require_rows,
)
from calibrate.data.cells.numbers import number_or_nan
from calibrate.data.columns.site_column import site_column
from calibrate.data.columns.time_columns import TIME_KEYS, time_columns
from calibrate.data.questions import Answer, asked, naming
from calibrate.data.rows.times import may_be_time
from calibrate.model.layout import Layout
from calibrate.model.names import header_key, quoted, split_brackets, text_of
from calibrate.model.sheet import Sheet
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

    @property
    def uses(self) -> dict[int, str]:
        uses = {at: "the year" if role == "year" else "the time" for role, at in self.time.items()}
        return uses | ({} if self.site is None else {self.site: "the site"})


def free_columns(sheet: Sheet, settings: DatedSource) -> list[int]:
    """The columns that hold something, and that the settings neither name nor set aside."""
    if not len(sheet):
        require_rows(sheet, ())
    taken = {at for header in settings.ignore for at in sheet.find(header)}
    for header in settings.ignore:
        if not sheet.find(header):
            sheet.column(header, "ignore")
    for name, headers in settings.columns.items():
        taken |= {sheet.column(header, f"columns.{name}") for header in as_list(headers)}
    return [at for at in sheet.filled_columns if at not in taken]


def find_keys(sheet: Sheet, layout: Layout, settings: DatedSource, free: Sequence[int]) -> Keys:
    site = site_column(sheet, settings, free)
    time = time_columns(sheet, layout, settings, [at for at in free if at != site])
    if not time and not layout.time_optional:
        raise asked(
            f"{sheet.source}: none of {quoted(filter(None, sheet.headers))} is known as a date; "
            f'name its column with date = "..." in [{sheet.section}.columns]',
            "Which column holds the dates?",
            *(naming(sheet.named([at]), sheet.section, date=sheet.titles([at])) for at in free),
        )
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
        raise asked(
            f"{sheet.source}: {sheet.named([first])} rises like a time, and no column is known as "
            f"one; if it is, add {sheet.setting('time', [first])} to [{sheet.section}.columns], "
            f"or else list it under ignore in [{sheet.section}]",
            f"Is {sheet.named([first])} the time?",
            naming("Yes", sheet.section, time=sheet.titles([first])),
            Answer("No, leave it out", sheet.section, {"ignore": sheet.titles([first])}),
        )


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
    sheet.note(f"empty cells under {sheet.named([column])} take the value above them.")
    return sheet.with_cells(column, cells)


def list_columns(sheet: Sheet, uses: Mapping[int, str]) -> None:
    filled = set(sheet.filled_columns)
    for at, header in enumerate(sheet.headers):
        if at in uses:
            sheet.note(f"{sheet.named([at])} is used as {uses[at]}.")
        elif at in filled or header:
            sheet.note(f"{sheet.named([at])} is ignored{'' if at in filled else ': it is empty'}.")
