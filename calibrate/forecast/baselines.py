"""Forecasts that need no model: a constant, a straight trend and a random walk.

Values and forecasts are in the data's own units.

| Kind | Values | Link | Noise |
|---|---|---|---|
| count | events, in proportion to any exposure | log | negative binomial |
| proportion | successes out of `exposure` trials | logit | beta-binomial |
| proportion | shares, where there is no exposure | logit | normal |
| positive | amounts, in proportion to any exposure | log | normal |
| real | amounts, in proportion to any exposure | none | normal |

Periods with a missing value or no exposure are left out. With none left, the forecast is NaN.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import special, stats

from calibrate._core import links
from calibrate._core.arrays import Array, Floats
from calibrate.model import families
from calibrate.model.observation import Series

Kind = Literal["count", "proportion", "positive", "real"]

DRAWS = 2000
# With fewer points than this, the trend is the constant.
LEAST_FOR_A_TREND = 4

# Weak priors for counts, on the link scale: the level about the pooled rate, and the change from
# the first time to the last. They keep a record of zeros from giving an infinite forecast.
_PRIOR_SD = np.array([2.0, 1.5])
# The spread of the hidden rate, as its coefficient of variation or as the root of the odds of the
# correlation between trials. Its prior is exponential.
_SPREADS = np.geomspace(1e-4, 4, 80)
_MEAN_SPREAD = 0.5
_PROPOSAL_FREEDOM = 6
# A forecast stays within a factor of 1,000 of the past, since the exponential of a long tail has
# no mean.
_FURTHEST = float(np.log(1000))
# Where the points are too few to show their noise: its size on the link scale, or for real values
# as a part of their size.
_ASSUMED_NOISE = 0.5


class BaselineForecast(NamedTuple):
    """Draws [draw, future time]."""

    # For a unit of exposure: the expected value, and that with each period's own departure from it.
    level: Floats
    rate: Floats
    # The data, which for counts add sampling error to the rate.
    values: Floats


def kind_of(series: Series) -> Kind:
    """The type of the series' values, which sets the baselines' link and noise."""
    if series.family in families.OUT_OF_TRIALS:
        return "proportion"
    if series.family in families.COUNTS:
        return "count"
    return "real" if families.support(series) == links.REAL else "positive"


def constant(
    times: Floats,
    values: Floats,
    exposure: Floats | None,
    future_times: Floats,
    future_exposure: Floats | None,
    kind: Kind,
    rng: np.random.Generator,
    draws: int = DRAWS,
) -> BaselineForecast:
    """Predictive draws of an intercept-only regression."""
    line = _fit(times, values, exposure, kind, slope=False)
    return _forecast(line, future_times, future_exposure, rng, draws)


def trend(
    times: Floats,
    values: Floats,
    exposure: Floats | None,
    future_times: Floats,
    future_exposure: Floats | None,
    kind: Kind,
    rng: np.random.Generator,
    draws: int = DRAWS,
) -> BaselineForecast:
    """Predictive draws of a regression on time, linear on the link scale."""
    line = _fit(times, values, exposure, kind, slope=True)
    return _forecast(line, future_times, future_exposure, rng, draws)


def random_walk(
    times: Floats,
    values: Floats,
    exposure: Floats | None,
    future_times: Floats,
    future_exposure: Floats | None,
    kind: Kind,
    rng: np.random.Generator,
    draws: int = DRAWS,
) -> BaselineForecast:
    """Predictive draws of the last value, carried on with steps as large as the past ones."""
    past = _known(times, values, exposure)
    walk = _Walk(past, kind, counted=_is_counted(kind, exposure)) if past else None
    return _forecast(walk, future_times, future_exposure, rng, draws)


def recorded(rate: Floats, exposure: Floats, kind: Kind, rng: np.random.Generator) -> Floats:
    """The data that a period's rate gives over its exposure."""
    if kind == "proportion":
        return _binomial(exposure, rate, rng)
    return families.poisson(rate * exposure, rng) if kind == "count" else rate * exposure


