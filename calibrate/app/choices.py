"""The answers and corrections that were given for a file, each of which can be taken back."""

import tomllib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import tomli_w

from calibrate._core.files import write_atomically
from calibrate.app.study_folder import Keys, StudyFolder
from calibrate.settings.data import as_list, merged

_FILE = "choices.toml"


@dataclass(frozen=True)
class Choice:
    """One change to a study's `[data]`, with that table before it and after it."""

    about: str
    answer: str
    before: Keys
    after: Keys

    def stands(self, data: Keys) -> bool:
        """Whether no later change has undone or replaced any of it."""
        for path, old, new in _differences(self.before, self.after):
            now = _at(data, path)
            if isinstance(new, list) and new:
                added, removed = _without(new, old), _without(old, new)
                if _without(added, now) or _without(removed, now) != removed:
                    return False
            # What it left unsaid may have been proposed since.
            elif new is not None and now != new and path[-1] != "ignore":
                return False
        return self.taken_back(data) != data

    def taken_back(self, data: Keys) -> Keys:
        """Later changes to the same lists are kept."""
        for (*tables, key), old, new in _differences(self.before, self.after):
            if isinstance(new, list):
                kept = _without(_at(data, [*tables, key]), _without(new, old))
                kept += _without(_without(old, new), kept)
                old = kept if kept or old is not None else None
            for value in (None, old):
                data = merged(data, ".".join(tables), {key: value})
        return data


def _at(table: Any, path: list[str]) -> Any:
    for name in path:
        table = (table or {}).get(name)
    return table


def _without(items: Any, others: Any) -> list[Any]:
    return [each for each in as_list(items or []) if each not in as_list(others or [])]


def _differences(before: Keys, after: Keys) -> Iterator[tuple[list[str], Any, Any]]:
    """The path of each value that differs, and the two values. None stands for no key."""
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if isinstance(old or {}, dict) and isinstance(new, dict):
            for path, was, now in _differences(old or {}, new):
                yield [key, *path], was, now
        elif old != new:
            yield [key], old, new


def choices_of(study: StudyFolder) -> list[Choice]:
    """From the earliest. The study file alone says how the data are read, so these may be lost."""
    try:
        text = study.inside(_FILE).read_text(encoding="utf-8")
        return [Choice(**each) for each in tomllib.loads(text)["choices"]]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []


def keep(study: StudyFolder, choices: list[Choice]) -> None:
    text = tomli_w.dumps({"choices": [asdict(each) for each in choices]})
    write_atomically(study.inside(_FILE), text.encode())
