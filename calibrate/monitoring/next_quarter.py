"""The sites with the most cases to come, and how such lists have done before."""

import math

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate._core.result import Result
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.objective import periods_a_year
from calibrate.inference.problem import Problem
from calibrate.model import families
from calibrate.monitoring.findings import (
    BY_CASES,
    BY_FORECAST,
    BY_HOURS,
    NextQuarter,
    Signals,
    TrackRecord,
)

_LISTED = 1 / 5


def next_quarter(ahead: Forecast, signals: Signals) -> list[Result]:
    """The list and its track record; nothing unless several sites have counts to come.

    `ahead` is of the next twelve months.
    """
    problem, series = ahead.problem, ahead.problem.main_series
    quarter = slice(problem.timeline.fitted, problem.timeline.fitted + _quarter(problem))
    joint = ahead.joint.known_sites()
    exposure = np.nan_to_num(joint.exposure(series.exposure)[:, quarter])
    if series.family not in families.COUNTS or exposure.any(axis=1).sum() < 2:
        return []
    level = joint.level(series, joint.outputs([series.output]))[..., quarter]
    cases = joint.drawn(series, level, exposure, stream(ahead.seed, "next quarter")).sum(axis=-1)
    low, high = np.quantile(cases, [0.05, 0.95], axis=0, method="inverted_cdf")
    table = pd.DataFrame(
        {
            "site": problem.table.sites,
            "exposure": exposure.sum(axis=1) if series.exposure else np.nan,
            "expected": families.mean(series, level, exposure).sum(axis=-1).mean(axis=0),
            "q05": low,
            "q95": high,
        }
    )[exposure.any(axis=1)].sort_values("expected", ascending=False, ignore_index=True)
    table["share"] = table["expected"] / table["expected"].sum()
    table["listed"] = table.index < math.ceil(_LISTED * len(table))
    listing = NextQuarter(table, problem.timeline.describe(quarter))
    return [listing, track_record(problem, signals)]


def track_record(problem: Problem, signals: Signals) -> TrackRecord:
    """`track_record.csv`: the cases at the top fifth of each list, quarter by quarter.

    The fit has seen those quarters, so the signals' forecasts stand in for it. Every list is
    made from earlier periods alone, of the sites that were at work on both sides of its date.
    """
    series, span, fitted = problem.main_series, _quarter(problem), problem.timeline.fitted
    values, year = problem.observed[series.column], periods_a_year(problem.table.axis)
    work = np.where(np.isfinite(values), problem.work(series)[:, :fitted], np.nan)
    own = signals.table[signals.table["output"] == series.column]
    expected = own.pivot(index="site", columns="time", values="expected").reindex(
        index=problem.table.sites, columns=problem.timeline.labels[:fitted]
    )
    rates, rows = expected.to_numpy(float) / problem.exposure(series)[:, :fitted], []
    for origin in range(fitted - span, max(min(year, fitted // 2), 1) - 1, -span):
        sites = np.isfinite(work[:, origin - 1] + work[:, origin] + rates[:, origin])
        if sites.sum() < 2:
            continue
        pace = np.nanmean(work[sites, max(origin - span, 0) : origin], axis=1)
        orders = {
            BY_FORECAST: pace * rates[sites, origin],
            BY_CASES: np.nansum(values[sites, max(origin - year, 0) : origin], axis=1),
        } | ({BY_HOURS: pace} if series.exposure else {})
        cases = np.nansum(values[sites, origin : origin + span], axis=1)
        when = problem.timeline.labels[origin]
        rows += [
            (when, by, sites.sum(), cases.sum(), at_top(each, cases)) for by, each in orders.items()
        ]
    columns = ["time", "list", "sites", "cases", "at_top_fifth"]
    return TrackRecord(
        pd.DataFrame(rows, columns=columns).sort_values("time", ignore_index=True, kind="stable")
    )


def at_top(order: Floats, cases: Floats) -> float:
    """The cases at the fifth of the sites that are highest in `order`. Ties share their places."""
    places = math.ceil(_LISTED * len(order))
    edge = np.sort(order)[-places]
    above = order > edge
    return float(cases[above].sum() + (places - above.sum()) * cases[order == edge].mean())


def _quarter(problem: Problem) -> int:
    """Its periods. With yearly records it is a year."""
    return max(1, round(periods_a_year(problem.table.axis) / 4))
