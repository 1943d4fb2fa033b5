import numpy as np
import pandas as pd
import pytest

import calibrate
from calibrate.forecast.scoring import HeldOut
from calibrate.report.rivals import on_rivals

ORIGINS = np.repeat([10, 20, 30], 200)
MODEL = """
def fading(t, start=100.0, speed=0.05):
    return {"defects": start * 2.0 ** (-speed * t)}
"""
STUDY = """
model = "model.py:fading"
data = { file = "data.csv" }
sampling = { warmup = 200, draws = 300, attempts = 1 }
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
    np.testing.assert_allclose(held_out([0, 5, -9], actual).weights(), [0.3, 0.7, 0], atol=0.051)


def test_a_model_that_leans_keeps_half_at_most():
    found = held_out([0, 0.5, 9], np.random.default_rng(0).normal(-0.2, size=len(ORIGINS)))
    assert found.weights().tolist() == [0.5, 0.5, 0]


def test_the_first_rival_can_be_held_to_the_seconds_weight():
    found = held_out([9, 0, 0.5], np.random.default_rng(0).normal(-0.2, size=len(ORIGINS)))
    assert found.weights().tolist() == [0, 1, 0]
    assert found.weights(rising=True).tolist() == [0, 0.5, 0.5]


@pytest.mark.parametrize(
    ("model", "rival", "verdict"),
    [
        (0, 1, "better"),
        (1, 0, "worse"),
        (0, 0, "level"),
        # Far ahead from two origins, and a little behind from the other.
        (0.5, np.where(ORIGINS == 10, 0, 5), "level"),
    ],
)
def test_verdicts(model, rival, verdict):
    actual = np.random.default_rng(0).normal(size=len(ORIGINS))
    assert held_out([model, rival, 9], actual).verdict() == verdict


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
    assert "the model forecast defects worse than a constant did" in " ".join(opening.split())
    results = calibrate.load(tmp_path / "results", trust_code=True)
    assert results.fit.baselines.verdict == "worse"
    band = last_band(results)
    assert 70 < band["q05"] < 100 < band["q95"] < 130
    again, stored = calibrate.predict(results), results.tables["bands"]
    figures = ["mean", "q05", "q50", "q95"]
    np.testing.assert_allclose(again[figures], stored[figures], rtol=1e-8)
    assert "rivals = false" in (tmp_path / "results" / "report.html").read_text()


def test_right_equations_keep_the_forecast(tmp_path):
    fit = calibrate.fit(study_of(tmp_path, 300 * 2 ** (-0.1 * np.arange(24))))
    assert (fit.baselines.verdict, fit.baselines.weights, on_rivals(fit)) == ("better", {}, [])


def test_the_test_can_be_turned_off(tmp_path):
    fit = calibrate.fit(study_of(tmp_path, np.full(24, 100), "[discrepancy]\nrivals = false"))
    assert fit.baselines is None
    assert last_band(fit)["q95"] < 70


def test_a_short_record_is_not_scored(tmp_path):
    rivals = calibrate.fit(study_of(tmp_path, np.full(7, 100))).rivals
    assert (rivals.verdict, rivals.unscored) == (None, "the data are too few to hold some back")
