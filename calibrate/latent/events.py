"""Level shifts and one-off clusters: those found in the data, and those that may yet come.

A gradient sampler cannot move between dates, so `search` settles when the past ones were, and the
fit estimates how large. Future ones are drawn from the spike-and-slab prior, whose normal slab
leaves every moment of a rate finite.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from calibrate._core.arrays import Array, Floats, Integers, Values
from calibrate._core.links import POSITIVE
from calibrate.latent.component import BY_SITE, LinearForm
from calibrate.latent.scope import Scope
from calibrate.latent.structure import RareEvents
from calibrate.model import families
from calibrate.model.definition import Parameter

# Sizes come in blocks, the spare ones idle, so that a refit seldom needs compiling again.
_BLOCK = 3
# How many past steps the wander counts for, in the size of those to come.
_PRIOR_STEPS = 2


@dataclass(frozen=True, eq=False)
class Events:
    """Jumps of one kind in a series."""

    scope: Scope
    prior: RareEvents
    kind: ClassVar[str]
    lasting: ClassVar[bool]

    @property
    def name(self) -> str:
        """That of the found ones' standardised sizes, too."""
        return f"{self.column}_{self.kind}s"

    @property
    def column(self) -> str:
        return self.scope.series.column

    @property
    def words(self) -> str:
        return "sudden steps" if self.lasting else "one-off clusters"

    def parameters(self) -> list[Parameter]:
        return []

    def innovations(self, periods: int) -> Mapping[str, int]:
        coming = len(self._coming(periods))
        return {self.name: self._slots} | ({self._ahead: coming} if coming else {})

    def design(self, periods: int) -> Mapping[str, Floats]:
        found, sites = self.prior.found, np.arange(self.scope.sites + 1)
        by_site, basis = np.zeros((len(sites), self._slots)), np.zeros((self._slots, periods))
        for slot, event in enumerate(found):
            by_site[:, slot] = event.site is None or sites == event.site
            basis[slot] = event.sd * self._paths(np.array([event.period]), periods)[0]
        coming = self._coming(periods)
        ahead = {"ahead": self._paths(coming, periods)} if len(coming) else {}
        return {BY_SITE: by_site, "basis": basis, **ahead}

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

    def _paths(self, starts: Integers, periods: int) -> Floats:
        """[jump, period]: the effect of each, at a size of 1."""
        if not self.lasting:
            return np.where(np.arange(periods) == starts[:, None], 1.0, 0.0)
        positions = self.scope.timeline.positions
        at_reference = positions[starts, None] <= self.scope.reference
        return 1.0 * (np.arange(periods) >= starts[:, None]) - at_reference

    def _future_sd(self, values: Values) -> Array:
        """A calm series takes small steps, unless it has taken large ones already."""
        most = self.prior.sd * self.scope.unit
        if self.prior.wanders is None:
            return most
        usual = self.prior.wanders * values[f"{self.column}_trend_wander"]
        common = np.array([each.site is None for each in self.prior.found], bool)
        squares = (self.sizes(values)[:, common] ** 2).sum(axis=1, keepdims=True)
        variance = (_PRIOR_STEPS * usual**2 + squares) / (_PRIOR_STEPS + common.sum())
        return np.minimum(np.sqrt(variance), most)[..., None]

    def _jumps(self, scores: Floats, sd: Array) -> Floats:
        """Draws of the spike-and-slab prior: a score in the outer tails gives one of the slab."""
        tail = np.minimum(special.ndtr(-np.abs(scores)) / self.prior.chance, 0.5)
        # A shift in a logarithm is centred so that it leaves the expected level as it is.
        keeps_mean = self.lasting and families.support(self.scope.series) == POSITIVE
        jumps = -np.sign(scores) * special.ndtri(tail) * sd - keeps_mean * sd**2 / 2
        return np.where(tail < 0.5, jumps, 0.0)

    def _coming(self, periods: int) -> Integers:
        """The periods after the data. A fit has no use for them."""
        forecasting = periods > self.scope.timeline.fitted
        return np.arange(self.scope.last + 1, periods if forecasting else 0)

    @property
    def _slots(self) -> int:
        return _BLOCK * max(1, math.ceil(len(self.prior.found) / _BLOCK))

    @property
    def _ahead(self) -> str:
        return f"{self.name}_ahead"


class Shifts(Events):
    """Level shifts: the heavy tail of the trend's steps."""

    kind, lasting = "shift", True


class Clusters(Events):
    """Additive outliers: single periods that stand apart, and do not move the level."""

    kind, lasting = "cluster", False
