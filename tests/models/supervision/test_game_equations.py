"""reference.csv was computed from the paper's equations by DOP853 at rtol 1e-11, and by Euler."""

import pickle
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calibrate.models.supervision import MODEL
from scipy.integrate import solve_ivp

from calibrate._core.errors import InputError
from calibrate._core.numerics import jax, jnp
from calibrate.inference.step import halved
from calibrate.model.equations import Schedule

REFERENCE = pd.read_csv(Path(__file__).with_name("reference.csv"))
SHARES = ["supervision", "compliance_1", "compliance_2"]
STARTS = [f"{name}_0" for name in SHARES]
OUTPUTS = [output.name for output in MODEL.outputs]
PENALTIES = MODEL.option("penalty").choices
ACCURATE, EULER = (MODEL.equations({"integrator": name}) for name in ("accurate", "euler"))
WEEKS = (np.arange(520) + 0.5) * 7 / 365.25


def paper_values(penalty="dynamic", **changed):
    return MODEL.defaults({"penalty": penalty}) | changed


def batch(schedule, times, equations=ACCURATE, outputs=SHARES):
    """[output, run, time]"""
    runs = max(np.size(leaf) for leaf in jax.tree.leaves(schedule))
    schedule = jax.tree.map(lambda leaf: leaf * np.ones(runs), schedule)
    return np.array(list(equations.run_many(schedule, np.array(times), outputs).values()))


def traced(schedule, times, equations=ACCURATE, outputs=SHARES):
    result = jax.jit(lambda schedule: equations.run(schedule, np.array(times)))(schedule)
    return np.array([result[name] for name in outputs])[:, None]


def penalties(penalty, values, x, y1, y2):
    """Equations 1, 2 and 5 as printed."""
    for who, y in ((1, y1), (2, y2)):
        gap, k = values[f"gap_{who}"], values[f"k_{who}"]
        yield k * gap * (1 + (penalty != "static") * (1 - y)) + (penalty == "optimized") * gap / x


