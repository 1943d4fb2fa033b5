import numpy as np
import pytest
from calibrate.models.contagion import MODEL
from calibrate.models.contagion.agents import run_agents
from calibrate.models.contagion.reproduce import (
    effect,
    main_effects,
    published,
    rerun,
    rms_errors,
    simulated,
)
from scipy import stats

from calibrate._core import workers

BASE = MODEL.defaults({})
# Of the accident rate, the routine ratio, the situational ratio and productivity.
MOST_ERROR = {
    "Table 6": (0.7, 0.035, 0.001, 0.05),
    "Table 7": (0.5, 0.035, 0.001, 0.05),
    "Table 8": (1.2, 0.11, 0.001, 0.18),
}
KNOWN_MISSES = {("one_way", "Table 7"): ["routine_ratio", "productivity"]}


@pytest.mark.parametrize("table", MOST_ERROR)
@pytest.mark.parametrize("reading", ["one_way", "tables"])
def test_the_agents_give_the_papers_tables_but_for_the_known_misses(reading, table):
    shares = rms_errors(table, rerun(table, 100, reading)) / np.array(MOST_ERROR[table])
    assert shares.index[shares > 1].tolist() == KNOWN_MISSES.get((reading, table), [])
    assert shares.max() < 1.25


def test_the_main_effects_are_within_a_quarter_of_table_6():
    effects = main_effects()
    assert effects["published"].tolist() == pytest.approx([0.106, 0.296, 0.097, 0.022], abs=5e-4)
    assert effects["ours"].tolist() == pytest.approx(effects["published"].tolist(), rel=0.25)
    assert (effects["se"] < 0.03 * effects["published"]).all()


def test_the_equations_as_printed_give_contagion_no_effect():
    printed = rerun("Table 6", 20, "printed")
    assert effect(published("Table 6"), "routine_ratio", "contagion") == pytest.approx(0.0966, 1e-3)
    assert -0.03 < effect(printed, "routine_ratio", "contagion") < 0.01
    assert rms_errors("Table 6", printed)["routine_ratio"] > 0.035


@pytest.mark.parametrize(
    ("changed", "below"),
    [
        ({}, 50**2 / (200 * 100)),
        ({"hazard_mode": 0.0}, 1 - (150 / 200) ** 2),
        ({"hazard_mode": 200.0}, (50 / 200) ** 2),
        ({"crane_share": 0.5}, 0.125 / 2),
    ],
)
def test_obedient_workers_break_rules_below_the_tolerated_hazard(changed, below):
    obedient = {"contagion": 1.0, "pressure_weight": 0.0, "accident_probability": 0.0}
    values = BASE | obedient | {"production_incr": 0.0, "constraint_probability": 0.0} | changed
    rates = run_agents(values, np.arange(20), 21, reading="tables").rates()
    tasks = 20 * BASE["efficiency"] / BASE["mean_workload"]
    assert rates.routine_ratio[:, 1:].mean() == pytest.approx(tasks * below, rel=0.015)
    assert rates.productivity.mean() == pytest.approx(20 * BASE["efficiency"], rel=1e-3)


def test_one_way_contagion_lowers_nobodys_acceptable_hazard():
    # Management tolerates a hazard of 100, and gives no feedback.
    unmanaged = {"proac_man": 1.0, "contagion": 1.0, "pressure_weight": 0.0}
    plain = {"accident_probability": 0.0, "production_incr": 0.0, "constraint_probability": 0.0}
    rates = run_agents(BASE | unmanaged | plain, np.arange(50), 5).rates()
    accepted = np.maximum(np.linspace(20, 180, 1001), 100)
    below = stats.triang(0.5, 0, 200).cdf(accepted).mean()
    tasks = 20 * BASE["efficiency"] / BASE["mean_workload"]
    assert rates.routine_ratio[:, 1:].mean() == pytest.approx(tasks * below, rel=0.015)


def test_events_happen_as_often_as_expected():
    values = BASE | {"accident_probability": 0.005, "near_miss_ratio": 4.0}
    weeks = run_agents(values, np.arange(200), 21)
    expected = 0.005 * (weeks.routine + weeks.situational).sum()
    assert abs(weeks.accidents.sum() - expected) < 3 * expected**0.5
    assert abs(weeks.near_misses.sum() - 4 * expected) < 3 * (4 * expected) ** 0.5


def test_a_seed_gives_the_same_numbers_on_any_threads_and_in_any_batch(monkeypatch):
    monkeypatch.setattr(workers, "core_count", lambda: 5)
    many = np.array(run_agents(BASE, np.arange(70), 4))
    monkeypatch.setattr(workers, "core_count", lambda: 1)
    assert np.array_equal(many, run_agents(BASE, np.arange(70), 4))
    assert np.array_equal(many[:, [41]], run_agents(BASE, np.array([41]), 4))
    assert not np.array_equal(many[:, 0], many[:, 1])


def test_runs_with_one_seed_share_their_noise():
    def routine(values, seeds):
        return run_agents(values, seeds, 21).routine.sum(axis=1)

    seeds, changed = np.arange(100), BASE | {"proac_man": 0.52}
    shared = routine(changed, seeds) - routine(BASE, seeds)
    fresh = routine(changed, seeds + 100) - routine(BASE, seeds)
    assert shared.var() < fresh.var() / 3


def test_the_goal_matters_for_a_site_but_not_for_one_crew():
    goals = {"safe_goal": np.array([1.25, 0.5])}
    crew, site = (simulated(goals, 50, workers=n)["accident_rate"] for n in (20, 100))
    assert crew[1] == crew[0]
    assert site[1] < 0.8 * site[0]
