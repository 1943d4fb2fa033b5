"""What a manager reads about the ranking and the money."""

import base64
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import toy

import calibrate
from calibrate.api import forecasts, jobs
from calibrate.forecast.baseline_scores import BaselineScores, SeriesScores
from calibrate.report import advice, answer, fit_parts, money
from calibrate.report.page import pages_of
from calibrate.store.results import Results

CASES = Path(__file__).parents[1] / "stored" / "format_1_cases"
KNOWN = {"a": 2, "b": 1, "rate_scale": 1, "noise": 0}


def ranked(*interventions, draws=KNOWN, sites=("",), **keys):
    study = toy.study(interventions=list(interventions), sites=sites)
    return jobs.with_ranking(Results(study, toy.fit_of(study, **draws)), **keys)


def visible(report):
    """The text of every part but the last two, which are for the modeller, and of every chart."""
    page = report.read_text().split("<h2>How the data were read")[0]
    charts = [base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]+)', page)]
    words = [each for chart in charts for each in re.findall(r">([^<]+)</text>", chart)]
    assert words
    return " ".join([re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.S), *words])


# The toy site has 36 cases in the window, and this avoids 9.
GUARDS = {"name": "Guards", "reduces": {"cases": 0.25}, "cost": 4500}


def test_net_benefit_and_the_cost_of_a_case_avoided():
    row = ranked(GUARDS, cost_per_case=200).tables["ranking"].iloc[0]
    assert (row["net_benefit"], row["cost_per_case_avoided"]) == pytest.approx((-2700, 500))


@pytest.mark.parametrize(
    ("each", "words"),
    [
        (200, "but it costs more than it saves: 4,500 against about 1,800"),
        (1000, "which costs 4,500 and saves about 9,000"),
    ],
)
def test_a_budgets_first_sentence_weighs_cost_against_saving(each, words):
    results = ranked(GUARDS, budget=5000, cost_per_case=each)
    assert money.on_budget(results)[0].split(". ")[0].endswith(words)
    assert results.tables["budget"]["net_benefit"].tolist() == pytest.approx([9 * each - 4500])
    assert "Legal duties do not depend" in answer.cautions(results)[-1]
    assert "not to the injured person" in answer.cautions(results)[-1]


@pytest.mark.parametrize("verdict", ["better", "level", "worse"])
def test_a_choice_from_equations_that_a_plain_rival_beat_says_so(verdict):
    results = ranked({"name": "Lower a", "set": {"a": 1}})
    scores = SeriesScores("cases", 8, 2.0, {"constant": 1.0}, verdict, {})
    fit = replace(results.fit, rivals=BaselineScores(series=(scores,)))
    [text] = advice.on_ranking(Results(results.study, fit, results.tables))
    assert text.startswith('The first choice is "Lower a"')
    assert ("do not act on that figure" in text) == (verdict == "worse")


def test_a_portfolios_budget_is_weighed_over_its_own_sites():
    results = ranked(GUARDS, sites=("A", "B"), draws={}, budget=5000, cost_per_case=1)
    assert "costs more than it saves: 9,000 against" in money.on_budget(results)[0].split(". ")[0]


def test_a_portfolios_budget_counts_its_sites_in_words():
    results = ranked(GUARDS, sites=("A", "B"), draws={}, budget=5000)
    assert money.on_budget(results)[0].endswith('"Guards" at two sites.')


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
    tie = advice.on_ranking(ranked(*offers, cost_per_case=each))[1]
    assert words in tie
    assert "cost" not in tie.split("What could separate them")[1]


def test_what_is_free_is_in_the_money_table():
    results = ranked(GUARDS, GUARDS | {"name": "Talks", "cost": 0}, by="value", cost_per_case=200)
    page = pages_of(results)["report.html"].decode()
    text = " ".join(re.sub(r"<[^>]*>", " ", page).split())
    assert "Talks 0 free 0 1,800 (1,800 to 1,800)" in text
    assert "It costs nothing." in text


def test_the_opening_says_why_there_is_no_advice():
    study = toy.study(in_place=["a", "b"])
    assert "already in place" in advice.on_ranking(Results(study, toy.fit_of(study)))[0]


def test_a_stored_what_if_of_a_whole_range_is_labelled_and_warned_of():
    results = calibrate.load(CASES / "change" / "results")
    tables = forecasts.what_if(results.fit, {"proac_man": 0.2}, [])
    for name, table in tables.items():
        # As the first release stored `--apply proac_man`.
        tables[name] = table.replace("proac_man=0.2", "proac_man")
        tables[name].attrs = {"window": table.attrs["window"]}
    results = results.with_tables(scenario=tables["bands"], scenario_summary=tables["summary"])
    text = " ".join(b for b in fit_parts.what_if(results, results.fit) if isinstance(b, str))
    assert "proac_man" not in text
    assert "over its whole range" in text
    assert "beyond anything measured" in text


def test_the_equations_get_a_chance_of_being_best_only_if_the_data_moved_it():
    halve = [{"name": name, "scale": {name: 0.5}} for name in "ab"]
    unmoved, moved = (
        advice.on_ranking(ranked(*halve, draws=draws))[0] for draws in ({}, KNOWN | {"b": 9})
    )
    assert "what the model's equations give" in unmoved
    assert "chance" not in unmoved
    assert re.search(r"moved its chance of being the best from .*1% to over 99%", moved)


def test_only_what_a_site_can_measure_is_advised():
    results = ranked(*({"name": name, "reduces": {"cases": [0.1, 0.4]}} for name in "xy"))
    assert results.tables["information"]["value"].iloc[1] > 0.1
    assert "no measurement is advised" in advice.on_information(results)[0]


@pytest.mark.parametrize("case", ["change", "pooled"])
def test_a_contagion_report_has_labels_and_says_that_the_leaders_tie(cli, tmp_path, case):
    folder = shutil.copytree(CASES / case / "results", tmp_path / "old")
    # What the first release stored is still shown, but not as if studies stood behind it.
    before = " ".join(answer.opening(calibrate.load(folder)))
    assert "beyond anything measured" in before
    assert "`calibrate rank` replaces it" in before
    assert "chance that it is the best" not in before
    for command in (
        ["rank"],
        ["predict", "--apply", "proac_man"],
        ["sensitivity", "--method", "morris"],
        ["sensitivity", "--method", "shapley", "--samples", "64"],
        ["report"],
    ):
        assert cli(command[0], folder, *command[1:]).code == 3
    results = calibrate.load(folder)
    after = " ".join(answer.opening(results))
    assert "The evidence cannot separate" in after
    assert "What could separate them" in after
    assert "beyond anything measured" not in after
    # The red box names the variable that failed, for whoever mends the fit.
    text = visible(folder / "report.html").replace(results.fit.posterior.diagnostics.worst, "", 1)
    assert not re.findall(r"\w+_\w+", text)
    morris = (folder / "figures" / "morris.svg").read_text()
    assert all(name in morris for name in ("Better fall protection", "Slip-resistant footwear"))
