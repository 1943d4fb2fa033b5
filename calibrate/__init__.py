"""Bayesian calibration and uncertainty quantification of construction-safety models.

The names below are the public API. They load on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrate.xla_flags import set_xla_flags

if TYPE_CHECKING:
    from calibrate.api import (
        check,
        factorial,
        fit,
        load,
        morris,
        oat,
        predict,
        rank,
        reproduce,
        shapley,
        simulate,
        sobol,
        spend,
        summarize,
        validate,
        value_of_information,
    )
    from calibrate.errors import InputError
    from calibrate.inference.fitted import Fit
    from calibrate.reporting.notebook import plot
    from calibrate.results import Results
    from calibrate.study import Study
    from calibrate.workers import cluster
    from calibrate.workflow import report, run

__all__ = [
    "Fit",
    "InputError",
    "Results",
    "Study",
    "check",
    "cluster",
    "factorial",
    "fit",
    "load",
    "morris",
    "oat",
    "plot",
    "predict",
    "rank",
    "report",
    "reproduce",
    "run",
    "shapley",
    "simulate",
    "sobol",
    "spend",
    "summarize",
    "validate",
    "value_of_information",
]

_OUTSIDE_API = {
    "Fit": "inference.fitted",
    "InputError": "errors",
    "Results": "results",
    "Study": "study",
    "cluster": "workers",
    "plot": "reporting.notebook",
    "report": "workflow",
    "run": "workflow",
}

set_xla_flags()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'calibrate' has no attribute {name!r}")
    return getattr(import_module(f"calibrate.{_OUTSIDE_API.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
