"""What a model asks of a data file."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["count", "trials", "hours", "workers", "rate", "value"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    meaning: str
    aliases: tuple[str, ...] = ()
    # The column of trials that a count cannot exceed.
    out_of: str | None = None
    # The column of counts that a rate is checked against.
    rate_of: str | None = None


@dataclass(frozen=True)
class Layout:
    columns: tuple[Column, ...]
    # Headers of a plain number that may stand for the dates, in the model's unit of time.
    numeric_time: tuple[str, ...] = ()
    # Whether a file may have no time at all; its rows are then numbered from 0.
    time_optional: bool = False
