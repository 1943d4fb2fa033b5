"""The data screen: the file as it was understood, its questions, and the corrections."""

from flask import Blueprint, abort, flash, render_template, request
from werkzeug import Response

from calibrate._core.errors import InputError
from calibrate._core.notices import Kind, Question, of_kind
from calibrate.api import drafts
from calibrate.app import controls, corrections, workspace
from calibrate.app.context import go_to, services, status_of
from calibrate.app.reading import Reading, reading_of
from calibrate.app.study_folder import FINISHED, Keys, StudyFolder
from calibrate.data.outline import IGNORED, Outline
from calibrate.model.names import label_key
from calibrate.settings.data import as_list, merged
from calibrate.study import registry

screen = Blueprint("data", __name__)
_FIRST_ROWS = 200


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
        first_rows=_FIRST_ROWS,
        models=[(name, registry.find_model(name).title) for name in registry.model_names()],
        corrections=corrections,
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
    if (section := request.form.get("section", "data")) not in corrections.SECTIONS:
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
            return corrections.without_corrections(keys)
        case "earlier":
            return keys | {name: study.keys(FINISHED)[name] for name in ("model", "data")}
        case "no_hours_file":
            return merged(keys, "data", {"hours": None})
    keys = corrections.corrected(keys, reading.outline, form)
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
