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
from calibrate.data.propose.draft import REGISTER, Draft, row_where
from calibrate.data.rates import HOURS_A_WORKER_YEAR
from calibrate.model.copies import is_copy, is_function
from calibrate.model.names import text_of, words

# A mistyped digit is a factor of 10.
_SPIKE = 7.0
# One case in every worker-year, and one in 100,000.
_HOURS_A_CASE = (2e3, 2e8)
# The log of the odds at which the cases settle whether the hours are a slip.
_CLEAR = np.log(1000)
# Sites of one firm hardly differ by this factor in their hours.
_FAR_APART = 300
# A fortnight, in years.
_SHORT = 0.04
# So many slips are asked about one by one, and more all together.
_MOST_ASKED = 5


def ask_of_slips(draft: Draft) -> None:
    for section in draft.plan.sections:
        _ask_of_total_row(draft, section)
    panel = added_up(draft.file, draft.plan)
    _ask_of_copies(draft, panel)
    names = [draft.layout.name_of(kind) for kind in ("hours", "workers")]
    given = [name for name in names if name in panel.origins]
    if not given or (hours := panel.get("hours")) is None:
        return
    hours = np.where(hours > 0, hours, np.nan)
    cases = panel.columns.get(draft.layout.cases or "", hours * np.nan)
    _ask_of_units(draft, panel, given[0], hours, cases)
    _ask_of_spikes(draft, panel, given[0], _spikes(panel, hours, cases))
    _ask_of_shared_hours(draft, panel, given[0], hours)
    # A day's or a week's hours may well be few for the people on the books.
    if given == names and period_years(panel) > _SHORT:
        workers = panel.columns[names[1]]
        yearly = hours / np.where(workers > 0, workers, np.nan) / period_years(panel)
        if (odd := (yearly < HOURS_A_WORKER_YEAR[0]) | (yearly > HOURS_A_WORKER_YEAR[1])).any():
            cell = first_of(odd)
            question = notice(
                "hours_against_workers", panel.place(names[0], *cell), yearly=yearly[cell]
            )
            draft.ask(question, panel.moment(*cell), "Yes, go by the hours")


def _ask_of_total_row(draft: Draft, section: str) -> None:
    """Among subtotals it is not known which rows each one covers, so only a single total tells."""
    records, plan = draft.records(section), draft.plan
    totals, sheet = records.totals, records.sheet
    rows = [at for at, cell in enumerate(first_cells(totals)) if "total" in words(text_of(cell))]
    is_altered = plan.of(section).corrections or plan.of(section).repeats == "last"
    if len(rows) != 1 or records.is_log or sheet.blocks is not None or is_altered:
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
    """A count that copies another was filled in wrongly. A value may be derived from another."""
    place, counts = panel.sheet.source, panel.of_kind("count")
    for original, other in combinations([name for name in counts if name in panel.terms], 2):
        if draft.layout.cases and is_copy(counts[original], counts[other]):
            drop = [Remedy("No, leave it out", "data.columns", {other: []})]
            facts = {"copy": panel.titles(other), "original": panel.titles(original)}
            draft.ask(notice("column_copied", place, remedies=drop, **facts), other, "Yes")
    values, derived = panel.of_kind("value"), set[str]()
    for original, other in combinations(values, 2):
        pair = values[original], values[other]
        if not {original, other} & derived and (is_copy(*pair) or is_function(*pair)):
            derived.add(other)
            headers, exact = [*panel.titles(other), *panel.titles(original)], is_copy(*pair)
            draft.reasons.append(notice("series_derived", place, headers=headers, exact=exact))


def _scaling(panel: Panel, name: str, site: int | None, factor: float) -> dict[str, Any]:
    """The correction that multiplies one site's hours, or with None everyone's."""
    (records, rows), where = panel.origins[name], {}
    if site is not None and records.keys.site is not None:
        where = row_where(records.sheet, int(rows[site].max()), [records.keys.site])
    return {"where": where, "times": dict.fromkeys(panel.titles(name), factor)}


def _ask_of_units(draft: Draft, panel: Panel, name: str, hours: Floats, cases: Floats) -> None:
    """All the hours, or one site's, may be in thousands."""
    worked, hurt = np.nansum(hours * np.isfinite(cases), axis=1), np.nansum(cases * (hours > 0), 1)
    factors: dict[int | None, float] = {}
    if worked.sum() < _HOURS_A_CASE[0] * (hurt.sum() - 2):
        factors[None] = 1e3 if worked.sum() > 2 * hurt.sum() else 1e6
    elif worked.sum() > _HOURS_A_CASE[1] * (hurt.sum() + 1):
        factors[None] = 1e-3
    elif 1 < len(panel.sites) <= REGISTER:
        usual = pd.DataFrame(hours).median(axis=1)
        # Over whole years, firms and mines really do differ a thousandfold.
        size = usual / usual.median() if panel.axis.period != "year" else 1.0
        is_low = (worked < _HOURS_A_CASE[0] / 4 * (hurt - 2)) | (size < 1 / _FAR_APART)
        is_high = (size > _FAR_APART) & (worked > _HOURS_A_CASE[1] / 20 * (hurt + 1))
        factors = {int(at): 1e3 if is_low[at] else 1e-3 for at in np.flatnonzero(is_low | is_high)}
    units = {1e3: "No, they are in thousands", 1e6: "No, in millions", 1e-3: "No, divide by 1,000"}
    for site, factor in factors.items():
        sheet, own = panel.origins[name][0].sheet, slice(None) if site is None else [site]
        mend = sheet.correcting(units[factor], _scaling(panel, name, site, factor))
        label = "" if site is None else panel.sites[site]
        facts = {"site": label, "hours": np.nansum(hours[own]), "cases": hurt[own].sum()}
        place = f"{sheet.source}, {panel.header(name)}"
        question = notice("hours_in_other_unit", place, remedies=[mend], **facts)
        draft.ask(question, label or "all", "Yes, they are right")


