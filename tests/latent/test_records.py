"""Made-up records with a step, a cluster, seasons and opposite trends, fitted and put in words."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import calibrate
from calibrate.api import forecasts
from calibrate.inference.problem import build_problem
from calibrate.inference.pymc_model.data import Cells
from calibrate.report import answer
from calibrate.store.results import Results
from calibrate.validation.backtest import until

CASES = Path(__file__).parent / "cases"


@cache
def results_of(name):
    fit = calibrate.fit("contagion", CASES / f"{name}.csv")
    assert fit.passed
    return Results(fit.study, fit).with_tables(**forecasts.forecast(fit))


def opening(name):
    return " ".join(answer.opening(results_of(name)))


def total(name, quantity):
    return results_of(name).tables["summary"].query("quantity == @quantity").iloc[-1]


def test_a_step_is_named_and_the_forecast_stays_at_the_new_level():
    assert total("step", "cases")["mean"] == pytest.approx(35, rel=0.15)
    assert "From January 2025, recordable cases took a sudden step of -7" in opening("step")
    assert "credited to a trend" not in opening("step")
    assert "seasons" not in opening("step")


def test_a_cluster_is_named_and_does_not_set_the_forecast():
    # The other 23 months had 8 cases.
    assert total("cluster", "cases")["mean"] == pytest.approx(12 * 8 / 23, rel=0.3)
    assert "In November 2025, the record stands apart, with 15 recordable" in opening("cluster")


def test_the_forecast_follows_the_seasons():
    bands = results_of("season").tables["bands"].query("output == 'recordables'")
    means = bands.set_index("time")["mean"]
    assert [means["2026-01-01"], means["2026-06-01"]] == pytest.approx([4, 23], rel=0.25)
    assert "to the high around June" in opening("season")


def test_the_league_shows_sites_as_they_stand_now_and_the_worsening_one_is_named():
    league = results_of("opposite_trends").tables["league"].set_index("site")
    assert league.loc["Down", "q95"] < league.loc["Up", "q05"]
    assert league.loc["Down", "p_worse"] < 0.05 < 0.95 < league.loc["Up", "p_worse"]
    assert "Up is getting worse" in opening("opposite_trends")
    rate = total("opposite_trends", "rate")
    assert rate["q05"] < 3.6 < rate["q95"]


def test_a_folder_records_its_events(cli):
    assert cli("fit", "contagion", "--data", CASES / "step.csv", "--out", "out").code == 0
    results, again = results_of("step"), calibrate.load("out")
    assert again.fit.problem.discrepancy.structures == results.fit.problem.discrepancy.structures
    pd.testing.assert_frame_equal(calibrate.predict(again), calibrate.predict(results))


def test_a_larger_site_starts_from_a_lower_rate():
    def centre(hours):
        log = pd.DataFrame({"date": [2023, 2024], "hours": hours, "recordables": 1})
        return build_problem(calibrate.Study("contagion", log)).levels["rate_scale"].mean

    assert centre(2e6) < 0.6 * centre(2e5) < 0.36 * centre(2e4)


def test_an_industry_that_has_outgrown_a_site_can_be_refitted_on_its_past():
    workers = np.geomspace(8_000, 200_000, 16).round()
    table = pd.DataFrame({"year": range(2001, 2017), "workers": workers, "recordables": 300})
    problem = build_problem(calibrate.Study("contagion", table))
    cells = Cells.of(problem)
    assert "recordables_noise" in problem.data_driven
    assert cells.data(until(problem, 8)).by_name().keys() == cells.data(problem).by_name().keys()
