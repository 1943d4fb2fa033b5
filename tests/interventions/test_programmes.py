"""Programmes of the catalogue on the contagion model, against their log-normal closed forms."""

import numpy as np
import pandas as pd
import pytest
import toy

import calibrate
from calibrate import InputError
from calibrate._core.notices import Kind, of_kind
from calibrate.interventions import catalogue

LEVERS = ["safe_goal", "proac_man", "contagion", "production_incr"]
LOG = pd.DataFrame(
    {"date": pd.date_range("2024-01-01", periods=12, freq="MS"), "hours": 2e5, "recordables": 3}
)


def study(*interventions, log=LOG, fixed=(), **keys):
    parameters = {"rate_scale": 1.0, **dict(fixed)}
    keys |= {"parameters": parameters, "discrepancy": {"trend": False}}
    return calibrate.Study("contagion", log, interventions=list(interventions), **keys)


def site(*interventions, **keys):
    """A fit whose posterior is the prior: an ordinary site."""
    return toy.fit_of(study(*interventions, **keys))


def ratios(fit, *names):
    """[draw, forecast period]: the accident rate with these interventions, over that without."""
    joint = fit.forecast.joint
    actions = [each for each in fit.problem.actions if each.name in names]
    assert len(actions) == len(names)
    after, before = (joint.outputs(["accident_rate"], some) for some in (actions, ()))
    return (after["accident_rate"] / before["accident_rate"])[:, 0, len(LOG) :]


def mean_ratio(name):
    given = catalogue.ratios()[name].arguments
    return np.exp(given["mu"] + given["sigma"] ** 2 / 2)


@pytest.fixture(scope="module")
def ordinary():
    return site()


@pytest.fixture(scope="module")
def ranking(ordinary):
    return calibrate.rank(ordinary).set_index("intervention")


@pytest.mark.parametrize(
    "name", [n for n, each in catalogue.programmes().items() if not each.hazard]
)
def test_ordinary_sites_get_the_measured_effect_with_or_without_a_lever(ordinary, name):
    logs, measured = np.log(ratios(ordinary, name)[:, -1]), catalogue.ratios()[name].arguments
    assert logs.mean() == pytest.approx(measured["mu"], abs=0.003)
    # The model adds some differences between sites, and should add few.
    assert 0.99 < logs.std() / measured["sigma"] < 1.15


@pytest.mark.parametrize("name", ["fall_protection", "slip_prevention"])
def test_equipment_acts_on_the_national_share_where_no_cause_is_known(ordinary, name):
    share = catalogue.programmes()[name].national_share
    assert 1 - ratios(ordinary, name).mean() == pytest.approx(share * (1 - mean_ratio(name)), 0.04)


def test_the_defaults_keep_the_levers_and_none_is_large_or_sure(ranking):
    assert set(ranking.index) == {*LEVERS, *catalogue.figures("programmes")}
    assert ranking["effect_percent"].abs().max() < 25
    assert ranking["p_best"].max() < 0.6
    assert ranking["basis"].drop("production_incr").eq("evidence").all()
    assert ranking.loc["production_incr", "basis"] == "model"
    assert not ranking["label"].str.contains("_").any()


def test_the_whole_range_stays_as_the_ceiling_and_in_the_indices(ordinary, ranking):
    whole = calibrate.rank(site({"name": "all", "set": {"proac_man": 0.2}}), "effect").iloc[0]
    ceilings = ranking.loc[["proac_man", "management_system"], "ceiling_percent"]
    assert ceilings.tolist() == pytest.approx([whole["effect_percent"]] * 2, abs=0.2)
    assert np.isnan(ranking.loc["training", "ceiling_percent"])
    totals = calibrate.sobol(ordinary, 256, factors="levers").query("time == '' and index == 'ST'")
    assert totals["factor"].tolist() == [*LEVERS, "posterior"]
    assert totals.set_index("factor")["value"][LEVERS].idxmax() == "proac_man"


def test_a_well_run_site_gains_less_from_management_and_one_at_the_safe_end_nothing():
    lax, strict, safest = (
        1 - ratios(site(fixed={"proac_man": value}), "management_system").mean()
        for value in (0.6, 0.25, 0.2)
    )
    assert lax > 1.5 * strict > 0
    assert safest == pytest.approx(0, abs=1e-12)


def test_programmes_on_one_lever_overlap_and_others_multiply():
    fit = site(fixed={"proac_man": 0.4})

    def beyond_the_product(first, second):
        one, other = ratios(fit, first), ratios(fit, second)
        return (ratios(fit, first, second) / (one * other))[(one < 0.95) & (other < 0.95)]

    assert beyond_the_product("management_system", "inspections").mean() > 1.002
    assert beyond_the_product("management_system", "training") == pytest.approx(1)


def test_reach_and_a_start_date_dilute_the_effect_and_twice_is_no_more_than_once():
    fit = site(
        {"use": "training"},
        {"use": "training", "name": "again"},
        {"use": "training", "name": "some", "reach": 0.25},
        {"use": "training", "name": "late", "from": "2025-10-01"},
    )
    whole = ratios(fit, "training")
    assert 1 - ratios(fit, "some") == pytest.approx((1 - whole) / 4)
    assert ratios(fit, "late") == pytest.approx(np.where(np.arange(12) < 9, 1, whole))
    assert ratios(fit, "training", "again") == pytest.approx(whole)


