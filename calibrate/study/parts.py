"""Reads the parts of a study: its settings, its model and its data."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from calibrate._core.errors import InputError, unknown
from calibrate.model.definition import Model, require_within_bounds
from calibrate.model.table import Table
from calibrate.settings.data import SurveySettings
from calibrate.settings.study import StudySettings
from calibrate.settings.study_file import check_keys, merged, read_keys
from calibrate.simulators import SYSTEM_DYNAMICS
from calibrate.simulators.vectors import by_element
from calibrate.study import registry
from calibrate.study.inputs import layout_with_inputs, with_data

if TYPE_CHECKING:
    from calibrate.data.survey import Survey

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any]


def is_model_file(name: str) -> bool:
    return ".py:" in name or name.lower().endswith((".py", *SYSTEM_DYNAMICS))


@dataclass(frozen=True, eq=False, repr=False)
class StudyParts:
    """What a study consists of, read and checked."""

    name: str
    # What messages call the place where the settings were given.
    origin: str
    settings: StudySettings
    model: Model
    table: Table | None
    survey: Survey | None
    # A user's model files, by name.
    code: Mapping[str, bytes]
    # The model, where it is a Python function that was passed in, which no file holds.
    function: Callable[..., Any] | None
    # The `[data]` table in full, where the data were read from their own file.
    plan: Mapping[str, Any] | None = None

    @property
    def from_function(self) -> bool:
        return self.function is not None


@dataclass(frozen=True)
class Defaults:
    """The keys that a study starts from, before its arguments override them."""

    keys: Mapping[str, Any]
    # Where the files that the keys name are found.
    folder: Path = Path()
    origin: str = "study"
    name: str | None = None


def defaults_of(study: str | os.PathLike[str], *, own_data: bool) -> Defaults:
    """The keys of a study file, of a bundled study, or of a model that is named alone."""
    given, path = os.fspath(study), Path(study)
    bundled = registry.bundled_studies()
    if given in registry.model_names() or is_model_file(given):
        return Defaults({"model": given})
    if given in bundled:
        keys = read_keys(bundled[given])
        if own_data:
            # These describe the bundled data, not the user's.
            keys |= {"title": "", "caveats": [], "data": {}}
        return Defaults(keys, bundled[given].parent, given, given)
    path = path / "study.toml" if path.is_dir() else path
    if path.suffix.lower() != ".toml":
        raise _not_a_study(given, [*bundled, *registry.model_names()])
    name = path.resolve().parent.name if path.stem == "study" else path.stem
    return Defaults(read_keys(path), path.parent, str(path), name)


def read_parts(
    defaults: Defaults, data: Source | None, survey: Source | None, overrides: Mapping[str, Any]
) -> StudyParts:
    """Checks the keys, loads the model and reads the data. This runs a user's model file."""
    keys, folder, origin = merged(defaults.keys, overrides), defaults.folder, defaults.origin
    function = keys["model"] if callable(keys.get("model")) else None
    if function is not None:
        keys["model"] = getattr(function, "__name__", "function")
    keys, data_source = _with_source(keys, "data", data, folder)
    keys, survey_source = _with_source(keys, "survey", survey, folder)
    settings = check_keys(keys, origin)
    model, code = find_model(settings, folder, origin, function)
    model.choose(settings.options, f"{origin}, options")
    settings = by_element(settings, [each.name for each in model.parameters])
    layout = layout_with_inputs(model.layout, settings, origin)
    table = answers = plan = None
    if data_source is not None:
        from calibrate.data.apply.source import DataFile
        from calibrate.data.read import read_table

        file = DataFile(data_source, layout, folder)
        table, proposal = read_table(file, settings.data, date.today(), settings.hazards)
        plan = proposal.lasting
    model = with_data(model, table, settings, origin)
    if survey_source is not None:
        from calibrate.data.survey import read_survey

        answers = read_survey(survey_source, _survey_settings(model, settings, origin))
    name = defaults.name or (data_source.stem if isinstance(data_source, Path) else model.name)
    return StudyParts(name, origin, settings, model, table, answers, code, function, plan)


def _not_a_study(given: str, known: list[str]) -> InputError:
    if Path(given).suffix:
        return InputError(
            f"{given}: a study file ends in .toml; for a data file, "
            f"name a model first: calibrate run MODEL --data {given}"
        )
    return unknown("study or model", given, known)


def _with_source(
    keys: dict[str, Any], table: str, given: Source | None, folder: Path
) -> tuple[dict[str, Any], Path | pd.DataFrame | None]:
    """A file named by an argument is found from here; one named in a study file, from that file."""
    extra = dict(given) if isinstance(given, Mapping) else {"file": given}
    source = extra.pop("file", None)
    if isinstance(source, pd.DataFrame):
        return merged(keys, {table: extra}), source
    if source is not None:
        return merged(keys, {table: {**extra, "file": os.fspath(source)}}), Path(source)
    keys = merged(keys, {table: extra}) if extra else keys
    file = keys[table].get("file") if isinstance(keys.get(table), Mapping) else None
    return keys, folder / Path(file).expanduser() if isinstance(file, str) else None


def find_model(
    settings: StudySettings, folder: Path, origin: str, function: Callable[..., Any] | None
) -> tuple[Model, dict[str, bytes]]:
    """The model that the settings name, and the files of a user's own."""
    if function is None and not is_model_file(settings.model):
        model = registry.find_model(settings.model, f"{origin}, model")
        return _with_levers(model, settings, origin), {}
    from calibrate.simulators import loading

    if function is not None:
        return loading.model_from_function(function, settings), {}
    model = loading.load_model(settings, folder)
    return model, {file.name: file.read_bytes() for file in loading.source_files(settings, folder)}


def _with_levers(model: Model, settings: StudySettings, origin: str) -> Model:
    """An installed model, with what the study changes of its levers."""
    levers = {each.name: each for each in model.levers}
    for name, given in settings.levers.items():
        if name not in levers:
            raise unknown(f"lever of {model.name}", name, levers, f"{origin}, levers")
        low, high = given.ends(name)
        for end in (low, high):
            require_within_bounds(model.parameter(name), end, f"{origin}, levers.{name}")
        stated = given.model_dump(exclude={"range"}, exclude_defaults=True)
        levers[name] = replace(levers[name], low=low, high=high, **stated)
    return replace(model, levers=tuple(levers.values())) if settings.levers else model


def _survey_settings(model: Model, settings: StudySettings, origin: str) -> SurveySettings:
    given = {key: getattr(settings.survey, key) for key in settings.survey.model_fields_set}
    survey = model.survey.model_copy(update=given)
    if not survey.constructs:
        raise InputError(
            f"{origin}: {model.name} has no questionnaire of its own; "
            "declare the items and their parameter under [survey.constructs.NAME]"
        )
    for name, construct in survey.constructs.items():
        if construct.parameter:
            model.parameter(construct.parameter, f"{origin}, survey.constructs.{name}")
    return survey
