"""Level shifts and outliers: those found in the data, and those that may yet come.

A gradient sampler cannot move between dates, so `inference.events` settles when the past ones were,
and the fit estimates how large. The doubt about that choice enters the forecast. Future ones are
drawn from the spike-and-slab prior, whose normal slab leaves every moment of a rate finite.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers, Values, padded_to
from calibrate._core.links import POSITIVE
from calibrate.latent.component import BY_SITE, Component, Doubt, Event, LinearForm, RareEvents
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
        if coming := len(self.scope.coming(periods)):
            lengths[self._ahead] = coming
        return lengths

    def design(self, periods: int) -> Mapping[str, Floats]:
        by_site = padded_to(self._at_sites(self.prior.found), (self.scope.sites + 1, self._slots))
        basis = np.zeros((self._slots, periods))
        for slot, event in enumerate(self.prior.found):
            basis[slot] = event.sd * self._paths(np.array([event.period]), periods)[0]
        design = {BY_SITE: by_site, "basis": basis}
        if len(coming := self.scope.coming(periods)):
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
        centred = self.lasting and families.support(self.series) == POSITIVE
        jumps = self.prior.jumps(scores, self._future_sd(values), centred=centred)
        return effect + jumps @ design["ahead"]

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

    def _at_sites(self, jumps: Sequence[Event | Doubt]) -> Floats:
        """[site, jump]: 1 where it applies. A new site is last."""
        sites = range(self.scope.sites + 1)
        return np.array([[each.site in (None, site) for each in jumps] for site in sites], float)

    def _future_sd(self, values: Values) -> Array:
        """A calm series takes smaller steps, unless it has taken large ones already."""
        most = self.prior.sd * self.unit
        if self.prior.wanders is None:
            return most
        usual = self.prior.wanders * values[walk_sd_name(self.column)]
        usual = np.maximum(usual, self.prior.least_sd * self.unit)
        common = np.array([each.site is None for each in self.prior.found], bool)
        squares = (self.sizes(values)[:, common] ** 2).sum(axis=1, keepdims=True)
        variance = (_PRIOR_STEPS * usual**2 + squares) / (_PRIOR_STEPS + common.sum())
        return np.minimum(np.sqrt(variance), most)[..., None]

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

    def innovations(self, periods: int) -> Mapping[str, int]:
        lengths = dict(super().innovations(periods))
        if doubts := self._doubts(periods):
            lengths[self._doubt] = 2 * len(doubts)
        return lengths

    def design(self, periods: int) -> Mapping[str, Floats]:
        """Its design by site has a column for each doubt, after those of the found shifts."""
        design = dict(super().design(periods))
        design[BY_SITE] = np.hstack([design[BY_SITE], self._at_sites(self._doubts(periods))])
        return design

    def effect(self, values: Values, design: Values) -> Array:
        found, doubted = design[BY_SITE][:, : self._slots], design[BY_SITE][:, self._slots :]
        effect = super().effect(values, {**design, BY_SITE: found})
        if not doubted.size:
            return effect
        scores = values[self._doubt][:, 0].T
        triples = zip(self.prior.doubts, scores[::2], scores[1::2], strict=True)
        moves = np.array([doubt.moves(a, b) for doubt, a, b in triples])
        # They move the level as a shift in the first period after the data would.
        return effect + (doubted @ moves).T[..., None] * design["ahead"][0]

    def _doubts(self, periods: int) -> Sequence[Doubt]:
        return self.prior.doubts if len(self.scope.coming(periods)) else ()

    @property
    def _doubt(self) -> str:
        return f"{self.name}_doubt"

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
