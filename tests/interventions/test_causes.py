"""Hazards' shares, from the causes in an event log."""

from dataclasses import replace

import numpy as np
import pytest
import toy

import calibrate
from calibrate import InputError
from calibrate.data.hazards import ANY_FALL, HEIGHT, LEVEL, OTHER, UNREAD, count_hazards, hazard_of
from calibrate.interventions.causes import PRIOR_CASES, cases_by_hazard
from calibrate.study.study import with_parts

NATIONAL = 0.145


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


@pytest.mark.parametrize(
    ("kind", "causes"),
    [
        (HEIGHT, "Fall from height; FALL TO LOWER LEVEL; Fell off ladder; Slipped off scaffold"),
        (HEIGHT, "Ladder fall; Fell through skylight; Work at height; Fall into excavation"),
        (HEIGHT, "Falls from a height; Fell from truck; Slipped on ladder"),
        (LEVEL, "Slip, trip or fall on same level; Slip/trip; Tripped over cable; Slip on ice"),
        (LEVEL, "Fall on same level; Slips, trips or falls on same level; Fall at ground level"),
        (OTHER, "Struck by falling object; Falling material; Material fell from scaffold"),
        (OTHER, "Manual handling; Overexertion; Caught in/between; Cut; Electrocution; Other"),
        (OTHER, "Knife slipped; Hit by load falling from height; Contact with objects"),
        (HEIGHT, "Fell from roof to ground level; Fall from ladder onto ground level"),
        (HEIGHT, "Fell from ladder at level 3; Tripped over rebar and fell from scaffold"),
        (HEIGHT, "Slipped on plank and fell from height; Slipped off truck bed; Fell down shaft"),
        (HEIGHT, "Fall or slip from different level; Worker carrying material fell from ladder"),
        (HEIGHT, "Worker fell 10 feet; Jumps to lower level"),
        (LEVEL, "Fall not from height; Tripped on scaffold tube lying on ground"),
        (LEVEL, "Tripped on debris and fell"),
        (OTHER, "Burn at level 3; Cut hand at ground level; Grinder slipped and cut hand"),
        (OTHER, "Load slipped from sling; Slipped disc; Plywood fell from roof"),
        (OTHER, "Falling pipe from scaffold; Ladder fell on worker; Manual handling at height"),
        (OTHER, "Beam fell on worker; Pipe fell on foot; Hitting stationary objects"),
        (OTHER, "Hitting objects with a part of the body; Slide or cave-in; Mental stress"),
        (OTHER, "Sound and pressure; Biological factors; Pedestrian vehicular incident"),
        (OTHER, "Mechanical Construction Equipment; Excavation/Soil Work"),
        (HEIGHT, "Knocked off ladder by swinging load; Stepped off edge of slab; Fell into trench"),
        (HEIGHT, "Fall between joists; Crew member fell from truss; Fell backwards off podium"),
        (LEVEL, "Tripped and fell into wall; Slipped on oil from leaking hose"),
        (LEVEL, "Slip walking from cabin to work area; Lost footing on gravel"),
        (OTHER, "Hammer dropped from scaffold; Worker fell ill; Plank blown off roof"),
    ],
)
def test_the_usual_words_are_placed(kind, causes):
    assert {cause: hazard_of(cause) for cause in causes.split("; ")} == dict.fromkeys(
        causes.split("; "), kind
    )


@pytest.mark.parametrize(
    "cause",
    ["Fall", "Worker Fell", "Slips, trips and falls", "Falls, slips, trips", "Slip/Trip/Fall"],
)
def test_a_fall_of_no_stated_kind_is_split_as_nationally(cause):
    found = sorted_causes({cause: 239, "Cut": 100})
    assert (found.cases[HEIGHT], found.cases[LEVEL]) == pytest.approx((145, 94))
    assert taken_for(found, ANY_FALL) == (239, (cause,))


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
    assert (told.cases[HEIGHT], told.known, uses_national_shares(told)) == (20, 55, False)


def test_unknown_words_in_a_readable_log_do_not_inflate_the_share_of_falls():
    found = sorted_causes({"Fall from roof": 10, "Cut": 20, "Splinter": 10, "Unknown": 5})
    assert (found.cases[HEIGHT], found.known) == (10, 40)
    assert taken_for(found, UNREAD) == (10, ("Splinter",))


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
    assert table.loc[table["rank"] == 1, "intervention"].tolist() == [first]
    assert (table["prior_rank"] == 1).sum() > 10
    assert not {"training", "toolbox_talks"} & set(table["intervention"])


def test_the_causes_are_a_part_of_the_fingerprint():
    study = calibrate.Study.load("roofing")
    other = with_parts(study, table=replace(study.table, hazards={"": {OTHER: 1}}))
    assert np.array_equal(study.table.columns["recordables"], other.table.columns["recordables"])
    assert study.fingerprint != other.fingerprint
