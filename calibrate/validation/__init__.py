"""Backtests, baselines, prior sensitivity and simulation-based calibration."""
