"""Logs with one row an event: what each row counts for, and the periods that the log covers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.errors import InputError, Remedy, unknown
from calibrate._core.notices import Question
from calibrate._core.words import listed
from calibrate.data import notice
from calibrate.data.accounting import warn_of_uncounted_deaths
from calibrate.data.dates import without_clock
from calibrate.data.event_types import NO, YES, LogTypes, list_types
from calibrate.data.facets import vocabulary_of
from calibrate.data.headers import first_cells, is_footnote, leave_out, require_rows
from calibrate.data.keys import (
    TIME_KEYS,
    Keys,
    cause_column,
    dated_rows,
    find_keys,
    free_columns,
    list_columns,
    read_sites,
    total_rows,
)
from calibrate.data.matching import figures_of, match_breakdown, sources_of
from calibrate.data.numbers import read_numbers
from calibrate.data.records import Records, added_up
from calibrate.data.sheet import Sheet, day_words
from calibrate.data.times import Calendar, Dates, at_local_midnights, read_times
from calibrate.data.totals import Figures, Match, people_of
from calibrate.model.layout import Column, Kind, Layout
from calibrate.model.names import folded, is_missing, text_of, words
from calibrate.model.table import Axis
from calibrate.settings.data import DataSettings, Events, as_list

# Headers under which a log may say how many cases a row stands for.
_COUNT = re.compile(
    r"count|qty|quantity|total|value|amount|actual|number|no|n|.*(people|persons).*"
)

# A stretch at the edge of a log in which this many rows were due, but none came, was not logged.
_ROWS_DUE = 5
# The chances below which a site's silence shows that it had not opened, and that it has closed.
# Late starts are common, while a site that is wrongly closed drops out of the forecast.
_NOT_YET_OPEN, _CLOSED = 0.05, 1e-4
# By the model's column: what each row adds to it, and the file's columns that say so.
_Counted = tuple[dict[str, Floats], dict[str, Match]]


def read_events(sheet: Sheet, layout: Layout, settings: DataSettings) -> Records:
    """Counts the rows as `[data.events]` says, or else by their types."""
    _require_known_names(layout, settings)
    keys = find_keys(sheet, layout, settings, free_columns(sheet, settings))
    if keys.main_time is None:
        raise InputError(
            f"{sheet.source}: a log needs dates",
            Remedy("Name their column", "data.columns", {"date": "…"}, example=True),
        )
    sheet = _event_rows(_without_clock(sheet, keys.main_time), keys)
    free = [at for at in free_columns(sheet, settings) if at not in keys.columns]
    sheet = _without_idle_rows(sheet, keys.main_time, layout, settings, free)
    types, figures = LogTypes(sheet, layout, free), figures_of(sheet, layout, free)
    if settings.events:
        values, matches = _as_told(sheet, layout, settings)
        headers = [header for each in settings.events.values() for header in each.where]
        typed = [sheet.column(header, "events") for header in headers]
    else:
        values, matches = _by_type(types, figures)
        typed = types.columns
    roles = dict.fromkeys(typed, "type") | keys.roles
    roles |= dict.fromkeys(sources_of(matches.values()), "sum")
    require_rows(sheet, list(roles))
    breakdown: dict[str, Floats] = {}
    if layout.cases in matches:
        cases, amounts = matches[layout.cases], values[layout.cases]
        unused = figures.without(roles)
        breakdown, beside = _breakdown(types, unused, cases, amounts, settings)
        warn_of_uncounted_deaths(unused, cases, amounts, is_log=True)
        roles |= beside
        matches[layout.cases] = _with_people(cases, sheet, layout, free, amounts > 0)
        others = [at for at in free if at not in roles and at not in types.columns]
        if (cause := cause_column(sheet, settings, others)) is not None:
            roles[cause] = "cause"
    list_columns(sheet, roles, layout)
    names, sites = read_sites(sheet, keys.site)
    times = read_times(sheet, keys.time, layout, settings, sites, regular=False)
    if not isinstance(times, Dates):
        raise sheet.refuse(0, keys.main_time, "is not a date, which each event needs")
    records = Records(sheet, names, sites, times, values, matches, keys.main_time)
    return replace(records, is_log=True, breakdown=breakdown, roles=roles)


def _require_known_names(layout: Layout, settings: DataSettings) -> None:
    countable = [column.name for column in layout.of_kind("count", "trials", "value")]
    for name in settings.events:
        if name not in countable:
            raise unknown("column", name, countable, "[data.events]")
    allowed = {"site", "cause", *TIME_KEYS, *(column.name for column in layout.outcomes)}
    if others := [
        name for name, given in settings.columns.items() if given and name not in allowed
    ]:
        raise InputError(
            f"In a log of events no column is taken for {listed(others)}; its rows are counted, "
            "and its hours are kept in a sheet or a file of their own",
            Remedy("Forget that choice", "data.columns", dict.fromkeys(others)),
        )


def _without_clock(sheet: Sheet, column: int) -> Sheet:
    """Each day is then read once, however many events it has."""
    sheet = at_local_midnights(sheet, column)
    return sheet.with_cells(column, sheet.mapped(column, without_clock))


def _event_rows(sheet: Sheet, keys: Keys) -> Sheet:
    sheet = leave_out(sheet, total_rows(sheet, keys, dated_rows(sheet, keys)), "totals")
    text, labels = ~dated_rows(sheet, keys), first_cells(sheet)
    for row in np.flatnonzero(text):
        alone = sum(map(bool, map(text_of, sheet.cells[row]))) <= 1 < len(sheet.headers)
        text[row] = is_footnote(labels[row]) or (alone and not text_of(labels[row])[:1].isdigit())
    return leave_out(sheet, text, "text")


def _without_idle_rows(
    sheet: Sheet, time: int, layout: Layout, settings: DataSettings, free: Sequence[int]
) -> Sheet:
    """A row that is not counted needs no date."""
    if not (idle := sheet.test(time, is_missing)).any():
        return sheet
    if settings.events:
        chosen = [sheet.matching(each.where, f"events.{n}") for n, each in settings.events.items()]
    else:
        types = LogTypes(sheet, layout, free)
        chosen = [types.rows_of(column.name) for column in layout.observed]
    sheet = leave_out(sheet, idle & ~np.any(chosen, axis=0), "undated")
    require_rows(sheet, ())
    return sheet


def _as_told(sheet: Sheet, layout: Layout, settings: DataSettings) -> _Counted:
    values, matches = {}, {}
    for column in layout.columns:
        if (events := settings.events.get(column.name)) is None:
            continue
        key = f"events.{column.name}"
        summed = [sheet.column(header, key) for header in as_list(events.sum)]
        rows = sheet.matching(events.where, key)
        definition = _definition(column, events, layout)
        match = Match(column, tuple(dict.fromkeys(summed)), definition, total=True, settled=True)
        matches[column.name] = match
        values[column.name] = rows.astype(float)
        if summed and rows.any():
            kind: Kind = "value" if column.kind == "value" else "count"
            counted = sheet.keep(rows)
            numbers = read_numbers(counted, dict.fromkeys(summed, kind), settings.decimal)
            values[column.name][rows] = added_up(counted, match, numbers, is_log=True)
        sheet.notice(
            "rows_counted",
            column=column.name,
            meaning=column.meaning,
            summed=sheet.titles(summed),
            rows=rows.sum(),
            all_rows=len(sheet),
        )
    list_types(sheet, layout, settings.events)
    return values, matches


def _definition(column: Column, events: Events, layout: Layout) -> str | None:
    values = [text_of(value) for given in events.where.values() for value in as_list(given)]
    said = map(vocabulary_of(layout), [*values, *events.where, *as_list(events.sum)])
    named = [each for each in said if (each.column is column or each.classes) and each.clear]
    classes = [each for facets in named for each in facets.classes]
    if (
        not column.stand_ins
        or any(not (each.stand_in or each.classes) for each in named)
        or any(known.is_met_by(classes) for known in column.definitions if not known.label)
    ):
        return None
    what = " + ".join(as_list(events.sum)) or "logged events"

    def label(value: object) -> str:
        # The definition is printed in reports, so a type in the log's own words is not quoted.
        known = folded(value) in YES + NO or not vocabulary_of(layout)(text_of(value)).unknown
        return text_of(value) if known else "another type"

    conditions = [
        f"{header} is {' or '.join(dict.fromkeys(map(label, as_list(given))))}"
        for header, given in events.where.items()
    ]
    return f"{what} where {' and '.join(conditions)}" if conditions else what


def _by_type(types: LogTypes, figures: Figures) -> _Counted:
    values, matches = {}, {}
    for column in figures.layout.of_kind("count"):
        rows = types.rows_of(column.name)
        if column.classes:
            types.tell(column)
            _require_one_case_a_row(types, figures.without(types.columns), column, rows)
        if rows.any() or column.classes:
            values[column.name] = rows.astype(float)
            definition = types.definition(column) if column.classes else None
            matches[column.name] = Match(column, (), definition, total=True, settled=True)
    return values, matches


def _require_one_case_a_row(
    types: LogTypes, figures: Figures, cases: Column, rows: Booleans
) -> None:
    sheet = figures.sheet
    for at, facets in figures.facets.items():
        header = sheet.headers[at]
        counts = (
            facets.column is cases
            or facets.kind == "workers"
            or _COUNT.fullmatch(" ".join(words(header)))
        )
        several = rows & (np.abs(figures.numbers(at) - 1) > 0)
        if not counts or facets.unrelated or not several.any() or _is_serial(figures.numbers(at)):
            continue
        column, row = (types.named or types.columns)[0], int(np.argmax(several))
        labels = list(dict.fromkeys(map(text_of, sheet.cells[rows, column])))
        summed = {"where": {sheet.title(column): labels}, "sum": sheet.title(at)}
        raise Question(
            notice(
                "several_cases_a_row",
                sheet.place(row, at),
                remedies=[
                    Remedy("Yes, add it up", "data", {"events": {cases.name: summed}}),
                    sheet.ignoring("No, each row is one case", [at]),
                ],
                value=figures.numbers(at)[row],
                header=sheet.title(at),
            )
        )


def _is_serial(values: Floats) -> bool:
    """Whether the numbers differ in every row, as those that name the events do."""
    return len(values) > 3 and len(np.unique(values)) > 0.9 * len(values)


def _with_people(
    cases: Match, sheet: Sheet, layout: Layout, free: Sequence[int], rows: Booleans
) -> Match:
    """Whose the cases are, if a column shows that they are not one employer's."""
    for at in free:
        if len(set(sheet.cells[:2000, at])) > 10:
            continue
        cells = dict.fromkeys(sheet.cells[rows, at])
        said = {cell: vocabulary_of(layout)(f"{cell} cases") for cell in cells}
        said = {cell: f for cell, f in said.items() if "employer" in f.groups and f.clear}
        if len(people := people_of(said.values())) > 1:
            own = [str(cell) for cell in said if said[cell].groups["employer"] == "own"]
            return replace(cases, people=people, own_rows=(at, tuple(own)))
    return cases


