"""Logs with one row an event, OSHA 300A summaries and BLS flat files. All rows are made up."""

import numpy as np
import pandas as pd
import pytest
from calibrate.models.supervision.columns import LAYOUT as SUPERVISION
from data.known_log import assert_noted, caveats, offered

nan = np.nan
LOG = """Incident Date,Type,Injured,Site
01/15/2024,Recordable,2,North
04/30/2024,near miss,0,South
01/02/2024,Near Miss,0,North
04/03/2024,Recordable,1,North
02/10/2024,First aid,1,South
"""
EVENTS = {
    "recordables": {"where": {"Type": "Recordable"}, "sum": "Injured"},
    "near_misses": {"where": {"Type": ["Near miss"]}},
}
HOURS = "Month,Hours\n" + "".join(f"2024-0{month},{month}0000\n" for month in range(1, 6))


def test_events_are_counted_and_summed_with_zeros_inside_the_span(read):
    table = read(LOG, events=EVENTS, ignore=["Site"])
    assert table.to_frame().to_dict("list") == {
        "date": ["2024-01-01", "2024-02-01", "2024-03-01", "2024-04-01"],
        "recordables": [2, 0, 0, 1],
        "near_misses": [1, 0, 0, 1],
    }
    assert not table.definitions and caveats(table) == ["no_exposure"]
    quarters = read(LOG, events={"recordables": {}}, ignore=["Site"], period="quarter")
    assert quarters.columns["recordables"].tolist() == [[3, 2]]
    assert quarters.definitions == {"recordables": "logged events"}


def test_a_log_covers_the_past_periods_of_its_hours(read, tmp_path):
    (tmp_path / "hours.csv").write_text(HOURS)
    table = read(LOG, events=EVENTS, hours={"file": "hours.csv"})
    assert table.columns["hours"].tolist() == [[1e4, 2e4, 3e4, 4e4, 5e4]]
    assert table.columns["recordables"].tolist() == [[2, 0, 0, 1, 0]]
    shorter = read(LOG, events=EVENTS, hours={"file": "hours.csv"}, to="2024-04-30")
    np.testing.assert_array_equal(shorter.columns["recordables"], [[2, 0, 0, 1, nan]])


@pytest.mark.parametrize(("days", "asked", "may"), [(9, False, 0), (3, True, nan), (1, False, nan)])
def test_a_logs_silence_is_judged_by_its_pace(read, follow, tmp_path, days, asked, may):
    (tmp_path / "hours.csv").write_text(HOURS.replace("0000", "00000"))
    log = pd.DataFrame({"date": pd.date_range("2024-01-01", "2024-04-30")[::days], "Type": "MTC"})
    table = (follow if asked else read)(log, hours={"file": "hours.csv"})
    np.testing.assert_equal(table.columns["recordables"][0, 4], may)


def test_cases_after_the_last_hours_are_asked_about(question, follow, tmp_path):
    (tmp_path / "hours.csv").write_text(HOURS)
    log, hours = "Date,Type\n2024-01-15,LTI\n2024-06-15,MTC\n", {"file": "hours.csv"}
    assert question(log, hours=hours).code == "events_without_hours"
    assert follow(log, hours=hours).columns["recordables"].tolist() == [[1, 0, 0, 0, 0]]


def test_sites_join_hours_from_another_sheet(read, refusal, workbook):
    log = [line.split(",") for line in LOG.splitlines()]
    hours = [["Project", "Month", "Man-hours"]]
    for site, months in (("north", "1234"), ("South", "234"), ("West", "34")):
        hours += [[site, f"2024-0{month}", 9000] for month in months]
    table = read(workbook(Hours=hours, Log=log), events=EVENTS, hours={"sheet": "Hours"})
    expected = [[2, 0, 0, 1], [nan, 0, 0, 0], [nan, nan, 0, 0]]
    np.testing.assert_array_equal(table.columns["recordables"], expected)
    assert not caveats(table)
    del hours[4]
    message = refusal(workbook(Hours=hours, Log=log), events=EVENTS, hours={"sheet": 1})
    assert 'sheet "Log", row 5' in message and 'sheet "Hours" is not given' in message


