import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibrate._core.distributions import parse_prior
from calibrate.inference.quiet_pymc import pm
from calibrate.study import registry

EXAMPLES = {
    "Normal": {"mu": 1, "sigma": 2},
    "LogNormal": {"mu": 0.5, "sigma": 0.7},
    "HalfNormal": {"sigma": 2},
    "Exponential": {"lam": 3},
    "Gamma": {"mu": 3, "sigma": 2},
    "InverseGamma": {"alpha": 3, "beta": 2},
    "Weibull": {"alpha": 1.5, "beta": 3},
    "Beta": {"mu": 0.3, "sigma": 0.1},
    "StudentT": {"nu": 4, "mu": 1, "sigma": 2},
    "Cauchy": {"alpha": 1, "beta": 2},
    "HalfCauchy": {"beta": 2},
    "Uniform": {"lower": -1, "upper": 3},
    "Triangular": {"lower": 1, "c": 2, "upper": 5},
    "TruncatedNormal": {"mu": 1, "sigma": 2, "lower": 0, "upper": 2},
}


@pytest.mark.parametrize("dist", EXAMPLES)
def test_a_prior_means_what_pymc_means_by_its_names(dist):
    prior = parse_prior({"dist": dist, **EXAMPLES[dist]}, "here")
    points = prior.quantile([0.1, 0.5, 0.9])
    theirs = pm.logp(getattr(pm, dist).dist(**EXAMPLES[dist]), points).eval(mode="FAST_COMPILE")
    assert prior.log_density(points) == pytest.approx(theirs, abs=1e-5)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.sampled_from(["Normal", "LogNormal", "Gamma", "Beta", "Uniform"]),
    st.floats(1e-4, 0.9),
    st.floats(0.02, 0.98),
)
def test_between_is_the_central_90_percent(dist, low, share):
    high = low + share * (1 - low)
    prior = parse_prior({"dist": dist, "between": [low, high]}, "here")
    assert prior.cdf(np.array([low, high])) == pytest.approx([0.05, 0.95], abs=1e-5)


@pytest.mark.parametrize("name", ["climate", "contagion", "supervision"])
def test_every_bundled_prior_has_its_unit_source_and_reason(name):
    for parameter in registry.find_model(name).parameters:
        assert parameter.role == "setting" or (
            parameter.unit and parameter.source and parameter.reason
        ), parameter.name
