"""Gives each count its exposure, and tells periods that were worked from those idle or to come."""

from datetime import date

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError, Remedy
from calibrate.data.panel import Panel, first_of
from calibrate.data.sheet import day_words
from calibrate.model.layout import Column, Layout
from calibrate.model.table import YEARS

# A row that stands for a day is a working day.
_WORKING_DAYS = 250
# A run of zeros at the end is in doubt if the earlier rate would have filled it with this many.
_CASES_DUE = 7
# A run of zeros is in doubt if the site's other periods would have filled it with this many.
_DUE = 10


def period_years(panel: Panel) -> float:
    period = panel.axis.period
    return 1 / _WORKING_DAYS if period == "day" else YEARS[period or "year"]


def observed(panel: Panel, layout: Layout) -> list[Column]:
    """The counts and rates at hand."""
    return [column for column in layout.of_kind("count", "rate") if column.name in panel.columns]


def own_hours_per_worker_year(panel: Panel, layout: Layout) -> float | None:
    hours, workers = (panel.columns.get(layout.name_of(kind)) for kind in ("hours", "workers"))
    if hours is None or workers is None or not (both := (hours > 0) & (workers > 0)).any():
        return None
    return round(float(hours[both].sum() / workers[both].sum()) / period_years(panel), 6)


def derive_hours(panel: Panel, layout: Layout) -> None:
    hours_per_worker_year = panel.hours_per_worker_year
    name, crew = layout.name_of("hours"), layout.name_of("workers")
    if not name or crew not in panel.columns:
        return
    workers, hours = panel.columns[crew], panel.columns.get(name)
    if hours is None or np.isnan(hours).all():
        panel.columns[name] = workers * hours_per_worker_year * period_years(panel)
        panel.origins.pop(name, None)
        yearly_hours = {"hours_per_worker_year": hours_per_worker_year}
        panel.sheet.notice(
            "hours_from_workers",
            remedies=[Remedy("Set a worker's hours a year", "data", yearly_hours, example=True)],
            workers=panel.titles(crew),
            yearly=hours_per_worker_year,
        )
    elif (gaps := np.isnan(hours) & (workers > 0)).any():
        yearly = own_hours_per_worker_year(panel, layout) or hours_per_worker_year
        hours[gaps] = workers[gaps] * yearly * period_years(panel)
        panel.sheet.notice(
            "hours_estimated",
            hours=panel.titles(name),
            periods=panel.moments(gaps),
            workers=panel.titles(crew),
            yearly=yearly,
        )


def _denominator(panel: Panel, layout: Layout, column: Column) -> tuple[str, Floats] | None:
    """What a column's values are counted in, under the name that the file knows."""
    if column.out_of:
        if column.out_of not in panel.columns:
            raise InputError(
                f"{panel.sheet.source}: {panel.header(column.name)} needs the number that it is "
                "out of; add a column of those",
                Remedy("Name its column", "data.columns", {column.out_of: "…"}, example=True),
            )
        return column.out_of, panel.columns[column.out_of]
    hours = layout.name_of("hours")
    own = panel.columns.get(column.per or "")
    if hours not in panel.columns:
        return None if own is None else (column.per or "", own)
    crew = layout.name_of("workers")
    name = crew if hours not in panel.origins and crew in panel.origins else hours
    return name, panel.columns[hours] if own is None else np.fmax(own, panel.columns[hours])


def drop_unexposed(panel: Panel, layout: Layout) -> None:
    """Refuses cases that have no exposure, and empties the zeros that have none."""
    dropped, unknown = np.zeros(panel.shape, dtype=bool), np.zeros(panel.shape, dtype=bool)
    for column in observed(panel, layout):
        if (found := _denominator(panel, layout, column)) is None:
            continue
        (name, exposure), values = found, panel.columns[column.name]
        bare = ~(exposure > 0)
        if column.kind == "count":
            _require_exposed(panel, column, name, exposure)
        dropped |= bare & (values == 0)
        unknown |= np.isnan(exposure) & (values == 0) & (panel.origins[column.name][1] >= 0)
        values[bare & (values == 0)] = np.nan
    hours = panel.columns.get(layout.name_of("hours"))
    panel.idle = idle = np.zeros(panel.shape, dtype=bool) if hours is None else hours == 0
    for column in layout.of_kind("hours", "workers", "trials"):
        if (amounts := panel.columns.get(column.name)) is not None:
            amounts[(amounts == 0) | (idle & (column.kind == "workers"))] = np.nan
    listed = np.any([rows >= 0 for _, rows in panel.origins.values()], axis=0)
    if (dropped := dropped & listed).any():
        panel.sheet.notice("unexposed_zeros_left_out", periods=panel.moments(dropped))
    if (unknown := unknown & ~after_last(_any(panel, layout, np.isfinite))).any():
        panel.sheet.notice("exposure_missing", periods=panel.moments(unknown))


def _require_exposed(panel: Panel, column: Column, name: str, exposure: Floats) -> None:
    values = panel.columns[column.name]
    if (bare := (values > 0) & ~(exposure > 0)).any():
        cell = first_of(bare)
        records, rows = panel.origins[name]
        elsewhere = records is not panel.origins[column.name][0]
        where = f" in {records.sheet.source}" if elsewhere else ""
        other = "narrow the days that are covered" if elsewhere else "remove the count"
        state = "empty" if rows[cell] >= 0 else "not given"
        if exposure[cell] == 0:
            state = "0"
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


def _any(panel: Panel, layout: Layout, holds: np.ufunc) -> Booleans:
    cells = np.zeros(panel.shape, dtype=bool)
    for column in observed(panel, layout):
        cells |= holds(panel.columns[column.name]) > 0
    return cells


