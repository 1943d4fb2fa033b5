"""The review's page, which prints on one sheet, with its two small charts and its workbook."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from calibrate._core.words import number, sentence_case
from calibrate.decisions.findings import Budget, Duties, Ranking
from calibrate.forecast.findings import Indicators, Peers
from calibrate.monitoring.findings import ESSENTIAL, RESULTS, Changes, Rolling, Signals, Year
from calibrate.reporting.plots import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    address,
    date_axis,
    shortened,
    styled,
    to_svg,
)
from calibrate.reporting.view import View
from calibrate.reporting.wording import macros, rendered
from calibrate.store.archive import PAGE
from calibrate.store.table_files import to_workbook

WORKBOOK = "review.xlsx"
# The type's size in print, and the characters that one sheet then holds beside the charts.
_POINTS, _CHARACTERS, _LEAST_POINTS = 9.0, 2300, 6.5
# The room that a row of a table takes, since it may run to two lines.
_ROW_CHARACTERS = 200
_LATEST_PERIODS = 18
_SMALL = 8


def review_files(view: View) -> dict[str, bytes]:
    """The page and the workbook by their names; none unless the results hold a whole review."""
    results = view.results
    if not all(results.get(kind) for kind in ESSENTIAL):
        return {}
    with styled():
        figures = _latest_periods(view), _rolling_year(view)
        charts = [address(to_svg(each)) if each else None for each in figures]
    results = results.adding(view.serious, view.scores)
    shown = (results.get(kind) for kind in (*RESULTS, Indicators, Peers, Duties, Ranking, Budget))
    sheets = {each.stem: each.table for each in shown if each}
    verdict = macros("changes.html", view).verdict
    in_words = [verdict(*each).striptags() for each in results[Changes].verdicts]
    sheets[Changes.stem] = sheets[Changes.stem].assign(in_words=in_words)
    return {
        PAGE: rendered("review.html", view, charts=charts, type_size=_type_size),
        WORKBOOK: to_workbook(sheets),
    }


def _type_size(narrow: Sequence[Markup], wide: Sequence[Markup], rows: int) -> float:
    """In points. It is smaller where there is more to say, so that the page stays one sheet.

    The `narrow` texts have half the width, beside a chart.
    """
    length = sum(len(each.striptags()) for each in (*narrow, *narrow, *wide))
    share = min(1.0, _CHARACTERS / (length + _ROW_CHARACTERS * rows))
    return round(max(_LEAST_POINTS, _POINTS * math.cbrt(share)), 1)


def _latest_periods(view: View) -> Figure | None:
    """Each of the latest values, on the range that earlier data gave for it."""
    table, measure = view.results[Signals].table, view.measure
    rows = table[(table["output"] == measure.series.column) & (table["site"] == measure.sites[-1])]
    if rows["p"].isna().all():
        return None
    rows, labels = rows.tail(_LATEST_PERIODS), view.problem.timeline.labels
    days = np.array([view.problem.table.axis.start(labels.index(each)) for each in rows["time"]])
    figure, axes = _panel(f"{sentence_case(view.cases)}, by {view.period}", 1.55)
    axes.plot([], [], color=BLUE, alpha=0.25, lw=6, label="usual range")
    for day, row in zip(days, rows.itertuples(), strict=True):
        axes.plot(
            [day] * 2, [row.q05, row.q95], color=BLUE, alpha=0.25, lw=6, solid_capstyle="round"
        )
    flagged, values = (rows["signal"] != "").to_numpy(), rows["observed"].to_numpy()
    axes.plot(days[~flagged], values[~flagged], "o", color=INK, ms=3.5, label="recorded")
    if flagged.any():
        axes.plot(days[flagged], values[flagged], "D", color=ORANGE, ms=5.5, label="signal")
    top = max(np.nanmax([values, rows["q95"]]), float(measure.counts))
    axes.set_ylim(-0.08 * top, 1.1 * top)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=measure.counts))
    _finish(figure, axes)
    return figure


def _rolling_year(view: View) -> Figure:
    """The rolling twelve months, with the target, the programmes' dates and the year-end range."""
    timeline, firm = view.problem.timeline, view.results[Year].firm
    axis, count = timeline.axis, view.periods_a_year
    rows = view.results[Rolling].table.tail(max(3 * count, 12))
    whole = rows[rows["periods"] == count]
    span = "rolling 12 months" if count > 1 else "by year"
    if len(whole) < 3 and count > 1:
        span = "over up to 12 months"
    else:
        rows = whole
    figure, axes = _panel(f"{sentence_case(view.name)}, {span}", 1.95)
    days = np.array([axis.start(each) for each in rows.index])
    axes.plot(
        days,
        rows["rolling"],
        color=BLUE,
        lw=1.8,
        marker="o",
        ms=3.5,
        markevery=[-1],
        label="recorded",
    )
    end = axis.start(timeline.whole_window.stop - 1)
    spread = [[firm.q50 - firm.q05], [firm.q95 - firm.q50]]
    ends: Any = [end]
    axes.errorbar(ends, firm.q50, spread, fmt="s", color=ORANGE, ms=4, capsize=3, label="year end")
    if pd.notna(firm.target):
        label = f"target {number(firm.target, 6)}"
        axes.axhline(firm.target, color=GREEN, lw=1.2, ls="--", label=label)
    axes.set_ylim(min(0, axes.get_ylim()[0]) if firm.q05 < 0 else 0, 1.1 * axes.get_ylim()[1])
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    _mark_changes(view, axes, axis.start(max(0, rows.index[0] - count)))
    _finish(figure, axes)
    return figure


def _mark_changes(view: View, axes: Axes, first: date) -> None:
    for row, change in enumerate(view.latent.steps):
        starts = map(view.problem.timeline.axis.start, change.starts)
        days: list[Any] = [day for day in starts if day >= first]
        if not days:
            continue
        day, title = days[0], shortened(change.title)
        axes.axvline(day, color=GREY, lw=1, ls=":")
        # The other sites' starts.
        for later in days[1:]:
            axes.axvline(later, ymax=0.08, color=GREY, lw=1, ls=":")
        late = axes.xaxis.convert_units(day) > np.mean(axes.get_xlim())
        axes.annotate(
            title if len(title) <= 24 else f"{title[:23]}…",
            (day, 0.1 + 0.11 * (row % 3)),
            (-2 if late else 2, 0),
            ("data", "axes fraction"),
            "offset points",
            ha="right" if late else "left",
            va="bottom",
            size=_SMALL - 0.5,
        )


def _panel(title: str, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(3.5, height), layout="constrained")
    axes = figure.add_subplot()
    axes.set_title(shortened(title), size=_SMALL + 1)
    axes.tick_params(labelsize=_SMALL, length=2)
    axes.grid(axis="y")
    return figure, axes


def _finish(figure: Figure, axes: Axes) -> None:
    date_axis(axes, 2, 7)
    figure.legend(
        loc="outside lower center", ncols=3, fontsize=_SMALL, borderpad=0, borderaxespad=0.1
    )
