"""The sampler against posteriors that linear algebra gives."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import toy
from scipy import stats
from toy import fit_problem

from benchmarks import sbc
from calibrate.forecast.backtest import until
from calibrate.inference import diagnostics
from calibrate.inference.fitter import Fitter, _lengthening
from calibrate.inference.problem import build_problem
from calibrate.inference.pymc_model.data import Cells
from calibrate.inference.quiet_pymc import pm
from calibrate.model import families
from calibrate.model.equations import FitEquations
from calibrate.model.observation import Series
from calibrate.settings.study import Sampling

USED = FitEquations(toy.Toy(), toy.Toy())
NOISE, WANDER, YEARS = 0.02, 0.05, 16
LOGS = np.log(3) - 0.04 * np.arange(YEARS) + np.random.default_rng(1).normal(0, 0.04, YEARS)


def trend_problem(logs):
    fixed = {"a": 2.0, "b": 1.0, "noise": NOISE, "index_trend_wander": WANDER}
    alone = {"trend": True, "shifts": False, "clusters": False, "reference": 2030}
    keys = {"parameters": fixed, "discrepancy": alone}
    return build_problem(toy.study({"index": np.exp(logs)}, period="year", **keys), YEARS)


def exact(problem, rows):
    """The normal posterior of log(rate_scale), the slope and the steps."""
    design = problem.discrepancy.designs(YEARS, [0])["index_trend"]
    x = np.vstack([np.ones(YEARS), design["slope"], WANDER * design["basis"]]).T[rows]
    prior = np.array(
        [0.8, problem.priors["index_trend"].arguments["sigma"], *np.ones(x.shape[1] - 2)]
    )
    covariance = np.linalg.inv(x.T @ x / NOISE**2 + np.diag(prior**-2.0))
    mean = covariance @ x.T @ (LOGS[rows] - np.log(3) + NOISE**2 / 2) / NOISE**2
    return mean, np.sqrt(np.diag(covariance))


def agrees(posterior, mean, sd):
    flat = posterior.flat
    draws = np.column_stack(
        [np.log(flat["rate_scale"]), flat["index_trend"], flat["index_trend_steps"]]
    )
    return (
        np.abs((draws.mean(0) - mean) / sd).max() < 0.12
        and np.abs(draws.std(0) / sd - 1).max() < 0.09
    )


@pytest.fixture(scope="module")
def fitter():
    return Fitter(trend_problem(LOGS), USED)


def test_posterior_matches_the_closed_form_and_not_a_wrong_one(fitter):
    problem = trend_problem(LOGS)
    posterior = fitter.fit(problem, 0, Sampling())
    assert posterior.diagnostics.passed
    assert agrees(posterior, *exact(problem, slice(None)))
    assert not agrees(posterior, *exact(problem, slice(12)))


def test_a_refit_leaves_out_the_cells_that_it_lacks(fitter):
    problem = trend_problem(np.where(np.arange(YEARS) < 12, LOGS, np.nan))
    assert agrees(fitter.fit(problem, 0, Sampling()), *exact(problem, slice(12)))


def test_padding_leaves_the_posterior_and_its_sizes_as_they_are():
    class Extensible(toy.Toy):
        extensible = True

    problem = trend_problem(np.where(np.arange(YEARS) == 3, np.nan, LOGS))
    padded = Fitter(problem, FitEquations(Extensible(), Extensible()))
    assert len(padded.compiled(problem).cells.times) > YEARS
    posterior = padded.fit(problem, 0, Sampling())
    assert agrees(posterior, *exact(problem, np.arange(YEARS) != 3))
    assert posterior.log_likelihood["index"].shape == (4, 1000, YEARS - 1)


def test_chains_that_nearly_pass_are_run_on_and_thinned(fitter, monkeypatch):
    problem, found = trend_problem(LOGS), iter([5])
    monkeypatch.setattr("calibrate.inference.fitter._lengthening", lambda _: next(found))
    monkeypatch.setattr(diagnostics, "LEAST_ESS", 1e6)
    attempts = fitter.attempts(problem, 0, Sampling(draws=999))
    short, long = next(attempts), next(attempts)
    assert long.points.shape == short.points.shape
    assert np.array_equal(long.points[:, :200], short.points[:, ::5])
    assert agrees(long, *exact(problem, slice(None)))


@pytest.mark.parametrize(
    ("r_hat", "ess", "divergent", "factor"),
    [(1.011, 900, 0, 2), (1.004, 200, 0, 5), (1.3, 900, 0, None), (1.004, 200, 5e-4, None)],
)
def test_only_chains_that_are_merely_short_are_lengthened(r_hat, ess, divergent, factor):
    assert _lengthening(diagnostics.Diagnostics(r_hat, ess, ess, divergent, "x")) == factor


def test_a_seed_fixes_the_draws_whatever_the_cores(fitter, monkeypatch):
    problem, short = trend_problem(LOGS), Sampling(draws=50, warmup=50, attempts=1)
    first, other = (fitter.fit(problem, seed, short).draws["index_trend"] for seed in (0, 1))
    monkeypatch.setattr("calibrate._core.workers.core_count", lambda: 1)
    assert np.array_equal(first, fitter.fit(problem, 0, short).draws["index_trend"])
    assert not np.array_equal(first, other)


def test_a_failed_attempt_is_followed_by_harder_ones(fitter, told):
    attempts = list(fitter.attempts(trend_problem(LOGS), 0, Sampling(draws=25, warmup=100)))
    assert [each.statistics["lp"].shape[1] for each in attempts] == [25, 25, 50]
    assert "low_ess" in [each.code for each in attempts[-1].diagnostics.failures]
    assert [each.code for each in told if each.code != "progress"] == ["sampling_again"] * 2


def test_a_fitter_that_is_sent_to_a_worker_gives_the_same_draws(fitter, monkeypatch):
    problem, short = trend_problem(LOGS), Sampling(draws=50, warmup=50, attempts=1)
    monkeypatch.setattr(fitter, "starts", fitter.fit(problem, 0, short).points[:, -1])
    sent = pickle.loads(pickle.dumps(fitter))
    assert np.array_equal(sent.fit(problem, 1, short).points, fitter.fit(problem, 1, short).points)


def test_calibration_passes_on_the_right_likelihood_and_fails_on_a_wrong_one():
    problem = build_problem(
        toy.study(parameters={"a": 2.0, "b": 1.0}, discrepancy={"trend": False})
    )
    doubled = replace(problem, series=(replace(problem.series[0], factor=1e-5),))
    short = Sampling(draws=100, warmup=100, attempts=1)
    assert sbc.calibration(problem, USED, 40, 0, short).passed
    assert not sbc.calibration(problem, USED, 40, 0, short, doubled).passed


def test_a_dated_change_is_recovered_beside_a_trend():
    rates = np.where(np.arange(36) < 18, 400, 200)
    columns = {"cases": np.random.default_rng(2).poisson(rates), "hours": 2e7}
    change = {"name": "New programme", "from": "2025-07-01"}
    fit = fit_problem(
        build_problem(toy.study(columns, changes=[change], discrepancy={"trend": True}))
    )
    row = fit.parameters.set_index("parameter").loc["cases_change_1"]
    assert fit.passed
    assert row["q05"] < np.log(0.5) < row["q95"] < -0.4
    written = fit.parameters.set_index("parameter")["verdict"].to_dict()
    assert {name: str(each) for name, each in fit.posterior.verdicts.items()} == written


def test_a_backtest_sees_nothing_after_its_origin():
    first = toy.study(discrepancy={"trend": True})
    cases = first.table.columns["cases"].copy()
    cases[:, 15:] += 100
    second = toy.study({"cases": cases, "hours": 2e5}, discrepancy={"trend": True})
    cells = Cells.of(build_problem(first))
    (one, _), (other, weights) = (
        cells.for_density(until(build_problem(s), 15)) for s in (first, second)
    )
    assert one.keys() == other.keys() > {"cases_data"}
    assert all(np.array_equal(one[name], other[name]) for name in one)
    assert weights["cases"].tolist() == [1] * 15 + [0] * 9


@pytest.mark.parametrize("fault", ["apart", "stuck", "one stuck", "divergent"])
def test_diagnostics_fail_on_bad_chains(fault):
    draws, diverging = np.random.default_rng(0).normal(size=(4, 1000)), np.zeros((4, 1000))
    assert diagnostics.diagnose({"x": diagnostics.r_hat_and_ess(draws)}, diverging).passed
    if fault == "divergent":
        diverging[0, :5] = 1
    elif fault == "one stuck":
        draws[0] = 0
    else:
        draws = draws + np.array([[1], [0], [0], [0]]) if fault == "apart" else np.ones_like(draws)
    assert not diagnostics.diagnose({"x": diagnostics.r_hat_and_ess(draws)}, diverging).passed


def test_verdicts_tell_learned_from_joint_from_prior():
    problem, rng = build_problem(toy.study()), np.random.default_rng(0)
    scores = dict(zip(problem.priors, rng.normal(size=(4, 4, 1000)), strict=True))
    scores["rate_scale"], scores["noise"] = (
        -scores["a"] + 0.1 * scores["rate_scale"],
        0.2 * scores["noise"],
    )
    draws = {
        name: problem.priors[name].quantile(stats.norm.cdf(each)) for name, each in scores.items()
    }
    figures = {name: diagnostics.r_hat_and_ess(each) for name, each in draws.items()}
    table = diagnostics.parameter_table(problem, draws, figures).set_index("parameter")
    assert table["verdict"].to_dict() == {
        "a": "known only jointly with rate_scale",
        "b": "rests on its prior",
        "rate_scale": "known only jointly with a",
        "noise": "learned from the data",
    }
    assert table.loc["noise", "contraction"] == pytest.approx(0.96, abs=0.005)


@pytest.mark.parametrize(
    ("family", "mean", "variance"),
    [
        ("Normal", 6, 0.3**2),
        ("Gamma", 6, 1.8**2),
        ("LogNormal", 6, 36 * np.expm1(0.09)),
        ("Poisson", 6, 6),
        ("NegativeBinomial", 6, 6 + 1.8**2),
        ("Binomial", 6, 4.2),
        ("BetaBinomial", 6, 4.2 * (1 + 19 * 0.09)),
    ],
)
def test_each_family_draws_what_pymc_scores(family, mean, variance):
    series = Series("y", "y", family, noise="noise")
    given = families.arguments(series, np.full(100_000, 0.3), 20.0, {"noise": 0.3}, np)
    draws = families.draw(series, given, 20, np.random.default_rng(0))
    assert (draws.mean(), draws.var()) == pytest.approx((mean, variance), rel=0.025)
    scalars = {name: float(np.ravel(each)[0]) for name, each in given.items()}
    trials = {"n": 20} if family in families.OUT_OF_TRIALS else {}
    theirs = pm.draw(
        getattr(pm, family).dist(**scalars, **trials, size=20_000),
        random_seed=0,
        mode="FAST_COMPILE",
    )
    assert stats.ks_2samp(draws, theirs).pvalue > 0.001
