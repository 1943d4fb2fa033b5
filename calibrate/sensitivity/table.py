"""Indices as the rows of `sensitivity.csv`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats
from calibrate.inference.problem import ALL_SITES
from calibrate.sensitivity.experiment import Column

_ROUND_OFF = 1e-12


def is_constant(lowest: Floats, highest: Floats, magnitudes: Floats | float) -> Booleans:
    """Whether a column varies by no more than round-off. Its indices are then undefined."""
    size = np.maximum(np.maximum(np.abs(lowest), np.abs(highest)), magnitudes)
    return np.asarray(highest - lowest <= _ROUND_OFF * size)


def rows(
    method: str,
    index: str,
    factors: Sequence[str],
    columns: Sequence[Column],
    value: Floats,
    low: Floats | None = None,
    high: Floats | None = None,
) -> pd.DataFrame:
    """One index's rows, from [factor, column]. Single sites' columns are left out."""
    kept = [number for number, column in enumerate(columns) if column.site in ("", ALL_SITES)]
    figures = {"value": value, "low": low, "high": high}
    return pd.DataFrame(
        {
            "method": method,
            "output": np.repeat([columns[number].output for number in kept], len(factors)),
            "time": np.repeat([columns[number].time for number in kept], len(factors)),
            "factor": np.tile(factors, len(kept)),
            "index": index,
            **{
                name: np.nan if each is None else each[:, kept].T.ravel()
                for name, each in figures.items()
            },
        },
    )


def stacked(parts: Sequence[pd.DataFrame], **about: object) -> pd.DataFrame:
    """One table, with how it was made in `attrs`."""
    table = pd.concat([part for part in parts if len(part)], ignore_index=True)
    table.attrs = dict(about)
    return table
