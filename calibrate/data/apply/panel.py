"""Records on one grid of sites and periods, from which each value can be traced to its row."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.apply.calendars import Calendar, Dates, calendar_of, period_of
from calibrate.data.apply.records import Records, records_of
from calibrate.data.apply.rows import in_order
from calibrate.data.apply.source import DataFile
from calibrate.data.rates import FULL_TIME_HOURS
from calibrate.data.sheet import Sheet, first_few, require_size
from calibrate.model.layout import Layout
from calibrate.model.names import label_key
from calibrate.model.table import YEARS, Axis, replicate_name
from calibrate.settings.data import DataSettings


@dataclass(eq=False)
class Panel:
    """A table in the making. Its arrays are [site, period]."""

    # The main one, with notices of its own.
    sheet: Sheet
    layout: Layout
    sites: tuple[str, ...]
    axis: Axis
    hours_per_worker_year: float = FULL_TIME_HOURS
    # As in `Records`.
    terms: dict[str, dict[str, Floats]] = field(default_factory=dict)
    # For each figure, its records and the first row behind each value, or -1.
    origins: dict[str, tuple[Records, Integers]] = field(default_factory=dict)
    # The sums of the terms, and what is worked out from them.
    columns: dict[str, Floats] = field(default_factory=dict)
    # The later rows of each site and period, where those are replicates, by `replicate_name`.
    replicates: dict[str, Floats] = field(default_factory=dict)
    # Of a log: each row's place in a flattened array, or -1 if it lies outside.
    event_cells: Integers | None = None
    # The same for each table that has a row a period.
    tables: list[tuple[Records, Integers]] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sites), len(self.axis)

    def of_kind(self, *kinds: str) -> dict[str, Floats]:
        """The model's own series that are at hand."""
        names = [each.name for each in self.layout.columns if each.kind in kinds]
        return {name: self.columns[name] for name in names if name in self.columns}

    def get(self, kind: str) -> Floats | None:
        """The hours, the workers or the rate."""
        return next(iter(self.of_kind(kind).values()), None)

    def titles(self, name: str) -> list[str]:
        return list(self.terms.get(name, [name]))

    def header(self, name: str) -> str:
        return " + ".join(f'"{title}"' for title in self.titles(name))

    def moment(self, site: int, period: int) -> str:
        label = self.axis.labels()[period]
        return f'{label} at "{self.sites[site]}"' if len(self.sites) > 1 else label

    def moments(self, cells: Booleans) -> str:
        return first_few(np.argwhere(cells), lambda cell: self.moment(*cell))

    def place(self, name: str, site: int, period: int) -> str:
        records, rows = self.origins.get(name, (None, None))
        if records is None or rows is None or rows[site, period] < 0:
            source = (records.sheet if records else self.sheet).source
            return f"{source}, {self.moment(site, period)}, {self.header(name)}"
        return f"{records.sheet.place(rows[site, period])}, {self.header(name)}"


def first_of(cells: Booleans) -> tuple[int, int]:
    site, period = np.argwhere(cells)[0]
    return int(site), int(period)


def after_last(cells: Booleans) -> Booleans:
    """The periods of each site that follow its last marked one."""
    return ~np.logical_or.accumulate(cells[:, ::-1], axis=1)[:, ::-1]


def both_records(file: DataFile, plan: DataSettings) -> list[Records]:
    """Those of the cases and, if they are kept apart, those of the hours."""
    return [records_of(file, plan, section) for section in plan.sections]


def shared_calendar(records: list[Records], plan: DataSettings) -> Calendar:
    """That of the table of cases or, for a log, of its hours."""
    assert plan.period is not None
    for each in records:
        if not isinstance(each.times, Dates):
            raise InputError(
                f"{each.sheet.source} has no dates to join it by; add a column of them"
            )
        own = each.dates.precision if each is records[0] else period_of(each.dates, each.sites)
        if YEARS[own] > YEARS[plan.period]:
            place, longer = each.sheet.source, [Remedy("Yes", "data", {"period": own})]
            raise Question(
                notice("period_too_short", place, remedies=longer, own=own, period=plan.period)
            )
    table = next((each for each in records if not each.is_log), None)
    if table is None:
        return Calendar.usual(plan.period)
    return calendar_of(table.dates, table.sites, plan.period)


