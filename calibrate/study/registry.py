"""Finds installed models and bundled studies."""

from functools import cache
from importlib import metadata, resources
from pathlib import Path

from calibrate._core.errors import InputError, unknown
from calibrate.model.definition import Model

GROUP = "calibrate.models"


def model_names() -> list[str]:
    return sorted(metadata.entry_points(group=GROUP).names)


@cache
def find_model(name: str, place: str = "") -> Model:
    if name not in model_names():
        raise unknown("model", name, model_names(), place)
    entry = metadata.entry_points(group=GROUP)[name]
    try:
        model = entry.load()
    except (ImportError, AttributeError) as error:
        raise InputError(
            f'the model "{name}" ({entry.value}) does not load: {error}; reinstall its package'
        ) from error
    if not isinstance(model, Model):
        raise InputError(f'the entry point "{name}" ({entry.value}) must name a calibrate Model')
    return model


def bundled_studies() -> dict[str, Path]:
    folder = Path(str(resources.files("calibrate.datasets")))
    return {file.parent.name: file for file in sorted(folder.glob("*/study.toml"))}
