"""Gives each count its exposure, and empties the periods that were idle or are still to come."""

from datetime import date

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError, Remedy
from calibrate.data.apply.panel import Panel, after_last, first_of
from calibrate.model.layout import GRAVE, Column
from calibrate.model.names import label_key
from calibrate.model.table import YEARS
from calibrate.settings.data import DataSettings

# A row that stands for a day is a working day.
_WORKING_DAYS = 250


def period_years(panel: Panel) -> float:
    period = panel.axis.period
    return 1 / _WORKING_DAYS if period == "day" else YEARS[period or "year"]


def any_observed(panel: Panel, holds: np.ufunc) -> Booleans:
    """The cells in which some count or rate is known, or with `np.sign` is above 0."""
    cells = np.zeros(panel.shape, dtype=bool)
    for values in panel.of_kind("count", "rate").values():
        cells |= holds(values) > 0
    return cells


def inside_record(panel: Panel) -> Booleans:
    """Each site's periods from its first count to its last."""
    recorded = any_observed(panel, np.isfinite)
    return np.asarray((np.cumsum(recorded, axis=1) > 0) & ~after_last(recorded))


def own_hours_per_worker_year(panel: Panel) -> float | None:
    hours, workers = panel.get("hours"), panel.get("workers")
    if hours is None or workers is None or not (both := (hours > 0) & (workers > 0)).any():
        return None
    return round(float(hours[both].sum() / workers[both].sum()) / period_years(panel), 6)


def derive_hours(panel: Panel) -> None:
    """From the workers, wherever the file has no hours."""
    name, hours, workers = panel.layout.name_of("hours"), panel.get("hours"), panel.get("workers")
    if not name or workers is None:
        return
    yearly = own_hours_per_worker_year(panel) or panel.hours_per_worker_year
    estimate, crew = workers * yearly * period_years(panel), panel.layout.name_of("workers")
    if hours is None or np.isnan(hours).all():
        panel.columns[name] = estimate
        panel.origins.pop(name, None)
        keys = {"hours_per_worker_year": yearly}
        other = Remedy("Set a worker's hours a year", "data", keys, example=True)
        titles = panel.titles(crew)
        panel.sheet.notice("hours_from_workers", remedies=[other], workers=titles, yearly=yearly)
    elif (gaps := np.isnan(hours) & (workers > 0)).any():
        hours[gaps] = estimate[gaps]
        periods, titles = panel.moments(gaps), panel.titles(crew)
        panel.sheet.notice("hours_estimated", periods=periods, workers=titles, yearly=yearly)


def fill_gaps(panel: Panel) -> None:
    """Periods inside the record with no hours take those of their neighbours, and no cases."""
    inside, hours = inside_record(panel), panel.get("hours")
    gaps = inside & (~any_observed(panel, np.isfinite) if hours is None else np.isnan(hours))
    for values in panel.of_kind("count").values():
        values[gaps & np.isnan(values)] = 0
    for row, missing in zip(() if hours is None else hours, gaps, strict=False):
        if len(worked := np.flatnonzero(row > 0)):
            row[missing] = np.interp(np.flatnonzero(missing), worked, row[worked])
    if gaps.any():
        panel.sheet.notice("gaps_filled", periods=panel.moments(gaps))


def denominator(panel: Panel, column: Column) -> tuple[str, Floats] | None:
    """What a column's values are counted in, under the name that the file knows."""
    if column.out_of:
        if column.out_of not in panel.columns:
            raise InputError(
                f"{panel.sheet.source}: {panel.header(column.name)} needs the number that it is "
                "out of; add a column of those",
                Remedy("Name its column", "data.columns", {column.out_of: "…"}, example=True),
            )
        return column.out_of, panel.columns[column.out_of]
    hours, own = panel.get("hours"), panel.columns.get(column.per or "")
    if hours is None:
        return None if own is None else (column.per or "", own)
    name, crew = panel.layout.name_of("hours"), panel.layout.name_of("workers")
    name = crew if name not in panel.origins and crew in panel.origins else name
    return name, hours if own is None else np.fmax(own, hours)


def drop_unexposed(panel: Panel) -> None:
    """Refuses cases that have no exposure, and empties the zeros that have none."""
    dropped, hours = np.zeros(panel.shape, dtype=bool), panel.get("hours")
    if hours is not None:
        # Word of a death or a serious case must not wait for the timesheets.
        grave = np.any([dropped, *(panel.columns[n] > 0 for n in GRAVE if n in panel.columns)], 0)
        if cleared := _clear(panel, grave & np.isnan(hours)):
            panel.sheet.notice("serious_without_hours", periods=cleared)
    for column in panel.layout.of_kind("count", "rate"):
        if column.name in panel.columns and (found := denominator(panel, column)):
            values = panel.columns[column.name]
            if column.kind == "count":
                _require_exposed(panel, column, *found)
            bare = ~(found[1] > 0) & (values == 0)
            values[bare] = np.nan
            dropped |= bare
    if hours is not None and (workers := panel.get("workers")) is not None:
        workers[hours == 0] = np.nan
    for amounts in panel.of_kind("hours", "workers", "trials").values():
        amounts[amounts == 0] = np.nan
    dropped &= np.any([rows >= 0 for _, rows in panel.origins.values()], axis=0)
    if dropped.any():
        panel.sheet.notice("unexposed_zeros_left_out", periods=panel.moments(dropped))


