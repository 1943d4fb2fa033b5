"""A study file's keys: read, checked, and hashed for the study's fingerprint."""

import tomllib
import typing
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from calibrate._core.errors import InputError, unknown
from calibrate.settings import limits
from calibrate.settings.data import Section
from calibrate.settings.study import StudySettings

_EXPECTED = {
    "parameters": 'give a number, or a prior such as { dist = "Normal", mu = 0, sigma = 1 }',
    "set": "give a number, a 90% interval [low, high], or an option's choice",
    "scale": "give a number, or a 90% interval [low, high]",
    "shift": "give a number, or a 90% interval [low, high]",
    "reduces": "give a share from 0 to 1, or a 90% interval [low, high]",
    "reach": "give the share of the workforce from 0 to 1, such as 0.6 for 60%",
    "from": "give a date such as 2027-01-01, or a time on the data's axis",
    "to": "give a date such as 2027-12-31, or a time on the data's axis",
}


def read_keys(path: Path) -> dict[str, Any]:
    """A study file's keys, unchecked."""
    try:
        if path.stat().st_size > limits.STUDY_BYTES:
            raise InputError(f"{path}: too large for a study file; data go with --data")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    try:
        text = content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path}: its brackets are nested too deeply; close them") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}; put text in quotes, and Windows paths in 'single' "
            "ones"
        ) from None


def merged(keys: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`keys` with each table updated by `overrides`, where None changes nothing."""
    result = dict(keys)
    for name, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(result.get(name, {}), Mapping):
            given = {key: each for key, each in value.items() if each is not None}
            result[name] = {**result.get(name, {}), **given}
        elif value is not None:
            result[name] = value
    return result


def check_keys(keys: Mapping[str, Any], origin: str) -> StudySettings:
    """The keys as settings, or an error that names the first one that is wrong."""
    try:
        return StudySettings.model_validate(keys)
    except ValidationError as failure:
        errors = failure.errors()
    # A misspelt key also shows as a missing one, and the misspelling is the better message.
    error = min(errors, key=lambda each: each["type"] != "extra_forbidden")
    *path, last = error["loc"] or ("",)
    if error["type"] == "extra_forbidden":
        raise unknown("key", str(last), _keys_at(path), _place(origin, path))
    if error["type"] == "missing" and isinstance(last, str):
        raise InputError(f'{_place(origin, path)}: the key "{last}" is missing; add it')
    path, value = _given(keys, error["loc"])
    remedy = error["msg"].removeprefix("Value error, ")
    remedy = remedy[0].lower() + remedy[1:]
    if error["type"] == "value_error":
        raise InputError(f"{_place(origin, path)}: {remedy}")
    if path[0] in ("parameters", "interventions", "forecast", "changes") and len(path) > 1:
        remedy = next((_EXPECTED[key] for key in path[-2:] if key in _EXPECTED), remedy)
    raise InputError(f"{_place(origin, path)}: {value!r} does not fit; {remedy}")


def _place(origin: str, path: list[Any]) -> str:
    steps = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"{origin}, {steps[1:]}" if steps else origin


def _given(keys: Any, location: tuple[Any, ...]) -> tuple[list[Any], Any]:
    """The part of an error's location that the user wrote, without pydantic's names for types."""
    path = []
    for step in location:
        in_table = isinstance(keys, Mapping) and step in keys
        if in_table or (isinstance(keys, list) and isinstance(step, int) and step < len(keys)):
            path.append(step)
            keys = keys[step]
    return path, keys


def _keys_at(path: list[Any]) -> list[str]:
    section: type[BaseModel] = StudySettings
    for step in path:
        fields = {field.alias or name: field for name, field in section.model_fields.items()}
        if step in fields:
            section = _section_in(fields[step].annotation) or section
    return [field.alias or name for name, field in section.model_fields.items()]


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, typing.get_args(annotation))), None)


_SOURCE = "file sheet encoding columns where"
_DATED = f"{_SOURCE} decimal ignore date_order year repeats"
# The rule of the fingerprint: these keys are always hashed, and any other only where it is not at
# its default. So a new key leaves every study's fingerprint as it was. Never change this list.
_ALWAYS_HASHED = {
    "StudySettings": (
        "model title caveats seed times options data survey forecast parameters levers observe "
        "evidence discrepancy changes objective interventions sampling"
    ),
    "DataSettings": (
        f"{_DATED} period start end rate_per hours_per_worker_year events hours naics series"
    ),
    "DatedSource": _DATED,
    "Events": "where sum",
    "SurveySettings": f"{_SOURCE} scale reversed missing labels constructs",
    "Construct": "items parameter maps_to loadings",
    "ForecastSettings": "start end horizon hours target",
    "Objective": "minimize maximize over cost_per_case",
    "Intervention": "name set scale shift reduces start cost source",
    "Change": "name start",
    "Observe": "dist exposure",
    "OutsideFigure": "about value sd source",
    "Discrepancy": "trend reference",
    "LeverRange": "range safe label examples",
    "Sampling": "draws warmup attempts",
}


def hashed_keys(value: Any) -> Any:
    """What the fingerprint covers of a section, or of a value in one, as plain JSON data."""
    if isinstance(value, Section):
        always = _ALWAYS_HASHED.get(type(value).__name__, "").split()
        return {
            key: hashed_keys(getattr(value, key))
            for key, field in type(value).model_fields.items()
            if key in always or getattr(value, key) != field.get_default(call_default_factory=True)
        }
    if isinstance(value, dict):
        return {key: hashed_keys(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(hashed_keys, value))
    # A function's code cannot be told from its name, so it never matches an earlier one.
    return uuid.uuid4().hex if callable(value) else to_jsonable_python(value)
