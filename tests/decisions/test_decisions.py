"""Forecasts, rankings and budgets on a model whose answers are arithmetic."""

from datetime import date
from itertools import combinations

import numpy as np
import pytest
import toy
from scipy import stats

import calibrate
from calibrate.decisions.ranking import rank
from calibrate.reporting.screens import on_ranking
from calibrate.store.results import Results

KNOWN = {"a": 2, "b": 1, "rate_scale": 1, "noise": 0}


def fit_with(*interventions, draws=KNOWN, **keys):
    return toy.fit_of(toy.study(interventions=list(interventions), **keys), **draws)


def by_name(table):
    return table.set_index("intervention")


def test_the_summary_is_of_summed_draws():
    forecast = {"hours": 1_200_000, "target": 3.0}
    rows = calibrate.summarize(fit_with(forecast=forecast)).set_index("quantity")
    cases = stats.poisson(18)
    assert rows.loc["cases", "mean"] == pytest.approx(18, abs=0.25)
    assert rows.loc["cases", ["q05", "q95"]].tolist() == pytest.approx(
        cases.ppf([0.05, 0.95]), abs=1
    )
    assert rows.loc["rate", "mean"] == pytest.approx(3, abs=0.05)
    assert rows.loc["chance_of_meeting_target", "mean"] == pytest.approx(cases.cdf(18), abs=0.025)


def test_a_forecast_uses_recent_then_planned_exposure():
    def cases(columns, **keys):
        summary = calibrate.summarize(toy.fit_of(toy.study(columns, **keys), **KNOWN))
        return summary.set_index("quantity")["mean"]

    assert cases({"cases": [1] * 6, "hours": [9e5] * 3 + [1e5, 2e5, 3e5]})["hours"] == 12 * 2e5
    assert (
        cases({"cases": [1, 1, 1, np.nan, np.nan], "hours": [1e5, 1e5, 1e5, 4e5, 6e5]})["hours"]
        == 1e6
    )
    window = {"from": date(2025, 1, 1), "to": date(2025, 6, 30)}
    assert cases({"cases": [1] * 6, "hours": 1e5}, forecast=window)["hours"] == 6e5


def test_a_trend_widens_the_forecast_as_its_closed_form_says():
    fixed = {"cases_trend": 0.0, "cases_trend_drift": 0.0, "cases_trend_wander": 0.1}
    alone = {"trend": True, "shifts": False, "clusters": False, "reference": 2026}
    keys = {"parameters": fixed, "discrepancy": alone}
    fit = toy.fit_of(toy.study({"cases": [1] * 3, "hours": 2e5}, period="year", **keys), **KNOWN)
    spread = np.log(fit.forecast.joint.outputs(["rate"])["rate"][:, 0]).std(axis=0)
    years = np.arange(6.0)
    expected = 0.1 * np.sqrt(years)
    assert spread[2:].tolist() == pytest.approx(expected, rel=0.04, abs=1e-12)


def test_a_change_starts_where_the_data_end_and_a_horizon_keeps_earlier_periods():
    fit = fit_with()
    bands = calibrate.predict(fit, 3, {"a": 1})
    rate = bands[bands["output"] == "rate"].groupby(["scenario", "kind"])["mean"]
    assert rate.max().to_dict() == pytest.approx(
        {
            ("as fitted", "fit"): 3,
            ("as fitted", "forecast"): 3,
            ("a=1", "fit"): 3,
            ("a=1", "forecast"): 2,
        }
    )
    assert bands["time"].max() == "2026-03-01"


def test_effects_are_in_cases_from_each_start_date():
    table = by_name(
        calibrate.rank(
            fit_with(
                {"name": "set", "set": {"a": 1.5}, "cost": 600},
                {"name": "late", "scale": {"a": 0.5}, "from": "2026-10-01", "cost": 100},
                {"name": "outside", "reduces": {"cases": 0.25}, "cost": 3000},
            ),
            "value",
            cost_per_case=200,
        )
    )
    assert table["cases_avoided"].to_dict() == pytest.approx(
        {"late": 3, "set": 6, "outside": 9, "(do nothing)": 0}
    )
    assert list(table.index) == ["late", "set", "outside", "(do nothing)"]
    assert table.loc["set", ["value", "break_even_reduction", "p_pays"]].tolist() == pytest.approx(
        [0.01, 1 / 12, 1]
    )
    assert table.loc["outside", "p_pays"] == 0


@pytest.mark.parametrize("change", [{"scale": {"a": 0.25}}, {"reduces": {"cases": 0.5}}])
@pytest.mark.parametrize(("start", "days"), [("2027-02-01", 334), ("2027-10-01", 92)])
def test_a_start_inside_a_period_gets_its_share_of_that_period(change, start, days):
    keys = {"columns": {"cases": [3] * 3, "hours": 2e5}, "period": "year"}
    fit = fit_with({"name": "x", "from": start, **change}, forecast={"horizon": 1}, **keys)
    assert calibrate.rank(fit)["cases_avoided"][0] == pytest.approx(1.5 * days / 365)


