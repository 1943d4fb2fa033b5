"""A plan in the making."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from calibrate._core.errors import Remedy
from calibrate._core.notices import Notice, Question
from calibrate.data.apply.records import Records, records_of
from calibrate.data.apply.source import DataFile
from calibrate.data.sheet import Sheet
from calibrate.model.layout import Layout
from calibrate.model.names import text_of
from calibrate.settings.data import DataSettings, Where

# Of more sites than this a file is a register, in which nobody can vouch for each one.
REGISTER = 100


@dataclass(eq=False)
class Draft:
    """Each step of a proposal fills in what the study left unsaid, or stops to ask."""

    file: DataFile
    given: DataSettings
    plan: DataSettings
    today: date
    reasons: list[Notice] = field(default_factory=list)

    @property
    def layout(self) -> Layout:
        return self.file.layout

    def sheet(self, section: str = "data") -> Sheet:
        return self.file.sheet(self.plan, section)

    def records(self, section: str = "data") -> Records:
        return records_of(self.file, self.plan, section)

    def decide(self, section: str, keys: Mapping[str, Any], *reasons: Notice) -> None:
        self.plan = self.plan.with_keys(section, keys)
        self.reasons += reasons

    def ask(self, question: Notice, about: str, denial: str) -> None:
        """Stops, unless the plan confirms this very doubt. `denial` words the answer that does."""
        key = f"{question.code}: {about}"
        if key not in self.plan.confirmed:
            as_it_is = Remedy(denial, "data", {"confirmed": [key]})
            raise Question(replace(question, remedies=(*question.remedies, as_it_is)))


def row_where(sheet: Sheet, row: int, columns: Sequence[int]) -> Where:
    """Picks a row out by its own cells, so that a correction lapses once the file is mended."""
    return {sheet.title(at): text_of(sheet.cells[row, at]) for at in columns}


def one_or_list(names: Sequence[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else list(names)
