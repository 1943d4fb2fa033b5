"""Takes each row of a log for a case, a near miss or neither, by its type."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from calibrate._core.arrays import Booleans
from calibrate._core.errors import InputError
from calibrate.data.columns.event_types import (
    NO,
    YES,
    EventType,
    event_type,
    has_few_labels,
    holds_ticks,
    tick_columns,
    type_columns,
    unclear_ticks,
)
from calibrate.data.columns.facets import vocabulary_of
from calibrate.data.questions import Answer, asked
from calibrate.model.layout import Column, Layout
from calibrate.model.names import folded, is_missing, label_key, quoted, text_of, words
from calibrate.model.sheet import Sheet
from calibrate.settings.data import Events, as_list

# Types enough to list.
_MOST_LISTED = 60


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
            gravest = _gravest(cases)
            # First aid may come before an absence, but beside a lesser class it contradicts it.
            disputed = any(self.vocabulary(label).no_case for label in labels)
            grave = gravest.column and gravest.case_class in gravest.column.classes[:2]
            return None if disputed and not (grave or self._is_ticked(row, totals)) else gravest
        if others := [each for each in found if each and each.column and not _is_case(each)]:
            return others[0]
        return EventType() if ruled_out or not found else found[0]

    def _is_ticked(self, row: int, columns: Sequence[int]) -> bool:
        return any(folded(self.sheet.cells[row, at]) in YES for at in columns)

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
        listed: Counter[tuple[str, EventType | None]] = Counter()
        for row, kind, number in zip(self.firsts, self.types, rows, strict=True):
            listed[" / ".join(self._labels(row)), kind] += number
        if strange := [label for label, kind in listed if kind is None]:
            raise self._not_understood(cases, strange)
        self._require_agreement(cases)
        for (label, kind), number in listed.most_common():
            taken = _taken_for(kind)
            say = sheet.note if label or self.ticked else sheet.warn
            named = quoted([label]) if label else "an empty type"
            say(f"{named} is in {number:,} of the rows, {taken}.")

    def _require_agreement(self, cases: Column) -> None:
        """Another column may tick a row that is not counted, or call a counted one void."""
        sheet, counted = self.sheet, self.rows_of(cases.name)
        ticks = unclear_ticks(sheet, self.vocabulary)
        for at in (at for at in self.free if at not in self.columns):
            if at in ticks:
                odd = ~counted & sheet.test(at, lambda cell: folded(cell) in YES)
            elif has_few_labels(sheet, at):
                odd = counted & sheet.test(at, self._rules_out)
            else:
                continue
            if odd.any():
                [title] = sheet.titles([at])
                keys: dict[str, Any]
                if at in ticks:
                    where = self._where_ticked(at)
                    said, remedy = "a", f"{cases.name} = {{ {where} }} in [data.events]"
                    keys = {"events": {cases.name: {"where": {title: self._ticks(at)}}}}
                else:
                    labels = map(text_of, sheet.distinct(at)[1])
                    kept = [text for text in labels if not self._rules_out(text)]
                    said, remedy = "no", f"{sheet.where(at, kept)} in [data]"
                    keys = {"where": {title: kept}}
                error = sheet.refuse(
                    int(np.argmax(odd)),
                    at,
                    f"may mean that the row is {said} case, against its type; if so, set {remedy}, "
                    f"and if not, {sheet.setting('ignore', [at])} in [data]",
                )
                raise asked(
                    error,
                    f"Does {sheet.named([at])} decide whether a row counts?",
                    Answer("Yes, go by it", "data", keys),
                    Answer("No, go by the type alone", "data", {"ignore": [title]}),
                )

    def _ticks(self, column: int) -> list[str]:
        labels = map(text_of, self.sheet.distinct(column)[1])
        return [text for text in labels if folded(text) in YES]

    def _where_ticked(self, column: int) -> str:
        return self.sheet.where(column, self._ticks(column))

    def _rules_out(self, cell: object) -> bool:
        facets = self.vocabulary(text_of(cell))
        return facets.no_case and not facets.unknown

    def _not_understood(self, cases: Column, strange: Sequence[str]) -> InputError:
        sheet, rows = self.sheet, self.rows_of(cases.name)
        # The column whose labels best part the cases from the rest.
        column = min(
            self.named, key=lambda c: len({*sheet.cells[rows, c]} & {*sheet.cells[~rows, c]})
        )
        counted = dict.fromkeys(map(text_of, sheet.cells[rows, column]))
        where = sheet.where(column, counted or strange)
        # A column of yes and no, such as "RIDDOR?", says more than types that name no class.
        for at in self.free[::-1] if not counted else ():
            if self.vocabulary(sheet.headers[at]).column is cases and holds_ticks(sheet, at):
                where = self._where_ticked(at)
        row = int(min(row for row, kind in zip(self.firsts, self.types, strict=True) if not kind))
        return asked(
            f"{sheet.place(row, column)}: it is not known whether to count {quoted(strange)} as "
            f"{cases.meaning}; set {cases.name} = {{ {where} }} in [data.events], "
            "with every type that counts",
            f"Which types of event count as {cases.meaning}?",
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


def _gravest(cases: Sequence[EventType]) -> EventType:
    classed = [each for each in cases if each.case_class]
    order = cases[0].column.classes if cases[0].column else ()
    return min(classed, key=lambda each: [*order, None].index(each.case_class), default=cases[0])


def _taken_for(kind: EventType | None) -> str:
    if not kind or not kind.column:
        return "and is not counted"
    return f"taken for {kind.column.name}{f' ({kind.case_class.name})' if kind.case_class else ''}"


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
        for label, number in held.most_common(_MOST_LISTED):
            names = " and ".join(name for name in wanted if label_key(label) in wanted[name])
            said = (
                f"{quoted([label]) if label else 'an empty cell'} under {sheet.named([column])} "
                f"is in {number:,} of the rows, "
                f"{f'taken for {names}' if names else 'and is not counted'}"
            )
            if not names and (like := _counted_alike(label, layout, wanted)):
                sheet.warn(f"{said}; if it belongs to {like}, add it in [data.events].")
            else:
                sheet.note(f"{said}.")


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
