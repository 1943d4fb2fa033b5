import numpy as np
import pandas as pd
import pytest

import calibrate
from calibrate.forecast.backtest import HeldOut
from calibrate.forecast.fit import fit_and_score
from calibrate.forecast.scoring import baseline_weights, stacking_weights, verdict
from calibrate.inference.problem import build_problem
from calibrate.validation.suite import backtest

ORIGINS = np.repeat([10, 20, 30], 200)
MODEL = """
def fading(t, start=100.0, speed=0.05):
    return {"defects": start * 2.0 ** (-speed * t)}
"""
STUDY = """
model = "model.py:fading"
data = { file = "data.csv" }
observe = { defects = { dist = "Poisson" } }

[parameters]
start = { dist = "LogNormal", between = [50, 400] }
speed = { dist = "Uniform", lower = 0.08, upper = 0.12 }
"""


def held_out(centres, actual):
    """Normal forecasts of SD 1, the model's first."""
    centres = np.array([np.broadcast_to(each, len(actual)) for each in centres])[:, None]
    noise = np.random.default_rng(1).normal(size=(len(centres), 200, len(actual)))
    return HeldOut(centres + noise, actual, ORIGINS)


def test_the_weights_are_those_of_the_mixture_that_made_the_data():
    actual = np.random.default_rng(0).normal(np.tile([0] * 3 + [5] * 7, 60))
    np.testing.assert_allclose(
        stacking_weights(held_out([0, 5, -9], actual)), [0.3, 0.7, 0], atol=0.051
    )


def test_a_model_that_is_stacked_keeps_half_at_most():
    found = held_out([0, 0.5, 9], np.random.default_rng(0).normal(-0.2, size=len(ORIGINS)))
    assert stacking_weights(found).tolist() == [0.5, 0.5, 0]


def test_the_constant_keeps_half_of_the_baselines_weight_at_most():
    shares = {"constant": 0.7, "last_value": 0.1}
    assert baseline_weights(shares, "year") == {"constant": 0.4, "last_value": 0.4}
    undated = {"constant": 0.4, "last_value": 0.1, "recent_level": 0.3}
    assert baseline_weights(shares, None) == undated
    assert baseline_weights({"constant": 0.0, "recent_level": 1}, "week") == {"recent_level": 1}


@pytest.mark.parametrize(
    ("model", "baseline", "expected"),
    [
        (0, 1, "better"),
        (1, 0, "worse"),
        (0, 0, "level"),
        # Far ahead from two origins, and a little behind from the other.
        (0.5, np.where(ORIGINS == 10, 0, 5), "level"),
    ],
)
def test_verdicts(model, baseline, expected):
    actual = np.random.default_rng(0).normal(size=len(ORIGINS))
    assert verdict(held_out([model, baseline, 9], actual)) == expected


def study_of(folder, means, more=""):
    (folder / "model.py").write_text(MODEL)
    (folder / "study.toml").write_text(STUDY + more)
    counts = np.random.default_rng(0).poisson(means)
    pd.DataFrame({"t": range(len(counts)), "defects": counts}).to_csv(
        folder / "data.csv", index=False
    )
    return calibrate.Study.load(folder / "study.toml")


def last_band(fit):
    return calibrate.predict(fit).query("output == 'defects'").iloc[-1]


def test_wrong_equations_lose_the_forecast_and_the_folder_reopens_with_it(cli, tmp_path):
    study_of(tmp_path, np.full(24, 100))
    opening = cli("run", "study.toml", "--out", "results").out
    assert "worse than a constant" in " ".join(opening.split())
    results = calibrate.load(tmp_path / "results", trust_code=True)
    assert results.fit.baselines.verdict == "worse"
    band = last_band(results)
    assert 70 < band["q05"] < 100 < band["q95"] < 130
    again, stored = calibrate.predict(results), results.tables["bands"]
    figures = ["mean", "q05", "q50", "q95"]
    np.testing.assert_allclose(again[figures], stored[figures], rtol=1e-8)


def test_right_equations_keep_the_forecast(tmp_path):
    # With counts in the tens, the last value can lead from an origin by chance.
    fit = calibrate.fit(study_of(tmp_path, 3000 * 2 ** (-0.1 * np.arange(24))))
    assert (fit.baselines.verdict, fit.baselines.weights) == ("better", {})


def test_the_test_can_be_turned_off(tmp_path):
    fit = calibrate.fit(study_of(tmp_path, np.full(24, 100), "[discrepancy]\nrivals = false"))
    assert fit.baselines is None
    assert last_band(fit)["q95"] < 70


def test_a_short_record_is_not_scored(tmp_path):
    scores = calibrate.fit(study_of(tmp_path, np.full(7, 100))).baselines
    assert (scores.verdict, scores.unscored.code) == (None, "unscored_too_few")


def test_a_failed_fit_is_scored_only_when_asked(tmp_path):
    short = "[sampling]\nwarmup = 100\ndraws = 30\nattempts = 1"
    problem = build_problem(study_of(tmp_path, np.full(24, 100), short))
    unscored, scored = fit_and_score(problem), fit_and_score(problem, allow_failed=True)
    assert (unscored.passed, unscored.baselines) == (False, None)
    assert scored.baselines.verdict == "worse"


@pytest.mark.parametrize(("speed", "beats"), [(0.1, True), (0.0, False)])
def test_the_long_backtest_tells_right_equations_from_wrong(tmp_path, speed, beats):
    found = backtest(calibrate.fit(study_of(tmp_path, 300 * 2 ** (-speed * np.arange(24)))))
    assert found.table["method"].tolist() == ["model", "constant", "trend"]
    assert set(found.table["forecasts"]) == {len(found.origins) * found.horizon}
    assert found.beats("defects", "constant") == beats
    assert (found.table["coverage_90"].iloc[0] > 0.7) == beats


def test_a_record_too_short_for_a_backtest_says_so(tmp_path, told):
    assert backtest(calibrate.fit(study_of(tmp_path, np.full(4, 100)))) is None
    assert told[-1].code == "too_short_for_a_backtest"
