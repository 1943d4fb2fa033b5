"""The region of parameter space in which a fit calls the equations, and priors confined to it."""

from calibrate.inference.problem import Problem
from calibrate.interventions.actions import reachable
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


def within_emulator(problem: Problem, equations: FitEquations, *, pooled: bool = False) -> Problem:
    """The problem with its priors truncated to the emulator's training domain.

    A `pooled` parameter's range sets the scale on which sites differ, so by default it is kept.
    """
    if equations.emulator is None:
        return problem
    return problem.with_priors(
        {
            name: problem.priors[name].within(*ends)
            for name, ends in equations.emulator.domain.ranges.items()
            if name in problem.priors and (pooled or name not in problem.pooled)
        }
    )
