"""One cell as a day, a week, a month, a quarter, a year, or a numbered part of a year."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from calibrate.data import WORDS
from calibrate.data.numbers import is_number, number_or_nan
from calibrate.data.vocabulary import LISTS, PATTERNS, meanings
from calibrate.model.layout import spellings
from calibrate.model.names import folded
from calibrate.settings.data import Period

# Excel's serial numbers of the years 1954 to 2119.
SERIALS = (20_000, 80_000)
_SERIAL_ZERO = date(1899, 12, 30)
_MONTHS = LISTS["months"]
_MONTHS_BY_START = {
    name[:length]: {at for at, names in enumerate(_MONTHS, 1) if f" {name[:length]}" in f" {names}"}
    for name in " ".join(_MONTHS).split()
    for length in range(3, len(name) + 1)
}
_CLOCK = re.compile(
    r"(t|,? (at )?)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)?"
    r" ?(z|utc|gmt)?([+-]\d\d:?(\d\d)?)?$",
    re.IGNORECASE,
)
_FINANCIAL = rf"(?:{PATTERNS['financial']}) ?"
_YEAR = re.compile(
    rf"(?<![\d/.–-])(?:(?:{_FINANCIAL})?"
    r"(?P<first>(?:19|20)?\d\d) ?[-/–] ?(?P<second>(?:20)?\d\d)"
    rf"|{_FINANCIAL}(?P<ending>(?:20)?\d\d)|(?P<calendar>(?:19|20|21)\d\d))(?![\d/–]|[.-]\d)"
)
_PREFIXES = meanings("parts")
# What the capitals stand for in the vocabulary's forms of a date.
_FIELDS = {
    "YYYY": r"(?P<year>\d{4})",
    "Y": r"(?P<year>\d\d|\d{4})",
    "Q": r"(?P<quarter>\d\d?)",
    # Accounting systems may write March as "003".
    "M": r"(?P<month>0?\d\d?)",
    "NAME": r"(?P<month>[^\d ]+)",
    "LAST": r"(?P<last_month>[^\d ]+)",
    "W": r"(?P<week>\d\d?)",
    "D": r"(?P<day>\d\d?)",
}
_FORMS = {
    group: [
        re.compile(" ".join(_FIELDS.get(part, part) for part in form.split()))
        for form in spellings(forms)
    ]
    for group, forms in WORDS["dates"].items()
}


@dataclass(frozen=True)
class Stamp:
    """A day, or the first day of the longer period that the cell names."""

    day: date
    precision: Period = "day"


def _unmarked(cell: object) -> str:
    return re.sub(PATTERNS["marks"], "", folded(cell))


def month_number(word: str) -> int | None:
    plain = unicodedata.normalize("NFKD", word).encode("ascii", "ignore").decode().rstrip(".")
    found = _MONTHS_BY_START.get(plain, set())
    return min(found) if len(found) == 1 else None


def full_year(digits: str) -> int:
    """Two digits stand for a year from 1970 to 2069."""
    year = int(digits)
    return year if len(digits) == 4 else year + (2000 if year < 70 else 1900)


def _stamp(
    year: str,
    month: str = "",
    day: str = "",
    quarter: str = "",
    week: str = "",
    last_month: str = "",
) -> Stamp | None:
    """From the fields that a cell has. One that is out of range raises ValueError."""
    if week:
        return Stamp(date.fromisocalendar(full_year(year), int(week), 1), "week")
    if quarter:
        return Stamp(date(full_year(year), 3 * int(quarter) - 2, 1), "quarter")
    if not month:
        return Stamp(date(full_year(year), 1, 1), "year")
    number = int(month) if month.isdigit() else month_number(month) or 0
    first = date(full_year(year), number, int(day or 1))
    if last_month:
        # Such as "Jan-Mar 2025".
        return Stamp(first, "quarter") if month_number(last_month) == number + 2 else None
    return Stamp(first, "day" if day else "month")


def _from_text(text: str, order: str) -> Stamp | None:
    if serial := re.fullmatch(r"(\d{5})([.,]\d+)?", text, re.ASCII):
        days = int(serial[1])
        return Stamp(_SERIAL_ZERO + timedelta(days)) if SERIALS[0] <= days <= SERIALS[1] else None
    if digits := re.fullmatch(r"(\d{4})(\d\d)?(\d\d)?(?:[.,]0+)?", text, re.ASCII):
        return _stamp(*digits.groups(""))
    # A span is known by its first day.
    text = re.sub(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", text)
    text = re.sub(r"^(.{8,}) (-|–|to) .{8,}$", r"\1", _CLOCK.sub("", text))
    text = re.sub("[-–/.,_'’年月日]", " ", re.sub(PATTERNS["around_date"], " ", text))
    text = " ".join(re.findall(r"\d+|[^\d ]+", text))
    for form in _FORMS["any"] + _FORMS[order]:
        if found := form.fullmatch(text):
            return _stamp(**found.groupdict())
    return None


def without_clock(cell: object) -> object:
    if isinstance(cell, datetime):
        return cell.date()
    return _CLOCK.sub("", cell) if isinstance(cell, str) else cell


def read_stamp(cell: object, order: str) -> Stamp | None:
    """`order`, such as "dmy", applies where the cell itself leaves it open."""
    stamp: Stamp | None
    if isinstance(cell, Stamp):
        stamp = cell
    elif isinstance(cell, date):
        stamp = Stamp(cell.date() if isinstance(cell, datetime) else cell)
    else:
        text = _unmarked(cell)
        try:
            stamp = _from_text(text, order) if len(text) < 60 else None
        except (ValueError, OverflowError):
            return None
    return stamp if stamp and 1900 <= stamp.day.year <= 2200 else None


def is_date(cell: object) -> bool:
    """Whether a cell can only be a time: a plain number need not be."""
    text = folded(cell)
    if re.fullmatch(r"[-+]?[\d ]*[.,]?\d*", text):
        return False
    return bool(month_number(text) or read_stamp(cell, "dmy") or read_stamp(cell, "mdy"))


@dataclass(frozen=True)
class Year:
    """For "2024/25" the number is 2024, and for "FY25" it is 2025."""

    number: int
    form: Literal["calendar", "split", "financial"] = "calendar"

    def __str__(self) -> str:
        if self.form == "split":
            return f"{self.number}/{self.number + 1}"
        return f"FY{self.number}" if self.form == "financial" else str(self.number)


@dataclass(frozen=True)
class Part:
    """A month, quarter, week or accounting period within a year."""

    unit: str
    number: int
    # Whether it is a month's name, which no financial year renumbers.
    named: bool = False
    year: Year | None = None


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
        return Year(full_year(found["ending"]), "financial")
    first = full_year(found["first"])
    return Year(first, "split") if (first + 1 - int(found["second"])) % 100 == 0 else None


def read_year(cell: object) -> Year | None:
    """A spreadsheet may have made "2,024" or "2024.0" of 2024."""
    if is_number(cell):
        number = number_or_nan(cell)
        return Year(int(number)) if 1900 <= number <= 2200 and number % 1 == 0 else None
    year, rest = find_year(_unmarked(cell))
    return None if rest.strip(".") not in ("", "cy") else year


def read_part(cell: object, unit: str = "") -> Part | None:
    """A bare number counts `unit`. A month of a calendar year is a date, and is no part."""
    text = _unmarked(cell)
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


def may_be_time(cell: object) -> bool:
    return is_number(cell) or is_date(cell) or bool(read_part(cell) or read_year(cell))
