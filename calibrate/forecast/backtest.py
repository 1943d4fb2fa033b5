"""The rolling-origin backtest: refit to the data before an origin, and score what followed.

The short one in every fit and the long one of `calibrate validate` differ only in their settings.
A missing value scores NaN.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers
from calibrate._core.distributions import stream
from calibrate._core.errors import InputError
from calibrate.forecast.bands import predictive
from calibrate.forecast.baselines import recorded
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.stacking import FORECASTERS, latest_record, sites_with_a_record
from calibrate.inference.events import with_events
from calibrate.inference.fitter import Fitter
from calibrate.inference.prior_draws import match_levels
from calibrate.inference.problem import Problem, build_problem
from calibrate.inference.sampling import sample
from calibrate.inference.step import halved
from calibrate.latent.component import Structure
from calibrate.model.equations import FitEquations
from calibrate.model.observation import Series
from calibrate.settings.study import Sampling
from calibrate.study.inputs import planned_ahead, with_data
from calibrate.study.study import with_parts, with_window


def crps(draws: Floats, observed: Array) -> Floats:
    """The continuous ranked probability score, in the data's units; lower is better.

    This is the unbiased estimate, so forecasts with different numbers of draws can be compared.
    """
    misses = np.sort(np.asarray(draws, dtype=float), axis=0) - observed
    count = len(misses)
    below = np.arange(count) / (count - 1) if count > 1 else np.array([0.5])
    below = below.reshape(-1, *[1] * (misses.ndim - 1))
    # As a sum of quantile losses no term is negative, so a far tail cannot cancel the digits.
    return np.asarray(2 * (misses * ((misses > 0) - below)).mean(axis=0))


def randomised_pit(draws: Floats, observed: Array, rng: np.random.Generator) -> Floats:
    """The observation's rank among the draws, from 0 to 1, with ties broken at random.

    It is exactly uniform for a calibrated forecast, even of counts.
    """
    below = (draws < observed).sum(axis=0)
    equal = (draws == observed).sum(axis=0)
    rank = (below + rng.random(np.shape(below)) * (equal + 1)) / (len(draws) + 1)
    return np.where(np.isnan(observed) | np.isnan(draws).any(axis=0), np.nan, rank)


_MOST_DRAWS = 2000


class Origin(NamedTuple):
    """The first period that is held out, and the problem as it stood before that."""

    period: int
    past: Problem


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Forecasts of one series' held-out values."""

    # [forecaster, draw, value], the model first and then each baseline.
    draws: Floats
    actual: Floats
    # The period of each value's origin.
    origins: Integers

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([each.draws for each in parts], axis=-1),
            np.concatenate([each.actual for each in parts]),
            np.concatenate([each.origins for each in parts]),
        )

    @cached_property
    def scores(self) -> Floats:
        """The CRPS, [forecaster, value]."""
        return np.array([crps(each, self.actual) for each in self.draws])


@dataclass(frozen=True, eq=False)
class RollingOrigin:
    """A backtest of a model beside some baselines, with the later exposure taken as known."""

    fitter: Fitter
    # The most periods that are forecast from an origin.
    horizon: int
    sampling: Sampling
    # Names among `FORECASTERS`.
    baselines: Sequence[str]
    refinements: int
    most_sites: float = math.inf

    def forecast_from(self, origin: Origin) -> tuple[dict[Series, HeldOut], Callable[[], bool]]:
        """The forecasts of each series that can be scored, and the check of the refit."""
        problem = self.fitter.problem
        seed = problem.study.settings.seed + origin.period
        ahead = slice(origin.period, min(origin.period + self.horizon, problem.timeline.fitted))
        sites = {series: self._scorable(series, ahead) for series in problem.series}
        used = sorted(set().union(*sites.values()))
        if not used:
            return {}, lambda: True
        joint, passes = refit(self.fitter, origin.past, seed, self.sampling, self.refinements)
        predicted = predictive(joint.at_sites(used), seed).series
        found = {}
        for series, own_sites in sites.items():
            parts = []
            for site in own_sites:
                own = predicted[series.column][:, used.index(site), ahead]
                parts.append(self._beside_baselines(own, joint.problem, series, site, ahead, seed))
            if parts:
                found[series] = HeldOut.joined(parts)
        return found, passes

    def _scorable(self, series: Series, ahead: slice) -> list[int]:
        """Evenly spaced sites among those with values on both sides of the origin."""
        problem = self.fitter.problem
        seen = np.isfinite(problem.observed[series.column][:, ahead])
        known = sites_with_a_record(problem, series, ahead.start)
        sites = [site for site in known if seen[site].any()]
        return sites[:: max(1, math.ceil(len(sites) / self.most_sites))]

    def _beside_baselines(
        self, own: Floats, past: Problem, series: Series, site: int, ahead: slice, seed: int
    ) -> HeldOut:
        """`past` holds neither the later values nor the steps that they show."""
        record = latest_record(past, series, site, ahead.start)
        exposure = np.nan_to_num(past.exposure(series)[site, ahead])
        draws = [own]
        for name in self.baselines:
            rng = stream(seed, name, series.column, site)
            rates = FORECASTERS[name](record, past.timeline.positions[ahead], rng, len(own))
            draws.append(recorded(rates.rate, exposure, record.kind, rng))
        actual = self.fitter.problem.observed[series.column][site, ahead]
        # A value that the model cannot forecast, for want of an exposure, would void every score.
        known = np.isfinite(actual) & np.isfinite(own).all(axis=0)
        return HeldOut(
            np.array(draws)[..., known], actual[known], np.full(known.sum(), ahead.start)
        )


