"""The Data screen's controls: what each can be set to, in words, and what stands for a remedy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from flask import g, url_for

from calibrate._core.errors import InputError, Remedy
from calibrate._core.files import digest
from calibrate._core.notices import Notice
from calibrate._core.words import sentence_case
from calibrate.api.outline import Outline
from calibrate.app.context import amount, day, services
from calibrate.app.study_folder import Keys
from calibrate.data.apply.logs import IGNORED
from calibrate.data.hazards import ANY_FALL, HAZARDS, UNCLEAR
from calibrate.data.rates import USUAL_BASES
from calibrate.model.layout import POTENTIAL, SERIOUS
from calibrate.settings import limits
from calibrate.settings.data import DatedSource, Period

# Where the Data screen edits the other keys.
_ANCHORS = {
    "columns": "columns",
    "ignore": "columns",
    "sheet": "sheets",
    "where": "where-column",
    "file": "files",
    "hours": "files",
}
SECTIONS = ("data", "data.hours")
_PLACE_AND_TIME = {
    "date": "Date",
    "day": "Day of the month",
    "week": "Week",
    "month": "Month",
    "period": "Period of the year",
    "quarter": "Quarter",
    "year": "Year",
    "site": "Site",
}
_OF_A_LOG = {
    "count": "Number of cases in the row",
    "cause": "Cause of the case",
    "description": "What happened, in words",
    "date_reported": "Date of report",
}
HAZARD_CHOICES = [("", "Not placed"), *((h, sentence_case(h.replace("_", " "))) for h in HAZARDS)]
_MOST_TO_PLACE = 50
_MARKS = {SERIOUS: "Serious cases", POTENTIAL: "Potentially serious events"}


@dataclass(frozen=True)
class Field:
    """The field for a key of `[data]` that holds one value. Left empty, the reader decides."""

    label: str
    kind: Literal["choice", "text", "words", "number", "date"]
    hint: str = ""
    # Words by value. For text, they are only suggestions.
    choices: Mapping[str, str] = field(default_factory=dict)
    # Of a number.
    bounds: tuple[int, int] = (0, 0)

    def value_of(self, text: str) -> Any:
        """The key's value for what was typed. None removes the key."""
        if self.kind == "date":
            return day(text, self.label)
        if self.kind == "number" and (number := amount(text, self.label)) is not None:
            limits.require_between(self.label, int(number), *self.bounds)
            return number
        return (text.replace(",", " ").split() if self.kind == "words" else text) or None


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
    "repeats": Field(
        "Rows of the same date", "choice", choices={"sum": "Add them up", "last": "Keep the last"}
    ),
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
    "naics": Field("NAICS code", "words", "For OSHA filings. Construction is 23."),
    "series": Field("BLS series", "text", "For a BLS flat file."),
}
HOURS_FIELDS = [name for name in FIELDS if name in DatedSource.model_fields]


def offer(remedy: Remedy, about: str) -> str:
    """The value of the control that applies a remedy. The server keeps what it stands for."""
    name = digest(repr((about, remedy)).encode())[:16]
    services().offered[name] = about, remedy
    return name


def offered(name: str) -> tuple[str, Remedy]:
    if name not in services().offered:
        raise InputError("That choice is no longer on offer; reload the page")
    return services().offered[name]


def address_of(remedy: Remedy) -> str | None:
    """That of the control in which the user gives their own value, if the page has one."""
    path = [*remedy.section.split("."), *remedy.keys]
    if path[0] == "forecast":
        return url_for("plan.show", study=g.study.name, _anchor="aim")
    if path[0] == "hazards":
        return url_for("data.show", study=g.study.name, _anchor="hazards")
    if path[0] != "data":
        return None
    key = path[2] if remedy.section.startswith("data.hours") else path[1]
    anchor = f"{remedy.section}:{key}" if key in FIELDS else _ANCHORS.get(key)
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
    return "" if value in (None, "refuse") else str(value)


def table_at(keys: Keys, section: str) -> Keys:
    for name in section.split("."):
        keys = keys.get(name, {})
    return keys


def role_choices(outline: Outline, section: str) -> dict[str, str]:
    """What a column of this table can be taken for, in words by role."""
    layout, words = outline.layout, {IGNORED: "Not used", **_PLACE_AND_TIME}
    if layout.numeric_time:
        words["time"] = "Time, as a number"
    if section != "data":
        columns = layout.of_kind("hours", "workers")
    elif outline.plan.counts_events:
        columns, words = layout.outcomes, words | _OF_A_LOG
    else:
        columns = (*layout.columns, *layout.outcomes)
    if section == "data" and (layout.cases or outline.plan.counts_events):
        words["type"] = "Type of event"
        words |= _MARKS if layout.cases else {}
    if layout.cases and not (section == "data" and outline.plan.counts_events):
        words["trade"] = "The site's trade"
    words |= {each.name: meaning(each.meaning) for each in columns}
    others = [role for role in outline.plan.of(section).columns if role not in words]
    return words | {role: f"{meaning(role.replace('_', ' '))} (not fitted)" for role in others}


def type_choices(outline: Outline) -> dict[str, str]:
    """What a type of event can be counted as. Of the classes, the usual ones and those in use."""
    words, used = {}, {each.role for each in outline.types}
    for series in outline.layout.of_kind("count"):
        words[series.name] = meaning(series.meaning)
        for each in series.classes:
            if each in series.definitions[0].classes or each.name in used:
                words[each.name] = f"{words[series.name]}: {each.name.replace('_', ' ')}"
    return words | {IGNORED: "Not counted"}


def texts_to_place(keys: Keys, notes: Sequence[Notice]) -> dict[str, str]:
    """The texts that the study has placed, with their hazards, and the commonest unclear ones."""
    unclear = [each for each in notes if each.values.get("hazard") in (UNCLEAR, ANY_FALL)]
    texts = {text: "" for each in unclear for text in each.quotes[:_MOST_TO_PLACE]}
    return {text: kind for kind, own in keys.get("hazards", {}).items() for text in own} | texts


def header_choices(outline: Outline) -> list[tuple[str, str]]:
    return [("", "None"), *((each.header, each.header) for each in outline.columns("data"))]


def meaning(words: str) -> str:
    return sentence_case(words.removeprefix("the "))
