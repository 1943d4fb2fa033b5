"""Runs in PySD a Vensim file that uses a function which is not compiled, such as RANDOM NORMAL."""

from __future__ import annotations

import math
import re
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np

from calibrate._core.arrays import Floats, Values
from calibrate._core.errors import InputError
from calibrate.settings.study import StudySettings
from calibrate.simulators import notice
from calibrate.simulators.stock_and_flow import StockAndFlow
from calibrate.simulators.system_dynamics.graph import Backend
from calibrate.simulators.system_dynamics.integration import Changes, integrate, steps_to
from calibrate.simulators.system_dynamics.syntax import loosely
from calibrate.simulators.system_dynamics.system import build, read_model
from calibrate.simulators.trial import plausible
from calibrate.simulators.user_model import isolated

_TOLERANCE = 1e-6
# Trial runs, at the study's values and then at draws from its priors, and their most steps.
_TRIALS, _CHECKED_STEPS = 3, 1_000


class RunByPySD(StockAndFlow):
    """A file that PySD runs, once trial runs show it to agree with the compiler on all the rest."""

    is_compiled = False
    chunk = 32
    samples = 256

    def __init__(self, path: Path, settings: StudySettings) -> None:
        super().__init__(path, settings)
        variable, function = next(iter(self.system.foreign.items()))
        self._cause = f'{self.place}: "{variable}" uses {function}, which only PySD runs'
        if find_spec("pysd") is None:
            raise InputError(f"{self._cause}; install it with: pip install pysd")
        self.parameters = tuple(each for each in self.parameters if self._is_scalar(each.name))
        kept = {each.name for each in self.parameters}
        if lost := (self.system.parameters.keys() - kept) & self._set_by_study:
            raise self._refusal(f'and there "{min(lost)}" cannot be set')
        if self.system.file.method != "euler":
            raise self._refusal("and PySD has no Runge-Kutta")
        if self.inputs:
            raise self._refusal(f'and there "{self.inputs[0]}" cannot come from the data')
        with isolated():
            for values in islice(plausible(self, settings), _TRIALS):
                self._require_agreement(values)
        self.notices += (notice("run_by_pysd", f'{self.place}, "{variable}"', function=function),)
        functions = self.system.foreign.values()
        if any(each.startswith("RANDOM") for each in functions):
            self.notices += (notice("pysd_random_numbers", self.place),)
        if "ALLOCATE AVAILABLE" in functions:
            self.notices += (notice("pysd_allocation", self.place),)

    def call(
        self, values: Values, changes: Changes, times: Floats, seed: int, outputs: Sequence[str]
    ) -> Mapping[str, Any]:
        # One translation serves every copy in a process, so each run sets all that differs.
        model = _shared(self.system.file.bare_text)
        python = _python_names(model)
        constants = {python[loosely(name)]: value for name, value in values.items()}
        changed = {
            name: value
            for name, value in constants.items()
            if getattr(model.components, name)() != value
        }
        stepped = {
            python[loosely(name)]: _stepped(model, name, value, changes)
            for name, value in values.items()
            if any(later[name] != value for _, later in changes)
        }
        model.set_components(changed | stepped)
        try:
            paths = self._paths(model, times, outputs or self.outputs)
        except BaseException:
            # PySD keeps a failed run's derived constants, and would use them in the next.
            _shared.cache_clear()
            raise
        model.set_components({name: constants[name] for name in stepped})
        return paths

    def _paths(self, model: Any, times: Floats, outputs: Sequence[str]) -> dict[str, Floats]:
        steps = max(math.ceil(steps_to(self.system, times).max()), 1)
        grid = self.earliest + self.step * np.arange(steps + 1)
        # The steps on either side of each time. Between them, Euler's path is a straight line.
        after = np.clip(np.searchsorted(grid, times), 1, steps)
        kept = grid[np.unique([after - 1, after])]
        python = _python_names(model)
        columns = {name: _column(python, name) for name in outputs}
        found = model.run(
            return_columns=list(dict.fromkeys(variable for variable, _ in columns.values())),
            return_timestamps=kept,
            time_step=self.step,
        ).rename(columns=loosely)
        return {
            name: np.interp(times, kept, found[loosely("".join(column))].to_numpy(float))
            for name, column in columns.items()
        }

    def _require_agreement(self, values: Mapping[str, float]) -> None:
        """A curve stands in for random numbers, and the compiler is given PySD's other results."""
        system = self.system
        steps = min(round((system.end - system.start) / self.step), _CHECKED_STEPS)
        times = system.start + self.step * np.arange(max(steps, 1) + 1)
        text = _without_chance(system.file.bare_text)
        try:
            model = _translate(text)
            python = _python_names(model)
            model.set_components({python[loosely(name)]: each for name, each in values.items()})
            theirs = self._paths(model, times, self.outputs)
        # Its parsers and builders raise every kind of error.
        except Exception as error:
            raise self._refusal("and PySD cannot run this file") from error
        given = {
            name: (times, theirs[name])
            for name, function in system.foreign.items()
            if not function.startswith("RANDOM")
        }
        for name, (_, path) in given.items():
            if not np.isfinite(path).all():
                raise self._refusal(f'and there "{name}" is at times :NA: or no number')
        request = replace(self.request, values=values, inputs=given)
        compiled = build(read_model(self.place, text.encode()), request)
        ours = integrate(
            compiled, self.outputs, times, {**compiled.parameters, **values}, (), Backend()
        )
        for name, path in ours.items():
            slack = _TOLERANCE * np.abs(path[np.isfinite(path)]).max(initial=1e-6)
            if not np.allclose(theirs[name], path, rtol=0, atol=slack, equal_nan=True):
                raise self._refusal(f'and PySD does not work out "{name}" as Vensim does')

    def _is_scalar(self, name: str) -> bool:
        plain = (each.name for each in self.system.file.equations if not each.subscripts)
        return loosely(name) in map(loosely, plain)

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self._cause}, {problem}; write the model without that function")


