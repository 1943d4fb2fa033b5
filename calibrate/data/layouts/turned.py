"""A table whose periods run across, turned so that they run down."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from calibrate.data.cells.grids import Grid
from calibrate.data.cells.headers import caption, is_units, with_unit
from calibrate.data.cells.numbers import is_number
from calibrate.data.cells.years import find_year, read_year
from calibrate.data.columns.facets import Vocabulary
from calibrate.data.columns.site_column import names_site
from calibrate.data.columns.time_columns import time_role
from calibrate.data.layouts.header_levels import Level, carried
from calibrate.data.layouts.period_rows import PeriodRow, period_rows
from calibrate.data.layouts.stacking import UNNAMED, unfolded
from calibrate.model.names import is_missing, quoted, text_of
from calibrate.model.sheet import Remarks, Sheet


def turned(grid: Grid, vocabulary: Vocabulary, section: str) -> Iterator[Sheet]:
    """Each table on the grid. The same periods again only head a further section of one."""
    heads = period_rows(grid.cells, vocabulary)
    tables = [list(same) for _, same in groupby(heads, lambda h: (h.columns, h.times, h.years))]
    ends = [*(table[0].top for table in tables[1:]), len(grid.cells)]
    for own, end in zip(tables, ends, strict=False):
        table = _Across(grid, vocabulary, own, end)
        if table.holds_figures():
            yield table.turned(section)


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
        headers = {r for h in self.heads for r in range(h.top, h.row + 1 + bool(h.headings))}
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
        texts = (find_year(t)[1] for t in (*self._labels(self.head.row), *above, self.grid.title))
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
        for units in by_role.get("unit", [])[:1]:
            lowest[-1] = list(map(with_unit, lowest[-1], units))
        return [*map(carried, sites), names, *map(carried, groups), *lowest], 0 if sites else None

    def _keys(self) -> dict[str, Sequence[object]]:
        """The columns that the rows of periods become."""
        head, layout = self.head, self.vocabulary.layout
        named = (t for t in self._labels(head.row) if time_role(t, layout) not in (None, "year"))
        header = "Year" if all(map(read_year, head.times)) else next(named, "Period")
        keys: dict[str, Sequence[object]] = {"Year": head.years, "Heading": head.headings}
        return {header: head.times, **{name: cells for name, cells in keys.items() if cells}}

    def turned(self, section: str) -> Sheet:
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
            Remarks(),
            section,
            grid.separator,
            captions=tuple(captions),
            sideways=True,
            counts_from_1904=grid.counts_from_1904,
            opaque=grid.opaque,
        )
        sheet.note("the periods run across, so each row is read as a column.")
        if others := [c for c in grid.cells[head.row, head.first :] if c not in ("", *head.times)]:
            sheet.note(f"left out as no periods of their own: {quoted(others)}.")
        levels = [[""] * len(keys) + list(level) for level in upper]
        return unfolded(sheet, [*levels, sheet.headers], self.vocabulary, site)
