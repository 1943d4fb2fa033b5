"""The advice, as typed results."""

from dataclasses import dataclass

from calibrate._core.notices import Notice
from calibrate._core.result import Result


@dataclass(frozen=True, eq=False)
class Ranking(Result):
    """`ranking.csv`: the interventions in order."""

    stem = "ranking"
    by: str
    window: str
    cost_per_case: float | None
    in_percent: bool = False
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True, eq=False)
class Budget(Result):
    """`budget.csv`: the best set of interventions for a budget."""

    stem = "budget"
    budget: float
    sets: int
    window: str
    cost_per_case: float | None = None


@dataclass(frozen=True, eq=False)
class Information(Result):
    """`information.csv`: what it would be worth to know each unknown first."""

    stem = "information"
    budget: float | None


RESULTS = (
    Ranking,
    Budget,
    Information,
)
