"""Files that differ from a clean one only in form give the same table."""

import subprocess
import sys
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from calibrate.models.climate.columns import LAYOUT as CLIMATE
from calibrate.models.supervision.columns import LAYOUT as SUPERVISION
from data.known_log import assert_noted, caveats

from calibrate.model.layout import Column, Layout

HOURS, CASES = [12500.0, 9800.0, 14250.0], [1.0, 0.0, 2.0]
MONTHS = ["2024-11-01", "2024-12-01", "2025-01-01"]
OWN = Layout((Column("y", "value", "y"), Column("total", "count", "n")), ("t", "time"), True)


def log(header="date,hours,recordables", dates=MONTHS, hours=("12500", "9800", "14250"), sep=","):
    rows = [sep.join(row) for row in zip(dates, hours, "102", strict=True)]
    return "\n".join([header.replace(",", sep), *rows]) + "\n"


def assert_clean(table):
    assert table.axis.labels() == MONTHS
    assert table.columns["hours"].tolist() == [HOURS]
    assert table.columns["recordables"].tolist() == [CASES]
    assert not caveats(table) and not table.definitions


@pytest.mark.parametrize(
    "dates",
    [
        "Nov-24|Dec-24|Jan-25",
        "November 2024|DECEMBER 2024|Jan. 2025",
        "Nov '24|Dec '24|Jan '25",
        "Nov24|Dec24|Jan25",
        "2024-Nov|2024 Dez|2025 janv.",
        "2024-11|2024-12|2025-1",
        "11/2024|12/2024|1/2025",
        "11.2024|12.2024|01.2025",
        "202411|202412|202501",
        "20241101|20241201|20250101",
        "2024M11|2024M12|2025M01",
        "2024年11月|2024年12月|2025年1月",
        "30/11/2024|31/12/2024|31/01/2025",
        "11/30/24|12/31/24|1/31/25",
        "01/11/2024|01/12/2024|01/01/2025",
        "11/1/2024 0:00|12/1/2024 0:00|1/1/2025 12:00:00 AM",
        "1-Nov-24|1-Dec-24|1-Jan-25",
        '"Friday, November 1, 2024"|1st of December 2024|Jan 2025',
        "2024-11-01T00:00:00+01:00|2024-12-01T00:00:00Z|2025-01-01 00:00:00.000",
        "1 Nov 2024 - 30 Nov 2024|1 Dec 2024 - 31 Dec 2024|1 Jan 2025 to 31 Jan 2025",
        "2024-11-28|2024-12-20|2025-01-30",
        "45597|45627|45658.0",
    ],
)
def test_dates(read, dates):
    assert_clean(read(log(dates=dates.split("|"))))


@pytest.mark.parametrize(
    ("separator", "hours"),
    [
        (",", ['"12,500"', '"9,800"', '"14,250"']),
        (",", ['"12,500.00"', "9800", "1.425E4"]),
        (",", ["12 500", "9'800", "14250 h"]),
        (",", ["12500*", "9800¹", "１４２５０"]),  # noqa: RUF001
        (",", ["12500:00", "9800:00:00", "14250:00"]),
        (";", ["12.500", "9.800", "14.250"]),
        (";", ["12.500,0", "9800,0", "14\xa0250,0"]),
        (";", ["12,500", "9,800", "14,250"]),
        ("\t", ["12,500", "9,800", "14,250"]),
        ("|", ["12500", "9800", "14250"]),
    ],
)
def test_numbers(read, separator, hours):
    assert_clean(read(log(hours=hours, sep=separator)))


@pytest.mark.parametrize(
    "header",
    [
        "Month,Man-hours,TRC",
        "PERIOD,Total Manhours,No. of Recordables",
        "Reporting month,Hours worked (h),Total Recordable Cases (TRC)",
        "Month/Year,ManHrs,Recordable Injuries*",
        ",Labor hours,# OSHA recordables",
        "Date (yyyy-mm-dd),Hours this month,recordable_count",
        "Report date,Exposure Hours,Recordable cases (no.)",
    ],
)
def test_headers(read, header):
    assert_clean(read(log(header)))


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings(read, encoding):
    rows = log().splitlines()
    text = "\r\n".join([rows[0] + ",site", *(row + ",Süd – Ost" for row in rows[1:])])
    table = read(text.encode(encoding))
    assert_clean(table)
    assert table.sites == ("Süd – Ost",)


def test_a_stray_null_is_dropped(read):
    assert_clean(read(log().replace("9800", "9800\0"), encoding="utf-8"))


def test_the_encoding_is_told_and_can_be_named(read):
    content = "site,date,hours,trc\nСевер,2024-01,9000,1\n".encode("cp1251")  # noqa: RUF001
    assert_noted(read(content), "encoding_found", encoding="cp1252")
    assert "encoding_found" not in [each.code for each in read(log()).notices]
    assert read(content, encoding="cp1251").sites == ("Север",)


