"""Records on one grid of sites and periods, from which each value can be traced to its row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.events import logged_periods, while_open, with_span_of_hours
from calibrate.data.keys import in_order
from calibrate.data.numbers import holds_amounts
from calibrate.data.rates import FULL_TIME_HOURS
from calibrate.data.records import Records
from calibrate.data.sheet import Sheet, first_few, require_size
from calibrate.data.times import Calendar, Dates, calendar_of, misdated_row, period_of, stray_row
from calibrate.model.names import label_key, text_of, words
from calibrate.model.table import YEARS, Axis
from calibrate.settings.data import DataSettings

_MOST_SERIES = 4
ADD_HOURS = Remedy("Add a file of hours", "data.hours", {"file": "hours.csv"}, example=True)


@dataclass(eq=False)
class Panel:
    """A table in the making."""

    sheet: Sheet
    sites: tuple[str, ...]
    axis: Axis
    hours_per_worker_year: float = FULL_TIME_HOURS
    columns: dict[str, Floats] = field(default_factory=dict)
    # For each column, its records and the row behind each value, or -1.
    origins: dict[str, tuple[Records, Integers]] = field(default_factory=dict)
    breakdown: dict[str, Floats] = field(default_factory=dict)
    # For each column that is a sum, its terms by their place in the sheet.
    parts: dict[str, dict[int, Floats]] = field(default_factory=dict)
    # Of an event log: each row's place in a flattened column, or -1 if it is not counted.
    event_cells: Integers | None = None
    # Where the file gives 0 hours.
    idle: Booleans | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sites), len(self.axis)

    def titles(self, name: str) -> list[str]:
        """The file's headers that add up to a column or, with none, its own name."""
        if name not in self.origins:
            return [name]
        records = self.origins[name][0]
        return records.sheet.titles(records.matches[name].sources) or [name]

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


def build_panel(main: Records, hours: Records | None, settings: DataSettings, today: date) -> Panel:
    if not isinstance(main.times, Dates):
        return _numbered_panel(main, hours, settings)
    calendar = _shared_calendar(main, hours, settings)
    main, hours, sites, merged = _shared_sites(main, hours)
    numbers = calendar.number(main.dates.days)
    worked = calendar.number(hours.dates.days) if hours else numbers[:0]
    for records in filter(None, (main, hours)):
        _require_near_dates(records, calendar, settings, today)
    if main.is_log and hours and not settings.events:
        days = calendar.start(worked.min()), calendar.start(worked.max() + 1) - timedelta(days=1)
        settings = with_span_of_hours(main, days, settings, today)
    span = logged_periods(main, calendar, settings) if main.is_log else None
    covered = np.append(span or numbers, worked)
    first, last = int(covered.min()), int(covered.max())
    if settings.start and (first := max(first, calendar.number_of(settings.start))) > last:
        raise InputError(
            f"{main.sheet.source} ends before {settings.start}, the first day to be read",
            Remedy("Read it from its start", "data", {"from": None}),
        )
    dates = f" ({calendar.start(first)} to {calendar.start(last)})"
    require_size(main.sheet.source, len(sites), last - first + 1, dates)
    panel = Panel(main.sheet, sites, calendar.axis(first, last))
    if span:
        logged = np.zeros(panel.shape, dtype=bool)
        logged[:, span[0] - first : span[1] - first + 1] = True
        if hours is None and len(sites) > 1:
            logged = while_open(main, numbers - first, logged, panel.axis)
        _count_events(panel, main, numbers - first, logged)
    else:
        _place(panel, main, numbers - first, settings.repeats == "sum", settings.period is not None)
    if hours:
        summed = (settings.hours or settings).repeats == "sum" or merged
        finer = YEARS[period_of(hours.dates, hours.sites)] < YEARS[calendar.period]
        _place(panel, hours, worked - first, summed, finer)
    if span:
        _warn_of_unlogged(panel, hours is not None, span[0] - first, span[1] - first, settings)
    return panel


