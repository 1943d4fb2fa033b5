"""Which of a file's columns add up to each of the model's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from calibrate._core.errors import InputError
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.apply.logs import mark_of
from calibrate.data.apply.records import is_spare
from calibrate.data.event_types import YES
from calibrate.data.facets import vocabulary_of
from calibrate.data.propose.figures import Figures, Sum, figures_of, people_of
from calibrate.data.propose.totals import Totals
from calibrate.data.sheet import Sheet
from calibrate.data.vocabulary import says
from calibrate.model.layout import BY_HAZARD, POTENTIAL, SERIOUS, Column
from calibrate.model.names import compact, folded, text_of
from calibrate.settings.data import DatedSource


def match_columns(figures: Figures, columns: Sequence[Column], plan: DatedSource) -> dict[str, Sum]:
    """The plan comes first, then the model's own names, then the headers' facets."""
    sums = _named(figures, columns, plan)
    unnamed = [column for column in columns if column.name not in plan.columns]
    own_only = any(people_of(figures.said(each)) == {"own"} for each in sums.values())
    plain_is_own = _plain_is_own(figures, columns, sums)
    # A name as it stands comes before another spelling of it, and that before one with a unit.
    for spelling in (text_of, compact, None):
        for column in [each for each in unnamed if not each.aliases and each.name not in sums]:
            free = figures.without(at for each in sums.values() for at in each)
            same = [at for at in free.usable_as(column) if not free.facets[at].groups]
            if spelling:
                name = spelling(column.name)
                same = [at for at in free.facets if spelling(free.sheet.headers[at]) == name]
            if same:
                sums[column.name] = [free.sheet.only(column.name, same)]
    for column in [each for each in unnamed if each.aliases]:
        free = figures.without(at for each in sums.values() for at in each)
        spare = is_spare(column, figures.layout, sums)
        if spare or not (column.kind in ("hours", "workers") or column.classes):
            found = _plainest(free, column, spare, sums.get(column.rate_of or "", ()))
        elif found := _candidates(free, column, own_only):
            found = _by_sheet(free, column, found) or Totals(free, column, plain_is_own).of(found)
        if found:
            sums[column.name] = found
    return sums


def _named(figures: Figures, columns: Sequence[Column], plan: DatedSource) -> dict[str, Sum]:
    sheet, sums = figures.sheet, dict[str, Sum]()
    for column in columns:
        sources = sheet.columns(plan.columns.get(column.name, []))
        fault = f"{sheet.source}: {sheet.named(sources)} cannot be"
        if len(set(sources)) < len(sources) or (column.kind == "rate" and len(sources) > 1):
            raise InputError(f"{fault} added up; name each count or amount once, or one rate")
        if any(at in each for each in sums.values() for at in sources):
            raise InputError(f"{fault} both {column.meaning} and another column; name each once")
        if len(sources) > 1 and (twice := figures.counted_twice(sources)):
            choices = figures.each_once(sources), [at for at in sources if at != twice[0]]
            raise Question(
                notice(
                    "total_with_its_parts",
                    sheet.source,
                    remedies=[sheet.taking(column.name, each) for each in choices],
                    total=sheet.title(twice[0]),
                    parts=sheet.titles(twice[1]),
                )
            )
        if sources:
            sums[column.name] = sources
    return sums


def _plain_is_own(
    figures: Figures, columns: Sequence[Column], sums: Mapping[str, Sum]
) -> bool | None:
    """What the plan says of a plain header of the hours or the cases holds for both."""
    every = figures.said(range(len(figures.sheet.headers)))
    for column in [each for each in columns if each.kind == "hours" or each.classes]:
        people = [each.people for each in figures.said(sums.get(column.name, ()))]
        if "" in people and any(f.column is column and f.people == "hired" for f in every):
            return "hired" in people
    return None


def _by_sheet(figures: Figures, column: Column, found: Sum) -> list[int]:
    """Where each of the stacked sheets has other columns for the total, those of them all."""
    sheet, used, unused = figures.sheet, set[int](), set[int]()
    blocks = (
        [] if sheet.blocks is None else [sheet.blocks == n for n in dict.fromkeys(sheet.blocks)]
    )
    held = [[at for at in found if np.nansum(figures.numbers(at)[rows])] for rows in blocks]
    is_absent = [not sheet.filled[rows, at].any() for rows in blocks for at in found]
    if not any(is_absent):
        return []
    for rows, own in zip(blocks, held, strict=True):
        part = figures_of(sheet.keep(rows), figures.layout, own)
        total = Totals(part, column).of(own) if own else []
        used, unused = used | {*total}, unused | ({*own} - {*total})
    return [] if used & unused else sorted(used)


def _running(figures: Figures, column: Column) -> list[int]:
    return figures.where(
        lambda each: each.column is column and each.clear and each.running and not each.planned
    )


def _candidates(figures: Figures, column: Column, own_only: bool) -> list[int]:
    found, facets = figures.usable_as(column) or _running(figures, column), figures.facets
    if own_only:
        found = [at for at in found if facets[at].people != "hired"] or found
    # Deaths alone are too few, and beside recordable cases "Incidents" count something wider.
    if all(facets[at].classes and not facets[at].classes[0].essential for at in found):
        return []
    proper = [at for at in found if not facets[at].stand_in]
    return proper if proper and not figures.definition(column, proper) else found


def _plainest(figures: Figures, column: Column, spare: bool, counts: Sum) -> list[int]:
    """For a column that the rate of cases does not rest on. A rate is checked against `counts`."""
    facets, vocabulary, sheet = figures.facets, vocabulary_of(figures.layout), figures.sheet
    found, adds = figures.usable_as(column), column.kind not in ("rate", "value")
    if column.kind == "rate" and not (found or spare):
        found = _running(figures, column)
    plain = [at for at in found if not facets[at].groups]
    plain = [at for at in plain if not facets[at].stand_in] or plain
    plain = [at for at in plain if vocabulary.is_name(sheet.headers[at])] or plain
    if not plain:
        with suppress(Question):
            return Totals(figures, column).of(found) if len(found) > 1 and adds else []
    # Rivals for a column that is not needed are no reason to stop.
    if not plain or (spare and len(plain) > 1):
        return []
    cases = figures.layout.case_column
    is_narrower = cases and counts and not figures.definition(cases, counts)
    if is_narrower and figures.definition(column, plain):
        return []
    return [sheet.only(column.name, plain, adds)]


def match_breakdown(figures: Figures, cases: Sum) -> dict[str, Sum]:
    """The classes of the cases, their days and their cost, as far as the file is clear on them."""
    column, found = figures.layout.case_column, dict[str, Sum]()
    assert column is not None
    said = dict(zip(cases, figures.said(cases), strict=True))
    people = people_of(said.values())
    for each in column.classes:
        beside = [at for at in figures.usable_as(column) if each in figures.facets[at].classes]
        used = [at for at in cases if said[at].classes == (each,)]
        found[each.name] = used or _of_everyone(figures, column, beside, people)
    for outcome in figures.layout.outcomes:
        found[outcome.name] = _of_everyone(figures, outcome, figures.usable_as(outcome), people)
    return {name: sources for name, sources in found.items() if sources}


def match_tallies(figures: Figures) -> dict[str, Sum]:
    """A table's counts of serious and potentially serious events, and those by hazard."""
    headers, found = figures.sheet.headers, dict[str, Sum]()
    for role in (SERIOUS, POTENTIAL):
        own = [at for at in figures.facets if _marks(headers[at]) == role]
        # Only those of different employers are sure not to overlap.
        whole = [at for at in own if not figures.facets[at].groups]
        found[role] = [max(whole, key=lambda at: figures.size([at]))] if whole else own
    return found | {headers[at]: [at] for at in figures.facets if headers[at] in BY_HAZARD}


