"""Records on one grid of sites and periods, from which each value can be traced to its row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import numpy as np

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.errors import InputError
from calibrate.data.cells.numbers import holds_amounts
from calibrate.data.cells.rates import FULL_TIME_HOURS
from calibrate.data.panels.log_span import logged_periods, while_open, with_span_of_hours
from calibrate.data.questions import Answer, asked, naming
from calibrate.data.rows.periods import Calendar, calendar_of, misdated_row, require_size, stray_row
from calibrate.data.rows.records import Records, as_one_site
from calibrate.data.rows.sites import in_order
from calibrate.data.rows.times import Dates
from calibrate.model.names import counted, label_key, quoted, text_of, words
from calibrate.model.sheet import Sheet
from calibrate.model.table import YEARS, Axis
from calibrate.settings.data import DataSettings

_MOST_SERIES = 4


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

    def header(self, name: str) -> str:
        if name not in self.origins:
            return name
        records = self.origins[name][0]
        return records.sheet.named(records.matches[name].sources, " + ") or name

    def moment(self, site: int, period: int) -> str:
        label = self.axis.labels()[period]
        return f"{label} at {quoted([self.sites[site]])}" if len(self.sites) > 1 else label

    def moments(self, cells: Booleans) -> str:
        found = np.argwhere(cells)
        more = f" and {len(found) - 3:,} more" if len(found) > 3 else ""
        return ", ".join(self.moment(*cell) for cell in found[:3]) + more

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
    numbers = _period_numbers(main, calendar)
    worked = _period_numbers(hours, calendar) if hours else numbers[:0]
    for records in filter(None, (main, hours)):
        _require_near_dates(records, calendar, settings, today)
    if main.is_log and hours and not settings.events:
        days = calendar.start(worked.min()), calendar.start(worked.max() + 1) - timedelta(days=1)
        settings = with_span_of_hours(main, days, settings, today)
    span = logged_periods(main, calendar, settings) if main.is_log else None
    first, last = _edges(main, np.append(span or numbers, worked), calendar, settings, len(sites))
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
        finer = YEARS[_own_calendar(hours).period] < YEARS[calendar.period]
        _place(panel, hours, worked - first, summed, finer)
    if span:
        _warn_of_unlogged(panel, hours is not None, span[0] - first, span[1] - first, settings)
    return panel


def _edges(
    main: Records, periods: Integers, calendar: Calendar, settings: DataSettings, sites: int
) -> tuple[int, int]:
    first, last = int(periods.min()), int(periods.max())
    if settings.start:
        first = max(first, calendar.number_of(settings.start))
    if first > last:
        raise InputError(f"{main.sheet.source} ends before {settings.start}; check from in [data]")
    dates = f" ({calendar.start(first)} to {calendar.start(last)})"
    require_size(main.sheet.source, sites, last - first + 1, dates)
    return first, last


def _require_near_dates(
    records: Records, calendar: Calendar, settings: DataSettings, today: date
) -> None:
    """A slip in a year would stretch the table, and the forecast would start from there."""
    assert isinstance(records.times, Dates) and records.time_column is not None
    if (found := stray_row(records.times, today)) is None:
        if not records.is_log and (slip := misdated_row(records.times)):
            place = records.sheet.line(slip[0])
            records.sheet.warn(f"the rows on either side of {place} put it in {slip[1]}; check it.")
        return
    (row, years), days, yearly = found, records.times.days, calendar.period == "year"
    day = days[row].item()
    # Yearly statistics do lapse for a decade or two, so only a year still to come must be a slip.
    if years < 1.9 or (yearly and (day <= today or years <= 10)):
        records.sheet.warn(
            f"{day.year if yearly else day}, in {records.sheet.line(row)}, is "
            f"{'a year' if years < 1.9 else 'years'} away from the other dates; "
            "correct it if it is a slip."
        )
        return
    if (days < days[row]).sum() < (days > days[row]).sum():
        settled, key, edge = bool(settings.start), "from", calendar.start(calendar.number_of(day))
    else:
        key, edge = "to", calendar.start(calendar.number_of(day) + 1) - timedelta(days=1)
        settled = settings.end is not None and (settings.end >= day or records.is_log)
    if not settled:
        fault = f"is years away from the other dates; correct it, or set {key} = {edge} in [data]"
        raise asked(
            records.sheet.refuse(row, records.time_column, f"{fault} if it is right"),
            "Is this date right?",
            Answer("Yes, it is right", "data", {key: edge}),
        )


def _own_calendar(records: Records) -> Calendar:
    assert isinstance(records.times, Dates)
    return calendar_of(records.times, records.sites, None)


def _shared_calendar(main: Records, hours: Records | None, settings: DataSettings) -> Calendar:
    assert isinstance(main.times, Dates)
    if hours and not isinstance(hours.times, Dates):
        raise InputError(f"{hours.sheet.source} has no dates to join it by; add a column of them")
    if not main.is_log:
        calendar = calendar_of(main.times, main.sites, settings.period)
    elif hours and isinstance(hours.times, Dates):
        calendar = calendar_of(hours.times, hours.sites, settings.period)
    else:
        precision = main.times.precision
        calendar = Calendar.usual(settings.period or ("month" if precision == "day" else precision))
    if not main.is_log and settings.period is None and calendar.period == "day":
        _doubt_days(main)
    lengths = [(main, main.times.precision)]
    lengths += [(hours, _own_calendar(hours).period)] if hours else []
    for records, own in lengths:
        if YEARS[own] > YEARS[calendar.period]:
            raise asked(
                f"{records.sheet.source} goes by the {own}, which cannot be split into "
                f'{calendar.period}s; set period = "{own}" in [data]',
                f"Should everything be counted by the {own}?",
                Answer("Yes", "data", {"period": own}),
            )
    return calendar


def _doubt_days(records: Records) -> None:
    """A spreadsheet in another locale turns the first of each month into 1 to 12 January."""
    assert isinstance(records.times, Dates) and records.time_column is not None
    days, sheet = records.times.days, records.sheet
    swapped = (days - days.astype("datetime64[Y]")).astype(np.int64).max() < 12
    remedy = 'correct the dates, or set period = "day" in [data] if they are right'
    if "month" in words(sheet.headers[records.time_column]):
        raise asked(
            sheet.refuse(0, records.time_column, f"and the rest are days apart; {remedy}"),
            "Is each row one day?",
            Answer("Yes, the dates are right", "data", {"period": "day"}),
        )
    if swapped:
        sheet.warn(f"all dates are 1 to 12 January, as if day and month were swapped; {remedy}.")


def _period_numbers(records: Records, calendar: Calendar) -> Integers:
    assert isinstance(records.times, Dates)
    return calendar.number(records.times.days)


def _shared_sites(
    main: Records, hours: Records | None
) -> tuple[Records, Records | None, tuple[str, ...], bool]:
    """Also says whether the hours of several sites have to be added up."""
    if hours is None:
        return main, None, main.site_names, False
    if any(main.site_names) and any(hours.site_names):
        names = {label_key(name): name for name in (*main.site_names, *hours.site_names)}
        return main, hours, in_order(names.values()), False
    if len(main.site_names) == len(hours.site_names) == 1:
        return as_one_site(main), as_one_site(hours), ("",), False
    named, other = (main, hours) if any(main.site_names) else (hours, main)
    named.sheet.warn(f"its sites are added up, because {other.sheet.source} names none.")
    return as_one_site(main), as_one_site(hours), ("",), named is hours


def _cells(panel: Panel, records: Records, periods: Integers) -> Integers:
    """Each row's position in a flattened column."""
    number = {label_key(name): at for at, name in enumerate(panel.sites)}
    sites = np.array([number[label_key(name)] for name in records.site_names])[records.sites]
    cells: Integers = sites * len(panel.axis) + periods
    return cells


