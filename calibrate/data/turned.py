"""A table whose periods run across, turned so that they run down."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from calibrate.data.dates import find_year, is_quarter_or_year, may_be_time, read_stamp, read_year
from calibrate.data.facets import Vocabulary
from calibrate.data.headers import (
    Level,
    caption,
    carried,
    is_total,
    is_units,
    names_site,
    time_role,
    with_unit,
)
from calibrate.data.numbers import is_number, number_or_nan
from calibrate.data.reshaping import UNNAMED, unfolded
from calibrate.data.sheet import TOP_ROWS, Cells, Grid, Sheet
from calibrate.data.vocabulary import is_missing
from calibrate.model.names import text_of

_MOST_ROWS = 5000


@dataclass(frozen=True)
class PeriodRow:
    """A row of a grid that names the periods."""

    row: int
    # The first column after the labels.
    first: int
    # The columns of periods, without subtotals and targets, and what they are called.
    columns: list[int]
    times: list[object]
    # From a row above: each period's year or, where the periods come again, its site.
    above: list[str]
    top: int
    # From the row below: such as "Plan" and "Actual" under each month.
    headings: list[str]


def period_rows(cells: Cells, vocabulary: Vocabulary) -> list[PeriodRow]:
    if len(cells) > _MOST_ROWS or not any(_periods(row, vocabulary) for row in cells[:TOP_ROWS]):
        return []
    found = [*(_periods(row, vocabulary) for row in cells), []]
    return [
        _period_row(cells, row, periods, vocabulary)
        for row, (periods, below) in enumerate(pairwise(found))
        if periods and not below
    ]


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


def _period_row(cells: Cells, row: int, periods: list[int], vocabulary: Vocabulary) -> PeriodRow:
    if not all(is_quarter_or_year(cells[row, at]) for at in periods):
        periods = [at for at in periods if not is_quarter_or_year(cells[row, at])]
    first, labels = periods[0], [text_of(cell) for cell in cells[row]]
    below = [text_of(cell) for cell in cells[min(row + 1, len(cells) - 1)]]
    divided = len(periods) > 2 and _are_headings(below[first:], vocabulary)
    owners = np.maximum.accumulate([at if label else 0 for at, label in enumerate(labels)])
    own = _own_columns(labels, periods, vocabulary)
    columns = (
        [at for at, owner in enumerate(owners) if owner in own and below[at]] if divided else own
    )
    times = list(cells[row, owners[columns]])
    top, above = _labels_above(cells, row, first, not divided and len(set(times)) < len(times))
    return PeriodRow(
        row,
        first,
        columns,
        times,
        [above[at] for at in columns] if above else [],
        top,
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
        texts = [text_of(cell) for cell in cells[above]]
        labels = [text for text in texts[first:] if text and not is_total(text)]
        if texts[first] and labels and all(map(read_year, labels)):
            return above, carried(texts)
        if repeated and above == row - 1 and sum(map(bool, texts[1:])) > 1:
            return above, carried(texts)
    return row, []


def turned(grid: Grid, vocabulary: Vocabulary) -> Iterator[Sheet]:
    """Each table on the grid. The same periods again only head a further section of one."""
    heads = period_rows(grid.cells, vocabulary)
    tables = [list(same) for _, same in groupby(heads, lambda h: (h.columns, h.times, h.above))]
    ends = [*(table[0].top for table in tables[1:]), len(grid.cells)]
    for own, end in zip(tables, ends, strict=False):
        table = _Across(grid, vocabulary, own, end)
        if table.holds_figures():
            yield table.turned()


@dataclass(frozen=True)
class _Across:
    """The rows under one set of periods."""

    grid: Grid
    vocabulary: Vocabulary
    heads: Sequence[PeriodRow]
    end: int

    @property
    def head(self) -> PeriodRow:
        return self.heads[0]

    @cached_property
    def body(self) -> list[int]:
        headers = {row for head in self.heads for row in range(head.top, head.row + 1)}
        headers |= {head.row + 1 for head in self.heads if head.headings}
        return [row for row in range(self.head.row, self.end) if row not in headers]

    @cached_property
    def rows(self) -> list[int]:
        """Those that hold figures."""
        return [row for row in self.body if (self.grid.cells[row, self.head.columns] != "").any()]

    def _labels(self, row: int) -> list[str]:
        return [text_of(cell) for cell in self.grid.cells[row, : self.head.first]]

    @cached_property
    def label_columns(self) -> list[tuple[str, ...]]:
        return list(zip(*map(self._labels, self.rows), strict=True))

    def _measures(self, labels: Sequence[str]) -> int:
        return sum(bool(self.vocabulary(label).column) for label in labels)

    def holds_figures(self) -> bool:
        cells = self.grid.cells[np.ix_(self.rows[:20], self.head.columns[:20])].ravel()
        held = [cell for cell in cells if not is_missing(cell)]
        labels = (*self.label_columns, self._sections()[1])
        named = self.head.headings or any(map(self._measures, labels))
        titled = len(self.head.columns) > 2 and self._title()
        return 2 * sum(map(is_number, held)) > len(held) and bool(named or titled)

    def _title(self) -> str:
        """What the table counts, where its rows only say where or whose."""
        above = map(caption, self.grid.cells[max(0, self.head.top - 3) : self.head.top][::-1])
        texts = (find_year(t)[1] for t in (*self._labels(self.head.row), *above, self.grid.subject))
        named = [text for text in texts if self.vocabulary(text).column]
        return min(named, key=lambda text: not self.vocabulary(text).clear, default="")

    def _headings(self) -> Iterator[tuple[int, str]]:
        """The rows with a label and no figures, and the corners that differ between sections."""
        rows = set(self.body) - set(self.rows)
        if len({tuple(self._labels(head.row)) for head in self.heads}) > 1:
            rows |= {head.row for head in self.heads}
        elif len(self.heads) > 1 and self.head.top:
            rows.add(self.head.top - 1)
        for row in sorted(rows):
            labels = (text for text in self._labels(row) if read_year(text) or not is_number(text))
            if label := next(filter(None, labels), ""):
                yield row, label

    def _sections(self) -> list[Level]:
        """Each row's heading that is a name, and its heading that says what is counted."""
        names, measures = dict[int, str](), dict[int, str]()
        for row, label in self._headings():
            following = self._labels(next((at for at in self.rows if at > row), row))
            if not self.vocabulary(label).column:
                names[row] = label
            # Otherwise it is a measure with no figures yet.
            elif {self.vocabulary(text).kind for text in following} <= {"", "workers"}:
                measures[row] = label
        return [
            [found.get(max((at for at in found if at < row), default=-1), "") for row in self.rows]
            for found in (names, measures)
        ]

    def _role(self, at: int, main: int | None) -> str:
        """What a column of labels adds to the headers."""
        header, labels = self._labels(self.head.row)[at], list(filter(None, self.label_columns[at]))
        if at == main:
            return "measure"
        if names_site(header):
            return "site"
        if header.lower().startswith(("unit", "uom")) or is_units(np.array(labels, dtype=object)):
            return "unit"
        if labels and all(map(read_year, labels)):
            return "group"
        if any(map(is_number, labels)) or self.vocabulary(header).planned:
            return ""
        if main is None or at < main:
            return "group"
        said = list(map(self.vocabulary, labels))
        if any(each.qualifies and each.clear for each in said):
            return "qualifier" if self._is_divided(main) or all(f.clear for f in said) else ""
        return "group" if self._is_divided(main) and at == main + 1 else ""

    def _is_divided(self, main: int) -> bool:
        """Whether a measure has several rows running, which a later column must tell apart."""
        labels = carried(self.label_columns[main])
        return any(one == other and self._measures([one]) for one, other in pairwise(labels))

    def _levels(self) -> tuple[list[Level], int | None]:
        """From the top down, and the one that names the sites if a header says so."""
        columns, (names, measures) = self.label_columns, self._sections()
        counts = list(map(self._measures, columns))
        main = counts.index(max(counts)) if max(counts) else None
        by_role: dict[str, list[Level]] = {}
        for at, labels in enumerate(columns):
            by_role.setdefault(self._role(at, main), []).append(labels)
        sites, groups = by_role.get("site", [])[:1], by_role.get("group", [])
        if main is None:
            title = UNNAMED if self.head.headings else self._title()
            lowest: list[Level] = [[label or title for label in measures]]
        elif any(self._role(at, main) not in ("", "unit") for at in range(main + 1, len(columns))):
            lowest = [measures, carried(columns[main]), *by_role.get("qualifier", [])]
        else:
            lowest = [measures, columns[main]]
        if "unit" in by_role:
            lowest[-1] = list(map(with_unit, lowest[-1], by_role["unit"][0]))
        return [*map(carried, sites), names, *map(carried, groups), *lowest], 0 if sites else None

    def _keys(self) -> dict[str, Sequence[object]]:
        """The columns that the rows of periods become."""
        head, layout = self.head, self.vocabulary.layout
        named = (t for t in self._labels(head.row) if time_role(t, layout) not in (None, "year"))
        header = "Year" if all(map(read_year, head.times)) else next(named, "Period")
        above = "Year" if all(map(read_year, head.above[:1])) else "Site"
        keys: dict[str, Sequence[object]] = {above: head.above, "Heading": head.headings}
        return {header: head.times, **{name: cells for name, cells in keys.items() if cells}}

    def turned(self) -> Sheet:
        grid, head, keys = self.grid, self.head, self._keys()
        (*upper, lowest), site = self._levels()
        figures = grid.cells[np.ix_(self.rows, head.columns)]
        captions = [caption(row) for row in grid.cells[: head.row]]
        captions += [
            " ".join(self._labels(row)) for row in (head.row, *self.body) if row not in self.rows
        ]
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
        return unfolded(sheet, [*levels, sheet.headers], self.vocabulary, site)
