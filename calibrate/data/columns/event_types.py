"""The columns of a log that say what kind of event each row is, and what each type stands for."""

import re
from dataclasses import dataclass

import numpy as np

from calibrate.data.cells.numbers import holds_amounts
from calibrate.data.columns.facets import Facets, Vocabulary, vocabulary_of
from calibrate.data.columns.time_columns import time_role
from calibrate.model.layout import CaseClass, Column, Layout
from calibrate.model.names import folded, is_missing, text_of, words
from calibrate.model.sheet import Sheet

MOST_TYPES = 200
_TYPE = re.compile(r"\b(type|class|classification|category|severity|outcome|treatment|kind)\b")
# What might have happened is not what did.
_NO_TYPE = re.compile(r"potential|possible|worst|initial|cause|comment|remark|note|descri")
_NEGATIONS = {"no", "non", "not", "possible", "suspected", "pending"}
YES, NO = ("x", "y", "yes", "true", "✓", "✔", "1"), ("n", "no", "false", "0")


@dataclass(frozen=True)
class EventType:
    """What a type of event is taken for. With no column, it is plainly none of the model's."""

    column: Column | None = None
    case_class: CaseClass | None = None


def event_type(label: str, vocabulary: Vocabulary) -> EventType | None:
    """None for a type that is not understood."""
    facets, layout = vocabulary(label), vocabulary.layout
    cases = next(column for column in layout.columns if column.classes)
    # On a scale of minor, moderate and major, the word says nothing of the injury.
    if folded(label) == "major" or _NEGATIONS & set(facets.unknown):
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
    hurt = {*facets.unknown} & {*layout.details} or re.search("injur|sick|absen", folded(label))
    return None if is_named or facets.in_days or (hurt and not facets.no_case) else EventType()


def names_type(header: str) -> bool:
    return len(header) < 40 and bool(_TYPE.search(folded(header)))


def has_few_labels(sheet: Sheet, column: int) -> bool:
    return len(set(sheet.cells[:2000, column])) <= MOST_TYPES


def type_columns(sheet: Sheet, layout: Layout) -> list[int]:
    """The columns of types, from the one that names the most cases."""
    vocabulary, cases = vocabulary_of(layout), {}
    for at in sheet.filled_columns if layout.cases else ():
        header = " ".join(words(sheet.headers[at]))
        if _NO_TYPE.search(header) or not has_few_labels(sheet, at):
            continue
        codes, cells = sheet.distinct(at)
        rows = np.bincount(codes)
        types = {
            c: event_type(cell, vocabulary)
            for c, cell in enumerate(cells)
            if isinstance(cell, str) and not is_missing(cell)
        }
        known = {code: each for code, each in types.items() if each}
        share = rows[list(known)].sum() / max(rows[list(types)].sum(), 1)
        if any(each.column for each in known.values()) and (share > 0.5 or _TYPE.search(header)):
            counts = [code for code, each in known.items() if each.column and each.column.classes]
            cases[at] = rows[counts].sum()
    return sorted(cases, key=lambda at: -cases[at])


def tick_columns(sheet: Sheet, layout: Layout) -> dict[int, EventType]:
    """The columns that are named after a type, and hold a tick or a yes for each event of it."""
    found = {}
    for at in sheet.filled_columns if layout.cases else ():
        vocabulary, header = vocabulary_of(layout), sheet.headers[at]
        kind = event_type(header, vocabulary) if vocabulary(header).usable else None
        if kind and kind.column:
            cells = {folded(cell) for cell in sheet.distinct(at)[1] if not is_missing(cell)}
            counts_days = vocabulary(header).kind == "days" and cells <= {"0", "1"}
            if cells and cells <= {*YES, *NO} and not counts_days:
                found[at] = kind
    return found


def unclear_ticks(sheet: Sheet, vocabulary: Vocabulary) -> list[int]:
    """The columns of yes and no whose headers name cases among words that are not understood."""
    return [
        at
        for at in sheet.filled_columns
        if vocabulary(sheet.headers[at]).unknown
        and (kind := event_type(sheet.headers[at], vocabulary))
        and kind.column
        and kind.column.classes
        and holds_ticks(sheet, at)
    ]


def holds_ticks(sheet: Sheet, column: int) -> bool:
    return bool(sheet.test(column, lambda cell: is_missing(cell) or folded(cell) in YES + NO).all())


def _lists_indicators(sheet: Sheet, column: int, vocabulary: Vocabulary) -> bool:
    said = (vocabulary(text_of(cell)) for cell in sheet.distinct(column)[1])
    return bool(re.search("kpi|indicator|metric|measure", folded(sheet.headers[column]))) or any(
        each.kind in ("hours", "rate") and each.clear for each in said
    )


def is_log(sheet: Sheet, layout: Layout) -> bool:
    """Whether each row is one event, of a type that the file gives."""
    vocabulary = vocabulary_of(layout)
    said = {at: vocabulary(sheet.headers[at]) for at in sheet.filled_columns}
    if not layout.cases or any(each.kind == "hours" and each.clear for each in said.values()):
        return False
    ticks = tick_columns(sheet, layout)
    if any(sheet.test(at, lambda cell: folded(cell) in YES[:-1]).any() for at in ticks):
        return True
    # A list of indicators has its figures in another column.
    types = [
        at for at in type_columns(sheet, layout) if not _lists_indicators(sheet, at, vocabulary)
    ]
    counts = {
        at for at, each in said.items() if _is_count(each, layout) and holds_amounts(sheet, at)
    }
    if not counts:
        return bool(types)
    # Beside counts by month, a column of types is a remark.
    by_day = "date" in (time_role(header, layout) for header in sheet.headers)
    named = any(_TYPE.search(folded(sheet.headers[at])) for at in types)
    return by_day and named and counts <= ticks.keys()


def _is_count(facets: Facets, layout: Layout) -> bool:
    return facets.column in layout.observed and facets.usable and not facets.stand_in
