"""A fit that fails its diagnostics gives no forecast or advice, and replaces no results."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import calibrate
from calibrate.api import folders

STORED = Path(__file__).parents[1] / "stored"
SHORT = {"sampling": {"draws": 30, "warmup": 60, "attempts": 1}}
USES = {
    **dict.fromkeys(("predict", "summarize", "rank", "value_of_information", "validate"), ()),
    **dict.fromkeys(("sobol", "morris", "oat", "factorial", "shapley"), ()),
    "spend": (100_000,),
}


@pytest.fixture(scope="module")
def failed():
    return calibrate.load(STORED / "format_1")


def contents(folder):
    files = (path for path in folder.iterdir() if path.is_file())
    return {path.name: path.read_bytes() for path in files}


@pytest.mark.parametrize("name", USES)
def test_what_would_use_it_refuses(failed, name):
    for given in (failed, failed.fit):
        with pytest.raises(calibrate.FailedFit, match="allow_failed=True"):
            getattr(calibrate, name)(given, *USES[name])


def test_it_is_compared_and_forecast_only_when_allowed(failed):
    with pytest.raises(calibrate.FailedFit):
        calibrate.compare({"a": failed, "b": failed})
    assert len(calibrate.predict(failed, allow_failed=True)) == len(failed.tables["bands"])


@pytest.mark.parametrize("command", ["predict", "rank", "sensitivity", "validate"])
def test_a_command_on_it_changes_nothing(cli, tmp_path, command):
    path = shutil.copytree(STORED / "format_1", tmp_path / "old")
    code, out, _ = cli(command, path)
    assert (code, out) == (3, "")
    assert contents(path) == contents(STORED / "format_1")


def test_it_is_written_without_a_forecast_and_gives_way_to_a_good_fit(tmp_path, told):
    out = tmp_path / "out"
    results = calibrate.run("temeke", out=out, **SHORT)
    assert (results.folder, results.fit.passed, results.tables) == (out, False, {})
    assert {"fit_failed", "low_ess"} <= {each.code for each in told}
    assert {path.name for path in out.glob("*.csv")} == {"parameters.csv", "methods.csv"}
    assert json.loads((out / "run.json").read_text())["status"] == "failed_diagnostics"
    assert calibrate.load(out).fit.idata["posterior"].sizes["draw"] == 30

    assert "ranking" in calibrate.run("temeke", out=out).tables
    good = contents(out)
    aside = calibrate.run("temeke", out=out, force=True, **SHORT)
    assert aside.folder == out / "failed"
    assert contents(out) == good
    assert not calibrate.load(out / "failed").fit.passed

    calibrate.run("temeke", out=out)
    assert not (out / "failed").exists()


def test_a_failed_review_leaves_the_earlier_ones(cli, tmp_path):
    study = shutil.copytree(STORED / "format_2_cases" / "two_reviews", tmp_path / "study")
    file, out = study / "study.toml", study / "results"
    file.write_text(file.read_text().replace("draws = 300", "draws = 30, attempts = 1"))
    before = contents(out)
    code, said, _ = cli("review", file, "--out", out)
    assert (code, "target" in said) == (3, False)
    assert contents(out) == before
    assert not (out / "failed" / "review.html").exists()


def test_good_results_in_a_folder_called_failed_are_neither_replaced_nor_removed(tmp_path, failed):
    out, good = tmp_path / "out", STORED / "format_2_cases" / "two_reviews" / "results"
    shutil.copytree(good, out)
    shutil.copytree(good, out / "failed")
    for fit in (failed.fit, None):
        folders.write(
            failed.study, out, True, partial(replace, fit=fit), fitted=fit is not None, report=False
        )
        assert contents(out / "failed") == contents(good)
