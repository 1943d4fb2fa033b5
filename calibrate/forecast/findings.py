"""What a forecast shows, as typed results."""

from dataclasses import dataclass

from calibrate._core.notices import Notice
from calibrate._core.result import Result


@dataclass(frozen=True, eq=False)
class Bands(Result):
    """`bands.csv`: the posterior predictive of each period."""

    stem = "bands"
    window: str


@dataclass(frozen=True, eq=False)
class PriorBands(Result):
    """`prior_bands.csv`: the prior predictive of each period."""

    stem = "prior_bands"


@dataclass(frozen=True, eq=False)
class Summary(Result):
    """`summary.csv`: the totals over the window."""

    stem = "summary"
    window: str


@dataclass(frozen=True, eq=False)
class ScenarioBands(Bands):
    """`scenario.csv`: the bands as fitted, and under a change."""

    stem = "scenario"


@dataclass(frozen=True, eq=False)
class ScenarioSummary(Summary):
    """`scenario_summary.csv`: the totals as fitted, and under a change."""

    stem = "scenario_summary"
    # By scenario: the labels of its interventions.
    labels: dict[str, list[str]]
    # Whether all of their effects rest on studies.
    measured: bool
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True, eq=False)
class Goodness(Result):
    """`goodness.csv`: the fit's error on its own data, beside a constant's and a trend's."""

    stem = "goodness"


@dataclass(frozen=True, eq=False)
class League(Result):
    """`league.csv`: the sites in order of their underlying level."""

    stem = "league"
    unit: str
    when: str = ""


RESULTS = (
    Bands,
    PriorBands,
    Summary,
    ScenarioBands,
    ScenarioSummary,
    Goodness,
    League,
)
