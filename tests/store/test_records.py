"""What `data.json` holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from pydantic import TypeAdapter

import calibrate
from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate.model.table import Axis, Table
from calibrate.store.records import StoredData


def test_a_new_field_of_the_table_needs_no_more_code():
    @dataclass(frozen=True, eq=False)
    class Wider(Table):
        rows: Mapping[str, Integers] = field(default_factory=dict)
        shares: Mapping[str, Floats] = field(default_factory=dict)
        flags: Mapping[str, Booleans] = field(default_factory=dict)

    arrays = {"rows": [[2**60 + 1]], "shares": [[0.1, np.nan]], "flags": [True]}
    table = Wider("a.csv", Axis((0.0,)), {}, **{k: {"x": np.array(v)} for k, v in arrays.items()})
    adapter = TypeAdapter(Wider)
    again = adapter.validate_json(adapter.dump_json(table))
    for name, values in arrays.items():
        np.testing.assert_array_equal(getattr(again, name)["x"], np.array(values), strict=True)


def test_the_classes_days_and_cost_are_stored(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(
        "Month,Hours,Fatal,LTI,MTC,Days lost,Cost\n"
        "2025-01,50000,-,1,0,35,48000\n2025-02,52000,1,0,2,0,900000\n2025-03,51000,,,,,\n"
    )
    table = calibrate.Study("contagion", data=path).table
    text = StoredData(table=table, survey=None).model_dump_json()
    stored = StoredData.model_validate_json(text).table.breakdown
    expected = {"deaths": [0, 1], "days_away_cases": [1, 0], "other_cases": [0, 2]}
    expected |= {"days_lost": [35, 0], "cost": [48_000, 900_000]}
    assert list(stored) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(stored[name], [[*values, np.nan]])
