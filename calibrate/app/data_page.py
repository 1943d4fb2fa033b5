"""The Data screen: the plan by which a file is read, with its totals and its questions."""

from pathlib import Path

from flask import Blueprint, abort, flash, render_template, request
from werkzeug import Response

from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import Kind, of_kind
from calibrate.api import drafts
from calibrate.app import choices, controls, results_pages, undo, workspace
from calibrate.app.context import go_to, in_turn, services, status_of
from calibrate.app.edits import Edits, fitted_to_sheets
from calibrate.app.plan import require_runnable
from calibrate.app.reading import Reading, reading_of
from calibrate.app.study_folder import FINISHED, Keys, StudyFolder
from calibrate.monitoring.year import Measure
from calibrate.settings.data import as_list, merged
from calibrate.study import registry

screen = Blueprint("data", __name__)
_FIRST_ROWS = 200
# The keys that mean something only for the model and the data that they were written for.
_OF_THE_MODEL = (
    "options",
    "forecast",
    "interventions",
    "changes",
    "in_place",
    "review",
    "objective",
    "indicators",
    "trades",
)
# The days that were right for one file, and that would cut off the new months of the next.
_OF_ONE_FILE = {"to": "The last day covered", "plan_from": "The first day of the planned months"}
# The codes of the notes that say why a total may differ from the user's own.
_LEFT_OUT = {
    "added_to_record",
    "blocks_left_out",
    "filings_kept",
    "future_zeros_left_out",
    "later_values_left_out",
    "not_periods",
    "planned_counts_left_out",
    "rows_kept",
    "rows_left_out",
    "sheets_unread",
    "total_rows_left_out",
    "unexposed_zeros_left_out",
    "zeros_unrecorded",
}


@screen.get("/data")
def show(study: StudyFolder, error: InputError | None = None) -> str:
    version, keys = study.version, study.keys()
    reading = reading_of(study, keys)
    outline, problem, earlier = reading.outline, reading.problem, _earlier_keys(study, keys)
    notices = problem.notices if problem else ()
    remedies = [each for question in reading.questions for each in question.remedies]
    remedies += reading.error.remedies if reading.error else ()
    return render_template(
        "data.html",
        study=study,
        version=version,
        error=error,
        keys=reading.pinned(keys),
        reading=reading,
        outline=outline,
        asked_fields=list(dict.fromkeys(f for r in remedies for f in controls.fields_for(r))),
        caveats=of_kind(Kind.CAVEAT, notices),
        notes=of_kind(Kind.NOTE, notices),
        choices={n: c for n, c in enumerate(choices.choices_of(study)) if c.stands(keys["data"])},
        earlier_totals=problem and services().earlier_totals.pop(study.name, None),
        before=earlier and reading_of(study, earlier),
        rows=problem and problem.table.to_frame(breakdown=True).head(_FIRST_ROWS),
        left_out=[each for each in notices if each.code in _LEFT_OUT],
        first_rows=_FIRST_ROWS,
        models=[(name, registry.find_model(name).title) for name in registry.model_names()],
        as_list=as_list,
    )


@screen.post("/data")
def correct(study: StudyFolder) -> Response | tuple[str, int]:
    """Applies what was altered, to be looked at again. With none, goes on to the plan."""
    try:
        study.require_version(request.form["version"])
        keys = study.keys()
        reading = reading_of(study, keys)
        pinned = reading.pinned(keys)
        changed, made = _chosen(study, pinned, reading)
        if changed != pinned:
            _require_each_once(reading_of(study, changed), reading)
            _save(study, changed, request.form["version"], reading)
            choices.keep(study, made)
            flash("Your choices are saved, and the file has been read again")
            return go_to("data.show", study)
        if reading.error:
            raise InputError("Nothing was changed. Answer a question, or correct a choice")
        if "action" in request.form:
            return go_to("data.show", study)
        # An example gets no later file, and results that are up to date should not seem stale.
        if not study.is_example and (not study.has_run or study.changed_since_run):
            study.save(pinned, request.form["version"])
    except InputError as error:
        return show(study, error), status_of(error)
    return go_to("plan.show", study)


@screen.post("/remedy")
def apply_remedy(study: StudyFolder) -> Response:
    """For a remedy that another screen offers. The plan sends a study that has a question back."""
    keys = study.keys()
    edits = Edits(keys, reading_of(study, keys).outline, request.form)
    edits.answer(request.form["remedy"])
    study.save(edits.keys, request.form["version"])
    choices.keep(study, choices.choices_of(study) + edits.made)
    flash("The change is saved")
    return go_to("plan.show", study)


