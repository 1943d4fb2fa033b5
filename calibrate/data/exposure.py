"""Gives each count its exposure, and tells periods that were worked from those idle or to come."""

from datetime import date
from typing import Any

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.facets import vocabulary_of
from calibrate.data.panel import ADD_HOURS, Panel, first_of
from calibrate.data.records import Records
from calibrate.data.sheet import day_words
from calibrate.data.totals import Match, people_of
from calibrate.model.layout import Column, Layout
from calibrate.model.table import YEARS

# A row that stands for a day is a working day.
_WORKING_DAYS = 250
# A run of zeros is in doubt if the site's other periods would have filled it with this many.
_CASES_DUE = 7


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


def warn_of_outer_zeros(panel: Panel, layout: Layout, end: date | None) -> None:
    """A plan that was filled with zeros looks like a safe spell once its months have passed.

    With no hours, so does the time before a site opened or after it closed.
    """
    name, columns = layout.name_of("hours"), observed(panel, layout)
    counts = [panel.columns[each.name] for each in columns if each.kind == "count"]
    hours = panel.columns.get(name)
    if not (name and counts and panel.axis.period) or (end and hours is not None):
        return
    total, known = np.nansum(counts, axis=0), np.isfinite(counts).any(axis=0)
    outer = after_last(total > 0) & known
    if hours is None:
        exposed = any(each.kind == "rate" or each.per in panel.columns for each in columns)
        if exposed or panel.event_cells is not None:
            return
        hours = np.ones(panel.shape)
        outer |= (np.cumsum(total, axis=1) == 0) & known
    inner_hours = np.nansum(hours * (known & ~outer), axis=1)
    due = total.sum(axis=1) * np.nansum(hours * outer, axis=1) / np.maximum(inner_hours, 1e-9)
    # Among many sites some long run is bound to come by chance.
    if (doubtful := due > _CASES_DUE + np.log(len(due))).any():
        last = panel.axis.end(int(np.flatnonzero(total[np.argmax(doubtful)])[-1]))
        ending = Remedy(f"The records end on {day_words(last)}", "data", {"to": last})
        outer &= doubtful[:, None]
        panel.sheet.notice(
            "outer_zeros",
            remedies=[ending] if name in panel.columns else [ADD_HOURS],
            count=outer.sum(),
            period=panel.axis.period,
            periods=panel.moments(outer),
            due=due[doubtful].sum(),
        )


def idle_periods(
    panel: Panel, layout: Layout, end: date | None, today: date
) -> dict[str, tuple[date, ...]]:
    """By site, the first days of the periods after its last count that have 0 hours."""
    axis, hours = panel.axis, panel.columns.get(layout.name_of("hours"))
    if panel.idle is None or hours is None or axis.period is None:
        return {}
    recorded = _any(panel, layout, np.isfinite)
    idle = panel.idle & after_last(recorded)
    over = np.floor(axis.position_of(min(end or today, today)))
    to_come = (np.arange(len(axis)) >= over) & after_last(np.atleast_2d(recorded.any(axis=0)))
    # Zeros alone, in periods still to come, are a sheet's unfilled rows and not a plan.
    if not (to_come & (hours > 0)).any():
        idle &= ~to_come
    return {
        site: tuple(axis.start(int(period)) for period in np.flatnonzero(row))
        for site, row, worked in zip(panel.sites, idle, hours > 0, strict=True)
        if row.any() and worked.any()
    }


def require_same_people(main: Records, worked: Records, layout: Layout) -> None:
    """Asks if the hours may be of other people than the cases, unless the study chose both."""
    exposure = worked.matches.get(layout.name_of("hours"))
    counts = main.matches.get(layout.cases or "")
    if not (exposure and counts):
        return
    if (exposure.settled and counts.settled) or exposure.people == counts.people:
        return
    if not (
        (exposure.people and counts.people)
        or (len(counts.people) == 1 and not counts.settled)
        or (counts.implied and not exposure.total)
        or (exposure.implied and not counts.total)
    ):
        return
    sheet, same = main.sheet, dict[str, Any]()
    hours, cases = (worked.sheet, exposure), (sheet, counts)
    for own, match in (hours, cases):
        if match.sources and not match.own_rows:
            table = same if own.section == "data" else same.setdefault("hours", {})
            table.setdefault("columns", {})[match.column.name] = own.titles(match.sources)
    remedies = [Remedy("Yes, they are the same people's", "data", same)]
    for (own, wide), narrow in ((hours, counts), (cases, exposure)):
        whose = {at: people_of([vocabulary_of(layout)(own.headers[at])]) for at in wide.sources}
        if narrow.people and (shared := [at for at in whose if whose[at] == narrow.people]):
            remedies.append(own.taking(wide.column.name, shared, "No, use only"))
    if counts.own_rows and exposure.people == {"own"}:
        column, labels = counts.own_rows
        kept = {"where": {sheet.title(column): list(labels)}}
        remedies.append(Remedy("No, keep only the employees' cases", "data", kept))
    whose_hours, whose_cases = _whose(exposure), _whose(counts)
    raise Question(
        notice(
            "other_people", sheet.source, remedies=remedies, hours=whose_hours, cases=whose_cases
        )
    )


def _whose(match: Match) -> list[str]:
    groups = {"own": "employees", "hired": "contractors"}
    return [groups[each] for each in groups if each in match.people]