def placed(file: DataFile, plan: DataSettings) -> Panel:
    """The terms on their grid. Nothing is added up across columns yet."""
    records = both_records(file, plan)
    sheet = records[0].sheet.silent()
    sites = _shared_sites(records, sheet)
    if isinstance(records[0].times, Dates):
        axis, periods, logged = _dated_axis(records, plan, len(sites))
    elif plan.hours or plan.period or plan.start or plan.end or plan.counts_events:
        needing = dict.fromkeys(("hours", "period", "from", "to", "events"))
        raise InputError(
            f"{sheet.source} has no dates, so it takes no period, days, events or separate hours",
            Remedy("Forget those choices", "data", needing),
        )
    else:
        positions, numbers = np.unique(records[0].times, return_inverse=True)
        require_size(sheet.source, len(sites), len(positions))
        axis, periods, logged = Axis(tuple(positions.tolist())), [numbers], range(0)
    panel = Panel(sheet, file.layout, sites, axis)
    for each, own in zip(records, periods, strict=True):
        if twice := each.terms.keys() & panel.terms.keys():
            raise InputError(
                f"The {min(twice)} are named both in {sheet.source} and in {each.sheet.source}",
                Remedy(f"Take them from {each.sheet.source}", "data.columns", {min(twice): []}),
            )
        position = {label_key(name): at for at, name in enumerate(sites)}
        site = np.array([position.get(label_key(name), 0) for name in each.site_names])[each.sites]
        if each.is_log:
            _count_events(panel, each, np.where(np.isin(own, logged), site * len(axis) + own, -1))
            for name in each.terms:
                panel.terms[name][name][:, ~np.isin(range(len(axis)), logged)] = np.nan
            first, last = axis.start(logged[0]), axis.end(logged[-1])
            sheet.notice("events_counted", period=axis.period, first=first, last=last)
        else:
            cells = np.where(own >= 0, site * len(axis) + own, -1)
            if plan.repeats == "replicates":
                cells = _set_replicates_apart(panel, each, cells)
            _add_rows(panel, each, cells, plan)
            panel.tables.append((each, cells))
    return panel


def _shared_sites(records: list[Records], sheet: Sheet) -> tuple[str, ...]:
    """Sites are joined by name. If either table names none, the other's are added up."""
    if all(any(each.site_names) for each in records):
        names = {label_key(name): name for each in records for name in each.site_names}
        return in_order(names.values())
    if any(len(each.site_names) > 1 for each in records):
        other = next(each for each in records if not any(each.site_names))
        sheet.notice("sites_added_up", other=other.sheet.source)
    return ("",)


def _dated_axis(
    records: list[Records], plan: DataSettings, sites: int
) -> tuple[Axis, list[Integers], range]:
    """Also each row's place on it, and the periods that a log covers."""
    calendar, main = shared_calendar(records, plan), records[0]
    numbers = [calendar.number(each.dates.days) for each in records]
    logged = _logged(main, calendar, plan) if main.is_log else range(0)
    covered = np.concatenate([[logged[0], logged[-1]] if logged else numbers[0], *numbers[1:]])
    first, last = int(covered.min()), int(covered.max())
    if plan.start and (first := max(first, calendar.number_of(plan.start))) > last:
        raise InputError(
            f"{main.sheet.source} ends before {plan.start}, the first day to be read",
            Remedy("Read it from its start", "data", {"from": None}),
        )
    dates = f" ({calendar.start(first)} to {calendar.start(last)})"
    require_size(main.sheet.source, sites, last - first + 1, dates)
    periods = [each - first for each in numbers]
    return calendar.axis(first, last), periods, range(logged.start - first, logged.stop - first)


def _logged(log: Records, calendar: Calendar, plan: DataSettings) -> range:
    """The periods that a log covers. One that the plan's first or last day cuts is left out."""
    days = log.dates.days
    first = calendar.number_of(plan.start or days.min().item())
    last = calendar.number_of(plan.end or days.max().item())
    if first > last:
        raise InputError(
            f"{log.sheet.source} runs from {days.min()} to {days.max()}, outside the days to read",
            Remedy("Read all of it", "data", {"from": None, "to": None}),
        )
    if log.dates.precision == "day":
        if first < last and plan.end and plan.end != calendar.end(last):
            last -= 1
        if first < last and plan.start and plan.start != calendar.start(first):
            first += 1
    return range(first, last + 1)


