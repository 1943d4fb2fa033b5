"""Compiles numba kernels, and keeps them in the package's cache."""

import inspect
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from calibrate._core.compile_cache import CompileCache
from calibrate._core.files import cache_folder, digest, writable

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
    entries = CompileCache(cache_folder() / "numba" / key, "*.nb[ic]")
    if not writable(entries.folder):
        return numba.njit(signature, **options)(function)
    entries.remove_damaged()
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(entries.folder)
    try:
        kernel = numba.njit(signature, cache=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = usual
    entries.record_new()
    return kernel
