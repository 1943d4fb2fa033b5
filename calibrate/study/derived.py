"""Derived outputs, such as a peak or a ratio: a formula or a function of the model's outputs."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.errors import InputError, unknown

_OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_OVER_TIME = ("max", "min", "sum", "mean", "last")
_AT_EACH_TIME = ("abs", "exp", "log", "sqrt")
_LONGEST = 500


@dataclass(frozen=True, eq=False)
class Derived:
    """One number for a run, or one at each time."""

    place: str
    rule: str | Callable[[Values], Any]
    # The names of the model's own outputs.
    outputs: Collection[str]

    @cached_property
    def sources(self) -> list[str]:
        """The outputs that it may read."""
        if callable(self.rule):
            return list(self.outputs)
        names = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}
        return [output for name, output in self._names.items() if name in names]

    @cached_property
    def is_single(self) -> bool:
        """Whether it is one number for a run. Asking also checks the rule."""
        trial = dict.fromkeys(self.outputs, np.linspace(0.5, 1.5, 7))
        shape = np.shape(self._of_one(trial, np))
        if shape not in ((), (1,), (7,)):
            raise InputError(
                f"{self.place}: it gave shape {shape} for 7 times; return one number, or one a time"
            )
        return shape != (7,)

    def of_runs(self, outputs: Values, window: slice = slice(None), strict: bool = True) -> Floats:
        """[..., time]. A single number is taken over the window, and stands at every time."""
        shape = np.broadcast_shapes(*(outputs[name].shape for name in self.sources))
        part = window if self.is_single else slice(None)
        runs = {name: np.broadcast_to(outputs[name], shape)[..., part] for name in self.sources}
        if callable(self.rule):
            found = np.empty(shape)
            for run in np.ndindex(shape[:-1]):
                found[run] = self._of_one({name: each[run] for name, each in runs.items()}, np)
        else:
            found = np.broadcast_to(self._of_one(runs, np), shape)
        failed = ~np.isfinite(found[..., window]).all(axis=-1)
        if strict and failed.any():
            raise InputError(
                f"{self.place}: it is not finite in {failed.sum():,} of {failed.size:,} runs; see "
                "that it divides by no 0, and takes no logarithm of one"
            )
        return found

    def of_run(self, outputs: Values, xp: Any) -> Array:
        """One number, or [time], in NumPy or JAX."""
        found = xp.asarray(self._of_one(outputs, xp))
        return found.reshape(()) if self.is_single else found

    def _of_one(self, outputs: Values, xp: Any) -> Array:
        with np.errstate(all="ignore"):
            if not callable(self.rule):
                if not self.sources:
                    self._value(self._tree, outputs, xp)
                    raise InputError(f"{self.place}: it reads no output; name one")
                return self._value(self._tree, outputs, xp)
            try:
                return self.rule(outputs)
            except Exception as error:
                raise InputError(
                    f"{self.place}: it raised {type(error).__name__}: {error}; it gets a dict of "
                    f"one run's outputs over time ({', '.join(self.outputs)})"
                ) from error

    @cached_property
    def _names(self) -> dict[str, str]:
        """The outputs by their names in a formula, where _ stands for a space or a sign."""
        return {re.sub(r"\W+", "_", output).strip("_"): output for output in self.outputs}

    @cached_property
    def _tree(self) -> ast.expr:
        if len(formula := str(self.rule).strip()) > _LONGEST:
            raise InputError(f"{self.place}: it is too long; use at most {_LONGEST} characters")
        try:
            return ast.parse(formula.replace("^", "**"), mode="eval").body
        except (SyntaxError, ValueError):
            raise self._refusal(formula) from None

    def _value(self, node: ast.expr, outputs: Values, xp: Any) -> Array:
        match node:
            case ast.Constant(value=int() | float() as number):
                return xp.asarray(float(number))
            case ast.Name(id=name):
                if name not in self._names:
                    raise unknown("output", name, self._names, self.place)
                return outputs[self._names[name]]
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._value(operand, outputs, xp))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](*(self._value(n, outputs, xp) for n in (left, right)))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
                inner = xp.atleast_1d(self._value(argument, outputs, xp))
                if name in _AT_EACH_TIME:
                    return getattr(xp, name)(inner)
                if name == "last":
                    return inner[..., -1:]
                if name in _OVER_TIME:
                    return getattr(xp, name)(inner, axis=-1, keepdims=True)
        raise self._refusal(ast.unparse(node))

    def _refusal(self, part: str) -> InputError:
        return InputError(
            f'{self.place}: "{part}" is not understood; use the outputs\' names, numbers, '
            f"+ - * / ^ and {', '.join(_OVER_TIME + _AT_EACH_TIME)}, each of one argument"
        )


def derived_outputs(
    rules: Mapping[str, str | Callable[[Values], Any]], outputs: Collection[str], origin: str
) -> dict[str, Derived]:
    """A study's `[derived]`, checked."""
    found = {name: Derived(f"{origin}, derived.{name}", rules[name], outputs) for name in rules}
    for name, each in found.items():
        if name in (*outputs, "run", "time", ""):
            raise InputError(f"{each.place}: that name is taken; choose another")
        _ = each.is_single
    return found


def sources_of(names: Collection[str], derived: Mapping[str, Derived]) -> list[str]:
    """The model's own outputs that are needed for these."""
    needed = (derived[name].sources if name in derived else [name] for name in names)
    return list(dict.fromkeys(name for each in needed for name in each))
