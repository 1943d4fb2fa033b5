"""Headers in several rows, periods running across, and a table in several parts."""

import numpy as np
import pytest
from data.known_log import (
    CASES,
    DAYS,
    FAT,
    HOURS,
    LTI,
    MONTHS,
    MTC,
    NAMES,
    OWN,
    OWN_CASES,
    RWC,
    SUB,
    SUB_CASES,
    as_csv,
    assert_holds,
    assert_noted,
    caveats,
    down,
    rows_of,
)

PLAN, ONES = [40000] * 12, [1] * 12
NORTH, SOUTH = {"Hours": OWN, "TRC": OWN_CASES}, {"Hours": SUB, "TRC": SUB_CASES}


def stacked(text, *columns):
    """Header rows with bars between their cells, over a row a month."""
    return [line.split("|") for line in text.split("\n")] + rows_of(list(enumerate(columns)))[1:]


STACKED = [
    (
        "Month|Hours||Recordables|\n|Employees|Contractors|Employees|Contractors",
        OWN,
        SUB,
        OWN_CASES,
        SUB_CASES,
    ),
    ("|Employees||Contractors|\nMonth|Hours|TRC|Hours|TRC", OWN, OWN_CASES, SUB, SUB_CASES),
    (
        "|Own||Subs||Total|\nMonth|Hours|TRC|Hours|TRC|Hours|TRC",
        OWN,
        OWN_CASES,
        SUB,
        SUB_CASES,
        HOURS,
        CASES,
    ),
    ("Month|Hours||Recordables|\n|Planned|Actual|Target|Actual", PLAN, HOURS, ONES, CASES),
    ("|Budget||Actual|\nMonth|Hours|TRC|Hours|TRC", PLAN, ONES, HOURS, CASES),
    (
        "Month|Hours||Recordables|\n|YTD|Month|YTD|Month",
        HOURS.cumsum(),
        HOURS,
        CASES.cumsum(),
        CASES,
    ),
    ("Month|Man-hours||TRC\n|Days|Nights|", OWN, SUB, CASES),
    ("Month|Man-hours|||TRC\n|Acme|Bolt|Total|", OWN, SUB, HOURS, CASES),
    ("Month|Hours|LTI||Other recordables\n||Cases|Days|", HOURS, LTI, DAYS, CASES - LTI),
    (
        "||Incidents by severity||||Days lost\nMonth|Hours|Fatal|LTI|RWC|MTC|LTI",
        HOURS,
        FAT,
        LTI,
        RWC,
        MTC,
        DAYS,
    ),
    (
        "||Number of cases||||Number of days|\nMonth|Hours|Death|Days away from work|"
        "Job transfer or restriction|Other recordable cases|Away from work|"
        "On job transfer or restriction",
        HOURS,
        FAT,
        LTI,
        RWC,
        MTC,
        DAYS,
        RWC * 6,
    ),
    (
        "|Exposure|Lagging|Training|Rolling 12 months\nMonth|Hours|TRC|Hours|TRC",
        HOURS,
        CASES,
        OWN // 5,
        CASES + 9,
    ),
    (
        "HSE report||||||\n|Hours||||Recordables|\n|Own||Subcontractors|||\n"
        "Month|Plan|Actual|Plan|Actual|Target|Actual",
        PLAN,
        OWN,
        PLAN,
        SUB,
        ONES,
        CASES,
    ),
    (
        "|North||South||Total|\nMonth|Hours|TRC|Hours|TRC|Hours|TRC",
        OWN,
        OWN_CASES,
        SUB,
        SUB_CASES,
        HOURS,
        CASES,
    ),
    ("Month|Hours||TRC|\n|North|South|North|South", OWN, SUB, OWN_CASES, SUB_CASES),
    ("Month|North hours|North TRC|South hours|South TRC", OWN, OWN_CASES, SUB, SUB_CASES),
]


@pytest.mark.parametrize("layout", STACKED, ids=lambda layout: layout[0][:50])
def test_each_row_of_a_header_adds_its_facets(read, layout):
    table = read(as_csv(stacked(*layout)))
    assert_holds(table)
    assert table.sites == (("North", "South") if "North" in layout[0] else ("",))


def test_a_merged_cell_reaches_no_further_than_it_is_merged(read, workbook):
    rows = stacked("|Target|||\nMonth|Hours|TRC|Man-hours|Recordables", PLAN, ONES, HOURS, CASES)
    assert_holds(read(workbook(lambda book: book["Log"].merge_cells("B1:C1"), Log=rows)))


