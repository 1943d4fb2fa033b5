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

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import special, stats

from calibrate._core.arrays import Array, Booleans, Floats
from calibrate._core.distributions import stream

# One of SciPy's distributions, whose arguments are those of NumPy's method.
_Family = Any
_Level = TypeVar("_Level")
# A parameter that differs by less than this part of its size has not changed.
_ROUND_OFF = 1e-12
# How near a uniform may come to 0 or 1, where quantiles are infinite.
_EDGE = 1e-15
# From this variance on, a count's Cornish-Fisher quantile is as exact as SciPy's distribution.
_NEARLY_NORMAL = 1e6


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


class _Call:
    """One call of a generator, and the state in which it left the stream."""

    def __init__(
        self, family: _Family, arguments: Sequence[Array], drawn: Array, state: Mapping[str, Any]
    ) -> None:
        self.family, self.state = family, state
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

        def at(cells: Booleans, given: Sequence[Array]) -> list[Floats]:
            return [np.broadcast_to(each, cells.shape)[cells].astype(float) for each in given]

        with np.errstate(invalid="ignore", divide="ignore"):
            pit = _pit(self.family, at(lacking, self.arguments), values[lacking], jitter[lacking])
            self._uniforms[lacking] = np.clip(pit, _EDGE, 1 - _EDGE)
            chances = self._uniforms[changed]
            values[changed] = _quantile(self.family, at(changed, arguments), chances)
        return values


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
        return self._draw(super().poisson, stats.poisson, [lam], size)

    def binomial(self, n: Array, p: Array, size: Any = None) -> Array:
        return self._draw(super().binomial, stats.binom, [n, p], size)

    def negative_binomial(self, n: Array, p: Array, size: Any = None) -> Array:
        return self._draw(super().negative_binomial, stats.nbinom, [n, p], size)

    def beta(self, a: Array, b: Array, size: Any = None) -> Array:
        return self._draw(super().beta, stats.beta, [a, b], size)

    def _draw(
        self, plain: Callable[..., Array], family: _Family, arguments: Sequence[Array], size: Any
    ) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, arguments), () if size is None else size)
        earlier = next(self._earlier, None)
        if earlier and earlier.family is family and earlier.drawn.shape == shape:
            moved = earlier.moved(arguments, self._jitter.random(shape))
            # Otherwise an argument is out of range, and NumPy will say which.
            if np.isfinite(moved).all():
                self.bit_generator.state = earlier.state
                return moved.astype(earlier.drawn.dtype)
        drawn = plain(*arguments, size)
        self.calls.append(_Call(family, arguments, drawn, self.bit_generator.state))
        return drawn


def _cdf(family: _Family, arguments: Sequence[Floats], counts: Floats) -> Floats:
    # Most draws are Poisson, and SciPy's checks of the arguments would take much of the time.
    cdf = special.pdtr if family is stats.poisson else family.cdf
    return np.asarray(cdf(counts, *arguments))


def _pit(family: _Family, arguments: Sequence[Floats], drawn: Floats, jitter: Floats) -> Floats:
    """The chance of less than `drawn`, and the share `jitter` of the chance of just that."""
    if family is not stats.beta:
        up_to = _cdf(family, arguments, drawn)
        return np.asarray(up_to - (1 - jitter) * family.pmf(drawn, *arguments))
    # With a small shape, many draws round to 0 or to 1. Those are ties, as of a count.
    least, most = 1e-300, 1 - 1e-12
    below = family.cdf(np.clip(drawn, least, most), *arguments)
    tied = [jitter * below, below + jitter * (1 - below)]
    return np.asarray(np.select([drawn < least, drawn > most], tied, below))


def _quantile(family: _Family, arguments: Sequence[Floats], chance: Floats) -> Floats:
    """As SciPy's `ppf`, but many times faster for Poisson and binomial counts.

    Those start at the Cornish-Fisher approximation, which is seldom a step away. A negative
    binomial can be too skewed for that, and only a user's `draw` calls for one.
    """
    if family not in (stats.poisson, stats.binom):
        return np.asarray(family.ppf(chance, *arguments))

    def reaches(counts: Floats, cells: Any) -> Booleans:
        up_to = _cdf(family, [each[cells] for each in arguments], counts)
        return np.asarray(up_to >= chance[cells])

    mean, variance, skewness = family.stats(*arguments, moments="mvs")
    score, skewness = special.ndtri(chance), np.where(variance > 0, skewness, 0.0)
    guess = mean + np.sqrt(variance) * (score + skewness * (score**2 - 1) / 6)
    count = np.maximum(np.rint(guess), 0)
    enough, stepping = reaches(count, ...), variance < _NEARLY_NORMAL
    low, high = np.flatnonzero(stepping & ~enough), np.flatnonzero(stepping & enough)
    while len(low):
        count[low] += 1
        low = low[~reaches(count[low], low)]
    while len(high):
        high = high[count[high] > 0]
        high = high[reaches(count[high] - 1, high)]
        count[high] -= 1
    return np.asarray(count)
