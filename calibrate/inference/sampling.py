"""From a problem to its posterior: prepare the equations, sample, and refine them if need be."""

from dataclasses import replace

import numpy as np

from calibrate._core.errors import InputError
from calibrate._core.notices import Kind, of_kind, tell
from calibrate.inference import notice, step
from calibrate.inference.diagnostics import MOST_DIVERGENT, parameter_table
from calibrate.inference.events import with_events
from calibrate.inference.fitter import Fitter, Samples
from calibrate.inference.indicators import with_indicators
from calibrate.inference.posterior import Posterior
from calibrate.inference.prior_draws import (
    Draws,
    draw_prior,
    match_levels,
    model_values,
    values_at_sites,
)
from calibrate.inference.problem import Problem
from calibrate.inference.region import region_of, within_emulator
from calibrate.model.equations import Equations, FitEquations, equations_for_fit
from calibrate.study.derived import sources_of

_MOST_FAILED_RUNS = 0.02


def sample(problem: Problem) -> tuple[Posterior, Fitter]:
    """The posterior, and the fitter that made it, which refits other data without compiling.

    An integrator's step is refined over the prior, and again over the posterior, which is then
    sampled anew. A question among the problem's notices is raised.
    """
    tell(*of_kind(Kind.QUESTION, problem.notices))
    if not problem.priors:
        raise InputError(f"{problem.study.origin}: every parameter is fixed; give one a prior")
    equations = problem.model.equations(problem.study.options)
    prior = draw_prior(problem, FitEquations(equations, equations), 256, seed=0)
    refinements = 0
    if step.refinable(equations):
        equations, refinements, _ = _refine(
            problem, equations, 0, model_values(problem, prior), step.ROUGH
        )
    while True:
        fitter, samples = _fit_with(problem, equations, refinements)
        equations, needed, error = _refine_over(samples, problem, equations, refinements)
        if error is None or needed == refinements:
            break
        refinements = needed
        tell(notice("step_refined", step=error.step))
    fitted, fit_equations = fitter.problem, fitter.fit_equations
    notices, faults = list(fit_equations.notices), list(fit_equations.failures)
    if fit_equations.emulator is not None:
        notices.append(fit_equations.emulator.accuracy)
    if error is not None and error.is_fault:
        faults.append(error.as_notice())
    elif error is not None:
        notices.append(error.as_notice())
    if (failed := np.mean(samples.statistics.get("failed_runs", 0))) > _MOST_FAILED_RUNS:
        faults.append(notice("failed_runs", share=float(failed)))
    if fit_equations.direct:
        # A search from the priors takes more runs than a short refit's sampling does.
        fitter.starts = samples.points[:, -1]
    posterior = Posterior(
        problem=fitted,
        fit_equations=fit_equations,
        refinements=refinements,
        draws=samples.draws,
        log_likelihood=samples.log_likelihood,
        statistics=samples.statistics,
        diagnostics=replace(samples.diagnostics, faults=tuple(faults)),
        parameters=parameter_table(fitted, samples.draws, samples.r_hat_and_ess),
        notices=tuple(dict.fromkeys(notices)),
    )
    return posterior, fitter


def prepare(problem: Problem, equations: Equations) -> tuple[Problem, FitEquations]:
    """The equations that a fit will use, and the problem with its priors and terms made final."""
    fit_equations = equations_for_fit(equations, region_of(problem))
    if fit_equations.refine is None:
        # Such an emulator forecasts too, so its training domain is a part of the prior.
        problem = within_emulator(problem, fit_equations, pooled=True)
    return with_events(with_indicators(match_levels(problem, fit_equations))), fit_equations


def _fit_with(problem: Problem, equations: Equations, refinements: int) -> tuple[Fitter, Samples]:
    """Samples at one step of the integrator, and again whenever an emulator is refined."""
    settings = problem.study.settings
    problem, fit_equations = prepare(problem, equations)
    while True:
        fitter = Fitter(problem, fit_equations)
        for samples in fitter.attempts(problem, settings.seed, settings.sampling):
            # A step or an emulator that is about to be replaced is not worth a harder attempt.
            if step.refinable(equations) and not samples.diagnostics.passed:
                _, needed, _ = _refine_over(samples, problem, equations, refinements)
                if needed > refinements:
                    return fitter, samples
            refined = fit_equations
            if fit_equations.refine:
                refined = fit_equations.refine(samples.flat) or fit_equations
            if refined.emulator is not fit_equations.emulator:
                break
        else:
            # The emulator is the same, but what is said of it may be new.
            fitter.fit_equations = refined
            return fitter, samples
        fit_equations = refined


def _refine_over(
    samples: Samples, problem: Problem, equations: Equations, done: int
) -> tuple[Equations, int, step.StepError | None]:
    """Where the integrator blows up it cuts the posterior short, and chains diverge there."""
    draws, diverged = samples.flat, samples.statistics["diverging"].ravel() > 0
    if step.refinable(equations) and diverged.mean() > MOST_DIVERGENT:
        edge = values_at_sites(problem, {name: each[diverged] for name, each in draws.items()})
        equations, done, _ = _refine(problem, equations, done, edge, step.ACCURATE)
    return _refine(problem, equations, done, values_at_sites(problem, draws), step.ACCURATE)


def _refine(
    problem: Problem, equations: Equations, done: int, values: Draws, tolerance: step.Tolerance
) -> tuple[Equations, int, step.StepError | None]:
    wanted = [*problem.likelihood_outputs, problem.goal.output.name]
    outputs = sources_of(wanted, problem.study.derived)
    return step.refine(equations, values, problem.times, outputs, tolerance, done)
