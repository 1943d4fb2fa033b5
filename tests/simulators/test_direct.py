"""Fits without gradients, against posteriors that are known in closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrate
from calibrate import InputError
from calibrate.inference.sampler.direct import Proposal
from calibrate.model import Region, jnp
from calibrate.simulators.method import is_affordable

T = np.arange(12.0)
Y = 2 + 0.5 * T + np.random.default_rng(0).normal(size=12)
KEYS = {
    "parameters": {name: {"dist": "Normal", "mu": 0, "sigma": 3} for name in "ab"} | {"y_sigma": 1},
    "observe": {"y": {}},
}


def line(t, a=0.0, b=0.0):
    return {"y": np.polyval(np.array([b, a]), t)}


def branching(t, a=0.0, b=0.0):
    """It computes in JAX, which cannot trace it."""
    return {"y": a + b * jnp.asarray(t) if a < 100 else t}


@pytest.mark.parametrize("function", [line, branching])
def test_a_regression_has_its_exact_posterior_and_opens_again(function, tmp_path):
    keys = KEYS | {"discrepancy": {"rivals": False}}
    results = calibrate.run(function, pd.DataFrame({"t": T, "y": Y}), out=tmp_path / "r", **keys)
    design = np.vander(T, 2, increasing=True)
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 9)
    means, sds = covariance @ design.T @ Y, np.sqrt(np.diag(covariance))
    fit = results.fit
    assert fit.passed and fit.posterior.fit_equations.emulator is None
    assert (np.abs(fit.parameters["mean"] - means) < 0.1 * sds).all()
    np.testing.assert_allclose(fit.parameters["sd"], sds, rtol=0.07)
    again = calibrate.load(tmp_path / "r", model=function)
    assert again.fit.posterior.fit_equations.direct
    pd.testing.assert_frame_equal(calibrate.predict(again), calibrate.predict(fit))


def test_failed_runs_that_cut_the_posterior_short_are_reported():
    def fragile(t, a=0.0, b=0.0):
        if b > 0.56:
            raise ValueError("too steep")
        return line(t, a, b)

    fit = calibrate.fit(
        fragile, pd.DataFrame({"t": T, "y": Y}), discrepancy={"rivals": False}, **KEYS
    )
    assert any("cut short" in each for each in fit.warnings)


@pytest.mark.parametrize("step", [0.2, 1.0])
def test_the_proposal_leaves_its_student_t_as_it_is(step):
    centre, shape = np.array([1.0, -2.0]), np.array([[2.0, 0.9], [0.9, 1.0]])
    reference = stats.multivariate_t(centre, shape, df=8, seed=1)
    old = reference.rvs(20_000)
    new, ratio = Proposal(centre, shape, step)(old, np.random.RandomState(0))
    np.testing.assert_allclose(ratio, reference.logpdf(old) - reference.logpdf(new), atol=1e-9)
    assert stats.kstest(new[:, 0], stats.t(8, 1, np.sqrt(2)).cdf).pvalue > 1e-3


def test_a_slow_model_or_a_large_one_is_left_to_the_emulator(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("calibrate.simulators.method.time.thread_time", lambda: clock[0])

    def affordable(seconds, unknowns):
        region = Region({}, {}, {}, T, (), unknowns=unknowns)
        return is_affordable(lambda _: clock.__setitem__(0, clock[0] + seconds), region)

    assert affordable(0.002, 8)
    assert not affordable(0.1, 8)
    assert not affordable(1e-6, 80)


def test_a_method_that_cannot_work_is_refused():
    with pytest.raises(InputError, match='"nuts" cannot fit it'):
        calibrate.fit(line, pd.DataFrame({"t": T, "y": Y}), sampling={"method": "nuts"}, **KEYS)
    with pytest.raises(InputError, match="has no emulator"):
        calibrate.fit("inspections", sampling={"method": "emulator"})
