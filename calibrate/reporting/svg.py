"""Draws a chart as SVG, for the report, the review and the local page. Text stays text."""

import base64
import math
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

import numpy as np
from markupsafe import Markup

from calibrate._core.arrays import Floats
from calibrate.reporting.chart import GREY, GRID, INK, TYPE_SIZE, WIDTH, Axis, Chart, Mark, Panel

_DASHES = {"-": "none", "--": "6 3", "-.": "7 2 1.5 2", ":": "1.5 2"}
# Outlines about a point, of radius r and diameter d.
_MARKERS = {
    "o": "m-{r} 0a{r} {r} 0 1 0 {d} 0a{r} {r} 0 1 0-{d} 0",
    "s": "m-{r}-{r}h{d}v{d}h-{d}z",
    "D": "m-{r} 0l{r}-{r} {r} {r}-{r} {r}z",
    "^": "m-{r} {r}h{d}l-{r}-{d}z",
    "v": "m-{r}-{r}h{d}l-{r} {d}z",
    "x": "m-{r}-{r}l{d} {d}m0-{d}l-{d} {d}",
}
# Each unit of time with its steps between ticks, and their form.
_CALENDAR = (
    ("D", (1, 2, 7, 14), "{0.day} {0:%b %Y}"),
    ("M", (1, 2, 3, 6), "{0:%b %Y}"),
    ("Y", (1, 2, 5, 10, 20, 50, 100, 1000), "{0:%Y}"),
)
# In ems. The reader's browser sets the type, so these are a little wider than Arial's.
_LETTER_WIDTHS = dict.fromkeys(" !'(),.:;Ifijlrt", 0.36) | dict.fromkeys("%@MWmw…", 1.0)


def to_svg(chart: Chart, width: float = WIDTH, type_size: float = TYPE_SIZE) -> Markup:
    """The picture, which is as high as its panels and words need."""
    canvas = _Canvas(width, type_size)
    top = canvas.legend(chart, canvas.heading(chart.title, 2, 2, width - 4))
    across = min(chart.across, len(chart.panels))
    cell = width / across
    left = min(max(map(canvas.room_for_y, chart.panels)), cell / 2)
    right = 12 + max((canvas.length(n) for each in chart.panels for n in each.notes), default=0)
    inside = cell - left - right
    for first in range(0, len(chart.panels), across):
        row = list(zip(left + cell * np.arange(across), chart.panels[first:], strict=False))
        top = max(canvas.heading(panel.title, x, top, inside) for x, panel in row)
        top = max(canvas.panel(panel, x, top + 4, inside, left) for x, panel in row)
    size = {"viewBox": f"0 0 {width} {top:.0f}", "width": f"{width}pt", "height": f"{top:.0f}pt"}
    canvas.root.attrib |= size
    return Markup(ElementTree.tostring(canvas.root, encoding="unicode"))


