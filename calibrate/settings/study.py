"""The keys of a study file, and what each may hold."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    StrictFloat,
    WithJsonSchema,
    model_validator,
)

from calibrate._core.distributions import FamilyName
from calibrate._core.errors import InputError
from calibrate.settings import limits
from calibrate.settings.data import DataSettings, Section, SurveySettings
from calibrate.settings.priors import as_tables

# A number, or a 90% interval.
Amount = StrictFloat | tuple[StrictFloat, StrictFloat]
# A date, or a time on the data's own axis. With dated data, a whole number is a year.
Moment = StrictFloat | date
Choice = Annotated[str, BeforeValidator(lambda given: str(given) if type(given) is int else given)]
# A Python function, of which a results folder keeps only this mark.
UNSTORED = {"function": "not stored"}
Function = Annotated[Callable[..., Any], PlainSerializer(lambda _: UNSTORED), WithJsonSchema({})]
# A number, or the table of a prior.
Value = StrictFloat | dict[str, Any]
# One value for all the periods after the data, or one for each.
Plan = StrictFloat | Annotated[list[StrictFloat], Field(min_length=1)]


class ForecastSettings(Section):
    """The window that is forecast, with the work that is planned in it and the target."""

    start: Moment | None = Field(None, alias="from")
    end: Moment | None = Field(None, alias="to")
    horizon: int | None = Field(None, ge=0, le=limits.HORIZON)
    # Over the whole window. For many sites, a table by site.
    hours: Annotated[float, Field(gt=0)] | dict[str, Annotated[float, Field(ge=0)]] | None = None
    target: float | None = None
    # For many sites, an input may have a table by site.
    inputs: dict[str, Plan | dict[str, Plan]] = {}


# What a model of injuries can minimise besides its own outputs, with the words for each.
AIMS = {"harm": "harm", "cases": "cases", "days": "days lost", "cost": "the cost of cases"}


class Objective(Section):
    minimize: str | None = None
    maximize: str | None = None
    over: Literal["mean", "last"] | None = None
    cost_per_case: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _one_direction(self) -> Self:
        if self.minimize and self.maximize:
            raise ValueError("give minimize or maximize, not both")
        return self


class Intervention(Section):
    """A programme of the catalogue, or a change of the study's own."""

    # By default, that of the programme used.
    name: str = ""
    use: str | None = None
    # The share of the workforce that the programme reaches.
    reach: float = Field(1.0, gt=0, le=1)
    set: dict[str, Amount | str] = {}
    scale: dict[str, Amount] = {}
    shift: dict[str, Amount] = {}
    reduces: dict[str, Amount] = {}
    start: Moment | None = Field(None, alias="from")
    # The sites at which it is on offer; by default, all.
    sites: list[Choice] | None = None
    # Its prices add up: for a site over the window, for a full-time worker's year, and once.
    cost: float | None = Field(None, ge=0)
    cost_per_worker: float | None = Field(None, ge=0)
    firm_cost: float | None = Field(None, ge=0)
    source: str = ""

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        own = self.set or self.scale or self.shift or self.reduces
        if self.use is not None:
            if own:
                raise ValueError("the catalogue gives its effect; keep use, or give your own alone")
        elif not own:
            raise ValueError("it changes nothing; give use, set, scale, shift or reduces")
        elif not self.name:
            raise ValueError('the key "name" is missing; add it')
        elif self.reach != 1:
            raise ValueError("reach goes with use; for your own change, give its size as it is")
        return self


class Change(Section):
    """Something that happened during the data, whose size is to be estimated."""

    name: str = Field(min_length=1)
    start: Moment | None = Field(None, alias="from")
    # Where it happened, with each site's own date if they differ. The other sites are controls.
    sites: list[Choice] | dict[str, Moment] | None = None
    # The programme of the catalogue that it was.
    use: str | None = None
    # Whether no data follow it yet. It is then left out of the fit, and keeps its number.
    pending: bool = False

    @model_validator(mode="after")
    def _dated_once(self) -> Self:
        if self.sites is not None and not self.sites:
            raise ValueError("sites names none; name some, or leave it out for all")
        if isinstance(self.sites, dict) and self.start is not None:
            raise ValueError('its sites have their own dates; leave out "from"')
        if not isinstance(self.sites, dict) and self.start is None:
            raise ValueError('the key "from" is missing; add it')
        return self

    @property
    def dates(self) -> dict[str, float | date]:
        """By site; empty where it happened everywhere at once."""
        if isinstance(self.sites, dict):
            return self.sites
        assert self.start is not None
        return dict.fromkeys(self.sites or (), self.start)


