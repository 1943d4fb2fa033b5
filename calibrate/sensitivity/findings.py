"""Sensitivity indices, as a typed result."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from calibrate._core.result import Result


@dataclass(frozen=True)
class Design:
    """How one method's indices were estimated."""

    samples: int
    runs: int
    seed: int
    on: Literal["model", "fit"]
    # The output that the design is about.
    objective: str = ""
    # Each factor's range or distribution.
    factors: dict[str, str] = field(default_factory=dict)
    # Whether the factors of a fit are its levers over their whole ranges.
    whole_ranges: bool = False
    # Of Morris's grid.
    levels: int | None = None
    # Whether the Sobol sample was enough to settle the order.
    settled: bool | None = None
    note: str = ""


@dataclass(frozen=True, eq=False)
class Indices(Result):
    """`sensitivity.csv`: the indices of one method or more."""

    stem = "sensitivity"
    designs: dict[str, Design]

    def updated(self, newer: "Indices") -> "Indices":
        """With the newer indices in place of those of the same methods."""
        kept = self.table[~self.table["method"].isin(list(newer.designs))]
        table = pd.concat([kept, newer.table], ignore_index=True)
        return Indices(table, self.designs | newer.designs)


def indices_of(table: pd.DataFrame) -> Indices:
    about, table.attrs = dict(table.attrs), {}
    return Indices(table, {table["method"].iloc[0]: Design(**about)})


RESULTS = (Indices,)
