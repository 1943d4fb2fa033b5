"""What a latent component is, and which ones a series has.

The fit, the prior draws and the forecast all work through `Component`. A results folder records
each series' `Structure`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np
from scipy import special

from calibrate._core.arrays import Array, Floats, Integers, Values, padded_to
from calibrate.model.definition import Parameter
from calibrate.model.learned import learned_priors
from calibrate.model.observation import Series
from calibrate.model.table import YEARS, Axis
from calibrate.settings.study import Discrepancy
from calibrate.study.timeline import Timeline

_MOST_HARMONICS = 6
PREDICTS, FOLLOWS, NO_EVIDENCE = "predicts", "follows", "no evidence"


@dataclass(frozen=True)
class Event:
    """A level shift or an outlier that was found in the data, with the prior SD of its size."""

    period: int
    sd: float
    # None where it is common to all sites.
    site: int | None = None


@dataclass(frozen=True)
class Alternative:
    """Another account of a record's events: its chance, and its normal move in the final level."""

    chance: float
    mean: float
    sd: float


@dataclass(frozen=True)
class Doubt:
    """Accounts that exclude each other. The chance that they leave is that of the fitted one."""

    alternatives: tuple[Alternative, ...]
    site: int | None = None

    def moves(self, choices: Floats, scores: Floats) -> Floats:
        """Draws of the move in the level, from two standard normals."""
        chances, means, sds = np.transpose([*map(astuple, self.alternatives), (1.0, 0.0, 0.0)])
        chosen = np.searchsorted(chances.cumsum(), special.ndtr(choices))
        return np.asarray(means[chosen] + sds[chosen] * scores)


@dataclass(frozen=True)
class RareEvents:
    """A spike-and-slab prior: in each period, with this chance, a normal jump of this SD."""

    chance: float
    sd: float
    found: tuple[Event, ...] = ()
    # If given, a future jump's SD is this many times the random walk's SD, but at most `sd`.
    wanders: float | None = None
    # However calm the walk, it is taken to call for jumps of this SD.
    least_sd: float = 0.0
    doubts: tuple[Doubt, ...] = ()

    def jumps(self, scores: Floats, sd: Array, *, centred: bool) -> Floats:
        """Draws from standard normal scores: one in the outer tails gives one of the slab.

        A `centred` jump in a logarithm leaves the expected level as it is.
        """
        tail = np.minimum(special.ndtr(-np.abs(scores)) / self.chance, 0.5)
        jumps = -np.sign(scores) * special.ndtri(tail) * sd
        return np.where(tail < 0.5, jumps - sd**2 / 2 if centred else jumps, 0.0)


@dataclass(frozen=True)
class Indicator:
    """A leading indicator's test, at the lag in periods at which it tells most of the series."""

    indicator: str
    lag: int
    # What the series is multiplied by for one SD above the site's usual, with its 90% interval.
    ratio: float
    low: float
    high: float
    verdict: str
    # The column that it was divided by, if any.
    per: str


@dataclass(frozen=True)
class Structure:
    """The components of one series, apart from the study's dated changes."""

    trend: Literal["local linear", "damped"] | None = None
    # The share of a damped trend's slope that is left a year after the data end.
    damping: float = 1.0
    harmonics: int = 0
    shifts: RareEvents | None = None
    clusters: RareEvents | None = None
    intercepts: bool = False
    indicators: tuple[Indicator, ...] = ()

    def with_found(
        self,
        shifts: Sequence[Event] = (),
        clusters: Sequence[Event] = (),
        doubts: Sequence[Doubt] = (),
        damping: float | None = None,
    ) -> Self:
        """With what a record shows, in place of what any other showed."""
        return replace(
            self,
            damping=damping or learned_priors()["trend"]["damping"],
            shifts=self.shifts and replace(self.shifts, found=tuple(shifts), doubts=tuple(doubts)),
            clusters=self.clusters and replace(self.clusters, found=tuple(clusters)),
        )


def learned_shifts(years: float) -> RareEvents:
    """The prior of level shifts, in periods of so many years."""
    figures = learned_priors()["shifts"]
    return RareEvents(years * figures["a_year"], figures["sd"])


