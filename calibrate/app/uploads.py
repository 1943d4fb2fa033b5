"""Takes in a data file, for a new study or an existing one. Every file that is taken is kept."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from werkzeug.datastructures import FileStorage

from calibrate._core.errors import InputError
from calibrate.api import drafts
from calibrate.app.study_folder import StudyFolder
from calibrate.app.workspace import Workspace
from calibrate.data.cells.files import read_grids
from calibrate.data.questions import answered
from calibrate.settings.data import Source
from calibrate.study import registry
from calibrate.study.parts import is_model_file

# What Windows refuses in a file's name, and what would reorder the text around it.
_UNSAFE = re.compile(r'[<>:"|?*\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069]')
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)\s*(\.|$)")
_NAME_BYTES = 120


def file_name(given: str) -> str:
    """The last part of an upload's name, in a form that every system can store."""
    name = _UNSAFE.sub("_", re.split(r"[/\\]", given)[-1]).strip(". ~")
    path = Path(f"_{name}" if _DEVICE.match(name) else name or "data")
    stem = path.stem.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore")
    return stem + path.suffix[:12]


def start_study(workspace: Workspace, upload: FileStorage | None) -> StudyFolder:
    with _received(workspace, upload) as file:
        model = _likeliest_model(file)
        study = workspace.new_study(file.stem)
        study.save({"model": model, "data": {"file": _kept(study, file)}})
    return study


def replace_file(
    workspace: Workspace, study: StudyFolder, upload: FileStorage | None, section: str
) -> list[str]:
    """Gives `section` a new file, under the choices so far. Returns what the user should know."""
    if study.is_example:
        raise InputError("An example keeps its own data; start a new study with your file")
    with _received(workspace, upload) as file:
        keys, version = study.keys(), study.version
        data = keys["data"]
        other = (data.get("hours", {}) if section == "data" else data).get("file", "")
        if Path(other).name.lower() == file.name.lower():
            raise InputError(
                f'The cases and the hours are both in a "{file.name}"; rename one file'
            )
        first_of_hours = section != "data" and "file" not in data.get("hours", {})
        keys = answered(keys, "data", {"hours": None} if first_of_hours else {})
        keys = answered(keys, section, {"file": _kept(study, file)})
    notices = []
    # A last day that was right for the earlier file would cut the new months off.
    if section == "data" and (last := keys["data"].pop("to", None)):
        notices.append(
            f"The last day covered, {last}, was set for the earlier file and is cleared."
        )
    study.save(keys, version)
    return notices


@contextmanager
def _received(workspace: Workspace, upload: FileStorage | None) -> Iterator[Path]:
    """The upload as a file that is within the reader's limits, and that opens."""
    if upload is None or not upload.filename:
        raise InputError("No file was chosen; choose a workbook or a CSV file")
    name = file_name(upload.filename)
    if is_model_file(name) or name.lower().endswith(".toml"):
        raise InputError(
            f'"{name}" is a model or a study file, and the page takes only data; choose a '
            "workbook or a CSV file. A model of your own runs on the command line"
        )
    with workspace.scratch() as folder:
        upload.save(folder / name)
        read_grids(folder / name, Source(), "data")
        yield folder / name


def _kept(study: StudyFolder, file: Path) -> str:
    return file.rename(study.new_folder("data") / file.name).relative_to(study.path).as_posix()


def _likeliest_model(file: Path) -> str:
    """The first that finds a series in the file. Models of injuries lead, and are the fallback."""
    names = sorted(registry.model_names(), key=lambda n: not registry.find_model(n).injury_rate)
    for name in names:
        found = drafts.outline({"model": name, "data": {"file": file.name}}, file.parent)
        if found.has_series:
            return name
    return names[0]
