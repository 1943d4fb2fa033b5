"""Finds the table in a file: its sheet, its header, and the rows that are not data."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from calibrate._core.arrays import Booleans
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Notice, Question
from calibrate.data import notice
from calibrate.data.dates import is_date
from calibrate.data.numbers import is_number
from calibrate.data.sheet import TOP_ROWS, Cells, Grid, Sheet
from calibrate.model.names import folded, header_key, is_missing, text_of

_UNIT = re.compile(
    r"[(\[].*[)\]]|[-–#%$€£]|(rate |cases )?(per|/) ?.*|h|hrs?|(man.?)?hours|no\.?|n|nr|count|"
    r"number|persons?|people|cases|events|days|units?|rate|date|text|[dmy]{1,4}([-/. ][dmy]{1,4})+|"
    r"(in )?(thousands|millions|'?000s?)"
)
_TOTAL_WORD = (
    r"(sub.?|grand |overall |running )?totals?|sum|summe|gesamt|average|avg|mean|median|overall|"
    r"ytd|full.year|year.to.date|cumulative|all (sites|projects)"
)
_TOTAL = re.compile(rf"\b({_TOTAL_WORD})\b")
_ONLY_TOTAL = re.compile(
    rf"(({_TOTAL_WORD}|annual|year|project|site|company|for|to date|fy|q\d|\d{{4}})\W*)+"
)
_FOOTNOTE = re.compile(r"[*#†`¹²³]|\(?\w\) |(notes?|sources?|prepared|exported|generated)\b", re.I)


def find_sheet(grids: Sequence[Grid], known: Callable[[str], bool], section: str) -> Sheet:
    """The rows under the header in which `known` recognises the most."""
    found = {grid: header_row(grid, known) for grid in grids}
    grid = max(found, key=lambda each: found[each][1])
    row, score = found[grid]
    if len(rivals := [each for each in grids if found[each][1] >= max(1, min(2, score))]) > 1:
        raise rival_sheets(rivals, section)
    sheet = sheet_below(grid, row, section)
    sheet.notices.extend(notices_of(grid))
    # A header that is merged over two rows stands in the upper one.
    above = map(text_of, grid.cells[max(row - 1, 0)])
    pairs = zip(sheet.headers, above, strict=True)
    return replace(sheet, headers=tuple(own or (up if known(up) else "") for own, up in pairs))


def rival_sheets(grids: Sequence[Grid], section: str, may_stack: bool = False) -> Question:
    titles = list(dict.fromkeys(grid.title for grid in grids))
    remedies = [Remedy(f'"{title}"', section, {"sheet": title}) for title in titles]
    if may_stack:
        remedies.append(Remedy("All of them, as parts of one table", section, {"sheet": titles}))
    file = grids[0].source.rpartition(", sheet ")[0] or grids[0].source
    return Question(notice("which_sheet", file, remedies=remedies, sheets=titles, alike=may_stack))


def header_row(grid: Grid, known: Callable[[str], bool]) -> tuple[int, int]:
    """The row in which `known` recognises the most, and how many that is."""
    top = [tuple(map(text_of, row)) for row in grid.cells[:TOP_ROWS]]
    if grid.first_row < 0 and any(map(known, top[0])):
        # A DataFrame's rows are never headers, unless its own are all unknown.
        top = top[:1]
    merits = [_merit(texts, known) for texts in top]
    score, width = max(merits)
    # Of equals the first, unless it is a title that happens to be a known word.
    equals = (row for row, merit in enumerate(merits) if merit[0] == score and 2 * merit[1] > width)
    return next(equals, 0), score


def _merit(texts: Sequence[str], known: Callable[[str], bool]) -> tuple[int, int]:
    """The number of known headers in a row, and of all its texts."""
    named = {folded(text) for text in texts if text and known(text)}
    others = [text for text in texts if text and folded(text) not in named]
    numbers = sum(map(is_number, others))
    width = sum(map(bool, texts)) - numbers
    # A row of data may hold known words too, such as "LTI".
    is_data = named and (numbers > width or any(map(is_date, others[:2])))
    return 0 if is_data else len(named), width


def sheet_below(grid: Grid, row: int, section: str, top: int | None = None) -> Sheet:
    """`top` is the header's first row, if it has several."""
    cells, first = grid.cells, row + 1
    headers = tuple(map(text_of, cells[row]))
    if first < len(cells) and is_units(cells[first]):
        headers = tuple(map(with_unit, headers, cells[first]))
        first += 1
    sheet = Sheet(
        grid.source,
        headers,
        cells[first:],
        np.arange(first, len(cells)) + grid.first_row,
        section,
        grid.separator,
        captions=tuple(map(caption, cells[:row])),
        width=max(grid.widths[row if top is None else top : row + 1], default=None),
        counts_from_1904=grid.counts_from_1904,
        opaque=grid.opaque,
    )
    repeats_header = sheet.cells[:, 0] == cells[row, 0]
    repeats_header[repeats_header] = (sheet.cells[repeats_header] == cells[row]).all(axis=1)
    return sheet.keep(sheet.filled.any(axis=1) & ~repeats_header)


