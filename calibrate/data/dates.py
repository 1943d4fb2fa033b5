"""One cell as a day, a week, a month, a quarter, a year, or a numbered part of a year."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from calibrate.data import WORDS
from calibrate.data.numbers import is_number, number_or_nan
from calibrate.model.layout import spellings
from calibrate.model.names import folded
from calibrate.settings.data import Period

# Excel's serial numbers of the years 1954 to 2119.
SERIALS = (20_000, 80_000)
_SERIAL_ZERO = date(1899, 12, 30)
_MONTHS = spellings(WORDS["lists"]["months"])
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
_NOISE = re.compile(
    r"^((mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b|w/[ce]|week (of|\w+ing))|"
    r"(?<=\d)(st|nd|rd|th)\b|\b(of|de)\b"
)
# The marks of official tables, as in "2019/20 [Note 4]", "2023/24p" and "2022 (revised)".
_MARKS = re.compile(
    r"(?<=\d\d)( ?(\[[^\]]*\]|\((note )?\w\w?\)|\((prov|rev|prel|est)\w*\.?\)|[a-fpr]\b))+$"
)
_QUARTER = r"(?:q|qtr|quarter) ?0?([1-4])"
_WEEK = r"(?:w|wk|week|cw|kw) ?(\d\d?)"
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
class Stamp:
    """A day, or the first day of the longer period that the cell names."""

    day: date
    precision: Period = "day"


def _unmarked(cell: object) -> str:
    return _MARKS.sub("", folded(cell))


def month_number(word: str) -> int | None:
    plain = unicodedata.normalize("NFKD", word).encode("ascii", "ignore").decode().rstrip(".")
    found = _MONTHS_BY_START.get(plain, set())
    return min(found) if len(found) == 1 else None


def _year(digits: str) -> int:
    if len(digits) not in (2, 4):
        raise ValueError(digits)
    year = int(digits)
    return year if len(digits) == 4 else year + (2000 if year < 70 else 1900)


def _stamp(year: str, month: int | str, day: int | str, precision: Period = "day") -> Stamp:
    return Stamp(date(_year(year), int(month), int(day)), precision)


def _from_number(text: str) -> Stamp | None:
    whole, _, fraction = text.replace(",", ".").partition(".")
    if len(whole) == 5 and SERIALS[0] <= int(whole) <= SERIALS[1]:
        return Stamp(_SERIAL_ZERO + timedelta(days=int(whole)))
    if fraction.strip("0"):
        return None
    if len(whole) == 4:
        return _stamp(whole, 1, 1, "year")
    if len(whole) == 6:
        return _stamp(whole[:4], whole[4:], 1, "month")
    return _stamp(whole[:4], whole[4:6], whole[6:]) if len(whole) == 8 else None


def _numbered_period(text: str) -> Stamp | None:
    """Such as "2024-Q1", "Q1 24", "2024-W05" and "2024M01"."""
    text = re.sub(r"^([1-4]) ?(?:q|qtr|quarter) ?", r"q\1 ", text)
    for pattern, precision in ((_QUARTER, "quarter"), (_WEEK, "week"), (r"m(\d\d?)", "month")):
        if found := re.fullmatch(rf"(\d{{4}}) ?{pattern}", text):
            year, number = found.groups()
        elif found := re.fullmatch(rf"{pattern} (\d\d|\d{{4}})", text):
            number, year = found.groups()
        else:
            continue
        if precision == "week":
            return Stamp(date.fromisocalendar(_year(year), int(number), 1), "week")
        if precision == "month":
            return _stamp(year, number, 1, "month")
        return _stamp(year, 3 * int(number) - 2, 1, "quarter")
    return None


def _year_first(numbers: list[str], order: str) -> list[str]:
    """Two numbers, of which one is a year."""
    leads = len(numbers[0]) == 4 or (order == "ymd" and len(numbers[1]) < 4)
    return numbers if leads else numbers[::-1]


def _with_month_name(parts: list[str], month: int, order: str) -> Stamp | None:
    numbers = [part for part in parts if part.isdigit()]
    if len(numbers) == 2:
        year, day = _year_first(numbers, order)
        return _stamp(year, month, day)
    # "24-Jan" is a day with no year, unless the order says otherwise.
    day_like = parts[0].isdigit() and len(parts[0]) < 4 and order != "ymd"
    return None if day_like or len(numbers) != 1 else _stamp(numbers[0], month, 1, "month")


def _from_parts(parts: list[str], order: str) -> Stamp | None:
    if names := [part for part in parts if not part.isdigit()]:
        if len(names) == 2 and names == parts[:-1]:
            # Such as "Jan-Mar 2025".
            first, last = (month_number(name) or 0 for name in names)
            return _stamp(parts[2], first, 1, "quarter") if first and last - first == 2 else None
        month = month_number(names[0]) if len(names) == 1 else None
        return _with_month_name(parts, month, order) if month else None
    if len(parts) == 2:
        year, number = _year_first(parts, order)
        return _stamp(year, number, 1, "month")
    if len(parts) == 3:
        at = dict(zip("ymd" if len(parts[0]) == 4 else order, parts, strict=True))
        return _stamp(at["y"], at["m"], at["d"])
    return None


def _from_text(text: str, order: str) -> Stamp | None:
    if re.fullmatch(r"\d{4}([.,]0)?|\d{5,8}([.,]\d+)?", text, re.ASCII):
        return _from_number(text)
    # A span is known by its first day.
    text = re.sub(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", text)
    text = re.sub(r"^(.{8,}) (-|–|to) .{8,}$", r"\1", _CLOCK.sub("", text))
    text = " ".join(re.sub("[-–/.,_'’年月日]", " ", _NOISE.sub(" ", text)).split())
    if year := re.fullmatch(r"[cf]y ?(\d\d|\d{4})", text):
        return _stamp(year[1], 1, 1, "year")
    return _numbered_period(text) or _from_parts(re.findall(r"\d+|[^\d ]+", text), order)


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
