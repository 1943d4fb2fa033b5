"""The page and the figures of a paper's re-analysis."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from calibrate._core.words import number, sentence_case
from calibrate.reporting.chart import BLUE, GREEN, GREY, INK, ORANGE
from calibrate.reporting.figures import saved_as_svg, styled
from calibrate.reporting.svg import address
from calibrate.reporting.view import Labels, View
from calibrate.reporting.wording import as_text, macros, rendered
from calibrate.sensitivity.experiment import POSTERIOR, REST
from calibrate.store.results import Results
from calibrate.validation.reanalysis import SURE, Reanalysis, Verdict

# A journal's two columns, in inches, and the dots an inch of a PNG.
_WIDTH, _DPI = 7.2, 300
# Journals ask for TrueType fonts in a PDF.
_JOURNAL: dict[Any, Any] = {"font.size": 8, "axes.titlesize": 8, "pdf.fonttype": 42}
_COLOURS = {Verdict.HOLDS: GREEN, Verdict.OVERTURNED: ORANGE, Verdict.UNTOLD: INK}
_UNDER = {
    "prior": ("Before calibration\n(prior)", GREY),
    "posterior": ("After calibration\n(posterior)", BLUE),
}
_OF_DESIGN = {"oat": ("swing", "one-at-a-time swing"), "factorial": ("effect", "main effect")}
_CHANGE = "change in output"
_OUTPUTS_DRAWN = 2


class Panel(NamedTuple):
    """One column of a figure: an index from one analysis."""

    title: str
    colour: str
    measure: str
    unit: str
    # By output and factor.
    rows: pd.DataFrame


@contextmanager
def for_a_journal() -> Iterator[None]:
    """The style in which `figures` are drawn and saved."""
    with styled(), matplotlib.rc_context(_JOURNAL):
        yield


def reanalysis_files(found: Reanalysis, published: pd.DataFrame) -> dict[str, bytes]:
    """The page, and each figure in three formats, by their names in the folder."""
    files, charts = {}, {}
    with for_a_journal():
        for name, figure in figures(found).items():
            svg = saved_as_svg(figure)
            files[f"figures/{name}.svg"], charts[name] = svg.encode(), address(svg)
            for kind, undated in (("png", {}), ("pdf", {"CreationDate": None})):
                buffer = io.BytesIO()
                figure.savefig(buffer, format=kind, dpi=_DPI, metadata=undated)
                files[f"figures/{name}.{kind}"] = buffer.getvalue()
    values = {"charts": charts, "published": published, **_values(found)}
    return {"report.html": rendered("reanalysis.html", _view(found), **values), **files}


def on_reanalysis(found: Reanalysis) -> list[str]:
    """The page's opening, as paragraphs."""
    words = macros("reanalysis_findings.html", _view(found))
    return as_text(words.findings(**_values(found)) + words.cautions(found))


def figures(found: Reanalysis) -> dict[str, Figure]:
    """Each figure by name."""
    own, shares = _own_panels(found), "share of the variance"
    beside = own[0]
    if found.paper.printed is not None:
        rows = _overall(found.paper.printed, "share")
        beside = beside._replace(measure="main effect", unit=shares, rows=rows)
    sobol = _before_and_after(found, "sobol", "ST", "Sobol total index", shares)
    morris = _before_and_after(found, "morris", "mu_star", "Morris μ*", _CHANGE)
    drawn = {
        "conclusions": _conclusions(found),
        "sobol": _side_by_side(found, [beside, *sobol]),
        "morris": _side_by_side(found, morris),
        found.paper.design: _side_by_side(found, own),
    }
    for figure in drawn.values():
        figure.supxlabel(_footnote(found), x=0.01, ha="left", fontsize=7)
    return drawn


def _footnote(found: Reanalysis) -> str:
    """What must stay with a figure that is taken from its page."""
    study, data = found.fit.study, "SIMULATED" if found.paper.simulated else "observed"
    lines = [f"Calibrated on {data} data: {study.settings.title}."]
    if study.model.has_wrong_signs:
        lines.append(
            "Of the equations only, which have wrong signs. No reason to do less for safety."
        )
    if (found.claims["reason"] != "").any():
        lines.append("This implementation misses some of the paper's effects, before any data.")
    return "\n".join(lines)


def _view(found: Reanalysis) -> View:
    return View(Results(found.fit.study, found.fit))


def _values(found: Reanalysis) -> dict[str, object]:
    totals = _overall(found.sensitivity.query("method == 'sobol'"), "ST")
    totals = totals.loc[found.paper.outputs[0]].reset_index()
    return {"it": found, "totals": totals, "labels": _labels(found), "SURE": SURE}


def _labels(found: Reanalysis) -> Labels:
    labels = {each.name: f"{each.label} ({each.name})" for each in found.fit.study.model.parameters}
    return Labels(labels | dict.fromkeys((POSTERIOR, REST), "All else that is uncertain"))


