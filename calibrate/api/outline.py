"""A data file beside the plan that is proposed for it, as an editor of that plan shows them."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from calibrate._core.errors import InputError
from calibrate.data.apply.logs import IGNORED, type_names
from calibrate.data.apply.rows import data_rows
from calibrate.data.apply.source import DataFile
from calibrate.data.event_types import MOST_TYPES
from calibrate.data.facets import vocabulary_of
from calibrate.data.numbers import holds_amounts
from calibrate.data.propose.proposal import Proposal, propose
from calibrate.data.sheet import Sheet
from calibrate.data.tables import Contents
from calibrate.data.vocabulary import says
from calibrate.model.layout import Layout
from calibrate.model.names import label_key, text_of
from calibrate.settings.data import DataSettings, as_list
from calibrate.settings.study_file import check_keys
from calibrate.study import registry
from calibrate.study.inputs import layout_with_inputs

_SAMPLES = 3


@dataclass(frozen=True)
class FileColumn:
    """One of a file's own columns."""

    header: str
    # None for a column that may name people.
    samples: tuple[str, ...] | None
    # Its key in the plan's `columns`, or `IGNORED`. Empty where the proposal stopped before it.
    role: str


@dataclass(frozen=True)
class TypeOfEvent:
    """The rows of a log that the plan knows by one name."""

    name: str
    rows: int
    # As in the plan's `types`. Empty where it is not understood.
    role: str


