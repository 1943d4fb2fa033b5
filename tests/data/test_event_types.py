"""A log with a date and a type is read with no settings."""

from datetime import date

import numpy as np
import pytest
from data.known_log import (
    CASES,
    FAT,
    HOURS,
    LTI,
    MONTHS,
    MTC,
    OWN,
    RWC,
    SUB,
    as_csv,
    assert_holds,
    caveats,
    rows_of,
)

# Each event's day, and its class from 0 to 3. 4 is first aid and 5 a near miss.
EVENTS = [
    (month.replace(day=13 + kind + each), kind)
    for kind, counts in enumerate((FAT, LTI, RWC, MTC, LTI, RWC))
    for month, count in zip(MONTHS, counts, strict=True)
    for each in range(count)
]
WORKED = rows_of({"Own hours": OWN, "Subcontractor hours": SUB})


def log(header, *labels):
    return [
        ["Date", *header.split("|")],
        *([day, *labels[kind].split("|")] for day, kind in EVENTS),
    ]


PLAIN = log(
    "Type",
    "Fatality",
    "Lost time",
    "Restricted work",
    "Medical treatment",
    "First aid",
    "Near miss",
)


@pytest.mark.parametrize(
    "rows",
    [
        PLAIN,
        log("Classification", "FAT", "L.T.I.", "MTC/RWC", "mtc ", "FAC", "NM"),
        log(
            "Outcome",
            "Fatal",
            "Days away",
            "Modified work",
            "Medical aid - hand",
            "Report only",
            "Close call",
        ),
        log(
            "Type|Severity",
            "Injury|Fatal",
            "Vehicle|LTI",
            "Injury|RWC",
            "Illness|MTI",
            "Injury|Minor",
            "Near miss|Major",
        ),
        log(
            "Type|Potential severity",
            "Fatality|LTI",
            "LTI|Fatal",
            "RWC|LTI",
            "MTC|LTI",
            "Spill|LTI",
            "Near miss|Fatal",
        ),
        log("Type|Work related?", "Fatal|Y", "LTI|Y", "RWC|Y", "MTC|Y", "LTI|N", "Near miss|Y"),
        log(
            "Death|Days away from work|Job transfer or restriction|Other recordable|Near miss",
            "X||||",
            "|X|||",
            "||X||",
            "|||X|",
            "||||",
            "||||X",
        ),
    ],
    ids=lambda rows: " | ".join(rows[0]),
)
def test_types_and_hours_are_found(read, workbook, rows):
    table = read(workbook(Hours=WORKED, Incidents=rows))
    assert_holds(table)
    assert table.columns["near_misses"].tolist() == [RWC.tolist()]
    assert table.breakdown["days_away_cases"].tolist() == [LTI.tolist()]
    assert not table.definitions and not caveats(table)


def types_taken(table):
    return {
        label: (rows, each.values["role"])
        for each in table.notices
        if each.code == "types_taken_for"
        for label, rows in zip(each.quotes, each.values["rows"], strict=True)
    }


def test_every_type_is_listed_with_what_it_was_taken_for(read):
    taken = types_taken(read(as_csv(PLAIN)))
    assert taken["Medical treatment"] == (6, "other_cases")
    assert taken["First aid"] == (3, "ignore")


def test_a_column_of_yes_and_no_decides(read, workbook):
    rows = log("Type|OSHA recordable?", *["Injury|Yes"] * 4, "Medical treatment|No", "Injury|No")
    assert_holds(read(workbook(Log=rows, Hours=WORKED)))


def test_the_types_give_the_case_definition(read):
    def definition(*labels):
        return read(as_csv(log("Type", *labels, "Minor injury", "Near miss"))).definitions

    assert definition("Fatal", "Specified injury", "Over 7 day", "Over-7-day")[
        "recordables"
    ].startswith("RIDDOR")
    assert definition(*["LTI"] * 4) == {"recordables": "days away cases"}


def test_a_type_that_could_be_a_case_stops_the_reading(question, follow, workbook):
    book = workbook(
        Log=log("Type", "LTI", "LTI", "RWC", "MTC", "Hospital check", "Near miss"), Hours=WORKED
    )
    assert question(book).quotes == ("Hospital check",)
    assert_holds(follow(book, "Not at all"))


def test_an_event_may_hold_several_cases(question, follow, workbook):
    book = workbook(
        Log=log("Type|Injured", "LTI|1", "LTI|2", "RWC|1", "MTC|1", "FAC|1", "NM|0"), Hours=WORKED
    )
    assert question(book).values == {"header": "Injured"}
    assert_holds(follow(book, 0), cases=CASES + LTI)
    assert_holds(follow(book, 1))


def test_days_cost_and_causes_are_those_of_the_cases(read):
    labels = (
        "Fatal|0|9|Fall",
        "LTI|14|5|Fall",
        "RWC||1|Lifting",
        "MTC|0||",
        "FAC||1|Cut",
        "NM||7|Fall",
    )
    table = read(as_csv(log("Type|Days away|Cost|Mechanism of injury", *labels)))
    assert table.breakdown["days_lost"].tolist() == [(14 * LTI).tolist()]
    assert table.breakdown["cost"].tolist() == [(9 * FAT + 5 * LTI + RWC).tolist()]
    assert table.hazards == {"": {"blank": 6, "any fall": 4, "overexertion": 3}}


