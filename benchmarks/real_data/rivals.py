"""Baseline forecasts to beat, written apart from the package's own. Each gives [draw, value]."""

import numpy as np
from scipy import optimize, stats

from benchmarks.real_data.holdout import DRAWS
from calibrate._core.arrays import Floats, Integers

_LEVELS = (np.arange(DRAWS)[:, None] + 0.5) / DRAWS


def _errors(past_errors: Floats) -> Floats:
    """The predictive distribution of one more normal error whose SD is unknown."""
    known = past_errors[np.isfinite(past_errors)]
    return np.asarray(np.sqrt(np.mean(known**2)) * stats.t.ppf(_LEVELS, len(known)))


def last_value(past: Floats, ahead: Integers) -> Floats:
    """A random walk. `ahead` counts from the last value, which is known."""
    times = np.flatnonzero(np.isfinite(past))
    return past[-1] + np.sqrt(ahead) * _errors(np.diff(past[times]) / np.sqrt(np.diff(times)))


def constant(past: Floats, ahead: Integers) -> Floats:
    return np.nanmean(past) + np.ones(len(ahead)) * _errors(past - np.nanmean(past))


def same_month(past: Floats, ahead: Integers) -> Floats:
    """The seasonal random walk, for up to a year ahead."""
    return past[ahead - 13] + _errors(past[12:] - past[:-12])


def ets(past: Floats, ahead: Integers, season: int = 1) -> Floats:
    """statsforecast's automatic exponential smoothing. It takes no gaps, so they are filled."""
    from statsforecast.models import AutoETS

    times = np.flatnonzero(np.isfinite(past))
    filled = np.interp(np.arange(times[0], len(past)), times, past[times])
    found = AutoETS(season_length=season).forecast(filled, int(ahead.max()), level=[90])
    sd = (found["hi-90"] - found["mean"]) / stats.norm.ppf(0.95)
    return np.asarray((found["mean"] + sd * stats.norm.ppf(_LEVELS))[:, ahead - 1])


def credibility(cases: Floats, hours: Floats, planned: Floats) -> Floats:
    """Poisson counts with gamma rates, whose posterior mean is the credibility formula."""

    def given(
        point: Floats, seen: Floats | float, worked: Floats | float, ahead: Floats
    ) -> tuple[Floats, Floats]:
        shape, mean = np.exp(point)
        rate = shape / mean + worked
        return shape + seen + 0 * ahead, rate / (rate + ahead)

    def loss(point: Floats) -> float:
        return -float(stats.nbinom.logpmf(cases, *given(point, 0.0, 0.0, hours)).sum())

    start = [0.0, np.log(cases.sum() / hours.sum())]
    best = optimize.minimize(loss, start, method="Nelder-Mead").x
    return np.asarray(stats.nbinom.ppf(_LEVELS, *given(best, cases, hours, planned)))
