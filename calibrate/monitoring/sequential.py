"""Each site's predictive distribution for each period, from earlier periods alone.

It is a credibility forecast with discounting: a site's rate has a gamma posterior, from its own
past with older periods counting less, and from a prior that the other sites set. How fast to
forget, how far periods vary, how alike the sites are and how strong the seasons are lie on a grid,
weighted by how well each has forecast so far. No step needs a sampler, so every period is judged
as it would have been at the time.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from calibrate._core.arrays import Floats, Integers
from calibrate.monitoring.events import shift_span, shifted, winsorised
from calibrate.monitoring.mixture import Mixture

# The grid's axes, in order: noise, half-life, season and likeness. The priors are our judgement.
# A period's coefficient of variation about the site's rate.
_NOISE = np.geomspace(0.015, 1.2, 10)
_NOISE_PRIOR = -(np.log(_NOISE / 0.15) ** 2) / 2
_HALF_LIFE_YEARS = np.array([0.25, 1.0, 3.0, 12.0])
_HALF_LIFE_PRIOR = np.log([0.05, 0.15, 0.35, 0.45])
# The prior standard deviation of each harmonic.
_SEASON = np.array([1e-4, 0.1, 0.4])
_SEASON_PRIOR = np.log([0.6, 0.3, 0.1])
# The shape of the gamma distribution of the sites' rates.
_LIKENESS = np.array([0.7, 2.0, 6.0, 20.0])
# The half-life of a forecast's score, in years and at the least in periods.
_SCORE_YEARS, _SCORE_PERIODS = 3.0, 24
_LONGEST_PAST = 1100


@dataclass(frozen=True, eq=False)
class Record:
    """One series as [site, period], with NaN where it has no value."""

    values: Floats
    exposure: Floats
    # The length of a period.
    years: float
    counts: bool


@dataclass(frozen=True, eq=False)
class _Rates:
    """What is known of each site's rate at one time, as [*grid, site]."""

    mean: Floats
    # Its squared coefficient of variation, and what each further period adds to that.
    spread: Floats
    drift: Floats


def predictives(record: Record, spans: Sequence[int]) -> dict[int, Mixture]:
    """For each span, the total of that many periods up to each one, from the data before them.

    The mixtures are [noise, site, period], and NaN where there is nothing to go on.
    """
    seen = np.isfinite(record.values)
    recorded, exposure = np.nan_to_num(record.values), np.where(seen, record.exposure, 0.0)
    sites, periods = seen.shape
    shape, lasting = (len(_NOISE), sites, periods), shift_span(record.years)
    found = {
        span: Mixture(np.full(shape, np.nan), np.ones(shape), np.ones(shape), record.counts)
        for span in {1, lasting, *spans}
    }
    likeness = _LIKENESS if sites > 1 else _LIKENESS[:1]
    prior = sum(np.ix_(_NOISE_PRIOR, _HALF_LIFE_PRIOR, _SEASON_PRIOR, np.zeros(len(likeness))))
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
        seasons, unsure = _seasons(size * values, exposure, past, record.years)
        cases, work = (each[:, past] * current[:, past] for each in (values, exposure))
        rates = _rates(record, cases, work, seasons[:, past], likeness)
        weights = special.softmax(prior + scores)[..., None]
        for span in (each for each in found if origin + each <= periods):
            ahead = slice(origin, origin + span)
            total = _total(rates, exposure[:, ahead] * seasons[:, None, ahead], unsure, record)
            _store(found[span], ahead.stop - 1, weights, total)
            if span == 1:
                brought_in = winsorised(record.values[:, origin], found[1].at(origin))
                values[:, origin] = np.nan_to_num(brought_in)
                latest.append(np.where(seen[:, origin], total.log_densities(brought_in), 0.0))
                scores = kept * scores + latest[-1].sum(axis=-1)
        run = slice(max(0, origin + 1 - lasting), origin + 1)
        moved = shifted(recorded[:, run], exposure[:, run], found[lasting].at(origin))
        if moved.any():
            values[moved, run], current[moved, : run.start] = recorded[moved, run], False
            for age, fits in enumerate(reversed(latest)):
                scores = scores - kept**age * fits[..., moved].sum(axis=-1)
            for forecasts in found.values():
                # Those still open were of the old level.
                forecasts.weights[:, moved, origin + 1 :] = np.nan
    return found


