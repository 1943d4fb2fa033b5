"""A run's results: the review screen with its progress, the fit to try things on, and the files."""

from __future__ import annotations

import io
import re
import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flask import Blueprint, abort, flash, render_template, request, send_file
from werkzeug import Response

from calibrate._core.errors import InputError
from calibrate.api import functions
from calibrate.app.context import go_to, services
from calibrate.app.runner import Run
from calibrate.app.study_folder import (
    CURRENT,
    FINISHED,
    StudyFolder,
    beside_its_files,
    tables_with_files,
    to_toml,
)
from calibrate.settings import limits
from calibrate.settings.study import Sampling
from calibrate.store import archive
from calibrate.store import folder as disk
from calibrate.store import format as store
from calibrate.store.table_files import to_csv, to_workbook

if TYPE_CHECKING:
    from calibrate.forecast.fit import Fit

review = Blueprint("review", __name__)
downloads = Blueprint("downloads", __name__)
REVIEW, REPORT, WORKBOOK = archive.PAGE, "report.html", "review.xlsx"
# For data without dates, which have no review.
TABLES = "forecast.xlsx"
ZIP = "study.zip"
STAGES = {
    "": "Getting ready",
    "fit": "Fitting the model to your records",
    "forecast": "Forecasting",
    "ranking": "Comparing the programmes",
    "report": "Writing the pages",
}


# One request at a time works on the fits in memory.
_trying = threading.Lock()


@contextmanager
def latest_fit(study: StudyFolder) -> Iterator[Fit]:
    """It is held in memory, so that trying something needs no refit and no reading."""
    if (ran_at := study.ran_at) is None:
        raise InputError("There is nothing to try yet; run the study first")
    with _trying:
        yield _loaded(study.results, ran_at)


@lru_cache(maxsize=2)
def _loaded(results: Path, _ran_at: object) -> Fit:
    return functions.as_fit(functions.load(results))


def prepare_trying(study: StudyFolder) -> None:
    """Loads the fit and runs it once while the user reads the review."""

    def work() -> None:
        from calibrate.api.what_if import what_if

        # A fault is reported when the user asks for the fit.
        with suppress(InputError, OSError), latest_fit(study) as fit:
            planned = what_if(fit, None, ())
            _ = planned.forecast.predictive, planned.ranking(fit.problem.table.sites[0])
            # The first programme that is switched on has its code compiled.
            first = tuple(each.name for each in fit.problem.actions[:1])
            _ = what_if(fit, None, first).forecast.predictive

    threading.Thread(target=work, daemon=True).start()


@review.get("/review")
def show(study: StudyFolder) -> str:
    run = services().runner.latest(study)
    if run and run.is_active:
        return render_template("running.html", study=study, stages=STAGES, now=_progress(run))
    if study.ran_at:
        prepare_trying(study)
    page = REVIEW if (study.results / REVIEW).exists() else REPORT
    return render_template(
        "review.html",
        study=study,
        run=run,
        page=page,
        serious=_serious(study),
        months=_months(study),
    )


def _serious(study: StudyFolder) -> list[str]:
    """The deaths and serious events of a run whose fit failed, and so gave no review."""
    if not study.failed_fit:
        return []
    from calibrate.reporting.screens import on_serious

    with _trying:
        return on_serious(functions.load(study.failed_fit))


@review.get("/progress")
def progress(study: StudyFolder) -> dict[str, Any]:
    run = services().runner.latest(study)
    return _progress(run) if run and run.is_active else {"active": False}


@review.post("/run")
def run(study: StudyFolder) -> Response:
    keys = study.keys()
    if "longer" in request.form:
        given = Sampling(**keys.get("sampling", {}))
        longer = {name: min(2 * getattr(given, name), limits.DRAWS) for name in ("draws", "warmup")}
        study.save(keys | {"sampling": keys.get("sampling", {}) | longer})
    if not services().runner.start(study):
        flash("A run of this study was under way already. Any changes are saved, for the next run")
    return go_to("review.show", study)


@review.post("/cancel")
def cancel(study: StudyFolder) -> Response:
    services().runner.cancel(study)
    return go_to("review.show", study)


