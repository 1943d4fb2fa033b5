"""The Try screen, and that it agrees with every other screen. All the data are made up."""

import html
import re
from dataclasses import replace

import pandas as pd
import pytest
import toy

import calibrate
from calibrate._core.errors import InputError
from calibrate.api.what_if import what_if
from calibrate.app import results_pages
from calibrate.forecast.baseline_scores import BaselineScores, SeriesScores
from calibrate.forecast.outlook import totals
from calibrate.reporting import screens

STUDY = "/studies/log"
PLAN = {"target": 5, "budget": 9000}
PLAN |= {"training:on": "on", "training:cost": 8000}
PLAN |= {"fall_protection:on": "on", "fall_protection:cost": 3000}
CLOSE = {"check_dtype": False, "rtol": 1e-5}


@pytest.fixture(scope="module")
def finished(start_page, tmp_path_factory, log):
    page = start_page(tmp_path_factory.mktemp("studies"))
    page.drop(log())
    page.study().save(page.saved() | {"discrepancy": {"rivals": False}})
    page.open(f"{STUDY}/plan").send(PLAN)
    page.wait()
    return page


@pytest.fixture(scope="module")
def results(finished):
    return calibrate.load(finished.study().results)


def words_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def bands_of(tried, column, site):
    return tried.charted.predictive.band(column, site)


def avoided(tried):
    options = tried.ranking("").options
    return {each.intervention: each.cases_avoided for each in options if not each.is_nothing}


def test_every_screen_gives_the_same_year_end_figure_range_and_chance(finished, results):
    stated = r"([\d.]+)(?: per 200,000 hours)? \((?:90% interval )?([\d.]+ to [\d.]+)\)"
    in_report = rf"a rate of {stated}.*? target, at most 5 per 200,000 hours, is ([^.]+)\."
    in_review = (
        rf"should end near {stated}.*? The chance of meeting the target for \d+ is ([^.]+)\."
    )
    on_try = rf"Rate per 200,000 hours {stated}.*? Chance of meeting the target (.+?%)"
    texts = [
        (in_report, words_of((results.folder / "report.html").read_text())),
        (in_review, words_of((results.folder / "review.html").read_text())),
        (in_report, " ".join(screens.on_run(results))),
        (in_review, " ".join(screens.on_review(results))),
        (on_try, finished.open(f"{STUDY}/try").send().words),
    ]
    [(figure, _, _)] = {re.search(pattern, text).groups() for pattern, text in texts}
    rate = results.tables["summary"].set_index("quantity").loc["rate"]
    assert float(figure) == pytest.approx(rate["q50"], abs=0.005)
    assert float(figure) != pytest.approx(rate["mean"], abs=0.005)


def test_with_nothing_changed_a_what_if_gives_the_reviews_tables(results):
    planned, tables = what_if(results.fit, None, ()), results.tables
    pd.testing.assert_frame_equal(totals(planned.forecast, 5).table, tables["summary"], **CLOSE)
    ranking = planned.ranking("").table
    pd.testing.assert_frame_equal(ranking, tables["ranking"][ranking.columns], **CLOSE)
    pd.testing.assert_frame_equal(planned.best_sets(9000).table, tables["budget"], **CLOSE)


def test_the_bands_and_the_ranking_follow_the_hours_and_the_programmes(results):
    planned = what_if(results.fit, None, ())
    # Nine months of 40,000 hours are worked, so this doubles the three to come.
    doubled = what_if(results.fit, 600_000, ())
    assert avoided(doubled) == pytest.approx({k: 2 * v for k, v in avoided(planned).items()})
    ahead = [
        bands_of(each, "recordables", "")["mean"].tail(12).sum() for each in (planned, doubled)
    ]
    assert ahead[1] / ahead[0] == pytest.approx(2, rel=0.1)
    on = what_if(results.fit, None, ("fall_protection",))
    assert list(avoided(on)) == ["training"]
    assert 0 < avoided(on)["training"] < avoided(planned)["training"]
    assert bands_of(on, "recordables", "")["mean"].tail(12).sum() < ahead[0]
    with pytest.raises(InputError, match="360,000 hours have been worked"):
        what_if(results.fit, 1000, ())


def test_trying_shows_the_new_figures_and_saves_nothing(finished):
    screen, before = finished.open(f"{STUDY}/try"), finished.saved()
    assert "Chance of meeting the target 0% (already missed)" in screen.send({"target": 1}).words
    words = screen.send({"target": 10}).words
    assert "already missed" not in words and "allows" not in words
    assert "best plan costs 3,000" in screen.send({"budget": 3000}).words
    assert "nothing affordable" in screen.send({"budget": 100}).words
    both = screen.send({"apply": ["training", "fall_protection"]})
    assert "never measured together" in both.words and "nothing left to add" in both.words
    assert "Better fall protection (an assumption)" in both.words
    assert "run again since" in screen.send({"run": "earlier"}).words
    assert finished.saved() == before


@pytest.fixture
def portfolio(finished, monkeypatch):
    """The screen on two toy sites, whose equations lost to a baseline."""
    offers = [{"name": name, "scale": {name: 0.5}, "cost": 10} for name in "ab"]
    study = toy.study(sites=("A", "B"), interventions=offers)
    lost = BaselineScores(series=(SeriesScores("cases", 8, 2.0, {"constant": 1.0}, "worse", {}),))
    fit = replace(toy.fit_of(study, 400), baselines=lost)
    monkeypatch.setattr(results_pages, "_loaded", lambda *_: fit)
    return fit, finished.open(f"{STUDY}/try")


@pytest.mark.parametrize(
    "fields", [{}, {"site": "B", "budget": 10}, {"apply": "a"}, {"apply": ["a", "b"]}]
)
def test_equations_that_lost_to_a_baseline_give_no_rank_and_no_budget(portfolio, fields):
    _, screen = portfolio
    words = screen.send(fields).words
    assert words.count("no first choice and no budget") == 1
    assert "What helps most" not in words and "What the budget buys" not in words


def test_the_chart_of_a_site_is_its_bands_and_that_of_all_sites_their_sum(portfolio):
    fit, _ = portfolio
    planned = what_if(fit, None, ())
    bands = calibrate.predict(fit).query("output == 'cases' and site in ('A', 'B')")
    own = bands.query("site == 'B'").reset_index(drop=True)
    pd.testing.assert_frame_equal(bands_of(planned, "cases", "B").reset_index(drop=True), own)
    total = bands.groupby("time")[["observed", "mean"]].sum(min_count=1).reset_index(drop=True)
    pd.testing.assert_frame_equal(bands_of(planned, "cases", "(all sites)")[list(total)], total)