def address(svg: str) -> str:
    """The picture as the `src` of an image, so that a page is one file."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


class _Canvas:
    """Coordinates run from the top left. A method that takes `top` returns where it ended."""

    def __init__(self, width: float, type_size: float) -> None:
        self.width, self.em, self.line = width, type_size, 1.2 * type_size
        font = {"font-family": "Helvetica, Arial, sans-serif", "font-size": str(type_size)}
        self.root = ElementTree.Element("svg", font, xmlns="http://www.w3.org/2000/svg", fill=INK)
        self.add("rect", width="100%", height="100%", fill="white")

    def add(self, tag: str, **attributes: object) -> ElementTree.Element:
        written = {
            name.replace("_", "-"): f"{value:.5g}" if isinstance(value, float) else str(value)
            for name, value in attributes.items()
        }
        return ElementTree.SubElement(self.root, tag, written)

    def length(self, text: str) -> float:
        return self.em * max(sum(map(_letter_width, line)) for line in text.split("\n"))

    def wrapped(self, text: str, room: float) -> list[str]:
        lines = []
        for line in filter(None, text.split("\n")):
            lines += textwrap.wrap(line, max(1, round(len(line) * room / self.length(line))))
        return lines

    def write(self, lines: Sequence[str], x: float, top: float, anchor: str, **look: str) -> float:
        for line in lines:
            text = self.add("text", x=x, y=top + 0.95 * self.em, text_anchor=anchor, **look)
            # XML cannot hold a control character.
            text.text = "".join(each if each.isprintable() else " " for each in line)
            top += self.line
        return top

    def heading(self, text: str, x: float, top: float, room: float) -> float:
        return self.write(self.wrapped(text, room / 1.1), x, top, "start", font_size="110%")

    def legend(self, chart: Chart, top: float) -> float:
        marks = (mark for panel in chart.panels for mark in panel.marks if mark.shape != "text")
        keys = {(each.label, each.colour): each for each in marks if each.label}
        x, sign = 2.0, 1.8 * self.em
        for mark in keys.values():
            length = sign + self.length(mark.label) + self.em
            if x > 2 and x + length > self.width + self.em:
                x, top = 2.0, top + self.line + 2
            middle = top + self.line / 2
            along = [sign / 2] if mark.shape in _MARKERS else [0, sign]
            edges = [middle + 4, middle - 4] if mark.shape == "area" else [middle]
            self.mark(mark, x + np.array(along), np.outer(edges, np.ones(len(along))))
            self.write([mark.label], x + sign + 4, top, "start")
            x += length
        return top + self.line + 6 if keys else top

    def y_ticks(self, panel: Panel) -> Mapping[float, str]:
        return _ticks(panel.y, panel.ends[1], min(7, panel.height / (2.2 * self.em)))

    def room_for_y(self, panel: Panel) -> float:
        longest = max(map(self.length, self.y_ticks(panel).values()), default=0)
        return longest + 10 + (self.line + 4 if panel.y.label else 0)

    def panel(self, panel: Panel, left: float, top: float, width: float, margin: float) -> float:
        right, foot, (x_ends, y_ends) = left + width, top + panel.height, panel.ends

        def across(values: Floats | float) -> Floats:
            return left + width * _share(panel.x, x_ends, values)

        def down(values: Floats | float) -> Floats:
            return foot - panel.height * _share(panel.y, y_ends, values)

        for value, words in self.y_ticks(panel).items():
            y, lines = float(down(value)), self.wrapped(words, margin - 10)
            if panel.y.grid:
                self.add("path", d=f"M{left:.1f} {y:.1f}H{right:.1f}", stroke=GRID)
            look = {"font_weight": "bold"} if value in panel.y.headings else {}
            self.write(lines, left - 5, y - len(lines) * self.line / 2, "end", **look)
        for row, note in enumerate(panel.notes):
            self.write([note], right + 5, float(down(row)) - self.line / 2, "start")
        for value, words in _ticks(panel.x, x_ends, min(8, width / (5 * self.em))).items():
            x, half = float(across(value)), self.length(words) / 2
            if panel.x.grid:
                self.add("path", d=f"M{x:.1f} {top:.1f}V{foot:.1f}", stroke=GRID)
            self.add("path", d=f"M{x:.1f} {foot:.1f}v3", stroke=GREY)
            self.write([words], min(x, self.width - half), foot + 4, "middle")
        self.add(
            "path", d=f"M{left:.1f} {top:.1f}V{foot:.1f}H{right:.1f}", stroke=GREY, fill="none"
        )
        for mark in panel.marks:
            xs, ys = mark.points
            self.mark(mark, across(xs), down(ys))
        places = across(np.array(list(panel.tips)))
        step = float(np.diff(places).min(initial=width))
        for x, words in zip(places, panel.tips.values(), strict=True):
            box = self.add(
                "rect", x=x - step / 2, y=top, width=step, height=panel.height, opacity=0
            )
            ElementTree.SubElement(box, "title").text = words
        turned = f"translate({left - margin + 2:.1f} {(top + foot) / 2:.1f}) rotate(-90)"
        self.write(panel.y.label.splitlines(), 0, 0, "middle", transform=turned)
        label = self.wrapped(panel.x.label, width)
        return self.write(label, left + width / 2, foot + self.line + 7, "middle") + 5

    def mark(self, mark: Mark, x: Floats, y: Floats) -> None:
        """`y` is [edge, point]."""
        if mark.shape == "text":
            side, anchor = (-2, "end") if x[0] > self.width / 2 else (2, "start")
            self.write([mark.label], x[0] + side, y[0, 0] - self.line, anchor)
            return
        known = np.flatnonzero(np.isfinite(x + y.sum(axis=0)))
        if not len(known):
            return
        edges = np.array([[f"{a:.1f} {b:.1f}" for a, b in zip(x, each, strict=True)] for each in y])
        runs = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
        look: dict[str, object] = {"fill": mark.colour}
        if mark.shape == "area":
            paths = ["L".join([*edges[0, run], *edges[1, run[::-1]]]) + "z" for run in runs]
        elif mark.shape in _MARKERS:
            outline = _MARKERS[mark.shape].format(r=mark.size / 2, d=mark.size)
            paths, look["stroke"] = [each + outline for each in edges[0, known]], mark.colour
        else:
            paths = ["L".join(edges[0, run]) for run in runs]
            look = {"fill": "none", "stroke": mark.colour, "stroke_width": mark.size}
            look |= {"stroke_dasharray": _DASHES[mark.shape], "stroke_linejoin": "round"}
        self.add("path", d="M" + "M".join(paths), opacity=mark.opacity, **look)


def _letter_width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.05
    return _LETTER_WIDTHS.get(letter, 0.76 if letter.isupper() else 0.6)


def _share(axis: Axis, ends: tuple[float, float], values: Floats | float) -> Floats:
    """How far along the axis each value is, from 0 to 1."""
    every = np.append(ends, values)
    if knee := axis.log_above:
        every = np.minimum(every / knee, 1) + np.log10(np.maximum(every / knee, 1))
    shares = (every[2:] - every[0]) / (every[1] - every[0])
    return np.reshape(np.clip(shares, 0, 1), np.shape(values))


def _ticks(axis: Axis, ends: tuple[float, float], most: float) -> Mapping[float, str]:
    """Words by position. Those that it chooses are round, and about `most` at most."""
    low, high = ends
    if axis.ticks or axis.limits:
        return axis.ticks
    if axis.dates:
        return _date_ticks(low, high, most)
    if axis.log_above:
        powers = np.arange(round(math.log10(axis.log_above)), math.log10(high))
        values = [0.0, *10.0 ** powers[:: math.ceil(len(powers) / most) or 1]]
    else:
        least = max((high - low) / most, float(axis.whole))
        power = 10.0 ** math.floor(math.log10(least))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= least)
        values = [step * each for each in range(math.ceil(low / step), math.floor(high / step) + 1)]
    # A year has no comma.
    form = "{:,.12g}" if high >= 10_000 else "{:.12g}"
    return {each: form.format(each).replace("-", "−") for each in values}


def _date_ticks(low: float, high: float, most: float) -> dict[float, str]:
    days = np.arange(math.ceil(low), math.floor(high) + 1).astype("datetime64[D]")
    for unit, steps, form in _CALENDAR:
        starts = days[days == days.astype(f"datetime64[{unit}]")]
        numbers = starts.astype(f"datetime64[{unit}]").astype(int) + 1970 * (unit == "Y")
        for step in steps:
            chosen = starts[numbers % step == 0]
            if len(chosen) <= (0.8 * most if unit == "D" else most):
                return {float(each.astype(int)): form.format(each.item()) for each in chosen}
    return {}
