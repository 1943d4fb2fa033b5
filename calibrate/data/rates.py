"""What a rate is counted per, and the counts that lie behind it."""

import re
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, Remedy
from calibrate.data.vocabulary import PATTERNS
from calibrate.model.names import folded
from calibrate.model.table import YEARS, RateBase
from calibrate.settings.data import Period

# BLS and OSHA define a full-time worker by these hours a year, whatever a site's own are.
FULL_TIME_HOURS = 2000.0
# A worker's hours in a year: from a few a week to over twelve on every day.
HOURS_A_WORKER_YEAR = (120.0, 4500.0)
USUAL_BASES = (
    "200,000 hours",
    "1,000,000 hours",
    "100,000 hours",
    "100 full-time workers",
    "1,000 workers",
    "100,000 workers",
)

_WORKERS = PATTERNS["workers"]
_BASE = re.compile(
    r"(?P<per>\bper\b|/)? ?(?:\b(?:a|one) )?(?<![\d.,^])"
    r"(?P<size>10\^\d|\de\d|\d{1,3}(?:[,. ']\d{3})+(?!\d)|\d+(?:\.\d+)?)? ?"
    r"(?P<times>(?<![a-z])"
    r"(?:hundred thousand|million|mill?|mio|mn|m|thousand|k|hundred)(?=\b|h))?\.? ?"
    r"(?P<unit>(?:(?:man|work|working|worked|person|worker|employee|labou?r|exposure) ?)?"
    rf"(?:hours?|hrs?|h|mh)\b(?: worked)?|(?:full ?time (?:equivalent )?)?(?:{_WORKERS})\b)?"
    r"(?: ?(?:a |per |/ ?|each )?(?P<span>day|week|month|quarter|year|annum)s?\b)?"
)
_TIMES = {"hundred thousand": 1e5, "thousand": 1e3, "k": 1e3, "hundred": 1e2}
_SPANS: dict[str, Period] = {period: period for period in get_args(Period)} | {"annum": "year"}


@dataclass(frozen=True)
class Base:
    """What a rate is counted per, such as 200,000 hours or 1,000 workers a month."""

    size: float = 200_000.0
    # None where the text gives a size that is used for hours and for workers alike.
    unit: Literal["hours", "workers", "full-time workers"] | None = "hours"
    # The time over which a rate per workers is counted, if the text says.
    span: Period | None = None

    @property
    def label(self) -> str:
        over = f" a {self.span}" if self.span and self.unit != "hours" else ""
        return f"{self.size:,.0f} {self.unit}{over}"

    def resolved(self, hours_per_worker_year: float) -> RateBase:
        if self.unit == "hours":
            return RateBase(self.label, self.size)
        year = hours_per_worker_year if self.unit == "workers" else FULL_TIME_HOURS
        return RateBase(self.label, self.size * year * YEARS[self.span or "year"])

    def agrees_with(self, other: "Base") -> bool:
        if self.unit is None or other.unit is None:
            return self.size == other.size
        if self.span and other.span and self.span != other.span:
            return False
        ours, theirs = (
            replace(base, span=None).resolved(FULL_TIME_HOURS) for base in (self, other)
        )
        return ours.hours == theirs.hours


def _size(digits: str | None, times: str | None) -> float:
    if digits is None:
        size = 1.0
    elif digits.startswith("10^"):
        size = 10.0 ** int(digits[3:])
    else:
        grouped = re.fullmatch(r"\d{1,3}([,. ']\d{3})+", digits)
        size = float(re.sub(r"\D", "", digits) if grouped else digits)
    return size * (_TIMES.get(times, 1e6) if times else 1.0)


def find_base(text: str) -> tuple[Base | None, str]:
    """The base that a text names, and the rest of the text."""
    plain = re.sub(r"[_-]|(?<=per)(?=\d)|(?<=[a-z])(?=per\d)", " ", folded(text.replace("⁶", "^6")))
    for found in _BASE.finditer(plain):
        size, unit = _size(found["size"], found["times"]), found["unit"]
        if not (found["size"] or found["times"]) or not 1 <= size <= 1e12:
            continue
        if not (unit or size in (2e5, 1e6) or (found["per"] and size >= 100)):
            continue
        # The M of "M&E" or "Block M" is no million.
        if found["times"] == "m" and not (found["per"] or found["size"] or unit):
            continue
        base = Base(size, "hours" if size in (2e5, 1e6) else None, _SPANS.get(found["span"]))
        if unit and re.search(r"h(ours?|rs?)?( worked)?$", unit):
            base = Base(size)
        elif unit:
            base = replace(base, unit="full-time workers" if unit[0] == "f" else "workers")
        if base.unit == "workers" and re.search(r"\b(annual|yearly)", plain):
            base = replace(base, span="year")
        rest = f"{plain[: found.start()]} {plain[found.end() :]}"
        return base, re.sub(r"\bannual(i[sz]ed)?\b", " ", rest)
    return None, text


def parse_base(text: str, place: str, *remedies: Remedy) -> Base:
    base, rest = find_base(text)
    if base is None or base.unit is None or re.search(r"\w", rest):
        raise InputError(
            f'{place}: "{text}" is not a base of rates; write it like "200000 hours", '
            '"1000000 hours", "1000 workers" or "1000 workers a month"',
            *remedies,
        )
    return base


def rounding_step(rates: Floats) -> float:
    """The coarsest power of ten of which every rate is a multiple."""
    known = rates[np.isfinite(rates)]
    for decimals in range(9):
        if np.allclose(known, np.round(known, decimals), rtol=1e-13, atol=0):
            return 10.0**-decimals
    return 1e-9


def leeway(rates: Floats, exposure: Floats) -> Floats:
    """How far rate × exposure may lie from the count, given that both were rounded."""
    return rounding_step(rates) / 2 * exposure + np.minimum(0.02 * rates * exposure, 0.05) + 1e-9


def pinned_counts(rates: Floats, exposure: Floats) -> Floats | None:
    """The counts, if exactly one whole number gives each rate. `exposure` is in bases."""
    cases = rates * exposure
    known = np.isfinite(cases)
    if not known.any():
        return None
    room = leeway(rates, exposure)[known]
    # Rates that are all zero show no decimals, yet leave no doubt.
    if not cases[known].any() or (
        (room < 0.5).all() and (np.abs(cases - np.round(cases))[known] <= room).all()
    ):
        return np.round(cases)
    return None
