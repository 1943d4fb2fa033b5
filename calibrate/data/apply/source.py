"""A study's data: the sheets that a plan names, each as one table of rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from calibrate._core.errors import InputError, Remedy
from calibrate.data.facets import vocabulary_of
from calibrate.data.files import File
from calibrate.data.reshaping import reworded, stacked
from calibrate.data.sheet import Sheet
from calibrate.data.tables import Contents, table_on
from calibrate.model.layout import Layout
from calibrate.settings.data import DataSettings, Source

Made = TypeVar("Made")
_FORMAT_KEYS = ("naics", "series")


@dataclass(frozen=True, eq=False)
class DataFile:
    """A file or a DataFrame, and any file of hours in `folder`. It keeps what it has read."""

    source: Path | pd.DataFrame
    layout: Layout
    folder: Path
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """A plan is tried several times as it grows, and most of it stays the same."""
        if key not in self._kept:
            self._kept[key] = make()
        made: Made = self._kept[key]
        return made

    def file(self, plan: DataSettings, section: str) -> File:
        apart = plan.hours if section == "data.hours" else None
        name = apart and apart.file
        source = self.folder / name if name else self.source
        encoding = (apart if apart and name else plan).encoding
        return self.once((name, encoding), lambda: File(source, encoding, section))

    def tables(
        self, plan: DataSettings, section: str, among: Callable[[str], bool] | None = None
    ) -> list[Contents]:
        """Those on the sheets that the plan names, or on the visible ones that `among` accepts."""
        own = plan.of(section)
        grids = self.file(plan, section).grids(None if among else own.sheet, section)
        shaped_by = (section, own.file, *own.where, own.repeats, bool(plan.events))
        return [
            self.once((grid.title, *shaped_by), partial(table_on, grid, self.layout, own))
            for grid in grids
            if among is None or among(grid.title)
        ]

    def sheet(self, plan: DataSettings, section: str) -> Sheet:
        """The rows that the plan reads, under one header."""
        return self.opened(plan, section)[0]

    def opened(self, plan: DataSettings, section: str) -> tuple[Sheet, dict[str, Any]]:
        """The sheet, and the keys that its published format implies if it is in one."""
        tables, own = tuple(self.tables(plan, section)), plan.of(section)
        if len(tables) > 1 and own.sheet is None:
            raise InputError(f"{self.file(plan, section).name}: the plan names none of its sheets")
        key = tables, repr((own.where, plan.naics, plan.series))
        return self.once(key, lambda: self._prepared(self._stacked(tables), own))

    def _stacked(self, tables: Sequence[Contents]) -> Sheet:
        vocabulary = vocabulary_of(self.layout)
        notices = [n for each in tables for n in (*each.sheet.grid.notices, *each.sheet.notices)]
        first, *rest = reworded([replace(t.sheet, notices=notices) for t in tables], vocabulary)
        if not rest:
            return first
        first = replace(first, source=first.source.rpartition(", sheet ")[0])
        return stacked([first, *rest], [each.title for each in tables], vocabulary)

    def _prepared(self, sheet: Sheet, own: Source) -> tuple[Sheet, dict[str, Any]]:
        if all(map(sheet.find, own.where)):
            # Otherwise a header is lost, which the proposal asks about.
            sheet = sheet.filtered(own.where)
        if not isinstance(own, DataSettings):
            return sheet, {}
        formats = self.layout.formats
        found = next((each for each in formats if all(map(sheet.find, each.headers))), None)
        for key in _FORMAT_KEYS:
            if getattr(own, key) is not None and not (found and key in found.keys):
                owners = " or ".join(each.name for each in formats if key in each.keys)
                raise InputError(
                    f"{sheet.source}: {key.upper() if key == 'naics' else 'a series'} can be "
                    f"chosen only in {owners or 'the files of another model'}",
                    Remedy("Forget that choice", "data", {key: None}),
                )
        if found is None:
            return sheet, {}
        sheet.notice("format_recognised", format=found.name)
        return found.prepare(sheet, own)
