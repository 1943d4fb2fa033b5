"""The public functions that write nothing. Each loads what it needs when it is called."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import pandas as pd

from calibrate._core.errors import FailedFit, InputError
from calibrate._core.notices import Kind, of_kind, tell
from calibrate._core.progress import stage
from calibrate.api import notice
from calibrate.inference.names import require_storable
from calibrate.inference.problem import Problem, build_problem
from calibrate.settings import limits
from calibrate.settings.study import ForecastSettings
from calibrate.settings.study_file import check_keys
from calibrate.store import format as store
from calibrate.store.results import Results
from calibrate.study.parts import Source
from calibrate.study.study import Study, with_parts, with_values
from calibrate.study.trades import require_trade

if TYPE_CHECKING:
    from calibrate.api import fitted
    from calibrate.api.forward import Forward
    from calibrate.forecast.findings import Project
    from calibrate.forecast.fit import Fit
    from calibrate.forecast.forecast import Forecast
    from calibrate.forecast.project import MonthlyHours

StudyLike: TypeAlias = "Study | str | os.PathLike[str] | Callable[..., Any]"
FitLike: TypeAlias = "Fit | Results"
Changes: TypeAlias = Mapping[str, float | str]
_STUDY_KEYS = ("data", "derived", "inputs", "levers", "options", "parameters", "start")


def as_study(study: StudyLike, data: Source | None = None, **keys: Any) -> Study:
    if callable(study):
        return Study(study, data, **keys)
    if not isinstance(study, Study):
        return Study.load(study, data, **keys)
    if data is not None or keys:
        raise InputError("a Study is frozen; give the data and settings when you make it")
    return study


def is_fit(given: object) -> bool:
    """Whether it is a fit or the results of one. Asking loads no sampler."""
    return hasattr(given.fit if isinstance(given, Results) else given, "posterior")


def as_fit(given: FitLike, allow_failed: bool = False) -> Fit:
    """The fit that is given or held. One that failed its diagnostics is refused, unless allowed."""
    found = given.fit if isinstance(given, Results) else given
    if found is None or not is_fit(found):
        raise InputError("this needs a fit; make one with `calibrate run` or `fit`, or load one")
    if not (found.passed or allow_failed):
        reasons = " ".join(each.text for each in found.posterior.diagnostics.failures)
        raise FailedFit(
            "this fit failed its diagnostics, so nothing is forecast or advised from it. "
            f"{reasons} Fit it again with longer chains or narrower priors. In Python, "
            "allow_failed=True uses it as it is"
        )
    return found


def checked(study: Study) -> Problem:
    """The study's problem, with all that can be refused before a fit refused."""
    problem = build_problem(study)
    require_storable(problem)
    problem.require_open_site()
    tell(*of_kind(Kind.QUESTION, problem.notices))
    return problem


def check(study: StudyLike, data: Source | None = None, **keys: Any) -> pd.DataFrame:
    """The table as it was understood. Nothing is fitted.

    Parameters
    ----------
    study : Study, path, str or function
        A `Study`, a study file, a bundled study, a model's name or a function.
    data : path or DataFrame, optional
        In place of the study's own.
    **keys
        Keys of the study file, which override the study's own.

    Returns
    -------
    DataFrame
        A row for each site and period. Its `attrs` hold the `plan` by which it was read, the
        `notices`, and their words as `notes` and as `warnings` (the caveats). These may quote the
        file's free text.

    Examples
    --------
    >>> table = calibrate.check("inspections")
    """
    problem = build_problem(as_study(study, data, **keys))
    require_storable(problem)
    tell(*of_kind(Kind.QUESTION, problem.notices))
    table = problem.table.to_frame(breakdown=True)
    table.attrs = {
        "plan": problem.study.plan or problem.study.settings.data.model_dump(exclude_defaults=True),
        "notices": problem.notices,
        "notes": tuple(each.quoting for each in of_kind(Kind.NOTE, problem.notices)),
        "warnings": tuple(each.quoting for each in of_kind(Kind.CAVEAT, problem.notices)),
    }
    return table


