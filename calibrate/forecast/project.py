"""A new project's cases, and a target that it can expect to meet. The firm's figures stay."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from statistics import geometric_mean
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate._core.errors import InputError
from calibrate.forecast.findings import Project
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.problem import Problem
from calibrate.latent.covariates import trade_power
from calibrate.model import families
from calibrate.model.definition import Trade
from calibrate.settings import limits
from calibrate.study.trades import trades_of

TARGET_CHANCE = 0.8
# From the first month after the data, or by month.
MonthlyHours: TypeAlias = Sequence[float] | Mapping[Any, float] | pd.Series


@dataclass(frozen=True, eq=False)
class Staffing:
    """A project's hours, by its own months and by the periods that follow the data."""

    by_month: pd.Series
    by_period: Floats

    @classmethod
    def of(cls, problem: Problem, hours: MonthlyHours) -> Self:
        """A month's hours are spread evenly over its days."""
        series, axis, fitted = problem.main_series, problem.table.axis, problem.timeline.fitted
        if not (axis.period and series.exposure == "hours" and series.family in families.COUNTS):
            raise InputError("hours: a new project needs a fit to dated cases and hours; add those")
        first = pd.Period(axis.start(fitted) - timedelta(days=1), "M") + 1
        by_month = _by_month(hours, first)
        months = pd.period_range(by_month.index[0], by_month.index[-1] + 1)
        edges = np.array([axis.position_of(each.start_time.date()) for each in months]) - fitted
        limits.require_between("hours, periods", math.ceil(edges[-1]), 1, limits.HORIZON)
        so_far = np.interp(np.arange(math.ceil(edges[-1]) + 1), edges, [0, *by_month.cumsum()])
        return cls(by_month, np.diff(so_far))


def _by_month(hours: MonthlyHours, first: pd.Period) -> pd.Series:
    """With every month from the first that has hours to the last."""
    try:
        given = pd.Series(hours, dtype=float)
        if pd.api.types.is_integer_dtype(given.index):
            given.index = pd.period_range(first, periods=len(given))
        given.index = pd.PeriodIndex([pd.Period(each, "M") for each in given.index], "M")
    except (TypeError, ValueError):
        raise InputError('hours: give a number for each month, or {"2027-03": 4000}') from None
    if not (np.isfinite(given).all() and (given >= 0).all() and given.any()):
        raise InputError("hours: give 0 or more for each month, and more than 0 for some")
    given = given[given > 0].groupby(level=0).sum()
    if given.index[0] < first:
        raise InputError(
            f"hours: the data go on after {given.index[0]}; start a new project in {first} or "
            "later, and put one that has begun in the data"
        )
    return given.reindex(pd.period_range(given.index[0], given.index[-1]), fill_value=0.0)


@dataclass(frozen=True, eq=False)
class NewSite:
    """The posterior predictive at a site that the fit has not seen, over a forecast's window."""

    forecast: Forecast

    @cached_property
    def _joint(self) -> JointDraws:
        joint = self.forecast.thinned(4 * self.forecast.posterior.equations.batching.samples)
        return joint.at_site(joint.sites[-1])

    @cached_property
    def _level(self) -> Floats:
        """[draw, 1, period after the data], at the firm's usual trade."""
        joint, problem = self._joint, self.forecast.problem
        series = problem.main_series
        outputs = joint.outputs([series.output], self.forecast.actions)
        level = joint.level(series, outputs)[..., problem.timeline.fitted :]
        if problem.table.pooled:
            return level
        # One record cannot show how sites differ, so that comes from the prior.
        if not (spread := series.anchor and problem.parameters[series.anchor].site_spread):
            raise InputError(
                "hours: this model needs several sites to forecast a new one; add some"
            )
        scores = stream(self.forecast.seed, "new site").normal(size=(len(joint), 1, 1))
        return np.asarray(level * np.exp(spread * scores))

    @cached_property
    def _usual_trade_rate(self) -> float:
        return geometric_mean(each.rate for each in trades_of(self.forecast.problem.study))

    def project(self, staffing: Staffing, trade: Trade | None) -> Project:
        """`project.csv`. The target is the fewest cases that have `TARGET_CHANCE`, or more."""
        joint, problem, level = self._joint, self.forecast.problem, self._level
        series, rng = problem.main_series, stream(self.forecast.seed, "project")
        if trade:
            power = np.reshape(trade_power(series, joint.values), (-1, 1, 1))
            level = level * (trade.rate / self._usual_trade_rate) ** power
        cases = joint.drawn(series, level, staffing.by_period, rng).sum(axis=(1, 2))
        chances = {"q05": 0.05, "q50": 0.5, "q95": 0.95, "target_cases": TARGET_CHANCE}
        ends = np.quantile(cases, list(chances.values()), method="inverted_cdf")
        hours, (first, last) = staffing.by_month.sum(), staffing.by_month.index[[0, -1]]
        row = {
            "trade": trade.code if trade else "",
            "first": str(first),
            "last": str(last),
            "hours": hours,
            "mean": cases.mean(),
            **dict(zip(chances, ends, strict=True)),
            "target_rate": ends[-1] * problem.table.rate_base.hours / hours,
            "chance": (cases <= ends[-1]).mean(),
        }
        return Project(pd.DataFrame([row]), [each.label for each in self.forecast.actions])
