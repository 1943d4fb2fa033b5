"""Free text from cells is only ever quoted. The people and their troubles are made up."""

from datetime import date

import pytest
from data.known_log import CASES, HOURS, as_csv, rows_of

from calibrate.store.records import StoredData

PRIVATE = ("Zbigniew", "Okonkwo", "Marguerite", "epilep", "pregnan", "diabet")
LOG = [
    ["Incident log, kept by Marguerite Vasse"],
    [],
    ["Date", "Type", "Injured person", "Cause", "Description"],
    [
        date(2025, 1, 3),
        "Lost time",
        "Zbigniew Tarn",
        "Fell off a ladder, epileptic fit",
        "Okonkwo saw",
    ],
    [date(2025, 2, 9), "LTI - Zbigniew Tarn", "Zbigniew Tarn", "Fainted (pregnant)", "Sent home"],
    ["Marguerite took over here"],
    [date(2025, 3, 31), "Medical treatment", "Ada Okonkwo", "Okonkwo's diabetes", "Diabetic"],
    ["Note: Zbigniew has epilepsy"],
]
TABLE = rows_of({"Hours": HOURS, "TRC": CASES, "Comments": ["Okonkwo is diabetic"] * 12})
TABLE[4:4] = [["Marguerite was away, pregnant"]]


def counting(header, *values):
    confirmed = ["case_uncounted: LTI - Zbigniew Tarn", "case_uncounted: Lost time"]
    return {"events": {"recordables": {"where": {header: list(values)}}}, "confirmed": confirmed}


def private_words(text):
    return [word for word in PRIVATE if word.lower() in text.lower()]


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (LOG, {}),
        (LOG, counting("Type", "Lost time")),
        (LOG, counting("Type", "LTI - Zbigniew Tarn", "Fatality")),
        (LOG, counting("Injured person", "Zbigniew Tarn")),
        (LOG, {"where": {"Injured person": ["Zbigniew Tarn", "Marguerite Vasse"]}}),
        (TABLE, {}),
    ],
)
def test_a_table_and_its_notices_hold_none(read, rows, settings):
    table = read(as_csv(rows), **settings)
    stored = StoredData(table=table, survey=None).model_dump_json()
    logged = "".join(map(str, table.notices))
    assert private_words(stored + logged + table.to_frame().to_csv()) == []
    assert rows is TABLE or private_words("".join(each.quoting for each in table.notices))


def test_a_question_quotes_it_apart(question):
    asked = question(as_csv([*LOG[:4], [date(2025, 2, 9), "Okonkwo's diabetes"]]))
    assert asked.quotes == ("Okonkwo's diabetes",)
    assert private_words(f"{asked.placed} {asked.asks} {asked.values}") == []


@pytest.mark.parametrize("header", ["Supervisor", "Injured person", "Lead"])
def test_no_question_quotes_a_column_of_names(stop, header):
    names = ["Zbigniew Tarn", "Ada Okonkwo"]
    rows = [[day, name, 9000, 1] for day in ("2025-01", "2025-02") for name in names]
    assert private_words(str(stop(as_csv([["Month", header, "Hours", "TRC"], *rows])))) == []
