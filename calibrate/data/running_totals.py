"""Running totals: found by their headers or their values, and turned into each period's amounts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import lgamma, log

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.panel import Panel, first_of
from calibrate.model.layout import Layout
from calibrate.model.table import YEARS
from calibrate.settings.data import DataSettings

# Counts in so rising an order are taken not to have come by chance.
_CHANCE = 2e-4
# A rise in hours of this much for each case could be the hours worked.
_HOURS_A_CASE = 10_000
# By the model's column, those of the sheet that run; and the site, if only one's do.
_Found = tuple[dict[str, list[int]], int | None]


def settle_running_totals(panel: Panel, layout: Layout, settings: DataSettings) -> None:
    """Takes the rises of the columns that are said to run, and asks about those that seem to."""
    if not panel.axis.period:
        return
    declared, unsaid = dict[str, list[int]](), []
    for name in [column.name for column in layout.of_kind("hours", "count", "trials")]:
        if name not in panel.origins or (records := panel.origins[name][0]).is_log:
            continue
        own = settings.hours if records.sheet.section == "data.hours" else None
        listed = (own or settings).cumulative
        if sources := _declared(panel, name, listed):
            declared[name] = sources
        elif listed is None:
            unsaid.append(name)
    if declared:
        _difference(panel, declared, layout)
    if found := _find_sums(panel, unsaid, layout) or _find_part(panel, unsaid, layout):
        _report(panel, *found, own_hours=settings.hours is not None)
    if settings.cumulative != [] and panel.event_cells is None and layout.cases not in declared:
        _drop_running_outcomes(panel, layout)


def _sources(panel: Panel, name: str) -> list[int]:
    return list(panel.origins[name][0].matches[name].sources)


def _find_sums(panel: Panel, names: Sequence[str], layout: Layout) -> _Found | None:
    at_work = _at_work(panel, layout)
    found, site = _find(at_work, names, layout)
    if not found:
        return None
    # The others may start again at another time.
    more, other = _find(at_work, [name for name in names if name not in found], layout)
    if other == site:
        found += more
    rows, sources = slice(None) if site is None else [site], {}
    for name in found:
        parts = panel.parts[name].items()
        rising = [at for at, values in parts if _never_falls(values[rows], panel)]
        sources[name] = rising or _sources(panel, name)
    return sources, site


def _find_part(panel: Panel, names: Sequence[str], layout: Layout) -> _Found | None:
    """One term of a sum may run, as a count of lost-time cases for the year often does."""
    for name in names:
        for at, values in panel.parts[name].items():
            alone = replace(panel, columns={**panel.columns, name: values})
            if _never_falls(values, panel) and _find(_at_work(alone, layout), [name], layout)[0]:
                return {name: [at]}, None
    return None


def _never_falls(values: Floats, panel: Panel) -> bool:
    return any(not (_steps(values, starts) < 0).any() for starts in year_starts(panel))


def _at_work(panel: Panel, layout: Layout) -> Panel:
    """Without the periods of 0 hours, since a site's opening is no rise in a total."""
    idle = panel.columns.get(layout.name_of("hours"), np.nan) == 0
    columns = {name: np.where(idle, np.nan, values) for name, values in panel.columns.items()}
    return replace(panel, columns=columns)


def _drop_running_outcomes(panel: Panel, layout: Layout) -> None:
    for name in [column.name for column in layout.outcomes]:
        values = panel.breakdown.get(name)
        if values is not None and any(
            not (_steps(values, starts) < 0).any()
            and sum(_log_chance(row, starts) for row in values) < log(_CHANCE)
            for starts in year_starts(panel)
        ):
            del panel.breakdown[name]
            panel.sheet.notice(
                "running_outcome_left_out", remedies=[_not_running("data")], column=name
            )


def _not_running(section: str) -> Remedy:
    return Remedy("Each row holds its own amount", section, {"cumulative": []})


def _declared(panel: Panel, name: str, listed: Sequence[str] | None) -> list[int]:
    """The columns of the sheet that a setting or their headers call running totals."""
    records, sources = panel.origins[name][0], _sources(panel, name)
    if listed is None:
        return sources if records.matches[name].running else []
    for header in listed:
        if not any(each.sheet.find(header) for each, _ in panel.origins.values()):
            records.sheet.column(header, "cumulative")
    return [at for at in sources if any(at in records.sheet.find(header) for header in listed)]


