"""The sentences on trust follow the stored findings."""

from pathlib import Path

import pandas as pd

import calibrate
from calibrate.forecast.findings import Goodness
from calibrate.reporting import screens
from calibrate.validation.findings import Backtest, Comparison, Loo, PowerScaling

STORED = Path(__file__).parents[1] / "stored"


def test_a_released_folders_verdicts_are_put_into_words():
    assert (
        'The data say next to nothing about "Laxness of management before anything has happened", '
        'so it rests on its prior. Without these data, "Daily walk-rounds" and "New edge '
        'protection" would still rank first.'
    ) in screens.on_run(calibrate.load(STORED / "format_1"))


def test_each_check_has_its_sentence():
    scores = {"output": "recordables", "method": ["model", "constant", "trend"], "forecasts": 12}
    scores |= {"coverage_90": 0.75, "crps": [1.0, 2.0, 1.01], "mae": 1.0}
    verdicts = ["insensitive to the priors", "led by the priors"]
    results = calibrate.load(STORED / "format_1").adding(
        Backtest(pd.DataFrame(scores), ["2024-01-01", "2024-04-01"], 6, 1),
        Loo(pd.DataFrame({"output": ["recordables"], "unreliable": 2, "pit_p_value": 0.001})),
        Comparison(pd.DataFrame({"reading": ["one", "other"], "verdict": ["best", "behind"]})),
        PowerScaling(pd.DataFrame({"parameter": ["a", "memory"], "verdict": verdicts})),
    )
    said = screens.on_validation(results)
    assert said[0].endswith("1 of the refits failed their diagnostics.")
    assert said[1:] == [
        "On recordable cases, the 90% bands held 75% of 12 later values. The model's CRPS of 1 is "
        "better than a constant (2) and no better than a simple trend (1.01).",
        "Left out one at a time, the values of recordable cases do not fall in their bands as they "
        "should. 2 of them sway the fit too much for that estimate.",
        "Of the model's variants, one predicts the data best (other: behind).",
        'Somewhat weaker or stronger priors would move "Memory of coworkers\' violations".',
    ]
    assert b"Share in the 90% band" in screens.files_of(results)["report.html"]


def test_a_series_is_named_for_the_simplest_baseline_that_fits_as_well():
    rows = [("flat", 1.0, 1.0, 1.0), ("sloping", 1.0, 2.0, 1.05), ("curved", 1.0, 2.0, 1.06)]
    columns = ["output", "rmse_model", "rmse_constant", "rmse_trend"]
    found = Goodness(pd.DataFrame(rows, columns=columns))
    assert (found.like_a_constant, found.like_a_trend) == (["flat"], ["sloping"])
