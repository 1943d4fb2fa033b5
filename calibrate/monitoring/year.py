"""Where the year stands and where it is heading, beside the rolling twelve months."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate.forecast.bands import CHANCE
from calibrate.inference.problem import ALL_SITES, Problem, is_rate
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.monitoring.scope import periods_a_year


@dataclass(frozen=True, eq=False)
class Measure:
    """The figure that a review follows: the main series as a rate, a total or a mean."""

    problem: Problem

    @property
    def series(self) -> Series:
        return self.problem.headline or self.problem.series[0]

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
    def base(self) -> float:
        return self.problem.table.rate_base.hours if self.series.exposure == "hours" else 1.0

    @property
    def sites(self) -> list[str]:
        """The last stands for the whole firm."""
        return [*self.problem.table.sites, *[ALL_SITES] * self.problem.table.pooled]

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        """The values and their weights, as [site, period], with 0 for both where there is none."""
        problem, values = self.problem, self.problem.observed[self.series.column]
        weights = problem.exposure(self.series)
        if self.quantity == "rate" and not self.counts:
            weights = problem.exposures.get("hours", weights)
        weights = np.where(np.isfinite(values), np.nan_to_num(weights[:, : values.shape[1]]), 0.0)
        values = np.nan_to_num(values) * (1 if self.counts else weights)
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


def year(measure: Measure, summary: pd.DataFrame) -> pd.DataFrame:
    """`year.csv`: a row for each site, and for all of them."""
    problem, target = measure.problem, measure.target

    def forecast(quantity: str | None, column: str) -> Floats:
        rows = summary[summary["quantity"] == quantity].set_index("site")
        return np.asarray(rows[column].reindex(measure.sites), dtype=float)

    cases, exposure, so_far = measure.over(measure.elapsed)
    table = pd.DataFrame(
        {
            "site": measure.sites,
            "cases": cases,
            "exposure": exposure,
            "so_far": so_far,
            "rolling": measure.over(measure.year_to(problem.timeline.fitted))[2],
            **{each: forecast(measure.quantity, each) for each in ("q05", "q50", "q95")},
            "year_exposure": forecast(measure.series.exposure, "mean"),
            "target": np.nan if target is None else target,
            "chance": np.nan if target is None else forecast(CHANCE, "mean"),
        }
    )
    most = table["target"]
    if measure.quantity == "rate":
        most = most * table["year_exposure"] / measure.base
    table["cases_allowed"] = np.floor(most + 1e-9) - cases if problem.goal.sign > 0 else np.nan
    if measure.quantity == "cases":
        # A target in cases is the whole firm's.
        table.loc[table.index[:-1], ["target", "chance", "cases_allowed"]] = np.nan
    return table


def rolling(measure: Measure) -> pd.DataFrame:
    """`rolling.csv`: the whole firm's twelve months up to each period, or as many as there are."""
    timeline = measure.problem.timeline
    spans = [measure.year_to(stop) for stop in range(1, timeline.fitted + 1)]
    rows = [
        (label, span.stop - span.start, *(each[-1] for each in measure.over(span)))
        for label, span in zip(timeline.labels, spans, strict=False)
    ]
    return pd.DataFrame(rows, columns=["time", "periods", "cases", "exposure", "rolling"])
