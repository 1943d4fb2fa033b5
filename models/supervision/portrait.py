"""The phase portrait: each contractor's compliance against supervision, over the posterior."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from calibrate._core.arrays import Floats, Values
from calibrate.model import FittedModel, Schedule

from .equilibria import NOT_REPELLING, SHARES, LongRun, is_mixed, paths_of

_PATHS = 25
_YEARS_DRAWN = 30
_MOST_POINTS = 100
_PAST, _FUTURE, _REST = "#0072b2", "#d55e00", "#222222"


def phase_portrait(fit: FittedModel, values: Values, rests: pd.DataFrame, run: LongRun) -> Figure:
    """Draws the paths of some posterior draws, with the equilibria."""
    draws = np.unique(np.linspace(0, len(run.paths) - 1, _PATHS).astype(int))
    times = np.linspace(0, fit.scope.data_end, 400)
    some = Schedule({name: value[draws] for name, value in values.items()})
    past = paths_of(fit.equations, some, times)
    future = run.until(_YEARS_DRAWN)[draws]
    holding = rests["kind"].isin(NOT_REPELLING)
    unstable = is_mixed(rests) & ~holding

    figure = Figure(figsize=(8, 4.4), layout="constrained")
    for who, axes in enumerate(figure.subplots(1, 2, sharey=True), start=1):
        _paths(axes, past[..., [0, who]], _PAST, "During the data")
        _paths(axes, future[..., [0, who]], _FUTURE, f"The next {_YEARS_DRAWN} years")
        _arrow(axes, past[len(past) // 2][:, [0, who]])
        columns = [SHARES[0], SHARES[who]]
        _points(axes, rests[holding][columns], "o", "Rest points that hold or are circled")
        _points(axes, rests[unstable][columns], "x", "Unstable rest points")
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel="Chance of supervision")
        axes.set_title(f"Contractor {who}")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    first = figure.axes[0]
    first.set_ylabel("Compliance")
    legend = figure.legend(
        *first.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    for handle in filter(None, legend.legend_handles):
        handle.set_alpha(1)
    return figure


def _paths(axes: Axes, paths: Floats, colour: str, label: str) -> None:
    lines = axes.plot(paths[..., 0].T, paths[..., 1].T, color=colour, alpha=0.3, linewidth=0.8)
    lines[0].set_label(label)


def _arrow(axes: Axes, path: Floats) -> None:
    """Shows the direction of travel, where one path is fastest."""
    at = np.nan_to_num(np.linalg.norm(np.diff(path, axis=0), axis=1)).argmax()
    style = {"arrowstyle": "-|>", "color": _REST, "mutation_scale": 16}
    axes.annotate("", tuple(path[at + 1]), tuple(path[at]), arrowprops=style)


def _points(axes: Axes, points: pd.DataFrame, marker: str, label: str) -> None:
    if len(points):
        rows = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
        x, y = points.to_numpy()[rows].T
        colour = _REST if marker == "o" else "#999999"
        axes.scatter(
            x, y, 9, colour, marker=marker, alpha=0.5, linewidths=0.7, label=label, zorder=3
        )
