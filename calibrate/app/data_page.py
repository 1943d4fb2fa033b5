"""The Data screen: the file as it was understood, its totals and questions, and the corrections."""

import tomllib
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from flask import Blueprint, abort, flash, render_template, request
from werkzeug import Response

from calibrate._core.errors import InputError
from calibrate._core.notices import Kind, Question, of_kind
from calibrate._core.words import counted
from calibrate.api import drafts
from calibrate.app import controls, workspace
from calibrate.app.context import go_to, services, status_of
from calibrate.app.study_folder import FINISHED, Keys, StudyFolder, tables_with_files, to_toml
from calibrate.data.outline import IGNORED, Outline
from calibrate.inference.problem import Problem, build_problem
from calibrate.model.layout import Column, Layout
from calibrate.model.names import label_key
from calibrate.monitoring.year import Measure
from calibrate.settings.data import as_list, merged
from calibrate.study import registry
from calibrate.study.study import Study

screen = Blueprint("data", __name__)
_FIRST_ROWS = 200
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

    @property
    def last_period(self) -> str:
        assert self.problem is not None
        timeline = self.problem.timeline
        return timeline.describe(slice(timeline.fitted - 1, timeline.fitted))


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


@screen.get("/data")
def show(study: StudyFolder, error: InputError | None = None) -> str:
    version, keys = study.version, study.keys()
    reading = reading_of(study, keys)
    outline, problem, earlier = reading.outline, reading.problem, _earlier_keys(study, keys)
    before = reading_of(study, earlier) if earlier else None
    types = request.values.get("types") or outline.type_header
    if "data" not in outline.trace.sheets or types not in outline.label_headers:
        types = None
    notices = problem.notices if problem else ()
    remedies = reading.error.remedies if reading.error else ()
    return render_template(
        "data.html",
        study=study,
        version=version,
        error=error,
        keys=keys,
        reading=reading,
        outline=outline,
        question=reading.error.notice if isinstance(reading.error, Question) else None,
        asked_fields=[each for remedy in remedies for each in controls.fields_for(remedy)],
        answers=[remedy for remedy in remedies if not controls.fields_for(remedy)],
        caveats=of_kind(Kind.CAVEAT, notices),
        notes=of_kind(Kind.NOTE, notices),
        types=types,
        before=before,
        unseen=_unseen(outline, before.outline, types) if before else {},
        continues=not problem or drafts.continues(keys["model"], problem.table, study.results),
        rows=problem and problem.table.to_frame(breakdown=True).head(_FIRST_ROWS),
        totals=problem and _totals(problem, outline.layout),
        charts=problem and _charts(problem, outline.layout),
        left_out=[each for each in notices if each.code in _LEFT_OUT],
        first_rows=_FIRST_ROWS,
        models=[(name, registry.find_model(name).title) for name in registry.model_names()],
        as_list=as_list,
    )


@screen.post("/data")
def correct(study: StudyFolder) -> Response | tuple[str, int]:
    """Applies what was altered, to be looked at again. With none, goes on to the plan."""
    form = request.form
    relisted = form.get("types", "") != form.get("types_shown", "")
    listing = {"types": form.get("types", ""), "_anchor": "types"} if relisted else {}
    try:
        study.require_version(form["version"])
        keys = study.keys()
        reading = reading_of(study, keys)
        changed = _chosen(study, keys, reading)
        if changed != keys:
            study.save(changed, form["version"])
            flash("Your choices are saved, and the file has been read again")
            return go_to("data.show", study, **listing)
    except InputError as error:
        return show(study, error), status_of(error)
    if relisted:
        return go_to("data.show", study, **listing)
    if reading.error:
        return show(
            study, InputError("Nothing was changed. Answer the question, or correct a choice")
        ), 400
    return go_to("data.show" if "action" in form else "plan.show", study)


@screen.post("/remedy")
def apply_remedy(study: StudyFolder) -> Response:
    """For a remedy that another screen offers. The plan sends a study that has a question back."""
    study.save(controls.with_remedy(study.keys(), request.form["remedy"]), request.form["version"])
    flash("The change is saved")
    return go_to("plan.show", study)


