"""The study file's `[data]` and `[survey]` tables, and the base of every table."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, Self, TypeVar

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


class Source(Section):
    """Where a table is, and how it is written."""

    file: str | None = None
    # A name, or a position from 1. Those of a list are stacked.
    sheet: str | int | list[str | int] | None = None
    encoding: str | None = None
    # Headers by the model's name for them. A list is summed.
    columns: dict[str, str | list[str]] = {}
    where: Where = {}


class DatedSource(Source):
    decimal: Literal[".", ","] | None = None
    ignore: list[str] = []
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    # For months, quarters or weeks that are written without one.
    year: int | None = Field(None, ge=1900, le=2200)
    # The first day of the earliest financial year, from which its periods are numbered.
    year_start: date | None = None
    # The headers of running totals. An empty list says that there are none.
    cumulative: list[str] | None = None
    repeats: Literal["refuse", "sum"] = "refuse"


class Events(Section):
    """How a log with one row an event gives one of the model's columns."""

    where: Where = {}
    # Headers to add up. By default each row counts once.
    sum: str | list[str] = []


class DataSettings(DatedSource):
    period: Literal["day", "week", "four-week period", "month", "quarter", "year"] | None = None
    # The first and last day that the counts cover.
    start: date | None = Field(None, alias="from")
    end: date | None = Field(None, alias="to")
    rate_per: str | None = None
    hours_per_worker_year: float | None = Field(None, gt=0, le=8784)
    events: dict[str, Events] = {}
    # Exposure that is kept in another file or sheet.
    hours: DatedSource | None = None
    naics: int | str | list[int | str] | None = None
    series: str | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError(
                f"the first day, {self.start}, is after the last, {self.end}; swap them"
            )
        return self


class Construct(Section):
    items: list[str] = Field(min_length=1)
    # The parameter that the construct's score is an observation of.
    parameter: str | None = None
    # The parameter's values at the two ends of the scale; by default the score itself.
    maps_to: tuple[float, float] | None = None
    # Published loadings, which weight the items and stand beside the project's own.
    loadings: dict[str, float] = {}


class SurveySettings(Source):
    scale: tuple[int, int] = (1, 5)
    reversed: list[str] = []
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

    None removes a key, and `ignore` is added to.
    """
    for name in reversed(section.split(".") if section else ()):
        changes = {name: changes}
    result = dict(keys)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping):
            result[name] = merged(result.get(name, {}), "", value)
        elif name == "ignore":
            result[name] = list(dict.fromkeys([*result.get(name, ()), *value]))
        else:
            result[name] = value
    return result
