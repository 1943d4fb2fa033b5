"""Derived outputs, groups of factors and Morris's levels."""

import numpy as np
import pandas as pd
import pytest
from SALib.analyze import morris as salib_morris
from SALib.sample import sobol as salib_sample

import calibrate
from calibrate import InputError
from calibrate.sensitivity.screening import trajectories
from calibrate.sensitivity.sobol import design

LEVERS = {name: {"range": [0, 1]} for name in "abc"}
GROUPS = {"both": ["a", "c"], "b": "b"}
PROBLEM = {"num_vars": 3, "names": [*"acb"], "bounds": [[0, 1]] * 3, "groups": [*"xxy"]}


def ramp(t, a=0.5, b=0.5, c=0.5):
    return {"open hazards": a + 2 * b * t / 10 + 3 * c, "steady": 1 + a + 0 * t}


def study(**derived):
    return calibrate.Study(ramp, levers=LEVERS, derived=derived)


def whole(table, output, index):
    rows = table[(table["output"] == output) & (table["index"] == index) & (table["time"] == "")]
    return dict(zip(rows["factor"], rows["value"], strict=True))


@pytest.mark.parametrize("rule", ["max(open_hazards)", lambda out: out["open hazards"].max()])
def test_a_peak_has_its_exact_indices(rule):
    table = calibrate.sobol(study(peak=rule), 1024)
    exact = {"a": 1 / 14, "b": 4 / 14, "c": 9 / 14}
    assert whole(table, "peak", "ST") == pytest.approx(exact, abs=0.01)
    assert set(table.loc[table["output"] == "peak", "time"]) == {""}


def test_formulas_give_totals_and_ratios():
    derived = study(total="sum(open_hazards)", ratio="-open_hazards / last(steady) ^ 2")
    runs, values = calibrate.simulate(derived), calibrate.forward(derived)()
    assert runs["total"].iloc[0] == pytest.approx(27.5) == values["total"]
    np.testing.assert_allclose(runs["ratio"], -runs["open hazards"] / 2.25)
    np.testing.assert_allclose(runs["ratio"], values["ratio"])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("max(stedy)", "steady"),
        ("steady.max()", "is not understood"),
        ("__import__('os')", "is not understood"),
        ("max(steady", "is not understood"),
        ("3", "reads no output"),
        ("log(steady - steady)", "not finite"),
        (lambda out: out["steady"][:2], "shape"),
    ],
)
def test_a_bad_rule_is_named(rule, message):
    with pytest.raises(InputError, match=message):
        calibrate.simulate(study(bad=rule))


def test_a_derived_objective_is_taken_over_the_forecast(tmp_path):
    t = np.arange(10.0)
    results = calibrate.run(
        ramp,
        pd.DataFrame({"t": t, "open hazards": 2 + 0.1 * t + 1e-3 * np.sin(3 * t)}),
        out=tmp_path / "r",
        parameters={"b": {"dist": "Uniform", "lower": 0, "upper": 1}},
        observe={"open hazards": {}},
        derived={"lowest": "min(open_hazards)"},
        objective={"minimize": "lowest"},
        interventions=[{"name": "half", "scale": {"b": 0.5}}],
    )
    summary = results.tables["summary"].set_index("quantity")
    assert summary.loc["lowest", "q50"] == pytest.approx(3, abs=0.01)
    assert results.tables["ranking"]["effect"].iloc[0] == pytest.approx(-0.5, abs=0.01)
    assert "lowest to be 3" in (tmp_path / "r" / "report.html").read_text()


@pytest.mark.parametrize("factors", [GROUPS, "both=a+c, b"])
def test_groups_have_their_exact_shares(factors):
    peak, exact = study(peak="max(open_hazards)"), {"both": 10 / 14, "b": 4 / 14}
    sobol = whole(calibrate.sobol(peak, 1024, factors=factors), "peak", "S1")
    assert sobol == pytest.approx(exact, abs=0.01)
    shares = whole(calibrate.shapley(peak, factors=factors), "open hazards", "shapley")
    assert shares == pytest.approx({"both": 10 / 11, "b": 1 / 11}, abs=0.03)


def test_the_grouped_design_is_salibs():
    theirs = salib_sample.sample(dict(PROBLEM), 16, seed=3)
    np.testing.assert_allclose(design(2, 0, 16, 3, True, [0, 0, 1]).reshape(-1, 3), theirs)


def test_grouped_morris_on_six_levels_is_salibs():
    table = calibrate.morris(study(peak="max(open_hazards)"), 20, factors=GROUPS, levels=6)
    grid = trajectories(2, 20, 0, 6, [0, 0, 1]).reshape(-1, 3)
    assert len(np.unique(grid.round(9))) == 6
    theirs = salib_morris.analyze(dict(PROBLEM), grid, grid @ [1, 3, 2], num_levels=6)
    assert list(whole(table, "peak", "mu_star").values()) == pytest.approx(theirs["mu_star"])
    assert np.isnan(whole(table, "peak", "mu")["both"])
