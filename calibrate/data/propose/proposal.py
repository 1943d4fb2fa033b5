"""The steps from a file to its plan."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Notice, Question
from calibrate.data.apply.source import DataFile
from calibrate.data.propose import (
    base,
    columns,
    dates,
    gaps,
    people,
    periods,
    running_totals,
    sheets,
    sites,
    slips,
    types,
)
from calibrate.data.propose.draft import Draft
from calibrate.settings.data import GROWING, DataSettings

_MOST_QUESTIONS = 30
# These follow from one file's own rows and titles, and would be wrong for next month's.
_OF_ONE_FILE = ("from", "to", "opens", "closes", "year", "year_start", "date_order")


@dataclass(frozen=True, eq=False)
class Proposal:
    """A plan with its reasons. Where it `stopped`, the plan goes only that far."""

    given: DataSettings
    plan: DataSettings
    reasons: tuple[Notice, ...]
    # All the questions, or a fault that no answer would mend.
    stopped: InputError | None = None

    @property
    def lasting(self) -> dict[str, Any]:
        """The `[data]` table by which to read next month's file too."""
        keys = self.plan.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)
        for section in self.plan.sections:
            table = keys if section == "data" else keys["hours"]
            given = self.given.of(section).model_dump(by_alias=True, exclude_defaults=True)
            for key in _OF_ONE_FILE:
                table.pop(key, None)
            table |= {key: given[key] for key in _OF_ONE_FILE if key in given}
        return keys


def propose(file: DataFile, given: DataSettings, today: date) -> Proposal:
    """Fills in all that `given` leaves unsaid."""
    draft = Draft(file, given, given, today)
    try:
        _complete(draft)
    except Question as first:
        return Proposal(given, draft.plan, (), _with_later_questions(draft, first))
    except InputError as fault:
        return Proposal(given, draft.plan, (), fault)
    return Proposal(given, draft.plan, tuple(draft.reasons))


def _with_later_questions(draft: Draft, question: Question) -> Question:
    """Goes on with the first answer to each question, so that all are asked at once."""
    asked, answered = list[Notice](), draft.given
    while len(asked) < _MOST_QUESTIONS and not set(map(repr, question.notices)) & set(
        map(repr, asked)
    ):
        asked += question.notices
        answers = [next((r for r in n.remedies if not r.example), None) for n in question.notices]
        if None in answers:
            break
        for answer in filter(None, answers):
            answered = answered.with_keys(answer.section, answer.keys)
        # A fault that follows may be that of an answer which the user will not give.
        with suppress(InputError):
            try:
                _complete(Draft(draft.file, answered, answered, draft.today))
            except Question as later:
                question = later
    whole = [tuple(_in_full(each, draft.given) for each in n.remedies) for n in asked]
    return Question(*(replace(n, remedies=own) for n, own in zip(asked, whole, strict=True)))


def _in_full(remedy: Remedy, given: DataSettings) -> Remedy:
    """With the lists that it adds to written out, so that its lines can replace the study's."""
    if remedy.section not in ("data", "data.hours"):
        return remedy
    own = given.with_keys(remedy.section, {k: v for k, v in remedy.keys.items() if k in GROWING})
    lists = own.of(remedy.section).model_dump(include={*GROWING}, exclude_unset=True)
    return replace(remedy, keys={key: lists.get(key, each) for key, each in remedy.keys.items()})


def _complete(draft: Draft) -> None:
    """Each step may rely on what those before it have settled."""
    columns.require_known_names(draft)
    sheets.choose_sheets(draft)
    _choose_columns(draft)
    sections = draft.plan.sections
    for section in sections:
        dates.settle_dates(draft, section)
    people.ask_of_people(draft)
    periods.choose_period(draft)
    sites.ask_of_sites(draft)
    for section in sections:
        sites.ask_of_totals(draft, section)
        periods.ask_of_repeats(draft, section)
    people.ask_of_deaths(draft)
    periods.choose_span(draft)
    running_totals.choose_running_totals(draft)
    running_totals.ask_of_rolling_total(draft)
    slips.ask_of_slips(draft)
    base.choose_base(draft)
    gaps.ask_of_gaps(draft)
    for section in sections:
        columns.list_columns(draft, section)
    titles, names = (
        draft.file.file(draft.plan, "data").titles,
        draft.records(sections[-1]).site_names,
    )
    draft.decide("data", {"seen": {"sheets": titles, "sites": list(filter(None, names))}})


def _choose_columns(draft: Draft) -> None:
    given, implied = draft.plan, draft.file.opened(draft.plan, "data")[1]
    if implied:
        draft.decide("data", implied)
        draft.decide("data.columns", given.columns)
    for section in draft.plan.sections:
        columns.ask_of_lost_headers(draft, section)
    if draft.plan.hours is not None:
        columns.choose_figures(draft, "data.hours")
    names_counts = any(draft.plan.columns.get(each.name) for each in draft.layout.observed)
    is_log = draft.file.tables(draft.plan, "data")[0].is_log and not names_counts
    if draft.plan.counts_events or (is_log and "type" not in draft.plan.columns):
        types.choose_types(draft)
    else:
        columns.choose_figures(draft, "data")
