import numpy as np
import pytest
from scipy import special

from calibrate.forecast.baselines import Record, constant, recorded
from calibrate.forecast.local_level import local_level

PAST, AHEAD = 40, 20
TIMES = np.arange(PAST + AHEAD, dtype=float)


def forecast(forecaster, values, exposure, kind, rng, times=TIMES):
    """The level and the values."""
    past, amounts = len(values), np.full(len(times), float(exposure))
    record = Record(times[:past], np.array(values, float), amounts[:past], kind)
    rates = forecaster(record, times[past:], rng, 400)
    return rates.level, recorded(rates.rate, amounts[past:], kind, rng)


def wandering(kind, rng):
    """An AR(1) level with noise, drawn from its covariance matrix."""
    covariance = 0.3**2 * 0.9 ** np.abs(TIMES - TIMES[:, None]) + 0.1**2 * np.eye(len(TIMES))
    linked = np.linalg.cholesky(covariance) @ rng.normal(size=len(TIMES)) - 1
    if kind == "proportion":
        return rng.binomial(200, special.expit(linked))
    return rng.poisson(200 * np.exp(linked)) if kind == "count" else 200 * linked


@pytest.mark.parametrize("kind", ["count", "proportion", "real"])
def test_a_total_is_covered_where_a_constant_is_too_sure(kind):
    rng, inside = np.random.default_rng(0), {local_level: [], constant: []}
    for _ in range(200):
        values = wandering(kind, rng)
        for forecaster, found in inside.items():
            _, drawn = forecast(forecaster, values[:PAST], 200, kind, rng)
            low, high = np.quantile(drawn.sum(axis=1), [0.05, 0.95])
            found.append(low <= values[PAST:].sum() <= high)
    assert np.mean(inside[local_level]) == pytest.approx(0.9, abs=0.12)
    assert np.mean(inside[constant]) < 0.6


def test_the_forecast_starts_at_the_recent_level_and_drifts_back():
    level, _ = forecast(local_level, [100] * 30 + [200] * 10, 1, "count", np.random.default_rng(0))
    first, *_, last = np.median(level, axis=0)
    assert first == pytest.approx(200, rel=0.05)
    assert 100 < last < first - 10


@pytest.mark.parametrize(("kind", "exposure"), [("count", 2e5), ("proportion", 3)])
def test_sparse_counts_keep_their_mean(kind, exposure):
    times, rng = np.arange(301.0), np.random.default_rng(0)
    level, _ = forecast(local_level, [0, 0, 1, 0, 0] * 60, exposure, kind, rng, times)
    assert exposure * level.mean() == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize("kind", ["count", "proportion", "positive", "real"])
@pytest.mark.parametrize("values", [[0] * 12, [1], [1] * 5, [0, 0, 0, 1]])
def test_thin_records_give_finite_forecasts(kind, values):
    level, drawn = forecast(local_level, values, 1, kind, np.random.default_rng(0))
    assert np.isfinite([level, drawn]).all()
    assert kind == "real" or drawn.min() >= 0
