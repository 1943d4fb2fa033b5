"""Finds the table on a grid, however it is laid out, and the sheets that belong together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

from calibrate._core.notices import Notice
from calibrate.data.dates import find_year
from calibrate.data.event_types import is_log, names_type
from calibrate.data.facets import Vocabulary, is_plan, vocabulary_of
from calibrate.data.headers import (
    Level,
    header_row,
    is_only_total,
    named_headers,
    names_group,
    notices_of,
    rival_sheets,
    time_role,
    upright,
)
from calibrate.data.keys import holds_dates
from calibrate.data.matching import is_known
from calibrate.data.numbers import holds_amounts, is_number, rough_numbers
from calibrate.data.reshaping import (
    are_alike,
    by_headings,
    is_key,
    site_in,
    stacked,
    unfolded,
    widened,
)
from calibrate.data.sheet import Grid, Sheet
from calibrate.data.turned import turned
from calibrate.model.layout import Column, Layout
from calibrate.model.names import compact, folded, text_of
from calibrate.settings.data import DataSettings, DatedSource, as_list

_MOST_ROWS = 5000
# Words that name a version or a view of a table, and no site.
_VERSION = re.compile(
    r"\b(sheet|tabelle|feuil|hoja|table|page|old|new|copy of|copy|draft|final|backup|rev|revised|"
    r"original|v|archive|raw|clean|data|report|weekly|monthly|quarterly|annual)\W*\d*\b|\(\d+\)"
)
_SUMMARY = re.compile(
    r"((hse|safety|projects?|sites?) )?((summary|dashboard|overview|consolidated|combined|company|"
    r"group|corporate|all|template|example|blank|charts?) ?)+"
)


@dataclass(frozen=True, eq=False)
class Contents:
    """The table on one grid, and what it has in it."""

    grid: Grid
    sheet: Sheet
    # The number of its headers that are known.
    score: int
    layout: Layout
    settings: DatedSource

    @cached_property
    def columns(self) -> set[Column]:
        """The model's columns that it has, if it also says when its rows are."""
        sheet, named = self.sheet, self.settings.columns
        found = {
            c for c in self.layout.columns if any(map(sheet.find, as_list(named.get(c.name, []))))
        }
        for at in sheet.filled_columns:
            facets = vocabulary_of(self.layout)(sheet.headers[at])
            apart = facets.unrelated or facets.planned or (facets.stand_in and facets.unknown)
            if facets.column and not apart and holds_amounts(sheet, at):
                found.add(facets.column)
        return found & set(self.layout.columns) if self.dated else set()

    @cached_property
    def dated(self) -> bool:
        sheet, title = self.sheet, self.grid.title
        return bool(self.layout.time_optional or (title and not site_in(title))) or any(
            time_role(sheet.headers[at], self.layout) or holds_dates(sheet, at)
            for at in sheet.filled_columns
        )

    @property
    def is_obscure(self) -> bool:
        """Whether it has dates and figures, and nothing says what any of the figures are."""
        sheet, vocabulary = self.sheet, vocabulary_of(self.layout)
        figures = (at for at in sheet.filled_columns if not is_key(sheet.headers[at], vocabulary))
        said = [vocabulary(sheet.headers[at]) for at in figures if holds_amounts(sheet, at)]
        plain = any(each.column or each.unrelated for each in (*said, vocabulary(self.grid.title)))
        return bool(self.layout.cases and said) and self.dated and not plain

    def has(self, *kinds: str) -> bool:
        return any(column.kind in kinds for column in self.columns)

    @property
    def has_cases(self) -> bool:
        return any(column.classes or column.rate_of for column in self.columns)


