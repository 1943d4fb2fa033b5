"""Indices against SALib and exact values, and each known trap of sensitivity analysis."""

import itertools
import threading
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from SALib.analyze import morris as salib_morris
from SALib.analyze import sobol as salib_sobol
from SALib.sample import sobol as salib_design
from scipy import stats

import calibrate
from calibrate._core.distributions import Prior
from calibrate.forecast.running import FailedRuns, require_finite
from calibrate.model.equations import Equations
from calibrate.sensitivity import screening, shapley
from calibrate.sensitivity import sobol as sobol_estimator
from calibrate.sensitivity.experiment import Column, Experiment, ModelExperiment
from calibrate.sensitivity.factors import Factor
from calibrate.sensitivity.screening import LEVELS, morris_effects, trajectories
from calibrate.sensitivity.sobol import sobol_indices


class Plain(Experiment):
    def __init__(self, function, count, kind="range"):
        self.function, self.equations, self.key = function, Equations(), "test"
        self.factors = tuple(Factor(f"x{number}", kind) for number in range(count))
        self.columns = (Column("y"),)

    def evaluate(self, unit):
        outputs = self.function(*unit.T)[:, None]
        require_finite(
            {"y": outputs}, dict(zip(self.names, unit.T, strict=True)), self.equations, None
        )
        return outputs


def ishigami(*unit):
    x, y, z = np.pi * (2 * np.array(unit) - 1)
    return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


def cube(count):
    return {
        "num_vars": count,
        "names": [f"x{n}" for n in range(count)],
        "bounds": [[0.0, 1.0]] * count,
    }


def values(table, index):
    return table[(table["index"] == index) & (table["time"] == "")].set_index("factor")["value"]


@pytest.mark.parametrize("second_order", [True, False])
def test_the_design_is_salibs_whatever_its_pieces(second_order):
    theirs = salib_design.sample(cube(4), 64, calc_second_order=second_order, seed=5)
    pieces = [
        sobol_estimator.design(4, *span, 5, second_order) for span in [(0, 1), (1, 23), (23, 64)]
    ]
    assert np.array_equal(np.concatenate(pieces).reshape(-1, 4), theirs)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_sobol_agrees_with_salib(offset):
    def function(*unit):
        return offset + ishigami(*unit)

    theirs = salib_sobol.analyze(cube(3), function(*salib_design.sample(cube(3), 2048, seed=3).T))
    ours = sobol_indices(Plain(function, 3), 2048, 3).indices().table
    for index in ("S1", "ST"):
        assert np.abs(values(ours, index) - theirs[index]).max() < 1e-10
    assert (
        np.abs(values(ours, "S2") - [theirs["S2"][p] for p in combinations(range(3), 2)]).max()
        < 1e-10
    )


def test_many_columns_agree_with_salib():
    experiment = ModelExperiment(calibrate.Study("supervision"))
    factors = len(experiment.factors)
    unit = salib_design.sample(cube(factors), 256, seed=3)
    assert experiment.rows_per_call < len(unit)
    outputs = np.vstack([experiment.evaluate(some) for some in np.array_split(unit, 7)])
    ours = sobol_indices(experiment, 256, 3).resampled
    for column in (0, 100, 777, -1):
        theirs = salib_sobol.analyze(cube(factors), outputs[:, column])
        theirs["S2"] = theirs["S2"][np.triu_indices(factors, 1)]
        for index, each in ours.items():
            np.testing.assert_allclose(each[0, :, column], theirs[index], atol=1e-9)


def test_the_bootstrap_as_a_product_gives_salibs_intervals():
    outputs = ishigami(*salib_design.sample(cube(3), 256, seed=1).T)
    theirs = salib_sobol.analyze(cube(3), outputs, num_resamples=50, conf_level=0.9, seed=7)
    picks = np.random.default_rng(7).integers(256, size=(256, 50))
    counts = np.array([np.bincount(each, minlength=256) for each in picks.T], float)
    ours = sobol_estimator.indices(sobol_estimator.sums(outputs.reshape(256, 8, 1), counts, 3), 3)
    for index in ("S1", "ST"):
        margin = stats.norm.ppf(0.95) * ours[index].std(axis=0, ddof=1)[:, 0]
        assert np.abs(margin - theirs[f"{index}_conf"]).max() < 1e-10


def test_ishigami_has_its_exact_indices():
    first, second, joint = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 8 * 0.01 * np.pi**8 / 225
    total = first + second + joint
    table = sobol_indices(Plain(ishigami, 3), 16384, 0).indices().table
    assert values(table, "S1").tolist() == pytest.approx(
        [first / total, second / total, 0], abs=0.005
    )
    assert values(table, "ST").tolist() == pytest.approx(
        np.array([first + joint, second, joint]) / total, abs=0.005
    )
    assert values(table, "S2")["x0:x2"] == pytest.approx(joint / total, abs=0.005)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.lists(st.floats(0, 20), min_size=2, max_size=6))
