"""Sobol, Morris, one-at-a-time, factorial, Shapley, delta and PAWN analysis."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
