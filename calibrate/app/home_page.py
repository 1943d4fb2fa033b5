"""The first screen: a new file, the studies so far, and the examples."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from werkzeug import Response

from calibrate._core.errors import InputError
from calibrate.app.context import go_to, services
from calibrate.app.study_folder import StudyFolder
from calibrate.app.workspace import examples, start_study
from calibrate.study import registry

screen = Blueprint("home", __name__)


@screen.get("/")
def show(error: InputError | None = None) -> str:
    offered = examples()
    models = sorted(
        map(registry.find_model, registry.model_names()), key=lambda m: not m.injury_rate
    )
    by_model = (
        (model, {name: keys for name, keys in offered.items() if keys["model"] == model.name})
        for model in models
    )
    return render_template(
        "home.html",
        error=error,
        studies=[(study, *_status(study)) for study in services().workspace.studies()],
        examples=[(model, own) for model, own in by_model if own],
        folder=services().workspace.path,
    )


@screen.post("/")
def add() -> Response | tuple[str, int]:
    try:
        study = start_study(services().workspace, request.files.get("file"))
    except InputError as error:
        return show(error), 400
    return go_to("data.show", study)


@screen.post("/examples")
def example() -> Response:
    return go_to("data.show", services().workspace.example(request.form["name"]))


@screen.post("/studies/<study>/remove")
def remove(study: StudyFolder) -> Response:
    services().runner.forget(study)
    title = study.title
    flash(f'"{title}" is off the list. Its files are kept in {services().workspace.remove(study)}')
    return redirect(url_for("home.show"), 303)


def _status(study: StudyFolder) -> tuple[str, str]:
    """How the study stands, and the screen at which to go on."""
    try:
        run, ran_at = services().runner.latest(study), study.ran_at
        if study.failed_fit and not (run and run.is_active):
            return "The last run failed its checks", "review.show"
        if run and run.state != "finished":
            return "Running" if run.is_active else "The last run did not finish", "review.show"
        if ran_at is None:
            return "Not run yet", "data.show"
        words = f"Run on {ran_at.day} {ran_at:%B %Y}"
        if not study.passed:
            words += ", and failed its checks"
        if study.changed_since_run:
            words += "; changed since"
        return words, "review.show"
    except InputError:
        return "Its study file cannot be read", "data.show"
