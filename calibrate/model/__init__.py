"""All that a model's author needs. `docs/own-model.md` shows how the parts go together.

The names that need JAX load on first use, so that a model can be listed and its data checked
without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrate._core.arrays import Array, Booleans, Floats, Integers, Values
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError
from calibrate._core.words import listed, number_word
from calibrate.model.definition import (
    LEARNED,
    Claim,
    Finding,
    FitScope,
    FittedModel,
    Lever,
    Model,
    Option,
    Options,
    Output,
    Parameter,
    read_parameters,
)
from calibrate.model.layout import Column, Layout, spellings
from calibrate.model.observation import Evidence, Level, Observation, Series
from calibrate.model.table import YEARS, Table
from calibrate.settings.data import Construct, SurveySettings

if TYPE_CHECKING:
    from calibrate._core.numerics import jax, jnp, lax
    from calibrate.model.equations import (
        EMULATOR_ERROR,
        SAME_TIME,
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
    "EMULATOR_ERROR",
    "LEARNED",
    "SAME_TIME",
    "YEARS",
    "Approximated",
    "Array",
    "Batching",
    "Booleans",
    "Claim",
    "Column",
    "Construct",
    "Equations",
    "Evidence",
    "Finding",
    "FitEquations",
    "FitScope",
    "FittedModel",
    "Floats",
    "InputError",
    "Integers",
    "Integrator",
    "Layout",
    "Level",
    "Lever",
    "Model",
    "Observation",
    "Option",
    "Options",
    "Output",
    "Parameter",
    "Prior",
    "Region",
    "Schedule",
    "Series",
    "Stochastic",
    "SurveySettings",
    "Table",
    "Values",
    "jax",
    "jnp",
    "lax",
    "listed",
    "number_word",
    "read_parameters",
    "spellings",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        # Asking for JAX switches it to float64, so that a model's own constants are precise.
        own = ("model.equations",)
        for path in ("_core.numerics",) if name in ("jax", "jnp", "lax") else own:
            if hasattr(module := import_module(f"calibrate.{path}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'calibrate.model' has no attribute {name!r}")
