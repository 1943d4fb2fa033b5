"""A delimited text file as a grid of cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import chardet
import pandas as pd

from calibrate._core.errors import InputError
from calibrate.data.cells.grids import TOP_ROWS, Grid, require_size

# What spreadsheets write. Left to choose freely, a detector takes short Western files for others.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_OTHER_FORMATS = ("%pdf", "<?xml", "<html", "<!doctype", "<table", '{"', "[{")


def _decode(name: str, content: bytes, encoding: str | None, section: str) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    encoding = (
        encoding
        or chardet.detect(
            content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
    )
    if encoding is None:
        raise InputError(
            f"{name} is neither a text table nor a workbook; save it as CSV or xlsx, "
            f'or set encoding in [{section}], such as "utf-8", if it is text'
        )
    try:
        return content.decode(encoding), encoding
    except LookupError:
        raise InputError(
            f'[{section}] encoding: "{encoding}" is unknown; use a name such as "cp1251"'
        ) from None
    except UnicodeError:
        raise InputError(
            f"{name} is not valid {encoding}; save it as UTF-8, or set encoding in [{section}]"
        ) from None


def _widths(sample: str, separator: str) -> list[int]:
    rows = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    return [len(row) for row in islice(rows, 5 * TOP_ROWS)]


def _separator(sample: str) -> str:
    """The one that cuts the most rows into the same number of fields."""

    def agreement(separator: str) -> int:
        rows_of_width = Counter(width for width in _widths(sample, separator) if width > 1)
        return max(rows_of_width.values(), default=0)

    # Commas also stand in numbers and prose, so they must win clearly.
    rival = max("\t;|", key=agreement)
    return rival if agreement(rival) > 0.7 * agreement(",") else ","


def text_grid(name: str, content: bytes, encoding: str | None, section: str) -> Grid:
    text, encoding = _decode(name, content, encoding, section)
    note = f"the text is read as {encoding}; if names look wrong, set encoding in [{section}]."
    if text[:2000].lstrip("\ufeff \r\n").lower().startswith(_OTHER_FORMATS):
        raise InputError(f"{name} is neither a text table nor a workbook; save it as CSV or xlsx")
    text = re.sub("\r+\n?", "\n", text) if "\r\r" in text else text.replace("\r\n", "\n")
    text = text.replace("\r", "\n").replace("\0", "").lstrip("\ufeff").rstrip("\x1a \n")
    if not text:
        raise InputError(f"{name} is empty; export it again")
    rows = text.count("\n") + 1
    require_size(name, rows, 1)
    sample = text[:100_000]
    hint = re.match(r'"?sep=([,;\t|])', sample, re.IGNORECASE)
    separator = hint[1] if hint else _separator(sample)
    widths = _widths(sample, separator)
    width = max(widths)
    while True:
        require_size(name, rows, width)
        try:
            frame = pd.read_csv(
                io.BytesIO(text.encode(errors="replace")),
                sep=separator,
                header=None,
                names=range(width),
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        except pd.errors.ParserError as error:
            if wider := re.search(r"saw (\d+)", str(error)):
                width = max(int(wider[1]), width + width // 2)
                continue
            row = re.search(r"row (\d+)", str(error))
            place = f"{name}, row {int(row[1]) + 1}" if row else name
            raise InputError(f'{place}: a quotation mark (") is never closed; mend it') from None
        return Grid(name, frame.to_numpy(dtype=object), separator, tuple(widths), note=note)