def _rates(
    record: Record, values: Floats, exposure: Floats, seasons: Floats, likeness: Floats
) -> _Rates:
    kept = 0.5 ** (record.years / _HALF_LIFE_YEARS)
    discounts = (kept[:, None] ** np.arange(values.shape[1], 0, -1))[:, None]
    # Half a case is Jeffreys's prior, which keeps a rate above zero before the first case.
    half = 0.5 * record.counts
    rough = _ratio(
        (discounts * values).sum(-1) + half * kept[:, None], (discounts * exposure).sum(-1)
    )
    # A period that varies beyond Poisson tells as much as one with this share of its cases.
    variance = record.counts + _NOISE[:, None, None, None] ** 2 * rough[..., None] * exposure
    weights = _ratio(discounts, variance)
    cases = (weights * values).sum(axis=-1)[:, :, None, None]
    work = np.moveaxis((weights * exposure) @ seasons.T, -1, 2)[:, :, :, None]
    shape, mean = _from_others(cases, work, likeness[:, None], half)
    shape, scale = shape + cases + half / (1 + shape), _ratio(shape, mean) + work
    # A site's own past is what fades, so only its share of the posterior can drift.
    drift = (1 - kept[:, None, None, None]) * (work / scale) / shape
    return _Rates(shape / scale, 1 / shape, drift)


def _from_others(
    cases: Floats, work: Floats, likeness: Floats, half: float
) -> tuple[Floats, Floats]:
    """The shape and mean of each site's prior, by Bühlmann and Straub's weights on the others."""
    expected = work * (cases.sum(-1, keepdims=True) + half) / work.sum(-1, keepdims=True)
    share = likeness / (likeness + expected)
    their_cases, their_work, known = (
        np.maximum((share * each).sum(-1, keepdims=True) - share * each, 0)
        for each in (cases, work, expected)
    )
    return likeness * known / (likeness + known), _ratio(their_cases + half, their_work)


def _seasons(
    values: Floats, exposure: Floats, past: Integers, years: float
) -> tuple[Floats, Floats]:
    """The factors that all sites share, [season, period], and the variance of their logarithm.

    They are two harmonics, by a ridge regression on the past beside a straight trend.
    """
    periods = values.shape[1]
    factors, unsure = np.ones((len(_SEASON), periods)), np.zeros(len(_SEASON))
    if years > 0.5 or len(past) * years < 0.99 or not values[:, past].any():
        return factors, unsure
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
        unsure[number] = np.sum((waves[past] @ covariance) * waves[past]) / len(past)
    return factors, unsure


def _total(rates: _Rates, work: Floats, unsure: Floats, record: Record) -> Mixture:
    """The total over the periods of `work`, which is [season, site, period], by its two moments."""
    span, total = work.shape[-1], work.sum(axis=-1)[:, None]
    noise = _NOISE[:, None, None, None, None] ** 2 * _ratio(
        (work**2).sum(axis=-1)[:, None], total**2
    )
    drift = rates.drift * (span - 1) * (2 * span - 1) / (6 * span)
    # A year's total does not depend on the seasons.
    seasonal = unsure[:, None, None] * max(0.0, 1 - span * record.years)
    spread = (1 + rates.spread + drift + seasonal) * (1 + noise) - 1
    return Mixture(
        np.ones(()), rates.mean * np.where(total > 0, total, np.nan), spread, record.counts
    )


def _store(into: Mixture, period: int, weights: Floats, total: Mixture) -> None:
    """Keeps a component for each size of noise, which sets the tails, and merges the rest."""
    others = (1, 2, 3)
    weights = np.maximum(weights, 1e-200)
    weight = weights.sum(axis=others)
    mean = (weights * total.means).sum(axis=others) / weight
    square = (weights * total.means**2 * (1 + total.spreads)).sum(axis=others) / weight
    into.weights[..., period], into.means[..., period] = weight, mean
    into.spreads[..., period] = square / mean**2 - 1


def _ratio(above: Floats, below: Floats) -> Floats:
    """Zero where there is nothing to divide by."""
    return np.asarray(above / np.where(below > 0, below, np.inf))
