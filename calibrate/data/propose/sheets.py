"""Chooses the sheets of the cases, and those of the hours."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate._core.words import quoted
from calibrate.data import WORDS, notice
from calibrate.data.dates import find_year, may_be_time
from calibrate.data.facets import is_plan, vocabulary_of
from calibrate.data.headers import holds_dates, is_only_total, named_headers, time_role
from calibrate.data.numbers import rough_numbers
from calibrate.data.propose.draft import Draft, one_or_list
from calibrate.data.propose.figures import figures_of
from calibrate.data.propose.totals import Totals
from calibrate.data.reshaping import essentials, is_total_or_plan, reworded
from calibrate.data.tables import Contents
from calibrate.data.vocabulary import says
from calibrate.model.names import folded, label_key

# What a sheet of hours has in common with the rest of its workbook.
_SHARED_KEYS = {"decimal", "date_order", "year", "year_start"}


def choose_sheets(draft: Draft) -> None:
    file = draft.file.file(draft.plan, "data")
    if offered := _open_choice(draft, "data", ()):
        _take(draft, "data", _parts(draft, _of_cases(draft, offered) or [_best(offered)]))
    main = draft.file.tables(draft.plan, "data")
    if len(main) > 1 and len({each.is_log for each in main}) > 1 and not draft.plan.counts_events:
        kinds = {"The log": True, "The totals": False}
        remedies = [
            _choosing(draft, text, [each for each in main if each.is_log == is_log])
            for text, is_log in kinds.items()
        ]
        raise Question(notice("log_with_totals", file.name, remedies=remedies))
    _choose_hours(draft, main)
    used = [each for part in draft.plan.sections for each in draft.file.tables(draft.plan, part)]
    for each in used:
        if each.unread:
            question = notice("upper_table", each.sheet.source, row=each.unread)
            draft.ask(question, each.title or file.name, "Read only the lower table")
    titles = [each.title for each in used]
    for other in [each for each in offered if each.title not in titles]:
        _ask_of_sibling(draft, main, other)
    if unread := [title for title in file.titles if title not in titles]:
        draft.reasons.append(notice("sheets_unread", file.name, sheets=unread))


def _open_choice(draft: Draft, section: str, taken: Sequence[str]) -> list[Contents]:
    """The tables to choose among. There are none if the plan names its own and none is new."""
    plan, own, tables = draft.plan, draft.plan.of(section), draft.file.tables
    if own.sheet is None:
        return tables(plan, section, lambda title: title not in taken)
    if (seen := plan.seen) is None or (section != "data" and own.file):
        return []
    named = tables(plan, section)
    known = [*seen.sheets, *taken, *(each.title for each in named)]
    new = [t for t in tables(plan, section, lambda title: title not in known) if t.dated]
    return named + new if new else []


def _best(tables: Sequence[Contents]) -> Contents:
    return max(tables, key=lambda each: each.score)


def _take(draft: Draft, section: str, tables: Sequence[Contents]) -> None:
    # The only sheet needs no name, and may have another next month.
    if len(draft.file.file(draft.plan, section).titles) > 1:
        titles = [each.title for each in tables]
        reason = notice("sheets_read", sheets=titles, of_hours=section != "data")
        draft.decide(section, {"sheet": one_or_list(titles)}, reason)


def _choosing(draft: Draft, words: str, tables: Sequence[Contents]) -> Remedy:
    section = tables[0].sheet.section
    keys: dict[str, Any] = {"sheet": one_or_list([each.title for each in tables])}
    keys = keys if section == "data" else {"hours": keys}
    if draft.plan.seen:
        keys["seen"] = {"sheets": draft.file.file(draft.plan, "data").titles}
    return Remedy(words, "data", keys)


def _which(draft: Draft, choices: Sequence[Sequence[Contents]]) -> Question:
    titles = [[each.title for each in choice] for choice in choices]
    remedies = [
        _choosing(draft, quoted(own, len(own)), choice)
        for own, choice in zip(titles, choices, strict=True)
    ]
    every = list(dict.fromkeys(title for own in titles for title in own))
    name = draft.file.file(draft.plan, choices[0][0].sheet.section).name
    return Question(notice("which_sheet", name, remedies=remedies, sheets=every))


def _of_cases(draft: Draft, found: Sequence[Contents]) -> list[Contents]:
    """The sheets of cases by period, or else those of events."""
    plan = draft.plan
    if plan.seen is None:
        found = [each for each in found if all(map(each.sheet.find, named_headers(plan)))] or found
    if plan.events:
        return [each for each in found if each.dated and not each.has("hours")]
    logs = [each for each in found if each.dated and each.is_log]
    tables = [each for each in found if each not in logs and each.has("count", "rate", "value")]
    of_cases = [each for each in tables if each.has_cases]
    if logs and of_cases:
        # Such a table may be a dashboard, of some of the log's months or cases.
        hours_apart = any(each.has("hours") and not each.has_cases for each in found)
        if hours_apart or not all(each.has("hours") for each in of_cases):
            raise _which(draft, [_parts(draft, logs), _parts(draft, of_cases)])
    return of_cases or logs or tables


def _parts(draft: Draft, found: Sequence[Contents]) -> list[Contents]:
    """The sheets that are each a site's or a year's. If that is in doubt, the user must choose."""
    vocabulary = vocabulary_of(draft.layout)
    actual = [
        each
        for each in found
        if not is_plan(each.title, vocabulary)
        or not is_total_or_plan(each.title, each.sheet, each.sheet.filled_columns, vocabulary)
    ] or list(found)
    if len(actual) == 1:
        return actual
    kept = _without_roll_up([each for each in actual if not _is_summary(each.title)] or actual)
    version = WORDS["patterns"]["version"]
    names = {" ".join(re.sub(version, " ", folded(each.title)).split()) for each in kept}
    sheets = reworded([each.sheet.silent() for each in kept], vocabulary)
    kinds = [essentials(sheet, vocabulary) for sheet in sheets]
    groups = [[t for t, own in zip(kept, kinds, strict=True) if own == kind] for kind in kinds[:5]]
    alike = max(groups, key=len)
    if len(alike) == len(kept) == len(names - {""}) > 1 and not _repeat_one_another(kept):
        return kept
    together = [each for each in (alike, kept) if len(each) > 1 and not _repeat_one_another(each)]
    choices = [*([each] for each in actual), *together]
    raise _which(draft, list(dict.fromkeys(map(tuple, choices))))


def _is_summary(title: str) -> bool:
    rest = find_year(title)[1]
    return is_only_total(rest) or bool(re.fullmatch(WORDS["patterns"]["summary"], folded(rest)))


def _hours_by_row(table: Contents) -> list[float]:
    sheet, layout = table.sheet, table.layout
    figures = figures_of(sheet, layout, sheet.filled_columns)
    times = [at for at, header in enumerate(sheet.headers) if time_role(header, layout)]
    times += [at for at in sheet.filled_columns if holds_dates(sheet, at)]
    for hours in layout.of_kind("hours"):
        with suppress(InputError):
            if times and (found := figures.usable_as(hours)):
                values = figures.sum(Totals(figures, hours).of(found))
                return list(values[sheet.test(times[0], may_be_time) & (values > 0)])
    return []


def _without_roll_up(tables: list[Contents]) -> list[Contents]:
    """Whatever its name and its headers, a sheet that has all the others' hours adds them up."""
    hours = [_hours_by_row(each) for each in tables]
    whole = sum(map(sum, hours))
    for table, own in zip(tables, hours, strict=True):
        if len(tables) > 2 and len(set(own)) > 2 and np.isclose(2 * sum(own), whole, rtol=1e-4):
            return [each for each in tables if each is not table]
    return tables


