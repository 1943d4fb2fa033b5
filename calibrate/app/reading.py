"""A study's file as it was understood, with the totals that the user can check against it."""

import tomllib
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from calibrate._core.errors import InputError
from calibrate._core.notices import Notice
from calibrate._core.words import counted
from calibrate.api import drafts
from calibrate.app.study_folder import Keys, StudyFolder, tables_with_files, to_toml
from calibrate.data.outline import Outline
from calibrate.inference.problem import Problem, build_problem
from calibrate.model.layout import Column
from calibrate.monitoring.year import Measure
from calibrate.study.study import Study

# The keys that bear on the reading. A fault in any other belongs to the plan.
_READING_KEYS = ("model", "data", "inputs", "hazards")
# The codes of the notes that say why a total may differ from the user's own.
_LEFT_OUT = {
    "blocks_left_out",
    "filings_kept",
    "future_zeros_left_out",
    "hidden_sheets_unread",
    "later_values_left_out",
    "not_periods",
    "planned_counts_left_out",
    "rows_kept",
    "rows_left_out",
    "sheets_unread",
    "summary_sheets_left_out",
    "unexposed_zeros_left_out",
}
_ADDED_UP = ("hours", "count", "trials", "days", "money")


@dataclass(frozen=True, eq=False)
class Reading:
    """A study's file as it was understood. It has either a problem or an error."""

    outline: Outline
    problem: Problem | None
    error: InputError | None

    @property
    def study(self) -> Study:
        if self.problem is None:
            raise InputError("The file is not understood yet; settle that under Data first")
        return self.problem.study

    @cached_property
    def totals(self) -> list[tuple[str, str]]:
        """Figures, each with what it is."""
        assert self.problem is not None
        table, timeline = self.problem.table, self.problem.timeline
        periods = counted(timeline.fitted, table.axis.period or timeline.unit)
        found = [(periods, timeline.describe(slice(0, timeline.fitted)))]
        if table.pooled:
            found.append((f"{len(table.sites):,}", "sites"))
        held, layout = {**table.columns, **table.breakdown}, self.outline.layout
        for column in (*layout.columns, *layout.outcomes):
            if column.name in held and column.kind in _ADDED_UP:
                recorded, later = np.split(held[column.name], [timeline.fitted], axis=1)
                found.append((_total(recorded), column.meaning.removeprefix("the ")))
                if column.kind == "hours" and np.nansum(later):
                    found.append((_total(later), "hours planned after that"))
        measure = Measure(self.problem)
        if measure.quantity == "rate" and measure.series.exposure == "hours":
            rate = measure.over(slice(0, timeline.fitted))[2][-1]
            found.append((f"{rate:,.2f}", f"cases per {table.rate_base.label}"))
        return found

    @property
    def last_period(self) -> str:
        assert self.problem is not None
        timeline = self.problem.timeline
        return timeline.describe(slice(timeline.fitted - 1, timeline.fitted))

    @property
    def left_out(self) -> list[Notice]:
        assert self.problem is not None
        return [each for each in self.problem.table.notices if each.code in _LEFT_OUT]

    @cached_property
    def charts(self) -> list[dict[str, Any]]:
        """The main series and its exposure or, with none, the next series."""
        assert self.problem is not None
        main = Measure(self.problem).series
        names = [main.column, main.exposure, *(each.column for each in self.problem.series)]
        columns = {each.name: each for each in self.outline.layout.columns}
        held = [n for n in dict.fromkeys(names) if n in columns and n in self.problem.table.columns]
        return [self._chart(columns[str(name)]) for name in held[:2]]

    def _chart(self, column: Column) -> dict[str, Any]:
        assert self.problem is not None
        table, fitted = self.problem.table, self.problem.timeline.fitted
        values = table.columns[column.name][:, :fitted]
        sums, sites = np.nansum(values, axis=0), np.isfinite(values).sum(axis=0)
        adds = column.kind in _ADDED_UP
        title = column.meaning.removeprefix("the ")
        if table.pooled:
            title += ", all sites" if adds else ", mean of the sites"
        return {
            "kind": "bars" if adds else "line",
            "title": title[:1].upper() + title[1:],
            "period": table.axis.period,
            "time": table.axis.labels()[:fitted],
            "values": [
                float(total if adds else total / count) if count else None
                for total, count in zip(sums, sites, strict=True)
            ],
        }


def reading_of(study: StudyFolder, keys: Keys) -> Reading:
    """Kept while the keys, the files and the day stay the same."""
    files = [study.inside(table["file"]) for table in tables_with_files(keys)]
    stamps = tuple(file.stat().st_mtime_ns for file in files if file.exists())
    text = to_toml({name: keys[name] for name in _READING_KEYS if name in keys}).decode()
    return _read(study.path, text, (stamps, date.today()))


@lru_cache(maxsize=4)
def _read(folder: Path, text: str, _state: object) -> Reading:
    keys = tomllib.loads(text)
    outline = drafts.outline(keys, folder)
    if outline.error:
        return Reading(outline, None, outline.error)
    try:
        return Reading(outline, build_problem(drafts.study_of(keys, folder)), None)
    except InputError as error:
        return Reading(outline, None, error)


def _total(values: np.ndarray) -> str:
    return f"{np.nansum(values):,.2f}".removesuffix(".00")
