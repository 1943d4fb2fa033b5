"""The sampler's coordinates, optimiser and diagnostics, against SciPy, ArviZ and JAX."""

import numpy as np
import pytest
from scipy import optimize, stats

from calibrate._core.checkpoints import Checkpoint, kept_in
from calibrate._core.numerics import jax
from calibrate.inference.fitter import Density
from calibrate.inference.quiet_pymc import pm
from calibrate.inference.sampler import nuts
from calibrate.inference.sampler.metric import Metric, estimate_metric
from calibrate.inference.sampler.metropolis import MetropolisSampler
from calibrate.inference.sampler.optima import Position, descend
from calibrate.inference.sampler.trajectories import NutsKernel

NO_DATA = {}, {}
LOPSIDED = {
    "noise": stats.halfnorm(scale=0.3),
    "offset": stats.gamma(1.5),
    "scale": stats.lognorm(0.8),
}


@pytest.fixture(scope="module")
def density():
    with pm.Model() as model:
        pm.HalfNormal("noise", 0.3), pm.Gamma("offset", 1.5, 1), pm.LogNormal("scale", 0, 0.8)
    return Density(lambda: model, summed=[("offset", "scale")])


@pytest.fixture(scope="module")
def sampler(density):
    return nuts.NutsSampler(density.energy, np.ones(density.size, bool))


def sample(sampler, options):
    starts = np.random.default_rng(0).normal(size=(8, 3))
    return sampler.sample(NO_DATA, starts, options, 0, Checkpoint("lopsided"))


def test_lopsided_and_summed_variables_keep_their_distributions(sampler, density):
    chains = sample(sampler, nuts.ChainOptions(draws=5000, thin=4))
    points = chains.points.reshape(-1, 3)
    values = density.describe(points, NO_DATA)[0]
    for name, exact in LOPSIDED.items():
        assert stats.kstest(values[name], exact.cdf).statistic < 0.015, name
    # Each is sampled as its logarithm.
    lp = sum(exact.logpdf(values[name]) + np.log(values[name]) for name, exact in LOPSIDED.items())
    np.testing.assert_allclose(chains.statistics["lp"].ravel(), lp, atol=1e-6)


def test_no_draw_depends_on_how_often_the_chains_wait(sampler, monkeypatch):
    first = sample(sampler, nuts.ChainOptions()).points
    monkeypatch.setattr(nuts, "_SECONDS_A_ROUND", 0)
    assert np.array_equal(first, sample(sampler, nuts.ChainOptions()).points)


@pytest.mark.parametrize("kind", [nuts.NutsSampler, MetropolisSampler])
def test_chains_go_on_from_a_checkpoint_as_if_never_stopped(kind, density, tmp_path, monkeypatch):
    sampler, options = (
        kind(density.energy, np.ones(density.size, bool)),
        nuts.ChainOptions(100, 200),
    )
    whole, offer, offers = sample(sampler, options), Checkpoint.offer, []

    def stopping_at_the_third(self, state, last=False):
        self._due = 0
        offer(self, state)
        offers.append(state.done)
        if len(offers) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "offer", stopping_at_the_third)
    with kept_in(tmp_path):
        with pytest.raises(KeyboardInterrupt):
            sample(sampler, options)
        resumed = sample(sampler, options)
    assert offers[3] > offers[2], "it went on, and did not begin again"
    np.testing.assert_array_equal(resumed.points, whole.points)
    np.testing.assert_equal(resumed.statistics, whole.statistics)


def test_the_metric_of_a_normal_posterior_is_its_covariance():
    rng = np.random.default_rng(0)
    sds = np.geomspace(1e-4, 1e6, 6)
    covariance = np.outer(sds, sds) * (0.9 + 0.1 * np.eye(6))
    points = rng.normal(size=(4, 200, 6)) @ np.linalg.cholesky(covariance).T
    gradients = points @ np.linalg.inv(covariance)
    scales, directions, variances = estimate_metric(points, gradients, Metric.diagonal(sds))
    found = np.outer(scales, scales) * (np.eye(6) + directions * (variances - 1) @ directions.T)
    np.testing.assert_allclose(found, covariance, rtol=0.01)


def test_probed_energies_are_the_densitys_and_infinite_where_it_fails():
    with pm.Model() as model:
        x = pm.Normal("x", shape=(2,))
        pm.Normal("y", pm.math.sqrt(x[0]) * x[1], 1, observed=1.0)
    density, points = Density(lambda: model), np.random.default_rng(0).normal(size=(130, 2))
    found = NutsKernel(density.energy).evaluate(NO_DATA, points)
    sound = points[:, 0] > 0
    energy, gradient = jax.vmap(jax.value_and_grad(density.energy), (0, None))(points, NO_DATA)
    assert np.isposinf(found.energy[~sound]).all()
    np.testing.assert_allclose(found.energy[sound], energy[sound])
    np.testing.assert_allclose(found.gradient[sound], gradient[sound])


def test_the_descent_reaches_scipys_optimum_and_leaves_held_unknowns():
    rng = np.random.default_rng(0)
    x, starts = rng.normal(size=(200, 6)) * np.geomspace(0.1, 2, 6), rng.normal(size=(5, 6))
    counts = rng.poisson(np.exp(x @ np.full(6, 0.3)))

    def poisson_regression(points):
        means = np.exp(points @ x.T)
        return Position(points, means.sum(-1) - points @ x.T @ counts, (means - counts) @ x)

    points, energies = descend(poisson_regression, starts, np.arange(6) > 0)
    assert np.array_equal(points[:, 0], starts[:, 0])
    for held, energy in zip(starts[:, 0], energies, strict=True):
        best = optimize.minimize(
            lambda rest, held=held: poisson_regression(np.append(held, rest)).energy, np.zeros(5)
        )
        assert energy == pytest.approx(best.fun, abs=0.5)


def test_the_descent_backs_away_from_where_the_density_fails():
    def barrier(points):
        inside = (points < 1).all(axis=1)
        room = np.where(inside[:, None], 1 - points, 1.0)
        energy = np.where(inside, (-20 * points - np.log(room)).sum(axis=1), np.inf)
        return Position(points, energy, (1 / room - 20) * inside[:, None])

    starts = np.array([[-3.0, -1.0], [0.5, -2.0], [2.0, 0.0]])
    points, energies = descend(barrier, starts, np.ones(2, bool))
    np.testing.assert_allclose(points[:2], 0.95, atol=0.01)
    assert np.isposinf(energies[2])
