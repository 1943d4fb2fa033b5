"""A Vensim or Stella file as a program, whose constants are the parameters."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate._core.files import digest
from calibrate.model.definition import Output, Parameter
from calibrate.settings import limits
from calibrate.settings.study import StudySettings
from calibrate.simulators.clock import Clock
from calibrate.simulators.program import BadReturn, Program
from calibrate.simulators.source import describe_error, read_bytes
from calibrate.simulators.system_dynamics.building import build
from calibrate.simulators.system_dynamics.evaluation import Backend
from calibrate.simulators.system_dynamics.integration import Changes, integrate
from calibrate.simulators.system_dynamics.reading import read_model
from calibrate.simulators.system_dynamics.request import Request, initial_name, loosely
from calibrate.simulators.system_dynamics.syntax import CONTROLS, key
from calibrate.simulators.system_dynamics.system import System

_METHODS = {
    "euler": "Euler's method",
    "midpoint": "second-order Runge-Kutta",
    "heun": "second-order Runge-Kutta",
    "rk4": "fourth-order Runge-Kutta",
}


class StockAndFlow(Program):
    """A compiled file. It is called here in NumPy; `compiled.py` runs it in JAX."""

    step: float
    changes: Changes = ()

    def __init__(self, path: Path, settings: StudySettings, varied: Collection[str]) -> None:
        self.name, self.place, self.content = path.stem, path.name, read_bytes(path)
        if settings.start is not None:
            raise InputError(f"start: {self.place} sets its own start; remove this key")
        objective = settings.objective.minimize or settings.objective.maximize
        set_by_study = {*settings.parameters, *varied}
        self._shown = {*settings.observe, *filter(None, [objective])}
        self._shown.update(name for each in settings.interventions for name in each.reduces)
        fixed = {n: each for n, each in settings.parameters.items() if isinstance(each, float)}
        # Until the data are read, every input is 1.
        ones = dict.fromkeys(settings.inputs, (np.zeros(1), np.ones(1)))
        self.request = Request(sorted(set_by_study | self._shown), fixed, ones)
        system = self.system
        for name in sorted({*set_by_study, *self._shown, *settings.inputs}):
            if fault := self._fault(name, name in set_by_study, name in settings.inputs):
                raise InputError(f'{self.place}: "{name}" {fault}')
        self.parameters = tuple(
            Parameter(name, value, unit=system.units[name])
            for name, value in system.parameters.items()
        )
        self.outputs = sorted(system.outputs, key=lambda name: self.output(name).minor)
        self.inputs, self.warnings = system.inputs, system.warnings
        self.earliest, self.step = system.start, system.step

        span, every = system.end - system.start, system.saved_every
        every *= max(math.ceil(span / every / (limits.PERIODS - 1)), 1)
        self.times = tuple((system.start + every * np.arange(span / every + 1e-9)).tolist())
        unit = key(system.file.time_unit).removesuffix("s")
        self.time_headers = ("t", "time", *([unit, f"{unit}s"] if unit else []))
        self.caveats = (
            f"{self.place} is integrated by {_METHODS[system.file.method]} at the file's step of "
            f"{self.step:g}.",
            *self.warnings,
        )

    @cached_property
    def system(self) -> System:
        return build(read_model(self.place, self.content), self.request)

    @property
    def key(self) -> str:
        """Covers all that the compiled graph depends on."""
        request = self.request
        series = (each.tobytes() for pair in request.inputs.values() for each in pair)
        asked = request.names, self.system.structural, list(request.inputs), request.halvings
        return digest(self.place, self.content, repr(asked), *series)

    def call(
        self, values: Mapping[str, Any], times: Floats, seed: int, outputs: Sequence[str] | None
    ) -> Mapping[str, Any]:
        system = self.system
        if any(values[name] != value for name, value in system.structural.items()):
            system = self._asking(values=dict(values)).system
        return integrate(system, outputs or self.outputs, times, values, self.changes, Backend())

    def describe_error(self, error: BaseException) -> str:
        if isinstance(error, BadReturn | InputError):
            return str(error)
        return describe_error(error, {}, self.place)

    def output(self, name: str) -> Output:
        major = name in self._shown or name in self.system.stocks
        return Output(name, unit=self.system.units[name], minor=not major)

    def on(self, clock: Clock) -> Self:
        return self._asking(inputs=clock.inputs)

    def changing(self, changes: Sequence[tuple[float, Mapping[str, float]]]) -> Self:
        other = copy(self)
        other.changes, other.system = changes, self.system
        return other

    def halved(self) -> Self:
        finer = self._asking(halvings=self.request.halvings + 1)
        finer.step = self.step / 2
        return finer

    def _asking(self, **parts: Any) -> Self:
        other = copy(self)
        other.request = replace(self.request, **parts)
        return other

    def _fault(self, name: str, is_set: bool, is_input: bool) -> str:
        """Why the study cannot use a name as it does. The engine deals with unknown ones."""
        system, plain = self.system, loosely(name)
        if name in system.stocks and is_input:
            return "is a stock, so a column cannot replace it; observe it instead"
        if name in system.stocks and is_set:
            return f'is a stock; for its initial value, name "{initial_name(name)}"'
        if name in system.variables:
            if is_set and name not in system.parameters:
                return "is not a constant; add one to the model for the number that is to vary"
            if name in self._shown and name not in system.outputs:
                return "is a constant; name a stock, a flow or an auxiliary"
            return ""
        if plain in CONTROLS and not is_input:
            return "is a part of the clock; change it in the model's file"
        for each in (*system.variables, *system.parameters):
            if loosely(each).startswith(f"{plain.removesuffix(')')}["):
                return f'has subscripts; name one element, as in "{each}"'
            if loosely(each) == plain and each != name:
                return f'is also spelt "{each}" in the study; keep to one spelling'
        if name not in system.parameters and plain in (
            loosely(each.name) for each in system.file.equations
        ):
            return "is a lookup; name a variable that reads it"
        return ""

    def __getstate__(self) -> dict[str, Any]:
        """The graph is too deep to pickle, and quick to build again."""
        return {name: value for name, value in vars(self).items() if name != "system"}
