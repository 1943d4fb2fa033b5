"""A plan says all that is needed to read its file, and next month's file is held against it."""

import tomllib
from datetime import date

import numpy as np
import pandas as pd
import pytest
import tomli_w
from calibrate.models.contagion.columns import LAYOUT
from data.known_log import CASES, HOURS, OWN, OWN_CASES, SUB, SUB_CASES, as_csv, down, rows_of
from data.test_event_types import PLAIN
from data.test_layouts import ACROSS, NORTH, SOUTH, STACKED, YEARS, stacked
from data.test_questions import EXPECTED, FILES

from calibrate.cli import invoke
from calibrate.data.apply.source import DataFile
from calibrate.data.apply.table import apply
from calibrate.data.read import read_table
from calibrate.monitoring.history import revisions
from calibrate.settings.data import DataSettings

TODAY = date(2026, 12, 15)
TEXTS = [*map(as_csv, (*ACROSS.values(), *YEARS.values(), PLAIN, *(stacked(*s) for s in STACKED)))]


@pytest.fixture
def proposal(tmp_path):
    def proposal(content, **settings):
        if isinstance(content, str):
            (tmp_path / "log.csv").write_text(content)
            content = tmp_path / "log.csv"
        file = DataFile(content, LAYOUT, tmp_path)
        return content, *read_table(file, DataSettings(**settings), TODAY, {})

    return proposal


@pytest.fixture
def plan(proposal):
    """As it comes back from a study file."""
    return lambda content: tomllib.loads(tomli_w.dumps(proposal(content)[2].lasting))


@pytest.mark.parametrize(
    "content",
    [*TEXTS, *(FILES / each["file"] for each in EXPECTED if not each["question"])],
    ids=lambda content: getattr(content, "name", ""),
)
def test_the_plan_alone_gives_the_table_and_is_its_own_proposal(proposal, tmp_path, content):
    path, table, found = proposal(content)
    afresh = apply(DataFile(path, LAYOUT, tmp_path), found.plan, TODAY, {})
    _, again, same = proposal(path, **tomllib.loads(tomli_w.dumps(found.lasting)))
    for other in (afresh, again):
        pd.testing.assert_frame_equal(
            other.to_frame(breakdown=True), table.to_frame(breakdown=True)
        )
    assert same.plan.model_dump() == found.plan.model_dump()


def test_check_prints_a_plan_that_a_study_can_hold(tmp_path, capsys):
    data = ["--data", str(FILES / "log_with_tick.xlsx")]
    assert invoke(["check", "contagion", *data, "--plan"]) == 0
    (tmp_path / "study.toml").write_text(f'model = "contagion"\n{capsys.readouterr().out}')
    assert invoke(["check", "contagion", *data]) == 0
    direct = capsys.readouterr().out
    assert invoke(["check", str(tmp_path / "study.toml")]) == 0
    assert capsys.readouterr().out == direct


def test_editing_one_type_moves_only_its_rows(read, plan):
    keys = plan(FILES / "log_with_tick.xlsx")
    keys["types"]["Property damage / not Recordable?"] = "near_misses"
    table = read(FILES / "log_with_tick.xlsx", **keys)
    assert [table.columns[name].sum() for name in ("recordables", "near_misses")] == [44, 124 + 19]


def test_the_year_and_the_span_are_found_afresh(read, plan):
    names = [day.strftime("%b") for day in pd.date_range("2025-01", periods=12, freq="MS")]
    keys = plan(down(NORTH, ["Statistics 2024"], months=names))
    assert read(down(NORTH, ["Statistics 2025"], months=names), **keys).axis.first.year == 2025


def test_a_renamed_column_is_asked_about(question, follow, plan):
    keys, text = plan(down(NORTH | {"Weather": ["dry"] * 12})), down({"Std": OWN, "TRC": OWN_CASES})
    assert question(text, **keys).values == {"header": "Hours"}
    assert follow(text, '"Std"', **keys).columns["hours"].sum() == OWN.sum()


@pytest.mark.parametrize("header", ["Agency hours", "Bolt Ltd"])
def test_a_new_column_that_could_count_is_asked_about(follow, plan, header):
    own = {"Own hours": OWN - 900, "Sub hours": [900] * 12, "TRC": CASES}
    table = follow(down(own | {header: SUB}), "Yes", **plan(down(own)))
    np.testing.assert_array_equal(table.columns["hours"][0], HOURS)


def test_a_new_series_is_read_and_alters_no_figure(read, plan):
    table = read(down(NORTH | {"Near misses": CASES[::-1]}), **plan(down(NORTH)))
    assert table.has("near_misses") and revisions(read(down(NORTH)), table).empty


def test_a_lost_or_renamed_site_is_asked_about(read, question, follow, plan):
    def of(**sites):
        rows = [[name, *row] for name, columns in sites.items() for row in rows_of(columns)[1:]]
        return as_csv([["Site", "Month", "Hours", "TRC"], *rows])

    keys = plan(of(North=NORTH, South=SOUTH))
    assert question(of(North=NORTH), **keys).values == {"site": "South"}
    assert follow(of(North=NORTH), "It is gone", **keys).sites == ("North",)
    assert follow(of(North=NORTH, Quay=SOUTH), "It is now", **keys).sites == ("North", "South")
    third = {"Hours": SUB + 311, "TRC": OWN_CASES}
    assert len(read(of(North=NORTH, South=SOUTH, Quay=third), **keys).sites) == 3


def test_a_new_sheet_is_read_and_a_lost_one_is_asked_about(read, question, follow, plan, workbook):
    sheets = {"North": rows_of(NORTH), "South": rows_of(SOUTH)}
    keys = plan(workbook(**sheets))
    third = rows_of({"Hours": SUB + 311, "TRC": SUB_CASES})
    assert len(read(workbook(**sheets, Quay=third), **keys).sites) == 3
    assert question(workbook(**sheets, **{"South (2)": third}), **keys).code == "which_sheet"
    renamed = workbook(North=sheets["North"], Quay=sheets["South"])
    assert follow(renamed, '"Quay"', "It is now", **keys).sites == ("North", "South")


def test_a_new_type_is_classified_or_asked_about(read, question, plan):
    keys = plan(as_csv([row for row in PLAIN if row[1] != "Fatality"]))
    assert read(as_csv(PLAIN), **keys).columns["recordables"].sum() == CASES.sum()
    assert question(as_csv([*PLAIN, [date(2025, 12, 2), "Grade B"]]), **keys).quotes == ("Grade B",)
