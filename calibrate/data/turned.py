"""A table whose periods run across, turned so that they run down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import groupby, pairwise

import numpy as np

from calibrate._core.arrays import Integers
from calibrate.data.dates import find_year, is_quarter_or_year, may_be_time, read_stamp, read_year
from calibrate.data.facets import Vocabulary
from calibrate.data.headers import (
    MOST_ROWS,
    Level,
    caption,
    carried,
    is_total,
    is_units,
    names_site,
    texts_of,
    time_role,
    with_unit,
)
from calibrate.data.numbers import is_number, number_or_nan
from calibrate.data.reshaping import UNNAMED, stacked, unfolded
from calibrate.data.sheet import TOP_ROWS, Cells, Grid, Sheet
from calibrate.data.vocabulary import is_missing, says
from calibrate.model.names import text_of


@dataclass(frozen=True)
class _Head:
    """A row of a grid that names the periods."""

    row: int
    # With the rows above and below it that belong to it.
    rows: range
    # The first column after the labels.
    first: int
    # The columns of periods, without subtotals and targets, and what they are called.
    columns: list[int]
    times: list[object]
    # From a row above: each period's year or, where the periods come again, its site.
    above: list[str]
    # From the row below: such as "Plan" and "Actual" under each month.
    below: list[str]


def turned(grid: Grid, vocabulary: Vocabulary) -> Sheet | None:
    """The grid's tables, stacked. The same periods again only head a further section of one."""
    cells = grid.cells
    if len(cells) > MOST_ROWS or not any(_periods(row, vocabulary) for row in cells[:TOP_ROWS]):
        return None
    found = pairwise([*(_periods(row, vocabulary) for row in cells), []])
    heads = [
        _head(cells, row, periods, vocabulary)
        for row, (periods, below) in enumerate(found)
        if periods and not below
    ]
    tables = [list(same) for _, same in groupby(heads, lambda h: (h.columns, h.times, h.above))]
    ends = [*(own[0].rows.start for own in tables[1:]), len(cells)]
    sheets = (_table(grid, own, end, vocabulary) for own, end in zip(tables, ends, strict=False))
    if len(parts := list(filter(None, sheets))) < 2:
        return parts[0] if parts else None
    years = list(map(_last_year, parts))
    return stacked([replace(part, captions=()) for part in parts], years, vocabulary)


def _last_year(sheet: Sheet) -> str:
    """Of tables below one another, each is in the last year that a title names."""
    years = (find_year(text)[0] for text in reversed(sheet.captions))
    return str(next(filter(None, years), ""))


def _periods(row: Cells, vocabulary: Vocabulary) -> list[int]:
    """The columns in which a row names periods, if it names several. The first holds labels."""
    filled = [int(at) + 1 for at in np.flatnonzero(row[1:] != "")]
    numbers = [at for at in filled if is_number(row[at])]
    if 2 * len(numbers) >= len(filled):
        labels = (text_of(cell) for cell in row[: numbers[0] if numbers else 0])
        labelled = any(time_role(label, vocabulary.layout) for label in labels)
        return numbers if _count_periods(row[numbers], labelled) else []
    named = [at for at in filled if not is_number(row[at]) and may_be_time(row[at])]
    return named if len(named) > 1 else []


def _count_periods(numbers: Cells, labelled: bool) -> bool:
    """Whether they are successive years or months, or count up after a label such as "Week"."""
    steps = set(np.diff([number_or_nan(cell) for cell in numbers]))
    if len(numbers) > 1 and all(map(read_year, numbers)):
        # The years may start again for each site.
        return steps in ({1}, {-1}) or steps == {1, 1 - len(set(numbers))} - {0}
    if len(numbers) > 3 and steps <= {28, 29, 30, 31}:
        # Excel's serial numbers of first or last days.
        stamps = (read_stamp(cell, "dmy") for cell in numbers)
        return all(each and (each.day + timedelta(days=1)).day <= 2 for each in stamps)
    return len(numbers) > 2 and labelled and 1 in steps and all(s == 1 or s < -2 for s in steps)


