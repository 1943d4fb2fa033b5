"""Names the hazard in an English description of an injury, by multinomial logistic regression.

The weights are learned by `python -m benchmarks.learn_hazards`, from OSHA's accident headlines and
from model-labelled phrases.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import chain, pairwise

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, Remedy, unknown
from calibrate._core.notices import Notice
from calibrate.data import notice
from calibrate.model.layout import BY_HAZARD
from calibrate.model.layout import HAZARDS as HAZARDS

# A person's fall whose kind is not stated, as in "slips, trips and falls".
ANY_FALL = "any fall"
HEIGHT, LEVEL, *_, OTHER = HAZARDS
# A text that names no hazard clearly, and a cause that is left empty. Neither counts in a share.
UNCLEAR, BLANK = "unclear", "blank"
# The table's column for each.
COLUMNS = dict(zip((*HAZARDS, ANY_FALL, UNCLEAR), BY_HAZARD, strict=True))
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


def sort_causes(causes: Iterable[str], stated: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each cause's hazard, or `ANY_FALL`, `UNCLEAR` or `BLANK`.

    `stated` is the study's own placing, which wins, and may name only these causes.
    """
    texts = list(dict.fromkeys(causes))
    found = zip(texts, hazards_of(texts), strict=True)
    kinds = {text: (kind or UNCLEAR) if text else BLANK for text, kind in found}
    return kinds | _as_stated(texts, stated)


def count_hazards(
    causes: Mapping[str, Mapping[str, int]], stated: Mapping[str, Sequence[str]], source: str
) -> tuple[dict[str, dict[str, int]], list[Notice]]:
    """Each site's cases by hazard, from those by cause, so that only counts go further."""
    totals = sum((Counter(each) for each in causes.values()), Counter[str]())
    kinds = sort_causes(totals, stated)
    by_site = {}
    for site, counts in causes.items():
        by_kind = Counter[str]()
        for cause, count in counts.items():
            by_kind[kinds[cause]] += count
        by_site[site] = dict(sorted(by_kind.items()))
    return by_site, hazard_notices(totals, kinds, source)


def hazards_by_site(
    sites: Sequence[str], cases: Floats, breakdown: Mapping[str, Floats]
) -> dict[str, dict[str, int]]:
    """Each site's cases by hazard, from the table's columns of them."""
    counts = {k: np.nansum(breakdown[name], 1) for k, name in COLUMNS.items() if name in breakdown}
    if counts:
        counts[BLANK] = np.nansum(cases, axis=1) - sum(counts.values())
    by_site = {
        site: {kind: int(counts[kind][at]) for kind in sorted(counts) if counts[kind][at] > 0}
        for at, site in enumerate(sites)
    }
    return {site: own for site, own in by_site.items() if own}


def hazard_notices(totals: Counter[str], kinds: Mapping[str, str], source: str) -> list[Notice]:
    """What the texts are taken for. `totals` holds the cases of each."""
    notices = []
    for kind in COLUMNS:
        texts = [cause for cause, _ in totals.most_common() if kinds[cause] == kind]
        if not texts:
            continue
        place_them = Remedy(
            f"Place them under {', '.join(HAZARDS)}", "hazards", {HEIGHT: ["…"]}, example=True
        )
        notices.append(
            notice(
                "causes_sorted",
                source,
                hazard=kind,
                cases=sum(totals[text] for text in texts),
                quotes=texts,
                remedies=[] if kind in HAZARDS else [place_them],
            )
        )
    return notices


def _as_stated(causes: Collection[str], stated: Mapping[str, Sequence[str]]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for kind, texts in stated.items():
        if kind not in HAZARDS:
            raise unknown("hazard", kind, HAZARDS, "hazards")
        if not causes:
            raise InputError(
                "hazards: the data hold no causes or descriptions; give an event log with a column "
                "of them, or remove this table"
            )
        for text in texts:
            same = [cause for cause in causes if cause.casefold() == text.strip().casefold()]
            if not same:
                raise unknown("cause", text, filter(None, causes), f"hazards.{kind}")
            for cause in same:
                if kinds.setdefault(cause, kind) != kind:
                    raise InputError(f'hazards: "{text}" is under two hazards; keep one')
    return kinds
