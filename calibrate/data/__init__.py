"""Readers of people's spreadsheets and text files."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
