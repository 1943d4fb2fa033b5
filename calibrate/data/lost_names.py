"""Questions about the sheets and columns that settings name, and that a newer file lacks."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from calibrate.data.questions import Answer, Question, asked
from calibrate.data.read import Trace
from calibrate.model.names import label_key, quoted
from calibrate.settings.data import DataSettings, DatedSource, Where, as_list


def lost_sheet(settings: DataSettings, names: Mapping[str, Sequence[str]]) -> Question | None:
    """`names` are the workbook's sheets, by the table of the study file."""
    for section, own in _sources(settings):
        if own.sheet is None or section not in names:
            continue
        held = set(map(label_key, names[section]))
        for lost in as_list(own.sheet):
            if isinstance(lost, str) and label_key(lost) not in held:
                return asked(
                    f"The sheet {quoted([lost])} was chosen before, and is not in this file",
                    "Which sheet should be read?",
                    *(Answer(quoted([t]), section, {"sheet": t}) for t in names[section]),
                    Answer("Forget that choice", section, {"sheet": None}),
                )
    return None


def lost_header(settings: DataSettings, trace: Trace) -> Question | None:
    """The headers are offered from the most alike."""
    for section, own in _sources(settings):
        if (sheet := trace.sheets.get(section)) is None:
            continue
        named = _named(own)
        for lost in (header for header in named if not sheet.find(header)):
            taken = {at for header in named for at in sheet.find(header)}
            free = sheet.titles([at for at in sheet.filled_columns if at not in taken])
            free.sort(key=lambda each: -SequenceMatcher(None, lost.lower(), each.lower()).ratio())
            return asked(
                f"The column {quoted([lost])} was chosen before, and is not in this file",
                f"Which column takes the place of {quoted([lost])}?",
                *(Answer(quoted([each]), section, _renamed(own, lost, [each])) for each in free),
                Answer("None: forget that choice", section, _renamed(own, lost, [])),
            )
    return None


def _sources(settings: DataSettings) -> Iterator[tuple[str, DatedSource]]:
    yield "data", settings
    if settings.hours:
        yield "data.hours", settings.hours


def _named(own: DatedSource) -> list[str]:
    named = [header for headers in own.columns.values() for header in as_list(headers)]
    for events in own.events.values() if isinstance(own, DataSettings) else ():
        named += [*events.where, *as_list(events.sum)]
    return [*named, *own.where, *(own.cumulative or ())]


def _renamed(own: DatedSource, lost: str, new: list[str]) -> dict[str, Any]:
    """The keys that put the `new` header, or none, in place of the lost one."""

    def among(headers: str | list[str]) -> list[str] | None:
        return [
            each for old in as_list(headers) for each in (new if old == lost else [old])
        ] or None

    def under(where: Where) -> dict[str, Any]:
        return {lost: None, **dict.fromkeys(new, where[lost])} if lost in where else {}

    keys: dict[str, Any] = {"where": under(own.where)}
    keys["columns"] = {name: among(each) for name, each in own.columns.items() if each}
    if own.cumulative:
        keys["cumulative"] = among(own.cumulative)
    if isinstance(own, DataSettings):
        keys["events"] = {
            name: {"where": under(each.where), "sum": among(each.sum)}
            for name, each in own.events.items()
        }
        # Without its condition, an entry would count every row.
        if not new and any(lost in (*e.where, *as_list(e.sum)) for e in own.events.values()):
            keys["events"] = None
    return keys
