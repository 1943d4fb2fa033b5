"""Runs a sensitivity method, by its name, on a model or on a fit."""

from dataclasses import replace
from itertools import compress

from calibrate._core.errors import InputError
from calibrate._core.notices import tell
from calibrate.forecast.fit import Fit
from calibrate.sensitivity.experiment import Experiment, ModelExperiment
from calibrate.sensitivity.factors import Factors, Names, output_names
from calibrate.sensitivity.findings import Indices
from calibrate.sensitivity.fitted import InterventionExperiment, PosteriorExperiment
from calibrate.sensitivity.given_data import ESTIMATORS, from_runs
from calibrate.sensitivity.screening import LEVELS, factorial, morris_effects, one_at_a_time
from calibrate.sensitivity.shapley import shapley_effects
from calibrate.sensitivity.sobol import sobol_indices
from calibrate.study.study import Study


def indices(
    method: str,
    subject: Study | Fit,
    samples: int | None = None,
    factors: Factors = None,
    replicates: int | None = None,
    seed: int | None = None,
    levels: int | None = None,
    outputs: Names | None = None,
) -> Indices:
    """One method's rows of `sensitivity.csv`, with their design."""
    experiment = _experiment(method, subject, factors, replicates, outputs)
    if seed is None:
        seed = subject.seed if isinstance(subject, Fit) else subject.settings.seed
    if method in ESTIMATORS:
        return from_runs(method, experiment, samples, seed)
    match method:
        case "sobol":
            found = sobol_indices(experiment, samples, seed).indices()
        case "morris":
            found = morris_effects(experiment, samples, seed, levels or LEVELS).indices()
        case "oat":
            found = one_at_a_time(experiment, samples, seed)
        case "factorial":
            found = factorial(experiment, samples, seed)
        case _:
            found = shapley_effects(experiment, samples, seed)
    columns = compress(experiment.columns, experiment.missed)
    missed = tuple(each.output for each in columns if not each.time)
    design = replace(found.designs[method], missed=missed)
    if missed:
        tell(*design.notices)
    return Indices(found.table, {method: design})


def _experiment(
    method: str, subject: Study | Fit, factors: Factors, replicates: int | None, asked: Names | None
) -> Experiment:
    """With the default factors and outputs, where none are given."""
    # These share out an uncertainty, and cost too much to be given for every output and time.
    of_uncertainty = method == "shapley" or method in ESTIMATORS
    if isinstance(subject, Study):
        outputs = output_names(subject, asked, every=not of_uncertainty)
        return ModelExperiment(subject, factors, replicates, outputs, over_time=not of_uncertainty)
    if replicates is not None:
        raise InputError("replicates: they are for a model's own noise; on a fit, leave them out")
    forecast = subject.forecast
    if not factors:
        ranked = forecast.problem.actions and not of_uncertainty
        factors = "interventions" if ranked else "parameters"
    every = not of_uncertainty and factors not in ("interventions", "levers")
    outputs = output_names(subject.study, asked, every=every)
    if factors == "interventions":
        return InterventionExperiment(
            forecast.joint, forecast.key, outputs, over_time=not of_uncertainty
        )
    return PosteriorExperiment(forecast, factors, outputs, over_time=not of_uncertainty)