def _breakdown(
    types: LogTypes,
    figures: Figures,
    cases: Match,
    amounts: Floats,
    settings: DataSettings,
) -> tuple[dict[str, Floats], dict[int, str]]:
    """The classes, days and cost of the cases, and the columns that give the days and cost."""
    beside: dict[int, str] = {}
    by_class = {each.name: amounts * types.rows_of(each.name) for each in cases.column.classes}
    breakdown = {name: own for name, own in by_class.items() if np.nansum(own)}
    outcomes = {column.name for column in figures.layout.outcomes}
    # In a log, "Days away" are one case's days.
    days = {at: vocabulary_of(figures.layout)(figures.sheet.headers[at]) for at in figures.facets}
    for name, match in match_breakdown(replace(figures, facets=days), cases, settings).items():
        if name in outcomes:
            breakdown[name] = np.nan_to_num(figures.sum(match.sources)) * (amounts > 0)
            beside |= dict.fromkeys(match.sources, name)
    return breakdown, beside


def with_span_of_hours(
    log: Records, worked: tuple[date, date], settings: DataSettings, today: date
) -> DataSettings:
    """A log covers the past periods of its hours, as far as its silence there could be chance."""
    first, last = log.dates.days.min().item(), log.dates.days.max().item()
    rows_a_day = len(np.unique(log.dates.days)) / ((last - first).days + 1)
    if not settings.start and 0 <= (first - worked[0]).days * rows_a_day < _ROWS_DUE:
        settings = settings.model_copy(update={"start": worked[0]})
        other = Remedy("Give another first day", "data", {"from": worked[0]}, example=True)
        log.sheet.notice("log_spans_hours", remedies=[other], edge="start", day=worked[0])
    may_be_chance = 0 <= (worked[1] - last).days * rows_a_day < _ROWS_DUE
    if not settings.end and may_be_chance and worked[1] < today:
        settings = settings.model_copy(update={"end": worked[1]})
        other = Remedy("Give another last day", "data", {"to": worked[1]}, example=True)
        log.sheet.notice("log_spans_hours", remedies=[other], edge="end", day=worked[1])
    return settings


