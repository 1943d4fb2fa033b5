"""What is ambiguous, impossible or too large is refused, with its place and its remedy."""

import zipfile
from dataclasses import replace

import pandas as pd
import pytest
from calibrate.models.contagion.columns import LAYOUT
from calibrate.models.supervision.columns import LAYOUT as SUPERVISION

from calibrate.settings import limits

HEAD = "date,hours,recordables\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEAD + "03/04/2025,900,1\n05/06/2025,900,0\n", ["row 2", "2025-04-03", "date_order"]),
        (HEAD + "03/04/2025,900,1\n03/05/2025,900,0\n03/06/2025,900,0\n", ["date_order"]),
        (HEAD + "13/04/2025,900,1\n04/14/2025,900,0\n", ["row 3", "row 2", "one way"]),
        (HEAD + "2025-02-30,900,1\n", ['row 2, "date"', "is not a date"]),
        (HEAD + "2025-01,900,1\nFebuary 2025,900,1\n", ['row 3, "date"', "is not a date"]),
        (HEAD + "2025-01,900,1\n,800,0\n2025-03,900,1\n", ['row 3, "date"', "an empty cell"]),
        (HEAD + "24-Jan,900,1\n24-Feb,900,1\n", ['date_order = "ymd"']),
        (HEAD + "Jan 15,900,1\nJan 22,900,1\nJan 29,900,1\nFeb 05,9,0\n", ["row 2", "year"]),
        (HEAD + "2025-01,900,1\n2025-02,900,1\nQ2 2025,2700,2\n", ["row 4", "quarter"]),
        (HEAD + "2025-01,900,1\n2025-02,900,1\nJan 2025,800,0\n", ["row 4", "row 2", "repeats = "]),
        (HEAD + "\n2025-01,-120,0\n", ['row 3, "hours": -120 is negative']),
        (HEAD + "2025-01,900,-1\n", ['row 2, "recordables": -1 is negative']),
        (HEAD + "2025-01,900,1.5\n", ['row 2, "recordables"', "whole number"]),
        (HEAD + "2025-01,9OO,1\n", ['row 2, "hours": "9OO" is not a number']),
        (HEAD + "2025-01,1e999,1\n", ['row 2, "hours"', "too large"]),
        (HEAD + "2025-01,900,0\n2025-02,0,2\n", ['row 3, "recordables"', '"hours" is 0']),
        (HEAD + "2025-01,900,0\n2025-02,,2\n", ['row 3, "recordables"', '"hours" is empty']),
        (HEAD + "2025-01,12.500,1\n2025-02,9.800,0\n", ["12.5 or 12500", "decimal"]),
        ("date;hours;trc\n2025-01;12,500;1\n2025-02;9,800;0\n2025-03;9,80;0\n", ["decimal"]),
        (HEAD + "2025-01,12,500,1\n", ["row 2", "more cells"]),
        (HEAD + '2025-01,900,1\n2025-02,"900,1\n', ["row 3", "never closed"]),
        ("date,Hours,Man-hours,trc\n2025-01,900,800,1\n", ['"Hours" and "Man-hours"', "columns]"]),
        ("date,Hours,Contractor hours,trc\n2025-01,900,80,1\n", ['"Hours" + "Contractor hours"']),
        ("date,hours,Accidents,Injuries\n2025-01,900,1,2\n", ["recordables = "]),
        ("date,hours,hours,trc\n2025-01,900,800,1\n", ['"hours (2)"']),
        ("Date,Month,hours,trc\n2025-02-05,Jan 2025,900,1\n", ['"Date"', '"Month"', "date = "]),
        ("site,date,hours,trc\nA,2025-01,9,0\nA,2025-02,9,0\n,2025-03,9,0\n", ["row 4", "no site"]),
        ("FY,Month,hours,trc\n2024,Apr,900,1\n2024,Jan,900,1\n", ["calendar year"]),
        ("Month,hours,trc\n2025-01-01,9,0\n2025-01-02,9,0\n2025-01-03,9,0\n", ["swapped"]),
        ("hours,trc\n900,1\n", ["holds the dates"]),
        ("when,hours,trc\n7,900,1\n", ['date = "when"']),
        ("date,hours,mishaps\n2025-01,900,1\n", ["recordables = "]),
        (HEAD + "2025-01,0,0\n", ["nothing is left"]),
        (HEAD, ["no rows"]),
        (" \n", ["is empty"]),
        (b"%PDF-1.7\n", ["CSV"]),
        (b"PK\x03\x04 cut short", ["workbook"]),
    ],
)
def test_the_message_names_the_cause(refusal, stop, text, said):
    message = refusal(text)
    assert message.startswith("log.csv")
    assert "[data" not in stop(text).fault
    assert [part for part in said if part not in message] == []


