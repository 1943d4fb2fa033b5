"""Charts of sensitivity indices. Each takes the rows of one output."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from calibrate.reporting.chart import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    Axis,
    Chart,
    Mark,
    Panel,
    intervals,
    positions,
    rows_panel,
    shortened,
    time_axis,
    upright,
)

# Between the factors of an interaction.
TIMES = " × "
_MOST_BARS = 20
_MOST_LINES = 7
_SHARE = "share of the variance, with its 90% interval"
_MORRIS = {"mu_star": "μ*: the size of the effect", "sigma": "σ: how much it depends on the rest"}


def _overall(rows: pd.DataFrame, index: str) -> pd.DataFrame:
    """The figures over the whole horizon, the largest first."""
    chosen = rows[(rows["time"] == "") & (rows["index"] == index)].set_index("factor")
    return chosen.sort_values("value", key=abs, ascending=False, kind="stable")


def _titled(panel: Panel, rows: pd.DataFrame) -> Chart:
    """Says which distribution the indices are under. A table of an earlier release does not."""
    return Chart([panel], title=f"Under the {rows['under'].iloc[0]}" if "under" in rows else "")


def _bars(
    rows: pd.DataFrame, colour: str, size: float = 14, offset: float = 0, label: str = ""
) -> list[Mark]:
    """A bar for each row, with its interval."""
    places = np.arange(len(rows)) + offset
    bars = replace(intervals(places, 0, rows["value"], colour, size), label=label)
    return [bars, intervals(places, rows["low"], rows["high"], INK, 0.8)]


def _paired_bars(rows: pd.DataFrame, order: str, names: Mapping[str, str], label: str) -> Chart:
    """Two indices side by side for each factor, the largest by `order` first."""
    factors = _overall(rows, order).index
    shown, marks = factors[:_MOST_BARS], []
    for (index, words), offset, colour in zip(
        names.items(), (-0.2, 0.2), (BLUE, GREY), strict=True
    ):
        marks += _bars(_overall(rows, index).loc[shown], colour, 7, offset, words)
    x = Axis(label + _cut_short(len(factors)), grid=True)
    return _titled(rows_panel([*map(shortened, shown)], [*marks, upright(0, INK)], x), rows)


def _cut_short(count: int) -> str:
    return f"\nthe largest {_MOST_BARS} of {count}" if count > _MOST_BARS else ""


def sobol(rows: pd.DataFrame) -> Chart:
    largest = rows[rows["time"] == ""].groupby("index")["value"].sum().filter(["ST", "S1"]).idxmax()
    return _paired_bars(rows, largest, {"ST": "total", "S1": "first-order"}, _SHARE)


def over_time(rows: pd.DataFrame, time_label: str = "") -> Chart:
    marks = []
    timed = rows[(rows["time"] != "") & (rows["index"] == "ST")]
    styles = zip(PALETTE, itertools.cycle(("-", "--", "-.")), strict=False)
    for factor, (colour, style) in zip(
        _overall(rows, "ST").index[:_MOST_LINES], styles, strict=False
    ):
        own = timed[timed["factor"] == factor]
        times, _ = positions(own["time"])
        marks.append(Mark(times, own["low"], colour, "area", opacity=0.12, top=own["high"]))
        marks.append(Mark(times, own["value"], colour, style, label=shortened(factor)))
    x, _ = time_axis(timed["time"], time_label)
    return _titled(Panel(marks, x, Axis("total index", [0], grid=True)), rows)


def morris(rows: pd.DataFrame) -> Chart:
    """The plane of μ* and σ, or bars where there are more factors than colours."""
    mu_star = _overall(rows, "mu_star")
    if (rows["index"] == "mu_star_independent").any():
        both = {"mu_star": "the others follow it", "mu_star_independent": "the others are held"}
        return _paired_bars(rows, "mu_star", both, f"{_MORRIS['mu_star']}, with its 90% interval")
    if len(mu_star) > len(PALETTE):
        return _paired_bars(rows, "mu_star", _MORRIS, "elementary effects, with 90% intervals")
    sigma, marks = _overall(rows, "sigma"), []
    for factor, colour, marker in zip(mu_star.index, PALETTE, itertools.cycle("os^Dv")):
        x, y = mu_star.loc[factor], sigma.loc[factor]
        marks += [
            intervals(y["value"], x["low"], x["high"], colour, 0.8),
            Mark(x["value"], [y["low"], y["high"]], colour, size=0.8),
            Mark(x["value"], y["value"], colour, marker, 6, label=shortened(factor)),
        ]
    axes = Axis(_MORRIS["mu_star"], grid=True), Axis(_MORRIS["sigma"], grid=True)
    return _titled(Panel(marks, *axes, height=195), rows)


def tornado(rows: pd.DataFrame) -> Chart:
    ends = {"at_high": "at its high end", "at_low": "at its low end"}
    return _paired_bars(rows, "swing", ends, "change from the base")


def pareto(rows: pd.DataFrame) -> Chart:
    effects = _overall(rows, "effect").head(_MOST_BARS)
    # An interaction has a line for each of its factors.
    names = [" ×\n".join(map(shortened, name.split(TIMES))) for name in effects.index]
    raises, figures = effects["value"] >= 0, effects[["value", "low", "high"]]
    marks = [*_bars(figures.where(raises), BLUE), *_bars(-figures.mask(raises), ORANGE)]
    shares = _overall(rows, "share").loc[effects.index, "value"].cumsum()
    label = (
        "size of the effect (blue raises, orange lowers),\nwith the cumulative share of variance"
    )
    notes = [f"{share:.0%}" for share in shares]
    return _titled(rows_panel(names, marks, Axis(label, grid=True), notes), rows)


def _single_bars(rows: pd.DataFrame, index: str, label: str, *more: Mark) -> Chart:
    every = _overall(rows, index).dropna(subset="value")
    shown, x = every.head(_MOST_BARS), Axis(label + _cut_short(len(every)), grid=True)
    return _titled(
        rows_panel([*map(shortened, shown.index)], [*_bars(shown, BLUE), *more], x), rows
    )


def shapley(rows: pd.DataFrame) -> Chart:
    return _single_bars(rows, "shapley", _SHARE)


def from_runs(rows: pd.DataFrame) -> Chart:
    """Delta or PAWN. The dummy's is the only interval, and its top is drawn across the chart."""
    index = rows["index"].iloc[0]
    label = f"{index}: below the dashed line, it cannot be told from chance"
    return _single_bars(rows, index, label, upright(rows["high"].max(), INK, "--"))


BY_METHOD = {
    "sobol": sobol,
    "morris": morris,
    "oat": tornado,
    "factorial": pareto,
    "shapley": shapley,
    "delta": from_runs,
    "pawn": from_runs,
}