def test_unknown_parts_under_a_merged_header_are_not_dropped(follow):
    assert_holds(follow(as_csv(stacked("Month|Hours||TRC\n|Acme|Bolt|", OWN, SUB, CASES))))


def test_a_setting_may_name_the_lowest_header(read):
    text = as_csv(stacked("|Own|\nMonth|Std|TRC", HOURS, CASES))
    assert_holds(read(text, columns={"hours": "Std", "recordables": "TRC"}))


def paired(first, second):
    return np.column_stack([first, second]).ravel().tolist()


SPLIT_MONTHS = paired(MONTHS, [""] * 12)
ACROSS = {
    "titled": [
        ["HSE statistics 2025"],
        ["Indicator", *NAMES, "YTD"],
        ["Man-hours", *HOURS, 9],
        ["TRC", *CASES, 9],
    ],
    "year in the corner": [["2025", *NAMES], ["Hours", *HOURS], ["TRC", *CASES]],
    "year above": [["", 2025], ["", *NAMES], ["Hours", *HOURS], ["TRC", *CASES]],
    "numbered, with targets": [
        ["No.", "KPI", "Unit", "Owner", "Target", 2024, *MONTHS, "Total", "Comments"],
        [1, "Hours", "hrs", "Site manager", "", 9, *HOURS, 9, "ok"],
        ["", "Lagging"],
        [2, "Fatalities", "No.", "HSE", "Zero", 0],
        [3, "TRC", "No.", "HSE", "<5", 7, *CASES, 9, ""],
    ],
    "quarters between": [
        ["", *MONTHS[:3], "Q1", *MONTHS[3:], "FY25"],
        ["Hours", *HOURS[:3], 9, *HOURS[3:], 9],
        ["TRC", *CASES[:3], 9, *CASES[3:], 9],
    ],
    "employers in sections": [
        ["", *MONTHS],
        ["Employees"],
        ["Hours", *OWN],
        ["TRC", *OWN_CASES],
        ["Contractors"],
        ["Hours", *SUB],
        ["TRC", *SUB_CASES],
    ],
    "measures in sections": [
        ["", *MONTHS],
        ["Hours worked"],
        ["Employees", *OWN],
        ["Contractors", *SUB],
        ["Total", *HOURS],
        ["Recordables"],
        ["Employees", *OWN_CASES],
        ["Contractors", *SUB_CASES],
        ["Total", *CASES],
    ],
    "plan and actual rows": [
        ["KPI", "", *MONTHS],
        ["Hours", "Plan", *PLAN],
        ["", "Actual", *HOURS],
        ["TRC", "Target", *ONES],
        ["", "Actual", *CASES],
    ],
    "plan and actual columns": [
        ["KPI", *SPLIT_MONTHS],
        ["", *["Plan", "Actual"] * 12],
        ["Hours", *paired(PLAN, HOURS)],
        ["TRC", *paired(ONES, CASES)],
    ],
    "sites in a column": [
        ["Project", "KPI", *MONTHS],
        ["North", "Hours", *OWN],
        ["", "TRC", *OWN_CASES],
        ["South", "Hours", *SUB],
        ["", "TRC", *SUB_CASES],
        ["Total", "Hours", *HOURS],
        ["", "TRC", *CASES],
    ],
    "sites in sections": [
        ["KPI", *MONTHS],
        ["North"],
        ["Hours", *OWN],
        ["TRC", *OWN_CASES],
        ["South"],
        ["Hours", *SUB],
        ["TRC", *SUB_CASES],
    ],
    "sites in corners": [
        ["North", *MONTHS],
        ["Hours", *OWN],
        ["TRC", *OWN_CASES],
        [],
        ["South", *MONTHS],
        ["Hours", *SUB],
        ["TRC", *SUB_CASES],
    ],
    "sites in titles": [
        ["North"],
        ["KPI", *MONTHS],
        ["Hours", *OWN],
        ["TRC", *OWN_CASES],
        [],
        ["South"],
        ["KPI", *MONTHS],
        ["Hours", *SUB],
        ["TRC", *SUB_CASES],
    ],
    "sites under measures": [
        ["Hours", *MONTHS],
        ["North", *OWN],
        ["South", *SUB],
        [],
        ["Recordables", *MONTHS],
        ["North", *OWN_CASES],
        ["South", *SUB_CASES],
    ],
    "sites down": [
        ["Site", *SPLIT_MONTHS],
        ["", *["Hours", "TRC"] * 12],
        ["North", *paired(OWN, OWN_CASES)],
        ["South", *paired(SUB, SUB_CASES)],
    ],
    "halves": [
        ["KPI", *MONTHS[:6]],
        ["Hours", *HOURS[:6]],
        ["TRC", *CASES[:6]],
        [],
        ["KPI", *MONTHS[6:]],
        ["Hours", *HOURS[6:]],
        ["TRC", *CASES[6:]],
    ],
}


