"""What the jobs and the commands ask of the report: its files, and its words for a terminal."""

from calibrate.reporting.page import report_files
from calibrate.reporting.review import review_files
from calibrate.reporting.view import View
from calibrate.reporting.wording import as_text, macros
from calibrate.store.results import Results


def files_of(results: Results) -> dict[str, bytes]:
    """The report, the review and all that goes with them, by their names in the folder."""
    view = View(results)
    return report_files(view) | review_files(view)


def on_run(results: Results) -> list[str]:
    """The report's opening, or why there is none, as paragraphs."""
    return _said("run", results)


def on_review(results: Results) -> list[str]:
    """The review, a paragraph for each question."""
    return _said("review", results)


def on_ranking(results: Results, *, with_budget: bool) -> list[str]:
    """The first choice, what it rests on and what to measure next."""
    return _said("ranking", results, with_budget)


def on_validation(results: Results) -> list[str]:
    """What the backtest, the cross-validation and the power scaling found."""
    return _said("validation", results)


def _said(macro: str, results: Results, *arguments: object) -> list[str]:
    if results.fit is None:
        return []
    return as_text(getattr(macros("terminal.html", View(results)), macro)(*arguments))
