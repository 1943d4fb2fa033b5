"""Lets long work go on where it stopped. Outside `kept_in`, nothing is saved."""

import io
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from calibrate._core.files import code_version, digest, read_checked, write_checked

_SECONDS_BETWEEN_SAVES = 1.0
# Saving never takes more than this share of the time.
_MOST_OVERHEAD = 0.05
_folder: ContextVar[Path | None] = ContextVar("checkpoints", default=None)


@contextmanager
def kept_in(folder: Path | None) -> Iterator[None]:
    """Saves the checkpoints of the work inside it to `folder`."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


class Checkpoint:
    """The state of one piece of work. `key` must cover all that the work depends on."""

    def __init__(self, *key: str | bytes) -> None:
        folder = _folder.get()
        self._path = folder and folder / digest(*key, code_version())
        self._due = time.monotonic() + _SECONDS_BETWEEN_SAVES
        self._saved = False

    def load(self) -> dict[str, Any] | None:
        content = self._path and read_checked(self._path)
        if not content:
            return None
        with np.load(io.BytesIO(content)) as stored:
            return dict(stored)

    def offer(self, state: Mapping[str, Any], *, last: bool = False) -> None:
        """Saves the state if enough work has been done since the last save."""
        began = time.monotonic()
        if self._path is None or (began < self._due and not (last and self._saved)):
            return
        buffer = io.BytesIO()
        np.savez(buffer, **state)
        write_checked(self._path, buffer.getvalue())
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN_SAVES, (now - began) / _MOST_OVERHEAD)
        self._saved = True
