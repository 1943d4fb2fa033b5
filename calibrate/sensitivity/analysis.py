"""Runs a sensitivity method, by its name, on a model or on a fit."""

from dataclasses import replace

from calibrate._core.errors import InputError
from calibrate.forecast.fit import Fit
from calibrate.sensitivity import shapley
from calibrate.sensitivity.experiment import Experiment, Factors, FitExperiment, ModelExperiment
from calibrate.sensitivity.findings import Indices
from calibrate.sensitivity.screening import LEVELS, factorial, morris_effects, one_at_a_time
from calibrate.sensitivity.sobol import sobol_indices
from calibrate.study.study import Study


def indices(
    method: str,
    subject: Study | Fit,
    samples: int | None,
    factors: Factors,
    replicates: int | None,
    seed: int | None,
    levels: int | None = None,
) -> Indices:
    """One method's rows of `sensitivity.csv`, with their design."""
    study = subject.study if isinstance(subject, Fit) else subject
    if seed is None:
        seed = study.settings.seed
    if isinstance(subject, Study):
        return _analyse(method, ModelExperiment(study, factors, replicates), samples, seed, levels)
    whole_ranges = factors == "levers" and method != "shapley"
    if replicates is not None or (factors is not None and not whole_ranges):
        raise InputError(
            'on a fit the factors are the interventions, or with "levers" their whole ranges; '
            "leave out other factors and replicates, or use the method shapley for the parameters"
        )
    forecast = subject.forecast
    if method == "shapley":
        return shapley.on_forecast(forecast, samples, seed)
    if whole_ranges:
        joint = forecast.joint.with_actions(forecast.problem.whole_ranges)
        levers = FitExperiment(joint, f"levers {forecast.key}")
        found = _analyse(method, levers, samples, seed, levels)
        return Indices(found.table, {method: replace(found.designs[method], whole_ranges=True)})
    if not forecast.problem.actions:
        return _analyse(method, ModelExperiment(study), samples, seed, levels)
    return _analyse(method, FitExperiment(forecast.joint, forecast.key), samples, seed, levels)


def _analyse(
    method: str, experiment: Experiment, samples: int | None, seed: int, levels: int | None
) -> Indices:
    match method:
        case "sobol":
            return sobol_indices(experiment, samples, seed).indices()
        case "morris":
            return morris_effects(experiment, samples, seed, levels or LEVELS).indices()
        case "oat":
            return one_at_a_time(experiment, samples, seed)
        case "factorial":
            return factorial(experiment, samples, seed)
    return shapley.on_model(experiment, samples, seed)
