"""`calibrate init`: a commented study and example data that run as they are."""

import textwrap
from pathlib import Path

from calibrate._core.errors import InputError, unknown
from calibrate._core.files import write_atomically
from calibrate.model.definition import Model
from calibrate.study import registry
from calibrate.study.parts import is_model_file

OWN = "own"

_OWN_MODEL = '''import jax.numpy as jnp


def incidents(t, start=8.0, floor=2.0, learning=0.15):
    """Incidents a month fall toward a floor as a crew learns. Keyword arguments are parameters."""
    return {"incidents": floor + (start - floor) * jnp.exp(-learning * t)}
'''
_OWN_STUDY = """# Run this with: calibrate run study.toml
model = "model.py:incidents"
title = "An example with simulated data"

[data]
file = "data.csv"

# Ties the output "incidents" to the column of that name.
[observe.incidents]
dist = "Poisson"

# A number fixes a parameter. "between" is a 90% interval.
[parameters]
start = { dist = "LogNormal", between = [4, 16] }
floor = { dist = "LogNormal", between = [0.5, 5] }
learning = { dist = "LogNormal", between = [0.03, 0.5] }

[[interventions]]
name = "Better induction"
scale = { learning = [1.2, 1.8] }
cost = 10000

[[interventions]]
name = "Better guards"
scale = { floor = [0.6, 0.9] }
cost = 25000
"""


def write_starter(name: str, folder: Path) -> list[Path]:
    files = _own_files() if name == OWN else _files_for(name)
    for file in files:
        if (folder / file).exists():
            raise InputError(f"{folder / file} exists, and is left as it is; choose another folder")
    if folder.is_file():
        raise InputError(f"{folder} is a file; give a folder")
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in files.items():
        write_atomically(folder / file, text.encode())
    return [folder / file for file in files]


def _own_files() -> dict[str, str]:
    import numpy as np

    counts = np.random.default_rng(0).poisson(2 + 8 * np.exp(-0.2 * np.arange(24)))
    rows = "".join(f"{month},{count}\n" for month, count in enumerate(counts))
    return {"study.toml": _OWN_STUDY, "model.py": _OWN_MODEL, "data.csv": f"t,incidents\n{rows}"}


def _files_for(name: str) -> dict[str, str]:
    if is_model_file(name):
        raise InputError(
            f"for a model of your own, run `calibrate init {OWN} DIR` and edit its files"
        )
    if name not in registry.model_names():
        raise unknown("model", name, [*registry.model_names(), OWN])
    model = registry.find_model(name)
    if model.template is None:
        raise InputError(
            f"{name} offers no example data; `calibrate list {name}` shows its columns"
        )
    return {"study.toml": _study_text(model), "data.csv": model.template()}


def _study_text(model: Model) -> str:
    """Every setting that is commented out works when its "# " is taken away."""
    lever = next((each for each in model.levers if each.safe), None)
    parameter = next(each for each in model.parameters if each.prior and each.role == "model")
    assert parameter.prior is not None
    low, high = parameter.prior.quantile([0.05, 0.95])
    lines = [
        "## Run this with: calibrate run study.toml",
        f"## `calibrate list {model.name}` shows the parameters. Lines with one # are examples.",
        f'model = "{model.name}"',
        'title = "Example data, not yours: replace data.csv and this title"',
        "",
        "[data]",
        'file = "data.csv"',
        "## It may hold any of these columns:",
        *(f"##   {column.name}: {column.meaning}" for column in model.layout.columns),
        "",
        "[forecast]",
        "# horizon = 12",
        "",
        "[options]",
    ]
    for option in model.options:
        words = f"{option.meaning}: {', '.join(option.choices)}"
        lines += textwrap.wrap(words, 100, initial_indent="## ", subsequent_indent="## ")
        lines.append(f'# {option.name} = "{option.choices[0]}"')
    lines += [
        "",
        '## A number fixes a parameter. "between" is a 90% interval.',
        "[parameters]",
        f'# {parameter.name} = {{ dist = "Normal", between = [{low:.3g}, {high:.3g}] }}',
        "",
        "[objective]",
        f'# minimize = "{model.objective}"',
    ]
    if model.injury_rate:
        lines += [
            '## It may also be "harm", which a review takes by default, "cases", "days" or "cost".',
            "## What a case costs you, not society. This figure is only an example.",
            "# cost_per_case = 15000",
            "",
            "## `calibrate list interventions` shows the programmes. By default all are ranked.",
            "# [[interventions]]",
            '# use = "management_system"',
            "# cost = 40000",
            "## The share of the workforce that it reaches.",
            "# reach = 0.8",
        ]
    elif lever:
        lines += [
            "",
            "## Without any of these, each lever is moved to the safe end of its range.",
            "# [[interventions]]",
            f'# name = "{lever.label or lever.name}"',
            f"# scale = {{ {lever.name} = {[0.7, 0.9] if lever.safe == 'low' else [1.1, 1.3]} }}",
            "# cost = 40000",
        ]
    return "\n".join(lines) + "\n"
