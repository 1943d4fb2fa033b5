"""The last screen, and the files: the review, the report, the workbook and the study."""

import io
import zipfile
from pathlib import Path

from flask import Blueprint, abort, render_template, request, send_file
from werkzeug import Response

from calibrate.app.context import go_to
from calibrate.app.study_folder import (
    CURRENT,
    FINISHED,
    StudyFolder,
    beside_its_files,
    tables_with_files,
    to_toml,
)
from calibrate.store import folder as disk
from calibrate.store import format as store
from calibrate.store.workbook import to_workbook

screen = Blueprint("downloads", __name__)
REVIEW, REPORT, WORKBOOK = "review.html", "report.html", "review.xlsx"
# For data without dates, which have no review.
TABLES = "forecast.xlsx"
ARCHIVE = "study.zip"


@screen.get("/download")
def show(study: StudyFolder) -> Response | str:
    if not study.ran_at:
        return go_to("review.show", study)
    names = _names(study)
    return render_template(
        "download.html",
        study=study,
        names=names,
        data=[Path(each["file"]).name for each in tables_with_files(study.keys(FINISHED))],
    )


@screen.get("/files/<name>")
def file(study: StudyFolder, name: str) -> Response:
    if not study.ran_at or name not in (*_names(study), ARCHIVE):
        abort(404)
    content = _archive(study) if name == ARCHIVE else _content(study, name)
    shown = name in (REVIEW, REPORT) and "save" not in request.args
    saved = f"{study.name}.zip" if name == ARCHIVE else name
    return send_file(io.BytesIO(content), download_name=saved, as_attachment=not shown)


@screen.get("/diagnostics")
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


def _archive(study: StudyFolder) -> bytes:
    """The study file beside its data, and the results in a folder of their own."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in _names(study):
            archive.writestr(name if name == CURRENT else f"pages/{name}", _content(study, name))
        for table in tables_with_files(study.keys(FINISHED)):
            archive.write(study.inside(table["file"]), Path(table["file"]).name)
    return buffer.getvalue()