def _require_near_dates(
    records: Records, calendar: Calendar, settings: DataSettings, today: date
) -> None:
    """A slip in a year would stretch the table, and the forecast would start from there."""
    if (found := stray_row(records.dates, today)) is None:
        if not records.is_log and (slip := misdated_row(records.dates)):
            row, year = slip
            records.sheet.notice("year_contradicted", row=records.sheet.line(row), year=year)
        return
    (row, years), days, yearly = found, records.dates.days, calendar.period == "year"
    day = days[row].item()
    # Yearly statistics do lapse for a decade or two, so only a year still to come must be a slip.
    if years < 1.9 or (yearly and (day <= today or years <= 10)):
        records.sheet.notice(
            "date_apart", day=day, yearly=yearly, row=records.sheet.line(row), several=years >= 1.9
        )
        return
    if (days < days[row]).sum() < (days > days[row]).sum():
        settled, key, edge = bool(settings.start), "from", calendar.start(calendar.number_of(day))
    else:
        key, edge = "to", calendar.start(calendar.number_of(day) + 1) - timedelta(days=1)
        settled = settings.end is not None and (settings.end >= day or records.is_log)
    if not settled:
        right = Remedy("Yes, it is right", "data", {key: edge})
        place = records.sheet.place(row, records.time_column)
        raise Question(notice("date_years_away", place, remedies=[right], day=day))


def _shared_calendar(main: Records, hours: Records | None, settings: DataSettings) -> Calendar:
    if hours and not isinstance(hours.times, Dates):
        raise InputError(f"{hours.sheet.source} has no dates to join it by; add a column of them")
    lengths = [(main, main.dates.precision)]
    if table := hours if main.is_log else main:
        calendar = calendar_of(table.dates, table.sites, settings.period)
    else:
        precision = main.dates.precision
        calendar = Calendar.usual(settings.period or ("month" if precision == "day" else precision))
    if not main.is_log and settings.period is None and calendar.period == "day":
        _require_true_days(main)
    if hours:
        lengths.append((hours, period_of(hours.dates, hours.sites)))
    for records, own in lengths:
        if YEARS[own] > YEARS[calendar.period]:
            longer, place = Remedy("Yes", "data", {"period": own}), records.sheet.source
            raise Question(
                notice(
                    "period_too_short", place, remedies=[longer], own=own, period=calendar.period
                )
            )
    return calendar


def _require_true_days(records: Records) -> None:
    """A spreadsheet in another locale turns the first of each month into 1 to 12 January."""
    days, sheet, column = records.dates.days, records.sheet, records.time_column
    assert column is not None
    right = Remedy("The dates are right", "data", {"period": "day"})
    if "month" in words(sheet.headers[column]):
        raise Question(notice("months_days_apart", sheet.place(0, column), remedies=[right]))
    if (days - days.astype("datetime64[Y]")).astype(np.int64).max() < 12:
        sheet.notice("dates_as_if_swapped", remedies=[right])


def _shared_sites(
    main: Records, hours: Records | None
) -> tuple[Records, Records | None, tuple[str, ...], bool]:
    """Also says whether the hours of several sites have to be added up."""
    if hours is None:
        return main, None, main.site_names, False
    if any(main.site_names) and any(hours.site_names):
        names = {label_key(name): name for name in (*main.site_names, *hours.site_names)}
        return main, hours, in_order(names.values()), False
    named, other = (main, hours) if any(main.site_names) else (hours, main)
    if len(named.site_names) > 1:
        named.sheet.notice("sites_added_up", other=other.sheet.source)
    summed = len(hours.site_names) > 1
    main, hours = (
        replace(r, site_names=("",), sites=np.zeros_like(r.sites)) for r in (main, hours)
    )
    return main, hours, ("",), summed


def _cells(panel: Panel, records: Records, periods: Integers) -> Integers:
    """Each row's position in a flattened column."""
    number = {label_key(name): at for at, name in enumerate(panel.sites)}
    sites = np.array([number[label_key(name)] for name in records.site_names])[records.sites]
    cells: Integers = sites * len(panel.axis) + periods
    return cells


def _store(panel: Panel, records: Records, name: str, values: Floats, origin: Integers) -> None:
    if name in panel.columns:
        main, other = panel.origins[name][0], records.sheet.source
        sheet, match = main.sheet, main.matches[name]
        forget = Remedy(other, "data.columns", {name: None})
        remedies = [
            Remedy(sheet.source, "data", {"hours": None}),
            forget if match.settled else sheet.ignoring(other, match.sources),
        ]
        raise Question(
            notice("given_twice", sheet.source, remedies=remedies, other=other, column=name)
        )
    panel.columns[name] = values.reshape(panel.shape)
    panel.origins[name] = records, origin.reshape(panel.shape)


def _first_rows(size: int, cells: Integers, rows: Integers) -> Integers:
    origin = np.full(size, -1)
    origin[cells[rows][::-1]] = rows[::-1]
    return origin


