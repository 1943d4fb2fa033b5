"""Baseline forecasts, which need no model: a constant, a straight trend and a random walk.

Each is a `Forecaster`, as is `local_level`. Values and forecasts are in the data's own units.

| Kind | Values | Link | Noise |
|---|---|---|---|
| count | events, in proportion to the exposure | log | negative binomial |
| proportion | successes out of `exposure` trials | logit | beta-binomial |
| positive | amounts, in proportion to the exposure | log | normal |
| real | amounts, in proportion to the exposure | none | normal |
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import special, stats

from calibrate._core import links
from calibrate._core.arrays import Array, Floats
from calibrate.model import families
from calibrate.model.observation import Series

Kind = Literal["count", "proportion", "positive", "real"]

# With fewer points than this, the trend is the constant.
_LEAST_FOR_A_TREND = 4

# Weak priors for counts, on the link scale: the level about the pooled rate, and the change from
# the first time to the last. They keep a record of zeros from giving an infinite forecast.
_PRIOR_SD = np.array([2.0, 1.5])
# A grid of the hidden rate's coefficient of variation, or of the root of the odds of the
# correlation between trials. The prior is exponential.
_DISPERSIONS = np.geomspace(1e-4, 4, 80)
_MEAN_DISPERSION = 0.5
_PROPOSAL_FREEDOM = 6
# A forecast stays within a factor of 1,000 of the past, since the exponential of a long tail has
# no mean.
_FURTHEST = float(np.log(1000))
# Where the points are too few to show their noise: its size on the link scale, or for real values
# as a part of their size.
_ASSUMED_NOISE = 0.5


@dataclass(frozen=True, eq=False)
class Record:
    """The known values of one series at one site. Times are in periods, and rise."""

    times: Floats
    values: Floats
    exposure: Floats
    kind: Kind

    @classmethod
    def of(cls, times: Floats, values: Floats, exposure: Floats, kind: Kind) -> Self:
        """Without the periods that lack a value or an exposure."""
        kept = np.isfinite(values) & np.isfinite(exposure) & (exposure > 0)
        return cls(times[kept], values[kept], exposure[kept], kind)

    def __len__(self) -> int:
        return len(self.times)

    def since(self, time: float) -> Self:
        later = self.times >= time
        return type(self)(self.times[later], self.values[later], self.exposure[later], self.kind)

    @property
    def is_counted(self) -> bool:
        return self.kind in ("count", "proportion")

    def linked(self) -> Floats:
        """Measured rates on the link scale. A zero is moved to half the least of the others."""
        rates = self.values / self.exposure
        if self.kind == "real":
            return rates
        least = rates[rates > 0].min() / 2 if (rates > 0).any() else 1e-9
        return np.log(np.maximum(rates, least))


class Rates(NamedTuple):
    """A baseline's predictive draws for a unit of exposure, [draw, time]."""

    # The expected value.
    level: Floats
    # That with each period's own departure from it. `recorded` adds the sampling error of counts.
    rate: Floats


# From a record that holds a value: the later times, a generator and the number of draws.
Forecaster = Callable[[Record, Floats, np.random.Generator, int], Rates]


def constant(record: Record, times: Floats, rng: np.random.Generator, draws: int) -> Rates:
    """An intercept-only regression."""
    return _regression(record, slope=False).draw(times, rng, draws)


def trend(record: Record, times: Floats, rng: np.random.Generator, draws: int) -> Rates:
    """A regression on time, linear on the link scale."""
    return _regression(record, slope=True).draw(times, rng, draws)


def random_walk(record: Record, times: Floats, rng: np.random.Generator, draws: int) -> Rates:
    """The last value, carried on with steps as large as the past ones on the link scale.

    The sampling error of counts is not taken for a step.
    """
    if record.is_counted:
        linked, errors = empirical_link(record.values, record.exposure, record.kind)
    else:
        linked, errors = record.linked(), np.zeros(len(record))
    if len(record) > 1:
        squares = np.diff(linked) ** 2 - errors[1:] - errors[:-1]
        variance = max(squares.sum() / np.ptp(record.times), 0.0)
    else:
        variance = (_ASSUMED_NOISE * (linked[-1] if record.kind == "real" else 1.0)) ** 2
    variances = variance * np.diff(times, prepend=record.times[-1])
    variances[:1] += errors[-1]
    steps = np.sqrt(variances) * rng.standard_normal((len(times), draws)).T
    path = linked[-1] + steps.cumsum(axis=1)
    if record.kind in ("count", "positive"):
        # So that the mean stays at the last value.
        path -= variances.cumsum() / 2
    level = inverse_link(path, record.kind)
    return Rates(level, level)


