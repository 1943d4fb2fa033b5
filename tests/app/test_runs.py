"""One real run, and what follows from it."""

import io
import multiprocessing
import re
import shutil
import tomllib
import zipfile

import pandas as pd
import pytest

import calibrate
from calibrate._core.errors import InputError
from calibrate.api.what_if import WhatIf

STUDY = "/studies/log"
SHORT = {"sampling": {"draws": 50, "warmup": 60, "attempts": 1}}
PLAN = {"target": 5, "budget": 9000}
PLAN |= {"training:on": "on", "training:cost": 8000}
PLAN |= {"fall_protection:on": "on", "fall_protection:cost": 3000}


@pytest.fixture(scope="module")
def finished(start_page, tmp_path_factory, log):
    page = start_page(tmp_path_factory.mktemp("studies"))
    page.drop(log())
    page.study().save(page.saved() | {"discrepancy": {"rivals": False}})
    assert "Working on your review" in page.open(f"{STUDY}/plan").send(PLAN).words
    assert "Review of September 2025" in page.wait().client.get(f"{STUDY}/files/review.html").text
    return page


@pytest.fixture
def copy(finished, start_page, tmp_path):
    shutil.copytree(finished.folder, tmp_path / "studies")
    return start_page(tmp_path / "studies")


@pytest.fixture(scope="module")
def results(finished):
    return calibrate.load(finished.study().results)


def avoided(what_if):
    return what_if.ranking.set_index("intervention")["cases_avoided"].drop("(do nothing)")


def test_a_failed_fit_replaces_no_results_and_gives_none(copy, start_page):
    study, review = copy.study(), copy.client.get(f"{STUDY}/files/review.html").text
    study.save(copy.saved() | SHORT)
    copy.post(f"{STUDY}/run")
    assert "last run failed its checks" in copy.wait().words
    restarted = start_page(copy.folder)
    for screen in ("/", f"{STUDY}/review", f"{STUDY}/try", f"{STUDY}/download"):
        assert "last run failed its checks" in restarted.open(screen).words
    assert copy.client.get(f"{STUDY}/files/review.html").text == review
    assert "sampling" not in tomllib.loads(copy.client.get(f"{STUDY}/files/study.toml").text)
    assert "ESS" in copy.open(f"{STUDY}/diagnostics").words

    shutil.rmtree(study.results)
    copy.post(f"{STUDY}/run")
    screen = copy.wait()
    assert "twice as long" in screen.words and "iframe" not in screen.tags
    assert copy.client.get(f"{STUDY}/files/report.html").status_code == 404


def test_with_nothing_changed_a_what_if_gives_the_reviews_figures(results):
    planned, tables = WhatIf.of(results.fit), results.tables
    close = {"check_dtype": False, "rtol": 1e-5}
    pd.testing.assert_frame_equal(planned.with_target(5).summary(), tables["summary"], **close)
    ranking = tables["ranking"][planned.ranking.columns]
    pd.testing.assert_frame_equal(planned.ranking, ranking, **close)
    pd.testing.assert_frame_equal(planned.best_sets(9000), tables["budget"], **close)


def test_the_bands_and_the_ranking_follow_the_hours_and_the_programmes(results):
    planned = WhatIf.of(results.fit)
    # Nine months of 40,000 hours are worked, so this doubles the three to come.
    doubled = planned.under(600_000)
    assert (avoided(doubled) / avoided(planned)).tolist() == pytest.approx([2, 2])
    ahead = [each.bands("recordables", "")["mean"].tail(12).sum() for each in (planned, doubled)]
    assert ahead[1] / ahead[0] == pytest.approx(2, rel=0.1)
    on = planned.under(None, ["fall_protection"])
    assert avoided(on).index.tolist() == ["training"]
    assert 0 < avoided(on).item() < avoided(planned)["training"]
    assert on.bands("recordables", "")["mean"].tail(12).sum() < ahead[0]
    with pytest.raises(InputError, match="360,000 hours have been worked"):
        planned.under(1000)


