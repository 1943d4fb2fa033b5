"""Which sites need a visit, and whose reporting needs a check."""

import numpy as np
import pandas as pd
from scipy import stats

from calibrate._core.arrays import Booleans, Floats
from calibrate.forecast.bands import Predictive
from calibrate.forecast.findings import MATERIALLY_WORSE, SURELY_WORSE
from calibrate.forecast.league import league
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.monitoring.findings import (
    ABOVE,
    BLANK,
    DROP,
    FALLEN,
    FALSE_ALARMS,
    FEW,
    SIGNAL,
    WORSENING,
    Signals,
)
from calibrate.monitoring.year import Measure

# Real rates differ, but seldom down to this share of the middle site's.
_FEW = 1 / 3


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
    blank = np.isnan(problem.observed[main.column][:, latest])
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
            [working & blank, np.isin(names, flags["site"][falls]), working & few],
            [BLANK, FALLEN, FEW],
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
    """Each site's underlying level now over the firm's, and the chance that it is worse."""
    problem, series = measure.problem, measure.series
    level = prediction.joint.underlying(series, prediction.outputs)
    level = level[:, : len(working), problem.timeline.fitted - 1]
    weights = np.nansum(problem.exposure(series)[:, problem.timeline.fitted :], axis=1)
    if not measure.comparable or working.sum() < 2 or (level[:, working] <= 0).any():
        return np.full(len(working), np.nan), np.full(len(working), np.nan)
    ratios = level / np.average(level[:, working], axis=1, weights=weights[working])[:, None]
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
