"""Backtests, baselines, prior sensitivity and simulation-based calibration."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