def fitted(
    times: Floats, values: Floats, exposure: Floats | None, kind: Kind, slope: bool
) -> Floats:
    """A baseline's fitted mean at each of the data's times, even where the value is missing."""
    line = _fit(times, values, exposure, kind, slope)
    if line is None:
        return np.full(len(times), np.nan)
    return line.mean(times) * (1.0 if exposure is None else exposure)


@dataclass(frozen=True, eq=False)
class _Past:
    times: Floats
    values: Floats
    exposure: Floats
    slope: bool = False

    def design(self, times: Floats) -> Floats:
        ones = np.ones((len(times), 1))
        if not self.slope:
            return ones
        return np.column_stack([ones, (times - self.times.mean()) / np.ptp(self.times)])


class _NormalLine:
    """Least squares on the link scale, whose predictive distribution is Student's t."""

    def __init__(self, past: _Past, kind: Kind) -> None:
        self._past, self._kind = past, kind
        rates = past.values / past.exposure
        self._linked = link(rates, kind)
        design = past.design(past.times)
        self._unscaled = np.linalg.inv(design.T @ design)
        self._coefficients = self._unscaled @ design.T @ self._linked
        self._residuals = self._linked - design @ self._coefficients
        self._freedom = len(design) - design.shape[1]
        self._squares = float(self._residuals @ self._residuals)
        if (lacking := 2 - self._freedom) > 0:
            size = np.abs(rates).max() if kind == "real" else 1.0
            self._freedom += lacking
            self._squares += lacking * (_ASSUMED_NOISE * size) ** 2

    def mean(self, times: Floats) -> Floats:
        return self._mean_about(self._past.design(times) @ self._coefficients)

    def draw(
        self, times: Floats, exposure: Floats, rng: np.random.Generator, draws: int
    ) -> BaselineForecast:
        noise = np.sqrt(self._squares / rng.chisquare(self._freedom, (draws, 1)))
        errors = rng.standard_normal((draws, len(self._unscaled)))
        coefficients = self._coefficients + noise * errors @ np.linalg.cholesky(self._unscaled).T
        line = coefficients @ self._past.design(times).T
        rate = self._unlink(line + noise * rng.standard_normal(line.shape))
        return BaselineForecast(self._mean_about(line), rate, rate * exposure)

    def _mean_about(self, line: Floats) -> Floats:
        """Each residual is put back before the link is undone, or this would be a median."""
        usual = np.sort(self._residuals)[:: -(-len(self._residuals) // 1000)]
        return np.asarray(sum(self._unlink(line + each) for each in usual) / len(usual))

    def _unlink(self, linked: Floats) -> Floats:
        if self._kind == "real":
            return linked
        if self._kind == "positive":
            return np.exp(np.minimum(linked, float(self._linked.max()) + _FURTHEST))
        return np.asarray(special.expit(linked))


class _CountLine:
    """Overdispersed regression: a Laplace approximation at each dispersion, then resampling."""

    def __init__(self, past: _Past, of_trials: bool) -> None:
        self._past, self._of_trials = past, of_trials
        self._design = past.design(past.times)
        size = self._design.shape[1]
        events, exposure = past.values.sum() + 0.5, past.exposure.sum()
        level = np.log(events / (exposure + 1 - events if of_trials else exposure))
        self._centre, self._sd = np.array([level, 0.0])[:size], _PRIOR_SD[:size]
        self._highest = max(level, np.log((past.values / past.exposure).max() + 1e-300))

        self._modes = np.tile(self._centre, (len(_SPREADS), 1))
        for _ in range(50):
            move, information = self._scoring_step()
            self._modes += move / np.maximum(1, np.abs(move).max(axis=1, keepdims=True))
            if np.abs(move).max() < 1e-7:
                break
        self._factors = np.linalg.cholesky(np.linalg.inv(information))
        self._log_volumes = np.linalg.slogdet(self._factors)[1]
        self._chances = special.softmax(
            self._log_posterior(self._modes, _SPREADS) + self._log_volumes
        )

    def mean(self, times: Floats) -> Floats:
        return self._rate(self._past.design(times) @ (self._chances @ self._modes))

    def draw(
        self, times: Floats, exposure: Floats, rng: np.random.Generator, draws: int
    ) -> BaselineForecast:
        coefficients, spread = self._posterior(rng, draws)
        rate = self._rate(coefficients @ self._past.design(times).T)
        size = spread[:, None] ** -2.0
        if self._of_trials:
            hidden = rng.beta(size * rate, size * (1 - rate))
            return BaselineForecast(rate, hidden, _binomial(exposure, hidden, rng))
        hidden = rng.gamma(size, rate / size)
        return BaselineForecast(rate, hidden, families.poisson(hidden * exposure, rng))

    def _posterior(self, rng: np.random.Generator, draws: int) -> tuple[Floats, Floats]:
        at = rng.choice(len(_SPREADS), draws, p=self._chances)
        proposal = stats.t(_PROPOSAL_FREEDOM)
        errors = rng.standard_t(_PROPOSAL_FREEDOM, (draws, len(self._centre)))
        coefficients = self._modes[at] + np.einsum("dij,dj->di", self._factors[at], errors)
        proposed = (
            np.log(self._chances[at]) + proposal.logpdf(errors).sum(axis=1) - self._log_volumes[at]
        )
        weights = special.softmax(self._log_posterior(coefficients, _SPREADS[at]) - proposed)
        kept = rng.choice(draws, draws, p=weights)
        return coefficients[kept], _SPREADS[at[kept]]

    def _rate(self, linked: Floats) -> Floats:
        if self._of_trials:
            return np.asarray(special.expit(np.clip(linked, -30, 30)))
        return np.exp(np.clip(linked, self._centre[0] - 100, self._highest + _FURTHEST))

    def _scoring_step(self) -> tuple[Floats, Floats]:
        """Fisher scoring of the quasi-likelihood, at every dispersion at once."""
        exposure, squared = self._past.exposure, _SPREADS[:, None] ** 2
        rate = self._rate(self._modes @ self._design.T)
        mean = rate * exposure
        if self._of_trials:
            plain, inflation = mean * (1 - rate), 1 + (exposure - 1) * squared / (1 + squared)
        else:
            plain, inflation = mean, 1 + mean * squared
        score = ((self._past.values - mean) / inflation) @ self._design
        score -= (self._modes - self._centre) / self._sd**2
        information = np.einsum("st,ti,tj->sij", plain / inflation, self._design, self._design)
        information += np.diag(self._sd**-2)
        return np.linalg.solve(information, score[..., None])[..., 0], information

    def _log_posterior(self, coefficients: Floats, spread: Floats) -> Floats:
        values, exposure, size = self._past.values, self._past.exposure, spread[:, None] ** -2.0
        rate = self._rate(coefficients @ self._design.T)
        if self._of_trials:
            hits, misses = size * rate, size * (1 - rate)
            terms = _rising(hits, values) + _rising(misses, exposure - values)
            terms -= _rising(size, exposure)
        else:
            odds = rate * exposure / size
            terms = _rising(size, values) + values * np.log(odds) - (size + values) * np.log1p(odds)
        prior = -0.5 * (((coefficients - self._centre) / self._sd) ** 2).sum(axis=1)
        # The spreads are even in their logarithm, so each stands for a width in proportion to it.
        return np.asarray(terms.sum(axis=1) + prior + np.log(spread) - spread / _MEAN_SPREAD)


class _Walk:
    """A random walk on the link scale. Sampling error in counts is not taken for a step."""

    def __init__(self, past: _Past, kind: Kind, counted: bool) -> None:
        self._kind, self._counted, self._last_time = kind, counted, past.times[-1]
        if counted:
            hits, misses = past.values + 0.5, past.exposure - past.values + 0.5
            linked = np.log(hits / (past.exposure if kind == "count" else misses))
            errors = 1 / hits if kind == "count" else 1 / hits + 1 / misses
        else:
            linked, errors = link(past.values / past.exposure, kind), np.zeros(len(past.times))
        self._last, self._last_error = linked[-1], errors[-1]
        self._variance = (_ASSUMED_NOISE * (linked[-1] if kind == "real" else 1.0)) ** 2
        if len(linked) > 1:
            squares = np.diff(linked) ** 2 - errors[1:] - errors[:-1]
            self._variance = max(squares.sum() / np.ptp(past.times), 0.0)

    def draw(
        self, times: Floats, exposure: Floats, rng: np.random.Generator, draws: int
    ) -> BaselineForecast:
        variances = self._variance * np.diff(times, prepend=self._last_time)
        variances[:1] += self._last_error
        steps = np.sqrt(variances) * rng.standard_normal((len(times), draws)).T
        level = self._last + steps.cumsum(axis=1)
        if self._kind == "proportion":
            level = special.expit(level)
        elif self._kind != "real":
            # So that the mean stays at the last value.
            level = np.exp(level - variances.cumsum() / 2)
        values = recorded(level, exposure, self._kind, rng) if self._counted else level * exposure
        return BaselineForecast(level, level, values)


def link(rates: Floats, kind: Kind) -> Floats:
    """A value on a bound is moved to half the least distance at which any other lies."""
    if kind == "real":
        return rates
    room = rates if kind == "positive" else np.minimum(rates, 1 - rates)
    edge = room[room > 0].min() / 2 if (room > 0).any() else 1e-9
    if kind == "positive":
        return np.log(np.maximum(rates, edge))
    return np.asarray(special.logit(np.clip(rates, edge, 1 - edge)))


def _binomial(trials: Floats, chance: Floats, rng: np.random.Generator) -> Floats:
    return np.asarray(rng.binomial(np.rint(trials).astype(np.int64), chance), dtype=float)


def _rising(start: Floats, terms: Floats) -> Array:
    """The logarithm of the rising factorial."""
    return special.gammaln(start + terms) - special.gammaln(start)


def _is_counted(kind: Kind, exposure: Floats | None) -> bool:
    return kind == "count" or (kind == "proportion" and exposure is not None)


def _known(times: Floats, values: Floats, exposure: Floats | None) -> _Past | None:
    amounts = np.ones(len(times)) if exposure is None else exposure
    kept = np.isfinite(values) & np.isfinite(amounts) & (amounts > 0)
    return _Past(times[kept], values[kept], amounts[kept]) if kept.any() else None


def _fit(
    times: Floats, values: Floats, exposure: Floats | None, kind: Kind, slope: bool
) -> _NormalLine | _CountLine | None:
    past = _known(times, values, exposure)
    if past is None:
        return None
    past = replace(past, slope=slope and len(np.unique(past.times)) >= LEAST_FOR_A_TREND)
    if _is_counted(kind, exposure):
        return _CountLine(past, of_trials=kind == "proportion")
    return _NormalLine(past, kind)


def _forecast(
    fitted: _NormalLine | _CountLine | _Walk | None,
    times: Floats,
    exposure: Floats | None,
    rng: np.random.Generator,
    draws: int,
) -> BaselineForecast:
    if fitted is None:
        return BaselineForecast(*np.full((3, draws, len(times)), np.nan))
    amounts = np.ones(len(times)) if exposure is None else exposure
    known = np.isfinite(amounts)
    drawn = fitted.draw(times, np.where(known, amounts, 0.0), rng, draws)
    return drawn._replace(values=np.where(known, drawn.values, np.nan))
