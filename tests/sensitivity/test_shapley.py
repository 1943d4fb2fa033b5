from itertools import permutations

import numpy as np
import pytest

from calibrate._core import links
from calibrate.model.equations import Equations
from calibrate.sensitivity import shapley
from calibrate.sensitivity.copula import Copula, Marginal, to_scores
from calibrate.sensitivity.experiment import Column, Experiment
from calibrate.sensitivity.factors import Factor

COVARIANCE = np.array([[1, 0.7, 0, 0], [0.7, 1, -0.4, 0], [0, -0.4, 4, 0], [0, 0, 0, 1.0]])
SLOPES = np.array([2.0, 0.0, 0.7, 0.0])


class OfDraws(Experiment):
    """A function of inputs that are distributed as some draws are."""

    copula = None

    def __init__(self, draws, function, widths):
        self.function, self.equations, self.key = function, Equations(), "test"
        self.columns, one = (Column("y"),), Factor("", "prior")
        self.factors = tuple(
            Factor(str(n), "group", members=(one,) * w) for n, w in enumerate(widths)
        )
        self.marginals = [Marginal.of(each, links.REAL) for each in draws.T]
        self.copula = Copula.of(np.column_stack([each.scores for each in self.marginals]), [])

    def evaluate(self, unit):
        inputs = [each.at(to_scores(own)) for each, own in zip(self.marginals, unit.T, strict=True)]
        return self.function(np.column_stack(inputs))[:, None]


def shapley_effects(draws, function, samples, seed, widths=()):
    experiment = OfDraws(draws, function, widths or [1] * draws.shape[1])
    return shapley.shapley_effects(experiment, samples, seed).table


def exact_shares(covariance, slopes, groups):
    """The definition, with the closed form of a linear Gaussian model's explained variance."""

    def explained(players):
        known = [column for player in players for column in groups[player]]
        shared = (covariance @ slopes)[known]
        return shared @ np.linalg.solve(covariance[np.ix_(known, known)], shared) if known else 0

    shares = np.zeros(len(groups))
    for order in permutations(range(len(groups))):
        shares[list(order)] += np.diff([explained(order[:n]) for n in range(len(order) + 1)])
    return shares / shares.sum()


@pytest.fixture(scope="module")
def draws():
    return np.random.default_rng(0).multivariate_normal(np.zeros(4), COVARIANCE, 20_000)


def linear(inputs):
    return inputs @ SLOPES


def test_agrees_with_a_correlated_linear_gaussian_model(draws):
    effects = shapley_effects(draws, linear, 32_768, 0)
    exact = exact_shares(COVARIANCE, SLOPES, [[0], [1], [2], [3]])
    np.testing.assert_allclose(effects.value, exact, atol=0.015)
    assert effects.value.sum() == pytest.approx(1)


def test_an_inert_input_has_a_share_only_through_its_correlation(draws):
    apart = np.random.default_rng(1).permuted(draws, axis=0)
    assert shapley_effects(draws, linear, 2048, 0).low[1] > 0.05
    assert np.abs(shapley_effects(apart, linear, 2048, 0).value[[1, 3]]).max() < 0.003


def test_a_group_is_one_player(draws):
    groups = [[0], [1, 2], [3]]
    effects = shapley_effects(draws, linear, 32_768, 0, widths=[1, 2, 1])
    np.testing.assert_allclose(effects.value, exact_shares(COVARIANCE, SLOPES, groups), atol=0.015)


def test_skewed_marginals_do_not_matter(draws):
    skewed = shapley_effects(np.exp(draws), lambda inputs: linear(np.log(inputs)), 512, 0)
    plain = shapley_effects(draws, linear, 512, 0)
    np.testing.assert_allclose(skewed.value, plain.value, atol=1e-3)


def test_an_interaction_is_split_evenly_on_the_ishigami_function():
    def ishigami(x):
        return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2

    first, second, joint = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    exact = np.array([first + joint / 2, second, joint / 2]) / (first + second + joint)
    inputs = np.random.default_rng(0).uniform(-np.pi, np.pi, (20_000, 3))
    np.testing.assert_allclose(shapley_effects(inputs, ishigami, 32_768, 0).value, exact, atol=0.02)


def test_the_intervals_cover_nine_times_in_ten(draws):
    few = draws[:2000]
    exact = exact_shares(np.cov(few.T), SLOPES, [[0], [1], [2], [3]])[:3]
    runs = [shapley_effects(few, linear, 200, seed) for seed in range(80)]
    covered = np.mean([(run.low[:3] <= exact) & (exact <= run.high[:3]) for run in runs])
    assert 0.82 < covered < 0.96


def test_repeated_columns_share_evenly_and_fixed_ones_get_nothing(draws):
    inputs = np.column_stack([draws[:, 0], draws[:, 0], np.full(len(draws), 3.0)])
    effects = shapley_effects(inputs, lambda p: p[:, 0] * p[:, 2], 16_384, 0)
    np.testing.assert_allclose(effects.value, [0.5, 0.5, 0], atol=0.02)


@pytest.mark.parametrize("output", [lambda p: 0 * p[:, 0], lambda p: (p[:, 0] + 0.1) - p[:, 0]])
def test_a_constant_output_is_undefined(draws, output):
    assert np.isnan(shapley_effects(draws, output, 64, 0).value).all()
