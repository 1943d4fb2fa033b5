"""Result tables as CSV and as an Excel workbook, in which text stays text."""

import csv
import io
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import pandas as pd
import xlsxwriter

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


_DAYS = ("time", "as_of")
_OPTIONS = {
    "in_memory": True,
    "strings_to_formulas": False,
    "strings_to_urls": False,
    "default_date_format": "yyyy-mm-dd",
}


def to_workbook(tables: Mapping[str, pd.DataFrame]) -> bytes:
    """A sheet for each table, holding an Excel table of the same name for Power BI to find."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, _OPTIONS) as book:
        # So that the same tables give the same bytes.
        book.set_properties({"created": datetime(2000, 1, 1)})
        for name, table in tables.items():
            sheet = book.add_worksheet(name)
            # The option above leaves "{=...}" an array formula.
            sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
            headers = [{"header": each} for each in table]
            sheet.add_table(
                0, 0, max(len(table), 1), len(headers) - 1, {"name": name, "columns": headers}
            )
            for number, (header, cells) in enumerate(table.items()):
                if header in _DAYS and cells.astype(str).str.fullmatch(r"\d{4}-\d\d-\d\d").all():
                    cells = pd.to_datetime(cells)
                values = [
                    None if pd.isna(each) or each in ("", float("inf")) else each for each in cells
                ]
                sheet.write_column(1, number, values)
                sheet.set_column(number, number, 14 if pd.api.types.is_numeric_dtype(cells) else 20)
            sheet.freeze_panes(1, 0)
    return buffer.getvalue()