@screen.post("/file")
@in_turn
def add_file(study: StudyFolder) -> Response | tuple[str, int]:
    """Next month's file is reviewed at once, where nothing about it needs a choice."""
    if (section := request.form.get("section", "data")) not in controls.SECTIONS:
        abort(400)
    version, keys = study.version, study.keys()
    reading = reading_of(study, keys)
    keys = _for_next_file(study, keys, reading) if study.has_run and reading.problem else keys
    try:
        upload = request.files.get("file")
        keys = workspace.with_file(services().workspace, study, keys, upload, section)
    except InputError as error:
        return show(study, error), 400
    flash("The new file has been read with your earlier choices")
    for key, words in _OF_ONE_FILE.items():
        if section == "data" and (day := keys["data"].pop(key, None)):
            flash(f"{words}, {day}, was set for the earlier file and is cleared")
    after = reading_of(study, keys)
    is_routine = _is_next_month(study, keys, after)
    step = f'adding "{Path(controls.table_at(keys, section)["file"]).name}"'
    _save(study, after.pinned(keys) if is_routine else keys, version, reading, step)
    return results_pages.run(study) if is_routine else go_to("data.show", study)


def _is_next_month(study: StudyFolder, keys: Keys, now: Reading) -> bool:
    """Whether a new file of cases takes the reviews further, under a plan that still holds."""
    if not (now.problem and (earlier := _earlier_keys(study, keys))):
        return False
    before = reading_of(study, earlier)
    if not (before.problem and drafts.is_dated(now.study) and now.last_day > before.last_day):
        return False
    try:
        require_runnable(drafts.with_keys(now.study, keys))
    except InputError:
        return False
    return not _changes_the_target(before, now)


def _for_next_file(study: StudyFolder, keys: Keys, reading: Reading) -> Keys:
    """A list of `events` would pass over a new type in silence, where `types` ask about it."""
    keys = reading.pinned(keys)
    typed = merged(keys, "data", reading.outline.events_as_types)
    return typed if typed != keys and reading_of(study, typed).totals == reading.totals else keys


def _chosen(study: StudyFolder, keys: Keys, reading: Reading) -> tuple[Keys, list[choices.Choice]]:
    """The study as the form has it, and the choices that it then rests on."""
    form, made = request.form, choices.choices_of(study)
    if (model := form.get("model", keys["model"])) != keys["model"]:
        if model not in registry.model_names():
            raise unknown("model", model, registry.model_names())
        kept = {name: each for name, each in keys.items() if name not in _OF_THE_MODEL}
        return kept | {"model": model, "data": {"file": keys["data"]["file"]}}, []
    match form.get("action"):
        case "forget":
            hours = {"file": controls.table_at(keys, "data.hours").get("file")}
            data = {"file": keys["data"]["file"], "hours": hours if hours["file"] else None}
            return merged(keys | {"data": {}}, "data", data), []
        case "no_hours_file":
            return merged(keys, "data", {"hours": None, "seen": {"sites": []}}), made
    edits = Edits(keys, reading.outline, form)
    edits.take_form()
    changed = edits.keys
    if (number := form.get("take_back", -1, type=int)) in range(len(made)):
        changed = changed | {"data": made.pop(number).taken_back(changed["data"])}
    if reading.problem and changed != keys:
        # The file is the same, so a site that goes is one that the user left out.
        changed = merged(changed, "data.seen", {"sites": []})
    # An answer to a question says all that it needs to of a lost or a new sheet.
    is_answer = any(name.startswith("remedy") for name in form)
    return changed if is_answer else fitted_to_sheets(changed, keys, study.path), made + edits.made


def _require_each_once(now: Reading, before: Reading) -> None:
    """Refuses a change after which a total would be counted beside its parts."""
    for each in now.questions:
        if each.code == "total_with_its_parts" and each not in before.questions:
            raise InputError(f'{each.text} Set the total or its parts to "Not used"')
        if each.code == "log_with_totals" and each not in before.questions:
            raise InputError(f"{each.text} Tick one kind")


def _changes_the_target(before: Reading, after: Reading) -> bool:
    """Whether the same number would mean something else."""
    measures = {Measure(each.problem).quantity for each in (before, after) if each.problem}
    return after.base != before.base or len(measures) > 1


def _save(study: StudyFolder, keys: Keys, version: str, before: Reading, step: str = "") -> None:
    """Clears a target that would mean something else, and keeps the totals to compare with.

    With the words of a `step`, it can be undone.
    """
    target = keys.get("forecast", {}).get("target")
    is_stale = target is not None and _changes_the_target(before, reading_of(study, keys))
    keys = merged(keys, "forecast", {"target": None}) if is_stale else keys
    if step:
        undo.save_as_step(study, keys, version, step)
    else:
        study.save(keys, version)
    if is_stale:
        flash(f"The target of {target:g} would now mean something else, so it is cleared")
    if before.problem:
        services().earlier_totals[study.name] = before.totals


def _earlier_keys(study: StudyFolder, keys: Keys) -> Keys | None:
    """Those of the last run, if it was of another file."""
    earlier = study.keys(FINISHED) if study.ran_at else None
    return earlier if earlier and earlier["data"]["file"] != keys["data"]["file"] else None
