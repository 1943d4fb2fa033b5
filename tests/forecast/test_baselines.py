import numpy as np
import pytest
from scipy import special, stats

from calibrate.forecast.backtest import crps, randomised_pit
from calibrate.forecast.baselines import Record, constant, fitted, recorded, trend

KINDS = ("count", "proportion", "positive", "real")


def test_crps_agrees_with_the_normal_closed_form_even_from_few_draws():
    z = np.array([-2.0, 0.0, 0.7])
    exact = 3 * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    draws = np.random.default_rng(0).normal(5, 3, (4, 50_000, 3))
    np.testing.assert_allclose(crps(draws, 5 + 3 * z).mean(axis=0), exact, rtol=0.015)


def test_crps_agrees_with_its_definition_by_pairs():
    draws = np.random.default_rng(0).poisson(3, 40).astype(float)
    by_pairs = np.abs(draws - 2).mean() - np.abs(draws - draws[:, None]).sum() / (2 * 40 * 39)
    assert crps(draws, 2.0) == pytest.approx(by_pairs)
    assert crps(np.array([5.0]), 2.0) == 3


def test_the_pit_of_counts_is_uniform_only_for_the_right_forecast():
    rng = np.random.default_rng(0)
    observed = rng.poisson(0.7, 3000)
    right, wrong = (rng.poisson(mean, (20, 3000)) for mean in (0.7, 0.9))
    assert stats.kstest(randomised_pit(right, observed, rng), "uniform").pvalue > 0.01
    assert stats.kstest(randomised_pit(wrong, observed, rng), "uniform").pvalue < 1e-6


def test_what_is_missing_has_no_score():
    draws, observed = np.array([[1, 1, np.nan], [2, 2, 2]]), np.array([1, np.nan, 1])
    for scores in (
        crps(draws, observed),
        randomised_pit(draws, observed, np.random.default_rng(0)),
    ):
        assert np.isnan(scores).tolist() == [False, True, True]


def simulate(kind, slope, times, rng):
    line = rng.normal(0, 0.5) + slope * times
    exposure = rng.integers(20, 60, len(times)).astype(float)
    if kind == "count":
        size = rng.uniform(0.1, 0.7) ** -2
        return rng.poisson(rng.gamma(size, 0.3 * np.exp(line) * exposure / size)), exposure
    if kind == "proportion":
        share, size = special.expit(line - 1), rng.uniform(0.05, 0.5) ** -2
        hidden = rng.beta(share * size, (1 - share) * size)
        return rng.binomial(exposure.astype(int), hidden), exposure
    noisy = line + rng.normal(0, 0.2, len(times))
    return (np.exp(noisy) if kind == "positive" else noisy) * exposure, exposure


def forecast(baseline, record, times, exposure, rng, draws=2000):
    return recorded(baseline(record, times, rng, draws).rate, exposure, record.kind, rng)


def pits(baseline, kind, slope, records):
    rng = np.random.default_rng(0)
    times = np.append(np.arange(10.0), 15)
    for _ in range(records):
        values, exposure = simulate(kind, slope, times, rng)
        record = Record(times[:-1], values[:-1], exposure[:-1], kind)
        draws = forecast(baseline, record, times[-1:], exposure[-1:], rng, 200)
        yield randomised_pit(draws, values[-1:], rng)[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("baseline", "slope"), [(constant, 0.0), (trend, -0.06)])
def test_a_baseline_is_calibrated_on_its_own_model(baseline, slope, kind):
    ranks = np.array(list(pits(baseline, kind, slope, 250)))
    assert stats.kstest(ranks, "uniform").pvalue > 0.001
    assert np.mean(np.abs(ranks - 0.5) < 0.45) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("kind", KINDS)
def test_a_constant_is_not_calibrated_on_a_trend(kind):
    assert stats.kstest(list(pits(constant, kind, -0.1, 60)), "uniform").pvalue < 1e-4


def test_the_real_trend_gives_the_textbook_prediction_interval():
    rng = np.random.default_rng(0)
    times = np.arange(8.0)
    values = 2 * times + rng.standard_normal(8)
    line = stats.linregress(times, values)
    sd = line.stderr * np.sqrt(8 * times.var() * (1 + 1 / 8) + (12 - times.mean()) ** 2)
    exact = stats.t(6, line.intercept + 12 * line.slope, sd)
    draws = trend(Record(times, values, np.ones(8), "real"), np.array([12.0]), rng, 20_000).rate
    assert stats.kstest(draws[:, 0], exact.cdf).pvalue > 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_fitted_means_follow_an_exact_line_across_a_gap(kind):
    times, exposure = np.arange(2000.0, 2012), np.linspace(1e5, 3e5, 12).round()
    line = -1 - 0.1 * (times - 2000)
    rate = {"real": line, "proportion": special.expit(line)}.get(kind, np.exp(line))
    values = np.where(times == 2004, np.nan, rate * exposure)
    np.testing.assert_allclose(fitted(times, values, exposure, kind, True), rate * exposure, 1e-3)
    level = fitted(times, values, exposure, kind, False) / exposure
    np.testing.assert_allclose(level, rate.mean(), rtol=0.05)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("baseline", [constant, trend])
@pytest.mark.parametrize("values", [[0] * 12, [1], [1, 0], [1] * 5, [np.nan, 0, 0, np.nan, 0, 1]])
def test_thin_records_give_finite_forecasts(kind, baseline, values):
    times, future = np.arange(len(values), dtype=float), np.array([13.0, 500.0])
    record = Record.of(times, np.array(values, float), np.ones(len(values)), kind)
    draws = forecast(baseline, record, future, np.ones(2), np.random.default_rng(0), 100)
    assert np.isfinite(draws).all()
    assert kind == "real" or draws.min() >= 0
    assert kind != "proportion" or draws.max() <= 1


def test_a_record_of_zeros_leaves_a_small_chance_of_an_event():
    rng, times = np.random.default_rng(0), np.arange(12.0)
    draws = forecast(
        constant, Record(times, np.zeros(12), np.ones(12), "count"), times + 12, 1, rng
    )
    # Under Jeffreys's prior, as long a record again has no event with chance 0.71.
    assert np.mean(draws.sum(axis=1) == 0) == pytest.approx(0.5**0.5, abs=0.1)


def test_a_period_without_a_value_or_an_exposure_is_left_out():
    times, values = np.arange(4.0), np.array([1, np.nan, 0, 1])
    record = Record.of(times, values, np.array([5, 5, 0, np.nan]), "count")
    assert record.times.tolist() == [0]
    assert np.isnan(fitted(times, times * np.nan, np.ones(len(times)), "count", slope=False)).all()