def _require_exposed(panel: Panel, column: Column, name: str, exposure: Floats) -> None:
    values = panel.columns[column.name]
    if (bare := (values > 0) & ~(exposure > 0)).any():
        cell, (records, rows) = first_of(bare), panel.origins.get(name, panel.origins[column.name])
        elsewhere = records is not panel.origins[column.name][0]
        where = f" in {records.sheet.source}" if elsewhere else ""
        other = "narrow the days that are covered" if elsewhere else "remove the count"
        state = "0" if exposure[cell] == 0 else "empty" if rows[cell] >= 0 else "not given"
        raise InputError(
            f"{panel.place(column.name, *cell)}: {values[cell]:g} for {panel.moment(*cell)}, but "
            f"{panel.header(name)}{where} is {state}; fill in the {name}, or {other}"
        )
    if column.out_of and (over := values > exposure).any():
        cell = first_of(over)
        raise InputError(
            f"{panel.place(column.name, *cell)}: {values[cell]:g} is more than the "
            f"{exposure[cell]:g} under {panel.header(name)}; it must count some of those"
        )


def _clear(panel: Panel, cells: Booleans) -> str:
    """Empties what was observed in the cells, and names those in which there was something."""
    held = np.zeros(panel.shape, dtype=bool)
    for column in panel.layout.observed:
        if (values := panel.columns.get(column.name)) is not None:
            held |= cells & np.isfinite(values)
            values[cells] = np.nan
    return panel.moments(held) if held.any() else ""


def clear_unrecorded(panel: Panel, plan: DataSettings, today: date) -> None:
    """Empties the counts after the plan's last day, and the zeros that are no record."""
    axis, cases = panel.axis, any_observed(panel, np.sign)
    periods = np.broadcast_to(np.arange(len(axis)), panel.shape)
    opens, closes = ({label_key(s): d for s, d in e.items()} for e in (plan.opens, plan.closes))
    outside = np.zeros(panel.shape, dtype=bool)
    for at, site in enumerate(map(label_key, panel.sites)):
        if site in opens:
            outside[at] |= periods[at] < np.floor(axis.position_of(opens[site]))
        if site in closes:
            outside[at] |= periods[at] > axis.position_of(closes[site])
    if plan.plan_from:
        outside |= after_last(cases) & (periods >= axis.position_of(plan.plan_from))
    if cleared := _clear(panel, outside & ~cases):
        panel.sheet.notice("zeros_unrecorded", periods=cleared)
    if plan.end:
        last = axis.position_of(plan.end)
        # The first day of a period names the period; a later one leaves it unfinished.
        is_whole = last.is_integer() or axis.end(int(np.floor(last))) == plan.end
        if cleared := _clear(panel, periods >= np.floor(last) + is_whole):
            panel.sheet.notice("later_values_left_out", end=plan.end, periods=cleared)
        return
    now = np.floor(axis.position_of(today))
    # Cases after today mark a scenario or a simulation, whose zeros are as real as the rest.
    if (cases & (periods > now)).any():
        return
    under_way = (cases & (periods == now)).any(axis=1, keepdims=True)
    if cleared := _clear(panel, (periods >= now + under_way) & any_observed(panel, np.isfinite)):
        keep = Remedy("Keep them", "data", {"to": axis.end(len(axis) - 1)}, example=True)
        panel.sheet.notice("future_zeros_left_out", remedies=[keep], periods=cleared)
    if under_way.any():
        cut = Remedy(f"Leave that {axis.period} out", "data", {"to": axis.end(int(now) - 1)})
        label = axis.labels()[int(now)]
        panel.sheet.notice("period_not_over", remedies=[cut], period=axis.period, label=label)


def idle_periods(panel: Panel, no_hours: Booleans, until: date) -> dict[str, tuple[date, ...]]:
    """By site, the first days of the periods after its last count that have 0 hours."""
    axis, hours, recorded = panel.axis, panel.get("hours"), any_observed(panel, np.isfinite)
    if hours is None or axis.period is None:
        return {}
    idle, over = no_hours & after_last(recorded), np.floor(axis.position_of(until))
    to_come = (np.arange(len(axis)) >= over) & after_last(np.atleast_2d(recorded.any(axis=0)))
    # Zeros alone, in periods still to come, are a sheet's unfilled rows and not a plan.
    if not (to_come & (hours > 0)).any():
        idle &= ~to_come
    return {
        site: tuple(axis.start(int(period)) for period in np.flatnonzero(row))
        for site, row, worked in zip(panel.sites, idle, hours > 0, strict=True)
        if row.any() and worked.any()
    }
