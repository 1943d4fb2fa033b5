"""The error that bad input raises, and the changes to a study that would mend it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from textwrap import indent
from typing import Any

import tomli_w


@dataclass(frozen=True)
class Remedy:
    """A change to the study. A terminal shows it as TOML, and the page as a control."""

    # What it stands for, as a button would say it: "The month is complete".
    words: str
    # The table of the study file, such as "data.hours", and the keys to merge into it. None
    # removes a key.
    section: str
    keys: Mapping[str, Any] = field(hash=False)
    # Whether the values only show the form, so that the user must give their own.
    example: bool = False

    def as_toml(self) -> str:
        """The lines to put in a study file."""
        given, removed = _without_removals(self.keys)
        for name in reversed(self.section.split(".") if self.section else ()):
            given = {name: given}
        lines = filter(None, tomli_w.dumps(given).splitlines())
        return "\n".join([*lines, *(f"# Remove {key}." for key in removed)])


def _without_removals(keys: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """TOML has no way to write None, so those keys are named apart."""
    kept, removed = {}, []
    for key, value in keys.items():
        if isinstance(value, Mapping):
            kept[key], inner = _without_removals(value)
            removed += [f"{key}.{each}" for each in inner]
        elif value is None:
            removed.append(key)
        else:
            kept[key] = value
    return kept, removed


def with_remedies(message: str, remedies: Iterable[Remedy]) -> str:
    """A message for a terminal or a log, with each remedy as TOML below it."""
    lines = [message]
    for remedy in remedies:
        lines.append(f"  {remedy.words}, for example:" if remedy.example else f"  {remedy.words}:")
        lines.append(indent(remedy.as_toml(), "    "))
    return "\n".join(lines)


class InputError(ValueError):
    """Something that the user can mend. The `fault` names the place, the value and what to do.

    Where a change to the study would mend it, that is among the `remedies`.
    """

    def __init__(self, fault: str, *remedies: Remedy) -> None:
        super().__init__(fault, *remedies)
        self.fault, self.remedies = fault, remedies

    def __str__(self) -> str:
        return with_remedies(self.fault, self.remedies)


class FailedFit(InputError):
    """Refuses to forecast or advise from a fit that failed its diagnostics.

    Pass `allow_failed=True` to use the fit as it is, as when trying a model with short chains.
    """


def unknown(
    kind: str, name: str, known: Iterable[str], place: str = "", meant: str = ""
) -> InputError:
    """The error for a name that is not among `known`, with the one `meant` or else the nearest."""
    by_lower = {choice.lower(): choice for choice in known}
    nearest = get_close_matches(name.lower(), by_lower, n=1)
    if meant or nearest:
        remedy = f'did you mean "{meant or by_lower[nearest[0]]}"?'
    elif by_lower:
        remedy = f"use one of {', '.join(by_lower.values())}"
    else:
        remedy = "there are none, so remove it"
    return InputError(f'{place + ": " if place else ""}unknown {kind} "{name}"; {remedy}')
