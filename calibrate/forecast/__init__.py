"""Predictive bands and scenarios."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
