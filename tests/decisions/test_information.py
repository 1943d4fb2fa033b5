import numpy as np
import pytest
from scipy import integrate, stats

from calibrate.decisions.information import partial_information, perfect_information

COVARIANCE = np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1.0]])
SLOPES = np.array([1.0, 0.0, 0.0])
MARGIN = 0.3


def normal_gain(sd):
    """E max(0, -D) for a normal difference D between two options."""
    return sd * stats.norm.pdf(MARGIN / sd) - MARGIN * stats.norm.cdf(-MARGIN / sd)


def linear_gaussian(count, seed):
    rng = np.random.default_rng(seed)
    inputs = rng.multivariate_normal(np.zeros(3), COVARIANCE, count)
    shared = 100 + 30 * inputs[:, 2]
    difference = MARGIN + inputs @ SLOPES + rng.standard_normal(count)
    return inputs, np.column_stack([shared, shared + difference])


@pytest.mark.parametrize("column", [0, 1])
def test_agrees_with_a_correlated_linear_gaussian_model(column):
    inputs, loss = linear_gaussian(20_000, 0)
    sd = (COVARIANCE @ SLOPES)[column]
    result = partial_information(loss, inputs[:, column])
    assert result.value == pytest.approx(normal_gain(sd), abs=0.012)
    assert result.chance_of_change == pytest.approx(stats.norm.cdf(-MARGIN / sd), abs=0.015)
    assert perfect_information(loss) == pytest.approx(normal_gain(np.sqrt(2)), abs=0.015)


def test_a_parameter_that_moves_all_options_alike_is_worth_nothing():
    inputs, loss = linear_gaussian(4000, 0)
    result = partial_information(loss, inputs[:, 2])
    assert (result.value, result.low, result.chance_of_change) == (0, 0, 0)


def test_noise_is_not_mistaken_for_information_among_equal_options():
    rng = np.random.default_rng(0)
    loss = rng.lognormal(size=(1000, 5))
    values = [partial_information(loss, rng.standard_normal(1000)).value for _ in range(30)]
    assert np.mean(values) < 0.01 * perfect_information(loss)


def test_finds_a_curved_dependence_without_correlation():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 8000)
    loss = np.column_stack([0 * x, x**2 - 1 + rng.standard_normal(8000)])
    exact = integrate.quad(lambda x: (1 - x**2) / 4, -1, 1)[0]
    assert partial_information(loss, x).value == pytest.approx(exact, abs=0.025)


def test_a_parameter_with_two_values():
    rng = np.random.default_rng(0)
    coin = (rng.random(8000) < 0.25).astype(float)
    loss = np.column_stack([0 * coin, 1 - 2 * coin + rng.standard_normal(8000)])
    result = partial_information(loss, coin)
    assert (result.value, result.chance_of_change) == pytest.approx((0.25, 0.25), abs=0.02)


def test_is_unbiased_and_its_interval_covers():
    cases = [linear_gaussian(500, seed) for seed in range(80)]
    results = [partial_information(loss, inputs[:, 1]) for inputs, loss in cases]
    exact = normal_gain(0.6)
    assert np.mean([result.value for result in results]) == pytest.approx(exact, abs=0.01)
    assert 0.8 < np.mean([result.low <= exact <= result.high for result in results]) < 0.98


def test_nothing_is_worth_knowing_if_one_option_always_wins_or_all_are_the_same():
    x = np.random.default_rng(0).random(200)
    for loss in (np.column_stack([x, x + 1]), np.column_stack([x + 1, x + 0.3 + 0.7]), x[:, None]):
        assert perfect_information(loss) == 0
        assert partial_information(loss, x).high == 0


def test_a_failed_run_is_refused():
    with pytest.raises(ValueError, match="finite"):
        perfect_information(np.array([[1.0, np.nan]]))
