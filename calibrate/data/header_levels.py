"""Merged and stacked header rows, each of which adds its facets to the columns below it."""

from collections.abc import Sequence
from dataclasses import replace

from calibrate.data.dates import is_date, read_part, read_year
from calibrate.data.facets import Facets, Vocabulary
from calibrate.data.headers import is_units, sheet_below
from calibrate.data.key_columns import names_site, time_role
from calibrate.data.numbers import is_number, multiplier
from calibrate.data.rates import find_base
from calibrate.data.sheet import Grid, Sheet
from calibrate.model.names import is_missing, text_of, words

# One row of a header, with a label for each column.
Level = Sequence[str]
_MOST_LEVELS = 4


def upright(
    grid: Grid, row: int, vocabulary: Vocabulary, section: str
) -> tuple[Sheet, list[Level]]:
    """The rows under the header that `row` is a part of, and that header from its top down."""
    top = bottom = row
    while bottom - top < _MOST_LEVELS - 1 and _goes_on_below(grid, bottom, vocabulary):
        bottom += 1
    while bottom - top < _MOST_LEVELS - 1 and top and _holds_groups(_texts(grid, top - 1)):
        top -= 1
    sheet = sheet_below(grid, bottom, section, top)
    levels: list[Level] = [sheet.headers]
    for at in range(bottom - 1, top - 1, -1):
        levels.insert(0, _spread(grid, at, top, levels))
    return sheet, levels


def _texts(grid: Grid, row: int) -> list[str]:
    return [text_of(cell) for cell in grid.cells[row]] if row < len(grid.cells) else []


def _are_labels(texts: Sequence[str]) -> bool:
    figures = (is_number(text) or is_date(text) or read_part(text) for text in texts)
    return any(texts[1:]) and not any(
        figure and not read_year(text) for figure, text in zip(figures, texts, strict=True)
    )


def _holds_groups(texts: Sequence[str]) -> bool:
    return _are_labels(texts) and not texts[0].endswith(":")


def _goes_on_below(grid: Grid, row: int, vocabulary: Vocabulary) -> bool:
    """Whether the next row divides this one's columns, or qualifies them."""
    upper, lower = _texts(grid, row), _texts(grid, row + 1)
    if not _are_labels(lower) or read_year(lower[0]):
        return False
    pairs = [pair for pair in zip(upper, lower, strict=True) if not is_missing(pair[1])]
    divides = any(not above or upper.count(above) > 1 for above, _ in pairs[1:])
    if is_units(grid.cells[row + 1]) or any(read_year(text) for text in lower):
        return divides and len({text for _, text in pairs}) > 1
    return divides or any(
        vocabulary(text).qualifies and vocabulary(text).clear for _, text in pairs
    )


def carried(labels: Level) -> list[str]:
    """Each label in the empty places after it too."""
    filled = list(labels)
    for at in range(1, len(filled)):
        filled[at] = filled[at] or filled[at - 1]
    return filled


def _spread(grid: Grid, row: int, top: int, below: Sequence[Level]) -> list[str]:
    """A label reaches as far as its merged cell, or else up to the next in its row or above it."""
    ends = {first[1]: last[1] for first, last in grid.merged if first[0] == row}
    texts, labels, label, end = _texts(grid, row), [], "", 0
    for at, text in enumerate(texts):
        has_more = any(level[at] for level in below)
        if text or (grid.cells[top:row, at] != "").any():
            label, end = text, ends.get(at, len(texts))
        labels.append(label if text or (at <= end and has_more) else "")
    return labels


def joined(levels: Sequence[Level], vocabulary: Vocabulary) -> list[str]:
    """One header a column, with the labels above it that bear on it or tell it from another."""
    headers = list(levels[-1])
    for level in levels[-2::-1]:
        pairs = list(zip(level, headers, strict=True))
        bears = [
            bool(label and header) and _bears_on(label, header, vocabulary)
            for label, header in pairs
        ]
        for at, (label, header) in enumerate(pairs):
            # An unknown label is added only where nothing else tells the columns apart.
            rivals = (
                own != label and other == header and (vocabulary(label).clear or not bears[i])
                for i, (own, other) in enumerate(pairs)
            )
            if not header or label == header:
                headers[at] = label
            elif label and (bears[at] or any(rivals)):
                headers[at] = f"{label} {header}"
    return headers


def with_headers(sheet: Sheet, levels: Sequence[Level], vocabulary: Vocabulary) -> Sheet:
    return replace(
        sheet, headers=tuple(joined(levels, vocabulary)), short_headers=tuple(levels[-1])
    )


def _bears_on(label: str, header: str, vocabulary: Vocabulary) -> bool:
    above, own = vocabulary(label), vocabulary(header)
    if names_site(header) or (time_role(header, vocabulary.layout) and not above.column):
        return False
    in_prose = any(not word.isdigit() for word in above.unknown)
    if above.qualifies and not (in_prose and len(label.split()) > 3):
        return bool(own.column or own.qualifies or own.total or above.column)
    if not (own.column or above.column):
        return above.unrelated and (own.qualifies or own.total)
    if not own.column:
        return own.in_days or not (own.unrelated or "date" in words(header))
    if own.kind == "rate":
        return bool(find_base(label)[0] or (header.lower() == "rate" and above.kind == "count"))
    if own.kind == "hours":
        return above.unrelated or multiplier(label)[0] != 1
    if own.kind == "workers":
        # Under "Hours", "Employees" says whose they are, but "Headcount" does not.
        return bool(above.column and (above.kind != "hours" or names_group(header, vocabulary)))
    return _says_what(above, own)


def names_group(header: str, vocabulary: Vocabulary) -> bool:
    return bool(vocabulary(f"{header} hours").groups)


def _says_what(above: Facets, own: Facets) -> bool:
    """Such as "Days lost" over "LTI", and "Recordable" over "Injuries"."""
    if own.kind == "days":
        return bool(own.classes) and above.kind == "count" and above.clear
    if own.stand_in:
        return above.unrelated or bool(above.column and above.clear)
    in_days = above.unrelated and not above.column and above.in_days
    return bool(own.column and own.column.classes) and (
        above.kind in ("rate", "days", "money") or in_days
    )
