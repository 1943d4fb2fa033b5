"""A study: its settings, its model and its data, checked, as one frozen value."""

import json
import os
import uuid
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, Self

from calibrate._core.errors import InputError, unknown
from calibrate._core.files import digest
from calibrate.model.definition import Output, require_within_bounds
from calibrate.settings.study import AIMS, ForecastSettings
from calibrate.settings.study_file import hashed_keys
from calibrate.study.derived import Derived, derived_outputs
from calibrate.study.parts import Defaults, Source, StudyParts, defaults_of, read_parts


class Study(StudyParts):
    """A model with its data and settings, read and checked.

    Parameters
    ----------
    model : str or function
        A model's name, "file.py:function", a Vensim or Stella file, or a function.
    data, survey : path, DataFrame or dict, optional
        Each a file, a table, or the study file's table of that name with either under "file".
    **keys
        Keys of the study file.

    Examples
    --------
    >>> study = calibrate.Study("supervision", options={"penalty": "static"})
    """

    def __init__(
        self,
        model: str | Callable[..., Any] | StudyParts,
        data: Source | None = None,
        survey: Source | None = None,
        **keys: Any,
    ) -> None:
        if not isinstance(model, StudyParts):
            model = read_parts(Defaults({"model": model}), data, survey, keys)
        super().__init__(**_parts_of(model))

    @classmethod
    def load(
        cls,
        study: str | os.PathLike[str],
        data: Source | None = None,
        survey: Source | None = None,
        **keys: Any,
    ) -> Self:
        """A study from a file, a bundled study or a model's name.

        Parameters
        ----------
        study : path or str
            Its file or name.
        data, survey : path, DataFrame or dict, optional
            Each a file, a table, or the study file's table of that name.
        **keys
            Keys of the study file. Like the data, they override the file's own.

        Returns
        -------
        Study
            Read and checked.

        Examples
        --------
        >>> study = calibrate.Study.load("inspections", forecast={"horizon": 8})
        """
        return cls(read_parts(defaults_of(study, own_data=data is not None), data, survey, keys))

    @property
    def options(self) -> dict[str, str]:
        return self.model.choose(self.settings.options, f"{self.origin}, options")

    @cached_property
    def derived(self) -> dict[str, Derived]:
        outputs = [each.name for each in self.model.outputs]
        return derived_outputs(self.settings.derived, outputs, self.origin)

    def output(self, name: str, place: str = "") -> Output:
        """One of the model's, or a derived one."""
        return Output(name) if name in self.derived else self.model.output(name, place)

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
        settings = hashed_keys(self.settings)
        settings["data"]["file"] = settings["survey"]["file"] = None
        settings["options"] = self.options
        # The table holds what this key did, and its words may name people.
        settings.pop("hazards", None)
        # These only weigh the same results, and `rank` may choose another at any time.
        of_injuries = self.model.objective == self.model.injury_rate
        if of_injuries and self.settings.objective.minimize in AIMS.keys() - self.derived.keys():
            settings["objective"]["minimize"] = None
        # A plan is made afresh in each review, so a folder stays its study's if one key is
        # changed for the other.
        if "site_budget" in (review := settings.get("review", {})) and "budget" not in review:
            review["budget"] = review.pop("site_budget")
        # A function's code cannot be told from its name, so it never matches an earlier one.
        code = [uuid.uuid4().hex] if self.from_function else self.code.values()
        return digest(json.dumps(settings, sort_keys=True), self.data_hash, *code)

    @cached_property
    def data_hash(self) -> str:
        table = self.table.to_frame().to_csv() if self.table else ""
        parts = [table, repr(self.survey.scores) if self.survey else ""]
        # As with the keys, these count only where there are any.
        if self.table and self.table.hazards:
            parts.append(json.dumps(self.table.hazards, sort_keys=True))
        if self.table and self.table.idle:
            parts.append(repr(sorted(self.table.idle.items())))
        if self.table and self.table.completeness:
            parts.append(repr(sorted(self.table.completeness.items())))
        return digest(*parts)

    def __repr__(self) -> str:
        rows = f"{len(self.table.axis)} periods of {self.table.source}" if self.table else "no data"
        return f"<Study {self.name}: {self.model.name}, {rows}>"


def _parts_of(study: StudyParts) -> dict[str, Any]:
    return {field.name: getattr(study, field.name) for field in fields(study)}


def with_parts(study: Study, **parts: Any) -> Study:
    """The study with some of its parts replaced, as they are."""
    return Study(StudyParts(**_parts_of(study) | parts))


def with_values(study: Study, changes: Mapping[str, float | str]) -> Study:
    """The study with options chosen and parameters fixed, as by `--set`."""
    options = {name: str(value) for name, value in changes.items() if name in study.options}
    known = [each.name for each in study.model.parameters if each.role != "setting"]
    fixed = {}
    for name in changes.keys() - options.keys():
        if name not in known:
            raise unknown(f"setting of {study.model.name}", name, [*known, *study.options], "set")
        fixed[name] = as_number(name, changes[name])
        require_within_bounds(study.model.parameter(name), fixed[name], "set")
    update = {
        "options": study.model.choose(study.options | options, "set"),
        "parameters": study.settings.parameters | fixed,
    }
    return with_parts(study, settings=study.settings.model_copy(update=update))


def with_window(study: Study, window: ForecastSettings) -> Study:
    """The same study with another `[forecast]`."""
    return with_parts(study, settings=study.settings.model_copy(update={"forecast": window}))


def with_aim(study: Study, aim: str | None) -> Study:
    """The same study minimising one of `AIMS`, if one is given."""
    if aim is None:
        return study
    if aim not in AIMS:
        raise unknown("objective", aim, AIMS, "objective")
    objective = study.settings.objective.model_copy(update={"minimize": aim, "maximize": None})
    return with_parts(study, settings=study.settings.model_copy(update={"objective": objective}))


def as_number(name: str, value: float | str, place: str = "set") -> float:
    try:
        return float(value)
    except ValueError:
        raise InputError(
            f'{place}: {name} = "{value}" is not a number; give one, such as 0.5'
        ) from None
