"""The column of an event log that says what caused each event."""

import re
from collections.abc import Sequence

from calibrate.data.cells.numbers import is_number
from calibrate.model.names import words
from calibrate.model.sheet import Sheet
from calibrate.settings.data import DatedSource

# From the surest sign that a column names the hazard to the weakest.
_HEADERS = (
    r"mechanism|kind of (accident|incident)|(accident|incident) kind|event (or )?exposure",
    r"^(?!.*\b(root|underlying|basic)\b).*\b(causes?|causation|caused)\b",
    r"\bhazards?\b|\b(fatal|critical) risk|focus (four|4)|energy (source|type)",
    r"\b(accident|contact|event|incident) type\b|type of (accident|contact|event|incident)",
    r"\bcauses?\b",
)


def cause_column(sheet: Sheet, settings: DatedSource, free: Sequence[int]) -> int | None:
    if "cause" in settings.columns:
        return sheet.chosen(settings.columns["cause"], "cause")
    for pattern in _HEADERS:
        for at in free:
            named = re.search(pattern, " ".join(words(sheet.headers[at])))
            if named and sheet.test(at, lambda cell: cell != "" and not is_number(cell)).any():
                return at
    return None
