"""What the pages show, and what they never do. All the data are made up."""

import html
import re
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
import toy

import calibrate
from calibrate.api import jobs
from calibrate.forecast.baseline_scores import BaselineScores, SeriesScores
from calibrate.forecast.findings import Bands, Summary
from calibrate.forecast.outlook import what_if
from calibrate.monitoring.scope import scope_of
from calibrate.monitoring.tables import review_findings
from calibrate.reporting import screens
from calibrate.store.results import Results

STORED = Path(__file__).parents[1] / "stored"
HALVE = {"name": "Halve a", "scale": {"a": 0.5}, "cost": 10}


def reviewed(study, baselines=None, budget=None):
    scope = scope_of(study, None)
    fit = replace(toy.fit_of(scope.study, 400), baselines=baselines)
    results = jobs.with_bands(Results(scope.study, fit))
    found = review_findings(fit.forecast, scope, results[Bands], results[Summary], None)
    return jobs.with_ranking(results.adding(*found), fit.forecast, "effect", budget)


def words_of(page):
    text = re.sub(r"<style.*?</style>|<[^>]*>", "", page.decode(), flags=re.S)
    return " ".join(html.unescape(text).split())


def test_users_text_stays_text():
    markup = "<script>alert(1)</script> $\\frac$ {{7*7}}"
    change = {"name": f"{markup} before", "from": date(2025, 1, 1)}
    keys = {"title": markup, "interventions": [HALVE | {"name": markup}], "changes": [change]}
    results = reviewed(toy.study(sites=(markup, "plain"), **keys), budget=10)
    files = screens.files_of(
        results.adding(*what_if(results.fit.forecast.under(results.fit.problem.actions)))
    )
    for name in (name for name in files if name.endswith((".html", ".svg"))):
        assert b"<script" not in files[name] and b"&amp;lt;" not in files[name], name
    for name in ("report.html", "review.html"):
        assert b"&lt;script&gt;alert(1)&lt;/script&gt; $\\frac$ {{7*7}}" in files[name]
        assert not re.search(r" [.,;)]|\( ", words_of(files[name]))
    assert b"&lt;script&gt;" in files["figures/league.svg"]
    assert f'The first choice by effect is "{markup}"' in " ".join(screens.on_run(results))


@pytest.mark.parametrize("budget", [None, 10])
def test_the_review_advises_nothing_from_equations_that_lost_to_a_baseline(budget):
    lost = BaselineScores(series=(SeriesScores("cases", 8, 2.0, {"constant": 1.0}, "worse", {}),))
    results = reviewed(toy.study(interventions=[HALVE]), lost, budget)
    advice = screens.on_review(results)[-1]
    assert advice.startswith("What next? No advice can be given.")
    page = words_of(screens.files_of(results)["review.html"])
    assert "Halve a" not in page and page.count("no first choice and no budget") == 1


def test_a_year_that_is_over_is_noted_without_a_key(told):
    year = {"from": date(2024, 1, 1), "to": date(2024, 12, 31), "target": 3, "hours": 1e6}
    results = reviewed(toy.study(forecast=year))
    notices = results.found["year"].notices
    assert [each.code for each in notices] == ["next_year_reviewed", "hours_of_another_span"]
    assert set(notices) <= set(told)
    assert notices[0].remedies[0].keys == {"from": date(2026, 1, 1), "to": date(2026, 12, 31)}
    page = words_of(screens.files_of(results)["review.html"])
    assert all(page.count(each.text) == 1 for each in notices)
    assert "[" not in page


def test_a_failed_fit_has_its_diagnostics_and_nothing_from_its_posterior():
    study = toy.study(changes=[{"name": "New crew", "from": date(2025, 1, 1)}])
    fit = toy.fit_of(study, 400)
    diagnostics = replace(fit.posterior.diagnostics, r_hat=1.3)
    failed = replace(fit, posterior=replace(fit.posterior, diagnostics=diagnostics))
    results = Results(study, failed)
    files = screens.files_of(results)
    assert set(files) == {"report.html", "methods.csv"}
    page, [reason] = files["report.html"].decode(), diagnostics.failures
    assert re.findall(r"<h2>(.*?)</h2>", page) == [
        "Diagnostics",
        "How the data were read",
        "Methods",
    ]
    assert 'class="failure"' in page and 'class="answer"' not in page
    [said] = screens.on_run(results)
    assert reason.text in said and reason.text in html.unescape(page)
    assert screens.on_review(results) == [said]
    assert "forecast" not in vars(failed)


def test_a_stored_review_whose_fit_failed_is_shown_under_the_red_box():
    results = calibrate.load(STORED / "format_2_cases" / "review" / "results")
    diagnostics = replace(results.fit.posterior.diagnostics, r_hat=1.3)
    fit = replace(results.fit, posterior=replace(results.fit.posterior, diagnostics=diagnostics))
    files = screens.files_of(replace(results, fit=fit))
    for name, finding in (("report.html", "What helps most"), ("review.html", "should end near")):
        assert files[name].index(b'class="failure" role') < files[name].index(finding.encode())
