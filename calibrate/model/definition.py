"""What a model tells the engine. Nothing here loads JAX: the equations load only when asked."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING, Any, Literal, Protocol

from calibrate._core.distributions import Prior, parse_prior
from calibrate._core.errors import InputError, unknown
from calibrate.model.layout import Layout
from calibrate.settings.data import SurveySettings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from calibrate._core.arrays import Floats
    from calibrate.model.equations import Equations
    from calibrate.model.observation import Observation, Series
    from calibrate.model.paper import Paper
    from calibrate.model.table import Axis, Table

Options = Mapping[str, str]
# The `verdict` in `parameters.csv` of a parameter that the user's series, above all, identify.
LEARNED = "learned from the data"


@dataclass(frozen=True)
class Parameter:
    """A parameter of the equations or of the observations, with its default and its prior."""

    name: str
    # The paper's value. None where there is none, as in a user's function with no default.
    default: float | None = None
    # With no prior, a fit holds the parameter at its default.
    prior: Prior | None = None
    label: str = ""
    unit: str = ""
    source: str = ""
    reason: str = ""
    # Where the equations make sense. Priors and interventions are kept inside.
    bounds: tuple[float, float] = (-math.inf, math.inf)
    # An "observation" parameter is fitted only where a series uses it, and the equations never
    # see it. A "setting" is set by an option alone.
    role: Literal["model", "observation", "setting"] = "model"
    # How far sites differ in a pooled fit: the prior median of their standard deviation, on the
    # log or logit scale where the parameter is bounded. With 0, all sites share one value.
    site_spread: float = 0.0
    # How a site could measure it, if it can, as in "a behaviour audit".
    measured_by: str = ""


@dataclass(frozen=True)
class Lever:
    """A parameter that people can move, with its range for indices and interventions."""

    name: str
    low: float
    high: float
    # The safe end of the range. With None, it is a sensitivity factor but no default intervention.
    safe: Literal["low", "high"] | None
    label: str = ""
    examples: str = ""
    caveat: str = ""
    # Whether its default intervention moves it only as far as a typical real programme would, and
    # not to its safe end. It needs the model's `injury_rate`.
    sized_by_evidence: bool = False
    # Whether it takes whole numbers only, as both its ends then are.
    whole: bool = False

    @property
    def ends(self) -> tuple[float, float]:
        """The safe end of its range, then the other."""
        return (self.high, self.low) if self.safe == "high" else (self.low, self.high)


@dataclass(frozen=True)
class Option:
    """A choice between variants of a model, such as two readings of its paper."""

    name: str
    # The first is the default.
    choices: tuple[str, ...]
    meaning: str
    # The values that each choice gives to parameters of the role "setting".
    settings: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # Whether a switch to each other choice is ranked as an intervention. It needs `settings`.
    intervention: bool = False
    # Whether the choices are competing accounts of the same data, which validation compares.
    rival: bool = False
    # Whether it chooses what a fit evaluates, and leaves a plain run as it is.
    of_fit: bool = False


@dataclass(frozen=True)
class Output:
    """A quantity that the equations give at each time."""

    name: str
    label: str = ""
    unit: str = ""
    # How its values over time make one figure over the horizon.
    over: Literal["mean", "last"] = "mean"
    # Observation parameters that multiply it on a fitted site.
    scales: tuple[str, ...] = ()
    # A minor output is left out of the report's charts.
    minor: bool = False
    # Other outputs in which it is linear, with their coefficients. Where their forecasts are
    # stacked with a baseline's, it follows them.
    linear_in: tuple[tuple[str, float], ...] = ()

    @property
    def words(self) -> str:
        """Its label, for the middle of a sentence."""
        if self.label[1:].islower():
            return self.label[0].lower() + self.label[1:]
        return self.label or self.name


@dataclass(frozen=True, eq=False)
class Finding:
    """A model's own part of the report, in plain text."""

    title: str
    paragraphs: Sequence[str] = ()
    table: pd.DataFrame | None = None
    figure: Figure | None = None
    # One sentence for the report's opening and the terminal.
    headline: str = ""


@dataclass(frozen=True)
class Trade:
    """A kind of work that has a published injury rate. Only the ratios of the rates are used."""

    code: str
    label: str
    rate: float
    also_called: tuple[str, ...] = ()


@dataclass(frozen=True)
class Claim:
    """One published figure or statement, beside what this implementation gives."""

    source: str
    quantity: str
    published: float | str
    ours: float | str
    # "extension" is a result that the paper's own methods could not give.
    verdict: Literal["reproduced", "partly", "not reproduced", "extension"]
    note: str = ""


class FittedModel(Protocol):
    """What a model's `findings` may ask of a fit.

    `scope.against_rivals` is "better", "level" or "worse": how it forecast beside the baselines.
    """

    @property
    def model(self) -> Model: ...

    @property
    def options(self) -> Options: ...

    @property
    def table(self) -> Table: ...

    @property
    def trades(self) -> Sequence[str]:
        """The code of each site's trade, for a model that has trades."""

    @property
    def parameters(self) -> pd.DataFrame:
        """The posterior's summary, as in `parameters.csv`."""

    @property
    def equations(self) -> Equations:
        """The equations that make the forecast."""

    @property
    def scope(self) -> FitScope: ...

    def values(self, draws: int | None = None, site: str | None = None) -> dict[str, Floats]:
        """Posterior draws of all that the equations read. With no `site`, those of a new one."""

    def outputs(self, draws: int | None = None, site: str | None = None) -> dict[str, Floats]:
        """Posterior draws of a site's outputs without observation noise, [draw, period]."""

    def window_means(self, outputs: Sequence[str], draws: int) -> pd.DataFrame:
        """Each output's forecast mean: a row for no intervention, then one for each by name."""


