"""The name under which other packages know the `Fitter`."""

from calibrate.inference.fitter import Fitter
from calibrate.inference.problem import Problem
from calibrate.model.equations import FitEquations


class Refitter(Fitter):
    """A `Fitter`, or a twin of one that has already compiled this problem."""

    def __init__(
        self, problem: Problem, fit_equations: FitEquations, fitter: Fitter | None = None
    ) -> None:
        super().__init__(problem, fit_equations)
        if fitter is not None:
            vars(self).update(vars(fitter))
