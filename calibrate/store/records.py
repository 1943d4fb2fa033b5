"""The schemas of `run.json` and `data.json`, in the current format."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal, cast, get_type_hints

import pandas as pd
from pydantic import (
    AfterValidator,
    BaseModel,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    WrapSerializer,
)

from calibrate._core.distributions import Prior
from calibrate._core.notices import Notice
from calibrate._core.result import Result
from calibrate.data.survey import Survey
from calibrate.forecast.baseline_scores import BaselineScores
from calibrate.latent.component import Structure
from calibrate.model.table import Table


def _inside_folder(name: str) -> str:
    paths = PurePosixPath(name), PureWindowsPath(name)
    if any(path.anchor or ".." in path.parts for path in paths):
        raise ValueError(f"{name} is outside the folder")
    return name


def _without_open_ends(prior: Prior, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
    """JSON has no infinity."""
    open_ends = float("-inf"), float("inf")
    return {
        key: value for key, value in dump(prior).items() if getattr(prior, key) not in open_ends
    }


FORMAT_VERSION = 3
RECORD = "run.json"
# Each lists its kinds of result in `findings.RESULTS`. They load JAX, so they are imported late.
_PACKAGES = ("forecast", "sensitivity", "decisions", "validation", "monitoring")

_FileName = Annotated[str, AfterValidator(_inside_folder)]


class StoredData(BaseModel, frozen=True):
    """`data.json`: the table and the questionnaire's scores, as they were read."""

    table: Table | None
    survey: Survey | None


class FitRecord(BaseModel, frozen=True):
    """What a fit is rebuilt from, besides its draws."""

    priors: dict[str, Annotated[Prior, WrapSerializer(_without_open_ends)]]
    fixed: dict[str, float]
    refinements: int
    # Whether it was sampled without gradients.
    direct: bool
    # The fields of `Diagnostics`, whose module is slow to import.
    diagnostics: dict[str, Any]
    notices: tuple[Notice, ...]
    # The sites and the outputs that have no forecast.
    finished: tuple[str, ...]
    withheld: tuple[str, ...]
    # Whether a site ends with the file's plan for it.
    plans_end: bool = True
    # By column.
    components: dict[str, Structure]
    # None where the study turned the scoring off.
    rivals: BaselineScores | None


class RunRecord(BaseModel, frozen=True):
    """`run.json`: the study, and how each file of the folder was made."""

    format_version: int
    status: Literal["ok", "failed_diagnostics"]
    name: str
    seed: int
    data_hash: str
    fingerprint: str
    study: dict[str, Any]
    from_function: bool
    fit: FitRecord | None
    # Each result's facts, by the stem of its file.
    tables: dict[_FileName, dict[str, Any]]
    files: list[_FileName]
    versions: dict[str, str]
    timings: dict[str, float]
    # By file name. A file that has none is read as it is.
    checksums: dict[str, str]


def facts_of(result: Result) -> dict[str, Any]:
    """A result's fields besides its table, as `run.json` keeps them."""
    types = get_type_hints(type(result))
    return {
        name: TypeAdapter(types[name]).dump_python(value, mode="json")
        for name, value in result.facts.items()
    }


def result_of(stem: str, table: pd.DataFrame, facts: Mapping[str, Any]) -> Result:
    """The inverse of `facts_of`."""
    kinds = (
        kind for name in _PACKAGES for kind in import_module(f"calibrate.{name}.findings").RESULTS
    )
    kind = {each.stem: each for each in kinds}[stem]
    types = get_type_hints(kind)
    typed = {
        name: TypeAdapter(types[name]).validate_python(value)
        for name, value in facts.items()
        if name in types
    }
    return cast(Result, kind(table, **typed))
