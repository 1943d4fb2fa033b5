"""Signals: the periods, and runs of periods, that earlier data made too unlikely to be chance."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate.inference.problem import ALL_SITES, Problem
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.model.table import YEARS
from calibrate.monitoring.findings import DROP, FALSE_ALARMS, HIGH, RUN, Signal, Signals
from calibrate.monitoring.sequential import OUTLYING, Record, predictives

_RUN_YEARS = (0.25, 0.5, 1.0)


@dataclass(frozen=True, eq=False)
class Evidence:
    """For one kind of signal, each cell's most telling span of periods. Each is [site, period]."""

    # The tail probability, multiplied by the number of spans that were tried.
    p: Floats
    periods: Floats
    observed: Floats
    expected: Floats


@dataclass(frozen=True, eq=False)
class Judgement:
    """A record beside its forecasts. Each array is [site, period]."""

    q05: Floats
    q95: Floats
    # Two-sided, for the period alone.
    p: Floats
    evidence: dict[str, Evidence]

    def signals(self, allowance: float) -> Any:
        """Each cell's kind of signal, or "". A period's sites and kinds share the allowance."""
        level = allowance / len(self.evidence) / np.maximum(np.isfinite(self.p).sum(axis=0), 1)
        return np.select([each.p <= level for each in self.evidence.values()], [*self.evidence], "")


def judge(record: Record) -> Judgement:
    """Each cell's tail probabilities, alone and with the periods before it."""
    spans = _spans(record.years)
    forecasts, seen = predictives(record, [1, *spans]), np.isfinite(record.values)
    single, values = forecasts[1], record.values
    above, below, q95 = single.at_least(values), single.at_most(values), single.quantile(0.95)
    # One outlying period is a signal of its own, and makes no run.
    capped = np.where(above < OUTLYING, q95, values)
    # A run that has ended is no news.
    lately = _sums(values - single.mean, max(1, round(_RUN_YEARS[0] / record.years)))
    runs, drops = [], [(below, 1, values, single.mean)]
    for span in spans:
        total, forecast = _sums(values, span), forecasts[span]
        rising = np.where(seen & (lately > 0), _sums(capped, span), np.nan)
        falling = np.where(seen & (lately < 0), total, np.nan)
        runs.append((forecast.at_least(rising), span, total, forecast.mean))
        drops.append((forecast.at_most(falling), span, total, forecast.mean))
    evidence = {
        HIGH: _most_telling([(above, 1, values, single.mean)]),
        RUN: _most_telling(runs),
        DROP: _most_telling(drops),
    }
    p = np.minimum(2 * np.minimum(above, below), 1)
    return Judgement(single.quantile(0.05), q95, p, evidence)


def judge_sites(record: Record, allowance: float) -> list[tuple[Record, Judgement, Any]]:
    """The sites with their signals, and then the total of many, which has half the allowance."""
    records = [record]
    if len(record.values) > 1 and record.counts:
        seen = np.isfinite(record.values)
        values, exposure = (
            np.where(seen.any(axis=0), np.where(seen, each, 0).sum(axis=0), np.nan)[None]
            for each in (record.values, record.exposure)
        )
        records.append(replace(record, values=values, exposure=exposure))
    judged = [(each, judge(each)) for each in records]
    return [(each, found, found.signals(allowance / len(records))) for each, found in judged]


def signals(problem: Problem) -> Signals:
    """`signals.csv`, with the figures behind each signal of the latest period."""
    timeline, frames, latest = problem.timeline, [], []
    records = {each.column: record for each in problem.series if (record := _record(problem, each))}
    for column, whole in records.items():
        groups = judge_sites(whole, FALSE_ALARMS / len(records))
        for sites, (record, found, kinds) in zip(
            (problem.table.sites, (ALL_SITES,)), groups, strict=False
        ):
            cells = {"observed": record.values, "q05": found.q05, "q95": found.q95, "p": found.p}
            frame = pd.DataFrame(
                {
                    "site": np.repeat(sites, timeline.fitted),
                    "output": column,
                    "time": np.tile(timeline.labels[: timeline.fitted], len(sites)),
                    **{name: each.ravel() for name, each in cells.items()},
                    "signal": kinds.ravel(),
                }
            )
            frames.append(frame.dropna(subset="observed"))
            for site in np.flatnonzero(kinds[:, -1]):
                kind = str(kinds[site, -1])
                evidence, cell = found.evidence[kind], (site, -1)
                latest.append(
                    Signal(
                        site=sites[site],
                        output=column,
                        signal=kind,
                        p=float(evidence.p[cell]),
                        periods=int(evidence.periods[cell]),
                        observed=float(evidence.observed[cell]),
                        expected=float(evidence.expected[cell]),
                    )
                )
    columns = ["site", "output", "time", "observed", "q05", "q95", "p", "signal"]
    table = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)
    return Signals(table, latest=sorted(latest, key=lambda each: each.p))


def _record(problem: Problem, series: Series) -> Record | None:
    """None for a series that is neither a count nor above zero."""
    values, counts = problem.observed[series.column], series.family in families.COUNTS
    if np.isnan(values).all() or (not counts and (values <= 0).any()):
        return None
    exposure = problem.exposure(series)[:, : values.shape[1]]
    return Record(values, exposure, YEARS[str(problem.table.axis.period)], counts)


def _spans(years: float) -> list[int]:
    """The lengths of a run, in periods."""
    return sorted({2, *(max(3, round(each / years)) for each in _RUN_YEARS)})


def _sums(values: Floats, span: int) -> Floats:
    """The total of each period and those just before it, passing over gaps."""
    return np.asarray(pd.DataFrame(values.T).rolling(span, min_periods=1).sum()).T


def _most_telling(spans: list[tuple[Floats, int, Floats, Floats]]) -> Evidence:
    figures = np.array([np.broadcast_arrays(*each) for each in spans])
    best = np.nan_to_num(figures[:, 0], nan=2).argmin(axis=0)
    p, periods, observed, expected = np.take_along_axis(figures, best[None, None], axis=0)[0]
    return Evidence(len(spans) * p, periods, observed, expected)