class Observe(Section):
    """How a column is a noisy view of an output, in a model of the user's own."""

    dist: FamilyName = "Normal"
    # The column that multiplies the mean, or holds the trials.
    exposure: str | None = None
    # What the output is of LogNormal noise.
    center: Literal["mean", "median"] = "mean"
    # StudentT's degrees of freedom.
    nu: Value | None = None
    # In place of `dist`: the log-likelihood of each value, and draws of such values.
    loglik: Function | None = None
    draw: Function | None = None

    @property
    def family(self) -> FamilyName | Literal["Custom"]:
        return "Custom" if self.loglik else self.dist

    @model_validator(mode="after")
    def _suit_the_family(self) -> Self:
        if self.loglik and self.dist != "Normal":
            raise ValueError("give dist or loglik, not both")
        if self.draw and not self.loglik:
            raise ValueError("draw goes with loglik; add that, or remove it")
        if self.center == "median" and self.family != "LogNormal":
            raise ValueError('center is for dist = "LogNormal"; remove it')
        if self.nu is not None and self.family != "StudentT":
            raise ValueError('nu is for dist = "StudentT"; remove it')
        return self


class OutsideFigure(Section):
    """A published value of a parameter, or of an output at the reference time."""

    about: str
    value: float
    sd: float = Field(gt=0)
    source: str = ""


class Discrepancy(Section):
    """Which latent components stand between the equations and the series."""

    # By default, each model decides which series carry a trend.
    trend: bool | None = None
    # By default, a series with a trend has these too.
    seasons: bool | None = None
    shifts: bool | None = None
    clusters: bool | None = None
    reference: Moment | None = None
    # Whether the model is scored against the baselines, and stacked with those that beat it.
    rivals: bool = True


class LeverRange(Section):
    range: tuple[float, float]
    safe: Literal["low", "high"] | None = None
    label: str = ""
    examples: str = ""

    def ends(self, name: str) -> tuple[float, float]:
        """The range of the lever of this name, checked."""
        low, high = self.range
        if low >= high:
            raise InputError(f"[levers.{name}]: range = [{low:g}, {high:g}]; put the low end first")
        return low, high


class Review(Section):
    # By default, the header of the file's own rate.
    rate_name: str = Field("", max_length=40)
    # For a year of programmes: the firm's total, and the most at any one site.
    budget: float | None = Field(None, ge=0)
    site_budget: float | None = Field(None, ge=0)

    @property
    def has_budget(self) -> bool:
        return self.budget is not None or self.site_budget is not None


class Sampling(Section):
    draws: int = Field(1000, ge=20, le=limits.DRAWS)
    warmup: int = Field(500, ge=50, le=limits.DRAWS)
    chains: int = Field(4, ge=2, le=limits.CHAINS)
    # NUTS's mean acceptance rate in the first attempt.
    target_accept: float = Field(0.88, gt=0, lt=1)
    attempts: int = Field(3, ge=1, le=3)
    method: Literal["auto", "nuts", "direct", "emulator"] = "auto"
    # The most calls of a user's model in one command.
    runs: int | None = Field(None, ge=200)


class StudySettings(Section):
    """The keys of a study file."""

    model: str
    title: str = ""
    caveats: list[str] = []
    seed: int = Field(0, ge=0, lt=2**32)
    # The times of a user's model in a run without data.
    times: list[float] | None = Field(None, min_length=1, max_length=limits.PERIODS)
    # When a user's function starts, if that is before the data's first row.
    start: Moment | None = None
    options: dict[str, Choice] = {}
    # Columns of the data that drive the model.
    inputs: list[str] = []
    # Columns of the data that may give warning of the main series.
    indicators: Annotated[list[str], AfterValidator(lambda given: [*dict.fromkeys(given)])] = Field(
        [], max_length=limits.INDICATORS
    )
    # By site: a NAICS code or a trade's name, in place of the file's and of the study's option.
    trades: dict[str, Choice] = {}
    data: DataSettings = DataSettings()
    survey: SurveySettings = SurveySettings()
    forecast: ForecastSettings = ForecastSettings()
    # A number fixes a parameter; a table gives it a prior. A vector may have a list.
    parameters: Annotated[dict[str, Value | list[Value]], BeforeValidator(as_tables)] = {}
    levers: dict[str, LeverRange] = {}
    observe: dict[str, Observe] = {}
    # Further outputs: each a formula or a function of the model's own.
    derived: dict[str, str | Function] = {}
    evidence: list[OutsideFigure] = []
    discrepancy: Discrepancy = Discrepancy()
    changes: list[Change] = []
    objective: Objective = Objective()
    interventions: list[Intervention] = []
    # Programmes that the site already has.
    in_place: list[str] = []
    # The causes in an event log that belong to each hazard.
    hazards: dict[str, list[str]] = {}
    review: Review = Review()
    sampling: Sampling = Sampling()
