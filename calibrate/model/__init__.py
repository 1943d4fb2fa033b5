"""All that a model's author needs. `docs/own-model.md` shows how the parts go together.

The names that need JAX load on first use, so that a model can be listed and its data checked
without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrate._core.distributions import Prior
from calibrate._core.errors import Remedy
from calibrate._core.notices import Notice, Wording
from calibrate.model.definition import (
    Claim,
    Finding,
    FittedModel,
    Lever,
    Model,
    Option,
    Options,
    Output,
    Parameter,
    Trade,
    read_parameters,
)
from calibrate.model.layout import Column, Layout, spellings
from calibrate.model.observation import Evidence, Level, Observation, Series
from calibrate.model.paper import Conclusion, Paper
from calibrate.model.table import YEARS, Table
from calibrate.settings.data import Construct, SurveySettings

if TYPE_CHECKING:
    from calibrate._core.numerics import jax, jnp, lax
    from calibrate.model.equations import (
        Approximated,
        Batching,
        Equations,
        FitEquations,
        Integrator,
        Region,
        Schedule,
        Stochastic,
    )

__all__ = [
    "YEARS",
    "Approximated",
    "Batching",
    "Claim",
    "Column",
    "Conclusion",
    "Construct",
    "Equations",
    "Evidence",
    "Finding",
    "FitEquations",
    "FittedModel",
    "Integrator",
    "Layout",
    "Level",
    "Lever",
    "Model",
    "Notice",
    "Observation",
    "Option",
    "Options",
    "Output",
    "Paper",
    "Parameter",
    "Prior",
    "Region",
    "Remedy",
    "Schedule",
    "Series",
    "Stochastic",
    "SurveySettings",
    "Table",
    "Trade",
    "Wording",
    "jax",
    "jnp",
    "lax",
    "read_parameters",
    "spellings",
]


def __getattr__(name: str) -> Any:
    if name in ("jax", "jnp", "lax"):
        # Asking for JAX switches it to float64, so that a model's own constants are precise.
        return getattr(import_module("calibrate._core.numerics"), name)
    if name in __all__:
        return getattr(import_module("calibrate.model.equations"), name)
    raise AttributeError(f"module 'calibrate.model' has no attribute {name!r}")