def _progress(run: Run) -> dict[str, Any]:
    words = STAGES[run.stage]
    if run.state == "waiting":
        words = "Waiting for another study's run to finish"
    elif run.steps > 1:
        words += f", step {run.steps}"
    return {
        "active": True,
        "stage": list(STAGES).index(run.stage),
        "task": words,
        "share": run.share,
        "seconds": int(time.monotonic() - run.began),
    }


@downloads.get("/download", endpoint="show")
def list_files(study: StudyFolder) -> Response | str:
    if not study.ran_at:
        return go_to("review.show", study)
    names = _names(study)
    return render_template(
        "download.html",
        study=study,
        names=names,
        data=[Path(each["file"]).name for each in tables_with_files(study.keys(FINISHED))],
    )


@downloads.get("/files/<name>")
def file(study: StudyFolder, name: str) -> Response:
    if not study.ran_at or name not in (*_names(study), ZIP):
        abort(404)
    content = _zipped(study) if name == ZIP else _content(study, name)
    shown = name in (REVIEW, REPORT) and "save" not in request.args
    if name == REVIEW and not shown:
        content = archive.on_its_own(content)
    saved = name if name == CURRENT else _saved_as(study, next(iter(_months(study)), ""), name)
    return send_file(io.BytesIO(content), download_name=saved, as_attachment=not shown)


@downloads.get("/archive/<month>")
def archived(study: StudyFolder, month: str) -> Response:
    content = archive.on_its_own((_months(study).get(month) or abort(404)).read_bytes())
    saved = _saved_as(study, month, REVIEW)
    return send_file(io.BytesIO(content), download_name=saved, as_attachment="save" in request.args)


def _months(study: StudyFolder) -> dict[str, Path]:
    """Each month's page, from the latest. That of a release is not in the archive yet."""
    pages = archive.pages(study.results)
    with suppress(InputError, KeyError):
        if not pages and (study.results / REVIEW).exists():
            as_of = store.read_tables(study.results, ["reviews"])["reviews"]["as_of"].iloc[-1]
            pages = {archive.month_of(as_of): study.results / REVIEW}
    return {month: study.inside(f"{p.relative_to(study.path)}") for month, p in pages.items()}


def _saved_as(study: StudyFolder, month: str, name: str) -> str:
    """A download's name, which tells its study and its month."""
    title = re.sub(r"[\W_]+", "-", study.keys().get("title", "")).strip("-")[:60]
    return "-".join(filter(None, (title or study.name, month, name)))


@downloads.get("/diagnostics")
def diagnostics(study: StudyFolder) -> Response:
    """The report of a fit that failed, which holds no forecast."""
    folder = study.failed_fit or abort(404)
    with disk.reading(folder):
        return send_file(io.BytesIO((folder / REPORT).read_bytes()), download_name=REPORT)


def _names(study: StudyFolder) -> list[str]:
    reviewed = (study.results / REVIEW).exists()
    return [REVIEW, REPORT, WORKBOOK, CURRENT] if reviewed else [REPORT, TABLES, CURRENT]


def _content(study: StudyFolder, name: str) -> bytes:
    if name == CURRENT:
        # The study that gave the results, whatever has been edited since.
        return to_toml(beside_its_files(study.keys(FINISHED)))
    if name == TABLES:
        return to_workbook(store.read_tables(study.results, ("summary", "bands", "ranking")))
    with disk.reading(study.results):
        return study.inside(f"results/{name}").read_bytes()


def _zipped(study: StudyFolder) -> bytes:
    """The study file beside its data, and the results in a folder of their own."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name in _names(study):
            zipped.writestr(name if name == CURRENT else f"pages/{name}", _content(study, name))
        for month, page in _months(study).items():
            zipped.writestr(f"pages/archive/{month}.html", archive.on_its_own(page.read_bytes()))
        for table in tables_with_files(study.keys(FINISHED)):
            zipped.write(study.inside(table["file"]), Path(table["file"]).name)
        # The latest file may hold only the latest months.
        if record := store.glance(study.results).table:
            zipped.writestr("pages/record.csv", to_csv(record.to_frame(breakdown=True)))
    return buffer.getvalue()
