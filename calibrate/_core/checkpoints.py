"""Lets long work go on where it stopped. Outside `kept_in`, nothing is saved."""

import io
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numpy as np

from calibrate._core.files import code_version, digest, read_checked, write_checked

State = TypeVar("State", bound=tuple[Any, ...])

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
        """The arrays that were last saved, if any."""
        content = self._path and read_checked(self._path)
        if not content:
            return None
        with np.load(io.BytesIO(content)) as stored:
            return dict(stored)

    def load_as(self, kind: type[State]) -> State | None:
        """The named tuple that was last saved, if any."""
        arrays = self.load()
        return _restored(kind, arrays) if arrays else None

    def offer(self, state: Mapping[str, Any] | tuple[Any, ...], *, last: bool = False) -> None:
        """Saves the state if enough work has been done since the last save.

        It is arrays by name, or a named tuple of numbers, arrays and other such tuples.
        """
        began = time.monotonic()
        if self._path is None or (began < self._due and not (last and self._saved)):
            return
        buffer = io.BytesIO()
        np.savez(buffer, **(state if isinstance(state, Mapping) else _flattened(state)))
        write_checked(self._path, buffer.getvalue())
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN_SAVES, (now - began) / _MOST_OVERHEAD)
        self._saved = True


def _flattened(state: Any, prefix: str = "") -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, value in state._asdict().items():
        if isinstance(value, tuple):
            arrays |= _flattened(value, f"{prefix}{name}.")
        else:
            arrays[prefix + name] = value
    return arrays


def _restored(kind: type[State], arrays: Mapping[str, Any], prefix: str = "") -> State:
    fields = []
    for name, its_kind in get_type_hints(kind).items():
        if (array := arrays.get(prefix + name)) is None:
            fields.append(_restored(its_kind, arrays, f"{prefix}{name}."))
        else:
            fields.append(array if array.ndim else array.item())
    return kind(*fields)
