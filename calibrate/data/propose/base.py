"""Settles what a file's rate is counted per, and holds it against the counts and the hours."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.apply.panel import Panel, first_of
from calibrate.data.apply.rate_column import (
    NAME_BASE,
    base_of,
    counts_to_date,
    exposure_in,
    not_each_periods_own,
)
from calibrate.data.apply.table import added_up, declared
from calibrate.data.facets import phrase_key, vocabulary_of
from calibrate.data.propose.draft import Draft
from calibrate.data.rates import USUAL_BASES, Base, find_base, leeway, parse_base, pinned_counts
from calibrate.model.layout import Column
from calibrate.model.names import folded


def choose_base(draft: Draft) -> None:
    """The base of the file's rate is that of the results too."""
    plan, name = draft.plan, draft.layout.name_of("rate")
    chosen = base_of(plan, draft.sheet().source) if plan.rate_per else None
    panel = added_up(draft.file, plan) if plan.columns.get(name) else None
    if panel is None or (rates := panel.get("rate")) is None or np.isnan(rates).all():
        return
    stated, origin = _stated(panel, draft.layout.of_kind("rate")[0])
    counts = panel.columns.get(draft.layout.cases or "")
    is_check = counts is not None and np.isfinite(counts).any() and panel.get("hours") is not None
    if chosen and stated and origin == "header" and not stated.agrees_with(chosen) and not is_check:
        raise InputError(
            f"{panel.sheet.source}: {panel.header(name)} is per {stated.size:,.0f}"
            f" {stated.unit or ''}, but the study has it per {chosen.label}",
            Remedy("Go by the file", "data", {"rate_per": None}),
        )
    if chosen:
        stated, origin = replace(chosen, span=chosen.span or (stated or chosen).span), "plan"
    readings = _readings(panel, stated) if stated and stated.unit else []
    others = [each for text in USUAL_BASES[:3] for each in _readings(panel, parse_base(text, name))]
    if is_check and counts is not None:
        tried = readings if origin in ("plan", "header") else readings + others
        _check(draft, panel, rates, counts, tried, readings[0] if readings else Base())
    else:
        _recover(draft, panel, rates, readings, others, origin)
    if draft.plan.rate_per and not chosen:
        why = origin if base_of(draft.plan, name) in readings else "cases"
        facts = {"rate": panel.titles(name), "base": draft.plan.rate_per, "origin": why}
        draft.reasons.append(
            notice("base_found", panel.sheet.source, remedies=[NAME_BASE], **facts)
        )


def _stated(panel: Panel, column: Column) -> tuple[Base | None, str]:
    """The base that the file gives or its rate's name implies, and where that comes from."""
    sheet, [header] = panel.origins[column.name][0].sheet, panel.titles(column.name)
    facets, (base, _) = vocabulary_of(panel.layout)(header), find_base(header)
    if text := declared(sheet, "rate_per"):
        return parse_base(text, f'{sheet.source}, "rate_per"'), "header"
    if (
        base
        and base.unit is None
        and base.size <= 1000
        and facets.column is column
        and facets.clear
    ):
        base = replace(base, unit="workers")
    if base or re.search(r"\bper\b|%", folded(header).replace("_", " ")):
        return base, "header"
    texts = [text for text in sheet.captions if re.search(r"\bper\b|[×*x/] ?[12]", folded(text))]
    if found := {base for text in texts if (base := find_base(text)[0])}:
        return found.pop() if len(found) == 1 else None, "caption"
    customs = {phrase_key(alias): custom for alias, custom in column.bases.items()}
    if known := [customs[name] for name in facets.names if name in customs]:
        return parse_base(known[-1], column.name) if known[-1] else None, "custom"
    return Base(), "default"


def _readings(panel: Panel, base: Base) -> list[Base]:
    """A month's cases per 1,000 workers may or may not have been scaled to a year."""
    if base.unit == "hours" or base.span or panel.axis.period == "year":
        return [base]
    # Yearly first: whole counts under that reading are whole under the other too.
    return [replace(base, span="year"), replace(base, span=panel.axis.period)]


