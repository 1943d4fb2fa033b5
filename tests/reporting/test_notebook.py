"""`plot` draws a table the same, however it came to be in memory."""

from pathlib import Path

import pandas as pd
import pytest

import calibrate
from calibrate.store.schemas import schema_named
from calibrate.store.table_files import from_csv

STORED = Path(__file__).parents[1] / "stored"
SITE, POOLED = STORED / "format_1", STORED / "format_1_cases/pooled/results"


def drawn(table, **choice):
    return calibrate.plot(table, **choice)._repr_png_()


@pytest.mark.parametrize(
    "path",
    [SITE / "bands.csv", SITE / "sensitivity.csv", SITE / "ranking.csv", POOLED / "league.csv"],
    ids=lambda path: path.stem,
)
def test_a_table_from_pandas_is_drawn_like_one_from_its_folder(path):
    assert drawn(pd.read_csv(path)) == drawn(from_csv(path.read_bytes(), schema_named(path.stem)))


def test_a_filtered_table_is_drawn_like_the_chosen_site():
    table = pd.read_csv(POOLED / "ranking.csv")
    assert drawn(table[table["site"] == "Yard"]) == drawn(table, site="Yard") != drawn(table)


def test_another_table_is_refused():
    with pytest.raises(calibrate.InputError, match="plot takes the table of predict"):
        calibrate.plot(pd.read_csv(SITE / "summary.csv"))
