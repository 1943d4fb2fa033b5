import pickle

import numpy as np
import pytest
from calibrate.models.contagion import MODEL
from calibrate.models.contagion.equations import MeanField
from calibrate.models.contagion.mean_field import _hazards_below
from calibrate.models.contagion.reproduce import LEVERS, at_points, simulated
from calibrate.models.contagion.rules import LARGEST_GOAL, rules_of
from scipy import stats

import calibrate
from calibrate._core.errors import InputError
from calibrate._core.numerics import jax
from calibrate.model.equations import Schedule

BASE = MODEL.defaults({})
TIMES = np.array(MODEL.times)
OUTPUTS = [output.name for output in MODEL.outputs]
EQUATIONS = MODEL.equations({})


def relative_errors(changed, runs, reading="one_way"):
    equations = EQUATIONS if reading == EQUATIONS.reading else MODEL.equations({"reading": reading})
    ours = equations.run_many(Schedule(at_points(changed)), TIMES, OUTPUTS)
    agents = simulated(changed, runs, reading=reading)
    return {name: ours[name].mean(axis=1) / agents[name] - 1 for name in OUTPUTS}


@pytest.mark.parametrize("reading", ["one_way", "tables"])
def test_it_follows_the_agents_over_the_lever_box(reading):
    ends = np.array([(lever.low, lever.high) for lever in MODEL.levers]).T
    points = stats.qmc.scale(stats.qmc.Sobol(4, rng=0).random(64), *ends)
    errors = relative_errors(dict(zip(LEVERS, points.T, strict=True)), 100, reading)
    for name in ("routine_ratio", "situational_ratio", "accident_rate"):
        assert np.sqrt(np.mean(errors[name] ** 2)) < 0.03
        assert np.abs(errors[name]).max() < 0.08
    assert np.abs(errors["productivity"]).max() < 0.002


def test_it_follows_the_agents_in_every_other_parameter():
    others = {
        "hazard_mode": 60,
        "mean_workload": 6.2,
        "constraint_probability": 0.034,
        "accident_probability": 1.2e-3,
        "near_miss_ratio": 5,
        "efficiency": 0.925,
        "memory": 14,
        "pressure_weight": 0.4,
        "support_weight": 0.26,
        "crane_share": 0.2,
    }
    changed = {
        name: np.where(np.array(list(others)) == name, value, BASE[name])
        for name, value in others.items()
    }
    assert np.abs(relative_errors(changed, 100)["violation_ratio"]).max() < 0.05


def test_large_goals_get_the_regimes_that_they_need():
    assert MODEL.parameter("safe_goal").bounds[1] == LARGEST_GOAL
    changed = {"safe_goal": np.array([1.0, 3.0, 5.0]), "accident_probability": 1.5e-3}
    assert np.abs(relative_errors(changed, 100)["routine_ratio"]).max() < 0.05
    too_few = MeanField(2.0, "one_way").run_many(Schedule(at_points(changed)), TIMES, OUTPUTS)
    assert np.isfinite(too_few["routine_ratio"]).all(axis=1).tolist() == [True, False, False]


def test_it_is_finite_at_the_corners_of_the_bounds():
    corners = np.random.default_rng(0).integers(2, size=(len(BASE), 64))
    values = {
        name: np.array(MODEL.parameter(name).bounds)[ends]
        for name, ends in zip(BASE, corners, strict=True)
    }
    outputs = EQUATIONS.run_many(Schedule(values), TIMES, OUTPUTS)
    agents = EQUATIONS.run_noisy(values, np.arange(64), TIMES)
    for name in OUTPUTS:
        assert (outputs[name] >= 0).all(), name
        assert (agents[name] >= 0).all(), name


