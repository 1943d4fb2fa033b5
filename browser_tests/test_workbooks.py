"""The Data screen, on the simulated workbooks of tests/data/cases, whose totals are known."""

import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser_tests.steps import drop, overflows, press, total

CASES = Path(__file__).parents[1] / "tests" / "data" / "cases"
with (CASES / "expected.csv").open() as file:
    WORKBOOKS = {row["file"]: row for row in csv.DictReader(file) if ".csv" not in row["file"]}
# The right answers, for those that ask.
ANSWERS = {
    "half_swapped_dates.xlsx": "No, 11 August 2025",
    "year_became_day.xlsx": "No, 1 July 2024",
    "accidents_with_first_aid.xlsx": '"Fatalities" + "LTA"',
    "cross_tab.xls": "Add them up",
    "site_called_target.xlsx": "A site",
    "dashboard_log_hours.xlsx": '"Incident register"',
    "log_site_misspelt.xlsx": '"North Depot"',
}


def open_workbook(page, name):
    drop(page.locator("form.main"), name, (CASES / name).read_bytes())
    if name in ANSWERS:
        page.get_by_role("radio", name=ANSWERS[name]).check()
        press(page, "Read it again")


def expect_right_totals(page, name):
    for words, key in (("hours worked", "hours"), ("recordable cases", "recordables")):
        if figure := WORKBOOKS[name][key]:
            expect(total(page, words)).to_have_text(f"{float(figure):,.2f}".removesuffix(".00"))


@pytest.mark.parametrize("name", WORKBOOKS)
def test_a_workbook_reaches_the_plan_with_its_totals(page, name):
    page.set_viewport_size({"width": 360, "height": 740})
    open_workbook(page, name)
    expect_right_totals(page, name)
    assert not overflows(page)
    press(page, "go on to the plan")
    expect(page.get_by_role("spinbutton", name="Target", exact=True)).to_be_visible()
    page.get_by_role("link", name="1 Data").click()
    expect_right_totals(page, name)


def test_one_type_is_edited_and_taken_back(page):
    open_workbook(page, "log_with_tick.xlsx")
    page.get_by_label("Property damage / not Recordable? is").select_option("near_misses")
    press(page, "Apply my changes")
    expect_right_totals(page, "log_with_tick.xlsx")
    expect(page.locator(".changed tbody th")).to_have_text(["near misses written down"])
    before = page.locator(".changed td").first.inner_text()
    press(page, "Take back")
    expect(total(page, "near misses")).to_have_text(before)


def test_the_parts_are_refused_beside_their_total(page):
    open_workbook(page, "parts_and_total.xlsx")
    for whose in ("Employee", "Subcontractor"):
        page.get_by_label(f"{whose} hours is taken for").select_option("Hours worked")
    press(page, "Apply my changes")
    expect(page.get_by_role("alert")).to_contain_text("cannot both be counted")
    expect_right_totals(page, "parts_and_total.xlsx")


def test_the_sheet_of_hours_is_unticked_and_named_again(page):
    open_workbook(page, "log_and_wide_hours.xlsx")
    sheets = page.get_by_role("group", name="Take the hours from")
    title = sheets.get_by_role("checkbox", checked=True).input_value()
    sheets.get_by_label(title).uncheck()
    press(page, "Apply my changes")
    expect(total(page, "hours worked")).to_have_count(0)
    sheets.get_by_label(title).check()
    press(page, "Apply my changes")
    expect_right_totals(page, "log_and_wide_hours.xlsx")
