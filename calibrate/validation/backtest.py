"""A rolling-origin backtest: fit to the past, forecast what followed, and score that."""

from functools import partial

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate._core.notices import log
from calibrate.forecast import baselines
from calibrate.forecast.bands import predictive
from calibrate.forecast.fit import Fit
from calibrate.forecast.origins import refit, until
from calibrate.forecast.running import State, joined, map_reduce
from calibrate.forecast.scores import crps, randomised_pit
from calibrate.inference.problem import Problem
from calibrate.inference.refits import Refitter
from calibrate.model.observation import Series
from calibrate.validation.findings import Backtest

METHODS = ("model", "constant", "trend")
_MOST_ORIGINS = 6
_LEAST_PAST = 4


def backtest(fit: Fit) -> Backtest | None:
    """`backtest.csv`: rolling-origin forecast scores; None where the data are too short."""
    problem = fit.problem
    fitted, window = problem.timeline.fitted, problem.timeline.window
    horizon = max(1, min(window.stop - window.start, fitted // 4))
    candidates = np.linspace(max(_LEAST_PAST, fitted // 2), fitted - horizon, _MOST_ORIGINS)
    origins = [
        origin
        for origin in sorted(set(candidates.round().astype(int).tolist()))
        if _LEAST_PAST <= origin < fitted and until(problem, origin) is not None
    ]
    if not origins:
        log.warning("The data are too short for a backtest.")
        return None
    work = partial(_at_origin, Refitter(problem, fit.posterior.fit_equations), horizon)
    found = map_reduce(
        "Backtest", [fit.forecast.key], work, origins, joined, fit.posterior.equations, len(origins)
    )
    columns = ["output", "method", "error", "crps", "pit"]
    scores = pd.DataFrame(found["scores"], columns=columns).astype({"output": int, "method": int})
    scores["inside"] = scores["pit"].between(0.05, 0.95)
    table = scores.groupby(["output", "method"], as_index=False).agg(
        forecasts=("crps", "size"),
        coverage_90=("inside", "mean"),
        crps=("crps", "mean"),
        mae=("error", "mean"),
    )
    table["output"] = [problem.series[number].column for number in table["output"]]
    table["method"] = [METHODS[number] for number in table["method"]]
    return Backtest(
        table,
        origins=[problem.timeline.labels[origin] for origin in origins],
        horizon=horizon,
        failed_diagnostics=int((~found["passed"]).sum()),
    )


def _at_origin(refitter: Refitter, horizon: int, origin: int) -> State:
    problem = refitter.problem
    settings, past = problem.study.settings, until(problem, origin)
    assert past is not None
    joint, sampled = refit(refitter, past, settings.seed + origin, settings.sampling)
    predicted = predictive(joint.known_sites(), settings.seed + origin).series
    rng = stream(settings.seed, "backtest", origin)
    ahead = slice(origin, min(origin + horizon, problem.timeline.fitted))
    scores = [np.empty((0, 5))]
    for number, series in enumerate(problem.series):
        for site, observed in enumerate(problem.observed[series.column]):
            held_out = np.arange(len(observed))[ahead][np.isfinite(observed[ahead])]
            if not len(held_out) or np.isfinite(observed[:origin]).sum() < 2:
                continue
            forecasts = [
                predicted[series.column][:, site, held_out],
                *_baselines(problem, series, site, origin, held_out, rng),
            ]
            for method, draws in enumerate(forecasts):
                actual = observed[held_out]
                figures = np.abs(np.median(draws, axis=0) - actual), crps(draws, actual)
                labels = np.full((2, len(actual)), [[number], [method]])
                scores.append(
                    np.column_stack([*labels, *figures, randomised_pit(draws, actual, rng)])
                )
    return {"scores": np.concatenate(scores), "passed": np.array([sampled.passed])}


def _baselines(
    problem: Problem,
    series: Series,
    site: int,
    origin: int,
    held_out: np.ndarray,
    rng: np.random.Generator,
) -> list[Floats]:
    times, exposure = problem.timeline.positions, problem.exposure(series)[site]
    known, planned = (exposure[:origin], exposure[held_out]) if series.exposure else (None, None)
    past = times[:origin], problem.observed[series.column][site, :origin], known
    return [
        baseline(*past, times[held_out], planned, baselines.kind_of(series), rng).values
        for baseline in (baselines.constant, baselines.trend)
    ]
