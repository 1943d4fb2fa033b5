import io
import logging
import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

# One cache for all workers and subprocesses, and never the user's own.
os.environ.setdefault("CALIBRATE_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "kept"))

from calibrate._core.notices import Notice, log
from calibrate._core.process import installed_arviz
from calibrate.cli import invoke


def pytest_configure(config):
    # ArviZ notes its daily warning in a file, for which the workers would race.
    if not hasattr(config, "workerinput"):
        installed_arviz()


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def table(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, in this process."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        code = invoke([str(each) for each in arguments])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def told():
    """The notices that go to the logger during the test, from a command or from Python."""
    notices = []

    class Collector(logging.Handler):
        def emit(self, record):
            if isinstance(record.msg, Notice):
                notices.append(record.msg)

    collector, level = Collector(), log.level
    log.addHandler(collector)
    log.setLevel(logging.INFO)
    yield notices
    log.removeHandler(collector)
    log.setLevel(level)