def year_starts(panel: Panel) -> Iterator[Booleans]:
    """The periods in which a total starts again: none, and then each possible start of a year."""
    axis = panel.axis
    yield np.zeros(len(axis), dtype=bool)
    if axis.period != "year":
        days = (np.arange(-1, len(axis)) + 0.5) * 365.25 * YEARS[str(axis.period)]
        middles = np.datetime64(axis.start(0)) + days.astype("timedelta64[D]")
        months = middles.astype("datetime64[M]").astype(np.int64)
        for month in (0, 3, 6, 9, 1, 2, 4, 5, 7, 8, 10, 11):
            yield np.diff((months - month) // 12) > 0


def _steps(values: Floats, starts: Booleans) -> Floats:
    """Each period's rise since the last known one of its year. NaN at the first of each."""
    known = np.where(np.isfinite(values), np.arange(len(starts)), 0)
    last = np.pad(np.maximum.accumulate(known, axis=1), ((0, 0), (1, 0)))[:, :-1]
    years = np.cumsum(starts)
    within = (years[last] == years) & (np.arange(len(starts)) > 0)
    return np.where(within, values - np.take_along_axis(values, last, axis=1), np.nan)


def _restarts(panel: Panel, names: Sequence[str]) -> Booleans:
    """The first pattern of years within which none of the columns falls."""
    patterns = list(year_starts(panel))
    for starts in patterns:
        if not any(_falls(panel.columns[name], starts) for name in names):
            return starts
    falls = {name: _steps(panel.columns[name], patterns[0]) < 0 for name in names}
    name = max(falls, key=lambda name: falls[name].sum())
    place = panel.place(name, *first_of(falls[name]))
    raise Question(notice("running_total_falls", place, remedies=[_not_running("data")]))


def _falls(values: Floats, starts: Booleans) -> bool:
    """Within a year, or between two by so little that it is a correction and no new start."""
    steps, drops = _steps(values, starts), -_steps(values, np.zeros_like(starts))
    slight = (drops > 0) & (values > 1.5 * np.fmax(drops, np.nanmax(steps, initial=0)))
    return bool((steps < 0).any() or slight.any())


def _difference(panel: Panel, declared: Mapping[str, list[int]], layout: Layout) -> None:
    # The terms of a sum that do not run are taken out of it meanwhile.
    rests = {}
    for name, sources in declared.items():
        rests[name] = sum(values for at, values in panel.parts[name].items() if at not in sources)
        panel.columns[name] -= rests[name]
    # The headers, by the period in which they start again.
    names, restarting = list(declared), dict[str | None, list[str]]()
    hours, starts = layout.name_of("hours"), _restarts(panel, names)
    whole = _starts_from_nothing(
        panel.columns[hours if hours in names else names[0]], starts, hours in names
    )
    for name in names:
        values = panel.columns[name]
        steps = _steps(values, np.zeros_like(starts))
        # One column may run from the start of the project, and another from that of the year.
        before = (values - steps)[:, starts]
        runs_on = not (steps < 0).any() and (before > np.nanmax(steps, initial=0)).any()
        first = np.isfinite(values) & (np.cumsum(np.isfinite(values), axis=1) == 1)
        opens = (starts & ~runs_on) | (first & whole[:, None])
        again = (
            panel.axis.labels()[int(np.argmax(starts))] if starts.any() and not runs_on else None
        )
        restarting.setdefault(again, []).extend(panel.origins[name][0].sheet.titles(declared[name]))
        lost = np.isfinite(values)
        beside = panel.breakdown.values() if name == layout.cases else ()
        running = [own for own in beside if not (_steps(own, starts) < 0).any()]
        for each in (values, *running):
            each[:] = np.where(opens, each, np.diff(each, prepend=np.nan))
            each[each < 0] = np.nan
        lost &= np.isnan(values) & (name == hours)
        for other in panel.columns.keys() - set(names):
            panel.columns[other][lost] = np.nan
        values += rests[name]
    for again, headers in restarting.items():
        panel.sheet.notice(
            "running_totals_undone", headers=headers, again=again, first_left_out=not whole.all()
        )


def _starts_from_nothing(values: Floats, starts: Booleans, are_hours: bool) -> Booleans:
    """For each site, whether its first value is one period's own."""
    at = np.isfinite(values).argmax(axis=1)
    firsts = values[np.arange(len(values)), at]
    # Counts vary too much to show it, where their year is known to have started earlier.
    most = np.nanmax(_steps(values, starts), axis=1, initial=0)
    if starts.any() and not are_hours:
        most[:] = 0
    return np.asarray(starts[at] | ~(firsts > 1.5 * most))


def _find(panel: Panel, names: Sequence[str], layout: Layout) -> tuple[list[str], int | None]:
    """The columns that look like running totals, and the site if only one's do."""
    if not names:
        return [], None
    patterns = [(s, {n: _steps(panel.columns[n], s) for n in names}) for s in year_starts(panel)]
    long = np.flatnonzero(np.isfinite(panel.columns[names[0]]).sum(axis=1) >= 8)
    sites = [None, *long] if len(panel.sites) > 1 else [None]
    for site in sites:
        rows = slice(None) if site is None else slice(site, site + 1)
        for starts, steps in patterns:
            rising = {
                n: s[rows]
                for n, s in steps.items()
                if not (s[rows] < 0).any() and (s[rows] > 0).any()
            }
            # Among many sites and many starts of the year, some counts rise by chance.
            tries = (1 if site is None else 20 * len(long)) * (12 if starts.any() else 1)
            if rising and _accumulate(panel, layout, rising, rows, starts, log(tries)):
                return list(rising), site
    return [], None


def _accumulate(
    panel: Panel,
    layout: Layout,
    rising: Mapping[str, Floats],
    rows: slice,
    starts: Booleans,
    log_tries: float,
) -> bool:
    hours = layout.name_of("hours")
    shares = {each.name for each in layout.columns if each.out_of and each.out_of not in rising}
    # A share that starts high and rises is a trend, since its total would soon pass its trials.
    counts = (
        panel.columns[name][rows]
        for name, steps in rising.items()
        if name != hours
        and not (name in shares and np.nanmin(panel.columns[name][rows]) > 3 * np.nanmax(steps))
    )
    chance = min((sum(_log_chance(row, starts) for row in each) for each in counts), default=0)
    if chance + log_tries < log(_CHANCE) or (hours in rising and chance < log(0.003)):
        return True
    if hours not in rising:
        return False
    cases = rising.get(
        str(layout.cases), panel.columns.get(str(layout.cases), np.zeros(panel.shape))[rows]
    )
    worked = zip(panel.columns[hours][rows], rising[hours], np.nansum(cases, axis=1), strict=True)
    least = 3 if chance < log(0.2) else 5
    # One site among many needs a longer run.
    if rows != slice(None):
        least += 4
    return bool(np.mean([_rise_steadily(*site, least) for site in worked]) >= 0.5)


def _log_chance(values: Floats, starts: Booleans) -> float:
    """Of counts being in rising order within each year, if any order were as likely."""
    known = np.isfinite(values)
    years = np.cumsum(starts)[known]
    _, ties = np.unique(values[known] * len(starts) + years, return_counts=True)
    in_order = sum(map(lgamma, ties + 1)) - sum(map(lgamma, np.bincount(years) + 1))
    # A total that starts high may rise only once, which its order alone does not show.
    return in_order + log(1e-3) if is_too_steady(values) else in_order


def is_too_steady(counts: Floats) -> bool:
    """Whether successive counts differ far less than Poisson counts, by 2 × mean when squared."""
    known = counts[np.isfinite(counts)]
    if len(known) < 10 or known.mean() < 3:
        return False
    return bool(0 < np.mean(np.diff(known) ** 2) < 0.12 * 2 * known.mean())


def _rise_steadily(hours: Floats, steps: Floats, cases: float, least: int) -> bool:
    """Whether hours rise by about a period's work each time, unlike a growing project's."""
    rises, firsts = steps[np.isfinite(steps)], hours[np.isfinite(hours) & np.isnan(steps)]
    if (rises > 0).sum() < max(least, 0.8 * len(rises)):
        return False
    usual = np.median(rises)
    if usual < 0.4 * rises.max() or usual > 2 * firsts.min():
        return False
    is_high = len(rises) > least and rises.sum() >= _HOURS_A_CASE * (cases + 1)
    return bool(usual >= 0.6 * firsts.min() or is_high)


def _report(
    panel: Panel, found: Mapping[str, list[int]], site: int | None, own_hours: bool
) -> None:
    records = panel.origins[next(iter(found))][0]
    sheet, own = records.sheet, [name for name in found if name in records.matches]
    sources = [at for name in own for at in found[name]]
    section = sheet.section if own_hours else "data"
    headers, name = sheet.titles(sources), None if site is None else panel.sites[site]
    rises = Remedy("They are running totals: take each rise", section, {"cumulative": headers})
    remedies = [rises, _not_running(section)] if site is None else [_not_running(section)]
    if panel.axis.period != "year":
        raise Question(
            notice(
                "like_running_total", sheet.source, remedies=remedies, headers=headers, site=name
            )
        )
    # A firm or a country may well grow for years on end, but hardly so fast.
    values = panel.columns[own[0]][site or 0]
    least, most = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=0)
    if most >= np.isfinite(values).sum() / 2 * least:
        sheet.notice("years_never_fall", remedies=remedies, headers=headers, site=name)
