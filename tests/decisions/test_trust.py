"""Equations that lost to a baseline, or have wrong signs, give directions and no advice."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import toy

import calibrate
from calibrate.api import jobs
from calibrate.decisions.findings import Ranking
from calibrate.forecast.baseline_scores import BaselineScores, SeriesScores
from calibrate.reporting import screens
from calibrate.store import migrate
from calibrate.store.results import Results

CLIMATE = Path(__file__).parents[1] / "stored" / "format_1_cases" / "climate" / "results"
ADVICE = ["rank", "p_best", "prior_rank", "prior_p_best", "value", "net_benefit", "p_pays"]
OFFERS = [
    {"name": "Small", "scale": {"b": 0.5}, "cost": 1},
    {"name": "Large", "scale": {"a": 0.5}, "cost": 1},
]
MIXED = [
    {"name": "No violations", "scale": {"proac_man": 0.3}, "cost": 1},
    {"use": "fall_protection", "cost": 1},
    {"use": "training", "cost": 1},
]


def scored(fit, verdict):
    scores = SeriesScores(fit.problem.series[0].column, 8, 2.0, {"constant": 1.0}, verdict, {})
    return replace(fit, baselines=BaselineScores(series=(scores,)))


def advised(fit, **keys):
    return jobs.with_ranking(Results(fit.study, fit), fit.forecast, **keys)


@pytest.mark.parametrize("verdict", ["better", "level"])
def test_equations_that_did_not_lose_advise(verdict):
    results = advised(scored(toy.fit_of(toy.study(interventions=OFFERS), 400), verdict), budget=1)
    assert screens.on_run(results)[0].startswith('The first choice is "Large"')
    assert {"budget", "information"} <= set(results.found)
    assert "unranked" not in results.tables["ranking"]


@pytest.mark.parametrize("sites", [("",), ("A", "B")])
@pytest.mark.parametrize("fault", ["lost to a baseline", "wrong signs"])
def test_indices_and_directions_are_all_that_is_left(fault, sites, monkeypatch, told):
    monkeypatch.setattr(toy, "MODEL", replace(toy.MODEL, has_wrong_signs=fault == "wrong signs"))
    fit = toy.fit_of(toy.study(interventions=OFFERS, sites=sites), 400)
    fit = scored(fit, "better" if fault == "wrong signs" else "worse")
    results = advised(fit, by="value", budget=1, cost_per_case=9)
    table = results.tables["ranking"]
    assert set(results.found) == {"sensitivity", "ranking"}
    assert table[ADVICE].isna().all(axis=None) and set(table["unranked"]) == {fault}
    assert (table["total_index"] > 0).all() and (table["effect"] < 0).all()
    assert screens.on_run(results)[0].startswith("No advice can be given.")
    page = screens.files_of(jobs.with_bands(results))["report.html"].decode()
    assert "helps, in the equations" in page
    for words in ("first choice is", "First choice", "Chance best", "best plan", "rank first"):
        assert words not in page
    assert calibrate.rank(fit)["rank"].isna().all() and told[-1].code == "advice_withheld"
    for asked in (calibrate.spend, calibrate.value_of_information):
        with pytest.raises(calibrate.InputError, match="no first choice and no budget"):
            asked(fit, 1)


def test_measured_programmes_are_chosen_among_themselves():
    def fit_with(offers):
        return toy.fit_of(calibrate.Study.load("bls", interventions=offers), 200)

    mixed = scored(fit_with(MIXED), "worse")
    results, alone = advised(mixed, by="effect", budget=1), fit_with(MIXED[1:])
    table = results.tables["ranking"]
    assert table["intervention"].iloc[-1] == "No violations" and pd.isna(table["rank"].iloc[-1])
    shared = ["intervention", "rank", "p_best"]
    expected = calibrate.rank(alone, "effect")[shared]
    pd.testing.assert_frame_equal(table[shared][:-1], expected, check_dtype=False)
    chosen = ["intervention", "chosen", "gain"]
    pd.testing.assert_frame_equal(
        results.tables["budget"][chosen], calibrate.spend(alone, 1)[chosen]
    )
    words = " ".join(screens.on_run(results))
    assert 'leave out what rests on them: "No violations"' in words

    # As an earlier release ranked them.
    stored = replace(advised(replace(mixed, baselines=None), budget=1), fit=mixed)
    assert stored[Ranking].leaders[0].label == "No violations"
    remade = migrate.without_barred_advice(stored)
    assert remade[Ranking].leaders[0].rank == 1 and remade[Ranking].leaders[0].is_measured
    assert "budget" not in remade.found
    assert "nan" not in " ".join(screens.on_run(remade)).split()


def test_a_users_own_figure_for_injuries_does_not_rest_on_the_equations():
    offers = [{"name": "Own", "reduces": {"accident_rate": 0.4}, "cost": 1}, *MIXED[1:]]
    fit = toy.fit_of(calibrate.Study.load("bls", interventions=offers), 200)
    sound, lost = (advised(scored(fit, each), budget=1).tables for each in ("better", "worse"))
    assert lost["ranking"]["intervention"].iloc[0] == "Own"
    for name in ("ranking", "budget"):
        pd.testing.assert_frame_equal(lost[name], sound[name])


def test_a_stored_folder_opens_whole_and_loses_its_advice_when_written_again(tmp_path):
    folder = Path(shutil.copytree(CLIMATE, tmp_path / "climate"))
    stored = calibrate.load(folder).tables["ranking"]
    assert stored["rank"].notna().all()
    assert "No advice can be given" in calibrate.report(folder).read_text()
    remade = calibrate.load(folder).tables["ranking"]
    assert remade["rank"].isna().all() and not (folder / "information.csv").exists()
    assert sorted(remade["effect"]) == sorted(stored["effect"])