def recorded(rate: Floats, exposure: Floats, kind: Kind, rng: np.random.Generator) -> Floats:
    """The data that a period's rate gives over its exposure."""
    if kind == "proportion":
        return families.binomial(np.rint(exposure), rate, rng)
    return families.poisson(rate * exposure, rng) if kind == "count" else rate * exposure


def fitted(times: Floats, values: Floats, exposure: Floats, kind: Kind, slope: bool) -> Floats:
    """The constant's or the trend's fitted mean at each time, even where the value is missing."""
    record = Record.of(times, values, exposure, kind)
    if not record:
        return np.full(len(times), np.nan)
    return _regression(record, slope).mean(times) * exposure


def kind_of(series: Series) -> Kind:
    """The type of the series' values, which sets the baselines' link and noise."""
    if series.family in families.OUT_OF_TRIALS:
        return "proportion"
    if series.family in families.COUNTS:
        return "count"
    return "real" if families.support(series) == links.REAL else "positive"


def empirical_link(count: Array, exposure: Array, kind: Kind) -> tuple[Array, Array]:
    """A count's own log rate or log odds, with half an event added, and the variance of that."""
    hits, misses = count + 0.5, exposure - count + 0.5
    if kind == "proportion":
        return np.log(hits / misses), 1 / hits + 1 / misses
    return np.log(hits / exposure), 1 / hits


def inverse_link(linked: Floats, kind: Kind) -> Floats:
    """From the link scale to a rate."""
    if kind == "real":
        return linked
    return np.asarray(special.expit(linked) if kind == "proportion" else np.exp(linked))


def _regression(record: Record, slope: bool) -> "_LeastSquares | _CountRegression":
    slope = slope and len(record) >= _LEAST_FOR_A_TREND
    return _CountRegression(record, slope) if record.is_counted else _LeastSquares(record, slope)


class _Regression:
    """A regression of a record on a constant and, with `slope`, on time."""

    def __init__(self, record: Record, slope: bool) -> None:
        self._record, self._slope = record, slope
        self._design = self._design_at(record.times)

    def _design_at(self, times: Floats) -> Floats:
        ones, known = np.ones((len(times), 1)), self._record.times
        if not self._slope:
            return ones
        return np.column_stack([ones, (times - known.mean()) / np.ptp(known)])


class _LeastSquares(_Regression):
    """Normal errors on the link scale, so that the predictive distribution is Student's t."""

    def __init__(self, record: Record, slope: bool) -> None:
        super().__init__(record, slope)
        design, linked = self._design, record.linked()
        self._highest = linked.max() + _FURTHEST if record.kind == "positive" else np.inf
        self._unscaled = np.linalg.inv(design.T @ design)
        self._coefficients = self._unscaled @ design.T @ linked
        self._residuals = linked - design @ self._coefficients
        self._freedom = len(design) - design.shape[1]
        self._squares = float(self._residuals @ self._residuals)
        if (lacking := 2 - self._freedom) > 0:
            size = np.abs(linked).max() if record.kind == "real" else 1.0
            self._freedom += lacking
            self._squares += lacking * (_ASSUMED_NOISE * size) ** 2

    def mean(self, times: Floats) -> Floats:
        return self._mean_about(self._design_at(times) @ self._coefficients)

    def draw(self, times: Floats, rng: np.random.Generator, draws: int) -> Rates:
        sd = np.sqrt(self._squares / rng.chisquare(self._freedom, (draws, 1)))
        errors = rng.standard_normal((draws, len(self._unscaled)))
        coefficients = self._coefficients + sd * errors @ np.linalg.cholesky(self._unscaled).T
        line = coefficients @ self._design_at(times).T
        rate = self._rate(line + sd * rng.standard_normal(line.shape))
        return Rates(self._mean_about(line), rate)

    def _mean_about(self, line: Floats) -> Floats:
        """Duan's smearing: without the residuals put back, the inverse link gives a median."""
        usual = np.sort(self._residuals)[:: math.ceil(len(self._residuals) / 1000)]
        return np.asarray(sum(self._rate(line + each) for each in usual) / len(usual))

    def _rate(self, linked: Floats) -> Floats:
        return inverse_link(np.minimum(linked, self._highest), self._record.kind)


