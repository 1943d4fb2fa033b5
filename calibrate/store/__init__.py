"""The results folder: its format, and its safe writing."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
