"""A component that the engine has never seen goes through the fit, the forecast and Shapley."""

from dataclasses import replace

import numpy as np
import pytest
import toy
from toy import fit_problem

import calibrate
from calibrate.inference.problem import build_problem
from calibrate.latent.component import Component, Scope
from calibrate.model import Parameter, Prior

NOISE, SIZE, MONTHS = 0.1, 0.2, 12
LOGS = np.log(3) + np.random.default_rng(0).normal(0, 0.25, MONTHS)


class Shocks(Component):
    """An independent normal shock in each period."""

    name, words = "index_shocks", "shocks"
    lasting = False

    def parameters(self):
        prior = Prior("Normal", {"mu": SIZE, "sigma": 1e-4})
        return [Parameter("index_shock_size", prior=prior, role="observation")]

    def innovations(self, periods):
        return {"index_shock_scores": periods}

    def design(self, periods):
        return {"identity": np.eye(periods)}

    def effect(self, values, design):
        scores = values["index_shock_scores"][..., : len(design["identity"])]
        return values["index_shock_size"][..., None] * (scores @ design["identity"])


@pytest.fixture(scope="module")
def fit():
    fixed = {"a": 2.0, "b": 1.0, "noise": NOISE, "rate_scale": 1.0}
    problem = build_problem(toy.study({"index": np.exp(LOGS)}, parameters=fixed))
    shocks = Shocks(Scope(problem.series[0], problem.timeline, 1, 1.0, 0.0, MONTHS - 1))
    return fit_problem(
        replace(
            problem,
            discrepancy=replace(problem.discrepancy, components=(shocks,)),
            parameters={**problem.parameters, **{each.name: each for each in shocks.parameters()}},
        )
    )


def test_its_posterior_is_the_closed_form(fit):
    shrinkage = SIZE**2 / (SIZE**2 + NOISE**2)
    shocks = SIZE * fit.posterior.draws["index_shock_scores"].reshape(-1, MONTHS)
    exact = shrinkage * (LOGS - np.log(3) + NOISE**2 / 2)
    assert shocks.mean(axis=0) == pytest.approx(exact, abs=0.01)
    assert shocks.std(axis=0) == pytest.approx(NOISE * np.sqrt(shrinkage), rel=0.08)


def test_the_future_and_the_prior_draw_its_innovations_afresh(fit):
    future = fit.forecast.joint.outputs(["rate"])["rate"][:, 0, MONTHS:]
    prior = fit.forecast.prior.outputs(["rate"])["rate"][:, 0]
    for rates in (future, prior):
        assert np.log(rates).std(axis=0) == pytest.approx(SIZE, rel=0.1)


def test_its_unknowns_are_one_shapley_player(fit):
    table = calibrate.shapley(fit, 1024)
    assert table["factor"].tolist() == ["index_shocks"]
    assert table["value"].iloc[0] == pytest.approx(1)
