"""The jobs that write a results folder."""

from __future__ import annotations

import itertools
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibrate import api, checkpoints, folder, registry, store
from calibrate.errors import InputError
from calibrate.files import cache_folder, digest
from calibrate.problem import pose
from calibrate.progress import log
from calibrate.results import Results
from calibrate.study import Source, Study

REPORT = "report.html"


def run(
    study: api.StudyLike,
    data: Source | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **keys: Any,
) -> Results:
    """The main job: fit, bands, Sobol, Morris, ranking and report, written to a folder."""
    return fit_into(api.as_study(study, data, **keys), out, force, whole=True)


def fit_into(
    study: Study, out: str | os.PathLike[str] | None, force: bool, *, whole: bool
) -> Results:
    # Bad input is refused before a folder is made.
    pose(study)

    def work(results: Results) -> Results:
        timings: dict[str, float] = {}
        with _timed(timings, "fit"):
            results = replace(results, fit=api.fit(study))
        if whole:
            with _timed(timings, "bands"):
                results = with_bands(results, None)
            with _timed(timings, "ranking"):
                results = _with_indices_and_ranking(results)
        return replace(results, timings=timings)

    return write(study, out, force, work, fitted=True, report=whole)


def write(
    study: Study,
    out: str | os.PathLike[str] | None,
    force: bool,
    work: Callable[[Results], Results],
    *,
    fitted: bool,
    report: bool = True,
) -> Results:
    """Starts a folder's results afresh."""
    path = Path(out) if out is not None else _free_folder(study, fitted, force)
    _require_room(path, study, fitted, force)
    with folder.locked(path):
        # Another command may have written here while this one waited.
        _require_room(path, study, fitted, force)
        same = store.refusal(path, study, fitted=fitted) is None
        earlier = store.reusable_tables(path, study) if same else {}
        results = work(Results(study, tables=earlier, folder=path))
        _save(path, results, report or bool(earlier), refitted=True)
    return results


def analyse_into(
    study: Study, out: Path | None, force: bool, work: Callable[[Results], Results]
) -> Results:
    """Work on a model, which needs no folder."""
    if out is not None:
        return write(study, out, force, work, fitted=False)
    with resumable(study.fingerprint):
        return work(Results(study))


def branch(
    source: Path, out: Path, force: bool, work: Callable[[Results], Results], trust_code: bool
) -> Results:
    """Work on one folder's results, written with them to another."""
    earlier = store.load(source, trust_code=trust_code)
    fitted = earlier.fit is not None
    return write(
        earlier.study, out, force, lambda _: work(replace(earlier, folder=out)), fitted=fitted
    )


@contextmanager
def resumable(*job: object) -> Iterator[None]:
    """Keeps the checkpoints of a job that has no folder in the cache, until it is done."""
    path = cache_folder() / "checkpoints" / digest(repr(job))
    with checkpoints.kept_in(path):
        yield
    shutil.rmtree(path, ignore_errors=True)


def names_results(target: str) -> bool:
    """A model's or a bundled study's name wins over a folder's, unless given as ./NAME."""
    named = target in (*registry.model_names(), *registry.bundled_studies())
    return not named and store.is_results_folder(Path(target))


def update(
    path: Path, work: Callable[[Results], Results], *, report: bool = False, **opening: Any
) -> Results:
    """Adds to a folder's results. A report that is there is kept up to date."""
    store.require_results_folder(path)
    with folder.locked(path):
        results = store.load(path, **opening)
        if results.fit is not None and not results.fit.passed:
            log.warning("This fit failed its diagnostics, so nothing that follows can be trusted.")
        results = work(results)
        _save(path, results, report or (path / REPORT).exists(), refitted=False)
    return results


def report(
    folder: str | os.PathLike[str],
    *,
    trust_code: bool = False,
    model: Callable[..., Any] | None = None,
) -> Path:
    """Writes a folder's report, with its figures as SVG and its methods as a table."""
    update(
        Path(folder), lambda results: results, report=True, trust_code=trust_code, function=model
    )
    return Path(folder) / REPORT


def with_bands(results: Results, horizon: int | None) -> Results:
    from calibrate import stages

    fit = api.as_fit(results).over_horizon(horizon)
    return results.with_tables(**stages.forecast(fit), prior_bands=stages.prior_bands(fit))


def with_scenario(
    results: Results, horizon: int | None, changes: api.Changes, apply: Sequence[str]
) -> Results:
    from calibrate import stages

    tables = stages.what_if(api.as_fit(results).over_horizon(horizon), changes, apply)
    return results.with_tables(scenario=tables["bands"], scenario_summary=tables["summary"])


def with_ranking(
    results: Results,
    by: str = "index",
    budget: float | None = None,
    cost_per_case: float | None = None,
) -> Results:
    from calibrate import stages
    from calibrate.decisions import spending

    fit = api.as_fit(results)
    if budget is not None:
        results = results.with_tables(budget=spending.best_sets(fit, budget))
    ranking, indices = stages.rank(fit, by, cost_per_case, results.about("sensitivity"))
    for method, table in indices.items():
        results = results.with_indices(method, table)
    return results.with_tables(ranking=ranking, information=spending.information(fit, budget))


def _with_indices_and_ranking(results: Results) -> Results:
    if api.as_fit(results).problem.actions:
        return with_ranking(results)
    log.info(
        "The study has no interventions to rank, so the indices are of the model's parameters."
    )
    for method in ("sobol", "morris"):
        try:
            results = results.with_indices(method, api.indices(method, results.study))
        except InputError as error:
            # The fit stands, even if the model fails in the far corners of its priors.
            log.warning("There are no indices: %s", error)
            break
    return results


def _save(path: Path, results: Results, report: bool, *, refitted: bool) -> None:
    pages = {}
    if report:
        from calibrate.reporting.page import pages_of

        pages = pages_of(results)
    store.save(path, results, pages, refitted=refitted)


def _require_room(path: Path, study: Study, fitted: bool, force: bool) -> None:
    reason = store.refusal(path, study, fitted=fitted)
    if reason and path.is_file():
        raise InputError(f"{path} {reason}; give a folder with --out")
    if reason and not force:
        raise InputError(
            f"{path} {reason}; choose another with --out, or add --force to replace them"
        )


def _free_folder(study: Study, fitted: bool, force: bool) -> Path:
    """results/NAME, or the first of NAME-2, NAME-3, ... that is free or holds this very study."""
    stem = re.sub(r"[^\w.-]+", "-", study.name).strip(".-") or "study"
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    paths = (Path("results") / name for name in itertools.chain([stem], numbered))
    return next(path for path in paths if force or not store.refusal(path, study, fitted=fitted))


@contextmanager
def _timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    timings[stage] = time.perf_counter() - began
