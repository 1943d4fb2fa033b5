"""The short backtest in every fit: the model's CRPS beside plain rivals', and stacking weights."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibrate._core import progress
from calibrate._core.arrays import Floats, Integers
from calibrate._core.errors import InputError
from calibrate.forecast.bands import predictive
from calibrate.forecast.baseline_scores import BaselineScores, SeriesScores, Verdict
from calibrate.forecast.fit import Fit
from calibrate.forecast.model_view import ModelView
from calibrate.forecast.origins import has_seen_the_data, refit, until
from calibrate.forecast.scores import crps
from calibrate.forecast.stacking import rival_forecast, rivals_of, sites_with_a_record
from calibrate.inference.problem import Problem
from calibrate.inference.refits import Refitter
from calibrate.inference.sampling import sample
from calibrate.model.equations import Schedule
from calibrate.model.observation import Series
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
# The most weight for a model that has not beaten its rivals, since so short a test is partly luck.
_MOST_UNEARNED = 0.5
_TOO_FEW = BaselineScores(unscored="the data are too few to hold some back")


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Forecasts of one series' held-out values."""

    # [forecaster, draw, value], the model first.
    draws: Floats
    actual: Floats
    origins: Integers

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        return cls(
            np.concatenate([each.draws for each in parts], axis=-1),
            np.concatenate([each.actual for each in parts]),
            np.concatenate([each.origins for each in parts]),
        )

    @cached_property
    def scores(self) -> Floats:
        """The CRPS, [forecaster, value]."""
        return np.array([crps(each, self.actual) for each in self.draws])

    def verdict(self, *, strict: bool = False) -> Verdict:
        """With `strict`, the model is worse only by two standard errors of the paired scores."""
        model, *rivals = self.scores.mean(axis=1)
        if model > (1 + _MARGIN) * min(rivals):
            gaps = self.scores[0] - self.scores[1 + np.argmin(rivals)]
            clear = gaps.mean() > 2 * gaps.std(ddof=1) / math.sqrt(len(gaps))
            return "worse" if clear or not strict else "level"
        # A level that merely wanders can flatter a mechanism from an origin or two.
        totals = (self.scores[:, self.origins == each].sum(axis=1) for each in set(self.origins))
        steady = all(total[0] <= total[1:].min() for total in totals)
        return "better" if steady and model < (1 - _MARGIN) * min(rivals) else "level"

    def weights(self, *, rising: bool = False) -> Floats:
        """The mixture that has the least CRPS. With `rising`, no rival outweighs a later one."""
        # A mixture's CRPS is quadratic in its weights, so those of the even pairs determine it.
        form = np.diag(own := self.scores.mean(axis=1))
        for a, b in itertools.combinations(range(len(own)), 2):
            even = crps(np.vstack([self.draws[a], self.draws[b]]), self.actual).mean()
            form[a, b] = form[b, a] = 2 * even - (own[a] + own[b]) / 2
        grid = np.array(list(itertools.product(range(_WEIGHT_STEPS, -1, -1), repeat=len(own))))
        grid = grid[grid.sum(axis=1) == _WEIGHT_STEPS] / _WEIGHT_STEPS
        grid = grid[grid[:, 0] <= _MOST_UNEARNED]
        grid = grid[(np.diff(grid[:, 1:]) >= 0).all(axis=1)] if rising else grid
        return np.asarray(grid[np.einsum("gi,ij,gj->g", grid, form, grid).argmin()])


def fit_and_score(problem: Problem) -> Fit:
    """The fit, with its scores against the baselines unless it failed or those are turned off."""
    posterior, fitter = sample(problem)
    fit = Fit(posterior)
    if not (fit.passed and problem.study.settings.discrepancy.rivals):
        return fit
    return replace(
        fit, baselines=score(fit, Refitter(fit.problem, fit.posterior.fit_equations, fitter))
    )


def score(fit: Fit, refitter: Refitter) -> BaselineScores:
    """Refits on earlier data alone, and scores the forecasts of what followed."""
    problem = fit.problem
    seen = np.flatnonzero(np.isfinite(list(problem.observed.values())).any(axis=(0, 1)))
    if len(seen) < _LEAST_PERIODS:
        return _TOO_FEW
    if has_seen_the_data(fit.posterior.fit_equations):
        return BaselineScores(
            unscored="the fast stand-in for its equations was trained on all the data"
        )
    if any(each.custom and not each.custom.can_draw for each in problem.series):
        return BaselineScores(unscored="its own log-likelihood has no draw")
    flat = _flat_in_time(fit)
    shares = _ONE_ORIGIN if len(flat) == len(problem.series) else _ORIGINS
    origins = [int(seen[int(share * len(seen))]) for share in shares]
    pasts = {origin: past for origin in origins if (past := until(problem, origin))}
    if not pasts:
        return BaselineScores(unscored="the earlier data lack a series that the fit uses")
    horizon = math.ceil(_HORIZON * (seen[-1] + 1 - seen[0]))
    try:
        held_out = _forecast_from(refitter, pasts, horizon)
    except InputError as error:
        return BaselineScores(unscored=f"a fit to the earlier data failed ({error})")
    labels = tuple(problem.timeline.labels[origin] for origin in pasts)
    return (
        BaselineScores(labels, horizon, judged(problem, held_out, flat)) if held_out else _TOO_FEW
    )