@dataclass(frozen=True, eq=False)
class FitScope:
    """What a fit was fitted to and what it forecasts, in the model's unit of time."""

    series: tuple[Series, ...]
    # By column: [site, fitted period], NaN where the likelihood has no term.
    observed: Mapping[str, Floats]
    # Whether a trend or a dated change stands between the equations and any series.
    has_discrepancy: bool
    period_length: float
    data_end: float
    window: Floats
    window_words: str
    # How the model forecast the latest data beside the baselines; None if it was not scored.
    against_rivals: Literal["better", "level", "worse"] | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """A model as the engine sees it: parameters, outputs, equations, and how data bear on them.

    `equations` and `observe` get the chosen options, as a dict of each option's choice by name.
    `findings` adds the model's own parts to the report, and `reproduce` checks its paper's figures.
    """

    name: str
    title: str
    parameters: tuple[Parameter, ...]
    outputs: tuple[Output, ...]
    # The output to minimise, unless the study says otherwise.
    objective: str
    # The times of a run without data, in `time_unit`.
    times: tuple[float, ...]
    layout: Layout
    equations: Callable[[Options], Equations]
    # How the columns of a table bear on the outputs.
    observe: Callable[[Table, Options], Observation]
    levers: tuple[Lever, ...] = ()
    options: tuple[Option, ...] = ()
    citation: str = ""
    # A key of `table.YEARS`. With None, dated rows are at times 0, 1, 2, ...
    time_unit: str | None = None
    # Where in its period a dated row is taken: 0 at the start, 0.5 in the middle.
    row_at: float = 0.0
    # Where interventions start by default. With "always", the equations cannot change midway.
    interventions_start: Literal["data_end", "time_zero", "always"] = "data_end"
    # What indices on the model vary by default.
    factors: Literal["levers", "all"] = "levers"
    survey: SurveySettings = field(default_factory=SurveySettings)
    caveats: tuple[str, ...] = ()
    # Whether the equations are known to move an output the wrong way. They then give no advice.
    has_wrong_signs: bool = False
    findings: Callable[[FittedModel], Sequence[Finding]] | None = None
    reproduce: Callable[[], Sequence[Claim]] | None = None
    # Its paper's study and conclusions, for the re-analysis.
    paper: Callable[[], Paper[Any]] | None = None
    # A small data file, of simulated or public rows, for `calibrate init`.
    template: Callable[[], str] | None = None
    # The output to which the measured effects of real programmes apply, if there is one.
    injury_rate: str | None = None
    # The choices of its option "trade", and `peers.csv` from a table and each site's code.
    trades: tuple[Trade, ...] = ()
    peers: Callable[[Table, Sequence[str]], pd.DataFrame] | None = None
    # For a user's program: the study's inputs that the equations take; the model once it has the
    # data's times and those inputs over time; and why some parameters cannot change midway, if so.
    inputs: tuple[str, ...] = ()
    with_data: Callable[[Axis, Mapping[str, tuple[Floats, Floats]]], Model] | None = None
    why_not_midway: Callable[[Collection[str]], str] | None = None

    def parameter(self, name: str, place: str = "") -> Parameter:
        for parameter in self.parameters:
            if parameter.name == name:
                return parameter
        known = [each.name for each in self.parameters if each.role != "setting"]
        raise unknown(f"parameter of {self.name}", name, known, place)

    def output(self, name: str, place: str = "") -> Output:
        for output in self.outputs:
            if output.name == name:
                return output
        raise unknown(f"output of {self.name}", name, [each.name for each in self.outputs], place)

    def option(self, name: str, place: str = "") -> Option:
        for option in self.options:
            if option.name == name:
                return option
        raise unknown(f"option of {self.name}", name, [each.name for each in self.options], place)

    def choose(self, chosen: Options, place: str = "") -> dict[str, str]:
        """Every option's choice, with the defaults filled in."""
        for name, choice in chosen.items():
            choices = self.option(name, place).choices
            if choice not in choices:
                raise unknown(name, choice, choices, place)
        return {option.name: chosen.get(option.name, option.choices[0]) for option in self.options}

    def defaults(self, options: Options) -> dict[str, float]:
        """The paper's values of everything that the equations read, under these options."""
        values = {
            parameter.name: parameter.default
            for parameter in self.parameters
            if parameter.default is not None and parameter.role != "observation"
        }
        for option in self.options:
            values |= option.settings.get(options.get(option.name, option.choices[0]), {})
        return values


def require_within_bounds(parameter: Parameter, value: float, place: str) -> None:
    low, high = parameter.bounds
    if not (math.isfinite(value) and low <= value <= high):
        raise InputError(
            f"{place}: {parameter.name} = {value:g} is out of range; use {low:g} to {high:g}"
        )


def read_parameters(file: Traversable) -> tuple[Parameter, ...]:
    """Parameters from a TOML file with one table each, whose keys are `Parameter`'s fields."""
    parameters = []
    for name, fields in tomllib.loads(file.read_text(encoding="utf-8")).items():
        bounds = tuple(map(float, fields.pop("bounds", (-math.inf, math.inf))))
        prior = fields.pop("prior", None)
        if prior is not None:
            prior = parse_prior(prior, f"{file.name}, {name}").within(*bounds)
        parameters.append(Parameter(name, prior=prior, bounds=(bounds[0], bounds[1]), **fields))
    return tuple(parameters)
