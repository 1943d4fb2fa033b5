"""One cell as a calendar or financial year, or as a numbered period that needs one."""

import re
from dataclasses import dataclass
from typing import Literal

from calibrate.data.cells.dates import month_number, read_stamp
from calibrate.data.cells.numbers import is_number, number_or_nan
from calibrate.model.names import folded

_FINANCIAL = r"(?:fy|f/y|fiscal(?: year)?|financial year) ?"
_YEAR = re.compile(
    rf"(?<![\d/.–-])(?:(?:{_FINANCIAL})?"
    r"(?P<first>(?:19|20)?\d\d) ?[-/–] ?(?P<second>(?:20)?\d\d)"
    rf"|{_FINANCIAL}(?P<ending>(?:20)?\d\d)|(?P<calendar>(?:19|20|21)\d\d))(?![\d/–]|[.-]\d)"
)
_PREFIXES = {
    **dict.fromkeys(("m", "month"), "month"),
    **dict.fromkeys(("q", "qtr", "quarter"), "quarter"),
    **dict.fromkeys(("w", "wk", "week", "cw", "kw"), "week"),
    **dict.fromkeys(("p", "pd", "period"), "period"),
}


@dataclass(frozen=True)
class Year:
    """For "2024/25" the number is 2024, and for "FY25" it is 2025."""

    number: int
    form: Literal["calendar", "split", "financial"] = "calendar"

    def __str__(self) -> str:
        if self.form == "split":
            return f"{self.number}/{self.number + 1}"
        return f"{'FY' * (self.form == 'financial')}{self.number}"


@dataclass(frozen=True)
class Part:
    """A month, quarter, week or accounting period within a year."""

    unit: str
    number: int
    # Whether it is a month's name, which no financial year renumbers.
    named: bool = False
    year: Year | None = None


def _full(digits: str) -> int:
    return int(digits) + (2000 if len(digits) == 2 else 0)


def find_year(text: str) -> tuple[Year | None, str]:
    """The one year that a text names, and the rest of the text."""
    found = list(_YEAR.finditer(text.lower()))
    years = {_year_of(each) for each in found}
    if len(years) != 1 or None in years:
        return None, text
    rest = f"{text[: found[0].start()]} {text[found[0].end() :]}"
    return years.pop(), " ".join(rest.split()).strip("-–_,/() ")


def _year_of(found: re.Match[str]) -> Year | None:
    if found["calendar"]:
        return Year(int(found["calendar"]))
    if found["ending"]:
        return Year(_full(found["ending"]), "financial")
    first = _full(found["first"])
    return Year(first, "split") if (first + 1 - int(found["second"])) % 100 == 0 else None


def read_year(cell: object) -> Year | None:
    """A spreadsheet may have made "2,024" or "2024.0" of 2024."""
    if is_number(cell):
        number = number_or_nan(cell)
        return Year(int(number)) if 1900 <= number <= 2200 and number % 1 == 0 else None
    year, rest = find_year(folded(cell))
    return None if rest.strip(".") not in ("", "cy") else year


def read_part(cell: object, unit: str = "") -> Part | None:
    """A bare number counts `unit`. A month of a calendar year is a date, and is no part."""
    text = folded(cell)
    if len(text) > 30:
        return None
    if unit == "week" and (coded := re.fullmatch(r"((?:19|20)\d\d)[-/ ]?(\d\d)", text)):
        return Part(unit, int(coded[2]), False, Year(int(coded[1])))
    year, rest = find_year(text) if re.search("[a-z]", text) else (None, text)
    if month := month_number(rest):
        part = Part("month", month, True, year)
    elif found := re.fullmatch(r"([a-z]*)\.? ?(\d\d?)([.,]0)?", rest):
        part = Part(_PREFIXES.get(found[1], "") if found[1] else unit, int(found[2]), False, year)
    else:
        return None
    is_date = part.unit in ("month", "quarter") and year and year.form == "calendar"
    return part if part.unit and not is_date else None


def is_quarter_or_year(cell: object) -> bool:
    part, stamp = read_part(cell), read_stamp(cell, "dmy")
    return "quarter" in (part and part.unit, stamp and stamp.precision) or bool(read_year(cell))
