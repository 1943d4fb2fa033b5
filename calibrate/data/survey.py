"""A questionnaire with one row a respondent: its answers, and the scores of its constructs."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, Remedy, unknown
from calibrate._core.notices import Notice, Question
from calibrate._core.words import quoted
from calibrate.data import notice
from calibrate.data.files import read_grids
from calibrate.data.headers import (
    any_cell,
    find_sheet,
    is_footnote,
    is_only_total,
    leave_out,
    list_unused,
    named_headers,
    require_rows,
)
from calibrate.data.numbers import plain_number
from calibrate.data.sheet import Sheet
from calibrate.data.vocabulary import LISTS, PATTERNS, is_missing, meanings
from calibrate.model.names import compact, folded, label_key, text_of, words
from calibrate.settings.data import Construct, SurveySettings

_FEW_RESPONDENTS = 10
_LOW_RELIABILITY = 0.6
_NO_ANSWER = frozenset(map(compact, LISTS["declined"]))
_STRENGTH = meanings("agreement")
_NUMBER = r"[+-]?\d+(?:[.,]\d+)?"
# "4 - Agree", "(4) Agree" and "Agree (4)".
_CODED = re.compile(rf"\(?({_NUMBER})[ .:=)–-]+[^\W\d]\D*|[^\W\d]\D*?[ (=]({_NUMBER})\)?")
_FEWEST_TO_CORRELATE = 3


@dataclass(frozen=True)
class Score:
    """One construct's weighted mean answer, with its reliability."""

    construct: str
    parameter: str | None
    # On the scale of the answers.
    mean: float
    standard_error: float
    # Those who answered at least one of the items.
    respondents: int
    # Cronbach's alpha; None for one item, or for too few or too uniform answers.
    reliability: float | None
    # Each item's correlation with the items' first principal component; empty if there is none.
    loadings: Mapping[str, float]
    published: Mapping[str, float]


@dataclass(frozen=True)
class Survey:
    """The scores that a questionnaire gives. No respondent's answers are kept."""

    source: str
    scale: tuple[int, int]
    respondents: int
    scores: tuple[Score, ...]
    notices: tuple[Notice, ...] = ()


class AnswerKey:
    """Turns the cells of one questionnaire into answers."""

    def __init__(self, cells: Iterable[object], settings: SurveySettings) -> None:
        self._labels = {label_key(label): value for label, value in settings.labels.items()}
        self._missing = {label_key(code) for code in settings.missing}
        levels = {level for cell in cells if (level := _agreement(cell)) is not None}
        self._agreement = _agreement_scale(levels, settings.scale)

    def __call__(self, cell: object) -> float | None:
        """NaN for no answer, and None for a cell that cannot be read."""
        if label_key(cell) in self._labels:
            return self._labels[label_key(cell)]
        declined = compact(text_of(cell)) in _NO_ANSWER
        if declined or is_missing(cell) or label_key(cell) in self._missing:
            return math.nan
        coded = _CODED.fullmatch(folded(cell))
        number = float((coded[1] or coded[2]).replace(",", ".")) if coded else plain_number(cell)
        if number is not None:
            return math.nan if label_key(number) in self._missing else number
        level = _agreement(cell)
        return None if level is None else self._agreement.get(level)


