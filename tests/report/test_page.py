"""The report shows users' text as text."""

import toy

from calibrate.api import forecasts, jobs
from calibrate.inference.diagnostics import mixing, parameter_table
from calibrate.report.page import pages_of
from calibrate.store.results import Results


def test_users_text_stays_text_in_the_report():
    from dataclasses import replace

    markup = "<script>alert(1)</script> $\\frac$ {{7*7}}"
    sites = (markup, "plain")
    study = toy.study(
        sites=sites, title=markup, interventions=[{"name": markup, "scale": {"a": 0.5}}]
    )
    fit = toy.fit_of(study, 400)
    figures = {name: mixing(each) for name, each in fit.posterior.items()}
    fit = replace(fit, parameters=parameter_table(fit.problem, fit.posterior.draws, figures))
    pages = pages_of(jobs.with_ranking(Results(study, fit, forecasts.forecast(fit))))
    assert all(
        b"<script" not in content for name, content in pages.items() if not name.endswith(".csv")
    )
    assert b"&lt;script&gt;alert(1)&lt;/script&gt; $\\frac$ {{7*7}}" in pages["report.html"]
    assert b"&lt;script&gt;" in pages["figures/league.svg"]
