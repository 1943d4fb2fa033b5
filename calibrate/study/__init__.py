"""A study: a model with its data and settings, checked."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
