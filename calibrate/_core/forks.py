"""Calls JAX functions from a forked process, as PyMC's chains do on Linux.

A fork has JAX's thread pools without their threads, and waits on them for ever. So it sends its
calls to a fresh interpreter of its own.
"""

import os
import subprocess
import sys
import uuid
from collections.abc import Callable
from functools import cache, cached_property
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle
import numpy as np

from calibrate._core.programs import Program

_IMPORTED_IN = os.getpid()


class Compiled:
    """A JAX function of NumPy arrays, compiled on first use. It pickles, and survives a fork."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._key = function, uuid.uuid4().hex

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        if os.getpid() == _IMPORTED_IN:
            return np.array(self._jitted(*arrays))
        connection, sent = _interpreter(os.getpid())
        connection.send((self._key, None if self._key in sent else cloudpickle.dumps(self), arrays))
        sent.add(self._key)
        if isinstance(result := connection.recv(), Exception):
            raise result
        return np.asarray(result)

    @cached_property
    def _jitted(self) -> Any:
        return Program(self.function)

    def __getstate__(self) -> dict[str, Any]:
        return {"function": self.function, "_key": self._key}


@cache
def _interpreter(process: int) -> tuple[Connection, set[str]]:
    """The way to this process's interpreter, and the functions that it holds. It ends with us."""
    ours, theirs = Pipe()
    with theirs:
        subprocess.Popen(
            [sys.executable, "-c", f"import {__name__} as forks; forks.serve({theirs.fileno()})"],
            pass_fds=[theirs.fileno()],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            # Ctrl-C is for the caller to handle.
            start_new_session=True,
        )
    return ours, set()


def serve(descriptor: int) -> None:
    """Answers calls until the caller has gone."""
    connection, functions = Connection(descriptor), {}
    try:
        while True:
            key, pickled, arrays = connection.recv()
            try:
                if pickled:
                    functions[key] = cloudpickle.loads(pickled)
                result = functions[key](*arrays)
            except Exception as error:
                result = RuntimeError(f"{type(error).__name__}: {error}")
            connection.send(result)
    except (EOFError, ConnectionError):
        return
