"""What `list` and `reproduce` print."""

import sys
import textwrap
from collections.abc import Iterable

import pandas as pd

from calibrate.cli import terminal
from calibrate.interventions import catalogue
from calibrate.model.definition import Lever, Output, Parameter
from calibrate.settings.study_file import read_keys
from calibrate.study import registry
from calibrate.study.study import Study

INTERVENTIONS = "interventions"
_WIDTH = 100


def overview() -> str:
    models = [(name, registry.find_model(name).title) for name in registry.model_names()]
    files = {name: read_keys(path) for name, path in registry.bundled_studies().items()}
    studies = [
        (name, f"{keys.get('title', '')} (model: {keys['model']})") for name, keys in files.items()
    ]
    hint = (
        "`calibrate list MODEL` shows a model's parameters, levers and columns.\n"
        f"`calibrate list {INTERVENTIONS}` shows real programmes, and what studies found of them."
    )
    return "\n\n".join([_section("Models", models), _section("Bundled studies", studies), hint])


def programmes() -> str:
    """The catalogue of programmes, with each one's effect and evidence."""
    lead = (
        "Each rate ratio is for a new site, as a median with its 90% range; 0.95 means 5% fewer "
        'cases. In a study, `use = "NAME"` under [[interventions]] picks an entry.'
    )
    entries = map(_programme, [*catalogue.programmes().values(), catalogue.unstudied()])
    return "\n\n".join([textwrap.fill(lead, _WIDTH), *entries])


def _programme(programme: catalogue.Programme) -> str:
    middle, low, high = programme.ratio.quantile([0.5, 0.05, 0.95])
    cases = "all recordable cases"
    if programme.hazard:
        hazard = catalogue.hazards()[programme.hazard]
        share = f"it bears on {programme.national_share:.1%} of US days-away cases"
        cases = f"{hazard.label.lower()} alone ({share})"
    rows = [
        ("What", programme.action),
        ("Legal duty", programme.duty and f"{programme.duty} in the US, so it is never ranked"),
        ("Rate ratio", f"{middle:.2f} ({low:.2f} to {high:.2f}), for {cases}"),
        ("Evidence", f"{programme.strength.capitalize()}. {programme.caveat}"),
        ("Studies", "; ".join(catalogue.citations(programme))),
        ("Also called", ", ".join(programme.also_called)),
    ]
    return _section(f"{programme.name}: {programme.label}", [row for row in rows if row[1]])


def describe(name: str) -> str:
    model = Study.load(name).model
    levers = [(each.name, _lever(each)) for each in model.levers]
    options = [(each.name, f"{each.meaning}: {', '.join(each.choices)}") for each in model.options]
    outputs = [(each.name, _output(each, model.objective)) for each in model.outputs]
    sections = [
        f"{model.name}: {model.title}\n{textwrap.fill(model.citation, _WIDTH)}".strip(),
        _section("Levers", levers),
        _section(
            "Parameters", [(p.name, _parameter(p)) for p in model.parameters if p.role != "setting"]
        ),
        _section("Options (the first choice is the default)", options),
        _section("Outputs", outputs),
        _section("Data columns", [(each.name, each.meaning) for each in model.layout.columns]),
    ]
    return "\n\n".join(filter(None, sections))


def show_claims(claims: pd.DataFrame) -> None:
    if not sys.stdout.isatty():
        terminal.show(claims)
        return
    for model, rows in claims.groupby("model", sort=False):
        lines = [
            (
                row.verdict,
                f"{row.source}, {row.quantity}. Paper: {_short(row.published)}. Ours: "
                f"{_short(row.ours)}. {row.note}",
            )
            for row in rows.itertuples()
        ]
        print(_section(str(model), lines), end="\n\n")


def _short(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"


def _lever(lever: Lever) -> str:
    words = f"{lever.label}. Range {lever.low:g} to {lever.high:g}"
    return f"{words}; {lever.safe} is safer" if lever.safe else words


def _output(output: Output, objective: str) -> str:
    parts = [output.label, output.unit, "the objective" if output.name == objective else ""]
    return ", ".join(filter(None, parts))


def _parameter(parameter: Parameter) -> str:
    parts = [
        f"{parameter.label} ({parameter.unit})" if parameter.unit else parameter.label,
        "" if parameter.default is None else f"Default {parameter.default:.4g}",
        f"Prior {parameter.prior}" if parameter.prior else "",
    ]
    return ". ".join(filter(None, parts))


def _section(title: str, rows: Iterable[tuple[str, str]]) -> str:
    rows = list(rows)
    if not rows:
        return ""
    margin = max(len(name) for name, _ in rows) + 4
    lines = [
        textwrap.fill(
            words or "-",
            _WIDTH,
            initial_indent=f"  {name}".ljust(margin),
            break_on_hyphens=False,
            subsequent_indent=" " * margin,
        )
        for name, words in rows
    ]
    return "\n".join([title, *lines])
