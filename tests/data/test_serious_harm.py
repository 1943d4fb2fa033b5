"""Deaths, marks of serious harm, and each case's hazard."""

from datetime import date

import numpy as np
import pytest

import calibrate
from calibrate.model.layout import DEATHS, HAZARDS, POTENTIAL, SERIOUS

QUIET = [
    f"2024-{month:02}-{day},North,Medical treatment" for month in range(1, 7) for day in (13, 27)
]


def log(headers, *rows):
    """Twelve plain cases, and the rows as events of 20 June."""
    blanks = "," * (headers.count(",") + 1)
    own = [f"2024-06-20,North,{row}" for row in rows]
    return "\n".join([f"Date,Site,Type,{headers}", *(each + blanks for each in QUIET), *own])


def months(headers, last, hours="100000", total="3"):
    zeros = ",0" * (headers.count(",") + 1)
    rows = [f"2024-{month:02}-01,{100000 + month},{2 + month % 3}{zeros}" for month in range(1, 9)]
    return "\n".join(
        [f"Month,Hours,Recordables,{headers}", *rows, f"2024-09-01,{hours},{total},{last}"]
    )


def kinds(table):
    return {each.kind: each.count for each in table.serious}


@pytest.mark.parametrize(
    ("header", "row", "kind"),
    [
        ("SIF", "Lost time,Yes", SERIOUS),
        ("SIF", "Lost time,1", SERIOUS),
        ("SIF", "Lost time,No", None),
        ("SIF", "Fatality,Yes", DEATHS),
        ("SIF", "Near miss,Y", POTENTIAL),
        ("SIF", "Lost time,Potential", POTENTIAL),
        ("SIF classification", "Lost time,Actual", SERIOUS),
        ("SIF classification", "Lost time,Non-SIF", None),
        ("Serious?", "Lost time,x", SERIOUS),
        ("Serious injury (Y/N)", "Lost time,Y", SERIOUS),
        ("PSIF", "First aid,TRUE", POTENTIAL),
        ("PSIF", "Duplicate,Yes", None),
        ("SIF-P", "Medical treatment,Yes", POTENTIAL),
        ("SIF potential", "Near miss,High", POTENTIAL),
        ("HiPo", "Near miss,Yes", POTENTIAL),
        ("High potential?", "Near miss,Yes", POTENTIAL),
        ("Severity", "Lost time,Major", SERIOUS),
        ("Severity", "Lost time,Moderate", None),
        ("Severity", "Property damage,Major", None),
        ("Potential severity", "Near miss,Fatality", POTENTIAL),
        ("Major project", "Lost time,Yes", None),
        ("Shift", "Specified injury,Day", SERIOUS),
        ("Shift", "HiPo near miss,Day", POTENTIAL),
    ],
)
def test_a_logs_own_mark(read, header, row, kind):
    assert kinds(read(log(header, row))) == ({kind: 1} if kind else {})


def test_a_potentially_serious_near_miss_is_no_case_but_has_its_hazard(read):
    table = read(log("HiPo,Description", "Near miss,Yes,Trench wall caved in"))
    assert table.columns["recordables"].sum() == len(QUIET)
    assert table.breakdown["hazard_collapse"].sum() == 0
    [event] = table.serious
    assert (event.site, event.start, event.hazard) == ("North", date(2024, 6, 1), "collapse")


@pytest.mark.parametrize(
    ("headers", "cells", "found"),
    [
        ("Fatalities,SIFs", "1,2", {DEATHS: 1, SERIOUS: 1}),
        ("Fatalities,Serious injuries", "1,2", {DEATHS: 1, SERIOUS: 2}),
        ("Specified injuries,HiPo events", "1,4", {SERIOUS: 1, POTENTIAL: 4}),
        ("Days since last SIF,Major inspections", "30,2", {}),
    ],
)
def test_a_tables_counts_of_serious_events(read, headers, cells, found):
    assert kinds(read(months(headers, cells))) == found


@pytest.mark.parametrize(("hours", "total"), [("100000", ""), ("", ""), ("", "1")])
def test_a_death_and_its_figures_outlive_a_blank_total_or_blank_hours(read, hours, total):
    table = read(months("Fatalities,Days lost,Cost", "1,90,5000", hours, total))
    assert kinds(table) == {DEATHS: 1} and np.isnan(table.columns["recordables"][0, 8])
    assert [each[0, 8] for each in table.breakdown.values()] == [1, 90, 5000]


def test_a_death_just_after_the_last_day_read_is_kept(read):
    text = log("Cause", "Fatality,Fell from roof")
    assert kinds(read(text, to="2024-05-31")) == {DEATHS: 1}
    assert kinds(read(text, to="2024-02-29")) == {}


TOLD = log(
    "Cause,What happened",
    "Lost time,Electric shock,Fell from ladder",
    "Lost time,Unsafe act,Fell from ladder",
    "Lost time,Fall,Tripped over a cable and fell",
    "Lost time,,Trench caved in",
    "Lost time,Fall,",
    "Lost time,Unsafe act,Absturz",
)


def test_a_hazard_comes_from_the_cause_and_else_from_the_description(read):
    named = ("electrical", "fall_from_height", "same_level_fall", "collapse", "any fall", "unclear")
    assert read(TOLD).hazards == {"North": {"blank": 12, **dict.fromkeys(named, 1)}}


def test_the_study_places_a_description_and_what_check_prints_reads_back(read, tmp_path):
    (path := tmp_path / "told.csv").write_text(TOLD)
    shown = calibrate.check("contagion", path, hazards={"vehicle": ["absturz"]})
    assert [name for name in shown if "hazard" in name] == [f"hazard_{each}" for each in HAZARDS]
    assert shown["hazard_vehicle"].sum() == 1
    again = read(shown.to_csv(index=False))
    assert again.to_frame(breakdown=True).equals(shown)
    assert again.hazards["North"]["vehicle"] == 1 and again.hazards["North"]["blank"] == 12
