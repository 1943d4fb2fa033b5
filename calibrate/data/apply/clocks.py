"""Takes the times of day off a column of dates, minding those that an export wrote in UTC."""

import re
from datetime import date, timedelta

import numpy as np

from calibrate.data.dates import read_stamp, without_clock
from calibrate.data.sheet import Sheet
from calibrate.model.names import folded, text_of

_MOMENT = re.compile(
    r"(?P<day>\d+[-/.]\d+[-/.]\d+)(?:[t ](?P<hour>\d\d):(?P<minute>\d\d)(?::00(?:\.0+)?)?"
    r" ?(?P<utc>z|utc|gmt|\+00:?00)?)?"
)
# Midnight in New Zealand's summer, and in Eastern Europe's.
_EARLIEST, _EARLIEST_UNMARKED = 11, 21


def as_days(sheet: Sheet, column: int) -> Sheet:
    """Each day is then read once, however many events it has."""
    sheet = _at_local_midnights(sheet, column)
    return sheet.with_cells(column, sheet.mapped(column, without_clock))


def _at_local_midnights(sheet: Sheet, column: int) -> Sheet:
    """Moves dates that an export wrote in UTC, where an eastern midnight is on the day before."""
    codes, cells = sheet.distinct(column)
    moments: dict[int, tuple[date, float, bool]] = {}
    for code, cell in enumerate(cells):
        found = _MOMENT.fullmatch(folded(cell))
        days = {
            stamp.day for o in ("dmy", "mdy") if found and (stamp := read_stamp(found["day"], o))
        }
        if found and days:
            hour = int(found["hour"] or 0) + int(found["minute"] or 0) / 60
            if hour % 0.25 or 0 < hour < _EARLIEST or (hour and len(days) > 1):
                return sheet
            moments[code] = min(days), hour or 24, bool(found["utc"])
    late = {code: day for code, (day, hour, _) in moments.items() if hour < 24}
    if not late or not _is_one_zone(list(moments.values())):
        return sheet
    moved = cells.copy()
    moved[list(late)] = [day + timedelta(days=1) for day in late.values()]
    first = min(late)
    sheet.notice("midnights_in_utc", written=text_of(cells[first]), day=moved[first])
    return sheet.with_cells(column, np.asarray(moved)[codes])


def _is_one_zone(moments: list[tuple[date, float, bool]]) -> bool:
    """Whether the times are one zone's midnights, with or without its summer time."""
    days, hours, marked = zip(*moments, strict=True)
    if len(days) < 2 or max(hours) - min(hours) not in (0, 1) or all(d.day == 1 for d in days):
        return False
    # Noon is a common way to write a day that no zone can move.
    return min(hours) >= _EARLIEST_UNMARKED or (all(marked) and set(hours) != {12})
