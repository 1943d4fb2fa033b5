"""A Python function as a model that a package can install."""

from calibrate.simulators.loading import as_model

__all__ = ["as_model"]