class _CountRegression(_Regression):
    """Overdispersed counts: a Laplace approximation at each dispersion, then resampling."""

    def __init__(self, record: Record, slope: bool) -> None:
        super().__init__(record, slope)
        self._of_trials = record.kind == "proportion"
        size = self._design.shape[1]
        level, _ = empirical_link(record.values.sum(), record.exposure.sum(), record.kind)
        self._centre, self._sd = np.array([level, 0.0])[:size], _PRIOR_SD[:size]
        self._highest = max(level, np.log((record.values / record.exposure).max() + 1e-300))

        self._modes = np.tile(self._centre, (len(_DISPERSIONS), 1))
        for _ in range(50):
            move, information = self._scoring_step()
            self._modes += move / np.maximum(1, np.abs(move).max(axis=1, keepdims=True))
            if np.abs(move).max() < 1e-7:
                break
        self._factors = np.linalg.cholesky(np.linalg.inv(information))
        self._log_volumes = np.linalg.slogdet(self._factors)[1]
        self._chances = special.softmax(
            self._log_posterior(self._modes, _DISPERSIONS) + self._log_volumes
        )

    def mean(self, times: Floats) -> Floats:
        return self._rate(self._design_at(times) @ (self._chances @ self._modes))

    def draw(self, times: Floats, rng: np.random.Generator, draws: int) -> Rates:
        coefficients, dispersion = self._posterior(rng, draws)
        level = self._rate(coefficients @ self._design_at(times).T)
        shape = dispersion[:, None] ** -2.0
        if self._of_trials:
            return Rates(level, rng.beta(shape * level, shape * (1 - level)))
        return Rates(level, rng.gamma(shape, level / shape))

    def _posterior(self, rng: np.random.Generator, draws: int) -> tuple[Floats, Floats]:
        """Importance resampling from a Student's t about each mode."""
        at = rng.choice(len(_DISPERSIONS), draws, p=self._chances)
        errors = rng.standard_t(_PROPOSAL_FREEDOM, (draws, len(self._centre)))
        coefficients = self._modes[at] + np.einsum("dij,dj->di", self._factors[at], errors)
        densities = stats.t.logpdf(errors, _PROPOSAL_FREEDOM).sum(axis=1)
        proposed = np.log(self._chances[at]) + densities - self._log_volumes[at]
        weights = special.softmax(self._log_posterior(coefficients, _DISPERSIONS[at]) - proposed)
        kept = rng.choice(draws, draws, p=weights)
        return coefficients[kept], _DISPERSIONS[at[kept]]

    def _rate(self, linked: Floats) -> Floats:
        if self._of_trials:
            return np.asarray(special.expit(np.clip(linked, -30, 30)))
        return np.exp(np.clip(linked, self._centre[0] - 100, self._highest + _FURTHEST))

    def _scoring_step(self) -> tuple[Floats, Floats]:
        """Fisher scoring of the quasi-likelihood, at every dispersion at once."""
        exposure, squared = self._record.exposure, _DISPERSIONS[:, None] ** 2
        rate = self._rate(self._modes @ self._design.T)
        mean = rate * exposure
        if self._of_trials:
            variance = mean * (1 - rate)
            inflation = 1 + (exposure - 1) * squared / (1 + squared)
        else:
            variance = mean
            inflation = 1 + mean * squared
        score = ((self._record.values - mean) / inflation) @ self._design
        score -= (self._modes - self._centre) / self._sd**2
        information = np.einsum("st,ti,tj->sij", variance / inflation, self._design, self._design)
        information += np.diag(self._sd**-2)
        return np.linalg.solve(information, score[..., None])[..., 0], information

    def _log_posterior(self, coefficients: Floats, dispersion: Floats) -> Floats:
        values, exposure = self._record.values, self._record.exposure
        rate, shape = self._rate(coefficients @ self._design.T), dispersion[:, None] ** -2.0
        if self._of_trials:
            terms = _rising(shape * rate, values) + _rising(shape * (1 - rate), exposure - values)
            terms -= _rising(shape, exposure)
        else:
            odds = rate * exposure / shape
            terms = _rising(shape, values) + values * np.log(odds)
            terms -= (shape + values) * np.log1p(odds)
        prior = -0.5 * (((coefficients - self._centre) / self._sd) ** 2).sum(axis=1)
        # The grid is even in its logarithm, so each point stands for a width in proportion to it.
        return np.asarray(
            terms.sum(axis=1) + prior + np.log(dispersion) - dispersion / _MEAN_DISPERSION
        )


def _rising(start: Floats, terms: Floats) -> Array:
    """The logarithm of the rising factorial."""
    return special.gammaln(start + terms) - special.gammaln(start)
