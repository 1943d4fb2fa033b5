"""Fits one problem again and again on other data, with one compiled sampler a process."""

import threading
from typing import Any

from calibrate.inference.fitter import Fitter, Samples
from calibrate.inference.problem import Problem
from calibrate.model.equations import FitEquations
from calibrate.settings.study import Sampling

_compiling = threading.Lock()


class Refitter:
    """Samples the posterior for other data of the same shape, compiling the sampler once."""

    def __init__(
        self, problem: Problem, fit_equations: FitEquations, fitter: Fitter | None = None
    ) -> None:
        """`fitter` is one that is already compiled for this problem."""
        self.problem, self.fit_equations = problem, fit_equations
        self._fitter = fitter

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fitter": None}

    def fit(self, problem: Problem, seed: int, sampling: Sampling) -> Samples:
        """The posterior of a problem that differs from the first in its data's values or gaps."""
        with _compiling:
            if self._fitter is None:
                self._fitter = Fitter(self.problem, self.fit_equations)
        return self._fitter.fit(problem, seed, sampling)
