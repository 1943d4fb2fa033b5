"""Which sites are finished, and what follows. All the data are made up."""

import json
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy

import calibrate
from calibrate.api.what_if import planned_hours
from calibrate.inference.problem import build_problem
from calibrate.monitoring.scope import year_ahead
from calibrate.store import migrate

STORED = Path(__file__).parents[1] / "stored" / "format_1"
GAP, WORK = np.nan, 40_000


def log(freq="MS", start="2020-01-01", planned=0, **hours):
    """A case in each period of work, but in the last `planned`, which have no counts."""
    frames = []
    for site, own in hours.items():
        cases = np.sign(np.array(own, float))
        cases[len(own) - planned :] = np.nan
        days = pd.date_range(start, periods=len(own), freq=freq)
        frames.append(
            pd.DataFrame({"site": site, "date": days, "hours": own, "recordables": cases})
        )
    return pd.concat(frames).dropna(subset="hours")


def built(frame, **keys):
    return build_problem(calibrate.Study("contagion", frame, **keys))


def by_code(problem):
    return {each.code: each for each in problem.notices}


@pytest.mark.parametrize(
    ("freq", "end", "finished"),
    [
        ("MS", [GAP], False),
        ("MS", [0, 0], False),
        ("MS", [GAP] * 3, True),
        ("MS", [0] * 3, True),
        ("W-MON", [GAP] * 12, False),
        ("W-MON", [GAP] * 13, True),
        ("QS", [GAP], False),
        ("YS", [GAP], False),
        ("YS", [GAP] * 2, True),
        ("YS", [0], True),
    ],
)
def test_a_site_is_finished_by_a_quiet_quarter_but_not_by_a_late_report(freq, end, finished):
    problem = built(log(freq, "2010-01-01", A=[WORK] * (6 + len(end)), B=[WORK] * 6 + end))
    assert problem.finished == (("B",) if finished else ())
    note = by_code(problem)["sites_finished" if finished else "sites_paused"]
    assert note.values["last_worked"] == {"B": problem.timeline.describe(slice(5, 6))}


def test_planned_hours_keep_a_site_open_and_none_close_it():
    quiet = log(A=[WORK] * 12, B=[WORK] * 4 + [0] * 8)
    assert built(quiet, forecast={"hours": {"B": 1e5}}).finished == ()
    [remedy] = by_code(built(quiet, forecast={"hours": {"A": 7e5}}))["sites_finished"].remedies
    assert remedy.keys["hours"]["A"] == 7e5 and built(quiet, forecast=remedy.keys).finished == ()
    assert built(quiet, forecast={"hours": {"A": 0, "B": 1e5}}).finished == ("A",)
    plan = log(planned=3, A=[WORK] * 12 + [0] * 3, B=[WORK] * 4 + [0] * 8 + [WORK, 0, WORK])
    problem = built(plan)
    assert problem.finished == ("A",)
    assert problem.exposures["hours"][1, 12:].tolist() == [WORK, 0, WORK]


def to_come(problem):
    return problem.exposures["hours"][:, problem.timeline.window].sum(axis=1).tolist()


def test_a_site_ends_with_its_plan_and_one_without_a_plan_goes_on():
    plans = log(planned=3, A=[WORK] * 12 + [900, GAP, 100], Bid=[GAP] * 13 + [500, 500])
    frame = pd.concat([plans, log(C=[WORK] * 12)])
    problem = built(frame, forecast={"horizon": 12})
    assert to_come(problem) == [1000 + WORK, 1000, 12 * WORK]
    note = by_code(problem)["sites_end_with_plans"]
    assert note.values["last_planned"] == {"A": "March 2021", "Bid": "March 2021"}
    going_on = built(frame, forecast={"horizon": 12} | note.remedies[0].keys)
    assert going_on.exposures["hours"][0, -1] > 0
    assert built(frame, forecast={"from": date(2021, 6, 1)}).finished == ("A", "Bid")


def test_plans_that_all_stop_together_add_no_hours_but_a_late_report_ends_nothing():
    def hours(planned):
        both = dict.fromkeys("AB", [WORK] * (12 + planned))
        return to_come(built(log(planned=planned, **both), forecast={"horizon": 12}))

    assert (hours(6), hours(1)) == ([6 * WORK] * 2, [12 * WORK] * 2)


def test_the_year_ahead_and_other_hours_keep_the_end_of_a_project():
    frame = pd.concat([log(planned=3, A=[WORK] * 15), log(B=[WORK] * 12)])
    problem = built(frame, forecast={"horizon": 6, "hours": {"B": 600}})
    assert to_come(problem.over(year_ahead(problem))) == [3 * WORK, 1200]
    assert planned_hours(problem, 3 * WORK + 900) == {"B": 900}


def test_a_fit_of_an_earlier_release_goes_on_past_its_plan():
    record = json.loads((STORED / "run.json").read_text())
    stored = migrate.upgraded(record, json.loads((STORED / "data.json").read_text()))[0].fit
    study = calibrate.Study("contagion", log(planned=3, A=[WORK] * 15))
    problem = build_problem(study, plans_end=stored.plans_end)
    assert to_come(problem.over(year_ahead(problem))) == [12 * WORK]


