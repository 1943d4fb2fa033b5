"""Dates level shifts and outliers by forward selection, as in intervention analysis.

The full model would take too long to fit at every date. So a generalised linear mixed model of the
one series is fitted in its place, by the Laplace approximation. Each round scores every date, and
refits the likeliest of each kind. The better is kept if its posterior odds against no such event
are above 1 (compare Chen and Liu 1993, doi:10.2307/2290724).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, optimize, special

from calibrate._core.arrays import Floats

# Each scale is known by its logarithm at these normal scores of its prior.
SCORES = np.linspace(-5, 5, 41)
_NEWTON_STEPS = 50
# An event inflates the noise that it is scored against, so lesser odds still earn a refit.
_LEAST_LOG_ODDS_TRIED = -4.0


@dataclass(frozen=True, eq=False)
class Counts:
    """Negative binomial counts, on the log scale."""

    values: Floats
    expected: Floats

    def terms(self, predictor: Floats, noise: float) -> tuple[float, Floats, Floats]:
        size, values = 1 / (noise**2 + 1e-6), self.values
        odds = self.expected * np.exp(predictor) / size
        rising = special.gammaln(values + size) - special.gammaln(size)
        total = np.sum(rising + values * np.log(odds) - (values + size) * np.log1p(odds))
        share = odds / (1 + odds)
        return float(total), values - (values + size) * share, (values + size) * share / (1 + odds)


@dataclass(frozen=True, eq=False)
class Measures:
    """Normal values, with `variances` that are known apart from the noise."""

    values: Floats
    variances: Floats

    def terms(self, predictor: Floats, noise: float) -> tuple[float, Floats, Floats]:
        weights, misses = 1 / (self.variances + noise**2 + 1e-12), self.values - predictor
        return float(np.sum(np.log(weights) - weights * misses**2) / 2), weights * misses, weights


# Observed values, about a linear predictor that is zero at their overall level. `terms` gives the
# log-likelihood, and its gradient and negative curvature at each value.
Record = Counts | Measures


@dataclass(frozen=True, eq=False)
class Mode:
    """The posterior of the coefficients at the most probable scales."""

    # The log marginal likelihood, with the scales' log prior.
    evidence: float
    # The normal scores of the blocks' scales, and last of the noise.
    scores: Floats
    coefficients: Floats
    covariance: Floats
    gradient: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class MixedModel:
    """predictor = coefficients @ basis, with independent normal priors on the coefficients."""

    record: Record
    # [coefficient, value], with the rows of known scale already multiplied by it.
    basis: Floats
    # For each row, which of `log_scales` is its prior SD; -1 for none.
    blocks: tuple[int, ...]
    # [block, score], with the noise last.
    log_scales: Floats

    def with_row(self, row: Floats) -> Self:
        """With one more standard normal coefficient."""
        return replace(self, basis=np.vstack([self.basis, row]), blocks=(*self.blocks, -1))

    def fit(self, scores: Floats | None = None) -> Mode:
        """Maximises the marginal posterior of the scales, starting from `scores`."""
        best = self.at(np.zeros(len(self.log_scales)) if scores is None else scores)

        def loss(trial: Floats) -> float:
            nonlocal best
            mode = self.at(trial.copy(), best.coefficients)
            best = max(best, mode, key=lambda each: each.evidence)
            return -mode.evidence

        bounds = [(SCORES[0], SCORES[-1])] * len(best.scores)
        options = {"eps": 1e-3, "gtol": 0.05}
        optimize.minimize(loss, best.scores, method="L-BFGS-B", bounds=bounds, options=options)
        return best

    def scales(self, scores: Floats) -> Floats:
        """The blocks' prior SDs, and then the noise."""
        pairs = zip(scores, self.log_scales, strict=True)
        return np.asarray(np.exp([np.interp(score, SCORES, logs) for score, logs in pairs]))

    def at(self, scores: Floats, start: Floats | None = None) -> Mode:
        """The fit at these scales, by Newton's method from the coefficients `start`."""
        *scales, noise = self.scales(scores)
        sds = np.array([*scales, 1.0])[list(self.blocks)]
        basis = sds[:, None] * self.basis
        point = np.zeros(len(basis)) if start is None else start / sds
        predictor = point @ basis
        for _ in range(_NEWTON_STEPS):
            value, gradient, weights = self.record.terms(predictor, noise)
            factor = linalg.cho_factor((basis * weights) @ basis.T + np.eye(len(basis)))
            move = linalg.cho_solve(factor, basis @ gradient - point)
            change = move @ basis
            if (weights * change**2).sum() + move @ move < 1e-12:
                break
            # A full step overshoots where an exponential is far from its data.
            share = 1 / max(1.0, np.abs(change).max()) if isinstance(self.record, Counts) else 1.0
            point = point + share * move
            predictor = predictor + share * change
        evidence = value - (point @ point + scores @ scores) / 2 - np.log(np.diag(factor[0])).sum()
        covariance = sds[:, None] * linalg.cho_solve(factor, np.diag(sds))
        return Mode(float(evidence), scores, sds * point, covariance, gradient, weights)


@dataclass(frozen=True, eq=False)
class Candidates:
    """One kind of event at each of a record's values."""

    lasting: bool
    chances: Floats
    sds: Floats
    # How many values to either side are the same event, with its date in doubt.
    reach: int = 0

    def row(self, at: int) -> Floats:
        places = np.arange(len(self.sds))
        return np.asarray(self.sds[at] * (places >= at if self.lasting else places == at))

    def log_odds(self, model: MixedModel, mode: Mode) -> Floats:
        """By one Newton step from the fit without the event, which is exact for normal values."""

        def summed(terms: Floats) -> Floats:
            return np.cumsum(terms[..., ::-1], axis=-1)[..., ::-1] if self.lasting else terms

        overlap = summed(model.basis * mode.weights)
        left = summed(mode.weights) - np.sum(overlap * (mode.covariance @ overlap), axis=0)
        precision = 1 + self.sds**2 * np.maximum(left, 0)
        gain = (self.sds * summed(mode.gradient)) ** 2 / precision - np.log(precision)
        return np.asarray(gain / 2 + special.logit(self.chances))


def search(
    model: MixedModel, kinds: Sequence[Candidates], most: int
) -> tuple[list[tuple[int, int]], MixedModel, Mode]:
    """The kind and the place of each event found, and the model with them in it, fitted."""
    found: list[tuple[int, int]] = []
    mode = model.fit()
    while len(found) < most:
        best, best_odds = None, 0.0
        for number, kind in enumerate(kinds):
            odds = kind.log_odds(model, mode)
            odds[[at for each, at in found if each == number]] = -np.inf
            at = int(odds.argmax())
            near = special.logsumexp(odds[max(0, at - kind.reach) : at + kind.reach + 1])
            if near > _LEAST_LOG_ODDS_TRIED:
                wider = model.with_row(kind.row(at))
                fitted = wider.fit(mode.scores)
                prior = special.logit(kind.chances[at]) + near - odds[at]
                log_odds = fitted.evidence - mode.evidence + prior
                if log_odds > best_odds:
                    best, best_odds = ((number, at), wider, fitted), log_odds
        if best is None:
            break
        event, model, mode = best
        found.append(event)
    return found, model, mode
