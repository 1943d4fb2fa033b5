"""Takes each row of a log for a case, a near miss or neither, by the columns of its type."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrate._core.arrays import Booleans
from calibrate._core.errors import Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.facets import Vocabulary, vocabulary_of
from calibrate.data.headers import time_role
from calibrate.data.numbers import holds_amounts
from calibrate.data.sheet import Sheet, choosing_types
from calibrate.model.layout import CaseClass, Column, Layout
from calibrate.model.names import folded, is_missing, label_key, text_of, words
from calibrate.settings.data import Events, as_list

MOST_TYPES = 200
_TYPE = re.compile(r"\b(type|class|classification|category|severity|outcome|treatment|kind)\b")
# What might have happened is not what did.
_NO_TYPE = re.compile(r"potential|possible|worst|initial|cause|comment|remark|note|descri")
_NEGATIONS = {"no", "non", "not", "possible", "suspected", "pending"}
YES, NO = ("x", "y", "yes", "true", "✓", "✔", "1"), ("n", "no", "false", "0")
# Types enough to list.
_MOST_LISTED = 60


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
    if not layout.cases:
        return []
    for at in sheet.filled_columns:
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
    vocabulary, found = vocabulary_of(layout), {}
    for at in sheet.filled_columns:
        header = sheet.headers[at]
        kind = (
            event_type(header, vocabulary) if layout.cases and vocabulary(header).usable else None
        )
        if kind and kind.column:
            cells = {folded(cell) for cell in sheet.distinct(at)[1] if not is_missing(cell)}
            counts_days = vocabulary(header).kind == "days" and cells <= {"0", "1"}
            if cells and cells <= {*YES, *NO} and not counts_days:
                found[at] = kind
    return found


def holds_ticks(sheet: Sheet, column: int) -> bool:
    return bool(sheet.test(column, lambda cell: is_missing(cell) or folded(cell) in YES + NO).all())


def _lists_indicators(sheet: Sheet, column: int, vocabulary: Vocabulary) -> bool:
    said = map(vocabulary, sheet.labels(column))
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
    observed = [at for at, each in said.items() if each.column in layout.observed and each.usable]
    counts = {at for at in observed if not said[at].stand_in and holds_amounts(sheet, at)}
    if not counts:
        return bool(types)
    # Beside counts by month, a column of types is a remark.
    by_day = "date" in (time_role(header, layout) for header in sheet.headers)
    named = any(_TYPE.search(folded(sheet.headers[at])) for at in types)
    return by_day and named and counts <= ticks.keys()


class LogTypes:
    """The type of each row, from all the columns that say it."""

    def __init__(self, sheet: Sheet, layout: Layout, free: Sequence[int]) -> None:
        self.sheet, self.vocabulary, self.free = sheet, vocabulary_of(layout), free
        self.named = [at for at in type_columns(sheet, layout) if at in free]
        self.ticked = {at: kind for at, kind in tick_columns(sheet, layout).items() if at in free}
        self.related = [at for at in free if words(sheet.headers[at])[:2] == ["work", "related"]]
        self.columns = [*self.named, *self.ticked, *self.related]
        codes = np.zeros(len(sheet), dtype=np.int64)
        for at in self.columns:
            own, cells = sheet.distinct(at)
            codes = np.unique(codes * len(cells) + own, return_inverse=True)[1]
        _, self.firsts, self.codes = np.unique(codes, return_index=True, return_inverse=True)
        self.types = _without_residuals([self._of_row(row) for row in self.firsts])

    def _labels(self, row: int) -> list[str]:
        cells = self.sheet.cells[row]
        ticks = [self.sheet.headers[at] for at in self.ticked if folded(cells[at]) in YES]
        return [text_of(cells[at]) for at in self.named if not is_missing(cells[at])] + ticks

    def _of_row(self, row: int) -> EventType | None:
        cells = self.sheet.cells[row]
        labels = self._labels(row)
        found = [event_type(label, self.vocabulary) for label in labels]
        totals = [at for at, kind in self.ticked.items() if _is_case(kind) and not kind.case_class]
        ruled_out = any(folded(cells[at]) in NO for at in (*totals, *self.related))
        if (cases := [each for each in found if each and _is_case(each)]) and not ruled_out:
            order = [*(cases[0].column.classes if cases[0].column else ()), None]
            gravest = min(cases, key=lambda each: order.index(each.case_class))
            # First aid may come before an absence, but beside a lesser class it contradicts it.
            disputed = any(self.vocabulary(label).no_case for label in labels)
            ticked = any(folded(cells[at]) in YES for at in totals)
            return None if disputed and not (gravest.case_class in order[:2] or ticked) else gravest
        if others := [each for each in found if each and each.column and not _is_case(each)]:
            return others[0]
        return EventType() if ruled_out or not found else found[0]

    def rows_of(self, name: str) -> Booleans:
        """The rows of a column of the model, or of a class of case."""
        held = [
            bool(each and name in (x.name for x in (each.column, each.case_class) if x))
            for each in self.types
        ]
        return np.array(held, dtype=bool)[self.codes]

    @property
    def unknown_rows(self) -> Booleans:
        """The rows whose type is not understood."""
        return np.array([each is None for each in self.types], dtype=bool)[self.codes]

    def definition(self, cases: Column) -> str | None:
        seen = {each.case_class for each in self.types if each and each.column is cases}
        classes = [each for each in cases.classes if each in seen]
        if None in seen or not seen:
            return None
        for known in cases.definitions:
            own = seen <= set(known.classes) and not seen <= set(cases.definitions[0].classes)
            if own if known.label else known.is_met_by(classes):
                return known.label
        return " + ".join(each.name.replace("_", " ") for each in classes)

    def tell(self, cases: Column) -> None:
        """Lists the types, and refuses any that could be a case and is not understood."""
        sheet, rows = self.sheet, np.bincount(self.codes)
        by_type = defaultdict[EventType | None, Counter[str]](Counter)
        for row, kind, number in zip(self.firsts, self.types, rows, strict=True):
            by_type[kind][" / ".join(self._labels(row))] += number
        if None in by_type:
            raise self._not_understood(cases, list(by_type[None]))
        self._require_agreement(cases)
        for kind, labels in by_type.items():
            assert kind is not None
            if "" in labels and not self.ticked:
                sheet.notice("empty_type_uncounted", rows=labels.pop(""))
            columns = [kind.column.name] if kind.column else []
            _tell_of_types(sheet, labels, columns, kind.case_class)

    def _require_agreement(self, cases: Column) -> None:
        """Another column may tick a row that is not counted, or call a counted one void."""
        sheet, counted = self.sheet, self.rows_of(cases.name)
        for at in self.free:
            if at in self.columns or not has_few_labels(sheet, at):
                continue
            header = sheet.title(at)
            # Such a header names cases among words that are not understood.
            kind = event_type(header, self.vocabulary) if self.vocabulary(header).unknown else None
            keys: dict[str, Any]
            if is_tick := bool(kind and _is_case(kind) and holds_ticks(sheet, at)):
                odd = ~counted & sheet.test(at, lambda cell: folded(cell) in YES)
                keys = {"events": {cases.name: {"where": {header: self._ticks(at)}}}}
            else:
                odd = counted & sheet.test(at, self._rules_out)
                keys = {"where": {header: [t for t in sheet.labels(at) if not self._rules_out(t)]}}
            if odd.any():
                row = int(np.argmax(odd))
                remedies = [
                    Remedy("Yes, go by it", "data", keys),
                    sheet.ignoring("No, go by the type alone", [at]),
                ]
                raise Question(
                    notice(
                        "type_contradicted",
                        sheet.place(row, at),
                        remedies=remedies,
                        quotes=[text_of(sheet.cells[row, at])],
                        header=header,
                        is_case=is_tick,
                    )
                )

    def _ticks(self, column: int) -> list[str]:
        return [text for text in self.sheet.labels(column) if folded(text) in YES]

    def _rules_out(self, cell: object) -> bool:
        facets = self.vocabulary(text_of(cell))
        return facets.no_case and not facets.unknown

    def _not_understood(self, cases: Column, strange: Sequence[str]) -> Question:
        sheet, rows = self.sheet, self.rows_of(cases.name)
        # The column whose labels best part the cases from the rest.
        column = min(
            self.named, key=lambda c: len({*sheet.cells[rows, c]} & {*sheet.cells[~rows, c]})
        )
        counted = dict.fromkeys(map(text_of, sheet.cells[rows, column]))
        where = {sheet.title(column): list(counted or strange)}
        # A column of yes and no, such as "RIDDOR?", says more than types that name no class.
        if not counted:
            for at in self.free:
                if self.vocabulary(sheet.headers[at]).column is cases and holds_ticks(sheet, at):
                    where = {sheet.title(at): self._ticks(at)}
                    break
        return Question(
            notice(
                "types_not_understood",
                sheet.place(int(np.argmax(self.unknown_rows)), column),
                remedies=[choosing_types("Name every type that counts", cases.name, where)],
                quotes=strange,
                types=len(strange),
                meaning=cases.meaning,
            )
        )


def _is_case(kind: EventType) -> bool:
    return bool(kind.column and kind.column.classes)


def _without_residuals(types: list[EventType | None]) -> list[EventType | None]:
    """Beside medical cases, an injury with "no lost time" may have needed only first aid."""
    seen = {each.case_class for each in types if each and each.case_class}
    cases = next((each.column for each in types if each and each.case_class), None)
    if not (
        cases and any(not known.label and known.is_met_by(seen) for known in cases.definitions)
    ):
        return types
    return [
        None if each and each.case_class and each.case_class.residual else each for each in types
    ]


def _tell_of_types(
    sheet: Sheet, labels: Counter[str], columns: Sequence[str], case_class: CaseClass | None = None
) -> None:
    """One note for the types that are counted alike. Their own words may be free text."""
    if found := labels.most_common(_MOST_LISTED):
        sheet.notice(
            "types_taken_for",
            quotes=[label for label, _ in found],
            rows=[rows for _, rows in found],
            total=labels.total(),
            columns=list(columns),
            case_class=case_class and case_class.name,
        )


def list_types(sheet: Sheet, layout: Layout, events: Mapping[str, Events]) -> None:
    """What `[data.events]` makes of each value under the headers that it names."""
    for header in dict.fromkeys(header for each in events.values() for header in each.where):
        column = sheet.column(header, "events")
        wanted = {
            name: {label_key(value) for value in as_list(each.where[header])}
            for name, each in events.items()
            if header in each.where
        }
        codes, cells = sheet.distinct(column)
        held: Counter[str] = Counter()
        spelling: dict[str, str] = {}
        for cell, number in zip(cells, np.bincount(codes), strict=True):
            held[spelling.setdefault(label_key(cell), text_of(cell))] += number
        by_use = defaultdict[tuple[str, ...], Counter[str]](Counter)
        alike = defaultdict[str, list[str]](list)
        for label, number in held.most_common():
            uses = tuple(name for name in wanted if label_key(label) in wanted[name])
            by_use[uses][label] = number
        for label, _ in by_use[()].most_common(_MOST_LISTED):
            if like := _counted_alike(label, layout, wanted):
                alike[like].append(label)
        for names, labels in by_use.items():
            _tell_of_types(sheet, labels, names)
        for name, spelt in alike.items():
            sheet.notice(
                "like_types_uncounted",
                remedies=[choosing_types("Count those types too", name, {header: ["…"]})],
                quotes=spelt,
                rows=sum(held[label] for label in spelt),
                header=sheet.title(column),
                column=name,
            )


def _counted_alike(label: str, layout: Layout, wanted: Mapping[str, set[str]]) -> str | None:
    """The column for which another spelling of the same type is counted."""
    vocabulary = vocabulary_of(layout)
    if not layout.cases or not (kind := event_type(label, vocabulary)) or not kind.column:
        return None
    name, classes = kind.column.name, set(vocabulary(label).classes)
    for other in wanted.get(name, ()):
        if event_type(other, vocabulary) == kind or classes & set(vocabulary(other).classes):
            return name
    return None
