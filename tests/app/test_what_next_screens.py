"""Indicators and trades on the Plan screen, and the pilot's screen. All the data are made up."""

from datetime import date

import pytest

STUDY = "/studies/log"


def firm(log, overtime="7.5"):
    header, *rows = log(sites=("East", "North", "South", "West <b>")).splitlines()
    trades = {"E": "Roofing", "N": "238210", "S": "", "W": "Framers"}
    rows = [f"{row},{trades[row[0]]},{overtime},{n % 5},{n},Ann" for n, row in enumerate(rows)]
    return "\n".join([f"{header},Trade,Overtime %,Near misses,Cards YTD,Manager", *rows])


def test_the_plan_offers_the_spare_figures_as_indicators(page, log):
    page.drop(firm(log))
    plan = page.open(f"{STUDY}/plan")
    assert "Near misses written down Overtime % Programmes" in plan.words
    again = plan.send({"indicator": ["", "near_misses", "Overtime %"], "only_save": ""})
    assert page.saved()["indicators"] == ["near_misses", "Overtime %"]
    assert again.fields.getlist("indicator") == ["", "near_misses", "Overtime %"]
    again.send({"indicator": "", "only_save": ""})
    assert "indicators" not in page.saved()


def test_a_ticked_column_with_a_slip_is_refused_before_the_run(page, log):
    page.drop(firm(log).replace(",7.5,", ",7.5.1,", 1))
    refused = page.open(f"{STUDY}/plan").send({"indicator": ["", "Overtime %"]})
    assert refused.status == 400 and 'row 2, "Overtime %"' in refused.words
    assert "indicators" not in page.saved() and not page.asked


def test_an_indicator_that_a_later_file_lacks_can_be_dropped(page, log):
    page.drop(firm(log))
    page.open(f"{STUDY}/plan").send({"indicator": ["", "Overtime %"], "only_save": ""})
    later = page.drop(firm(log).replace("Overtime %", "Rain"), to=f"{STUDY}/file")
    later.press("Do not test it")
    assert "indicators" not in page.saved()


def test_only_a_trade_that_was_changed_is_written_to_the_study(page, log):
    page.drop(firm(log))
    plan = page.open(f"{STUDY}/plan")
    shown = [plan.fields[f"trade:{site}"] for site in ("East", "North", "South", "West <b>")]
    assert shown == ["23816", "23821", "23", "23813"]
    plan.send({"trade:South": "2373", "trade": "238"})
    assert page.saved()["trades"] == {"South": "2373"}


@pytest.fixture(scope="module")
def finished(start_page, tmp_path_factory, log):
    page = start_page(tmp_path_factory.mktemp("studies"))
    page.drop(log(sites=("East", "North", "South", "West <b>")))
    page.study().save(page.saved() | {"discrepancy": {"rivals": False}})
    page.open(f"{STUDY}/plan").send({"training:on": "on"})
    page.wait()
    return page


def test_a_pilot_becomes_a_dated_change(finished):
    assert "No pilot at this firm" in finished.open(f"{STUDY}/pilot").words
    screen = finished.open(f"{STUDY}/pilot?programme=training&fall=80")
    assert "A pilot could show a fall of 80%" in screen.words
    assert "West <b>" in screen.words and "West <b>" not in screen.source
    sites, start = screen.fields.getlist("site"), date.fromisoformat(screen.fields["start"])
    assert 0 < len(sites) < 4 and start > date.today()
    plan = screen.send()
    [change] = finished.saved()["changes"]
    assert change == {"name": change["name"], "use": "training", "from": start, "sites": sites}
    assert plan.fields.getlist("training:site") == sites
    assert "already" in screen.send().words and len(finished.saved()["changes"]) == 1


def test_a_fall_that_is_no_percentage_is_refused(finished):
    assert finished.open(f"{STUDY}/pilot?fall=130").status == 400
