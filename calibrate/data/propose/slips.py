"""Asks about figures that are possible, but more likely a slip."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import Remedy
from calibrate.data import notice
from calibrate.data.apply.exposure import period_years
from calibrate.data.apply.panel import Panel, first_of
from calibrate.data.apply.table import added_up
from calibrate.data.headers import first_cells
from calibrate.data.numbers import rough_numbers
from calibrate.data.propose.draft import Draft, row_where
from calibrate.data.propose.periods import row_periods
from calibrate.data.rates import HOURS_A_WORKER_YEAR
from calibrate.model.copies import is_copy, is_function
from calibrate.model.names import text_of, words

# A mistyped digit is a factor of 10.
_SPIKE = 7.0
# One case in every worker-year, and one in 100,000.
_HOURS_A_CASE = (2e3, 2e8)
# The log of the odds at which the cases settle whether the hours are a slip.
_CLEAR = np.log(1000)
# So many slips are asked about one by one, and more all together.
_MOST_ASKED = 5


def ask_of_slips(draft: Draft) -> None:
    for section in draft.plan.sections:
        _ask_of_total_row(draft, section)
    panel = added_up(draft.file, draft.plan)
    _ask_of_copies(draft, panel)
    names = [draft.layout.name_of(kind) for kind in ("hours", "workers")]
    name = next((each for each in names if each in panel.origins), None)
    if name is None or (hours := panel.get("hours")) is None:
        return
    hours = np.where(hours > 0, hours, np.nan)
    cases = panel.columns.get(draft.layout.cases or "", hours * np.nan)
    _ask_of_units(draft, panel, name, hours, cases)
    _ask_of_spikes(draft, panel, name, hours, cases)
    _ask_of_shared_hours(draft, panel, name, hours)
    if panel.origins.keys() >= set(names):
        yearly = hours / np.fmax(panel.columns[names[1]], 0.1) / period_years(panel)
        odd = (yearly < HOURS_A_WORKER_YEAR[0]) | (yearly > HOURS_A_WORKER_YEAR[1])
        # A day's or a week's hours may well be few, and an empty count of workers shows nothing.
        if (odd := odd & (panel.columns[names[1]] > 0) & (period_years(panel) > 0.05)).any():
            place, value = panel.place(name, *first_of(odd)), yearly[first_of(odd)]
            question = notice("hours_against_workers", place, yearly=value)
            draft.ask(question, panel.moment(*first_of(odd)), "Yes, go by the hours")


def _ask_of_total_row(draft: Draft, section: str) -> None:
    """Among subtotals it is not known which rows each one covers, so only a single total tells."""
    records, plan = draft.records(section), draft.plan
    totals, sheet = records.totals, records.sheet
    labels = [text_of(cell) for cell in first_cells(totals)]
    rows = [at for at, label in enumerate(labels) if "total" in words(label)]
    if len(rows) != 1 or records.is_log or sheet.blocks is not None or plan.of(section).corrections:
        return
    for column in draft.layout.of_kind("hours", "count"):
        for header, values in records.terms.get(column.name, {}).items():
            given, added = rough_numbers(totals, sheet.column(header))[rows[0]], np.nansum(values)
            is_last = totals.rows[rows[0]] > sheet.rows.max() and header not in plan.running
            # It may cover only the last rows, such as this year's, or those that are no plan.
            runs = np.nancumsum([values, values[::-1]], axis=1)
            if is_last and np.abs(given - runs).min() > 0.001 * added + 1e-6:
                place = totals.place(rows[0], sheet.column(header))
                question = notice("total_row_differs", place, given=given, added=added)
                draft.ask(question, f"{header} {given:.10g}", "Yes, go by the periods")


def _ask_of_copies(draft: Draft, panel: Panel) -> None:
    series = panel.of_kind("hours", "count", "value")
    names, found = [name for name in series if name in panel.terms], set[str]()
    for original, other in combinations(names, 2):
        are_values = draft.layout.kinds[original] == draft.layout.kinds[other] == "value"
        exact = not {original, other} & found and is_copy(series[original], series[other])
        facts = {"copy": panel.titles(other), "original": panel.titles(original)}
        if exact and draft.layout.cases and not panel.origins[other][0].is_log:
            drop = Remedy("No, leave it out", "data.columns", {other: []})
            question = notice("column_copied", panel.sheet.source, remedies=[drop], **facts)
            draft.ask(question, other, "Yes, both are right")
        elif are_values and not {original, other} & found:
            if exact or is_function(series[original], series[other]):
                found.add(other)
                draft.reasons.append(
                    notice("series_derived", panel.sheet.source, exact=exact, **facts)
                )


def _ask_of_units(draft: Draft, panel: Panel, name: str, hours: Floats, cases: Floats) -> None:
    """All the hours, or one site's, may be in thousands."""
    records, rows = panel.origins[name]
    worked, hurt = np.nansum(hours * np.isfinite(cases), axis=1), np.nansum(cases * (hours > 0), 1)
    usual = pd.DataFrame(hours).median(axis=1).to_numpy()
    factors: dict[int | None, float] = {}
    if worked.sum() < _HOURS_A_CASE[0] * (hurt.sum() - 2):
        factors[None] = 1e3 if worked.sum() > 2 * hurt.sum() else 1e6
    elif worked.sum() > _HOURS_A_CASE[1] * (hurt.sum() + 1):
        factors[None] = 1e-3
    elif len(usual) > 1 and np.isfinite(usual).any():
        size = usual / np.exp(np.nanmedian(np.log(usual)))
        # Over whole years, firms and mines really do differ a thousandfold.
        apart = 300 if panel.axis.period != "year" else np.inf
        is_low = (worked < _HOURS_A_CASE[0] / 4 * (hurt - 2)) | (size < 1 / apart)
        factors |= {int(site): 1e3 for site in np.flatnonzero(is_low)}
        factors |= {
            int(site): 1e-3
            for site in np.flatnonzero(size > apart)
            if hurt[site] < 0.1 * size[site]
        }
    for site, factor in factors.items():
        own = slice(None) if site is None else slice(site, site + 1)
        where = {}
        if site is not None and records.keys.site is not None:
            where = row_where(records.sheet, int(rows[site].max()), [records.keys.site])
        change = {"where": where, "times": dict.fromkeys(panel.titles(name), factor)}
        unit = {1e3: "No, they are in thousands", 1e6: "No, they are in millions"}
        mend = records.sheet.correcting(unit.get(factor, "No, divide them by 1,000"), change)
        label = "" if site is None else panel.sites[site]
        facts = {"site": label, "hours": worked[own].sum(), "cases": hurt[own].sum()}
        place = f"{records.sheet.source}, {panel.header(name)}"
        question = notice("hours_in_other_unit", place, remedies=[mend], **facts)
        draft.ask(question, label or "all", "Yes, they are right")


