"""A log's free text reaches no file, and no page for a director names a key. The log is made up."""

import html
import re
import zipfile

import pandas as pd

import calibrate
from calibrate._core.notices import Kind, of_kind

CAUSES = [
    "Pat Example fell from scaffold",
    "Sam Madeup had a seizure (epilepsy)",
    "Lee Notreal needlestick HIV test",
    "Kim Invented slipped on ice",
    "Jo Fictive fell ill",
]
PRIVATE = re.compile(rb"Pat Example|Madeup|epilepsy|Notreal|needlestick|Kim Invented|Fictive", re.I)


def contents(path):
    if path.suffix != ".xlsx":
        return path.read_bytes()
    with zipfile.ZipFile(path) as workbook:
        return b"".join(map(workbook.read, workbook.namelist()))


def test_a_review_of_a_log_with_names_in_its_causes(tmp_path):
    days = pd.date_range("2024-01-03", "2025-09-30", freq="29D").date
    causes = [CAUSES[at % len(CAUSES)] for at in range(len(days))]
    log = pd.DataFrame({"Date": days, "Type": "Lost time", "Cause": causes})
    log.to_csv(tmp_path / "log.csv", index=False)
    months = pd.period_range("2024-01", "2025-09", freq="M")
    pd.DataFrame({"Month": months, "Hours": 40_000}).to_csv(tmp_path / "hours.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'model = "contagion"\n[data]\nfile = "log.csv"\n[data.hours]\nfile = "hours.csv"\n'
        "[discrepancy]\nrivals = false\n"
    )
    results = calibrate.review(tmp_path / "study.toml", out=tmp_path / "out")
    assert any(each.quotes and each.remedies for each in results.fit.notices)
    files = [each for each in results.folder.rglob("*") if each.is_file()]
    assert {"review.html", "review.xlsx", "data.json"} <= {each.name for each in files}
    for path in files:
        assert not PRIVATE.search(contents(path)), path.name
    for name in ("review.html", "report.html"):
        page = (results.folder / name).read_text().split("<h2>Methods")[0]
        text = html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.S))
        assert not re.findall(r"\[+[a-z_.]+\]+|--[a-z]+|\b[a-z_]+ = ", text), name
        assert all(text.count(each.text) <= 1 for each in of_kind(Kind.CAVEAT, results.fit.notices))
