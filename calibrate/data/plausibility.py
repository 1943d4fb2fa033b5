"""Warnings about numbers that are possible, but more likely a slip."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats
from calibrate.data.exposure import after_last, observed, period_years
from calibrate.data.panel import ADD_HOURS, Panel, first_of
from calibrate.data.running_totals import is_too_steady
from calibrate.data.sheet import CHOOSE_SITES, LONGER_PERIOD, choosing_types
from calibrate.model.copies import is_copy, is_function
from calibrate.model.layout import Layout

# A worker's hours in a year: from a few a week to over twelve on every day.
HOURS_A_WORKER_YEAR = (120.0, 4500.0)
# A mistyped digit is a factor of 10.
_SPIKE = 7.0
# One case in every worker-year, and one in 100,000.
_HOURS_A_CASE = (2e3, 2e8)


def warn_of_slips(panel: Panel, layout: Layout) -> None:
    _warn_of_copies(panel, layout)
    _warn_of_gaps(panel, layout)
    _warn_of_rolling_cases(panel, layout.cases)
    name = layout.name_of("hours")
    if name in panel.columns:
        _warn_of_hours(panel, layout, name)
        if len(panel.sites) > 1:
            _warn_of_shared_hours(panel, name)
    elif name and any(
        column.kind == "count" and column.per not in panel.columns
        for column in observed(panel, layout)
    ):
        panel.sheet.notice("no_exposure", remedies=[ADD_HOURS])


def _warn_of_copies(panel: Panel, layout: Layout) -> None:
    kinds = {column.name: column.kind for column in layout.columns}
    names = [name for name in panel.columns if name in panel.origins and kinds[name] != "rate"]
    found: set[str] = set()
    for original, other in combinations(names, 2):
        pair = panel.columns[original], panel.columns[other]
        if {original, other} & found:
            continue
        exact = is_copy(*pair)
        if exact or (kinds[original] == kinds[other] == "value" and is_function(*pair)):
            found.add(other)
            panel.sheet.notice(
                "column_copied",
                copy=panel.titles(other),
                original=panel.titles(original),
                exact=exact,
            )


def empty_total_site(panel: Panel) -> list[int]:
    """Empties a site whose hours and cases are the sum of the others'."""
    amounts = np.nan_to_num(panel.columns.get("hours", next(iter(panel.columns.values()))))
    # Equal plans, such as 20,000 hours beside twice 10,000, add up by chance.
    varied = (amounts.std(axis=1) > 0) & (amounts.any(axis=1).sum() > 2)
    if not (sums := varied & _are_sums(amounts)).any():
        return []
    site = int(np.argmax(sums))
    name = panel.sites[site]
    in_block = panel.sheet.blocks is not None and name in panel.sheet.blocks
    agreeing = [each for each in panel.columns.values() if np.nansum(each[site]) > 0]
    if in_block or sum(_are_sums(np.nan_to_num(each))[site] for each in agreeing) > 1:
        panel.sheet.notice("total_site_left_out", site=name)
        for values in panel.columns.values():
            values[site] = np.nan
        return [site]
    panel.sheet.notice("total_site_kept", remedies=[CHOOSE_SITES], site=name)
    return []


def _are_sums(amounts: Floats) -> Booleans:
    return np.asarray(np.isclose(2 * amounts, amounts.sum(axis=0), rtol=1e-4).all(axis=1))


def _warn_of_gaps(panel: Panel, layout: Layout) -> None:
    held = np.any([np.isfinite(values) for values in panel.columns.values()], axis=0)
    inside = (np.cumsum(held, axis=1) > 0) & ~after_last(held)
    if panel.axis.period and (gaps := inside & ~held).any():
        facts = {
            "missing": gaps.sum(),
            "count": inside.sum(),
            "period": panel.axis.period,
            "periods": panel.moments(gaps),
        }
        if 5 * held.sum() > 3 * inside.sum():
            panel.sheet.notice("periods_missing", **facts)
        else:
            as_events = choosing_types("Count the rows as events", layout.observed[0].name)
            panel.sheet.notice("most_periods_missing", remedies=[LONGER_PERIOD, as_events], **facts)
    for column in observed(panel, layout):
        values = panel.columns[column.name]
        empty = np.isnan(values) & held & ~after_last(np.isfinite(values))
        # One gap among large counts is no sign that zeros go unwritten.
        tolerated = 1 if np.nanmin(values) > 2 else 0
        if column.kind == "count" and empty.sum() > tolerated and np.nanmin(values) > 0:
            panel.sheet.notice(
                "gaps_and_no_zero", headers=panel.titles(column.name), periods=panel.moments(empty)
            )


