"""Common random numbers for the observation noise of two scenarios.

A lower level must never give a higher value in the same draw, or a what-if could put two
programmes in the wrong order by chance. One seed is enough for that where noise is a location and
a scale, as is a normal score or the gamma of a negative binomial. But NumPy draws counts and betas
by rejection, so one changed mean puts all the later draws out of step.

So each scenario is coupled to the forecast as fitted, by inversion. A value that was drawn as
fitted has a randomised probability integral transform (PIT), which is uniform. The scenario's value
is its own quantile at that uniform. It has exactly the scenario's distribution, and the draws as
fitted stay as they are.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np
from scipy import special, stats

from calibrate._core.arrays import Array, Booleans, Floats
from calibrate._core.distributions import stream
from calibrate.interventions.actions import Action
from calibrate.model import families

if TYPE_CHECKING:
    from calibrate.forecast.bands import Predictive

_Level = TypeVar("_Level")
# A parameter that differs by less than this part of its size has not changed.
_ROUND_OFF = 1e-12
# How near a uniform may come to 0 or 1, where quantiles are infinite.
_EDGE = 1e-15
# From this variance on, a count's Cornish-Fisher quantile is as exact as SciPy's distribution.
_NEARLY_NORMAL = 1e6


class SharedNoise:
    """The observation noise of a posterior predictive, for every scenario to share."""

    def __init__(self, as_fitted: Predictive) -> None:
        self._as_fitted = as_fitted
        joint, outputs, seed = as_fitted.joint, as_fitted.outputs, as_fitted.seed
        self._couplings = {
            each: Coupling(partial(joint.observe, each), outputs, seed, "noise", each.column)
            for each in joint.problem.series
        }

    def under(self, actions: Sequence[Action]) -> Predictive:
        """The posterior predictive with these interventions applied."""
        as_fitted, joint = self._as_fitted, self._as_fitted.joint
        outputs, series = joint.outputs(list(as_fitted.outputs), actions), {}
        for each, coupling in self._couplings.items():
            # These keep their values even where a user's `draw` takes its noise from elsewhere.
            same = joint.level(each, outputs) == joint.level(each, as_fitted.outputs)
            series[each.column] = np.where(
                same, as_fitted.series[each.column], coupling.at(outputs)
            )
        return replace(as_fitted, outputs=outputs, series=series)


def poisson_cases(expected: Floats, as_fitted: Floats, seed: int) -> Floats:
    """The cases behind a series of rates, from their expected number in a scenario and as fitted.

    With no intervention, the two are the same.
    """
    return Coupling(families.poisson, as_fitted, seed, "cases").at(expected)


class Coupling(Generic[_Level]):
    """Draws at any level that are in order with `draw(as_fitted, stream(seed, *purpose))`."""

    def __init__(
        self,
        draw: Callable[[_Level, np.random.Generator], Floats],
        as_fitted: _Level,
        seed: int,
        *purpose: str,
    ) -> None:
        self._draw, self._seed, self._purpose = draw, seed, purpose
        recorder = _CoupledGenerator(seed, purpose, earlier=())
        draw(as_fitted, recorder)
        self._calls = recorder.calls

    def at(self, level: _Level) -> Floats:
        return self._draw(level, _CoupledGenerator(self._seed, self._purpose, self._calls))


class _Distribution(Protocol):
    """One distribution for each cell. Its arguments are those of NumPy's method."""

    def pit(self, drawn: Floats, jitter: Floats) -> Floats:
        """The chance of less than `drawn`, and the share `jitter` of the chance of just that."""

    def quantile(self, chance: Floats) -> Floats: ...


class _Call:
    """One call of a generator, and the state in which it left the stream."""

    def __init__(
        self,
        distribution: Callable[..., _Distribution],
        arguments: Sequence[Array],
        drawn: Array,
        state: Mapping[str, Any],
    ) -> None:
        self.distribution, self.state = distribution, state
        # Copies, since a user's function may go on to change its arrays.
        self.arguments, self.drawn = [np.array(each) for each in arguments], np.array(drawn)
        # Each cell's PIT is worked out when a scenario first changes that cell.
        self._uniforms = np.full(self.drawn.shape, np.nan)

    def moved(self, arguments: Sequence[Array], jitter: Floats) -> Floats:
        """The draws, each at the same quantile under other arguments."""
        values = self.drawn.astype(float)
        changed = np.zeros(values.shape, dtype=bool)
        for old, new in zip(self.arguments, arguments, strict=True):
            changed |= ~(np.abs(new - old) <= _ROUND_OFF * np.abs(old))
        lacking = changed & np.isnan(self._uniforms)
        with np.errstate(invalid="ignore"):
            pit = self._at(lacking, self.arguments).pit(values[lacking], jitter[lacking])
            self._uniforms[lacking] = np.clip(pit, _EDGE, 1 - _EDGE)
            values[changed] = self._at(changed, arguments).quantile(self._uniforms[changed])
        return values

    def _at(self, cells: Booleans, arguments: Sequence[Array]) -> _Distribution:
        whole = (np.broadcast_to(each, cells.shape) for each in arguments)
        return self.distribution(*(each[cells].astype(float) for each in whole))


