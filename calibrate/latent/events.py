"""Level shifts and outliers: those found in the data, and those that may yet come.

A gradient sampler cannot move between dates, so `inference.events` settles when the past ones were,
and the fit estimates how large. Future ones are drawn from the spike-and-slab prior, whose normal
slab leaves every moment of a rate finite.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from calibrate._core.arrays import Array, Floats, Integers, Values, padded_to
from calibrate._core.links import POSITIVE
from calibrate.latent.component import BY_SITE, Component, LinearForm, RareEvents
from calibrate.latent.trend import walk_sd_name
from calibrate.model import families

# Sizes come in blocks, the spare ones idle, so that a refit seldom needs compiling again.
_BLOCK = 3
# How many past steps the random walk's SD counts for, in the size of those to come.
_PRIOR_STEPS = 2


@dataclass(frozen=True, eq=False)
class Events(Component):
    """Jumps of one kind in a series."""

    prior: RareEvents

    @property
    def name(self) -> str:
        """That of the found ones' standardised sizes, too."""
        return f"{self.column}_{self.kind}s"

    def innovations(self, periods: int) -> Mapping[str, int]:
        lengths = {self.name: self._slots}
        if coming := len(self._coming(periods)):
            lengths[self._ahead] = coming
        return lengths

    def design(self, periods: int) -> Mapping[str, Floats]:
        found, sites = self.prior.found, np.arange(self.scope.sites + 1)
        by_site, basis = np.zeros((len(sites), self._slots)), np.zeros((self._slots, periods))
        for slot, event in enumerate(found):
            by_site[:, slot] = event.site is None or sites == event.site
            basis[slot] = event.sd * self._paths(np.array([event.period]), periods)[0]
        design = {BY_SITE: by_site, "basis": basis}
        if len(coming := self._coming(periods)):
            design["ahead"] = self._paths(coming, periods)
        return design

    def padded(self, design: Values, periods: int, length: int) -> dict[str, Floats]:
        # Its design by site is [site, event], and has no periods to pad.
        return {**design, "basis": padded_to(design["basis"], (self._slots, length))}

    def effect(self, values: Values, design: Values) -> Array:
        effect = (values[self.name] * design[BY_SITE]) @ design["basis"]
        if "ahead" not in design:
            return effect
        scores = values[self._ahead][..., : len(design["ahead"])]
        return effect + self._jumps(scores, self._future_sd(values)) @ design["ahead"]

    def linear_form(self, periods: int) -> LinearForm:
        design = self.design(periods)
        shared = design[BY_SITE][:-1].mean(axis=0)
        return LinearForm(vectors={self.name: shared[:, None] * design["basis"]})

    def sizes(self, values: Values) -> Floats:
        """[draw, found event] on the link scale."""
        sds = np.array([event.sd for event in self.prior.found])
        return np.asarray(values[self.name][:, 0, : len(sds)] * sds)

    @abstractmethod
    def _paths(self, starts: Integers, periods: int) -> Floats:
        """[jump, period]: the effect of each, at a size of 1."""

    def _future_sd(self, values: Values) -> Array:
        """A calm series takes small steps, unless it has taken large ones already."""
        most = self.prior.sd * self.unit
        if self.prior.wanders is None:
            return most
        usual = self.prior.wanders * values[walk_sd_name(self.column)]
        common = np.array([each.site is None for each in self.prior.found], bool)
        squares = (self.sizes(values)[:, common] ** 2).sum(axis=1, keepdims=True)
        variance = (_PRIOR_STEPS * usual**2 + squares) / (_PRIOR_STEPS + common.sum())
        return np.minimum(np.sqrt(variance), most)[..., None]

    def _jumps(self, scores: Floats, sd: Array) -> Floats:
        """Draws of the spike-and-slab prior: a score in the outer tails gives one of the slab."""
        tail = np.minimum(special.ndtr(-np.abs(scores)) / self.prior.chance, 0.5)
        jumps = -np.sign(scores) * special.ndtri(tail) * sd
        if self.lasting and families.support(self.series) == POSITIVE:
            # A shift in a logarithm is centred so that it leaves the expected level as it is.
            jumps = jumps - sd**2 / 2
        return np.where(tail < 0.5, jumps, 0.0)

    def _coming(self, periods: int) -> Integers:
        """The periods after the data. A fit has no use for them."""
        forecasting = periods > self.timeline.fitted
        return np.arange(self.scope.last + 1, periods if forecasting else 0)

    @property
    def _slots(self) -> int:
        return _BLOCK * max(1, math.ceil(len(self.prior.found) / _BLOCK))

    @property
    def _ahead(self) -> str:
        return f"{self.name}_ahead"


class Shifts(Events):
    """Level shifts: the heavy tail of the trend's steps."""

    kind = "shift"
    words = "sudden steps"
    lasting = True

    def steps(self, site: int) -> Sequence[float]:
        own = (each for each in self.prior.found if each.site in (None, site))
        return [self.timeline.positions[each.period] for each in own]

    def _paths(self, starts: Integers, periods: int) -> Floats:
        after = np.where(np.arange(periods) >= starts[:, None], 1.0, 0.0)
        at_reference = np.where(self.timeline.positions[starts] <= self.scope.reference, 1.0, 0.0)
        return after - at_reference[:, None]


class Outliers(Events):
    """Additive outliers: single periods that stand apart, and do not move the level."""

    kind = "cluster"
    words = "one-off clusters"
    lasting = False

    def _paths(self, starts: Integers, periods: int) -> Floats:
        return np.where(np.arange(periods) == starts[:, None], 1.0, 0.0)