def _neighbours(values: Floats) -> tuple[Floats, Floats]:
    """The nearest known values before and after each."""
    frame = pd.DataFrame(np.where(values > 0, values, np.nan).T)
    return frame.ffill().shift(1).to_numpy().T, frame.bfill().shift(-1).to_numpy().T


def _spikes(panel: Panel, hours: Floats, cases: Floats) -> Booleans:
    """Periods far above or below both neighbours, unless their cases bear that out."""
    before, after = _neighbours(hours)
    beside, usual = np.fmin(before, after), pd.DataFrame(hours).median(axis=1).to_numpy()[:, None]
    high = (hours > _SPIKE * np.fmax(before, after)) & (hours > _SPIKE / 2 * usual)
    low = _SPIKE * hours < beside
    worked = np.nansum(np.where(high | low, beside, hours), axis=1, keepdims=True)
    rate = (np.nansum(cases, axis=1, keepdims=True) + 0.5) / np.fmax(worked, 1)
    # The log odds that the cases came from the neighbours' hours, and not from those written.
    odds = np.nan_to_num(cases * np.log(beside / hours) - rate * (beside - hours))
    # A start, a finish, a holiday and a whole year may well be far from their neighbours.
    is_sudden = np.abs(np.log(before / _neighbours(before)[0])) < np.log(1.5)
    is_end = np.isnan(before) | (np.isnan(after) & ~is_sudden)
    is_ordinary = (low & (is_end | (period_years(panel) <= _SHORT))) | (panel.axis.period == "year")
    matters = (len(hours) <= REGISTER) | (np.abs(hours - beside) > 0.01 * np.nansum(hours))
    return np.asarray((high | low) & matters & (odds > np.where(is_ordinary, _CLEAR, -_CLEAR)))


def _ask_of_spikes(draft: Draft, panel: Panel, name: str, spikes: Booleans) -> None:
    records, rows = panel.origins[name]
    cells = [(int(site), int(period)) for site, period in np.argwhere(spikes & (rows >= 0))]
    for group in [[cell] for cell in cells] if len(cells) <= _MOST_ASKED else [cells]:
        first, remedies = group[0], []
        fixes = [_mending(panel, name, cell) for cell in group]
        if all(fixes):
            terms = panel.terms[name].items()
            value = sum(each[first] * fixes[0]["times"].get(header, 1) for header, each in terms)
            remedies.append(records.sheet.correcting(f"No, it is {value:,.10g}", *fixes))
        if all(fixes) and records.sheet.section == "data":
            omit = [{"where": each["where"], "omit": True} for each in fixes]
            remedies.append(records.sheet.correcting("It is not known: leave it out", *omit))
        facts = {"value": panel.columns[name][first], "others": len(group) - 1}
        question = notice(
            "hours_out_of_scale", panel.place(name, *first), remedies=remedies, **facts
        )
        about = panel.moment(*first) + (f" and {len(group) - 1} more" if group[1:] else "")
        draft.ask(question, about, "Yes, it is right")


def _mending(panel: Panel, name: str, cell: tuple[int, int]) -> dict[str, Any]:
    """The powers of ten that bring a period's hours into line, if they are one row's own."""
    (records, rows), terms, times = panel.origins[name], panel.terms[name], {}
    for header, values in terms.items():
        ratio = np.fmin(*_neighbours(values[[cell[0]]]))[0, cell[1]] / (values[cell] or np.nan)
        if ratio > 0 and (power := round(np.log10(ratio))):
            times[header] = 10.0**power
    own = [records.terms[name][header][rows[cell]] == terms[header][cell] for header in terms]
    columns = [*records.keys.columns, *records.sheet.columns(list(terms))]
    where = row_where(records.sheet, rows[cell], columns)
    return {"where": where, "times": times} if times and all(own) else {}


def _ask_of_shared_hours(draft: Draft, panel: Panel, name: str, hours: Floats) -> None:
    """Uneven hours that several sites share to the last digit are one figure."""
    sheet, groups = panel.origins[name][0].sheet, dict[bytes, list[int]]()
    scaled = [each.where for each in draft.plan.of(sheet.section).corrections if each.times]
    for site, row in enumerate(np.nan_to_num(hours)):
        # One large figure is sign enough, while small ones must agree period after period.
        uneven = row[row % 100 > 0]
        is_telling = len(set(uneven)) > 2 or len(set(uneven[uneven >= 1e5])) == len(uneven) > 0
        if is_telling and not (scaled and _scaling(panel, name, site, 1)["where"] in scaled):
            groups.setdefault(row.tobytes(), []).append(site)
    if shared := [sites for sites in groups.values() if len(sites) > 1]:
        shares = [_scaling(panel, name, site, 1 / len(sites)) for sites in shared for site in sites]
        share = sheet.correcting("No, they are a group's: share them evenly", *shares)
        names = [panel.sites[site] for site in shared[0]]
        question = notice("sites_share_hours", remedies=[share], sites=names, sets=len(shared))
        draft.ask(question, " and ".join(names[:2]), "Yes, each site worked them")
