"""Fits one problem again and again on other data, with one compiled sampler a process."""

import threading
from typing import Any

from calibrate.equations import FitEquations
from calibrate.forecast.worlds import Worlds
from calibrate.inference.fitting import Fitter, Posterior
from calibrate.problem import Problem
from calibrate.settings import Sampling

_compiling = threading.Lock()


class Refitter:
    def __init__(self, problem: Problem, used: FitEquations) -> None:
        self.problem, self.used = problem, used
        self._fitter: Fitter | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fitter": None}

    def fit(self, problem: Problem, seed: int, sampling: Sampling) -> Posterior:
        """`problem` may differ from the first in its data's values, and may lack some."""
        with _compiling:
            if self._fitter is None:
                self._fitter = Fitter(self.problem, self.used)
        return self._fitter.fit(problem, seed, sampling)

    def worlds(self, problem: Problem, posterior: Posterior, seed: int, most: int = 2000) -> Worlds:
        every = -(-posterior.statistics["lp"].size // most)
        draws = {name: each[::every] for name, each in posterior.flat.items()}
        return Worlds.of(problem, self.used.forecast, draws, seed)
