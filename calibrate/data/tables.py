"""Finds the table on a grid, however it is laid out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from calibrate.data.dates import find_year
from calibrate.data.event_types import is_log
from calibrate.data.facets import Vocabulary, vocabulary_of
from calibrate.data.headers import (
    MOST_ROWS,
    Level,
    header_row,
    holds_dates,
    named_headers,
    names_group,
    time_role,
    upright,
)
from calibrate.data.numbers import holds_amounts, is_number
from calibrate.data.reshaping import by_headings, is_key, site_in, unfolded, widened
from calibrate.data.sheet import Grid, Sheet
from calibrate.data.turned import turned
from calibrate.data.vocabulary import says
from calibrate.model.layout import Column, Layout
from calibrate.model.names import compact, text_of
from calibrate.settings.data import DataSettings, DatedSource, as_list


@dataclass(frozen=True, eq=False)
class Contents:
    """The table on one grid, and what it has in it."""

    sheet: Sheet
    # The number of its headers that are known.
    score: int
    layout: Layout
    settings: DatedSource
    # Whether the grid holds the cases in one table and the hours in another.
    is_paired: bool = False
    # The first row of another table on the grid, which has other headers and is not read.
    unread: str = ""

    @property
    def title(self) -> str:
        return self.sheet.grid.title

    @cached_property
    def is_log(self) -> bool:
        return is_log(self.sheet, self.layout)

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
        sheet, title = self.sheet, self.title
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
        plain = any(each.column or each.unrelated for each in (*said, vocabulary(self.title)))
        return bool(self.layout.cases and said) and self.dated and not plain

    def has(self, *kinds: str) -> bool:
        return any(column.kind in kinds for column in self.columns)

    @property
    def has_cases(self) -> bool:
        return any(column.classes or column.rate_of for column in self.columns)


def table_on(grid: Grid, layout: Layout, settings: DatedSource) -> Contents:
    """The grid's table of cases or, for the section `data.hours`, its table of hours."""
    whole, wants_hours = _contents(grid, layout, settings), grid.section == "data.hours"
    if len(pieces := _cut_at_headers(grid, layout)) > 1:
        parts = [_contents(piece, layout, settings) for piece in pieces]
        hours = [each for each in parts if each.has("hours") and not each.has_cases]
        cases = [each for each in parts if each.has_cases]
        if len(hours) == len(cases) == 1 and not cases[0].has("hours"):
            return replace((hours if wants_hours else cases)[0], is_paired=True)
        for each in parts:
            above = len(each.sheet) > 2 and each.sheet.rows[-1] < min(whole.sheet.rows, default=0)
            if above and (each.has_cases or each.has("hours")) and not whole.sheet.sideways:
                return replace(whole, unread=each.sheet.line(0))
    if wants_hours and not whole.columns:
        # Its headers may only name the sites.
        by_site = _contents(replace(grid, subject="Hours"), layout, settings)
        return by_site if by_site.sheet.blocks is not None else whole
    return whole


def _cut_at_headers(grid: Grid, layout: Layout) -> list[Grid]:
    """The tables below one another that have different headers, each with the titles above it."""
    if len(grid.cells) > MOST_ROWS or not layout.cases:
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


def _contents(grid: Grid, layout: Layout, settings: DatedSource) -> Contents:
    vocabulary = vocabulary_of(layout)
    formats = (header for each in layout.formats for header in each.headers)
    wanted = set(map(compact, (*named_headers(settings), *formats)))

    def known(text: str) -> bool:
        facets = vocabulary(text)
        # A log's rows hold known words too, so its headers of types must count.
        of_log = bool(layout.cases) and len(text) < 40 and says("type", text)
        of_model = facets.column in layout.columns and facets.clear
        return compact(text) in wanted or is_key(text, vocabulary) or of_model or of_log

    row, score = header_row(grid, known)
    sheet, levels = upright(grid, row, vocabulary)
    if not _stands_as_it_is(sheet, layout, settings):
        levels += _level_of_title(sheet, levels, grid.subject, vocabulary)
    sheet = _by_period(unfolded(sheet, levels, vocabulary), layout, settings)
    found = Contents(sheet, score, layout, settings)
    if score > 1 and (_counts_events(settings) or found.columns):
        return found
    if (across := turned(grid, vocabulary)) is None:
        return found
    return replace(found, sheet=_by_period(across, layout, settings), score=max(score, 2))


def _stands_as_it_is(sheet: Sheet, layout: Layout, settings: DatedSource) -> bool:
    """Settings that were written for these very rows and figures keep them so."""
    named = [as_list(given) for name, given in settings.columns.items() if name in layout.kinds]
    found = [bool(sheet.find(header)) for headers in named for header in headers]
    is_filtered = any(map(sheet.find, settings.where))
    return _counts_events(settings) or is_filtered or (any(found) and all(found))


def _level_of_title(
    sheet: Sheet, levels: Sequence[Level], title: str, vocabulary: Vocabulary
) -> list[Level]:
    """A sheet's name, such as "Hours", where its headers only say where or whose."""
    name = find_year(title)[1]
    named, said = vocabulary(name), [vocabulary(text) for level in levels for text in level]
    if named.kind not in ("hours", "count", "workers") or named.stand_in or not named.usable:
        return []
    if any(f.kind in ("hours", "count", "rate") for f in said) or is_log(sheet, vocabulary.layout):
        return []

    def takes_it(at: int, header: str) -> bool:
        own = vocabulary(header)
        other = own.unrelated or (own.column and not names_group(header, vocabulary))
        is_time = is_key(header, vocabulary) or holds_dates(sheet, at)
        return bool(header) and not (other or is_time) and holds_amounts(sheet, at)

    return [[name if takes_it(at, header) else "" for at, header in enumerate(sheet.headers)]]


def _counts_events(settings: DatedSource) -> bool:
    return isinstance(settings, DataSettings) and settings.counts_events


def _by_period(sheet: Sheet, layout: Layout, settings: DatedSource) -> Sheet:
    """With one row a site and period, unless it is a log or its rows are to be added up."""
    # A sheet's name gives the year if no caption does.
    year = find_year(sheet.grid.title)[0]
    if year and not any(find_year(text)[0] for text in sheet.captions):
        sheet = replace(sheet, captions=(str(year), *sheet.captions))
    if settings.repeats == "sum" or _counts_events(settings) or is_log(sheet, layout):
        return sheet
    sheet = by_headings(sheet, vocabulary_of(layout))
    ignored = [at for header in settings.ignore for at in sheet.find(header)]
    return widened(sheet, vocabulary_of(layout), ignored, _stands_as_it_is(sheet, layout, settings))
