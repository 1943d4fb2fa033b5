"""One job for each command that works on a results folder. Each returns what the folder holds."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from calibrate._core.errors import InputError
from calibrate._core.notices import tell
from calibrate._core.progress import stage
from calibrate.api import analyses, folders, functions, notice
from calibrate.api.functions import Changes, FitLike, StudyLike, as_fit, as_study, is_fit
from calibrate.inference.problem import Problem
from calibrate.store import format as store
from calibrate.store.results import Results
from calibrate.study import registry
from calibrate.study.parts import Source
from calibrate.study.study import Study, with_values

if TYPE_CHECKING:
    from calibrate.decisions.optimum import Policy
    from calibrate.forecast.fit import Fit
    from calibrate.forecast.forecast import Forecast
    from calibrate.forecast.project import MonthlyHours
    from calibrate.sensitivity.findings import Indices


def run(
    study: StudyLike | FitLike,
    data: Source | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **keys: Any,
) -> Results:
    """The main job: fit, bands, Sobol, Morris, ranking and report, written to a folder.

    Parameters
    ----------
    study : Study, path, str, function, Fit or Results
        What `fit` takes, or a fit, which is not sampled again.
    data : path or DataFrame, optional
        In place of the study's own.
    out : path, optional
        The results folder. By default, one under `results`.
    force : bool
        Whether to replace the results of another study there.
    **keys
        Keys of the study file, which override the study's own.

    Returns
    -------
    Results
        With its `study`, `fit`, `tables` and `folder`. A fit that fails its diagnostics gives no
        tables, and replaces no earlier ones.

    Examples
    --------
    >>> results = calibrate.run("inspections", out="game")
    """
    stages: dict[str, folders.Work] = {"bands": with_bands, "ranking": with_indices_and_ranking}
    if not is_fit(study):
        given = as_study(cast(StudyLike, study), data, **keys)
        return fit_into(functions.checked(given), out, force, stages)
    if data is not None or keys:
        raise InputError("a fit has its data and settings already; give only out and force")
    return fit_into(as_fit(cast(FitLike, study), allow_failed=True), out, force, stages)


def fit(study: Study, out: Path | None = None, force: bool = False) -> Results:
    """The fit alone, written to a folder."""
    return fit_into(functions.checked(study), out, force, {})


def predict(
    folder: Path,
    horizon: int | None = None,
    changes: Changes | None = None,
    apply: Sequence[str] = (),
    trust_code: bool = False,
) -> Results:
    """The bands again, or with `changes` or interventions to `apply`, a scenario beside them."""

    def work(results: Results) -> Results:
        from calibrate.forecast import outlook

        forecast = functions.forecast_of(as_fit(results), horizon, changes or {}, apply)
        if not forecast.actions:
            return results.adding(*outlook.outlook(forecast))
        bands, summary = outlook.what_if(forecast)
        tell(*summary.notices)
        return results.adding(bands, summary)

    return folders.update(folder, work, trust_code=trust_code)


def project(
    folder: Path,
    hours: MonthlyHours | None,
    trade: str | None,
    changes: Changes,
    apply: Sequence[str],
    trust_code: bool,
) -> Results:
    """A new project's cases and target, beside the firm's tables."""

    def work(results: Results) -> Results:
        return results.adding(functions.project_of(as_fit(results), hours, trade, changes, apply))

    return folders.update(folder, work, trust_code=trust_code)


def pilot(folder: Path, effect: float | None, programme: str | None, trust_code: bool) -> Results:
    """The power of each pilot that the firm could run."""

    def work(results: Results) -> Results:
        from calibrate.monitoring.pilot import pilot

        return results.adding(pilot(as_fit(results), effect, programme))

    return folders.update(folder, work, trust_code=trust_code)


def sensitivity(
    target: str,
    method: str = "sobol",
    *,
    samples: int | None = None,
    factors: str | None = None,
    outputs: str | None = None,
    replicates: int | None = None,
    seed: int | None = None,
    levels: int | None = None,
    changes: Changes | None = None,
    out: Path | None = None,
    force: bool = False,
    trust_code: bool = False,
) -> Results:
    """Indices of a results folder's fit, or of a model. A model's need no folder."""

    def work(results: Results) -> Results:
        found = analyses.indices(
            method, results, samples, factors, replicates, seed, levels, outputs=outputs
        )
        return _with_indices(results, found)

    # A model's or a bundled study's name wins over a folder's, unless given as ./NAME.
    named = target in (*registry.model_names(), *registry.bundled_studies())
    if named or not store.is_results_folder(Path(target)):
        study = with_values(Study.load(target), changes or {})
        if out is not None:
            return folders.write(study, out, force, work, fitted=False)
        with folders.resumable(study.fingerprint):
            return work(Results(study))
    if changes:
        raise InputError("--set is for a model; on a fit, use `calibrate predict --set`")
    if out is None or out.resolve() == Path(target).resolve():
        return folders.update(Path(target), work, trust_code=trust_code)
    return folders.branch(Path(target), out, force, work, trust_code)


def rank(
    folder: Path,
    by: str = "index",
    budget: float | None = None,
    cost_per_case: float | None = None,
    trust_code: bool = False,
    objective: str | None = None,
    site_budget: float | None = None,
) -> Results:
    """The ranking and the value of information, and with a budget the best plan for it."""

    def work(results: Results) -> Results:
        from calibrate.decisions.trust import Trust

        forecast = as_fit(results).forecast.aiming_at(objective)
        if budget is not None or site_budget is not None:
            Trust.of(forecast).require_choice()
        return with_ranking(results, forecast, by, budget, cost_per_case, site_budget)

    return folders.update(folder, work, trust_code=trust_code)


def optimize(folder: Path, policy: Policy, objective: str | None, trust_code: bool) -> Results:
    """The best settings of continuous levers."""

    def work(results: Results) -> Results:
        from calibrate.decisions.optimum import optimum

        return results.adding(optimum(as_fit(results).forecast.aiming_at(objective), policy))

    return folders.update(folder, work, trust_code=trust_code)


def validate(folder: Path, trust_code: bool = False) -> Results:
    """The backtest, cross-validation, model variants and prior sensitivity."""

    def work(results: Results) -> Results:
        from calibrate.validation import suite

        return results.adding(*suite.validate(as_fit(results)))

    return folders.update(folder, work, trust_code=trust_code)


def write_report(
    folder: Path, trust_code: bool = False, model: Callable[..., Any] | Study | None = None
) -> Results:
    """The report, from what the folder holds."""
    return folders.update(
        folder, lambda each: each, report=True, trust_code=trust_code, function=model
    )


def report(
    folder: str | os.PathLike[str] | FitLike,
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    trust_code: bool = False,
    model: Callable[..., Any] | Study | None = None,
) -> Path:
    """Writes a report, with its figures as SVG and its methods as a table.

    Parameters
    ----------
    folder : path, Fit or Results
        A results folder, whose report is of what it holds. For a fit, the rest of `run` is done
        first.
    out : path, optional
        The results folder of a fit. By default, one under `results`.
    force : bool
        Whether to replace the results of another study there.
    trust_code : bool
        Whether to run a model file that the folder holds.
    model : function or Study, optional
        The function, where one was the study's model. Where the study held other functions too, the
        `Study`.

    Returns
    -------
    Path
        That of `report.html`.

    Examples
    --------
    >>> page = calibrate.report(fit, out="game")
    """
    if isinstance(folder, Results) and folder.folder and out is None:
        model = folder.study if folder.study.from_function else None
        folder = folder.folder
    if isinstance(folder, str | os.PathLike):
        if out is not None:
            raise InputError("a folder's report is written in that folder; leave out `out`")
        written = write_report(Path(folder), trust_code, model)
    else:
        written = run(as_fit(folder, allow_failed=True), out=out, force=force)
    assert written.folder is not None
    return written.folder / folders.REPORT


def simulate(
    model: str, changes: Changes, design: Path | None, replicates: int | None, seed: int | None
) -> pd.DataFrame:
    """Plain runs of a model, which go on from where an interrupt stopped them."""
    with folders.resumable(model, changes, design, replicates, seed):
        return functions.simulate(model, changes, design, replicates, seed)


def with_bands(results: Results, *, prior: bool = True) -> Results:
    """The results with their posterior predictive tables, and the prior's."""
    from calibrate.forecast.outlook import outlook

    stage("forecast")
    return results.adding(*outlook(as_fit(results).forecast, prior=prior))