@pytest.mark.parametrize("name", ACROSS)
def test_periods_that_run_across(read, name):
    table = read(as_csv(ACROSS[name]))
    assert_holds(table)
    assert table.sites == (("North", "South") if "sites" in name else ("",))


def test_a_mistyped_month_across_is_not_passed_over(refusal):
    for at, column in ((1, "C"), (11, "M")):
        months = [f"{name} 2025" for name in NAMES]
        months[at] = "Fbe 2025"
        assert f"column {column}" in refusal(
            as_csv([["", *months], ["Hours", *HOURS], ["TRC", *CASES]])
        )


YEARS = {
    "side by side": [
        ["", 2024, "", 2025],
        *rows_of([*NORTH.items(), *SOUTH.items()], months=NAMES),
    ],
    "in the headers": rows_of(
        {"Hours 2024": OWN, "TRC 2024": OWN_CASES, "Hours 2025": SUB, "TRC 2025": SUB_CASES},
        months=NAMES,
    ),
    "above the months": [
        ["", 2024, *[""] * 11, 2025],
        ["", *NAMES * 2],
        ["Hours", *OWN, *SUB],
        ["TRC", *OWN_CASES, *SUB_CASES],
    ],
    "in a column": [
        ["Year", "KPI", *NAMES],
        [2024, "Hours", *OWN],
        ["", "TRC", *OWN_CASES],
        [2025, "Hours", *SUB],
        ["", "TRC", *SUB_CASES],
    ],
    "in corners": [
        [2024, *NAMES],
        ["Hours", *OWN],
        ["TRC", *OWN_CASES],
        [2025, *NAMES],
        ["Hours", *SUB],
        ["TRC", *SUB_CASES],
    ],
    "in titles": [
        ["Statistics 2024"],
        ["KPI", *NAMES],
        ["Hours", *OWN],
        ["TRC", *OWN_CASES],
        ["Statistics 2025"],
        ["KPI", *NAMES],
        ["Hours", *SUB],
        ["TRC", *SUB_CASES],
    ],
}


def assert_two_years(table):
    assert_holds(table, [*OWN, *SUB], [*OWN_CASES, *SUB_CASES], MONTHS[0].replace(year=2024))
    assert table.sites == ("",)


@pytest.mark.parametrize("name", YEARS)
def test_a_block_for_each_year(read, name):
    assert_two_years(read(as_csv(YEARS[name])))


def long_form(header, **rows):
    lines = [
        [month, name, *(each[at] for each in columns)]
        for at, month in enumerate(MONTHS)
        for name, columns in rows.items()
    ]
    return as_csv([header.split("|"), *lines])


def test_rows_that_a_label_tells_apart(read, refusal):
    assert_holds(
        read(long_form("Month|Indicator|Value", Hours=[HOURS], TRC=[CASES], Audits=[ONES]))
    )
    assert_holds(
        read(long_form("Month|Version|Hours|TRC", Plan=[PLAN, ONES], Actual=[HOURS, CASES]))
    )
    groups = {
        "Employees": [OWN, OWN_CASES],
        "Contractors": [SUB, SUB_CASES],
        "Total": [HOURS, CASES],
    }
    text = long_form("Month|Who|Hours|TRC", **groups)
    assert_holds(read(text))
    del groups["Total"]
    text = long_form("Month|Who|Hours|TRC", **groups)
    assert 'row 5, "Contractors Hours": "1785O"' in refusal(text.replace("17850", "1785O"))


def test_a_row_that_is_a_forecast_gives_hours_and_no_cases(read):
    table = read(down({"Status": ["Actual"] * 10 + ["Forecast"] * 2, "Hours": HOURS, "TRC": CASES}))
    assert_holds(table, cases=[*CASES[:10], np.nan, np.nan])