def test_two_starts_in_one_period_overlap_only_after_the_later():
    halve = {"reduces": {"cases": 0.5}}
    starts = {"x": "2026-04-11", "y": "2026-04-21"}
    fit = fit_with(*({"name": name, "from": day, **halve} for name, day in starts.items()))
    rate = fit.forecast.joint.outputs(["rate"], fit.problem.actions)["rate"][0, 0, 26:29]
    assert rate == pytest.approx([3, (3 + 1.5 + 0.75) / 3, 0.75])


def test_a_start_after_the_last_period_is_refused():
    with pytest.raises(calibrate.InputError, match="starts after the forecast ends"):
        fit_with({"name": "x", "scale": {"a": 0.5}, "from": "2027-01-01"})


def test_only_sites_with_work_ahead_pay():
    keys = {"sites": ("A", "B", "C"), "forecast": {"hours": {"A": 1e6, "B": 1e6, "C": 0}}}
    fit = fit_with({"name": "x", "reduces": {"cases": 0.5}, "cost": 100}, draws={}, **keys)
    assert calibrate.rank(fit).set_index("site").loc["(all sites)", "cost"] == 200


@pytest.mark.parametrize("by", ["index", "effect", "value"])
def test_an_average_under_one_percent_is_negligible_and_no_leader_however_uncertain(by):
    amounts = {"slight": [-0.1, 0.11], "real": [-0.1, 0.15]}
    fit = fit_with(*({"name": n, "reduces": {"cases": x}, "cost": 1} for n, x in amounts.items()))
    table = by_name(calibrate.rank(fit, by)).loc[["real", "slight"]]
    assert -1 < table.loc["slight", "effect_percent"] < 0
    assert table[["rank", "verdict"]].to_numpy().tolist() == [
        [1, "unclear"],
        [2, "negligible"],
    ]


@pytest.mark.parametrize(
    ("chance", "verdict"),
    [
        (0.97, "helps"),
        (0.85, "probably helps"),
        (0.75, "unclear"),
        (0.59, "unclear"),
        (0.41, "unclear"),
        (0.25, "unclear"),
        (0.15, "more likely harms"),
    ],
)
def test_a_direction_needs_the_same_chance_for_help_and_for_harm(chance, verdict):
    shift = list(stats.norm(-0.3 * stats.norm.ppf(chance), 0.3).ppf([0.05, 0.95]))
    table = by_name(calibrate.rank(fit_with({"name": "x", "shift": {"a": shift}}), "effect"))
    assert table.loc["x", "p_improves"] == pytest.approx(chance, abs=0.01)
    assert table.loc["x", "verdict"] == verdict
    assert table.loc["x", "expected_to_help"] == (table.loc["x", "rank"] == 1) == (chance > 0.5)


def test_tied_leaders_come_with_the_levers_indices():
    twins = [{"name": name, "reduces": {"cases": 0.1}} for name in ("one", "two")]
    fit = fit_with(*twins)
    ranking, _ = rank(fit.forecast, "index", None)
    # The levers' gaps are 1 and 0.5, so their variances are as 4 to 1.
    assert [each.total.value for each in ranking.levers] == pytest.approx([0.8, 0.2], abs=0.02)
    words = on_ranking(Results(fit.study, fit).adding(ranking), with_budget=False)[0]
    assert words.startswith('In the model, the lever with most room to move the rate is "a"')
    labels = calibrate.plot(ranking.to_frame()).axes[-1].get_yticklabels()
    assert sorted(each.get_text() for each in labels) == ["2 tie for rank 1", "one", "two"]
    assert rank(fit_with(twins[0]).forecast, "index", None)[0].levers == ()


def test_what_is_free_leads_by_value_and_leaves_the_rest_in_order():
    offers = {"free": ([-0.1, 0.15], 0), "cheap": (0.2, 10), "dear": (0.2, 1000)}
    fit = fit_with(
        *({"name": n, "reduces": {"cases": x}, "cost": cost} for n, (x, cost) in offers.items())
    )
    assert by_name(calibrate.rank(fit, "value")).loc[list(offers), "rank"].tolist() == [1, 2, 3]


def test_an_uncertain_amount_has_its_stated_interval():
    row = calibrate.rank(fit_with({"name": "guards", "reduces": {"cases": [0.05, 0.25]}})).iloc[0]
    assert (row["cases_avoided_low"], row["cases_avoided_high"]) == pytest.approx(
        (1.8, 9), rel=0.01
    )


