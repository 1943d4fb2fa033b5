"""Each source's share of what was learned, against conjugate normal models."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy
from scipy import special

import calibrate
from calibrate.forecast.fit import with_all_sources
from calibrate.inference.diagnostics import with_sources
from calibrate.inference.prior_draws import normal_scores
from calibrate.inference.problem import build_problem
from calibrate.inference.sources import SHARES
from calibrate.model.observation import Evidence
from calibrate.reporting import screens
from calibrate.store.results import Results

CASES = Path(__file__).parents[1] / "stored" / "format_1_cases"


def on_a(precision, score=0.0, **keys):
    """Its prior is log-normal, so a figure on the log scale is linear in its score."""
    return Evidence("a_figure", "a", np.exp(0.7 + 0.2 * score), 0.2 / precision**0.5, "log", **keys)


def taught(evidence, precision, mean=(0, 0), output=None):
    """The table for exact draws of the scores of `a` and `b`, with this precision matrix."""
    problem, rng = replace(build_problem(toy.study()), evidence=evidence), np.random.default_rng(0)
    scores = dict(zip(problem.priors, rng.normal(size=(4, 40_000)), strict=True))
    scores["a"], scores["b"] = rng.multivariate_normal(mean, np.linalg.inv(precision), 40_000).T
    draws = {name: problem.priors[name].quantile(special.ndtr(z)) for name, z in scores.items()}

    def outputs(given):
        return {"rate": output(*(normal_scores(problem.priors[n], given[n]) for n in "ab"))}

    table = pd.DataFrame({"parameter": list(scores), "ess_bulk": 4e4, "ess_tail": 4e4})
    return with_sources(table, problem, draws, output and outputs).set_index("parameter")


@pytest.mark.parametrize(
    ("precisions", "verdict"),
    [
        ((6, 3, 1), "learned from the data"),
        ((1, 6, 3), "learned from the survey"),
        ((0, 1, 200), "learned from outside figures"),
        ((0.2, 0.2, 0.6), "learned from outside figures"),
    ],
)
def test_the_shares_of_a_normal_mean_are_those_of_its_precision(precisions, verdict):
    _, survey, outside = precisions
    figures = on_a(survey, 1, from_survey=True), on_a(outside, -1)
    total = 1 + sum(precisions)
    table = taught(figures, np.diag([total, 1]), ((survey - outside) / total, 0))
    shares = table.loc["a", list(SHARES)].tolist()
    assert shares == pytest.approx(np.divide(precisions, total - 1), abs=0.03)
    assert sum(shares) == pytest.approx(1) and table.loc["a", "verdict"] == verdict
    assert table.loc["b", list(SHARES)].isna().all()


def test_a_figure_about_an_output_teaches_with_the_other_parameter_marginalised():
    series, outside = np.diag([3.0, 0.5]), 4 * np.outer([1, 2], [1, 2])
    precision = np.eye(2) + series + outside
    table = taught((Evidence("figure", "rate", 0, 0.5),), precision, output=lambda a, b: a + 2 * b)
    before, after = (1 / np.diag(np.linalg.inv(each)) for each in (precision - series, precision))
    expected = (before - 1) / (after - 1)
    assert table.loc[["a", "b"], "share_outside"].tolist() == pytest.approx(expected, abs=0.04)


def test_a_mean_that_is_only_moved_is_credited_to_what_moved_it():
    table = taught((on_a(0.2, 9),), np.diag([1.2, 1]), (1.5, 0))
    assert table.loc["a", list(SHARES)].tolist() == [0, 0, 1]


@pytest.mark.parametrize("output", [None, lambda a, b: 1000 * (a + b)])
def test_shares_are_undefined_where_the_priors_draws_miss_a_figure(output):
    table = taught((Evidence("figure", "rate", 0, 0.5),), np.diag([9, 9]), output=output)
    assert table[list(SHARES)].isna().all(axis=None)
    assert table.loc["a", "verdict"] == "learned from a source that cannot be told"


@pytest.mark.parametrize("method", ["direct", "emulator"])
def test_a_users_model_without_gradients_has_its_exact_shares(method):
    def line(t, level=0.0, unseen=0.0):
        return {"y": np.full(len(t), float(level)), "twice": np.full(len(t), 2 * float(unseen))}

    normal = {"dist": "Normal", "mu": 0, "sigma": 1}
    fit = calibrate.fit(
        line,
        pd.DataFrame({"time": range(6), "y": [0.1, 0.9, -0.4, 0.5, 1.2, 0.3]}),
        parameters={"level": normal, "unseen": normal, "y_sigma": 1},
        observe={"y": {"dist": "Normal"}},
        evidence=[{"about": about, "value": 0.5, "sd": 0.5} for about in ("level", "twice")],
        sampling={"method": method},
        discrepancy={"rivals": False},
    )
    assert fit.posterior.fit_equations.direct == (method == "direct")
    shares = fit.parameters.set_index("parameter")["share_series"]
    assert shares[["level", "unseen"]].tolist() == pytest.approx([6 / (6 + 4), 0], abs=0.06)
    words = " ".join(screens.on_run(Results(fit.study, fit)))
    assert 'one was learned mostly from the series ("level"); one from outside figures' in words


def test_a_figure_about_the_mean_of_pooled_sites_teaches_their_shared_value():
    parameters = {"a": 2, "b": 1, "noise": 0, "rate_scale_spread": 0.01}
    figure = {"about": "rate", "value": 3, "sd": 0.3}
    study = toy.study(sites=("A", "B"), parameters=parameters, evidence=[figure])
    # The figure knows the level to a tenth, and the posterior has twice that precision.
    level = np.random.default_rng(0).lognormal(0, 0.1 / 2**0.5, 4000)
    posterior = toy.fit_of(study, rate_scale=level).posterior
    posterior.parameters[["ess_bulk", "ess_tail"]] = 4000.0
    table = with_all_sources(posterior).parameters.set_index("parameter")
    assert table.loc["rate_scale", list(SHARES)].tolist() == pytest.approx([0.5, 0, 0.5], abs=0.08)
    assert table.loc["rate_scale[A]", list(SHARES)].isna().all()


def test_a_stored_fit_credits_the_series_with_no_more_than_they_taught():
    table = calibrate.load(CASES / "climate" / "results").fit.parameters.set_index("parameter")
    assert table.loc["loading_ERF1", "verdict"] == "learned from outside figures"
    assert table.loc["spf4_noise", "verdict"] == "learned from the data"
    assert "learned from the survey" in set(table["verdict"])