def _neighbours(values: Floats) -> tuple[Floats, Floats]:
    """The nearest known values before and after each."""
    frame = pd.DataFrame(np.where(values > 0, values, np.nan).T)
    return frame.ffill().shift(1).to_numpy().T, frame.bfill().shift(-1).to_numpy().T


def _spikes(panel: Panel, hours: Floats, cases: Floats) -> Booleans:
    """Periods far above or below both neighbours, unless their cases bear that out."""
    before, after = _neighbours(hours)
    usual = pd.DataFrame(hours).median(axis=1).to_numpy()[:, None]
    high = (hours > _SPIKE * np.fmax(before, after)) & (hours > _SPIKE / 2 * usual)
    low = _SPIKE * hours < np.fmin(before, after)
    beside = np.fmin(before, after)
    # The log odds that the cases came from the neighbours' hours, and not from those written.
    rate = (np.nansum(cases, axis=1)[:, None] + 0.5) / np.nansum(
        np.where(high | low, beside, hours), 1, keepdims=True
    ).clip(1)
    odds = np.nan_to_num(cases * np.log(beside / hours) - rate * (beside - hours))
    # A start, a finish, a holiday and a whole year may well be far from their neighbours.
    is_steady = np.abs(np.log(before / _neighbours(before)[0])) < np.log(1.5)
    is_ordinary = low & (
        np.isnan(before) | (np.isnan(after) & ~is_steady) | (period_years(panel) < 0.05)
    )
    is_ordinary |= panel.axis.period == "year"
    far = (hours > 30 * usual) & (
        hours > 10 * np.nanmax(np.sort(np.nan_to_num(hours))[:, -4:-3], initial=0)
    )
    return np.asarray(((high | low) & (odds > np.where(is_ordinary, _CLEAR, -_CLEAR))) | far)


