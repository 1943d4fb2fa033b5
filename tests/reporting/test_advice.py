"""The ranking's and the budget's findings, and what a manager reads of them."""

import base64
import html
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import toy

import calibrate
from calibrate.api import jobs
from calibrate.decisions.findings import Budget, Information, Ranking
from calibrate.forecast.findings import Estimate, ScenarioSummary
from calibrate.forecast.outlook import what_if
from calibrate.forecast.scenario import actions_of
from calibrate.inference.problem import build_problem
from calibrate.reporting import screens
from calibrate.reporting.view import View
from calibrate.store import migrate
from calibrate.store.results import Results

CASES = Path(__file__).parents[1] / "stored" / "format_1_cases"
KNOWN = {"a": 2, "b": 1, "rate_scale": 1, "noise": 0}
# The toy site has 36 cases in the window, and this avoids 9.
GUARDS = {"name": "Guards", "reduces": {"cases": 0.25}, "cost": 4500}


def ranked(*interventions, draws=KNOWN, sites=("",), **keys):
    study = toy.study(interventions=list(interventions), sites=sites)
    fit = toy.fit_of(study, **draws)
    return jobs.with_ranking(Results(study, fit), fit.forecast, **keys)


def advice(results):
    return screens.on_ranking(results, with_budget=True)


def words_of(page):
    text = re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.S)
    return " ".join(html.unescape(text).split())


def report(results):
    return screens.files_of(results)["report.html"].decode()


def visible(page):
    """The text of every part but the last two, which are for the modeller, and of every chart."""
    page = page.split("<h2>How the data were read")[0]
    charts = [base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]+)', page)]
    words = [each for chart in charts for each in re.findall(r">([^<]+)</text>", chart)]
    assert words
    return " ".join([words_of(page), *words])


def test_net_benefit_and_the_cost_of_a_case_avoided():
    ranking = ranked(GUARDS, cost_per_case=200)[Ranking]
    row, outlay = ranking.table.iloc[0], ranking.leaders[0].outlay(200)
    assert (row["net_benefit"], row["cost_per_case_avoided"]) == pytest.approx((-2700, 500))
    assert (outlay.saving, outlay.net, outlay.per_case) == pytest.approx((1800, -2700, 500))


@pytest.mark.parametrize(
    ("each", "words"),
    [
        (200, "about -2,700: that costs more than it is expected to save"),
        (1000, "costs 4,500, and its net benefit is about 4,500"),
    ],
)
def test_a_budgets_first_sentence_weighs_cost_against_saving(each, words):
    results = ranked(GUARDS, budget=5000, cost_per_case=each)
    assert advice(results)[1].split(". ")[0].endswith(words)
    assert results[Budget].table["net_benefit"].tolist() == pytest.approx([9 * each - 4500])
    page = words_of(report(results))
    assert page.count("Legal duties do not depend") == page.count("not to the injured") == 1


def test_a_firms_plan_gives_its_chance_of_harm_and_each_programmes_sites_and_source():
    offer = GUARDS | {"source": "Our trial", "sites": ["A", "C"]}
    results = ranked(offer, sites=("A", "B", "C"), draws={}, budget=14_000, cost_per_case=1)
    first, second, *rest = advice(results)[1].split(". ")
    assert "14,000 to spend in all, the best plan costs 9,000, and its net benefit is" in first
    assert second.startswith("The chance that the plan does more harm than good is")
    assert rest[-1] == "Guards at A and C: 9,000 (source: Our trial)."


def test_a_guard_against_a_fatal_hazard_has_no_part_in_the_net_benefit():
    results = ranked(GUARDS, budget=5000, cost_per_case=200)
    only_guards = replace(results[Budget], guards_cost=4500.0, costed_cases=Estimate(0, 0, 0))
    assert "the best plan costs 4,500. The chance" in advice(results.adding(only_guards))[1]
    some = replace(results[Budget], guards_cost=1500.0, costed_cases=Estimate(5, 5, 5))
    assert (
        "costs 4,500. Of that, 1,500 guards against hazards that kill, and is not judged by what "
        "it saves. The other 3,000 has a net benefit of about -2,000. The chance"
    ) in advice(results.adding(some))[1]


