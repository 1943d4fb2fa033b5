"""A folder that this release cannot or may not open is refused."""

import json
import shutil
from itertools import permutations
from pathlib import Path

import pytest

from calibrate.store import format as store

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format_1"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "format 4 is newer than this release knows (3); upgrade"),
        ({"files": ["../elsewhere"]}, "damaged"),
        ({"study": {"model": "mine.py:f"}}, "--trust-code"),
    ],
)
def test_a_folder_that_cannot_be_opened_is_refused(cli, tmp_path, change, message):
    path = shutil.copytree(FORMAT_1, tmp_path / "old")
    (path / "run.json").write_text(json.dumps(json.loads((path / "run.json").read_text()) | change))
    code, _, err = cli("predict", path)
    assert code == 2
    assert message in err


def test_tables_are_read_in_the_order_that_is_asked_for():
    for stems in permutations(["summary", "bands", "ranking"]):
        assert tuple(store.read_tables(FORMAT_1, stems)) == stems