def _first_rows(panel: Panel, cells: Integers, rows: Booleans) -> Integers:
    origin, backwards = np.full(panel.shape, -1), np.flatnonzero(rows)[::-1]
    origin.flat[cells[backwards]] = backwards
    return origin


def sums_by_cell(panel: Panel, cells: Integers, values: Floats | None = None) -> Floats:
    """By cell, of the rows that lie on the grid. With no values, the number of those rows."""
    weights = None if values is None else values[cells >= 0]
    sums = np.bincount(cells[cells >= 0], weights, len(panel.sites) * len(panel.axis))
    return sums.astype(float).reshape(panel.shape)


def _count_events(panel: Panel, log: Records, cells: Integers) -> None:
    panel.event_cells = cells
    for name, terms in log.terms.items():
        panel.terms[name] = {name: sums_by_cell(panel, cells, terms[name])}
        panel.origins[name] = log, _first_rows(panel, cells, (cells >= 0) & (terms[name] != 0))


def _set_replicates_apart(panel: Panel, records: Records, cells: Integers) -> Integers:
    """Gives the cells of the first rows alone. The later ones get columns of their own."""
    source, inputs = records.sheet.source, {c.name for c in panel.layout.columns if c.is_input}
    if not panel.layout.has_replicates:
        remedy = Remedy("Take no rows as replicates", "data", {"repeats": None})
        raise InputError(f"{source}: only a model of your own takes replicates", remedy)
    numbers = np.where(cells >= 0, pd.Series(cells).groupby(cells).cumcount(), 0)
    for name, terms in records.terms.items():
        values = np.full((numbers.max() + 1, *panel.shape), np.nan)
        rows = numbers[cells >= 0], *np.unravel_index(cells[cells >= 0], panel.shape)
        values[rows] = np.sum([*terms.values()], axis=0)[cells >= 0]
        if name not in inputs:
            panel.replicates |= {
                replicate_name(name, n): each for n, each in enumerate(values) if n
            }
        elif (differs := np.asarray((np.abs(values - values[0]) > 0).any(axis=0))).any():
            raise InputError(
                f'{source}: the rows of {panel.moment(*first_of(differs))} differ in "{name}", and '
                "an input has one value at a time; give each row a time of its own"
            )
    return np.where(numbers == 0, cells, -1)


def _add_rows(panel: Panel, records: Records, cells: Integers, plan: DataSettings) -> None:
    """Rows of one period are added up if their dates differ, or if the plan says so."""
    days = records.dates.days.astype(np.int64) if panel.axis.period else np.zeros_like(cells)
    firsts = np.unique([cells, days], axis=1, return_index=True)[1]
    sharing, dates = sums_by_cell(panel, cells), sums_by_cell(panel, cells[firsts])
    if (sharing > 1).any():
        merges_sites = len(records.site_names) > len(panel.sites)
        is_summed = merges_sites or "sum" in (plan.repeats, plan.of(records.sheet.section).repeats)
        if (sharing > dates).any() and not is_summed:
            moment = panel.moment(*first_of(sharing > dates))
            raise InputError(f"{records.sheet.source} has several rows for {moment}; keep one")
        panel.sheet.notice("rows_added_up", records.sheet.source, period=panel.axis.period)
    for name, terms in records.terms.items():
        kind = panel.layout.kinds[name]
        if kind == "rate" and (sharing > 1).any():
            if panel.layout.cases in records.terms:
                continue
            raise InputError(
                f"{records.sheet.source}: the rates of several rows cannot be added up; "
                "give the counts",
                Remedy("Add no rows up", "data", {"period": None, "repeats": None}),
            )
        # Crews add up within a date, and average over dates.
        divisor = np.where(sharing > 0, {"workers": dates, "value": sharing}.get(kind, 1), np.nan)
        panel.terms[name] = {
            h: sums_by_cell(panel, cells, each) / divisor for h, each in terms.items()
        }
        panel.origins[name] = records, _first_rows(panel, cells, cells >= 0)
