"""A rectangle of cells as a file holds it, in which "" is an empty one."""

from dataclasses import dataclass, replace

from calibrate._core.errors import InputError
from calibrate.model.sheet import Cells
from calibrate.settings import limits

CELLS = 60_000_000
COLUMNS = 16_384
# Titles and notes may take this many rows above the header.
TOP_ROWS = 60


@dataclass(frozen=True, eq=False)
class Grid:
    source: str
    cells: Cells
    # Of a text file: its separator, and the number of fields in each of its first rows.
    separator: str = ""
    widths: tuple[int, ...] = ()
    # What the first row is called in messages.
    first_row: int = 1
    note: str = ""
    # Of a workbook's sheet. Rows and columns count from 0, and a range includes its last cell.
    title: str = ""
    merged: tuple[tuple[tuple[int, int], tuple[int, int]], ...] = ()
    hidden_rows: tuple[int, ...] = ()
    counts_from_1904: bool = False
    # Whether the format's errors and hidden rows are out of the reader's sight.
    opaque: bool = False

    def between(self, top: int, end: int) -> "Grid":
        return replace(
            self,
            cells=self.cells[top:end],
            widths=self.widths[top:end],
            first_row=self.first_row + top,
            merged=tuple(((a - top, b), (c - top, d)) for (a, b), (c, d) in self.merged),
            hidden_rows=tuple(row - top for row in self.hidden_rows if top <= row < end),
        )


def require_size(source: str, rows: int, columns: int) -> None:
    for size, limit, noun in (
        (rows - TOP_ROWS, limits.ROWS, "rows"),
        (columns, COLUMNS, "columns"),
        (rows * columns, CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(
                f"{source} is over the limit of {limit:,} {noun}; "
                "keep only the rows and columns that you need"
            )
