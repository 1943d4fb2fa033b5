"""The emulated route's own parts, with made-up posteriors in place of a sampler."""

import numpy as np
import pytest

from calibrate._core.distributions import parse_prior
from calibrate._core.errors import InputError
from calibrate.model.emulators.emulator import Emulator
from calibrate.model.equations import EMULATOR_ERROR, Region, Schedule
from calibrate.settings.study import StudySettings
from calibrate.simulators import persistent_noise
from calibrate.simulators.boxes import prior_box
from calibrate.simulators.links import Link
from calibrate.simulators.loading import model_from_function

TIMES = np.arange(12.0)
PRIOR = {"dist": "Normal", "mu": 0, "sigma": 1}


def for_fit(function, dist="Normal", stored=None, fixed=None):
    priors = {} if fixed else {"a": PRIOR}
    settings = StudySettings(model="f", parameters=priors, observe={"output": {"dist": dist}})
    priors = {name: parse_prior(prior, name) for name, prior in priors.items()}
    region = Region(priors, fixed or {}, {}, TIMES, ("output",), "emulator")
    return model_from_function(function, settings).equations({}).for_fit(region, stored)


def around(mean, sd):
    return {"a": np.random.default_rng(0).normal(mean, sd, 1000)}


def at(used, a, times=TIMES):
    return np.asarray(used.likelihood.run(Schedule({"a": a}), times)["output"])


def growth(t, a=0.0):
    return t * np.exp(0.2 * a * t)


@pytest.mark.parametrize("dist", ["Normal", "Poisson", "Gamma"])
def test_the_likelihood_follows_the_function_and_survives_storage(dist):
    used = for_fit(growth, dist)
    np.testing.assert_allclose(at(used, 0.7), growth(TIMES, 0.7), rtol=1e-3, atol=1e-3)
    again = for_fit(growth, dist, Emulator.from_bytes(used.emulator.to_bytes()))
    np.testing.assert_array_equal(at(again, 0.7, TIMES[3:5]), at(used, 0.7)[3:5])
    assert again.notes == used.notes


def test_an_emulator_is_sharpened_only_while_its_error_matters():
    def kinked(t, a=0.0):
        return np.fabs(a - 0.1 * t)

    used = for_fit(kinked)
    assert used.refine(around(0.5, 0.6)) is None
    narrow = around(0.55, 1e-4)
    sharper = used.refine(narrow)
    low, high = sharper.emulator.box.ranges["a"]
    assert 0.54 < low < narrow["a"].min() and narrow["a"].max() < high < 0.56
    assert sharper.refine(narrow) is None
    np.testing.assert_allclose(at(sharper, 0.55), kinked(TIMES, 0.55), atol=1e-7)


def test_the_box_moves_out_when_the_posterior_presses_on_it():
    used = for_fit(growth)
    edge = used.emulator.box.high[0]
    pressing = {"a": edge - np.random.default_rng(0).exponential(0.01, 1000)}
    assert used.refine(pressing).emulator.box.high[0] > edge + 3


def test_the_box_takes_in_every_sites_values():
    sites = around(0, 0.1)["a"][:, None] + [0, 4]
    sharper = for_fit(growth).refine(around(0, 0.1) | {"a_by_site": sites})
    assert sharper.emulator.box.high[0] > sites.max()


def test_an_error_that_will_not_go_is_admitted():
    used = for_fit(lambda t, a=0.0: np.sin(1e7 * float(a)) + 0 * t)
    while sharper := used.refine(around(0, 0.1)):
        used = sharper
    assert "could still move an estimate" in used.warnings[0]


def test_failures_are_counted_with_an_example():
    def limited(edge):
        def f(t, a=-3.0):
            if a > edge:
                raise ValueError("too high")
            return a * t

        return f

    used = for_fit(limited(2))
    assert used.emulator.failed and f"failed at {used.emulator.failed} of 264" in used.warnings[0]
    with pytest.raises(InputError, match=r"posterior draws tried, such as a = 2\..*too high"):
        while True:
            used = used.refine(around(1.9, 0.1))
    with pytest.raises(InputError, match=r"at \d+ of 264 .* such as a = .*too high.*narrow"):
        for_fit(limited(-2))


def test_a_model_with_no_free_parameter_needs_no_emulator():
    used = for_fit(growth, fixed={"a": 0.3})
    assert used.emulator is None
    np.testing.assert_allclose(at(used, 0.3), growth(TIMES, 0.3))


@pytest.mark.parametrize(
    ("prior", "log"),
    [
        ({"dist": "Uniform", "lower": 0, "upper": 2}, False),
        ({"dist": "HalfNormal", "sigma": 1}, False),
        ({"dist": "Beta", "alpha": 2, "beta": 2}, False),
        ({"dist": "LogNormal", "mu": 0, "sigma": 2}, True),
        ({"dist": "HalfCauchy", "beta": 1}, True),
    ],
)
def test_the_first_box_holds_nearly_all_of_the_prior(prior, log):
    prior = parse_prior(prior, "a")
    box = prior_box({"a": prior})
    assert np.diff(prior.cdf(np.array(box.ranges["a"]))) >= 0.999 - 1e-9
    assert box.log == (log,)


@pytest.mark.parametrize("family", ["Normal", "Poisson", "LogNormal", "Binomial"])
def test_a_link_inverts_and_knows_its_slope(family):
    runs = np.random.default_rng(0).uniform(size=(50, 3)) ** 4
    runs[0], runs[1] = 0, 1
    link = Link.suited_to(family, runs, additive_noise=False)
    np.testing.assert_allclose(link.inverse(link.forward(runs)), runs, atol=1e-9)
    point = np.full(3, 0.3)
    slope = (link.forward(point + 1e-7) - link.forward(point)) / 1e-7
    np.testing.assert_allclose(link.slope(point), slope, rtol=1e-4)


def test_only_noise_that_lasts_gets_patterns():
    steps = np.random.default_rng(0).normal(size=(4000, 12))
    assert persistent_noise.is_autocorrelated(
        steps.cumsum(axis=1)
    ) and not persistent_noise.is_autocorrelated(steps * TIMES)
    found, fresh = persistent_noise.factor_loadings(steps.cumsum(axis=1))
    exact = np.minimum.outer(TIMES + 1, TIMES + 1)
    np.testing.assert_allclose(found.T @ found + np.diag(fresh**2), exact, atol=0.7)


def test_a_random_walks_forecast_goes_on_from_where_each_draw_ends():
    used = for_fit(lambda t, rng, a=0.0: np.cumsum(a + rng.normal(size=len(t))))
    scores = np.random.default_rng(0).normal(size=(300, used.emulator.rank))

    def forecast(a):
        values = {"a": np.full(len(scores), a), EMULATOR_ERROR: scores}
        return used.forecast.run_many(Schedule(values), np.arange(21.0), ["output"])["output"]

    paths = forecast(0.0)
    onward = paths[:, 20] - paths[:, 11]
    assert paths[:, 11].std() == pytest.approx(12**0.5, rel=0.15)
    assert onward.std() == pytest.approx(9**0.5, rel=0.15)
    assert abs(np.corrcoef(onward, paths[:, 11])[0, 1]) < 0.2
    np.testing.assert_allclose((forecast(1.0) - paths)[:, 20], 21, rtol=1e-3)
