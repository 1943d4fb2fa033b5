"""Dated changes at some sites, and from the catalogue. All the data are simulated."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import calibrate
from calibrate.decisions.outcomes import outcomes
from calibrate.inference.problem import build_problem
from calibrate.interventions import catalogue

MONTHS = pd.date_range("2023-01-01", periods=24, freq="MS")
STARTS = {"A": date(2024, 1, 1), "B": date(2024, 4, 16)}


def log(ratio=0.6):
    """Every site's rate falls by a third in 2024, and the programme acts on top of that."""
    rng, rows = np.random.default_rng(0), []
    for site in "ABCD":
        begun = pd.Timestamp(STARTS.get(site, date.max.replace(year=2100))) <= MONTHS
        expected = 90 * np.where(MONTHS.year == 2024, 2 / 3, 1) * np.where(begun, ratio, 1)
        cases = rng.poisson(expected)
        rows.append(
            pd.DataFrame({"site": site, "date": MONTHS, "hours": 5e6, "recordables": cases})
        )
    return pd.concat(rows)


def built(**change):
    return build_problem(calibrate.Study("contagion", log(), changes=[{"name": "It", **change}]))


def component(problem, name):
    return next(each for each in problem.discrepancy.components if each.name == name)


def test_each_site_has_its_own_date_and_the_others_have_none():
    problem = built(sites=STARTS)
    after = component(problem, "recordables_change_1").after(24)
    assert after.sum(axis=1).tolist() == [12, 8.5, 0, 0, 0]
    steps = [problem.discrepancy.steps(problem.series[0], site) for site in range(4)]
    assert steps == [[12], [15.5], [], []]
    spell = component(problem, "recordables_change_1_spell").periods
    assert np.flatnonzero(spell[0]).tolist() == list(range(6, 12))
    assert not spell[2:].any() and not (spell[:, :24] + after > 1).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sites": {"E": date(2024, 1, 1)}}, 'unknown site "E"'),
        ({"sites": ["A"]}, '"from" is missing'),
        ({"sites": [], "from": 2024}, "names none"),
        ({"sites": STARTS, "from": 2024}, 'leave out "from"'),
        ({"sites": {"A": date(2026, 1, 1)}}, "needs data before and after"),
        ({"from": 2024, "pending": True}, "the data go on after 2024"),
        ({"from": 2024, "use": "trainning"}, 'did you mean "training"'),
    ],
)
def test_a_change_that_cannot_be_placed_is_refused(change, message):
    with pytest.raises(calibrate.InputError, match=message):
        built(**change)


def test_a_pending_change_is_left_out_and_the_others_keep_their_numbers():
    later = {"name": "Later", "sites": {"A": 2026, "Unopened": 2024}, "use": "training"}
    changes = [later | {"pending": True}, {"name": "It", "from": 2024}]
    given = {"recordables_change_1": 0.1, "recordables_change_1_spell_spread": 0.3}
    given["recordables_change_2"] = 0.2
    problem = build_problem(calibrate.Study("contagion", log(), changes=changes, parameters=given))
    assert problem.fixed["recordables_change_2"] == 0.2
    assert not [name for name in problem.parameters if "change_1" in name]
    assert "training" in [action.name for action in problem.actions]


def test_a_programme_starts_from_its_studies_and_is_not_advised_again():
    problem = built(use="training", **{"from": 2024})
    prior, ratio = problem.priors["recordables_change_1"], catalogue.ratios()["training"]
    assert np.exp(prior.quantile([0.05, 0.95])) == pytest.approx(ratio.quantile([0.05, 0.95]))
    assert "training" not in [action.name for action in problem.actions]


def test_equipment_acts_on_its_hazards_share():
    problem = built(use="slip_prevention", sites=STARTS)
    change = component(problem, "recordables_change_1")
    size = change.size({change.name: np.log([0.5]), **problem.fixed})
    assert np.exp(size) == pytest.approx(1 - 3_980 / 79_890 / 2, abs=1e-4)


def test_controls_tell_a_programme_from_a_general_fall_and_the_ranking_learns_it():
    fit = calibrate.fit(
        "contagion",
        log(0.7),
        changes=[{"name": "It", "sites": STARTS, "use": "training"}],
        interventions=[{"use": "training"}],
        sampling={"draws": 150, "warmup": 200, "attempts": 1},
    )
    ratio = np.exp(fit.posterior.draws["recordables_change_1"]).mean()
    # Between the truth and the catalogue's 0.98, and far from the 0.47 of before and after alone.
    assert 0.66 < ratio < 0.85
    cases = outcomes(fit.forecast.joint, [(), (0,)], "test").cases.mean(axis=1)
    assert (cases[1] / cases[0])[:5] == pytest.approx([1, 1, ratio, ratio, ratio], abs=0.02)
