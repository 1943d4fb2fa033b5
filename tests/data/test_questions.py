"""Each question of the reader, with the table that each answer leads to."""

from datetime import date

import numpy as np
import pytest
from calibrate.models.contagion.columns import LAYOUT

from calibrate._core.notices import Question
from calibrate.data.outline import outline_of
from calibrate.settings.data import DataSettings, merged


def monthly(header, *rows):
    return "\n".join([f"Month,{header}", *(f"2025-{n:02},{row}" for n, row in enumerate(rows, 1))])


@pytest.fixture
def outline(tmp_path):
    def outline(content, **settings):
        if isinstance(content, str):
            (tmp_path / "log.csv").write_text(content)
        name = "log.csv" if isinstance(content, str) else content.name
        settings = DataSettings(**settings | {"file": name})
        return outline_of(LAYOUT, settings, tmp_path, date(2026, 12, 15))

    return outline


@pytest.fixture
def answer(outline):
    def answer(content, words, **settings):
        question = outline(content, **settings).error
        assert isinstance(question, Question), question
        [chosen] = [each for each in question.remedies if each.words.startswith(words)]
        found = outline(content, **merged({"data": settings}, chosen.section, chosen.keys)["data"])
        assert found.error is None
        return found.table

    return answer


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
        (RUNNING, "They are", "recordables", 7),
        (RUNNING, "Each row", "recordables", 48),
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
def test_an_answer_gives_its_own_total(answer, content, words, column, total):
    assert np.nansum(answer(content, words).columns[column]) == total


def test_answers_about_sites_dates_and_bases(answer):
    assert answer(SERIES, 'Take the sites from "Kind"').sites == ("a", "b")
    days = "Date,Type\n03/04/2025,Lost time\n05/06/2025,Lost time"
    assert answer(days, "It is 3 April").axis.first == date(2025, 4, 1)
    assert answer(days, "It is 4 March").axis.first == date(2025, 3, 1)
    assert answer("Year,AFR\n2023,0.2\n2024,0.3", "100,000 hours").rate_base.hours == 100_000


def test_a_choice_of_sheets(answer, workbook):
    def rows(hours):
        return [["Month", "Hours", "Recordables"], ["2025-01", hours, 1], ["2025-02", hours, 0]]

    book = workbook(Draft=rows(7000), Final=rows(9000))
    assert answer(book, '"Final"').columns["hours"].sum() == 18_000
    assert answer(book, '"Draft"', sheet="September").columns["hours"].sum() == 14_000


def test_a_header_that_was_renamed_is_asked_for(answer, outline):
    content, named = monthly("Hours,Note,Oopses", "9000,7,3", "8000,7,1"), {"recordables": "Oops"}
    assert outline(content, columns=named).error.remedies[0].words == '"Oopses"'
    assert answer(content, '"Oopses"', columns=named).columns["recordables"].sum() == 4


def test_a_column_that_was_left_out_may_be_gone(outline):
    [forget] = outline(OVERTIME, ignore=["Weather"]).error.remedies
    assert (forget.section, forget.keys) == ("data", {"ignore": None})


def test_forgetting_a_lost_column_of_types_does_not_count_every_row(answer):
    log = "Date,Class\n2025-01-03,Lost time\n2025-01-09,First aid\n2025-02-27,First aid"
    events = {"recordables": {"where": {"Type": ["Lost time"]}}}
    for words in ("None", '"Class"'):
        assert answer(log, words, events=events).columns["recordables"].sum() == 1


def test_the_outline_of_a_table(outline):
    found = outline(monthly("Hours,LTI,MTC,Weather", "9000,1,0,dry", "8000,0,2,wet"))
    assert [(each.header, each.role) for each in found.columns("data")] == [
        ("Month", "month"),
        ("Hours", "hours"),
        ("LTI", "recordables"),
        ("MTC", "recordables"),
        ("Weather", "ignore"),
    ]
    assert found.columns("data")[1].samples == ("9000", "8000")
    assert found.type_header is None


def test_the_outline_of_a_log_that_stops(outline):
    kinds = ["Lost time", "lost time", "Near miss", "First aid", "Grade B"]
    found = outline("Date,Type\n" + "\n".join(f"2025-01-2{n},{k}" for n, k in enumerate(kinds)))
    assert found.table is None
    assert [(each.text, each.rows, each.role) for each in found.labels(found.type_header)] == [
        ("Lost time", 2, "recordables"),
        ("Near miss", 1, "near_misses"),
        ("First aid", 1, "ignore"),
        ("Grade B", 1, None),
    ]
