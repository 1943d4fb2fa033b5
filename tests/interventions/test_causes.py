"""Hazards' shares, from the causes in an event log."""

from dataclasses import replace

import numpy as np
import pytest
import toy

import calibrate
from calibrate import InputError
from calibrate.data.hazards import (
    ANY_FALL,
    BLANK,
    HEIGHT,
    LEVEL,
    OTHER,
    UNCLEAR,
    count_hazards,
    sort_causes,
)
from calibrate.interventions.causes import PRIOR_CASES, cases_by_hazard
from calibrate.study.study import with_parts

NATIONAL = 11_150 / 79_890


def sorted_causes(*sites, **stated):
    names = tuple("ABC"[: len(sites)]) if len(sites) > 1 else ("",)
    hazards, notices = count_hazards(dict(zip(names, sites, strict=True)), stated, "log.csv")
    found = cases_by_hazard(replace(toy.study(sites=names).table, hazards=hazards))
    return replace(found, notices=(*notices, *found.notices))


def taken_for(found, hazard):
    """The cases and the causes that the notes give to this hazard."""
    [note] = [each for each in found.notices if each.values.get("hazard") == hazard]
    return note.values["cases"], note.quotes


def uses_national_shares(found):
    return "national_shares" in [each.code for each in found.notices]


def mean_share(found, hazard=HEIGHT):
    own, rest = found.share(hazard)
    return own / (own + rest)


def test_each_text_gets_its_hazard_and_the_studys_own_placing_wins():
    texts = ["Trench caved in", "Absturz", "", "Unsafe act", "Fall", "Trench caved in", "Cut"]
    assert sort_causes(texts, {"vehicle": ["absturz"], "caught_in": ["Cut"]}) == {
        "Trench caved in": "collapse",
        "Absturz": "vehicle",
        "": BLANK,
        "Unsafe act": UNCLEAR,
        "Fall": ANY_FALL,
        "Cut": "caught_in",
    }


@pytest.mark.parametrize(
    "cause",
    ["Fall", "Worker Fell", "Slips, trips and falls", "Falls, slips, trips", "Slip/Trip/Fall"],
)
def test_a_fall_of_no_stated_kind_is_split_as_nationally(cause):
    found = sorted_causes({cause: 2386, "Cut": 100})
    assert (found.cases[HEIGHT], found.cases[LEVEL]) == pytest.approx((1115, 1271))
    assert taken_for(found, ANY_FALL) == (2386, (cause,))


def test_a_share_is_the_beta_binomial_posterior_and_blanks_do_not_count():
    found = sorted_causes({"Fall from roof": 12, "Cut": 8, "": 50})
    assert mean_share(found) == pytest.approx((PRIOR_CASES * NATIONAL + 12) / (PRIOR_CASES + 20))
    assert taken_for(found, HEIGHT) == (12, ("Fall from roof",))


def test_causes_that_name_no_mechanism_do_not_pass_for_no_falls():
    causes = {"Unsafe act": 30, "Absturz": 20, "Wrong tool": 5}
    found = sorted_causes(causes)
    assert mean_share(found) == pytest.approx(NATIONAL)
    assert uses_national_shares(found)
    told = sorted_causes(causes, fall_from_height=["absturz"], other=["Unsafe act"])
    assert (told.cases[HEIGHT], told.known, uses_national_shares(told)) == (20, 50, False)


def test_an_unclear_text_is_left_out_of_the_shares():
    found = sorted_causes({"Fall from roof": 10, "Cut": 20, "Splinter": 10, "Unknown": 5})
    assert (found.cases[HEIGHT], found.known) == (10, 40)
    assert taken_for(found, UNCLEAR) == (5, ("Unknown",))


def test_each_site_has_its_own_share_and_a_new_one_the_firms():
    high, low, none, new = mean_share(sorted_causes({"Fall from roof": 40}, {"Cut": 40}, {}))
    assert high > 0.8 > none > 0.15 > low
    # Beside a prior of 10 cases, a site's 40 count as 8 for another site.
    assert none == new == pytest.approx((PRIOR_CASES * NATIONAL + 8) / (PRIOR_CASES + 16))


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"fall_from_hieght": ["Cut"]}, 'did you mean "fall_from_height"'),
        ({"other": ["Cutt"]}, 'did you mean "Cut"'),
        ({"other": ["Cut"], "same_level_fall": ["cut"]}, "under two hazards"),
    ],
)
def test_a_slip_in_the_studys_own_sorting_is_refused(stated, message):
    with pytest.raises(InputError, match=message):
        sorted_causes({"Cut": 3}, **stated)


@pytest.mark.parametrize(
    ("study", "first"), [("roofing", "fall_protection"), ("fit_out", "slip_prevention")]
)
def test_two_sites_causes_lead_to_different_first_choices(study, first):
    keys = {"parameters": {"rate_scale": 1.0}, "discrepancy": {"trend": False}}
    table = calibrate.rank(toy.fit_of(calibrate.Study.load(study, **keys)))
    assert table.loc[table["place_by_cases"] == 1, "intervention"].tolist() == [first]
    assert (table["prior_rank"] == 1).sum() > 10
    assert not {"training", "toolbox_talks"} & set(table["intervention"])


def test_the_causes_are_a_part_of_the_fingerprint():
    study = calibrate.Study.load("roofing")
    other = with_parts(study, table=replace(study.table, hazards={"": {OTHER: 1}}))
    assert np.array_equal(study.table.columns["recordables"], other.table.columns["recordables"])
    assert study.fingerprint != other.fingerprint
