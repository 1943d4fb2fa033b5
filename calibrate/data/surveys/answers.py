"""A questionnaire's columns, and its answers as numbers."""

import math
import re
from collections.abc import Iterable, Mapping

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate.data.cells.numbers import plain_number
from calibrate.model.names import compact, folded, is_missing, label_key, text_of, words
from calibrate.model.sheet import Sheet
from calibrate.settings.data import SurveySettings

_NO_ANSWER = frozenset(
    map(
        compact,
        ("don't know", "do not know", "dk", "not applicable", "no answer", "prefer not to say"),
    )
)
_NEUTRAL = re.compile(
    r"neutral|undecided|uncertain|not sure|neither( (dis)?agree n?or (dis)?agree)?"
)
_STRENGTH = {
    **dict.fromkeys(("strongly", "totally", "completely"), 3),
    "": 2,
    **dict.fromkeys(("somewhat", "slightly", "partly", "tend to"), 1),
}
_NUMBER = r"[+-]?\d+(?:[.,]\d+)?"
# "4 - Agree", "(4) Agree" and "Agree (4)".
_CODED = re.compile(rf"\(?({_NUMBER})[ .:=)–-]+[^\W\d]\D*|[^\W\d]\D*?[ (=]({_NUMBER})\)?")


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
    if _NEUTRAL.fullmatch(" ".join(said)):
        return 0
    for verb, sign in (("agree", 1), ("disagree", -1)):
        strength = " ".join(word for word in said if word != verb)
        if said.count(verb) == 1 and strength in _STRENGTH:
            return sign * _STRENGTH[strength]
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
    order = [-step for step in reversed(steps)] + [0] * (points % 2) + steps
    return {level: low + at for at, level in enumerate(order)}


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
        if (
            is_missing(cell)
            or label_key(cell) in self._missing
            or compact(text_of(cell)) in _NO_ANSWER
        ):
            return math.nan
        coded = _CODED.fullmatch(folded(cell))
        number = float((coded[1] or coded[2]).replace(",", ".")) if coded else plain_number(cell)
        if number is not None:
            return math.nan if label_key(number) in self._missing else number
        level = _agreement(cell)
        return None if level is None else self._agreement.get(level)


def read_answers(sheet: Sheet, column: int, key: AnswerKey, scale: tuple[int, int]) -> Floats:
    low, high = scale
    codes, cells = sheet.distinct(column)
    answers = [key(cell) for cell in cells]
    for code, answer in enumerate(answers):
        if answer is None or answer < low or answer > high:
            raise _off_scale(sheet, int(np.argmax(codes == code)), column, answer, scale)
    return np.array(answers, dtype=float)[codes]


def _off_scale(
    sheet: Sheet, row: int, column: int, answer: float | None, scale: tuple[int, int]
) -> InputError:
    span = f"the scale of {scale[0]} to {scale[1]}"
    if answer is None:
        remedy = "give its number in [survey.labels], or set scale or missing in [survey]"
        return sheet.refuse(row, column, f"is no answer on {span}; {remedy}")
    remedy = f"correct it, or set scale or missing = [{answer:g}] in [survey]"
    return sheet.refuse(row, column, f"is off {span}; {remedy}")
