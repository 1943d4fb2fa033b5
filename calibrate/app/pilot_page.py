"""The screen that plans a pilot on a finished fit, and puts it in the plan as a dated change."""

from datetime import date, timedelta

from flask import Blueprint, flash, render_template, request
from werkzeug import Response

from calibrate._core.errors import InputError
from calibrate.api import drafts
from calibrate.app import undo
from calibrate.app.context import amount, day, go_to, in_turn
from calibrate.app.plan import require_runnable
from calibrate.app.reading import reading_of
from calibrate.app.results_pages import latest_fit
from calibrate.app.study_folder import StudyFolder
from calibrate.interventions import catalogue
from calibrate.store.results import Results

screen = Blueprint("pilot", __name__)
_USUAL_FALL = "30"


@screen.get("/pilot")
def show(study: StudyFolder) -> str:
    from calibrate.monitoring.pilot import pilot
    from calibrate.reporting import wording
    from calibrate.reporting.view import View

    asked = request.args or {"fall": _USUAL_FALL}
    fall = amount(asked.get("fall"), "The fall")
    if fall is not None and not 0 < fall < 100:
        raise InputError("The fall is in percent; give one between 0 and 100")
    with latest_fit(study) as fit:
        plan = pilot(fit, fall and fall / 100, asked.get("programme") or None)
        view, timeline = View(Results(fit.study, fit).adding(plan)), fit.problem.timeline
        next_month = (date.today().replace(day=1) + timedelta(days=31)).replace(day=1)
        return render_template(
            "pilot.html",
            study=study,
            asked=asked,
            plan=plan,
            action=view.actions.get(plan.intervention),
            catalogue=catalogue.programmes(),
            view=view,
            words=wording.macros("next_steps.html", view).pilot_table(),
            start=max(timeline.axis.start(timeline.fitted), next_month),
        )


@screen.post("/pilot")
@in_turn
def keep(study: StudyFolder) -> Response:
    """Adds the dated change. A review judges it once data follow its start."""
    form, version, keys = request.form, study.version, study.keys()
    name, start = form["name"].strip(), day(form["start"], "The start")
    if not (name and start):
        raise InputError("A pilot needs a name and a start; give both")
    data, changes = reading_of(study, keys).study, keys.get("changes", [])
    if name in (each["name"] for each in changes):
        raise InputError(f'The plan has "{name}" already; change it there, or give another name')
    change = {"name": name, "from": start}
    if use := form.get("use"):
        change["use"] = catalogue.find(use)
    if data.table and data.table.pooled:
        change["sites"] = form.getlist("site")
        if not change["sites"]:
            raise InputError("No site is ticked; tick those at which the pilot starts")
    keys = keys | {"changes": [*changes, change]}
    require_runnable(drafts.with_keys(data, keys))
    undo.save_as_step(study, keys, version, "adding the pilot")
    flash("The pilot is in the plan. Each review will judge it, once figures follow its start")
    return go_to("plan.show", study)
