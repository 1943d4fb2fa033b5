"""A user's own function, or a Vensim or Stella file, as a model. Only `as_model` is public."""

from calibrate.custom.loading import as_model

__all__ = ["as_model"]
