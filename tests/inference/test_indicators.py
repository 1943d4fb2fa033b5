import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import calibrate
from calibrate import InputError
from calibrate.forecast.backtest import until
from calibrate.inference.indicators import with_indicators
from calibrate.inference.problem import build_problem
from calibrate.latent.indicators import History, Lead

NAMES = ["Overtime %", "Cards", "Talks"]
SHAPE = (6, 30)


def simulated(seed=0, ratio=1.4, lag=2):
    """Overtime leads, cards grow with the hours alone, and talks follow the month's cases."""
    rng = np.random.default_rng(seed)
    hours = (3e5 * rng.lognormal(0, 0.4, SHAPE)).round()
    overtime, levels = rng.normal(size=SHAPE), rng.lognormal(0, 0.4, (SHAPE[0], 1))
    cases = rng.poisson(hours / 1e5 * levels * ratio ** np.roll(overtime, lag, axis=1))
    columns = {
        "Site": np.repeat(list("ABCDEF"), SHAPE[1]),
        "Month": np.tile(pd.date_range("2022-01-01", periods=SHAPE[1], freq="MS"), SHAPE[0]),
        "Hours": hours,
        "Recordables": cases,
        # The worst sites have the most, which tells nothing within a site.
        "Overtime %": (10 + 10 * levels + 2 * overtime).round(2),
        "Cards": rng.poisson(hours / 2000 * levels),
        "Talks": rng.poisson(2 + 3 * cases),
    }
    return pd.DataFrame({name: np.ravel(each) for name, each in columns.items()})


def problem_of(table, names=NAMES, **keys):
    return build_problem(calibrate.Study("contagion", table, indicators=names, **keys))


def verdicts(problem):
    tested = with_indicators(problem).discrepancy.structures["recordables"].indicators
    return {each.indicator: each for each in tested}


def history(problem):
    discrepancy = problem.discrepancy
    return History(problem.study, discrepancy.scopes["recordables"], discrepancy.changes())


def test_a_lead_a_follower_and_noise_are_told_apart():
    table = simulated()
    found = verdicts(problem_of(table))
    assert [each.verdict for each in found.values()] == ["predicts", "no evidence", "follows"]
    assert [each.per for each in found.values()] == ["", "hours", "hours"]
    # The conditional likelihood of a Poisson regression with a level for each site.
    sites = table.groupby("Site")["Overtime %"]
    within = table["Overtime %"] - sites.transform("mean")
    known = table.assign(x=(within / within.std()).groupby(table["Site"]).shift(2)).dropna()

    def loss(slope):
        means = known["Hours"] * np.exp(slope * known["x"])
        return -known["Recordables"] @ np.log(means / means.groupby(known["Site"]).transform("sum"))

    lead = found["Overtime %"]
    assert lead.lag == 2 and lead.low < np.exp(optimize.minimize_scalar(loss).x) < lead.high


def test_with_no_lead_the_model_is_that_without_indicators():
    table = simulated(ratio=1.0)
    tested, plain = with_indicators(problem_of(table)), problem_of(table, [])
    assert "predicts" not in [each.verdict for each in verdicts(tested).values()]
    assert tested.parameters.keys() == plain.parameters.keys()


@pytest.mark.parametrize("name", NAMES)
def test_no_later_value_bears_on_a_score(name):
    table = simulated()
    altered = table.assign(**{name: table[name].mask(table["Month"] >= "2023-06", 77)})
    before, after = (history(problem_of(each)).scores(name) for each in (table, altered))
    np.testing.assert_array_equal(before[:, :17], after[:, :17])
    assert not np.allclose(before[:, 17:], after[:, 17:])


def test_a_backtest_sees_nothing_of_an_indicator_that_was_chosen_with_hindsight():
    problem = with_indicators(problem_of(simulated()))
    [now], [then] = (
        [each for each in one.discrepancy.components if isinstance(each, Lead)]
        for one in (problem, until(problem, 20))
    )
    assert now.regressor(30).any() and not then.regressor(30).any()


def test_what_a_programme_does_to_an_indicator_is_left_to_the_programme():
    table = simulated()
    table["Overtime %"] -= 8 * (table["Month"] >= "2023-04")
    changes = [{"name": "Less overtime", "from": pd.Timestamp("2023-04-01").date()}]
    dated, undated = (problem_of(table, changes=each) for each in (changes, []))
    assert abs(history(dated).scores("Overtime %")[:, 15:].mean()) < 0.3
    assert history(undated).scores("Overtime %")[:, 15:].mean() < -1


@pytest.mark.parametrize("names", [["Cards"], ["near_misses"]])
def test_too_little_data_is_no_evidence(names):
    table = simulated().assign(**{"Near misses": 3}).head(2)
    [found] = verdicts(problem_of(table, names)).values()
    assert found.verdict == "no evidence" and found.low < 0.75 < 1.3 < found.high


def test_a_log_takes_its_indicators_from_its_hours_and_its_own_events(tmp_path):
    weeks = pd.date_range("2025-01-06", "2025-03-31", freq="7D")
    hours = {"Week starting": weeks, "Hours": 9000, "Overtime": "12.5%", "Cards": ["-", *[3] * 12]}
    events = {"Date": weeks[[0, 5, 6, 12]], "Type": ["Near miss", "Lost time"] * 2}
    with pd.ExcelWriter(tmp_path / "firm.xlsx") as workbook:
        pd.DataFrame(events).to_excel(workbook, sheet_name="Log", index=False)
        pd.DataFrame(hours).to_excel(workbook, sheet_name="Hours", index=False)
    data = {"file": tmp_path / "firm.xlsx", "period": "month"}
    table = calibrate.check("contagion", data, indicators=["Overtime", "cards", "Near misses"])
    assert table["cards"].tolist() == [9, 12, 15]
    assert table["Overtime"].nunique() == 1
    assert table["Near misses"].tolist() == table["near_misses"].tolist() == [1, 1, 0]
    assert "columns_ignored" not in [each.code for each in table.attrs["notices"]]


def test_an_indicator_may_have_a_name_of_its_own():
    table = simulated()
    data = {"file": table, "columns": {"overtime": "Overtime %"}}
    read = calibrate.check("contagion", data, indicators=["overtime"])
    assert read["overtime"].tolist() == table["Overtime %"].tolist()


@pytest.mark.parametrize(
    ("names", "more", "message"),
    [
        (["Overtme %"], {}, 'did you mean "Overtime %"'),
        (["Cards YTD"], {"Cards YTD": 5}, "a total over earlier periods"),
        (["Cards"], {"Cards": ["lots", *[1] * 179]}, r"row 0.*lots"),
        (["recordables"], {}, "is forecast"),
    ],
)
def test_an_indicator_that_cannot_be_tested_is_refused(names, more, message):
    with pytest.raises(InputError, match=message):
        problem_of(simulated().assign(**more), names)