def notices_of(grid: Grid) -> list[Notice]:
    """What the user should know about a grid that is read."""
    notices = list(grid.notices)
    if hidden := [at + grid.first_row for at in grid.hidden_rows if (grid.cells[at] != "").any()]:
        notices.append(notice("hidden_rows_read", grid.source, rows=len(hidden), first=hidden[0]))
    return notices


def caption(row: Cells) -> str:
    return ",".join(text_of(cell) for cell in row if cell != "")


def is_units(row: Cells) -> bool:
    texts = [folded(cell) for cell in row if text_of(cell)]
    return bool(texts) and all(_UNIT.fullmatch(text) for text in texts)


def with_unit(header: str, cell: object) -> str:
    unit = text_of(cell).strip("()[]")
    # Only a base or a multiplier changes what the numbers mean.
    matters = re.search(r"\bper\b|000|thousand|million", unit, re.IGNORECASE)
    return f"{header} ({unit})" if matters and unit not in header else header


def is_total(cell: object) -> bool:
    """Whether a cell that should hold a time labels a row of totals."""
    return isinstance(cell, str) and bool(_TOTAL.search(folded(cell)))


def is_only_total(cell: object) -> bool:
    """Stricter, for cells that hold names: "Total Refinery" is a site."""
    return folded(cell) == "all" or (is_total(cell) and bool(_ONLY_TOTAL.fullmatch(folded(cell))))


def any_cell(sheet: Sheet, columns: Sequence[int], holds: Callable[[object], object]) -> Booleans:
    rows = np.zeros(len(sheet), dtype=bool)
    for column in columns:
        rows |= sheet.test(column, holds)
    return rows


def first_cells(sheet: Sheet) -> Cells:
    """Each row's first cell that is not empty."""
    cells: Cells = sheet.cells[np.arange(len(sheet)), sheet.filled.argmax(axis=1)]
    return cells


def is_footnote(cell: object) -> bool:
    text = text_of(cell)
    return bool(_FOOTNOTE.match(text)) and not is_missing(text)


def leave_out(
    sheet: Sheet, rows: Booleans, reason: Literal["totals", "text", "targets", "undated"]
) -> Sheet:
    if not rows.any():
        return sheet
    sheet.notice("rows_left_out", reason=reason, rows=sheet.lines(rows))
    captions = tuple(caption(row) for row in sheet.cells[rows][-TOP_ROWS:])
    return replace(sheet.keep(~rows), captions=sheet.captions + captions)


def require_rows(sheet: Sheet, used: Sequence[int]) -> None:
    """Refuses a table with no rows, or with a row that a stray separator has shifted."""
    if not len(sheet):
        raise InputError(f"{sheet.source} has a header but no rows of data; export it again")
    if sheet.width is None:
        return
    last = sheet.width - 1
    for row in np.flatnonzero(sheet.filled[:, sheet.width :].any(axis=1)):
        cell = sheet.cells[row, last]
        # A last column of remarks may run on without harm.
        runs_on = last not in used and header_key(sheet.headers[last]) and not is_number(cell)
        if caption(sheet.cells[row, sheet.width :]).strip(",") and not (runs_on and cell):
            raise InputError(
                f"{sheet.place(int(row))} has more cells than the header's {sheet.width}; put "
                f"quotes around any value that holds {sheet.separator!r}, or add the missing header"
            )
