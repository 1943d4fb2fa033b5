"""What each row of a log counts for, by the plan's types of event or by its `events`."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.errors import InputError
from calibrate.data.event_types import NO, YES
from calibrate.data.facets import definition_of, vocabulary_of
from calibrate.data.numbers import is_dash, number_or_nan, read_numbers, rough_numbers
from calibrate.data.sheet import Cells, Sheet
from calibrate.data.vocabulary import is_missing, says
from calibrate.model.layout import DEATHS, POTENTIAL, SERIOUS, SPECIFIED, Column, Kind, Layout
from calibrate.model.names import folded, label_key, text_of
from calibrate.settings.data import DataSettings, Events, as_list

IGNORED = "ignore"
# The plan may count a type's rows otherwise where they have days lost.
WITH_DAYS = " / with days lost"


def row_types(sheet: Sheet, columns: Sequence[int]) -> tuple[Integers, Integers]:
    """Which combination of the columns' cells each row holds, and the first row of each."""
    codes = np.zeros(len(sheet), dtype=np.int64)
    for at in columns:
        own, cells = sheet.distinct(at)
        codes = np.unique(codes * len(cells) + own, return_inverse=True)[1]
    _, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
    return codes, firsts


def type_name(sheet: Sheet, row: int, columns: Sequence[int]) -> str:
    """The name by which the plan knows a row's type, such as "Injury / not Recordable?"."""
    parts = []
    for at in columns:
        cell = sheet.cells[row, at]
        if folded(cell) in YES + NO:
            parts.append(sheet.title(at) if folded(cell) in YES else f"not {sheet.title(at)}")
        elif not is_missing(cell):
            parts.append(text_of(cell))
    return " / ".join(parts) or "(no type)"


def outcome(sheet: Sheet, plan: DataSettings, name: str) -> Floats:
    """Each row's days lost or cost, which may be written among words: "4 days so far"."""
    total = np.zeros(len(sheet))
    for at in sheet.columns(plan.columns.get(name, [])):
        values = rough_numbers(sheet, at)
        for row in np.flatnonzero(np.isnan(values) & sheet.filled[:, at]):
            numbers = re.findall(r"\d(?:[\d.,]*\d)?", text_of(sheet.cells[row, at]))
            values[row] = number_or_nan(numbers[0]) if len(numbers) == 1 else 0
        total += np.nan_to_num(values)
    return total


def type_names(sheet: Sheet, plan: DataSettings) -> Cells:
    """Each row's type, spelt as in the plan if it is there."""
    columns = sheet.columns(plan.columns.get("type", []))
    codes, firsts = row_types(sheet, columns)
    planned = {label_key(name): name for name in plan.types}
    names = [type_name(sheet, row, columns) for row in firsts]
    plain = [planned.setdefault(label_key(name), name) for name in names]
    with_days = [planned.get(label_key(name + WITH_DAYS), name) for name in plain]
    either = np.array([plain, with_days], dtype=object)
    return np.asarray(either[(outcome(sheet, plan, "days_lost") > 0).astype(int), codes])


def rows_counted(sheet: Sheet, plan: DataSettings, layout: Layout) -> dict[str, Booleans]:
    """By series and by class of case. With `events`, the types give only the classes."""
    names, cases = type_names(sheet, plan), layout.case_column
    if not plan.events and (unplanned := set(names) - plan.types.keys()):
        raise InputError(f"{sheet.source}: the plan lacks {len(unplanned)} of its types of event")
    roles = np.array([plan.types.get(name, IGNORED) for name in names], dtype=object)
    rows = {name: roles == name for name in layout.kinds if name in plan.types.values()}
    classes = {c.name: rows[c.name] for c in (cases.classes if cases else ()) if c.name in rows}
    if plan.events:
        return classes | {name: sheet.holding(each.where) for name, each in plan.events.items()}
    if cases:
        rows[cases.name] = np.isin(roles, [cases.name, *classes])
    return rows


def amounts_counted(sheet: Sheet, plan: DataSettings, layout: Layout) -> dict[str, Floats]:
    """What each row adds to each series, and to the classes, days and cost of the cases."""
    rows, amounts = rows_counted(sheet, plan, layout), {}
    for column in [column for column in layout.columns if column.name in rows]:
        amounts[column.name] = rows[column.name].astype(float)
        if (summed := summed_columns(sheet, plan, layout, column)) and rows[column.name].any():
            counted = sheet.keep(rows[column.name])
            kind: Kind = "value" if column.kind == "value" else "count"
            numbers = read_numbers(counted, dict.fromkeys(summed, kind), plan.decimal)
            for at, values in numbers.items():
                values[counted.test(at, is_dash)] = 0
                if sheet.title(at) in plan.zeros:
                    values[~counted.filled[:, at]] = 0
            amounts[column.name][rows[column.name]] = np.sum(list(numbers.values()), axis=0)
    if (cases := amounts.get(layout.cases or "")) is not None:
        classes = {name: cases * rows[name] for name in rows if name not in amounts}
        amounts |= {name: each for name, each in classes.items() if np.nansum(each)}
        for name in [each.name for each in layout.outcomes if plan.columns.get(each.name)]:
            amounts[name] = outcome(sheet, plan, name) * (cases > 0)
        amounts |= _marked(sheet, plan, amounts, np.nan_to_num(cases))
    return amounts