def _head(cells: Cells, row: int, periods: list[int], vocabulary: Vocabulary) -> _Head:
    periods = [at for at in periods if not is_quarter_or_year(cells[row, at])] or periods
    first, labels, below = periods[0], texts_of(cells, row), texts_of(cells, row + 1)
    columns, times = _own_columns(labels, periods, vocabulary), cells[row]
    if divided := len(periods) > 2 and _are_headings(below[first:], vocabulary):
        # Each period reaches over its headings, up to the next label.
        owners = np.maximum.accumulate([at if label else 0 for at, label in enumerate(labels)])
        columns = [at for at, owner in enumerate(owners) if owner in columns and below[at]]
        times = times[owners]
    repeated = not divided and len(set(times[columns])) < len(columns)
    top, above = _labels_above(cells, row, first, repeated)
    return _Head(
        row,
        range(top, row + 1 + divided),
        first,
        columns,
        list(times[columns]),
        [above[at] for at in columns] if above else [],
        [below[at] for at in columns] if divided else [],
    )


def _are_headings(texts: list[str], vocabulary: Vocabulary) -> bool:
    said = map(vocabulary, texts[:3])
    return not any(map(is_number, texts)) and any(each.column or each.qualifies for each in said)


def _own_columns(labels: list[str], periods: list[int], vocabulary: Vocabulary) -> list[int]:
    """With those that may be mistyped periods, which must be refused and not passed over."""
    last = periods[-1]
    after = labels[last + 1 : last + 2] if not labels[last].lower().startswith("dec") else []
    if any(abs(len(label) - len(labels[last])) < 4 for label in after):
        last += 1
    return [
        at
        for at, label in enumerate(labels[: last + 1])
        if at in periods or (at > periods[0] and label and not _is_summary(label, vocabulary))
    ]


def _is_summary(label: str, vocabulary: Vocabulary) -> bool:
    facets = vocabulary(label)
    return is_total(label) or is_quarter_or_year(label) or facets.qualifies or facets.unrelated


def _labels_above(cells: Cells, row: int, first: int, repeated: bool) -> tuple[int, list[str]]:
    for above in range(row - 1, max(row - 3, -1), -1):
        texts = texts_of(cells, above)
        labels = [text for text in texts[first:] if text and not is_total(text)]
        if texts[first] and labels and all(map(read_year, labels)):
            return above, carried(texts)
        if repeated and above == row - 1 and sum(map(bool, texts[1:])) > 1:
            return above, carried(texts)
    return row, []


def _table(grid: Grid, heads: Sequence[_Head], end: int, vocabulary: Vocabulary) -> Sheet | None:
    """The rows under one set of periods, if they hold figures and something says of what."""
    head = heads[0]
    labels: Cells = np.vectorize(text_of, otypes=[object])(grid.cells[:end, : head.first])
    body = np.setdiff1d(np.arange(head.row, end), [row for each in heads for row in each.rows])
    has_figures = (grid.cells[body][:, head.columns] != "").any(axis=1)
    rows, bare = body[has_figures], body[~has_figures]
    figures = grid.cells[rows][:, head.columns]
    held = [cell for cell in figures[:20, :20].ravel() if not is_missing(cell)]
    if 2 * sum(map(is_number, held)) <= len(held):
        return None
    names, measures = _sections(labels, heads, rows, bare, vocabulary)
    title = UNNAMED if head.below else _title(grid, head, vocabulary)
    is_named = any(vocabulary(label).column for label in (*labels[rows].ravel(), *measures))
    if not (is_named or head.below or (title and len(head.columns) > 2)):
        return None
    corner, columns = labels[head.row].tolist(), labels[rows].T.tolist()
    roles = _roles(corner, columns, vocabulary)
    if "measure" not in roles:
        measures = [label or title for label in measures]
    *upper, lowest = _levels(columns, roles, names, measures)
    keys = _keys(head, corner, vocabulary)
    captions = [caption(row) for row in grid.cells[: head.row]]
    captions += [" ".join(labels[row]) for row in (head.row, *bare)]
    sheet = Sheet(
        grid.source,
        (*keys, *lowest),
        np.vstack([np.array(list(keys.values()), dtype=object), figures]).T,
        np.array(head.columns) + 1,
        grid,
        captions=tuple(captions),
        sideways=True,
    )
    sheet.notice("periods_run_across")
    if others := [c for c in grid.cells[head.row, head.first :] if c not in ("", *head.times)]:
        sheet.notice("not_periods", headers=list(map(text_of, others)))
    levels = [[""] * len(keys) + list(level) for level in upper]
    return unfolded(sheet, [*levels, sheet.headers], vocabulary, "site" in roles)


