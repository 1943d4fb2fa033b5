"""What a forecast shows, as typed results that own their figures and thresholds.

An outcome, such as a year's cases or a site's rate, is stated by its median. A gain, such as the
cases that a programme avoids, is stated by its mean, since choices are made on expected gains.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.notices import Notice
from calibrate._core.result import Result
from calibrate.latent.component import FOLLOWS, PREDICTS

CHANCE = "chance_of_meeting_target"
# A site is worse, than the firm or than its own past, if this sure to be and by this share or more.
SURELY_WORSE, MATERIALLY_WORSE = 0.95, 0.2
# A model whose error is this share of a baseline's, or more, fits no better.
_NO_BETTER = 0.95

# A row of a table as a named tuple, for one that needs no more than its columns.
Row = Any
Typed = TypeVar("Typed")


def rows_of(table: pd.DataFrame) -> list[Row]:
    return list(table.itertuples(index=False))


def rows_as(kind: type[Typed], table: pd.DataFrame) -> list[Typed]:
    """Each row as a dataclass whose fields are named as the columns. An absent column is NaN."""
    columns: Any = kind
    chosen = table.reindex(columns=[each.name for each in fields(columns)])
    return [kind(**row) for row in chosen.to_dict("records")]


class Estimate(NamedTuple):
    """A figure with its central 90% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def median_of(cls, draws: Floats) -> Estimate:
        return cls(*np.quantile(draws, [0.5, 0.05, 0.95]).tolist())

    @classmethod
    def mean_of(cls, draws: Floats) -> Estimate:
        return cls(float(draws.mean()), *np.quantile(draws, [0.05, 0.95]).tolist())

    @property
    def is_typical(self) -> bool:
        """Whether the figure lies in its interval. A long tail can put a mean outside."""
        slack = 1e-9 * abs(self.value)
        return not (self.value < self.low - slack or self.value > self.high + slack)

    def scaled(self, factor: float, shift: float = 0.0) -> Estimate:
        return Estimate(*(factor * each + shift for each in self))


@dataclass(frozen=True, eq=False)
class Bands(Result):
    """`bands.csv`: the posterior predictive of each period."""

    stem = "bands"
    window: str


@dataclass(frozen=True, eq=False)
class PriorBands(Result):
    """`prior_bands.csv`: the prior predictive of each period."""

    stem = "prior_bands"


@dataclass(frozen=True)
class Total:
    """A row of `summary.csv`."""

    site: str
    quantity: str
    mean: float
    q05: float
    q50: float
    q95: float
    unit: str

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.q50, self.q05, self.q95)


@dataclass(frozen=True)
class Departure:
    """A forecast of the main series that is far from its last year of record."""

    # A total is over as many periods as the record has.
    kind: Literal["total", "rate", "mean"]
    forecast: float
    recorded: float
    # The record's first period, and the one after its last.
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Summary(Result):
    """`summary.csv`: the totals over the window."""

    stem = "summary"
    window: str
    _: KW_ONLY
    # How many of the data's last periods the window takes in, as they were recorded.
    elapsed: int = 0
    departure: Departure | None = None

    @cached_property
    def totals(self) -> dict[str, dict[str, Total]]:
        """By site, and then by quantity."""
        found: dict[str, dict[str, Total]] = {}
        for row in rows_as(Total, self.table):
            found.setdefault(row.site, {})[row.quantity] = row
        return found

    def estimate(self, site: str, quantity: str | None) -> Estimate:
        """NaN where the site has no forecast of the quantity."""
        total = self.totals.get(site, {}).get(quantity or "")
        return total.estimate if total else Estimate(math.nan, math.nan, math.nan)

    def chance(self, site: str) -> float:
        """That of meeting the target, or NaN where none was judged."""
        total = self.totals.get(site, {}).get(CHANCE)
        return total.mean if total else math.nan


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

    @property
    def scenarios(self) -> dict[str, Summary]:
        return {
            str(name): Summary(rows, self.window, elapsed=self.elapsed)
            for name, rows in self.table.groupby("scenario", sort=False)
        }


