"""Searches a problem's data for level shifts and outliers, before the fit."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from calibrate._core.arrays import Floats, Integers
from calibrate._core.links import REAL
from calibrate.inference.problem import Problem
from calibrate.inference.unknowns import spread_name
from calibrate.latent.component import BY_SITE
from calibrate.latent.events import Events
from calibrate.latent.search import (
    SCORES,
    Candidates,
    Counts,
    Measures,
    MixedModel,
    Mode,
    Record,
    search,
)
from calibrate.latent.structure import Event
from calibrate.model import families
from calibrate.model.observation import Series

# With fewer values, a jump cannot be told from the noise.
LEAST_VALUES = 5
_MOST_EVENTS = 12
_VALUES_AN_EVENT = 3
_LEVEL_SD = 3.0
# One accident can hurt a few people, which is a large multiple of a small site's count.
_FEW_CASES = 3.0
_YEARS_IN_DOUBT = 0.5


@dataclass(frozen=True, eq=False)
class Searched:
    """One site's record, or that of all together, with what was found in it."""

    periods: Integers
    found: list[tuple[Events, Event]]
    candidates: list[Candidates]
    model: MixedModel
    mode: Mode


def with_events(problem: Problem) -> Problem:
    """The problem, with the events that its own data show."""
    found: dict[str, list[Event]] = {}
    for series in problem.series:
        for component, event in _of_series(problem, series):
            found.setdefault(component.name, []).append(event)
    return replace(problem, discrepancy=problem.discrepancy.with_found(found))


def _of_series(problem: Problem, series: Series) -> list[tuple[Events, Event]]:
    """Each site's own events first, so that one site's is not laid to all."""
    if not problem.discrepancy.events(series):
        return []
    values = problem.observed[series.column]
    exposure = problem.exposure(series)[:, : values.shape[1]]
    pooled, found = problem.table.pooled, []
    for site, own in enumerate(values):
        if np.isfinite(own).sum() >= LEAST_VALUES:
            searched = search_record(problem, series, own, exposure[site], site if pooled else None)
            found += searched.found
    seen = np.isfinite(values).any(axis=0)
    if pooled and series.family in families.COUNTS and seen.sum() >= LEAST_VALUES:
        total = _together(_rarer(series, values, exposure), exposure, found)
        # A standardised exposure is no number of trials.
        found += search_record(problem, replace(series, family="Poisson"), *total, None).found
    return found


def _together(
    values: Floats, exposure: Floats, own: list[tuple[Events, Event]]
) -> tuple[Floats, Floats]:
    """The sites' total, and its exposure standardised for their rates and their own events."""
    kept, spell = np.isfinite(values), np.zeros(values.shape, dtype=int)
    for component, event in own:
        if component.lasting:
            spell[event.site, event.period :] += 1
        else:
            kept[event.site, event.period] = False
    spell += (spell.max() + 1) * np.arange(len(values))[:, None]
    counts, exposure = np.where(kept, values, 0.0), np.where(kept, exposure, 0.0)
    expected, by_period = exposure, np.ones(values.shape[1])
    # Iterative proportional fitting of a rate for each spell and a factor for each period.
    for _ in range(20):
        cases = np.bincount(spell.ravel(), counts.ravel())
        due = np.bincount(spell.ravel(), (exposure * by_period).ravel())
        expected = exposure * ((cases + 0.01) / (due + 1e-300))[spell]
        by_period = (counts.sum(axis=0) + 0.5) / (expected.sum(axis=0) + 0.5)
    return np.where(kept.any(axis=0), counts.sum(axis=0), np.nan), expected.sum(axis=0)


