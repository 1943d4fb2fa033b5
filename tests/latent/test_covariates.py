import numpy as np
import pandas as pd
import pytest

import calibrate
from calibrate import InputError

RNG = np.random.default_rng(0)
OVERTIME = RNG.uniform(5, 25, 38).round(1)
LOG = pd.DataFrame(
    {
        "date": pd.date_range("2022-01-01", periods=38, freq="MS"),
        "hours": 2e6,
        "overtime": np.append(OVERTIME[:36], [5, 25]),
        "recordables": np.append(RNG.poisson(15 * np.exp(0.05 * OVERTIME[:36])), [np.nan] * 2),
    }
)


def test_a_covariate_is_recovered_and_follows_its_plan():
    fit = calibrate.fit("contagion", LOG, inputs=["overtime"], discrepancy={"rivals": False})
    assert fit.passed and (fit.problem.table.columns["hours"] == 2e6).all()
    slope = fit.posterior.draws["recordables_with_overtime"] / OVERTIME[:36].std()
    assert abs(slope.mean() - 0.05) < 3 * slope.std() < 0.025
    calm, busy = calibrate.predict(fit).query("output == 'recordables'")["q50"].tail(2)
    assert busy / calm == pytest.approx(np.exp(20 * slope.mean()), rel=0.2)
    [note] = [each for each in fit.notices if each.code == "input_in_forecast"]
    assert note.values["planned_in"] == "all rows"


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.drop(columns="overtime"), 'no values under "overtime"'),
        (LOG.assign(overtime=3.0), "never changes"),
        (LOG.assign(overtime=LOG["overtime"].mask(LOG.index == 4)), "2022-05-01"),
    ],
)
def test_a_covariate_that_cannot_be_used_is_refused(log, message):
    with pytest.raises(InputError, match=message):
        calibrate.check("contagion", log, inputs=["overtime"])
