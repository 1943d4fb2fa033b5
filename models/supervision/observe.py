"""How inspection counts bear on the game."""

from dataclasses import replace

import numpy as np

from calibrate._core.arrays import Booleans
from calibrate._core.errors import InputError
from calibrate.model import Notice, Observation, Options, Series, Table

from . import notice

_TOGETHER = Series(
    "inspections_failed",
    "noncompliance",
    "BetaBinomial",
    label="failed inspections",
    noise="failure_dispersion",
    exposure="inspections",
)
_APART = tuple(
    Series(
        f"inspections_failed_{who}",
        f"compliance_{who}",
        "BetaBinomial",
        label=f"failed inspections of contractor {who}",
        noise="failure_dispersion",
        exposure=f"inspections_{who}",
        complement=True,
    )
    for who in (1, 2)
)
_COVERAGE = Series(
    "sites_inspected",
    "supervision",
    "BetaBinomial",
    label="sites inspected",
    noise="coverage_dispersion",
    exposure="sites",
)


def observe(table: Table, options: Options) -> Observation:
    """The observation model for the counts that the table holds."""
    used = [series for series in (_TOGETHER, *_APART, _COVERAGE) if table.has(series.column)]
    if not used:
        raise InputError(
            f"{table.source}: no counts to fit; give inspections with inspections_failed "
            "(or the same with _1 and _2), or sites with sites_inspected"
        )
    for series in used:
        if not table.has(str(series.exposure)):
            raise InputError(
                f'{table.source}: "{series.column}" has no total; add "{series.exposure}"'
            )
    notices = _citations_as_failures(table)
    if left_out := _counted_twice(table, used):
        used = [series for series in used if series not in left_out]
        columns = [series.column for series in left_out]
        notices.append(notice("overlapping_inspections_left_out", columns=columns))
    if _TOGETHER in used:
        notices.append(notice("inspections_shared_equally"))
    if _COVERAGE in used:
        notices.append(notice("coverage_as_supervision", period=table.axis.period))
    if used == [_COVERAGE]:
        notices.append(notice("no_failed_inspections"))
    # Failures alone cannot tell a site's regulator from its intercept.
    shared = [] if _COVERAGE in used else ["supervision_0", "supervision_cost"]
    shared += [f"gap_{who}" for who, series in enumerate(_APART, 1) if series not in used]
    # The game alone can hold sites far apart only with costs that no regulator has.
    used = [replace(series, intercepts=table.pooled) for series in used]
    return Observation(tuple(used), notices=tuple(notices), shared=tuple(shared))


def _citations_as_failures(table: Table) -> list[Notice]:
    """The reader takes a column of violations for failed inspections only if the study names it."""
    failures = [series.column for series in (_TOGETHER, *_APART)]
    headers = [
        header
        for each in table.notices
        if each.code == "column_used" and each.values["column"] in failures
        for header in each.values["headers"]
        if _may_count_citations(header.lower())
    ]
    return [notice("violations_as_failed_inspections", headers=headers)] if headers else []


def _may_count_citations(header: str) -> bool:
    return ("violation" in header or "citation" in header) and "inspection" not in header


def _counted_twice(table: Table, used: list[Series]) -> list[Series]:
    """Where the total overlaps the contractors' own counts, the one with fewer inspections."""
    apart = [series for series in _APART if series in used]
    if _TOGETHER not in used or not any(
        (_filled(table, _TOGETHER) & _filled(table, series)).any() for series in apart
    ):
        return []
    inspections_apart = sum(_inspections(table, series) for series in apart)
    return [_TOGETHER] if inspections_apart >= _inspections(table, _TOGETHER) else apart


def _filled(table: Table, series: Series) -> Booleans:
    trials = table.columns[str(series.exposure)]
    return np.asarray(np.isfinite(table.columns[series.column]) & (trials > 0))


def _inspections(table: Table, series: Series) -> float:
    return float(table.columns[str(series.exposure)][_filled(table, series)].sum())
