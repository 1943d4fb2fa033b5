"""Settles the base of a table's rate, and squares the rate with the counts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.exposure import period_years
from calibrate.data.facets import phrase_key, vocabulary_of
from calibrate.data.panel import Panel, first_of
from calibrate.data.rates import Base, find_base, leeway, parse_base, pinned_counts
from calibrate.data.running_totals import year_starts
from calibrate.model.layout import Column, Layout
from calibrate.model.names import folded, split_brackets
from calibrate.model.table import YEARS
from calibrate.settings.data import DataSettings

USUAL_BASES = (
    "100,000 hours",
    "200,000 hours",
    "1,000,000 hours",
    "100 full-time workers",
    "1,000 workers",
    "100,000 workers",
)
_NAME_BASE = Remedy("Say what the rate is per", "data", {"rate_per": USUAL_BASES[2]}, example=True)


def settle_rate(panel: Panel, layout: Layout, settings: DataSettings) -> Base:
    """The base of the table's rate, and so of the results."""
    chosen = None
    if settings.rate_per:
        chosen = parse_base(settings.rate_per, panel.sheet.source, _NAME_BASE)
    column = next((each for each in layout.of_kind("rate") if each.name in panel.columns), None)
    if column is None or np.isnan(panel.columns[column.name]).all():
        return chosen or Base()
    base = _stated_base(panel, layout, column, chosen)
    if base is None:
        if column.rate_of not in panel.columns:
            remedies = [Remedy(each, "data", {"rate_per": each}) for each in USUAL_BASES]
            rate = panel.titles(column.name)
            raise Question(notice("which_base", panel.sheet.source, remedies=remedies, rate=rate))
        panel.sheet.notice("rate_without_base", rate=panel.titles(column.name))
        del panel.columns[column.name]
        return Base()
    if base.unit != "hours" and base.span is None and panel.axis.period != "year":
        base = _with_span(panel, layout, column, base, is_chosen=chosen is not None)
    if settings.cumulative != [] and column.rate_of not in panel.columns:
        _undo_running_rate(panel, layout, column, base)
    counts, exposure = panel.columns.get(column.rate_of or ""), _exposure(panel, layout, base)
    has_counts = counts is not None and np.isfinite(counts).any()
    if cases := column.rate_of:
        if has_counts and exposure is not None:
            _check(panel, column.name, cases, base, np.where(exposure > 0, exposure, np.nan))
        elif has_counts:
            _without_exposure(panel, layout, column.name, cases, base)
        elif exposure is not None:
            _recover_counts(panel, column.name, cases, base, exposure)
    return base


def rate_name(panel: Panel, layout: Layout, base: Base) -> str:
    """What the file calls its rate, unless that is the rate of other cases than those counted."""
    name = layout.name_of("rate")
    if name not in panel.columns:
        return ""
    counts, exposure = panel.columns.get(layout.cases or ""), _exposure(panel, layout, base)
    if counts is not None and exposure is not None:
        wrong = _disagrees(panel.columns[name], counts, exposure)[counts > 0]
        if 2 * np.nansum(wrong) > np.isfinite(wrong).sum():
            return ""
    header, vocabulary = panel.header(name), vocabulary_of(layout)
    for word in re.findall(r"[^\W\d_]+", header):
        if vocabulary(word).kind == "rate" and word.lower() != "rate":
            return str(word).upper()
    rest = split_brackets(find_base(header)[1])[0].replace("_", " ").strip('" ').split()
    text = " ".join(word if word.isupper() else word.lower() for word in rest)
    said = vocabulary(text)
    return text if said.kind == "rate" and said.usable and text.lower() != name else ""


def _stated_base(panel: Panel, layout: Layout, column: Column, chosen: Base | None) -> Base | None:
    records = panel.origins[column.name][0]
    sheet, named = records.sheet, panel.header(column.name)
    header = sheet.headers[records.matches[column.name].sources[0]]
    facets = vocabulary_of(layout)(header)
    base, _ = find_base(header)
    if "rate_per" in records.declared:
        base = parse_base(records.declared["rate_per"], f'{sheet.source}, "rate_per"')
    names_rate = facets.column is column and facets.clear
    if names_rate and base and base.unit is None and base.size <= 1000:
        base = replace(base, unit="workers")
    if chosen and base and not base.agrees_with(chosen):
        raise InputError(
            f"{sheet.source}: {named} is per {base.label if base.unit else f'{base.size:,.0f}'}, "
            f"but the study has it per {chosen.label}",
            Remedy("Go by the file", "data", {"rate_per": None}),
        )
    if chosen:
        return replace(chosen, span=chosen.span or base.span) if base else chosen
    if base or re.search(r"\bper\b|%", folded(header).replace("_", " ")):
        return base if base and base.unit else None
    base, origin = _implied_base(column, facets.names, sheet.captions)
    if base is None or base.unit is None:
        return None
    rate = panel.titles(column.name)
    sheet.notice("base_implied", remedies=[_NAME_BASE], rate=rate, base=base.label, origin=origin)
    return base


