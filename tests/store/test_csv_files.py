"""Result tables as CSV: safe in a spreadsheet, and read back by their schemas."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from calibrate._core.words import number
from calibrate.store.schemas import RANKING, Schema, schema_named, schema_of
from calibrate.store.table_files import from_csv, to_csv

STORED = Path(__file__).parents[1] / "stored"
EFFECTS = Schema("effects", "rank", key="", text="site", numbers="effect")


@settings(derandomize=True, deadline=None)
@given(st.text("=+-@' \t,\"\n1aé", min_size=1))
def test_no_text_becomes_a_formula_and_all_reads_back(text):
    content = to_csv(pd.DataFrame({"site": [text], "effect": [-1.5]}))
    cell = pd.read_csv(pd.io.common.StringIO(content), dtype=str, keep_default_na=False)["site"][0]
    assert not cell.lstrip().startswith(("=", "+", "-", "@")) or float(cell) < 0
    assert from_csv(content.encode(), EFFECTS).to_numpy().tolist() == [[text, -1.5]]


def test_a_figure_reads_the_same_from_memory_as_from_its_file():
    for value in (0.1175 - 1e-16, 0.1175 + 1e-16):
        stored = from_csv(to_csv(pd.DataFrame({"site": "", "effect": [value]})).encode(), EFFECTS)[
            "effect"
        ][0]
        assert number(value) == number(stored)


def test_every_stored_table_has_its_schema_and_is_written_again_as_it_was():
    paths = [path for path in STORED.rglob("*.csv") if path.with_name("run.json").exists()]
    # That one is written with the report, and never read.
    paths = [path for path in paths if path.stem != "methods"]
    assert len(paths) > 50
    for path in paths:
        schema = schema_named(path.stem)
        table = from_csv(path.read_bytes(), schema)
        assert schema_of(table) is schema
        assert all(map(schema.type_of, table))
        assert to_csv(table) == path.read_text()


def test_a_column_that_old_folders_lack_is_declared_in_one_line():
    wider = replace(RANKING, text=RANKING.text + " label?")
    old = from_csv((STORED / "format_1/ranking.csv").read_bytes(), wider)
    assert "label" not in old
    assert set(from_csv(to_csv(old.assign(label="007")).encode(), wider)["label"]) == {"007"}
