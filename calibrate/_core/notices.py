"""Notices: all that the program tells its user besides results and refusals.

A package words its notices in its `notices.toml`, so code passes a code and values, and nothing
reads a sentence back. A notice's text names no key of the study file, and quotes no free text.
Keys go in its remedies, and free text in its quotes, so each screen can show what suits it.
"""

import logging
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from importlib.resources import files
from typing import Annotated, Any

from pydantic import Field, PlainSerializer
from pydantic_core import to_jsonable_python

from calibrate._core import words
from calibrate._core.errors import InputError, Remedy, with_remedies

log = logging.getLogger("calibrate")


class Kind(StrEnum):
    """There is no kind that says "this may be wrong" and carries on."""

    # What was done.
    NOTE = "note"
    # Real uncertainty, which no answer from the user would remove.
    CAVEAT = "caveat"
    # A doubt that could change a number. The work stops until it is answered.
    QUESTION = "question"


def _as_json(values: Mapping[str, Any]) -> Any:
    """NumPy's numbers and arrays are the only values that pydantic does not know."""
    return to_jsonable_python(values, inf_nan_mode="null", fallback=lambda each: each.tolist())


@dataclass(frozen=True)
class Notice:
    """One thing to tell the user, with the facts behind it and the ways to change it.

    Its `kind` is "note" (logged at INFO, as the record's `msg`), "caveat" (at WARNING) or
    "question" (raised as a `Question`). Test its `code` and `values`, since its `text` may change.
    A results folder keeps all but the remedies and the quotes.
    """

    kind: Kind
    code: str
    # Whole sentences, fit for a director's page.
    text: str
    # The file, and in it the row, column or key. Empty where it is about the whole study.
    place: str = ""
    values: Annotated[Mapping[str, Any], PlainSerializer(_as_json)] = field(
        default_factory=dict, compare=False
    )
    remedies: Annotated[tuple[Remedy, ...], Field(exclude=True)] = field(default=(), compare=False)
    # The file's own free text, which may name people. Only `check` and the Data screen show it.
    quotes: Annotated[tuple[str, ...], Field(exclude=True)] = field(default=(), compare=False)
    # Of a question: the line that its remedies answer.
    asks: str = ""

    @property
    def placed(self) -> str:
        """The text, after its place."""
        return f"{self.place}: {self.text}" if self.place else self.text

    @property
    def quoting(self) -> str:
        """The placed text, followed by the quotes."""
        if not self.quotes:
            return self.placed
        return f"{self.placed} The file has {words.quoted(self.quotes, 12)}."

    def __str__(self) -> str:
        return with_remedies(self.placed, self.remedies)


class Question(InputError):
    """Stops the work until the study answers one notice of the kind `question`, or several.

    Its `notice`, `fault` and `remedies` are those of the first.
    """

    def __init__(self, *notices: Notice) -> None:
        self.notices, self.notice = notices, notices[0]
        super().__init__(_asked(self.notice), *self.notice.remedies)

    def __str__(self) -> str:
        return "\n\n".join(with_remedies(_asked(each), each.remedies) for each in self.notices)

    def __reduce__(self) -> tuple[Any, ...]:
        return Question, self.notices


def _asked(notice: Notice) -> str:
    return f"{notice.quoting} {notice.asks}".strip()


class Wording:
    """Makes the notices of one package, from its `notices.toml`.

    That file has a table for each code, with the `kind`, the `text` and for a question what it
    `asks`. The last two are Jinja templates of the notice's values, with the filters of `words`.
    Make one with the package's name, and call it with a code and the values to get the `Notice`.
    """

    def __init__(self, package: str) -> None:
        self.package = package

    @cached_property
    def entries(self) -> dict[str, dict[str, str]]:
        return tomllib.loads((files(self.package) / "notices.toml").read_text(encoding="utf-8"))

    def __call__(
        self,
        code: str,
        place: str = "",
        /,
        *,
        remedies: Iterable[Remedy] = (),
        quotes: Iterable[str] = (),
        **values: Any,
    ) -> Notice:
        entry = self.entries[code]
        return Notice(
            kind=Kind(entry["kind"]),
            code=code,
            text=words.filled(entry["text"], values),
            place=place,
            values=values,
            remedies=tuple(remedies),
            quotes=tuple(quotes),
            asks=words.filled(entry.get("asks", ""), values),
        )


def tell(*notices: Notice) -> None:
    """Sends notes and caveats to the logger, each as its record's `msg`. A question is raised."""
    for notice in notices:
        if notice.kind == Kind.QUESTION:
            raise Question(notice)
        log.log(logging.WARNING if notice.kind == Kind.CAVEAT else logging.INFO, notice)


def of_kind(kind: Kind, notices: Iterable[Notice]) -> list[Notice]:
    """Those of one kind, each once."""
    return [notice for notice in dict.fromkeys(notices) if notice.kind == kind]