def logged_periods(log: Records, calendar: Calendar, settings: DataSettings) -> tuple[int, int]:
    """The first and last period that the log covers. One that it clearly only grazes is out."""
    days, sheet, period = log.dates.days, log.sheet, calendar.period
    start: date = settings.start or days.min().item()
    end: date = settings.end or days.max().item()
    first, last = calendar.number_of(start), calendar.number_of(end)
    if first > last:
        raise InputError(
            f"{sheet.source} runs from {days.min()} to {days.max()}, outside the days to be read",
            Remedy("Read all of it", "data", {"from": None, "to": None}),
        )
    if log.dates.precision != "day":
        return first, last
    rows_a_day = len(np.unique(days)) / ((days.max() - days.min()).astype(int) + 1)
    opening, closing = calendar.start(first), calendar.start(last + 1) - timedelta(days=1)
    length = (closing - calendar.start(last)).days + 1
    for key, day, edge, stated in (
        ("to", end, closing, settings.end),
        ("from", start, opening, settings.start),
    ):
        gap = abs((edge - day).days)
        unlogged = stated or (gap * rows_a_day >= _ROWS_DUE and gap > length / 4)
        if not gap or (key == "from" and not unlogged):
            continue
        left_out = bool(unlogged) and first < last
        if left_out and key == "to":
            last -= 1
        elif left_out:
            first += 1
        sheet.notice(
            "log_period_partial",
            remedies=[Remedy(f"The log is complete {key} {day_words(edge)}", "data", {key: edge})],
            edge="end" if key == "to" else "start",
            day=day,
            gap=gap,
            period=period,
            left_out=left_out,
        )
    return first, last


def while_open(log: Records, periods: Integers, logged: Booleans, axis: Axis) -> Booleans:
    """`logged`, [site, period], without each site's periods before it opened or after it closed.

    At a steady rate, n rows all fall in a given share of the time with a chance of share ** n.
    """
    start, end = np.flatnonzero(logged[0])[[0, -1]].tolist()
    kept, labels = logged.copy(), axis.labels()
    for site, name in enumerate(log.site_names):
        rows = log.sites == site
        first, last = int(periods[rows].min()), int(periods[rows].max())
        rows &= (periods >= start) & (periods <= end)
        # One day's rows may be of one event or one inspection.
        n = len(np.unique(log.dates.days[rows])) if log.dates.precision == "day" else rows.sum()
        opened = start
        if start < first <= end and ((end - first + 1) / (end - start + 1)) ** n < _NOT_YET_OPEN:
            kept[site, :first] = False
            opened = first
            log.sheet.notice("site_opens", site=name, period=axis.period, label=labels[first])
        if start <= last < end and ((last - opened + 1) / (end - opened + 1)) ** n < _CLOSED:
            kept[site, last + 1 :] = False
            log.sheet.notice("site_closes", site=name, period=axis.period, label=labels[last])
    return kept