def _repeat_one_another(found: Sequence[Contents]) -> bool:
    """Whether two sheets hold mostly the same hours, which are not round figures."""
    held = [{n for n in _hours_by_row(each) if n % 1000 > 0} for each in found[:100]]
    pairs = combinations(held, 2)
    return any(len(one & other) > max(2, 0.6 * min(len(one), len(other))) for one, other in pairs)


def _ask_of_sibling(draft: Draft, main: Sequence[Contents], other: Contents) -> None:
    """A sheet that is left out may be one more site's, under headers that are not understood."""
    same_shape = len(other.sheet.headers) == len(main[0].sheet.headers) and not main[0].is_log
    has_hours = other.has("hours") and not other.has_cases and main[0].has("hours")
    if is_plan(other.title, vocabulary_of(draft.layout)) or _is_summary(other.title):
        return
    if has_hours or (same_shape and other.is_obscure):
        remedies = [Remedy("Take the hours from it", "data.hours", {"sheet": other.title})]
        if same_shape:
            remedies = [_choosing(draft, "Read it too, column by column", [*main, other])]
        question = notice("sheet_not_understood", other.sheet.source, remedies=remedies)
        draft.ask(question, other.title, "Leave it out")


def _choose_hours(draft: Draft, main: Sequence[Contents]) -> None:
    plan, first, own = draft.plan, main[0], draft.plan.of("data.hours")
    no_hours = Remedy("Read no separate hours", "data", {"hours": None})
    if not draft.layout.name_of("hours"):
        if plan.hours:
            raise InputError("This model takes no hours, but separate ones are named", no_hours)
        return
    # The hours in a log are those of an event, such as the hours lost.
    if plan.hours is None and (
        "hours" in plan.columns or (first.has("hours") and not first.is_log)
    ):
        return
    taken = [] if own.file else [each.title for each in main if not each.is_paired]
    offered = _open_choice(draft, "data.hours", taken)
    if found := _of_hours(draft, first, offered) or (own.file and offered and [_best(offered)]):
        draft.decide("data", {"hours": {}})
        _take(draft, "data.hours", _parts(draft, found))
    elif plan.hours and own.sheet is None:
        file = Remedy("Give their file", "data.hours", {"file": "hours.csv"}, example=True)
        raise InputError("The hours are said to be kept apart, but not where", file, no_hours)
    if draft.plan.hours and not own.file:
        shared = plan.model_dump(include=_SHARED_KEYS, exclude_none=True)
        keys = shared | own.model_dump(include=_SHARED_KEYS, exclude_none=True)
        if own.sheet is None and plan.where:
            [sheet, *_] = [each.sheet for each in draft.file.tables(draft.plan, "data.hours")]
            keys["where"] = {key: kept for key, kept in plan.where.items() if sheet.find(key)}
        draft.decide("data.hours", keys)


