"""The keys of `[data]` that hold one value, as the fields of a form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from calibrate.app.context import Form, amount, day
from calibrate.data.panels.rate_columns import USUAL_BASES
from calibrate.model.table import Period


@dataclass(frozen=True)
class Field:
    """An empty one leaves the matter to the reader."""

    label: str
    kind: Literal["choice", "text", "number", "date"]
    hint: str = ""
    # Words by value. For text, they are only suggestions.
    choices: Mapping[str, str] = field(default_factory=dict)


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
    "year": Field("Year of the first row", "number", "For months written without one."),
    "year_start": Field("First day of the first year", "date", "For a financial year."),
    "hours_per_worker_year": Field("Hours a worker a year", "number", "Turns workers into hours."),
    "encoding": Field("Text encoding", "text", "Such as cp1251."),
    "naics": Field("NAICS code", "text", "For OSHA filings. Construction is 23."),
    "series": Field("BLS series", "text", "For a BLS flat file."),
}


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
        if each.kind in ("number", "date"):
            changes[name] = (amount if each.kind == "number" else day)(text, each.label)
        elif name == "naics":
            changes[name] = text.replace(",", " ").split() or None
        else:
            changes[name] = text.strip() or None
    return changes
