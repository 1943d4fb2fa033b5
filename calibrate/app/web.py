"""The Flask application: its screens, its guards and its pages of errors."""

import mimetypes
import secrets
from functools import cache

from flask import Flask, Response, g, render_template
from werkzeug.exceptions import HTTPException

from calibrate._core.errors import InputError
from calibrate.app import data_page, downloads, guards, home_page, plan_page, review_page, try_page
from calibrate.app.context import Services, find_study
from calibrate.app.fits import Fits
from calibrate.app.runner import Runner
from calibrate.app.wording import TOO_LARGE, plain
from calibrate.app.workspace import Workspace
from calibrate.settings import limits

# The largest file, with room for the form around it.
REQUEST_BYTES = limits.FILE_BYTES + 100_000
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
    app.extensions["calibrate"] = Services(workspace, runner, Fits())
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters["plain"] = plain
    app.jinja_env.globals |= {"most_bytes": limits.FILE_BYTES, "too_large": TOO_LARGE}
    app.before_request(guards.refuse_strangers)
    app.before_request(find_study)
    app.after_request(guards.add_headers)
    app.register_blueprint(home_page.screen)
    for module in (data_page, plan_page, review_page, try_page, downloads):
        app.register_blueprint(module.screen, url_prefix="/studies/<study>")
    app.add_url_rule("/plotly.js", "plotly", _plotly)
    app.register_error_handler(InputError, lambda error: _problem(str(error), 400))
    app.register_error_handler(OSError, _disk_problem)
    app.register_error_handler(HTTPException, _http_problem)
    return app


def _plotly() -> Response:
    headers = {"Cache-Control": "max-age=3600"}
    return Response(_plotly_source(), mimetype="text/javascript", headers=headers)


@cache
def _plotly_source() -> bytes:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs()).encode()


def _problem(message: str, status: int) -> tuple[str, int]:
    return render_template("problem.html", message=message, study=g.get("study")), status


def _disk_problem(error: OSError) -> tuple[str, int]:
    fault = f"{error.filename or 'A file'}: {error.strerror or error}"
    return _problem(f"{fault}; check the free space, and close the file in other programs", 500)


def _http_problem(error: HTTPException) -> tuple[str, int]:
    status = error.code or 500
    return _problem(_WORDS.get(status, "The request was not understood; reload the page"), status)
