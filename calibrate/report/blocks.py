"""The pieces that a report is made of. Their text is plain; the template escapes it."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd
from matplotlib.figure import Figure

from calibrate._core.words import number
from calibrate.report.style import to_svg


@dataclass(frozen=True)
class Chart:
    kind: ClassVar[str] = "chart"
    name: str
    caption: str
    svg: bytes

    @property
    def address(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


@dataclass(frozen=True)
class Grid:
    kind: ClassVar[str] = "grid"
    headers: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    # With a title, the table is folded away until it is asked for.
    folded: str = ""


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar[str] = "bullets"
    items: Sequence[str]


Block = str | Chart | Grid | Bullets


@dataclass(frozen=True)
class Part:
    title: str
    blocks: Sequence[Block]


def chart(name: str, caption: str, figure: Figure) -> Chart:
    return Chart(name, caption, to_svg(figure))


def grid(table: pd.DataFrame, folded: str = "") -> Grid:
    def cell(value: object) -> str:
        if pd.isna(value):
            return "–"
        return number(value) if isinstance(value, float) else str(value)

    rows = [[cell(value) for value in row] for row in table.itertuples(index=False)]
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]
    return Grid(list(map(str, table.columns)), rows, numeric, folded)
