"""What importing the package sets up in the process: the libraries' folders, and XLA's flags.

By default XLA compiles only a tiny loop as one kernel and interprets the rest, which makes the
gradient of a stock-and-flow model hundreds of times slower.
"""

import atexit
import os
import shlex
import shutil
import tempfile
import warnings
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from calibrate._core.files import cache_folder, writable


def redirect_unwritable_folders() -> None:
    """Points ArviZ, Matplotlib and PyTensor elsewhere if they cannot write to their own folders.

    Each reads its variable when it is imported. ArviZ and PyTensor would fail there, and Matplotlib
    would warn and list the fonts again in every run.
    """
    home = Path(os.path.expanduser("~"))  # noqa: PTH111, as `Path.home` raises if there is none
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    if not (writable(config / "matplotlib") and writable(user_cache_path("matplotlib"))):
        os.environ.setdefault("MPLCONFIGDIR", str(_substitute() / "matplotlib"))
    if not writable(home / ".pytensor"):
        # Of two values for a flag the later holds, so the user's own is kept.
        flags = shlex.quote(f"base_compiledir={_substitute() / 'pytensor'}")
        os.environ["PYTENSOR_FLAGS"] = f"{flags},{os.environ.get('PYTENSOR_FLAGS', '')}"
    if not writable(user_cache_path("arviz")):
        os.environ["XDG_CACHE_HOME"] = str(_substitute())


@cache
def _substitute() -> Path:
    """A folder in the package's cache or, failing that, one that lasts as long as the process."""
    if writable(cache_folder()):
        return cache_folder().absolute() / "libraries"
    folder = tempfile.mkdtemp(prefix="calibrate-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def installed_arviz() -> Any:
    """ArviZ's front package, whose functions differ before and after 1.0."""
    # The old ArviZ announces the new one, once a day.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        # Of two processes that note the day at once, one fails, and then finds the other's note.
        with suppress(FileNotFoundError):
            return import_module("arviz")
        return import_module("arviz")


_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=200000000"


def set_xla_flags() -> None:
    """Adds to `XLA_FLAGS` the one setting that XLA takes in no other way, unless the user has.

    XLA reads it once, when JAX first computes something.
    """
    given = os.environ.get("XLA_FLAGS", "")
    if "xla_backend_extra_options" not in given:
        os.environ["XLA_FLAGS"] = f"{given} {_LOOPS}".strip()


def compiler_options() -> dict[str, str | bool]:
    """The settings that each of our own compilations is given."""
    # XLA stops at an option that it does not know, so each goes only to releases that have it.
    release = tuple(map(int, metadata.version("jaxlib").split(".")[:2]))
    options: dict[str, str | bool] = {}
    if release <= (0, 12):
        # A call to that library of sums and products keeps a loop from being one kernel.
        options["xla_cpu_experimental_ynn_fusion_type"] = ""
    if release == (0, 10):
        options["xla_cpu_use_fusion_emitters"] = False
        options["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
    return options
