"""Many sites' inspections, most of which fail. The records are simulated."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import calibrate
from calibrate.forecast.league import league
from calibrate.inference import sampling as fitting
from calibrate.inference.events import with_events
from calibrate.inference.prior_draws import draw_prior
from calibrate.inference.problem import build_problem
from calibrate.model.equations import FitEquations

WEEKS = 40
SHARES = np.array([[0.9], [0.4], [0.8], [0.95]]) * np.ones(WEEKS)
SHARES[0, :12] = 0.2
RECORD = pd.DataFrame(
    {
        "site": np.repeat(list("ABCD"), WEEKS),
        "date": np.tile(pd.date_range("2024-01-01", periods=WEEKS, freq="7D"), 4),
        "inspections": 8,
        "inspections_failed": np.random.default_rng(0).binomial(8, SHARES).ravel(),
    }
)


def test_a_step_at_one_site_is_found_where_most_inspections_fail():
    problem = with_events(build_problem(calibrate.Study("supervision", RECORD)))
    found = problem.discrepancy.structures["inspections_failed"].shifts.found
    assert [(each.site, each.period) for each in found] == [(0, 12)]


def test_sites_far_apart_are_fitted_without_absurd_costs():
    fit = calibrate.fit("supervision", RECORD, discrepancy={"rivals": False})
    assert fit.passed
    assert np.quantile(fit.posterior.draws["supervision_cost"], 0.95) < 5
    bands = calibrate.predict(fit).query("output == 'inspections_failed' and kind == 'fit'")
    shares = bands.groupby("site")["mean"].agg(lambda means: means.tail(20).mean() / 8)
    assert shares.to_numpy() == pytest.approx(SHARES[:, -1], abs=0.09)
    unit = league(fit.forecast.predictive).unit
    assert unit == "failed inspections as a share of inspections"


def test_one_site_has_no_intercept():
    alone = RECORD.query("site == 'A'").drop(columns="site")
    assert not build_problem(calibrate.Study("supervision", alone)).discrepancy.components


def test_divergences_where_one_site_outruns_the_step_refine_it():
    spread = {"supervision_cost_spread": 0.2}
    problem = build_problem(calibrate.Study("supervision", RECORD, parameters=spread))
    game = problem.model.equations(problem.study.options)
    draws = draw_prior(problem, FitEquations(game, game), 1000, 0)
    draws |= {name: np.full(1000, 1.0) for name in ("gap_1", "gap_2")}
    draws["supervision_cost_by_site"][1:5, 2] = 25.0

    def halvings(diverged):
        statistics = {"diverging": np.isin(np.arange(1000), diverged)}
        posterior = SimpleNamespace(flat=draws, statistics=statistics)
        return fitting._refine_over(posterior, problem, game, 0)[1]

    assert halvings([]) == halvings([11, 12, 13, 14]) == 0
    assert halvings([1, 2, 3, 4]) > 0