def fit(
    study: StudyLike,
    data: Source | None = None,
    *,
    chains: int | None = None,
    target_accept: float | None = None,
    **keys: Any,
) -> fitted.Fit:
    """Samples the posterior of a study, and scores its forecasts against plain baselines.

    Parameters
    ----------
    study : Study, path, str or function
        A `Study`, a study file, a bundled study, a model's name or a function.
    data : path or DataFrame, optional
        In place of the study's own.
    chains : int, optional
        The number of chains, from 2 on. By default, that of `sampling`, which is 4.
    target_accept : float, optional
        NUTS's mean acceptance rate. A higher one takes smaller steps. By default, that of
        `sampling`, which is 0.88.
    **keys
        Keys of the study file, which override the study's own. A prior in `parameters` may be one
        of SciPy's frozen distributions, of a family that a study file has and on its usual range.
        A multivariate normal may be the prior of a vector or of a tuple of names.

    Returns
    -------
    Fit
        Its `passed` says whether it met its diagnostics. If not, `parameters` and `idata` show why,
        and the functions that forecast or advise refuse it unless given `allow_failed=True`.

    Examples
    --------
    >>> from scipy import stats
    >>> fit = calibrate.fit("inspections", parameters={"gap_1": stats.lognorm(0.4, scale=2.5)})
    """
    given = as_study(study, data, **keys)
    asked = {"chains": chains, "target_accept": target_accept}
    if asked := {key: value for key, value in asked.items() if value is not None}:
        sampling = given.settings.sampling.model_dump() | asked
        update = {"sampling": check_keys({"model": "", "sampling": sampling}, "fit").sampling}
        given = with_parts(given, settings=given.settings.model_copy(update=update))
    return fit_problem(checked(given))


def fit_problem(problem: Problem) -> fitted.Fit:
    """The fit of a checked problem. Its notices go to the logger."""
    stage("fit")
    tell(*problem.notices)
    from calibrate.api.fitted import Fit
    from calibrate.forecast.fit import fit_and_score

    found = Fit.of(fit_and_score(problem))
    tell(*found.posterior.notices)
    if not found.passed:
        tell(notice("fit_failed"), *found.posterior.diagnostics.failures)
    return found


def forecast_of(fit: Fit, horizon: int | None, changes: Changes, apply: Sequence[str]) -> Forecast:
    """The forecast over a horizon, with parameters changed and interventions applied."""
    from calibrate.forecast import scenario

    window = scenario.window_of(fit.problem, horizon)
    as_fitted = scenario.predict(fit, scenario.Scenario(window))
    return as_fitted.under(scenario.actions_of(as_fitted.problem, changes, apply))


def project_of(
    fit: Fit,
    hours: MonthlyHours | None,
    trade: str | int | None,
    changes: Changes,
    apply: Sequence[str],
) -> Project:
    """A new project's cases, with parameters changed and interventions applied."""
    from calibrate.forecast import scenario
    from calibrate.forecast.project import NewSite, Staffing

    if hours is None:
        raise InputError("trade: it is for a new project; give that project's hours by month too")
    known = None if trade is None else require_trade(fit.problem.model, str(trade), "trade")
    staffing = Staffing.of(fit.problem, hours)
    window = ForecastSettings(horizon=len(staffing.by_period))
    forecast = scenario.predict(fit, scenario.Scenario(window))
    actions = scenario.actions_of(forecast.problem, changes, apply)
    return NewSite(forecast.under(actions)).project(staffing, known)


