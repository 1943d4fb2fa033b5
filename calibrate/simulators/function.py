"""A plain function as a model: its keyword arguments are the parameters."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.errors import InputError
from calibrate.model.definition import Parameter
from calibrate.settings.study import StudySettings
from calibrate.simulators.source import Source, definition
from calibrate.simulators.system_dynamics.integration import Changes
from calibrate.simulators.user_model import (
    Clock,
    UserModel,
    isolated,
    varied_in,
)
from calibrate.simulators.vectors import elements, stated_size

_DEFAULT_TIMES = tuple(float(time) for time in range(11))
_NOISE_ARGUMENTS = ("rng", "seed")
# A longer list of numbers is taken for data, unless the study names it.
_LONGEST_VECTOR = 20
_EMPTY = inspect.Parameter.empty


class Function(UserModel):
    """A Python function as a model, whose parameters are read from its signature."""

    # Whether, under JAX, it gets t and its inputs as JAX's arrays and not as NumPy's.
    jax_times = False

    def __init__(
        self, given: Callable[..., Any] | tuple[Source, str], settings: StudySettings
    ) -> None:
        """`given` is the function itself, or its file and name."""
        self._given = given
        self._loaded: Callable[..., Any] | None = None
        function = self._function()
        self.name = given[1] if isinstance(given, tuple) else _name_of(function)
        file, line = definition(function) or ("", 0)
        paths = given[0].paths if isinstance(given, tuple) else [file]
        self.files = {str(path): Path(path).name for path in paths}
        self.place = f"{self.files[file]}, line {line}" if self.files.get(file) else self.name

        arguments = self._arguments(function)
        self.timed = next(iter(arguments), "") == "t"
        self.times = _DEFAULT_TIMES if self.timed else (0.0,)
        self._by_position = [
            name for name, each in arguments.items() if each.kind is each.POSITIONAL_ONLY
        ]
        self._noise_arguments = [name for name in _NOISE_ARGUMENTS if name in arguments]
        self.takes_seed = bool(self._noise_arguments)
        self._defaults = {name: arguments[name].default for name in self._by_position}
        varied = varied_in(settings)
        named = {*settings.parameters, *varied}
        self.inputs = tuple(name for name in settings.inputs if name in arguments)
        if (self.inputs or settings.start is not None) and not self.timed:
            raise InputError(f"{self.place}: inputs and start need t as the first argument; add it")
        # Until the data are read, every input is 1.
        ones = dict.fromkeys(self.inputs, (np.zeros(1), np.ones(1)))
        lead = [settings.start] if isinstance(settings.start, float) else []
        self.clock = Clock(np.array(lead, float), inputs=ones)
        supplied = {*_NOISE_ARGUMENTS, *self.inputs}
        if self.timed:
            supplied.add("t")
        others = {name: each for name, each in arguments.items() if name not in supplied}
        self.vectors = {
            name: dict(zip(elements(name, len(defaults)), defaults, strict=True))
            for name, each in others.items()
            if (defaults := _as_vector(name, each.default, settings, named))
        }
        numeric = {
            name: argument
            for name, argument in others.items()
            if name not in self.vectors
            and (
                argument.default is _EMPTY
                or _is_number(argument.default)
                or (argument.default is None and name in named)
            )
        }
        if not (numeric or self.vectors):
            raise InputError(
                f"{self.place}: {self.name} has no parameters; give it arguments, as in "
                f"{self.name}(t, rate=0.1)"
            )
        self.parameters = tuple(
            Parameter(name, float(each.default) if _is_number(each.default) else None)
            for name, each in numeric.items()
        ) + tuple(Parameter(*pair) for each in self.vectors.values() for pair in each.items())
        self.rounded = {name for name, each in numeric.items() if each.annotation in (int, "int")}
        # `steps=100` must stay fit for `range`, but `rate=2` with a prior is a real number.
        self.whole = {
            name
            for name, each in numeric.items()
            if name not in varied and isinstance(each.default, Integral)
        }

    def call(
        self, values: Values, changes: Changes, times: Floats, seed: int, outputs: Sequence[str]
    ) -> Mapping[str, Any]:
        return self._call(values, times, seed, np.asarray)

    def call_in_jax(
        self, values: Values, changes: Changes, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Array]:
        from calibrate._core.numerics import jnp

        with isolated():
            result = self._call(values, times, 0, jnp.asarray if self.jax_times else np.asarray)
        return {
            name: jnp.broadcast_to(jnp.ravel(jnp.asarray(result[name], float)), len(times))
            for name in outputs
        }

    def _call(
        self, values: Values, times: Floats, seed: int, as_array: Callable[[Floats], Array]
    ) -> Mapping[str, Any]:
        named = dict(values)
        for name in self.rounded | self.whole:
            value = named[name]
            if isinstance(value, float) and (name in self.rounded or value.is_integer()):
                named[name] = round(value)
        for name, defaults in self.vectors.items():
            parts = [named.pop(each) for each in defaults]
            traced = [each for each in parts if not isinstance(each, float | int)]
            # Left alone, it stays the list or the tuple that its author wrote.
            if traced or parts != list(defaults.values()):
                named[name] = (traced[0].__array_namespace__() if traced else np).asarray(parts)
        if self.timed:
            named |= {n: as_array(each) for n, each in self.clock.arguments(times).items()}
        count = len(named["t"]) if self.timed else 0
        for name in self._noise_arguments:
            named[name] = np.random.default_rng(seed) if name == "rng" else seed % 2**32
        first = [named.pop(name, self._defaults[name]) for name in self._by_position]
        found = self._as_outputs(self._function()(*first, **named))
        if count <= len(times):
            return found
        return {
            name: each[-len(times) :] if _length(each) == count else each
            for name, each in found.items()
        }

    def on(self, clock: Clock) -> Self:
        """The same function on another clock."""
        other = copy(self)
        other.clock = clock
        other._loaded = self._loaded
        return other

    def with_jax_times(self) -> Self:
        other = self.on(self.clock)
        other.jax_times = True
        return other

    def _as_outputs(self, result: Any) -> Mapping[str, Any]:
        if hasattr(result, "_asdict"):
            result = result._asdict()
        elif hasattr(result, "columns"):
            result = dict(result.items())
        if isinstance(result, Mapping):
            if result and all(isinstance(name, str) and name for name in result):
                return result
        elif result is not None and not isinstance(result, tuple | str):
            return {"output": result}
        what = "nothing" if result is None else f"a {type(result).__name__} without names"
        raise InputError(
            f"{self.place}: {self.name} returned {what}; "
            'return a dict of outputs, as in {"cases": cases}'
        )

    def _function(self) -> Callable[..., Any]:
        if not isinstance(self._given, tuple):
            return self._given
        if self._loaded is None:
            with isolated():
                self._loaded = self._given[0].function(self._given[1])
        return self._loaded

    def _arguments(self, function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
        try:
            arguments = inspect.signature(function).parameters
        except (TypeError, ValueError):
            raise InputError(
                f"{self.place}: its arguments cannot be read; wrap it in a plain function"
            ) from None
        if "t" in list(arguments)[1:] and arguments["t"].default is _EMPTY:
            raise InputError(f"{self.place}: t gets the times only as the first argument; move it")
        return {
            name: argument
            for name, argument in arguments.items()
            if argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
        }

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": None}


def _name_of(function: Callable[..., Any]) -> str:
    name = str(getattr(getattr(function, "func", function), "__name__", ""))
    return name if name.isidentifier() else "function"


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _length(output: Any) -> int:
    dimensions: int = getattr(output, "ndim", 0)
    return len(output) if dimensions or isinstance(output, list | tuple) else 0


def _as_vector(
    name: str, default: Any, settings: StudySettings, named: Collection[str]
) -> list[float | None]:
    """The defaults of a vector's elements; empty if the argument is no vector."""
    if default is _EMPTY or default is None:
        return [None] * (stated_size(name, settings.parameters) or 0)
    if not _length(default) or hasattr(default, "keys") or hasattr(default, "_fields"):
        return []
    items = default.tolist() if hasattr(default, "tolist") else default
    if not all(map(_is_number, items)):
        return []
    is_named = any(each == name or each.startswith(f"{name}[") for each in named)
    is_real = any(not isinstance(each, Integral) for each in items)
    if is_named or (is_real and len(items) <= _LONGEST_VECTOR):
        return list(map(float, items))
    return []
