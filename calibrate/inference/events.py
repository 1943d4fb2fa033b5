"""Dates level shifts and outliers by forward selection, as in intervention analysis.

The full model would take too long to fit at every date. So a generalised linear mixed model of the
one series is fitted in its place, by the Laplace approximation. Each round scores every date, and
refits the likeliest of each kind. The better is kept if its posterior odds against no such event
are above 1 (compare Chen and Liu 1993, doi:10.2307/2290724).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, optimize, special

from calibrate._core.arrays import Floats, Integers
from calibrate._core.links import REAL
from calibrate.inference.problem import Problem
from calibrate.inference.unknowns import spread_name
from calibrate.latent.component import BY_SITE, Event
from calibrate.latent.events import Events
from calibrate.model import families
from calibrate.model.observation import Series

# Each scale is known by its logarithm at these normal scores of its prior.
SCORES = np.linspace(-5, 5, 41)
_NEWTON_STEPS = 50
# An event inflates the noise that it is scored against, so lesser odds still earn a refit.
_LEAST_LOG_ODDS_TRIED = -4.0
# With fewer values, a jump cannot be told from the noise.
LEAST_VALUES = 5
_MOST_EVENTS = 12
_VALUES_AN_EVENT = 3
_LEVEL_SD = 3.0
# One accident can hurt a few people, which is a large multiple of a small site's count.
_FEW_CASES = 3.0
_YEARS_IN_DOUBT = 0.5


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


@dataclass(frozen=True, eq=False)
class Searched:
    """One site's record, or that of all together, with what was found in it."""

    periods: Integers
    found: list[tuple[Events, Event]]
    candidates: list[Candidates]
    model: MixedModel
    mode: Mode


def with_events(problem: Problem) -> Problem:
    """The problem, with the events that its own data show."""
    found: dict[str, list[Event]] = {}
    for series in problem.series:
        for component, event in _of_series(problem, series):
            found.setdefault(component.name, []).append(event)
    return replace(problem, discrepancy=problem.discrepancy.with_found(found))


def _of_series(problem: Problem, series: Series) -> list[tuple[Events, Event]]:
    """Each site's own events first, so that one site's is not laid to all."""
    if not problem.discrepancy.events(series):
        return []
    values = problem.observed[series.column]
    exposure = problem.exposure(series)[:, : values.shape[1]]
    pooled, found = problem.table.pooled, []
    for site, own in enumerate(values):
        if np.isfinite(own).sum() >= LEAST_VALUES:
            searched = search_record(problem, series, own, exposure[site], site if pooled else None)
            found += searched.found
    seen = np.isfinite(values).any(axis=0)
    if pooled and series.family in families.COUNTS and seen.sum() >= LEAST_VALUES:
        total = _together(_rarer(series, values, exposure), exposure, found)
        # A standardised exposure is no number of trials.
        found += search_record(problem, replace(series, family="Poisson"), *total, None).found
    return found


def _together(
    values: Floats, exposure: Floats, own: list[tuple[Events, Event]]
) -> tuple[Floats, Floats]:
    """The sites' total, and its exposure standardised for their rates and their own events."""
    kept, spell = np.isfinite(values), np.zeros(values.shape, dtype=int)
    for component, event in own:
        if component.lasting:
            spell[event.site, event.period :] += 1
        else:
            kept[event.site, event.period] = False
    spell += (spell.max() + 1) * np.arange(len(values))[:, None]
    counts, exposure = np.where(kept, values, 0.0), np.where(kept, exposure, 0.0)
    expected, by_period = exposure, np.ones(values.shape[1])
    # Iterative proportional fitting of a rate for each spell and a factor for each period.
    for _ in range(20):
        cases = np.bincount(spell.ravel(), counts.ravel())
        due = np.bincount(spell.ravel(), (exposure * by_period).ravel())
        expected = exposure * ((cases + 0.01) / (due + 1e-300))[spell]
        by_period = (counts.sum(axis=0) + 0.5) / (expected.sum(axis=0) + 0.5)
    return np.where(kept.any(axis=0), counts.sum(axis=0), np.nan), expected.sum(axis=0)


