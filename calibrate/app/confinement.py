"""Keeps the files that libraries write inside the page's own folder."""

import os
import shlex
import tempfile
from pathlib import Path

from calibrate._core.files import cache_folder
from calibrate.app.workspace import Workspace


def keep_libraries_in(folder: Path) -> None:
    """For this process. Call it before JAX is imported. A cache that the user chose is kept."""
    tempfile.tempdir = str(Workspace(folder).temporary)
    os.environ.setdefault("CALIBRATE_CACHE", str(folder / ".cache"))
    libraries = cache_folder().absolute() / "libraries"
    os.environ.setdefault("MPLCONFIGDIR", str(libraries / "matplotlib"))
    if "compiledir" not in (flags := os.environ.get("PYTENSOR_FLAGS", "")):
        own = shlex.quote(f"base_compiledir={libraries / 'pytensor'}")
        os.environ["PYTENSOR_FLAGS"] = f"{own},{flags}"


def keep_arviz_in_cache() -> None:
    """Only for the worker, since a browser that the server opens would obey this variable too."""
    os.environ.setdefault("XDG_CACHE_HOME", str(cache_folder().absolute() / "libraries"))