def _implied_base(
    column: Column, names: Sequence[str], captions: Sequence[str]
) -> tuple[Base | None, str]:
    """The base of a rate whose header gives none, and where it comes from."""
    texts = [text for text in captions if re.search(r"\bper\b|[×*x/] ?[12]", folded(text))]
    if found := {base for text in texts if (base := find_base(text)[0])}:
        return found.pop() if len(found) == 1 else None, "caption"
    customs = {phrase_key(alias): custom for alias, custom in column.bases.items()}
    if known := [customs[name] for name in names if name in customs]:
        return parse_base(known[-1], column.name) if known[-1] else None, "custom"
    return Base(), "default"


def _exposure(panel: Panel, layout: Layout, base: Base) -> Floats | None:
    """Each period's exposure, counted in bases."""
    workers = panel.columns.get(layout.name_of("workers"))
    if base.unit == "workers" and workers is not None:
        span = base.span or "year"
        periods = 1.0 if span == panel.axis.period else period_years(panel) / YEARS[span]
        return workers * periods / base.size
    hours = panel.columns.get(layout.name_of("hours"))
    return None if hours is None else hours / base.resolved(panel.hours_per_worker_year).hours


def _disagrees(rates: Floats, counts: Floats, exposure: Floats) -> Floats:
    """1 where a rate is not that of its count, 0 where it is, and NaN where one is missing."""
    excess = np.abs(rates * exposure - counts) - 2 * leeway(rates, exposure) - 0.03 * counts
    return np.heaviside(excess, 0)


def _with_span(panel: Panel, layout: Layout, column: Column, base: Base, is_chosen: bool) -> Base:
    """A month's cases per 1,000 workers may or may not have been scaled to a year."""
    rates, counts = panel.columns[column.name], panel.columns.get(column.rate_of or "")
    yearly, own = replace(base, span="year"), replace(base, span=panel.axis.period)
    # Yearly first: whole counts under that reading are whole under the other too.
    for reading in (yearly, own):
        exposure = _exposure(panel, layout, reading)
        if exposure is None:
            break
        if counts is None:
            fits = pinned_counts(rates, exposure) is not None
        else:
            fits = np.nansum(_disagrees(rates, counts, exposure)) == 0
        if fits:
            panel.sheet.notice(
                "base_fits_cases", rate=panel.titles(column.name), base=reading.label
            )
            return reading
    remedies = [
        Remedy(f"Per {each.label}", "data", {"rate_per": each.label}) for each in (own, yearly)
    ]
    facts: dict[str, Any] = {"rate": panel.titles(column.name), "period": panel.axis.period}
    if not (is_chosen or counts is not None or base.unit == "full-time workers"):
        raise Question(notice("which_rate_span", panel.sheet.source, remedies=remedies, **facts))
    panel.sheet.notice("rate_taken_as_yearly", remedies=remedies[:1], **facts)
    return yearly


def _undo_running_rate(panel: Panel, layout: Layout, column: Column, base: Base) -> None:
    """Replaces a year-to-date rate by each period's own, and refuses one that is neither."""
    rates, exposure = panel.columns[column.name], _exposure(panel, layout, base)
    declared = panel.origins[column.name][0].matches[column.name].running
    if exposure is not None and panel.axis.period not in (None, "year"):
        if not declared and pinned_counts(rates, exposure) is not None:
            return
        for starts in year_starts(panel):
            if (counts := _counts_to_date(rates, exposure, starts)) is not None:
                rates[:] = counts / np.where(exposure > 0, exposure, np.nan)
                panel.sheet.notice("rate_to_date", rate=panel.titles(column.name))
                return
        cases = rates * exposure
        fraction = (cases > leeway(rates, exposure)) & (cases < 0.8 - leeway(rates, exposure))
        declared |= (
            layout.name_of("hours") in panel.origins and 4 * fraction.sum() > (cases > 0).sum()
        )
    if declared:
        raise Question(
            notice(
                "rate_as_if_rolling",
                panel.sheet.source,
                remedies=[Remedy("Yes, use it as it is", "data", {"cumulative": []}), _NAME_BASE],
                rate=panel.titles(column.name),
                base=base.label,
                period=panel.axis.period,
            )
        )


