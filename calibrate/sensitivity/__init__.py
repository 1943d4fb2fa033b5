"""Sobol, Morris, one-at-a-time, factorial and Shapley analysis."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
