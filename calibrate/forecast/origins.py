"""The problem as it stood at a past origin, and its refit."""

from dataclasses import replace

import numpy as np

from calibrate._core.errors import InputError
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.diagnostics import Diagnostics
from calibrate.inference.events import with_events
from calibrate.inference.prior_draws import match_levels
from calibrate.inference.problem import Problem, build_problem
from calibrate.inference.refits import Refitter
from calibrate.inference.sampling import sample
from calibrate.model.equations import FitEquations
from calibrate.model.observation import Series
from calibrate.settings.study import Sampling
from calibrate.study.study import with_parts

_MOST_DRAWS = 2000


def until(problem: Problem, origin: int) -> Problem | None:
    """The problem with only the data before `origin`; None if its likelihood would then differ."""
    table = problem.table
    exposures = {"hours", "workers", *problem.exposures, *problem.study.settings.inputs}
    future = np.arange(len(table.axis)) >= origin
    columns = {
        name: values if name in exposures else np.where(future, np.nan, values)
        for name, values in table.columns.items()
    }
    try:
        study = with_parts(problem.study, table=replace(table, columns=columns))
        # The full data's events must not reach the past.
        structures = problem.discrepancy.with_found({}).structures
        past = build_problem(
            study, problem.timeline.fitted, with_actions=False, structures=structures
        )
    except InputError:
        return None

    def kinds(each: Problem) -> list[Series]:
        return [replace(series, rounding=0.0) for series in each.series]

    if kinds(past) != kinds(problem):
        return None
    # The compiled sampler takes new arguments for the same priors, and no other kind of prior.
    anew = [
        name
        for name in set(problem.data_driven) & set(past.data_driven)
        if past.priors[name].dist == problem.priors[name].dist
    ]
    kept = {name: prior for name, prior in problem.priors.items() if name not in anew}
    return replace(past.with_priors(kept), data_driven=problem.data_driven)


def has_seen_the_data(fit_equations: FitEquations) -> bool:
    """Whether an emulator hugs the full data's posterior, and so would let the future in."""
    return (
        fit_equations.emulator is not None
        and fit_equations.forecast is not fit_equations.likelihood
    )


def refit(
    refitter: Refitter, past: Problem, seed: int, sampling: Sampling
) -> tuple[JointDraws, Diagnostics]:
    """The posterior of a problem from `until`, and its diagnostics."""
    fit_equations = refitter.fit_equations
    if has_seen_the_data(fit_equations):
        found, _ = sample(past)
        return Forecast(found, None, found.problem).joint, found.diagnostics
    past = with_events(match_levels(past, fit_equations))
    posterior = refitter.fit(past, seed, sampling)
    every = -(-posterior.statistics["lp"].size // _MOST_DRAWS)
    draws = {name: each[::every] for name, each in posterior.flat.items()}
    return JointDraws.of(past, fit_equations.forecast, draws, seed), posterior.diagnostics
