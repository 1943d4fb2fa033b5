"""A study that the last release's page wrote opens on every screen."""

import shutil
from pathlib import Path

STORED = Path(__file__).parents[1] / "stored" / "format_2_page"
STUDY = "/studies/simulated"


def test_it_keeps_its_data_its_plan_and_its_results(start_page, tmp_path):
    page = start_page(shutil.copytree(STORED, tmp_path / "studies"))
    assert "A simulated site Run on" in page.open("/").words
    names = ("data", "plan", "review", "try", "download")
    screens = {name: page.open(f"{STUDY}/{name}") for name in names}
    assert {screen.status for screen in screens.values()} == {200}
    plan = screens["plan"].fields
    assert (plan["target"], plan["budget"], plan["training:cost"]) == ("3.5", "9000", "8000")
    assert "iframe" in screens["review"].tags
    assert "Chance of meeting the target" in screens["try"].send({"target": 4}).words
    for name in ("review.html", "report.html", "review.xlsx"):
        stored = (STORED / "simulated" / "results" / name).read_bytes()
        assert page.client.get(f"{STUDY}/files/{name}").data == stored
