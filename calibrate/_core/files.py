"""Atomic writes, and the cache with the versions that key it.

A damaged or read-only cache only costs time.
"""

import errno
import hashlib
import os
import platform
import stat
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Replace `path` whole or not at all. The umask applies to `mode`."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        temporary.touch(mode)
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_checked(path: Path, content: bytes) -> None:
    """Keep something that can be made again; a failure to keep it is no error."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, hashlib.sha256(content).digest() + content, mode=0o600)


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` kept, or None where it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def digest(*parts: str | bytes) -> str:
    """The SHA-256 of the parts, in hexadecimal. It depends on where each part ends."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hashed.hexdigest()


def writable(folder: Path) -> bool:
    """Whether files can be written in `folder`, once it and its missing parents are made."""
    folder = folder.absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def make_private(folder: Path) -> None:
    """Makes the folder if need be, and shuts other accounts out of it. Raises OSError otherwise."""
    folder.mkdir(mode=stat.S_IRWXU, parents=True, exist_ok=True)
    mode = stat.S_IMODE(folder.stat().st_mode)
    if mode & stat.S_ISVTX:
        # Such as the system's temporary folder, which other accounts need.
        raise PermissionError(errno.EACCES, "All accounts share it", str(folder))
    if mode & (stat.S_IRWXG | stat.S_IRWXO):
        folder.chmod(mode & stat.S_IRWXU)


def cache_folder() -> Path:
    """`$CALIBRATE_CACHE`, or the user's cache folder. Its checkpoints hold users' figures."""
    chosen = os.environ.get("CALIBRATE_CACHE")
    folder = Path(chosen) if chosen else user_cache_path("calibrate")
    # In a folder that cannot be made private, each entry still is.
    with suppress(OSError):
        make_private(folder)
    return folder


def cached(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """The bytes kept under `key`, which must cover everything that `make` depends on."""
    path = cache_folder() / kind / digest(key)
    content = read_checked(path)
    if content is None:
        content = make()
        write_checked(path, content)
    return content


_PACKAGES = (
    "safety-calibrate pymc pytensor jax blackjax numba numpy scipy arviz-stats SALib pandas xarray"
)
_OURS = ("calibrate", "calibrate.models", "calibrate.priors", "calibrate.datasets")


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the numerical packages."""
    found = {name: metadata.version(name) for name in _PACKAGES.split()}
    return {"python": platform.python_version(), **found}


@cache
def code_version() -> str:
    """A digest of those versions and of this package's own files, which change without one."""
    folders = (Path(str(files(package))) for package in _OURS)
    paths = (path for folder in folders for path in sorted(folder.rglob("*.*")))
    sources = (path.read_bytes() for path in paths if path.suffix in (".py", ".toml", ".csv"))
    return digest(repr(versions()), *sources)
