import subprocess
import sys

import numpy as np
import pytest
from SALib.analyze import sobol as analyze
from SALib.sample import sobol as sample
from scipy.integrate import odeint

import calibrate
from calibrate import InputError
from calibrate.model import jax, jnp

T = np.arange(0.0, 3.0, 0.25)


def decay(t, start=10.0, rate=0.3):
    return {"y": start * jnp.exp(-rate * t)}


def solved(t, start=10.0, rate=0.3):
    return {"y": odeint(lambda y, _: -rate * y, start, t, rtol=1e-10, atol=1e-10)[:, 0]}


@pytest.mark.parametrize("model", ["supervision", "climate"])
def test_it_gives_what_simulate_gives(model):
    f, runs = calibrate.forward(model), calibrate.simulate(model)
    for name, output in f().items():
        np.testing.assert_allclose(output, runs[name], rtol=2e-3, atol=1e-4)
    again = f(**f.defaults)
    assert all(np.allclose(again[name], output) for name, output in f().items())


def test_the_games_gradient_is_its_finite_difference_under_jit_and_vmap():
    f = calibrate.forward("supervision", times=T)

    def mean(k):
        return f(k_1=k)["noncompliance"].mean()

    slope = float(mean(1.3 + 1e-6) - mean(1.3 - 1e-6)) / 2e-6
    assert abs(slope) > 1e-3
    assert float(jax.jit(jax.grad(mean))(1.3)) == pytest.approx(slope, rel=1e-5)
    ks = np.array([1.25, 1.4])
    batch = f.batch({"k_1": ks})["noncompliance"].mean(axis=1)
    np.testing.assert_allclose(jax.vmap(mean)(ks), batch, rtol=1e-8)


@pytest.mark.parametrize("function", [decay, solved])
def test_a_function_has_its_closed_forms_value_and_gradient(function):
    f = calibrate.forward(function, times=T)
    assert f.defaults == {"start": 10.0, "rate": 0.3}
    np.testing.assert_allclose(f(rate=0.5)["y"], 10 * np.exp(-0.5 * T), rtol=1e-7)
    slopes = jax.vmap(jax.grad(lambda rate: f(rate=rate)["y"].sum()))(np.array([0.5, 1.0]))
    exact = [(-10 * T * np.exp(-rate * T)).sum() for rate in (0.5, 1.0)]
    np.testing.assert_allclose(slopes, exact, rtol=1e-4)


def test_a_parameter_that_is_compiled_in_can_still_be_given():
    def compound(t, rate=0.1, steps=2):
        value = 1 + 0 * t
        for _ in range(steps):
            value = value * (1 + rate)
        return {"y": value}

    f = calibrate.forward(compound, times=T)
    assert jax.grad(lambda rate: f(rate=rate)["y"][0])(0.1) == pytest.approx(2.2, rel=1e-12)
    assert f(steps=3)["y"][0] == pytest.approx(1.331)


def test_a_vector_is_given_whole():
    def line(t, beta=(1.0, 2.0)):
        return {"y": beta[0] + beta[1] * t}

    f = calibrate.forward(line, times=T)
    assert f.defaults["beta"].tolist() == [1, 2]
    gradient = jax.grad(lambda beta: f(beta=beta)["y"].sum())(jnp.ones(2))
    np.testing.assert_allclose(gradient, [len(T), T.sum()])
    np.testing.assert_allclose(f.batch({"beta": [[0, 1], [3, 0]]})["y"], [T, 3 + 0 * T])


def test_salib_finds_the_indices_of_a_sum():
    def total(a=0.0, b=0.0):
        return {"y": a + 2 * b}

    f = calibrate.forward(total, levers={name: {"range": [0, 1]} for name in "ab"})
    outputs = f.batch(sample.sample(f.salib_problem, 512, seed=1))
    found = analyze.analyze(f.salib_problem, outputs["y"][:, 0], seed=1)
    np.testing.assert_allclose(found["ST"], [0.2, 0.8], atol=0.01)


def test_the_emulator_is_near_the_mean_field_and_is_not_extrapolated():
    quick, exact = (
        calibrate.forward("contagion", times=[1], likelihood=each)
        for each in ("emulator", "mean_field")
    )
    ratios = (float(each(proac_man=0.4)["violation_ratio"][0]) for each in (quick, exact))
    assert next(ratios) == pytest.approx(next(ratios), rel=0.06)
    with pytest.raises(InputError, match="memory = 100 is out of range"):
        quick(memory=100.0)
    assert np.isnan(jax.jit(lambda days: quick(memory=days)["accident_rate"])(100.0)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f(rat=1.0), "rate"),
        (lambda f: f(rate=np.ones(3)), "use jax.vmap or batch"),
        (lambda f: f.salib_problem, "nothing to vary"),
        (lambda f: f.batch({"rate": [0.1, -1e4]}), "1 of 2 runs"),
        (lambda f: calibrate.forward(decay, times=[2, 1]), "must rise"),
    ],
)
def test_bad_calls_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call(calibrate.forward(decay, times=T))


FORKED = """
import numpy as np, calibrate, pymc as pm
t = np.arange(2000.0) / 1000
f = calibrate.forward(lambda t, slope=1.0: {"y": slope * t}, times=t)
with pm.Model():
    pm.Normal("y", f.pymc(slope=pm.Flat("slope"))["y"], 1.0, observed=2 * t)
    found = pm.sample(400, tune=200, chains=2, cores=2, random_seed=1, progressbar=False)
slope = found.posterior["slope"]
print(float(slope.mean()), float(slope.std() * np.linalg.norm(t)))
"""


def test_pymc_samples_it_in_parallel_chains():
    done = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    mean, sd = map(float, done.stdout.split())
    assert mean == pytest.approx(2, abs=0.005)
    assert sd == pytest.approx(1, abs=0.15)
