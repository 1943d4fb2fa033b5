"""Charts of sensitivity indices. Each takes the rows of one output."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from calibrate.reporting.plots import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    panels,
    rows_panel,
    shortened,
    time_axis,
    time_values,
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


def _titled(figure: Figure, rows: pd.DataFrame) -> Figure:
    """Says which distribution the indices are under. A table of an earlier release does not."""
    if "under" in rows:
        figure.axes[0].set_title(f"Under the {rows['under'].iloc[0]}", loc="left")
        figure.set_figheight(figure.get_figheight() + 0.25)
    return figure


def _errors(rows: pd.DataFrame) -> np.ndarray:
    return np.nan_to_num(np.maximum([rows["value"] - rows["low"], rows["high"] - rows["value"]], 0))


def _paired_bars(
    rows: pd.DataFrame, order: str, names: Mapping[str, str], axis_label: str
) -> Figure:
    """Two indices side by side for each factor, the largest by `order` first."""
    factors = _overall(rows, order).index
    figure, axes = rows_panel(list(factors[:_MOST_BARS]))
    for (index, words), offset, colour in zip(
        names.items(), (-0.2, 0.2), (BLUE, GREY), strict=True
    ):
        each = _overall(rows, index).loc[factors[:_MOST_BARS]]
        axes.barh(
            np.arange(len(each)) + offset,
            each["value"],
            0.38,
            xerr=_errors(each),
            label=words,
            color=colour,
            error_kw={"lw": 0.8},
        )
    axes.axvline(0, color=INK, lw=0.8)
    axes.set_xlabel(axis_label + _cut_short(len(factors)))
    figure.legend(loc="outside upper right", ncols=2)
    figure.set_figheight(figure.get_figheight() + 0.3)
    return _titled(figure, rows)


def _cut_short(count: int) -> str:
    return f"\nthe largest {_MOST_BARS} of {count}" if count > _MOST_BARS else ""


def sobol(rows: pd.DataFrame) -> Figure:
    largest = rows[rows["time"] == ""].groupby("index")["value"].sum().filter(["ST", "S1"]).idxmax()
    return _paired_bars(rows, largest, {"ST": "total", "S1": "first-order"}, _SHARE)


def over_time(rows: pd.DataFrame, time_label: str = "") -> Figure:
    figure, (axes,) = panels()
    timed = rows[(rows["time"] != "") & (rows["index"] == "ST")]
    styles = zip(PALETTE, itertools.cycle(("-", "--", "-.")), strict=False)
    for factor, (colour, style) in zip(
        _overall(rows, "ST").index[:_MOST_LINES], styles, strict=False
    ):
        own = timed[timed["factor"] == factor]
        times = time_values(own["time"])
        axes.fill_between(times, own["low"], own["high"], color=colour, alpha=0.12, lw=0)
        axes.plot(times, own["value"], style, color=colour, label=shortened(factor))
        time_axis(axes, times)
    axes.set(ylabel="total index", xlabel=time_label, ylim=(0, None))
    axes.grid(axis="y")
    figure.legend(loc="outside right upper")
    return _titled(figure, rows)


def morris(rows: pd.DataFrame) -> Figure:
    """The plane of μ* and σ, or bars where there are more factors than colours."""
    mu_star = _overall(rows, "mu_star")
    if (rows["index"] == "mu_star_independent").any():
        both = {"mu_star": "the others follow it", "mu_star_independent": "the others are held"}
        return _paired_bars(rows, "mu_star", both, f"{_MORRIS['mu_star']}, with its 90% interval")
    if len(mu_star) > len(PALETTE):
        return _paired_bars(rows, "mu_star", _MORRIS, "elementary effects, with 90% intervals")
    sigma = _overall(rows, "sigma").loc[mu_star.index]
    figure, (axes,) = panels(height=3.3)
    marks = zip(PALETTE, itertools.cycle("os^Dv"), strict=False)
    for factor, (colour, marker) in zip(mu_star.index, marks, strict=False):
        x, y = mu_star.loc[[factor]], sigma.loc[[factor]]
        axes.errorbar(
            x["value"],
            y["value"],
            _errors(y),
            _errors(x),
            marker,
            color=colour,
            lw=0.8,
            label=shortened(factor),
        )
    axes.set(xlabel=_MORRIS["mu_star"], ylabel=_MORRIS["sigma"])
    axes.grid()
    figure.legend(loc="outside right upper")
    return _titled(figure, rows)


def tornado(rows: pd.DataFrame) -> Figure:
    ends = {"at_high": "at its high end", "at_low": "at its low end"}
    return _paired_bars(rows, "swing", ends, "change from the base")


def pareto(rows: pd.DataFrame) -> Figure:
    effects = _overall(rows, "effect").head(_MOST_BARS)
    figure, axes = rows_panel(list(effects.index))
    # An interaction has a line for each of its factors.
    names = [" ×\n".join(map(shortened, name.split(TIMES))) for name in effects.index]
    axes.set_yticks(range(len(names)), names, fontsize=8)
    figure.set_figheight(1.2 + 0.17 * len(names) * max(2, *(n.count("\n") + 1 for n in names)))
    colours = np.where(effects["value"] >= 0, BLUE, ORANGE)
    errors = np.where(effects["value"] >= 0, _errors(effects), _errors(effects)[::-1])
    bars = axes.barh(range(len(effects)), effects["value"].abs(), xerr=errors, color=list(colours))
    shares = _overall(rows, "share").loc[effects.index, "value"].cumsum()
    axes.bar_label(bars, [f"{share:.0%}" for share in shares], padding=3, fontsize=8)
    axes.margins(x=0.08)
    axes.set_xlabel(
        "size of the effect (blue raises, orange lowers),\nwith the cumulative share of variance"
    )
    return _titled(figure, rows)


def _bars(rows: pd.DataFrame, index: str, axis_label: str) -> Figure:
    every = _overall(rows, index).dropna(subset="value")
    shown = every.head(_MOST_BARS)
    figure, axes = rows_panel(list(shown.index))
    axes.barh(range(len(shown)), shown["value"], xerr=_errors(shown), color=BLUE)
    axes.set_xlabel(axis_label + _cut_short(len(every)))
    return _titled(figure, rows)


def shapley(rows: pd.DataFrame) -> Figure:
    return _bars(rows, "shapley", _SHARE)


def from_runs(rows: pd.DataFrame) -> Figure:
    """Delta or PAWN. The dummy's is the only interval, and its top is drawn across the chart."""
    index = rows["index"].iloc[0]
    figure = _bars(rows, index, f"{index}: below the dashed line, it cannot be told from chance")
    figure.axes[0].axvline(rows["high"].max(), color=INK, lw=0.8, ls="--")
    return figure


BY_METHOD = {
    "sobol": sobol,
    "morris": morris,
    "oat": tornado,
    "factorial": pareto,
    "shapley": shapley,
    "delta": from_runs,
    "pawn": from_runs,
}
