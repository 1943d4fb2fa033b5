"""Folders for JAX's and numba's own caches of machine code, with a checksum beside each entry.

numba checks nothing that it loads, and nor does JAX where it compresses with Zstandard, so one
changed bit in an entry could change a result.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from calibrate._core.files import digest


@dataclass(frozen=True)
class CompileCache:
    """The entries that a compiler keeps under `folder`, whose names match `pattern`."""

    folder: Path
    pattern: str

    def remove_damaged(self) -> None:
        """Deletes each entry whose checksum is wrong or missing, so that it is compiled again."""
        for entry in self.folder.rglob(self.pattern):
            with suppress(FileNotFoundError):
                if _checksum_file(entry).read_bytes() == _checksum(entry):
                    continue
            entry.unlink(missing_ok=True)
            _checksum_file(entry).unlink(missing_ok=True)

    def record_new(self) -> None:
        """Writes the checksum of each entry that has none. Call it straight after compiling."""
        for entry in self.folder.rglob(self.pattern):
            if not _checksum_file(entry).exists():
                with suppress(OSError):
                    _checksum_file(entry).write_bytes(_checksum(entry))


def _checksum_file(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.sha256")


def _checksum(entry: Path) -> bytes:
    return digest(entry.read_bytes()).encode()