def test_a_sheet_for_each_site(read, workbook):
    south = rows_of({"Recordables": SUB_CASES, "Man-hours": SUB}, ["Project report"])
    sheets = {
        "Read me": [["Fill in the hours each month"]],
        "Summary": rows_of({"Hours": HOURS, "TRC": CASES}),
        "New Hospital": [*rows_of(NORTH), ["", int(OWN.sum()), 5]],
        "Site 2": [*south, ["Total", 8, int(SUB.sum())], ["* provisional"]],
    }
    table = read(workbook(**sheets))
    assert_holds(table)
    assert table.sites == ("New Hospital", "Site 2") and not caveats(table)
    assert_noted(table, "sheets_unread", sheets=["Read me", "Summary"])


def test_a_fault_names_its_sheet(refusal, workbook):
    book = workbook(North=rows_of(NORTH), South=rows_of(SOUTH | {"TRC": [0, "x", *[0] * 10]}))
    assert 'log.xlsx, row 3 of "South", "TRC": "x"' in refusal(book)


@pytest.mark.parametrize("titles", [("2024", "2025"), ("Stats 2024", "Stats 2025")])
def test_a_sheet_for_each_year(read, workbook, titles):
    upright = [rows_of(year, months=NAMES) for year in (NORTH, SOUTH)]
    turned = [list(zip(*rows, strict=True)) for rows in upright]
    dated = [rows_of(NORTH, months=[day.replace(year=2024) for day in MONTHS]), rows_of(SOUTH)]
    for sheets in (upright, turned, dated):
        assert_two_years(read(workbook(**dict(zip(titles, sheets, strict=True)))))


def test_a_sheet_for_each_month_or_for_each_site_and_year(read, workbook):
    months = {
        f"{name} 2025": [
            ["Site", "Hours", "TRC"],
            ["A", OWN[at], OWN_CASES[at]],
            ["B", SUB[at], SUB_CASES[at]],
        ]
        for at, name in enumerate(NAMES)
    }
    assert_holds(read(workbook(**months)))
    sheets = {
        f"{site} {year}": rows_of(columns | {"Hours": columns["Hours"] + year}, months=NAMES)
        for site, columns in (("A", NORTH), ("B", SOUTH))
        for year in (2025, 2024)
    }
    table = read(workbook(**sheets))
    assert_holds(table, [*HOURS + 4048, *HOURS + 4050], [*CASES] * 2, MONTHS[0].replace(year=2024))
    assert table.sites == ("A", "B")


def test_sheets_that_may_be_versions_or_totals_are_not_added_up(read, follow, workbook):
    for titles in (("Sheet1", "Sheet2"), ("Log", "Log (2)"), ("Draft", "Final")):
        book = workbook(**dict(zip(titles, map(rows_of, (NORTH, SOUTH)), strict=True)))
        assert_holds(follow(book, 0), OWN, OWN_CASES)
        assert_holds(follow(book, -1))
    book = workbook(
        North=rows_of(NORTH), South=rows_of(SOUTH), Acme=rows_of({"Hours": HOURS, "TRC": CASES})
    )
    table = read(book)
    assert_noted(table, "sheets_unread", sheets=["Acme"])
    assert table.sites == ("North", "South")
    assert_holds(table)


def test_hours_on_a_sheet_of_their_own(read, workbook):
    cases = [["Site", *MONTHS], ["North", *OWN_CASES], ["South", *SUB_CASES]]
    hours = [["Site", *MONTHS], ["North", *OWN], ["South", *SUB], ["Total", *HOURS]]
    table = read(workbook(Recordables=cases, Hours=hours))
    assert_holds(table)
    assert table.sites == ("North", "South")


def test_sites_with_the_same_hours_are_asked_about(question, follow, workbook):
    book = workbook(North=rows_of(NORTH), South=rows_of(NORTH | {"TRC": SUB_CASES}))
    assert question(book).code == "which_sheet"
    assert question(book, sheet=["North", "South"]).code == "sites_share_hours"
    assert_holds(follow(book, sheet=["North", "South"]), OWN)


def test_tables_under_headings_are_those_of_sites(read):
    header, *north = rows_of(NORTH)
    table = read(as_csv([header, ["North"], *north, ["South"], *rows_of(SOUTH)[1:]]))
    assert_holds(table)
    assert table.sites == ("North", "South")


@pytest.mark.parametrize("name", ["All", "Acme Group"])
def test_rows_that_add_up_the_sites_are_left_out(read, follow, name):
    sites = {"North": NORTH, "South": SOUTH, name: {"Hours": HOURS, "TRC": CASES}}
    rows = [[site, *row] for site, columns in sites.items() for row in rows_of(columns)[1:]]
    reading = read if name == "All" else follow
    assert_holds(reading(as_csv([["Site", *rows_of(NORTH)[0]], *rows])))


