"""A typed result: one table, and the facts that are needed to read it."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import pandas as pd


@dataclass(frozen=True, eq=False)
class Result:
    """A folder keeps the table as `stem`.csv, and a subclass's other fields in `run.json`.

    A subclass owns the thresholds by which its table is judged, so that every screen agrees.
    """

    stem: ClassVar[str]
    table: pd.DataFrame

    @property
    def facts(self) -> dict[str, Any]:
        """The fields besides the table."""
        return {each.name: getattr(self, each.name) for each in fields(self)[1:]}

    def to_frame(self) -> pd.DataFrame:
        """The table as a user gets it, with the facts in its `attrs`."""
        frame = self.table.copy()
        frame.attrs = self.facts
        return frame
