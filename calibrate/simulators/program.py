"""What a user's function and a system dynamics file have in common: they can be run."""

from __future__ import annotations

import random
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, Self

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate.model.definition import Output, Parameter
from calibrate.simulators.clock import Clock

# Solvers such as odeint, and the global random state, allow one run at a time in a process.
_one_at_a_time = threading.RLock()
_UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "step")


class BadReturn(InputError):
    """A result that is not one real number a time. The message names the place."""


class Program:
    """A user's simulator, as the engine calls it. It must pickle without the user's file."""

    name: str
    # Names the function or file in a message.
    place: str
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
    caveats: tuple[str, ...] = ()
    # The columns of the data that it takes.
    inputs: tuple[str, ...] = ()

    def call(
        self, values: Mapping[str, Any], times: Floats, seed: int, outputs: Sequence[str] | None
    ) -> Mapping[str, Any]:
        """The outputs as the program gives them: at least those named, or all with None."""
        raise NotImplementedError

    def describe_error(self, error: BaseException) -> str:
        raise NotImplementedError

    def output(self, name: str) -> Output:
        return Output(name)

    def on(self, clock: Clock) -> Self:
        """The same program, given the data's times and the columns that it takes."""
        raise NotImplementedError

    def halved(self) -> Self:
        """The same program at half its `step`, where it has one."""
        raise NotImplementedError

    def changing(self, changes: Sequence[tuple[float, Mapping[str, float]]]) -> Self:
        """The same program with other values from each of these times on, if it can do that."""
        raise NotImplementedError

    def run(
        self, values: Mapping[str, float], times: Floats, seed: int, outputs: Sequence[str] | None
    ) -> dict[str, Floats]:
        """One checked run, in which each output is one number, or one a time."""
        result = self.call(values, times, seed, outputs)
        return {name: self._checked(result, name, times) for name in outputs or result}

    def _checked(self, result: Mapping[str, Any], name: str, times: Floats) -> Floats:
        if name not in result:
            raise BadReturn(f'{self.place}: no "{name}" was returned; return it in every run')
        try:
            array = np.asarray(np.ma.filled(result[name], np.nan))
        except (TypeError, ValueError):
            array = np.array(None)
        if array.dtype.kind not in "fiub":
            kind = "complex" if array.dtype.kind == "c" else f"a {type(result[name]).__name__}"
            raise BadReturn(f'{self.place}: "{name}" is {kind}; return real numbers')
        if self.timed and array.shape not in ((), (len(times),), (len(times), 1)):
            raise BadReturn(
                f'{self.place}: "{name}" has shape {array.shape} for {len(times)} times; '
                "return one number for each of t, or a single number"
            )
        if not self.timed and array.size != 1:
            raise BadReturn(
                f'{self.place}: "{name}" has shape {array.shape}; return a single number, '
                "or take the times as a first argument t"
            )
        return array.astype(float).reshape(-1)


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
