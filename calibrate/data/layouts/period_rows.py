"""The rows of a grid in which periods run across."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

import numpy as np

from calibrate.data.cells.dates import is_date, read_stamp
from calibrate.data.cells.grids import TOP_ROWS
from calibrate.data.cells.headers import is_total
from calibrate.data.cells.numbers import is_number, number_or_nan
from calibrate.data.cells.years import is_quarter_or_year, read_part, read_year
from calibrate.data.columns.facets import Vocabulary
from calibrate.data.columns.time_columns import time_role
from calibrate.data.layouts.header_levels import carried
from calibrate.model.names import text_of
from calibrate.model.sheet import Cells

_MOST_ROWS = 5000


@dataclass(frozen=True)
class PeriodRow:
    row: int
    # The first column after the labels.
    first: int
    # The columns of periods, without subtotals and targets, and what they are called.
    columns: list[int]
    times: list[object]
    # From a row above: each period's year.
    years: list[str]
    top: int
    # From the row below: such as "Plan" and "Actual" under each month.
    headings: list[str]


def period_rows(cells: Cells, vocabulary: Vocabulary) -> list[PeriodRow]:
    if len(cells) > _MOST_ROWS or not any(_periods(row, vocabulary) for row in cells[:TOP_ROWS]):
        return []
    found = [*(_periods(row, vocabulary) for row in cells), []]
    return [
        _period_row(cells, row, periods, vocabulary)
        for row, (periods, below) in enumerate(pairwise(found))
        if periods and not below
    ]


def _periods(row: Cells, vocabulary: Vocabulary) -> list[int]:
    """The columns in which a row names periods, if it names several. The first holds labels."""
    filled = [int(at) + 1 for at in np.flatnonzero(row[1:] != "")]
    numbers = [at for at in filled if is_number(row[at])]
    if 2 * len(numbers) >= len(filled):
        labels = (text_of(cell) for cell in row[: numbers[0] if numbers else 0])
        labelled = any(time_role(label, vocabulary.layout) for label in labels)
        return numbers if _count_periods(row[numbers], labelled) else []
    named = [at for at in filled if not is_number(row[at]) and _is_time(row[at])]
    return named if len(named) > 1 else []


def _count_periods(numbers: Cells, labelled: bool) -> bool:
    """Whether they are successive years or months, or count up after a label such as "Week"."""
    steps = set(np.diff([number_or_nan(cell) for cell in numbers]))
    if len(numbers) > 1 and all(map(read_year, numbers)):
        return steps in ({1}, {-1})
    if len(numbers) > 3 and steps <= {28, 29, 30, 31}:
        # Excel's serial numbers of first or last days.
        stamps = (read_stamp(cell, "dmy") for cell in numbers)
        return all(each and (each.day + timedelta(days=1)).day <= 2 for each in stamps)
    return len(numbers) > 2 and labelled and 1 in steps and all(s == 1 or s < -2 for s in steps)


def _is_time(cell: object) -> bool:
    return is_date(cell) or bool(read_part(cell) or read_year(cell))


def _period_row(cells: Cells, row: int, periods: list[int], vocabulary: Vocabulary) -> PeriodRow:
    if not all(is_quarter_or_year(cells[row, at]) for at in periods):
        periods = [at for at in periods if not is_quarter_or_year(cells[row, at])]
    first, labels = periods[0], [text_of(cell) for cell in cells[row]]
    below = [text_of(cell) for cell in cells[min(row + 1, len(cells) - 1)]]
    divided = len(periods) > 2 and _are_headings(below[first:], vocabulary)
    owners = np.maximum.accumulate([at * bool(label) for at, label in enumerate(labels)])
    own = _own_columns(labels, periods, vocabulary)
    columns = (
        [at for at, owner in enumerate(owners) if owner in own and below[at]] if divided else own
    )
    top, years = _years_above(cells, row, first)
    return PeriodRow(
        row,
        first,
        columns,
        list(cells[row, owners[columns]]),
        [years[at] for at in columns] if years else [],
        top,
        [below[at] for at in columns] if divided else [],
    )


def _are_headings(texts: list[str], vocabulary: Vocabulary) -> bool:
    said = map(vocabulary, texts[:3])
    return not any(map(is_number, texts)) and any(each.column or each.qualifies for each in said)


def _own_columns(labels: list[str], periods: list[int], vocabulary: Vocabulary) -> list[int]:
    """With those that may be mistyped periods, which must be refused and not passed over."""
    last = periods[-1]
    after = labels[last + 1 : last + 2] if not labels[last].lower().startswith("dec") else []
    last += any(abs(len(label) - len(labels[last])) < 4 for label in after)
    return [
        at
        for at, label in enumerate(labels[: last + 1])
        if at in periods or (at > periods[0] and label and not _is_summary(label, vocabulary))
    ]


def _is_summary(label: str, vocabulary: Vocabulary) -> bool:
    facets = vocabulary(label)
    return is_total(label) or is_quarter_or_year(label) or facets.qualifies or facets.unrelated


def _years_above(cells: Cells, row: int, first: int) -> tuple[int, list[str]]:
    for above in range(row - 1, max(row - 3, -1), -1):
        texts = [text_of(cell) for cell in cells[above]]
        labels = [text for text in texts[first:] if text and not is_total(text)]
        if texts[first] and labels and all(map(read_year, labels)):
            return above, carried(texts)
    return row, []