def _warn_of_rolling_cases(panel: Panel, name: str | None) -> None:
    if name not in panel.columns or panel.axis.period in (None, "year"):
        return
    if 2 * sum(map(is_too_steady, panel.columns[name])) > len(panel.sites):
        panel.sheet.notice(
            "like_rolling_total", headers=panel.titles(name), period=panel.axis.period
        )


def _spikes(hours: Floats) -> Booleans:
    """Periods far above or below both neighbours. A start or a finish may well be low."""
    padded = np.pad(hours, ((0, 0), (1, 1)), constant_values=np.nan)
    before, after = padded[:, :-2], padded[:, 2:]
    usual = pd.DataFrame(hours).median(axis=1).to_numpy()[:, None]
    high = (hours > _SPIKE * np.fmax(before, after)) & (hours > _SPIKE / 2 * usual)
    low = _SPIKE * hours < np.minimum(before, after)
    spikes: Booleans = high | low | (hours > 30 * usual) | (300 * hours < usual)
    return spikes


def _warn_of_hours(panel: Panel, layout: Layout, name: str) -> None:
    hours, crew = panel.columns[name], layout.name_of("workers")
    source = name if name in panel.origins else crew

    def warn(cells: Booleans, yearly: float | None = None) -> None:
        cell = first_of(cells)
        panel.sheet.notice(
            "hours_implausible",
            panel.place(source, *cell),
            value=panel.columns[source][cell],
            others=cells.sum() - 1,
            yearly=yearly,
        )

    if source in panel.columns and (spikes := _spikes(hours)).any():
        warn(spikes)
    if source == name and crew in panel.columns:
        yearly = hours / panel.columns[crew] / period_years(panel)
        if (odd := (yearly < HOURS_A_WORKER_YEAR[0]) | (yearly > HOURS_A_WORKER_YEAR[1])).any():
            warn(odd, yearly[first_of(odd)])
    if (counts := panel.columns.get(layout.cases or "")) is not None:
        cases, worked = np.nansum(counts), np.nansum(hours * np.isfinite(counts))
        if worked < _HOURS_A_CASE[0] * (cases - 2) or worked > _HOURS_A_CASE[1] * (cases + 1):
            headers = panel.titles(source)
            panel.sheet.notice(
                "hours_a_case_implausible", cases=cases, hours=worked, headers=headers
            )


def _warn_of_shared_hours(panel: Panel, name: str) -> None:
    """Hours that several sites share to the last digit are one figure."""
    hours = panel.columns[name]
    # One large and uneven figure is sign enough, while small ones must agree period after period.
    large = np.where((hours >= 1e5) & (hours % 10 > 0), hours, np.nan)
    series = [
        row.tobytes() if len(np.unique(row[row > 0])) > 2 and np.nansum(row % 100) else None
        for row in hours
    ]
    ways: list[tuple[str | None, list[Any], int]] = [(None, series, 2)]
    # Among many sites, two agree by chance.
    least = 3 if len(hours) > 10 else 2
    ways += [(label, list(large[:, at]), least) for at, label in enumerate(panel.axis.labels())]
    for when, keys, fewest in ways:
        codes = pd.factorize(pd.Series(keys))[0]
        if (sizes := np.bincount(codes[codes >= 0], minlength=1)).max() >= fewest:
            sites = [panel.sites[at] for at in np.flatnonzero(codes == sizes.argmax())]
            panel.sheet.notice("sites_share_hours", sites=sites, label=when)
            return
