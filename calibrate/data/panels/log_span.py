"""The periods that a log of events covers."""

from datetime import date, timedelta

import numpy as np

from calibrate._core.arrays import Booleans, Integers
from calibrate._core.errors import InputError
from calibrate.data.rows.periods import Calendar
from calibrate.data.rows.records import Records
from calibrate.data.rows.times import Dates
from calibrate.model.names import counted, quoted
from calibrate.model.table import Axis
from calibrate.settings.data import DataSettings

# A stretch at the edge of a log in which this many rows were due, but none came, was not logged.
_ROWS_DUE = 5
# The chances below which a site's silence shows that it had not opened, and that it has closed.
# Late starts are common, while a site that is wrongly closed drops out of the forecast.
_NOT_YET_OPEN, _CLOSED = 0.05, 1e-4


def with_span_of_hours(
    log: Records, worked: tuple[date, date], settings: DataSettings, today: date
) -> DataSettings:
    """A log covers the past periods of its hours, as far as its silence there could be chance."""
    assert isinstance(log.times, Dates)
    first, last = log.times.days.min().item(), log.times.days.max().item()
    rows_a_day = len(np.unique(log.times.days)) / ((last - first).days + 1)
    changes = {}
    if not settings.start and 0 <= (first - worked[0]).days * rows_a_day < _ROWS_DUE:
        changes["start"] = worked[0]
    if not settings.end and 0 <= (worked[1] - last).days * rows_a_day < _ROWS_DUE:
        changes |= {"end": worked[1]} if worked[1] < today else {}
    for key, day in changes.items():
        log.sheet.note(
            f"the log is taken to {key} with the hours, on {day}; "
            f"{'from' if key == 'start' else 'to'} in [data] sets that."
        )
    return settings.model_copy(update=changes)


def logged_periods(log: Records, calendar: Calendar, settings: DataSettings) -> tuple[int, int]:
    """The first and last period that the log covers. One that it clearly only grazes is out."""
    assert isinstance(log.times, Dates)
    days, sheet, period = log.times.days, log.sheet, calendar.period
    start: date = settings.start or days.min().item()
    end: date = settings.end or days.max().item()
    first, last = calendar.number_of(start), calendar.number_of(end)
    if first > last:
        raise InputError(
            f"{sheet.source} runs from {days.min()} to {days.max()}; "
            "from and to in [data] leave none of it"
        )
    if log.times.precision != "day":
        return first, last
    rows_a_day = len(np.unique(days)) / ((days.max() - days.min()).astype(int) + 1)
    opening, closing = calendar.start(first), calendar.start(last + 1) - timedelta(days=1)
    length = (closing - calendar.start(last)).days + 1
    for key, verb, day, edge, stated in (
        ("to", "ends", end, closing, settings.end),
        ("from", "starts", start, opening, settings.start),
    ):
        gap = abs((edge - day).days)
        unlogged = stated or (gap * rows_a_day >= _ROWS_DUE and gap > length / 4)
        said = f"the log {verb} on {day}, {counted(gap, 'day')} inside a {period}"
        remedy = f"if it is complete, set {key} = {edge} in [data]."
        if gap and unlogged and first < last:
            first, last = (first, last - 1) if key == "to" else (first + 1, last)
            sheet.warn(f"{said}. That partial {period} is left out; {remedy}")
        elif gap and (key == "to" or unlogged):
            sheet.warn(f"{said}, which may be partial but is counted as whole; {remedy}")
    return first, last


def while_open(log: Records, periods: Integers, logged: Booleans, axis: Axis) -> Booleans:
    """`logged`, [site, period], without each site's periods before it opened or after it closed.

    At a steady rate, n rows all fall in a given share of the time with a chance of share ** n.
    """
    assert isinstance(log.times, Dates)
    start, end = np.flatnonzero(logged[0])[[0, -1]].tolist()
    kept, labels = logged.copy(), axis.labels()
    for site, name in enumerate(log.site_names):
        rows = log.sites == site
        first, last = int(periods[rows].min()), int(periods[rows].max())
        rows &= (periods >= start) & (periods <= end)
        # One day's rows may be of one event or one inspection.
        n = len(np.unique(log.times.days[rows])) if log.times.precision == "day" else rows.sum()
        opened = start
        if start < first <= end and ((end - first + 1) / (end - start + 1)) ** n < _NOT_YET_OPEN:
            kept[site, :first], opened = False, first
            log.sheet.note(
                f"{quoted([name])} is taken to open with its first row, in the {axis.period} "
                f"{labels[first]}; its earlier periods are missing, and not 0."
            )
        if start <= last < end and ((last - opened + 1) / (end - opened + 1)) ** n < _CLOSED:
            kept[site, last + 1 :] = False
            log.sheet.note(
                f"{quoted([name])} is taken to have closed after the {axis.period} {labels[last]}, "
                "as its silence is too long for chance; its later periods are missing, and not 0."
            )
    return kept