class _CoupledGenerator(np.random.Generator):
    """A named stream that records its draws by rejection, or couples them to recorded ones.

    The families, the baselines and a user's own `draw` all take it for a plain generator.
    """

    def __init__(self, seed: int, purpose: Sequence[str], earlier: Sequence[_Call]) -> None:
        super().__init__(stream(seed, *purpose).bit_generator)
        self._jitter = stream(seed, "coupling", *purpose)
        self._earlier = iter(earlier)
        self.calls: list[_Call] = []

    def poisson(self, lam: Array = 1.0, size: Any = None) -> Array:
        return self._draw(super().poisson, _Poisson, [lam], size)

    def binomial(self, n: Array, p: Array, size: Any = None) -> Array:
        return self._draw(super().binomial, _Binomial, [n, p], size)

    def negative_binomial(self, n: Array, p: Array, size: Any = None) -> Array:
        return self._draw(super().negative_binomial, _NegativeBinomial, [n, p], size)

    def beta(self, a: Array, b: Array, size: Any = None) -> Array:
        return self._draw(super().beta, _Beta, [a, b], size)

    def _draw(
        self,
        plain: Callable[..., Array],
        distribution: Callable[..., _Distribution],
        arguments: Sequence[Array],
        size: Any,
    ) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, arguments), () if size is None else size)
        earlier = next(self._earlier, None)
        if earlier and earlier.distribution is distribution and earlier.drawn.shape == shape:
            moved = earlier.moved(arguments, self._jitter.random(shape))
            # Otherwise an argument is out of range, and NumPy will say which.
            if np.isfinite(moved).all():
                self.bit_generator.state = earlier.state
                return moved.astype(earlier.drawn.dtype)
        drawn = plain(*arguments, size)
        self.calls.append(_Call(distribution, arguments, drawn, self.bit_generator.state))
        return drawn


class _Counts:
    """A distribution on the whole numbers, inverted many times faster than by SciPy's `ppf`."""

    def cdf(self, count: Floats, cells: Any) -> Floats:
        """At some of the cells, with a count for each of those."""
        raise NotImplementedError

    def pmf(self, count: Floats) -> Floats:
        raise NotImplementedError

    def cumulants(self) -> tuple[Floats, Floats, Floats | float]:
        """The mean, the variance, and the third cumulant over the variance."""
        raise NotImplementedError

    def pit(self, drawn: Floats, jitter: Floats) -> Floats:
        return self.cdf(drawn, ...) - (1 - jitter) * self.pmf(drawn)

    def quantile(self, chance: Floats) -> Floats:
        """Starts at the Cornish-Fisher approximation, which is seldom a step away."""
        mean, variance, skew = self.cumulants()
        score = special.ndtri(chance)
        count = np.maximum(np.rint(mean + np.sqrt(variance) * score + skew * (score**2 - 1) / 6), 0)
        up_to = self.cdf(count, ...)
        stepping = variance < _NEARLY_NORMAL
        low = np.flatnonzero(stepping & (up_to < chance))
        high = np.flatnonzero(stepping & (count > 0) & (up_to - self.pmf(count) >= chance))
        while len(low):
            count[low] += 1
            low = low[self.cdf(count[low], low) < chance[low]]
        while len(high):
            count[high] -= 1
            high = high[count[high] > 0]
            high = high[self.cdf(count[high] - 1, high) >= chance[high]]
        return np.asarray(count)


@dataclass(frozen=True)
class _Poisson(_Counts):
    mean: Floats

    def cdf(self, count: Floats, cells: Any) -> Floats:
        return np.asarray(special.pdtr(count, self.mean[cells]))

    def pmf(self, count: Floats) -> Floats:
        log_mass = special.xlogy(count, self.mean) - self.mean - special.gammaln(count + 1)
        return np.asarray(np.exp(log_mass))

    def cumulants(self) -> tuple[Floats, Floats, float]:
        return self.mean, self.mean, 1.0


@dataclass(frozen=True)
class _Binomial(_Counts):
    n: Floats
    p: Floats

    def cdf(self, count: Floats, cells: Any) -> Floats:
        misses = self.n[cells] - count
        return np.where(misses > 0, special.betainc(misses, count + 1, 1 - self.p[cells]), 1.0)

    def pmf(self, count: Floats) -> Floats:
        misses = self.n - count
        ways = (
            special.gammaln(self.n + 1) - special.gammaln(count + 1) - special.gammaln(misses + 1)
        )
        each = special.xlogy(count, self.p) + special.xlog1py(misses, -self.p)
        return np.where(misses >= 0, np.exp(ways + each), 0.0)

    def cumulants(self) -> tuple[Floats, Floats, Floats]:
        return self.n * self.p, self.n * self.p * (1 - self.p), 1 - 2 * self.p


@dataclass(frozen=True)
class _NegativeBinomial:
    """Only a user's `draw` calls for it. It can be too skewed for a start that is near."""

    n: Floats
    p: Floats

    def pit(self, drawn: Floats, jitter: Floats) -> Floats:
        counts = stats.nbinom(self.n, self.p)
        return np.asarray(counts.cdf(drawn) - (1 - jitter) * counts.pmf(drawn))

    def quantile(self, chance: Floats) -> Floats:
        return np.asarray(stats.nbinom.ppf(chance, self.n, self.p))


@dataclass(frozen=True)
class _Beta:
    a: Floats
    b: Floats

    def pit(self, drawn: Floats, jitter: Floats) -> Floats:
        # With a small shape, many draws round to 0 or to 1. Those are ties, as of a count.
        least, most = 1e-300, 1 - 1e-12
        below = special.betainc(self.a, self.b, np.clip(drawn, least, most))
        tied = [jitter * below, below + jitter * (1 - below)]
        return np.asarray(np.select([drawn < least, drawn > most], tied, below))

    def quantile(self, chance: Floats) -> Floats:
        return np.asarray(special.betaincinv(self.a, self.b, chance))