def test_a_winter_shutdown_that_has_ended_before_finishes_no_site():
    years = ([WORK] * 8 + [0] * 4) * 2
    problem = built(log(start="2020-04-01", A=years, B=years))
    assert problem.finished == ()
    assert problem.exposures["hours"][0, problem.timeline.window].sum() == 8 * WORK


def test_with_no_open_site_the_file_is_checked_but_not_fitted():
    done = log(A=[WORK] * 8 + [0] * 4)
    assert len(calibrate.check("contagion", done)) and "no_open_site" in by_code(built(done))
    with pytest.raises(calibrate.InputError) as refusal:
        calibrate.fit("contagion", done)
    [remedy] = refusal.value.remedies
    assert built(done, **{remedy.section: remedy.keys}).finished == ()
    assert np.nansum(built(done, forecast={"hours": 6e5}).exposures["hours"][0, 8:]) == 6e5


def test_zeros_in_months_to_come_are_unfilled_rows():
    start = date.today().replace(day=1) - pd.DateOffset(months=8)
    problem = built(log(start=start, A=[WORK] * 8 + [0] * 4))
    assert problem.finished == ()
    assert (problem.exposures["hours"][0, 8:] == WORK).all()


def test_rows_of_0_hours_before_a_site_opens_change_nothing():
    zeros, gaps = (built(log(A=[WORK] * 12, B=[x] * 6 + [WORK] * 6)) for x in (0, GAP))
    assert zeros.study.data_hash == gaps.study.data_hash
    assert np.isnan(zeros.observed["recordables"][1, :6]).all()


def test_without_hours_a_site_is_finished_when_its_values_end():
    frame = log(A=[WORK] * 12, B=[WORK] * 6).drop(columns="hours")
    assert built(frame).finished == ("B",)


def test_a_backtest_keeps_the_later_hours_of_a_site_that_has_since_finished():
    study = calibrate.Study("contagion", log(A=[WORK] * 12, B=[WORK] * 8))
    assert build_problem(study, 6).exposures["hours"][1, 6:8].tolist() == [WORK, WORK]


def portfolio(**keys):
    """A rate of 3 everywhere. Done worked ten times Open's hours, until April of the last year."""
    hours = np.array([[2e5] * 24, [2e6] * 16 + [GAP] * 8])
    interventions = [{"name": "halve", "scale": {"a": 0.5}, "cost": 100}]
    columns = {"cases": 3 * hours / 2e5, "hours": hours}
    study = toy.study(columns, ("Open", "Done"), interventions=interventions, **keys)
    fit = toy.fit_of(study, 400, a=2, b=1, noise=1e-3)
    ones = np.ones_like(fit.posterior.draws["rate_scale_by_site"])
    draws = fit.posterior.draws | {"rate_scale_by_site": ones}
    return replace(fit, posterior=replace(fit.posterior, draws=draws))


def test_a_finished_site_adds_nothing_to_totals_costs_or_budgets():
    fit = portfolio()
    summary, bands = calibrate.summarize(fit), calibrate.predict(fit)
    means = summary.set_index(["site", "quantity"])["mean"]
    assert means["(all sites)", "cases"] == pytest.approx(36, rel=0.03)
    assert means["(all sites)", "hours"] == means["(new site)", "hours"] == 2.4e6
    assert set(bands.query("site == 'Done'")["kind"]) == {"fit"}
    ranking = calibrate.rank(fit, "effect")
    for table in (
        summary,
        ranking,
        calibrate.spend(fit, 100),
        calibrate.summarize(fit, horizon=3),
    ):
        assert "Done" not in set(table["site"])
    whole = ranking.set_index(["site", "intervention"]).loc["(all sites)", "halve"]
    assert (whole["cost"], whole["cases_avoided"]) == pytest.approx((100, 12))


def test_the_year_so_far_counts_what_a_finished_site_recorded():
    fit = portfolio(forecast={"from": date(2025, 1, 1), "to": date(2026, 3, 31)})
    summary = calibrate.summarize(fit)
    means = summary.set_index(["site", "quantity"])["mean"]
    assert means["Done", "cases"] == 120
    assert means["(all sites)", "cases"] == pytest.approx(120 + 45, rel=0.01)


def test_a_folder_keeps_its_finished_sites(cli, tmp_path):
    log(A=[WORK] * 12, B=[WORK] * 4 + [0] * 8).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'model = "contagion"\ndata.file = "log.csv"\n'
        "sampling = { draws = 25, warmup = 100, attempts = 1 }"
    )
    cli("fit", "study.toml", "--out", "out")

    results = calibrate.load("out")
    summary = calibrate.summarize(results, horizon=3, allow_failed=True)
    assert results.fit.problem.finished == ("B",)
    assert set(summary["site"]) == {"A", "(new site)", "(all sites)"}
