"""A delimited text file, a workbook or a DataFrame, as grids of cells."""

import csv
import io
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.sheet import Grid, require_cells
from calibrate.data.workbooks import Workbook
from calibrate.model.names import decoded, label_key
from calibrate.settings import limits
from calibrate.settings.data import Source, as_list

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_FORMATS = ("%pdf", "<?xml", "<html", "<!doctype", "<table", '{"', "[{")
_SEPARATORS = ",;\t|"
# Characters enough to show the separator.
_SAMPLE = 20_000
# A row of its own after the text, which a quotation mark that is never closed swallows.
_END = "\x04"


class File:
    """The grids of one file, each of which is read once."""

    def __init__(self, source: Path | pd.DataFrame, encoding: str | None, section: str) -> None:
        self.name = "DataFrame" if isinstance(source, pd.DataFrame) else source.name
        self.book: Workbook | None = None
        if isinstance(source, pd.DataFrame):
            self.only = _frame_grid(source)
        elif (content := _content(source)).startswith(_WORKBOOK_STARTS):
            self.book = Workbook(self.name, content)
        else:
            self.only = _text_grid(self.name, content, encoding, section)

    @property
    def titles(self) -> list[str]:
        """Those of a workbook's sheets, the hidden ones too."""
        return self.book.titles if self.book else []

    def grids(self, sheet: str | int | list[str | int] | None, section: str) -> list[Grid]:
        """The sheets that are named, or else the visible ones. A text file has one grid."""
        if self.book is None and sheet is not None:
            raise InputError(
                f"{self.name} is not a workbook, so it has no sheets",
                Remedy("Forget the choice of sheet", section, {"sheet": None}),
            )
        if self.book is None:
            return [replace(self.only, section=section)]
        named: list[str | int] = [] if sheet is None else as_list(sheet)
        titles = [self._title(each, named, section) for each in named] or self.book.shown
        grids = [replace(grid, section=section) for grid in map(self.book.grid, titles) if grid]
        if not grids:
            where = f'{self.name}, sheet "{titles[0]}"' if named else self.name
            raise InputError(f"{where} is empty; export it again")
        return grids

    def _title(self, sheet: str | int, named: list[str | int], section: str) -> str:
        titles = self.titles
        if same := [title for title in titles if label_key(title) == label_key(sheet)]:
            return same[0]
        if isinstance(sheet, int) and 1 <= sheet <= len(titles):
            return titles[sheet - 1]
        kept = [each for each in named if each != sheet]
        remedies = [
            Remedy(f'"{title}"', section, {"sheet": [*kept, title] if kept else title})
            for title in titles
            if title not in kept
        ]
        remedies.append(Remedy("None: it is gone", section, {"sheet": kept or None}))
        raise Question(notice("sheet_lost", self.name, remedies=remedies, sheet=sheet))


def read_grids(source: Path | pd.DataFrame, settings: Source, section: str) -> list[Grid]:
    """The grids that may hold a table that is read in one go, as a questionnaire is."""
    return File(source, settings.encoding, section).grids(settings.sheet, section)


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
    return Grid("DataFrame", cells, first_row=-1)


def _separator(text: str) -> str:
    """A file of one column has none, and is read as if it had commas."""
    import clevercsv

    dialect = clevercsv.Detector().detect(text[:_SAMPLE], delimiters=list(_SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def _text_grid(name: str, content: bytes, encoding: str | None, section: str) -> Grid:
    named = Remedy("Name the text's encoding", section, {"encoding": "cp1251"}, example=True)
    text, found = decoded(name, content, "CSV or xlsx", encoding, named)
    if text[:2000].lstrip().lower().startswith(_OTHER_FORMATS):
        raise InputError(f"{name} is neither a text table nor a workbook; save it as CSV or xlsx")
    if not (text := text.rstrip("\x1a \n")):
        raise InputError(f"{name} is empty; export it again")
    # The search for the separator is slow on a long line, so such a line is refused first.
    first_line, lines = text.partition("\n")[0], text.count("\n") + 1
    require_cells(name, lines, max(map(first_line.count, _SEPARATORS)) + 1)
    separator = _separator(text)
    rows = _split(name, text, separator)
    widths = tuple(map(len, rows))
    require_cells(name, len(rows), max(widths), filled=sum(widths))
    cells = np.full((len(rows), max(widths)), "", dtype=object)
    for at, row in enumerate(rows):
        cells[at, : len(row)] = row
    grid = Grid(name, cells, separator=separator, widths=widths)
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
