"""The types of event in a log: which columns hold them, and what their words mean."""

import re
from dataclasses import dataclass

import numpy as np

from calibrate.data.facets import Vocabulary, vocabulary_of
from calibrate.data.headers import time_role
from calibrate.data.numbers import holds_amounts
from calibrate.data.sheet import Sheet
from calibrate.data.vocabulary import LISTS, PATTERNS, is_missing, says
from calibrate.model.layout import CaseClass, Column, Layout
from calibrate.model.names import folded

MOST_TYPES = 200
YES, NO, _NEGATIONS = LISTS["yes"], LISTS["no"], LISTS["negations"]


@dataclass(frozen=True)
class EventType:
    """What a type of event is taken for. With no column, it is plainly none of the model's."""

    column: Column | None = None
    case_class: CaseClass | None = None

    @property
    def is_case(self) -> bool:
        return bool(self.column and self.column.classes)


def event_type(label: str, vocabulary: Vocabulary) -> EventType | None:
    """None for a type that is not understood."""
    facets, layout = vocabulary(label), vocabulary.layout
    cases = layout.case_column
    # On a scale of minor, moderate and major, the word says nothing of the injury.
    if cases is None or folded(label) == "major" or {*_NEGATIONS} & {*facets.unknown}:
        return None
    if facets.kind == "count" and facets.column is not cases and not facets.classes:
        return EventType(facets.column)
    if facets.classes and facets.kind in ("count", "days"):
        is_case = facets.column in (cases, *layout.outcomes) and not facets.unrelated
        return EventType(cases, min(facets.classes, key=cases.classes.index)) if is_case else None
    is_named = facets.column is cases and not facets.stand_in
    if not facets.unrelated:
        return EventType(cases) if is_named else None
    # "Vehicle accident" is of another subject, but "Vehicle accident with injury" may be a case.
    hurt = {*facets.unknown} & {*layout.details} or re.search(PATTERNS["hurt"], folded(label))
    return None if is_named or facets.in_days or (hurt and not facets.no_case) else EventType()


def has_few_labels(sheet: Sheet, column: int) -> bool:
    return len(set(sheet.cells[:2000, column])) <= MOST_TYPES


def type_columns(sheet: Sheet, layout: Layout) -> list[int]:
    """The columns of types, from the one that names the most cases."""
    vocabulary, cases, vague = vocabulary_of(layout), {}, []
    for at in sheet.filled_columns:
        if says("no_type", sheet.headers[at]) or not has_few_labels(sheet, at):
            continue
        codes, cells = sheet.distinct(at)
        labels = {c: cell for c, cell in enumerate(cells) if isinstance(cell, str)}
        labels = {code: label for code, label in labels.items() if not is_missing(label)}
        types = {code: event_type(label, vocabulary) for code, label in labels.items()}
        known, rows = {code: each for code, each in types.items() if each}, np.bincount(codes)
        is_headed = says("type", sheet.headers[at])
        is_known = 2 * rows[list(known)].sum() > rows[list(types)].sum()
        if any(each.column for each in known.values()) and (is_known or is_headed):
            cases[at] = rows[[code for code, each in known.items() if each.is_case]].sum()
        elif is_headed and any(vocabulary(label).stand_in for label in labels.values()):
            # Such as "Injury" among "Damage" and "Spill".
            vague.append(at)
    return sorted(cases, key=lambda at: -cases[at]) or vague


def holds_ticks(sheet: Sheet, column: int) -> bool:
    cells = sheet.distinct(column)[1]
    return all(is_missing(cell) or folded(cell) in YES + NO for cell in cells)


def is_worded(sheet: Sheet, column: int) -> bool:
    """Whether a column of ticks has a yes or a mark, and not only ones and zeros."""
    return any(folded(cell) in YES[:-1] for cell in sheet.distinct(column)[1])


def tick_columns(sheet: Sheet, layout: Layout) -> list[int]:
    """The columns that are named after a type, and hold a tick or a yes for each event of it."""
    vocabulary, found = vocabulary_of(layout), []
    for at in sheet.filled_columns:
        facets, kind = vocabulary(sheet.headers[at]), event_type(sheet.headers[at], vocabulary)
        if facets.usable and facets.kind in ("count", "days") and holds_ticks(sheet, at):
            # Under "Injured" or "Days away", a 1 is a number of people or days.
            names_a_type = kind and kind.column and facets.kind == "count"
            if names_a_type or (is_worded(sheet, at) and (facets.classes or facets.stand_in)):
                found.append(at)
    return found


def _lists_indicators(sheet: Sheet, column: int, vocabulary: Vocabulary) -> bool:
    said = map(vocabulary, sheet.labels(column))
    return says("indicator", sheet.headers[column]) or any(
        each.kind in ("hours", "rate") and each.clear for each in said
    )


def is_log(sheet: Sheet, layout: Layout) -> bool:
    """Whether each row is one event, of a type that the file gives."""
    vocabulary = vocabulary_of(layout)
    said = {at: vocabulary(sheet.headers[at]) for at in sheet.filled_columns}
    if not layout.cases or any(each.kind == "hours" and each.clear for each in said.values()):
        return False
    ticks = tick_columns(sheet, layout)
    if any(is_worded(sheet, at) for at in ticks):
        return True
    # A list of indicators has its figures in another column.
    types = [
        at for at in type_columns(sheet, layout) if not _lists_indicators(sheet, at, vocabulary)
    ]
    observed = [at for at, each in said.items() if each.column in layout.observed and each.usable]
    observed = [at for at in observed if not any(each.rare for each in said[at].classes)]
    counts = {at for at in observed if not said[at].stand_in and holds_amounts(sheet, at)}
    if not counts:
        return bool(types)
    # Beside counts by month, a column of types is a remark.
    by_day = "date" in (time_role(header, layout) for header in sheet.headers)
    return by_day and counts <= set(ticks) and any(says("type", sheet.headers[at]) for at in types)
