"""The short backtest in every fit: the model's CRPS beside the baselines', and stacking weights."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from calibrate._core import progress
from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate.forecast import notice
from calibrate.forecast.backtest import (
    HeldOut,
    Origin,
    RollingOrigin,
    crps,
    has_seen_the_data,
    origins_among,
)
from calibrate.forecast.baseline_scores import Baseline, BaselineScores, SeriesScores, Verdict
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.model_view import ModelView
from calibrate.forecast.stacking import baselines_of
from calibrate.inference.fitter import Fitter
from calibrate.inference.posterior import Posterior
from calibrate.inference.problem import Problem
from calibrate.latent.component import learned_shifts
from calibrate.model.equations import Schedule
from calibrate.model.observation import Series
from calibrate.model.table import YEARS
from calibrate.settings.study import Sampling

_LEAST_PERIODS = 8
# Of one series, over all origins.
_LEAST_FORECASTS = 3
_MOST_SITES = 50
# Origins and the horizon, as shares of the periods that hold data.
_ORIGINS = (1 / 2, 2 / 3, 5 / 6)
_ONE_ORIGIN = (2 / 3,)
_HORIZON = 1 / 3
# Enough for a score, though not for the diagnostics of a fit.
_WARMUP, _DRAWS = 150, 100
# Scores that differ by less than this share are level.
_MARGIN = 0.05
# Weights are multiples of one over this.
_WEIGHT_STEPS = 20
# The most weight for a model that has not beaten the baselines, since a short test is partly luck.
_MOST_UNEARNED = 0.5


def score(posterior: Posterior, fitter: Fitter | None = None) -> BaselineScores:
    """Refits on earlier data alone, and scores the forecasts of what followed.

    `fitter` is the sampler that made the posterior. Without it, one is compiled.
    """
    problem = posterior.problem
    seen = np.flatnonzero(np.isfinite(list(problem.observed.values())).any(axis=(0, 1)))
    if len(seen) < _LEAST_PERIODS:
        return BaselineScores(unscored=notice("unscored_too_few"))
    if has_seen_the_data(posterior.fit_equations):
        return BaselineScores(unscored=notice("unscored_surrogate"))
    if any(each.custom and not each.custom.can_draw for each in problem.series):
        return BaselineScores(unscored=notice("unscored_no_draw"))
    flat = _flat_in_time(posterior)
    shares = _ONE_ORIGIN if len(flat) == len(problem.series) else _ORIGINS
    origins = origins_among(problem, [int(seen[int(share * len(seen))]) for share in shares])
    if not origins:
        return BaselineScores(unscored=notice("unscored_series_lacking"))

    usual, baselines = problem.study.settings.sampling, baselines_of(problem)
    short = Sampling(
        warmup=min(_WARMUP, usual.warmup),
        draws=min(_DRAWS, usual.draws),
        attempts=1,
        target_accept=usual.target_accept,
    )
    horizon = math.ceil(_HORIZON * (seen[-1] + 1 - seen[0]))
    fitter = fitter or Fitter(problem, posterior.fit_equations)
    backtest = RollingOrigin(fitter, horizon, short, baselines, posterior.refinements, _MOST_SITES)
    try:
        held_out = _held_out(backtest, origins)
    except InputError:
        return BaselineScores(unscored=notice("unscored_refit_failed"))
    if not held_out:
        return BaselineScores(unscored=notice("unscored_too_few"))
    labels = tuple(problem.timeline.labels[origin.period] for origin in origins)
    period, shifts = problem.table.axis.period, None
    if period and problem.study.settings.discrepancy.shifts is not False:
        shifts = learned_shifts(YEARS[period])
    return BaselineScores(labels, horizon, _judged(held_out, problem, flat), shifts=shifts)


def verdict(held_out: HeldOut, *, strict: bool = False) -> Verdict:
    """The model's CRPS against the best baseline's.

    With `strict`, the model is worse only by two standard errors of the paired scores.
    """
    scores, origins = held_out.scores, held_out.origins
    model, *baselines = scores.mean(axis=1)
    if model > (1 + _MARGIN) * min(baselines):
        gaps = scores[0] - scores[1 + np.argmin(baselines)]
        clear = gaps.mean() > 2 * gaps.std(ddof=1) / math.sqrt(len(gaps))
        return "worse" if clear or not strict else "level"
    # A random walk can flatter a mechanism from an origin or two.
    totals = (scores[:, origins == each].sum(axis=1) for each in set(origins))
    steady = all(total[0] <= total[1:].min() for total in totals)
    return "better" if steady and model < (1 - _MARGIN) * min(baselines) else "level"


def stacking_weights(held_out: HeldOut) -> Floats:
    """The mixture of the model and the baselines that has the least CRPS."""
    alone = held_out.scores.mean(axis=1)
    # A mixture's CRPS is quadratic in its weights, so those of the even pairs determine it.
    form = np.diag(alone)
    for a, b in itertools.combinations(range(len(alone)), 2):
        even = crps(np.vstack([held_out.draws[a], held_out.draws[b]]), held_out.actual).mean()
        form[a, b] = form[b, a] = 2 * even - (alone[a] + alone[b]) / 2
    grid = np.array(list(itertools.product(range(_WEIGHT_STEPS, -1, -1), repeat=len(alone))))
    grid = grid[grid.sum(axis=1) == _WEIGHT_STEPS] / _WEIGHT_STEPS
    grid = grid[grid[:, 0] <= _MOST_UNEARNED]
    return np.asarray(grid[np.einsum("gi,ij,gj->g", grid, form, grid).argmin()])


def baseline_weights(shares: Mapping[Baseline, float], period: str | None) -> dict[Baseline, float]:
    """The stacking weights above 0, of which the constant keeps half at most.

    Scores of single periods cannot see that it is too sure of their total. So the rest goes to a
    baseline whose level moves, which for yearly records must be free to stay where it has gone.
    """
    weights = dict(shares)
    moving: Baseline = "last_value" if period == "year" else "recent_level"
    excess = max(weights["constant"] - sum(weights.values()) / 2, 0.0)
    weights["constant"] -= excess
    weights[moving] = weights.get(moving, 0.0) + excess
    return {name: round(share, 6) for name, share in weights.items() if share}


def _held_out(backtest: RollingOrigin, origins: Sequence[Origin]) -> dict[Series, HeldOut]:
    """The forecasts from all the origins, of each series that has enough of them."""
    parts: dict[Series, list[HeldOut]] = {each: [] for each in backtest.fitter.problem.series}
    with progress.bar("Scoring against plain forecasts", len(origins)) as advance:
        for origin in origins:
            found, _ = backtest.forecast_from(origin)
            for series, part in found.items():
                parts[series].append(part)
            advance(1)
    return {
        series: HeldOut.joined(own)
        for series, own in parts.items()
        if sum(len(each.actual) for each in own) >= _LEAST_FORECASTS
    }


def _judged(
    held_out: Mapping[Series, HeldOut], problem: Problem, flat: Sequence[Series]
) -> tuple[SeriesScores, ...]:
    """Each series' scores, with stacking weights where the model has not earned every draw."""
    verdicts = {each: verdict(found, strict=each in flat) for each, found in held_out.items()}
    earned = any(word == "better" and each not in flat for each, word in verdicts.items())
    scores, baselines = [], baselines_of(problem)
    for series, found in held_out.items():
        if series in flat:
            # No mechanism is extrapolated, and a trend can already do what the baselines do.
            is_stacked = verdicts[series] == "worse" and not series.trend
        else:
            is_stacked = verdicts[series] == "worse" or not earned
        weights = {}
        if is_stacked:
            _, *shares = stacking_weights(found).tolist()
            weights = baseline_weights(
                dict(zip(baselines, shares, strict=True)), problem.table.axis.period
            )
        model, *theirs = found.scores.mean(axis=1).tolist()
        by_name = dict(zip(baselines, theirs, strict=True))
        count = len(found.actual)
        scores.append(SeriesScores(series.column, count, model, by_name, verdicts[series], weights))
    return tuple(scores)


def _flat_in_time(posterior: Posterior) -> list[Series]:
    """The series whose equations stand still, over the data and the forecast."""
    problem = posterior.problem
    schedule = Schedule(ModelView(Forecast(posterior, None, problem)).values(32))
    runs = posterior.equations.run_many(schedule, problem.times, problem.likelihood_outputs)
    flat = {name for name, run in runs.items() if np.allclose(run, run[:, :1], rtol=1e-6, atol=0)}
    return [series for series in problem.series if series.output in flat]
