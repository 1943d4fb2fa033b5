"""Each question of the reader, with the table that each answer leads to."""

import csv
import tomllib
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from calibrate._core.notices import Question
from calibrate.settings.data import merged

FILES = Path(__file__).parent / "cases"
EXPECTED = list(csv.DictReader((FILES / "expected.csv").read_text().splitlines()))


def monthly(header, *rows):
    return "\n".join([f"Month,{header}", *(f"2025-{n:02},{row}" for n, row in enumerate(rows, 1))])


def tables_after(read, file, settings, depth=0):
    """Those that the answers lead to, each pasted as the terminal prints it."""
    try:
        return [read(file, **settings)]
    except Question as question:
        answers = [each for each in question.remedies if not each.example and depth < 2]
    pasted = (merged(settings, "", tomllib.loads(each.as_toml())["data"]) for each in answers)
    return [table for each in pasted for table in tables_after(read, file, each, depth + 1)]


def is_right(table, case):
    cases = table.columns.get("recordables", np.nan)
    hours = np.nansum(table.columns.get("hours", 0) * np.isfinite(cases))
    return (
        np.nansum(cases) == float(case["recordables"])
        and hours == pytest.approx(float(case["hours"] or hours), abs=0.5)
        and case["first_period"] in ("", table.axis.labels()[0])
    )


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: case["file"])
def test_a_made_up_file_is_read_or_has_the_right_answer_on_offer(read, question, case):
    if case["question"]:
        assert question(FILES / case["file"]).code == case["question"]
    tables = tables_after(read, FILES / case["file"], {}, depth=0 if case["question"] else 2)
    assert any(is_right(table, case) for table in tables)


@pytest.mark.parametrize(
    ("file", "most"), [("total_site.csv", 82), ("total_rows.csv", 226), ("cross_tab.xls", 520)]
)
def test_no_answer_doubles_a_total(read, file, most):
    tables = tables_after(read, FILES / file, {})
    assert max(np.nansum(table.columns["recordables"]) for table in tables) == most


def test_a_date_of_hire_is_never_offered(question):
    text = "Hire date,Seen,Logged at,Type\n2019-01-03,2025-01-03,2025-01-04,LTI\n"
    assert question(text.replace("Logged at", "Noted")).values["headers"] == ["Seen", "Noted"]
    offered = question("Date of hire,When,Type\n2019-01-03,7,LTI\n").remedies
    assert "Date of hire" not in str(offered)


def test_a_total_and_its_parts_cannot_both_be_named(question, follow):
    text = monthly("Own,Subs,All,TRC", "9000,4000,13000,1", "8000,5000,13000,0", "7000,500,7500,0")
    named = {"hours": ["Own", "Subs", "All"]}
    assert question(text, columns=named).code == "total_with_its_parts"
    for answer in (0, 1):
        assert follow(text, answer, columns=named).columns["hours"].sum() == 33_500


def test_all_questions_are_asked_at_once_and_each_answer_stands_alone(read, stop):
    rows = [f"North,2025-{n:02},{9000 + 7 * n % 5 * 100},{n % 3 or ''}" for n in range(1, 13)]
    rows[3], rows[7] = rows[3].replace("North", "Nrth"), rows[7].replace(",9", ",90")
    rows[9] = rows[9].replace("2025", "2024")
    text, settings = "\n".join(["Site,Month,Hours,TRC", *rows]), {}
    asked = stop(text)
    codes = ["year_slipped", "site_misspelt", "hours_out_of_scale", "blanks_may_be_zeros"]
    assert [each.code for each in asked.notices] == codes
    assert all(each.asks in str(asked) for each in asked.notices)
    for each in asked.notices:
        settings = merged({"data": settings}, each.remedies[0].section, each.remedies[0].keys)[
            "data"
        ]
    table = read(text, **settings)
    assert table.columns["recordables"].tolist() == [[1, 2, 0] * 4]
    assert table.columns["hours"].max() < 10_000


