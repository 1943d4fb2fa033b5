"""The Data screen as an editor of the plan, on simulated workbooks whose totals are known."""

import csv
import re
from pathlib import Path

import pytest

from calibrate.app.study_folder import FINISHED, to_toml

CASES = Path(__file__).parents[1] / "data" / "cases"
with (CASES / "expected.csv").open() as file:
    EXPECTED = {row["file"]: row for row in csv.DictReader(file)}
# The workbooks that need no answer, and the answers that the others need.
WORKBOOKS = {
    "one_sheet_reworded.xlsx": (),
    "sites_and_roll_up.xlsx": (),
    "log_and_wide_hours.xlsx": (),
    "log_and_mh.xlsx": (),
    "log_with_tick.xlsx": (),
    "parts_and_total.xlsx": (),
    "site_called_target.xlsx": ("A site",),
    "dashboard_log_hours.xlsx": ('"Incident register"',),
    "log_site_misspelt.xlsx": ('"North Depot"',),
}
GRADES = "Date,Type,Injured person\n" + "\n".join(
    f"2025-0{1 + n % 3}-{10 + n},{kind},Worker {n}"
    for n, kind in enumerate(["Grade A", "Grade A", "Grade B", "Near miss", "Grade A", "Grade C"])
)
NEWER = "/studies/log/file"


def given(page, name):
    return page.drop((CASES / name).read_bytes(), f"log{Path(name).suffix}")


def figures(screen):
    return [
        int(screen.total(each).replace(",", "")) for each in ("hours worked", "recordable cases")
    ]


def right(name):
    return [int(EXPECTED[name][each]) for each in ("hours", "recordables")]


def as_if_run(page):
    page.study().inside(FINISHED).write_bytes(to_toml(page.saved()))


@pytest.mark.parametrize(("name", "answers"), WORKBOOKS.items())
def test_a_workbook_gives_its_totals_and_so_does_its_saved_plan(page, name, answers):
    screen = given(page, name)
    assert page.saved()["model"] == "contagion"
    screen = screen.press(*answers) if answers else screen
    assert figures(screen) == right(name)
    assert screen.send().path.endswith("/plan")
    assert {"sheet", "columns", "seen"} <= page.saved()["data"].keys()
    assert figures(page.open(screen.path)) == right(name)


def test_an_edit_of_one_type_moves_only_its_rows_and_can_be_taken_back(page):
    screen = given(page, "log_with_tick.xlsx")
    name = "Property damage / not Recordable?"
    rows = int(screen.words.partition("Counted as ")[2].partition(name)[2].split()[0])
    near_misses = int(screen.total("near misses written down"))
    screen = screen.send({f"type:{name}": "near_misses"})
    assert figures(screen) == right("log_with_tick.xlsx")
    changed = f"Before After near misses written down {near_misses} {near_misses + rows}"
    assert changed in screen.words and f'The type "{name}": Near misses' in screen.words
    screen = screen.send({"take_back": 0})
    assert int(screen.total("near misses written down")) == near_misses
    assert "Take back" not in screen.words


def test_a_total_and_its_parts_are_refused_and_the_parts_alone_are_not(page):
    screen, before = given(page, "parts_and_total.xlsx"), page.saved()
    parts = {f"data:role:{whose} hours": "hours" for whose in ("Employee", "Subcontractor")}
    refused = screen.send(parts)
    assert (refused.status, page.saved()) == (400, before)
    assert '"Total hours" already holds' in refused.words
    screen = refused.send({"data:role:Total hours": "ignore"})
    assert figures(screen) == right("parts_and_total.xlsx")
    assert "changed none of these totals" in screen.words
    assert screen.send({"take_back": 2}).status == 400


def test_any_sheets_are_ticked(page):
    screen = given(page, "sites_and_roll_up.xlsx")
    first, *others = sheets = screen.fields.getlist("data:sheet")[1:]
    one = screen.send({"data:sheet": [first]})
    rest = figures(screen := one.send({"data:sheet": others}))
    assert [a + b for a, b in zip(figures(one), rest, strict=True)] == right(
        "sites_and_roll_up.xlsx"
    )
    assert screen.send({"data:sheet": [""]}).status == 400
    assert figures(screen.send({"data:sheet": sheets})) == right("sites_and_roll_up.xlsx")


def test_the_roll_up_cannot_be_ticked_with_its_sites(page):
    screen = given(page, "sites_and_roll_up.xlsx")
    every = re.findall(r'type="checkbox" name="data:sheet" value="(.*?)"', screen.source)
    assert "<dt>hours worked" not in screen.send({"data:sheet": every}).source


def test_the_sheet_of_hours_is_named_or_none_is(page):
    screen = given(page, "log_and_wide_hours.xlsx")
    hours = screen.fields.getlist("data.hours:sheet")
    screen = screen.send({"data.hours:sheet": [""]})
    assert screen.total("recordable cases") == "46" and "<dt>hours worked" not in screen.source
    assert figures(screen.send({"data.hours:sheet": hours})) == right("log_and_wide_hours.xlsx")