def _store(panel: Panel, records: Records, name: str, values: Floats, origin: Integers) -> None:
    if name in panel.columns:
        first = panel.origins[name][0]
        raise asked(
            f"{panel.sheet.source} and {records.sheet.source} both give {name}; "
            f"set ignore = [{panel.header(name)}] in [data], or remove [data.hours]",
            f"Where should the {name} be taken from?",
            Answer(panel.sheet.source, "data", {"hours": None}),
            Answer(
                records.sheet.source,
                "data",
                {
                    "ignore": first.sheet.titles(first.matches[name].sources),
                    "columns": {name: None},
                },
            ),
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
    log.sheet.note(
        f"events are counted by the {panel.axis.period}, from {panel.axis.start(first)} to "
        f"{panel.axis.end(last)}; a {panel.axis.period} with none counts as 0."
    )


def count_causes(panel: Panel, name: str | None) -> dict[str, dict[str, int]]:
    """The cases that a column still holds, by site and then by cause."""
    if panel.event_cells is None or name is None or name not in panel.origins:
        return {}
    log, cells = panel.origins[name][0], panel.event_cells
    if log.cause_column is None:
        return {}
    counted = (cells >= 0) & (log.values[name] > 0) & (panel.columns[name].ravel()[cells] > 0)
    causes: dict[str, Counter[str]] = {}
    for row in np.flatnonzero(counted):
        of_site = causes.setdefault(panel.sites[cells[row] // len(panel.axis)], Counter())
        of_site[text_of(log.sheet.cells[row, log.cause_column])] += int(log.values[name][row])
    return {site: dict(sorted(causes[site].items())) for site in panel.sites if site in causes}


def _warn_of_unlogged(
    panel: Panel, has_hours: bool, first: int, last: int, settings: DataSettings
) -> None:
    for key, outside, day in (
        ("from", first if not settings.start else 0, panel.axis.start(0)),
        ("to", len(panel.axis) - 1 - last if not settings.end else 0, None),
    ):
        if outside and has_hours:
            side = "before the log's first" if day else "after the log's last"
            panel.sheet.warn(
                f"the hours cover {counted(outside, str(panel.axis.period))} {side} period, whose "
                f"counts are taken as unknown. If they were logged and had no events, the rate is "
                f"overstated; set {key} in [data] to the {'first' if day else 'last'} day logged."
            )
    if len(panel.sites) > 1 and not has_hours:
        panel.sheet.warn(
            "a site is taken to be open unless its rows show otherwise; add [data.hours] to say "
            "when each was."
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
        records.sheet.note(f"rows of the same {panel.axis.period or 'time'} are added up.")
    # Four weeks or 28 days are a whole month.
    if finer and (short := (dates > 0) & (dates < 0.7 * dates.max())).any():
        records.sheet.warn(
            f"there are fewer rows than usual for {panel.moments(short.reshape(panel.shape))}; "
            f"check that each {panel.axis.period} is whole, and not partial."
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
                    "give the counts, or remove period and repeats from [data]"
                )
            continue
        # Crews add up within a date, and average over dates.
        divisor = {"workers": dates, "value": sharing}.get(column.kind, 1)
        _store(panel, records, name, added(values).ravel() / divisor, origin)


def _repeated(
    panel: Panel, records: Records, row: int, earlier: int, periods: Integers
) -> InputError:
    sheet, period = records.sheet, panel.axis.period
    site = records.site_names[records.sites[row]]
    what = f"the {period or 'time'} {panel.axis.labels()[periods[row]]}"
    what += f" at {quoted([site])}" if site else ""
    kinds = {match.column.kind for match in records.matches.values()}
    verb = "average" if kinds == {"value"} else "add"
    remedy = f'remove one, or {verb} them with repeats = "sum" in [{sheet.section}]'
    words = "Average them" if verb == "average" else "Add them up"
    answers = [Answer(words, sheet.section, {"repeats": "sum"})]
    if isinstance(records.times, Dates) and records.times.days[row] != records.times.days[earlier]:
        remedy = f'correct the date, or add the rows up with period = "{period}" in [data]'
        answers = [Answer(f"{words} by the {period}", "data", {"period": period})]
    differ = (at for at, cell in enumerate(sheet.cells[row]) if cell != sheet.cells[earlier, at])
    names = [at for at in differ if at != records.time_column and not holds_amounts(sheet, at)]
    answers += [each for at in names for each in _only_some_rows(sheet, at)]
    if not site:
        setting = sheet.setting("site", names[:1]) if names else 'site = "..."'
        remedy += f"; for several sites set {setting} in [{sheet.section}.columns]"
        answers += [
            naming(f"Take {sheet.named([at])} for the site", sheet.section, site=sheet.titles([at]))
            for at in names
        ]
    if period and sheet.section == "data" and not kinds & {"hours", "workers", "trials", "value"}:
        name, match = next(iter(records.matches.items()))
        events = f"{name} = {{ {sheet.setting('sum', match.sources)} }}"
        remedy = f"if each row is one event, set {events} in [data.events]; otherwise {remedy}"
        log = {
            "events": {n: {"sum": sheet.titles(m.sources)} for n, m in records.matches.items()},
            "columns": dict.fromkeys(records.matches),
        }
        answers.insert(0, Answer("Each row is one event: total them by period", "data", log))
    fault = (
        f"{sheet.place(row, records.time_column)}: {what} is repeated from {sheet.line(earlier)}"
    )
    if any(match.running for match in records.matches.values()):
        return InputError(f"{fault}; running totals need one row a site and period")
    return asked(f"{fault}; {remedy}", "What should be done with rows of the same date?", *answers)


def _only_some_rows(sheet: Sheet, column: int) -> list[Answer]:
    """An answer for each value of a column that parts the rows into a few series."""
    [header], labels = sheet.titles([column]), list(map(text_of, sheet.distinct(column)[1]))
    return [
        Answer(
            f"Keep only those whose {sheet.named([column])} is {quoted([label])}",
            sheet.section,
            {"where": {header: label}},
        )
        for label in (labels if len(labels) <= _MOST_SERIES else ())
    ]


def _numbered_panel(main: Records, hours: Records | None, settings: DataSettings) -> Panel:
    assert not isinstance(main.times, Dates)
    given = {"hours": hours, "period": settings.period, "from": settings.start, "to": settings.end}
    for key in (key for key, value in given.items() if value):
        raise InputError(f"{main.sheet.source} has no dates; remove {key} from [data]")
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
        panel.sheet.warn(
            f"{quoted(bare)} has no data and is left out; a new site needs its planned hours."
        )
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
