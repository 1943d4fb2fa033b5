"""Scenarios share their uniforms: the order holds in every draw, and each margin is exact."""

from dataclasses import replace
from itertools import pairwise
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import toy
from scipy import stats

import calibrate
from calibrate._core.distributions import FamilyName, stream
from calibrate.forecast.baseline_scores import BaselineScores, SeriesScores
from calibrate.forecast.coupling import Coupling
from calibrate.forecast.scenario import Scenario, predict
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.settings.study import ForecastSettings

CELLS, TRIALS, NOISE = 20_000, 20, 0.3
AS_FITTED, LEVELS = 0.3, (0.02, 0.28, 0.29, 0.3, 0.31, 0.9)
SIZE = NOISE**-2 - 1
# By family: SciPy's distribution at a level.
EXACT = {
    "Normal": lambda p: stats.norm(TRIALS * p, NOISE),
    "StudentT": lambda p: stats.t(4, TRIALS * p, NOISE),
    "LogNormal": lambda p: stats.lognorm(NOISE, scale=TRIALS * p * np.exp(-(NOISE**2) / 2)),
    "Gamma": lambda p: stats.gamma(NOISE**-2, scale=TRIALS * p * NOISE**2),
    "Poisson": lambda p: stats.poisson(TRIALS * p),
    "NegativeBinomial": lambda p: stats.nbinom(NOISE**-2, 1 / (1 + TRIALS * p * NOISE**2)),
    "Binomial": lambda p: stats.binom(TRIALS, p),
    "BetaBinomial": lambda p: stats.betabinom(TRIALS, p * SIZE, (1 - p) * SIZE),
}
CUTS = [{"name": f"{left:g}", "scale": {"a": left}} for left in (0.5, 0.95, 0.96, 1.5)]


def noise_of(family):
    series = Series("y", "y", family, noise="noise")

    def draw(level, rng):
        given = families.arguments(series, np.full(CELLS, level), TRIALS, {"noise": NOISE}, np)
        return families.draw(series, given, TRIALS, rng)

    return draw


def in_step(draw, before, after):
    return Coupling(draw, before, 0, "y").at(after)


def follows(draws, exact):
    """Whether the randomised PIT is uniform."""
    below, up_to = exact.cdf(np.nextafter(draws, -np.inf)), exact.cdf(draws)
    if np.all(draws % 1 == 0):
        below = exact.cdf(draws - 1)
    pit = below + np.random.default_rng(0).random(len(draws)) * (up_to - below)
    return stats.kstest(pit, "uniform").pvalue > 1e-4


def in_order(scenarios):
    return not any((lower > higher).any() for lower, higher in pairwise(scenarios))


@pytest.mark.parametrize("family", get_args(FamilyName))
def test_each_family_keeps_the_order_and_its_distribution(family):
    draw = noise_of(family)
    coupling = Coupling(draw, AS_FITTED, 0, "y")
    drawn = {level: coupling.at(level) for level in LEVELS}
    # Whichever scenarios came first.
    np.testing.assert_array_equal(drawn[0.29], in_step(draw, AS_FITTED, 0.29))
    np.testing.assert_array_equal(drawn[AS_FITTED], draw(AS_FITTED, stream(0, "y")))
    assert in_order(drawn.values())
    for level, draws in drawn.items():
        assert follows(draws, EXACT[family](level))
    assert not follows(drawn[0.28], EXACT[family](AS_FITTED))


@pytest.mark.parametrize("family", ["Poisson", "NegativeBinomial", "BetaBinomial"])
def test_one_seed_alone_does_not_keep_counts_in_order(family):
    assert not in_order([noise_of(family)(level, stream(0, "y")) for level in (0.28, 0.29)])


@pytest.mark.parametrize(
    ("before", "after"), [(0, 3), (3, 0), (1e-3, 2e-3), (0.5, 400), (9e5, 8e5), (2e9, 1e9)]
)
def test_cases_are_poisson_at_any_size(before, after):
    as_fitted = np.full(CELLS, float(before))
    coupling = Coupling(families.poisson, as_fitted, 0, "cases")
    same, cases = coupling.at(as_fitted), coupling.at(np.full(CELLS, float(after)))
    np.testing.assert_array_equal(same, stream(0, "cases").poisson(as_fitted))
    assert in_order([same, cases] if before < after else [cases, same])
    assert follows(cases, stats.poisson(after))


