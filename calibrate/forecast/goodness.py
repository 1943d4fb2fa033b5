"""The model beside a constant and a simple trend, on the data that it was fitted to."""

import numpy as np
import pandas as pd

from calibrate.forecast import baselines
from calibrate.forecast.bands import Predictive
from calibrate.forecast.baselines import kind_of
from calibrate.model import families


def goodness(prediction: Predictive) -> pd.DataFrame:
    """`goodness.csv`: each series' in-sample RMSE beside the baselines', and its 90% coverage."""
    joint = prediction.joint
    problem = joint.problem
    fitted, sites = problem.timeline.fitted, len(problem.table.sites)
    times = problem.timeline.positions[:fitted]
    rows = []
    for series in problem.series:
        observed = problem.observed[series.column]
        exposure = problem.exposure(series)[:, :fitted]
        level = joint.level(series, prediction.outputs).mean(axis=0)[:sites, :fitted]
        means = {"model": families.mean(series, level, exposure)}
        for name, slope in (("constant", False), ("trend", True)):
            means[name] = [
                baselines.fitted(
                    times, values, own if series.exposure else None, kind_of(series), slope
                )
                if np.isfinite(values).any()
                else values
                for values, own in zip(observed, exposure, strict=True)
            ]
        draws = prediction.series[series.column][:, :sites, :fitted]
        low, high = np.quantile(draws, [0.05, 0.95], axis=0, method="inverted_cdf")
        rows.append(
            {
                "output": series.column,
                "rows": int(np.isfinite(observed).sum()),
                "inside_90": int(((low <= observed) & (observed <= high)).sum()),
                **{
                    f"rmse_{name}": np.sqrt(np.nanmean((observed - mean) ** 2))
                    for name, mean in means.items()
                },
            }
        )
    return pd.DataFrame(rows)
