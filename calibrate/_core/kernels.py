"""Compiles numba kernels, and keeps them in the package's cache with a checksum beside each entry.

numba checks nothing that it loads, so one changed bit in an entry could change a result.
"""

import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

from calibrate._core.files import cache_folder, digest, writable

_ENTRIES = "*.nb[ic]"
_one_compiler = threading.Lock()


def compiled(function: Callable[..., Any], *examples: Any, fast: bool = False) -> Any:
    """`function` as machine code that releases the GIL, for arguments like `examples`.

    With `fast`, it divides by zero as NumPy does, and may fuse a product with a sum. All the code
    and constants that it uses must come from modules in its own folder.
    """
    with _one_compiler:
        return _compiled(function, tuple(map(numba.typeof, examples)), fast)


@cache
def _compiled(function: Callable[..., Any], signature: tuple[Any, ...], fast: bool) -> Any:
    options = {"nogil": True} | ({"error_model": "numpy", "fastmath": {"contract"}} if fast else {})
    # numba notices a change in the function's own file, but none in the files that it imports.
    sources = map(Path.read_bytes, sorted(Path(inspect.getfile(function)).parent.glob("*.py")))
    key = digest(*sources, function.__name__, repr((signature, options)))
    folder = cache_folder() / "numba" / key
    if not writable(folder):
        return numba.njit(signature, **options)(function)
    _remove_damaged(folder)
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)
    try:
        kernel = numba.njit(signature, cache=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = usual
    _record_new(folder)
    return kernel


def _remove_damaged(folder: Path) -> None:
    """Deletes each entry whose checksum is wrong or missing, so that it is compiled again."""
    for entry in folder.rglob(_ENTRIES):
        with suppress(FileNotFoundError):
            if _checksum_file(entry).read_bytes() == _checksum(entry):
                continue
        entry.unlink(missing_ok=True)
        _checksum_file(entry).unlink(missing_ok=True)


def _record_new(folder: Path) -> None:
    """Writes the checksum of each entry that has none. Call it straight after compiling."""
    for entry in folder.rglob(_ENTRIES):
        if not _checksum_file(entry).exists():
            with suppress(OSError):
                _checksum_file(entry).write_bytes(_checksum(entry))


def _checksum_file(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.sha256")


def _checksum(entry: Path) -> bytes:
    return digest(entry.read_bytes()).encode()
