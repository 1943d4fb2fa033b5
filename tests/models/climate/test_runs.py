"""Batches of runs, against the paper's equations written out in NumPy."""

import numpy as np
import pytest
from calibrate.models.climate import MODEL
from calibrate.models.climate import flows as curves
from calibrate.models.climate.equations import Climate

from benchmarks.numpy_peer import climate_cost
from calibrate._core.numerics import jax, jnp
from calibrate.model.equations import Schedule

POINTS = (1, 4), (0.3, 0.9, 0.1, 0.5)
RUNS = 71


def some_values(rng):
    values = {name: np.full(RUNS, value) for name, value in MODEL.defaults({}).items()}
    return values | {lever.name: rng.uniform(lever.low, lever.high, RUNS) for lever in MODEL.levers}


def cost(schedule, times):
    return Climate().run_many(schedule, np.array(times, float), ["cost"])["cost"]


def test_a_graph_is_linear_between_its_points_and_flat_outside():
    x = np.append(np.linspace(-1, 7, 200), [1, 2, 3, 4, -1e300, 1e300, -np.inf, np.inf])
    expected = np.interp(x, [1, 2, 3, 4], POINTS[1])
    np.testing.assert_allclose(curves.graph(jnp.asarray(x), POINTS), expected, atol=1e-14)
    slopes = jax.vmap(jax.grad(lambda x: curves.graph(x, POINTS)))(jnp.arange(0.5, 5))
    np.testing.assert_allclose(slopes, [0, 0.6, -0.8, 0.4, 0], atol=1e-14)
    assert np.isnan(curves.graph(jnp.asarray(np.nan), POINTS))


@pytest.mark.parametrize("times", [[0, 1, 2, 18], [7, 0, 7, 3]])
def test_many_runs_are_those_of_plain_numpy(times):
    values = some_values(np.random.default_rng(0))
    expected = climate_cost(values, 18)
    np.testing.assert_allclose(cost(Schedule(values), times), expected[:, times], rtol=1e-9)


def test_each_run_changes_at_its_own_start_and_is_linear_between_steps():
    rng, times = np.random.default_rng(0), [0.5, 0.6, 0.75, 18]
    before, after = some_values(rng), some_values(rng)
    starts = np.resize([0, np.inf], RUNS)
    found = cost(Schedule(before, ((starts, after),)), times)
    changed, unchanged = (cost(Schedule(each), times) for each in (after, before))
    np.testing.assert_allclose(found, np.where(starts[:, None] == 0, changed, unchanged))
    np.testing.assert_allclose(found[:, 1], 0.6 * found[:, 0] + 0.4 * found[:, 2])


def test_a_failed_run_is_nan_and_spares_its_neighbours():
    values = some_values(np.random.default_rng(0))
    values["management_0"][3], values["ERF"][5] = -1.0, np.nan
    extent = Climate().run_many(Schedule(values), np.array([18.0]), ["extent"])["extent"]
    assert np.flatnonzero(np.isnan(extent)).tolist() == [3, 5]
