"""Totals are built from their parts, and a column that could be hours or cases is accounted for."""

import numpy as np
import pytest
from data.known_log import (
    CASES,
    DAYS,
    FAT,
    FIRST_AID,
    HOURS,
    LTI,
    MTC,
    OWN,
    OWN_CASES,
    RWC,
    SUB,
    SUB_CASES,
    assert_holds,
    caveats,
    down,
    offered,
)

TRC = {"Recordables": CASES}
CLASSES = {"Fatalities": FAT, "LTI": LTI, "RWC": RWC, "MTC": MTC}
BY_EMPLOYER = {"Own hours": OWN, "Subcontractor hours": SUB}


@pytest.mark.parametrize(
    "columns",
    [
        {"Hours worked - Employees": OWN, "Hours (Contractors)": SUB},
        {"Main contractor man-hours": OWN, "S/C man-hours": SUB},
        {"Direct manhours": OWN, "Indirect manhours": SUB},
        {"Day shift hrs": OWN, "Night shift hrs": SUB},
        {"Regular (hrs)": HOURS - 900, "Overtime (hrs)": [900] * 12},
        {"Staff hours": OWN - 500, "Agency hours": [500] * 12, "Supply chain hours": SUB},
        {"Own day hours": OWN - 70, "Own night hours": [70] * 12, "Sub hours": SUB},
        {"Hours excl. subs": OWN, "Sub hours": SUB},
        {"Hours incl. subcontractors": HOURS, "Subcontractor hours": SUB},
        {"Hours": OWN, "Subcontractor hours": SUB, "Total hours": HOURS},
        {"Acme hours": OWN, "Bolt hours": SUB, "Hours": HOURS},
        {"Staff & contractor hours": HOURS},
        {"Planned hours": [40000] * 12, "Actual hours": HOURS, "Hours variance": HOURS - 40000},
        {"Hours": HOURS, "Hours to date": HOURS.cumsum(), "Hours last year": SUB},
        {"Hours": HOURS, "Safe man-hours": HOURS.cumsum(), "Training hours": OWN // 9},
        {"Hours": HOURS, "Of which overtime hours": OWN // 4, "Lost time (hrs)": DAYS * 8},
        {"1. Total hours worked by all employees last year": HOURS},
    ],
    ids=" | ".join,
)
def test_hours(read, columns):
    table = read(down(columns | TRC))
    assert_holds(table)
    assert not caveats(table)


@pytest.mark.parametrize(
    "columns",
    [
        {"Fatal": FAT, "Time-loss": LTI, "Modified work": RWC, "Medical aid (MA)": MTC},
        {
            "Deaths": FAT,
            "LTI's": LTI,
            "Alternate duties injuries": RWC,
            "MTI": MTC,
            "FAI": FIRST_AID,
        },
        {"FAT": FAT, "LWDC": LTI, "RWDC": RWC, "MTC": MTC, "Lost workdays": DAYS, "HiPo": RWC},
        {"Deaths": FAT, "Days away": LTI, "Job transfer": RWC, "Other recordable": MTC},
        {"Deaths": FAT, "DART cases": LTI + RWC, "Other recordable cases": MTC, "Days away": DAYS},
        CLASSES | {"DART": LTI + RWC, "Total": CASES, "Restricted days": RWC * 9},
        CLASSES | {"First aid": FIRST_AID, "All injuries": CASES + FIRST_AID, "RIDDOR": LTI},
        CLASSES | {"TRC": CASES, "LTI target": [0] * 12, "LTI YTD": LTI.cumsum()},
        {"Total recordables (FAT+LTI+RWC+MTC)": CASES, "Days since last LTI": OWN // 90},
        {"LTI": LTI + FAT, "MTC": MTC + RWC, "Hand injuries": LTI, "Spills": RWC},
        {"Employee recordables": OWN_CASES, "Contractor recordables": SUB_CASES},
        {"Recordables": CASES, "Recordable falls": LTI, "Vehicle incidents": FIRST_AID},
        {"Fatalities": FAT, "LTI incl. nothing": [0] * 12, "LTI": LTI, "MTC": MTC + RWC},
        {"Deaths": FAT, "Own LTI": LTI * 0, "Sub LTI": LTI, "Own MTC": RWC, "Sub MTC": MTC},
        {"Own LTI": LTI, "Own MTC": RWC, "Subcontractor recordables": MTC + FAT},
        {
            "Total number of deaths (G)": FAT,
            "Total number of cases with days away from work (H)": LTI,
            "Total number of cases with job transfer or restriction (I)": RWC,
            "Total number of other recordable cases (J)": MTC,
            "Total number of days away from work (K)": DAYS,
            "Total number of days of job transfer or restriction (L)": RWC * 5,
            "Injuries": CASES,
            "Skin disorders": LTI,
        },
    ],
    ids=lambda columns: " | ".join(columns)[:60],
)
def test_cases(read, columns):
    table = read(down({"Hours": HOURS} | columns))
    assert_holds(table)
    assert not caveats(table) and not table.definitions


@pytest.mark.parametrize(
    ("headers", "definition"),
    [
        ("Fatal|Specified injuries|Over 7-day|Minor injury", "RIDDOR deaths, specified and over-7"),
        ("Fatalities|Major|>3 day|Dangerous occurrences", "RIDDOR deaths, major and over-3"),
        ("Fatal|Lost-time claims|No-lost-time claims|First aid", "lost-time and no-lost-time"),
    ],
)
def test_other_countries_keep_their_own_definitions(read, headers, definition):
    columns = dict(zip(headers.split("|"), (FAT, LTI, RWC + MTC, FIRST_AID), strict=True))
    table = read(down({"Hours": HOURS} | columns))
    assert_holds(table)
    assert table.definitions["recordables"].startswith(definition)


@pytest.mark.parametrize(
    ("columns", "doubtful"),
    [
        ({"Hours": SUB, "Subcontractor hours": OWN} | TRC, "Subcontractor hours"),
        ({"Hours": HOURS - 900, "Overtime hours": [900] * 12} | TRC, "Overtime hours"),
        ({"Worked hours Acme": OWN, "Worked hours Sub": SUB} | TRC, "Worked hours Acme"),
        ({"Hours": OWN, "Bolt Ltd": SUB} | TRC, "Bolt Ltd"),
        ({"Hours": OWN, "": SUB} | TRC, "unnamed column 3"),
        ({"Own hours": OWN, "Sub hours (est)": SUB} | TRC, "Sub hours (est)"),
        ({"Own hours": OWN, "Security contractor hours": SUB} | TRC, "Security contractor hours"),
        ({"Hours (est)": HOURS} | TRC, "Hours (est)"),
        ({"Safe man-hours": HOURS} | TRC, "Safe man-hours"),
        ({"Std.": HOURS} | TRC, "Std."),
        ({"Hours": HOURS, "LTI": LTI + FAT, "Alt. tasks": RWC, "MTC": MTC}, "Alt. tasks"),
        ({"Hours": HOURS, "LTI": LTI + FAT, "MTC": MTC, "NM": FIRST_AID, "RWX": RWC}, "RWX"),
        ({"Hours": HOURS, "FAT": FAT * 0, "PTD": FAT, "LWC": LTI, "RWC": RWC, "MTC": MTC}, "PTD"),
        ({"Hours": HOURS, "LTI": LTI + FAT + RWC, "Medical (no absence)": MTC}, "Medical (no"),
        ({"Hours": HOURS, "LTI": LTI + FAT, "MTC/RWC": MTC + RWC}, "MTC/RWC"),
        ({"Hours": HOURS, "Recordables": OWN_CASES, "Bolt recordables": SUB_CASES}, "Bolt rec"),
        (
            {
                "Hours": HOURS,
                "Recordables": CASES - LTI * (CASES > 1),
                "Sub TRC": LTI * (CASES > 1),
            },
            "Sub TRC",
        ),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_column_that_could_count_stops_the_reading(refusal, follow, columns, doubtful):
    assert doubtful in refusal(down(columns))
    assert_holds(follow(down(columns)))


def test_the_other_remedy_leaves_the_column_out(follow):
    assert_holds(follow(down({"Hours": HOURS, "Overtime hours": [900] * 12} | TRC), 1))
    assert_holds(follow(down({"Hours": HOURS, "Bricks laid": SUB} | TRC), 1))


def test_workers_that_give_the_hours_are_accounted_for_too(follow):
    for other in ("Agency workers", "Contractors"):
        table = follow(down({"Workers": [51] * 12, other: [9] * 12} | TRC))
        assert table.columns["hours"] == pytest.approx(10_000)


def test_a_header_that_is_too_small_to_be_the_total_is_one_groups(read):
    cases = {"Recordables": OWN_CASES, "Subcontractor recordables": SUB_CASES}
    assert_holds(read(down(BY_EMPLOYER | cases)))
    own = read(down(BY_EMPLOYER | cases), columns={"hours": "Own hours"})
    assert_holds(own, OWN, OWN_CASES)


def test_what_the_cases_show_of_their_people_is_not_assumed_of_the_hours(question, read):
    cases = {"Recordables": OWN_CASES, "Subcontractor recordables": SUB_CASES}
    asked = question(down({"Hours": HOURS, "Subcontractor hours": SUB} | cases))
    assert offered(asked) == [{"hours": ["Hours", "Subcontractor hours"]}, {"hours": "Hours"}]
    text = down({"Hours": OWN, "Subcontractor hours": SUB} | cases)
    assert_holds(read(text, columns={"hours": "Hours"}), OWN, OWN_CASES)


@pytest.mark.parametrize(
    "columns",
    [
        BY_EMPLOYER | {"Employee recordables": CASES},
        {"Employee hours": HOURS, "Own TRC": OWN_CASES, "Contractor TRC": SUB_CASES},
        {"Hours": HOURS, "Employee recordables": CASES},
        {"Hours": HOURS, "Recordables": OWN_CASES, "Subcontractor recordables": SUB_CASES},
        {"Manhours": OWN, "SC Manhours": SUB} | CLASSES,
    ],
)
def test_hours_and_cases_must_cover_the_same_people(question, follow, columns):
    assert question(down(columns)).code == "other_people"
    assert_holds(follow(down(columns)))


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"Hours": HOURS, "TRC": CASES - MTC // 2} | CLASSES, ("log.csv, row 4", [1, 2])),
        ({"Hours": HOURS, "TRC": CASES + FIRST_AID} | CLASSES, ("log.csv, row 2", [4, 1])),
        (BY_EMPLOYER | {"Total hours": SUB} | TRC, ("log.csv, row 2", [18_950, 36_500])),
    ],
)
def test_a_total_must_agree_with_its_parts(question, follow, columns, said):
    asked = question(down(columns))
    assert (asked.place, asked.values["differing"]) == said
    assert_holds(follow(down(columns), 1))


def test_a_total_that_holds_more_than_its_parts(read, question, follow):
    text = down({"Own hours": OWN, "Sub hours": SUB - 900, "Total hours": HOURS} | TRC)
    asked = question(text)
    assert (asked.code, asked.values["differing"]) == ("which_total", [36_500, 35_600])
    assert_holds(follow(text))
    assert_holds(
        read(down({"Own hours": OWN, "Sub hours": ["", *SUB[1:]], "Total hours": HOURS} | TRC))
    )
    text = down({"Hours": HOURS} | TRC) + "Total,407700,14\n"
    assert question(text).values == {"given": 14, "added": 13}
    assert_holds(follow(text))


@pytest.mark.parametrize("mark", ["-", "", "–"])
def test_unwritten_zeros_of_a_class_are_zeros(read, mark):
    marked = {name: [count or mark for count in counts] for name, counts in CLASSES.items()}
    for written in (["Fatalities"], ["Fatalities", "LTI"], CLASSES):
        table = read(down({"Hours": HOURS} | CLASSES | {name: marked[name] for name in written}))
        assert_holds(table)
        assert table.breakdown["deaths"].tolist() == [FAT.tolist()]


def test_a_month_with_no_counts_is_not_made_a_safe_one(read):
    columns = {name: [*counts[:11], ""] for name, counts in CLASSES.items()}
    table = read(down({"Hours": HOURS} | columns | {"Fatalities": ["-"] * 12}))
    assert np.isnan(table.columns["recordables"][0, 11]) and np.isnan(
        table.breakdown["deaths"][0, 11]
    )


@pytest.mark.parametrize("total", [{}, TRC])
def test_classes_days_and_cost_are_kept_beside_the_total(read, total):
    outcomes = {
        "Days lost": DAYS,
        "Direct cost": LTI * 900,
        "Indirect cost": [f"${n:,}" for n in LTI * 1100],
    }
    table = read(down({"Hours": HOURS} | total | CLASSES | outcomes))
    assert {name: values[0].tolist() for name, values in table.breakdown.items()} == {
        "deaths": FAT.tolist(),
        "days_away_cases": LTI.tolist(),
        "restricted_cases": RWC.tolist(),
        "other_cases": MTC.tolist(),
        "days_lost": DAYS.tolist(),
        "cost": (LTI * 2000).tolist(),
    }
    assert list(table.to_frame()) == ["date", "hours", "recordables"]
    shown = table.to_frame(breakdown=True)
    assert read(shown.to_csv(index=False)).to_frame(breakdown=True).equals(shown)


@pytest.mark.parametrize(
    "columns",
    [
        {"Hours": HOURS, "Fatality": FAT, "DAFW": LTI, "RWC": RWC, "Other": MTC},
        {"Hours": HOURS, "Col G Deaths": FAT, "H: Days away": LTI, "I: Restricted": RWC, "MT": MTC},
        {"ST hours": OWN, "OT hours": SUB} | TRC,
        {"Hours": HOURS} | CLASSES | {"Fatalities": [count or "N/A" for count in FAT]},
        {"Hours": HOURS} | CLASSES | {"Contract sum": HOURS * 90, "Medical exams": FIRST_AID},
        {"Month no": range(1, 13), "Hours": HOURS} | TRC,
        {"Hours": HOURS, "Hours paid": HOURS + 900, "Quarter": np.arange(12) // 3 + 1} | CLASSES,
    ],
)
def test_short_names_and_bystanders(read, columns):
    table = read(down(columns))
    assert_holds(table)
    assert not table.definitions and not caveats(table)


@pytest.mark.parametrize(
    "columns",
    [
        {"Hours": OWN} | TRC | {"Bolt Ltd": SUB},
        {"Hours": HOURS, "LTI": LTI + FAT, "MTC": MTC, "FAC": FIRST_AID, "Alt. tasks": RWC},
        {"Tote": FAT, "Hours": HOURS, "LTI": LTI, "RWC": RWC, "MTC": MTC},
        {"Hours": HOURS, "Injuries": CASES - RWC, "Illnesses": RWC},
        {"Illnesses": RWC, "Hours": HOURS, "Injuries": CASES - RWC},
    ],
)
def test_a_column_that_would_fit_is_asked_about_wherever_it_stands(question, follow, columns):
    assert question(down(columns)).code == "column_could_count"
    assert_holds(follow(down(columns)))


def test_the_numbers_of_the_rows_are_no_class(read):
    table = read(down({"Line": range(1, 13), "Hours": HOURS, "LTI": 3 * CASES, "MTC": CASES}))
    assert_holds(table, cases=4 * CASES)


@pytest.mark.parametrize(
    "cases",
    [
        {"Deaths": FAT, "Cases w/ days away": LTI, "Cases w/o days away": RWC + MTC},
        {"Accidents with lost time": FAT + LTI, "Accidents without lost time": RWC + MTC},
        {"Deaths": FAT, "DART": LTI + RWC, "Non-DART recordables": MTC},
        {"Fatal injuries": FAT, "Non-fatal injuries": CASES - FAT},
        {"Fatal": FAT, "Non-fatal specified": RWC, "Non-fatal over-7-day": LTI + MTC},
        {"LTI": FAT + LTI, "Restricted (no lost time)": RWC, "Medical (no lost time)": MTC},
        {"FAT": FAT, "LTI": FAT + LTI, "LWDC": LTI, "RWDC": RWC, "MTC": MTC},
    ],
)
def test_a_class_may_be_named_by_what_it_is_not(read, cases):
    assert_holds(read(down({"Hours": HOURS} | cases)))


def test_a_firms_name_stands_for_its_own_people(read):
    columns = [("Hours", OWN), ("TRC", OWN_CASES), ("Hours", SUB), ("TRC", SUB_CASES)]
    assert_holds(read(down(columns, ["", "Acme", "", "Subcontractors"])))


def test_a_heading_of_something_else_sets_its_groups_apart(read):
    values = (OWN, SUB, OWN_CASES, SUB_CASES, FIRST_AID, FIRST_AID[::-1])
    columns = list(zip(["Own", "Sub"] * 3, values, strict=True))
    assert_holds(read(down(columns, ["", "Hours", "", "MTC", "", "First aid"])))


@pytest.mark.parametrize("header", ["Million hours", "Hours worked in millions"])
def test_hours_in_millions_are_no_rate(read, header):
    np.testing.assert_allclose(read(down({header: HOURS / 1e6} | TRC)).columns["hours"][0], HOURS)


def test_lost_time_that_looks_like_days_is_not_added_to_the_cases(read, question):
    for cases in (TRC, CLASSES):
        assert_holds(read(down({"Hours": HOURS, "Lost time": DAYS} | cases)))
    asked = question(down({"Hours": HOURS, "Lost time": DAYS, "MTC": MTC}))
    assert (asked.code, asked.values["headers"]) == ("column_could_count", ["Lost time"])


@pytest.mark.parametrize(
    "columns",
    [
        {"Hours": OWN, "Plant operator hours": SUB} | TRC,
        {"Hours": HOURS, "LTI": LTI, "Recordables (UK)": CASES},
        {"Hours": HOURS, "Deaths": FAT, "Personal injuries": CASES - FAT},
        {"Hours": HOURS, "DAFW": 2 * LTI} | CLASSES,
    ],
)
def test_the_advice_names_every_part_once(follow, columns):
    assert_holds(follow(down(columns)))


def test_the_advice_names_the_people_that_both_cover(follow):
    text = down({"Own hours": OWN, "Contractor hours": SUB, "Own TRC": OWN_CASES})
    assert_holds(follow(text, 1), OWN, OWN_CASES)


def test_the_advice_counts_no_class_twice(question):
    columns = {"Hours": HOURS, "Fatalities": FAT, "LTI (incl. fatalities)": LTI + FAT}
    asked = question(down(columns | {"RWC": RWC, "MTC": MTC}))
    assert offered(asked)[0] == {"recordables": ["LTI (incl. fatalities)", "RWC", "MTC"]}
