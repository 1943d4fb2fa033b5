"""What a review covers: the data up to its date, the year under way, and the changes begun."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Notice
from calibrate.data.hazards import hazards_by_site
from calibrate.forecast.objective import periods_a_year
from calibrate.inference.problem import Problem, build_problem
from calibrate.latent.changes import place_of, programme_of, starts_of
from calibrate.model.table import Table
from calibrate.monitoring import notice
from calibrate.monitoring.history import Earlier
from calibrate.monitoring.late_cases import with_delays
from calibrate.settings.study import Change, ForecastSettings, Intervention
from calibrate.study.exposure import hours_by_site
from calibrate.study.study import Study, with_aim, with_parts, with_window


@dataclass(frozen=True)
class Scope:
    """A study as a review fits it, and what that leaves out."""

    # With the review's data and window. A change that cannot be judged yet is pending.
    study: Study
    # Whether the latest period ended a year.
    closed: bool
    # On the study's window and planned hours, where they are not this year's.
    notices: tuple[Notice, ...]
    # The last day of the year for which the study sets its target. With none, it is for any year.
    target_until: date | None


def scope_of(study: Study, as_of: date | None, earlier: Earlier | None = None) -> Scope:
    """The study as a review fits it. The `earlier` reviews may show that cases come in late."""
    whole, settings = study.table, study.settings
    if whole is None:
        raise InputError(f"{study.origin}: there are no data; give --data FILE, or file in [data]")
    if whole.axis.period is None:
        raise InputError(f"{whole.source}: a review needs dates; add them, or use `calibrate run`")
    table = whole if as_of is None else _until(study, whole, as_of)
    fitted = _periods_recorded(study, table)
    changes = [_begun(study, each, whole, table, fitted) for each in settings.changes]
    offers = [_on_offer(each, whole, table) for each in settings.interventions]
    unopened = set(whole.sites) - set(table.sites)
    trades = {site: each for site, each in settings.trades.items() if site not in unopened}
    update = {"changes": changes, "interventions": offers, "trades": trades}
    settings = settings.model_copy(update=update)
    narrowed = with_parts(study, table=with_delays(table, study.model, earlier), settings=settings)
    narrowed = with_aim(narrowed, default_aim(study))
    forecast, closed, notices = _year(study, table, fitted)
    stop = _own_year(study)[1]
    until = stop and stop - timedelta(days=1)
    if closed and table.axis.period != "year":
        # An incomplete period closes no year. The problem refuses a year with nothing to come.
        with suppress(InputError):
            same_year, _, on_that = _year(study, table, fitted - 1)
            still_open = with_window(narrowed, same_year)
            if build_problem(still_open, with_actions=False).timeline.is_over:
                return Scope(still_open, False, on_that, until)
    return Scope(with_window(narrowed, forecast), closed, notices, until)


def default_aim(study: Study) -> str | None:
    """Harm, for a study of injuries that names no objective."""
    named = study.settings.objective.minimize or study.settings.objective.maximize
    return "harm" if study.model.objective == study.model.injury_rate and not named else None


def year_ahead(problem: Problem, years: int = 1) -> ForecastSettings:
    """The next twelve months, at the pace that the study plans. Other sites follow the file."""
    study, count = problem.study, years * periods_a_year(problem.table.axis)
    hours = None
    if named := hours_by_site(study.settings.forecast.hours, problem.table, study.origin):
        pace = np.nan_to_num(problem.exposures["hours"][:, problem.timeline.window].mean(axis=1))
        hours = {site: count * float(pace[problem.table.sites.index(site)]) for site in named}
    return ForecastSettings(horizon=count, hours=hours, inputs=study.settings.forecast.inputs)


def _recorded(study: Study, table: Table) -> Booleans:
    """[site, period]: where any series has a value."""
    columns = [
        table.columns[each.column] for each in study.model.observe(table, study.options).series
    ]
    return np.asarray(np.isfinite(columns or [*table.columns.values()]).any(axis=0))


def _periods_recorded(study: Study, table: Table) -> int:
    return int(np.flatnonzero(_recorded(study, table).any(axis=0)).max(initial=0)) + 1


def _until(study: Study, table: Table, as_of: date) -> Table:
    """The periods that had ended by that day, at the sites that had begun."""
    # A death or a cost may stand beside a blank total, after the last period that has one.
    figures = [np.nonzero(each > 0)[1].max(initial=0) for each in table.breakdown.values()]
    if as_of >= table.axis.end(int(max([_periods_recorded(study, table) - 1, *figures]))):
        return table
    stop = max(0, int(table.axis.position_of(as_of + timedelta(days=1))))
    begun = np.asarray(_recorded(study, table)[:, :stop].any(axis=1))
    if not begun.any():
        first = int(_recorded(study, table).any(axis=0).argmax())
        raise InputError(
            f"as of {as_of}: no {table.axis.period} of {table.source} had ended; "
            f"use {table.axis.end(first)} or later"
        )
    sites = tuple(site for site, kept in zip(table.sites, begun, strict=True) if kept)
    last = table.axis.end(stop - 1)
    columns = {name: each[begun, :stop] for name, each in table.columns.items()}
    breakdown = {name: each[begun, :stop] for name, each in table.breakdown.items()}
    cases = columns.get(study.model.layout.cases or "", np.zeros((len(sites), 0)))
    return replace(
        table,
        idle={
            site: past
            for site, days in table.idle.items()
            if (past := tuple(day for day in days if day <= last))
        },
        trades={site: each for site, each in table.trades.items() if site in sites},
        axis=table.axis.resized(stop),
        sites=sites,
        columns=columns,
        breakdown=breakdown,
        hazards=hazards_by_site(sites, cases, breakdown),
        serious=tuple(each for each in table.serious if each.start <= last),
        notices=(*table.notices, notice("later_rows_left_out", last=last)),
    )


def _own_year(study: Study) -> tuple[date | None, date | None]:
    """The first day of the study's window and the day after its last, if it gives either."""
    given = study.settings.forecast
    start, stop = _day(given.start, 0, study), _day(given.end, 1, study)
    return start or (stop and _later(stop, -1)), stop or (start and _later(start, 1))


