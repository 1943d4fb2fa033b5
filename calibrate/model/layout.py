"""What a model asks of a data file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from calibrate.settings.data import DataSettings

Kind = Literal["count", "trials", "hours", "workers", "rate", "value", "days", "money"]

HAZARDS = (
    "fall_from_height", "same_level_fall", "struck_by", "caught_in", "vehicle", "electrical",
    "collapse", "overexertion", "other",
)  # fmt: skip
# The cases of each hazard, the falls of no stated kind, and the cases whose words are unclear.
BY_HAZARD = (*(f"hazard_{name}" for name in HAZARDS), "unsorted_falls", "unclear_causes")
DEATHS, SPECIFIED = "deaths", "specified_injuries"
SERIOUS, POTENTIAL = "serious_cases", "potentially_serious"
# From the gravest. No event is of two of these, and a potentially serious one need not be a case.
GRAVE = (DEATHS, SERIOUS, POTENTIAL)
# Counts that are kept beside the cases, and that are no classes of them.
TALLIES = (SERIOUS, POTENTIAL, *BY_HAZARD)


@dataclass(frozen=True)
class CaseClass:
    """A class of case by its outcome, such as days away from work."""

    name: str
    aliases: tuple[str, ...]
    # Without it, a sum of classes is narrower than their case definition.
    essential: bool = True
    # Almost always 0, so that people leave it empty.
    rare: bool = False
    # Named by what its cases are not, so that any other class in the same header says more.
    residual: bool = False


@dataclass(frozen=True)
class CaseDefinition:
    """Classes that do not overlap, and that add up to a count of cases."""

    classes: tuple[CaseClass, ...]
    # What the sum is called, if it is not what the model means.
    label: str | None = None

    def is_met_by(self, classes: Collection[CaseClass]) -> bool:
        return all(each in classes for each in self.classes if each.essential)


@dataclass(frozen=True)
class Column:
    """One series that a model can take from a file, with the headers that people give it."""

    name: str
    kind: Kind
    meaning: str
    aliases: tuple[str, ...] = ()
    # The column of trials that a count cannot exceed.
    out_of: str | None = None
    # The column of counts that a rate is checked against.
    rate_of: str | None = None
    # A count's own denominator, which spares it the need for hours.
    per: str | None = None
    # Headers that serve when no alias is there, but name another definition of the thing counted.
    stand_ins: tuple[str, ...] = ()
    definitions: tuple[CaseDefinition, ...] = ()
    # The base that a rate's header implies by custom; None where customs differ.
    bases: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    # An input is not fitted, and may be planned ahead.
    is_input: bool = False

    @property
    def classes(self) -> tuple[CaseClass, ...]:
        return tuple(dict.fromkeys(each for known in self.definitions for each in known.classes))


@dataclass(frozen=True)
class Format:
    """A published kind of file, known by its headers."""

    name: str
    headers: tuple[str, ...]
    # From the reader's `Sheet`, gives the one to read and the keys of the plan by which to read it.
    prepare: Callable[[Any, DataSettings], tuple[Any, dict[str, Any]]]
    # The keys of `[data]` that mean something for this format alone.
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """The columns that a model reads, and the words by which the reader tells them from others."""

    columns: tuple[Column, ...]
    # Headers of a plain number that may stand for the dates, in the model's unit of time.
    numeric_time: tuple[str, ...] = ()
    # Whether a file may have no time at all; its rows are then numbered from 0.
    time_optional: bool = False
    # Whether rows that share a site and time are repeated measurements.
    has_replicates: bool = False
    formats: tuple[Format, ...] = ()
    # Days lost and cost, which are kept beside the cases and are not fitted.
    outcomes: tuple[Column, ...] = ()
    # Words that show a header or a type of event to be none of the above.
    unrelated: tuple[str, ...] = ()
    # Those that also say that an event is no case, whatever else is said of it.
    non_cases: tuple[str, ...] = ()
    # Words that divide the cases in another way than by class, such as by the part of the body.
    details: tuple[str, ...] = ()
    # The study's leading indicators, each by its header or by the model's name for it.
    indicators: tuple[str, ...] = ()

    @property
    def cases(self) -> str | None:
        """The column of injuries, which the rate is of."""
        return next((column.rate_of for column in self.columns if column.rate_of), None)

    @property
    def case_column(self) -> Column | None:
        return next((column for column in self.columns if column.classes), None)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """Of every figure that a file may give: series, classes of case, outcomes and tallies."""
        classes = {each.name: column.kind for column in self.columns for each in column.classes}
        series, outcomes = ({c.name: c.kind for c in own} for own in (self.columns, self.outcomes))
        tallies: dict[str, Kind] = dict.fromkeys(TALLIES if self.cases else (), "count")
        return series | classes | outcomes | tallies

    @property
    def observed(self) -> tuple[Column, ...]:
        return tuple(each for each in self.of_kind("count", "rate", "value") if not each.is_input)

    def name_of(self, kind: Kind) -> str:
        return next((column.name for column in self.of_kind(kind)), "")

    def of_kind(self, *kinds: Kind) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind in kinds)


def spellings(listed: str) -> tuple[str, ...]:
    """The headers in a list written with commas."""
    return tuple(" ".join(header.split()) for header in listed.split(","))
