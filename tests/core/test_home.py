"""A home folder that cannot be written. One under a plain file is so even for root."""

import os
import subprocess
import sys

import pytest

VARIABLES = ("MPLCONFIGDIR", "PYTENSOR_FLAGS", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")


def python(tmp_path, *arguments, **variables):
    (tmp_path / "file").touch()
    (tmp_path / "temporary").mkdir()
    environment = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    environment |= {"HOME": str(tmp_path / "file" / "home"), "TMPDIR": str(tmp_path / "temporary")}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=tmp_path,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_study_runs_to_its_report(tmp_path):
    done = python(tmp_path, "-m", "calibrate", "run", "inspections", "--out", "out")
    assert (tmp_path / "out" / "report.html").exists()
    assert str(tmp_path) not in done.stderr


@pytest.mark.parametrize("cache", ["", "a cache, oddly named"])
def test_the_libraries_import_without_a_word_and_leave_no_temporary_files(tmp_path, cache):
    script = (
        "from calibrate.inference.quiet_pymc import pytensor; import matplotlib.pyplot;"
        "print(pytensor.config.on_opt_error, pytensor.config.base_compiledir)"
    )
    done = python(
        tmp_path, "-c", script, CALIBRATE_CACHE=cache, PYTENSOR_FLAGS="on_opt_error=raise"
    )
    assert done.stdout.startswith(f"raise {tmp_path / (cache or 'temporary')}")
    assert str(tmp_path) not in done.stderr
    assert not list((tmp_path / "temporary").iterdir())


def test_a_writable_home_is_left_to_the_libraries(tmp_path):
    script = f"import calibrate, os; print(set(os.environ) & set({VARIABLES}))"
    assert python(tmp_path, "-c", script, HOME=str(tmp_path)).stdout == "set()\n"
