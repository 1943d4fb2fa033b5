"""Vector parameters. The engine knows only their elements, as `beta[0]`, `beta[1]` and so on."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from calibrate._core.errors import InputError
from calibrate.settings import limits
from calibrate.settings.study import StudySettings

_ELEMENT = re.compile(r"(.+)\[(\d+)\]")


def elements(name: str, size: int) -> list[str]:
    return [f"{name}[{index}]" for index in range(size)]


def vectors_among(names: Collection[str]) -> dict[str, list[str]]:
    """Each vector all of whose elements, from 0 up, are among the names."""
    sizes: dict[str, int] = {}
    for found in filter(None, map(_ELEMENT.fullmatch, names)):
        sizes[found[1]] = sizes.get(found[1], 0) + 1
    whole = {name: elements(name, size) for name, size in sizes.items() if name not in names}
    return {name: each for name, each in whole.items() if set(each) <= set(names)}


def stated_size(name: str, parameters: Mapping[str, Any]) -> int | None:
    """A vector's length by `[parameters]`: that of a list, a prior's `size`, or its elements'."""
    given = parameters.get(name)
    size = len(given) if isinstance(given, list) else None
    size = given.get("size") if isinstance(given, dict) else size
    if size is None:
        return len(vectors_among(parameters).get(name, ())) or None
    if not isinstance(size, int):
        raise InputError(f"parameters.{name}: size = {size!r}; give a whole number")
    limits.require_between(f"parameters.{name}, size", size, 1, limits.VECTOR)
    return size


def by_element(settings: StudySettings, names: Collection[str]) -> StudySettings:
    """The settings, with what is given for a whole vector given to each of its elements."""
    vectors = vectors_among(names)
    parameters: dict[str, Any] = {}
    for name, given in settings.parameters.items():
        if name in vectors:
            size = len(vectors[name])
            if stated_size(name, {name: given}) not in (None, size):
                raise InputError(f"parameters.{name}: it has {size} elements; give that many")
            if isinstance(given, dict):
                given = {key: value for key, value in given.items() if key != "size"}
            each = given if isinstance(given, list) else [given] * size
            # What is said of one element comes first.
            parameters = dict(zip(vectors[name], each, strict=True)) | parameters
        elif isinstance(given, list):
            raise InputError(f"parameters.{name}: it is no vector; give one number, or a prior")
        else:
            parameters[name] = given
    return settings.model_copy(update={"parameters": parameters})