def test_the_g_function_has_its_exact_indices(a):
    a = np.array(a)
    parts = 1 / (3 * (1 + a) ** 2)
    variance = np.prod(1 + parts) - 1
    function = Plain(
        lambda *unit: np.prod((np.abs(4 * np.array(unit).T - 2) + a) / (1 + a), axis=1), len(a)
    )
    table = sobol_indices(function, 16384, 0).indices().table
    assert values(table, "S1").tolist() == pytest.approx(parts / variance, abs=0.02)
    assert values(table, "ST").tolist() == pytest.approx(
        parts * (1 + variance) / (1 + parts) / variance, abs=0.02
    )


def test_morris_agrees_with_salib_at_its_own_levels():
    grid = trajectories(3, 40, 0).reshape(-1, 3)
    theirs = salib_morris.analyze(cube(3), grid, ishigami(*grid.T), num_levels=LEVELS)
    ours = morris_effects(Plain(ishigami, 3), 40, 0).indices().table
    for index in ("mu", "mu_star", "sigma"):
        assert np.abs(values(ours, index) - np.asarray(theirs[index])).max() < 1e-10


def test_morris_reads_its_step_from_the_design():
    table = morris_effects(Plain(lambda x, y: 3 * x - 2 * y, 2), 20, 0).indices().table
    assert values(table, "mu").tolist() == pytest.approx([3, -2])


def test_morris_keeps_an_unbounded_prior_finite():
    normal = Prior("Normal", {"mu": 0.0, "sigma": 1.0})
    table = (
        morris_effects(Plain(lambda x, y: normal.quantile(x) + 0 * y, 2, "prior"), 20, 0)
        .indices()
        .table
    )
    step = stats.norm.ppf(5 / 8) - stats.norm.ppf(1 / 8)
    assert values(table, "mu_star").tolist() == pytest.approx([1.5 * step, 0])


def test_morris_effects_of_opposite_sign_do_not_cancel():
    table = morris_effects(Plain(lambda x, y: (x - 0.5) * (y - 0.5), 2), 200, 0).indices().table
    assert values(table, "mu_star").min() > 0.25 > 3 * values(table, "mu").abs().max()


def test_every_design_counts_all_the_model_runs_of_a_row():
    def runs(per_row):
        experiment = Plain(ishigami, 3)
        experiment.runs_per_row = per_row
        found = [
            sobol_indices(experiment, 64, 0).indices(),
            morris_effects(experiment, 16, 0).indices(),
            screening.one_at_a_time(experiment, None, 0),
            screening.factorial(experiment, None, 0),
            shapley.shapley_effects(experiment, 64, 0),
        ]
        return [design.runs for each in found for design in each.designs.values()]

    assert runs(1) == [64 * 8, 16 * 4, 7, 8, 64 * 4]
    assert runs(5) == [5 * each for each in runs(1)]


ANALYSES = {
    "sobol": lambda experiment, seed=0: sobol_indices(experiment, 2048, seed).indices().table,
    "morris": lambda experiment, seed=0: morris_effects(experiment, 64, seed).indices().table,
    "oat": lambda experiment: screening.one_at_a_time(experiment, None, 0).table,
    "factorial": lambda experiment: screening.factorial(experiment, None, 0).table,
}


@pytest.mark.parametrize("method", ANALYSES)
def test_failed_runs_are_counted_and_shown_not_read_as_zeros(method):
    failed = []

    def function(x, y):
        failed.append(int((x > 0.999).sum()))
        return np.where(x > 0.999, np.nan, x + y)

    with pytest.raises(FailedRuns, match=r"runs of the model failed.*x0=(1|0\.999)") as caught:
        ANALYSES[method](Plain(function, 2))
    assert caught.value.count == sum(failed) == len(caught.value.inputs)


@pytest.mark.parametrize("method", ANALYSES)
def test_round_off_in_a_constant_is_undefined(method):
    table = ANALYSES[method](Plain(lambda x, y: (0.1 + 7 * x) - 7 * x + 0 * y, 2))
    assert len(table) and table["value"].isna().all()


def test_a_tiny_but_real_variation_is_not_taken_for_round_off():
    table = ANALYSES["sobol"](Plain(lambda x, y: 1e-30 * x + 0 * y, 2))
    assert values(table, "ST").tolist() == pytest.approx([1, 0], abs=0.01)