def _title(grid: Grid, head: _Head, vocabulary: Vocabulary) -> str:
    """What the table counts, where its rows only say where or whose."""
    corner = texts_of(grid.cells, head.row)[: head.first]
    above = map(caption, grid.cells[: head.rows.start][::-1][:3])
    texts = (find_year(text)[1] for text in (*corner, *above, grid.subject))
    named = [text for text in texts if vocabulary(text).column]
    return min(named, key=lambda text: not vocabulary(text).clear, default="")


def _sections(
    labels: Cells, heads: Sequence[_Head], rows: Integers, bare: Integers, vocabulary: Vocabulary
) -> tuple[Level, Level]:
    """Each row's heading that is a name, and its heading that says what is counted.

    Headings are the rows with no figures, and the corners or titles that differ between sections.
    """
    headings, top = set(bare), heads[0].rows.start
    if len({tuple(labels[head.row]) for head in heads}) > 1:
        headings |= {head.row for head in heads}
    elif len(heads) > 1 and top:
        headings.add(top - 1)
    names, measures = np.full((2, len(rows)), "", dtype=object)
    for row in sorted(at for at in headings if at < rows[-1]):
        texts = (text for text in labels[row] if read_year(text) or not is_number(text))
        label, under = next(filter(None, texts), ""), rows > row
        if label and not vocabulary(label).column:
            names[under] = label
        # Otherwise it is a measure with no figures yet.
        elif label and all(vocabulary(t).kind in ("", "workers") for t in labels[rows[under][0]]):
            measures[under] = label
    return names.tolist(), measures.tolist()


def _roles(corner: Level, columns: Sequence[Level], vocabulary: Vocabulary) -> list[str]:
    """What each column of labels adds to the headers. `corner` holds their own headers."""
    counts = [sum(bool(vocabulary(label).column) for label in labels) for labels in columns]
    main = counts.index(max(counts)) if max(counts) else len(columns)
    # Where a measure has several rows running, a later column must tell them apart.
    neighbours = pairwise(carried(columns[main]) if max(counts) else [])
    is_divided = any(one == other and vocabulary(one).column for one, other in neighbours)

    def role(at: int, header: str) -> str:
        labels = list(filter(None, columns[at]))
        if at == main:
            return "measure"
        if names_site(header):
            return "site"
        if says("unit_header", header) or is_units(labels):
            return "unit"
        if labels and all(map(read_year, labels)):
            return "group"
        if any(map(is_number, labels)) or vocabulary(header).planned:
            return ""
        if at < main:
            return "group"
        said = list(map(vocabulary, labels))
        if any(each.qualifies and each.clear for each in said):
            return "qualifier" if is_divided or all(each.clear for each in said) else ""
        return "group" if is_divided and at == main + 1 else ""

    return [role(at, header) for at, header in enumerate(corner)]


def _levels(
    columns: Sequence[Level], roles: list[str], names: Level, measures: Level
) -> list[Level]:
    """The rows of the turned table's header, from the top down."""

    def having(role: str) -> list[Level]:
        return [labels for labels, own in zip(columns, roles, strict=True) if own == role]

    main = having("measure")
    if main and {"site", "group", "qualifier"} & set(roles[roles.index("measure") :]):
        main = [carried(main[0])]
    sites, groups = map(carried, having("site")[:1]), map(carried, having("group"))
    levels = [*sites, names, *groups, measures, *main, *having("qualifier")]
    for units in having("unit")[:1]:
        levels[-1] = list(map(with_unit, levels[-1], units))
    return levels


def _keys(head: _Head, corner: Level, vocabulary: Vocabulary) -> dict[str, Sequence[object]]:
    """The columns that the rows of periods become."""
    named = (text for text in corner if time_role(text, vocabulary.layout) not in (None, "year"))
    header = "Year" if all(map(read_year, head.times)) else next(named, "Period")
    above = "Year" if all(map(read_year, head.above[:1])) else "Site"
    keys: dict[str, Sequence[object]] = {above: head.above, "Heading": head.below}
    return {header: head.times, **{name: cells for name, cells in keys.items() if cells}}