def _count_events(panel: Panel, log: Records, periods: Integers, logged: Booleans) -> None:
    cells, size = _cells(panel, log, periods), int(np.prod(panel.shape))
    first, last = np.flatnonzero(logged.any(axis=0))[[0, -1]].tolist()
    inside = (periods >= first) & (periods <= last)
    panel.event_cells = np.where(inside, cells, -1)
    for name, amounts in log.values.items():
        sums = np.bincount(cells[inside], amounts[inside], size).astype(float).reshape(panel.shape)
        sums[~logged] = np.nan
        origin = _first_rows(size, cells, np.flatnonzero(inside & (amounts != 0)))
        _store(panel, log, name, sums, origin)
    for name, amounts in log.breakdown.items():
        sums = np.bincount(cells[inside], amounts[inside], size).astype(float)
        panel.breakdown[name] = sums.reshape(panel.shape)
    axis = panel.axis
    log.sheet.notice(
        "events_counted", period=axis.period, first=axis.start(first), last=axis.end(last)
    )


def count_causes(panel: Panel, name: str | None) -> dict[str, dict[str, int]]:
    """The cases that a column still holds, by site and then by cause."""
    if panel.event_cells is None or name is None or name not in panel.origins:
        return {}
    log, cells = panel.origins[name][0], panel.event_cells
    if (cause := next((at for at, role in log.roles.items() if role == "cause"), None)) is None:
        return {}
    counted = (cells >= 0) & (log.values[name] > 0) & (panel.columns[name].ravel()[cells] > 0)
    causes: dict[str, Counter[str]] = {}
    for row in np.flatnonzero(counted):
        of_site = causes.setdefault(panel.sites[cells[row] // len(panel.axis)], Counter())
        of_site[text_of(log.sheet.cells[row, cause])] += int(log.values[name][row])
    return {site: dict(sorted(causes[site].items())) for site in panel.sites if site in causes}


def _warn_of_unlogged(
    panel: Panel, has_hours: bool, first: int, last: int, settings: DataSettings
) -> None:
    axis = panel.axis
    if not has_hours:
        if len(panel.sites) > 1:
            panel.sheet.notice("sites_taken_as_open", remedies=[ADD_HOURS])
        return
    if first and not settings.start:
        given = Remedy("Give the first day logged", "data", {"from": axis.start(0)}, example=True)
        panel.sheet.notice(
            "hours_beyond_log", remedies=[given], periods=first, period=axis.period, edge="start"
        )
    if (later := len(axis) - 1 - last) and not settings.end:
        given = Remedy("Give the last day logged", "data", {"to": axis.end(last)}, example=True)
        panel.sheet.notice(
            "hours_beyond_log", remedies=[given], periods=later, period=axis.period, edge="end"
        )


def _place(panel: Panel, records: Records, periods: Integers, summed: bool, finer: bool) -> None:
    """`finer` rows may share a period if their dates differ; `summed` rows may share a date."""
    cells, size = _cells(panel, records, periods), int(np.prod(panel.shape))
    rows = np.flatnonzero(periods >= 0)
    days = np.zeros(len(cells), dtype=np.int64)
    # A numbered week that the new year cuts has a row in each year.
    if isinstance(records.times, Dates) and (finer or records.times.precision == "week"):
        days = records.times.days.astype(np.int64)
    _, firsts, group = np.unique(
        cells[rows] * 10**6 + days[rows] + 10**5, return_index=True, return_inverse=True
    )
    if len(firsts) < len(rows) and not summed:
        again = int(np.argmax(firsts[group] != np.arange(len(rows))))
        raise _repeated(panel, records, int(rows[again]), int(rows[firsts[group[again]]]), periods)
    sharing = np.bincount(cells[rows], minlength=size)
    dates = np.bincount(cells[rows][firsts], minlength=size)
    if sharing.max() > 1:
        records.sheet.notice("rows_added_up", period=panel.axis.period)
    # Four weeks or 28 days are a whole month.
    if finer and (short := (dates > 0) & (dates < 0.7 * dates.max())).any():
        periods_short = panel.moments(short.reshape(panel.shape))
        records.sheet.notice(
            "fewer_rows_than_usual", periods=periods_short, period=panel.axis.period
        )
    origin = _first_rows(size, cells, rows)

    def added(values: Floats) -> Floats:
        sums = np.bincount(cells[rows], values[rows], size)
        return np.where(sharing > 0, sums, np.nan).reshape(panel.shape)

    panel.breakdown |= {name: added(values) for name, values in records.breakdown.items()}
    for name, values in records.values.items():
        column, sources = records.matches[name].column, records.matches[name].sources
        panel.parts[name] = {at: added(records.parts[at]) for at in sources if at in records.parts}
        if column.kind == "rate" and sharing.max() > 1:
            if column.rate_of not in records.values:
                raise InputError(
                    f"{records.sheet.source}: the rates of several rows cannot be added up; "
                    "give the counts",
                    Remedy("Add no rows up", "data", {"period": None, "repeats": None}),
                )
            continue
        # Crews add up within a date, and average over dates.
        divisor = {"workers": dates, "value": sharing}.get(column.kind, 1)
        _store(panel, records, name, added(values).ravel() / divisor, origin)


def _repeated(
    panel: Panel, records: Records, row: int, earlier: int, periods: Integers
) -> InputError:
    """Asks what two rows of one site and period are."""
    sheet, period, matches = records.sheet, panel.axis.period, records.matches
    place, label = sheet.place(row, records.time_column), panel.axis.labels()[periods[row]]
    if any(match.running for match in matches.values()):
        return InputError(
            f"{place}: {label} is repeated from {sheet.line(earlier)}; running totals need one "
            "row a site and period"
        )
    kinds, remedies = {match.column.kind for match in matches.values()}, []
    if period and sheet.section == "data" and not kinds & {"hours", "workers", "trials", "value"}:
        log: dict[str, Any] = {
            "events": {name: {"sum": sheet.titles(each.sources)} for name, each in matches.items()}
        }
        if named := {name: list[str]() for name, each in matches.items() if each.settled}:
            log["columns"] = named
        remedies.append(Remedy("Each row is one event: total them by period", "data", log))
    merge = "Average them" if kinds == {"value"} else "Add them up"
    if isinstance(records.times, Dates) and records.times.days[row] != records.times.days[earlier]:
        remedies.append(Remedy(f"{merge} by the {period}", "data", {"period": period}))
    else:
        remedies.append(Remedy(merge, sheet.section, {"repeats": "sum"}))
    differ = (at for at, cell in enumerate(sheet.cells[row]) if cell != sheet.cells[earlier, at])
    names = [at for at in differ if at != records.time_column and not holds_amounts(sheet, at)]
    for at in names:
        # A column with few values parts the rows into series, of which one may be wanted.
        header, labels = sheet.title(at), sheet.labels(at)
        if len(labels) <= _MOST_SERIES:
            only = f'Keep only those whose "{header}" is'
            remedies += [
                Remedy(f'{only} "{t}"', sheet.section, {"where": {header: t}}) for t in labels
            ]
    if not (site := records.site_names[records.sites[row]]):
        remedies += [sheet.taking("site", [at], "Take the sites from") for at in names]
    return Question(
        notice(
            "period_repeated",
            place,
            remedies=remedies,
            period=period,
            label=label,
            site=site,
            earlier=sheet.line(earlier),
        )
    )


def _numbered_panel(main: Records, hours: Records | None, settings: DataSettings) -> Panel:
    assert not isinstance(main.times, Dates)
    given = {"hours": hours, "period": settings.period, "from": settings.start, "to": settings.end}
    if needing := [key for key, value in given.items() if value]:
        raise InputError(
            f"{main.sheet.source} has no dates, so it takes no period, days or separate hours",
            Remedy("Forget those choices", "data", dict.fromkeys(needing)),
        )
    positions, periods = np.unique(main.times, return_inverse=True)
    require_size(main.sheet.source, len(main.site_names), len(positions))
    panel = Panel(main.sheet, main.site_names, Axis(tuple(positions.tolist())))
    _place(panel, main, periods, settings.repeats == "sum", finer=False)
    return panel


def trimmed(panel: Panel, order: Sequence[str], emptied: Sequence[int]) -> Panel:
    """Without the columns, sites and outer periods that hold nothing. `emptied` sites go unsaid."""
    known = {name: np.isfinite(panel.columns[name]) for name in order if name in panel.columns}
    names = [name for name, cells in known.items() if cells.any()]
    held = np.any(list(known.values()), axis=0)
    sites, periods = held.any(axis=1), np.flatnonzero(held.any(axis=0))
    if bare := [panel.sites[at] for at in np.flatnonzero(~sites) if at not in emptied]:
        panel.sheet.notice("empty_sites_left_out", sites=bare)
    if panel.axis.period is None:
        axis = Axis(tuple(panel.axis.positions[at] for at in periods))
    else:
        periods = np.arange(periods[0], periods[-1] + 1)
        axis = Axis.dated(panel.axis.start(int(periods[0])), panel.axis.period, len(periods))
    kept = np.ix_(sites, periods)
    return replace(
        panel,
        sites=tuple(name for name, has in zip(panel.sites, sites, strict=True) if has),
        axis=axis,
        columns={name: panel.columns[name][kept] for name in names},
        breakdown={name: values[kept] for name, values in panel.breakdown.items()},
        origins={
            name: (records, rows[kept])
            for name, (records, rows) in panel.origins.items()
            if name in names
        },
    )
