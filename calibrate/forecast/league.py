"""Sites side by side, by their pooled estimates, so that one accident does not damn a small one."""

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats
from calibrate.forecast.bands import Predictive
from calibrate.forecast.findings import League
from calibrate.forecast.objective import periods_a_year, rate_base, rate_unit
from calibrate.model import families


def league(prediction: Predictive) -> League:
    """`league.csv`, best first: each site's underlying level now, and its change in a year."""
    joint = prediction.joint
    problem = joint.problem
    series = problem.main_series
    sites, fitted = len(problem.table.sites), problem.timeline.fitted
    observed, periods = problem.observed[series.column], np.arange(fitted)
    seen = np.isfinite(observed)
    exposure = np.where(seen, problem.work(series)[:, :fitted], 0.0)
    base = rate_base(problem, series)

    # A finished site stands where it ended.
    now = np.where(problem.is_open[:-1], fitted - 1, (seen * periods).max(axis=1))
    year = periods_a_year(problem.table.axis) if problem.table.axis.period else fitted
    before = np.maximum(now - year, seen.argmax(axis=1))
    level = families.mean(series, joint.underlying(series, prediction.outputs), base)
    draws, earlier = (level[:, np.arange(sites), at] for at in (now, before))
    change = np.where(seen.any(axis=1) & (before < now), draws - earlier, np.nan)

    def own(cells: Booleans) -> Floats:
        total = (exposure * cells).sum(axis=1)
        return np.asarray(base * np.nansum(observed * cells, 1) / np.where(total, total, np.nan))

    sign = problem.goal.sign if series is problem.headline else 1
    places = (sign * draws).argsort(axis=1).argsort(axis=1) + 1
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    best, worst = np.quantile(places, [0.05, 0.95], axis=0, method="inverted_cdf")
    changes = np.quantile(change, [0.5, 0.05, 0.95], axis=0)
    table = pd.DataFrame(
        {
            "site": problem.table.sites,
            "output": series.column,
            "total": np.nansum(observed, axis=1),
            "exposure": exposure.sum(axis=1),
            "own": own(seen),
            "mean": draws.mean(axis=0),
            "q05": low,
            "q95": high,
            "rank_low": best,
            "rank_high": worst,
            "p_worst": (places == sites).mean(axis=0),
            "q50": middle,
            "own_recent": own(periods > now[:, None] - year),
            "since": [problem.timeline.labels[at] for at in before],
            **dict(zip(("change", "change_low", "change_high"), changes, strict=True)),
            "p_worse": np.where(np.isnan(changes[0]), np.nan, (sign * change > 0).mean(axis=0)),
        }
    ).sort_values("q50", ascending=sign > 0, ignore_index=True)
    table.insert(1, "rank", np.arange(1, sites + 1))
    unit = series.label or series.column
    if series.exposure:
        unit = f"{unit} {rate_unit(problem, series)}"
    return League(table, unit, when=problem.timeline.describe(slice(fitted - 1, fitted)))