def search_record(
    problem: Problem, series: Series, values: Floats, exposure: Floats, site: int | None
) -> Searched:
    """Searches one row of values, [fitted period], as if the equations' output were constant."""
    periods = np.flatnonzero(np.isfinite(values))
    record = _record(series, values[periods], exposure[periods])
    kinds = problem.discrepancy.events(series)
    candidates = [_candidates(problem, each, record, periods, site) for each in kinds]
    most = min(_MOST_EVENTS, 1 + (len(periods) - LEAST_VALUES) // _VALUES_AN_EVENT)
    background = _background(problem, series, record, periods, site)
    places, model, mode = search(background, candidates, most)
    found = [
        (kinds[kind], Event(int(periods[at]), float(candidates[kind].sds[at]), site))
        for kind, at in places
    ]
    return Searched(periods, found, candidates, model, mode)


def _rarer(series: Series, values: Floats, exposure: Floats) -> Floats:
    """Out of trials, the rarer outcome is the nearer to a count."""
    if series.family in families.OUT_OF_TRIALS and np.nansum(2 * values - exposure) > 0:
        return exposure - values
    return values


def _record(series: Series, values: Floats, exposure: Floats) -> Record:
    if series.family in families.COUNTS:
        values = _rarer(series, values, exposure)
        return Counts(values, exposure * (values.sum() + 0.5) / exposure.sum())
    rates = values / exposure
    if families.support(series) == REAL:
        return Measures(rates - rates.mean(), np.zeros(len(values)))
    return Measures(np.log(rates) - np.log(rates).mean(), (series.rounding / values) ** 2 / 12)


def _background(
    problem: Problem, series: Series, record: Record, periods: Integers, site: int | None
) -> MixedModel:
    """The level, the series' other components and its noise, under the problem's priors."""
    components = problem.discrepancy.of(series)
    unit = components[0].unit
    fitted = problem.timeline.fitted
    rows, blocks = [np.full(fitted, _LEVEL_SD * unit)], [-1]
    scales: list[Floats] = []
    for each in components:
        form, by_site = each.linear_form(fitted), each.design(fitted).get(BY_SITE)
        for name, row in form.coefficients.items():
            # A site's own value may lie apart from the mean of all.
            spread = problem.priors.get(spread_name(name)) if site is not None else None
            width = math.hypot(problem.width(name), spread.quantile(0.84) if spread else 0.0)
            rows.append(width * (row if site is None or by_site is None else by_site[site]))
        blocks += [-1] * len(form.coefficients)
        if form.innovations is not None:
            rows += list(form.innovations.basis)
            blocks += [len(scales)] * len(form.innovations.basis)
            scales.append(_log_scale(problem, form.innovations.scale))
    scales.append(_log_scale(problem, series.noise or ""))
    return MixedModel(record, np.array(rows)[:, periods], tuple(blocks), np.array(scales))


def _log_scale(problem: Problem, name: str) -> Floats:
    prior, held = problem.priors.get(name), problem.fixed.get(name, 0.0)
    sizes = prior.quantile(special.ndtr(SCORES)) if prior else np.full(len(SCORES), held)
    return np.asarray(np.log(np.maximum(sizes, 1e-9)))


def _candidates(
    problem: Problem, events: Events, record: Record, periods: Integers, site: int | None
) -> Candidates:
    scope, prior = events.scope, events.prior
    sds = np.full(len(periods), prior.sd * scope.unit)
    if not events.lasting:
        if isinstance(record, Counts):
            sds = np.hypot(sds, np.log1p(_FEW_CASES / record.expected))
        return Candidates(False, np.full(len(periods), prior.chance), sds)
    # A shift can have come in any period since the value before.
    chances = 1 - (1 - prior.chance) ** np.diff(periods, prepend=periods[0])
    for change in problem.discrepancy.changes(scope.series):
        # The study has named this step itself.
        starts = change.starts if site is None else change.starts[[site]]
        apart = np.abs(scope.timeline.positions[periods] - starts[:, None]).min(axis=0)
        chances[apart <= scope.timeline.axis.step] = 0
    reach = math.floor(_YEARS_IN_DOUBT / (scope.years * scope.timeline.axis.step))
    return Candidates(True, chances, sds, reach)
