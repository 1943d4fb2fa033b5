"""Each stage after the fit, from a fit to its tables."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from calibrate.decisions import ranking
from calibrate.errors import InputError
from calibrate.forecast.bands import Prediction, predict
from calibrate.forecast.league import league
from calibrate.forecast.scenario import AS_FITTED, scenario
from calibrate.inference.fitted import Fit
from calibrate.sensitivity import classical, shapley_shares
from calibrate.sensitivity.experiment import Experiment, FitExperiment, ModelExperiment
from calibrate.sensitivity.morris_effects import morris_effects
from calibrate.sensitivity.sobol_indices import sobol_indices
from calibrate.study import Study
from calibrate.validation.comparison import goodness


def forecast(fit: Fit) -> dict[str, pd.DataFrame]:
    """The tables of the fit as it stands, by their files' stems."""
    prediction = predict(fit.worlds(), fit.seed)
    tables = {**_windowed(fit, prediction), "goodness": goodness(prediction)}
    return tables | ({"league": league(prediction)} if fit.table.pooled else {})


def what_if(
    fit: Fit, changes: Mapping[str, float | str], apply: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """The bands and the summary, as fitted and then under the change, if there is one."""
    label, actions = scenario(fit, changes, apply)
    worlds = fit.worlds()
    before = _windowed(fit, predict(worlds, fit.seed))
    if not actions:
        return before
    after = _windowed(fit, predict(worlds, fit.seed, actions))
    return {
        name: pd.concat(
            [before[name].assign(scenario=AS_FITTED), after[name].assign(scenario=label)],
            ignore_index=True,
        )
        for name in before
    }


def _windowed(fit: Fit, prediction: Prediction) -> dict[str, pd.DataFrame]:
    tables = {"bands": prediction.bands(), "summary": prediction.summary()}
    for table in tables.values():
        table.attrs = {"window": fit.problem.timeline.describe_window()}
    return tables


def prior_bands(fit: Fit) -> pd.DataFrame:
    worlds = fit.prior_worlds()
    table = predict(worlds.known_sites(), fit.seed, strict=False).bands()
    table.attrs["prior"] = True
    return table


def indices(
    method: str,
    subject: Study | Fit,
    samples: int | None,
    factors: str | Sequence[str] | None,
    replicates: int | None,
    seed: int | None,
) -> pd.DataFrame:
    if seed is None:
        seed = (subject.study if isinstance(subject, Fit) else subject).settings.seed
    if isinstance(subject, Study):
        table = _analyse(method, ModelExperiment(subject, factors, replicates), samples, seed)
    elif factors is not None or replicates is not None:
        raise InputError(
            "on a fit the factors are the interventions; leave out factors and replicates, "
            "or use the method shapley for the parameters"
        )
    elif method == "shapley":
        table = shapley_shares.on_fit(subject, samples, seed)
    elif not subject.problem.actions:
        return indices(method, subject.study, samples, None, None, seed)
    else:
        table = _analyse(method, FitExperiment(subject.worlds(), subject.key), samples, seed)
    table.attrs |= {"seed": seed, "on": "model" if isinstance(subject, Study) else "fit"}
    return table


def _analyse(method: str, experiment: Experiment, samples: int | None, seed: int) -> pd.DataFrame:
    match method:
        case "sobol":
            table = sobol_indices(experiment, samples, seed).table()
        case "morris":
            table = morris_effects(experiment, samples, seed).table()
        case "oat":
            table = classical.one_at_a_time(experiment, samples, seed)
        case "factorial":
            table = classical.factorial(experiment, samples, seed)
        case _:
            table = shapley_shares.on_model(experiment, samples, seed)
    table.attrs |= _about(experiment)
    return table


def _about(experiment: Experiment) -> dict[str, object]:
    return {
        "objective": experiment.columns[experiment.focus].output,
        "factors": {factor.name: factor.describe() for factor in experiment.factors},
    }


def rank(
    fit: Fit,
    by: str,
    cost_per_case: float | None,
    earlier: Mapping[str, Mapping[str, int]] | None = None,
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The ranking, and the indices that it rests on. `earlier` gives their samples and seeds."""
    ranking.check_order(fit, by)
    if cost_per_case is None:
        cost_per_case = fit.study.settings.objective.cost_per_case
    elif not (math.isfinite(cost_per_case) and cost_per_case > 0):
        raise InputError(f"cost per case: {cost_per_case:g} is not an amount; give more than 0")
    experiment = FitExperiment(fit.worlds(), fit.key)
    asked = {method: (earlier or {}).get(method, {}) for method in ("sobol", "morris")}
    seeds = {method: each.get("seed", fit.seed) for method, each in asked.items()}
    sobol = sobol_indices(experiment, asked["sobol"].get("samples"), seeds["sobol"])
    morris = morris_effects(experiment, asked["morris"].get("samples"), seeds["morris"])
    tables = {"sobol": sobol.table(), "morris": morris.table()}
    for method, table in tables.items():
        table.attrs |= _about(experiment) | {"seed": seeds[method], "on": "fit"}
    return ranking.ranking(fit, by, sobol, morris, cost_per_case), tables


def validate(fit: Fit) -> dict[str, pd.DataFrame]:
    from calibrate.validation.backtest import backtest
    from calibrate.validation.cross_validation import compare_rivals, leave_one_out
    from calibrate.validation.prior_sensitivity import prior_sensitivity

    loo, pit = leave_one_out(fit)
    tables = {
        "backtest": backtest(fit),
        "loo": loo,
        "loo_pit": pit,
        "comparison": compare_rivals(fit),
        "prior_sensitivity": prior_sensitivity(fit),
    }
    return {name: table for name, table in tables.items() if table is not None}
