"""Bayesian calibration and uncertainty quantification of construction-safety models.

The names below are the public API. They load on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrate._core.process import redirect_unwritable_folders, set_xla_flags

if TYPE_CHECKING:
    from calibrate._core.errors import FailedFit, InputError
    from calibrate._core.notices import Notice, Question
    from calibrate._core.workers import cluster
    from calibrate.api.advice import optimize, pilot, rank, spend, value_of_information
    from calibrate.api.analyses import delta, factorial, morris, oat, pawn, shapley, sobol
    from calibrate.api.fitted import Fit
    from calibrate.api.functions import (
        check,
        compare,
        fit,
        forward,
        load,
        predict,
        simulate,
        summarize,
        validate,
    )
    from calibrate.api.jobs import report, run
    from calibrate.api.labelled import to_xarray
    from calibrate.api.plotting import plot
    from calibrate.api.reproducing import reproduce
    from calibrate.api.reviewing import review
    from calibrate.store.results import Results
    from calibrate.study.study import Study

__all__ = [
    "FailedFit",
    "Fit",
    "InputError",
    "Notice",
    "Question",
    "Results",
    "Study",
    "check",
    "cluster",
    "compare",
    "delta",
    "factorial",
    "fit",
    "forward",
    "load",
    "morris",
    "oat",
    "optimize",
    "pawn",
    "pilot",
    "plot",
    "predict",
    "rank",
    "report",
    "reproduce",
    "review",
    "run",
    "shapley",
    "simulate",
    "sobol",
    "spend",
    "summarize",
    "to_xarray",
    "validate",
    "value_of_information",
]

_MODULES = {
    "FailedFit": "_core.errors",
    "Fit": "api.fitted",
    "InputError": "_core.errors",
    "Notice": "_core.notices",
    "Question": "_core.notices",
    "Results": "store.results",
    "Study": "study.study",
    "cluster": "_core.workers",
    "plot": "api.plotting",
    "report": "api.jobs",
    "reproduce": "api.reproducing",
    "review": "api.reviewing",
    "run": "api.jobs",
    "to_xarray": "api.labelled",
    **dict.fromkeys(["optimize", "pilot", "rank", "spend", "value_of_information"], "api.advice"),
    **dict.fromkeys(
        ["sobol", "morris", "oat", "factorial", "shapley", "delta", "pawn"], "api.analyses"
    ),
}

redirect_unwritable_folders()
set_xla_flags()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'calibrate' has no attribute {name!r}")
    return getattr(import_module(f"calibrate.{_MODULES.get(name, 'api.functions')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
