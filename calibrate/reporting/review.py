"""The review's page, which prints on one sheet, with its two small charts and its workbook."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from markupsafe import Markup

from calibrate._core.arrays import Floats
from calibrate._core.words import number, sentence_case
from calibrate.decisions.findings import Budget, Duties, Ranking
from calibrate.forecast.findings import Indicators, Peers
from calibrate.monitoring.findings import ESSENTIAL, RESULTS, Changes, Rolling, Signals, Year
from calibrate.reporting.chart import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    Axis,
    Chart,
    Mark,
    Panel,
    pieces,
    shortened,
    upright,
)
from calibrate.reporting.svg import address, to_svg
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
# The charts' width and the size of their type, in points.
_SMALL = 252, 8


def review_files(view: View) -> dict[str, bytes]:
    """The page and the workbook by their names; none unless the results hold a whole review."""
    results = view.results
    if not all(results.get(kind) for kind in ESSENTIAL):
        return {}
    drawn = _latest_periods(view), _rolling_year(view)
    charts = [address(to_svg(each, *_SMALL)) if each else None for each in drawn]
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


def _latest_periods(view: View) -> Chart | None:
    """Each of the latest values, on the range that earlier data gave for it."""
    table, measure = view.results[Signals].table, view.measure
    rows = table[(table["output"] == measure.series.column) & (table["site"] == measure.sites[-1])]
    if rows["p"].isna().all():
        return None
    rows, labels = rows.tail(_LATEST_PERIODS), view.problem.timeline.labels
    days = _days(view, map(labels.index, rows["time"]))
    flagged, values = (rows["signal"] != "").to_numpy(), rows["observed"].to_numpy()
    top = max(np.nanmax([values, rows["q95"]]), float(measure.counts))
    # The margin shows a range that holds one value alone.
    ranges = pieces(rows["q05"] - top / 25, rows["q95"] + top / 25)
    marks = [
        Mark(pieces(days, days), ranges, BLUE, size=6, opacity=0.25, label="usual range"),
        Mark(days[~flagged], values[~flagged], INK, "o", 3, label="recorded"),
    ]
    if flagged.any():
        marks.append(Mark(days[flagged], values[flagged], ORANGE, "D", 6.5, label="signal"))
    y = Axis(reach=[0, top], grid=True, whole=measure.counts)
    title = shortened(f"{sentence_case(view.cases)}, by {view.period}")
    return Chart([Panel(marks, Axis(dates=True), y, 58)], title=title)


def _rolling_year(view: View) -> Chart:
    """The rolling twelve months, with the target, the programmes' dates and the year-end range."""
    timeline, firm = view.problem.timeline, view.results[Year].firm
    count = view.periods_a_year
    rows = view.results[Rolling].table.tail(max(3 * count, 12))
    whole = rows[rows["periods"] == count]
    span = "rolling 12 months" if count > 1 else "by year"
    if len(whole) < 3 and count > 1:
        span = "over up to 12 months"
    else:
        rows = whole
    days, end = _days(view, rows.index), _days(view, [timeline.whole_window.stop - 1])
    marks = [
        Mark(days, rows["rolling"], BLUE, size=1.8, label="recorded"),
        Mark(days[-1:], rows["rolling"].tail(1), BLUE, "o", 3),
        Mark(end, [firm.q05, firm.q95], ORANGE),
        Mark(end, firm.q50, ORANGE, "s", 4, label="year end"),
    ]
    if pd.notna(firm.target):
        label = f"target {number(firm.target, 6)}"
        marks.append(Mark([-np.inf, np.inf], firm.target, GREEN, "--", 1.2, label=label))
    panel = Panel(marks, Axis(dates=True), Axis(reach=[0], grid=True), 86)
    changes = _changes(view, rows.index[0] - count, panel.ends[1])
    title = shortened(f"{sentence_case(view.name)}, {span}")
    return Chart([replace(panel, marks=[*marks, *changes])], title=title)


def _changes(view: View, first: int, ends: tuple[float, float]) -> Iterator[Mark]:
    """A line and a name at each change's first start, and a stub at the other sites' starts."""
    for row, change in enumerate(view.latent.steps):
        days = _days(view, [start for start in change.starts if start >= max(first, 0)])
        if not len(days):
            continue
        stub, height = np.interp([0.1, 0.1 + 0.11 * (row % 3)], [0, 1], ends)
        title = shortened(change.title)
        title = title if len(title) <= 24 else f"{title[:23]}…"
        yield upright(days[0], GREY, ":")
        yield from (Mark(day, [-np.inf, stub], GREY, ":", 0.8) for day in days[1:])
        yield Mark(days[0], height, INK, "text", label=title)


def _days(view: View, periods: Iterable[int]) -> Floats:
    """The first of each period, as a chart's axis has it."""
    starts = [view.problem.timeline.axis.start(each) for each in periods]
    return np.array(starts, "datetime64[D]").astype(float)
