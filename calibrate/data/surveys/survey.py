"""A questionnaire with one row a respondent, as the scores of its constructs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import Notice, untyped
from calibrate.data.cells.files import read_grids
from calibrate.data.cells.headers import (
    any_cell,
    find_sheet,
    is_footnote,
    is_only_total,
    leave_out,
    require_rows,
)
from calibrate.data.rows.keys import list_columns
from calibrate.data.surveys.answers import AnswerKey, item_named, read_answers
from calibrate.data.surveys.scores import (
    Score,
    cronbach_alpha,
    item_weights,
    mean_and_error,
    principal_loadings,
)
from calibrate.model.names import compact, counted, folded, quoted, text_of
from calibrate.model.sheet import Remarks, Sheet
from calibrate.settings.data import Construct, SurveySettings, as_list

_FEW_RESPONDENTS = 10
_LOW_RELIABILITY = 0.6
_STATISTICS = frozenset({"sd", "std", "stdev", "std dev", "standard deviation", "count", "mode"})


@dataclass(frozen=True)
class Survey:
    source: str
    scale: tuple[int, int]
    respondents: int
    scores: tuple[Score, ...]
    notices: tuple[Notice, ...] = ()


def read_survey(source: Path | pd.DataFrame, settings: SurveySettings) -> Survey:
    items = _items(settings)
    named = [
        *settings.where,
        *(h for headers in settings.columns.values() for h in as_list(headers)),
    ]
    wanted = set(map(compact, named))
    remarks = Remarks()
    sheet = find_sheet(
        read_grids(source, settings, "survey"),
        lambda header: compact(header) in wanted or item_named(header, items) is not None,
        remarks,
        "survey",
    ).filtered(settings.where)
    require_rows(sheet, ())
    columns = _item_columns(sheet, items, settings)
    key = AnswerKey((cell for at in columns.values() for cell in sheet.distinct(at)[1]), settings)
    sheet = _respondents(sheet, list(columns.values()), key)
    require_rows(sheet, list(columns.values()))
    flipped = {items[compact(item)] for item in settings.reversed}
    answers = {}
    for item, column in columns.items():
        given = read_answers(sheet, column, key, settings.scale)
        if np.isfinite(given).any():
            answers[item] = sum(settings.scale) - given if item in flipped else given
    if not answers:
        raise InputError(f"{sheet.source}: no item has an answer; check missing in [survey]")
    uses = {columns[item]: f"the item {item}{', reversed' * (item in flipped)}" for item in answers}
    list_columns(sheet, uses)
    scores = [
        _score(sheet, name, construct, answers, settings.scale)
        for name, construct in settings.constructs.items()
    ]
    return Survey(
        source=sheet.source,
        scale=settings.scale,
        respondents=int(np.isfinite(list(answers.values())).any(axis=0).sum()),
        scores=tuple(score for score in scores if score),
        notices=untyped(remarks.notes, remarks.warnings),
    )


def _items(settings: SurveySettings) -> dict[str, str]:
    """Every item by its compact name."""
    if not settings.constructs:
        raise InputError(
            '[survey] has no constructs; add [survey.constructs.NAME] with items = ["Q1", "Q2"]'
        )
    items = {compact(item): item for each in settings.constructs.values() for item in each.items}
    for key, names in (("reversed", settings.reversed), ("columns", settings.columns)):
        for name in names:
            if compact(name) not in items:
                raise unknown("item", name, items.values(), f"[survey] {key}")
    return items


def _item_columns(
    sheet: Sheet, items: Mapping[str, str], settings: SurveySettings
) -> dict[str, int]:
    columns = {}
    for name, headers in settings.columns.items():
        if not isinstance(headers, str):
            raise InputError(f"[survey.columns] {name}: name one column, not a list")
        columns[items[compact(name)]] = sheet.column(headers, f"columns.{name}")
    candidates: dict[str, dict[bool, list[int]]] = {}
    for column in sheet.filled_columns:
        named = item_named(sheet.headers[column], items)
        if named and named[0] not in columns and column not in columns.values():
            candidates.setdefault(named[0], {}).setdefault(named[1], []).append(column)
    for item, by_exactness in candidates.items():
        found = by_exactness[max(by_exactness)]
        if len(found) > 1:
            raise InputError(
                f"{sheet.source}: {sheet.named(found, ' and ')} could each be the item {item}; "
                f'rename one, or choose with "{item}" = "..." in [survey.columns]'
            )
        columns[item] = found[0]
    if not columns:
        raise InputError(
            f"{sheet.source}: none of {quoted(filter(None, sheet.headers), 5)} is one of the items "
            f"{quoted(items.values(), 5)}; start each header with its item's code, "
            "or name it in [survey.columns]"
        )
    return columns


def _is_summary(cell: object) -> bool:
    return is_only_total(cell) or folded(cell).rstrip(".:") in _STATISTICS


def _respondents(sheet: Sheet, columns: list[int], key: AnswerKey) -> Sheet:
    """Without the rows of question texts that survey tools add, summaries and footnotes."""
    others = [at for at in range(len(sheet.headers)) if at not in columns]
    answered = any_cell(
        sheet, columns, lambda cell: np.isfinite(key(cell) or 0) and key(cell) is not None
    )
    prose = any_cell(sheet, columns, lambda cell: key(cell) is None)
    text = np.zeros(len(sheet), dtype=bool)
    for row in np.flatnonzero(prose & ~answered):
        cells = [text_of(cell) for cell in sheet.cells[row, columns] if text_of(cell)]
        questions = row < 2 and answered.any() and np.mean([len(cell) for cell in cells]) > 17
        text[row] = questions or is_footnote(cells[0])
    sheet = leave_out(sheet, text, "text")
    # "Average" may be a respondent's own word, but then other respondents follow.
    labelled = any_cell(sheet, others[:1] + others[-1:] + columns, _is_summary)
    blank = ~answered[~text]
    final = np.cumsum((~labelled & ~blank)[::-1])[::-1] == 0
    return leave_out(sheet, labelled & final, "totals")


def _score(
    sheet: Sheet,
    name: str,
    construct: Construct,
    answers: Mapping[str, Floats],
    scale: tuple[int, int],
) -> Score | None:
    by_compact = {compact(item): values for item, values in answers.items()}
    items = [item for item in dict.fromkeys(construct.items) if compact(item) in by_compact]
    if not items:
        sheet.note(f"{name} is skipped: there are no answers to {quoted(construct.items)}.")
        return None
    if absent := [item for item in construct.items if item not in items]:
        sheet.note(f"{name} is scored without {quoted(absent)}, to which there are no answers.")
    given = np.column_stack([by_compact[compact(item)] for item in items])
    given = given[np.isfinite(given).any(axis=1)]
    # Sums then do not depend on the order of the rows, even in the last digit.
    given = given[np.lexsort(given.T)]
    mean, error = mean_and_error(given, item_weights(items, construct.loadings), scale)
    alpha, own = cronbach_alpha(given), principal_loadings(given)
    loadings = {} if own is None else dict(zip(items, own.tolist(), strict=True))
    if len(given) < _FEW_RESPONDENTS:
        sheet.warn(f"{name} rests on {counted(len(given), 'respondent')}, too few to be sure of.")
    elif opposed := [item for item, loading in loadings.items() if loading < -0.3]:
        sheet.warn(
            f"{quoted(opposed)} runs against the rest of {name}; check reversed in [survey]."
        )
    elif alpha is not None and alpha < _LOW_RELIABILITY:
        sheet.warn(
            f"the items of {name} agree poorly (Cronbach's alpha {alpha:.2f}), "
            "so their mean may not measure one thing."
        )
    published = dict(construct.loadings)
    return Score(name, construct.parameter, mean, error, len(given), alpha, loadings, published)
