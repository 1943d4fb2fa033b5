"""A cache that is damaged, stale or unwritable costs time, and never changes a number."""

import os
import struct
import subprocess
import sys

import pytest

from calibrate._core import files

# Its bytes can be found in the machine code, so that a test can change the result.
FACTOR = 1234.5678
KERNEL = """
from constants import FACTOR

def scaled(x):
    return FACTOR * x
"""
# Each prints its result, and whether the code came from the cache.
SCRIPTS = {
    "numba": """
from calibrate._core.kernels import compiled
from kernel import scaled

kernel = compiled(scaled, 1.0)
print(kernel(1.0), bool(kernel.stats.cache_hits))
""",
    "jax": """
import jax
from calibrate._core.programs import Program
from kernel import scaled

compiled = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compiled.append(event))
print(Program(scaled)(1.0), "/jax/core/compile/backend_compile_duration" not in compiled)
""",
}


@pytest.fixture(params=SCRIPTS)
def run(request, tmp_path):
    """Runs a compiled function in a new process, which must print no warning."""
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "constants.py").write_text(f"FACTOR = {FACTOR}")

    def run(cache=tmp_path / "cache", before=""):
        done = subprocess.run(
            [sys.executable, "-B", "-c", before + SCRIPTS[request.param]],
            cwd=tmp_path,
            env=os.environ | {"CALIBRATE_CACHE": str(cache)},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        result, hit = done.stdout.split()
        return float(result), hit == "True"

    return run


def flipped(content):
    """One bit of the factor where the entry shows it, or else one in the middle."""
    at = content.find(struct.pack("d", FACTOR))
    at = at + 5 if at >= 0 else len(content) // 2
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def truncated(content):
    return content[: len(content) // 2]


def test_damaged_machine_code_is_compiled_and_kept_again(run, tmp_path):
    assert run() == (FACTOR, False)
    [entry] = [*tmp_path.rglob("*.nbc"), *tmp_path.glob("cache/programs/*")]
    for damage in (flipped, truncated):
        entry.write_bytes(damage(entry.read_bytes()))
        assert run() == (FACTOR, False)
    # As a crash between the two writes would leave it.
    entry.write_bytes(flipped(entry.read_bytes()))
    for checksum in tmp_path.rglob("checksum"):
        checksum.unlink()
    assert run() == (FACTOR, False)
    assert run() == (FACTOR, True)


def test_a_change_in_an_imported_module_is_compiled(run, tmp_path):
    assert run() == (FACTOR, False)
    (tmp_path / "constants.py").write_text("FACTOR = 2.0")
    assert run() == (2.0, False)


def test_code_runs_where_nothing_can_be_kept(run, tmp_path):
    # Nothing can be written under a plain file, whoever the user is.
    assert run(tmp_path / "kernel.py" / "cache") == (FACTOR, False)
    assert not list(tmp_path.rglob("*.nbc"))


def test_code_runs_where_the_disk_fills_up(run):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))\n"
    assert run(before=full) == (FACTOR, False)
    assert run() == (FACTOR, False)


@pytest.mark.parametrize("damage", [flipped, truncated, lambda _: b""])
def test_damaged_bytes_are_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("CALIBRATE_CACHE", str(tmp_path))
    first = b"first" * 100
    assert files.cached("kind", "key", lambda: first) == first
    assert files.cached("kind", "key", lambda: b"unused") == first
    [entry] = (tmp_path / "kind").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert files.cached("kind", "key", lambda: b"again") == b"again"
    assert files.cached("kind", "key", lambda: b"unused") == b"again"
    assert files.cached("kind", "another key", lambda: b"other") == b"other"


def test_bytes_are_made_where_nothing_can_be_kept(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CALIBRATE_CACHE", str(tmp_path / "file" / "cache"))
    assert files.cached("kind", "key", lambda: b"fresh") == b"fresh"
