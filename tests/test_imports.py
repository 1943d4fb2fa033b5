"""What import-linter cannot see, since `models/` lies outside the package's folder."""

import ast
import re
import sys
import tomllib
import warnings
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

import calibrate.model

ROOT = Path(__file__).parents[1]
# What a bundled model may import besides `calibrate.model`, and is promised to nobody else: the
# two lowest layers, and the readers for published file formats.
BENEATH = ("calibrate._core.", "calibrate.model.", "calibrate.settings.")
OF_FORMATS = (*BENEATH, "calibrate.data.")
# This part calls the public functions, as a user would.
AS_A_USER = "reproduce"
OFFERED = """
    Model Parameter Prior read_parameters Output Lever Option Options
    Equations Schedule Batching Integrator Stochastic Approximated jax jnp lax
    Layout Column spellings Table YEARS SurveySettings Construct Trade
    Observation Series Evidence Level FittedModel Finding Claim Notice Remedy Wording
    FitEquations Region Paper Conclusion
"""


def imported(source, package="calibrate"):
    """The full name of everything that the source imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def models_in(source, package="calibrate"):
    return [
        name for name in imported(source, package) if f"{name}.".startswith("calibrate.models.")
    ]


@pytest.mark.parametrize(
    "line",
    [
        "import calibrate.models",
        "from calibrate import models",
        "from calibrate.models.climate import MODEL",
        "from . import models",
        "def later():\n    from .models import climate",
    ],
)
def test_each_way_of_importing_a_model_is_seen(line):
    assert models_in(line)


def test_the_engine_imports_no_model():
    sources = list((ROOT / "calibrate").rglob("*.py"))
    assert sources
    for path in sources:
        assert not models_in(path.read_text(), ".".join(path.parent.relative_to(ROOT).parts)), path


def misplaced(source, part="equations"):
    """What a part of a model takes from a higher layer, or not by the authors' module."""
    allowed = OF_FORMATS if part == "formats" else BENEATH
    found = []
    for name in imported(source, "models.any.part"):
        module, _, last = name.rpartition(".")
        if name.partition(".")[0] != "calibrate" or (name, part) == ("calibrate", AS_A_USER):
            continue
        offered = last in calibrate.model.__all__
        if not name.startswith(allowed) or offered != (module == "calibrate.model"):
            found.append(name)
    return found


@pytest.mark.parametrize(
    "line",
    [
        "import calibrate",
        "from calibrate.inference.problem import Problem",
        "from calibrate.data.read import read_table",
        "from calibrate.model.table import Table",
        "from calibrate.model import SAME_TIME",
    ],
)
def test_each_misplaced_import_is_seen(line):
    assert misplaced(line)


def test_the_bundled_models_take_from_the_authors_module_whatever_it_offers():
    sources = list((ROOT / "models").rglob("*.py"))
    assert sources
    for path in sources:
        part = path.parent.name if path.stem == "__init__" else path.stem
        assert not misplaced(path.read_text(), part), path


def test_the_authors_module_offers_these_names_and_no_others():
    assert set(calibrate.model.__all__) == set(OFFERED.split())
    assert all(getattr(calibrate.model, name) is not None for name in OFFERED.split())


def test_every_library_that_we_import_is_declared():
    def plain(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [
        project["name"],
        *project["dependencies"],
        *project["optional-dependencies"]["cluster"],
    ]
    sources = [
        path
        for folder in ("calibrate", "models", "priors", "datasets")
        for path in (ROOT / folder).rglob("*.py")
    ]
    names = (name for path in sources for name in imported(path.read_text(), "calibrate.any.part"))
    modules = {name.partition(".")[0] for name in names}
    providers = packages_distributions()
    used = {plain(providers[each][0]) for each in modules - sys.stdlib_module_names}
    assert "jax" in used
    assert used <= set(map(plain, wanted))


@pytest.mark.parametrize("kind", [DeprecationWarning, PendingDeprecationWarning, FutureWarning])
def test_a_deprecated_call_of_ours_fails_its_test(kind):
    with pytest.raises(kind):
        warnings.warn_explicit("gone soon", kind, "table.py", 1, "calibrate.model.table")
