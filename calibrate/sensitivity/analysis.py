"""Runs a sensitivity method, by its name, on a model or on a fit."""

import pandas as pd

from calibrate._core.errors import InputError
from calibrate.forecast.fit import Fit
from calibrate.sensitivity import classical, shapley_shares
from calibrate.sensitivity.experiment import Experiment, Factors, FitExperiment, ModelExperiment
from calibrate.sensitivity.findings import Indices, indices_of
from calibrate.sensitivity.morris_effects import LEVELS, morris_effects
from calibrate.sensitivity.sobol_indices import sobol_indices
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
    """One method's rows of `sensitivity.csv`."""
    if seed is None:
        seed = (subject.study if isinstance(subject, Fit) else subject).settings.seed
    if isinstance(subject, Study):
        table = _analyse(
            method, ModelExperiment(subject, factors, replicates), samples, seed, levels
        )
    elif replicates is not None or (
        factors is not None and (factors != "levers" or method == "shapley")
    ):
        raise InputError(
            'on a fit the factors are the interventions, or with "levers" their whole ranges; '
            "leave out other factors and replicates, or use the method shapley for the parameters"
        )
    elif factors is not None:
        joint = subject.forecast.joint.with_actions(subject.problem.whole_ranges)
        table = _analyse(
            method, FitExperiment(joint, f"levers {subject.forecast.key}"), samples, seed, levels
        )
        table.attrs["whole_ranges"] = True
    elif method == "shapley":
        table = shapley_shares.on_fit(subject, samples, seed)
    elif not subject.problem.actions:
        return indices(method, subject.study, samples, None, None, seed, levels)
    else:
        table = _analyse(
            method,
            FitExperiment(subject.forecast.joint, subject.forecast.key),
            samples,
            seed,
            levels,
        )
    table.attrs |= {"seed": seed, "on": "model" if isinstance(subject, Study) else "fit"}
    return indices_of(table)


def _analyse(
    method: str, experiment: Experiment, samples: int | None, seed: int, levels: int | None
) -> pd.DataFrame:
    match method:
        case "sobol":
            table = sobol_indices(experiment, samples, seed).table()
        case "morris":
            table = morris_effects(experiment, samples, seed, levels or LEVELS).table()
        case "oat":
            table = classical.one_at_a_time(experiment, samples, seed)
        case "factorial":
            table = classical.factorial(experiment, samples, seed)
        case _:
            table = shapley_shares.on_model(experiment, samples, seed)
    table.attrs |= describe(experiment)
    return table


def describe(experiment: Experiment) -> dict[str, object]:
    """What a design varied, and the output that it is about."""
    return {
        "objective": experiment.columns[experiment.focus].output,
        "factors": {factor.name: factor.describe() for factor in experiment.factors},
    }
