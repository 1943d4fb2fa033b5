"""A text file, a workbook or a DataFrame, as grids of cells."""

from pathlib import Path

import numpy as np
import pandas as pd

from calibrate._core.errors import InputError
from calibrate.data.cells.grids import Grid, require_size
from calibrate.data.cells.text_files import text_grid
from calibrate.data.cells.workbooks import workbook_grids, workbook_titles
from calibrate.settings import limits
from calibrate.settings.data import Source

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_grids(source: Path | pd.DataFrame, settings: Source, section: str) -> list[Grid]:
    """The grids that may hold the table: one, or each visible sheet of a workbook."""
    if isinstance(source, pd.DataFrame):
        return [_frame_grid(source)]
    content = _content(source)
    if content.startswith(_WORKBOOK_STARTS):
        given = settings.sheet
        sheets = given if isinstance(given, list) else [] if given is None else [given]
        return workbook_grids(source.name, content, sheets, section)
    if settings.sheet is not None:
        raise InputError(f"{source.name} is not a workbook; remove sheet from [{section}]")
    return [text_grid(source.name, content, settings.encoding, section)]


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


def _frame_grid(frame: pd.DataFrame) -> Grid:
    require_size("DataFrame", *frame.shape)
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
    return Grid("DataFrame", cells, first_row=-1)