def judged(
    problem: Problem, held_out: Mapping[Series, HeldOut], flat: Sequence[Series]
) -> tuple[SeriesScores, ...]:
    """Each series' scores, with weights for the rivals where the model has not earned it all."""
    verdicts = {each: found.verdict(strict=each in flat) for each, found in held_out.items()}
    earned = any(verdict == "better" and each not in flat for each, verdict in verdicts.items())
    rivals, scores = rivals_of(problem), []
    # Scores of single periods cannot see that a constant is too sure of their total.
    rising = "recent_level" in rivals
    for series, found in held_out.items():
        verdict = verdicts[series]
        if series in flat:
            # No mechanism is extrapolated, and a trend can already do what the rivals do.
            leans = verdict == "worse" and not series.trend
        else:
            leans = verdict == "worse" or not earned
        shares = (
            zip(rivals, found.weights(rising=rising)[1:].tolist(), strict=True) if leans else ()
        )
        model, *theirs = found.scores.mean(axis=1).tolist()
        weights = {rival: share for rival, share in shares if share}
        by_rival = dict(zip(rivals, theirs, strict=True))
        scores.append(
            SeriesScores(series.column, len(found.actual), model, by_rival, verdict, weights)
        )
    return tuple(scores)


def _flat_in_time(fit: Fit) -> list[Series]:
    """The series whose equations stand still, over the data and the forecast."""
    problem = fit.problem
    schedule = Schedule(ModelView(fit.forecast).values(32))
    runs = fit.posterior.equations.run_many(schedule, problem.times, problem.likelihood_outputs)
    flat = {name for name, run in runs.items() if np.allclose(run, run[:, :1], rtol=1e-6, atol=0)}
    return [series for series in problem.series if series.output in flat]


def _forecast_from(
    refitter: Refitter, pasts: Mapping[int, Problem], horizon: int
) -> dict[Series, HeldOut]:
    problem, settings = refitter.problem, refitter.problem.study.settings
    warmup, draws = min(_WARMUP, settings.sampling.warmup), min(_DRAWS, settings.sampling.draws)
    sampling = Sampling(warmup=warmup, draws=draws, attempts=1)
    found: dict[Series, list[HeldOut]] = {series: [] for series in problem.series}
    with progress.bar("Scoring against plain forecasts", len(pasts)) as advance:
        for origin, past in pasts.items():
            seed = settings.seed + origin
            ahead = slice(origin, min(origin + horizon, problem.timeline.fitted))
            sites = {series: _scorable(problem, series, ahead) for series in problem.series}
            if used := sorted(set().union(*sites.values())):
                joint, _ = refit(refitter, past, seed, sampling)
                predicted = predictive(joint.at_sites(used), seed).series
                for series, parts in found.items():
                    for site in sites[series]:
                        own = predicted[series.column][:, used.index(site), ahead]
                        actual = problem.observed[series.column][site, ahead]
                        parts.append(
                            _beside_rivals(joint.problem, series, site, ahead, own, actual)
                        )
            advance(1)
    return {
        series: HeldOut.joined(parts)
        for series, parts in found.items()
        if sum(len(each.actual) for each in parts) >= _LEAST_FORECASTS
    }


def _beside_rivals(
    past: Problem, series: Series, site: int, ahead: slice, own: Floats, actual: Floats
) -> HeldOut:
    """`past` holds neither the later values nor the steps that they show."""
    seed = past.study.settings.seed + ahead.start
    theirs = [
        rival_forecast(rival, past, series, site, ahead, len(own), seed).values
        for rival in rivals_of(past)
    ]
    # A value that the model cannot forecast, for want of an exposure, would void every score.
    known = np.isfinite(actual) & np.isfinite(own).all(axis=0)
    origins = np.full(known.sum(), ahead.start)
    return HeldOut(np.array([own, *theirs])[..., known], actual[known], origins)


def _scorable(problem: Problem, series: Series, ahead: slice) -> list[int]:
    """Evenly spaced sites among those with values on both sides of the origin."""
    seen = np.isfinite(problem.observed[series.column])
    recorded = sites_with_a_record(problem, series, ahead.start)
    sites = [site for site in recorded if seen[site, ahead].any()]
    return sites[:: max(1, math.ceil(len(sites) / _MOST_SITES))]
