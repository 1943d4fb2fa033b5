"""The page's controls for a study's keys: the reading settings, and what stands for a remedy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from flask import g, url_for

from calibrate._core.errors import InputError, Remedy
from calibrate._core.files import digest
from calibrate.app.context import Form, amount, day, services
from calibrate.app.study_folder import Keys
from calibrate.data.rate_columns import USUAL_BASES
from calibrate.model.table import Period
from calibrate.settings import limits
from calibrate.settings.data import DatedSource, merged


@dataclass(frozen=True)
class Field:
    """The field for a key of `[data]` that holds one value. Left empty, the reader decides."""

    label: str
    kind: Literal["choice", "text", "number", "date"]
    hint: str = ""
    # Words by value. For text, they are only suggestions.
    choices: Mapping[str, str] = field(default_factory=dict)
    # Of a number.
    bounds: tuple[int, int] = (0, 0)


FIELDS = {
    "from": Field("First day covered", "date", "Earlier rows are left out."),
    "to": Field("Last day covered", "date", "Hours after it are planned work."),
    "period": Field(
        "Count by", "choice", choices={each: each.capitalize() for each in get_args(Period)}
    ),
    "date_order": Field(
        "Order of dates",
        "choice",
        choices={"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"},
    ),
    "decimal": Field("Decimal mark", "choice", choices={".": "Point: 1.5", ",": "Comma: 1,5"}),
    "repeats": Field("Rows of the same date", "choice", choices={"sum": "Add them up"}),
    "rate_per": Field(
        "Rate is per", "text", "Such as 200,000 hours.", {each: each for each in USUAL_BASES}
    ),
    "year": Field(
        "Year of the first row", "number", "For months written without one.", bounds=(1900, 2200)
    ),
    "year_start": Field("First day of the first year", "date", "For a financial year."),
    "hours_per_worker_year": Field(
        "Hours a worker a year", "number", "Turns workers into hours.", bounds=(1, 8784)
    ),
    "encoding": Field("Text encoding", "text", "Such as cp1251."),
    "naics": Field("NAICS code", "text", "For OSHA filings. Construction is 23."),
    "series": Field("BLS series", "text", "For a BLS flat file."),
}
HOURS_FIELDS = [name for name in FIELDS if name in DatedSource.model_fields]
# Where the Data screen edits the other keys.
_ANCHORS = {
    "columns": "columns",
    "ignore": "columns",
    "events": "types-column",
    "where": "where-column",
    "file": "files",
    "hours": "files",
}


def offer(remedy: Remedy) -> str:
    """The value of the button that applies a remedy. The server keeps what it stands for."""
    name = digest(repr(remedy).encode())[:16]
    services().offered[name] = remedy
    return name


def with_remedy(keys: Keys, name: str) -> Keys:
    """The study with the remedy whose button was pressed."""
    if (remedy := services().offered.get(name)) is None:
        raise InputError("That choice is no longer on offer; reload the page")
    return merged(keys, remedy.section, remedy.keys)


def address_of(remedy: Remedy) -> str | None:
    """That of the control in which the user gives their own value, if the page has one."""
    path = [*remedy.section.split("."), *remedy.keys]
    if path[0] == "forecast":
        return url_for("plan.show", study=g.study.name, _anchor="aim")
    if path[0] != "data":
        return None
    key = path[2] if remedy.section.startswith("data.hours") else path[1]
    anchor = f"{remedy.section}:{key}" if key in (*FIELDS, "sheet") else _ANCHORS.get(key)
    return anchor and url_for("data.show", study=g.study.name, _anchor=anchor)


def fields_for(remedy: Remedy) -> list[tuple[str, str]]:
    """The table and key of each reading setting for which a remedy only shows the form."""
    if remedy.example and remedy.section in ("data", "data.hours"):
        return [(remedy.section, name) for name in remedy.keys if name in FIELDS]
    return []


def shown(value: Any) -> str:
    """A key's value as its field holds it."""
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    return "" if value is None else str(value)


def changed_settings(form: Form, section: str, table: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of one table whose fields were altered. None removes a key."""
    changes: dict[str, Any] = {}
    for name, each in FIELDS.items():
        text = form.get(f"{section}:{name}")
        if text is None or text.strip() == shown(table.get(name)):
            continue
        if each.kind == "date":
            changes[name] = day(text, each.label)
        elif each.kind == "number":
            changes[name] = amount(text, each.label)
            if changes[name] is not None:
                limits.require_between(each.label, changes[name], *each.bounds)
        elif name == "naics":
            changes[name] = text.replace(",", " ").split() or None
        else:
            changes[name] = text.strip() or None
    return changes
