"""Which latent components a series has, with the constants that a results folder records."""

from dataclasses import dataclass
from typing import Literal

from calibrate.model.learned import learned_priors
from calibrate.model.observation import Series
from calibrate.model.table import YEARS, Axis
from calibrate.settings.study import Discrepancy

_MOST_HARMONICS = 6


@dataclass(frozen=True)
class Event:
    """A level shift or an outlier that was found in the data, with the prior SD of its size."""

    period: int
    sd: float
    # None where it is common to all sites.
    site: int | None = None


@dataclass(frozen=True)
class RareEvents:
    """A spike-and-slab prior: in each period, with this chance, a normal jump of this SD."""

    chance: float
    sd: float
    found: tuple[Event, ...] = ()
    # If given, a future jump's SD is this many times the random walk's SD, but at most `sd`.
    wanders: float | None = None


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


def default_structure(series: Series, axis: Axis, wishes: Discrepancy) -> Structure:
    """A series with a trend has the other components too, unless the study says otherwise."""
    seasons = series.trend if wishes.seasons is None else wishes.seasons
    clusters = series.trend if wishes.clusters is None else wishes.clusters
    shifts = (series.trend or series.intercepts) if wishes.shifts is None else wishes.shifts
    years = YEARS[axis.period] if axis.period else 1 / len(axis)
    figures = learned_priors()
    # The figures of shifts are from industries' series, so they go with an industry's walk.
    wanders = figures["shifts"]["sd"] / figures["industry"]["wander"] if series.trend else None
    shift = RareEvents(years * figures["shifts"]["a_year"], figures["shifts"]["sd"], (), wanders)
    cluster = RareEvents(figures["clusters"]["a_period"], figures["clusters"]["sd"])
    return Structure(
        trend="damped" if series.trend else None,
        damping=figures["trend"]["damping"],
        harmonics=min(_MOST_HARMONICS, round(1 / years) // 2) if seasons and axis.period else 0,
        shifts=shift if shifts else None,
        clusters=cluster if clusters else None,
        intercepts=series.intercepts,
    )
