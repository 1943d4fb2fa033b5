"""Says what each column of a file is, and holds a later file against the headers of its plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from calibrate._core.errors import InputError, Remedy, unknown
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.apply.rows import TIME_KEYS, Keys
from calibrate.data.facets import vocabulary_of
from calibrate.data.headers import holds_dates, list_unused, named_headers, require_rows, time_role
from calibrate.data.numbers import holds_amounts, is_dash
from calibrate.data.propose.accounting import account_for, may_count_cases
from calibrate.data.propose.draft import Draft, one_or_list
from calibrate.data.propose.figures import Figures, Sum, figures_of
from calibrate.data.propose.keys import key_columns
from calibrate.data.propose.matching import match_breakdown, match_columns, match_tallies
from calibrate.data.sheet import Sheet
from calibrate.data.vocabulary import says
from calibrate.model.layout import TALLIES, Column
from calibrate.model.names import label_key
from calibrate.settings.data import DataSettings, DatedSource, Where, as_list

# The keys of `columns` that only a log has.
LOG_KEYS = ("type", "count", "cause", "description", "date_reported")
_MOST_OFFERED = 8


def require_known_names(draft: Draft) -> None:
    names = [*draft.layout.kinds, "site", "trade", *LOG_KEYS, *TIME_KEYS, *draft.layout.indicators]
    for section in draft.plan.sections:
        for name in draft.plan.of(section).columns.keys() - set(names):
            raise unknown("column", name, names, f"[{section}.columns]")


def free_columns(sheet: Sheet, plan: DatedSource) -> list[int]:
    """The columns that hold something, and that the plan neither names nor sets aside."""
    named = [*plan.ignore, *(header for each in plan.columns.values() for header in as_list(each))]
    taken = {at for header in named for at in sheet.find(header)}
    return [at for at in sheet.filled_columns if at not in taken]


def name_columns(draft: Draft, section: str, found: Mapping[str, Sum]) -> None:
    """Puts them in the plan, where it names no others."""
    sheet, held = draft.sheet(section), draft.plan.of(section).columns
    new = {name: one_or_list(sheet.titles(each)) for name, each in found.items() if each}
    draft.decide(f"{section}.columns", {name: new[name] for name in new if name not in held})


def choose_keys(draft: Draft, section: str, free: Sequence[int]) -> None:
    keys = key_columns(draft.sheet(section), draft.layout, draft.plan.of(section), free)
    # A column of the time may turn out to have another key than it was given.
    draft.decide(f"{section}.columns", dict.fromkeys(set(TIME_KEYS) - keys.keys()))
    name_columns(draft, section, {name: [at] for name, at in keys.items()})


def choose_figures(draft: Draft, section: str) -> None:
    """Of a table with one row a period."""
    sheet, plan, layout = draft.sheet(section), draft.plan.of(section), draft.layout
    if named := [key for key in LOG_KEYS if plan.columns.get(key)]:
        forget = Remedy("Forget that choice", f"{section}.columns", dict.fromkeys(named))
        raise InputError(f"{sheet.source}: only a log of events has a {named[0]} column", forget)
    exposure = layout.of_kind("hours", "workers")
    columns = list(layout.columns if section == "data" else exposure)
    if section == "data" and (hours := draft.plan.hours):
        apart = {layout.name_of("hours"), *hours.columns} - plan.columns.keys()
        columns = [each for each in columns if each.name not in apart]
    free = free_columns(sheet, plan)
    figures = figures_of(sheet, layout, [at for at in free if at < (sheet.width or at + 1)])
    sums = match_columns(figures, columns, plan)
    wanted = [each for each in columns if each in layout.observed] or columns
    has_series = any(each.name in sums for each in wanted)
    if not (has_series or any(holds_amounts(sheet, at) for at in free)):
        raise _which_series(figures, wanted)
    choose_keys(draft, section, [at for at in free if all(at not in s for s in sums.values())])
    left = set(free_columns(sheet, draft.plan.of(section)))
    times = [at for at in free if at not in left or time_role(sheet.headers[at], layout)]
    # A plan that names a series settles it, except for the columns that are new since.
    open_ones = [each for each in columns if draft.plan.seen or each.name not in plan.columns]
    if section == "data" and draft.plan.hours:
        open_ones = [each for each in open_ones if each not in exposure]
    printed = [at for at in free if sheet.headers[at] in TALLIES]
    account_for(figures.without(times + printed), open_ones, sums)
    if not has_series:
        raise _which_series(figures.without(times), wanted)
    if cases := sums.get(layout.cases or ""):
        sums |= match_breakdown(figures, cases)
        _choose_zeros(draft, figures, cases)
    if section == "data" and layout.cases:
        sums |= match_tallies(figures.without(at for each in sums.values() for at in each))
    if layout.cases:
        sums["trade"] = _trade_column(sheet, draft.plan.of(section), free)
    name_columns(draft, section, sums)
    for at in [at for each in sums.values() for at in each if len(each) > 1]:
        # A sheet that has no column for a part of a sum gives its figures under the others.
        if sheet.blocks is not None and {*sheet.blocks} - {*sheet.blocks[sheet.filled[:, at]]}:
            draft.decide(section, {"zeros": [sheet.title(at)]})


def _trade_column(sheet: Sheet, plan: DatedSource, free: Sequence[int]) -> list[int]:
    """One that varies within a site is of its crews or of those hurt, and not of the site."""
    site = Keys.of(sheet, plan).site
    sites = np.full(len(sheet), "the site") if site is None else sheet.cells[:, site]
    for at in (each for each in free if says("trade", sheet.headers[each])):
        pairs = zip(map(label_key, sites), map(label_key, sheet.cells[:, at]), strict=True)
        known = {pair for pair in pairs if all(pair)}
        if len(known) == len(dict(known)) and 2 * sheet.filled[:, at].sum() > len(sheet):
            return [at]
    return []


def _which_series(figures: Figures, columns: Sequence[Column]) -> Question:
    sheet, main = figures.sheet, next((c for c in columns if c.kind == "count"), columns[0])
    offered = figures.where(lambda each: each.kind not in ("hours", "workers", "money"))
    offered = [at for at in offered if not holds_dates(sheet, at)]
    if main.kind == "count":
        offered = [at for at in offered if may_count_cases(figures, at)]
    remedies = [sheet.taking(main.name, [at]) for at in offered[: 4 * _MOST_OFFERED]]
    if main.kind == "count" and not figures.where(lambda each: each.kind == "hours"):
        remedies.append(Remedy("None: count each row as one", "data", {"events": {main.name: {}}}))
    empty = [header for at, header in enumerate(sheet.headers) if not sheet.filled[:, at].any()]
    return Question(
        notice(
            "which_series",
            sheet.source,
            remedies=remedies,
            headers=list(filter(None, sheet.headers)),
            columns=[column.name for column in columns],
            empty=list(filter(None, empty)),
            meaning=main.meaning,
        )
    )


def _choose_zeros(draft: Draft, figures: Figures, cases: Sum) -> None:
    """A blank means none in a class that is rare, or whose zeros are never written."""
    sheet, recorded = figures.sheet, np.isfinite(figures.sum(cases))
    has_zeros = {at: ((figures.numbers(at) == 0) | sheet.test(at, is_dash)).any() for at in cases}
    for at, facets in zip(cases, figures.said(cases), strict=True):
        blank = np.isnan(figures.numbers(at)) & ~sheet.test(at, is_dash) & recorded
        if len(cases) < 2 or not facets.classes or not blank.any():
            continue
        is_sparse = not has_zeros[at] and 2 * blank.sum() >= recorded.sum()
        if facets.classes[0].rare or is_sparse or not any(has_zeros.values()):
            reason = notice("class_blanks_as_zero", sheet.source, header=sheet.title(at))
            draft.decide("data", {"zeros": [sheet.title(at)]}, reason)


def list_columns(draft: Draft, section: str) -> None:
    """Tells what each column is taken for and why, and sets the others aside."""
    plan, layout = draft.plan.of(section), draft.layout
    sheet, given = replace(draft.sheet(section), notices=draft.reasons), draft.given.of(section)
    meanings = {column.name: column.meaning for column in layout.columns}
    used = [at for header in named_headers(plan) for at in sheet.find(header)]
    used += [at for at, h in enumerate(sheet.headers) if h == "rate_per" or "_definition" in h]
    for name, headers in plan.columns.items():
        facts = {"headers": as_list(headers), "named": name in given.columns}
        if headers and name in meanings:
            sheet.notice("column_used", column=name, meaning=meanings[name], **facts)
        elif headers:
            sheet.notice("column_role", role=name, **facts)
    list_unused(sheet, [*used, *(at for name in layout.indicators for at in sheet.find(name))])
    draft.decide(section, {"ignore": sheet.titles(set(sheet.filled_columns) - set(used))})


def ask_of_lost_headers(draft: Draft, section: str) -> None:
    """The headers are offered from the most alike."""
    sheet, plan = draft.sheet(section), draft.plan.of(section)
    if not len(sheet):
        require_rows(sheet, ())
    tables = [draft.sheet(each) for each in draft.plan.sections]
    totals = [*(plan.cumulative or ()), *(draft.plan.rolling if section == "data" else ())]
    lost = [header for header in named_headers(plan) if not sheet.find(header)]
    lost += [header for header in totals if not any(each.find(header) for each in tables)]
    if draft.plan.seen is None:
        for header in plan.ignore:
            # An unused column may go, but a name that was typed by hand may be a slip.
            if not sheet.find(header):
                slip = unknown("column", header, filter(None, sheet.headers), sheet.source)
                forget = Remedy("Forget which columns were left out", section, {"ignore": None})
                raise InputError(slip.fault, forget)
    if not lost:
        return
    free = [at for at in free_columns(sheet, plan) if not says("other_date", sheet.headers[at])]
    if any(lost[0] in as_list(plan.columns.get(name, [])) for name in draft.layout.kinds):
        free = [at for at in free if holds_amounts(sheet, at)]
    kind, said = vocabulary_of(draft.layout)(lost[0]).kind, vocabulary_of(draft.layout)
    likeness = {
        header: (said(header).kind == kind, SequenceMatcher(None, lost[0], header).ratio())
        for header in sheet.titles(free)
    }
    offered = sorted(likeness, key=lambda header: likeness[header], reverse=True)[:_MOST_OFFERED]
    remedies = [Remedy(f'"{each}"', section, _renamed(plan, lost[0], [each])) for each in offered]
    remedies.append(Remedy("None: it is gone", section, _renamed(plan, lost[0], [])))
    raise Question(notice("header_lost", sheet.source, remedies=remedies, header=lost[0]))


def _renamed(plan: DatedSource, lost: str, new: list[str]) -> dict[str, Any]:
    """The keys that put the `new` header, or none, in place of the lost one."""

    def among(headers: str | list[str]) -> list[str] | None:
        renamed = [each for old in as_list(headers) for each in (new if old == lost else [old])]
        return renamed or None

    def under(where: Where) -> dict[str, Any]:
        return {lost: None, **dict.fromkeys(new, where[lost])} if lost in where else {}

    keys: dict[str, Any] = {"where": under(plan.where), "zeros": new if lost in plan.zeros else []}
    keys["columns"] = {name: among(h) for name, h in plan.columns.items() if lost in as_list(h)}
    keys = {name: value for name, value in keys.items() if value}
    if lost in (plan.cumulative or ()):
        keys["cumulative"] = among(plan.cumulative or [])
    if isinstance(plan, DataSettings):
        if lost in plan.rolling:
            keys["rolling"] = among(plan.rolling)
        events = {name: e for name, e in plan.events.items() if lost in (*e.where, *as_list(e.sum))}
        changed = {
            name: {"where": under(e.where), "sum": among(e.sum)} for name, e in events.items()
        }
        # Without its condition, an entry would count every row.
        keys |= {"events": changed if new else None} if events else {}
    return keys
