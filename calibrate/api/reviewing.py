"""The review's job, which writes a results folder or brings one up to date."""

from __future__ import annotations

import itertools
import os
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any

from calibrate._core.errors import InputError
from calibrate._core.notices import Question
from calibrate.api import folders, functions, jobs
from calibrate.api.functions import StudyLike, as_fit, as_study
from calibrate.model.table import Table
from calibrate.monitoring import record
from calibrate.monitoring.history import KEPT, before
from calibrate.monitoring.scope import scope_of, year_ahead
from calibrate.store import format as store
from calibrate.store.results import Results
from calibrate.study.parts import Source
from calibrate.study.study import Study


def review(
    study: StudyLike,
    data: Source | None = None,
    *,
    as_of: date | str | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **keys: Any,
) -> Results:
    """The main job for the year under way, with `review.html` and `review.xlsx`.

    A folder that holds earlier reviews is updated, from the whole record or from its new periods
    alone. Data that may be older than the folder's, or another firm's, raise a `Question`.

    Parameters
    ----------
    study : Study, path, str or function
        A `Study`, a study file, a bundled study, a model's name or a function.
    data : path or DataFrame, optional
        In place of the study's own.
    as_of : date or str, optional
        Only the periods that had ended by this day are used.
    out : path, optional
        The results folder. By default, one under `results`.
    force : bool
        Whether to replace what the folder holds, earlier reviews included.
    **keys
        Keys of the study file, which override the study's own.

    Returns
    -------
    Results
        Its `tables` include "signals", "year", "sites" and "changes".

    Examples
    --------
    >>> results = calibrate.review("contagion", "injuries.xlsx", as_of="2025-09-30")
    """
    given, day = as_study(study, data, **keys), _day(as_of)
    if out is None and not force:
        out = _own_folder(given, day)
    folder = None if out is None or force else Path(out)
    read_at = store.data_hash(folder) if folder else None
    last = _last_review(given, folder)
    whole = record.continued(given, *last, day) if last else given
    scope = scope_of(whole, day)
    # Bad input is refused before a folder is made.
    problem = functions.checked(scope.study)
    earlier = None
    if folder and last and record.is_comparable(problem.study, *last):
        until = problem.timeline.axis.end(problem.timeline.fitted - 1)
        earlier = before(until, last[1], store.read_tables(folder, KEPT))
    if earlier:
        scope = scope_of(whole, day, earlier)
        problem = functions.checked(scope.study)
    if (money := given.settings.review).has_budget:
        from calibrate.decisions.spending import check_budget

        check_budget(problem, money.budget, money.site_budget)

    def refusal(path: Path) -> str | None:
        if force or not store.holds_reviews(path):
            return store.refusal(path, given, fitted=True)
        is_same = store.data_hash(path) == read_at
        return None if is_same else "was updated meanwhile, so run this again"

    def with_review(results: Results) -> Results:
        from calibrate.forecast.findings import Bands, Summary
        from calibrate.monitoring.tables import review_findings

        forecast = as_fit(results).forecast
        found = review_findings(forecast, scope, results[Bands], results[Summary], earlier)
        return results.adding(*found)

    bands = partial(jobs.with_bands, prior=False)
    stages: dict[str, folders.Work] = {
        "bands": bands,
        "review": with_review,
        "ranking": _with_advice,
    }
    return jobs.fit_into(problem, out, force, stages, refusal)


def _day(given: date | str | None) -> date | None:
    if not isinstance(given, str):
        return given.date() if isinstance(given, datetime) else given
    try:
        return date.fromisoformat(given)
    except ValueError:
        raise InputError(f'as of "{given}": write the date as 2025-09-30') from None


def continued(study: Study, folder: Path, as_of: date | None = None) -> Study:
    """The study with the record of the folder's reviews joined to its own data.

    Raises a Question where those data may not continue that record.
    """
    last = _last_review(study, folder)
    return record.continued(study, *last, as_of) if last else study


def _last_review(study: Study, folder: Path | None) -> tuple[str, Table] | None:
    """Its model and its record, where there is one for the study's data to continue."""
    if study.table is None or folder is None or not store.holds_reviews(folder):
        return None
    model, table = store.glance(folder)
    assert table is not None
    return model, table


def _own_folder(study: Study, as_of: date | None) -> Path | None:
    """The usual folder whose reviews the study continues. None where none has reviews."""
    doubts = []
    existing = itertools.takewhile(Path.exists, folders.usual_folders(study))
    for path in filter(store.holds_reviews, existing):
        try:
            continued(study, path, as_of)
            return path
        except Question as question:
            doubts.append(question)
    if doubts:
        raise doubts[0]
    return None


def _with_advice(results: Results) -> Results:
    """Next quarter's sites and the ranking over twelve months, as neither ends with the year."""
    from calibrate.decisions.ranking import plain_order
    from calibrate.forecast.scenario import Scenario, predict
    from calibrate.monitoring.findings import Signals
    from calibrate.monitoring.next_quarter import next_quarter

    fit = as_fit(results)
    ahead = predict(fit, Scenario(year_ahead(fit.problem)))
    results = results.adding(*next_quarter(ahead, results[Signals]))
    if not (actions := fit.problem.actions):
        return jobs.with_indices_and_ranking(results)
    by, money = plain_order(actions), fit.study.settings.review
    return jobs.with_ranking(results, ahead, by, money.budget, site_budget=money.site_budget)