def _translate(text: str) -> Any:
    """PySD's model. It writes Python beside the file that it reads."""
    import pysd

    # PySD moves FINAL TIME to the last time that is asked for, so the equations get a copy.
    text = re.sub(
        r"(?i)(^|(?<=[^\w ] ))final[ _]+time(?= [^\w ])", "kept final time", text, flags=re.M
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(folder, "model.mdl")
        path.write_text(f"{{UTF-8}}\n{text}\nFINAL TIME = kept final time ~~|\n", encoding="utf-8")
        return pysd.read_vensim(path, initialize=False)


_shared = lru_cache(maxsize=4)(_translate)


def _python_names(model: Any) -> dict[str, str]:
    return {loosely(name): python for name, python in model.namespace.items()}


def _column(python: Mapping[str, str], name: str) -> tuple[str, str]:
    """PySD's name for an output's variable, and the output's subscripts."""
    plain = loosely(name)
    variable = plain if plain in python else plain.rpartition("[")[0]
    return python[variable], plain.removeprefix(variable)


def _without_chance(text: str) -> str:
    while found := re.search(r"(?i)\brandom[ _]+(0[ _]+1|uniform|normal|exponential) \(", text):
        depths = accumulate((each == "(") - (each == ")") for each in text[found.end() - 1 :])
        end = found.end() + next(at for at, depth in enumerate(depths) if not depth)
        text = f"{text[: found.start()]}( 0.7 + 0.2 * SIN ( Time ) ){text[end:]}"
    return text


def _stepped(model: Any, name: str, first: float, changes: Changes) -> Callable[[], float]:
    def now() -> float:
        begun = [values[name] for start, values in changes if model.time() >= start - 1e-9]
        return float(begun[-1]) if begun else first

    return now