def test_settings_settle_what_was_ambiguous(read):
    dates = HEAD + "03/04/2025,12.500,1\n05/06/2025,9.800,0\n"
    assert read(dates, date_order="dmy", decimal=",").to_frame().values.tolist() == [
        ["2025-04-01", 12500, 1],
        ["2025-06-01", 9800, 0],
    ]
    small = {"decimal": ".", "confirmed": ["hours_in_other_unit: all"]}
    assert read(dates, date_order="mdy", **small).to_frame().values.tolist() == [
        ["2025-03-01", 12.5, 1],
        ["2025-05-01", 9.8, 0],
    ]
    two = "date,Hours,Man-hours,trc\n2025-01,9000,8000,1\n2025-01,900,800,2\n"
    for settings in ({"columns": {"hours": "man hours"}}, {"ignore": ["Hours"]}):
        frame = read(two, repeats="sum", **settings).to_frame()
        assert frame.values.tolist() == [["2025-01-01", 8800, 3]]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"columns": {"hour": "hours"}}, 'did you mean "hours"'),
        ({"columns": {"hours": "huors"}}, 'hours = [\n        "hours",'),
        ({"columns": {"hours": ["hours", "Hours"]}}, "once"),
        ({"columns": {"recordables": "hours", "hours": "hours"}}, "both"),
        ({"where": {"hours": 7}}, 'holds "900"'),
        ({"rate_per": "lots"}, "200000 hours"),
        ({"encoding": "klingon"}, "unknown"),
        ({"sheet": "Log"}, "not a workbook"),
        ({"naics": 23}, "300A"),
        ({"period": "week"}, "cannot be split"),
        ({"from": "2026-01-01"}, "ends before"),
        ({"hours": {}}, "Give their file"),
        ({"hours": {"file": "none.csv"}}, "no such file"),
    ],
)
def test_bad_settings(refusal, settings, said):
    assert said in refusal(HEAD + "2025-01,900,1\n", **settings)


def test_failures_cannot_outnumber_inspections(refusal):
    text = "date,Inspections,Failed\n2025-01,5,5\n2025-02,4,6\n"
    assert 'row 3, "Failed": 6 is more than the 4 under "Inspections"' in refusal(text, SUPERVISION)
    assert "out of" in refusal("date,Failed\n2025-01,5\n", SUPERVISION)
    assert "inspections_failed" in refusal(
        "date,Inspections,Violations\n2025-01,5,9\n", SUPERVISION
    )


def test_limits(refusal, tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    assert "200 MB" in refusal(tmp_path / "big.csv")
    assert "1,000,000 rows" in refusal(HEAD + "1\n" * (limits.ROWS + 100))
    assert "16,384 columns" in refusal("a," * 20_000)
    assert "16,384 columns" in refusal(HEAD + "1\n" * 400 + "a," * 20_000)
    sites = pd.DataFrame({"site": range(2001), "date": "2024-01", "hours": 9, "trc": 0})
    assert "2,001 sites" in refusal(sites)
    sites.loc[0, "date"] = "2010-02"
    assert "site-periods" in refusal(sites[:1000])
    days = HEAD + "1924-01-03,9,0\n2024-01-11,9,0\n2024-01-12,9,0\n2024-01-13,9,0\n"
    assert "1924-01-03 to 2024-01-13" in refusal(days, **{"from": "1924-01-03"})


def test_a_far_cell_is_refused_before_the_sheet_is_loaded(refusal, workbook, tmp_path):
    with (
        zipfile.ZipFile(workbook(Log=[["date", "hours"], ["2024-01", 9]])) as small,
        zipfile.ZipFile(tmp_path / "far.xlsx", "w") as far,
    ):
        for name in small.namelist():
            far.writestr(name, small.read(name).replace(b'r="B2"', b'r="XFD900000"'))
    assert "cells" in refusal(tmp_path / "far.xlsx")


@pytest.mark.parametrize(("cells", "row"), [("8.5 2.3% 4.1", 3), ("8.5% 2.3% 4.1", 4)])
def test_a_percent_sign_in_only_some_cells_is_refused(read, stop, cells, row):
    def log(cells):
        rows = (f"2024-0{month},9000,1,{cell}" for month, cell in enumerate(cells.split(), 1))
        return "\n".join(["date,hours,recordables,Overtime", *rows])

    layout = replace(LAYOUT, indicators=("Overtime",))
    assert f'row {row}, "Overtime"' in str(stop(log(cells), layout))
    shares = read(log("8.5% 0.023 0"), layout).to_frame()["Overtime"]
    assert shares.tolist() == pytest.approx([0.085, 0.023, 0])
