"""How inspection counts bear on the game."""

import re
from dataclasses import replace

import numpy as np

from calibrate._core.notices import untyped
from calibrate.model import Booleans, InputError, Observation, Options, Series, Table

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
# The reader's note on such a column, which it takes only where the study names it.
_VIOLATIONS_USED = re.compile(
    r'"(?![^"]*inspection)[^"]*(violation|citation)[^"]*".* used as inspections_failed', re.I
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
    notes, warnings = [], []
    if left_out := _counted_twice(table, used):
        used = [series for series in used if series not in left_out]
        names = " and ".join(f'"{series.column}"' for series in left_out)
        warnings.append(
            f"Left out {names}: the total and the contractors' own counts cover the same "
            "periods, and an inspection must count once. To use both, keep only one in each period."
        )
    if any(_VIOLATIONS_USED.search(note.text) for note in table.notices):
        warnings.append(
            "A column of violations is used as failed inspections. Such a column often counts "
            "citations, several to an inspection; check that it counts each inspection once."
        )
    if _TOGETHER in used:
        notes.append(
            "Inspections that do not tell the contractors apart are taken to fall on both equally."
        )
    if _COVERAGE in used:
        notes.append(
            f"The share of sites inspected in one {table.axis.period or 'row'} is taken as the "
            "chance of supervision. Longer periods would give a larger share."
        )
    if used == [_COVERAGE]:
        warnings.append(
            "The data hold no failed inspections, so compliance is inferred from the regulator's "
            "behaviour alone."
        )
    # Failures alone cannot tell a site's regulator from its intercept.
    shared = [] if _COVERAGE in used else ["supervision_0", "supervision_cost"]
    shared += [f"gap_{who}" for who, series in enumerate(_APART, 1) if series not in used]
    # The game alone can hold sites far apart only with costs that no regulator has.
    used = [replace(series, intercepts=table.pooled) for series in used]
    return Observation(tuple(used), notices=untyped(notes, warnings), shared=tuple(shared))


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
