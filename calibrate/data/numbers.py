"""Numbers as people write them. A mark that could be read two ways is never guessed at."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from numbers import Number
from typing import NamedTuple

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.sheet import Sheet
from calibrate.data.vocabulary import LISTS, PATTERNS, is_missing
from calibrate.model.layout import Kind
from calibrate.model.names import folded, is_faulty, split_brackets

_LARGEST = 1e15
_PLAIN = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_POINTED = re.compile(r"\d+\.\d\d?", re.ASCII)
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
# Groups of two are the Indian lakh and crore.
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<group>[., '’])(\d{2,3}(?P=group))*\d{3})"
    r"((?!(?P=group))(?P<mark>[.,])(?P<fraction>\d*))?",
    re.ASCII,
)
_DECORATION = re.compile(r"^['$€£] ?|(?<=\d) ?(h|hrs?\.?|hours|[$€£]|\[[^\]]*\]|\([\d.,]+ ?%\))$")
# As a spreadsheet shows a length of time, and as ods stores it.
_DURATION = re.compile(r"(?:pt)?(\d{1,9})[:h]([0-5]\d)(:[0-5]\d|m[\d.]+s)?")
_OTHER_MARK = {".": ",", ",": "."}
_MISTYPED = re.compile(r"\W*\d[\d\W]*\w{0,6}\W*")
# Different cells enough to tell what a column holds.
_SAMPLE = 200


class _Reading(NamedTuple):
    """A cell's number, and what it shows of the decimal mark."""

    value: float
    # The decimal mark that the cell proves, or with `two_ways` the mark in doubt.
    mark: str = ""
    # Then `value` takes the mark as decimal, and is a thousandth of the other reading.
    two_ways: bool = False


def _read(cell: object) -> _Reading | None:
    if isinstance(cell, str):
        if cell.isascii() and cell.isdigit():
            return _Reading(float(cell))
        if _POINTED.fullmatch(cell):
            return _Reading(float(cell), ".")
    elif isinstance(cell, timedelta):
        return _Reading(cell / timedelta(hours=1))
    elif isinstance(cell, Number | np.bool_) and not isinstance(cell, complex):
        return _Reading(float(cell))  # type: ignore[arg-type]
    text = _DECORATION.sub("", folded(cell).replace("−", "-").replace("–", "-"))
    if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", text):
        text = f"-{text.strip('()-')}"
    if _PLAIN.fullmatch(text):
        mark = next((mark for mark in ".," if mark in text), "")
        return _Reading(float(text.replace(",", ".")), mark, bool(_TWO_WAYS.fullmatch(text)))
    if grouped := _GROUPED.fullmatch(text):
        digits = grouped["whole"].replace(grouped["group"], "")
        mark = grouped["mark"] or _OTHER_MARK.get(grouped["group"], "")
        return _Reading(float(f"{digits}.{grouped['fraction'] or 0}"), mark)
    return _Reading(0.0) if text in LISTS["zero"] else None


def is_number(cell: object) -> bool:
    return _read(cell) is not None


def is_dash(cell: object) -> bool:
    """Excel's Accounting format shows a 0 so."""
    return isinstance(cell, str) and cell.strip(" \xa0$£€") in ("-", "--", "–", "—")


def plain_number(cell: object) -> float | None:
    """For cells that are known to be small, so that "1,234" is a fraction."""
    reading = _read(cell)
    return None if reading is None else reading.value


def number_or_nan(cell: object) -> float:
    """For cells that are known to hold no fractions, so that "1,234" is over a thousand."""
    reading = _read(cell)
    if reading is None:
        return math.nan
    return round(reading.value * 1000) if reading.two_ways else reading.value


def _read_as(cell: object, kind: Kind) -> _Reading | None:
    if (reading := _read(cell)) is not None:
        return reading
    text = folded(cell)
    if kind == "hours" and (duration := _DURATION.fullmatch(text)):
        return _Reading(int(duration[1]) + int(duration[2]) / 60)
    if kind == "value" and _has_percent_sign(cell) and (share := _read(text[:-1])):
        return _Reading(share.value / 100, share.mark)
    if kind == "count" and text in ("yes", "no", "true", "false", "y", "n"):
        return _Reading(float(text in ("yes", "true", "y")))
    return _Reading(math.nan) if is_missing(cell) or is_dash(cell) else None


def is_amount_of(cell: object, kind: Kind) -> bool:
    reading = _read_as(cell, kind)
    return reading is not None and not math.isnan(reading.value)


def holds_amounts(sheet: Sheet, column: int) -> bool:
    """Whether a column is one of figures, however badly they are typed."""
    cells = sheet.distinct(column)[1][:_SAMPLE]
    written = [cell for cell in cells if is_faulty(cell) or not is_missing(cell)]
    return not written or any(
        is_faulty(cell)
        or is_amount_of(cell, "count")
        or is_amount_of(cell, "hours")
        or _MISTYPED.fullmatch(folded(cell))
        for cell in written
    )


def rough_numbers(sheet: Sheet, column: int) -> Floats:
    """A column for comparing with others, with NaN for whatever is no number."""
    codes, cells = sheet.distinct(column)
    readings = (_read_as(cell, "hours") or _read_as(cell, "count") for cell in cells)
    values = [each.value * (1000 if each.two_ways else 1) if each else np.nan for each in readings]
    numbers = np.array(values, dtype=float)[codes] * multiplier(sheet.headers[column])[0]
    return np.where(np.abs(numbers) <= _LARGEST, numbers, np.nan)


