"""What a user's function and a system dynamics file have in common, and the clock that they get."""

from __future__ import annotations

import math
import random
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.errors import InputError
from calibrate._core.notices import Notice
from calibrate.model.definition import Output, Parameter
from calibrate.model.table import Axis
from calibrate.settings import limits
from calibrate.settings.study import StudySettings
from calibrate.simulators.source import describe_error
from calibrate.simulators.system_dynamics.integration import Changes
from calibrate.simulators.system_dynamics.system import Jumps

# Solvers such as odeint, and the global random state, allow one run at a time in a process.
_one_at_a_time = threading.RLock()
_UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "step")


@dataclass(frozen=True, eq=False)
class Clock:
    """The times and the input columns that a model gets. By default, just the asked times."""

    # The times from the model's start until the data's first row.
    lead: Floats = field(default_factory=lambda: np.empty(0))
    # What is added to a time, for the function's own t.
    shift: float = 0.0
    # Each input as times and its values at them. It stays level beyond both ends.
    inputs: Mapping[str, tuple[Floats, Floats]] = field(default_factory=dict)

    def arguments(self, times: Floats) -> dict[str, Floats]:
        """`t` and the inputs. They end with the times that are asked."""
        whole = np.concatenate([self.lead[self.lead < times[0]], times])
        inputs = {name: np.interp(whole, *known) for name, known in self.inputs.items()}
        return {"t": whole + self.shift, **inputs}


def clock_of(
    start: float | date | None, axis: Axis, inputs: Mapping[str, tuple[Floats, Floats]]
) -> Clock:
    """The clock of a model that starts at `start`, for data on `axis`. With dates, t is 0 there."""
    if start is None:
        return Clock(inputs=inputs)
    first, begins = axis.positions[0], axis.position(start, "start")
    if begins > first:
        raise InputError(f"start: it is after the first row, {axis.labels()[0]}; make it earlier")
    count = math.ceil((first - begins) / axis.step - 1e-9)
    limits.require_between("start, periods before the first row", count, 0, limits.PERIODS)
    # A function may take one step for each of t, so evenly spaced times stay so.
    even = np.allclose(np.diff(axis.positions), axis.step)
    between = first - axis.step * np.arange(count - 1 if even else 0, 0, -1)
    return Clock(np.append(begins, between), -begins if axis.period else 0.0, inputs)


