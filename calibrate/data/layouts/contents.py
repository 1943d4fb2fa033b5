"""The table that one grid holds, however it is laid out, and what that table has in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from calibrate.data.cells.grids import Grid
from calibrate.data.cells.headers import header_row
from calibrate.data.cells.numbers import holds_amounts, is_number
from calibrate.data.cells.years import find_year
from calibrate.data.columns.event_types import is_log, names_type
from calibrate.data.columns.facets import Vocabulary, vocabulary_of
from calibrate.data.columns.matching import is_known
from calibrate.data.columns.time_columns import holds_dates, time_role
from calibrate.data.layouts.header_levels import Level, names_group, upright
from calibrate.data.layouts.long_form import widened
from calibrate.data.layouts.stacking import by_headings, is_key, site_in, stacked, unfolded
from calibrate.data.layouts.turned import turned
from calibrate.model.layout import Column, Layout
from calibrate.model.names import compact, text_of
from calibrate.model.sheet import Sheet
from calibrate.settings.data import DataSettings, DatedSource, as_list

_MOST_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Contents:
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


def named_headers(settings: DatedSource) -> list[str]:
    named = [header for headers in settings.columns.values() for header in as_list(headers)]
    for events in settings.events.values() if isinstance(settings, DataSettings) else ():
        named += [*events.where, *as_list(events.sum)]
    return [*named, *settings.where]


def cut_at_headers(grid: Grid, layout: Layout) -> list[Grid]:
    """The tables below one another that have different headers, each with the titles above it."""
    vocabulary, starts, last, top = vocabulary_of(layout), list[int](), None, 0
    for at, row in enumerate(grid.cells if len(grid.cells) <= _MOST_ROWS and layout.cases else ()):
        texts = [text_of(cell) for cell in row if cell != ""]
        if len(texts) > 1 and any(map(is_number, texts)):
            top = at + 1
        elif texts != last and top not in starts:
            is_header = any(time_role(text, layout) for text in (*texts[:2], *texts[-1:]))
            if is_header and any(vocabulary(text).column for text in texts):
                starts, last = [*starts, top], texts
    return [grid.between(*rows) for rows in pairwise([0, *starts[1:], len(grid.cells)])]


def contents_of(grid: Grid, layout: Layout, settings: DatedSource, section: str) -> Contents:
    vocabulary = vocabulary_of(layout)
    named = [*named_headers(settings), *(h for each in layout.formats for h in each.headers)]
    wanted = set(map(compact, named))

    def known(text: str) -> bool:
        # A log's rows hold known words too, so its headers of types must count.
        of_log = bool(layout.cases) and names_type(text)
        return compact(text) in wanted or is_known(text, layout) or of_log

    row, score = header_row(grid, known)
    sheet, levels = upright(grid, row, vocabulary, section)
    if not _counts_events(settings) and not any(map(sheet.find, named)):
        levels += _level_of_title(sheet, levels, grid.title, vocabulary)
    sheet = _in_year_of_title(unfolded(sheet, levels, vocabulary), grid.title)
    found = Contents(grid, _widened(sheet, layout, settings), score, layout, settings)
    if score > 1 and (_counts_events(settings) or found.columns):
        return found
    if not (parts := list(turned(grid, vocabulary, section))):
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

    return [[name * takes_it(*each) for each in enumerate(sheet.headers)]]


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
