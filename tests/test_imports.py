"""What import-linter cannot see, since `models/` lies outside the package's folder."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import calibrate.model

ROOT = Path(__file__).parents[1]
# Machinery that bundled models share with the engine, and that is promised to nobody else: an
# emulator of their own, numba kernels, and readers of published file formats.
INTERNALS = (
    "calibrate.model.emulators.",
    "calibrate.model.learned.",
    "calibrate.data.",
    "calibrate._core.",
    "calibrate.settings.data.",
    "calibrate.model.",
)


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


def test_the_bundled_models_take_from_the_authors_module_whatever_it_offers():
    offered = set(calibrate.model.__all__)
    for path in (ROOT / "models").rglob("*.py"):
        for name in imported(path.read_text(), "models.any"):
            module, _, last = name.rpartition(".")
            if name.startswith("calibrate.") and module != "calibrate.model":
                assert name.startswith(INTERNALS) and last not in offered, (path, name)
    assert all(getattr(calibrate.model, name) is not None for name in offered)
