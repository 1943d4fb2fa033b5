"""Bayesian calibration and uncertainty quantification of construction-safety models."""
