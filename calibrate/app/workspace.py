"""The page's own folder, which holds a folder for each study."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from werkzeug.utils import secure_filename

from calibrate._core.errors import unknown
from calibrate.app.study_folder import CURRENT, EXAMPLE, Keys, StudyFolder, tables_with_files
from calibrate.settings.study_file import read_keys
from calibrate.study import registry

REMOVED = "_removed"


def examples() -> dict[str, Keys]:
    """The bundled studies of installed models."""
    found = {name: read_keys(path) for name, path in registry.bundled_studies().items()}
    return {name: keys for name, keys in found.items() if keys["model"] in registry.model_names()}


@dataclass(frozen=True)
class Workspace:
    """A study is found only by looking its name up among the folders that are there."""

    path: Path

    def studies(self) -> list[StudyFolder]:
        """From the one changed last."""
        files = (file for file in self.path.glob(f"*/{CURRENT}") if self._holds(file))
        return [StudyFolder(f.parent) for f in sorted(files, key=lambda f: -f.stat().st_mtime)]

    def find(self, name: str) -> StudyFolder | None:
        return next((study for study in self.studies() if study.name == name), None)

    def new_study(self, title: str) -> StudyFolder:
        """An empty folder, which is listed once it has a study file."""
        stem = re.sub(r"[\W_]+", "-", secure_filename(title).lower())[:40].strip("-")
        return StudyFolder(_new_folder(self.path, stem or "study"))

    def example(self, name: str) -> StudyFolder:
        """The copy of a bundled study, which is made the first time."""
        if name not in (offered := examples()):
            raise unknown("example", name, offered)
        if existing := self.find(EXAMPLE + name):
            return existing
        study, keys = StudyFolder(self.path / (EXAMPLE + name)), offered[name]
        study.path.mkdir(exist_ok=True)
        for table in tables_with_files(keys):
            source = registry.bundled_studies()[name].parent / table["file"]
            shutil.copyfile(source, study.inside(table["file"]))
        study.save(keys)
        return study

    def remove(self, study: StudyFolder) -> Path:
        """Moves a study out of the list. Nothing is deleted."""
        (self.path / REMOVED).mkdir(exist_ok=True)
        target = next(
            path for path in _numbered(self.path / REMOVED, study.name) if not path.exists()
        )
        return study.path.rename(target)

    @property
    def temporary(self) -> Path:
        path = self.path / ".temporary"
        path.mkdir(parents=True, exist_ok=True)
        return path

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.temporary) as folder:
            yield Path(folder)

    def _holds(self, file: Path) -> bool:
        return file.resolve().is_relative_to(self.path.resolve())


def _numbered(parent: Path, stem: str) -> Iterator[Path]:
    yield parent / stem
    yield from (parent / f"{stem}-{number}" for number in itertools.count(2))


def _new_folder(parent: Path, stem: str) -> Path:
    paths = _numbered(parent, stem)
    while True:
        try:
            (path := next(paths)).mkdir()
        except FileExistsError:
            continue
        return path
