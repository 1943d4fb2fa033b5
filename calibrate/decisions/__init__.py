"""Ranking, budgets and the value of information."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