def search_record(
    problem: Problem, series: Series, values: Floats, exposure: Floats, site: int | None
) -> Searched:
    """Searches one row of values, [fitted period], as if the equations' output were constant."""
    periods = np.flatnonzero(np.isfinite(values))
    record = _record(series, values[periods], exposure[periods])
    kinds = problem.discrepancy.events(series)
    candidates = [_candidates(problem, each, record, periods, site) for each in kinds]
    most = min(_MOST_EVENTS, 1 + (len(periods) - LEAST_VALUES) // _VALUES_AN_EVENT)
    background = _background(problem, series, record, periods, site)
    places, model, mode = search(background, candidates, most)
    found = [
        (kinds[kind], Event(int(periods[at]), float(candidates[kind].sds[at]), site))
        for kind, at in places
    ]
    return Searched(periods, found, candidates, model, mode)


def _rarer(series: Series, values: Floats, exposure: Floats) -> Floats:
    """Out of trials, the rarer outcome is the nearer to a count."""
    if series.family in families.OUT_OF_TRIALS and np.nansum(2 * values - exposure) > 0:
        return exposure - values
    return values


def _record(series: Series, values: Floats, exposure: Floats) -> Record:
    if series.family in families.COUNTS:
        values = _rarer(series, values, exposure)
        return Counts(values, exposure * (values.sum() + 0.5) / exposure.sum())
    rates = values / exposure
    if families.support(series) == REAL:
        return Measures(rates - rates.mean(), np.zeros(len(values)))
    return Measures(np.log(rates) - np.log(rates).mean(), (series.rounding / values) ** 2 / 12)


def _background(
    problem: Problem, series: Series, record: Record, periods: Integers, site: int | None
) -> MixedModel:
    """The level, the series' other components and its noise, under the problem's priors."""
    components = problem.discrepancy.of(series)
    unit = components[0].unit
    fitted = problem.timeline.fitted
    rows, blocks = [np.full(fitted, _LEVEL_SD * unit)], [-1]
    scales: list[Floats] = []
    for each in components:
        form, by_site = each.linear_form(fitted), each.design(fitted).get(BY_SITE)
        for name, row in form.coefficients.items():
            # A site's own value may lie apart from the mean of all.
            spread = problem.priors.get(spread_name(name)) if site is not None else None
            width = math.hypot(problem.width(name), spread.quantile(0.84) if spread else 0.0)
            rows.append(width * (row if site is None or by_site is None else by_site[site]))
        blocks += [-1] * len(form.coefficients)
        if form.innovations is not None:
            rows += list(form.innovations.basis)
            blocks += [len(scales)] * len(form.innovations.basis)
            scales.append(_log_scale(problem, form.innovations.scale))
    scales.append(_log_scale(problem, series.noise or ""))
    return MixedModel(record, np.array(rows)[:, periods], tuple(blocks), np.array(scales))


def _log_scale(problem: Problem, name: str) -> Floats:
    prior, held = problem.priors.get(name), problem.fixed.get(name, 0.0)
    sizes = prior.quantile(special.ndtr(SCORES)) if prior else np.full(len(SCORES), held)
    return np.asarray(np.log(np.maximum(sizes, 1e-9)))


def _candidates(
    problem: Problem, events: Events, record: Record, periods: Integers, site: int | None
) -> Candidates:
    scope, prior = events.scope, events.prior
    sds = np.full(len(periods), prior.sd * scope.unit)
    if not events.lasting:
        if isinstance(record, Counts):
            sds = np.hypot(sds, np.log1p(_FEW_CASES / record.expected))
        return Candidates(False, np.full(len(periods), prior.chance), sds)
    # A shift can have come in any period since the value before.
    chances = 1 - (1 - prior.chance) ** np.diff(periods, prepend=periods[0])
    for change in problem.discrepancy.changes(scope.series):
        # The study has named this step itself.
        starts = change.starts if site is None else change.starts[[site]]
        apart = np.abs(scope.timeline.positions[periods] - starts[:, None]).min(axis=0)
        chances[apart <= scope.timeline.axis.step] = 0
    reach = math.floor(_YEARS_IN_DOUBT / (scope.years * scope.timeline.axis.step))
    return Candidates(True, chances, sds, reach)
