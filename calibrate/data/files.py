"""A delimited text file, a workbook or a DataFrame, as grids of cells."""

import csv
import io
import sys
from contextlib import suppress
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd

from calibrate._core.errors import InputError, Remedy
from calibrate.data import notice
from calibrate.data.sheet import Grid, require_cells
from calibrate.data.workbooks import workbook_grids, workbook_titles
from calibrate.model.names import decoded
from calibrate.settings import limits
from calibrate.settings.data import Source, as_list

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_FORMATS = ("%pdf", "<?xml", "<html", "<!doctype", "<table", '{"', "[{")
# Characters enough to show the separator.
_SAMPLE = 20_000
# A row of its own after the text, which a quotation mark that is never closed swallows.
_END = "\x04"


def read_grids(source: Path | pd.DataFrame, settings: Source, section: str) -> list[Grid]:
    """The grids that may hold the table: one, or each visible sheet of a workbook."""
    if isinstance(source, pd.DataFrame):
        return [_frame_grid(source, section)]
    content = _content(source)
    if content.startswith(_WORKBOOK_STARTS):
        sheets: list[str | int] = [] if settings.sheet is None else as_list(settings.sheet)
        return workbook_grids(source.name, content, sheets, section)
    if settings.sheet is not None:
        raise InputError(
            f"{source.name} is not a workbook, so it has no sheets",
            Remedy("Forget the choice of sheet", section, {"sheet": None}),
        )
    return [_text_grid(source.name, content, settings.encoding, section)]


def sheet_names(path: Path) -> list[str]:
    """A workbook's sheets, the hidden ones too. A text file has none."""
    content = _content(path)
    return workbook_titles(path.name, content) if content.startswith(_WORKBOOK_STARTS) else []


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size, so the reading is bounded too.
            oversize = path.stat().st_size > limits.FILE_BYTES
            content = b"" if oversize else file.read(limits.FILE_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check its name and folder") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); name a data file") from None
    if oversize or len(content) > limits.FILE_BYTES:
        raise InputError(
            f"{path.name} is over the limit of {limits.FILE_BYTES // 10**6} MB; "
            "keep only the rows and columns that you need"
        )
    return content


def _frame_grid(frame: pd.DataFrame, section: str) -> Grid:
    require_cells("DataFrame", *frame.shape)
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and not frame.index.name:
            frame = frame.rename_axis("date")
        repeats_a_column = set(frame.index.names) <= set(frame.columns)
        frame = frame.reset_index(drop=repeats_a_column, allow_duplicates=True)
    cells = np.empty((len(frame) + 1, frame.shape[1]), dtype=object)
    cells[0] = [
        " ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns
    ]
    cells[1:] = frame.astype(object).to_numpy()
    cells[pd.isna(cells)] = ""
    return Grid("DataFrame", cells, section, first_row=-1)


def _separator(text: str) -> str:
    """A file of one column has none, and is read as if it had commas."""
    dialect = clevercsv.Detector().detect(text[:_SAMPLE], delimiters=list(",;\t|"))
    return (dialect and dialect.delimiter) or ","


def _text_grid(name: str, content: bytes, encoding: str | None, section: str) -> Grid:
    named = Remedy("Name the text's encoding", section, {"encoding": "cp1251"}, example=True)
    text, found = decoded(name, content, "CSV or xlsx", encoding, named)
    if text[:2000].lstrip().lower().startswith(_OTHER_FORMATS):
        raise InputError(f"{name} is neither a text table nor a workbook; save it as CSV or xlsx")
    if not (text := text.rstrip("\x1a \n")):
        raise InputError(f"{name} is empty; export it again")
    separator, lines = _separator(text), text.count("\n") + 1
    require_cells(name, lines, text.count(separator) // lines)
    rows = _split(name, text, separator)
    widths = tuple(map(len, rows))
    require_cells(name, len(rows), max(widths))
    cells = np.full((len(rows), max(widths)), "", dtype=object)
    for at, row in enumerate(rows):
        cells[at, : len(row)] = row
    grid = Grid(name, cells, section, separator, widths)
    if not (encoding or text.isascii()):
        grid.notices.append(notice("encoding_found", name, remedies=[named], encoding=found))
    return grid


def _split(name: str, text: str, separator: str) -> list[list[str]]:
    rows = []
    # The reader gives up on a field that is far longer than any cell.
    with suppress(csv.Error):
        lines = io.StringIO(f"{text}\n{_END}")
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            if row and row[-1].endswith(f"\n{_END}"):
                break
            # Equal cells share one string, which saves most of a large file's memory.
            rows.append([sys.intern(cell) for cell in row])
    if rows[-1:] != [[_END]]:
        raise InputError(
            f'{name}, row {len(rows) + 1}: a quotation mark (") is never closed; mend it'
        )
    return rows[:-1]