@dataclass(frozen=True, eq=False)
class Goodness(Result):
    """`goodness.csv`: the fit's error on its own data, beside a constant's and a trend's."""

    stem = "goodness"

    @property
    def like_a_constant(self) -> list[str]:
        """The series that a constant fits as well as the model does."""
        return self._no_better_than("rmse_constant")

    @property
    def like_a_trend(self) -> list[str]:
        """The other series that a straight trend fits as well."""
        matched = self._no_better_than("rmse_trend")
        return [each for each in matched if each not in self.like_a_constant]

    def _no_better_than(self, baseline: str) -> list[str]:
        table = self.table
        return list(table.loc[table["rmse_model"] >= _NO_BETTER * table[baseline], "output"])


@dataclass(frozen=True)
class SiteLevel:
    """A row of `league.csv`: a site's underlying level, and its change `since` a year before."""

    site: str
    rank: int
    own: float
    own_recent: float
    mean: float
    q05: float
    q50: float
    q95: float
    rank_low: int
    rank_high: int
    p_worst: float
    since: str
    change: float
    p_worse: float

    @property
    def estimate(self) -> Estimate:
        """With the mean, in a table that has no median."""
        return Estimate(self.mean if math.isnan(self.q50) else self.q50, self.q05, self.q95)

    @property
    def is_worsening(self) -> bool:
        earlier = self.q50 - self.change
        return self.p_worse >= SURELY_WORSE and abs(self.change) >= MATERIALLY_WORSE * abs(earlier)


@dataclass(frozen=True, eq=False)
class League(Result):
    """`league.csv`: the sites in order of their underlying level."""

    stem = "league"
    unit: str
    # The period that the levels are of. Empty where they are over the whole record.
    when: str = ""

    @cached_property
    def levels(self) -> list[SiteLevel]:
        return rows_as(SiteLevel, self.table)

    def worsening(self, finished: Collection[str]) -> list[SiteLevel]:
        """The open sites that are getting worse, the largest change first."""
        found = [each for each in self.levels if each.is_worsening and each.site not in finished]
        return sorted(found, key=lambda each: -abs(each.change))


@dataclass(frozen=True, eq=False)
class Peers(Result):
    """`peers.csv`: each site's cases, over those expected at its own trade's published rate."""

    stem = "peers"

    @cached_property
    def ratios(self) -> dict[str, Estimate]:
        return {e.site: Estimate(e.ratio, e.low, e.high) for e in rows_of(self.table)}


@dataclass(frozen=True, eq=False)
class Indicators(Result):
    """`indicators.csv`: the verdict on each leading indicator."""

    stem = "indicators"
    # By indicator: the column that it was divided by, or nothing.
    per: dict[str, str]

    @property
    def rows(self) -> list[Row]:
        return rows_of(self.table)

    @property
    def predicting(self) -> list[Row]:
        """The strongest first."""
        found = (each for each in self.rows if each.verdict == PREDICTS)
        return sorted(found, key=lambda each: -abs(math.log(each.ratio)))

    @property
    def following(self) -> list[str]:
        return [each.indicator for each in self.rows if each.verdict == FOLLOWS]


@dataclass(frozen=True, eq=False)
class Project(Result):
    """`project.csv`: a new project's cases, and a target with the chance of meeting it."""

    stem = "project"
    # The labels of the interventions that it has.
    applied: list[str]

    @property
    def row(self) -> Row:
        return rows_of(self.table)[0]

    @property
    def cases(self) -> Estimate:
        return Estimate(self.row.q50, self.row.q05, self.row.q95)


RESULTS = (
    *(Bands, PriorBands, Summary, ScenarioBands, ScenarioSummary, Goodness, League),
    *(Peers, Indicators, Project),
)
