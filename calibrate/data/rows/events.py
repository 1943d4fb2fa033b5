"""Logs with one row an event."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError, unknown
from calibrate.data.cells.dates import without_clock
from calibrate.data.cells.headers import first_cells, is_footnote, leave_out, require_rows
from calibrate.data.cells.numbers import read_numbers
from calibrate.data.columns.accounting import warn_of_uncounted_deaths
from calibrate.data.columns.causes import cause_column
from calibrate.data.columns.facets import vocabulary_of
from calibrate.data.columns.matching import Figures, figures_of, match_breakdown
from calibrate.data.columns.time_columns import TIME_KEYS
from calibrate.data.columns.totals import Match, people_of
from calibrate.data.questions import Answer, asked
from calibrate.data.rows.keys import (
    Keys,
    dated_rows,
    find_keys,
    free_columns,
    list_columns,
    total_rows,
)
from calibrate.data.rows.log_types import LogTypes, list_types
from calibrate.data.rows.midnights import at_local_midnights
from calibrate.data.rows.records import Records
from calibrate.data.rows.sites import read_sites
from calibrate.data.rows.times import Dates, read_times
from calibrate.model.layout import Column, Kind, Layout
from calibrate.model.names import is_missing, text_of, words
from calibrate.model.sheet import Sheet
from calibrate.settings.data import DataSettings, Events, as_list

# Headers under which a log may say how many cases a row stands for.
_COUNT = re.compile(
    r"count|qty|quantity|total|value|amount|actual|number|no|n|.*(people|persons).*"
)


@dataclass(frozen=True)
class _Counted:
    """What each row adds to the model's columns, and the file's columns that say so."""

    values: Mapping[str, Floats]
    matches: Mapping[str, Match]
    uses: Mapping[int, str]


def read_events(sheet: Sheet, layout: Layout, settings: DataSettings) -> Records:
    """Counts the rows as `[data.events]` says, or else by their types."""
    _require_known_names(layout, settings)
    keys = find_keys(sheet, layout, settings, free_columns(sheet, settings))
    if keys.main_time is None:
        raise InputError(f'{sheet.source}: a log needs dates; set date = "..." in [data.columns]')
    sheet = _event_rows(_without_clock(sheet, keys.main_time), keys)
    free = [at for at in free_columns(sheet, settings) if at not in keys.columns]
    sheet = _without_idle_rows(sheet, keys.main_time, layout, settings, free)
    types, figures = LogTypes(sheet, layout, free), figures_of(sheet, layout, free)
    counted = _as_told(sheet, layout, settings) if settings.events else _by_type(types, figures)
    require_rows(sheet, [*counted.uses, *keys.columns])
    uses, matches, cause = {**counted.uses, **keys.uses}, dict(counted.matches), None
    breakdown: dict[str, Floats] = {}
    roles = dict.fromkeys(counted.uses, "type") | keys.roles
    roles |= {at: "sum" for match in matches.values() for at in match.sources}
    if layout.cases in matches:
        cases, amounts = matches[layout.cases], counted.values[layout.cases]
        breakdown, beside = _breakdown(types, figures.without(uses), cases, amounts, settings)
        warn_of_uncounted_deaths(figures.without(uses), cases, amounts, is_log=True)
        uses |= {at: f"{name}, which is not fitted" for at, name in beside.items()}
        roles |= beside
        matches[layout.cases] = _with_people(cases, sheet, layout, free, amounts > 0)
        others = [at for at in free if at not in uses and at not in types.columns]
        if (cause := cause_column(sheet, settings, others)) is not None:
            uses[cause], roles[cause] = "the cause of each case", "cause"
    list_columns(sheet, uses)
    names, sites = read_sites(sheet, keys.site)
    times = read_times(sheet, keys.time, layout, settings, sites, regular=False)
    if not isinstance(times, Dates):
        raise sheet.refuse(0, keys.main_time, "is not a date, which each event needs")
    records = Records(sheet, names, sites, times, counted.values, matches, keys.main_time)
    return replace(records, is_log=True, cause_column=cause, breakdown=breakdown, roles=roles)


def _require_known_names(layout: Layout, settings: DataSettings) -> None:
    countable = [column.name for column in layout.of_kind("count", "trials", "value")]
    for name in settings.events:
        if name not in countable:
            raise unknown("column", name, countable, "[data.events]")
    outcomes = (column.name for column in layout.outcomes)
    for name in settings.columns.keys() - {"site", "cause", *TIME_KEYS, *outcomes}:
        raise InputError(
            f"[data.columns] {name} does not apply to a log of events; "
            "count it in [data.events], or name the hours in [data.hours.columns]"
        )


def _without_clock(sheet: Sheet, column: int) -> Sheet:
    """Each day is then read once, however many events it has."""
    sheet = at_local_midnights(sheet, column)
    codes, moments = sheet.distinct(column)
    return sheet.with_cells(column, np.array(list(map(without_clock, moments)), object)[codes])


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
    sheet = leave_out(sheet, idle & ~np.any(chosen, axis=0), "undated and not counted")
    require_rows(sheet, ())
    return sheet


def _as_told(sheet: Sheet, layout: Layout, settings: DataSettings) -> _Counted:
    values, matches, uses = {}, {}, {}
    for column in (column for column in layout.columns if column.name in settings.events):
        events, key = settings.events[column.name], f"events.{column.name}"
        summed = [sheet.column(header, key) for header in as_list(events.sum)]
        for at in (*summed, *(sheet.column(header, key) for header in events.where)):
            uses[at] = f"a source of {column.name}"
        rows = sheet.matching(events.where, key)
        values[column.name] = _amounts(sheet, rows, summed, column, settings.decimal)
        definition = _definition(column, events, layout)
        matches[column.name] = Match(column, tuple(summed), definition, total=True)
        how = f"the sum of {sheet.named(summed, ' and ')} over" if summed else "the number of"
        sheet.note(
            f"{column.name} ({column.meaning}) is {how} {rows.sum():,} of {len(sheet):,} rows."
        )
    list_types(sheet, layout, settings.events)
    return _Counted(values, matches, uses)


def _definition(column: Column, events: Events, layout: Layout) -> str | None:
    values = [text_of(value) for listed in events.where.values() for value in as_list(listed)]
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
    conditions = [
        f"{header} is {' or '.join(map(text_of, as_list(listed)))}"
        for header, listed in events.where.items()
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
            matches[column.name] = Match(column, (), definition, total=True)
    return _Counted(values, matches, dict.fromkeys(types.columns, "the type of each event"))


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
        if (
            counts
            and not facets.unrelated
            and several.any()
            and not _is_serial(figures.numbers(at))
        ):
            column = (types.named or types.columns)[0]
            labels = list(dict.fromkeys(map(text_of, sheet.cells[rows, column])))
            where = sheet.where(column, labels)
            error = sheet.refuse(
                int(np.argmax(several)),
                at,
                f"could be a number of cases; if so, set {cases.name} = {{ {where}, "
                f"{sheet.setting('sum', [at])} }} in [data.events], and if not, "
                f"{sheet.setting('ignore', [at])} in [data]",
            )
            [title] = sheet.titles([at])
            summed = {"where": {sheet.titles([column])[0]: labels}, "sum": title}
            raise asked(
                error,
                f"Does {sheet.named([at])} say how many cases a row stands for?",
                Answer("Yes, add it up", "data", {"events": {cases.name: summed}}),
                Answer("No, each row is one case", "data", {"ignore": [title]}),
            )


def _is_serial(values: Floats) -> bool:
    """Whether the numbers differ in every row, as those that name the events do."""
    return len(values) > 3 and len(np.unique(values)) > 0.9 * len(values)


def _with_people(
    cases: Match, sheet: Sheet, layout: Layout, free: Sequence[int], rows: Booleans
) -> Match:
    """Whose the cases are, if a column shows that they are not one employer's."""
    for at in (at for at in free if len(set(sheet.cells[:2000, at])) <= 10):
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
            added = np.nansum([figures.numbers(at) for at in match.sources], axis=0)
            breakdown[name] = added * (amounts > 0)
            beside |= dict.fromkeys(match.sources, name)
    return breakdown, beside


def _amounts(
    sheet: Sheet, rows: Booleans, summed: Sequence[int], column: Column, decimal: str | None
) -> Floats:
    amounts = rows.astype(float)
    if summed and rows.any():
        kind: Kind = "value" if column.kind == "value" else "count"
        numbers = read_numbers(sheet.keep(rows), dict.fromkeys(summed, kind), decimal)
        amounts[rows] = np.sum(list(numbers.values()), axis=0)
    if np.isnan(amounts).any():
        sheet.warn(
            f"{sheet.named(summed, ' or ')} is empty in {sheet.lines(np.isnan(amounts))}, so "
            f"{column.name} is missing for those periods; write 0, or count rows with where."
        )
    return amounts
