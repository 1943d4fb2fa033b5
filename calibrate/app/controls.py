"""The Data screen's controls, to and from the keys of `[data]`, and what stands for a remedy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from flask import g, url_for

from calibrate._core.errors import InputError, Remedy, unknown
from calibrate._core.files import digest
from calibrate._core.words import sentence_case
from calibrate.app.context import Form, amount, day, services
from calibrate.app.study_folder import Keys
from calibrate.data.outline import IGNORED, FileColumn, Outline
from calibrate.data.rate_columns import USUAL_BASES
from calibrate.settings import limits
from calibrate.settings.data import DatedSource, Period, as_list, merged
from calibrate.study import registry

# Where the Data screen edits the other keys.
_ANCHORS = {
    "columns": "columns",
    "ignore": "columns",
    "events": "types-column",
    "where": "where-column",
    "file": "files",
    "hours": "files",
}
SECTIONS = ("data", "data.hours")
# The value of the list of sheets that keeps several as they are.
SEVERAL_SHEETS = "/"
_PLACE_AND_TIME = {
    "date": "Date",
    "month": "Month",
    "quarter": "Quarter",
    "week": "Week",
    "year": "Year",
    "site": "Site",
}
_OTHER_ROLES = {
    IGNORED: "Not used",
    "type": "Type of event",
    "sum": "Number of cases in the row",
    "cause": "Cause of the case",
    "time": "Time, as a number",
    "day": "Day",
}
# A study's keys that mean something only for the model and the data that they were written for.
_OF_THE_MODEL = (
    "options",
    "forecast",
    "interventions",
    "changes",
    "in_place",
    "review",
    "objective",
)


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


def table_at(keys: Keys, section: str) -> Keys:
    for name in section.split("."):
        keys = keys.get(name, {})
    return keys


def role_choices(outline: Outline, section: str, current: str | None) -> dict[str, str]:
    """What a column of this table can be taken for, in words by role."""
    layout, is_log = outline.layout, section == "data" and outline.trace.is_log
    words = {each.name: meaning(each.meaning) for each in (*layout.columns, *layout.outcomes)}
    words |= _PLACE_AND_TIME | _OTHER_ROLES
    columns = layout.columns if section == "data" else layout.of_kind("hours", "workers")
    roles = [IGNORED, *_PLACE_AND_TIME]
    if layout.numeric_time:
        roles.append("time")
    if is_log:
        roles += ["cause", "sum"] if outline.settings.events else ["cause"]
    else:
        roles += [each.name for each in columns]
    roles += [each.name for each in layout.outcomes if section == "data"]
    if current and current not in words:
        words[current] = f"{meaning(current.replace('_', ' '))} (shown, not fitted)"
    return {role: words[role] for role in [*roles, *filter(None, [current])]}


def type_choices(outline: Outline) -> dict[str, str]:
    """What a type of event can be counted as."""
    counts = {each.name: meaning(each.meaning) for each in outline.layout.of_kind("count")}
    return counts | {IGNORED: "Not counted"}


def meaning(words: str) -> str:
    return sentence_case(words.removeprefix("the "))


def fixed_columns(outline: Outline, section: str) -> set[str]:
    """The headers that no setting can name, and those that the types of event are counted by."""
    columns = outline.columns(section)
    fixed = {header for header, n in Counter(each.header for each in columns).items() if n > 1}
    return fixed | {
        each.header for each in columns if each.role == "type" and outline.settings.events
    }


def corrected(keys: Keys, outline: Outline, form: Form) -> Keys:
    """The study with whatever the form altered. It is equal to `keys` if nothing was."""
    if (model := form.get("model", keys["model"])) != keys["model"]:
        if model not in registry.model_names():
            raise unknown("model", model, registry.model_names())
        kept = {name: each for name, each in keys.items() if name not in _OF_THE_MODEL}
        return kept | {"model": model, "data": {"file": keys["data"]["file"]}}
    keys = _with_types(keys, outline, form)
    for section in SECTIONS:
        table = table_at(keys, section)
        changes = changed_settings(form, section, table) | _sheet(form, section, table)
        changes |= _rows_kept(form, section, table)
        if section in outline.trace.sheets:
            keys = _with_roles(keys, outline, section, form)
        keys = merged(keys, section, changes) if changes else keys
    return keys


def without_corrections(keys: Keys) -> Keys:
    """The study with only its files' names in `[data]`."""
    hours = table_at(keys, "data.hours")
    kept = {"hours": {"file": hours["file"]}} if "file" in hours else {}
    return keys | {"data": {"file": keys["data"]["file"], **kept}}


def header_choices(outline: Outline) -> list[tuple[str, str]]:
    return [("", "None"), *((each.header, each.header) for each in outline.columns("data"))]


def type_columns(outline: Outline, chosen: str | None) -> list[tuple[str, str]]:
    headers = [(each, each) for each in outline.label_headers]
    return headers if chosen else [("", "None"), *headers]


