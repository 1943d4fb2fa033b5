"""Finds the table in a file: its sheet, its header of one or more rows, and the rows of data."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from calibrate._core.arrays import Booleans
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.dates import SERIALS, is_date, read_part, read_stamp, read_year
from calibrate.data.facets import Facets, Vocabulary
from calibrate.data.numbers import is_number, multiplier, number_or_nan
from calibrate.data.rates import find_base
from calibrate.data.sheet import TOP_ROWS, Cells, Grid, Sheet
from calibrate.data.vocabulary import LISTS, PATTERNS, header_key, is_missing, meanings, says
from calibrate.model.layout import Layout
from calibrate.model.names import folded, text_of, words
from calibrate.settings.data import DataSettings, Source, as_list

# One row of a header, with a label for each column.
Level = Sequence[str]
_MOST_LEVELS = 4
# A longer grid holds one table, whose periods run down.
MOST_ROWS = 5000
# Rows enough to tell what a column holds.
SAMPLE = 40
_ROLES = {header_key(name): role for name, role in meanings("times").items()}
_SITE = frozenset(
    header_key(f"{place} {suffix}")
    for place in LISTS["sites"]
    for suffix in ("", "name", "id", "code")
)
_TOTAL = re.compile(rf"\b({PATTERNS['total']})\b")
_ONLY_TOTAL = re.compile(rf"(({PATTERNS['total']}|{PATTERNS['beside_total']})\W*)+")


def names_site(header: str) -> bool:
    return header_key(header) in _SITE and not says("amount", header)


def time_role(header: str, layout: Layout) -> str | None:
    if says("amount", header):
        return None
    return _ROLES.get(header_key(header)) or (
        "time" if _is_numeric_header(header, layout) else None
    )


def _is_numeric_header(header: str, layout: Layout) -> bool:
    keys = {header_key(header), header_key(re.sub(r"[(\[].*", "", header))}
    return any(header_key(name) in keys for name in layout.numeric_time)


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


def holds_dates(sheet: Sheet, column: int) -> bool:
    cells = [cell for cell in sheet.cells[:SAMPLE, column] if not is_missing(cell)]
    if "date" in words(sheet.headers[column]):
        return any(is_date(cell) or read_stamp(cell, "dmy") for cell in cells)
    return sum(map(is_date, cells)) > len(cells) / 2


def find_sheet(grids: Sequence[Grid], known: Callable[[str], bool]) -> Sheet:
    """The rows under the header in which `known` recognises the most."""
    found = {grid: header_row(grid, known) for grid in grids}
    grid = max(found, key=lambda each: found[each][1])
    row, score = found[grid]
    if len(rivals := [each for each in grids if found[each][1] >= max(1, min(2, score))]) > 1:
        titles = [each.title for each in rivals]
        remedies = [Remedy(f'"{title}"', grid.section, {"sheet": title}) for title in titles]
        raise Question(notice("which_sheet", remedies=remedies, sheets=titles))
    sheet = sheet_below(grid, row, row)
    sheet.notices.extend(grid.notices)
    # A header that is merged over two rows stands in the upper one.
    above = map(text_of, grid.cells[max(row - 1, 0)])
    pairs = zip(sheet.headers, above, strict=True)
    return replace(sheet, headers=tuple(own or (up if known(up) else "") for own, up in pairs))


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


def sheet_below(grid: Grid, row: int, top: int) -> Sheet:
    """The rows under a header that reaches from `top` to `row`."""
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
        grid,
        captions=tuple(map(caption, cells[:row])),
        width=max(grid.widths[top : row + 1], default=None),
    )
    repeats_header = sheet.cells[:, 0] == cells[row, 0]
    repeats_header[repeats_header] = (sheet.cells[repeats_header] == cells[row]).all(axis=1)
    return sheet.keep(sheet.filled.any(axis=1) & ~repeats_header)


def upright(grid: Grid, row: int, vocabulary: Vocabulary) -> tuple[Sheet, list[Level]]:
    """The rows under the header that `row` is a part of, and that header from its top down."""
    top = bottom = row
    while bottom - top < _MOST_LEVELS - 1 and _goes_on_below(grid, bottom, vocabulary):
        bottom += 1
    while bottom - top < _MOST_LEVELS - 1 and top:
        above = texts_of(grid.cells, top - 1)
        if not _are_labels(above) or above[0].endswith(":"):
            break
        top -= 1
    sheet = sheet_below(grid, bottom, top)
    levels: list[Level] = [sheet.headers]
    for at in range(bottom - 1, top - 1, -1):
        levels.insert(0, _spread(grid, at, top, levels))
    return sheet, levels


def texts_of(cells: Cells, row: int) -> list[str]:
    return [text_of(cell) for cell in cells[row]] if row < len(cells) else []


def _are_labels(texts: Sequence[str]) -> bool:
    figures = (is_number(text) or is_date(text) or read_part(text) for text in texts)
    return any(texts[1:]) and not any(
        figure and not read_year(text) for figure, text in zip(figures, texts, strict=True)
    )


def _goes_on_below(grid: Grid, row: int, vocabulary: Vocabulary) -> bool:
    """Whether the next row divides this one's columns, or qualifies them."""
    upper, lower = texts_of(grid.cells, row), texts_of(grid.cells, row + 1)
    if not _are_labels(lower) or read_year(lower[0]):
        return False
    pairs = [pair for pair in zip(upper, lower, strict=True) if not is_missing(pair[1])]
    divides = any(not above or upper.count(above) > 1 for above, _ in pairs[1:])
    if is_units(grid.cells[row + 1]) or any(read_year(text) for text in lower):
        return divides and len({text for _, text in pairs}) > 1
    return divides or any(
        vocabulary(text).qualifies and vocabulary(text).clear for _, text in pairs
    )


