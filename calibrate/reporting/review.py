"""The review's page, which prints on one sheet, and its workbook."""

import math
from collections.abc import Sequence

from markupsafe import Markup

from calibrate.decisions.findings import Budget, Ranking
from calibrate.monitoring.findings import RESULTS
from calibrate.reporting import review_plots as plots
from calibrate.reporting.style import address, styled, to_svg
from calibrate.reporting.view import View
from calibrate.reporting.wording import rendered
from calibrate.store.table_files import to_workbook

PAGE, WORKBOOK = "review.html", "review.xlsx"
# The type's size in print, and the characters that one sheet then holds beside the charts.
_POINTS, _CHARACTERS, _LEAST_POINTS = 9.0, 2700, 6.5
# The room that a row of a table takes, since it may run to two lines.
_ROW_CHARACTERS = 200


def review_files(view: View) -> dict[str, bytes]:
    """The page and the workbook by their names; none unless the results hold a whole review."""
    results = view.results
    if not all(results.get(kind) for kind in RESULTS):
        return {}
    with styled():
        figures = plots.latest_periods(view), plots.rolling_year(view)
        charts = [address(to_svg(each)) if each else None for each in figures]
    shown = (results.get(kind) for kind in (*RESULTS, Ranking, Budget))
    return {
        PAGE: rendered("review.html", view, charts=charts, type_size=_type_size),
        WORKBOOK: to_workbook({each.stem: each.table for each in shown if each}),
    }


def _type_size(narrow: Sequence[Markup], wide: Sequence[Markup], rows: int) -> float:
    """In points. It is smaller where there is more to say, so that the page stays one sheet.

    The `narrow` texts have half the width, beside a chart.
    """
    length = sum(len(each.striptags()) for each in (*narrow, *narrow, *wide))
    share = min(1.0, _CHARACTERS / (length + _ROW_CHARACTERS * rows))
    return round(max(_LEAST_POINTS, _POINTS * math.cbrt(share)), 1)
