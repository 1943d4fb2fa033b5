"""From a workbook to its review, and each model's example."""

import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from playwright.sync_api import expect

from browser_tests import steps
from browser_tests.steps import TUTORIAL, answered, drop, figure, press, results, total


def download(page, name, folder):
    with page.expect_download() as started:
        page.get_by_role("link", name=f"Download {name}").click()
    assert started.value.suggested_filename.endswith(name)
    started.value.save_as(folder / name)
    return folder / name


def test_a_firms_first_review(page, tmp_path):
    log = pd.read_excel(TUTORIAL / "september.xlsx", engine="calamine")
    drop(page.locator("form.drop"), "september.xlsx", (TUTORIAL / "september.xlsx").read_bytes())
    expect(total(page, "hours worked")).to_have_text(f"{log['Hours worked'].sum():,}")
    expect(page.locator(".chart").first.locator("svg:visible title")).to_have_count(33)
    page.get_by_label("Cost is taken for").select_option("Not used")
    press(page, "Apply my changes")
    expect(total(page, "cost of cases")).to_have_count(0)
    press(page, "go on to the plan")

    steps.plan_the_tutorial(page)
    press(page, "Save and run")
    page.wait_for_function("() => document.querySelector('progress').position > 0")
    page.reload()
    review = results(page)
    expect(review).to_contain_text("Review of September 2025")
    expect(review).to_contain_text("at 3 sites against 5 without it")
    chance = (
        review.locator("dl div").filter(has_text="chance of meeting").locator("dt").inner_text()
    )
    with page.context.expect_page() as opened:
        review.get_by_role("link", name="the full report").click()
    expect(opened.value.locator("body")).to_contain_text("How far to trust it")

    press(page, "Try things")
    assert figure(page, "Chance of meeting") == chance
    page.get_by_label("Target").fill("2.6")
    assert int(figure(page, "Chance of meeting")[:-1]) > int(chance[:-1])
    cases = int(figure(page, "Recordable cases"))
    page.get_by_label("Hours at all sites").fill("10000000")
    assert int(figure(page, "Recordable cases")) > cases + 15
    page.get_by_label("Budget").fill("")
    page.get_by_label("Most at any one site").fill("4000")
    expect(answered(page).locator("#best-set")).to_contain_text("footwear at Airport")
    page.get_by_role("button", name="Switch on this set").click()
    expect(answered(page).locator("#ranking tbody th")).to_have_text(
        [re.compile(each) for each in ("Toolbox|fall", "Toolbox|fall", "Add nothing")]
    )
    assert int(figure(page, "Recordable cases", 1)) < int(figure(page, "Recordable cases"))
    page.locator(".chart svg:visible rect").last.hover()
    expect(page.locator(".chart rect:hover title")).to_contain_text("Switched on")

    press(page, "Go on to download")
    assert "Review of September 2025" in download(page, "review.html", tmp_path).read_text()
    ours = pd.read_excel(download(page, "review.xlsx", tmp_path), None, engine="calamine")
    shutil.copy(TUTORIAL / "september.xlsx", download(page, "study.toml", tmp_path).parent)
    command = [sys.executable, "-m", "calibrate", "review", "study.toml", "--out", "out"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    theirs = pd.read_excel(tmp_path / "out/review.xlsx", None, engine="calamine")
    assert ours.keys() == theirs.keys() > {"year", "ranking", "budget"}
    for name, table in ours.items():
        pd.testing.assert_frame_equal(table, theirs[name], check_exact=True)


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ("US construction", "Where is the year heading?"),
        ("simulated inspections", "Where is the year heading?"),
        ("Temeke", "No advice can be given"),
    ],
)
def test_each_models_example_on_a_narrow_window(page, tmp_path, example, words):
    page.set_viewport_size({"width": 360, "height": 740})
    for step in (example, "go on to the plan", "Save and run"):
        assert not steps.overflows(page), page.url
        press(page, step)
    expect(results(page)).to_contain_text(words)
    press(page, "Try things")
    offered = answered(page).locator("#ranking tbody tr").count()
    page.get_by_role("checkbox").first.check()
    expect(answered(page).locator("#ranking tbody tr")).to_have_count(offered - 1)
    expect(page.locator(".chart svg:visible")).to_contain_text("Switched on")
    assert not steps.overflows(page)
    if example == "Temeke":
        expect(page.locator("main")).to_contain_text("That is a flaw of the equations")
    if example == "simulated inspections":
        page.get_by_label("penalty to optimized").check()
        expect(answered(page).locator("#ranking")).not_to_contain_text("penalty to static")
        page.get_by_label("penalty to static").check()
        expect(answered(page)).to_contain_text("cannot both hold")
    press(page, "Go on to download")
    assert not steps.overflows(page)
    book = download(page, "forecast.xlsx" if example == "Temeke" else "review.xlsx", tmp_path)
    assert len(pd.read_excel(book, "ranking", engine="calamine")) >= offered - 1
