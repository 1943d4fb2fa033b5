"""Chooses the sheets of a workbook that hold the table, and those that hold its hours."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from calibrate.data.cells.grids import Grid
from calibrate.data.cells.headers import is_only_total, rival_sheets, tell_of
from calibrate.data.cells.numbers import rough_numbers
from calibrate.data.cells.years import find_year
from calibrate.data.columns.event_types import is_log
from calibrate.data.columns.facets import is_plan, vocabulary_of
from calibrate.data.layouts.contents import Contents, contents_of, cut_at_headers, named_headers
from calibrate.data.layouts.stacking import are_alike, stacked
from calibrate.model.layout import Layout
from calibrate.model.names import folded, quoted
from calibrate.model.sheet import Remarks, Sheet
from calibrate.settings.data import DataSettings, DatedSource

# Words that name a version or a view of a table, and no site.
_VERSION = re.compile(
    r"\b(sheet|tabelle|feuil|hoja|table|page|old|new|copy of|copy|draft|final|backup|rev|revised|"
    r"original|v|archive|raw|clean|data|report|weekly|monthly|quarterly|annual)\W*\d*\b|\(\d+\)"
)
_SUMMARY = re.compile(
    r"((hse|safety|projects?|sites?) )?((summary|dashboard|overview|consolidated|combined|company|"
    r"group|corporate|all|template|example|blank|charts?) ?)+"
)


def find_tables(
    grids: Sequence[Grid], layout: Layout, settings: DatedSource, remarks: Remarks, section: str
) -> tuple[Sheet, Sheet | None]:
    """The table, and its hours if the workbook keeps them apart."""
    found = [each for grid in grids for each in _tables_on(grid, layout, settings, section)]
    if len(found) == 1:
        return _as_one(found, remarks), None
    main = _main(found, settings) or [max(found, key=lambda each: each.score)]
    rest = [each for each in found if each not in main]
    hours = [each for each in rest if _holds_only(each, "hours")]
    # The hours in a log are those of an event, such as the hours lost.
    is_table = not is_log(main[0].sheet, layout)
    if not (hours or main[0].has("hours", "workers")):
        hours = [each for each in rest if _holds_only(each, "workers")]
    if hours and is_table and main[0].has("hours"):
        raise rival_sheets([each.grid for each in main + hours], section)
    table = _as_one(main, remarks)
    if others := [each.grid.title for each in found if each not in main + hours]:
        table.note(f"the other sheets are not read: {quoted(others)}.")
    if alike := [each.grid.title for each in rest if each not in hours and each.is_obscure]:
        table.warn(
            f"the sheets {quoted(alike)} hold figures by period under headers that are not "
            "understood; if they belong to the table, give them its headers."
        )
    return table, replace(_as_one(hours, remarks), section="data.hours") if hours else None


def _tables_on(grid: Grid, layout: Layout, settings: DatedSource, section: str) -> list[Contents]:
    """A sheet's one table, or its table of cases and its table of hours."""
    whole = contents_of(grid, layout, settings, section)
    if len(pieces := cut_at_headers(grid, layout)) < 2:
        return [whole]
    parts = [contents_of(piece, layout, settings, section) for piece in pieces]
    hours = [each for each in parts if _holds_only(each, "hours")]
    cases = [each for each in parts if each.has_cases]
    if len(hours) == len(cases) == 1 and not cases[0].has("hours"):
        return cases + hours
    for each in parts:
        unread = len(each.sheet) > 2 and each.sheet.rows[-1] < whole.sheet.rows.min(initial=10**9)
        if unread and (each.has_cases or each.has("hours")) and not whole.sheet.sideways:
            whole.sheet.warn(
                f"the table that starts in {each.sheet.line(0)} is not read; if it belongs to "
                "the one below it, give it the same headers."
            )
    return [whole]


def _main(found: Sequence[Contents], settings: DatedSource) -> list[Contents]:
    named = named_headers(settings)
    fit = [each for each in found if all(map(each.sheet.find, named))] or found
    if not isinstance(settings, DataSettings):
        return [each for each in fit if each.has("hours", "workers")]
    if settings.events:
        return [each for each in fit if each.dated and not each.has("hours")]
    return _tables_or_logs(fit)


def _tables_or_logs(found: Sequence[Contents]) -> list[Contents]:
    """The sheets of cases by period, or else those of events."""
    logs = [each for each in found if each.dated and is_log(each.sheet, each.layout)]
    tables = [each for each in found if each not in logs and each.has("count", "rate", "value")]
    return tables if any(each.has_cases for each in tables) else logs or tables


def _holds_only(found: Contents, kind: str) -> bool:
    settings = found.settings
    if not isinstance(settings, DataSettings) or settings.hours or "hours" in settings.columns:
        return False
    planned = is_plan(found.grid.title, vocabulary_of(found.layout))
    return found.has(kind) and not (found.has_cases or planned)


def _as_one(found: Sequence[Contents], remarks: Remarks) -> Sheet:
    is_settled = len(found) == 1 or isinstance(found[0].settings.sheet, list)
    kept = found if is_settled else _parts(found)
    for each in kept:
        tell_of(each.grid, remarks)
        remarks.notes += each.sheet.remarks.notes
        remarks.warnings += each.sheet.remarks.warnings
    first, *rest = (replace(each.sheet, remarks=remarks) for each in kept)
    if others := [each.grid.title for each in found if each not in kept]:
        first.note(f"left out as summaries or plans: the sheets {quoted(others)}.")
    if not rest:
        return first
    first = replace(first, source=first.source.rpartition(", sheet ")[0])
    return stacked([first, *rest], [e.grid.title for e in kept], vocabulary_of(kept[0].layout))


def _parts(found: Sequence[Contents]) -> list[Contents]:
    """The sheets that are each a site's or a year's. If that is in doubt, the user must choose."""
    vocabulary = vocabulary_of(found[0].layout)
    actual = [each for each in found if not is_plan(each.grid.title, vocabulary)]
    if len(actual) == 1:
        return actual
    kept = [each for each in actual if not _is_summary(each.grid.title)]
    names = {" ".join(_VERSION.sub(" ", folded(each.grid.title)).split()) for each in kept}
    alike = are_alike([each.sheet for each in kept], vocabulary)
    if not alike or len(names - {""}) < max(2, len(kept)) or _repeat_one_another(kept):
        grids = [each.grid for each in (kept if alike and len(kept) > 1 else found)]
        raise rival_sheets(grids, found[0].sheet.section, may_stack=alike and len(kept) > 1)
    return kept


def _is_summary(title: str) -> bool:
    rest = find_year(title)[1]
    return is_only_total(rest) or bool(_SUMMARY.fullmatch(folded(rest)))


def _repeat_one_another(found: Sequence[Contents]) -> bool:
    """Whether two sheets hold mostly the same hours, which are not round figures."""
    held = []
    for each in found:
        said = map(vocabulary_of(each.layout), each.sheet.headers)
        columns = [at for at, facets in enumerate(said) if facets.kind == "hours" and facets.usable]
        held.append({n for at in columns for n in rough_numbers(each.sheet, at) if n % 1000 > 0})
    pairs = combinations(held[:100], 2)
    return any(len(one & other) > max(2, 0.6 * min(len(one), len(other))) for one, other in pairs)