def printed(penalty, values, start, begin, times):
    """Equation 4 as printed, by SciPy."""

    def rates(_, state):
        x, y1, y2 = state
        p1, p2 = penalties(penalty, values, *state)
        g1, g2, cost, p = values["gap_1"], values["gap_2"], values["supervision_cost"], p1 + p2
        fines = y1 * (1 - y2) * p2 + (1 - y1) * y2 * p1 + (1 - y1) * (1 - y2) * p
        return (
            x * (1 - x) * (fines - cost),
            y1 * (1 - y1) * (y2 * (x * p1 - g1) + (1 - y2) * (x * p - g1)),
            y2 * (1 - y2) * (y1 * (x * p2 - g2) + (1 - y1) * (x * p - g2)),
        )

    return solve_ivp(rates, (begin, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-13).y


@pytest.mark.parametrize("run", [batch, traced])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_follows_the_reference(penalty, run):
    for start, rows in REFERENCE[REFERENCE.penalty == penalty].groupby(STARTS):
        schedule = Schedule(paper_values(penalty, **dict(zip(STARTS, start, strict=True))))
        accurate, euler = (run(schedule, rows.time, each)[:, 0].T for each in (ACCURATE, EULER))
        assert np.abs(accurate - rows[SHARES].values).max() < 1e-4
        assert np.abs(euler - rows[[f"euler_{name}" for name in SHARES]].values).max() < 1e-7
        assert np.abs(euler - rows[SHARES].values).max() > 1e-3


def test_the_optimized_penalty_is_right_from_little_supervision_and_finite_from_none():
    values = paper_values("optimized", supervision_0=np.array([0.01, 0.0]))
    times = np.linspace(0, 50, 401)
    ours = batch(Schedule(values), times)
    for run, x in enumerate([0.01, 1e-12]):
        exact = printed("optimized", values, [x, 0.5, 0.5], 0, times)
        np.testing.assert_allclose(ours[:, run], exact, atol=1e-4)
    assert np.isfinite(batch(Schedule(values), times, outputs=OUTPUTS)).all()


@pytest.mark.parametrize("penalty", PENALTIES)
def test_is_right_between_steps(penalty):
    values = paper_values(penalty)
    exact = printed(penalty, values, [0.5] * 3, 0, WEEKS)
    np.testing.assert_allclose(batch(Schedule(values), WEEKS)[:, 0], exact, atol=3e-4)


@pytest.mark.parametrize(("equations", "order"), [(ACCURATE, 4), (EULER, 1)])
def test_keeps_its_order_across_a_change_inside_a_step(equations, order):
    before, after = paper_values("static"), paper_values("dynamic", supervision_cost=0.5)
    start, later = 2.3, WEEKS[WEEKS > 2.3]
    at_change = printed("static", before, [0.5] * 3, 0, [start])[:, 0]
    exact = printed("dynamic", after, at_change, start, later)
    schedule = Schedule(before, ((start, after),))
    coarse, fine = (
        np.abs(batch(schedule, later, each)[:, 0] - exact).max()
        for each in (equations, equations.integrator.halved())
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.3)


@pytest.mark.parametrize("equations", [ACCURATE, EULER])
def test_the_two_implementations_agree_wherever_changes_fall(equations):
    times = np.array([0, 0.01, 1, 2.3, 2.31, 2.4, 5])
    second, third = paper_values("static", loss_1=9.0), paper_values("optimized", gap_2=2.0)
    starts = np.array([[0, 1], [-1, 2.3], [2.3, 2.3], [2.3, 2.32], [1, 5], [4.99, 60]])
    schedule = Schedule(paper_values(), ((starts[:, 0], second), (starts[:, 1], third)))
    each = jax.tree.map(lambda leaf: leaf * np.ones(len(starts)), schedule)
    in_jax = jax.jit(jax.vmap(lambda schedule: equations.run(schedule, times)))(each)
    expected = [in_jax[name] for name in OUTPUTS]
    np.testing.assert_allclose(batch(schedule, times, equations, OUTPUTS), expected, atol=1e-11)


@pytest.mark.parametrize("changing", [False, True])
def test_gradients_match_finite_differences(changing):
    names = [*STARTS, "gap_1", "k_2", "supervision_cost", "penalty_for_detection"]
    point = np.array([0.4, 0.5, 0.6, 2.5, 1.3, 1.0, 0.2, 2.3])

    @jax.jit
    def total(point):
        values = paper_values(**dict(zip(names, point, strict=False)))
        changes = ((point[-1], values | {"supervision_cost": 0.5}),) if changing else ()
        result = ACCURATE.run(Schedule(values, changes), WEEKS[::20])
        return jnp.sum(result["supervision"] * result["noncompliance"])

    differences = [(total(point + h) - total(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))]
    np.testing.assert_allclose(jax.jit(jax.grad(total))(point), differences, rtol=1e-5, atol=1e-8)


def test_revenue_and_loss_do_not_touch_compliance_even_by_round_off():
    rng = np.random.default_rng(0)
    money = {
        name: rng.uniform(1, 99, 70) for name in ("revenue_1", "revenue_2", "loss_1", "loss_2")
    }
    plain = batch(Schedule(paper_values()), WEEKS)
    assert (batch(Schedule(paper_values(**money)), WEEKS) == plain).all()
    # The last run has a real change, which must not disturb the others.
    changed = paper_values(**money, k_2=np.append(np.full(69, 1.2), 1.5))
    midway = batch(Schedule(paper_values(), ((2.3, changed),)), WEEKS)
    assert (midway == plain).all(axis=(0, 2)).tolist() == [True] * 69 + [False]


@pytest.mark.parametrize("penalty", PENALTIES)
def test_payoffs_are_the_expectations_of_tables_2_and_3(penalty):
    x, y1, y2 = start = 0.3, 0.6, 0.8
    values = paper_values(penalty, **dict(zip(STARTS, start, strict=True)))
    p1, p2 = penalties(penalty, values, *start)
    expected = np.zeros(3)
    for lapse_1, lapse_2 in product([0, 1], repeat=2):
        fine = lapse_1 * p1 + lapse_2 * p2
        payoffs = (
            x * (fine - 1) - 3 * lapse_1 - 1.2 * lapse_2,
            40 - 12.5 - x * fine if lapse_1 else 40 - 15,
            30 - 14 - x * fine if lapse_2 else 30 - 15,
        )
        expected += abs(lapse_1 - y1) * abs(lapse_2 - y2) * np.array(payoffs)
    np.testing.assert_allclose(
        batch(Schedule(values), [0.0], outputs=OUTPUTS[4:]).ravel(), expected
    )


def test_a_contractor_who_all_but_always_complies_can_lapse_again():
    before, after = paper_values("static"), paper_values("static", k_1=0.0, k_2=0.0)
    second = batch(Schedule(before, ((100.0, after),)), [100.0, 200.0])[2, 0]
    assert second == pytest.approx([1, 0], abs=1e-6)


@pytest.mark.parametrize("run", [batch, traced])
def test_a_game_too_fast_for_the_step_fails_until_it_is_refined(run):
    schedule = Schedule(paper_values("optimized", gap_1=20.0))
    assert np.isnan(run(schedule, [5.0])).all()
    assert np.isfinite(run(schedule, [5.0], halved(ACCURATE, 3))).all()


def test_the_papers_step_is_a_part_of_its_model():
    assert ACCURATE.integrator.refinable and not EULER.integrator.refinable
    assert pickle.loads(pickle.dumps(EULER.integrator.halved())).step == 1 / 256


@pytest.mark.parametrize("times", [[-1.0, 2.0], [2.0, 1.0], [np.nan], [1e9]])
def test_impossible_times_are_refused(times):
    with pytest.raises(InputError, match="time"):
        batch(Schedule(paper_values()), times)


def test_the_specification_loads_nothing_heavy():
    heavy = "{'jax', 'numba', 'pymc', 'matplotlib'} & set(sys.modules)"
    code = f"import sys, calibrate.models.supervision as s; s.MODEL.template(); print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