@screen.post("/file")
def add_file(study: StudyFolder) -> Response | tuple[str, int]:
    if (section := request.form.get("section", "data")) not in controls.SECTIONS:
        abort(400)
    try:
        notices = workspace.replace_file(
            services().workspace, study, request.files.get("file"), section
        )
    except InputError as error:
        return show(study, error), 400
    for notice in ["The new file has been read with your earlier choices", *notices]:
        flash(notice)
    return go_to("data.show", study)


def _chosen(study: StudyFolder, keys: Keys, reading: Reading) -> Keys:
    form = request.form
    match form.get("action"):
        case "forget":
            return controls.without_corrections(keys)
        case "earlier":
            return keys | {name: study.keys(FINISHED)[name] for name in ("model", "data")}
        case "no_hours_file":
            return merged(keys, "data", {"hours": None})
    keys = controls.corrected(keys, reading.outline, form)
    return controls.with_remedy(keys, form["remedy"]) if "remedy" in form else keys


def _earlier_keys(study: StudyFolder, keys: Keys) -> Keys | None:
    """Those of the last run, if it was of another file."""
    earlier = study.keys(FINISHED) if study.ran_at else None
    return earlier if earlier and earlier["data"]["file"] != keys["data"]["file"] else None


def _unseen(now: Outline, before: Outline, types: str | None) -> dict[str, list[str]]:
    """The columns and types that are new and not counted. A remembered choice would hide them."""
    if not (now.table and before.table):
        return {}
    known = {each.header for section in before.trace.sheets for each in before.columns(section)}
    columns = [each for section in now.trace.sheets for each in now.columns(section)]
    found = {"columns": [c.header for c in columns if c.role == IGNORED and c.header not in known]}
    if types and types in before.label_headers:
        known = {label_key(each.text) for each in before.labels(types)}
        found["types"] = [
            each.text
            for each in now.labels(types)
            if each.role == IGNORED and label_key(each.text) not in known
        ]
    return found


def _totals(problem: Problem, layout: Layout) -> list[tuple[str, str]]:
    """Figures that the user can check against the file, each with what it is."""
    table, timeline = problem.table, problem.timeline
    periods = counted(timeline.fitted, table.axis.period or timeline.unit)
    found = [(periods, timeline.describe(slice(0, timeline.fitted)))]
    if table.pooled:
        found.append((f"{len(table.sites):,}", "sites"))
    held = {**table.columns, **table.breakdown}
    for column in (*layout.columns, *layout.outcomes):
        if column.name in held and column.kind in _ADDED_UP:
            recorded, later = np.split(held[column.name], [timeline.fitted], axis=1)
            found.append((_total(recorded), column.meaning.removeprefix("the ")))
            if column.kind == "hours" and np.nansum(later):
                found.append((_total(later), "hours planned after that"))
    measure = Measure(problem)
    if measure.quantity == "rate" and measure.series.exposure == "hours":
        rate = measure.over(slice(0, timeline.fitted))[2][-1]
        found.append((f"{rate:,.2f}", f"cases per {table.rate_base.label}"))
    return found


def _total(values: np.ndarray) -> str:
    return f"{np.nansum(values):,.2f}".removesuffix(".00")


def _charts(problem: Problem, layout: Layout) -> list[dict[str, Any]]:
    """The main series and its exposure or, with none, the next series."""
    main = Measure(problem).series
    names = [main.column, main.exposure, *(each.column for each in problem.series)]
    held = {each.name: each for each in layout.columns if each.name in problem.table.columns}
    return [_chart(problem, held[name]) for name in dict.fromkeys(names) if name in held][:2]


def _chart(problem: Problem, column: Column) -> dict[str, Any]:
    table, fitted = problem.table, problem.timeline.fitted
    values = table.columns[column.name][:, :fitted]
    sums, sites = np.nansum(values, axis=0), np.isfinite(values).sum(axis=0)
    adds, title = column.kind in _ADDED_UP, controls.meaning(column.meaning)
    if table.pooled:
        title += ", all sites" if adds else ", mean of the sites"
    return {
        "kind": "bars" if adds else "line",
        "title": title,
        "period": table.axis.period,
        "time": table.axis.labels()[:fitted],
        "values": [
            float(total if adds else total / count) if count else None
            for total, count in zip(sums, sites, strict=True)
        ],
    }