def multiplier(header: str) -> tuple[float, str]:
    """The factor in a header such as "Hours (000s)", and the rest of it."""
    # Form 300A has its days away in a column "(K)".
    for held in split_brackets(header)[1]:
        found = re.fullmatch(PATTERNS["multiplier"], folded(held))
        if found and "days" not in folded(header):
            return 1e3 if found[1] else 1e6, header.replace(held, "")
    if found := re.search(PATTERNS["scaled_hours"], header):
        return 1e3 if "thousand" in found[0].lower() else 1e6, header.replace(found[0], "")
    return 1.0, header


def _readings(sheet: Sheet, column: int, kind: Kind) -> list[_Reading]:
    codes, cells = sheet.distinct(column)
    readings = []
    for code, cell in enumerate(cells):
        if (reading := _read_as(cell, kind)) is None:
            raise _unreadable(sheet, int(np.argmax(codes == code)), column)
        if abs(reading.value) > (1e300 if kind == "value" else _LARGEST):
            sheet.refuse_any(codes == code, column, "is too large; correct it")
        readings.append(reading)
    if kind == "value" and (signed := sheet.test(column, _has_percent_sign)).any():
        bare = ~signed & (np.abs([each.value for each in readings])[codes] > 1)
        fault = 'is unlike other cells of its column; give all of them a "%", or none'
        sheet.refuse_any(min(bare, signed, key=np.sum), column, fault)
    return readings


def _has_percent_sign(cell: object) -> bool:
    return isinstance(cell, str) and folded(cell).endswith("%")


def _unreadable(sheet: Sheet, row: int, column: int) -> InputError:
    cell = sheet.cells[row, column]
    if not is_faulty(cell):
        fault = "is not a number; correct it, or leave the cell empty if it is unknown"
        return sheet.refuse(row, column, fault)
    if folded(cell).startswith("="):
        fault = "is a formula that was never calculated; open the file in a spreadsheet and save it"
        leave = sheet.ignoring("Leave the column out, as others give the same", [column])
        return sheet.refuse(row, column, fault, leave)
    fault = "is a spreadsheet's error; mend the formula, or leave the cell empty if it is unknown"
    return sheet.refuse(row, column, fault)


def read_numbers(sheet: Sheet, kinds: Mapping[int, Kind], decimal: str | None) -> dict[int, Floats]:
    """The columns as numbers, with NaN for what is missing. One may settle another's marks."""
    columns = {column: _readings(sheet, column, kind) for column, kind in kinds.items()}
    proved = {mark for readings in columns.values() for mark in _proved_marks(readings)}
    numbers = {}
    for column, readings in columns.items():
        codes, values = sheet.distinct(column)[0], np.array([each.value for each in readings])
        for mark in sorted({each.mark for each in readings if each.two_ways}, reverse=True):
            doubtful = np.array([each.two_ways and each.mark == mark for each in readings])
            shown = _is_decimal(mark, readings, kinds[column], proved, sheet.grid.separator)
            is_decimal = mark == decimal if decimal else shown
            if is_decimal is None:
                row = int(np.argmax(doubtful[codes]))
                raise _decimal_question(
                    sheet, row, column, values[codes[row]], mark, mark in proved
                )
            if not is_decimal:
                values[doubtful] = np.round(values[doubtful] * 1000)
        numbers[column] = values[codes] + 0.0
        _require_possible(sheet, column, numbers[column], kinds[column])
    return numbers


def _proved_marks(readings: list[_Reading]) -> Counter[str]:
    return Counter(each.mark for each in readings if each.mark and not each.two_ways)


def _is_decimal(
    mark: str, readings: list[_Reading], kind: Kind, in_table: set[str], separator: str
) -> bool | None:
    """Whether the mark in a column's cells like 1,234 is decimal; None if nothing settles it.

    `in_table` are the decimal marks that the cells of any column prove.
    """
    doubtful = [each.value for each in readings if each.two_ways and each.mark == mark]
    in_column = _proved_marks(readings)
    proofs = in_column[mark]
    if in_column[_OTHER_MARK[mark]]:
        return None if proofs else False
    if kind in ("hours", "workers"):
        # Three decimals are rare here, so one mistyped cell must not shrink all the others.
        if proofs:
            return True if proofs >= len(doubtful) else None
        customary = (mark, separator) == (".", ",") and not in_table
        return None if mark in in_table or customary else False
    is_count = kind in ("count", "trials")
    if is_count and any(value % 1 for value in doubtful):
        return False
    if proofs:
        return True
    if is_count:
        return False if in_table == {_OTHER_MARK[mark]} else None
    if len(in_table) == 1:
        return mark in in_table
    if mark == ("," if separator == ";" else "."):
        return True
    return False if separator == "," and kind == "value" else None


def _require_possible(sheet: Sheet, column: int, values: Floats, kind: Kind) -> None:
    if kind != "value":
        noun = {"count": "counts", "trials": "counts", "rate": "rates"}.get(kind, kind)
        sheet.refuse_any(values < 0, column, f"is negative; {noun} must be 0 or more")
    if kind in ("count", "trials"):
        broken = np.abs(values - np.round(values)) > 1e-9
        sheet.refuse_any(broken, column, "is not a whole number; this column must hold counts")
        np.round(values, out=values)


def _decimal_question(
    sheet: Sheet, row: int, column: int, small: float, mark: str, is_likelier: bool
) -> Question:
    remedies = [
        Remedy(f'"{mark}" parts the thousands', sheet.section, {"decimal": _OTHER_MARK[mark]}),
        Remedy(f'"{mark}" comes before the decimals', sheet.section, {"decimal": mark}),
    ][:: -1 if is_likelier else 1]
    place = sheet.place(row, column)
    return Question(notice("which_decimal_mark", place, remedies=remedies, small=small))
