"""A file's own columns and types of event, with what each was taken for, even after an error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np

from calibrate._core.arrays import Booleans
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.event_types import MOST_TYPES, LogTypes, names_type
from calibrate.data.facets import vocabulary_of
from calibrate.data.files import sheet_names
from calibrate.data.headers import named_headers
from calibrate.data.read import Trace, read_table
from calibrate.data.sheet import Sheet
from calibrate.model.layout import Layout
from calibrate.model.names import label_key, text_of
from calibrate.model.table import Table
from calibrate.settings.data import DataSettings, DatedSource, Where, as_list

IGNORED = "ignore"
_SAMPLES = 3


@dataclass(frozen=True)
class FileColumn:
    """One of a file's own columns."""

    header: str
    samples: tuple[str, ...]
    # As in `Records.roles`, or `IGNORED`. None where the reading stopped before it was settled.
    role: str | None


@dataclass(frozen=True)
class EventLabel:
    """One value in a log's column of types."""

    text: str
    rows: int
    # The model's column, or `IGNORED`. None where it is not understood, or its rows differ.
    role: str | None


@dataclass(frozen=True, eq=False)
class Outline:
    """What a reading saw. It has either a table or an error."""

    layout: Layout
    settings: DataSettings
    trace: Trace
    # Of the workbook, by the table of the study file.
    sheet_names: Mapping[str, Sequence[str]]
    table: Table | None
    error: InputError | None

    def columns(self, section: str) -> list[FileColumn]:
        """Those that hold anything, in the file's order."""
        sheet, records = self.trace.sheets[section], self.trace.records.get(section)
        told = self._told(section)
        found = []
        for at in sheet.filled_columns:
            cells = sheet.cells[sheet.filled[:, at], at][:_SAMPLES]
            role = records.roles.get(at, IGNORED) if records else told.get(at)
            found.append(FileColumn(sheet.title(at), tuple(map(text_of, cells)), role))
        return found

    @property
    def has_series(self) -> bool:
        """Whether the file names something that the model fits, even if the reading stopped."""
        if self.trace.records or self.trace.is_log or self.trace.format:
            return True
        sheet = self.trace.sheets.get("data")
        said = map(vocabulary_of(self.layout), sheet.headers if sheet else ())
        return any(each.column in self.layout.observed and each.usable for each in said)

    @property
    def label_headers(self) -> list[str]:
        """The columns with few enough values to be types of event."""
        sheet = self.trace.sheets["data"]
        few = [at for at in sheet.filled_columns if len(sheet.distinct(at)[1]) <= MOST_TYPES]
        return sheet.titles(few)

    @property
    def type_header(self) -> str | None:
        """The column of types in a log, or in a file that may be one."""
        remedies = self.error.remedies if self.error else ()
        may_be_log = any(each.keys.get("events") for each in remedies)
        if "data" not in self.trace.sheets or not (self.trace.is_log or may_be_log):
            return None
        sheet, events = self._sheet, self.settings.events
        found = [at for each in events.values() for name in each.where for at in sheet.find(name)]
        found += self._log_types().named if self.trace.is_log and not events else []
        found += [at for at in sheet.filled_columns if names_type(sheet.headers[at])]
        few = self.label_headers
        return next((each for each in sheet.titles(found) if each in few), None)

    def labels(self, header: str) -> list[EventLabel]:
        """The values under a header, from the most frequent."""
        codes, cells = self._sheet.distinct(self._sheet.column(header, "events"))
        roles, groups = self._row_roles(), dict[str, list[int]]()
        for code, cell in enumerate(cells):
            groups.setdefault(label_key(cell), []).append(code)
        found = []
        for group in groups.values():
            rows = np.isin(codes, group)
            held = [role for role, each in roles.items() if each[rows].any()]
            role = held[0] if len(held) == 1 else None
            found.append(EventLabel(text_of(cells[group[0]]), int(rows.sum()), role))
        return sorted(found, key=lambda each: -each.rows)

    @property
    def _sheet(self) -> Sheet:
        """The main one, whose notices have been made already."""
        return replace(self.trace.sheets["data"], notices=[])

    def _log_types(self) -> LogTypes:
        told = self._told("data")
        free = [at for at in self._sheet.filled_columns if at not in told]
        return LogTypes(self._sheet, self.layout, free)

    def _row_roles(self) -> dict[str | None, Booleans]:
        sheet, events = self._sheet, self.settings.events
        unsettled: dict[str | None, Booleans] = {None: np.ones(len(sheet), dtype=bool)}
        roles: dict[str | None, Booleans]
        if events:
            try:
                roles = {
                    name: sheet.matching(each.where, "events") for name, each in events.items()
                }
            except InputError:
                return unsettled
        elif self.trace.is_log:
            types = self._log_types()
            roles = {each.name: types.rows_of(each.name) for each in self.layout.of_kind("count")}
            roles[None] = types.unknown_rows
        else:
            return unsettled
        return roles | {IGNORED: ~np.any(list(roles.values()), axis=0)}

    def _told(self, section: str) -> dict[int, str]:
        """The roles that the settings give."""
        sheet = self.trace.sheets[section]
        own = _settings_of(section, self.settings)
        named = {IGNORED: own.ignore, **own.columns}
        return {
            at: role
            for role, headers in named.items()
            for header in as_list(headers)
            for at in sheet.find(header)
        }