def test_trying_shows_the_new_figures_and_saves_nothing(finished):
    screen, before = finished.open(f"{STUDY}/try"), finished.saved()
    assert "Chance of meeting the target 0% (already missed)" in screen.send({"target": 1}).words
    # A rate of 10 in 480,000 hours is 24 cases, of which 9 have happened.
    assert "the target allows 15" in screen.send({"target": 10}).words
    assert 'best set is "Better fall protection"' in screen.send({"budget": 3000}).words
    assert "nothing affordable" in screen.send({"budget": 100}).words
    both = screen.send({"apply": ["training", "fall_protection"]})
    assert "never measured together" in both.words and "can move by" in both.words
    assert "Better fall protection (an assumption)" in both.words
    assert "run again since" in screen.send({"run": "earlier"}).words
    assert finished.saved() == before


def test_tried_figures_go_into_the_plan_and_not_into_the_download(copy):
    plan = copy.open(f"{STUDY}/try").send({"target": 3, "hours": 600_000}, to=f"{STUDY}/keep")
    assert (plan.fields["target"], plan.fields["hours:"]) == ("3", "600000")
    assert "from before your latest changes" in copy.open(f"{STUDY}/download").words
    saved = tomllib.loads(copy.client.get(f"{STUDY}/files/study.toml").text)
    assert saved["forecast"] == {"target": 5}


def test_the_archive_holds_the_study_that_was_run(finished, tmp_path):
    with zipfile.ZipFile(
        io.BytesIO(finished.client.get(f"{STUDY}/files/study.zip").data)
    ) as zipped:
        zipped.extractall(tmp_path)
    own = calibrate.Study.load(finished.study().path)
    assert calibrate.Study.load(tmp_path / "study.toml").fingerprint == own.fingerprint
    assert (
        pd.read_excel(tmp_path / "pages/review.xlsx", "year", engine="calamine")["cases"].item()
        == 9
    )


def test_what_is_new_in_next_months_file_is_pointed_out(copy, log):
    longer = re.sub(r"(?m)(?<=\d)$", ",1", log(22, "Month,Hours,Recordables,Weather"))
    screen = copy.drop(longer, to=f"{STUDY}/file")
    assert "The column “Weather”" in screen.words and "does not continue" not in screen.words
    assert "now end with October 2025. Those of the last run ended with September" in screen.words
    assert "No new period" in copy.drop(log(), to=f"{STUDY}/file").words
    screen = copy.drop("Month,Hours,Recordables\n2019-01,900,1\n2019-02,800,0", to=f"{STUDY}/file")
    assert "does not continue the data of the last run" in screen.words
    assert screen.send({"action": "earlier"}).total("recordable cases") == "21"


def test_a_cancel_a_kill_and_a_restart_each_keep_the_results(copy, start_page):
    record = copy.study().results / "run.json"
    before, others = record.read_bytes(), set(multiprocessing.active_children())
    copy.post(f"{STUDY}/run")
    assert "under way already" in copy.post(f"{STUDY}/run").words
    assert "The run was cancelled" in copy.post(f"{STUDY}/cancel").words

    copy.runner.warm_up()
    copy.post(f"{STUDY}/run")
    while copy.runner.latest(copy.study()).state == "waiting":
        pass
    [worker] = set(multiprocessing.active_children()) - others
    worker.kill()
    assert "stopped from outside" in copy.wait().words

    copy.post(f"{STUDY}/run")
    copy.runner.close()
    screen = start_page(copy.folder).open(f"{STUDY}/review")
    assert "cut short when the program stopped" in screen.words and "iframe" in screen.tags
    assert record.read_bytes() == before


def test_a_run_that_is_refused_says_why(finished):
    finished.drop("Month,Hours,Recordables\n2025-01,9000,-1", "bad.csv")
    finished.post("/studies/bad/run")
    assert re.search('The run failed bad.csv, row 2, "Recordables": -1', finished.wait("bad").words)


def test_the_worker_sends_a_remedy_that_becomes_a_button(finished, log):
    finished.drop(log(), "late.csv").send({"data:from": "2030-01-01"})
    finished.post("/studies/late/run")
    screen = finished.wait("late")
    assert "ends before 2030-01-01" in screen.words and "[data]" not in screen.words
    screen.path = "/studies/late/remedy"
    assert screen.press("Read it from its start").path == "/studies/late/plan"
    assert "from" not in finished.saved("late")["data"]
