"""Rows under their headers, each knowing its place in the file."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrate._core.arrays import Booleans, Integers
from calibrate._core.errors import InputError, unknown
from calibrate.model.names import as_toml, compact, label_key, quoted, text_of
from calibrate.settings.data import Where, as_list

Cells: TypeAlias = NDArray[np.object_]


@dataclass
class Remarks:
    """What the reading has to tell the user."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _letters(number: int) -> str:
    ahead, last = divmod(number - 1, 26)
    return (_letters(ahead) if ahead else "") + chr(65 + last)


@dataclass(frozen=True, eq=False)
class Sheet:
    source: str
    headers: tuple[str, ...]
    cells: Cells
    # Each row's number in the file.
    rows: Integers
    remarks: Remarks
    # The table of the study file that holds this file's settings.
    section: str = "data"
    separator: str = ""
    # Titles and footnotes, which may say what a rate is counted per.
    captions: tuple[str, ...] = ()
    # Whether the file has its periods across, so that these rows are its columns.
    sideways: bool = False
    # The number of fields in a text file's header.
    width: int | None = None
    # Of tables that were stacked, the name of each row's own.
    blocks: Cells | None = None
    # Where a row was gathered from several, each cell's row in the file.
    cell_rows: Integers | None = None
    # The lowest row of a header in several rows, by which a setting may name a column too.
    short_headers: tuple[str, ...] = ()
    # See `Grid`.
    counts_from_1904: bool = False
    opaque: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, rows: Booleans) -> Self:
        if rows.all():
            return self
        return replace(
            self,
            cells=self.cells[rows],
            rows=self.rows[rows],
            blocks=None if self.blocks is None else self.blocks[rows],
            cell_rows=None if self.cell_rows is None else self.cell_rows[rows],
        )

    def with_cells(self, column: int, values: Cells) -> Self:
        cells = self.cells.copy()
        cells[:, column] = values
        return replace(self, cells=cells)

    def line(self, row: int, column: int | None = None) -> str:
        own = self.rows if self.cell_rows is None or column is None else self.cell_rows[:, column]
        line = f"column {_letters(int(own[row]))}" if self.sideways else f"row {own[row]}"
        return line if self.blocks is None else f"{line} of {quoted([self.blocks[row]])}"

    def lines(self, rows: Booleans) -> str:
        found = np.flatnonzero(rows)
        more = f" and {len(found) - 3:,} more" if len(found) > 3 else ""
        return ", ".join(self.line(row) for row in found[:3]) + more

    def place(self, row: int, column: int | None = None) -> str:
        header = "" if column is None else f", {self.named([column])}"
        return f"{self.source}, {self.line(row, column)}{header}"

    def named(self, columns: Sequence[int], joint: str = ", ") -> str:
        return joint.join(
            quoted([self.headers[at]]) if self.headers[at] else f"unnamed column {at + 1}"
            for at in columns
        )

    def titles(self, columns: Sequence[int]) -> list[str]:
        return [self.headers[at] or f"unnamed column {at + 1}" for at in columns]

    def setting(self, key: str, columns: Sequence[int]) -> str:
        """The line of a study file that names the columns."""
        listed = as_toml(self.titles(columns))
        one = len(columns) == 1 and key not in ("ignore", "cumulative")
        return f"{key} = {listed[1:-1] if one else listed}"

    def where(self, column: int, labels: Iterable[str]) -> str:
        """The line of a study file that chooses the rows with these labels."""
        return f"where = {{ {as_toml(self.titles([column]))[1:-1]} = {as_toml(labels)} }}"

    def refuse(self, row: int, column: int, fault: str) -> InputError:
        """The error for one cell; `fault` follows its value."""
        cell = self.cells[row, column]
        value = text_of(cell)
        if not value.lstrip("-").replace(".", "").isdigit() or len(value) > 30:
            value = quoted([cell]) if value else "an empty cell"
        return InputError(f"{self.place(row, column)}: {value} {fault}")

    def note(self, text: str) -> None:
        self.remarks.notes.append(f"{self.source}: {text}")

    def warn(self, text: str) -> None:
        self.remarks.warnings.append(f"{self.source}: {text}")

    def distinct(self, column: int) -> tuple[Integers, Cells]:
        """A column's different cells in order of appearance, and which of them each row holds."""
        if column not in self._distinct:
            self._distinct[column] = pd.factorize(self.cells[:, column])
        return self._distinct[column]

    @cached_property
    def _distinct(self) -> dict[int, tuple[Integers, Cells]]:
        return {}

    @cached_property
    def filled(self) -> Booleans:
        return np.asarray(self.cells != "")

    @property
    def filled_columns(self) -> list[int]:
        return [int(at) for at in np.flatnonzero(self.filled.any(axis=0))]

    def test(self, column: int, holds: Callable[[object], object]) -> Booleans:
        codes, cells = self.distinct(column)
        return np.array([bool(holds(cell)) for cell in cells], dtype=bool)[codes]

    def find(self, header: str) -> list[int]:
        """The columns that have this header, or else that differ from it only in spelling."""
        for headers in (self.titles(range(len(self.headers))), self.short_headers):
            for spelling in (text_of, compact):
                wanted = spelling(header)
                if found := [at for at, each in enumerate(headers) if spelling(each) == wanted]:
                    return found
        return []

    def column(self, header: str, key: str) -> int:
        """The one column that a setting names."""
        found = self.find(header)
        place = f"{self.source}, [{self.section}] {key}"
        if not found:
            raise unknown("column", header, filter(None, self.headers), place)
        if len(found) > 1:
            raise InputError(f'{place}: {len(found)} columns are called "{header}"; rename one')
        return found[0]

    def chosen(self, given: str | list[str], name: str) -> int | None:
        """The one column that a key of `columns` names, or none for an empty list."""
        headers = as_list(given)
        if len(headers) > 1:
            raise InputError(f"[{self.section}.columns] {name}: name one column, not a list")
        return self.column(headers[0], f"columns.{name}") if headers else None

    def matching(self, where: Where, key: str) -> Booleans:
        """The rows that hold one of the values, under every header of `where`."""
        rows = np.ones(len(self), dtype=bool)
        for header, values in where.items():
            column = self.column(header, key)
            codes, cells = self.distinct(column)
            held = [label_key(cell) for cell in cells]
            wanted = {label_key(value): value for value in as_list(values)}
            rows &= np.array([label in wanted for label in held], dtype=bool)[codes]
            absent = {label: value for label, value in wanted.items() if label not in held}
            for label, value in absent.items():
                # A slip of the pen would count no events; so would a kind that never happened.
                others = sorted(set(held) - wanted.keys())[:1000]
                if not re.search(r"\d", label) and get_close_matches(label, others, 1, 0.86):
                    place = f"{self.source}, [{self.section}] {key}"
                    raise unknown("value", str(value), map(text_of, cells[:1000]), place)
            if absent:
                self.warn(
                    f"no row has {quoted(absent.values())} under {self.named([column])}, which "
                    f"holds {quoted(sorted(set(map(text_of, cells))))}; "
                    f"check [{self.section}] {key}."
                )
        return rows

    def filtered(self, where: Where) -> Self:
        if not where:
            return self
        rows = self.matching(where, "where")
        if not rows.any():
            held = "; ".join(
                f'"{header}" holds {quoted(self.distinct(self.column(header, "where"))[1])}'
                for header in where
            )
            raise InputError(f"{self.source}: no row meets [{self.section}] where; {held}")
        self.note(f"{rows.sum():,} of {len(self):,} rows meet [{self.section}] where.")
        return self.keep(rows)