@pytest.mark.parametrize("by", ["index", "effect", "value"])
def test_harm_comes_last_however_large_its_index(by):
    fit = fit_with(
        {"name": "harm", "scale": {"a": 3}, "cost": 1},
        {"name": "help", "scale": {"a": 0.9}, "cost": 50},
        {"name": "speck", "scale": {"a": 1.001}, "cost": 1},
        draws={},
    )
    table = calibrate.rank(fit, by)
    assert (table["intervention"].iloc[0], table["intervention"].iloc[-1]) == ("help", "harm")
    verdicts = by_name(table)["verdict"]
    assert verdicts[["help", "speck", "harm"]].tolist() == [
        "helps",
        "negligible",
        "more likely harms",
    ]
    assert by_name(table)["total_index"].idxmax() == "harm"
    assert calibrate.spend(fit, 100).query("chosen")["intervention"].tolist() == ["help"]


def test_nothing_is_recommended_where_everything_harms():
    fit = fit_with({"name": "harm", "scale": {"a": 2}, "cost": 1}, draws={})
    ranking, _ = rank(fit.forecast, "index", None)
    assert ranking.table["p_best"].tolist() == [0]
    assert (ranking.leaders, [each.label for each in ranking.harmful]) == ([], ["harm"])
    words = on_ranking(Results(fit.study, fit).adding(ranking), with_budget=False)[0]
    assert words.startswith("No intervention is expected to lower")
    assert not calibrate.spend(fit, 10)["chosen"].any()


@pytest.mark.parametrize("by", ["index", "effect"])
@pytest.mark.parametrize(
    "change", [{"scale": {"a": 0.7}}, {"set": {"a": 1}}, {"reduces": {"rate": [0.1, 0.4]}}]
)
def test_identical_interventions_tie(by, change):
    small = {"name": "small", "scale": {"b": 0.9}}
    table = by_name(
        calibrate.rank(
            fit_with({"name": "one", **change}, {"name": "two", **change}, small, draws={}), by
        )
    )
    assert table.loc[["one", "two", "small"], "rank"].tolist() == [1, 1, 3]
    assert table.loc["one", "p_best"] == pytest.approx(table.loc["two", "p_best"], abs=0.05)


def test_the_rank_before_the_data_is_the_priors():
    halve = [{"name": name, "scale": {name: 0.5}} for name in "ab"]
    table = by_name(calibrate.rank(fit_with(*halve, draws=KNOWN | {"b": 9})))
    assert table[["rank", "prior_rank"]].to_numpy().tolist() == [[1, 2], [2, 1]]


def test_a_lever_already_past_its_safe_end_is_not_moved_back():
    assert by_name(calibrate.rank(fit_with(draws=KNOWN | {"a": 0.5})))[
        "effect"
    ].to_dict() == pytest.approx({"b": -0.5, "a": 0})


def test_maximising_turns_the_order_round():
    changes = [{"name": "up", "scale": {"a": 1.5}}, {"name": "down", "scale": {"a": 0.1}}]
    table = calibrate.rank(fit_with(*changes, objective={"maximize": "rate"}))
    assert table[["intervention", "verdict"]].to_numpy().tolist() == [
        ["up", "helps"],
        ["down", "more likely harms"],
    ]


def test_the_budget_agrees_with_enumeration_where_ratios_and_sums_mislead():
    # "x" has the best ratio but crowds out the rest; "y" and "twin" overlap wholly.
    offers = {
        "x": ("a", 0.8, 60),
        "y": ("a", 1.05, 50),
        "twin": ("a", 1.05, 49),
        "z": ("b", 0.2, 50),
    }
    fit = fit_with(
        *({"name": n, "set": {lever: to}, "cost": cost} for n, (lever, to, cost) in offers.items())
    )

    def rate(names):
        return sum(
            ({"a": 2, "b": 1} | {offers[name][0]: offers[name][1] for name in names}).values()
        )

    def cost(names):
        return sum(offers[name][2] for name in names)

    sets = [
        names for size in range(5) for names in combinations(offers, size) if cost(names) <= 100
    ]
    best = min(sets, key=lambda names: (rate(names), cost(names)))
    table = calibrate.spend(fit, 100)
    assert tuple(table.query("chosen")["intervention"]) == best == ("twin", "z")
    assert calibrate.rank(fit, "value")["intervention"][0] == "x"
    assert table.loc[0, ["gain", "regret"]].tolist() == pytest.approx([12 * (3 - rate(best)), 0])


def test_the_value_of_information_matches_the_linear_gaussian_closed_form():
    covariance = np.array([[1.0, 0.3], [0.3, 0.25]])
    a, b = np.random.default_rng(0).multivariate_normal([10.2, 10], covariance, 4000).T
    removals = [{"name": name, "scale": {name: 0}} for name in "ab"]
    table = calibrate.value_of_information(fit_with(*removals, draws=KNOWN | {"a": a, "b": b}))

    def worth(sd):
        return 12 * (sd * stats.norm.pdf(0.2 / sd) - 0.2 * stats.norm.cdf(-0.2 / sd))

    expected = {"(everything)": worth(0.65**0.5), "a": worth(0.7), "b": worth(0.1)}
    assert table.set_index("parameter")["value"].to_dict() == pytest.approx(expected, abs=0.2)
