"""`reproduce --out`: one whole run on the quickest model, and the guards on its folder."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import calibrate
from calibrate.api import functions, reproducing
from calibrate.model import Conclusion
from calibrate.reporting import reanalysis as page
from calibrate.study import registry
from calibrate.validation import reanalysis


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    out = tmp_path_factory.mktemp("reanalysis")
    (out / "notes.txt").write_text("mine")
    return out, reproducing.write_reanalysis("supervision", out)


@pytest.fixture
def quickly(written, monkeypatch):
    """Later runs reuse the fit and the analysis, and draw nothing."""
    _, found = written
    monkeypatch.setattr(functions, "fit", lambda study: found.fit)
    monkeypatch.setattr(reanalysis, "reanalyse", lambda paper, fit: found)
    monkeypatch.setattr(page, "reanalysis_files", lambda *_: {"report.html": b"", "figures/a": b""})


def test_every_method_has_the_same_rows_under_the_prior_and_the_posterior(written):
    table = pd.read_csv(written[0] / "sensitivity.csv", keep_default_na=False)
    keys = ["method", "output", "time", "factor", "index"]
    prior, posterior = (table[table["under"] == each] for each in ("prior", "posterior"))
    assert set(table["method"]) == {"sobol", "morris", "oat"}
    assert len(prior) + len(posterior) == len(table)
    assert prior[keys].to_numpy().tolist() == posterior[keys].to_numpy().tolist()


def test_the_data_narrow_what_a_factor_can_do(written):
    rows = written[1].sensitivity.query(
        "index == 'swing' and time == '' and output == 'noncompliance' and factor == 'gap_1'"
    )
    swing = rows.set_index("under")["value"].abs()
    assert swing["posterior"] < swing["prior"] / 5


def test_simulated_data_are_named_everywhere(written):
    out, _ = written
    for name in ("claims.csv", "sensitivity.csv"):
        assert set(pd.read_csv(out / name)["data"]) == {"simulated"}
    assert "calibrated on simulated data" in (out / "report.html").read_text()
    for name in ("conclusions", "sobol", "morris", "oat"):
        assert "SIMULATED" in (out / f"figures/{name}.svg").read_text()
        assert (out / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (out / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_no_label_is_cut_off_or_lies_on_another(written, monkeypatch):
    drawn, draw = [], Text.draw
    monkeypatch.setattr(Text, "draw", lambda text, to: (drawn.append(text), draw(text, to)))
    with page.for_a_journal():
        for name, figure in page.figures(written[1]).items():
            drawn.clear()
            figure.draw_without_rendering()
            shown = {text for text in drawn if text.get_visible() and text.get_text()}
            boxes = [text.get_window_extent() for text in shown]
            assert len(boxes) > 20
            for text, box in zip(shown, boxes, strict=True):
                assert all(figure.bbox.contains(*corner) for corner in box.corners()), (name, text)
                assert box.count_overlaps(boxes) == 1, (name, text)


@pytest.mark.parametrize(
    ("true_in", "untestable", "verdict"),
    [
        (95, "", "holds"),
        (94, "", "cannot be told"),
        (6, "", "cannot be told"),
        (5, "", "overturned"),
        (100, "The mechanism is missing.", "cannot be told"),
    ],
)
def test_a_verdict_follows_the_share_of_draws(written, true_in, untestable, verdict):
    positive = Conclusion("", "", "", "", lambda x: x, above=0, untestable=untestable)
    paper = replace(written[1].paper, experiment=lambda each: each["x"], conclusions=[positive])
    sets = np.ones(1), np.array([-1.0, 1.0]), true_in - np.arange(100.0)
    row = reanalysis.judged(paper, *({"x": each} for each in sets)).iloc[0]
    assert (row.probability, row.prior_probability, row.verdict) == (true_in / 100, 0.5, verdict)


def test_failed_runs_overturn_nothing(written):
    positive = Conclusion("", "", "", "", lambda x: x, above=0)
    paper = replace(written[1].paper, experiment=lambda each: each["x"], conclusions=[positive])
    sets = np.ones(1), np.ones(9), np.full(9, np.nan)
    assert reanalysis.judged(paper, *({"x": x} for x in sets))["verdict"][0] == "cannot be told"


def test_a_second_run_replaces_only_its_own_files(written, quickly, cli, tmp_path):
    assert (written[0] / "notes.txt").read_text() == "mine"
    assert cli("reproduce", "supervision", "--out", "out").code == 0
    (tmp_path / "out/figures/mine.png").write_text("mine")
    claims = calibrate.reproduce("supervision", out="out")
    assert claims["claim"].tolist() == pd.read_csv("out/claims.csv")["claim"].tolist()
    assert (tmp_path / "out/figures/mine.png").read_text() == "mine"
    assert "re-analysis of supervision" in cli("reproduce", "climate", "--out", "out").err

    (tmp_path / "out/claims.csv").write_text("edited")
    assert cli("reproduce", "supervision", "--out", "out").code == 2
    assert (tmp_path / "out/claims.csv").read_text() == "edited"


@pytest.mark.parametrize(
    "name", ["report.html", "run.json", "reanalysis.json", "figures", "figures/a"]
)
def test_a_file_in_the_way_is_kept(quickly, cli, tmp_path, name):
    file = tmp_path / "out" / name
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    assert cli("reproduce", "supervision", "--out", "out").code == 2
    assert file.read_text() == "mine"
    assert not (tmp_path / "out/claims.csv").exists()


def test_a_failed_fit_gives_no_verdicts(written, cli, tmp_path, monkeypatch):
    fit = written[1].fit
    unmixed = replace(fit.posterior, diagnostics=replace(fit.posterior.diagnostics, r_hat=2.0))
    monkeypatch.setattr(functions, "fit", lambda study: replace(fit, posterior=unmixed))
    assert cli("reproduce", "supervision", "--out", "out").code == 3
    assert not (tmp_path / "out").exists()


def test_a_folder_needs_one_model_that_has_a_paper(cli, monkeypatch):
    assert "climate, contagion and supervision" in cli("reproduce", "--out", "out").err
    find = registry.find_model
    without = {"climate": replace(find("climate"), paper=None)}
    monkeypatch.setattr(registry, "find_model", lambda name: without.get(name) or find(name))
    refused = cli("reproduce", "climate", "--out", "out")
    assert (refused.code, "climate has no paper" in refused.err) == (2, True)
