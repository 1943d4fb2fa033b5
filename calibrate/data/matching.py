"""Which of a file's columns are the model's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np

from calibrate._core.errors import InputError, unknown
from calibrate.data.facets import Facets, vocabulary_of
from calibrate.data.headers import names_site, time_role
from calibrate.data.keys import TIME_KEYS
from calibrate.data.numbers import holds_amounts, rough_numbers
from calibrate.data.sheet import Sheet
from calibrate.data.totals import Figures, Match, definition_of, only, people_of
from calibrate.model.layout import Column, Layout
from calibrate.model.names import compact, text_of
from calibrate.settings.data import DatedSource, as_list

# A class with more than this many times the other classes' cases in a row is one of days.
_DAYS_A_CASE = 3
# Words and initials that say that cases are counted.
_NOUN = re.compile(r"(?i)case|injur|incident|accident|claim|\b[a-z]{2,3}[ic]s?\b")


def sources_of(matches: Iterable[Match]) -> list[int]:
    return [at for match in matches for at in match.sources]


def figures_of(sheet: Sheet, layout: Layout, free: Sequence[int]) -> Figures:
    vocabulary = vocabulary_of(layout)
    facets = {
        at: vocabulary(sheet.headers[at])
        for at in free
        if not names_site(sheet.headers[at]) and holds_amounts(sheet, at)
    }
    figures = Figures(sheet, layout, facets, cache(partial(rough_numbers, sheet)))
    if cases := next((column for column in layout.columns if column.classes), None):
        # Some headers can only be read beside the others, and each step builds on the last.
        for settle in (_of_the_firm, _days_or_cases, _short_classes, _like_days):
            facets |= settle(figures, cases)
    return figures


def _of_the_firm(figures: Figures, cases: Column) -> dict[int, Facets]:
    """A firm's name over hours and cases, beside the contractors', says as much as no name."""
    main = figures.where(lambda each: each.kind == "hours" or each.column is cases)
    said = {at: figures.facets[at] for at in main if replace(figures.facets[at], unknown=()).usable}
    named = {at: each for at, each in said.items() if people_of([each]) != {"hired"}}
    names = {each.unknown for each in named.values()}
    kinds = [{said[at].kind for at in group} for group in (named, said.keys() - named)]
    if len(names) != 1 or min(map(len, kinds)) < 2:
        return {}
    return {at: replace(each, unknown=()) for at, each in named.items()}


def _days_or_cases(figures: Figures, cases: Column) -> dict[int, Facets]:
    either = figures.where(lambda each: each.kind == "days" and each.classes)
    counts = [at for at in either if _counts_cases(figures, at, figures.usable_as(cases))]
    # Of two that are alike, the days follow the cases.
    firsts = {(*figures.facets[at].groups.items(),): at for at in reversed(counts)}
    return {at: replace(figures.facets[at], column=cases) for at in firsts.values()}


def _short_classes(figures: Figures, cases: Column) -> dict[int, Facets]:
    """Straight after the class before it, "Other" is short for "Other cases"."""
    found, pairs = {}, {two for known in cases.definitions for two in pairwise(known.classes)}
    for at in figures.where(lambda each: each.unknown and not each.column):
        fuller = vocabulary_of(figures.layout)(f"{figures.sheet.headers[at]} cases")
        before = figures.facets.get(at - 1, Facets())
        if before.column is cases and fuller.clear and (*before.classes, *fuller.classes) in pairs:
            found[at] = fuller
    return found


def _like_days(figures: Figures, cases: Column) -> dict[int, Facets]:
    """A header such as "Lost time" may hold days, if it is mostly 0 and else far above the rest."""
    facets, found = figures.facets, {}
    counts = [at for at in figures.usable_as(cases) if not facets[at].stand_in]
    held = {at: figures.numbers(at)[figures.numbers(at) > 0] for at in counts}
    lumpy = [
        at
        for at, values in held.items()
        if 0 < 2 * len(values) <= len(figures.sheet) and np.median(values) > _DAYS_A_CASE
    ]
    others = [at for at in counts if at not in lumpy]
    most = max((held[at].max(initial=1) for at in others), default=np.inf)
    for at in lumpy:
        is_bare = facets[at].classes and not _NOUN.search(figures.sheet.headers[at])
        if is_bare and held[at].max() > _DAYS_A_CASE * most:
            # It does if another column has its cases. Otherwise the user must say.
            counted = any(facets[other].classes in ((), facets[at].classes) for other in others)
            found[at] = (
                Facets(unrelated=True) if counted else replace(facets[at], unknown=("days",))
            )
    return found


def _counts_cases(figures: Figures, column: int, counts: Sequence[int]) -> bool:
    """Whether a header such as "Days away" stands for cases, and not for their days."""
    own, values = figures.facets[column], figures.numbers(column)
    alike = {at: figures.facets[at] for at in counts if figures.facets[at].groups == own.groups}
    if any(each.classes == own.classes for each in alike.values()):
        return False
    if totals := [at for at, each in alike.items() if not each.classes]:
        return not (values > figures.numbers(totals[0])).any()
    most = max((np.nanmax(figures.numbers(at), initial=1) for at in alike), default=2)
    return bool(np.nanmax(values, initial=0) <= _DAYS_A_CASE * most)


def is_known(header: str, layout: Layout) -> bool:
    facets = vocabulary_of(layout)(header)
    return len(header) < 200 and bool(
        names_site(header)
        or time_role(header, layout)
        or (facets.column in layout.columns and facets.clear)
    )


def require_known_names(layout: Layout, settings: DatedSource, section: str) -> None:
    names = [column.name for column in (*layout.columns, *layout.outcomes)]
    names += ["site", "cause", *TIME_KEYS]
    for name in settings.columns:
        if name not in names:
            raise unknown("column", name, names, f"[{section}.columns]")


def match_columns(
    figures: Figures, columns: Sequence[Column], settings: DatedSource
) -> list[Match]:
    """Settings come first, then the model's own names, then the headers' facets."""
    matches = _named(figures, columns, settings)
    unnamed = [column for column in columns if column.name not in settings.columns]
    matches |= _by_own_name(figures, [column for column in unnamed if not column.aliases])
    own_only = any(match.people == {"own"} for match in matches.values())
    figures = replace(figures, plain_is_own=_plain_is_own(figures, matches.values()))
    for column in unnamed:
        free = figures.without(sources_of(matches.values()))
        if column.aliases and (match := _recognise(free, column, matches, own_only)):
            matches[column.name] = match
    return [matches[column.name] for column in columns if column.name in matches]


def _plain_is_own(figures: Figures, named: Iterable[Match]) -> bool | None:
    """What a setting says of a plain header of the hours or the cases holds for both."""
    said = list(map(vocabulary_of(figures.layout), figures.sheet.headers))
    for match in named:
        column, whose = match.column, [people_of([said[at]]) for at in match.sources]
        has_hired = any(each.column is column and people_of([each]) == {"hired"} for each in said)
        if (column.kind == "hours" or column.classes) and has_hired and frozenset() in whose:
            return frozenset({"hired"}) in whose
    return None


def _named(figures: Figures, columns: Sequence[Column], settings: DatedSource) -> dict[str, Match]:
    sheet = figures.sheet
    matches: dict[str, Match] = {}
    for column in columns:
        headers = as_list(settings.columns.get(column.name, []))
        sources = tuple(sheet.column(header, f"columns.{column.name}") for header in headers)
        fault = f"{sheet.source}: {sheet.named(sources)} cannot be"
        if len(set(sources)) < len(sources) or (column.kind == "rate" and len(sources) > 1):
            raise InputError(f"{fault} added up; name each count or amount once, or one rate")
        if set(sources) & set(sources_of(matches.values())):
            raise InputError(
                f"{fault} both {column.meaning} and another column; name each header once"
            )
        if sources:
            matches[column.name] = _as_named(figures, column, sources)
    return matches


def _as_named(figures: Figures, column: Column, sources: tuple[int, ...]) -> Match:
    headers = figures.sheet.titles(sources)
    read = map(vocabulary_of(figures.layout), headers)
    # The setting settles that "Days away" counts cases.
    facets = [replace(each, column=column) if each.classes else each for each in read]
    running = all(each.running and each.clear for each in facets)
    definition = definition_of(column, facets, headers)
    people = people_of(facets)
    return Match(column, sources, definition, people, total=True, running=running, settled=True)


def _by_own_name(figures: Figures, columns: Sequence[Column]) -> dict[str, Match]:
    """A name as it stands comes before another spelling of it, and that before one with a unit."""
    sheet, matches = figures.sheet, dict[str, Match]()
    for spelling in (text_of, compact, None):
        for column in columns:
            free = figures.without(sources_of(matches.values()))
            if spelling:
                name = spelling(column.name)
                same = [at for at in free.facets if spelling(sheet.headers[at]) == name]
            else:
                same = [at for at in free.usable_as(column) if not free.facets[at].groups]
            if same and column.name not in matches:
                matches[column.name] = Match(column, (only(sheet, column.name, same),))
    return matches


def is_spare(column: Column, matches: Iterable[Match]) -> bool:
    """A rate beside its counts, and workers beside hours, serve only as checks."""
    return any(
        match.column.name == column.rate_of
        or (column.kind, match.column.kind) == ("workers", "hours")
        for match in matches
    )


def _running(figures: Figures, column: Column) -> list[int]:
    return figures.where(
        lambda each: each.column is column and each.clear and each.running and not each.planned
    )


def _recognise(
    figures: Figures, column: Column, matches: Mapping[str, Match], own_only: bool
) -> Match | None:
    spare = is_spare(column, matches.values())
    if spare or not (column.kind in ("hours", "workers") or column.classes):
        return _secondary(figures, column, matches.get(column.rate_of or ""), spare)
    usable = figures.usable_as(column)
    found = usable or _running(figures, column)
    if own_only:
        found = [at for at in found if people_of([figures.facets[at]]) != {"hired"}] or found
    found = _without_other_kinds(figures, column, found)
    return replace(figures.total(column, found), running=not usable) if found else None


def _without_other_kinds(figures: Figures, column: Column, found: list[int]) -> list[int]:
    """Beside recordable cases, "Incidents" count something wider. Deaths alone are too few."""
    facets = [figures.facets[at] for at in found]
    if all(each.classes and not each.classes[0].essential for each in facets):
        return []
    proper = [at for at in found if not figures.facets[at].stand_in]
    is_whole = proper and not definition_of(column, [figures.facets[at] for at in proper], ["part"])
    return proper if is_whole else found


def _plainest(figures: Figures, column: Column, spare: bool) -> list[int]:
    facets, vocabulary = figures.facets, vocabulary_of(figures.layout)
    found = figures.usable_as(column)
    if column.kind == "rate" and not (found or spare):
        found = _running(figures, column)
    plain = [at for at in found if not facets[at].groups]
    plain = [at for at in plain if not facets[at].stand_in] or plain
    return [at for at in plain if vocabulary.is_name(figures.sheet.headers[at])] or plain


def _secondary(figures: Figures, column: Column, counts: Match | None, spare: bool) -> Match | None:
    """A column that the rate of cases does not rest on takes the plainest header."""
    sheet, adds = figures.sheet, column.kind not in ("rate", "value")
    if not (plain := _plainest(figures, column, spare)):
        with suppress(InputError):
            if len(found := figures.usable_as(column)) > 1 and adds:
                return figures.total(column, found)
        return None
    try:
        source = only(sheet, column.name, plain, adds)
    except InputError:
        # Rivals for a column that is not needed are no reason to refuse the file.
        if spare:
            return None
        raise
    definition = definition_of(column, [figures.facets[source]], sheet.titles([source]))
    if counts and definition and not counts.definition:
        return None
    return Match(column, (source,), definition, running=figures.facets[source].running)


def match_breakdown(figures: Figures, cases: Match, settings: DatedSource) -> dict[str, Match]:
    """The classes of the cases, their days and their cost, as far as the file is clear on them."""
    vocabulary = vocabulary_of(figures.layout)
    used = {
        at: figures.facets.get(at) or vocabulary(figures.sheet.headers[at]) for at in cases.sources
    }
    found = _named(figures, figures.layout.outcomes, settings)
    for each in cases.column.classes:
        if sources := tuple(at for at, facets in used.items() if facets.classes == (each,)):
            found[each.name] = Match(cases.column, sources, running=cases.running)
            continue
        columns = [
            at for at in figures.usable_as(cases.column) if each in figures.facets[at].classes
        ]
        found |= _of_everyone(figures, each.name, cases.column, columns, cases)
    for column in figures.layout.outcomes:
        if column.name not in settings.columns:
            found |= _of_everyone(figures, column.name, column, figures.usable_as(column), cases)
    return found


def _of_everyone(
    figures: Figures, name: str, column: Column, columns: Sequence[int], cases: Match
) -> dict[str, Match]:
    facets = {at: replace(figures.facets[at], classes=()) for at in columns}
    if cases.people == {"own"}:
        facets = {at: each for at, each in facets.items() if people_of([each]) != {"hired"}}
    with suppress(InputError):
        if facets:
            match = replace(figures, facets=facets).total(column, list(facets))
            if len(match.people) != 1 or match.people == cases.people or column.kind == "money":
                return {name: match}
    return {}
