"""A sampler is kept under its problem's structure, and is never used for another structure."""

import io
import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import toy

import calibrate
from calibrate._core.programs import float64
from calibrate.inference.fitter import CompiledModel
from calibrate.inference.problem import build_problem
from calibrate.inference.pymc_model.data import Cells, structure_key
from calibrate.inference.region import within_emulator
from calibrate.inference.sampling import prepare
from calibrate.model.equations import FitEquations
from calibrate.study.registry import find_model

SHORT = {"draws": 50, "warmup": 50, "attempts": 1}
NEXT_MONTH = """
import sys, os, jax, calibrate
settings, flags = dict(jax.config.values), os.environ["XLA_FLAGS"]
fit = calibrate.fit("contagion", sys.argv[1], sampling={sampling})
bands = calibrate.predict(fit, set={{"proac_man": 0.3}}, allow_failed=True)
changed = [name for name, value in settings.items() if jax.config.values[name] != value]
assert not changed, changed
print(repr(float(bands["mean"].sum())), "pymc" in sys.modules)
print(jax.numpy.ones(1).dtype, flags == os.environ["XLA_FLAGS"])
"""


def log(months, seed=0):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2023-01-01", periods=months, freq="MS")
    hours = 100 * rng.integers(280, 380, months)
    return pd.DataFrame({"date": dates, "hours": hours, "recordables": rng.poisson(1, months)})


def key_of(model, data, **keys):
    problem = build_problem(calibrate.Study(model, data, **keys))
    problem, equations = prepare(problem, problem.model.equations(problem.study.options))
    return structure_key(within_emulator(problem, equations), equations, Cells.padded(problem))


def graph_of(data, **keys):
    problem = build_problem(calibrate.Study("contagion", data, **keys))
    compiled = CompiledModel(*prepare(problem, problem.model.equations(problem.study.options)))
    given = np.zeros(compiled.density.size), compiled.cells.for_density(compiled.problem)
    with float64():
        return jax.jit(compiled.density.energy).lower(*given).as_text()


def test_other_data_with_one_key_have_one_graph():
    other = log(27, seed=1).drop(index=[3, 9])
    keys = {"options": {"trade": "2382"}, "discrepancy": {"reference": "2023-04-01"}, "seed": 5}
    assert key_of("contagion", other, **keys) == key_of("contagion", log(24))
    assert graph_of(other, **keys) == graph_of(log(24))


def test_each_change_to_the_graph_changes_the_key():
    change = {"name": "Nets", "from": "2024-01-01"}
    figure = {"about": "accident_rate", "value": 2.0, "sd": 0.5}
    variants = [
        {},
        {"parameters": {"contagion": {"dist": "Beta", "alpha": 30, "beta": 30}}},
        {"parameters": {"contagion": {"dist": "Beta", "alpha": 30, "beta": 31}}},
        {"parameters": {"contagion": 0.4}},
        {"parameters": {"contagion": 0.41}},
        {"parameters": {"rate_scale": {"dist": "LogNormal", "mu": 0, "sigma": 1}}},
        {"options": {"likelihood": "mean_field"}},
        {"discrepancy": {"seasons": False}},
        {"discrepancy": {"clusters": False}},
        {"changes": [change]},
        {"evidence": [figure]},
        {"evidence": [figure | {"about": "proac_man", "value": 0.5}]},
    ]
    keys = [key_of("contagion", log(24), **each) for each in variants]
    keys += [key_of("contagion", each) for each in (log(29), log(24).assign(near_misses=3))]
    record = pd.read_csv(io.StringIO(find_model("supervision").template()))
    options = {}, {"penalty": "static"}, {"integrator": "euler"}
    keys += [key_of("supervision", record, options=each) for each in options]
    assert None not in keys
    assert len(set(keys)) == len(keys)


def test_a_users_own_equations_have_no_key():
    problem = build_problem(toy.study())
    assert structure_key(problem, FitEquations(toy.Toy(), toy.Toy()), Cells.of(problem)) is None


def test_next_month_needs_no_pymc_and_leaves_the_callers_jax_as_it_was(tmp_path):
    def in_a_new_process(months, **environment):
        log(months).to_csv(tmp_path / "log.csv", index=False)
        script = NEXT_MONTH.format(sampling=SHORT)
        command = [sys.executable, "-c", script, tmp_path / "log.csv"]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    in_a_new_process(24)
    total, *rest = in_a_new_process(25)
    assert rest == ["False", "float32", "True"]
    # No step was left in single precision.
    assert in_a_new_process(25, JAX_ENABLE_X64="1")[0] == total
