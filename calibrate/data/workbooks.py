"""A workbook's sheets as grids, with the errors and hidden rows that calamine does not report."""

import html
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np
import xlrd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate._core.words import quoted
from calibrate.data import notice
from calibrate.data.sheet import Grid, require_cells
from calibrate.model.names import label_key
from calibrate.settings import limits

UNPACKED_BYTES = 5 * limits.FILE_BYTES
_DAMAGE = (
    *(CalamineError, xlrd.XLRDError, xlrd.compdoc.CompDocError, ElementTree.ParseError),
    *(zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, KeyError),
)
_FILLED = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_HIDDEN = re.compile(rb'<(?:\w+:)?row(?=[^>]* hidden="(?:1|true)")[^>]* r="(\d+)"')
# A cell that holds an error or a formula.
_COMPUTED = re.compile(
    rb'<(?:\w+:)?c (?=[^>]*t="e"|[^>]*><(?:\w+:)?f\b)(?P<attributes>[^>]*)>'
    rb"(?:<(?:\w+:)?f\b[^>]*?(?:/>|>(?P<formula>[^<]*)</[^>]*>))?(?:<(?:\w+:)?v>(?P<value>[^<]+))?"
)


@dataclass
class _Marks:
    """What a sheet holds besides its values. Rows and columns count from 0."""

    # Errors and formulas with no value, as the text that a spreadsheet would show.
    faults: dict[tuple[int, int], str] = field(default_factory=dict)
    hidden_rows: list[int] = field(default_factory=list)
    counts_from_1904: bool = False


