"""The templates in which every screen's sentences are written, and the filters that they use.

A macro gives HTML, in which all text is escaped. A terminal shows the same paragraphs as text.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from calibrate._core import words
from calibrate._core.files import cache_folder, code_version, digest, read_checked, write_checked
from calibrate._core.notices import Kind, of_kind
from calibrate._core.words import figure, number, two_digits
from calibrate.decisions.findings import PROBABLE, support_of
from calibrate.forecast.findings import CHANCE, Estimate
from calibrate.forecast.latent_effects import Move
from calibrate.inference import diagnostics
from calibrate.monitoring import findings as monitoring
from calibrate.monitoring.findings import Target
from calibrate.reporting.chart import shortened
from calibrate.reporting.view import View

Form = Callable[[float], str]


def rendered(template: str, view: View, **values: object) -> bytes:
    """A whole page."""
    return _TEMPLATES.get_template(template).render(_context(view) | values).encode()


def macros(template: str, view: View) -> Any:
    """A template's macros, as functions that speak of these results."""
    return _TEMPLATES.get_template(template).make_module(_context(view))


def paragraph(text: str) -> Markup:
    """The text as a paragraph on a line of its own, or nothing where it is blank."""
    line = Markup(" ").join(escape(text).split())
    return Markup("<p>{}</p>\n").format(line) if line else Markup()


def as_text(paragraphs: str) -> list[str]:
    """What `paragraph` gave, as plain text."""
    return [text for line in paragraphs.split("\n") if (text := Markup(line).striptags())]


def span(found: Estimate, form: Form = figure) -> str:
    return f"{form(found.low)} to {form(found.high)}"


def estimate(found: Estimate, unit: str = "", form: Form = figure, brief: bool = False) -> str:
    """A figure with its 90% interval, or the interval alone if the figure lies outside it.

    `brief` is for a table or a page that says elsewhere what its ranges are.
    """
    ends = span(found, form)
    if not found.is_typical:
        alone = f"{ends} {unit}".strip()
        return alone if brief else f"{alone} (90% interval)"
    stated = f"{form(found.value)} {unit}".strip()
    return f"{stated} ({ends})" if brief else f"{stated} (90% interval {ends})"


def gains(column: Sequence[Estimate], per: float = 1.0) -> list[str]:
    """A table's column of expected gains. Figures that are tiny beside the largest show as 0."""
    largest = max((abs(per * each.value) for each in column if known(each.value)), default=0.0)

    def form(value: float) -> str:
        return two_digits(0.0 if abs(value) < (largest or 1.0) / 1000 else value)

    return [estimate(each.scaled(per), form=form, brief=True) for each in column]


def percent(value: float) -> str:
    """A change that is in percent already, with its sign."""
    if not known(value):
        return "–"
    text = f"{two_digits(value if abs(value) >= 0.01 else 0)}%"
    return f"+{text}" if value >= 0.01 else text


def move(found: Move, per: str = "") -> str:
    """A latent component's move, with its interval."""
    size = found.size
    if found.scale == "level":
        return f"{number(size.value)}{per} (90% interval {span(size, number)})"
    form = ("{:+,.1f}%" if size.high - size.low < 10 else "{:+,.0f}%").format
    odds = " in its odds" if found.scale == "odds" else ""
    return f"{form(size.value)}{odds}{per} (90% interval {span(size, form)})"


def chance_of(target: Target) -> str:
    """That of meeting it. Only a target that is already missed has none at all."""
    return "0%" if target.verdict == "missed" else words.chance(target.chance)


def month(text: str) -> str:
    """Such as "March 2027", from "2027-03"."""
    return f"{pd.Timestamp(text):%B %Y}"


def unit_words(unit: str) -> str:
    """A model's unit as it follows a number in a sentence."""
    return {"index": "on the model's index", "probability": ""}.get(unit, unit)


class Grid(NamedTuple):
    """A table as text."""

    headers: list[str]
    rows: list[list[str]]
    # The headers of the columns of numbers.
    numeric: set[str]


def grid(rows: Sequence[Mapping[str, Any]]) -> Grid:
    """From rows that map the headers to their cells. A column of nothing but None is left out."""

    def cell(value: Any) -> str:
        if not known(value):
            return "–"
        if isinstance(value, str):
            return value
        return number(value) if isinstance(value, float) else str(value)

    headers = [each for each in rows[0] if any(row[each] is not None for row in rows)]
    numeric = {each for each in headers if not any(isinstance(row[each], str) for row in rows)}
    return Grid(headers, [[cell(row[each]) for each in headers] for row in rows], numeric)


def known(value: object) -> bool:
    return not pd.isna(value)


def whole_number(value: float) -> str:
    return f"{value:,.0f}"


def up_to_hundredths(limit: float) -> str:
    """A limit that is rounded down would be missed by the very count that it stands for."""
    return f"{math.ceil(round(100 * limit, 6)) / 100:,.2f}"


def composite_reliability(loadings: Collection[float]) -> float | None:
    """That of a construct with these published loadings. One item has none."""
    shared = sum(loadings) ** 2
    return shared / (shared + sum(1 - each**2 for each in loadings)) if len(loadings) > 1 else None


class _CompiledTemplates(jinja2.BytecodeCache):
    """Keeps them in the package's cache, since compiling takes longer than filling them."""

    def get_source_checksum(self, source: str) -> str:
        return digest(source, code_version())

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(read_checked(cache_folder() / "templates" / bucket.key) or b"")

    def dump_bytecode(self, bucket: Bucket) -> None:
        write_checked(cache_folder() / "templates" / bucket.key, bucket.bytecode_to_string())


def _context(view: View) -> dict[str, object]:
    results = view.results
    return {
        "view": view,
        "study": results.study,
        "found": results.found,
        "fit": results.fit,
        "problem": results.fit.problem if results.fit else None,
    }


FILTERS: dict[str, Any] = words.FILTERS | {
    each.__name__: each
    for each in (
        *(paragraph, as_text, grid, shortened, month, unit_words, support_of),
        *(span, estimate, gains, percent, move, chance_of, composite_reliability),
        *(whole_number, up_to_hundredths),
    )
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("calibrate.reporting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    extensions=["jinja2.ext.do"],
    auto_reload=False,
    bytecode_cache=_CompiledTemplates(),
)
_TEMPLATES.tests["known"] = known
_TEMPLATES.filters |= FILTERS
# The forms that `estimate` takes, and the constants that sentences quote or choose by.
_TEMPLATES.globals |= {
    each.__name__: each for each in (number, two_digits, whole_number, words.rough, percent)
}
_TEMPLATES.globals |= {"of_kind": of_kind, "Kind": Kind, "CHANCE": CHANCE, "PROBABLE": PROBABLE}
_TEMPLATES.globals |= {"monitoring": monitoring, "diagnostics": diagnostics}
