"""A forecast far from the record, on a toy whose rate is 3. All the data are made up."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import toy

import calibrate
from calibrate.forecast.bands import predictive
from calibrate.forecast.waterfall import Waterfall
from calibrate.report.departure import on_departure
from calibrate.store.results import Results

KNOWN = {"a": 2, "b": 1, "noise": 1e-3, "rate_scale": 1}


def fit_to(cases, hours=2e5, draws=None, **keys):
    study = toy.study({"cases": cases, "hours": hours}, **keys)
    return toy.fit_of(study, **KNOWN | (draws or {}))


def said(fit, horizon=None):
    tables = {"bands": calibrate.predict(fit, horizon)}
    return " ".join(on_departure(Results(fit.study, fit, tables)))


def test_nothing_is_said_of_a_small_gap_or_one_within_chance():
    assert not said(fit_to([3] * 24))
    assert not said(fit_to([250] * 24, 2e7))
    assert not said(fit_to([0] * 24, 1e4))


def test_more_hours():
    text = said(fit_to([3] * 24, forecast={"hours": 4.8e6}))
    assert "at 72 cases a year, is well above the 36 recorded in January 2025 to December" in text
    assert text.endswith("The main reason is more hours, 4,800,000 against 2,400,000.")


def test_a_record_that_the_fit_does_not_follow():
    text = said(fit_to([3] * 12 + [1] * 12), horizon=6)
    assert "at 36 cases a year, is well above the 12 recorded" in text
    assert "The main reason is that the record may be partly chance" in text


def test_fewer_hours_do_not_hide_a_higher_rate():
    text = said(fit_to([1] * 24, forecast={"hours": 8e5}))
    assert "cases per 200,000 hours, is well above the 1 recorded on average" in text


def test_a_finished_site():
    hours = np.array([[2e5] * 24, [2e6] * 16 + [np.nan] * 8])
    fit = fit_to(3 * hours / 2e5, hours, sites=("Open", "Done"))
    ones = np.ones_like(fit.posterior.draws["rate_scale_by_site"])
    text = said(replace(fit, posterior=fit.posterior.draws | {"rate_scale_by_site": ones}))
    assert "at 36 cases a year, is well below the 156 recorded" in text
    assert text.endswith("The main reason is that Done has finished.")


def test_a_step_late_in_the_record_and_more_hours_add_up_to_the_gap():
    keys = {"changes": [{"name": "New crew", "from": date(2025, 10, 1)}]}
    draws = {"cases_change_1": np.log(3), "cases_change_1_spell": 0}
    fit = fit_to([3] * 21 + [9] * 3, draws=draws, forecast={"hours": 3.6e6}, **keys)
    found = Waterfall(predictive(fit.forecast.joint, 0), fit.problem.headline)
    step, spell = fit.problem.discrepancy.components
    expected = {"finished": 0, "pooling": 0, "exposure": 27, "equations": 0, spell: 0, step: 81}
    assert found.record == 54
    assert found.steps() == pytest.approx(expected, abs=1e-6)
    assert f"largest first, are: {step.words}; more hours" in said(fit)


def test_a_series_that_is_no_count_is_compared_by_its_mean():
    study = toy.study({"index": [5.0] * 24})
    text = said(toy.fit_of(study, **KNOWN))
    assert "at 3 index, is well below the 5 recorded on average in January 2025" in text
    assert not said(toy.fit_of(study, **KNOWN | {"rate_scale": 1.5}))


def test_a_trend_is_named_in_plain_words():
    trend = {"cases_trend": 0.5, "cases_trend_drift": 0.5, "cases_trend_wander": 0}
    cases = (30 * np.exp(0.5 * (np.arange(24) - 11.5) / 12)).round()
    fit = fit_to(cases, 2e6, trend, discrepancy={"trend": True})
    assert said(fit).endswith("The main reason is the trend in the record.")
