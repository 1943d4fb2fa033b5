"""Asks whether the hours and the cases cover the same people, and the cases take in the deaths."""

from typing import Any

import numpy as np

from calibrate._core.errors import Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.apply.logs import rows_counted
from calibrate.data.facets import Facets, vocabulary_of
from calibrate.data.numbers import number_or_nan, rough_numbers
from calibrate.data.propose.columns import free_columns
from calibrate.data.propose.draft import Draft
from calibrate.data.propose.figures import people_of
from calibrate.data.sheet import Sheet
from calibrate.model.names import text_of
from calibrate.settings.data import as_list

_MOST_EMPLOYERS = 10


def ask_of_people(draft: Draft) -> None:
    """A rate needs the hours of all whose cases it counts. A study that names both has said so."""
    plan, layout, section = draft.plan, draft.layout, draft.plan.sections[-1]
    name, cases, vocabulary = layout.name_of("hours"), layout.cases or "", vocabulary_of(layout)
    hours = {h: vocabulary(h) for h in as_list(plan.of(section).columns.get(name, []))}
    counts = {h: vocabulary(h) for h in as_list(plan.columns.get(cases, []))}
    cases_named = plan.counts_events or cases in draft.given.columns
    hours_named = name in draft.given.of(section).columns
    if not hours or (cases_named and hours_named):
        return
    own_rows = _employees_rows(draft) if plan.counts_events else None
    worked, hurt = (
        people_of(hours.values()),
        {"own", "hired"} if own_rows else people_of(counts.values()),
    )
    is_doubtful = (
        (worked and hurt)
        or (len(hurt) == 1 and not cases_named)
        or (not cases_named and _is_implied(counts, hours))
        or (counts and not hours_named and _is_implied(hours, counts))
    )
    if worked == hurt or not is_doubtful:
        return
    same: dict[str, Any] = {"columns": {cases: list(counts)} if counts else {}}
    table = same if section == "data" else same.setdefault("hours", {"columns": {}})
    table["columns"][name] = list(hours)
    remedies = [Remedy("Yes, they are the same people's", "data", same)]
    for key, part, wide, narrow in ((name, section, hours, hurt), (cases, "data", counts, worked)):
        if shared := [header for header, facets in wide.items() if {facets.people} == narrow]:
            sheet = draft.sheet(part)
            remedies.append(sheet.taking(key, sheet.columns(shared), "No, use only"))
    if own_rows and worked == {"own"}:
        remedies.append(Remedy("No, keep only the employees' cases", "data", {"where": own_rows}))
    words = {"own": "employees", "hired": "contractors"}
    whose = [[words[each] for each in words if each in people] for people in (worked, hurt)]
    place = draft.sheet().source
    raise Question(notice("other_people", place, remedies=remedies, hours=whose[0], cases=whose[1]))


def _is_implied(one: dict[str, Facets], other: dict[str, Facets]) -> bool:
    """Whether a plain header of `one` proved to be the firm's own, as those of `other` may be."""
    people = {each.people for each in one.values()}
    return people == {"", "hired"} and not all(each.total for each in other.values())


def _employees_rows(draft: Draft) -> dict[str, list[str]] | None:
    """The cells that mark the employees' cases, if a column shows some to be the contractors'."""
    sheet, vocabulary = draft.records().sheet, vocabulary_of(draft.layout)
    rows = rows_counted(sheet, draft.plan, draft.layout).get(draft.layout.cases or "", False)
    for at in free_columns(sheet, draft.plan):
        if len(set(sheet.cells[:2000, at])) <= _MOST_EMPLOYERS:
            labels = dict.fromkeys(map(text_of, np.ravel(sheet.cells[rows, at])))
            said = {text: vocabulary(f"{text} cases") for text in labels}
            if {each.people for each in said.values() if each.clear} >= {"own", "hired"}:
                return {sheet.title(at): [text for text in said if said[text].people == "own"]}
    return None


def ask_of_deaths(draft: Draft) -> None:
    """Every definition of a case takes in deaths, but a column such as "Injuries" may not."""
    records, plan, cases = draft.records(), draft.plan, draft.layout.case_column
    if cases is None or cases.name not in records.terms:
        return
    sheet, vocabulary = records.sheet, vocabulary_of(draft.layout)
    counted = np.sum(list(records.terms[cases.name].values()), axis=0)
    events = plan.events.get(cases.name)
    used = sheet.columns(events.sum if events else plan.columns.get(cases.name, []))
    typed = [] if events else sheet.columns(plan.columns.get("type", []))
    for at in set(sheet.filled_columns) - {*used, *typed}:
        facets = vocabulary(sheet.headers[at])
        if not (facets.usable and facets.kind == "count" and any(c.rare for c in facets.classes)):
            continue
        deaths, said = rough_numbers(sheet, at), [vocabulary(sheet.headers[each]) for each in used]
        # The injured are often counted apart from the dead, even where no row shows it.
        are_injured = any(
            f.stand_in and f.names[0].startswith("injur") and not f.total for f in said
        )
        is_open = are_injured and cases.name not in draft.given.columns and not events
        rows = (deaths > (0 if is_open else counted)) & np.isfinite(counted)
        if rows.any() and sheet.title(at) not in draft.given.ignore:
            question = notice(
                "deaths_uncounted",
                sheet.source,
                remedies=_counting(draft, sheet, cases.name, used, at),
                header=sheet.title(at),
                rows=sheet.lines(rows),
            )
            draft.ask(question, sheet.title(at), "No, leave the cases as they are")


def _counting(draft: Draft, sheet: Sheet, name: str, used: list[int], deaths: int) -> list[Remedy]:
    if not draft.plan.counts_events:
        return [sheet.taking(name, [*used, deaths], "Yes, count")]
    if used:
        return [Remedy("Yes", "data.events", {name: {"sum": sheet.titles([*used, deaths])}})]
    if draft.plan.events:
        return [Remedy("Yes: go by the types, and not by the list", "data", {"events": None})]
    written = [text for text in sheet.labels(deaths) if number_or_nan(text) > 0]
    typed = dict.fromkeys(as_list(draft.plan.columns.get("type", []))[:1], sheet.title(deaths))
    fix = {"where": {sheet.title(deaths): written}, "set": typed}
    return [sheet.correcting("Yes, those rows are deaths", fix)] if typed else []