@pytest.mark.parametrize("method", ["sobol", "morris"])
def test_a_seed_of_zero_is_a_seed(method):
    first, again, other = (ANALYSES[method](Plain(ishigami, 3), seed) for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("method", ["sobol", "morris"])
def test_rows_stay_with_their_outputs_across_threads_and_pieces(monkeypatch, method):
    calls, overtaken = itertools.count(), threading.Event()

    def late_second_call(*unit):
        """The second call ends only once the sixth has begun, and so after some later ones."""
        call = next(calls)
        if call == 5:
            overtaken.set()
        assert call != 1 or overtaken.wait(60)
        return ishigami(*unit)

    def in_pieces(function, cores):
        monkeypatch.setattr("calibrate._core.workers.core_count", lambda: cores)
        experiment = Plain(function, 3)
        experiment.equations.batching = replace(experiment.equations.batching, chunk=2)
        return ANALYSES[method](experiment)

    whole = ANALYSES[method](Plain(ishigami, 3))
    threaded = in_pieces(late_second_call, 4)
    assert overtaken.is_set()
    assert threaded.equals(in_pieces(ishigami, 1))
    np.testing.assert_allclose(threaded["value"], whole["value"], rtol=0, atol=1e-12)


def test_first_order_indices_do_not_depend_on_asking_for_second_order():
    with_pairs, without = (
        sobol_indices(Plain(ishigami, 3), 4096, 0, second_order=each).indices().table
        for each in (True, False)
    )
    assert values(with_pairs, "S1").tolist() == pytest.approx(
        values(without, "S1").tolist(), abs=1e-3
    )
    assert "S2" not in set(without["index"])


def test_intervals_hold_the_truth():
    tables = [
        sobol_indices(Plain(lambda x, y: 2 * x + y, 2), 64, seed).indices().table
        for seed in range(40)
    ]
    rows = [table[table["index"] == "ST"].iloc[0] for table in tables]
    assert np.mean([row["low"] <= 0.8 <= row["high"] for row in rows]) >= 0.85
    assert max(row["high"] - row["low"] for row in rows) < 0.8


def test_the_sample_grows_until_the_order_is_settled_or_says_that_it_is_not():
    def design(weight, start):
        experiment = Plain(lambda x, y: x + weight * y, 2)
        experiment.equations.batching = replace(experiment.equations.batching, samples=start)
        return sobol_indices(experiment, None, 0).indices().designs["sobol"]

    apart, close, tied = design(3, 64), design(1.1, 128), design(1.0, 64)
    assert (apart.samples, apart.settled) == (64, True)
    assert close.settled
    assert close.samples > 128
    assert (tied.samples, tied.settled) == (1024, False)
    assert [each.code for each in (*apart.notices, *tied.notices)] == [
        "sobol_order_settled",
        "sobol_order_unsettled",
    ]


def test_factorial_effects_and_one_at_a_time_changes_of_a_polynomial():
    experiment = Plain(lambda x, y, z: 3 * x - y + 4 * x * y + 0 * z, 3)
    table = ANALYSES["factorial"](experiment)
    effects = values(table, "effect")
    assert effects[effects != 0].to_dict() == pytest.approx({"x0": 5, "x1": 1, "x0:x1": 2})
    assert values(table, "share").sum() == pytest.approx(1)
    assert values(ANALYSES["oat"](experiment), "at_low").tolist() == pytest.approx([-2.5, -0.5, 0])


def test_a_fits_correlated_draws_are_never_sampled_apart():
    # Only the product of a and rate_scale is known, so halving a has one certain effect.
    a = np.random.default_rng(0).lognormal(0, 1.5, 4000)
    keys = {"parameters": {"b": 0.0}, "interventions": [{"name": "halve", "scale": {"a": 0.5}}]}
    totals = values(calibrate.sobol(toy.fit_of(toy.study(**keys), a=a, rate_scale=3 / a)), "ST")
    assert totals.to_dict() == pytest.approx({"halve": 1, "posterior": 0}, abs=0.01)


def test_indices_on_a_fit_are_of_the_change_and_not_of_the_level():
    # b swamps the level, but has no bearing on what a change in a does.
    b = np.random.default_rng(0).lognormal(5, 1, 4000)
    fit = toy.fit_of(
        toy.study(interventions=[{"name": "cut", "shift": {"a": -0.5}}]), a=2, b=b, rate_scale=1
    )
    assert values(calibrate.sobol(fit), "ST")["cut"] == pytest.approx(1, abs=0.01)


def test_morris_on_a_fit_uses_many_posterior_draws():
    scale = np.random.default_rng(0).lognormal(0, 0.5, 4000)
    fit = toy.fit_of(
        toy.study(interventions=[{"name": "cut", "shift": {"a": -1}}]), a=2, rate_scale=scale
    )
    table = calibrate.morris(fit, 1000)
    assert (values(table, "mu")["cut"], values(table, "sigma")["cut"]) == pytest.approx(
        (-scale.mean(), scale.std()), rel=0.1
    )


def test_shared_noise_gives_an_inert_input_no_index():
    table = calibrate.sobol("climate", 256, factors=["ERF", "loading_SPF3"], replicates=1)
    totals = values(table[table["output"] == "cost"], "ST")
    assert totals["loading_SPF3"] == 0
    assert min(totals["ERF"], totals["noise"]) > 0.01
