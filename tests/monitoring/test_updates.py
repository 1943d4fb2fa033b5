"""The tutorial's two reviews, of simulated data, in one folder."""

import html
import re
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from test_docs import documented_columns

import calibrate
from calibrate.api import jobs
from calibrate.model.table import RateBase
from calibrate.monitoring.findings import RESULTS, Pilot
from calibrate.monitoring.history import Earlier, history
from calibrate.monitoring.year import Measure
from calibrate.reporting.screens import files_of

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial"
NAME = "=Bridge <b>"


def review(month, out):
    keys = tomllib.loads((TUTORIAL / "study.toml").read_text())
    log = pd.read_excel(TUTORIAL / f"{month}.xlsx", engine="calamine").replace("Bridge", NAME)
    return calibrate.review(keys.pop("model"), log, out=out, discrepancy={"rivals": False}, **keys)


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir() if each.is_file()}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("reviews")
    review("september", root / "first")
    shutil.copytree(root / "first", root / "second")
    review("october", root / "second")
    return root / "first", root / "second"


def test_an_update_keeps_the_earlier_forecast_and_names_the_altered_row(folders):
    first, second = (calibrate.load(each).tables for each in folders)
    assert second["reviews"]["as_of"].tolist() == ["2025-09-30", "2025-10-31"]
    kept = second["forecasts"].query("review == 1")
    pd.testing.assert_frame_equal(kept, first["forecasts"])
    [row] = second["revisions"].itertuples()
    assert (row.site, row.time, row.after - row.before) == ("Depot", "2025-09-01", 1)


def test_a_review_leaves_the_priors_bands_until_they_are_asked_for(folders):
    results = calibrate.load(folders[1])
    assert "prior_bands" not in results.tables and len(calibrate.predict(results, prior=True))


def test_a_review_stops_if_another_updates_its_folder_meanwhile(folders, tmp_path, monkeypatch):
    out, fit_into = shutil.copytree(folders[0], tmp_path / "out"), jobs.fit_into

    def overtaken(*arguments):
        shutil.copytree(folders[1], out, dirs_exist_ok=True)
        return fit_into(*arguments)

    monkeypatch.setattr(jobs, "fit_into", overtaken)
    with pytest.raises(calibrate.InputError, match="was updated meanwhile"):
        review("september", out)
    assert contents(out) == contents(folders[1])


def test_the_whole_firms_forecast_is_scored_with_its_sites(folders):
    scores = pd.read_excel(folders[1] / "review.xlsx", "scores", engine="calamine")
    *sites, firm = scores.itertuples()
    assert (len(sites), firm.site, firm.period) == (8, "(all sites)", "October 2025")
    assert firm.happened == sum(each.happened for each in sites)


def test_the_page_answers_in_the_users_words(folders):
    source = (folders[1] / "review.html").read_text()
    assert NAME not in source
    for words in [
        "recordable cases at Depot in September 2025",
        f"{NAME}: far more than usual",
        "The TRIR for 2025 should end near",
        "Lost-time cases:",
        "Tunnel",
        "at 3 sites against 5 without it",
        "With 20,000 to spend in all",
    ]:
        assert words in html.unescape(source)


def test_the_files_are_as_documented_and_the_workbook_agrees(folders):
    tables = calibrate.load(folders[1]).tables
    sheets = pd.read_excel(folders[1] / "review.xlsx", sheet_name=None, engine="calamine")
    for name in (kind.stem for kind in RESULTS if kind is not Pilot):
        assert set(tables[name]) <= documented_columns(f"{name}.csv"), name
        assert sheets[name].drop(columns="in_words", errors="ignore").shape == tables[name].shape
    assert sheets["sites"]["site"][0] == NAME


def test_an_update_that_fails_loses_nothing(folders, monkeypatch):
    def broken(*_):
        raise OSError("The disk is full")

    before = contents(folders[0])
    monkeypatch.setattr(calibrate.api.functions, "fit_problem", broken)
    with pytest.raises(OSError, match="disk is full"):
        review("october", folders[0])
    other = pd.DataFrame({"date": [2020, 2021, 2022], "hours": 1e5, "recordables": 2})
    with pytest.raises(calibrate.Question, match="cannot be compared"):
        calibrate.review("contagion", other, out=folders[0])
    assert contents(folders[0]) == before


def test_each_months_page_is_kept_and_needs_no_other_file(folders):
    first, second = ({p.name: p.read_text() for p in (f / "archive").iterdir()} for f in folders)
    assert second.keys() == {"2025-09.html", "2025-10.html"}
    assert second["2025-09.html"] == first["2025-09.html"]
    assert "Review of October 2025" in second["2025-10.html"]
    assert not re.search(r'(href|src)="(?!data:)', second["2025-10.html"])


def test_no_slip_replaces_a_history_or_is_told_to(folders, cli):
    out = shutil.copytree(folders[1], "results/tutorial")
    study, before = TUTORIAL / "study.toml", contents(Path(out))
    log = pd.read_excel(TUTORIAL / "october.xlsx", engine="calamine").replace("Bridge", NAME)
    log.to_csv("new.csv", index=False)
    log[log["Month"] < log["Month"].max()].to_csv("old.csv", index=False)

    def refused(*command):
        outcome = cli(*command)
        assert outcome.code == 2 and "--force" not in outcome.err
        return outcome.err

    assert "older_file" in refused("review", study, "--data", "old.csv")
    assert "holds monthly reviews" in refused("run", study, "--data", "new.csv", "--out", out)
    for owner in ("~$review.xlsx", ".~lock.review.xlsx#"):
        Path(out, owner).touch()
        assert "review.xlsx is open" in refused("review", study, "--data", "new.csv")
        assert owner in refused("predict", out)
        Path(out, owner).unlink()
    assert contents(Path(out)) == before
    for name in ("posterior.nc", "data.json", "run.json"):
        Path(out, name).write_text("cut")
        assert f"{name} is damaged" in refused("report", out)
        Path(out, name).write_bytes(before[name] if name != "run.json" else b"cut")
    assert "run.json is damaged" in refused("review", study, "--data", "new.csv", "--out", out)


def test_the_page_is_written_again_from_the_folder_alone(folders):
    again = files_of(calibrate.load(folders[1]))["review.html"].decode()
    stored = (folders[1] / "review.html").read_text()
    assert again.count("<img") == 2
    text = [[line for line in each.splitlines() if "<img" not in line] for each in (again, stored)]
    assert text[0] == text[1]


def test_earlier_reviews_follow_a_change_of_base(folders):
    results = calibrate.load(folders[0])
    problem, tables = results.fit.problem, results.tables
    before = replace(problem.table, rate_base=RateBase("1,000,000 hours", 1e6))
    earlier = Earlier(before, tables={"reviews": tables["reviews"]})
    reviews, *_ = history(Measure(problem), tables["year"], tables["bands"], earlier)
    first, second = reviews.table["q50"]
    assert first == pytest.approx(second / 5)
