"""What needs a look: periods too unlikely to be chance, and the sites to visit or check."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from calibrate._core.arrays import Booleans, Floats
from calibrate.forecast.bands import Predictive
from calibrate.forecast.findings import MATERIALLY_WORSE, SURELY_WORSE
from calibrate.forecast.league import league
from calibrate.inference.problem import ALL_SITES, Problem
from calibrate.inference.sequential import OUTLYING, Record, predictives, record_of
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.monitoring.findings import (
    ABOVE,
    BLANK,
    DROP,
    FALLEN,
    FALSE_ALARMS,
    FEW,
    HIGH,
    RUN,
    SCARCE,
    SIGNAL,
    WORSENING,
    Signal,
    Signals,
)
from calibrate.monitoring.late_cases import too_few
from calibrate.monitoring.year import Measure

_RUN_YEARS = (0.25, 0.5, 1.0)
# Real rates differ, but seldom down to this share of the middle site's.
_FEW = 1 / 3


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

    expected: Floats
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
    return Judgement(single.mean, single.quantile(0.05), q95, p, evidence)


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
    records = {
        each.column: record for each in problem.series if (record := record_of(problem, each))
    }
    for column, whole in records.items():
        groups = judge_sites(whole, FALSE_ALARMS / len(records))
        for sites, (record, found, kinds) in zip(
            (problem.table.sites, (ALL_SITES,)), groups, strict=False
        ):
            cells = {"observed": record.values, "q05": found.q05, "q95": found.q95, "p": found.p}
            cells["expected"] = found.expected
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
    columns = ["site", "output", "time", "observed", "q05", "q95", "p", "expected", "signal"]
    table = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)
    return Signals(table, latest=sorted(latest, key=lambda each: each.p))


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


def sites(
    measure: Measure, prediction: Predictive, year: pd.DataFrame, signals: Signals
) -> pd.DataFrame:
    """`sites.csv`, the most pressing first."""
    problem, main = measure.problem, measure.series
    names, latest = np.array(problem.table.sites), problem.timeline.fitted - 1
    planned = np.nansum(problem.exposure(main)[:, latest + 1 :], axis=1) > 0
    begun = np.isfinite(problem.observed[main.column]).any(axis=1)
    working = problem.is_open[:-1] & planned & begun
    ratio, worse = _against_the_firm(measure, prediction, working)
    flags = pd.DataFrame(signals.latest, columns=["site", "output", "signal"])
    falls, on_main = flags["signal"] == DROP, flags["output"] == main.column
    bad = on_main & (falls if problem.goal.sign < 0 or main.complement else ~falls)
    counted = [each for each in problem.series if each.family in families.COUNTS]
    falls &= flags["output"].isin([each.column for each in counted])
    few = np.any([np.zeros(len(names)), *(_few(measure, each) for each in counted)], axis=0)
    day, idle = problem.table.axis.start(latest), problem.table.idle
    shut_down = np.array([day in idle.get(site, ()) for site in problem.table.sites])
    blank = np.isnan(problem.observed[main.column][:, latest]) & ~shut_down
    scarce = np.isin(names, list(too_few(problem, main)))
    high = (worse >= SURELY_WORSE) & (np.abs(np.log(ratio)) >= np.log1p(MATERIALLY_WORSE))
    table = year.iloc[: len(names)][["site", "rolling", "chance"]].assign(
        ratio=ratio,
        p_worse=worse,
        visit=np.select(
            [np.isin(names, flags["site"][bad]), high, working & _worsening(prediction)],
            [SIGNAL, ABOVE, WORSENING],
            "",
        ),
        check=np.select(
            [
                working & blank,
                np.isin(names, flags["site"][falls]),
                working & few,
                working & scarce,
            ],
            [BLANK, FALLEN, FEW, SCARCE],
            "",
        ),
    )
    # The flags come loudest first.
    loudest = {site: place for place, site in enumerate(flags["site"][bad].unique())}
    places = np.array([loudest.get(site, len(loudest)) for site in names], dtype=float)
    order = np.lexsort([-np.abs(np.log(ratio)), -worse.round(2), places])
    return table.iloc[order].reset_index(drop=True)


def _against_the_firm(
    measure: Measure, prediction: Predictive, working: Booleans
) -> tuple[Floats, Floats]:
    """Each site's underlying level now over the firm's, and the chance that it is worse.

    The sites weigh as they do in the firm's rolling figure, those that have since closed included.
    """
    problem, series = measure.problem, measure.series
    level = prediction.joint.underlying(series, prediction.outputs)
    level = level[:, : len(working), problem.timeline.fitted - 1]
    weights = measure.cells[1][: len(working), measure.year_to(problem.timeline.fitted)].sum(axis=1)
    if not measure.comparable or working.sum() < 2 or (level[:, working] <= 0).any():
        return np.full(len(working), np.nan), np.full(len(working), np.nan)
    ratios = level / np.average(level, axis=1, weights=weights)[:, None]
    sign = -problem.goal.sign if series.complement else problem.goal.sign
    known = np.where(working, 1.0, np.nan)
    return np.median(ratios, axis=0) * known, (sign * (ratios - 1) > 0).mean(axis=0) * known


def _worsening(prediction: Predictive) -> Booleans:
    """The sites whose level has clearly moved the wrong way in a year, by trend or by step."""
    problem = prediction.joint.problem
    worsening = league(prediction).worsening(problem.finished) if problem.table.pooled else []
    return np.isin(problem.table.sites, [each.site for each in worsening])


def _few(measure: Measure, series: Series) -> Booleans:
    """The sites whose last twelve months are clearly under a third of the middle site's rate."""
    problem, periods = measure.problem, measure.year_to(measure.problem.timeline.fitted)
    values = problem.observed[series.column][:, periods]
    exposure = np.where(np.isfinite(values), problem.exposure(series)[:, periods], 0).sum(axis=1)
    cases, known = np.nansum(values, axis=1), exposure > 0
    if series.exposure is None or known.sum() < 3:
        return np.zeros(len(cases), dtype=bool)
    least = _FEW * np.median(cases[known] / exposure[known]) * exposure
    return np.asarray(stats.poisson.cdf(cases, least) < FALSE_ALARMS / known.sum())