def _counts_to_date(rates: Floats, exposure: Floats, starts: Booleans) -> Floats | None:
    years = np.split(np.nan_to_num(exposure), np.flatnonzero(starts), axis=1)
    so_far = np.hstack([np.cumsum(year, axis=1) for year in years])
    if (totals := pinned_counts(rates, so_far)) is None or (rates > 0).sum() < 3:
        return None
    opens = starts | (so_far == exposure)
    counts = np.where(opens, totals, np.diff(totals, prepend=np.nan))
    return None if (counts < 0).any() else counts


def _without_exposure(panel: Panel, layout: Layout, name: str, counted: str, base: Base) -> None:
    rates, counts = panel.columns[name], panel.columns[counted]
    rate, count = panel.titles(name), panel.titles(counted)
    hours = layout.name_of("hours")
    others = [
        panel.columns[each.name] for each in layout.of_kind("count") if each.name in panel.columns
    ]
    given = np.isfinite([rates, *others]).any(axis=0)
    if hours and ((rates > 0) & (counts > 0))[given].all():
        panel.columns[hours] = counts / rates * base.resolved(panel.hours_per_worker_year).hours
        panel.sheet.notice("hours_from_rate", cases=count, rate=rate)
    elif (rates > 0).sum() > np.isfinite(counts).sum():
        del panel.columns[counted]
        panel.sheet.notice("cases_set_aside", cases=count, rate=rate)
    else:
        del panel.columns[name]
        panel.sheet.notice("rate_set_aside", cases=count, rate=rate)


def _recover_counts(panel: Panel, name: str, counted: str, base: Base, exposure: Floats) -> None:
    rates, rate = panel.columns[name], panel.titles(name)
    if (bare := (rates > 0) & (exposure == 0)).any():
        cell = first_of(bare)
        raise InputError(
            f"{panel.place(name, *cell)}: a rate of {rates[cell]:g} has no hours; "
            "fill in the hours, or remove the rate"
        )
    counts = pinned_counts(rates, exposure)
    if counts is None or ((rates > 0) & np.isnan(exposure)).any():
        if counts is None and np.nanmedian(np.nan_to_num(leeway(rates, exposure))) < 0.2:
            panel.sheet.notice("rate_not_whole", remedies=[_NAME_BASE], rate=rate, base=base.label)
        return
    panel.columns[counted] = counts
    records, rows = panel.origins[name]
    matches = {**records.matches, counted: records.matches[name]}
    panel.origins[counted] = replace(records, matches=matches), rows
    panel.sheet.notice("cases_from_rate", rate=rate)
    cases = counts[counts > 0].astype(np.int64)
    if len(cases) > 2 and (factor := int(np.gcd.reduce(cases))) > 2:
        likely = replace(base, size=base.size * factor).label
        other = Remedy(f"It is per {likely}", "data", {"rate_per": likely})
        panel.sheet.notice(
            "cases_share_factor", remedies=[other], rate=rate, factor=factor, base=likely
        )


def _check(panel: Panel, name: str, counted: str, base: Base, exposure: Floats) -> None:
    rates, counts = panel.columns[name], panel.columns[counted]
    rate, count = panel.titles(name), panel.titles(counted)
    verdicts = _disagrees(rates, counts, exposure)
    if (wrong := verdicts == 1).any():
        cell = first_of(wrong)
        panel.sheet.notice(
            "rate_disagrees",
            panel.place(name, *cell),
            remedies=[_NAME_BASE],
            given=rates[cell],
            cases=count,
            implied=counts[cell] / exposure[cell],
            base=base.label,
            wrong=wrong.sum(),
            rows=np.isfinite(verdicts).sum(),
        )
        return
    # A formula gives a rate of 0 beside an empty count, so only cases are recovered.
    gaps = np.isnan(counts) & (rates > 0)
    pinned = pinned_counts(rates, exposure)
    if pinned is not None and (gaps := gaps & np.isfinite(pinned)).any():
        counts[gaps] = pinned[gaps]
        panel.sheet.notice("gaps_from_rate", cases=count, periods=panel.moments(gaps), rate=rate)
