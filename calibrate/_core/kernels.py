"""Compiles numba kernels, and keeps them in the package's cache with a checksum of their entries.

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

from calibrate._core.files import cache_folder, digest, read_checked, writable, write_checked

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
    if writable(folder):
        # A full disk shows only as numba writes.
        with suppress(OSError):
            return _kept_in(folder, function, numba.njit(signature, cache=True, **options))
    return numba.njit(signature, **options)(function)


def _kept_in(folder: Path, function: Callable[..., Any], compiler: Callable[..., Any]) -> Any:
    recorded = read_checked(folder / "checksum")
    if recorded != _checksum(folder):
        for entry in folder.rglob(_ENTRIES):
            entry.unlink(missing_ok=True)
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)
    try:
        kernel = compiler(function)
    finally:
        numba.config.CACHE_DIR = usual
    if (checksum := _checksum(folder)) != recorded:
        write_checked(folder / "checksum", checksum)
    return kernel


def _checksum(folder: Path) -> bytes:
    """Of all of a kernel's entries. Another process may be deleting some."""
    contents = []
    for entry in sorted(folder.rglob(_ENTRIES)):
        with suppress(FileNotFoundError):
            contents.append(entry.read_bytes())
    return digest(*contents).encode()
