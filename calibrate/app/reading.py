"""A study's file as it is understood, with the figures by which the user can check that."""

import tomllib
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path

import numpy as np

from calibrate._core.errors import InputError
from calibrate._core.notices import Notice, Question
from calibrate._core.words import counted, number
from calibrate.api import drafts, reviewing
from calibrate.api.outline import Outline
from calibrate.app import controls
from calibrate.app.study_folder import Keys, StudyFolder, tables_with_files, to_toml
from calibrate.data.rates import Base, find_base
from calibrate.inference.problem import Problem, build_problem
from calibrate.model.layout import Column, Layout
from calibrate.monitoring.year import Measure
from calibrate.reporting.chart import BLUE, Axis, Chart, Mark, Panel, columns, positions, time_axis
from calibrate.study.study import Study

# The keys that bear on the reading. A fault in any other belongs to the plan.
_READING_KEYS = ("model", "data", "inputs", "indicators", "hazards")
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

    @property
    def questions(self) -> tuple[Notice, ...]:
        return self.error.notices if isinstance(self.error, Question) else ()

    @property
    def base(self) -> str:
        """What the rates are per, as far as that is settled."""
        return (find_base(self.outline.plan.rate_per or "")[0] or Base()).label

    @property
    def amounts(self) -> dict[str, str]:
        """Figures that the user can check against the file, by what each is."""
        return _amounts(self.problem, self.outline.layout) if self.problem else {}

    @property
    def totals(self) -> dict[str, str]:
        """The amounts, and their rate if they have one."""
        measure = self.problem and Measure(self.problem)
        if not (measure and measure.quantity == "rate" and measure.series.exposure == "hours"):
            return self.amounts
        rate = measure.over(slice(0, measure.problem.timeline.fitted))[2][-1]
        return self.amounts | {f"cases per {self.base}": f"{rate:,.2f}"}

    def pinned(self, keys: Keys) -> Keys:
        """The study with its plan in full, if that is settled, so that nothing is proposed anew."""
        proposal = self.outline.proposal
        return keys if proposal.stopped else keys | {"data": proposal.lasting}

    @property
    def possible_indicators(self) -> dict[str, str]:
        """Words by name: the other series, and the columns of numbers that nothing uses."""
        if not (self.problem and self.problem.table.axis.period):
            return {}
        series = {each.column for each in self.problem.series} - {self.problem.main_series.column}
        own = {c.name: controls.meaning(c.meaning) for c in self.outline.layout.columns}
        return {name: words for name, words in own.items() if name in series} | {
            header: header for header in self.outline.spare_figures
        }

    @property
    def charts(self) -> list[tuple[str, Chart]]:
        return _charts(self.problem, self.outline.layout) if self.problem else []

    @property
    def last_day(self) -> date:
        """Of dated records."""
        assert self.problem is not None
        return self.problem.timeline.axis.end(self.problem.timeline.fitted - 1)

    @property
    def last_period(self) -> str:
        assert self.problem is not None
        timeline = self.problem.timeline
        return timeline.describe(slice(timeline.fitted - 1, timeline.fitted))


def reading_of(study: StudyFolder, keys: Keys) -> Reading:
    """Kept while the keys, the files, the results and the day stay the same."""
    files = [study.inside(table["file"]) for table in tables_with_files(keys)]
    stamps = tuple(file.stat().st_mtime_ns for file in files if file.exists())
    text = to_toml({name: keys[name] for name in _READING_KEYS if name in keys}).decode()
    return _read(study.path, text, (stamps, study.ran_at, date.today()))


@lru_cache(maxsize=4)
def _read(folder: Path, text: str, _state: object) -> Reading:
    keys = tomllib.loads(text)
    outline = Outline.of(keys, folder)
    if outline.proposal.stopped:
        return Reading(outline, None, outline.proposal.stopped)
    try:
        whole = reviewing.continued(drafts.study_of(keys, folder), StudyFolder(folder).results)
        return Reading(outline, build_problem(whole), None)
    except InputError as error:
        return Reading(outline, None, error)


def _amounts(problem: Problem, layout: Layout) -> dict[str, str]:
    table, timeline = problem.table, problem.timeline
    periods = counted(timeline.fitted, table.axis.period or timeline.unit)
    found = {timeline.describe(slice(0, timeline.fitted)): periods}
    if table.pooled:
        found["sites"] = f"{len(table.sites):,}"
    held = {**table.columns, **table.breakdown}
    for column in (*layout.columns, *layout.outcomes):
        if column.name in held and column.kind in _ADDED_UP:
            recorded, later = np.split(held[column.name], [timeline.fitted], axis=1)
            found[column.meaning.removeprefix("the ")] = _total(recorded)
            if column.kind == "hours" and np.nansum(later):
                found["hours planned after that"] = _total(later)
    return found


def _total(values: np.ndarray) -> str:
    return f"{np.nansum(values):,.2f}".removesuffix(".00")


def _charts(problem: Problem, layout: Layout) -> list[tuple[str, Chart]]:
    """The main series and its exposure or, with none, the next series."""
    main = Measure(problem).series
    names = [main.column, main.exposure, *(each.column for each in problem.series)]
    held = {each.name: each for each in layout.columns if each.name in problem.table.columns}
    return [_chart(problem, held[name]) for name in dict.fromkeys(names) if name in held][:2]


def _chart(problem: Problem, column: Column) -> tuple[str, Chart]:
    table, fitted = problem.table, problem.timeline.fitted
    values = table.columns[column.name][:, :fitted]
    sums, sites = np.nansum(values, axis=0), np.isfinite(values).sum(axis=0)
    adds, title = column.kind in _ADDED_UP, controls.meaning(column.meaning)
    if table.pooled:
        title += ", all sites" if adds else ", mean of the sites"
    totals = np.where(sites, sums if adds else sums / np.maximum(sites, 1), np.nan)
    labels = table.axis.labels()[:fitted]
    (times, _), (x, step) = positions(labels), time_axis(labels)
    marks = [Mark(times, totals, BLUE), Mark(times, totals, BLUE, "o", 4)]
    if adds:
        marks = [columns(times, 0.8 * step, 0, totals, BLUE)]
    tips = {
        times[at]: f"{problem.timeline.describe(slice(at, at + 1))}: {number(totals[at], 4)}"
        for at in np.flatnonzero(sites).tolist()
    }
    y = Axis(reach=[0], grid=True, whole=column.kind == "count")
    return title, Chart([Panel(marks, x, y, 125, tips=tips)])
