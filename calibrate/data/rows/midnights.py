"""Dates that an export wrote in UTC, so that midnight east of Greenwich is on the day before."""

import re
from datetime import date, timedelta

import numpy as np

from calibrate.data.cells.dates import read_stamp
from calibrate.model.names import folded, quoted
from calibrate.model.sheet import Sheet

_MOMENT = re.compile(
    r"(?P<day>\d+[-/.]\d+[-/.]\d+)(?:[t ](?P<hour>\d\d):(?P<minute>\d\d)(?::00(?:\.0+)?)?"
    r" ?(?P<utc>z|utc|gmt|\+00:?00)?)?"
)
# Midnight in New Zealand's summer, and in Eastern Europe's.
_EARLIEST, _EARLIEST_UNMARKED = 11, 21
_ORDERS = ("dmy", "mdy")


def at_local_midnights(sheet: Sheet, column: int) -> Sheet:
    codes, cells = sheet.distinct(column)
    moments: dict[int, tuple[date, float, bool]] = {}
    for code, cell in enumerate(cells):
        found = _MOMENT.fullmatch(folded(cell))
        days = {stamp.day for o in _ORDERS if found and (stamp := read_stamp(found["day"], o))}
        if found and days:
            hour = int(found["hour"] or 0) + int(found["minute"] or 0) / 60
            if hour % 0.25 or 0 < hour < _EARLIEST or (hour and len(days) > 1):
                return sheet
            moments[code] = min(days), hour or 24, bool(found["utc"])
    late = {code: day for code, (day, hour, _) in moments.items() if hour < 24}
    if not late or not _is_one_zone(list(moments.values())):
        ends = all((day + timedelta(days=1)).day == 1 for day in late.values())
        if ends and len(late) == len(moments) > 2:
            sheet.warn(
                f"{quoted([cells[min(late)]])} is taken to lie in the month that it names. If it "
                "is the next month's first midnight in UTC, write the dates without times."
            )
        return sheet
    moved = cells.copy()
    moved[list(late)] = [day + timedelta(days=1) for day in late.values()]
    first = min(late)
    sheet.warn(
        f"{quoted([cells[first]])} is taken as midnight on {moved[first]} written in UTC, and so "
        "on; if that is wrong, remove the times of day."
    )
    return sheet.with_cells(column, np.asarray(moved)[codes])


def _is_one_zone(moments: list[tuple[date, float, bool]]) -> bool:
    """Whether the times are one zone's midnights, with or without its summer time."""
    days, hours, marked = zip(*moments, strict=True)
    if len(days) < 2 or max(hours) - min(hours) not in (0, 1) or all(d.day == 1 for d in days):
        return False
    # Noon is a common way to write a day that no zone can move.
    return min(hours) >= _EARLIEST_UNMARKED or (all(marked) and set(hours) != {12})