def _check(
    draft: Draft, panel: Panel, rates: Floats, counts: Floats, tried: Sequence[Base], usual: Base
) -> None:
    """The counts are used. The rate only shows its base, and a slip in a row."""
    name = draft.layout.name_of("rate")
    for base in tried:
        exposure = exposure_in(panel, base)
        assert exposure is not None
        cases = rates * np.where(exposure > 0, exposure, np.nan)
        wrong = np.abs(cases - counts) > 2 * leeway(rates, exposure) + 0.03 * counts
        if 4 * wrong.sum() <= (np.isfinite(cases) & (counts > 0)).sum():
            draft.decide("data", {"rate_per": base.label})
            if wrong.any():
                cell = first_of(wrong)
                use = Remedy("Go by the cases and the hours", "data.columns", {name: []})
                facts = {"given": rates[cell], "implied": counts[cell] / exposure[cell]}
                place = panel.place(name, *cell)
                raise Question(notice("rate_disagrees", place, remedies=[use], **facts))
            return
    reason = notice("rate_set_aside", panel.sheet.source, rate=panel.titles(name), base=usual.label)
    draft.decide("data", {"rate_per": usual.label, "columns": {name: None}}, reason)


def _recover(
    draft: Draft,
    panel: Panel,
    rates: Floats,
    readings: Sequence[Base],
    others: Sequence[Base],
    origin: str,
) -> None:
    """The rate stands for the cases, so under its true base it gives whole numbers of them."""
    name, given = draft.layout.name_of("rate"), draft.given
    [header], place = panel.titles(name), panel.sheet.source
    fitting = [base for base in (*readings, *others) if _gives_cases(panel, rates, base)]
    base = next((each for each in readings if each in fitting), readings[0] if readings else None)
    has_span = len(readings) < 2 or base in fitting or origin == "plan"
    if base is None or not (has_span or base.unit == "full-time workers"):
        labels = [each.label for each in readings[::-1] or fitting]
        offered = dict.fromkeys(labels if readings else [*labels, *USUAL_BASES])
        remedies = [Remedy(each, "data", {"rate_per": each}) for each in offered]
        raise Question(notice("which_base", place, remedies=remedies, rate=[header]))
    draft.decide("data", {"rate_per": base.label})
    exposure = exposure_in(panel, base)
    # Hours that are worked out from the workers are too rough to give whole cases.
    is_exact = base.unit == "workers" or draft.layout.name_of("hours") in panel.origins
    if exposure is None or not is_exact or base in fitting or header in draft.plan.running:
        return
    if given.cumulative is not None and (given.rate_per or not fitting):
        return
    if not fitting and counts_to_date(panel, rates, exposure) is not None:
        draft.decide("data", {"cumulative": [*draft.plan.running, header]})
        return
    cases, room = rates * exposure, leeway(rates, exposure)
    if not fitting and 4 * ((cases > room) & (cases < 0.8 - room)).sum() > (cases > 0).sum():
        raise not_each_periods_own(panel, base)
    is_whole = pinned_counts(rates, exposure) is not None
    if (fitting and not (is_whole and origin == "plan")) or (
        not is_whole and np.nanmedian(np.nan_to_num(room)) < 0.2
    ):
        remedies = [Remedy(each.label, "data", {"rate_per": each.label}) for each in fitting]
        facts: dict[str, Any] = {"rate": [header], "base": base.label, "is_whole": is_whole}
        question = notice("base_does_not_fit", place, remedies=remedies, **facts)
        draft.ask(question, f"{header} per {base.label}", f"{base.label}: use it as it is")


def _gives_cases(panel: Panel, rates: Floats, base: Base) -> bool:
    """Under too small a base they are whole too, but then share a factor."""
    exposure = exposure_in(panel, base)
    if exposure is None or (counts := pinned_counts(rates, exposure)) is None:
        return False
    cases = counts[counts > 0].astype(np.int64)
    return len(cases) < 3 or np.gcd.reduce(cases) < (2 if len(cases) > 7 else 3)