@pytest.mark.parametrize("name", ["training", "management_system"])
def test_a_programme_that_starts_inside_a_month_gets_its_share_of_it(name):
    fit = site({"use": name}, {"use": name, "name": "late", "from": "2025-04-25"})
    share = np.array([0, 0, 0, 6 / 30, *[1] * 8])
    assert 1 - ratios(fit, "late") == pytest.approx((1 - ratios(fit, name)) * share)


def test_unstudied_programmes_are_typical_and_each_is_its_own():
    fit = site(*({"use": "unstudied", "name": name} for name in ("Stretching", "Posters")))
    one, other = ratios(fit, "Stretching"), ratios(fit, "Posters")
    assert one.mean() == pytest.approx(mean_ratio("unstudied"), abs=0.002)
    assert ratios(fit, "Stretching", "Posters") == pytest.approx(one * other)


def test_apply_finds_a_renamed_programme_and_refuses_another_in_the_users_words():
    fit = site({"use": "training", "name": "Course"})
    assert "Course" in set(calibrate.summarize(fit, apply=["training"])["scenario"])
    with pytest.raises(InputError, match=r'"ISO 45001" is not among .*; use one of Course, or'):
        calibrate.summarize(fit, apply=["ISO 45001"])


def test_what_is_in_place_is_left_out_under_any_of_its_names():
    names = {each.name for each in site(in_place=["ISO 45001", "proac_man"]).problem.actions}
    assert names == {*LEVERS, *catalogue.figures("programmes")} - {"management_system", "proac_man"}
    listed = site({"use": "training"}, {"use": "COR", "name": "Audit"}, in_place=["certification"])
    assert [each.name for each in listed.problem.actions] == ["training"]


@pytest.mark.parametrize("name", ["proac_man", "toolbox_talks", "Toolbox talks"])
def test_apply_takes_a_lever_or_a_programme_and_gives_a_small_change(ordinary, name, told):
    rates = calibrate.summarize(ordinary, apply=[name]).query("quantity == 'accident_rate'")
    assert rates["mean"].iloc[1] / rates["mean"].iloc[0] == pytest.approx(
        mean_ratio("unstudied"), abs=0.01
    )
    assert not of_kind(Kind.CAVEAT, told)


def test_a_users_own_change_keeps_its_meaning_and_gets_a_caveat_if_beyond_any_study(told):
    fit = site(
        {"name": "huge", "set": {"proac_man": 0.2}},
        {"name": "modest", "scale": {"proac_man": 0.9}},
        fixed={"proac_man": 0.5},
    )
    table = calibrate.rank(fit, "effect").set_index("intervention")
    assert table.loc["huge", "effect_percent"] < -55
    assert table.loc[["huge", "modest"], "basis"].eq("user").all()
    calibrate.predict(fit, set={"proac_man": 0.2})
    calibrate.predict(fit, set={"proac_man": 0.45})
    first, second = (each.values["label"] for each in told if each.code == "beyond_measured")
    assert first == "huge" and second.endswith("= 0.2")


def test_another_objective_gets_only_the_levers_and_no_claim_of_evidence():
    actions = site(objective={"minimize": "violation_ratio"}).problem.actions
    assert [(each.name, each.basis) for each in actions] == [(name, "model") for name in LEVERS]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"interventions": [{"use": "managment_system"}]}, 'did you mean "management_system"'),
        ({"interventions": [{"use": "ISO 54001"}]}, 'did you mean "management_system"'),
        ({"interventions": [{"use": "zzz"}]}, "use one of management_system, inspections"),
        ({"in_place": ["toolbox"]}, 'in_place: unknown programme "toolbox"; did you mean'),
        ({"interventions": [{"use": "training", "reach": 60}]}, "0.6 for 60%"),
        ({"interventions": [{"use": "training", "scale": {"contagion": 0.5}}]}, "keep use"),
        ({"interventions": [{"use": "training"}] * 2}, "rename one"),
        ({"interventions": [{"scale": {"contagion": 0.5}}]}, '"name" is missing'),
        (
            {"interventions": [{"use": "training"}], "objective": {"maximize": "productivity"}},
            "measured its effect on accident_rate",
        ),
    ],
)
def test_a_slip_is_refused_with_its_remedy(keys, message):
    with pytest.raises(InputError, match=message):
        calibrate.check("contagion", LOG, **keys)


def test_a_model_with_no_injury_rate_takes_no_programme():
    with pytest.raises(InputError, match="on injury rates"):
        calibrate.check("inspections", interventions=[{"use": "inspections"}])


def test_the_catalogue_is_listed_with_its_figures_and_studies(cli):
    text = " ".join(cli("list", "interventions").out.split())
    for name, programme in catalogue.programmes().items():
        assert f"{name}: {programme.label}" in text
        assert f"Rate ratio {np.exp(programme.ratio.arguments['mu']):.2f} (" in text
    assert "doi:10.1126/science.1215191" in text