def carried(labels: Level) -> list[str]:
    """Each label in the empty places after it too."""
    filled = list(labels)
    for at in range(1, len(filled)):
        filled[at] = filled[at] or filled[at - 1]
    return filled


def _spread(grid: Grid, row: int, top: int, below: Sequence[Level]) -> list[str]:
    """A label reaches as far as its merged cell, or else up to the next in its row or above it."""
    ends = {first[1]: last[1] for first, last in grid.merged if first[0] == row}
    texts, labels, label, end = texts_of(grid.cells, row), [], "", 0
    for at, text in enumerate(texts):
        has_more = any(level[at] for level in below)
        if text or (grid.cells[top:row, at] != "").any():
            label, end = text, ends.get(at, len(texts))
        labels.append(label if text or (at <= end and has_more) else "")
    return labels


def joined(levels: Sequence[Level], vocabulary: Vocabulary) -> list[str]:
    """One header a column, with the labels above it that bear on it or tell it from another."""
    headers = list(levels[-1])
    for level in levels[-2::-1]:
        pairs = list(zip(level, headers, strict=True))
        bears = [
            bool(label and header) and _bears_on(label, header, vocabulary)
            for label, header in pairs
        ]
        for at, (label, header) in enumerate(pairs):
            # An unknown label is added only where nothing else tells the columns apart.
            rivals = (
                own != label and other == header and (vocabulary(label).clear or not bears[i])
                for i, (own, other) in enumerate(pairs)
            )
            if not header or label == header:
                headers[at] = label
            elif label and (bears[at] or any(rivals)):
                headers[at] = f"{label} {header}"
    return headers


def _bears_on(label: str, header: str, vocabulary: Vocabulary) -> bool:
    above, own = vocabulary(label), vocabulary(header)
    if names_site(header) or (time_role(header, vocabulary.layout) and not above.column):
        return False
    in_prose = any(not word.isdigit() for word in above.unknown)
    if above.qualifies and not (in_prose and len(label.split()) > 3):
        return bool(own.column or own.qualifies or own.total or above.column)
    if not (own.column or above.column):
        return above.unrelated and (own.qualifies or own.total)
    if not own.column:
        return own.in_days or not (own.unrelated or "date" in words(header))
    if own.kind == "rate":
        return bool(find_base(label)[0] or (header.lower() == "rate" and above.kind == "count"))
    if own.kind == "hours":
        return above.unrelated or multiplier(label)[0] != 1
    if own.kind == "workers":
        # Under "Hours", "Employees" says whose they are, but "Headcount" does not.
        return bool(above.column and (above.kind != "hours" or names_group(header, vocabulary)))
    return _says_what(above, own)


def names_group(header: str, vocabulary: Vocabulary) -> bool:
    return bool(vocabulary(f"{header} hours").groups)


def _says_what(above: Facets, own: Facets) -> bool:
    """Such as "Days lost" over "LTI", and "Recordable" over "Injuries"."""
    if own.kind == "days":
        return bool(own.classes) and above.kind == "count" and above.clear
    if own.stand_in:
        return above.unrelated or bool(above.column and above.clear)
    in_days = above.unrelated and not above.column and above.in_days
    return bool(own.column and own.column.classes) and (
        above.kind in ("rate", "days", "money") or in_days
    )


def caption(row: Cells) -> str:
    return ",".join(text_of(cell) for cell in row if cell != "")


def is_units(row: Iterable[object]) -> bool:
    texts = [folded(cell) for cell in row if text_of(cell)]
    return bool(texts) and all(re.fullmatch(PATTERNS["unit"], text) for text in texts)


def with_unit(header: str, cell: object) -> str:
    unit = text_of(cell).strip("()[]")
    # Only a base or a multiplier changes what the numbers mean.
    matters = re.search(PATTERNS["scaling_unit"], unit.lower())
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
    return bool(re.match(PATTERNS["footnote"], text.lower())) and not is_missing(text)


def leave_out(
    sheet: Sheet, rows: Booleans, reason: Literal["totals", "text", "targets", "undated", "plan"]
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
                f"quotes around any value that holds {sheet.grid.separator!r}, or add the missing "
                "header"
            )


def named_headers(settings: Source) -> list[str]:
    """Those without which the settings cannot be followed."""
    named = [header for headers in settings.columns.values() for header in as_list(headers)]
    if isinstance(settings, DataSettings):
        for events in settings.events.values():
            named += [*events.where, *as_list(events.sum)]
    return [*named, *settings.where]


def list_unused(sheet: Sheet, used: Collection[int]) -> None:
    if ignored := sorted({*sheet.filled_columns} - {*used}):
        sheet.notice("columns_ignored", headers=sheet.titles(ignored), empty=False)
    named = {at for at, header in enumerate(sheet.headers) if header}
    if empty := sorted(named - {*sheet.filled_columns, *used}):
        sheet.notice("columns_ignored", headers=sheet.titles(empty), empty=True)