def test_a_table_of_counts_joins_finer_hours(read, question, tmp_path):
    (tmp_path / "hours.csv").write_text(HOURS)
    table = read("quarter,trc\n2024-Q1,2\n", hours={"file": "hours.csv"})
    assert table.columns["hours"][0, 0] == 60_000
    (tmp_path / "hours.csv").write_text("year,hours\n2024,90000\n")
    assert (
        question("month,trc\n2024-01,2\n", hours={"file": "hours.csv"}).code == "period_too_short"
    )


def test_hours_for_part_of_a_period_are_asked_about(question, follow, tmp_path):
    (tmp_path / "hours.csv").write_text(HOURS)
    text, hours = "quarter,trc\n2024-Q1,2\n2024-Q2,3\n", {"file": "hours.csv"}
    assert question(text, hours=hours).values == {"periods": "2024-04-01"}
    np.testing.assert_array_equal(follow(text, hours=hours).columns["recordables"], [[2, nan]])


def test_a_partial_last_period_is_left_out(read):
    events = {"near_misses": {}}
    busy = pd.DataFrame({"date": pd.date_range("2024-01-01", "2024-03-10")})
    assert read(busy, events=events).columns["near_misses"].tolist() == [[31, 29]]
    assert read(busy, events=events, to="2024-03-31").columns["near_misses"][0, 2] == 10
    assert read(busy[::23], events=events).columns["near_misses"].tolist() == [[2, 1, 1]]


def test_a_row_for_each_inspection(read):
    log = "date,result\n2024-01-01,Pass\n2024-01-20,FAIL\n2024-03-31,Pass\n"
    events = {"inspections": {}, "inspections_failed": {"where": {"result": "fail"}}}
    frame = read(log, SUPERVISION, events=events).to_frame()
    assert frame.values.tolist() == [["2024-01-01", 2, 1], ["2024-03-01", 1, 0]]


def test_faults_in_a_log(read, refusal):
    assert 'count = "Injured"' in refusal(LOG)
    assert 'row 3, "Incident Date"' in refusal(LOG.replace("04/30/2024", "soon"), events=EVENTS)
    assert "date_order" in refusal(
        "date\n01/02/2024\n01/03/2024\n01/04/2024\n", events={"violations": {}}
    )
    slip = {"recordables": {"where": {"Type": "Recordible"}}}
    assert 'did you mean "Recordable"' in refusal(LOG, events=slip)
    none = read(LOG, events={"recordables": {"where": {"Type": "Fatality"}}})
    assert not none.columns["recordables"].any()
    assert_noted(none, "values_in_no_row", absent=1, header="Type")


CAUSES = """Date,Type,Site,Root cause,Kind of accident,Injured
2023-12-30,Recordable,North,Haste,Struck by,1
2024-01-15,Recordable,North,Haste,Fall from height,2
2024-01-16,Near miss,North,Haste,Struck by,0
2024-02-10,Recordable,South,Training,,1
2024-03-20,Recordable,North,Training,Fall from height,1
"""


def test_the_cases_that_are_counted_are_kept_by_cause(read):
    def causes(**settings):
        return read(CAUSES, events=EVENTS, **{"from": "2024-01-01"}, **settings).hazards

    assert causes() == {"North": {"fall_from_height": 3}, "South": {"blank": 1}}
    assert causes(to="2024-01-31") == {"North": {"fall_from_height": 2}}
    assert causes(columns={"site": [], "cause": "Root cause"}) == {"": {"unclear": 4}}
    assert causes(columns={"cause": []}) == {}
    assert_noted(
        read(CAUSES, events=EVENTS), "column_role", role="cause", headers=["Kind of accident"]
    )