def with_ranking(
    results: Results,
    forecast: Forecast,
    by: str = "index",
    budget: float | None = None,
    cost_per_case: float | None = None,
    site_budget: float | None = None,
) -> Results:
    """The results with the ranking over a forecast, its indices and the value of information.

    Where no intervention may be advised, they have no budget and no value of information.
    """
    from calibrate.decisions import ranking, spending
    from calibrate.decisions.information import information
    from calibrate.decisions.trust import Trust
    from calibrate.sensitivity.findings import Indices

    stage("ranking")
    advises = not Trust.of(forecast).bars_all
    if advises and (budget is not None or site_budget is not None):
        results = results.adding(spending.best_sets(forecast, budget, cost_per_case, site_budget))
    ranked, indices = ranking.rank(forecast, by, cost_per_case, results.get(Indices))
    results = _with_indices(results, indices).adding(ranked)
    if forecast.problem.goal.aim:
        results = results.adding(ranking.duties(forecast.problem))
    if advises:
        results = results.adding(information(forecast, budget, site_budget))
    # With many sites it holds hundreds of megabytes of runs.
    spending.purchase.cache_clear()
    return results


def with_indices_and_ranking(results: Results) -> Results:
    """The results with their ranking or, with nothing to rank, the parameters' indices."""
    forecast = as_fit(results).forecast
    if forecast.problem.actions:
        return with_ranking(results, forecast)
    tell(notice("nothing_to_rank"))
    for method in ("sobol", "morris"):
        try:
            results = _with_indices(results, analyses.indices(method, results))
        except InputError as error:
            # The fit stands, even if the model fails in the far corners of its posterior.
            tell(notice("no_indices", fault=error.fault))
            break
    return results


def _with_indices(results: Results, indices: Indices) -> Results:
    """A method has one design in a folder, and the loss of another is told."""
    earlier = results.get(type(indices))
    for method, new in indices.designs.items():
        old = earlier.designs.get(method) if earlier else None
        if old and not old.is_like(new):
            tell(notice("indices_replaced", method=method, under=old.under, factors=[*old.factors]))
    return results.adding(earlier.updated(indices) if earlier else indices)


def fit_into(
    problem: Problem | Fit,
    out: str | os.PathLike[str] | None,
    force: bool,
    stages: Mapping[str, folders.Work],
    refusal: folders.Refusal | None = None,
) -> Results:
    """Fits a problem into a folder, or puts a fit there. If that passes, the stages follow."""

    def fitted(results: Results) -> Results:
        return replace(
            results, fit=functions.fit_problem(problem) if isinstance(problem, Problem) else problem
        )

    def work(results: Results) -> Results:
        timings = {}
        for name, part in {"fit": fitted, **stages}.items():
            began = time.perf_counter()
            results = part(results)
            timings[name] = time.perf_counter() - began
            if results.fit is not None and not results.fit.passed:
                break
        return replace(results, timings=timings)

    return folders.write(
        problem.study, out, force, work, fitted=True, report=bool(stages), refusal=refusal
    )
