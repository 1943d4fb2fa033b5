"""What the jobs and the commands ask of the report: its files, and its words for a terminal."""

from calibrate.report import advice, money, trust
from calibrate.report.answer import answer
from calibrate.report.page import pages_of
from calibrate.report.review.page import in_words, review_pages
from calibrate.store.results import Results


def files_of(results: Results) -> dict[str, bytes]:
    """The report, the review and all that goes with them, by their names in the folder."""
    return pages_of(results) | review_pages(results)


def on_run(results: Results) -> list[str]:
    """The report's opening, or why there is none, as paragraphs."""
    return answer(results)


def on_review(results: Results) -> list[str]:
    """The review, a paragraph for each question."""
    return in_words(results)


def on_ranking(results: Results, *, with_budget: bool) -> list[str]:
    """The first choice, what it rests on and what to measure next."""
    return [
        *(money.on_budget(results) if with_budget else ()),
        *advice.on_ranking(results),
        *money.on_whose_cost(results),
        *advice.on_information(results),
    ]


def on_validation(results: Results) -> list[str]:
    """What the backtest, the cross-validation and the power scaling found."""
    return trust.on_validation(results)
