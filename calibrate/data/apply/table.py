"""The steps from a file and its plan to the tidy table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, Remedy
from calibrate.data.apply import exposure, further_columns, harm
from calibrate.data.apply.logs import log_definition
from calibrate.data.apply.panel import Panel, after_last, both_records, placed
from calibrate.data.apply.rate_column import base_of, rate_name, settle_rate
from calibrate.data.apply.running_totals import by_rolling_years, take_rises
from calibrate.data.apply.source import DataFile
from calibrate.data.delays import from_dates
from calibrate.data.facets import definition_of, vocabulary_of
from calibrate.data.hazards import hazards_by_site
from calibrate.data.rates import FULL_TIME_HOURS
from calibrate.data.sheet import Sheet
from calibrate.model.table import Axis, Completeness, Table
from calibrate.settings.data import DataSettings

ADD_HOURS = Remedy("Add a file of hours", "data.hours", {"file": "hours.csv"}, example=True)
_CURRENCY = re.compile(
    r"(?:\b(?:US|AU?|CA?|NZ|HK|S))?\$|[£€¥₹]|"
    r"(?<![a-z])(?:USD|GBP|EUR|AUD|CAD|NZD|CHF|SEK|NOK|DKK|PLN|ZAR|INR|SGD|AED)(?![a-z])",
    re.IGNORECASE,
)


def added_up(file: DataFile, plan: DataSettings) -> Panel:
    """Each period's own amounts, as the sums of their terms."""
    panel = placed(file, plan)
    if panel.axis.period:
        take_rises(panel, plan.running)
    if plan.rolling:
        by_rolling_years(panel, plan.rolling)
    panel.columns = {name: np.sum([*terms.values()], 0) for name, terms in panel.terms.items()}
    panel.hours_per_worker_year = plan.hours_per_worker_year or FULL_TIME_HOURS
    exposure.derive_hours(panel)
    harm.settle_serious(panel)
    return panel


def recorded(file: DataFile, plan: DataSettings, today: date) -> Panel:
    """With the counts that a rate implies, and without what is no record."""
    panel = added_up(file, plan)
    base = base_of(plan, panel.sheet.source)
    settle_rate(panel, base, plan.running)
    if base.unit == "workers" and not plan.hours_per_worker_year:
        # A rate per worker then stands for the hours that these workers really put in.
        panel.hours_per_worker_year = exposure.own_hours_per_worker_year(panel) or FULL_TIME_HOURS
    if panel.axis.period:
        exposure.clear_unrecorded(panel, plan, today)
    if plan.gaps == "worked":
        exposure.fill_gaps(panel)
    return panel


def apply(
    file: DataFile, plan: DataSettings, today: date, hazards: Mapping[str, Sequence[str]]
) -> Table:
    """The table that the plan makes of the file. `hazards` is the study's table of that name."""
    panel, layout = recorded(file, plan, today), file.layout
    sheet, no_hours = panel.sheet, np.equal(panel.columns.get(layout.name_of("hours"), np.nan), 0)
    exposure.drop_unexposed(panel)
    if not any(np.isfinite(panel.columns.get(c.name, np.nan)).any() for c in layout.observed):
        headers = [panel.header(c.name) for c in layout.observed if c.name in panel.columns]
        raise InputError(
            f"{sheet.source}: nothing is left to fit, since every value of {', '.join(headers)} is "
            "empty, has no exposure or is not yet due; check the file, and the first and last day "
            "that it is said to cover"
        )
    of_rows, until = harm.add_hazards(panel, plan, hazards), min(plan.end or today, today)
    breakdown = _breakdown(panel, until)
    cases = panel.columns.get(layout.cases or "", np.zeros(panel.shape))
    table = Table(
        source=sheet.source,
        axis=panel.axis,
        columns={c.name: panel.columns[c.name] for c in layout.columns if c.name in panel.columns}
        | panel.replicates
        | further_columns.indicators(panel, plan),
        sites=panel.sites,
        rate_base=base_of(plan, sheet.source).resolved(panel.hours_per_worker_year),
        hours_per_worker_year=panel.hours_per_worker_year,
        definitions=_definitions(panel, plan),
        hazards=hazards_by_site(panel.sites, cases, breakdown),
        idle=exposure.idle_periods(panel, no_hours, until),
        breakdown=breakdown,
        serious=harm.serious_events(panel, plan, of_rows),
        rate_name=rate_name(panel),
        currency=_currency(panel),
        completeness=dict(_completeness(panel, today)),
        trades=further_columns.trades(panel, plan),
    )
    _tell_of_gaps(panel)
    table = _trimmed(table, sheet)
    sheets = [file.sheet(plan, section) for section in plan.sections]
    sheets += [*(each.sheet for each in both_records(file, plan)), sheet]
    return replace(table, notices=tuple(n for each in sheets for n in each.notices))


def _breakdown(panel: Panel, until: date) -> dict[str, Floats]:
    """The classes, days, cost and tallies, of the rows that give the cases or one of these."""
    layout, axis = panel.layout, panel.axis
    names = [
        n for n in layout.kinds if n in panel.columns.keys() - {c.name for c in layout.columns}
    ]
    # Zeros alone, beside a blank total, are those of a row that is not yet filled in.
    has_figure = np.any([np.zeros(panel.shape), *(panel.columns[name] > 0 for name in names)], 0)
    if axis.period:
        has_figure &= np.arange(len(axis)) <= axis.position_of(until)
    has_total, kept = np.isfinite(panel.columns.get(layout.cases or "", np.nan)), {}
    for name in names:
        values = np.where(has_total | has_figure, panel.columns[name], np.nan)
        # Beside a total, a class is left empty where it has no case.
        is_none = has_total & np.isnan(values) & (layout.kinds[name] == "count")
        kept[name] = np.where(is_none, 0, values)
    return {name: values for name, values in kept.items() if np.isfinite(values).any()}


