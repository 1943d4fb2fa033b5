"""Where the year stands and where it is heading, beside the rolling twelve months."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate.forecast.findings import Summary
from calibrate.forecast.objective import periods_a_year, rate_base
from calibrate.inference.observed import is_rate
from calibrate.inference.problem import ALL_SITES, Problem
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.monitoring.findings import Target


@dataclass(frozen=True, eq=False)
class Measure:
    """The figure that a review follows: the main series as a rate, a total or a mean."""

    problem: Problem

    @property
    def series(self) -> Series:
        return self.problem.main_series

    @property
    def counts(self) -> bool:
        return self.series.family in families.COUNTS

    @property
    def comparable(self) -> bool:
        """Whether sites can be set side by side. A bare count is mostly a site's size."""
        return not self.counts or self.series.exposure is not None

    @property
    def quantity(self) -> str:
        """Its name in `summary.csv`."""
        series, main = self.series, self.series is self.problem.headline
        if self.counts:
            return ("rate" if series.exposure else "cases") if main else f"{series.column}_total"
        return "rate" if is_rate(self.problem.model, series) else f"{series.column}_mean"

    @property
    def target(self) -> float | None:
        """The study's, where it is for this figure."""
        target = self.problem.study.settings.forecast.target
        return target if self.quantity in ("rate", "cases") else None

    @property
    def rate_name(self) -> str:
        given = self.problem.study.settings.review.rate_name
        return given or self.problem.table.rate_name or "rate"

    @property
    def base(self) -> float:
        return rate_base(self.problem, self.series)

    @property
    def sites(self) -> list[str]:
        """The last stands for the whole firm."""
        table = self.problem.table
        return [*table.sites, ALL_SITES] if table.pooled else list(table.sites)

    @property
    def firm(self) -> str:
        """The name of the row for all the sites, or for the only one."""
        return self.sites[-1]

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        """The values and their weights, as [site, period], with 0 for both where there is none."""
        problem, values = self.problem, self.problem.observed[self.series.column]
        weights = problem.work(self.series)
        if self.quantity == "rate" and not self.counts:
            weights = problem.exposures.get("hours", weights)
        weights = np.where(np.isfinite(values), np.nan_to_num(weights[:, : values.shape[1]]), 0.0)
        values = np.nan_to_num(values if self.counts else values * weights)
        if problem.table.pooled:
            values, weights = (np.vstack([each, each.sum(axis=0)]) for each in (values, weights))
        return values, weights

    def over(self, periods: slice) -> tuple[Floats, Floats, Floats]:
        """What was recorded, as [site]: the cases, their exposure, and the figure."""
        values, weights = (each[:, periods].sum(axis=1) for each in self.cells)
        known = np.where(weights > 0, 1.0, np.nan)
        total = self.counts and self.quantity != "rate"
        figure = values * known if total else self.base * values / (weights * known)
        cases = values if self.counts else values * np.nan
        return cases, weights if self.series.exposure else weights * np.nan, figure

    def year_to(self, stop: int) -> slice:
        return slice(max(0, stop - periods_a_year(self.problem.table.axis)), stop)

    @property
    def elapsed(self) -> slice:
        timeline = self.problem.timeline
        return slice(timeline.fitted - timeline.elapsed, timeline.fitted)

    def cases_in(self, periods: int) -> Floats:
        """[site]: those of the data's last periods. NaN where the series is no count."""
        fitted = self.problem.timeline.fitted
        return self.over(slice(fitted - periods, fitted))[0]

    def judge(self, summary: Summary, site: str) -> Target | None:
        """The study's target at one site, or None where the summary does not judge it."""
        problem, chance = self.problem, summary.chance(site)
        limit = problem.study.settings.forecast.target
        # A target in cases is the whole firm's.
        if limit is None or math.isnan(chance) or (self.quantity == "cases" and site != self.firm):
            return None
        if self.target is None or problem.goal.sign < 0 or site not in self.sites:
            return Target(limit, chance, math.nan)
        most = limit
        if self.quantity == "rate":
            most *= summary.estimate(site, self.series.exposure).value / self.base
        so_far = self.cases_in(summary.elapsed)[self.sites.index(site)]
        return Target(limit, chance, float(np.floor(most + 1e-9) - so_far))

    def meets(self, figure: float, limit: float) -> bool:
        return self.problem.goal.sign * (figure - limit) <= 1e-9


def year(measure: Measure, summary: Summary) -> pd.DataFrame:
    """`year.csv`: a row for each site, and for all of them."""
    sites, fitted = measure.sites, measure.problem.timeline.fitted
    cases, exposure, so_far = measure.over(measure.elapsed)
    ends = [summary.estimate(site, measure.quantity) for site in sites]
    unjudged = Target(math.nan, math.nan, math.nan)
    targets = [unjudged] * len(sites)
    if measure.target is not None:
        targets = [measure.judge(summary, site) or unjudged for site in sites]
    return pd.DataFrame(
        {
            "site": sites,
            "cases": cases,
            "exposure": exposure,
            "so_far": so_far,
            "rolling": measure.over(measure.year_to(fitted))[2],
            "q05": [each.low for each in ends],
            "q50": [each.value for each in ends],
            "q95": [each.high for each in ends],
            "year_exposure": [summary.estimate(s, measure.series.exposure).value for s in sites],
            "target": [float(each.limit) for each in targets],
            "chance": [each.chance for each in targets],
            "cases_allowed": [each.cases_allowed for each in targets],
        }
    )


def rolling(measure: Measure) -> pd.DataFrame:
    """`rolling.csv`: the whole firm's twelve months up to each period, or as many as there are."""
    timeline = measure.problem.timeline
    spans = [measure.year_to(stop) for stop in range(1, timeline.fitted + 1)]
    rows = [
        (label, span.stop - span.start, *(each[-1] for each in measure.over(span)))
        for label, span in zip(timeline.labels, spans, strict=False)
    ]
    return pd.DataFrame(rows, columns=["time", "periods", "cases", "exposure", "rolling"])