def read_survey(source: Path | pd.DataFrame, settings: SurveySettings) -> Survey:
    items = _items(settings)
    wanted = set(map(compact, named_headers(settings)))
    sheet = find_sheet(
        read_grids(source, settings, "survey"),
        lambda header: compact(header) in wanted or item_named(header, items) is not None,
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
    for item in answers:
        sheet.notice(
            "item_used", header=sheet.title(columns[item]), item=item, flipped=item in flipped
        )
    list_unused(sheet, [columns[item] for item in answers])
    scores = [
        _score(sheet, name, construct, answers, settings.scale)
        for name, construct in settings.constructs.items()
    ]
    opposed = {item for score in scores if score for item in _opposed(score, answers)}
    _ask_of_opposed(sheet, opposed - set(settings.confirmed), flipped)
    return Survey(
        source=sheet.source,
        scale=settings.scale,
        respondents=int(np.isfinite(list(answers.values())).any(axis=0).sum()),
        scores=tuple(score for score in scores if score),
        notices=tuple(sheet.notices),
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
        columns[items[compact(name)]] = sheet.column(headers)
    candidates: dict[str, dict[bool, list[int]]] = {}
    for column in sheet.filled_columns:
        named = item_named(sheet.headers[column], items)
        if named and named[0] not in columns and column not in columns.values():
            candidates.setdefault(named[0], {}).setdefault(named[1], []).append(column)
    for item, by_exactness in candidates.items():
        columns[item] = sheet.only(item, by_exactness[max(by_exactness)])
    if not columns:
        raise InputError(
            f"{sheet.source}: none of {quoted(filter(None, sheet.headers), 5)} is one of the items "
            f"{quoted(items.values(), 5)}; start each header with its item's code, "
            "or name it in [survey.columns]"
        )
    return columns


def _is_summary(cell: object) -> bool:
    return is_only_total(cell) or folded(cell).rstrip(".:") in LISTS["statistics"]


def _respondents(sheet: Sheet, columns: list[int], key: AnswerKey) -> Sheet:
    """Without the rows of question texts that survey tools add, summaries and footnotes."""
    others = [at for at in range(len(sheet.headers)) if at not in columns]
    answered = np.asarray(np.isfinite([sheet.mapped(at, key, float) for at in columns]).any(axis=0))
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
        sheet.notice("construct_skipped", construct=name, items=construct.items)
        return None
    if absent := [item for item in construct.items if item not in items]:
        sheet.notice("items_unanswered", construct=name, items=absent)
    given = np.column_stack([by_compact[compact(item)] for item in items])
    given = given[np.isfinite(given).any(axis=1)]
    # Sums then do not depend on the order of the rows, even in the last digit.
    given = given[np.lexsort(given.T)]
    mean, error = mean_and_error(given, item_weights(items, construct.loadings), scale)
    alpha, own = cronbach_alpha(given), principal_loadings(given)
    loadings = {} if own is None else dict(zip(items, own.tolist(), strict=True))
    if len(given) < _FEW_RESPONDENTS:
        sheet.notice("few_respondents", construct=name, respondents=len(given))
    elif alpha is not None and alpha < _LOW_RELIABILITY:
        sheet.notice("items_agree_poorly", construct=name, alpha=alpha)
    published = dict(construct.loadings)
    return Score(name, construct.parameter, mean, error, len(given), alpha, loadings, published)


def _opposed(score: Score, answers: Mapping[str, Floats]) -> Iterator[str]:
    """Items that load negatively, with an item-rest correlation two standard errors below 0."""
    by_compact = {compact(item): values for item, values in answers.items()}
    given = pd.DataFrame({item: by_compact[compact(item)] for item in score.loadings})
    for item in (item for item, loading in score.loadings.items() if loading < -0.3):
        pair = pd.concat([given[item], given.drop(columns=item).mean(axis=1)], axis=1).dropna()
        if pair.corr().to_numpy()[0, 1] * math.sqrt(len(pair)) < -2:
            yield item


def _ask_of_opposed(sheet: Sheet, opposed: set[str], flipped: set[str]) -> None:
    """An item whose answers run against its construct's may be on a reversed scale."""
    if items := sorted(opposed):
        remedies = [
            Remedy("Turn their scale round", "survey", {"reversed": sorted(flipped ^ opposed)}),
            Remedy("No, leave them as they are", "survey", {"confirmed": items}),
        ]
        raise Question(notice("items_opposed", sheet.source, remedies=remedies, items=items))


def item_named(header: str, items: Mapping[str, str]) -> tuple[str, bool] | None:
    """The item that a header names, and whether it says no more. `items` are by compact name."""
    if compact(header) in items:
        return items[compact(header)], True
    # The question may follow the code, but "Q1_2" and "Q1a" are not "Q1".
    for text in (header, *re.findall(r"[(\[]([^()\[\]]+)[)\]]", header)):
        ends = [
            gap.start()
            for gap in re.finditer(r"[\s:)\]](?!\d{1,2}\b(?!\s\w)|\d+[.,]\d)|$", text[:80])
        ]
        for end in reversed(ends):
            if compact(text[:end]) in items:
                return items[compact(text[:end])], False
    return None


def _agreement(cell: object) -> int | None:
    """From -3, for strongly disagree, to 3."""
    said = words(text_of(cell))
    if re.fullmatch(PATTERNS["neutral"], " ".join(said)):
        return 0
    for verb, sign in (("agree", 1), ("disagree", -1)):
        strength = " ".join(word for word in said if word != verb)
        if said.count(verb) == 1 and strength in _STRENGTH:
            return sign * int(_STRENGTH[strength])
    return None


def _agreement_scale(levels: set[int], scale: tuple[int, int]) -> dict[int, int]:
    """The answer for each level of agreement that the scale has room for."""
    low, high = scale
    points = high - low + 1
    # A short scale has one step on each side between its middle and its end, by either name.
    mild = 1 if not levels & {2, -2} else 2
    steps = {2: [2], 3: [2], 4: [mild, 3], 5: [mild, 3], 6: [1, 2, 3], 7: [1, 2, 3]}.get(points)
    if steps is None:
        return {}
    middle = [0] if points % 2 else []
    order = [-step for step in reversed(steps)] + middle + steps
    return {level: low + at for at, level in enumerate(order)}


def read_answers(sheet: Sheet, column: int, key: AnswerKey, scale: tuple[int, int]) -> Floats:
    low, high = scale
    span = f"the scale of {low} to {high}"
    unread = sheet.test(column, lambda cell: key(cell) is None)
    remedy = "give its number in [survey.labels], or set scale or missing in [survey]"
    sheet.refuse_any(unread, column, f"is no answer on {span}; {remedy}")
    answers = sheet.mapped(column, key, float)
    if (off := (answers < low) | (answers > high)).any():
        remedy = f"correct it, or set scale or missing = [{answers[off][0]:g}] in [survey]"
        sheet.refuse_any(off, column, f"is off {span}; {remedy}")
    return answers


def item_weights(items: Sequence[str], published: Mapping[str, float]) -> Floats:
    """In proportion to the published loadings; an item without one gets their mean."""
    known = [abs(published[item]) for item in items if published.get(item)]
    usual = float(np.mean(known)) if known else 1.0
    weights: Floats = np.array([abs(published.get(item) or usual) for item in items])
    return weights / float(weights.sum())


def mean_and_error(answers: Floats, weights: Floats, scale: tuple[int, int]) -> tuple[float, float]:
    """The weighted mean of the items' means, so that skipping a hard item does not raise it.

    `answers` are [respondent, item]. The error adds up each respondent's influence on the mean,
    and so allows for the gaps and for the items' correlation.
    """
    people = len(answers)
    means = np.nanmean(answers, axis=0)
    influence = np.nan_to_num(answers - means) / np.isfinite(answers).sum(axis=0) @ weights
    variance = float(influence @ influence) * people / max(people - 1, 1)
    # Agreement is no certainty: one more respondent, answering at random, would move it this far.
    floor = ((scale[1] - scale[0] + 1) ** 2 - 1) / 12 / people**2
    return float(means @ weights), float(np.sqrt(max(variance, floor)))


def cronbach_alpha(answers: Floats) -> float | None:
    items = answers.shape[1]
    covariance = pd.DataFrame(answers).cov(min_periods=_FEWEST_TO_CORRELATE).to_numpy()
    if items < 2 or not covariance.sum() > 1e-12:
        return None
    return min(1.0, float(items / (items - 1) * (1 - np.trace(covariance) / covariance.sum())))


def principal_loadings(answers: Floats) -> Floats | None:
    """What PLS in mode A gives for a block on its own."""
    correlation = pd.DataFrame(answers).corr(min_periods=_FEWEST_TO_CORRELATE).to_numpy()
    if not np.isfinite(correlation).all():
        return None
    values, vectors = np.linalg.eigh(correlation)
    loadings: Floats = np.clip(vectors[:, -1] * np.sqrt(values[-1]), -1, 1)
    # With two opposed items the sum is 0, and the first item sets the direction.
    return loadings if loadings.sum() + 1e-6 * loadings[0] > 0 else -loadings
