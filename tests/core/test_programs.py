"""Programs that are kept under a key, and what makes such an entry stale."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from calibrate._core import files as versions
from calibrate._core import process as xla_flags
from calibrate._core import programs
from calibrate._core.programs import Program

ONE = np.float64(1)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CALIBRATE_CACHE", str(tmp_path / "cache"))
    yield
    monkeypatch.undo()
    for each in (versions.versions, versions.code_version, programs._machine):
        each.cache_clear()


def times(factor, key="key"):
    """The function changes while its key does not, which shows whether it was traced."""
    return float(Program(lambda x: factor * x, key)(ONE))


def test_a_key_spares_the_tracing_for_arguments_of_the_same_shape():
    assert [times(2), times(3), times(4, "another"), times(5, None)] == [2, 2, 4, 5]
    assert Program(lambda x: 6 * x, "key")(np.ones(2)).tolist() == [6, 6]


def test_without_a_key_a_large_constant_and_the_outputs_names_tell_programs_apart():
    first, second = np.ones(5000), np.where(np.arange(5000) == 2500, 2.0, 1.0)
    sums = [float(Program(lambda x, c=c: (c * x).sum())(ONE)) for c in (first, second)]
    assert sums == [5000, 5001]
    assert [list(Program(lambda x, n=n: {n: x})(ONE)) for n in "ab"] == [["a"], ["b"]]


def test_a_large_constant_tells_programs_apart_inside_a_jit_and_beside_lapack():
    def solved(matrix):
        inner = jax.jit(lambda x: jax.numpy.linalg.solve(matrix, x))
        return float(np.asarray(Program(inner)(np.ones(40)))[0])

    assert [solved(size * np.eye(40)) for size in (2, 4, 2)] == [0.5, 0.25, 0.5]


def test_a_changed_model_source_is_traced_again(tmp_path, monkeypatch):
    assert "calibrate.models" in versions._OURS
    (tmp_path / "own_models").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(versions, "_OURS", ("own_models",))
    found = []
    for source, factor in (("a = 1", 2), ("a = 1", 3), ("a = 2", 4)):
        (tmp_path / "own_models" / "__init__.py").write_text(source)
        versions.code_version.cache_clear()
        found.append(times(factor))
    assert found == [2, 2, 4]


@pytest.mark.parametrize("library", ["pymc", "blackjax", "jaxlib"])
def test_a_new_version_of_a_library_is_traced_again(library, monkeypatch):
    assert times(2) == 2
    installed = versions.metadata.version
    monkeypatch.setattr(
        versions.metadata, "version", lambda name: installed(name) + ".1" * (name == library)
    )
    for each in (versions.versions, versions.code_version, programs._machine):
        each.cache_clear()
    assert times(3) == 3


def test_either_damaged_entry_is_made_again(tmp_path):
    assert times(2) == 2
    entries = list(tmp_path.glob("cache/programs/*"))
    assert len(entries) == 2
    for entry in entries:
        whole = entry.read_bytes()
        entry.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
        assert times(2) == 2
        assert times(3) == 2


def test_a_program_that_calls_back_into_python_is_not_kept(tmp_path):
    def through(function):
        shape = jax.ShapeDtypeStruct((), np.float32)
        return Program(lambda x: jax.pure_callback(function, shape, x), "key")(np.float32(1))

    assert [through(lambda x: 2 * x), through(lambda x: 3 * x)] == [2, 3]
    assert not list(tmp_path.glob("cache/programs/*"))


def test_the_entries_longest_out_of_use_make_room(tmp_path, monkeypatch):
    times(2, "old")
    for entry in tmp_path.glob("cache/programs/*"):
        os.utime(entry, (0, 0))
    room = sum(each.stat().st_size for each in tmp_path.glob("cache/programs/*"))
    monkeypatch.setattr(programs, "_MOST_KEPT_BYTES", 1.5 * room)
    assert [times(3, "new"), times(4, "new"), times(5, "old")] == [3, 3, 5]


def test_a_kept_program_runs_where_jax_has_several_devices():
    script = (
        "import calibrate, jax; jax.config.update('jax_num_cpu_devices', 4)\n"
        "from calibrate._core.programs import Program\n"
        "print(*(Program(lambda x: factor * x, 'key')(1.0) for factor in (2, 3)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["2.0", "2.0"], done.stderr


@pytest.mark.skipif(not jax.__version__.startswith("0.10."), reason="small loops need no flag")
def test_slow_code_from_a_process_that_used_jax_first_is_not_kept(tmp_path):
    script = (
        "import jax; jax.numpy.ones(1) + 1\n"
        "from calibrate._core.programs import Program\n"
        "print(Program(lambda x: 2 * x, 'key')(1.0))"
    )
    environment = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == "2.0"
    assert "import calibrate before" in done.stderr
    assert all(each.stat().st_size < 100 for each in tmp_path.glob("cache/programs/*"))


@pytest.mark.parametrize("option", xla_flags.compiler_options())
def test_each_compiler_option_changes_the_compiled_code(option):
    """XLA accepts the old names of some options, and acts on them only in `XLA_FLAGS`."""

    def step(_, y):
        a, b, c = jnp.tanh(y @ y), jnp.exp(y).sum(0), jnp.cumsum(jnp.sin(y), 1)
        return a * b + c @ c.T + (y[::-1] @ a).sum(1)

    loop = jax.jit(lambda x: jax.lax.fori_loop(0, 9, step, x))
    lowered, options = loop.lower(np.ones((128, 128), "float32")), xla_flags.compiler_options()
    others = {name: value for name, value in options.items() if name != option}
    assert lowered.compile(options).as_text() != lowered.compile(others).as_text()