@pytest.mark.parametrize("trials", [0, 1, 7, 10**5])
@pytest.mark.parametrize(("before", "after"), [(0, 0.4), (1, 0.4), (0.4, 1), (0.999, 0.001)])
def test_a_binomial_holds_at_the_ends_of_its_range(trials, before, after):
    drawn = in_step(lambda p, rng: rng.binomial(trials, p, CELLS), before, after)
    assert follows(drawn, stats.binom(trials, after))


@pytest.mark.parametrize("before", [0.001, 0.999])
def test_a_beta_that_rounds_to_an_end_still_gives_the_right_one(before):
    drawn = in_step(lambda p, rng: rng.beta(p, 1 - p, CELLS), before, 0.5)
    assert follows(drawn, stats.beta(0.5, 0.5))


def zero_inflated(mean, rng):
    counts = rng.poisson(mean, CELLS)
    counts[rng.random(CELLS) < 0.3] = 0
    return counts


@pytest.mark.parametrize(
    ("draw", "share"),
    [
        (lambda mean, rng: rng.laplace(mean, 1.0, CELLS), 1),
        (lambda mean, rng: rng.negative_binomial(2, 2 / (2 + mean), CELLS), 1),
        (lambda mean, rng: stats.poisson.rvs(mean, size=CELLS, random_state=rng), 1),
        (zero_inflated, 0.7),
    ],
)
def test_a_users_own_draw_is_coupled(draw, share):
    means = np.array([2, 5.8, 5.9, 6, 9])
    drawn = [in_step(draw, 6.0, mean) for mean in means]
    assert in_order(drawn)
    np.testing.assert_allclose(np.mean(drawn, axis=1), share * means, rtol=0.03)


def test_a_draw_that_takes_another_course_is_left_uncoupled():
    def draw(mean, rng):
        return rng.poisson(mean, CELLS) if mean < 5 else rng.binomial(100, mean / 100, CELLS)

    assert follows(in_step(draw, 4.0, 6.0), stats.binom(100, 0.06))


def test_an_impossible_argument_is_refused_as_numpy_refuses_it():
    with pytest.raises(ValueError, match="lam"):
        in_step(lambda mean, rng: rng.poisson(mean, 5), 1.0, -1.0)


@pytest.mark.parametrize("weights", [{}, {"constant": 0.25, "recent_level": 0.5}])
def test_programmes_are_in_order_in_every_draw_and_the_past_is_kept(weights):
    fit = toy.fit_of(toy.study(sites=("A", "B"), interventions=CUTS), 400)
    scores = SeriesScores("cases", 8, 2.0, {"constant": 1.0}, "worse", weights)
    fit = replace(fit, baselines=BaselineScores(series=(scores,)))
    half, more, less, worse = (
        predict(fit, Scenario(actions=(each,))).predictive.series["cases"]
        for each in fit.problem.actions
    )
    as_fitted = fit.forecast.predictive.series["cases"]
    assert in_order([half, more, less, as_fitted, worse])
    np.testing.assert_array_equal(half[..., :24], as_fitted[..., :24])
    # a is two thirds of the rate.
    assert half[..., 24:].mean() / as_fitted[..., 24:].mean() == pytest.approx(2 / 3, abs=0.02)


def test_other_hours_keep_the_joint_draws():
    fit = toy.fit_of(toy.study(sites=("A", "B"), discrepancy={"trend": True}), 400)
    scores = SeriesScores("cases", 8, 2.0, {"constant": 1.0}, "worse", {"constant": 0.5})
    fit = replace(fit, baselines=BaselineScores(series=(scores,)))
    other = predict(fit, Scenario(ForecastSettings(hours={"A": 1e5, "B": 3e5})))
    assert not np.array_equal(
        other.joint.exposure("hours"), fit.forecast.joint.exposure("hours"), equal_nan=True
    )
    np.testing.assert_equal(other.joint.values, fit.forecast.joint.values)


def test_a_fit_with_its_own_likelihood_is_coupled():
    def level(t, a=5.0):
        return {"y": a + 0 * t}

    def loglik(observed, output):
        return stats.poisson.logpmf(observed, output)

    study = calibrate.Study(
        level,
        pd.DataFrame({"t": range(10), "y": 5}),
        parameters={"a": {"dist": "Uniform", "lower": 4, "upper": 6}},
        observe={"y": {"loglik": loglik, "draw": lambda rng, output: rng.poisson(output)}},
        interventions=CUTS,
    )
    fit = toy.fit_of(study, 400)
    drawn = [fit.forecast.under([each]).predictive.series["y"] for each in fit.problem.actions]
    assert in_order(drawn)
    assert drawn[0][..., -1].mean() == pytest.approx(2.5, abs=0.3)
