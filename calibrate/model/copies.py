"""Columns that only repeat another, and so would count the same evidence twice."""

from itertools import combinations

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.model.table import Table

# With this many different values, two unrelated columns share an order once in 20,160 times.
_VALUES_TO_RANK = 8
_ROWS_TO_MATCH = 6


def _shared(original: Floats, other: Floats) -> tuple[Floats, Floats]:
    """Both columns where `other` has values; nothing if it has any that `original` lacks."""
    held = np.isfinite(other)
    held &= np.isfinite(original[held]).all()
    return original[held], other[held]


def is_copy(original: Floats, other: Floats) -> bool:
    """Equal but for rounding. Columns that are mostly one value may agree by chance."""
    x, y = _shared(original, other)
    if len(x) < _ROWS_TO_MATCH or (x != np.median(x)).sum() < _ROWS_TO_MATCH / 2:
        return False
    return bool(np.abs(x - y).max() <= 1e-3 * np.std(x))


def _never_turns(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def is_function(original: Floats, other: Floats) -> bool:
    """Whether `other` only rises, or only falls, with `original`."""
    x, y = _shared(original, other)
    if len(np.unique(y)) < _VALUES_TO_RANK or len(np.unique(x)) < _VALUES_TO_RANK:
        return False
    if _never_turns(x):
        # Any two steady trends share their order, so only a straight line is telling.
        return bool(1 - np.corrcoef(x, y)[0, 1] ** 2 < 1e-8)
    order = np.argsort(x)
    ties_agree = not np.diff(y[order])[np.diff(x[order]) == 0].any()
    return ties_agree and _never_turns(y[order])


def copies(table: Table) -> dict[str, str]:
    """Each column that is a copy or a monotone function of an earlier one, with that original."""
    found: dict[str, str] = {}
    for original, other in combinations(table.columns, 2):
        pair = table.columns[original], table.columns[other]
        if not {original, other} & found.keys() and (is_copy(*pair) or is_function(*pair)):
            found[other] = original
    return found
