"""Simulation-based calibration of each model, and of a likelihood made wrong on purpose.

Each fit has data simulated from a draw of the priors, in the cells of a bundled or example study.
"""

import io
from dataclasses import replace
from functools import partial

import pandas as pd

from benchmarks.sbc import FALSE_ALARM, calibration
from benchmarks.scoreboard import Scoreboard, run_parts
from calibrate import Study
from calibrate.inference.problem import Problem, build_problem
from calibrate.inference.sampling import prepare
from calibrate.settings.study import Sampling
from calibrate.study import registry

FITS, WRONG_FITS = 200, 40
# Enough draws to place a true value, though too few to pass the diagnostics.
SAMPLING = Sampling(draws=100, warmup=150, attempts=1)


def _site() -> Study:
    log = pd.read_csv(io.StringIO(registry.find_model("contagion").template()))
    return Study(
        "contagion",
        log[["date", "hours", "recordables", "violations"]].assign(workers_observed=200),
    )


def _wrong(problem: Problem) -> Problem:
    """Reads the first series the wrong way round if it is a share, or else as thrice its size."""
    first, *rest = problem.series
    if first.family == "BetaBinomial":
        return replace(problem, series=(replace(first, complement=not first.complement), *rest))
    return replace(problem, series=(replace(first, factor=3 * first.factor), *rest))


def check(name: str, study, board: Scoreboard) -> None:
    problem = build_problem(study())
    problem, fit_equations = prepare(problem, problem.model.equations(problem.study.options))
    right = calibration(problem, fit_equations, FITS, 0, SAMPLING)
    detail = (
        f"{right.p_values.idxmin()}, of {right.ranks.shape[1]} quantities; 90% intervals held "
        f"{right.coverage_90:.1%}; {right.divergent:.2%} of draws diverged"
    )
    board.at_least(f"{name}: least p over {FITS} fits", right.p_values.min(), FALSE_ALARM, detail)
    wrong = calibration(problem, fit_equations, WRONG_FITS, 0, SAMPLING, _wrong(problem))
    board.at_most(
        f"{name}: least p with a wrong likelihood",
        wrong.p_values.min(),
        FALSE_ALARM,
        wrong.p_values.idxmin(),
    )


if __name__ == "__main__":
    studies = {
        "climate": partial(Study.load, "temeke"),
        "contagion": _site,
        "supervision": partial(Study.load, "inspections"),
    }
    run_parts({name: partial(check, name, study) for name, study in studies.items()})
