"""Kinds of slip, each of which is asked about and has its right answer on offer."""

import numpy as np
import pandas as pd
import pytest
from data.known_log import CASES, HOURS, MONTHS, OWN, SUB, as_csv, assert_holds, down, rows_of
from data.test_layouts import NORTH, SOUTH


def scaled(values, periods, factor):
    values = values.astype(float)
    values[periods] *= factor
    return values


@pytest.mark.parametrize(
    ("periods", "factor"),
    [
        ([0], 0.1),
        ([11], 10),
        ([4, 5], 10),
        ([9, 10, 11], 1e-3),
        (range(6), 1e-3),
        (range(12), 1e-3),
    ],
)
def test_hours_out_of_scale(follow, periods, factor):
    table = follow(
        pd.DataFrame({"Month": MONTHS, "Hours": scaled(HOURS, periods, factor), "TRC": CASES})
    )
    np.testing.assert_allclose(table.columns["hours"][0], HOURS)


def test_one_part_of_the_hours_may_slip(follow):
    assert_holds(follow(down({"Own hours": OWN, "Sub hours": scaled(SUB, [5], 0.1), "TRC": CASES})))


@pytest.mark.parametrize("mark", ["", "n/a"])
def test_zeros_that_are_never_written(follow, mark):
    assert_holds(follow(down({"Hours": HOURS, "TRC": [n or mark for n in CASES]})))
    rates = [round(2e5 * n / hours, 2) or mark for n, hours in zip(CASES, HOURS, strict=True)]
    assert_holds(follow(down({"Hours": HOURS, "TRIR": rates})))


def test_a_word_for_none_and_a_share_in_brackets_are_ordinary(read):
    assert_holds(read(down({"Hours": HOURS, "TRC": [f"{n} (8%)" if n else "None" for n in CASES]})))


def test_a_total_that_bears_a_date(follow):
    assert_holds(
        follow(down({"Hours": HOURS + 1, "TRC": CASES}) + "2025-12-31,407712,13"), HOURS + 1
    )


@pytest.mark.parametrize("other", ["N. Depot", "Nroth Depot", "Depot North", "North Depot site"])
def test_two_spellings_of_a_site(follow, other):
    sites = ["North Depot"] * 8 + [other] * 4
    assert follow(down({"Site": sites, "Hours": HOURS, "TRC": CASES})).sites == ("North Depot",)


@pytest.mark.parametrize("other", ["South Depot", "North Depot 2", "North Dock"])
def test_a_site_may_follow_another_of_a_like_name(read, other):
    sites = ["North Depot"] * 8 + [other] * 4
    assert read(down({"Site": sites, "Hours": HOURS, "TRC": CASES})).pooled


def test_sheets_that_give_their_totals_in_other_ways(follow, workbook):
    south = {"Own hours": SUB - 900, "Sub hours": [900] * 12, "LTI": SOUTH["TRC"], "MTC": [0] * 12}
    assert_holds(follow(workbook(North=rows_of(NORTH), South=rows_of(south)), '"North" and'))


def test_events_that_were_pasted_twice(follow):
    rows = [[f"A{at}", day, "LTI"] for at, day in enumerate(MONTHS)]
    table = follow(as_csv([["Ref", "Date", "Type"], *rows, rows[3]]))
    assert table.columns["recordables"].tolist() == [[1] * 12]


def test_a_death_in_a_row_that_is_no_case(follow):
    text = "Date,Type,Deaths\n2025-01-03,LTI,0\n2025-01-09,Vehicle accident,1\n2025-01-20,Fire,2"
    assert follow(text, "Yes", "No").breakdown["deaths"].sum() > 0


def test_a_table_is_never_stacked_on_a_log(question, workbook):
    book = workbook(Board=rows_of(NORTH), Log=[["Date", "Type"], [MONTHS[0], "LTI"]])
    assert question(book, sheet=["Board", "Log"]).code == "log_with_totals"


@pytest.mark.parametrize(("answer", "cases"), [("Yes", 4), ("No", 3)])
def test_deaths_beside_the_injured_in_a_row_for_each_event(follow, answer, cases):
    text = "Date,Injuries,Fatalities\n2025-01-07,0,1\n2025-01-07,2,0\n2025-03-01,1,0"
    assert follow(text, "Each row is one event", answer).columns["recordables"].sum() == cases
