"""Readers of people's spreadsheets and text files."""

import tomllib
from importlib.resources import files

from calibrate._core.notices import Wording

notice = Wording(__name__)
WORDS = tomllib.loads((files(__name__) / "vocabulary.toml").read_text(encoding="utf-8"))
