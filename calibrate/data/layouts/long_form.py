"""Rows that a label tells apart, such as plan and actual or hours and cases, as columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibrate._core.arrays import Integers
from calibrate.data.cells.headers import any_cell, require_rows
from calibrate.data.cells.numbers import holds_amounts
from calibrate.data.columns.facets import Vocabulary
from calibrate.data.columns.time_columns import holds_dates
from calibrate.data.layouts.stacking import is_key
from calibrate.model.names import label_key, text_of
from calibrate.model.sheet import Sheet

_MOST_LABELS = 60


def widened(sheet: Sheet, vocabulary: Vocabulary, ignored: Sequence[int]) -> Sheet:
    keys, labels, figures = _roles(sheet, vocabulary, ignored)
    if not (keys and labels and figures):
        return sheet
    kept = sheet.keep(np.asarray(sheet.filled[:, figures].any(axis=1)))
    frame = pd.DataFrame(kept.cells[:, keys + labels]).map(text_of)
    # Merged cells give a month, a site or a label once for several rows.
    frame = frame.mask(frame == "").ffill().fillna("")
    rows = frame.groupby(list(frame)[: len(keys)], sort=False).ngroup().to_numpy()
    names = list(map(" ".join, frame.to_numpy()[:, len(keys) :]))
    if rows.max() + 1 == len(rows) or len({*zip(rows, map(label_key, names), strict=True)}) < len(
        rows
    ):
        return _without_planned_counts(sheet, labels, figures, vocabulary)
    require_rows(kept, keys + figures)
    sheet.note(f"the rows of each period are told apart by {sheet.named(labels, ' and ')}.")
    for at, column in enumerate(keys):
        kept = kept.with_cells(column, frame[at].to_numpy(dtype=object))
    return _pivoted(kept, keys, figures, rows, names, vocabulary)


def _roles(
    sheet: Sheet, vocabulary: Vocabulary, ignored: Sequence[int]
) -> tuple[list[int], list[int], list[int]]:
    """The columns of the site and time, of labels, and of figures."""
    keys, texts, figures = list[int](), list[int](), list[int]()
    for at in (at for at in sheet.filled_columns if at not in ignored):
        header = sheet.headers[at]
        if is_key(header, vocabulary) or (not header and holds_dates(sheet, at)):
            keys.append(at)
        else:
            (figures if holds_amounts(sheet, at) else texts).append(at)
    unnamed = not any(vocabulary(sheet.headers[at]).column for at in figures)
    return keys, [at for at in texts if _holds_labels(sheet, at, vocabulary, unnamed)], figures


def _holds_labels(sheet: Sheet, column: int, vocabulary: Vocabulary, needs_measure: bool) -> bool:
    cells = sheet.distinct(column)[1]
    if len(cells) > _MOST_LABELS:
        return False
    said = [vocabulary(text) for cell in cells if (text := text_of(cell))]
    if needs_measure and any(each.column and each.clear for each in said):
        return len(said) > 1
    return any(each.qualifies for each in said) and all(each.clear for each in said)


def _pivoted(
    sheet: Sheet,
    keys: Sequence[int],
    figures: Sequence[int],
    rows: Integers,
    names: Sequence[str],
    vocabulary: Vocabulary,
) -> Sheet:
    """Each row of the sheet goes into one of `rows`, under its name."""
    firsts = np.unique(rows, return_index=True)[1]
    wide = sheet.keep(np.isin(np.arange(len(sheet)), firsts))
    cells, places = [wide.cells[:, keys]], [wide.rows] * len(keys)
    headers, own = [sheet.headers[at] for at in keys], [sheet.headers[at] for at in figures]
    # A single column such as "Value" adds nothing to the label.
    own = [""] if len(own) == 1 and not vocabulary(own[0]).column else own
    kinds = pd.factorize(np.array(list(map(label_key, names)), dtype=object))[0]
    for kind in range(kinds.max() + 1):
        held, name = kinds == kind, names[int(np.argmax(kinds == kind))]
        # A group with no row did not work then.
        block = np.full((len(wide), len(figures)), 0 if vocabulary(name).groups else "", object)
        place = wide.rows.copy()
        block[rows[held]], place[rows[held]] = sheet.cells[held][:, figures], sheet.rows[held]
        cells.append(block)
        places += [place] * len(figures)
        headers += [f"{name} {header}".strip() for header in own]
    return replace(
        wide,
        headers=tuple(headers),
        short_headers=(),
        cells=np.hstack(cells),
        cell_rows=np.column_stack(places),
        width=None,
    )


def _without_planned_counts(
    sheet: Sheet, labels: Sequence[int], figures: Sequence[int], vocabulary: Vocabulary
) -> Sheet:
    """A row that is a plan gives planned hours, but no cases."""
    planned = any_cell(sheet, labels, lambda cell: vocabulary(text_of(cell)).planned)
    # A row is called an estimate for its hours, and its cases are real.
    planned &= ~any_cell(sheet, labels, lambda cell: label_key(cell).startswith("est"))
    for at in figures:
        observed = vocabulary(sheet.headers[at]).column in vocabulary.layout.observed
        if observed and (planned & sheet.filled[:, at]).any():
            sheet.note(f"{sheet.named([at])} is left out of the plan: {sheet.lines(planned)}.")
            sheet = sheet.with_cells(at, np.where(planned, "", sheet.cells[:, at]))
    return sheet