def mark_of(cell: object, role: str) -> str:
    """`SERIOUS`, `POTENTIAL` or nothing, for a cell of a column that marks events as `role`."""
    text = text_of(cell)
    if says("denial", text):
        return ""
    if says("potential", text):
        return POTENTIAL
    return role if folded(cell) in YES or says("serious", text) or says("grave", text) else ""


def _marked(
    sheet: Sheet, plan: DataSettings, amounts: Mapping[str, Floats], cases: Floats
) -> dict[str, Floats]:
    """The serious cases and the potentially serious events, by the log's own marks."""
    named = [(r, at) for r in (SERIOUS, POTENTIAL) for at in sheet.columns(plan.columns.get(r, []))]
    if not named and SPECIFIED not in amounts:
        return {}
    none = np.zeros(len(sheet))
    serious, potential = amounts.get(SPECIFIED, none) > 0, none > 0
    is_counted = np.any([each > 0 for each in amounts.values()], axis=0)
    for role, at in named:
        marks = sheet.mapped(at, partial(mark_of, role=role))
        # On a scale of severity, a "major" spill or loss says nothing of harm to people.
        serious |= (marks == SERIOUS) & (is_counted | says("serious", sheet.headers[at]))
        potential |= marks == POTENTIAL
    names = type_names(sheet, plan)
    is_void = np.isin(names, [name for name in set(names) if says("void", name)])
    is_open = ~(amounts.get(DEATHS, none) > 0) & (is_counted | ~is_void)
    return {
        SERIOUS: cases * (serious & is_open),
        POTENTIAL: 1.0 * (np.where(serious, cases == 0, potential) & is_open),
    }


def summed_columns(sheet: Sheet, plan: DataSettings, layout: Layout, column: Column) -> list[int]:
    """Those that say how many a row stands for. "Injured" says it of the cases, "Count" of all."""
    if plan.events:
        return sheet.columns(plan.events[column.name].sum)
    counts = sheet.columns(plan.columns.get("count", []))
    return [at for at in counts if column.classes or not says("person", sheet.headers[at])]


def log_definition(plan: DataSettings, layout: Layout, column: Column) -> str | None:
    """What the rows that are counted amount to, if not to what the model means by the column."""
    if not column.stand_ins:
        return None
    if plan.events:
        return _definition_of_events(plan.events[column.name], layout, column)
    headers, roles = as_list(plan.columns["type"]), set(plan.types.values())
    said = list(map(vocabulary_of(layout), headers))
    if all(each.stand_in for each in said):
        return definition_of(column, said, headers)
    classes = [each for each in column.classes if each.name in roles]
    if column.name in roles or not classes:
        return None
    for known in column.definitions:
        own = set(classes) <= set(known.classes)
        is_usual = set(classes) <= set(column.definitions[0].classes)
        if (own and not is_usual) if known.label else known.is_met_by(classes):
            return known.label
    return " + ".join(each.name.replace("_", " ") for each in classes)


def _definition_of_events(events: Events, layout: Layout, column: Column) -> str | None:
    vocabulary = vocabulary_of(layout)
    values = [text_of(value) for given in events.where.values() for value in as_list(given)]
    said = map(vocabulary, [*values, *events.where, *as_list(events.sum)])
    named = [each for each in said if (each.column is column or each.classes) and each.clear]
    classes = [each for facets in named for each in facets.classes]
    is_met = any(known.is_met_by(classes) for known in column.definitions if not known.label)
    if is_met or any(not (each.stand_in or each.classes) for each in named):
        return None

    def label(value: object) -> str:
        # The definition is printed in reports, so a type in the log's own words is not quoted.
        known = folded(value) in YES + NO or not vocabulary(text_of(value)).unknown
        return text_of(value) if known else "another type"

    what = " + ".join(as_list(events.sum)) or "logged events"
    conditions = [
        f"{header} is {' or '.join(dict.fromkeys(map(label, as_list(given))))}"
        for header, given in events.where.items()
    ]
    return f"{what} where {' and '.join(conditions)}" if conditions else what