def origins_among(problem: Problem, periods: Iterable[int]) -> list[Origin]:
    """Those of the periods before which the data give the same likelihood as the whole."""
    pasts = {period: until(problem, period) for period in periods}
    return [Origin(period, past) for period, past in pasts.items() if past is not None]


def until(problem: Problem, origin: int) -> Problem | None:
    """The problem with only the data before `origin`; None if its likelihood would then differ."""
    study, table = problem.study, problem.table
    # What the study plans ahead for the equations, such as a schedule, was known ahead then too.
    planned = planned_ahead(table, study.settings) & {*study.model.inputs}
    known = {"hours", "workers", *problem.exposures, *planned}
    future = np.arange(len(table.axis)) >= origin
    columns = {
        name: values if name in known else np.where(future, np.nan, values)
        for name, values in table.columns.items()
    }
    study = with_window(study, study.settings.forecast.model_copy(update={"inputs": {}}))
    table = replace(table, columns=columns)
    structures = {
        key: _without_hindsight(each, len(problem.timeline.axis))
        for key, each in problem.discrepancy.structures.items()
    }
    try:
        if {*study.model.inputs} - planned:
            model = with_data(study.model, table, study.settings, study.origin)
            study = with_parts(study, model=model)
        study = with_parts(study, table=table)
        past = build_problem(
            study, problem.timeline.fitted, with_actions=False, structures=structures
        )
    except InputError:
        return None

    def kinds(each: Problem) -> list[Series]:
        return [replace(series, rounding=0.0) for series in each.series]

    if kinds(past) != kinds(problem):
        return None
    # The compiled sampler takes new arguments for the same priors, and no other kind of prior.
    anew = [
        name
        for name in set(problem.data_driven) & set(past.data_driven)
        if past.priors[name].dist == problem.priors[name].dist
    ]
    kept = {name: prior for name, prior in problem.priors.items() if name not in anew}
    return replace(past.with_priors(kept), data_driven=problem.data_driven)


def _without_hindsight(structure: Structure, periods: int) -> Structure:
    """Without the events, damping and indicators that the full data showed.

    An indicator keeps its term, so that the sampler serves, at a lag that reaches no value.
    """
    unseen = tuple(replace(each, lag=periods) for each in structure.indicators)
    return replace(structure.with_found(), indicators=unseen)


def has_seen_the_data(fit_equations: FitEquations) -> bool:
    """Whether an emulator hugs the full data's posterior, and so would let the future in."""
    return (
        fit_equations.emulator is not None
        and fit_equations.forecast is not fit_equations.likelihood
    )


def refit(
    fitter: Fitter, past: Problem, seed: int, sampling: Sampling, refinements: int = 0
) -> tuple[JointDraws, Callable[[], bool]]:
    """The posterior of a problem from `until`, and a check of its diagnostics, which take time.

    `refinements` are those of the integrator's step in the full fit.
    """
    fit_equations = fitter.fit_equations
    if has_seen_the_data(fit_equations):
        found, _ = sample(past)
        return Forecast(found, None, found.problem).joint, lambda: found.diagnostics.passed
    past = with_events(match_levels(past, fit_equations))
    posterior = fitter.fit(past, seed, sampling)
    every = math.ceil(posterior.statistics["lp"].size / _MOST_DRAWS)
    draws = {name: each[::every] for name, each in posterior.flat.items()}
    equations = fit_equations.forecast
    if past.model is not fitter.problem.model:
        # The fitter's equations hold inputs from after the origin.
        equations = halved(past.model.equations(past.study.options), refinements)
    return JointDraws.of(past, equations, draws, seed), lambda: posterior.diagnostics.passed
