"""The columns of a site's safety log. The names that people give them are in columns.toml."""

import tomllib
from itertools import product
from pathlib import Path
from typing import Any

from calibrate.model import Column, Layout, spellings
from calibrate.model.layout import CaseClass, CaseDefinition, Kind

from .formats import BLS_FLAT_FILE, OSHA_300A

_WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def names(table: str, key: str) -> tuple[str, ...]:
    """One of the lists in columns.toml."""
    return spellings(_WORDS[table][key]) if key in _WORDS[table] else ()


def _column(name: str, kind: Kind, meaning: str, **more: Any) -> Column:
    aliases, stand_ins = names("aliases", name), names("stand_ins", name)
    return Column(name, kind, meaning, aliases, stand_ins=stand_ins, **more)


def _class(name: str, *further_aliases: str, **more: bool) -> CaseClass:
    return CaseClass(name, (*names("aliases", name), *further_aliases), **more)


def _negated(*aliases: str) -> tuple[str, ...]:
    # "No LTI" may be short for their number, so "no" stands only before whole words.
    worded = (f"no {name}" for name in aliases if " " in name)
    return (*worded, *(f"{word} {name}" for word in ("non", "without") for name in aliases))


def _by_absence(bound: str, days: str) -> CaseClass:
    absences = product(names("absence", bound), names("absence", days), ("day", "days"))
    forms = names("absence", "forms")
    worded = (form.format(" ".join(absence)) for absence in absences for form in forms)
    return _class(f"{bound}_{days}_day_injuries", *worded)


_DEATHS = _class("deaths", essential=False, rare=True)
_AWAY = _class("days_away_cases")
_RESTRICTED = _class("restricted_cases", essential=False)
_OTHER = _class("other_cases")
_DART = _class("dart_cases")
_NO_LOST_TIME = _class(
    "no_lost_time_cases", *_negated(*_AWAY.aliases, *names("absence", "lost")), residual=True
)
_NON_FATAL = _class("non_fatal_injuries", residual=True)
_SPECIFIED = _class("specified_injuries")
_OVER_7, _UNDER_7 = _by_absence("over", "7"), _by_absence("under", "7")
_OVER_3, _UNDER_3 = _by_absence("over", "3"), _by_absence("under", "3")

_DEFINITIONS = (
    CaseDefinition((_DEATHS, _AWAY, _RESTRICTED, _OTHER)),
    CaseDefinition((_DEATHS, _DART, _OTHER)),
    CaseDefinition((_DEATHS, _OVER_7, _UNDER_7, _RESTRICTED, _OTHER)),
    CaseDefinition((_DEATHS, _OVER_3, _UNDER_3, _RESTRICTED, _OTHER)),
    CaseDefinition(
        (_DEATHS, _SPECIFIED, _OVER_7), "RIDDOR deaths, specified and over-7-day injuries"
    ),
    CaseDefinition((_DEATHS, _SPECIFIED, _OVER_3), "RIDDOR deaths, major and over-3-day injuries"),
    CaseDefinition((_DEATHS, _AWAY, _NO_LOST_TIME), "lost-time and no-lost-time claims"),
    CaseDefinition((_DEATHS, _NON_FATAL), "fatal and non-fatal injuries"),
)
_BASES = {
    **dict.fromkeys(names("bases", "per_million"), "1,000,000 hours"),
    **dict.fromkeys(names("bases", "no_custom")),
}

LAYOUT = Layout(
    columns=(
        _column("hours", "hours", "hours worked"),
        _column("workers", "workers", "the average number of workers"),
        _column("recordables", "count", "recordable cases", definitions=_DEFINITIONS),
        _column(
            "rate", "rate", "the rate of recordable cases", rate_of="recordables", bases=_BASES
        ),
        _column("near_misses", "count", "near misses written down"),
        _column("violations", "count", "safety violations written down", per="workers_observed"),
        _column("workers_observed", "trials", "workers watched in a behaviour audit"),
    ),
    formats=(OSHA_300A, BLS_FLAT_FILE),
    outcomes=(
        _column("days_lost", "days", "days lost"),
        _column("cost", "money", "the cost of cases"),
    ),
    non_cases=names("others", "non_cases"),
    unrelated=names("others", "unrelated"),
    details=names("others", "details"),
)