def _completeness(panel: Panel, today: date) -> Iterator[tuple[str, Completeness]]:
    """For each count of a log, most of whose rows have a date of report."""
    for name, values in panel.of_kind("count").items():
        log = panel.origins[name][0] if name in panel.origins else None
        if log is None or not log.is_log or np.isnan(values).all():
            continue
        counted = log.terms[name][name] > 0
        dated = counted & np.isfinite(log.delays)
        latest = int(np.flatnonzero(np.isfinite(values).any(axis=0))[-1])
        if 2 * dated.sum() > counted.sum():
            days = np.array([day.toordinal() for day in log.dates.days[dated].tolist()])
            reported = days + log.delays[dated].astype(np.int64)
            if found := from_dates(days, reported, panel.axis, latest, today):
                yield name, found


def _currency(panel: Panel) -> str:
    """The one that the header or the cells of the costs name. Empty if they name several."""
    texts: list[str] = []
    for name, (records, _) in panel.origins.items():
        if panel.layout.kinds.get(name) == "money":
            for header, cells in zip(records.sheet.headers, records.sheet.cells.T, strict=True):
                if header in panel.titles(name):
                    texts += [header, *(each for each in cells if isinstance(each, str))]
    named = {each.upper() for each in _CURRENCY.findall(" ".join(texts))}
    # Beside a sign, a code says which dollar or pound it is.
    named = set(filter(str.isalpha, named)) or named
    return named.pop() if len(named) == 1 else ""


def _definitions(panel: Panel, plan: DataSettings) -> dict[str, str]:
    """What each series counts, where that is not what the model means by it."""
    layout, definitions = panel.layout, {}
    for column in [c for c in layout.columns if c.name in panel.columns.keys() & panel.origins]:
        records = panel.origins[column.name][0]
        # Cases that were recovered from a rate count what the rate does.
        source = column if column.name in panel.terms else layout.of_kind("rate")[0]
        headers = panel.titles(source.name)
        if records.is_log:
            definition = log_definition(plan, layout, column)
        else:
            definition = definition_of(source, list(map(vocabulary_of(layout), headers)), headers)
        definition = declared(records.sheet, f"{source.name}_definition") or definition
        if definition:
            panel.sheet.notice(
                "other_definition",
                column=column.name,
                definition=definition,
                meaning=column.meaning,
            )
        if definition and column.kind != "hours":
            definitions[column.name] = definition
    return definitions


def declared(sheet: Sheet, header: str) -> str | None:
    """The one text of a column that `check` adds to say what the numbers mean."""
    texts = [text for at in sheet.find(header)[:1] for text in sheet.labels(at) if text]
    if len(texts) > 1:
        remedies = [Remedy(f'Keep "{t}"', sheet.section, {"where": {header: t}}) for t in texts]
        raise InputError(f'{sheet.source}: the rows differ under "{header}"', *remedies)
    return texts[0] if texts else None


def _tell_of_gaps(panel: Panel) -> None:
    layout, series = panel.layout, panel.of_kind(*panel.layout.kinds.values())
    held = np.asarray(np.isfinite(list(series.values())).any(axis=0))
    inside = (np.cumsum(held, axis=1) > 0) & ~after_last(held)
    if panel.axis.period and (gaps := inside & ~held).any():
        panel.sheet.notice("periods_missing", missing=gaps.sum(), periods=panel.moments(gaps))
    needing = (c for c in layout.of_kind("count") if c.name in series and c.per not in series)
    if layout.name_of("hours") and panel.get("hours") is None and any(needing):
        panel.sheet.notice("no_exposure", remedies=[ADD_HOURS])


def _trimmed(table: Table, sheet: Sheet) -> Table:
    """Without the columns, sites and outer periods that hold nothing."""
    held, axis = np.asarray(np.isfinite([*table.columns.values()]).any(axis=0)), table.axis
    sites = np.asarray(held.any(axis=1))
    periods = np.flatnonzero(np.any([held, *map(np.isfinite, table.breakdown.values())], (0, 1)))
    if bare := [table.sites[at] for at in np.flatnonzero(~sites)]:
        sheet.notice("empty_sites_left_out", sites=bare)
    if axis.period is None:
        axis = Axis(tuple(axis.positions[at] for at in periods))
    else:
        periods = np.arange(periods[0], periods[-1] + 1)
        axis = Axis.dated(axis.start(int(periods[0])), axis.period, len(periods))
    labels, kept = axis.labels(), np.ix_(np.flatnonzero(sites), periods)
    extent = {"periods": len(labels), "first": labels[0], "last": labels[-1]}
    sheet.notice("extent_read", period=axis.period, sites=sites.sum(), **extent)
    return replace(
        table,
        sites=tuple(name for name, has in zip(table.sites, sites, strict=True) if has),
        axis=axis,
        columns={name: each[kept] for name, each in table.columns.items() if table.has(name)},
        breakdown={name: values[kept] for name, values in table.breakdown.items()},
    )
