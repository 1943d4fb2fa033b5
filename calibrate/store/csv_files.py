"""Result tables as CSV, in which no text becomes a spreadsheet formula."""

import csv
import io
import re
from typing import Any

import pandas as pd

from calibrate._core.words import FIGURE
from calibrate.store.schemas import Schema, schema_of

UNDEFINED = "undefined"
_NUMBER = r"-\d+(?:\.\d+)?(?:e[-+]?\d+)?$"
# Text that already begins with the guard is guarded again, so that reading back is exact.
_NEEDS_GUARD = re.compile(rf"(?!{_NUMBER})(?:\s*[=+\-@]|['\t\r])")


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_GUARD.match(cell) else cell


def to_csv(table: pd.DataFrame, schema: Schema | None = None) -> str:
    """The table as CSV, with ten significant digits."""
    text = table.select_dtypes(exclude=["number", "bool"]).columns
    safe = table.assign(**{name: table[name].map(_guarded) for name in text})
    for name in set((schema or schema_of(table)).undefined.split()) & set(table):
        safe[name] = table[name].map(lambda value: UNDEFINED if pd.isna(value) else FIGURE % value)
    return str(
        safe.rename(columns=_guarded).to_csv(index=False, float_format=FIGURE, lineterminator="\n")
    )


def from_csv(content: bytes, schema: Schema) -> pd.DataFrame:
    """The inverse of `to_csv`. Raises ValueError, with the reason, if the schema does not hold."""
    header, *rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))) or [[]]
    if missing := [name for name in schema.required if name not in header]:
        raise ValueError(f'it has no column "{missing[0]}" between commas')
    if not content.endswith(b"\n") or any(len(row) != len(header) for row in rows):
        raise ValueError("a row is incomplete")
    cells = [[cell.removeprefix("'") for cell in row] for row in rows]
    return typed(pd.DataFrame(cells, columns=header, dtype=str), schema)


def typed(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The table with the declared types, whether its cells are text or `pd.read_csv`'s guesses."""
    table = table.copy()
    for name, cells in table.items():
        wanted = schema.type_of(str(name))
        try:
            if wanted is str:
                table[name] = cells.map(_as_text).astype(str)
            elif wanted is bool:
                table[name] = cells.map(lambda cell: bool(("False", "True").index(str(cell))))
            elif not pd.api.types.is_numeric_dtype(cells):
                table[name] = pd.to_numeric(cells.replace(UNDEFINED, ""))
        except (ValueError, TypeError):
            if wanted is not None:
                raise ValueError(f'"{name}" holds a value of the wrong kind') from None
    return table


def _as_text(cell: Any) -> str:
    return "" if pd.isna(cell) else f"{cell:.12g}" if isinstance(cell, float) else str(cell)
