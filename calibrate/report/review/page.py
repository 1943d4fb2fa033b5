"""The review's page, which prints on one sheet, and its workbook."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from calibrate._core.notices import Kind, of_kind
from calibrate.monitoring.tables import TABLES
from calibrate.report import answer
from calibrate.report.blocks import Grid, chart, grid
from calibrate.report.review import happened, outlook, plots, programmes
from calibrate.report.review.terms import Review, counted
from calibrate.report.rivals import on_rivals
from calibrate.report.style import styled
from calibrate.report.templates import rendered
from calibrate.store.results import Results
from calibrate.store.workbook import to_workbook

PAGE, WORKBOOK = "review.html", "review.xlsx"
_MOST_WARNINGS = 2
# The type's size in print, and the characters that one sheet then holds beside the charts.
_POINTS, _CHARACTERS, _LEAST_POINTS = 9.0, 2700, 6.5


@dataclass(frozen=True)
class Answer:
    """One of the review's questions, with its answer in a line and then in full."""

    question: str
    verdict: str
    sentences: Sequence[str]
    # Whether each sentence starts a line of its own.
    apart: bool = False
    figures: Sequence[tuple[str, str]] = ()
    table: Grid | None = None


def answers(review: Review) -> list[Answer]:
    unusual, signals = happened.on_signals(review)
    standing, sentences, sites = outlook.on_sites(review)
    return [
        Answer(f"Was {review.latest} unusual?", unusual, signals, apart=True),
        Answer(
            "Where is the year heading?", *outlook.on_year(review), figures=outlook.figures(review)
        ),
        Answer("How bad, and at what cost?", *happened.on_severity(review)),
        Answer(
            "Which sites need a visit?",
            standing,
            sentences,
            table=None if sites is None else grid(sites),
        ),
        Answer("Did the programme work?", "", programmes.on_changes(review), apart=True),
        Answer("What next?", *programmes.on_next(review)),
    ]


def cautions(review: Review) -> list[str]:
    """What the reader should know before any answer."""
    warnings = [each.placed for each in of_kind(Kind.CAVEAT, review.fit.notices)]
    left = len(warnings) - _MOST_WARNINGS
    return [
        *review["year"].attrs["cautions"],
        *on_rivals(review.fit),
        *warnings[:_MOST_WARNINGS],
        *[f"The full report has {counted(left, 'more warnings')}."] * (left > 0),
    ]


def in_words(results: Results) -> list[str]:
    """The review for a terminal, a paragraph for each question."""
    if results.fit is None or "year" not in results.found:
        return answer.failure(results)
    review = Review(results, results.fit)
    paragraphs = [
        *answer.failure(results),
        *review["year"].attrs["cautions"],
        *on_rivals(review.fit),
        *happened.on_revisions(review),
    ]
    for each in answers(review):
        named = [f"{row[0]} ({row[1]})." for row in (each.table.rows if each.table else ())]
        paragraphs.append(
            " ".join(filter(None, [each.question, each.verdict, *each.sentences, *named]))
        )
    return paragraphs


def _points(found: Sequence[Answer], notices: Sequence[str]) -> float:
    """The type is smaller where there is more to say, so that the page stays one sheet."""
    lengths = [len(each.verdict) + sum(map(len, each.sentences)) for each in found]
    rows = sum(len(each.table.rows) for each in found if each.table)
    # The first two answers have half the width, and a row of a table may take two lines.
    share = _CHARACTERS / (sum(lengths) + sum(lengths[:2]) + 200 * rows + sum(map(len, notices)))
    return round(max(_LEAST_POINTS, _POINTS * math.cbrt(min(1.0, share))), 1)


def review_pages(results: Results) -> dict[str, bytes]:
    """The page and the workbook by their names; none unless the results hold a whole review."""
    if results.fit is None or not set(TABLES) <= set(results.tables):
        return {}
    review = Review(results, results.fit)
    with styled():
        figures = {
            "The latest periods, each on its usual range": plots.latest_periods(review),
            "The last twelve months over time, and the year-end range": plots.rolling_year(review),
        }
        charts = [chart("", text, each) if each else None for text, each in figures.items()]
    sites = len(review.fit.problem.table.sites)
    found, notices, revisions = answers(review), cautions(review), happened.on_revisions(review)
    page = rendered(
        "review/page.html",
        title=results.study.settings.title or "Safety review",
        subtitle=f"Review of {review.latest}, from {review.fit.problem.table.source}"
        + f", for {sites:,} sites" * (sites > 1),
        failed=not review.fit.passed,
        cautions=notices,
        revisions=revisions,
        answers=found,
        points=_points(found, [*notices, *revisions, *answer.failure(results)]),
        charts=charts,
        notes=[
            review.definition,
            "Ranges hold 9 outcomes in 10.",
            happened.on_false_alarms(review),
        ],
    )
    shown = (*TABLES, "ranking", "budget")
    sheets = {name: review[name] for name in shown if name in results.tables}
    return {PAGE: page, WORKBOOK: to_workbook(sheets)}