def match_marks(sheet: Sheet, free: Sum, types: Sum) -> dict[str, Sum]:
    """A log's columns that mark an event as serious, or as potentially so."""
    found: dict[str, list[int]] = {SERIOUS: [], POTENTIAL: []}
    for at in [*free, *types]:
        header = sheet.headers[at]
        if role := _marks(header):
            found[role].append(at)
        elif says("scale", header) or at in types:
            role = POTENTIAL if says("might", header) else SERIOUS
            grades = [each for each in sheet.labels(at) if folded(each) not in YES]
            # A type that is a death is counted as one already.
            grades = [each for each in grades if at not in types or not says("fatal", each)]
            found[role] += [at] if any(mark_of(each, role) for each in grades) else []
    return {**found}


def _marks(header: str) -> str:
    """`SERIOUS` or `POTENTIAL`, for a header that names such events and nothing else."""
    if not says("harm_header", header):
        return ""
    return POTENTIAL if says("potential", header) else SERIOUS if says("serious", header) else ""


def _of_everyone(figures: Figures, column: Column, columns: Sum, people: set[str]) -> Sum:
    facets = {at: replace(figures.facets[at], classes=()) for at in columns}
    facets = {at: f for at, f in facets.items() if people != {"own"} or f.people != "hired"}
    with suppress(Question):
        found = Totals(replace(figures, facets=facets), column).of(list(facets)) if facets else []
        whose = people_of(figures.said(found))
        if len(whose) != 1 or whose == people or column.kind == "money":
            return found
    return []
