"""The arithmetic that every construct comes down to, for NumPy and for JAX alike.

Each operation takes the array library first. Truth is 1 or 0.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from calibrate._core.arrays import Array

# Numbers that differ by round-off alone are equal. Otherwise 3 * 0.1 would be past 0.3, and an
# event could move by a whole step.
ROUND_OFF = 1e-14


def _same(xp: Any, a: Array, b: Array) -> Array:
    return (a == b) | (xp.abs(a - b) <= ROUND_OFF * xp.minimum(xp.abs(a), xp.abs(b)))


def _whole(xp: Any, x: Array) -> Array:
    return xp.floor(x + ROUND_OFF * xp.abs(x))


def _named(name: str, xp: Any, *arguments: Array) -> Array:
    return getattr(xp, name)(*arguments)


FUNCTIONS = (
    "abs",
    "exp",
    "sin",
    "cos",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "sinh",
    "cosh",
    "tanh",
)
# Those whose value moves in jumps, so that their derivative is 0 wherever it exists.
JUMPS: dict[str, Callable[..., Array]] = {
    "equal": lambda xp, a, b: xp.where(_same(xp, a, b), 1.0, 0.0),
    "less": lambda xp, a, b: xp.where((a < b) & ~_same(xp, a, b), 1.0, 0.0),
    "true": lambda xp, x: xp.where(x != 0, 1.0, 0.0),
    "floor": partial(_named, "floor"),
    "truncate": partial(_named, "trunc"),
    "nearest_step": lambda xp, steps: _whole(xp, steps + 0.5),
}
# Tests that only keep a formula inside its domain.
GUARDS: dict[str, Callable[..., Array]] = {
    "within": lambda xp, x, size: xp.where(xp.abs(x) <= size, 1.0, 0.0),
    "whole_steps": _whole,
}
OPERATIONS: dict[str, Callable[..., Array]] = {
    "add": lambda xp, a, b: a + b,
    "subtract": lambda xp, a, b: a - b,
    "multiply": lambda xp, a, b: a * b,
    # XLA multiplies by the reciprocal of a divisor that a whole array shares. This hides it.
    "divide_exactly": lambda xp, a, b: xp.divide(a, xp.where(xp.isnan(a + b), xp.nan, b)),
    "choose": lambda xp, condition, a, b: xp.where(condition != 0, a, b),
    **{
        name: partial(_named, name)
        for name in (*FUNCTIONS, "divide", "power", "sqrt", "log", "log10", "minimum", "maximum")
    },
    **JUMPS,
    **GUARDS,
}
# Those that can give NaN or infinity from ordinary numbers.
SINGULAR = {"divide", "power", "sqrt", "log", "log10", "exp", "arcsin", "arccos", "sinh", "cosh"}