@pytest.mark.parametrize(
    "text",
    [
        "Site safety log\nProject:,Harbour\nYear,2024\n\n" + log(),
        "Hours\n" + log(),
        "sep=;\n" + log(sep=";"),
        "Month,Hours,,TRC\r\r\n,Own,Subcontractor,\r\r\n"
        "2024-11,12000,500,1\r\r\n2024-12,9000,800,0\r\r\n2025-01,14000,250,2\r\r\n",
        log() + "\nTotal,36550,3\nAverage,12183.3,1\n",
        log() + ",36550,3\n",
        log() + "\n* Hours include visitors, about 1,200\nSource: payroll, HR\nJ. Doe\n",
        log().replace("2025-01", "2024 total,22300,1\ndate,hours,recordables\n2025-01"),
        log().replace("2025-01", "2025\n2025-01"),
        log() + "2025-02-01,0,0\n2025-03-01,,0\n2025-04-01,,\n",
        "Year,Month,Hours,TRC\n2025,1,14250,2\n2024,11,12500,1\n2024,12,9800,0\n",
        "Year,Month,Hours,TRC\n2024,Nov,12500,1\n,Dec,9800,0\n2025,Jan,14250,2\n,Total,36550,3\n",
        "Year,,Hours,TRC\n2024,Nov,12500,1\n2024,Dec,9800,0\n2025,Jan,14250,2\n",
        "Measure,Nov-24,Dec-24,Jan-25,Total\nHours,12500,9800,14250,36550\nTRC,1,0,2,3\n",
        log("date,Hours (000s),recordables", hours=["12.5", "9.8", "14.25"]),
        "date,Hours,TRC,Hours (YTD)\n2024-11,12500,1,1\n2024-12,9800,0,2\n2025-01,14250,2,3\n",
        ",This month,,Year to date,\nMonth,Hours,TRC,Hours,TRC\n"
        "2024-11,12500,1,12500,1\n2024-12,9800,0,22300,1\n2025-01,14250,2,14250,2\n",
        "Month,Hours,,TRC\n,Own,Subcontractor,\n"
        "2024-11,12000,500,1\n2024-12,9000,800,0\n2025-01,14000,250,2\n",
        "date,hours,trc,remarks\n2024-11,12500,1,cut, hand\n2024-12,9800,0\n2025-01,14250,2,\n",
        ",,,YTD\nMonth,Hours,TRC,TRIR\n2024-11,12500,1,9\n2024-12,9800,0,8\n2025-01,14250,2,7\n",
        "Month,Hours,TRC,LTIFR,DART rate,Staff,Operatives\n"
        "2024-11,12500,1,9,8,7,60\n2024-12,9800,0,0,0,7,50\n2025-01,14250,2,0,0,7,70\n",
    ],
)
def test_layouts(read, text):
    assert_clean(read(text))


def test_months_without_a_year_run_on_from_the_one_given(read, question):
    text = log(dates=["Nov", "Dec", "Jan"])
    assert question(text).place == 'log.csv, row 2, "date"'
    assert_clean(read(text, year=2024))
    titled = read("Safety statistics 2024\n" + text)
    assert titled.axis.labels() == MONTHS
    for title in ("Safety 2024/25", "FY 2025"):
        assert read(f"{title}\n{text}").axis.labels() == MONTHS
    for title in ("Printed 03/02/2025", "# Exported in 2025", "Safety 2023 to 2025"):
        assert question(f"{title}\n{text}").code == "which_year"


@pytest.mark.parametrize(
    ("dates", "period", "first"),
    [
        ("2024-Q1|Q2 2024|3Q24", "quarter", date(2024, 1, 1)),
        ("2024-03-31|2024-06-30|2024-09-30", "quarter", date(2024, 1, 1)),
        ("Mar 2024|Jun 2024|Sep 2024", "quarter", date(2024, 1, 1)),
        ("2024-W01|2024-W02|Week 3 2024", "week", date(2024, 1, 1)),
        ("2024-01-05|2024-01-12|2024-01-26", "week", date(2024, 1, 5)),
        ("w/e 7 Jan 2024|w/e 14 Jan 2024|w/e 21 Jan 2024", "week", date(2024, 1, 1)),
        ("2024-01-05|2024-01-06|2024-01-08", "day", date(2024, 1, 5)),
        ("2021|2022.0|FY2024", "year", date(2021, 1, 1)),
        ("2010/11|2011/12|2012/13", "year", date(2010, 1, 1)),
        ("2022-03-31|2023-03-31|2024-03-31", "year", date(2021, 4, 1)),
        ("2022-12-31|2023-12-31|2024-12-31", "year", date(2022, 1, 1)),
    ],
)
def test_periods(read, dates, period, first):
    table = read(log(dates=dates.split("|")))
    assert (table.axis.period, table.axis.first) == (period, first)
    assert table.to_frame()["hours"].tolist() == HOURS


