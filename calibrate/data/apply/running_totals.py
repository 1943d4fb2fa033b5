"""Turns running and rolling totals into each period's own amounts."""

from collections.abc import Iterator, Sequence

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.apply.panel import Panel, first_of
from calibrate.model.table import YEARS, Axis

NOT_RUNNING = Remedy("Each row holds its own amount", "data", {"cumulative": []})


def terms_under(panel: Panel, headers: Sequence[str]) -> list[tuple[str, str]]:
    """The model's name and the file's header of each term that the headers name."""
    return [
        (name, title)
        for name, (records, _) in panel.origins.items()
        for title in records.sheet.titles(at for h in headers for at in records.sheet.find(h))
        if title in panel.terms[name]
    ]


def year_starts(axis: Axis) -> Iterator[Booleans]:
    """The periods in which a total starts again: none, and then each possible start of a year."""
    yield np.zeros(len(axis), dtype=bool)
    if axis.period not in (None, "year"):
        days = (np.arange(-1, len(axis)) + 0.5) * 365.25 * YEARS[str(axis.period)]
        middles = np.datetime64(axis.start(0)) + days.astype("timedelta64[D]")
        months = middles.astype("datetime64[M]").astype(np.int64)
        for month in (0, 3, 6, 9, 1, 2, 4, 5, 7, 8, 10, 11):
            yield np.diff((months - month) // 12) > 0


def rises(values: Floats, starts: Booleans) -> Floats:
    """Each period's rise since the last known one of its year. NaN at the first of each."""
    known = np.where(np.isfinite(values), np.arange(len(starts)), 0)
    last = np.pad(np.maximum.accumulate(known, axis=1), ((0, 0), (1, 0)))[:, :-1]
    years = np.cumsum(starts)
    within = (years[last] == years) & (np.arange(len(starts)) > 0)
    return np.where(within, values - np.take_along_axis(values, last, axis=1), np.nan)


def take_rises(panel: Panel, headers: Sequence[str]) -> None:
    """A first value that may cover earlier periods too is left out."""
    kinds = panel.layout.kinds
    running = {key: panel.terms[key[0]][key[1]] for key in terms_under(panel, headers)}
    running = {key: values for key, values in running.items() if kinds[key[0]] != "rate"}
    if not running:
        return
    starts, lead = _restarts(panel, running), min(running, key=lambda k: kinds[k[0]] != "hours")
    whole = _starts_from_nothing(running[lead], starts, kinds[lead[0]] == "hours")
    for (name, _), values in running.items():
        steps, known = rises(values, np.zeros_like(starts)), np.isfinite(values)
        # One column may run from the start of the project, and another from that of the year.
        before = (values - steps)[:, starts]
        runs_on = not (steps < 0).any() and (before > np.nanmax(steps, initial=0)).any()
        first = known & (np.cumsum(known, axis=1) == 1)
        opens = (starts & ~runs_on) | (first & whole[:, None])
        values[:] = np.where(opens, values, np.diff(values, prepend=np.nan))
        values[values < 0] = np.nan
        for other, terms in panel.terms.items():
            for header in terms:
                if kinds[name] == "hours" and (other, header) not in running:
                    terms[header][known & np.isnan(values)] = np.nan
    panel.sheet.notice(
        "running_totals_undone",
        headers=list(dict.fromkeys(header for _, header in running)),
        again=panel.axis.labels()[int(np.argmax(starts))] if starts.any() else None,
        first_left_out=not whole.all(),
    )


def _restarts(panel: Panel, running: dict[tuple[str, str], Floats]) -> Booleans:
    """The first pattern of years within which none of the totals falls."""
    patterns = list(year_starts(panel.axis))
    for starts in patterns:
        if not any(_falls(values, starts) for values in running.values()):
            return starts
    falls = {name: rises(values, patterns[0]) < 0 for (name, _), values in running.items()}
    name = max(falls, key=lambda name: falls[name].sum())
    place = panel.place(name, *first_of(falls[name]))
    raise Question(notice("running_total_falls", place, remedies=[NOT_RUNNING]))


def _falls(values: Floats, starts: Booleans) -> bool:
    """Within a year, or between two by so little that it is a correction and no new start."""
    steps, drops = rises(values, starts), -rises(values, np.zeros_like(starts))
    slight = (drops > 0) & (values > 1.5 * np.fmax(drops, np.nanmax(steps, initial=0)))
    return bool((steps < 0).any() or slight.any())


def _starts_from_nothing(values: Floats, starts: Booleans, are_hours: bool) -> Booleans:
    """For each site, whether its first value is one period's own."""
    at = np.isfinite(values).argmax(axis=1)
    firsts = values[np.arange(len(values)), at]
    most = np.nanmax(rises(values, starts), axis=1, initial=0)
    if starts.any() and not are_hours:
        # Counts vary too much to show it, where their year is known to have started earlier.
        most[:] = 0
    return np.asarray(starts[at] | ~(firsts > 1.5 * most))


def by_rolling_years(panel: Panel, headers: Sequence[str]) -> None:
    """Only totals that are twelve months apart share no case, so the table becomes a yearly one."""
    rolling = terms_under(panel, headers)
    if not rolling or panel.axis.period != "month" or len(panel.axis) < 12:
        raise InputError(
            f"{panel.sheet.source}: rolling totals need a column in use, and twelve monthly rows",
            Remedy("Forget that choice", "data", {"rolling": None}),
        )
    known = np.asarray(np.isfinite(panel.terms[rolling[0][0]][rolling[0][1]]).any(axis=0))
    end = max(12, len(known) - int(np.argmax(known[::-1])))
    months = np.arange(end % 12, end).reshape(-1, 12)
    for name, terms in list(panel.terms.items()):
        add = np.mean if panel.layout.kinds[name] in ("workers", "rate", "value") else np.sum
        for header, values in terms.items():
            is_rolling = (name, header) in rolling
            terms[header] = values[:, months[:, -1]] if is_rolling else add(values[:, months], -1)
        records, rows = panel.origins[name]
        panel.origins[name] = records, rows[:, months[:, -1]]
    panel.axis = Axis.dated(panel.axis.start(end % 12), "year", len(months))
    panel.sheet.notice("rolling_totals_by_year", headers=list(headers), first=panel.axis.first)