def after_last(cells: Booleans) -> Booleans:
    """The periods of each site that follow its last marked one."""
    return ~np.logical_or.accumulate(cells[:, ::-1], axis=1)[:, ::-1]


def _clear(panel: Panel, layout: Layout, cells: Booleans) -> Booleans:
    """Empties what was observed in the cells, and says where there was something."""
    held = np.zeros(panel.shape, dtype=bool)
    for column in layout.observed:
        if (values := panel.columns.get(column.name)) is not None:
            held |= cells & np.isfinite(values)
            values[cells] = np.nan
    return held


def clear_future(panel: Panel, layout: Layout, end: date | None, today: date) -> None:
    """Empties the counts after `end`, or else the zeros of periods that are not over."""
    axis = panel.axis
    if axis.period is None:
        return
    periods = np.broadcast_to(np.arange(len(axis)), panel.shape)
    if end is not None:
        last = axis.position_of(end)
        # The first day of a period names the period; a later one leaves it unfinished.
        covered = last.is_integer() or axis.end(int(np.floor(last))) == end
        kept = np.floor(last) if covered else np.floor(last) - 1
        if (held := _clear(panel, layout, periods > kept)).any():
            panel.sheet.notice("later_values_left_out", end=end, periods=panel.moments(held))
        return
    now, cases = np.floor(axis.position_of(today)), _any(panel, layout, np.sign)
    # Cases after today mark a scenario or a simulation, whose zeros are as real as the rest.
    if (cases & (periods > now)).any():
        return
    under_way = (cases & (periods == now)).any(axis=1, keepdims=True)
    zeros = (periods >= now + under_way) & _any(panel, layout, np.isfinite)
    if _clear(panel, layout, zeros).any():
        last_day = {"to": axis.end(len(axis) - 1)}
        panel.sheet.notice(
            "future_zeros_left_out",
            remedies=[Remedy("Keep them by giving the last day", "data", last_day, example=True)],
            period=axis.period,
            periods=panel.moments(zeros),
        )
    if under_way.any():
        panel.sheet.notice(
            "period_not_over",
            remedies=[
                Remedy(f"Leave that {axis.period} out", "data", {"to": axis.end(int(now) - 1)})
            ],
            period=axis.period,
            label=axis.labels()[int(now)],
        )


def warn_of_final_zeros(panel: Panel, layout: Layout) -> None:
    """A plan that was filled with zeros looks like a safe spell once its months have passed."""
    counts = [panel.columns[each.name] for each in observed(panel, layout) if each.kind == "count"]
    hours = panel.columns.get(layout.name_of("hours"))
    if not counts or hours is None or panel.axis.period is None:
        return
    total, known = np.nansum(counts, axis=0), np.isfinite(counts).any(axis=0)
    final = after_last(total > 0) & known
    before = np.nansum(hours * (known & ~final), axis=1)
    due = total.sum(axis=1) * np.nansum(hours * final, axis=1) / np.maximum(before, 1e-9)
    # Among many sites some long run is bound to come by chance.
    if (doubtful := due > _CASES_DUE + np.log(len(due))).any():
        site = int(np.argmax(doubtful))
        start = int(np.argmax(final[site]))
        end = panel.axis.end(start - 1)
        panel.sheet.notice(
            "final_zeros",
            remedies=[Remedy(f"The records end on {day_words(end)}", "data", {"to": end})],
            periods=final[site].sum(),
            period=panel.axis.period,
            first=panel.moment(site, start),
            due=due[site],
        )


def idle_periods(
    panel: Panel, layout: Layout, end: date | None, today: date
) -> dict[str, tuple[date, ...]]:
    """By site, the first days of the periods after its last count that have 0 hours."""
    axis, hours = panel.axis, panel.columns.get(layout.name_of("hours"))
    if panel.idle is None or hours is None or axis.period is None:
        return {}
    held = [np.isfinite(panel.columns[each.name]) for each in observed(panel, layout)]
    recorded = np.any(held, axis=0)
    idle = panel.idle & after_last(recorded)
    over = np.floor(axis.position_of(min(end or today, today)))
    to_come = (np.arange(len(axis)) >= over) & after_last(recorded.any(axis=0, keepdims=True))
    # Zeros alone, in periods still to come, are a sheet's unfilled rows and not a plan.
    if not (to_come & (hours > 0)).any():
        idle &= ~to_come
    return {
        site: tuple(axis.start(int(period)) for period in np.flatnonzero(row))
        for site, row, worked in zip(panel.sites, idle, hours > 0, strict=True)
        if row.any() and worked.any()
    }


def warn_of_outer_zeros(panel: Panel, layout: Layout) -> None:
    """With no hours, a site that had not opened or has closed looks like a safe one."""
    hours, columns = layout.name_of("hours"), observed(panel, layout)
    exposed = any(
        each.kind != "count" or each.out_of or each.per in panel.columns for each in columns
    )
    if not hours or hours in panel.columns or exposed or panel.event_cells is not None:
        return
    counts = [panel.columns[each.name] for each in columns]
    total, known = np.nansum(counts, axis=0), np.isfinite(counts).any(axis=0)
    outer = known & (after_last(total > 0) | (np.cumsum(total, axis=1) == 0))
    usual = total.sum(axis=1) / np.maximum((known & ~outer).sum(axis=1), 1)
    doubtful = outer & (usual * outer.sum(axis=1) > _DUE)[:, None]
    if panel.axis.period and doubtful.any():
        panel.sheet.notice(
            "outer_zeros",
            count=doubtful.sum(),
            period=panel.axis.period,
            periods=panel.moments(doubtful),
        )
