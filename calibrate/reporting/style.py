"""One look for every figure, and figures as SVG."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, BLUE, ORANGE, GREEN, GREY = "#1f2933", "#1b6ca8", "#c8551b", "#2a7f62", "#9aa5b1"
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
WIDTH = 8.0
_LONGEST_LABEL = 52

_SETTINGS: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e4e7eb",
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


def panels(count: int = 1, height: float = 3.0, across: int = 1) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = -(-count // across)
    figure = Figure(figsize=(WIDTH, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, number + 1) for number in range(count)]


def rows_panel(labels: Sequence[str]) -> tuple[Figure, Axes]:
    """A panel with a row for each label, the first at the top."""
    figure, (axes,) = panels(height=0.9 + 0.27 * len(labels))
    axes.set_yticks(range(len(labels)), [shortened(label) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return figure, axes


def shortened(label: str) -> str:
    label = "".join(each if each.isprintable() else " " for each in label)
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def to_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    if engine := figure.get_layout_engine():
        # Saving would draw it all once more, only to lay it out.
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def address(svg: bytes) -> str:
    """The picture as the `src` of an image, so that a page is one file."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
