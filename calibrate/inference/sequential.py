"""Each site's predictive distribution for each period, from earlier periods alone.

It is a credibility forecast with discounting: a site's rate has a gamma posterior, from its own
past with older periods counting less, and from a prior that the other sites set. How fast to
forget, how far periods vary, how alike the sites are and how strong the seasons are lie on a grid,
weighted by how well each has forecast so far. No step needs a sampler, so every period is judged
as it would have been at the time.

Outliers and level shifts are recognised as they come, so that they blunt no later forecast. The
fit's own were found with hindsight, so a period's judgement may not use them.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate.inference.problem import Problem
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.model.table import YEARS

# The grid's axes, in order: noise, half-life, season and gamma shape. The priors are our judgement.
# A period's coefficient of variation about the site's rate.
_NOISE = np.geomspace(0.015, 1.2, 10)
_NOISE_PRIOR = -(np.log(_NOISE / 0.15) ** 2) / 2
_HALF_LIFE_YEARS = np.array([0.25, 1.0, 3.0, 12.0])
_HALF_LIFE_PRIOR = np.log([0.05, 0.15, 0.35, 0.45])
# The prior standard deviation of each harmonic.
_SEASON = np.array([1e-4, 0.1, 0.4])
_SEASON_PRIOR = np.log([0.6, 0.3, 0.1])
# Of the distribution of the sites' rates. The larger it is, the more alike they are.
_GAMMA_SHAPE = np.array([0.7, 2.0, 6.0, 20.0])
# The half-life of a forecast's score, in years and at the least in periods.
_SCORE_YEARS, _SCORE_PERIODS = 3.0, 24
_LONGEST_PAST = 1100
# The tail probability beyond which a period is an outlier, or a run of them a shift.
OUTLYING = 0.002
_SHIFT_YEARS = 0.5


@dataclass(frozen=True, eq=False)
class Mixture:
    """Negative binomials for counts, or else log-normals. Each array is [component, ...]."""

    weights: Floats
    means: Floats
    # The squared coefficient of variation, apart from a count's Poisson part.
    squared_cvs: Floats
    counts: bool

    @property
    def mean(self) -> Floats:
        return self._mixed(self.means)

    def at(self, period: int) -> "Mixture":
        """One place on the last axis."""
        at = (..., period)
        return Mixture(self.weights[at], self.means[at], self.squared_cvs[at], self.counts)

    def log_densities(self, values: Floats) -> Floats:
        """Each component's, up to a term that they share."""
        if not self.counts:
            variance = np.log1p(self.squared_cvs)
            return np.asarray(-(self._scores(values) ** 2 + np.log(variance)) / 2)
        shape, odds = 1 / self.squared_cvs, self.means * self.squared_cvs
        ways = special.gammaln(values + shape) - special.gammaln(shape)
        return np.asarray(ways + special.xlogy(values, odds) - (values + shape) * np.log1p(odds))

    def at_most(self, values: Floats) -> Floats:
        if not self.counts:
            return self._mixed(special.ndtr(self._scores(values)))
        chance = 1 / (1 + self.means * self.squared_cvs)
        return self._mixed(special.betainc(1 / self.squared_cvs, values + 1, chance))

    def at_least(self, values: Floats) -> Floats:
        if not self.counts:
            return self._mixed(special.ndtr(-self._scores(values)))
        odds = self.means * self.squared_cvs
        return self._mixed(special.betainc(values, 1 / self.squared_cvs, odds / (1 + odds)))

    def quantile(self, level: float) -> Floats:
        """By bisection, from the bound of Markov's inequality."""
        mean = self.mean
        low, high = 0 * mean, mean / (1 - level)
        if self.counts:
            low, high = low - 1, np.ceil(high)
        steps = int(np.log2(np.nanmax(high, initial=0) + 1)) + 1 if self.counts else 24
        for _ in range(steps):
            middle = np.ceil((low + high) / 2) if self.counts else (low + high) / 2
            enough = self.at_most(middle) >= level
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high + 0.0

    def _scores(self, values: Floats) -> Floats:
        variance = np.log1p(self.squared_cvs)
        return np.asarray((np.log(values / self.means) + variance / 2) / np.sqrt(variance))

    def _mixed(self, each: Floats) -> Floats:
        return np.asarray((self.weights * each).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Record:
    """One series as [site, period], with NaN where it has no value."""

    values: Floats
    exposure: Floats
    # The length of a period.
    years: float
    counts: bool
    # [period]: the SD of the exposure's logarithm, where a reporting delay leaves it in doubt.
    doubt: Floats | float = 0.0


def record_of(problem: Problem, series: Series) -> Record | None:
    """None for a series that is neither a count nor above zero."""
    values, counts = problem.observed[series.column], series.family in families.COUNTS
    if np.isnan(values).all() or (not counts and (values <= 0).any()):
        return None
    exposure = problem.exposure(series)[:, : values.shape[1]]
    doubt = problem.reported(series)[1][: values.shape[1]]
    return Record(values, exposure, YEARS[str(problem.table.axis.period)], counts, doubt)


class _Gamma(NamedTuple):
    """What is known of each site's rate at one time, as [*grid, site]."""

    shape: Floats
    rate: Floats

    @property
    def mean(self) -> Floats:
        return self.shape / self.rate

    @property
    def squared_cv(self) -> Floats:
        return 1 / self.shape


def predictives(record: Record, spans: Sequence[int]) -> dict[int, Mixture]:
    """For each span, the total of that many periods up to each one, from the data before them.

    The mixtures are [noise, site, period], and NaN where there is nothing to go on.
    """
    seen = np.isfinite(record.values)
    recorded, exposure = np.nan_to_num(record.values), np.where(seen, record.exposure, 0.0)
    sites, periods = seen.shape
    doubt = np.broadcast_to(record.doubt, periods)
    shape, lasting = (len(_NOISE), sites, periods), _shift_span(record.years)
    found = {
        span: Mixture(np.full(shape, np.nan), np.ones(shape), np.ones(shape), record.counts)
        for span in {1, lasting, *spans}
    }
    gamma_shapes = _GAMMA_SHAPE if sites > 1 else _GAMMA_SHAPE[:1]
    prior = sum(np.ix_(_NOISE_PRIOR, _HALF_LIFE_PRIOR, _SEASON_PRIOR, 0 * gamma_shapes))
    # The latest periods' scores are kept by site, to be taken back if they prove a shift.
    scores, latest = np.zeros(()), deque[Floats](maxlen=lasting)
    kept = 0.5 ** (1 / max(_SCORE_YEARS / record.years, _SCORE_PERIODS))
    # The seasons weigh a measured value as they would a large count, whatever its unit.
    size = 1.0 if record.counts else 1e4 / recorded.T[seen.T][0]
    # What is learned from: outliers are brought in, and a site's rate dates from its last shift.
    values, current = recorded.copy(), seen.copy()
    filled = np.flatnonzero(seen.any(axis=0))
    for origin in range(filled[0] + 1, periods):
        past = filled[filled < origin][-_LONGEST_PAST:]
        seasons, season_variance = _seasons(size * values, exposure, past, record.years)
        cases, work = (each[:, past] * current[:, past] for each in (values, exposure))
        rates, drift = _posterior(record, cases, work, seasons[:, past], gamma_shapes)
        weights = special.softmax(prior + scores)[..., None]
        for span in found:
            if origin + span > periods:
                continue
            ahead = slice(origin, origin + span)
            to_come = exposure[:, ahead] * seasons[:, None, ahead]
            total = _total(rates, drift, to_come, doubt[ahead], season_variance, record)
            _store(found[span], ahead.stop - 1, weights, total)
            if span == 1:
                brought_in = _winsorised(record.values[:, origin], found[1].at(origin))
                values[:, origin] = np.nan_to_num(brought_in)
                latest.append(np.where(seen[:, origin], total.log_densities(brought_in), 0.0))
                scores = kept * scores + latest[-1].sum(axis=-1)
        run = slice(max(0, origin + 1 - lasting), origin + 1)
        moved = _shifted(recorded[:, run], exposure[:, run], found[lasting].at(origin))
        if moved.any():
            values[moved, run] = recorded[moved, run]
            current[moved, : run.start] = False
            for age, fits in enumerate(reversed(latest)):
                scores = scores - kept**age * fits[..., moved].sum(axis=-1)
            for forecasts in found.values():
                # Those still open were of the old level.
                forecasts.weights[:, moved, origin + 1 :] = np.nan
    return found


def _shift_span(years: float) -> int:
    """How many periods a new level must last before it is taken as the usual one."""
    return max(3, round(_SHIFT_YEARS / years))


def _winsorised(values: Floats, forecast: Mixture) -> Floats:
    """[site]: each outlier is brought in to the edge of its forecast."""
    for tail, level in ((forecast.at_least, 1 - OUTLYING), (forecast.at_most, OUTLYING)):
        if (outlying := tail(values) < OUTLYING).any():
            values = np.where(outlying, forecast.quantile(level), values)
    return values


def _shifted(values: Floats, exposure: Floats, forecast: Mixture) -> Booleans:
    """[site]: whether a new level began with the first of these periods and held to the last.

    `forecast` is of their total, from before them.
    """
    total, work = values.sum(axis=1), exposure.sum(axis=1)
    far = np.fmin(forecast.at_least(total), forecast.at_most(total)) < OUTLYING
    # No cases at all may be no reporting, and is not taken for a new level.
    far &= total > 0
    ratio = (total / forecast.mean)[far, None]
    expected = exposure[far] * (forecast.mean[far] / work[far])[:, None]
    # The Poisson log-likelihood ratio of the new level must favour it in every head and tail.
    gains = (values[far] * np.log(ratio) - expected * (ratio - 1)).cumsum(axis=1)
    far[far] = (gains.min(axis=1) >= 0) & (gains[:, -1] >= gains.max(axis=1))
    # One period between gaps is an outlier.
    return np.asarray(far & (2 * (exposure > 0).sum(axis=1) > exposure.shape[1]))


def _posterior(
    record: Record, values: Floats, exposure: Floats, seasons: Floats, gamma_shapes: Floats
) -> tuple[_Gamma, Floats]:
    """Each site's rate, and the drift that each further period adds to its squared CV."""
    kept = 0.5 ** (record.years / _HALF_LIFE_YEARS)
    discounts = (kept[:, None] ** np.arange(values.shape[1], 0, -1))[:, None]
    # Half a case is Jeffreys's prior, which keeps a rate above zero before the first case.
    jeffreys, poisson_variance = (0.5, 1.0) if record.counts else (0.0, 0.0)
    rough = _ratio(
        (discounts * values).sum(-1) + jeffreys * kept[:, None], (discounts * exposure).sum(-1)
    )
    # A period that varies beyond Poisson tells as much as one with this share of its cases.
    dispersion = poisson_variance + _NOISE[:, None, None, None] ** 2 * rough[..., None] * exposure
    weights = _ratio(discounts, dispersion)
    cases = (weights * values).sum(axis=-1)[:, :, None, None]
    work = np.moveaxis((weights * exposure) @ seasons.T, -1, 2)[:, :, :, None]
    prior = _prior_from_others(cases, work, gamma_shapes[:, None], jeffreys)
    posterior = _Gamma(
        shape=prior.shape + cases + jeffreys / (1 + prior.shape), rate=prior.rate + work
    )
    # A site's own past is what fades, so only its share of the posterior can drift.
    own_share = work / posterior.rate
    return posterior, (1 - kept[:, None, None, None]) * own_share / posterior.shape


def _prior_from_others(cases: Floats, work: Floats, gamma_shape: Floats, jeffreys: float) -> _Gamma:
    """Each site's prior, by Bühlmann and Straub's credibility weights on the other sites."""
    expected = work * (cases.sum(-1, keepdims=True) + jeffreys) / work.sum(-1, keepdims=True)
    weight = gamma_shape / (gamma_shape + expected)

    def at_others(each: Floats) -> Floats:
        weighted = weight * each
        return np.asarray(np.maximum(weighted.sum(-1, keepdims=True) - weighted, 0))

    mean = _ratio(at_others(cases) + jeffreys, at_others(work))
    known = at_others(expected)
    shape = gamma_shape * known / (gamma_shape + known)
    return _Gamma(shape=shape, rate=_ratio(shape, mean))


def _seasons(
    values: Floats, exposure: Floats, past: Integers, years: float
) -> tuple[Floats, Floats]:
    """The factors that all sites share, [season, period], and the variance of their logarithm.

    They are two harmonics, by a ridge regression on the past beside a straight trend.
    """
    periods = values.shape[1]
    factors, season_variance = np.ones((len(_SEASON), periods)), np.zeros(len(_SEASON))
    if years > 0.5 or len(past) * years < 0.99 or not values[:, past].any():
        return factors, season_variance
    times = (np.arange(periods) - past.mean()) * years
    angles = 2 * np.pi * np.outer(times, [1, 2])
    waves = np.column_stack([np.cos(angles), np.sin(angles)]) * [1, 0.5, 1, 0.5]
    design = np.column_stack([waves, np.ones(periods), times])[past]
    rates = _ratio(values[:, past].sum(axis=1), exposure[:, past].sum(axis=1))
    totals, expected = values[:, past].sum(axis=0), rates @ exposure[:, past]
    for number, width in enumerate(_SEASON):
        precision, fitted = np.diag([*[width**-2] * 4, 1.0, 10.0]), np.zeros(6)
        for _ in range(5):
            mean = expected * np.exp(design @ fitted)
            worth = 1 / (1 + 0.1**2 * mean)
            information = (design.T * worth * mean) @ design + precision
            slope = design.T @ (worth * (totals - mean)) - precision @ fitted
            fitted += np.clip(np.linalg.solve(information, slope), -1, 1)
        factors[number] = np.exp(waves @ fitted[:4])
        covariance = np.linalg.inv(information)[:4, :4]
        season_variance[number] = np.sum((waves[past] @ covariance) * waves[past]) / len(past)
    return factors, season_variance


def _total(
    rates: _Gamma,
    drift: Floats,
    work: Floats,
    doubt: Floats,
    season_variance: Floats,
    record: Record,
) -> Mixture:
    """The total over the periods of `work`, which is [season, site, period], by its two moments."""
    span, total = work.shape[-1], work.sum(axis=-1)[:, None]
    noise = _NOISE[:, None, None, None, None] ** 2 * _ratio(
        (work**2).sum(axis=-1)[:, None], total**2
    )
    noise = noise + _ratio((work @ doubt)[:, None], total) ** 2
    drifted = drift * (span - 1) * (2 * span - 1) / (6 * span)
    # A year's total does not depend on the seasons.
    seasonal = season_variance[:, None, None] * max(0.0, 1 - span * record.years)
    squared_cv = (1 + rates.squared_cv + drifted + seasonal) * (1 + noise) - 1
    return Mixture(
        np.ones(()), rates.mean * np.where(total > 0, total, np.nan), squared_cv, record.counts
    )


def _store(into: Mixture, period: int, weights: Floats, total: Mixture) -> None:
    """Keeps a component for each size of noise, which sets the tails, and merges the rest."""
    others = (1, 2, 3)
    weights = np.maximum(weights, 1e-200)
    weight = weights.sum(axis=others)
    mean = (weights * total.means).sum(axis=others) / weight
    square = (weights * total.means**2 * (1 + total.squared_cvs)).sum(axis=others) / weight
    into.weights[..., period] = weight
    into.means[..., period] = mean
    into.squared_cvs[..., period] = square / mean**2 - 1


def _ratio(above: Floats, below: Floats) -> Floats:
    """Zero where there is nothing to divide by."""
    return np.asarray(above / np.where(below > 0, below, np.inf))
