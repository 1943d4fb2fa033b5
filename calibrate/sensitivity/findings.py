"""Sensitivity indices, as a typed result."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import pandas as pd

from calibrate._core.notices import Notice
from calibrate._core.result import Result
from calibrate.sensitivity import notice

Varied: TypeAlias = Literal["parameters", "levers", "interventions"]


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
    # What the factors of a fit are.
    varied: Varied = "parameters"
    # Of Morris's grid.
    levels: int | None = None
    # Whether the Sobol sample was enough to settle the order.
    settled: bool | None = None
    # The outputs whose indices are undefined because the copula misses the posterior.
    missed: tuple[str, ...] = ()

    @property
    def under(self) -> Literal["prior", "posterior"]:
        return "posterior" if self.on == "fit" else "prior"

    def is_like(self, other: "Design") -> bool:
        """Whether it has the same distribution and factors, as far as it records them."""
        same_kind = (self.under, self.varied) == (other.under, other.varied)
        return same_kind and self.factors in ({}, other.factors)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader of the indices should know of how they came about."""
        missed = (notice("copula_misses", outputs=self.missed),) if self.missed else ()
        if self.settled is None:
            return missed
        if self.settled:
            return (*missed, notice("sobol_order_settled", samples=self.samples))
        return (*missed, notice("sobol_order_unsettled", samples=self.samples))

    @property
    def note(self) -> str:
        """The notices as one text, for a table's cell."""
        return " ".join(each.text for each in self.notices)


@dataclass(frozen=True, eq=False)
class Indices(Result):
    """`sensitivity.csv`: the indices of one method or more, each from one design."""

    stem = "sensitivity"
    designs: dict[str, Design]

    @classmethod
    def of(cls, method: str, rows: Iterable[pd.DataFrame], design: Design) -> "Indices":
        """One method's indices, from the rows of each index."""
        table = pd.concat([each for each in rows if len(each)], ignore_index=True)
        table.insert(0, "method", method)
        return cls(table.assign(under=design.under), {method: design})

    def updated(self, newer: "Indices") -> "Indices":
        """With the newer indices in place of those of the same methods."""
        kept = self.table[~self.table["method"].isin(list(newer.designs))]
        table = pd.concat([kept, newer.table], ignore_index=True)
        return Indices(table, self.designs | newer.designs)


RESULTS = (Indices,)