def test_an_initial_in_a_sites_name_is_no_million(read):
    columns = [("Hours", OWN), ("TRC", OWN_CASES), ("Hours", SUB), ("TRC", SUB_CASES)]
    assert_holds(read(down(columns, ["", "Civil", "", "M&E"])))


def test_a_sheet_whose_headers_are_not_understood_is_asked_about(follow, workbook):
    book = workbook(North=rows_of(NORTH), South=rows_of({"Stunden": SUB, "Unfälle": SUB_CASES}))
    assert_holds(follow(book, "Read it too"))
    assert_holds(follow(book, "Leave it out"), OWN, OWN_CASES)


@pytest.mark.parametrize(
    "header", ["Sub-contractor man-hours", "Agency hours", "Subcontracter hours"]
)
def test_the_headers_of_sheets_may_differ_a_little(read, workbook, header):
    north = {"Own hours": OWN - 700, "Subcontractor hours": [700] * 12, "TRC": OWN_CASES}
    south = {"Staff hours": SUB - 900, header: [900] * 12, "Recordables": SUB_CASES}
    assert_holds(read(workbook(North=rows_of(north), South=rows_of(south))))


def test_a_regions_subtotal_is_no_site(follow):
    sites = {"North": NORTH, "South": SOUTH, "Upland": {"Hours": HOURS, "TRC": CASES}}
    sites["Quay"] = {"Hours": HOURS + 77, "TRC": CASES}
    rows = [[site, *row] for site, columns in sites.items() for row in rows_of(columns)[1:]]
    table = follow(as_csv([["Site", *rows_of(NORTH)[0]], *rows]))
    assert table.sites == ("North", "Quay", "South")


@pytest.mark.parametrize("header", ["Site", "Depot"])
@pytest.mark.parametrize("merged", [True, False])
def test_sites_may_follow_the_indicator(read, header, merged):
    rows = [["KPI", header, *MONTHS]]
    for name in NORTH:
        rows += [[name, "North", *NORTH[name]], [name * (not merged), "South", *SOUTH[name]]]
    table = read(as_csv(rows))
    assert_holds(table)
    assert table.sites == ("North", "South")


def test_hours_may_be_a_table_of_their_own_on_the_sheet(read):
    hours, cases = rows_of({"Hours": HOURS}), rows_of({"TRC": CASES, "Near misses": CASES[::-1]})
    assert_holds(read(as_csv([*hours, [], *cases])))
    assert_holds(read(as_csv([*cases, [], ["Exposure"], *hours])))


def test_a_table_above_the_one_that_is_read_is_asked_about(question):
    asked = question(as_csv([*rows_of(NORTH), [], *rows_of(SOUTH | {"Near misses": MTC})]))
    assert (asked.code, asked.values) == ("upper_table", {"row": "row 2"})


def test_quarters_targets_and_balances_among_the_months_are_left_out(read):
    header, *months = rows_of({"Hours": HOURS, "TRC": CASES})
    rows = [header, ["Brought forward", 900_000, 20]]
    for at in range(0, 12, 3):
        sums = [each[at : at + 3].sum() for each in (HOURS, CASES)]
        rows += [*months[at : at + 3], [f"Q{at // 3 + 1}", *sums]]
    assert_holds(read(as_csv([*rows, ["Full year", HOURS.sum(), 13], ["Target", 400_000, 5]])))


def test_a_job_number_is_no_year(read, workbook):
    book = workbook(**{"Job 1041": rows_of(NORTH), "Job 2023": rows_of(SOUTH)})
    assert read(book).sites == ("Job 1041", "Job 2023")


def test_months_across_may_be_serial_numbers(read):
    serials = [45658 + (month - MONTHS[0]).days for month in MONTHS]
    assert_holds(read(as_csv([["KPI", *serials], ["Hours", *HOURS], ["TRC", *CASES]])))


def test_one_years_hours_under_several_establishments_are_shared_out(follow):
    rows = [["A", 2025, 2_345_678, 3], ["B", 2025, 2_345_678, 1], ["C", 2025, 120_511, 1]]
    table = follow(as_csv([["Establishment", "Year", "Hours", "TRC"], *rows]))
    assert table.columns["hours"].sum() == 2_345_678 + 120_511


def test_hidden_sheets_are_named(read, workbook):
    def hide(book):
        book["South"].sheet_state = "hidden"

    table = read(workbook(hide, North=rows_of(NORTH), South=rows_of(SOUTH)))
    assert_noted(table, "sheets_unread", sheets=["South"])
