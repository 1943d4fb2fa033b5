"""The numbers of the matched columns, with their parts added up."""

from collections.abc import Mapping, Sequence

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.data.cells.numbers import multiplier, read_numbers, rough_numbers
from calibrate.data.columns.facets import vocabulary_of
from calibrate.data.columns.matching import is_spare, sources_of
from calibrate.data.columns.totals import Match
from calibrate.model.layout import Kind, Layout
from calibrate.model.names import folded, is_faulty, quoted
from calibrate.model.sheet import Sheet

_DASHES = ("-", "--", "–", "—")


def read_amounts(
    sheet: Sheet,
    layout: Layout,
    matches: Sequence[Match],
    breakdown: Mapping[str, Match],
    decimal: str | None,
) -> tuple[dict[str, Floats], dict[str, Floats], dict[int, Floats]]:
    """The model's columns, the breakdown of its cases, and the file's columns that are added up."""
    for at in sources_of(match for match in matches if is_spare(match.column, matches)):
        sheet = _without_faults(sheet, at)
    kinds = {at: match.column.kind for match in matches for at in match.sources}
    numbers = read_numbers(sheet, kinds, decimal)
    numbers |= {
        at: rough_numbers(sheet, at) for at in sources_of(breakdown.values()) if at not in kinds
    }
    for cases in (match for match in matches if match.column.classes):
        _fill_zeros(sheet, layout, cases, sources_of(breakdown.values()), numbers)
    for match in (sums := [match for match in matches if len(match.sources) > 1]):
        _fill_dashes(sheet, match.sources, numbers)
    for column, kind in kinds.items():
        if kind in ("hours", "workers"):
            numbers[column] = numbers[column] * multiplier(sheet.headers[column])[0]
        _tell_of_gaps(sheet, column, kind, numbers[column])
    values = {match.column.name: _added(sheet, match, numbers) for match in matches}
    beside = {name: np.sum([numbers[at] for at in m.sources], 0) for name, m in breakdown.items()}
    return values, beside, {at: numbers[at] for at in sources_of(sums)}


def _without_faults(sheet: Sheet, column: int) -> Sheet:
    """An error in a column that only serves as a check is no reason to refuse the file."""
    if not (faulty := sheet.test(column, is_faulty)).any():
        return sheet
    sheet.note(f"errors under {sheet.named([column])} are taken as missing: {sheet.lines(faulty)}.")
    return sheet.with_cells(column, np.where(faulty, "", sheet.cells[:, column]))


def _fill_zeros(
    sheet: Sheet, layout: Layout, cases: Match, beside: Sequence[int], numbers: dict[int, Floats]
) -> None:
    """A dash or a blank means none in a class that is rare, or whose zeros are never written."""
    vocabulary = vocabulary_of(layout)
    recorded = np.asarray(np.isfinite([numbers[at] for at in cases.sources]).any(axis=0))
    has_zeros = any((numbers[at] == 0).any() for at in cases.sources)
    for column in dict.fromkeys([*cases.sources, *beside]):
        classes, values = vocabulary(sheet.headers[column]).classes, numbers[column]
        dashes = sheet.test(column, lambda cell: folded(cell) in _DASHES)
        unwritten = dashes | ~sheet.filled[:, column]
        if classes and classes[0].rare:
            unwritten |= sheet.test(column, lambda cell: folded(cell) in ("n/a", "na"))
        if column not in cases.sources:
            values[dashes | (unwritten & bool(classes))] = 0
            continue
        sparse = not (values == 0).any() and 2 * unwritten[recorded].sum() >= recorded.sum()
        if (
            len(cases.sources) < 2
            or not classes
            or not (classes[0].rare or sparse or not has_zeros)
        ):
            continue
        # With no 0 anywhere, a row with no entry is a quiet one, up to the last entry.
        rows = recorded if has_zeros else dashes | (np.cumsum(recorded[::-1])[::-1] > 0)
        if (none := unwritten & rows).any():
            values[none] = 0
            say = sheet.note if has_zeros else sheet.warn
            say(
                f"dashes and blanks under {sheet.named([column])} are taken as 0: "
                f"{sheet.lines(none)}."
            )


def _fill_dashes(sheet: Sheet, parts: Sequence[int], numbers: dict[int, Floats]) -> None:
    """In a part of a sum that never shows a 0, a dash beside the other parts' figures is one."""
    recorded = np.isfinite([numbers[at] for at in parts]).any(axis=0)
    for at in (at for at in parts if not (numbers[at] == 0).any()):
        if (none := recorded & sheet.test(at, lambda cell: folded(cell) in _DASHES)).any():
            numbers[at][none] = 0
            sheet.warn(f"dashes under {sheet.named([at])} are taken as 0: {sheet.lines(none)}.")


def _tell_of_gaps(sheet: Sheet, column: int, kind: Kind, values: Floats) -> None:
    worded = np.isnan(values) & sheet.test(column, lambda cell: folded(cell) != "")
    if worded.any():
        is_error = kind != "rate" and sheet.test(column, is_faulty).any()
        (sheet.warn if is_error else sheet.note)(
            f"{quoted(dict.fromkeys(sheet.cells[worded, column]))} under "
            f"{sheet.named([column])} is taken as missing: {sheet.lines(worded)}."
        )
    if sheet.opaque and kind != "rate" and (empty := np.isnan(values) & ~worded).any():
        sheet.warn(
            f"{sheet.named([column])} is taken as missing in {sheet.lines(empty)}. In this format "
            "an error such as #REF! looks like an empty cell; save it as xlsx to have that checked."
        )


def _added(sheet: Sheet, match: Match, numbers: Mapping[int, Floats]) -> Floats:
    parts = np.array([numbers[at] for at in match.sources])
    if (partly := np.isnan(parts).any(axis=0) & ~np.isnan(parts).all(axis=0)).any():
        sheet.warn(
            f"{match.column.name} is missing in {sheet.lines(partly)}, where one of "
            f"{sheet.named(match.sources)} is empty; write 0 where there were none."
        )
    return np.asarray(parts.sum(axis=0))
