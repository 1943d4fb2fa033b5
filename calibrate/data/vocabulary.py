"""The words of headers and cells, by the lists and patterns in vocabulary.toml."""

import re
from functools import lru_cache

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.data import WORDS
from calibrate.model.layout import spellings
from calibrate.model.names import CAMEL_CASE, compact, folded, words

LISTS = {name: spellings(listed) for name, listed in WORDS["lists"].items()}
PATTERNS = WORDS["patterns"]


def meanings(table: str) -> dict[str, str]:
    """Each word of one of the vocabulary's tables, and the key under which it is listed."""
    return {word: key for key, listed in WORDS[table].items() for word in spellings(listed)}


_SPELLINGS = meanings("spellings")


def says(pattern: str, header: str) -> bool:
    """Whether a header matches one of the vocabulary's patterns."""
    return bool(re.search(PATTERNS[pattern], " ".join(words(header))))


def is_amount(header: str, values: Floats) -> bool:
    """Whether a column counts things or hours, which add up, and is no share or score."""
    known = values[np.isfinite(values)]
    adds = says("duration", header) or not (known % 1).any()
    return adds and not (says("level", header) or (known < 0).any())


def is_missing(cell: object) -> bool:
    return folded(cell) in LISTS["missing"]


def header_words(header: str) -> list[str]:
    """The words that tell one column from another, each in one spelling."""
    text = folded(CAMEL_CASE.sub(" ", header)).replace("_", " ")
    text = re.sub(r"\bw/ ", "with ", re.sub(r"\bw/o(ut)?\b", "without", text))
    for needless in ("plain_unit", "number_of", "this_period"):
        text = re.sub(PATTERNS[needless], " ", text)
    return [_SPELLINGS.get(word, word) for word in words(text) if word not in LISTS["needless"]]


@lru_cache(maxsize=65_536)
def header_key(header: str) -> str:
    """Equal for "Total man-hours (h)" and "MANHOURS"."""
    return compact(" ".join(header_words(header)) or header)
