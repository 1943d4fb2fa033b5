"""What a workbook holds besides its values."""

import re
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from data.known_log import CASES, HOURS, LTI, MONTHS, assert_holds, assert_noted, caveats, rows_of

FILES = Path(__file__).parent / "files"
LOG = {"Hours": HOURS, "TRC": CASES}
SUMS = {
    "Hours": HOURS,
    "LTI": LTI,
    "MTC": CASES - LTI,
    "TRC": [f"=C{row}+D{row}" for row in range(2, 14)],
}


@pytest.mark.parametrize("error", ["#REF!", "#VALUE!", "#NAME?", "#NUM!"])
def test_an_error_is_no_gap(read, refusal, workbook, error):
    book = workbook(Log=rows_of(LOG | {"TRC": [*CASES[:11], error]}))
    assert f'row 13, "TRC": "{error}" is a spreadsheet\'s error' in refusal(book)
    assert_holds(read(workbook(Log=rows_of(LOG | {"TRIR": [error] * 12, "Audits": [error] * 12}))))


def test_an_error_in_ods_is_no_gap(refusal, tmp_path):
    held = (
        b'office:value-type="float" office:value="17550" calcext:value-type="float"><text:p>17550'
    )
    error = b'office:value-type="string" office:string-value="" calcext:value-type="error"'
    book = tmp_path / "log.ods"
    with zipfile.ZipFile(FILES / "plain.ods") as old, zipfile.ZipFile(book, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(held, error + b"><text:p>#REF!"))
    assert '"#REF!" is a spreadsheet\'s error' in refusal(book)


def test_a_value_that_is_not_available_is_missing(read, workbook):
    table = read(workbook(Log=rows_of(LOG | {"TRC": [*CASES[:11], "#N/A"]})))
    assert_holds(table, cases=[*CASES[:11], np.nan])
    assert_noted(table, "marks_as_missing", marks=["#N/A"], header="TRC", rows="row 13")


def with_stored(book, values):
    """The workbook with a value stored beside each formula."""
    values, changed = iter(values), book.with_name("stored.xlsx")
    with zipfile.ZipFile(book) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            stored = re.sub(
                rb"</f><v ?/>|</f><v></v>",
                lambda _: b"</f><v>%d</v>" % next(values),
                old.read(name),
            )
            new.writestr(name, stored)
    return changed


def test_formulas_that_were_never_calculated(read, refusal, follow, workbook):
    book = workbook(Log=rows_of(SUMS))
    for uncalculated in (book, with_stored(book, [0] * 12)):
        assert 'row 2, "TRC": "=C2+D2" is a formula that was never' in refusal(uncalculated)
        assert_holds(follow(uncalculated))
    assert_holds(read(with_stored(book, CASES)))


def test_hidden_rows_are_read_and_told(read, workbook):
    def hide(book):
        book["Log"].row_dimensions[4].hidden = True

    table = read(workbook(hide, Log=rows_of(LOG)))
    assert_holds(table)
    assert_noted(table, "hidden_rows_read", rows=1, first=4)


def test_serial_numbers_count_from_the_workbooks_own_year(read, workbook):
    def from_1904(book):
        from openpyxl.utils.datetime import CALENDAR_MAC_1904

        book.epoch = CALENDAR_MAC_1904

    serials = [(day - date(1904, 1, 1)).days for day in MONTHS]
    table = read(workbook(from_1904, Log=rows_of(LOG, months=serials)))
    assert_holds(table)
    assert_noted(table, "serial_dates", epoch=1904)
    dated = read(workbook(from_1904, Log=rows_of(LOG)))
    assert_holds(dated)
    assert not caveats(dated)


def test_xls(read, refusal):
    table = read(FILES / "log.xls", sheet="Log")
    assert_holds(table)
    assert {"hidden_rows_read", "serial_dates"} <= {each.code for each in table.notices}
    assert 'row 14, "TRC": "#REF!"' in refusal(FILES / "log.xls", sheet="Broken")


def test_xlsb(read):
    table = read(FILES / "log.xlsb")
    assert_holds(table, cases=[*CASES[:11], np.nan])


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "xls", "ods"])
def test_one_log_in_each_format(read, suffix):
    """LibreOffice saved these from one sheet, which has "Hours" merged over two columns."""
    table = read(FILES / f"plain.{suffix}")
    assert_holds(table)
    assert not caveats(table)
