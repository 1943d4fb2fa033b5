"""The findings of a monthly review, as typed results."""

from dataclasses import dataclass
from typing import Any

from calibrate._core.notices import Notice
from calibrate._core.result import Result


@dataclass(frozen=True, eq=False)
class Year(Result):
    """`year.csv`: where the year stands, and where it is heading."""

    stem = "year"
    closed: bool
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True, eq=False)
class Signals(Result):
    """`signals.csv`: each period beside its forecast from earlier periods."""

    stem = "signals"
    latest: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Rolling(Result):
    """`rolling.csv`: the twelve months up to each period."""

    stem = "rolling"


@dataclass(frozen=True, eq=False)
class Severity(Result):
    """`severity.csv`: the classes of the cases, the days lost and the cost."""

    stem = "severity"


@dataclass(frozen=True, eq=False)
class Sites(Result):
    """`sites.csv`: the sites to visit, and those whose reporting needs a check."""

    stem = "sites"


@dataclass(frozen=True, eq=False)
class Changes(Result):
    """`changes.csv`: a verdict on each dated change."""

    stem = "changes"
    more: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Reviews(Result):
    """`reviews.csv`: the whole firm's figures at each review."""

    stem = "reviews"


@dataclass(frozen=True, eq=False)
class PastForecasts(Result):
    """`forecasts.csv`: each review's forecast of the main series."""

    stem = "forecasts"


@dataclass(frozen=True, eq=False)
class Revisions(Result):
    """`revisions.csv`: the past figures that each review found altered."""

    stem = "revisions"


RESULTS = (
    Year,
    Signals,
    Rolling,
    Severity,
    Sites,
    Changes,
    Reviews,
    PastForecasts,
    Revisions,
)