def test_a_change_starts_in_its_week():
    before, after = at_points({}), at_points({"proac_man": 0.2})
    plain = EQUATIONS.run_many(Schedule(before), TIMES, OUTPUTS)["accident_rate"][0]
    schedule = Schedule(before, ((np.array([10.0]), after),))
    changed = EQUATIONS.run_many(schedule, TIMES, ["accident_rate"])["accident_rate"][0]
    assert changed[:9] == pytest.approx(plain[:9])
    assert (changed[9:] < 0.8 * plain[9:]).all()


def test_each_run_of_a_batch_has_its_own_values_and_date_of_change():
    before = at_points({"safe_goal": np.array([0.5, 1.0, 2.0])})
    after = before | {"proac_man": np.array([0.2, 0.5, 0.8]), "near_miss_ratio": np.full(3, 6.0)}
    schedule = Schedule(before, ((np.array([1.0, 2.0, 4.0]), after),))
    equations, times = MeanField(2.0, "one_way"), np.array([1.0, 3.0, 4.0])
    together = equations.run_many(schedule, times, OUTPUTS)
    apart = jax.jit(jax.vmap(lambda one: equations.run(one, times)))(schedule)
    for name in OUTPUTS:
        np.testing.assert_allclose(together[name], apart[name], rtol=1e-10)


def test_a_default_sobol_study_finds_the_indices_of_a_long_one_by_salib():
    # The accident rate's, over all weeks and in the second, from 8,192 base samples and seed 999.
    by_salib = {
        ("S1", ""): [0.0742, 0.8652, 0.0268, 0.0023],
        ("ST", ""): [0.102, 0.8967, 0.0307, 0.0026],
        ("S1", "2"): [0.3321, 0.4988, 0.0554, 0.0204],
        ("ST", "2"): [0.4152, 0.5914, 0.0647, 0.0244],
    }
    table = calibrate.sobol("contagion").query("output == 'accident_rate'")
    for (index, time), expected in by_salib.items():
        found = table[(table["index"] == index) & (table["time"] == time)]
        np.testing.assert_allclose(found["value"], expected, atol=0.02)
        assert (found["low"] <= expected).all() and (found["high"] >= expected).all()


def test_its_gradient_is_that_of_its_values():
    def final(values):
        return MeanField(2.0, "one_way").run(Schedule(values), np.array([3.0]))["accident_rate"][0]

    # At a median of 0.5 the width of the workers' contagion has a corner.
    base = {name: float(value) for name, value in BASE.items()} | {"contagion": 0.4}
    with_gradient = jax.jit(jax.value_and_grad(final))
    for name, slope in with_gradient(base)[1].items():
        step = 1e-4 * (base[name] or 1)
        up, down = (with_gradient(base | {name: base[name] + way})[0] for way in (step, -step))
        assert float(slope) == pytest.approx(float(up - down) / (2 * step), rel=1e-3), name


@pytest.mark.parametrize("level", [-5, 30, 70, 150, 180, 250])
def test_hazards_below_a_level_match_scipy(level):
    rules = rules_of(BASE | {"hazard_mode": 70.0, "crane_share": 0.25})
    parts = (0.75, stats.triang(0.35, 0, 200)), (0.25, stats.uniform(160, 40))
    share = sum(weight * part.cdf(level) for weight, part in parts)
    hazard = sum(weight * part.expect(ub=np.clip(level, *part.support())) for weight, part in parts)
    assert _hazards_below(level, rules) == pytest.approx((share, hazard), abs=1e-5)


def test_the_printed_reading_has_agents_but_no_mean_field():
    printed = pickle.loads(pickle.dumps(MODEL.equations({"reading": "printed"})))
    values, seeds = at_points({}), np.array([0])
    with pytest.raises(InputError, match="agents only"):
        printed.run_many(Schedule(values), TIMES, OUTPUTS)
    with pytest.raises(InputError, match="agents only"):
        printed.run(Schedule(BASE), TIMES)
    ours, theirs = (each.run_noisy(values, seeds, TIMES) for each in (EQUATIONS, printed))
    assert not np.allclose(ours["routine_ratio"], theirs["routine_ratio"])