def workbook_grids(
    name: str, content: bytes, sheets: Sequence[str | int], section: str
) -> list[Grid]:
    """The named sheets, or else the visible ones."""
    with _opened(name, content) as book:
        # calamine gives merged cells only on request, and refuses the request for ods.
        has_merges = not any(member.filename == "content.xml" for member in _members(content))
        shown = [each for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        titles = [_title(book, name, sheet, section) for sheet in sheets] or [
            each.name for each in shown if each.typ == SheetTypeEnum.WorkSheet
        ]
        marks = _marks(name, content)
        found = (
            _grid(book, name, title, marks.get(title), has_merges, section) for title in titles
        )
        grids = list(filter(None, found))
    if not grids:
        where = f"{name}, sheet {quoted(sheets)}" if sheets else name
        raise InputError(f"{where} is empty; export it again")
    if not sheets and (hidden := sorted(set(book.sheet_names) - {each.name for each in shown})):
        named = Remedy("Read a hidden sheet", section, {"sheet": hidden[0]}, example=True)
        for grid in grids:
            grid.notices.append(
                notice("hidden_sheets_unread", name, remedies=[named], sheets=hidden)
            )
    return grids


def workbook_titles(name: str, content: bytes) -> list[str]:
    """The names of the worksheets, with no cell read."""
    with _opened(name, content) as book:
        return [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]


@contextmanager
def _opened(name: str, content: bytes) -> Iterator[CalamineWorkbook]:
    """Damage that comes to light while it is open is refused too."""
    try:
        if sum(member.file_size for member in _members(content)) > UNPACKED_BYTES:
            raise InputError(
                f"{name} unpacks to over {UNPACKED_BYTES // 10**6:,} MB, which is the limit; "
                "save the sheet that you need as CSV"
            )
        yield CalamineWorkbook.from_filelike(io.BytesIO(content))
    except _DAMAGE as error:
        raise InputError(
            f"{name} cannot be opened as a workbook ({error}); "
            "save it again as xlsx or CSV, without a password"
        ) from None


def _members(content: bytes) -> list[zipfile.ZipInfo]:
    """Every format but xls is a zip archive."""
    return zipfile.ZipFile(io.BytesIO(content)).infolist() if content.startswith(b"PK") else []


def _title(book: CalamineWorkbook, name: str, sheet: str | int, section: str) -> str:
    named = [title for title in book.sheet_names if label_key(title) == label_key(sheet)]
    if named:
        return named[0]
    if isinstance(sheet, int) and 1 <= sheet <= len(book.sheet_names):
        return book.sheet_names[sheet - 1]
    remedies = [Remedy(f'"{title}"', section, {"sheet": title}) for title in book.sheet_names]
    remedies.append(Remedy("Forget that choice", section, {"sheet": None}))
    raise Question(notice("sheet_lost", name, remedies=remedies, sheet=sheet))


def _grid(
    book: CalamineWorkbook, name: str, title: str, known: _Marks | None, merges: bool, section: str
) -> Grid | None:
    """None for an empty sheet."""
    found, marks = book.get_sheet_by_name(title, load_merged_cells=merges), known or _Marks()
    if found.end is None:
        return None
    height, width = np.max([found.end, *marks.faults], axis=0) + 1
    require_cells(name, height, width)
    cells = np.full((height, width), "", dtype=object)
    cells[: found.end[0] + 1, : found.end[1] + 1] = found.to_python(skip_empty_area=False)
    for place, text in marks.faults.items():
        cells[place] = text
    return Grid(
        f'{name}, sheet "{title}"' if len(book.sheet_names) > 1 else name,
        cells,
        section,
        title=title,
        merged=tuple(found.merged_cell_ranges) if merges else (),
        hidden_rows=tuple(row for row in marks.hidden_rows if row < height),
        counts_from_1904=marks.counts_from_1904,
        opaque=known is None,
    )


def _xls_marks(content: bytes) -> dict[str, _Marks]:
    book = xlrd.open_workbook(file_contents=content, formatting_info=True, logfile=io.StringIO())
    return {
        sheet.name: _Marks(
            {
                (row, column): xlrd.error_text_from_code[sheet.cell_value(row, column)]
                for row in range(sheet.nrows)
                for column, kind in enumerate(sheet.row_types(row))
                if kind == xlrd.XL_CELL_ERROR
            },
            [row for row, style in sheet.rowinfo_map.items() if style.hidden],
            bool(book.datemode),
        )
        for sheet in book.sheets()
    }


def _marks(name: str, content: bytes) -> dict[str, _Marks]:
    """By sheet, for xls and xlsx. There are none for xlsb and ods."""
    if not content.startswith(b"PK"):
        return _xls_marks(content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        book = archive.read("xl/workbook.xml")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        marks = {}
        for sheet in ElementTree.fromstring(book).iterfind(".//{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            member = "xl/" + targets.get(link, "").removeprefix("/").removeprefix("xl/")
            if member in archive.namelist():
                marks[sheet.get("name", "")] = _xlsx_marks(name, _chunks(archive, member), book)
        return marks


def _chunks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML, cut between rows."""
    rest = b""
    with archive.open(member) as sheet:
        while chunk := sheet.read(1 << 22):
            whole, end, rest = (rest + chunk).rpartition(b"row>")
            yield whole + end


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _xlsx_marks(name: str, chunks: Iterator[bytes], book: bytes) -> _Marks:
    marks = _Marks(counts_from_1904=bool(re.search(rb'date1904="(1|true)"', book)))
    # A program that cannot calculate stores 0 for each formula, and asks Excel to do so on opening.
    zeros: dict[tuple[int, int], str] = {}
    zeros_stand_in, columns = bool(re.search(rb'fullCalcOnLoad="(1|true)"', book)), 0
    for chunk in chunks:
        # A sheet is loaded as a full rectangle, so one far cell can fill the memory.
        if filled := _FILLED.findall(chunk):
            columns = max(columns, *map(_column_number, {at[0] for at in filled}))
            require_cells(name, int(filled[-1][1]), columns)
        marks.hidden_rows += [int(row) - 1 for row in _HIDDEN.findall(chunk)]
        for attributes, written, stored in _COMPUTED.findall(chunk):
            if not (at := re.search(rb'\br="([A-Z]{1,3})(\d{1,9})"', attributes)):
                continue
            place = int(at[2]) - 1, _column_number(at[1]) - 1
            formula = "=" + html.unescape(written.decode(errors="replace"))
            value = stored.decode(errors="replace")
            if b't="e"' in attributes:
                marks.faults[place] = value or formula
            elif not value and b't="str"' not in attributes:
                marks.faults[place] = formula
            elif value == "0":
                zeros[place] = formula
            else:
                zeros_stand_in = False
    marks.faults |= zeros if zeros_stand_in else {}
    return marks