@pytest.mark.parametrize(
    ("header", "cell", "words"),
    [
        ("Cost (£)", 50, "-£1,200"),
        ("Cost", "€50", "-€1,200"),
        ("Cost (CAD)", "$50", "-CAD 1,200"),
        ("Cost", 50, "-1,200"),
    ],
)
def test_money_keeps_the_currency_of_the_file(header, cell, words):
    months = pd.date_range("2024-01-01", periods=6, freq="MS")
    frame = pd.DataFrame({"Month": months, "Hours": 9e4, "Recordables": 1, header: cell})
    study = calibrate.Study("contagion", frame)
    fit = SimpleNamespace(problem=build_problem(study))
    assert View(Results(study, fit)).rough_money(-1234) == words


@pytest.mark.parametrize(
    ("each", "words"),
    [
        (None, '"cheap" does most for the money, at 100 a case avoided'),
        (200, '"cheap" is expected to pay. Its net benefit is about 900'),
        (50, 'is expected to save what it costs; "cheap" comes nearest, at a loss of about 450'),
    ],
)
def test_the_opening_says_which_of_the_tied_leaders_pays(each, words):
    offers = [GUARDS, GUARDS | {"name": "cheap", "cost": 900}]
    tie = advice(ranked(*offers, cost_per_case=each))[2]
    assert words in tie
    assert "cost" not in tie.split("What could separate them")[1]


def test_what_is_free_is_in_the_money_table():
    results = ranked(GUARDS, GUARDS | {"name": "Talks", "cost": 0}, by="value", cost_per_case=200)
    text = words_of(report(results))
    assert "Talks 0 free 0 1,800 (1,800 to 1,800)" in text
    assert "It costs nothing." in text


def test_the_opening_says_why_there_is_no_advice():
    study = toy.study(in_place=["a", "b"])
    assert "already in place" in screens.on_run(Results(study, toy.fit_of(study)))[0]


def test_the_equations_get_a_chance_of_being_best_only_if_the_data_moved_it():
    halve = [{"name": name, "scale": {name: 0.5}} for name in "ab"]
    unmoved, moved = (advice(ranked(*halve, draws=draws))[0] for draws in ({}, KNOWN | {"b": 9}))
    assert "not a measured effect" in unmoved
    assert "chance" not in unmoved
    assert re.search(r"moved its chance of being the best from .*1% to over 99%", moved)


def test_only_what_a_site_can_measure_is_advised():
    results = ranked(*({"name": name, "reduces": {"cases": [0.1, 0.4]}} for name in "xy"))
    assert results[Information].worth_knowing(results[Ranking])[0].value > 0.1
    assert "no measurement is advised" in advice(results)[-1]


@pytest.mark.parametrize("case", ["change", "pooled"])
def test_a_contagion_report_has_labels_and_says_that_the_leaders_tie(tmp_path, case):
    results = calibrate.load(shutil.copytree(CASES / case / "results", tmp_path / "old"))
    # What the first release stored is still shown, but not as if studies stood behind it.
    codes = {each.code for each in results[Ranking].caveats(results.fit.problem)}
    assert codes == {"beyond_measured", "whole_lever_ranges"}
    before = words_of(report(results))
    assert "beyond anything measured" in before and "chance that it is the best" not in before
    results = jobs.with_ranking(results, results.fit.forecast)
    assert not results[Ranking].caveats(results.fit.problem)
    files = screens.files_of(results)
    # The red box names the variable that failed, for whoever mends the fit.
    worst = results.fit.posterior.diagnostics.worst
    text = visible(files["report.html"].decode()).replace(worst, "", 1)
    assert "The evidence cannot separate" in text and "What could separate them" in text
    assert not re.findall(r"\w+_\w+", text)
    morris = files["figures/morris.svg"].decode()
    assert all(name in morris for name in ("Better fall protection", "Slip-resistant footwear"))


def test_a_stored_what_if_of_a_whole_range_is_labelled_and_warned_of():
    results = calibrate.load(CASES / "change" / "results")
    actions = actions_of(results.fit.problem, {"proac_man": 0.2}, [])
    # As format 1 stored `--apply proac_man`.
    bands, summary = (
        replace(each, table=each.table.replace("proac_man=0.2", "proac_man"))
        for each in what_if(results.fit.forecast.under(actions))
    )
    results = migrate._labelled(
        results.adding(bands, replace(summary, labels={}, notices=())), results.fit.problem
    )
    notices = results[ScenarioSummary].notices
    assert {each.code for each in notices} == {"beyond_measured", "whole_lever_ranges"}
    part = words_of(report(results).split("<h2>What if</h2>")[1].split("</section>")[0])
    assert "proac_man" not in part and all(each.text in part for each in notices)
