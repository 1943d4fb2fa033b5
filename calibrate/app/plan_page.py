"""The plan screen, whose one button saves the plan and runs it."""

import calendar

from flask import Blueprint, render_template, request
from werkzeug import Response

from calibrate._core.errors import InputError
from calibrate.api import drafts
from calibrate.app import review_page
from calibrate.app.context import go_to
from calibrate.app.plan import Plan
from calibrate.app.programme_rows import Programmes
from calibrate.app.reading import reading_of
from calibrate.app.study_folder import Conflict, StudyFolder

screen = Blueprint("plan", __name__)


@screen.get("/plan")
def show(study: StudyFolder, error: str = "") -> Response | str:
    version, keys = study.version, study.keys()
    reading = reading_of(study, keys)
    if reading.error:
        return go_to("data.show", study)
    plan = Plan(keys, reading.study)
    return render_template(
        "plan.html",
        study=study,
        version=version,
        error=error,
        plan=plan,
        keys=keys,
        problem=plan.problem,
        dated=drafts.is_dated(plan.data),
        target=drafts.target_words(plan.problem),
        hours=drafts.hours_by_site(plan.problem),
        planned=plan.planned_hours,
        programmes=_programmes(plan),
        months=dict(enumerate(calendar.month_name[1:], 1)),
    )


@screen.post("/plan")
def save(study: StudyFolder) -> Response | tuple[Response | str, int]:
    try:
        keys = study.keys()
        plan = Plan(keys, reading_of(study, keys).study)
        study.require_version(request.form["version"])
        study.save(plan.filled(request.form, _programmes(plan)), request.form["version"])
    except InputError as error:
        page = show(study, str(error))
        status = 409 if isinstance(error, Conflict) else 400
        return (page, status) if isinstance(page, str) else page
    return review_page.run(study)


def _programmes(plan: Plan) -> Programmes | None:
    """As the study has them or, once the form is sent, as they were typed."""
    if not plan.data.model.injury_rate:
        return None
    programmes = Programmes.of(plan.keys)
    if request.method == "POST":
        programmes.fill(request.form)
    return programmes
