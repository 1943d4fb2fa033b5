"""The equations against the paper's printed tables."""

import numpy as np
import pandas as pd
import pytest
from calibrate.models.climate import MODEL, flows, reproduce
from calibrate.models.climate.equations import Climate

import calibrate
from calibrate._core.numerics import jax
from calibrate.model.equations import Schedule

LEVERS = [lever.name for lever in MODEL.levers]


def test_near_misses_start_as_printed(cli):
    run = cli("simulate", "climate").table
    assert run["time"].tolist() == list(range(19))
    assert run["spf4"][:2].round(4).tolist() == [0.0095, 0.4094]


def test_table_11_is_reached_and_tables_12_and_13_are_not():
    rmse = reproduce.rmse_against_paper()
    assert rmse["spf3"] <= 0.01
    assert rmse["spf4"] <= 0.07
    assert rmse["spc10"] == pytest.approx(0.034, abs=0.001)
    assert rmse["spe14"] > 1


def test_table_15_is_reached_by_the_default_reading_alone():
    errors = (reproduce.scenario_ratios() - 1).abs().max()
    assert (errors <= pd.Series({"cost": 0.05, "extent": 0.07, "frequency": 0.11})).all()
    assert reproduce.scenario_ratios("printed")["cost"].mean() == pytest.approx(460, rel=0.05)


def test_reproduce_shows_the_misses(cli):
    claims = cli("reproduce", "climate").table.set_index("quantity")["verdict"]
    assert claims["spf4 at month 1"] == "reproduced"
    for miss in (
        "spe14 at month 18",
        "spc10 at month 18",
        "effect of better inputs on near misses",
    ):
        assert claims[miss] == "not reproduced"


def test_the_drivers_at_the_means():
    drivers = flows.drivers(MODEL.defaults({}), flows.paper_answers(), {})
    assert (float(drivers.leading_sum), float(drivers.management_mean)) == pytest.approx(
        (14.175, 1.386), abs=5e-4
    )


def test_each_levers_direction():
    changes = calibrate.oat("climate").query("time == '' and index == 'at_high'")
    signs = np.sign(changes.pivot(index="factor", columns="output", values="value").loc[LEVERS])
    assert signs["cost"].tolist() == [-1, -1, -1, -1, 1, 1, 1, 0]
    assert signs["spf4"].tolist() == signs["spf3"].tolist() == [1] * 7 + [0]


def test_a_late_change_does_almost_nothing():
    values, times = MODEL.defaults({}), np.array([18.0])

    def cost(start):
        return float(
            Climate().run(Schedule(values, ((start, values | {"ERF": 5.0}),)), times)["cost"][0]
        )

    assert 0 < cost(99) - cost(12) < 0.05 * (cost(99) - cost(0))


def test_gradients_agree_with_finite_differences():
    values = MODEL.defaults({}) | dict.fromkeys(LEVERS, 3.3) | {"SMP4": 2.1}

    @jax.jit
    def total(values):
        return sum(
            each.sum()
            for each in Climate().run(Schedule(values), np.array([3.0, 7.3, 18.0])).values()
        )

    gradient = jax.grad(total)(values)
    for name, value in values.items():
        up, down = (float(total(values | {name: value + step})) for step in (1e-6, -1e-6))
        assert float(gradient[name]) == pytest.approx((up - down) / 2e-6, rel=1e-4, abs=1e-6), name


def test_the_stochastic_version_scatters_about_the_differentiable_one(cli):
    plain, mean = (
        cli("simulate", "climate", *more).table.iloc[-1] for more in ((), ("--replicates", 2000))
    )
    one, again, other = (
        cli("simulate", "climate", "--replicates", 1, "--seed", seed).out for seed in (1, 1, 2)
    )
    # The graphs are curved, so the mean run is near the run at the means, and not on it.
    assert mean.tolist() == pytest.approx(plain.tolist(), rel=0.05)
    assert one == again != other


def test_a_design_has_a_run_a_row(cli, tmp_path):
    (tmp_path / "design.csv").write_text("ERF;leading_0\n2,5;0,3\n4;0,2\n")
    runs = cli("simulate", "climate", "--design", "design.csv").table
    alone = cli("simulate", "climate", "--set", "ERF=4").table
    assert runs["run"].unique().tolist() == [0, 1]
    assert runs.query("run == 1")["cost"].tolist() == pytest.approx(alone["cost"].tolist())
    assert runs["leading"][0] == 0.3
