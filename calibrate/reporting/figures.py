"""Matplotlib's figures: those that a user is handed, a model's own, and a re-analysis's."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from calibrate.reporting.chart import GREY, GRID, INK, TYPE_SIZE, WIDTH, Chart, Panel

_POINTS_AN_INCH = 72
INCHES_WIDE = WIDTH / _POINTS_AN_INCH
_SETTINGS: dict[Any, Any] = {
    "font.size": TYPE_SIZE,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": GRID,
    # A bar is a thick line, which must end at its value.
    "lines.solid_capstyle": "butt",
    "legend.frameon": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    # A user's "$" is a dollar, not mathematics.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "calibrate",
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        # The reader's browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def saved_as_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def panels(heights: Sequence[float], across: int) -> tuple[Figure, list[Axes]]:
    """A new figure, with axes of these heights in points."""
    across = min(across, len(heights))
    down, rows = math.ceil(len(heights) / across), heights[::across]
    inches = (sum(rows) + 50 * down + 20) / _POINTS_AN_INCH
    figure = Figure(figsize=(INCHES_WIDE, inches), layout="constrained")
    grid = figure.add_gridspec(down, across, height_ratios=rows)
    return figure, [figure.add_subplot(grid[number]) for number in range(len(heights))]


def to_figure(chart: Chart, given: Sequence[Axes] = ()) -> Figure:
    """On a new figure, or as many of its panels as there are `given` axes."""
    shown = chart.panels[: len(given) or None]
    with styled():
        if given:
            figure, every = cast(Figure, given[0].get_figure()), given
        else:
            figure, every = panels([each.height for each in shown], chart.across)
        for panel, axes in zip(shown, every, strict=False):
            _draw(panel, axes, panel.title or chart.title)
        handles, labels = every[0].get_legend_handles_labels()
        if labels and given:
            every[0].legend(fontsize=8)
        elif labels:
            across = max(1, 110 // (8 + max(map(len, labels))))
            figure.legend(handles, labels, loc="outside upper right", ncols=across, fontsize=8.5)
    return figure


def _draw(panel: Panel, axes: Axes, title: str) -> None:
    x_ends, y_ends = panel.ends
    epoch = date2num(np.datetime64("1970-01-01")) if panel.x.dates else 0.0
    for mark in panel.marks:
        x, y = mark.points
        x = np.clip(x, *x_ends) + epoch
        y = np.clip(y, min(y_ends), max(y_ends))
        look: dict[str, Any] = {"color": mark.colour, "alpha": mark.opacity, "label": mark.label}
        if mark.shape == "area":
            axes.fill_between(x, y[0], y[1], lw=0, **look)
        else:
            axes.plot(x, y[0], mark.shape, lw=mark.size, ms=mark.size, **look)
    if panel.y.log_above:
        axes.set_yscale("symlog", linthresh=panel.y.log_above)
        axes.yaxis.set_major_formatter("{x:g}")
    for axis, own in ((panel.x, axes.xaxis), (panel.y, axes.yaxis)):
        own.set_label_text(axis.label)
        own.grid(axis.grid)
        if axis.ticks:
            own.set_ticks(list(axis.ticks), list(axis.ticks.values()))
            for place, label in zip(axis.ticks, own.get_ticklabels(), strict=True):
                label.set_fontweight("bold" if place in axis.headings else "normal")
        elif axis.dates:
            own.axis_date()
            own.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
            own.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
        elif axis.whole and not axis.log_above:
            own.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlim=np.add(x_ends, epoch), ylim=y_ends, title=title)
    if panel.notes:
        axes.secondary_yaxis("right").set_yticks(range(len(panel.notes)), panel.notes)
