"""A study: its settings, its model and its data, checked, as one frozen value."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import pandas as pd

from calibrate import limits, registry
from calibrate.errors import InputError, unknown
from calibrate.files import digest
from calibrate.model import Model, require_within_bounds
from calibrate.progress import log
from calibrate.settings import Forecast, StudySettings
from calibrate.study_file import check_keys, merged, read_keys
from calibrate.tables.settings import SurveySettings
from calibrate.tables.table import Table

if TYPE_CHECKING:
    from calibrate.tables.survey import Survey

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any]
_MODEL_FILES = (".mdl", ".xmile", ".stmx")


def is_model_file(name: str) -> bool:
    return ".py:" in name or name.lower().endswith((".py", *_MODEL_FILES))


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Study:
    """A model with its data and settings.

    `model` is a model's name, `"file.py:function"`, a Vensim or Stella file, or a function.
    `data` and `survey` are each a path, a DataFrame, or the study file's table of that name.
    Other keywords are the study file's keys.
    """

    name: str
    # What messages call the place where the settings were given.
    origin: str
    settings: StudySettings
    model: Model
    table: Table | None
    survey: Survey | None
    # A user's model files, by name.
    code: Mapping[str, bytes]
    # Whether the model is a Python function that was passed in, which no file holds.
    from_function: bool

    def __init__(
        self,
        model: str | Callable[..., Any],
        data: Source | None = None,
        survey: Source | None = None,
        **keys: Any,
    ) -> None:
        self._read({"model": model}, Path(), "study", None, data, survey, keys)

    @classmethod
    def load(
        cls,
        study: str | os.PathLike[str],
        data: Source | None = None,
        survey: Source | None = None,
        **keys: Any,
    ) -> Self:
        """From a study file, a bundled study or a model's name. The arguments override the file."""
        given, path = os.fspath(study), Path(study)
        bundled = registry.bundled_studies()
        if given in registry.model_names() or is_model_file(given):
            return cls(given, data, survey, **keys)
        if given in bundled:
            path, name, origin = bundled[given], given, given
        else:
            path = path / "study.toml" if path.is_dir() else path
            if path.suffix.lower() != ".toml":
                raise _not_a_study(given, [*bundled, *registry.model_names()])
            name = path.resolve().parent.name if path.stem == "study" else path.stem
            origin = str(path)
        from_file = read_keys(path)
        if given in bundled and data is not None:
            # These describe the bundled data, not the user's.
            from_file |= {"title": "", "caveats": [], "data": {}}
        self = object.__new__(cls)
        self._read(from_file, path.parent, origin, name, data, survey, keys)
        return self

    @property
    def options(self) -> dict[str, str]:
        return self.model.choose(self.settings.options, f"{self.origin}, options")

    @property
    def times(self) -> tuple[float, ...]:
        """Those of a plain run. A user's model has none of its own, so it takes the data's."""
        own = self.code or self.from_function
        if own and self.table and len(self.model.times) > 1 and not self.settings.times:
            return self.table.axis.positions
        return tuple(self.settings.times or self.model.times)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two studies only if they give the same numbers."""
        settings = self.settings.model_dump(mode="json")
        settings["data"]["file"] = settings["survey"]["file"] = None
        settings["options"] = self.options
        # A function's code cannot be told from its name, so it never matches an earlier one.
        code = [uuid.uuid4().hex] if self.from_function else self.code.values()
        return digest(json.dumps(settings, sort_keys=True), self.data_hash, *code)

    @cached_property
    def data_hash(self) -> str:
        table = self.table.to_frame().to_csv() if self.table else ""
        return digest(table, repr(self.survey.scores) if self.survey else "")

    def _with(self, **changes: Any) -> Self:
        return self._of(**{each.name: getattr(self, each.name) for each in fields(self)} | changes)

    def _with_values(self, changes: Mapping[str, float | str]) -> Self:
        """With options chosen and parameters fixed, as by `--set`."""
        options = {name: str(value) for name, value in changes.items() if name in self.options}
        known = [each.name for each in self.model.parameters if each.role != "setting"]
        fixed = {}
        for name in changes.keys() - options.keys():
            if name not in known:
                raise unknown(f"setting of {self.model.name}", name, [*known, *self.options], "set")
            fixed[name] = as_number(name, changes[name])
            require_within_bounds(self.model.parameter(name), fixed[name], "set")
        update = {
            "options": self.model.choose(self.options | options, "set"),
            "parameters": self.settings.parameters | fixed,
        }
        return self._with(settings=self.settings.model_copy(update=update))

    def _over(self, horizon: int) -> Self:
        """The same study with another horizon. Planned hours do not carry over."""
        limits.require_between("horizon", horizon, 0, limits.HORIZON)
        forecast = Forecast(horizon=horizon, target=self.settings.forecast.target)
        if self.settings.forecast.hours is not None:
            log.warning("The study's planned hours are for its own window, so they are not used.")
        return self._with(settings=self.settings.model_copy(update={"forecast": forecast}))

    @classmethod
    def _of(cls, **values: Any) -> Self:
        self = object.__new__(cls)
        vars(self).update(values)
        return self

    def __repr__(self) -> str:
        rows = f"{len(self.table.axis)} periods of {self.table.source}" if self.table else "no data"
        return f"<Study {self.name}: {self.model.name}, {rows}>"

    def _read(
        self,
        keys: dict[str, Any],
        folder: Path,
        origin: str,
        name: str | None,
        data: Source | None,
        survey: Source | None,
        overrides: Mapping[str, Any],
    ) -> None:
        keys = merged(keys, overrides)
        function = keys["model"] if callable(keys.get("model")) else None
        if function is not None:
            keys["model"] = getattr(function, "__name__", "function")
        keys, data_source = _with_source(keys, "data", data, folder)
        keys, survey_source = _with_source(keys, "survey", survey, folder)
        settings = check_keys(keys, origin)
        model, code = find_model(settings, folder, origin, function)
        model.choose(settings.options, f"{origin}, options")
        table = answers = None
        if data_source is not None:
            from calibrate.tables.read import read_table

            table = read_table(data_source, model.layout, settings.data, folder)
        if survey_source is not None:
            from calibrate.tables.survey import read_survey

            answers = read_survey(survey_source, _survey_settings(model, settings, origin))
        if name is None:
            name = data_source.stem if isinstance(data_source, Path) else model.name
        vars(self).update(
            name=name,
            origin=origin,
            settings=settings,
            model=model,
            table=table,
            survey=answers,
            code=code,
            from_function=function is not None,
        )


def as_number(name: str, value: float | str) -> float:
    try:
        return float(value)
    except ValueError:
        raise InputError(
            f'set: {name} = "{value}" is not a number; give one, such as 0.5'
        ) from None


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
    if function is None and not is_model_file(settings.model):
        model = registry.find_model(settings.model, f"{origin}, model")
        if settings.levers:
            raise InputError(
                f"{origin}: [levers] is for a model of your own; to move a lever of {model.name} "
                "by another amount, use [[interventions]]"
            )
        return model, {}
    from calibrate.custom import loading

    if function is not None:
        return loading.model_from_function(function, settings), {}
    model = loading.load_model(settings, folder)
    return model, {file.name: file.read_bytes() for file in loading.source_files(settings, folder)}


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
