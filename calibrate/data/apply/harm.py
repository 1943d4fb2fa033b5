"""The deaths and serious cases that a file records, and the hazard of each row of a log."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

import numpy as np

from calibrate.data.apply.panel import Panel, sums_by_cell
from calibrate.data.apply.rows import one_column
from calibrate.data.hazards import (
    ANY_FALL,
    BLANK,
    COLUMNS,
    HEIGHT,
    LEVEL,
    UNCLEAR,
    hazard_notices,
    sort_causes,
)
from calibrate.data.sheet import Cells
from calibrate.data.vocabulary import says
from calibrate.model.layout import DEATHS, GRAVE, HAZARDS, POTENTIAL, SERIOUS, SPECIFIED
from calibrate.model.names import folded, label_key, text_of
from calibrate.model.table import SeriousEvents
from calibrate.settings.data import DataSettings

# A month is often left unread because it is not over or has no hours yet. A death in it is news.
_OVERHANG = timedelta(days=62)


def add_hazards(panel: Panel, plan: DataSettings, stated: Mapping[str, Sequence[str]]) -> Cells:
    """Counts a log's cases by hazard, and gives each row's. `stated` is the study's own placing."""
    name, cells, sheet = panel.layout.cases or "", panel.event_cells, panel.sheet
    columns = [one_column(sheet, plan, key) for key in ("cause", "description")]
    hazards = np.full(len(sheet), BLANK, dtype=object)
    if cells is None or name not in panel.origins or columns == [None, None]:
        sort_causes((), stated)  # Refuses a placing that has nothing to place.
        return hazards
    terms = panel.origins[name][0].terms
    cases = np.nan_to_num(terms[name][name])
    rows = np.flatnonzero(cases + terms.get(POTENTIAL, {}).get(POTENTIAL, 0) > 0)
    causes, descriptions = (
        ["" if at is None else text_of(sheet.cells[row, at]) for row in rows] for at in columns
    )
    kinds = sort_causes([*causes, *descriptions], stated)
    placed = {folded(text) for texts in stated.values() for text in texts}
    texts = [_telling(*pair, kinds, placed) for pair in zip(causes, descriptions, strict=True)]
    hazards[rows] = [kinds[text] for text in texts]
    for kind, column in COLUMNS.items():
        if kind in HAZARDS or cases[hazards == kind].any():
            panel.columns[column] = sums_by_cell(panel, cells, cases * (hazards == kind))
    totals = Counter[str]()
    for row, text in zip(rows, texts, strict=True):
        totals[text] += int(cases[row]) if cells[row] >= 0 else 0
    sheet.notices.extend(hazard_notices(+totals, kinds, sheet.source))
    return hazards


def _telling(cause: str, description: str, kinds: Mapping[str, str], placed: set[str]) -> str:
    """The cause, unless the description says more or the study has placed it."""
    first, second = kinds[cause], kinds[description]
    if second == BLANK or (folded(cause) in placed and folded(description) not in placed):
        return cause
    says_more = (
        first in (BLANK, UNCLEAR)
        or (first == ANY_FALL and second in (HEIGHT, LEVEL))
        or (folded(cause) == "other" and second != UNCLEAR)
    )
    return description if says_more or folded(description) in placed else cause


def settle_serious(panel: Panel) -> None:
    """Serious cases take in RIDDOR's specified injuries, and leave out the deaths."""
    held = panel.columns
    if panel.event_cells is not None:
        return
    if SERIOUS in held and any(says("with_deaths", each) for each in panel.titles(SERIOUS)):
        held[SERIOUS] = np.maximum(held[SERIOUS] - np.nan_to_num(held.get(DEATHS, 0)), 0)
    if SPECIFIED in held:
        held[SERIOUS] = np.fmax(held.get(SERIOUS, np.nan), held[SPECIFIED])


def serious_events(panel: Panel, plan: DataSettings, hazards: Cells) -> tuple[SeriousEvents, ...]:
    """By site, period and hazard. Only a log gives the hazard."""
    axis, found = panel.axis, Counter[tuple[str, int, str, str]]()
    for kind in [kind for kind in GRAVE if kind in panel.columns and axis.period]:
        if panel.event_cells is None:
            for at, period in np.argwhere(panel.columns[kind] > 0).tolist():
                found[panel.sites[at], period, kind, ""] += int(panel.columns[kind][at, period])
            continue
        log, sites = panel.origins[kind][0], {label_key(site): site for site in panel.sites}
        for row in np.flatnonzero((amounts := log.terms[kind][kind]) > 0):
            site = sites.get(label_key(log.site_names[log.sites[row]]), "")
            period = math.floor(axis.position_of(log.dates.days[row].item()))
            hazard = "" if hazards[row] in (BLANK, UNCLEAR) else hazards[row]
            found[site, period, kind, hazard] += int(amounts[row])
    last = plan.end + _OVERHANG if plan.end else date.max
    return tuple(
        SeriousEvents(site, axis.start(period), kind, hazard, count)
        for (site, period, kind, hazard), count in sorted(found.items())
        if count and period >= 0 and axis.start(period) <= last
    )