OSHA = """id,naics_code,annual_average_employees,total_hours_worked,no_injuries_illnesses,\
total_deaths,total_dafw_cases,total_djtr_cases,total_other_cases,total_injuries,\
establishment_id,year_filing_for,created_timestamp
1,236220,100,200000.0,1,1,2,3,4,9,11,2022,1/2/2023 9:00
2,238210.00,20,41000,2,0,0,0,0,0,12,2022,1/2/2023 9:00
3,332312,50,99000,1,0,5,0,0,5,13,2022,1/2/2023 9:00
4,237310,30,6000000000,1,0,1,0,0,1,14,2022,1/2/2023 9:00
7,236220,110,220000,1,0,1,0,1,2,11,2023,3/2/2024 9:00
5,236220,110,220000,1,0,1,0,0,1,11,2023,1/2/2024 9:00
6,238210,20,,2,0,0,0,0,0,12,2023,1/2/2024 9:00
"""


def test_300a_filings_are_filtered_screened_and_added_up(read, refusal, question):
    table = read(OSHA, naics=23)
    assert table.to_frame().to_dict("list") == {
        "year": ["2022", "2023"],
        "hours": [241_000, 220_000],
        "workers": [120, 110],
        "recordables": [10, 2],
    }
    for fault, rows in (("incomplete", "row 8"), ("hours", "row 5"), ("superseded", "row 7")):
        assert_noted(table, "filings_left_out", fault=fault, rows=rows)
    assert not table.definitions
    assert read(OSHA, naics=["2362", 238], columns={"site": "establishment_id"}).sites == (
        "11",
        "12",
    )
    assert offered(question(OSHA)) == [{"naics": 23}, {"naics": ["23", "33"]}]
    assert "23, 33" in refusal(OSHA, naics=11)


BLS = "series_id        \tyear\tperiod\t       value\tfootnote_codes\r\n" + "".join(
    f"{series}   \t{year}\tA01\t  {value:>6}\t\r\n"
    for series in ("ISUCONGP2CON31100", "ISUCONGP2CON33100", "ISUCONGP2CON61100")
    for year, value in ((2021, "7.5"), (2022, "-"), (2023, "6.5"))
)


def test_bls_series(read, refusal):
    assert "series = " in refusal(BLS)
    table = read(BLS, series="ISUCONGP2CON31100")
    np.testing.assert_array_equal(table.columns["rate"], [[7.5, nan, 6.5]])
    assert table.axis.labels() == ["2021", "2022", "2023"]
    assert table.rate_base.hours == 200_000 and not table.definitions
    assert "days away" in read(BLS, series="ISUCONGP2CON33100").definitions["rate"]
    assert "not known as a series of injury rates" in refusal(BLS, series="ISUCONGP2CON61100")


@pytest.mark.parametrize(
    ("code", "annual", "period"), [("Q0", "Q05", "quarter"), ("M0", "M13", "month")]
)
def test_bls_annual_averages_are_no_periods(read, code, annual, period):
    rows = [
        f"XYZ\t2020\t{name}\t{at}.5\n" for at, name in enumerate([code + "1", code + "2", annual])
    ]
    table = read("series_id\tyear\tperiod\tvalue\n" + "".join(rows), rate_per="200000 hours")
    assert table.axis.period == period and table.columns["rate"].tolist() == [[0.5, 1.5]]


def test_a_groups_hours_count_once_however_many_establishments_file_them(read):
    head = OSHA.splitlines()[0] + ",company_name\n"
    rows = [f"{n},236220,900,1803000,1,0,1,0,0,1,{n},2023,,Group\n" for n in (1, 2, 3)]
    rows += [f"{n},236220,10,20800,1,0,0,0,1,1,{n},2023,,Small\n" for n in (4, 5)]
    table = read(head + "".join(rows))
    assert table.to_frame().values.tolist() == [["2023", 1_803_000 + 41_600, 920, 5, "236220"]]
    assert_noted(table, "filings_share_hours", filings=3)
