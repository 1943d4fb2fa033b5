"""Squares a table's rate with its counts and its exposure."""

import re
from collections.abc import Sequence

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.apply.exposure import period_years
from calibrate.data.apply.panel import Panel, first_of
from calibrate.data.apply.running_totals import NOT_RUNNING, terms_under, year_starts
from calibrate.data.facets import vocabulary_of
from calibrate.data.rates import USUAL_BASES, Base, find_base, parse_base, pinned_counts
from calibrate.model.names import split_brackets
from calibrate.model.table import YEARS
from calibrate.settings.data import DataSettings

NAME_BASE = Remedy("Say what the rate is per", "data", {"rate_per": USUAL_BASES[1]}, example=True)


def base_of(plan: DataSettings, place: str) -> Base:
    return parse_base(plan.rate_per, place, NAME_BASE) if plan.rate_per else Base()


def exposure_in(panel: Panel, base: Base) -> Floats | None:
    """Each period's exposure, counted in bases."""
    hours, workers = panel.get("hours"), panel.get("workers")
    if base.unit == "workers" and workers is not None:
        span = base.span or "year"
        periods = 1.0 if span == panel.axis.period else period_years(panel) / YEARS[span]
        return workers * periods / base.size
    return None if hours is None else hours / base.resolved(panel.hours_per_worker_year).hours


def counts_to_date(panel: Panel, rates: Floats, exposure: Floats) -> Floats | None:
    """Each period's cases, if the rates are those of whole numbers of cases so far."""
    for starts in year_starts(panel.axis):
        years = np.split(np.nan_to_num(exposure), np.flatnonzero(starts), axis=1)
        so_far = np.hstack([np.cumsum(year, axis=1) for year in years])
        if (totals := pinned_counts(rates, so_far)) is not None and (rates > 0).sum() > 2:
            opens = starts | (so_far == exposure)
            counts = np.where(opens, totals, np.diff(totals, prepend=np.nan))
            if not (counts < 0).any():
                return counts
    return None


def settle_rate(panel: Panel, base: Base, cumulative: Sequence[str]) -> None:
    """Whichever of the counts and the hours is missing is worked out from the rate."""
    name, cases, rates = panel.layout.name_of("rate"), panel.layout.cases, panel.get("rate")
    if rates is None or cases is None or np.isnan(rates).all():
        return
    counts, exposure, rate = panel.columns.get(cases), exposure_in(panel, base), panel.titles(name)
    if name in dict(terms_under(panel, cumulative)):
        own = None if exposure is None else counts_to_date(panel, rates, exposure)
        if own is None or exposure is None:
            raise not_each_periods_own(panel, base)
        rates[:] = own / np.where(exposure > 0, exposure, np.nan)
        panel.sheet.notice("rate_to_date", rate=rate)
    has_counts = counts is not None and np.isfinite(counts).any()
    if exposure is None:
        if has_counts:
            _without_exposure(panel, name, cases, base)
        return
    if not has_counts and (bare := (rates > 0) & (exposure == 0)).any():
        raise InputError(
            f"{panel.place(name, *first_of(bare))}: a rate of {rates[first_of(bare)]:g} has no "
            "hours; fill in the hours, or remove the rate"
        )
    if (pinned := pinned_counts(rates, exposure)) is None:
        return
    if counts is not None and has_counts:
        # A formula gives a rate of 0 beside an empty count, so only cases are recovered.
        if (gaps := np.isnan(counts) & (pinned > 0)).any():
            counts[gaps] = pinned[gaps]
            panel.sheet.notice("gaps_from_rate", periods=panel.moments(gaps), rate=rate)
    elif not ((rates > 0) & np.isnan(exposure)).any():
        panel.columns[cases], panel.origins[cases] = pinned, panel.origins[name]
        panel.sheet.notice("cases_from_rate", rate=rate)


def not_each_periods_own(panel: Panel, base: Base) -> Question:
    return Question(
        notice(
            "rate_as_if_rolling",
            panel.sheet.source,
            remedies=[NOT_RUNNING, NAME_BASE],
            rate=panel.titles(panel.layout.name_of("rate")),
            base=base.label,
            period=panel.axis.period,
        )
    )


def _without_exposure(panel: Panel, name: str, cases: str, base: Base) -> None:
    rates, counts = panel.columns[name], panel.columns[cases]
    headers = {"cases": panel.titles(cases), "rate": panel.titles(name)}
    given = np.isfinite(list(panel.of_kind("count", "rate").values())).any(axis=0)
    if ((rates > 0) & (counts > 0))[given].all():
        hours = counts / rates * base.resolved(panel.hours_per_worker_year).hours
        panel.columns[panel.layout.name_of("hours")] = hours
        panel.sheet.notice("hours_from_rate", **headers)
    else:
        shorter = cases if (rates > 0).sum() > np.isfinite(counts).sum() else name
        del panel.columns[shorter]
        panel.sheet.notice("set_aside_without_hours", headers=panel.titles(shorter))


def rate_name(panel: Panel) -> str:
    """What the file calls its rate, such as TRIR."""
    name, vocabulary = panel.layout.name_of("rate"), vocabulary_of(panel.layout)
    if name not in panel.columns:
        return ""
    [header] = panel.titles(name)
    for word in re.findall(r"[^\W\d_]+", header):
        if vocabulary(word).kind == "rate" and word.lower() != "rate":
            return str(word).upper()
    rest = split_brackets(find_base(header)[1])[0].replace("_", " ").split()
    text = " ".join(word if word.isupper() else word.lower() for word in rest)
    said = vocabulary(text)
    return text if said.kind == "rate" and said.usable and text.lower() != name else ""