def sheet_choices(table: Keys, names: Sequence[str]) -> list[tuple[str, str]]:
    choices = {"": "Found automatically", **{name: name for name in names}}
    if "sheet" in table:
        choices.setdefault(sheet_shown(table), ", ".join(map(str, as_list(table["sheet"]))))
    return list(choices.items())


def sheet_shown(table: Keys) -> str:
    sheet = table.get("sheet", "")
    return sheet if isinstance(sheet, str) else SEVERAL_SHEETS


def _sheet(form: Form, section: str, table: Keys) -> Keys:
    chosen = form.get(f"{section}:sheet", sheet_shown(table))
    return {} if chosen == sheet_shown(table) else {"sheet": chosen or None}


def _rows_kept(form: Form, section: str, table: Keys) -> Keys:
    def lines(name: str) -> list[str]:
        return [line.strip() for line in form.get(name, "").splitlines() if line.strip()]

    where: Keys = {}
    for header, values in table.get("where", {}).items():
        name, held = f"{section}:where:{header}", [str(each) for each in as_list(values)]
        if name in form and lines(name) != [each for each in held if each]:
            where[header] = lines(name) or None
    header, values = form.get(f"{section}:where_column"), lines(f"{section}:where_values")
    if bool(header) != bool(values):
        raise InputError("To keep only some rows, give both a column and its values")
    where |= {header: values} if header else {}
    return {"where": where} if where else {}


def _with_roles(keys: Keys, outline: Outline, section: str, form: Form) -> Keys:
    columns = outline.columns(section)
    moved = {
        each.header: role
        for each in columns
        if (role := form.get(f"{section}:role:{each.header}")) and role != each.role
    }
    if not moved:
        return keys
    choices = role_choices(outline, section, None)
    if strange := set(moved.values()) - choices.keys():
        raise unknown("use of a column", min(strange), choices)
    before = {each.header: each.role for each in columns}
    touched = {*moved.values(), *(before[header] for header in moved)}
    holders = {role: _holders(outline, columns, moved, role) for role in touched if role}
    table = table_at(keys, section)
    settable = choices.keys() | {"day", "time"}
    named: Keys = {
        role: headers[0] if len(headers) == 1 else headers or None
        for role, headers in holders.items()
        if role in settable - {IGNORED, "sum"}
    }
    # Otherwise the reader would look for another column to take the place of these.
    named |= {role: [] for role in ("site", "cause") if holders.get(role) == []}
    ignored = [header for header in table.get("ignore", ()) if header not in moved]
    ignored += [header for header, role in moved.items() if role == IGNORED]
    changes: Keys = {"columns": named, "ignore": ignored or None}
    if "sum" in holders:
        events = table["events"]
        name = outline.layout.cases if outline.layout.cases in events else next(iter(events))
        others = {h for key in events if key != name for h in as_list(events[key].get("sum", []))}
        changes["events"] = {key: {"sum": _less(events[key], moved)} for key in events}
        changes["events"][name] = {"sum": [h for h in holders["sum"] if h not in others] or None}
    return merged(merged(keys, section, {"ignore": None}), section, changes)


def _less(events: Keys, moved: Mapping[str, str]) -> list[str] | None:
    return [header for header in as_list(events.get("sum", [])) if header not in moved] or None


def _holders(
    outline: Outline, columns: list[FileColumn], moved: Mapping[str, str], role: str
) -> list[str]:
    """The headers that now have a role. One that is no sum passes to the column just given it."""
    layout = outline.layout
    adds = {each.name for each in (*layout.columns, *layout.outcomes) if each.kind != "rate"}
    given = [header for header, new in moved.items() if new == role]
    if role in adds | {IGNORED, "sum", "type"} or not given:
        return [each.header for each in columns if moved.get(each.header, each.role) == role]
    if len(given) > 1:
        words = role_choices(outline, "data", role)[role]
        raise InputError(f'Only one column can be "{words}"; choose one')
    return given


def _with_types(keys: Keys, outline: Outline, form: Form) -> Keys:
    header = form.get("types_shown")
    if not header or "data" not in outline.trace.sheets or header not in outline.label_headers:
        return keys
    labels = outline.labels(header)
    chosen = {each.text: form.get(f"type:{each.text}") or None for each in labels}
    if all(chosen[each.text] == each.role for each in labels):
        return keys
    if open_ones := [text for text, role in chosen.items() if role not in type_choices(outline)]:
        raise InputError(f'Say what to count "{open_ones[0]}" as, and likewise every other type')
    earlier = keys["data"].get("events", {})
    events: dict[str, Any] = {}
    for text, role in chosen.items():
        if role and role != IGNORED:
            summed = {"sum": earlier[role]["sum"]} if "sum" in earlier.get(role, {}) else {}
            events.setdefault(role, {"where": {header: []}, **summed})["where"][header].append(text)
    if not events:
        raise InputError("No type of event is counted; count at least one")
    # In a log, the types take the place of any columns of counts.
    columns = dict.fromkeys(each.name for each in outline.layout.columns)
    keys = merged(keys, "data", {"events": None, "columns": columns})
    return merged(keys, "data", {"events": events})
