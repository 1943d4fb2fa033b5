"""A design file: a column a parameter, and a row a run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, unknown
from calibrate.data.files import read_grids
from calibrate.data.headers import find_sheet, require_rows
from calibrate.data.numbers import read_numbers
from calibrate.model.names import compact
from calibrate.settings.data import Source


def read_design(source: Path | pd.DataFrame, parameters: Sequence[str]) -> dict[str, Floats]:
    """A column called `run` is passed over. Any other that is no parameter is refused."""
    names = {compact(name): name for name in parameters}
    grids = read_grids(source, Source(), "design")
    sheet = find_sheet(grids, lambda each: compact(each) in names)
    columns: dict[str, int] = {}
    for at, header in enumerate(sheet.headers):
        name = header if header in parameters else names.get(compact(header))
        if name in columns:
            raise InputError(f'{sheet.source}: two columns are called "{name}"; keep one')
        if name is not None:
            columns[name] = at
        elif compact(header) not in ("", "run"):
            raise unknown("parameter", header, parameters, sheet.source)
    if not columns:
        raise InputError(f"{sheet.source}: no column is a parameter; use {', '.join(parameters)}")
    require_rows(sheet, list(columns.values()))
    numbers = read_numbers(sheet, dict.fromkeys(columns.values(), "value"), None)
    for at, values in numbers.items():
        sheet.refuse_any(np.isnan(values), at, "is no value; every run needs one")
    return {name: numbers[at] for name, at in columns.items()}