def cut_at_headers(grid: Grid, layout: Layout) -> list[Grid]:
    """The tables below one another that have different headers, each with the titles above it."""
    if len(grid.cells) > _MOST_ROWS or not layout.cases:
        return [grid]
    vocabulary, starts, last, top = vocabulary_of(layout), list[int](), None, 0
    for at, row in enumerate(grid.cells):
        texts = [text_of(cell) for cell in row if cell != ""]
        if len(texts) > 1 and any(map(is_number, texts)):
            top = at + 1
        elif texts != last and top not in starts:
            is_header = any(time_role(text, layout) for text in (*texts[:2], *texts[-1:]))
            if is_header and any(vocabulary(text).column for text in texts):
                starts.append(top)
                last = texts
    return [grid.between(*rows) for rows in pairwise([0, *starts[1:], len(grid.cells)])]


def contents_of(grid: Grid, layout: Layout, settings: DatedSource) -> Contents:
    vocabulary = vocabulary_of(layout)
    named = [*named_headers(settings), *(h for each in layout.formats for h in each.headers)]
    wanted = set(map(compact, named))

    def known(text: str) -> bool:
        # A log's rows hold known words too, so its headers of types must count.
        of_log = bool(layout.cases) and names_type(text)
        return compact(text) in wanted or is_known(text, layout) or of_log

    row, score = header_row(grid, known)
    sheet, levels = upright(grid, row, vocabulary)
    if not _counts_events(settings) and not any(map(sheet.find, named)):
        levels += _level_of_title(sheet, levels, grid.title, vocabulary)
    sheet = _in_year_of_title(unfolded(sheet, levels, vocabulary), grid.title)
    found = Contents(grid, _widened(sheet, layout, settings), score, layout, settings)
    if score > 1 and (_counts_events(settings) or found.columns):
        return found
    if not (parts := list(turned(grid, vocabulary))):
        return found
    sheet = parts[0] if len(parts) == 1 else _below_one_another(parts, vocabulary)
    sheet = _in_year_of_title(sheet, grid.title)
    return Contents(grid, _widened(sheet, layout, settings), max(score, 2), layout, settings)


def _level_of_title(
    sheet: Sheet, levels: Sequence[Level], title: str, vocabulary: Vocabulary
) -> list[Level]:
    """A sheet's name, such as "Hours", where its headers only say where or whose."""
    name = find_year(title)[1]
    named, said = vocabulary(name), [vocabulary(text) for level in levels for text in level]
    if named.kind not in ("hours", "count") or named.stand_in or not named.usable:
        return []
    if any(f.kind in ("hours", "count", "rate") for f in said) or is_log(sheet, vocabulary.layout):
        return []

    def takes_it(at: int, header: str) -> bool:
        own = vocabulary(header)
        other = own.unrelated or (own.column and not names_group(header, vocabulary))
        is_time = is_key(header, vocabulary) or holds_dates(sheet, at)
        return bool(header) and not (other or is_time) and holds_amounts(sheet, at)

    return [[name if takes_it(at, header) else "" for at, header in enumerate(sheet.headers)]]


def _in_year_of_title(sheet: Sheet, title: str) -> Sheet:
    """A sheet's name gives the year if no caption does."""
    year = find_year(title)[0]
    if year is None or any(find_year(text)[0] for text in sheet.captions):
        return sheet
    return replace(sheet, captions=(str(year), *sheet.captions))


def _counts_events(settings: DatedSource) -> bool:
    return isinstance(settings, DataSettings) and bool(settings.events)


def _below_one_another(parts: Sequence[Sheet], vocabulary: Vocabulary) -> Sheet:
    """Tables of successive periods on one sheet, each in the last year that a title names."""
    years = []
    for part in parts:
        found = [year for text in part.captions if (year := find_year(text)[0])]
        years.append(str(found[-1]) if found else "")
    return stacked([replace(part, captions=()) for part in parts], years, vocabulary)


def _widened(sheet: Sheet, layout: Layout, settings: DatedSource) -> Sheet:
    if settings.repeats == "sum" or _counts_events(settings) or is_log(sheet, layout):
        return sheet
    sheet = by_headings(sheet, vocabulary_of(layout))
    # Settings that were written for the rows as they stand keep them so.
    if any(map(sheet.find, named_headers(settings))):
        return sheet
    ignored = [at for header in settings.ignore for at in sheet.find(header)]
    return widened(sheet, vocabulary_of(layout), ignored)


