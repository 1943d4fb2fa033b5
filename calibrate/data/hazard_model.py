"""Names the hazard in an English description of an injury, by multinomial logistic regression.

The weights are learned by `python -m benchmarks.learn_hazards`, from OSHA's accident headlines and
from model-labelled phrases.
"""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import chain, pairwise

import numpy as np

from calibrate._core.arrays import Floats

HAZARDS = (
    "fall_from_height", "same_level_fall", "struck_by", "caught_in", "vehicle", "electrical",
    "collapse", "overexertion", "other",
)  # fmt: skip
# A person's fall whose kind is not stated, as in "slips, trips and falls".
ANY_FALL = "any fall"
# The last class holds texts that name no event, such as "unsafe act".
CLASSES = (*HAZARDS, ANY_FALL, None)
WEIGHTS = files("calibrate.data") / "hazard_weights.csv"
PER_LOG_ODDS = 10  # weights are whole numbers, so that their sums are exact
UNKNOWN = "?"

# A word, a word's group, or a run of two or three groups.
Term = tuple[str, ...]

_LEAST_ODDS = 1.25  # of the likeliest class against the next
_LEAST_KNOWN = 0.3  # as a share of the words, below which the text is not taken for English
_FILLER = frozenset(["a", "an", "the", "his", "her", "their", "is", "are", "was", "were", "s"])
_NEGATION = re.compile(
    r"(?:\b(?:no|not|never|without|didnt)|n['’]t) (?:(?:from|at|an?) )*(\w+)"
    # What else the denial covers, as in "did not slip or fall from the ladder".
    r"(?:(?:, \w+)? or \w+)?(?: (?:from|off|by) (?:the |an? )?(?!f[ae]ll)\w+)?"
)
_WORD = re.compile(r"(?:no~)?[^\W\d_]+|\d+|(?<=\w)[,;.](?= )")


def words_of(text: str) -> list[str]:
    """The words that count. A negated word is a word of its own, and all numbers are one."""
    words = _WORD.findall(_NEGATION.sub(r" no~\1", text.casefold()))
    return ["0" if w.isdigit() else "," if w in ";." else w for w in words if w not in _FILLER]


def _letters(word: str) -> str:
    """What is left alike by a plural, a doubled letter, or two letters swapped."""
    return word[0] + "".join(sorted(re.sub(r"(.)\1", r"\1", word[1:].removesuffix("s"))))


class Vocabulary(dict[str, tuple[str, str]]):
    """Each word's right spelling and its group, such as <thing> for "brick"."""

    def __init__(self, groups: Mapping[str, str]) -> None:
        super().__init__({word: (word, group) for word, group in groups.items()})
        self._by_letters = {_letters(word): self[word] for word in groups if len(word) > 4}

    def __missing__(self, word: str) -> tuple[str, str]:
        return self._by_letters.get(_letters(word), (UNKNOWN, UNKNOWN))

    def terms(self, text: str) -> set[Term]:
        """A text's predictors. One in which too few words are known has none."""
        pairs = [self[word] for word in words_of(text)]
        words = [word for word, _ in pairs]
        if not words or 1 - words.count(UNKNOWN) / len(words) < _LEAST_KNOWN:
            return set()
        run = ["^", *(group for _, group in pairs), "$"]
        triples = zip(run, run[1:], run[2:], strict=False)
        return {*zip(words), *zip(run), *pairwise(run), *triples}


@dataclass(frozen=True)
class Classifier:
    """`weights` has a column for each of the classes, and `rows` gives each term's row."""

    vocabulary: Vocabulary
    rows: Mapping[Term, int]
    weights: Floats

    def classify(self, texts: Sequence[str]) -> list[str | None]:
        terms, rows = map(self.vocabulary.terms, texts), self.rows
        present = [[rows[term] for term in each if term in rows] for each in terms]
        sizes = np.array([len(each) for each in present], dtype=int)
        owner, row = np.repeat(np.arange(len(texts)), sizes), np.fromiter(chain(*present), int)
        scores = np.array([np.bincount(owner, each[row], len(texts)) for each in self.weights.T])
        second, first = np.sort(scores, axis=0)[-2:]
        # Scaled so that a long text is no surer for its length alone.
        clear = (first - second) / PER_LOG_ODDS > np.log(_LEAST_ODDS) * np.sqrt(sizes)
        return [CLASSES[k] if ok else None for k, ok in zip(scores.argmax(0), clear, strict=True)]


@cache
def _shipped() -> Classifier:
    _, *lines = csv.reader(WEIGHTS.read_text(encoding="utf-8").splitlines())
    return Classifier(
        Vocabulary({term: group for term, group, *_ in lines if group}),
        {tuple(term.split()): row for row, (term, *_) in enumerate(lines)},
        np.array([[float(cell or 0) for cell in line[2:]] for line in lines]),
    )


def hazards_of(texts: Sequence[str]) -> list[str | None]:
    """For each text one of `HAZARDS`, or `ANY_FALL`, or None if it is unclear."""
    return _shipped().classify(texts)
