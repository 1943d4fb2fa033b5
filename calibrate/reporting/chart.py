"""A chart as a value: panels of marks on two axes.

`svg.py` draws it for every page. `figures.py` hands it to a user as a Matplotlib figure.
Sizes are in points.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibrate._core.arrays import Floats

INK, BLUE, ORANGE, GREEN, GREY = "#1f2933", "#1b6ca8", "#c8551b", "#2a7f62", "#9aa5b1"
GRID = "#e4e7eb"
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
WIDTH, TYPE_SIZE, ROW = 576, 9.5, 21
_LONGEST_LABEL = 52


@dataclass(frozen=True, eq=False)
class Mark:
    """A line, some points, an area or a text. NaN leaves a gap, and infinity is a panel's edge."""

    x: ArrayLike
    y: ArrayLike
    colour: str
    # A line's style or a point's marker in Matplotlib's signs, "area" or "text".
    shape: str = "-"
    # The width of a line or a point.
    size: float = 1.6
    opacity: float = 1.0
    # Its words in the legend, or those of a text.
    label: str = ""
    # An area reaches from `y` up to here.
    top: ArrayLike = ()

    @property
    def points(self) -> tuple[Floats, Floats]:
        """x as [point], and y as [edge, point]. An area has two edges."""
        edges = (self.y, self.top) if self.shape == "area" else (self.y,)
        x, *y = np.broadcast_arrays(*(np.atleast_1d(each) for each in (self.x, *edges)))
        return x.astype(float), np.array(y, float)


def pieces(starts: ArrayLike, ends: ArrayLike) -> Floats:
    """One coordinate of separate segments or boxes, so that one mark draws them all."""
    return np.stack(np.broadcast_arrays(starts, ends, np.nan), axis=-1).astype(float).ravel()


@dataclass(frozen=True)
class Axis:
    label: str = ""
    # It covers the marks and these values, with a margin, unless it has `limits`.
    reach: Sequence[float] = ()
    limits: tuple[float, float] | None = None
    # Words by position, in place of round numbers. Those at `headings` are bold.
    ticks: Mapping[float, str] = field(default_factory=dict)
    headings: Collection[float] = ()
    grid: bool = False
    # Whether its values are days since 1970, and whether only whole numbers have ticks.
    dates: bool = False
    whole: bool = False
    # Where a linear scale gives way to a logarithmic one, if it does.
    log_above: float | None = None

    def ends(self, values: Sequence[Floats]) -> tuple[float, float]:
        if self.limits:
            return self.limits
        every = np.concatenate([self.reach, *values], axis=None)
        every = every[np.isfinite(every)]
        low, high = (every.min(), every.max()) if len(every) else (0.0, 1.0)
        if self.log_above:
            return low - 0.1 * self.log_above, 1.2 * high
        margin = 0.04 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0)
        return low - margin, high + margin


@dataclass(frozen=True, eq=False)
class Panel:
    marks: Sequence[Mark]
    x: Axis
    y: Axis
    # That of the space inside its axes.
    height: float = 170
    title: str = ""
    # Words at the right of each row, and by x what a pointer shows.
    notes: Sequence[str] = ()
    tips: Mapping[float, str] = field(default_factory=dict)

    @property
    def ends(self) -> tuple[tuple[float, float], tuple[float, float]]:
        points = [each.points for each in self.marks]
        return self.x.ends([x for x, _ in points]), self.y.ends([y for _, y in points])


@dataclass(frozen=True, eq=False)
class Chart:
    panels: Sequence[Panel]
    across: int = 1
    title: str = ""


def rows_panel(
    labels: Sequence[str],
    marks: Sequence[Mark],
    x: Axis,
    notes: Sequence[str] = (),
    headings: Collection[float] = (),
) -> Panel:
    """A panel with a row for each label. The first is at the top, where y is 0."""
    ticks: dict[float, str] = dict(enumerate(labels))
    y = Axis(limits=(len(labels) - 0.4, -0.6), ticks=ticks, headings=headings)
    lines = max((1 + each.count("\n") for each in labels), default=1)
    return Panel(marks, x, y, (len(labels) + 0.2) * max(ROW, 13 * lines), notes=notes)


def intervals(rows: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, size: float) -> Mark:
    """A level line in each row."""
    return Mark(pieces(low, high), pieces(rows, rows), colour, size=size)


def upright(x: float, colour: str, shape: str = "-") -> Mark:
    """A thin line from the foot of a panel to its top."""
    return Mark(x, [-np.inf, np.inf], colour, shape, 0.8)


def columns(x: Floats, width: float, low: ArrayLike, high: ArrayLike, colour: str) -> Mark:
    """An upright box at each x."""
    low, high = (np.repeat(np.broadcast_to(each, len(x)), 3) for each in (low, high))
    return Mark(pieces(x - width / 2, x + width / 2), low, colour, "area", top=high)


def positions(times: ArrayLike) -> tuple[Floats, bool]:
    """Dates or the `time` of a table as numbers, and whether those are days since 1970."""
    numbers = pd.to_numeric(pd.Series(times, dtype=object), errors="coerce")
    if numbers.notna().all():
        return numbers.to_numpy(float), False
    return np.asarray(times, "datetime64[D]").astype(float), True


def time_axis(times: ArrayLike, label: str = "") -> tuple[Axis, float]:
    """An axis with room for these periods, and the length of one."""
    values, dates = positions(times)
    values = np.unique(values)
    step = float(np.diff(values).min()) if len(values) > 1 else 30 if dates else 1
    reach = [*(values[:1] - step / 2), *(values[-1:] + step / 2)]
    return Axis(label, reach, dates=dates, whole=bool((values % 1 == 0).all())), step


def shortened(label: str) -> str:
    label = "".join(each if each.isprintable() else " " for each in label)
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
