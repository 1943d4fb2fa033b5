"""The review's job, which writes a results folder or brings one up to date."""

from __future__ import annotations

import os
from datetime import date, datetime
from pathlib import Path
from typing import Any

from calibrate._core.errors import InputError
from calibrate.api import functions, jobs
from calibrate.api.functions import StudyLike, as_fit, as_study
from calibrate.monitoring.history import KEPT, Earlier, is_update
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

    A folder that holds an earlier review of the same data, shorter or uncorrected, is updated.
    """
    given = as_study(study, data, **keys)
    scope = scope_of(given, _day(as_of))
    # Bad input is refused before a folder is made.
    problem = functions.checked(scope.study)
    if (money := given.settings.review).has_budget:
        from calibrate.decisions.spending import check_budget

        check_budget(problem, money.budget, money.site_budget)

    def refusal(path: Path) -> str | None:
        return _refusal(path, given, scope.study)

    def with_review(results: Results) -> Results:
        from calibrate.forecast.findings import Bands, Summary
        from calibrate.monitoring.tables import review_findings

        assert results.folder is not None
        earlier = None if force else _earlier(results.folder, scope.study)
        forecast = as_fit(results).forecast
        found = review_findings(forecast, scope, results[Bands], results[Summary], earlier)
        return results.adding(*found)

    stages = {"bands": jobs.with_bands, "review": with_review, "ranking": _with_advice}
    return jobs.fit_into(problem, out, force, stages, refusal)


def _day(given: date | str | None) -> date | None:
    if not isinstance(given, str):
        return given.date() if isinstance(given, datetime) else given
    try:
        return date.fromisoformat(given)
    except ValueError:
        raise InputError(f'as of "{given}": write the date as 2025-09-30') from None


def _refusal(path: Path, given: Study, study: Study) -> str | None:
    """Why this review may not go into the folder without force."""
    reason = store.refusal(path, given, fitted=True)
    if reason is None or not (stored := store.glance(path)) or "year" not in stored.stems:
        return reason
    assert study.table is not None and stored.table is not None
    if stored.model == study.settings.model and is_update(stored.table, study.table):
        return None
    return "holds the reviews of another model, or of data that these do not continue"


def _earlier(path: Path, study: Study) -> Earlier | None:
    stored = store.glance(path)
    if stored is None or stored.table is None or "year" not in stored.stems:
        return None
    return Earlier(
        stored.table, stored.fingerprint == study.fingerprint, store.read_tables(path, KEPT)
    )


def _with_advice(results: Results) -> Results:
    """The ranking over twelve months, since no programme is bought for the rest of a year."""
    from calibrate.decisions.ranking import plain_order
    from calibrate.forecast.scenario import Scenario, predict

    fit = as_fit(results)
    if not (actions := fit.problem.actions):
        return jobs.with_indices_and_ranking(results)
    ahead = predict(fit, Scenario(year_ahead(fit.problem)))
    by, money = plain_order(actions), fit.study.settings.review
    return jobs.with_ranking(results, ahead, by, money.budget, site_budget=money.site_budget)