def _ask_of_spikes(draft: Draft, panel: Panel, name: str, hours: Floats, cases: Floats) -> None:
    (records, rows), sheet = panel.origins[name], panel.origins[name][0].sheet
    cells = [tuple(each) for each in np.argwhere(_spikes(panel, hours, cases) & (rows >= 0))]
    periods = row_periods(draft, records) if cells else np.zeros(0)
    fixes: dict[tuple[int, int], dict[str, Any]] = {}
    for cell in cells:
        terms, row = panel.terms[name], rows[cell]
        beside = {
            header: np.fmin(*_neighbours(values[[cell[0]]]))[0] for header, values in terms.items()
        }
        powers = {
            header: round(np.log10(beside[header][cell[1]] / values[cell]))
            for header, values in terms.items()
            if values[cell] > 0 and beside[header][cell[1]] > 0
        }
        is_one_row = ((periods == periods[row]) & (records.sites == records.sites[row])).sum() == 1
        if is_one_row and not terms.keys() & set(draft.plan.running):
            where = row_where(sheet, row, [*records.keys.columns, *sheet.columns(list(terms))])
            fixes[cell] = {"where": where, "times": {h: 10.0**n for h, n in powers.items() if n}}
    for group in [[cell] for cell in cells] if len(cells) <= _MOST_ASKED else [cells]:
        first, own, remedies = group[0], [fixes[cell] for cell in group if cell in fixes], []
        if first in fixes:
            factors = fixes[first]["times"]
            value = sum(each[first] * factors.get(h, 1) for h, each in panel.terms[name].items())
            omit = ({"where": each["where"], "omit": True} for each in own)
            remedies.append(sheet.correcting(f"No, it is {value:,.10g}", *own))
            if sheet.section == "data":
                remedies.append(sheet.correcting("It is not known: leave that row out", *omit))
        facts = {"value": panel.columns[name][first], "others": len(group) - 1}
        question = notice(
            "hours_out_of_scale", panel.place(name, *first), remedies=remedies, **facts
        )
        about = panel.moment(*first) + (f" and {len(group) - 1} more" if group[1:] else "")
        draft.ask(question, about, "Yes, it is right")


def _ask_of_shared_hours(draft: Draft, panel: Panel, name: str, hours: Floats) -> None:
    """Uneven hours that several sites share to the last digit are one figure."""
    records, rows = panel.origins[name]
    is_uneven = np.nan_to_num(hours % 100) > 0
    # One large figure is sign enough, while small ones must agree period after period.
    is_telling = (is_uneven.sum(axis=1) > 2) | (is_uneven & (hours >= 1e5)).any(axis=1)
    varied = [
        len(set(row[row > 0])) == (row > 0).sum() or len(set(row[row > 0])) > 2 for row in hours
    ]
    groups: dict[bytes, list[int]] = {}
    for site in np.flatnonzero(is_telling & varied).tolist():
        groups.setdefault(np.nan_to_num(hours[site]).tobytes(), []).append(site)
    if not (shared := [sites for sites in groups.values() if len(sites) > 1]):
        return
    assert records.keys.site is not None
    shares = [
        {
            "where": row_where(records.sheet, int(rows[site].max()), [records.keys.site]),
            "times": dict.fromkeys(panel.titles(name), 1 / len(sites)),
        }
        for sites in shared
        for site in sites
    ]
    share = records.sheet.correcting("No, they are a group's: share them evenly", *shares)
    names = [panel.sites[site] for site in shared[0]]
    facts = {"sites": names, "others": len(shared) - 1}
    question = notice("sites_share_hours", records.sheet.source, remedies=[share], **facts)
    draft.ask(question, " and ".join(names[:2]), "Yes, each site worked them")