def _overall(table: pd.DataFrame, index: str) -> pd.DataFrame:
    """One index over the whole horizon, by output and factor. A printed one has no interval."""
    rows = table[(table["index"] == index) & (table.get("time", "") == "")]
    return rows.set_index(["output", "factor"]).reindex(columns=["under", "value", "low", "high"])


def _before_and_after(
    found: Reanalysis, method: str, index: str, words: str, unit: str
) -> list[Panel]:
    rows = _overall(found.sensitivity[found.sensitivity["method"] == method], index)
    return [
        Panel(title, colour, words, unit, rows[rows["under"] == under])
        for under, (title, colour) in _UNDER.items()
    ]


def _own_panels(found: Reanalysis) -> list[Panel]:
    """The paper's design: as printed, at its values, and before and after calibration."""
    paper = found.paper
    index, words = _OF_DESIGN[paper.design]
    plain = _overall(found.at_paper_values, index)
    panels = [Panel("Our run, at the\npaper's values", INK, words, _CHANGE, plain)]
    if paper.printed is not None:
        title = f"The paper\n({paper.printed_in})"
        panels.insert(0, Panel(title, ORANGE, words, _CHANGE, _overall(paper.printed, index)))
    return [*panels, *_before_and_after(found, paper.design, index, words, _CHANGE)]


def _side_by_side(found: Reanalysis, panels: Sequence[Panel]) -> Figure:
    """A row of panels for each output. Those in the same unit share a scale."""
    outputs, labels = found.paper.outputs[:_OUTPUTS_DRAWN], _labels(found)
    last = panels[-1].rows.loc[outputs[0], "value"].abs().sort_values(ascending=False)
    factors = sorted((name for name in last.index if ":" not in name), key=(POSTERIOR, REST).count)
    names = [textwrap.fill(labels[name], 36) for name in factors]
    height = 0.35 + len(outputs) * (1.05 + 0.29 * len(factors))
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    grid = figure.subplots(len(outputs), len(panels), sharey=True, squeeze=False)
    for output, row in zip(outputs, grid, strict=True):
        first_with: dict[str, Axes] = {}
        for panel, axes in zip(panels, row, strict=True):
            if first_with.setdefault(panel.unit, axes) is not axes:
                axes.sharex(first_with[panel.unit])
            _bars(axes, panel.rows.loc[output].reindex(factors), panel.colour)
            axes.set_xlabel(f"{panel.measure}\n({panel.unit})")
            axes.set_title(panel.title if output == outputs[0] else "")
        row[0].set_ylabel(sentence_case(found.fit.study.output(output).words), weight="bold")
        row[0].set_yticks(range(len(factors)), names)
        row[0].set_ylim(len(factors) - 0.5, -0.5)
    return figure


def _bars(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    places = np.arange(len(rows))
    axes.barh(places, rows["value"], 0.62, color=colour)
    axes.hlines(places, rows["low"], rows["high"], color="black", lw=0.9)
    # Beyond the bar and its interval, so that a value too small to see can still be read.
    ends = rows[["value", "high"]].max(axis=1).clip(lower=0)
    least = rows["value"].abs().max() / 200
    for place, end, value in zip(places, ends, rows["value"], strict=True):
        text = "≈0" if abs(value) < least else number(value, 2).replace("-", "−")
        at = (np.nan_to_num(end), place)
        axes.annotate(text, at, (3, 0), textcoords="offset points", va="center", fontsize=7)
    axes.axvline(0, color=INK, lw=0.6)
    axes.margins(x=0.35)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.tick_params(axis="y", length=0)


def _conclusions(found: Reanalysis) -> Figure:
    """Each conclusion's probability before and after calibration, with its verdict."""
    claims, places = found.claims, np.arange(len(found.claims))
    figure = Figure(figsize=(_WIDTH, 1.1 + 0.27 * len(claims)), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(0, 1 - SURE, color=ORANGE, alpha=0.12, lw=0)
    axes.axvspan(SURE, 1, color=GREEN, alpha=0.12, lw=0)
    before, after = claims["prior_probability"], claims["probability"]
    axes.hlines(places, before, after, color=GREY, lw=1)
    axes.plot(before, places, "o", ms=8, mfc="white", color=GREY, label="under the prior")
    axes.plot(after, places, "o", ms=4.5, color=BLUE, label="under the posterior")
    axes.set_yticks(places, [each.label for each in found.paper.conclusions])
    axes.set(xlim=(-0.03, 1.03), ylim=(len(claims) - 0.5, -0.5), xlabel="probability that it holds")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    verdicts = axes.secondary_yaxis("right")
    untestable = np.where(claims["reason"] != "", " (not testable)", "")
    verdicts.set_yticks(places, claims["verdict"] + untestable)
    for label, verdict in zip(verdicts.get_yticklabels(), claims["verdict"], strict=True):
        label.set_color(_COLOURS[verdict])
    for each in (axes, verdicts):
        each.tick_params(axis="y", length=0)
    figure.legend(loc="outside upper center", ncols=2)
    return figure