@dataclass(frozen=True, eq=False)
class Outline:
    """Where the proposal stopped, its parts are empty from there on."""

    file: DataFile
    proposal: Proposal

    @classmethod
    def of(cls, keys: dict[str, Any], folder: Path, origin: str = "The study") -> "Outline":
        """For the keys of a study in `folder`."""
        settings = check_keys(keys, origin)
        layout = layout_with_inputs(registry.find_model(settings.model).layout, settings, origin)
        file = DataFile(folder / keys["data"]["file"], layout, folder)
        return cls(file, propose(file, settings.data, date.today()))

    @property
    def layout(self) -> Layout:
        return self.file.layout

    @property
    def plan(self) -> DataSettings:
        return self.proposal.plan

    def titles(self, section: str) -> list[str]:
        """Those of the sheets in the section's file."""
        try:
            return self.file.file(self.plan, section).titles
        except InputError:
            return []

    def chosen_titles(self, section: str) -> list[str]:
        """The plan gives a sheet by its name or its position."""
        sheet = self.plan.of(section).sheet
        chosen: list[str | int] = [] if sheet is None else as_list(sheet)
        names, titles = set(map(label_key, chosen)), enumerate(self.titles(section), 1)
        return [title for at, title in titles if label_key(title) in names or at in chosen]

    def sheet(self, section: str) -> Sheet | None:
        """The rows that the section reads, once they are found."""
        try:
            return self.file.sheet(self.plan, section) if section in self.plan.sections else None
        except InputError:
            return None

    def headers(self, section: str) -> dict[str, list[str]]:
        """The plan's `columns`, spelt as in the file and without those that it lacks."""
        sheet, own = self.sheet(section), self.plan.of(section)
        return {
            role: sheet.titles(at for header in as_list(given) for at in sheet.find(header))
            for role, given in {**own.columns, IGNORED: own.ignore}.items()
            if sheet is not None
        }

    def columns(self, section: str) -> list[FileColumn]:
        """Those that hold anything. A class of case that is part of a series has that role."""
        if (sheet := self.sheet(section)) is None:
            return []
        held, series = self.headers(section), [each.name for each in self.layout.columns]
        for events in self.plan.events.values() if section == "data" else ():
            held["type"] = [*held.get("type", []), *events.where]
            held["count"] = [*held.get("count", []), *as_list(events.sum)]
        order = sorted(held, key=lambda role: (role not in series, role == IGNORED))
        found = []
        for at in sheet.filled_columns:
            role = next((each for each in order if sheet.title(at) in held[each]), "")
            of_people = says("person", sheet.headers[at]) and not holds_amounts(sheet, at)
            cells = tuple(map(text_of, sheet.cells[sheet.filled[:, at], at][:_SAMPLES]))
            is_shown = role not in ("", IGNORED) or not of_people
            found.append(FileColumn(sheet.title(at), cells if is_shown else None, role))
        return found

    @property
    def spare_figures(self) -> list[str]:
        """The headers of a table by period that hold numbers, and that the plan does not use."""
        found = []
        for section in self.plan.sections[self.plan.counts_events :]:
            if (sheet := self.sheet(section)) is not None:
                unused = sheet.columns(self.headers(section)[IGNORED])
                found += sheet.titles(at for at in unused if holds_amounts(sheet, at))
        said = vocabulary_of(self.layout)
        return [each for each in found if not (said(each).running or says("code", each))]

    @cached_property
    def types(self) -> list[TypeOfEvent]:
        """From the most frequent. There are none where no `types` could stand for the `events`."""
        plan = self.plan.with_keys("data", self.events_as_types)
        if plan.events or not plan.columns.get("type") or self._events is None:
            return []
        counts = Counter(type_names(self._events, plan)).most_common(MOST_TYPES)
        return [TypeOfEvent(name, rows, plan.types.get(name, "")) for name, rows in counts]

    @cached_property
    def events_as_types(self) -> dict[str, Any]:
        """The keys that put `types` in place of `events`, if they count the very same rows."""
        plan, sheet, cases = self.plan, self._events, self.layout.case_column
        headers = list(dict.fromkeys(h for each in plan.events.values() for h in each.where))
        if sheet is None or not (cases and headers) or any(e.sum for e in plan.events.values()):
            return {}
        keys: dict[str, Any] = {"events": None, "columns": {"type": headers}}
        names, earlier = type_names(sheet, plan.with_keys("data", keys)), type_names(sheet, plan)
        counted = {series: sheet.holding(each.where) for series, each in plan.events.items()}
        types = {}
        for name in dict.fromkeys(names):
            rows = names == name
            role, *others = [s for s, own in counted.items() if own[rows].any()] or [IGNORED]
            if others or not (role == IGNORED or counted[role][rows].all()):
                return {}
            classes = {plan.types.get(each) for each in earlier[rows]}
            is_classed = len(classes) == 1 and classes <= {each.name for each in cases.classes}
            types[name] = classes.pop() if role == cases.name and is_classed else role
        return keys | {"types": dict.fromkeys(plan.types) | types}

    @cached_property
    def _events(self) -> Sheet | None:
        """A log's rows, without its totals and footnotes."""
        sheet = self.sheet("data")
        if sheet is None or not self.plan.counts_events:
            return None
        if not all(sheet.find(h) for each in self.plan.events.values() for h in each.where):
            return None
        try:
            return data_rows(sheet, self.plan, self.layout, is_log=True)[0]
        except InputError:
            return None


def likeliest_model(path: Path) -> str:
    """That of injuries, unless the file has none and its headers name another model's series."""
    models = sorted(
        map(registry.find_model, registry.model_names()), key=lambda m: not m.injury_rate
    )

    def tables(layout: Layout) -> list[Contents]:
        return DataFile(path, layout, path.parent).tables(DataSettings(), "data")

    usual = models[0]
    try:
        if any(each.is_log or each.has_cases or each.has("hours") for each in tables(usual.layout)):
            return usual.name
        for model in models[1:]:
            own, known = vocabulary_of(model.layout), vocabulary_of(usual.layout)
            for header in (each for table in tables(model.layout) for each in table.sheet.headers):
                is_series = own(header).column in model.layout.observed and own(header).usable
                if is_series and known(header).column is None:
                    return model.name
    except InputError:
        pass  # The Data screen tells of it.
    return usual.name
