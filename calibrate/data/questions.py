"""Errors that a setting would settle, with the setting that each answer stands for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from calibrate._core.errors import InputError


@dataclass(frozen=True)
class Answer:
    """One way to settle a question."""

    words: str
    # The table of the study file, such as "data.hours", and the keys to merge into it. None removes
    # a key, and `ignore` is added to.
    section: str
    keys: Mapping[str, Any]


class Question(InputError):
    """A file that can be read in several ways. With no `answers`, a value must be typed."""

    asks: str = ""
    answers: tuple[Answer, ...] = ()


def answered(keys: Mapping[str, Any], section: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A study's keys with an answer's merged in."""
    for name in reversed(section.split(".")):
        changes = {name: changes}
    return _merged(keys, changes)


def _merged(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(keys)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping):
            result[name] = _merged(result.get(name, {}), value)
        elif name == "ignore":
            result[name] = list(dict.fromkeys([*result.get(name, ()), *value]))
        else:
            result[name] = value
    return result


def asked(error: InputError | str, asks: str, *answers: Answer) -> Question:
    """The error, with its message as it is, as a question."""
    question = Question(str(error))
    question.asks, question.answers = asks, answers
    return question


def naming(words: str, section: str, **headers: list[str]) -> Answer:
    """The answer that gives the model's columns these headers."""
    columns = {name: each[0] if len(each) == 1 else each for name, each in headers.items()}
    return Answer(words, section, {"columns": columns})
