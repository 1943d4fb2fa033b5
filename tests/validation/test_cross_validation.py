"""LOO-PIT and model comparison, against answers worked out by hand."""

import arviz_base
import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibrate.inference.diagnostics import PriorSensitivity
from calibrate.validation.cross_validation import compare, loo_pit
from calibrate.validation.findings import Backtest, Loo, PowerScaling


def test_the_pit_is_the_weight_of_the_draws_below():
    draws = np.array([[1.0, 1.0], [2.0, 2.0], [3.0, 3.0]])
    weights = np.log([[5, 1], [3, 1], [2, 2]])
    pit = loo_pit(draws, np.array([2.5, 1.5]), weights, np.random.default_rng(0))
    assert pit == pytest.approx([0.8, 0.25])


@pytest.mark.parametrize(("mean", "uniform"), [(0.5, True), (0.8, False)])
def test_the_pit_of_counts_is_uniform_only_under_the_right_model(mean, uniform):
    rng = np.random.default_rng(1)
    draws = rng.poisson(mean, (500, 1000)).astype(float)
    pit = loo_pit(draws, rng.poisson(0.5, 1000).astype(float), np.zeros_like(draws), rng)
    assert (stats.kstest(pit, "uniform").pvalue > 0.01) == uniform


def test_models_are_compared_by_their_pointwise_differences():
    rng = np.random.default_rng(2)
    values, mean = rng.normal(size=80), rng.normal(0, 0.1, (4, 500, 1))
    loos = {}
    for name, bias in {"far": 2.0, "right": 0.0, "near": 0.2}.items():
        terms = stats.norm.logpdf(values - values.mean(), mean + bias)
        tree = arviz_base.from_dict({"posterior": {"mean": mean}, "log_likelihood": {"y": terms}})
        loos[name] = arviz_stats.loo(tree, pointwise=True)
    table = compare(loos)
    assert list(table["reading"]) == ["right", "near", "far"]
    assert list(table["verdict"]) == ["best", "as good", "worse"]
    gaps = (loos["right"].elpd_i - loos["far"].elpd_i).to_numpy()
    assert list(table.loc[2, ["elpd", "behind_best", "se_behind_best"]]) == pytest.approx(
        [loos["far"].elpd, gaps.sum(), np.sqrt(80 * gaps.var())], rel=1e-9
    )


def test_the_checks_own_their_thresholds():
    scores = {"output": "y", "method": ["model", "constant", "trend"], "crps": [94, 100, 98]}
    backtest = Backtest(pd.DataFrame(scores), ["8"], 2, 0)
    assert (backtest.beats("y", "constant"), backtest.beats("y", "trend")) == (True, False)
    loo = Loo(pd.DataFrame({"output": ["y", "z"], "pit_p_value": [0.011, 0.009]}))
    assert loo.miscalibrated == ["z"]
    verdicts = [each.value for each in (PriorSensitivity.INSENSITIVE, PriorSensitivity.CONFLICT)]
    scaling = PowerScaling(pd.DataFrame({"parameter": ["a", "b"], "verdict": verdicts}))
    assert scaling.sensitive == ["b"]
