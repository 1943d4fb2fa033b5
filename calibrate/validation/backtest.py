"""The long backtest of `calibrate validate`, of the model alone beside a constant and a trend."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from calibrate._core.distributions import stream
from calibrate._core.notices import tell
from calibrate.forecast.backtest import Origin, RollingOrigin, origins_among, randomised_pit
from calibrate.forecast.fit import Fit
from calibrate.forecast.running import State, joined, map_reduce
from calibrate.inference.fitter import Fitter
from calibrate.validation import notice
from calibrate.validation.findings import Backtest

METHODS = ("model", "constant", "trend")
_MOST_ORIGINS = 6
_LEAST_PAST = 4
# Of one forecast. A series and a method go by their numbers, since a checkpoint holds no text.
_SCORES = ("output", "method", "error", "crps", "pit")


def backtest(fit: Fit) -> Backtest | None:
    """`backtest.csv`: rolling-origin forecast scores; None where the data are too short."""
    problem = fit.problem
    fitted, window = problem.timeline.fitted, problem.timeline.window
    horizon = max(1, min(window.stop - window.start, fitted // 4))
    spaced = np.linspace(max(_LEAST_PAST, fitted // 2), fitted - horizon, _MOST_ORIGINS)
    periods = sorted({round(each) for each in spaced.tolist()})
    origins = origins_among(problem, [each for each in periods if _LEAST_PAST <= each < fitted])
    fitter = Fitter(problem, fit.posterior.fit_equations)
    rolling = RollingOrigin(fitter, horizon, problem.study.settings.sampling, METHODS[1:])
    work, numbers = partial(_scored, rolling, origins), range(len(origins))
    key, equations = [fit.forecast.key], fit.posterior.equations
    found = map_reduce("Backtest", key, work, numbers, joined, equations, len(origins))
    if not origins or not len(found["scores"]):
        tell(notice("too_short_for_a_backtest"))
        return None
    scores = pd.DataFrame(found["scores"], columns=_SCORES).astype({"output": int, "method": int})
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
        origins=[problem.timeline.labels[origin.period] for origin in origins],
        horizon=horizon,
        failed_diagnostics=int((~found["passed"]).sum()),
    )


def _scored(rolling: RollingOrigin, origins: Sequence[Origin], number: int) -> State:
    """A row of `_SCORES` for each forecast from one origin, and whether its refit passed."""
    problem, origin = rolling.fitter.problem, origins[number]
    found, passed = rolling.forecast_from(origin)
    rng = stream(problem.study.settings.seed, "backtest", origin.period)
    rows = [np.empty((0, len(_SCORES)))]
    for series, held_out in found.items():
        actual = held_out.actual
        for method, draws in enumerate(held_out.draws):
            labels = np.tile([problem.series.index(series), method], (len(actual), 1))
            error = np.abs(np.median(draws, axis=0) - actual)
            pit = randomised_pit(draws, actual, rng)
            rows.append(np.column_stack([labels, error, held_out.scores[method], pit]))
    return {"scores": np.concatenate(rows), "passed": np.array([passed])}
