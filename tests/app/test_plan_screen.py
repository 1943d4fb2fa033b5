import tomllib
from datetime import date
from pathlib import Path

import pytest

PLAN = "/studies/log/plan"
TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial"


def test_the_plan_becomes_the_study_file_and_is_run(page, log):
    page.drop(log())
    page.open(PLAN).send(
        {
            "target": 4.5,
            "hours:": 500_000,
            "trade": "236",
            "budget": 9000,
            "training:on": "on",
            "training:cost": 8000,
            "inspections:on": "on",
            "inspections:stage": "begun",
            "inspections:date": "2025-02-01",
            "incentives:on": "on",
            "incentives:stage": "in_place",
            "new:on": "on",
            "new:name": "Stretching",
            "new:cost": 500,
        }
    )
    year = {"from": date(2025, 1, 1), "to": date(2025, 12, 31)}
    written = {
        "model": "contagion",
        "data": {"file": "data/1/log.csv"},
        "options": {"trade": "236"},
        "forecast": {"target": 4.5, "hours": 500_000, **year},
        "review": {"budget": 9000},
        "in_place": ["incentives"],
        "interventions": [
            {"use": "training", "cost": 8000},
            {"use": "unstudied", "name": "Stretching", "cost": 500},
        ],
        "changes": [{"name": "Safety inspections", "use": "inspections", "from": date(2025, 2, 1)}],
    }
    assert (page.saved(), page.asked) == (written, ["log"])
    page.open(PLAN).send()
    assert page.saved() == written


def test_a_study_file_written_by_hand_keeps_its_meaning(page):
    page.drop((TUTORIAL / "september.xlsx").read_bytes(), "log.xlsx")
    own = '[[interventions]]\nname = "Walks"\nscale = { proac_man = 0.9 }\ncost = 1\n'
    text = (
        f'{(TUTORIAL / "study.toml").read_text()}reach = 0.5\n{own}[data]\nfile = "data/1/log.xlsx"'
    )
    (page.folder / "log" / "study.toml").write_text(text)
    page.open(PLAN).send()
    given, kept = tomllib.loads(text), page.saved()
    assert page.asked
    offers, kept_offers = given.pop("interventions"), kept.pop("interventions")
    assert kept == given
    assert len(kept_offers) == len(offers) and all(each in kept_offers for each in offers)


def test_a_firm_has_two_budgets_and_a_programme_three_prices_and_its_sites(page, log):
    fields = {"budget": 9000, "site_budget": 4000, "training:on": "on", "training:offered": "East"}
    prices = {"training:cost_per_worker": 20, "training:firm_cost": 500}
    page.drop(log(sites=["North", "East"])).send().send(fields | prices)
    saved = page.saved()
    assert saved["review"] == {"budget": 9000, "site_budget": 4000}
    offer = {"use": "training", "cost_per_worker": 20, "firm_cost": 500, "sites": ["East"]}
    assert saved["interventions"] == [offer]
    page.open(PLAN).send()
    assert page.saved() == saved


def test_sites_have_their_own_hours_and_dates(page, log):
    page.drop(log(sites=["North", "South", "East"])).send().send(
        {
            "hours:South": 600_000,
            "training:on": "on",
            "training:stage": "begun",
            "training:site": ["North", "East"],
            "training:date": ["2024-06-01", "2025-01-01"],
        }
    )
    assert page.saved()["forecast"]["hours"] == {"South": 600_000}
    assert page.saved()["changes"][0]["sites"] == {
        "North": date(2024, 6, 1),
        "East": date(2025, 1, 1),
    }


def test_a_financial_year(page, log):
    page.drop(log()).send().send({"start_month": 4})
    assert page.saved()["forecast"] == {"from": date(2025, 4, 1), "to": date(2026, 3, 31)}
    page.open(PLAN).send({"start_month": 1})
    assert "forecast" not in page.saved()


def test_last_years_hours_are_not_carried_into_the_next(page, log):
    page.drop(log()).send().send({"hours:": 500_000})
    plan = page.drop(log(25), to="/studies/log/file").send()
    assert ("planned were for another year" in plan.words, plan.fields["hours:"]) == (True, "")
    plan.send()
    assert "forecast" not in page.saved()


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"target": "nan"}, 'The target: "nan" does not fit'),
        ({"hours:": "1000"}, "360,000 hours have been worked"),
        ({"budget": "5"}, "needs programmes to choose from"),
        ({"budget": "5", "training:on": "on"}, 'the cost of "Safety training for workers"'),
        ({"training:on": "on", "training:stage": "begun"}, "needs a date"),
        (
            {"training:on": "on", "training:stage": "begun", "training:date": "2020-01-01"},
            "is before the records",
        ),
        ({"new:on": "on"}, "a name"),
    ],
)
def test_a_bad_plan_is_not_saved_and_stays_on_the_screen(page, log, typed, words):
    plan = page.drop(log()).send()
    before, screen = page.saved(), plan.send(typed)
    assert (screen.status, page.saved(), page.asked) == (400, before, [])
    assert words in screen.words
    assert {name: screen.fields[name] for name in typed} == typed


def test_a_share_given_in_percent_is_refused(page):
    plan = page.drop("Month,Inspections,Failed\n2025-01,40,8\n2025-02,50,9").send()
    assert "0.2 is 20%" in plan.send({"target": 20}).words


def test_a_plan_from_a_second_tab_is_kept_on_the_screen(page, log):
    first, second = page.drop(log()).send(), page.open(PLAN)
    first.send({"target": 2})
    refused = second.send({"target": 3})
    assert (refused.status, page.saved()["forecast"]) == (409, {"target": 2})
    refused.send()
    assert page.saved()["forecast"] == {"target": 3}


def test_a_target_is_converted_with_its_base_and_shown_before_any_run(page, log):
    page.drop(log()).send().send({"target": 4.5})
    screen = page.open(PLAN).send({"rate_per": "1,000,000 hours"})
    assert (screen.path, screen.fields["target"], page.asked) == (PLAN, "22.5", ["log"])
    assert "4.5 per 200,000 hours is now 22.5 per 1,000,000 hours" in screen.words
    screen.send({"rate_per": "100,000 hours", "target": 2})
    saved = page.saved()
    assert (saved["forecast"]["target"], saved["data"]["rate_per"]) == (2, "100,000 hours")


def test_a_base_that_is_changed_under_data_clears_the_target(page, log):
    page.drop(log()).send().send({"target": 4.5})
    screen = page.open("/studies/log/data").send({"data:rate_per": "1,000,000 hours"})
    assert "target of 4.5 would now mean something else" in screen.words
    assert "forecast" not in page.saved()


def test_another_base_cannot_alter_the_cases_that_a_files_rate_gives(page):
    rows = [f"2025-0{n},{40_000 + 10_000 * (n % 2)},{4 * (n % 2)}" for n in range(1, 8)]
    screen = page.drop("\n".join(["Month,Hours,TRIR", *rows])).send()
    before = page.saved()
    screen = screen.send({"rate_per": "100,000 hours"})
    assert (screen.status, page.saved()) == (400, before)
    assert "file's own rate, which is per 200,000 hours" in screen.words
