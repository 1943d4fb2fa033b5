"""Vensim and Stella models, compiled to JAX."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