def test_quiet_months_at_the_ends_count_unless_they_are_still_to_come(read, workbook):
    rows = [row for row in PLAIN if row[0] == "Date" or 1 < row[0].month < 12]
    book = workbook(Log=rows, Hours=WORKED)
    assert_holds(read(book), cases=[0, *CASES[1:11], 0])
    assert_holds(read(book, today=date(2025, 12, 2)), cases=[0, *CASES[1:11], np.nan])


def test_contractors_cases_need_their_hours(question, follow, workbook):
    rows = log(
        "Type|Employer", "LTI|Employee", "LTI|Contractor", *["MTC|Employee"] * 2, *["NM|"] * 2
    )
    book = workbook(Log=rows, Hours=rows_of({"Employee hours": HOURS}))
    assert question(book).values == {"hours": ["employees"], "cases": ["employees", "contractors"]}
    assert_holds(follow(book))


def test_a_list_of_types_that_lacks_a_case_is_asked_about(question, follow):
    text = as_csv(log("Type", "L.T.I.", "LTI", "lti", "MTC", "", "Near miss"))
    events = {"recordables": {"where": {"Type": ["LTI", "MTC"]}}}
    assert question(text, events=events).quotes == ("L.T.I.",)
    assert np.nansum(follow(text, "Yes", events=events).columns["recordables"]) == 13
    taken = types_taken(follow(text, "No", events=events))
    assert (taken["LTI"], taken["(no type)"]) == ((6, "recordables"), (3, "ignore"))


def test_counts_by_period_are_no_log(read, follow):
    table = read("Date,Kind,Recordables\n2023,Fatal,105\n2024,Fatal,157\n")
    assert table.columns["recordables"].tolist() == [[105, 157]]
    by_type = "Month,Type,Count\n2025-01,LTI,2\n2025-01,MTC,0\n2025-02,LTI,0\n2025-02,MTC,1\n"
    assert follow(by_type).columns["recordables"].tolist() == [[2, 1]]


def test_a_site_in_a_busy_log_opens_with_its_first_row(read):
    days = [month.replace(day=day) for month in MONTHS for day in (1, 14, 28)]
    rows = [[day, "Old", "LTI"] for day in days] + [[day, "New", "LTI"] for day in days[27:]]
    table = read(as_csv([["Date", "Site", "Type"], *rows]))
    np.testing.assert_array_equal(table.columns["recordables"], [[np.nan] * 9 + [3] * 3, [3] * 12])


CLASSED = ("Fatal", "LTI", "RWC", "MTC")


@pytest.mark.parametrize("label", ["Vehicle accident with injury", "Hospital visit", "Sick leave"])
def test_a_type_of_another_subject_may_still_be_a_case(question, label):
    rows = log("Type", *CLASSED, label, "Vehicle accident")
    assert question(as_csv(rows)).quotes == (label,)


@pytest.mark.parametrize("status", ["Void", "Member of the public"])
def test_another_column_may_rule_a_case_out(follow, workbook, status):
    rows = log("Type|Status", *(f"{name}|Closed" for name in CLASSED), f"MTC|{status}", "FAC|Open")
    assert_holds(follow(workbook(Log=rows, Hours=WORKED)))


def test_columns_of_types_that_disagree_stop_the_reading(follow, workbook):
    cases = [f"{name}|Doctor" for name in CLASSED]
    rows = log("Type|Treatment", *cases, "First aid|Doctor", "Near miss|")
    assert np.nansum(follow(as_csv(rows), "Not at all").columns["recordables"]) == CASES.sum()


def test_form_300_with_its_ticks_and_days(read, workbook):
    upper = ["", "Classify the case", "", "", "", "Number of days"]
    lower = ["Date of injury", "Death", "Days away from work", "Job transfer or restriction"]
    lower += ["Other recordable cases", "Away from work"]
    rows = [
        [day, *("X" * (kind == each) for each in range(4)), 14 * (kind == 1)]
        for day, kind in EVENTS
        if kind < 4
    ]
    table = read(workbook(Log=[upper, lower, *rows], Hours=WORKED, Lists=[["Type"], ["LTI"]]))
    assert_holds(table)
    assert table.breakdown["days_lost"].sum() == 14 * LTI.sum()


def test_counts_by_event_are_told_how_to_be_added(follow):
    table = follow("Date,Injuries\n2025-01-01,1\n2025-01-01,2\n2025-01-02,0\n2025-03-31,1\n")
    assert table.columns["recordables"].tolist() == [[3, 0, 1]]


def test_no_lost_time_beside_medical_cases_may_be_first_aid(follow, workbook):
    assert_holds(
        follow(workbook(Log=log("Type", *CLASSED, "No lost time", "NM"), Hours=WORKED), "Not")
    )


def test_the_advice_takes_a_column_of_yes_and_no(follow, workbook):
    rows = log("Type|RIDDOR?", *["Accident|Yes"] * 4, "Accident|No", "Near miss|No")
    assert_holds(follow(workbook(Log=rows, Hours=WORKED), "As recordable", "Not at all"))


def test_a_row_of_known_types_is_not_taken_for_the_header(read, workbook):
    names = ("Fatal", "Lost time", "Restricted", "Medical treatment")
    rows = [["Ref", "Foreman", "Occurred", "Incident type", "Injury severity"]]
    rows += [["A1", "-", day, "Injury", names[kind]] for day, kind in EVENTS if kind < 4]
    assert_holds(read(workbook(Log=rows, Hours=WORKED)))


def test_days_lost_may_be_written_among_words(follow):
    text = "Date,Type,Days lost\n2025-01-03,LTI,4 days\n2025-01-09,Fire,about 3"
    assert follow(text, "Yes").breakdown["days_lost"].tolist() == [[7]]
