"""A predictive distribution for each cell, as a finite mixture."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from calibrate._core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Mixture:
    """Negative binomials for counts, or else log-normals. Each array is [component, ...]."""

    weights: Floats
    means: Floats
    # The squared coefficient of variation, apart from a count's Poisson part.
    squared_cvs: Floats
    counts: bool

    @property
    def mean(self) -> Floats:
        return self._mixed(self.means)

    def at(self, period: int) -> "Mixture":
        """One place on the last axis."""
        at = (..., period)
        return Mixture(self.weights[at], self.means[at], self.squared_cvs[at], self.counts)

    def log_densities(self, values: Floats) -> Floats:
        """Each component's, up to a term that they share."""
        if not self.counts:
            variance = np.log1p(self.squared_cvs)
            return np.asarray(-(self._scores(values) ** 2 + np.log(variance)) / 2)
        shape, odds = 1 / self.squared_cvs, self.means * self.squared_cvs
        ways = special.gammaln(values + shape) - special.gammaln(shape)
        return np.asarray(ways + special.xlogy(values, odds) - (values + shape) * np.log1p(odds))

    def at_most(self, values: Floats) -> Floats:
        if not self.counts:
            return self._mixed(special.ndtr(self._scores(values)))
        chance = 1 / (1 + self.means * self.squared_cvs)
        return self._mixed(special.betainc(1 / self.squared_cvs, values + 1, chance))

    def at_least(self, values: Floats) -> Floats:
        if not self.counts:
            return self._mixed(special.ndtr(-self._scores(values)))
        odds = self.means * self.squared_cvs
        return self._mixed(special.betainc(values, 1 / self.squared_cvs, odds / (1 + odds)))

    def quantile(self, level: float) -> Floats:
        """By bisection, from the bound of Markov's inequality."""
        mean = self.mean
        low, high = 0 * mean, mean / (1 - level)
        if self.counts:
            low, high = low - 1, np.ceil(high)
        steps = int(np.log2(np.nanmax(high, initial=0) + 1)) + 1 if self.counts else 24
        for _ in range(steps):
            middle = np.ceil((low + high) / 2) if self.counts else (low + high) / 2
            enough = self.at_most(middle) >= level
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high + 0.0

    def _scores(self, values: Floats) -> Floats:
        variance = np.log1p(self.squared_cvs)
        return np.asarray((np.log(values / self.means) + variance / 2) / np.sqrt(variance))

    def _mixed(self, each: Floats) -> Floats:
        return np.asarray((self.weights * each).sum(axis=0))
