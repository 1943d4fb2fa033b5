"""The Flask application: its screens, its guards and its pages of errors."""

import mimetypes
import secrets
from datetime import date

from flask import Flask, g, render_template
from werkzeug.exceptions import HTTPException

from calibrate._core.errors import InputError
from calibrate._core.words import counted, day_words
from calibrate.app import (
    controls,
    data_page,
    guards,
    home_page,
    pilot_page,
    plan,
    results_pages,
    try_page,
    undo,
)
from calibrate.app.context import Services, find_study
from calibrate.app.runner import Runner, disk_error
from calibrate.app.workspace import Workspace
from calibrate.reporting.svg import to_svg
from calibrate.settings import limits

# The largest file, with room for the form around it.
REQUEST_BYTES = limits.FILE_BYTES + 100_000
TOO_LARGE = (
    f"This file is over the limit of {limits.FILE_BYTES // 10**6} MB; keep only the rows and "
    "columns that you need"
)
_FILE_TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".html": "text/html",
}
_WORDS = {
    404: "There is no such page or study. It may have been removed in another tab",
    405: "This address only takes a form. Go back to your studies, and carry on from there",
    413: TOO_LARGE,
    500: "The program met a fault of its own. The window that started it has the details",
}


def create_app(workspace: Workspace, runner: Runner) -> Flask:
    # Windows' registry may call these plain text, which a browser then refuses to use.
    for suffix, kind in _FILE_TYPES.items():
        mimetypes.add_type(kind, suffix)
    app = Flask(__name__)
    app.config.update(
        # It signs only the messages that pass from one screen to the next.
        SECRET_KEY=secrets.token_hex(),
        SESSION_COOKIE_NAME="calibrate",
        SESSION_COOKIE_SAMESITE="Strict",
        MAX_CONTENT_LENGTH=REQUEST_BYTES,
        MAX_FORM_MEMORY_SIZE=10 * limits.STUDY_BYTES,
    )
    app.extensions["calibrate"] = Services(workspace, runner)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters |= {"plain": _sentence, "month": _month, "counted": counted}
    app.jinja_env.filters["to_svg"] = to_svg
    app.jinja_env.tests["typed"] = lambda remedy: bool(controls.fields_for(remedy))
    app.jinja_env.globals |= {
        "most_bytes": limits.FILE_BYTES,
        "too_large": TOO_LARGE,
        "controls": controls,
        "steps": undo.steps,
    }
    app.before_request(guards.refuse_strangers)
    app.before_request(find_study)
    app.after_request(guards.add_headers)
    app.register_blueprint(home_page.screen)
    for screen in (
        data_page.screen,
        plan.screen,
        results_pages.review,
        try_page.screen,
        pilot_page.screen,
        results_pages.downloads,
    ):
        app.register_blueprint(screen, url_prefix="/studies/<study>")
    app.register_error_handler(InputError, lambda error: _problem(error, 400))
    app.register_error_handler(OSError, lambda error: _problem(disk_error(error), 500))
    app.register_error_handler(HTTPException, _http_problem)
    return app


def _sentence(text: str) -> str:
    """With a capital, unless it opens with such as a file's name, and a full stop."""
    if text.partition(" ")[0].isalpha():
        text = text[0].upper() + text[1:]
    return text if text.endswith((".", "?")) else f"{text}."


def _month(name: str) -> str:
    """A review's month or last day in words, from its name in the archive."""
    day = date.fromisoformat(f"{name}-01"[:10])
    return day_words(day) if name == str(day) else f"{day:%B %Y}"


def _problem(error: InputError, status: int) -> tuple[str, int]:
    return render_template("problem.html", failure=error, study=g.get("study")), status


def _http_problem(error: HTTPException) -> tuple[str, int]:
    status = error.code or 500
    fault = _WORDS.get(status, "The request was not understood; reload the page")
    return _problem(InputError(fault), status)
