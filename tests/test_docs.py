"""The commands and the code that the docs show, run as they stand."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import calibrate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_commands(cli, page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("calibrate ")
    ]
    assert commands
    for command in commands:
        code, out, err = cli(*command)
        assert (code, bool(out)) == (0, True), f"{command}: {err}"


def test_the_readme_then_the_python_page(cli):
    run_commands(cli, "README.md")
    assert "expect" in Path("results/site/report.html").read_text()
    names = {}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert names["figure"]._repr_png_().startswith(b"\x89PNG")
    assert "proac_man" in names["posterior"]


def test_the_study_and_command_pages(cli):
    cli("init", "contagion", "site")
    Path("study.toml").write_text(blocks("docs/study.md", "toml")[0])
    run_commands(cli, "docs/commands.md")
    budget = pd.read_csv("out/budget.csv")
    assert budget.loc[budget["chosen"], "cost"].sum() == 55000
    documented = (ROOT / "docs/results.md").read_text()
    for file in Path("out").glob("*.csv"):
        assert f"`{file.name}`" in documented
        for column in pd.read_csv(file):
            assert re.search(rf"\b{re.sub('_(low|high)$', '', column)}", documented), (
                file.name,
                column,
            )


def test_the_python_page_names_the_whole_api():
    page = (ROOT / "docs/python.md").read_text()
    for name in calibrate.__all__:
        assert re.search(rf"[`.]{name}\b", page), name
        assert getattr(calibrate, name).__doc__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
