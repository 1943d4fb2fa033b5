"""The commands and the code that the docs show, run as they stand."""

import re
import shlex
from inspect import isclass, isfunction
from pathlib import Path

import pandas as pd
import pytest

import calibrate
import calibrate.model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def code_words(text):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", text))))


def documented_columns(file):
    """The names in that file's own row of the table of columns."""
    page = (ROOT / "docs/results.md").read_text()
    table = page.partition("| File | Columns |")[2].partition("\n\n")[0]
    [row] = re.findall(rf"^\|[^|]*`{re.escape(file)}`[^|]*\|(.*)", table, re.M)
    if file.startswith("scenario"):
        plain = "summary.csv" if "summary" in file else "bands.csv"
        return code_words(row) | documented_columns(plain)
    return code_words(row)


def test_the_readme_then_the_python_page(cli):
    run_commands(cli, "README.md")
    cases = pd.read_csv("results/site/summary.csv").set_index("quantity").loc["cases"]
    stated = re.search(
        r"expect ([\d.]+) [^(]*\(90% interval ([\d.]+) to ([\d.]+)\)",
        Path("results/site/report.html").read_text(),
    )
    assert stated, "the report gives no forecast"
    figures = [float(figure) for figure in stated.groups()]
    assert figures == pytest.approx(cases[["q50", "q05", "q95"]].tolist(), rel=0.05)
    names = {}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert names["figure"]._repr_png_().startswith(b"\x89PNG")
    assert "proac_man" in names["posterior"]
    assert names["slope"] < 0 and names["y"].shape == (256 * 12,)


def test_the_study_and_command_pages(cli):
    cli("init", "contagion", "site")
    Path("study.toml").write_text(blocks("docs/study.md", "toml")[0])
    run_commands(cli, "docs/commands.md")
    budget = pd.read_csv("out/budget.csv")
    # The example's violations are forecast better by a constant, so no lever's move is bought.
    assert budget.loc[budget["chosen"], "intervention"].tolist() == ["management_system"]
    unranked = pd.read_csv("out/ranking.csv", index_col="intervention")["unranked"].dropna()
    assert unranked.to_dict() == {"Daily walk-rounds": "lost to a baseline"}
    for file in Path("out").glob("*.csv"):
        documented = documented_columns(file.name)
        for column in pd.read_csv(file):
            assert {column, re.sub("_(low|high)$", "", column)} & documented, (file.name, column)


@pytest.mark.parametrize("page", ["contagion", "supervision", "data", "interventions"])
def test_the_other_pages_commands(cli, page):
    cli("init", "contagion", "site")
    log = pd.read_csv("site/data.csv")
    log.to_csv("site.csv", index=False)
    log.to_excel("site.xlsx", index=False)
    run_commands(cli, f"docs/{page}.md")


def test_the_data_pages_event_log_and_questionnaire(cli):
    events = {
        "Date": ["2025-01-20", "2025-03-14", "2025-03-25"],
        "Type": ["Lost time", "Near miss", "Medical treatment"],
        "People injured": [2, 0, 1],
    }
    hours = {"Month": pd.date_range("2025-01-01", periods=12, freq="MS"), "Hours": 40_000}
    with pd.ExcelWriter("incidents.xlsx") as workbook:
        pd.DataFrame(events).to_excel(workbook, sheet_name="Log", index=False)
        pd.DataFrame(hours).to_excel(workbook, sheet_name="Hours", index=False)
    Path("climate.csv").write_text("Q1,Q2,Q3\n" + "4,5,1\n5,4,2\n4,-99,2\n5,5,1\n" * 5)
    Path("study.toml").write_text(
        "\n".join(['model = "contagion"', *blocks("docs/data.md", "toml")])
    )
    table = cli("check", "study.toml").table
    assert table["recordables"].tolist() == [2, 0, 1] + [0] * 9
    assert table["near_misses"].sum() == 1


@pytest.mark.parametrize("package", [calibrate, calibrate.model], ids=lambda each: each.__name__)
def test_the_reference_names_the_whole_api(package):
    page = (ROOT / "docs/api.md").read_text()
    entries = re.findall(r"^\.\. auto\w+:: (\w+)", page, re.M)
    for name in package.__all__:
        found = getattr(package, name)
        if isclass(found) or isfunction(found):
            assert name in entries
            # A dataclass without a docstring is given its signature as one.
            assert found.__doc__ and not found.__doc__.startswith(f"{name}("), name
        else:
            assert f"`{name}`" in page


def test_the_gallery_has_every_example():
    page = (ROOT / "docs/examples.md").read_text()
    included = re.findall(r"{literalinclude} \.\./examples/(\S+)", page)
    assert sorted(included) == sorted(each.name for each in (ROOT / "examples").glob("*.py"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