FIRMS = monthly("Hours Acme,Hours Sub,Recordables", "9000,4000,1", "8000,5000,0")
OVERTIME = monthly("Hours,Overtime hours,Recordables", "9000,400,1", "8000,500,0")
RUNNING = monthly(
    "Hours,Recordables", *(f"{41_030 * n + 7 * n * n},{n // 2 + 1}" for n in range(1, 13))
)
SERIES = "Month,Kind,Hours,Recordables\n2025-01,a,9000,1\n2025-01,b,700,2\n2025-02,a,8000,4"
TWICE = "Date,Injuries\n2025-01-01,1\n2025-01-01,2\n2025-02-27,4"
PEOPLE = "Date,Type,People\n2025-01-03,Lost time,2\n2025-02-27,Medical treatment,3"
VOID = "Date,Type,Status\n2025-01-03,Lost time,Void\n2025-02-27,Lost time,Open"
HIRED = monthly(
    "Employee hours,Contractor hours,Employee recordables", "9000,4000,1", "8000,5000,0"
)


@pytest.mark.parametrize(
    ("content", "words", "column", "total"),
    [
        (FIRMS, "Yes", "hours", 26_000),
        (FIRMS, "No", "hours", 9000),
        (OVERTIME, '"Hours" + ', "hours", 17_900),
        (RUNNING, "Yes", "recordables", 7),
        (RUNNING, "No", "recordables", 48),
        (SERIES, "Add them up", "recordables", 7),
        (SERIES, 'Keep only those whose "Kind" is "a"', "recordables", 5),
        (TWICE, "Each row is one event", "recordables", 7),
        (PEOPLE, "Yes", "recordables", 5),
        (PEOPLE, "No", "recordables", 2),
        (VOID, "No", "recordables", 2),
        (VOID, "Yes", "recordables", 1),
        (HIRED, "Yes", "hours", 26_000),
        (HIRED, "No", "hours", 17_000),
        (monthly("Hours,Oops", "9000,3", "8000,1"), '"Oops"', "recordables", 4),
    ],
)
def test_an_answer_gives_its_own_total(follow, content, words, column, total):
    assert np.nansum(follow(content, words).columns[column]) == total


def test_answers_about_sites_dates_and_bases(follow):
    assert follow(SERIES, 'Take the sites from "Kind"').sites == ("a", "b")
    days = "Date,Type\n03/04/2025,Lost time\n05/06/2025,Lost time"
    assert follow(days, "It is 3 April").axis.first == date(2025, 4, 1)
    assert follow(days, "It is 4 March").axis.first == date(2025, 3, 1)
    assert follow("Year,AFR\n2023,0.2\n2024,0.3", "100,000 hours").rate_base.hours == 100_000


def test_a_choice_of_sheets(follow, workbook):
    def rows(hours):
        return [["Month", "Hours", "Recordables"], ["2025-01", hours, 1], ["2025-02", hours, 0]]

    book = workbook(Draft=rows(7000), Final=rows(9000))
    assert follow(book, '"Final"').columns["hours"].sum() == 18_000
    assert follow(book, '"Draft"', sheet="September").columns["hours"].sum() == 14_000


def test_a_header_that_was_renamed_is_asked_for(follow, question):
    content, named = monthly("Hours,Note,Oopses", "9000,7,3", "8000,7,1"), {"recordables": "Oops"}
    assert question(content, columns=named).remedies[0].words == '"Oopses"'
    assert follow(content, '"Oopses"', columns=named).columns["recordables"].sum() == 4


def test_a_column_that_is_left_out_by_hand_must_be_there(stop):
    [forget] = stop(OVERTIME, ignore=["Weather"]).remedies
    assert (forget.section, forget.keys) == ("data", {"ignore": None})


def test_forgetting_a_lost_column_of_types_does_not_count_every_row(read, question):
    log = "Date,Class\n2025-01-03,Lost time\n2025-01-09,First aid\n2025-02-27,First aid"
    events = {"recordables": {"where": {"Type": ["Lost time"]}}}
    remedies = question(log, events=events).remedies
    for remedy in [each for each in remedies if each.words.startswith(("None", '"Class"'))]:
        settings = merged({"events": events}, "", remedy.keys)
        assert read(log, **settings).columns["recordables"].sum() == 1