def predict(
    fit: FitLike,
    horizon: int | None = None,
    set: Changes | None = None,
    *,
    apply: Sequence[str] = (),
    prior: bool = False,
    level: float | None = None,
    hours: MonthlyHours | None = None,
    trade: str | int | None = None,
    allow_failed: bool = False,
) -> pd.DataFrame:
    """Predictive bands for each period, of the data and of the forecast; or a new project's cases.

    Parameters
    ----------
    fit : Fit or Results
        The fit.
    horizon : int, optional
        The number of periods after the data. By default, the study's own window.
    set : dict, optional
        New values of parameters, or choices of options, by name. They start when interventions do.
    apply : list of str
        The names of interventions to apply.
    prior : bool
        Whether to give the bands before the data.
    level : float, optional
        The chance, such as 0.8, of a central interval to add as the columns `low` and `high`.
    hours : list, dict or Series, optional
        A new project's, for each month after the data or by month, such as `{"2027-03": 4000}`.
    trade : str, optional
        The new project's, as a name or a NAICS code. By default, the firm's usual one.
    allow_failed : bool
        Whether to use a fit that failed its diagnostics.

    Returns
    -------
    DataFrame
        As `bands.csv`: the mean and quantiles of each site, output and time. With `set` or `apply`,
        the column `scenario` tells the bands with and without that change apart. With `hours`, as
        `project.csv`: the project's cases, and a target that it has an 80% chance of meeting.

    Examples
    --------
    >>> bands = calibrate.predict(fit, horizon=8, set={"k_1": 1.5}, level=0.8)
    """
    from calibrate.forecast import outlook

    if hours is not None or trade is not None:
        if horizon is not None or prior or level:
            raise InputError("a new project takes no horizon, prior or level; leave those out")
        return project_of(as_fit(fit, allow_failed), hours, trade, set or {}, apply).to_frame()
    if prior and (set or apply):
        raise InputError("prior bands take no change; leave out set and apply")
    # The prior's bands do not rest on the chains.
    forecast = forecast_of(as_fit(fit, allow_failed or prior), horizon, set or {}, apply)
    if prior:
        table = outlook.prior_bands(forecast, level).to_frame()
        table.attrs["prior"] = True
    elif forecast.actions:
        bands, summary = outlook.what_if(forecast, level)
        tell(*summary.notices)
        table = bands.to_frame()
    else:
        table = outlook.bands(forecast, level).to_frame()
    table.attrs |= {"level": level} if level else {}
    return table


def summarize(
    fit: FitLike,
    horizon: int | None = None,
    set: Changes | None = None,
    *,
    apply: Sequence[str] = (),
    level: float | None = None,
    allow_failed: bool = False,
) -> pd.DataFrame:
    """The totals over the forecast's window, and the chance of meeting the study's target.

    Parameters
    ----------
    fit : Fit or Results
        The fit.
    horizon : int, optional
        The number of periods after the data. By default, the study's own window.
    set : dict, optional
        New values of parameters, or choices of options, by name.
    apply : list of str
        The names of interventions to apply.
    level : float, optional
        The chance, such as 0.8, of a central interval to add as the columns `low` and `high`.
    allow_failed : bool
        Whether to use a fit that failed its diagnostics.

    Returns
    -------
    DataFrame
        As `summary.csv`: the mean and quantiles of each site and quantity. With `set` or `apply`,
        it has the column `scenario`.

    Examples
    --------
    >>> totals = calibrate.summarize(fit, horizon=4, level=0.95)
    """
    from calibrate.forecast import outlook

    forecast = forecast_of(as_fit(fit, allow_failed), horizon, set or {}, apply)
    if not forecast.actions:
        return outlook.summary(forecast, level).to_frame()
    _, summary = outlook.what_if(forecast, level)
    tell(*summary.notices)
    return summary.to_frame()


def validate(fit: FitLike, *, allow_failed: bool = False) -> dict[str, pd.DataFrame]:
    """A fit's backtest, cross-validation, model variants and prior sensitivity.

    Parameters
    ----------
    fit : Fit or Results
        The fit.
    allow_failed : bool
        Whether to use a fit that failed its diagnostics.

    Returns
    -------
    dict of DataFrame
        Each table by the name of its file: "backtest", "loo", "loo_pit", "comparison" and
        "prior_sensitivity", where they apply.

    Examples
    --------
    >>> backtest = calibrate.validate(fit)["backtest"]
    """
    from calibrate.validation import suite

    return {each.stem: each.to_frame() for each in suite.validate(as_fit(fit, allow_failed))}


def compare(fits: Mapping[str, FitLike], *, allow_failed: bool = False) -> pd.DataFrame:
    """Fits to the same data, by leave-one-out cross-validation.

    Parameters
    ----------
    fits : dict of Fit or Results
        Each by a name of your choice.
    allow_failed : bool
        Whether to use a fit that failed its diagnostics.

    Returns
    -------
    DataFrame
        As `comparison.csv`, indexed by name, the best first. It scores each model's own posterior,
        with no baseline stacked in.

    Examples
    --------
    >>> static = calibrate.fit("inspections", options={"penalty": "static"})
    >>> table = calibrate.compare({"dynamic": fit, "static": static})
    """
    from calibrate.validation.cross_validation import compare_fits

    table = compare_fits({name: as_fit(each, allow_failed) for name, each in fits.items()})
    return table.set_index("reading").rename_axis("model")