class UserModel:
    """A user's function or file, behind one interface. It must pickle without that file."""

    name: str
    # Names the function or file in a message.
    place: str
    # The name of each of its Python files, by path.
    files: Mapping[str, str] = {}
    parameters: tuple[Parameter, ...]
    # Whether its outputs depend on time, and the times of a run without data.
    timed: bool = True
    times: tuple[float, ...]
    earliest: float = -np.inf
    time_headers: tuple[str, ...] = (
        "t",
        "time",
        *_UNITS,
        *(f"{unit}s" for unit in _UNITS),
        "years",
    )
    # Whether `call` hands its seed on. Otherwise any noise comes from the global random state.
    takes_seed: bool = False
    step: float | None = None
    # Runs in one piece of work, and the default base sample of a Sobol design.
    chunk: int = 256
    samples: int = 1024
    # Whether it is a file's graph, which JAX can run with no trial and change at any date.
    is_compiled: bool = False
    # What a reader of the report must know about it.
    notices: tuple[Notice, ...] = ()
    # The columns of the data that it takes.
    inputs: tuple[str, ...] = ()
    # The parameters that it gets as whole numbers.
    rounded: Set[str] = frozenset()

    def call(
        self, values: Values, changes: Changes, times: Floats, seed: int, outputs: Sequence[str]
    ) -> Mapping[str, Any]:
        """The outputs as the model gives them: at least those named, or all if none is."""
        raise NotImplementedError

    def call_in_jax(
        self, values: Values, changes: Changes, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Array]:
        """One run that JAX may trace, with each output at `times`."""
        raise NotImplementedError

    @property
    def key(self) -> str | None:
        """Covers all that `call_in_jax` reads; None where that cannot be known."""
        return None

    def is_quick(self, times: Floats) -> bool:
        """Whether one run is known to be over before JAX could compile it."""
        return False

    def jumps(self, outputs: Sequence[str]) -> Jumps:
        """The parameters that are known to reach these outputs through a jump."""
        return Jumps(set(), set())

    def describe_error(self, error: BaseException) -> str:
        """Why a run failed, and where."""
        if isinstance(error, InputError):
            return str(error)
        return describe_error(error, self.files, self.place)

    def first_not_finite(
        self, values: Mapping[str, float], times: Floats, seed: int, outputs: Sequence[str]
    ) -> str:
        """The output and the time at which a run is NaN or infinite; empty if it never is."""
        for name, output in self.run(values, times, seed, outputs).items():
            if not (finite := np.isfinite(output)).all():
                index = finite.argmin()
                when = f" at time {times[index]:g}" if len(output) > 1 else ""
                return f'"{name}" was {output[index]}{when}'
        return ""

    def output(self, name: str) -> Output:
        return Output(name)

    def on(self, clock: Clock) -> Self:
        """The same model, given the data's times and the columns that it takes."""
        raise NotImplementedError

    def halved(self) -> Self:
        """The same model at half its `step`, where it has one."""
        raise NotImplementedError

    def run(
        self,
        values: Values,
        times: Floats,
        seed: int = 0,
        outputs: Sequence[str] = (),
        changes: Changes = (),
    ) -> dict[str, Floats]:
        """One checked run, in which each output is one number, or one a time.

        Only a file makes `changes` itself. A function has to be restarted at each.
        """
        result = self.call(values, changes, times, seed, outputs)
        return {name: self._checked(result, name, times) for name in outputs or result}

    def _checked(self, result: Mapping[str, Any], name: str, times: Floats) -> Floats:
        if name not in result:
            raise InputError(f'{self.place}: no "{name}" was returned; return it in every run')
        try:
            array = np.asarray(np.ma.filled(result[name], np.nan))
        except (TypeError, ValueError):
            array = np.array(None)
        if array.dtype.kind not in "fiub":
            kind = "complex" if array.dtype.kind == "c" else f"a {type(result[name]).__name__}"
            raise InputError(f'{self.place}: "{name}" is {kind}; return real numbers')
        if self.timed and array.shape not in ((), (len(times),), (len(times), 1)):
            raise InputError(
                f'{self.place}: "{name}" has shape {array.shape} for {len(times)} times; '
                "return one number for each of t, or a single number"
            )
        if not self.timed and array.size != 1:
            raise InputError(
                f'{self.place}: "{name}" has shape {array.shape}; return a single number, '
                "or take the times as a first argument t"
            )
        return array.astype(float).reshape(-1)


def varied_in(settings: StudySettings) -> set[str]:
    """The parameters that the study does not hold at one value."""
    names = {name for name, given in settings.parameters.items() if isinstance(given, dict)}
    for intervention in settings.interventions:
        names.update(intervention.set, intervention.scale, intervention.shift)
    return names | set(settings.levers)


@contextmanager
def isolated() -> Iterator[None]:
    """Runs a user's code without its prints, warnings or random draws reaching the caller's."""
    with (
        _one_at_a_time,
        redirect_stdout(sys.stderr),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        # SciPy's odeint only warns when it gives up, and returns whatever was in memory.
        warnings.filterwarnings("error", message=".*Run with full_output = 1")
        states = np.random.get_state(), random.getstate()
        try:
            yield
        finally:
            np.random.set_state(states[0])
            random.setstate(states[1])


def seed_globally(seed: int) -> None:
    """Seeds NumPy's and Python's global random states."""
    np.random.seed(seed % 2**32)
    random.seed(seed)


def show(values: Mapping[str, float]) -> str:
    """Parameter values as text for a message."""
    return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
