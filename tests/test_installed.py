"""The wheel, installed outside the checkout, and a run there that is interrupted twice."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import venv
import zipfile
from pathlib import Path

import pytest

import calibrate

ROOT = Path(__file__).parents[1]
FOLDERS = {
    "calibrate": "calibrate",
    **{name: f"calibrate/{name}" for name in ("models", "priors", "datasets")},
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    return next((source / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def program(wheel, tmp_path_factory):
    """The wheel's own command. It borrows this environment's libraries, but not its checkout."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        home / "bin/python",
        "install",
        "--no-deps",
        "--no-index",
        wheel,
    ]
    subprocess.run(install, check=True, capture_output=True)
    (next(home.glob("lib/*/site-packages")) / "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )
    where = [home / "bin/python", "-c", "import calibrate.models as m; print(m.__file__)"]
    assert subprocess.check_output(where, cwd=home, text=True).startswith(str(home))
    return home / "bin/calibrate"


def test_the_wheel_holds_every_file_under_one_top_level_name(wheel):
    expected = {
        f"{package}/{path.relative_to(ROOT / name)}"
        for name, package in FOLDERS.items()
        for path in (ROOT / name).rglob("*.*")
        if "__pycache__" not in path.parts
    }
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name
    } == expected


def test_a_run_goes_on_after_an_interrupt_and_a_kill_to_the_same_numbers(
    program, tmp_path, monkeypatch
):
    def saved():
        return {
            path: path.stat().st_mtime_ns
            for path in tmp_path.glob("out/.calibrate/checkpoints/[!.]*")
        }

    # XLA then has the threads of a larger machine.
    flags = f"{os.environ['XLA_FLAGS']} --xla_force_host_platform_device_count=8"
    monkeypatch.setenv("XLA_FLAGS", flags)
    command = [program, "run", "temeke", "--out", "out"]
    # A quick machine would end the sampling before the first save fell due.
    script = (
        "from calibrate._core import checkpoints; checkpoints._SECONDS_BETWEEN_SAVES = 0;"
        "from calibrate.cli import main; main()"
    )
    saving = [program.with_name("python"), "-c", script, *command[1:]]
    for sent, code in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        before = saved()
        with subprocess.Popen(
            saving, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as running:
            while saved() == before and running.poll() is None:
                time.sleep(0.02)
            running.send_signal(sent)
            assert running.wait() == code
            assert b"Traceback" not in running.stderr.read()
        assert os.listdir(tmp_path / "out") == [".calibrate"]  # noqa: PTH208
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Report: out/report.html" in done.stdout
    assert not saved()
    monkeypatch.undo()
    resumed, unbroken = calibrate.load(tmp_path / "out").fit, calibrate.fit("temeke")
    assert (resumed.posterior.draws["ERF"] == unbroken.posterior.draws["ERF"]).all()