def default_structure(series: Series, axis: Axis, wishes: Discrepancy) -> Structure:
    """A series with a trend has the other components too, unless the study says otherwise."""
    seasons = series.trend if wishes.seasons is None else wishes.seasons
    clusters = series.trend if wishes.clusters is None else wishes.clusters
    shifts = (series.trend or series.intercepts) if wishes.shifts is None else wishes.shifts
    years = YEARS[axis.period] if axis.period else 1 / len(axis)
    figures = learned_priors()
    shift = learned_shifts(years)
    if series.trend:
        # The figures of shifts are from industries' series, so they go with an industry's walk.
        wanders = shift.sd / figures["industry"]["wander"]
        shift = replace(shift, wanders=wanders, least_sd=shift.sd / 2)
    cluster = RareEvents(figures["clusters"]["a_period"], figures["clusters"]["sd"])
    return Structure(
        trend="damped" if series.trend else None,
        damping=figures["trend"]["damping"],
        harmonics=min(_MOST_HARMONICS, round(1 / years) // 2) if seasons and axis.period else 0,
        shifts=shift if shifts else None,
        clusters=cluster if clusters else None,
        intercepts=series.intercepts,
    )


DEFAULT_SOURCE = "This package's default"
LEARNED_SOURCE = "Learned from real series (priors/latent.toml)"
# The key of a design whose first axis is the table's sites, and then a new site.
BY_SITE = "by_site"
# A "change" is dated by the study. A "shift" and a "cluster", or outlier, are found in the data.
ComponentKind = Literal[
    "trend", "season", "change", "spell", "shift", "cluster", "covariate", "indicator", "trade",
    "intercept",
]  # fmt: skip

_LEAST_YEARS_BETWEEN_KNOTS = 0.25
# What is written down can drift much faster than what happens.
_REPORTING_DRIFT = 3.0


@dataclass(frozen=True, eq=False)
class Scope:
    """What a component knows of its series: the link scale's unit, the times and the sites."""

    series: Series
    timeline: Timeline
    sites: int
    # The size of one unit on the link scale.
    unit: float
    # The position at which trends are zero.
    reference: float
    # The last period that holds a value. In a backtest, fitted periods follow it.
    last: int

    @property
    def label(self) -> str:
        return self.series.label or self.series.column

    @property
    def trend_unit(self) -> float:
        """The unit of a trend's priors."""
        return self.unit * (1.0 if self.series.direct else _REPORTING_DRIFT)

    @property
    def years(self) -> float:
        """Years in a step of position; without dates, the data's span counts as one."""
        axis = self.timeline.axis
        return YEARS[axis.period] if axis.period else 1 / (self._span or 1.0)

    @property
    def rate_unit(self) -> str:
        per = "a year" if self.timeline.axis.period else "over the data's span"
        return f"link scale, {per}"

    def coming(self, periods: int) -> Integers:
        """Those of the first `periods` that follow the data. A fit has no use for them."""
        return np.arange(self.last + 1, periods if periods > self.timeline.fitted else 0)

    def knots(self, periods: int, most: int) -> tuple[Floats, float]:
        """Where a random walk's steps begin, and their spacing. The data span at most `most`."""
        positions, step = self.timeline.axis.positions, self.timeline.axis.step
        least = max(_LEAST_YEARS_BETWEEN_KNOTS / self.years, self._span / most)
        spacing = step * max(1, math.ceil(least / step - 1e-9))
        beyond = max(periods - len(positions), 0)
        last = max(positions[periods - beyond - 1] + beyond * step, self.reference)
        count = max(1, math.ceil((last - positions[0]) / spacing - 1e-9))
        return positions[0] + spacing * np.arange(count), spacing

    @property
    def _span(self) -> float:
        positions = self.timeline.axis.positions
        return positions[self.timeline.fitted - 1] - positions[0]


@dataclass(frozen=True, eq=False)
class ScaledInnovations:
    """An effect of the form scale × (innovations @ basis), with `basis` as [innovation, period]."""

    name: str
    scale: str
    basis: Floats


@dataclass(frozen=True, eq=False)
class LinearForm:
    """As much of an effect as is linear. The sampler chooses its coordinates by it.

    Leaving a part out may slow the sampler, but never changes the posterior.
    """

    # Each coefficient's name, with the [period] that it multiplies.
    coefficients: Mapping[str, Floats] = field(default_factory=dict)
    innovations: ScaledInnovations | None = None
    # Each vector of standard normals that has no unknown scale, with its [entry, period].
    vectors: Mapping[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Component(ABC):
    """An additive term in one series, on the scale of its link function."""

    scope: Scope
    kind: ClassVar[ComponentKind]
    # Whether it is a part of the underlying level, or comes and goes about that level.
    lasting: ClassVar[bool]

    @property
    @abstractmethod
    def name(self) -> str:
        """Unique in a fit. Shapley effects count all its unknowns as one player of this name."""

    @property
    @abstractmethod
    def words(self) -> str:
        """What it is, in plain words that a sentence can use."""

    @abstractmethod
    def design(self, periods: int) -> Mapping[str, Floats]:
        """The arrays, known before the fit, that `effect` needs for the first `periods`.

        The last axis of each is the period. One called "basis" has a row for each innovation.
        """

    @abstractmethod
    def effect(self, values: Values, design: Values) -> Array:
        """[..., site, period] from values [..., site], in NumPy or JAX; 1 site serves for all."""

    def passing(self, values: Values, design: Values) -> Array:
        """The part of its effect that is no part of the underlying level."""
        return 0.0 if self.lasting else self.effect(values, design)

    @property
    def method(self) -> str:
        """What it is, as a statistician would say it."""
        return self.words

    @property
    def series(self) -> Series:
        return self.scope.series

    @property
    def column(self) -> str:
        return self.series.column

    @property
    def timeline(self) -> Timeline:
        return self.scope.timeline

    @property
    def unit(self) -> float:
        return self.scope.unit

    @property
    def key(self) -> str:
        """Covers all that `effect` reads, apart from its arguments."""
        return f"{type(self).__qualname__} {self.name} in {self.column}"

    def parameters(self) -> list[Parameter]:
        """Its scalar unknowns, with their default priors."""
        return []

    def innovations(self, periods: int) -> Mapping[str, int]:
        """The length of each vector of standard normals that the first `periods` need.

        A longer horizon appends to a vector, so the fitted entries keep their meaning. A
        vector that the fitted periods do not need is drawn afresh for a forecast.
        """
        return {}

    def linear_form(self, periods: int) -> LinearForm:
        """The linear part of its effect over the first `periods`, at the mean site."""
        return LinearForm()

    def steps(self, site: int) -> Sequence[float]:
        """The positions at which it moves a site's level for good, in one step."""
        return ()

    def padded(self, design: Values, periods: int, length: int) -> dict[str, Floats]:
        """Its design with zeros from `periods` to `length`, and for the innovations of those."""
        longer = self.innovations(length)
        added = sum(longer[name] - count for name, count in self.innovations(periods).items())
        padded = {}
        for key, array in design.items():
            rows = (len(array) + added,) if key == "basis" else array.shape[:-1]
            padded[key] = padded_to(array, (*rows, length))
        return padded


class Regression(Component):
    """A coefficient, which has the component's name, times a regressor that is known."""

    @abstractmethod
    def regressor(self, periods: int) -> Floats:
        """[site, period] with a new site last, or [period] where all sites have the same."""

    def size(self, values: Values) -> Array:
        """The effect of a regressor of 1."""
        return values[self.name]

    def design(self, periods: int) -> Mapping[str, Floats]:
        regressor = self.regressor(periods)
        return {BY_SITE if regressor.ndim == 2 else "shared": regressor}

    def effect(self, values: Values, design: Values) -> Array:
        [regressor] = design.values()
        return self.size(values)[..., None] * regressor

    def linear_form(self, periods: int) -> LinearForm:
        regressor = self.regressor(periods)
        at_mean_site = regressor[:-1].mean(axis=0) if regressor.ndim == 2 else regressor
        return LinearForm({self.name: at_mean_site})
