"""A study's own ranges for a bundled model's levers, and levers of whole numbers."""

from collections import Counter

import numpy as np
import pytest
from SALib.sample import sobol as salib_sample

import calibrate
from calibrate import InputError
from calibrate.inference.problem import build_problem
from calibrate.inference.region import region_of

SEEN = []


def site(t, crews: int = 2, overtime=1.0):
    SEEN.append(crews)
    return {"cost": crews + overtime + 0 * t}


def study(crews=(1, 3)):
    levers = {"crews": {"range": crews}, "overtime": {"range": [0, 8**0.5]}}
    return calibrate.Study(site, times=[0, 1], levers=levers)


def whole(table, index):
    return table[(table["index"] == index) & (table["time"] == "")].set_index("factor")["value"]


@pytest.mark.parametrize("crews", [(1, 3), (0.2, 3.9)])
def test_whole_numbers_have_the_variance_of_equal_chances(crews):
    totals = whole(calibrate.sobol(study(crews), 1024), "ST")
    assert totals.tolist() == pytest.approx([0.5, 0.5], abs=0.01)


@pytest.mark.parametrize("method", ["morris", "shapley", "pawn", "salib"])
def test_each_whole_number_is_equally_likely(method):
    own = study()
    forward = calibrate.forward(own)
    SEEN.clear()
    if method == "salib":
        forward.batch(salib_sample.sample(forward.salib_problem, 256, seed=1))
    else:
        getattr(calibrate, method)(own, 1000)
    shares = {crews: count / len(SEEN) for crews, count in Counter(SEEN).items()}
    assert shares == pytest.approx(dict.fromkeys([1, 2, 3], 1 / 3), abs=0.035)


@pytest.mark.parametrize(
    ("method", "index"), [("morris", "mu"), ("oat", "swing"), ("factorial", "effect")]
)
def test_an_effect_is_that_of_the_whole_range(method, index):
    assert whole(getattr(calibrate, method)(study(), 16), index)["crews"] == pytest.approx(2)


def test_delta_sees_a_lever_that_settles_the_output():
    table = calibrate.delta(study(), 2000, factors="crews")
    assert whole(table, "delta")["crews"] > 0.5


def test_a_range_needs_two_whole_numbers():
    with pytest.raises(InputError, match="fewer than two whole"):
        study((1, 1.9))


def test_a_study_changes_a_bundled_levers_range():
    own = calibrate.Study.load("temeke", levers={"ERF": {"range": [2, 4]}})
    assert calibrate.forward(own, factors="ERF").salib_problem["bounds"] == [pytest.approx([2, 4])]
    ends = [calibrate.simulate("climate", {"ERF": end})["cost"].iloc[-1] for end in (2, 4)]
    own_model = calibrate.Study("climate", levers={"ERF": {"range": [2, 4]}})
    swings = whole(calibrate.oat(own_model, outputs="cost"), "swing")
    assert swings["ERF"] == pytest.approx(np.diff(ends)[0])
    (action,) = (each for each in build_problem(own).actions if each.name == "ERF")
    assert (action.moves[0].amount, action.label) == (4, "Compliance and outside inspection")


def test_the_emulator_is_made_to_hold_a_wider_range():
    other = [{"use": "training"}]
    own = calibrate.Study.load(
        "bls", levers={"production_incr": {"range": [0, 0.6]}}, interventions=other
    )
    assert region_of(build_problem(own)).reach["production_incr"] == (0, 0.6)


@pytest.mark.parametrize(
    ("levers", "message"),
    [
        ({"EFR": {"range": [2, 4]}}, "unknown lever of climate"),
        ({"ERF": {"range": [2, 40]}}, "out of range"),
        ({"ERF": {"range": [4, 2]}}, "put the low end first"),
    ],
)
def test_a_wrong_range_is_refused(levers, message):
    with pytest.raises(InputError, match=message):
        calibrate.Study("climate", levers=levers)
