"""The region of parameter space in which a fit calls the equations, and priors confined to it."""

from collections.abc import Container

from calibrate.inference.problem import Problem
from calibrate.interventions.actions import reachable
from calibrate.model.emulators.emulator import TrainingDomain
from calibrate.model.equations import FitEquations, Region


def region_of(problem: Problem) -> Region:
    """The parameter values that the priors and the interventions can reach."""
    inputs = problem.model_inputs
    priors = {name: prior for name, prior in problem.priors.items() if name in inputs}
    fixed = {name: value for name, value in problem.fixed.items() if name in inputs}
    ranges = {name: (value, value) for name, value in fixed.items()}
    for name, prior in priors.items():
        low, high = prior.quantile([1e-3, 1 - 1e-3])
        ranges[name] = float(low), float(high)
    times = problem.times[: problem.timeline.fitted]
    widest = reachable(ranges, problem.actions, problem.model)
    sites = len(problem.table.sites) if problem.pooled else 1
    unknowns = len(problem.priors) + sites * len(problem.pooled)
    unknowns += sum(problem.discrepancy.innovations(problem.timeline.fitted).values())
    method = problem.study.settings.sampling.method
    return Region(priors, fixed, widest, times, problem.likelihood_outputs, method, unknowns, sites)


def within_emulator(problem: Problem, equations: FitEquations) -> Problem:
    """Keeps the sampler inside the emulator's training domain.

    A pooled parameter's range sets the scale on which sites differ, so it is left alone.
    """
    if equations.emulator is None:
        return problem
    return within_domain(
        problem, equations.emulator.domain, set(problem.priors) - set(problem.pooled)
    )


def within_domain(problem: Problem, domain: TrainingDomain, names: Container[str]) -> Problem:
    """The problem with the named priors truncated to an emulator's training domain."""
    return problem.with_priors(
        {
            name: problem.priors[name].within(*ends)
            for name, ends in domain.ranges.items()
            if name in names
        }
    )