def test_a_log_takes_the_place_of_a_dashboard_that_was_chosen_by_mistake(page):
    screen = given(page, "dashboard_log_hours.xlsx").press('"Board KPIs"')
    screen.send()
    assert (
        page.open(screen.path).send({"data:sheet": ["Board KPIs", "Incident register"]}).status
        == 400
    )
    screen = page.open(screen.path).send({"data:sheet": ["Incident register"]})
    assert figures(screen) == right("dashboard_log_hours.xlsx")
    screen = screen.send({"take_back": 1}).send({"take_back": 0})
    assert "could each hold the data" in screen.words


def test_all_questions_are_asked_at_once_and_an_answer_is_taken_back_alone(page):
    screen = page.drop(GRADES)
    assert "3 things to settle" in screen.words and "Worker 1" not in screen.words
    screen = screen.press("As recordable", "As recordable", "Not at all")
    assert screen.total("recordable cases") == "4"
    screen.send()
    screen = page.open(screen.path).send({"take_back": 1})
    assert "One thing to settle" in screen.words and "“Grade B”" in screen.words
    assert screen.press("Not at all").total("recordable cases") == "3"


def test_a_correction_is_listed_in_words_and_taken_back(page):
    screen = given(page, "hours_slip.csv").press("No, it is")
    assert "Is it right? No, it is 45,704 Take back" in screen.words
    screen.send()
    assert "out of scale" in page.open(screen.path).send({"take_back": 0}).words.split("Columns")[0]


def with_events(page):
    page.drop(GRADES)
    events = {"recordables": {"where": {"Type": ["Grade A", "Grade B"]}}}
    page.study().save({"model": "contagion", "data": page.saved()["data"] | {"events": events}})
    return page.open("/studies/log/data")


def test_a_study_with_events_keeps_its_rows_when_one_type_is_edited(page):
    screen = with_events(page)
    assert (screen.total("recordable cases"), screen.fields["type:Near miss"]) == ("4", "ignore")
    screen = screen.send({"type:Grade C": "recordables"})
    assert screen.total("recordable cases") == "5" and "<dt>near" not in screen.source
    assert screen.send({"take_back": 0}).total("recordable cases") == "4"


def test_a_new_type_in_next_months_file_is_asked_about(page):
    with_events(page)
    as_if_run(page)
    screen = page.drop(GRADES + "\n2025-03-30,Grade D,Worker 9", to=NEWER)
    assert "One thing to settle" in screen.words and "“Grade D”" in screen.words


@pytest.mark.parametrize(
    ("old", "new", "answer"),
    [("Recordables", "Hurt", '"Hurt"'), ("Quay", "Dock", 'It is now called "Dock"')],
)
def test_a_renamed_column_or_site_is_asked_about(page, log, old, new, answer):
    sites = ["Quay", "Hill"]
    page.drop(log(sites=sites)).send()
    screen = page.drop(log(24, sites=sites).replace(old, new), to=NEWER)
    assert f'"{old}"' in screen.words.partition("One thing to settle")[2]
    screen = screen.press(answer)
    assert screen.total("recordable cases") == "48" and "recordable cases 42 48" in screen.words


@pytest.mark.parametrize(
    ("headers", "model"),
    [
        ("Month,Hours Acme,Hours Sub,Oops,Near misses", "contagion"),
        ("Month,Hours,Inspections,Failed,Oops", "contagion"),
        ("Month,Near misses,Accidents,Oops,Other", "contagion"),
        ("Month,Near misses,Equipment breakdown,Oops,Other", "climate"),
    ],
)
def test_another_model_needs_a_header_of_its_own(page, headers, model):
    page.drop(f"{headers}\n2025-01,9000,4000,1,2\n2025-02,8000,5000,0,3")
    assert page.saved()["model"] == model


def test_days_in_the_wrong_order_are_refused_in_words(page, log):
    screen = page.drop(log()).send({"data:from": "2025-02-01", "data:to": "2025-01-01"})
    assert screen.status == 400 and "The first day covered, 2025-02-01, is after" in screen.words


def test_an_unclear_text_is_placed_and_taken_back(page):
    texts = ["Absturz", "Cut finger", "Cut finger"] * 4
    rows = [f"2025-{n + 1:02}-15,Lost time,{text}" for n, text in enumerate(texts)]
    screen = page.drop("\n".join(["Date,Type,Description", *rows]).encode(), "log.csv")
    screen = screen.send({"hazard:1": "fall_from_height"})
    assert page.saved()["hazards"] == {"fall_from_height": ["Absturz"]}
    assert "4 cases are taken for falls from height" in screen.words
    screen.send({"hazard:1": ""})
    assert "hazards" not in page.saved()
