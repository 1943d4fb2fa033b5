"""A review's tables, with the reader's own words for its rate, its cases and its periods."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from calibrate._core.words import number
from calibrate.forecast.fit import Fit
from calibrate.model import families
from calibrate.monitoring.scope import periods_a_year
from calibrate.monitoring.year import Measure
from calibrate.report import labels
from calibrate.report.events import Found, found_in
from calibrate.report.style import shortened
from calibrate.store.results import Results


def counted(count: float, plural: str) -> str:
    """Such as "1 case", "3 cases" and "no cases"."""
    if count == 1:
        for many, one in (("cases", "case"), ("misses", "miss"), ("inspections", "inspection")):
            if many in plural:
                return f"1 {plural.replace(many, one, 1)}"
        first, _, rest = plural.partition(" ")
        return (
            f"1 {first.removesuffix('s')} {rest}".strip()
            if first.endswith("s")
            else f"1 {plural.removesuffix('s')}"
        )
    return f"{number(count, 12) if count else 'no'} {plural}"


def figure(value: float) -> str:
    """A rate as firms state it, to two decimals, or a larger figure to three digits."""
    return f"{value:.2f}" if 0.1 <= value < 10 and value % 1 else number(value, 3 - (value < 0.1))


@dataclass(frozen=True, eq=False)
class Review:
    """The results of a review, as its sentences and charts need them."""

    results: Results
    fit: Fit

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.results.tables[table]

    @cached_property
    def measure(self) -> Measure:
        return Measure(self.fit.problem)

    @cached_property
    def firm(self) -> Any:
        """The row of `year.csv` for all the sites."""
        return self["year"].iloc[-1]

    @cached_property
    def events(self) -> list[Found]:
        """The steps and clusters that the fit found, the latest first."""
        return found_in(self.fit)

    @property
    def period(self) -> str:
        return str(self.fit.problem.table.axis.period)

    @property
    def latest(self) -> str:
        return self.when(self.fit.problem.timeline.fitted - 1)

    @property
    def window(self) -> str:
        timeline = self.fit.problem.timeline
        first, last = (
            timeline.axis.start(timeline.whole_window.start),
            timeline.axis.end(len(timeline.axis) - 1),
        )
        if (first.month, first.day, last.month, last.day, last.year) == (1, 1, 12, 31, first.year):
            return str(first.year)
        return timeline.describe_window(whole=True)

    @property
    def last_year(self) -> str:
        """What the rolling figure covers."""
        fitted = self.fit.problem.timeline.fitted
        if self.period == "year":
            return self.latest
        whole = fitted >= periods_a_year(self.fit.problem.table.axis)
        return (
            "the last 12 months" if whole else f"the {counted(fitted, f'{self.period}s')} recorded"
        )

    @property
    def cases(self) -> str:
        return self.noun(self.measure.series.column)

    @property
    def name(self) -> str:
        """What the figure that the review follows is called."""
        series = self.measure.series
        if self.measure.quantity != "rate":
            return f"{'count' if self.measure.counts else 'level'} of {self.cases}"
        if series.family in families.OUT_OF_TRIALS:
            return f"share of {self.cases}"
        return (
            self.fit.study.settings.review.rate_name or self.fit.problem.table.rate_name or "rate"
        )

    @property
    def definition(self) -> str:
        """Of the rate, where it is one."""
        series, per = self.measure.series, self.fit.problem.table.rate_base.label
        if self.measure.quantity != "rate" or series.exposure not in (None, "hours"):
            return ""
        return f"The {self.name} is {self.cases if self.measure.counts else 'cases'} per {per}."

    def noun(self, column: str) -> str:
        return labels.of_series(self.fit)[column].replace("_", " ")

    def when(self, period: int) -> str:
        timeline = self.fit.problem.timeline
        if self.period in ("week", "four-week period"):
            day = timeline.axis.end(period)
            return f"the {self.period} to {day.day} {day:%B %Y}"
        return timeline.describe(slice(period, period + 1))

    def site(self, name: str) -> str:
        return shortened(name) if name in self.fit.problem.table.sites else "All sites together"
