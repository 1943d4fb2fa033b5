import io
import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

# One cache for all workers and subprocesses, and never the user's own.
os.environ.setdefault("CALIBRATE_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "kept"))

from calibrate.cli import invoke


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