def forward(
    model: StudyLike | FitLike,
    times: Sequence[float] | None = None,
    *,
    factors: str | Sequence[str] | None = None,
    **options: Any,
) -> Forward:
    """The model as a function of its parameters, for JAX, PyMC and SALib.

    Parameters
    ----------
    model : Study, path, str, function, Fit or Results
        A model or a study. A fit gives its equations, with the posterior means as defaults. Its
        sites' scales and its latent components are no part of those.
    times : list of float, optional
        In the model's own unit. By default those of `simulate`, or of the fit's data and forecast.
    factors : str or list of str, optional
        Those of its `salib_problem`: "all", "levers" or names. By default, those of `sobol`.
    **options
        The model's options, new defaults for its parameters, or the study's keys `parameters`,
        `levers`, `derived`, `start`, `inputs` and `data`.

    Returns
    -------
    Forward
        A function from values by name to a dict of outputs over the times. It also has `defaults`,
        `times`, `pymc`, `salib_problem` and `batch`.

    Examples
    --------
    >>> f = calibrate.forward("supervision", times=[0, 1, 2], penalty="static")
    >>> path = f(k_1=1.3)["noncompliance"]
    """
    keys = {key: options.pop(key) for key in list(options) if key in _STUDY_KEYS}
    means, chosen = {}, {*options, *keys.get("options", ())}
    if is_fit(model):
        posterior = as_fit(cast(FitLike, model), options.pop("allow_failed", False)).posterior
        model, inputs = posterior.problem.study, posterior.problem.model_inputs
        means = {
            n: e.mean() for n, e in posterior.draws.items() if n in inputs and n not in options
        }
        times, chosen = (
            posterior.problem.times.tolist() if times is None else times,
            {*model.options},
        )
    if times is not None and not isinstance(model, Study):
        keys["times"] = np.ravel(times).astype(float).tolist()
    study = with_values(as_study(cast(StudyLike, model), **keys), options)
    grid = np.array(study.times if times is None else times, float)
    if grid.ndim != 1 or not (len(grid) and np.isfinite(grid).all() and (np.diff(grid) > 0).all()):
        raise InputError("times: give a list of rising numbers")
    from calibrate.api.forward import Forward

    as_fitted = any(each.of_fit and each.name in chosen for each in study.model.options)
    return Forward(study, grid, factors, means, as_fitted=as_fitted)


def simulate(
    model: StudyLike,
    set: Changes | None = None,
    design: str | os.PathLike[str] | pd.DataFrame | None = None,
    replicates: int | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Plain runs of a model, with no data.

    Parameters
    ----------
    model : Study, path, str or function
        A model or a study.
    set : dict, optional
        New values of parameters, or choices of options, by name.
    design : path or DataFrame, optional
        A column for each parameter, and a row for each run.
    replicates : int, optional
        The number of runs of the model's stochastic version to average.
    seed : int, optional
        Of those runs. By default, the study's.

    Returns
    -------
    DataFrame
        `run`, `time` and the outputs.

    Examples
    --------
    >>> runs = calibrate.simulate("supervision", set={"k_1": 1.3})
    """
    check_counts(None, replicates, seed)
    study = as_study(model)
    from calibrate.forecast import plain_runs as runs

    seed = study.settings.seed if seed is None else seed
    return runs.simulate(study, set or {}, design, replicates, seed)


def load(
    folder: str | os.PathLike[str],
    *,
    trust_code: bool = False,
    model: Callable[..., Any] | Study | None = None,
) -> Results:
    """Opens a results folder.

    Parameters
    ----------
    folder : path
        One that `run`, `review`, `Fit.save` or a command wrote.
    trust_code : bool
        Whether to run a model file that the folder holds.
    model : function or Study, optional
        The function, where one was the study's model. Where the study held other functions too, the
        `Study`.

    Returns
    -------
    Results
        With its `study`, `fit`, `tables` and `folder`.

    Examples
    --------
    >>> results = calibrate.load(fit.save("saved"))
    """
    found = store.load(Path(folder), trust_code=trust_code, function=model)
    from calibrate.api.fitted import Fit

    return replace(found, fit=found.fit and Fit.of(found.fit))


def check_counts(samples: int | None, replicates: int | None, seed: int | None) -> None:
    for name, value, low, high in [
        ("samples", samples, 8, limits.SAMPLES),
        ("replicates", replicates, 1, limits.REPLICATES),
        ("seed", seed, 0, 2**32 - 1),
    ]:
        if value is not None:
            limits.require_between(name, value, low, high)