def test_days_are_added_into_the_period_asked_for(read):
    days = pd.date_range("2024-01-01", "2024-02-29")
    table = read(pd.DataFrame({"date": days, "hours": 100, "trc": days.day == 9}), period="month")
    assert table.columns["hours"].tolist() == [[3100, 2900]]
    assert table.columns["recordables"].tolist() == [[1, 1]]


def test_workbooks(read, refusal, workbook):
    rows = [
        ["Month", "Hours", "TRC"],
        [datetime(2024, 11, 1), 12500, 1],
        [date(2024, 12, 1), "9,800", 0],
        [45658, timedelta(hours=14250), 2],
    ]
    assert_clean(read(workbook(Notes=[["Hours", "as paid"]], Empty=[], Log=[[], *rows])))
    two = workbook(Old=rows[:2], New=rows)
    assert 'sheet = "Old"' in refusal(two)
    assert_clean(read(two, sheet="new"))
    assert_clean(read(two, sheet=2))
    assert 'sheet = "New"' in refusal(two, sheet="Neww")


@pytest.mark.parametrize(
    "index",
    [pd.to_datetime(MONTHS), pd.PeriodIndex(MONTHS, freq="M"), pd.Index(MONTHS, name="date")],
)
def test_dataframes(read, index):
    cases = pd.array([1, 0, 2], dtype="Int64")
    frame = pd.DataFrame({"hours": HOURS, "recordables": cases, "near_misses": pd.NA}, index=index)
    before = frame.copy()
    assert_clean(read(frame))
    pd.testing.assert_frame_equal(frame, before)


def test_notes_account_for_every_column(read):
    table = read("date,Man-hours,LTI,MTC,Observations\n2024-01,9000,0,1,40\n")
    assert_noted(table, "column_role", role="date", headers=["date"])
    assert_noted(table, "column_used", column="hours", headers=["Man-hours"])
    assert_noted(table, "column_used", column="recordables", headers=["LTI", "MTC"])
    assert_noted(table, "columns_ignored", headers=["Observations"])


def test_sites_share_a_grid_and_their_spellings_are_merged(read):
    table = read(
        "Project,Month,Hours,TRC\nSite 10,2024-02,900,1\nsite 10 ,2024-03,800,0\n"
        "Site 10,2024-04,700,0\nTotal Refinery,2024-01,600,0\nSite 2,2024-01,500,\n"
        "All sites,2024-01,1100,0\nSite 10 total,,2400,1\n"
    )
    assert table.sites == ("Site 2", "Site 10", "Total Refinery")
    nan = np.nan
    expected = [[500, nan, nan, nan], [nan, 900, 800, 700], [600, nan, nan, nan]]
    np.testing.assert_array_equal(table.columns["hours"], expected)


def test_merged_site_cells_are_carried_down(read):
    table = read("Site,Month,Hours,TRC\nA,2024-01,900,1\n,2024-02,800,0\nB,2024-01,700,0\n")
    assert table.to_frame()["site"].tolist() == ["A", "A", "B"]


def test_sites_is_a_count_and_not_a_site(read):
    table = read("date,Sites,Sites inspected\n2024-01,40,4\n2024-02,41,7\n", SUPERVISION)
    assert table.sites == ("",) and table.columns["sites"].tolist() == [[40, 41]]


def test_climate_takes_numbered_months_or_dates(read):
    table = read("Month,Near misses,spe14_observed\n2,1.5,0.2\n0,1.25,0.1\n", CLIMATE)
    assert table.axis.positions == (0, 2) and table.columns["spf4"].tolist() == [[1.25, 1.5]]
    for text in ("month,spf4\nJan-24,1\nFeb-24,2\n", "month,spf4\n45292,1\n45323,2\n"):
        assert read(text, CLIMATE).axis.first == date(2024, 1, 1)


def test_a_users_own_columns(read):
    table = read("t (s),y (mm),total,y_sd\n0.5,-1.5,3,9\n0,2e-3,4,9\n", OWN)
    assert table.axis.positions == (0, 0.5)
    assert table.to_frame().drop(columns="time").values.tolist() == [[0.002, 4], [-1.5, 3]]
    untimed = read("y\n1.5\nn/a\n-2\n", OWN)
    assert untimed.axis.positions == (0, 2) and untimed.columns["y"].tolist() == [[1.5, -2]]
    assert read("week,y\n1,5\n2,6\n", OWN).axis.positions == (1, 2)
    assert read("year,y\n2001,5\n2002,6\n", OWN).axis.calendar_years


def test_reading_loads_no_sampler():
    code = (
        "import sys, calibrate.data.read, calibrate.data.survey;"
        "import calibrate.models.contagion.columns;"
        "print(sorted({'jax', 'pymc', 'matplotlib', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
