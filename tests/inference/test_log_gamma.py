"""The sampler's own log-gamma function, against SciPy and PyMC."""

import numpy as np
import pytest
from scipy import special, stats

from calibrate._core.numerics import jax
from calibrate.inference.fitter import Density
from calibrate.inference.pymc_model.graphs import log_gamma
from calibrate.inference.quiet_pymc import pm

X = np.concatenate([np.geomspace(1e-200, 1e100, 3001), np.linspace(0.01, 30, 3000)])


def test_values_and_slopes_are_scipys():
    values, slopes = jax.jvp(log_gamma, (X,), (np.ones_like(X),))
    np.testing.assert_allclose(values, special.gammaln(X), rtol=1e-14, atol=1e-14)
    np.testing.assert_allclose(slopes, special.digamma(X), rtol=1e-14, atol=1e-14)


def test_a_bad_argument_spoils_only_its_own_value():
    found = log_gamma(np.array([-1.5, np.nan, 0.0, 4.0]))
    np.testing.assert_allclose(found, [np.nan, np.nan, np.inf, np.log(6)])


def test_a_density_of_counts_is_scipys():
    counts = np.array([0, 3, 40])
    with pm.Model() as model:
        shape = pm.math.exp(pm.Normal("log_shape"))
        pm.NegativeBinomial("cases", mu=5.0, alpha=shape, observed=counts)
        pm.BetaBinomial("failed", n=50, alpha=shape, beta=2.0, observed=counts)
    a = np.exp(0.3)
    terms = stats.nbinom.logpmf(counts, a, a / (a + 5)) + stats.betabinom.logpmf(counts, 50, a, 2)
    energy = Density(lambda: model).energy(np.array([0.3]), ({}, {}))
    assert float(energy) == pytest.approx(-stats.norm.logpdf(0.3) - terms.sum(), rel=1e-12)
