"""A verdict on each dated change, and how much longer an open one would take to settle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core import links
from calibrate._core.arrays import Booleans, Floats
from calibrate._core.distributions import Z95
from calibrate.forecast.bands import Predictive
from calibrate.forecast.findings import Estimate
from calibrate.latent.changes import DatedChange
from calibrate.model import families
from calibrate.model.table import YEARS
from calibrate.monitoring.findings import (
    CLEAR_CHANGE,
    FELL,
    HARMED,
    HELPED,
    LONGEST_WAIT_MONTHS,
    ROSE,
    TOO_EARLY,
    Changes,
    Trial,
)
from calibrate.monitoring.year import Measure

# For a power of 80%.
_Z80 = 0.8416
COLUMNS = ["site", "change", "output", "ratio", "low", "high", "verdict"]


def changes(measure: Measure, prediction: Predictive, waiting: Sequence[str]) -> Changes:
    """`changes.csv`, with a row too for each change that is `waiting` for data."""
    problem = measure.problem
    dated = problem.discrepancy.changes()
    dated.sort(key=lambda each: (each.series is not measure.series, each.number))
    judged = [_judged(prediction, each, measure.firm) for each in dated]
    main = {"site": measure.firm, "output": measure.series.column, "verdict": TOO_EARLY}
    judged += [(main | {"change": name}, Trial()) for name in waiting]
    table = pd.DataFrame([row for row, _ in judged], columns=COLUMNS)
    table = table.astype({"ratio": float, "low": float, "high": float})
    return Changes(table, [trial for _, trial in judged])


def _judged(
    prediction: Predictive, change: DatedChange, whole: str
) -> tuple[dict[str, Any], Trial]:
    joint, series = prediction.joint, change.series
    problem, support = joint.problem, families.support(series)
    count, fitted = len(problem.table.sites), problem.timeline.fitted
    size = np.broadcast_to(change.size(joint.values)[:, 0], len(joint))
    seen = np.isfinite(problem.observed[series.column])
    after, treated = change.after(fitted)[:-1] * seen, np.isfinite(change.starts[:-1])
    level = joint.level(series, prediction.outputs)[:, :count, :fitted]
    # On a log link this is the step itself; on the others it is the ratio of the means.
    typical = np.average(level[:, after > 0], axis=1) if after.any() else level[:, :, -1].mean(1)
    ratio = Estimate.median_of(typical / links.moved(typical, -size, support))
    verdict, ends = TOO_EARLY, np.quantile(size, [0.05, 0.95])
    if ends.prod() > 0 and series.output != problem.goal.output.name:
        verdict = ROSE if ends[0] > 0 else FELL
    elif ends.prod() > 0:
        loss = problem.goal.sign * (-1 if series.complement else 1) * ends[0]
        verdict = HARMED if loss > 0 else HELPED
    names = [site for site, has in zip(problem.table.sites, treated, strict=True) if has]
    prior = problem.priors.get(change.name)
    months = clear = None
    if verdict == TOO_EARLY and prior is not None and after.any():
        ends = change.size({change.name: prior.quantile([0.05, 0.95])})
        information = after * _information(prediction, change, level)
        prior_sd = np.ptp(ends) / (2 * Z95)
        waits, precision = _precision_to_come(size, prior_sd, information, change)
        months = _first(waits, abs(size.mean()) * np.sqrt(precision + prior_sd**-2) >= Z95)
        if support == links.POSITIVE:
            clear = _first(waits, -np.log1p(-CLEAR_CHANGE) * np.sqrt(precision) >= Z95 + _Z80)
    row = {
        "site": whole if treated.all() else ", ".join(names),
        "change": change.title,
        "output": series.column,
        "ratio": ratio.value,
        "low": ratio.low,
        "high": ratio.high,
        "verdict": verdict,
    }
    return row, Trial(len(names), count - len(names), change.programme is not None, months, clear)


def _information(prediction: Predictive, change: DatedChange, level: Floats) -> Floats:
    """[site, period]: each value's Fisher information on a step in its link scale."""
    series, (_, sites, periods) = change.series, level.shape
    exposure = prediction.joint.problem.exposure(series)[:, :periods]
    mean = families.mean(series, level, exposure)
    step = 1e-3 * change.unit
    moved = families.mean(series, links.moved(level, step, families.support(series)), exposure)
    noise = (prediction.series[series.column][:, :sites, :periods] - mean).var(axis=0)
    slope = (moved - mean).mean(axis=0) / step
    return np.asarray(np.nan_to_num(slope**2 / np.where(noise > 0, noise, np.nan)))


def _precision_to_come(
    size: Floats, prior_sd: float, information: Floats, change: DatedChange
) -> tuple[Floats, Floats]:
    """Each wait in months, and the precision that the data alone would then give the step.

    More data shrink only the part of the variance that is due to the periods since the start. The
    rest, from the level before it and from the trend, stays.
    """
    months = 12 * YEARS[str(change.timeline.axis.period)]
    more = np.arange(1, int(LONGEST_WAIT_MONTHS / months) + 1, dtype=np.float64)
    learned = 1 / size.var() - 1 / prior_sd**2
    if learned <= 0:
        return more * months, np.zeros(len(more))
    lasting = max(1 / learned - 1 / information.sum(), 0.0)
    total = information.sum() + more * information[:, -3:].sum(axis=0).max()
    return more * months, 1 / (lasting + 1 / total)


def _first(waits: Floats, enough: Booleans) -> int | None:
    return int(np.ceil(waits[enough][0] - 1e-9)) if enough.any() else None
