"""One simulated firm's review, with its indicators, its trades, a pilot and a new project."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrate
from calibrate import InputError
from calibrate.forecast.findings import Indicators
from calibrate.monitoring.next_quarter import at_top

TRADES = {"A": "Roofers", "B": "238210", "C": "Framing", "D": "Painting contractor", "E": "Coal"}
HOURS = np.array([6e5, 5e5, 4e5, 3e5, 2e5])[:, None]


def firm():
    """Simulated. Overtime leads by a month, and is very high at E in the last one."""
    rng, months = np.random.default_rng(0), pd.date_range("2023-01-01", periods=30, freq="MS")
    overtime = rng.normal(size=(5, 30))
    overtime[4, -1] = 2.5
    cases = rng.poisson(HOURS / 2e5 * 2.5 * 1.4 ** np.roll(overtime, 1, axis=1))
    columns = {
        "Site": np.repeat(list(TRADES), 30),
        "Trade": np.repeat(list(TRADES.values()), 30),
        "Month": np.tile(months, 5),
        "Hours": np.tile(HOURS, 30),
        "Recordables": cases,
        "=Overtime <b>%": (12 + 3 * overtime).round(1),
        "Talks": rng.poisson(2 + 3 * cases),
    }
    return pd.DataFrame({name: np.ravel(each) for name, each in columns.items()})


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    keys = {"indicators": ["=Overtime <b>%", "Talks"], "trades": {"D": "plumber"}}
    offers = [{"use": "foreman_coaching"}, {"use": "slip_prevention"}]
    out = tmp_path_factory.mktemp("firm") / "out"
    return calibrate.review("contagion", firm(), out=out, interventions=offers, **keys)


@pytest.fixture
def folder(reviewed, tmp_path):
    return shutil.copytree(reviewed.folder, tmp_path / "out")


def test_only_the_indicator_that_predicts_enters_the_forecast(reviewed):
    table = reviewed.tables["indicators"]
    assert list(table) == ["indicator", "lag", "ratio", "low", "high", "verdict"]
    assert table["verdict"].tolist() == ["predicts", "follows"]
    draws = reviewed.fit.posterior.draws
    assert [name for name in draws if "indicator" in name] == ["recordables_indicator_1"]
    assert table["low"][0] < np.exp(draws["recordables_indicator_1"].mean()) < table["high"][0]
    assert table["low"][0] < 1.4 < table["high"][0]
    ahead = reviewed.tables["bands"].query("site == 'E' and kind == 'forecast'")
    first, *later = ahead.query("output == 'recordables'")["mean"]
    assert first > 1.5 * np.mean(later)
    page = (reviewed.folder / "review.html").read_text()
    assert "=Overtime &lt;b&gt;%" in page and "It does not show a cause" in page


def test_the_folder_gives_the_same_forecast_again(reviewed):
    again = calibrate.load(reviewed.folder)
    assert again[Indicators].predicting[0].indicator == "=Overtime <b>%"
    pd.testing.assert_frame_equal(calibrate.summarize(again), calibrate.summarize(reviewed))


def test_each_site_stands_beside_its_own_trade(reviewed):
    peers = reviewed.tables["peers"].set_index("site")
    assert peers["trade"].tolist() == ["23816", "23821", "23813", "23822", "23"]
    # BLS: construction was at 2.3 in 2023 and 2.2 in 2024, when electricians were at 1.8.
    assert peers.loc["B", "expected"] == pytest.approx(2.5 * (12 * 2.3 + 18 * 2.2) * 1.8 / 2.2)
    observed, expected = peers.loc["B", ["observed", "expected"]]
    ends = stats.chi2.ppf([0.05, 0.95], [2 * observed, 2 * observed + 2]) / 2 / expected
    assert peers.loc["B", ["low", "high"]].tolist() == pytest.approx(ends)
    [unknown] = [each for each in reviewed.fit.notices if each.code == "unknown_trades"]
    assert unknown.values["sites"] == ["E"]


def test_next_quarters_list_is_the_forecasts(reviewed):
    listed, bands = reviewed.tables["next_quarter"].set_index("site"), reviewed.tables["bands"]
    quarter = bands.query("output == 'recordables' and '2025-07' < time < '2025-10'")
    expected = quarter.groupby("site")["mean"].sum()[listed.index]
    assert listed["expected"].tolist() == pytest.approx(expected.tolist(), rel=0.03)
    assert listed["listed"].tolist() == [True, False, False, False, False]


def test_the_track_record_counts_the_cases_at_each_earlier_list(reviewed):
    cases = firm().pivot(index="Site", columns="Month", values="Recordables")
    record = reviewed.tables["track_record"].set_index(["list", "time"])
    assert len(record) == 3 * 6
    for time in record.loc["hours"].index:
        before, after = cases.loc[:, cases.columns < time], cases.loc[:, cases.columns >= time]
        quarter, worst = after.iloc[:, :3].sum(axis=1), before.iloc[:, -12:].sum(axis=1).idxmax()
        assert record.loc[("hours", time)].tolist() == [5, quarter.sum(), quarter["A"]]
        assert record.loc[("last year's cases", time), "at_top_fifth"] == quarter[worst]


def test_tied_sites_share_the_places_of_a_list():
    cases = np.array([5.0, 1, 2, 3, 0, 0, 0, 0, 0, 9])
    assert at_top(np.array([3.0, 1, 1, 1, 0, 0, 0, 0, 0, 0]), cases) == 5 + 2


def test_a_new_project_changes_no_figure_of_the_firms(cli, folder):
    before = {each.name: each.read_bytes() for each in folder.glob("*.csv")}
    hours = ["--hours", "200,000 400000 0 200000", "--from", "2025-09"]
    code, out, _ = cli("predict", folder, "--trade", "electricians", *hours)
    assert code == 0 and "from September 2025 to December 2025" in out
    assert before == {name: (folder / name).read_bytes() for name in before}
    [row] = pd.read_csv(folder / "project.csv").itertuples()
    assert (row.trade, row.hours, row.target_rate) == (23821, 8e5, row.target_cases / 4)
    assert 0.8 <= row.chance < 0.9 and row.q50 < row.target_cases < row.q95


def test_a_new_projects_cases_follow_its_hours_and_its_trade(reviewed):
    usual = calibrate.predict(reviewed, hours=[4e5] * 6)["mean"].item()
    new_site = reviewed.tables["summary"].query("site == '(new site)' and quantity == 'cases'")
    assert usual == pytest.approx(new_site["mean"].item(), rel=0.03)
    by_month = pd.Series(4e5, pd.date_range("2025-07-01", periods=6, freq="MS"))
    framing, painting = (
        calibrate.predict(reviewed, hours=by_month, trade=each)["mean"].item()
        for each in ("framing", 238320)
    )
    assert framing / painting == pytest.approx((4.6 / 1.6) ** 0.66, rel=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "--hours", "4000,8000"], "with spaces between"),
        (["predict", "--hours", "4 000"], "with spaces between"),
        (["predict", "--trade", "roofing"], "with spaces between"),
        (["predict", "--hours", "0 0"], "more than 0 for some"),
        (["predict", "--hours", "4000", "--trade", "rofing"], 'did you mean "roofing"'),
        (["predict", "--hours", "4000", "--from", "2025-06"], "in 2025-07 or later"),
        (["pilot", "--effect", "30"], "give 0.3"),
        (["pilot", "--programme", "fireman coaching"], "foreman_coaching"),
    ],
)
def test_slips_are_refused(cli, folder, arguments, message):
    code, _, err = cli(arguments[0], folder, *arguments[1:])
    assert code == 2 and message in err


def test_a_pilot_names_its_sites_and_its_controls(cli, folder):
    code, out, _ = cli("pilot", folder, "--effect", 0.4)
    assert code == 0 and out.startswith("A pilot could show a fall of 40%")
    table = pd.read_csv(folder / "pilot.csv")
    assert list(table)[:3] == ["sites", "months", "power"]
    for row in table.itertuples():
        starting, controls = row.start_at.split("; "), row.controls.split("; ")
        assert len(starting) == row.sites and sorted(starting + controls) == list(TRADES)
    powers = table.pivot(index="sites", columns="months", values="power")
    assert (powers.diff(axis=0).dropna() > 0).all(axis=None)
    assert (powers.T.diff().dropna() > 0).all(axis=None)


def test_no_pilot_could_show_a_programme_of_the_catalogue(cli, folder):
    code, out, _ = cli("pilot", folder)
    assert code == 0 and out.startswith("No pilot at this firm")


def test_with_next_to_no_effect_the_power_is_the_chance_of_a_false_verdict(reviewed):
    assert calibrate.pilot(reviewed, 1e-6)["power"].between(0.03, 0.05).all()


def test_a_trade_that_varies_within_a_site_is_not_the_sites():
    table = firm().assign(Trade=["Roofing", "Siding"] * 75)
    assert "trade" not in calibrate.check("contagion", table)
    with pytest.raises(InputError, match=r"row 1.*another trade"):
        calibrate.check("contagion", {"file": table, "columns": {"trade": "Trade"}})


@pytest.mark.parametrize(
    ("trades", "message"), [({"Z": "roofing"}, 'site "Z"'), ({"A": "541330"}, 'trade "541330"')]
)
def test_the_studys_trades_are_checked(trades, message):
    with pytest.raises(InputError, match=message):
        calibrate.check("contagion", firm(), trades=trades)
