"""The three published models, and the little that they share."""

import csv
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from calibrate._core.arrays import Floats, Values

if TYPE_CHECKING:
    from calibrate.model import Equations

Verdict = Literal["reproduced", "partly", "not reproduced"]


def deferred(package: str, name: str, function: str = "") -> Callable[..., Any]:
    """A function of the package's module `name`, by default of that name, imported on first call.

    A model can then be listed, and its data checked, without loading JAX, SciPy or Matplotlib.
    """
    return partial(_call, f"{package}.{name}", function or name)


def _call(module: str, name: str, *arguments: Any) -> Any:
    return getattr(import_module(module), name)(*arguments)


def verdict(holds: bool | np.bool_, in_part: bool | np.bool_ = False) -> Verdict:
    """The verdict on a paper's claim that holds, holds only in part, or does not."""
    if holds:
        return "reproduced"
    return "partly" if in_part else "not reproduced"


def at_each_point(
    equations: "Equations", draws: Values, design: Values, times: Floats, outputs: Sequence[str]
) -> dict[str, Floats]:
    """[draw, point, time]: every draw, with the values that a design sets at each of its points."""
    from calibrate.model import Schedule

    count, points = (len(next(iter(each.values()))) for each in (draws, design))
    values = {name: np.repeat(each, points) for name, each in draws.items()}
    values |= {name: np.tile(each, count) for name, each in design.items()}
    runs = equations.run_many(Schedule(values), times, outputs)
    return {name: each.reshape(count, points, -1) for name, each in runs.items()}


def dataset_file(study: str, name: str) -> Traversable:
    """A file of one of the bundled studies."""
    return files("calibrate.datasets") / study / name


@cache
def dataset_rows(study: str, name: str) -> tuple[dict[str, str], ...]:
    """The rows of such a file, as text by its headers."""
    text = dataset_file(study, name).read_text(encoding="utf-8")
    return tuple(csv.DictReader(text.splitlines()))