def find_tables(
    grids: Sequence[Grid], layout: Layout, settings: DatedSource, notices: list[Notice]
) -> tuple[Sheet, Sheet | None]:
    """The table, and its hours if the workbook keeps them apart."""
    found = [each for grid in grids for each in _tables_on(grid, layout, settings)]
    if len(found) == 1:
        return _as_one(found, notices), None
    main = _main(found, settings) or [max(found, key=lambda each: each.score)]
    rest = [each for each in found if each not in main]
    hours = [each for each in rest if _holds_only(each, "hours")]
    # The hours in a log are those of an event, such as the hours lost.
    is_table = not is_log(main[0].sheet, layout)
    if not (hours or main[0].has("hours", "workers")):
        hours = [each for each in rest if _holds_only(each, "workers")]
    if hours and is_table and main[0].has("hours"):
        raise rival_sheets([each.grid for each in main + hours])
    table = _as_one(main, notices)
    if others := [each.grid.title for each in found if each not in main + hours]:
        table.notice("sheets_unread", sheets=others)
    if alike := [each.grid.title for each in rest if each not in hours and each.is_obscure]:
        table.notice("sheets_not_understood", sheets=alike)
    if not hours:
        return table, None
    apart = _as_one(hours, notices)
    return table, replace(apart, grid=replace(apart.grid, section="data.hours"))


def _tables_on(grid: Grid, layout: Layout, settings: DatedSource) -> list[Contents]:
    """A sheet's one table, or its table of cases and its table of hours."""
    whole = contents_of(grid, layout, settings)
    if len(pieces := cut_at_headers(grid, layout)) < 2:
        return [whole]
    parts = [contents_of(piece, layout, settings) for piece in pieces]
    hours = [each for each in parts if _holds_only(each, "hours")]
    cases = [each for each in parts if each.has_cases]
    if len(hours) == len(cases) == 1 and not cases[0].has("hours"):
        return cases + hours
    for each in parts:
        unread = len(each.sheet) > 2 and each.sheet.rows[-1] < whole.sheet.rows.min(initial=10**9)
        if unread and (each.has_cases or each.has("hours")) and not whole.sheet.sideways:
            whole.sheet.notice("upper_table_unread", row=each.sheet.line(0))
    return [whole]


def _main(found: Sequence[Contents], settings: DatedSource) -> list[Contents]:
    """The sheets of cases by period, or else those of events; for `[data.hours]`, of exposure."""
    named = named_headers(settings)
    fit = [each for each in found if all(map(each.sheet.find, named))] or found
    if not isinstance(settings, DataSettings):
        return [each for each in fit if each.has("hours", "workers")]
    if settings.events:
        return [each for each in fit if each.dated and not each.has("hours")]
    logs = [each for each in fit if each.dated and is_log(each.sheet, each.layout)]
    tables = [each for each in fit if each not in logs and each.has("count", "rate", "value")]
    return tables if any(each.has_cases for each in tables) else logs or tables


def _holds_only(found: Contents, kind: str) -> bool:
    settings = found.settings
    if not isinstance(settings, DataSettings) or settings.hours or "hours" in settings.columns:
        return False
    planned = is_plan(found.grid.title, vocabulary_of(found.layout))
    return found.has(kind) and not (found.has_cases or planned)


def _as_one(found: Sequence[Contents], notices: list[Notice]) -> Sheet:
    """The tables stacked. What each has to tell joins `notices`, which the result goes on with."""
    is_settled = len(found) == 1 or isinstance(found[0].settings.sheet, list)
    kept = found if is_settled else _parts(found)
    for each in kept:
        notices += [*notices_of(each.grid), *each.sheet.notices]
    first, *rest = (replace(each.sheet, notices=notices) for each in kept)
    if others := [each.grid.title for each in found if each not in kept]:
        first.notice("summary_sheets_left_out", sheets=others)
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
        raise rival_sheets(grids, may_stack=alike and len(kept) > 1)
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
