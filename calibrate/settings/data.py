"""The study file's `[data]` and `[survey]` tables, and the base of every table."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Section(BaseModel):
    """Frozen, and refusing unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", populate_by_name=True, allow_inf_nan=False
    )


Label = bool | int | float | str
# The rows to keep: those that hold one of the values, under every header given.
Where = dict[str, Label | list[Label]]
Item = TypeVar("Item")
Day = Annotated[date, Field(ge=date(1800, 1, 1), le=date(3000, 12, 31))]
Period = Literal["day", "week", "fortnight", "four-week period", "month", "quarter", "year"]
# The lists to which an answer adds.
GROWING = ("ignore", "zeros", "corrections", "confirmed")


class Source(Section):
    """Where a table is, and how it is written."""

    file: str | None = None
    # A name, or a position from 1. Those of a list are stacked.
    sheet: str | int | list[str | int] | None = None
    encoding: str | None = None
    # Headers by the model's name for them. A list is summed.
    columns: dict[str, str | list[str]] = {}
    where: Where = {}


class Correction(Section):
    """A change to the rows that hold some values, which is made each time that the file is read."""

    where: Where = {}
    # By header: the cells' new value, and a factor on their numbers.
    set: dict[str, Label] = {}
    times: dict[str, Annotated[float, Field(gt=0)]] = {}
    omit: bool = False


class DatedSource(Source):
    """Where a table of dated rows is, and how its cells are read."""

    decimal: Literal[".", ","] | None = None
    ignore: list[str] = []
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    # For months, quarters or weeks that are written without one.
    year: int | None = Field(None, ge=1900, le=2200)
    # The first day of the earliest financial year, from which its periods are numbered.
    year_start: Day | None = None
    # The headers of running totals. An empty list says that there are none.
    cumulative: list[str] | None = None
    repeats: Literal["refuse", "sum", "last", "replicates"] = "refuse"
    # The headers under which an empty cell means 0.
    zeros: list[str] = []
    # What a spreadsheet did to the dates as they were typed.
    mangled_dates: Literal["day and month swapped", "year taken for day"] | None = None
    corrections: list[Correction] = []


class Events(Section):
    """How a log with one row an event gives one of the model's columns."""

    where: Where = {}
    # Headers to add up. By default each row counts once.
    sum: str | list[str] = []


class Seen(Section):
    """What the file held when its plan was made, so that a later file can be held against it."""

    sheets: list[str] = []
    sites: list[str] = []


class DataSettings(DatedSource):
    """The plan by which a file is read. What it leaves unsaid is proposed from the file."""

    period: Period | None = None
    # The first and last day that the counts cover.
    start: Day | None = Field(None, alias="from")
    end: Day | None = Field(None, alias="to")
    rate_per: str | None = None
    hours_per_worker_year: float | None = Field(None, gt=0, le=8784)
    events: dict[str, Events] = {}
    # Exposure that is kept in another file or sheet.
    hours: DatedSource | None = None
    naics: int | str | list[int | str] | None = None
    series: str | None = None
    # What each type of event in a log counts as: a series, a class of case, or "ignore".
    types: dict[str, str] = {}
    # The headers of totals over the last twelve months.
    rolling: list[str] = []
    # Zeros after a site's last case are no record from this day on.
    plan_from: Day | None = None
    # By site, the days outside which its zeros are no record.
    opens: dict[str, Day] = {}
    closes: dict[str, Day] = {}
    # Whether periods inside the record that have no hours were worked as usual, with no case.
    gaps: Literal["unknown", "worked"] = "unknown"
    # The doubts that were answered with "it is right as it stands".
    confirmed: list[str] = []
    seen: Seen | None = None

    @property
    def counts_events(self) -> bool:
        """Whether it reads a log, with one row an event."""
        return bool(self.events or self.columns.get("type"))

    @property
    def sections(self) -> list[str]:
        """The tables of the study file that each describe one table of the data."""
        return ["data"] if self.hours is None else ["data", "data.hours"]

    @property
    def running(self) -> list[str]:
        """The headers of running totals, in either table."""
        return [header for each in self.sections for header in self.of(each).cumulative or ()]

    def with_keys(self, section: str, keys: Mapping[str, Any]) -> Self:
        """With changes, such as a remedy's, merged into one of its tables."""
        own = {"data": self.model_dump(by_alias=True, exclude_unset=True)}
        return self.model_validate(merged(own, section, keys)["data"])

    def of(self, section: str) -> DatedSource:
        """The settings of the table of cases, or for "data.hours" those of the hours."""
        return self if section == "data" else self.hours or DatedSource()

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError(
                f"the first day, {self.start}, is after the last, {self.end}; swap them"
            )
        return self


class Construct(Section):
    """A questionnaire's items whose mean is one score, which may inform a parameter."""

    items: list[str] = Field(min_length=1)
    # The parameter that the construct's score is an observation of.
    parameter: str | None = None
    # The parameter's values at the two ends of the scale; by default the score itself.
    maps_to: tuple[float, float] | None = None
    # Published loadings, which weight the items and stand beside the project's own.
    loadings: dict[str, float] = {}


class SurveySettings(Source):
    """How a questionnaire is read and scored: the study file's `[survey]` table."""

    scale: tuple[int, int] = (1, 5)
    # An empty list says that no item is.
    reversed: list[str] = []
    # Items that are right as they are, though their answers run against the others'.
    confirmed: list[str] = []
    missing: list[float | str] = []
    # Answers in words other than those of the agreement scale.
    labels: dict[str, float] = {}
    constructs: dict[str, Construct] = {}

    @model_validator(mode="after")
    def _rising_scale(self) -> Self:
        if self.scale[0] >= self.scale[1]:
            raise ValueError(f"scale {list(self.scale)} must give its lowest answer first")
        return self


def as_list(given: Item | list[Item]) -> list[Item]:
    return given if isinstance(given, list) else [given]


def merged(keys: Mapping[str, Any], section: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A study's keys with changes, such as a remedy's, merged into one of its tables.

    None removes a key, and lists such as `ignore` are added to.
    """
    for name in reversed(section.split(".") if section else ()):
        changes = {name: changes}
    result = dict(keys)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping):
            result[name] = merged(result.get(name, {}), "", value)
        elif name in GROWING:
            held = result.get(name, [])
            result[name] = list({repr(each): each for each in (*held, *value)}.values())
        else:
            result[name] = value
    return result