def outline_of(layout: Layout, settings: DataSettings, folder: Path, today: date) -> Outline:
    """Reads the file that the settings name. Bad input is kept in `error`, and not raised."""
    assert settings.file is not None
    trace, names = Trace(), dict[str, Sequence[str]]()
    try:
        names["data"] = sheet_names(folder / settings.file)
        hours = settings.hours and settings.hours.file
        names["data.hours"] = sheet_names(folder / hours) if hours else names["data"]
        table = read_table(folder / settings.file, layout, settings, folder, today, trace)
    except InputError as error:
        lost = _lost_header(settings, trace)
        return Outline(layout, settings, trace, names, None, lost or error)
    return Outline(layout, settings, trace, names, table, None)


def _settings_of(section: str, settings: DataSettings) -> DatedSource:
    return settings if section == "data" else settings.hours or DatedSource()


def _lost_header(settings: DataSettings, trace: Trace) -> Question | None:
    """The headers are offered from the most alike."""
    for section, sheet in trace.sheets.items():
        own = _settings_of(section, settings)
        named = [*named_headers(own), *(own.cumulative or ())]
        lost = next((header for header in named if not sheet.find(header)), None)
        if lost is None:
            continue
        taken = {at for header in named for at in sheet.find(header)}
        free = sheet.titles([at for at in sheet.filled_columns if at not in taken])
        free.sort(key=lambda each: -SequenceMatcher(None, lost.lower(), each.lower()).ratio())
        remedies = [Remedy(f'"{each}"', section, _renamed(own, lost, [each])) for each in free]
        remedies.append(Remedy("None: forget that choice", section, _renamed(own, lost, [])))
        return Question(notice("header_lost", remedies=remedies, header=lost))
    return None


def _renamed(own: DatedSource, lost: str, new: list[str]) -> dict[str, Any]:
    """The keys that put the `new` header, or none, in place of the lost one."""

    def among(headers: str | list[str]) -> list[str] | None:
        renamed = [each for old in as_list(headers) for each in (new if old == lost else [old])]
        return renamed or None

    def under(where: Where) -> dict[str, Any]:
        return {lost: None, **dict.fromkeys(new, where[lost])} if lost in where else {}

    keys: dict[str, Any] = {"where": under(own.where)}
    keys["columns"] = {name: among(each) for name, each in own.columns.items() if each}
    if own.cumulative:
        keys["cumulative"] = among(own.cumulative)
    if isinstance(own, DataSettings):
        keys["events"] = {
            name: {"where": under(each.where), "sum": among(each.sum)}
            for name, each in own.events.items()
        }
        # Without its condition, an entry would count every row.
        if not new and any(lost in (*e.where, *as_list(e.sum)) for e in own.events.values()):
            keys["events"] = None
    return keys