def _of_hours(draft: Draft, main: Contents, tables: Sequence[Contents]) -> list[Contents]:
    vocabulary = vocabulary_of(draft.layout)
    tables = [each for each in tables if not is_plan(each.title, vocabulary)]
    named = [each for each in tables if each.sheet.grid.subject == each.title]
    alone = [each for each in named if not each.has_cases]
    if found := [each for each in alone if each.has("hours")]:
        return found
    sites = {label_key(cell) for cell in main.sheet.cells[:2000].ravel()}
    for each in [each for each in tables if each not in named]:
        # Its columns only name sites, so its title and its figures must show what they count.
        title, sheet = vocabulary(each.title), each.sheet
        size = np.nanmax(rough_numbers(sheet, sheet.column("Hours")), initial=0)
        if title.column or title.unrelated or size < 1000:
            continue
        is_of_sites = sheet.blocks is not None and sites & set(map(label_key, sheet.blocks))
        if says("timesheet", each.title) or is_of_sites:
            return [each]
        take = _choosing(draft, "Yes, the hours of each site", [each])
        draft.ask(notice("sheet_of_hours", sheet.source, remedies=[take]), each.title, "No")
    workers = [each for each in alone if each.has("workers") and not main.has("workers")]
    return workers or [each for each in named if each.has("hours") and main.is_log]