def _year(
    study: Study, table: Table, fitted: int
) -> tuple[ForecastSettings, bool, tuple[Notice, ...]]:
    """The study's own window until it is over, and then the year that holds the next period."""
    given, axis = study.settings.forecast, table.axis
    latest, coming = (
        axis.start(each) + (axis.start(each + 1) - axis.start(each)) / 2
        for each in (fitted - 1, fitted)
    )
    start, stop = _own_year(study)
    dated = start is not None
    usual = study.settings.data.year_start or (axis.first if axis.period == "year" else None)
    start = start or usual or date(coming.year, 1, 1)
    stop = stop or _later(start, 1)
    own = dated and coming < stop
    given_end = stop - timedelta(days=1)
    if not own:
        years = coming.year - stop.year
        if _later(stop, years) > coming:
            years -= 1
        start, stop = _later(stop, years), _later(stop, years + 1)
    closed = latest < start <= coming and stop == _later(start, 1)
    year = {"from": start, "to": stop - timedelta(days=1)}
    # Neither of these is a question, since a monthly update must go on across a year's end.
    notices = []
    if dated and not own:
        moved = Remedy("Make this the study's year", "forecast", year)
        facts: dict[str, Any] = {"ended": given_end, "ends": year["to"], "target": given.target}
        notices.append(notice("next_year_reviewed", remedies=[moved], **facts))
    hours = given.hours
    a_year = given.horizon in (None, periods_a_year(axis))
    fits = given.start is not None if own else not dated and axis.period != "year"
    if hours is not None and not (fits and a_year):
        keys = year | {"horizon": None} if given.horizon else year
        planned = Remedy("Plan this year's hours", "forecast", keys | {"hours": hours}, True)
        notices.append(notice("hours_of_another_span", remedies=[planned]))
        hours = None
    elif isinstance(hours, dict) and study.table is not None:
        unopened = set(study.table.sites) - set(table.sites)
        hours = {site: each for site, each in hours.items() if site not in unopened}
    plans = {"hours": hours, "target": given.target, "inputs": given.inputs}
    return ForecastSettings.model_validate(year | plans), closed, tuple(notices)


def _day(moment: float | date | None, after: int, study: Study) -> date | None:
    """The first day of a date or a year, or with `after` the day that follows it."""
    if moment is None or isinstance(moment, date):
        return moment and moment + timedelta(days=after)
    if not (float(moment).is_integer() and 1800 <= moment <= 3000):
        raise InputError(f"{study.origin}, forecast: give a year, or a date such as 2027-03-01")
    return date(int(moment) + after, 1, 1)


def _later(day: date, years: int) -> date:
    moved: date = (pd.Timestamp(day) + pd.DateOffset(years=years)).date()
    return moved


def _begun(study: Study, change: Change, whole: Table, table: Table, fitted: int) -> Change:
    """The change at the sites that the review has, and pending if no data follow it yet."""
    programme_of(study, change)
    starts = dict(zip(whole.sites, starts_of(change, whole, place_of(study, change)), strict=False))
    if min(starts[site] for site in table.sites) >= fitted:
        return change.model_copy(update={"pending": True})
    if change.sites is None or table.sites == whole.sites:
        return change
    dates = {site: each for site, each in change.dates.items() if site in table.sites}
    return change.model_copy(update={"sites": dates, "start": None})


def _on_offer(offer: Intervention, whole: Table, table: Table) -> Intervention:
    """The intervention, less its sites that had not begun by the review's date."""
    if offer.sites is None:
        return offer
    unopened = set(whole.sites) - set(table.sites)
    return offer.model_copy(update={"sites": [s for s in offer.sites if s not in unopened]})
