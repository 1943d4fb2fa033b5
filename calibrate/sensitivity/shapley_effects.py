"""Shapley effects: shares of an output's variance among inputs that are correlated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from threadpoolctl import threadpool_limits

from calibrate._core.arrays import Floats, Integers
from calibrate._core.errors import InputError

# Each order of the players costs a Cholesky factor. With more samples, rows share an order.
_MOST_ORDERS = 2048
_LEAST_ORDERS = 32
_CELLS_IN_A_CALL = 4_000_000
# An output that varies by less than this part of its size is round-off.
_ROUND_OFF = 1e-12


@dataclass(frozen=True, eq=False)
class ShapleyEffects:
    """Each player's share, with the 90% interval of its sampling error. NaN means undefined."""

    value: Floats
    low: Floats
    high: Floats
    # The output's variance under the copula over that under the draws. Far from 1, the copula
    # misses the draws' dependence, and the shares describe another distribution.
    variance_ratio: float
    evaluations: int

    @property
    def copula_holds(self) -> bool:
        return not (self.variance_ratio < 2 / 3 or self.variance_ratio > 3 / 2)


def shapley_effects(
    draws: Floats,
    evaluate: Callable[[Floats], Floats],
    samples: int,
    seed: int,
    groups: Sequence[Sequence[int]] | None = None,
) -> ShapleyEffects:
    """Shapley effects of the columns of `draws`, or of `groups` that hold each column once.

    Each sample conditions on the players one by one, in a random order. A player's contribution is
    the fall in half the squared difference from the sample's own output, whose expectation is the
    fall in the conditional variance. That takes about samples × (players + 1) evaluations.

    Chance correlations among the draws give an inert player about its columns / (2 × draws).
    """
    players = _players(groups, draws.shape[1])
    actual = _finite(evaluate(draws), "draws")
    if np.ptp(actual) <= _ROUND_OFF * np.abs(actual).max():
        undefined = np.full(len(players), np.nan)
        return ShapleyEffects(undefined, undefined, undefined, np.nan, len(draws))

    rng = np.random.default_rng(seed)
    copula = _Copula(draws)
    pairs = int(np.clip(samples, _LEAST_ORDERS, _MOST_ORDERS)) // 2
    rows = max(1, -(-samples // (2 * pairs)))
    forward = rng.permuted(np.tile(np.arange(len(players)), (pairs, 1)), axis=1)
    # A player who comes early in one order comes late in its reverse, so their errors offset.
    orders = np.stack([forward, forward[:, ::-1]], axis=1).reshape(2 * pairs, -1)

    points = (len(players) + 1) * rows
    at_once = max(1, _CELLS_IN_A_CALL // (points * draws.shape[1]))
    contributions = np.empty(orders.shape)
    for first in range(0, len(orders), at_once):
        some = orders[first : first + at_once]
        # On matrices this small, BLAS's threads mostly wait for each other.
        with threadpool_limits(1, "blas"):
            scores = np.stack([copula.walk([players[i] for i in each], rows, rng) for each in some])
        inputs = copula.values(scores.reshape(-1, draws.shape[1]))
        outputs = _finite(evaluate(inputs), "points near the draws").reshape(scores.shape[:-1])
        unexplained = ((outputs - outputs[:, -1:]) ** 2).mean(axis=2) / 2
        np.put_along_axis(
            contributions[first : first + at_once], some, -np.diff(unexplained), axis=1
        )

    by_pair = contributions.reshape(pairs, 2, -1).mean(axis=1)
    totals = by_pair.sum(axis=1, keepdims=True)
    variance = totals.mean()
    with np.errstate(invalid="ignore"):
        value = by_pair.mean(axis=0) / variance
        error = (by_pair - value * totals).std(axis=0, ddof=1) / (variance * np.sqrt(pairs))
    margin = stats.t.ppf(0.95, pairs - 1) * error
    ratio = float(variance / actual.var(ddof=1))
    evaluations = len(draws) + len(orders) * points
    return ShapleyEffects(value, value - margin, value + margin, ratio, evaluations)


class _Copula:
    """A Gaussian copula with the draws' empirical marginals."""

    def __init__(self, draws: Floats) -> None:
        count = len(draws)
        self._sorted = np.sort(draws.T, axis=1)
        self._levels = special.ndtri((np.arange(count) + 0.5) / count)
        scores = special.ndtri((stats.rankdata(draws, axis=0) - 0.5) / count)
        scores -= scores.mean(axis=0)
        lengths = np.linalg.norm(scores, axis=0)
        scores /= np.where(lengths > 0, lengths, 1.0)
        self._correlation = scores.T @ scores
        # The excess keeps the factor defined where one column repeats another.
        np.fill_diagonal(self._correlation, 1 + 1e-9)

    def walk(self, players: Sequence[Integers], rows: int, rng: np.random.Generator) -> Floats:
        """Normal scores [players known, row, column], given one more player at each step."""
        columns = np.concatenate(players)
        factor = np.empty_like(self._correlation)
        factor[:, columns] = np.linalg.cholesky(self._correlation[np.ix_(columns, columns)]).T
        # The factor is triangular, so the first shocks alone settle the first players.
        other, own = rng.standard_normal((2, rows, len(columns)))
        ends = np.cumsum([0, *map(len, players)])
        known = np.arange(len(columns)) < ends[:, None, None]
        shocks = np.where(known, own, other)
        return np.asarray(shocks.reshape(-1, len(columns)) @ factor).reshape(shocks.shape)

    def values(self, scores: Floats) -> Floats:
        pairs = zip(scores.T, self._sorted, strict=True)
        return np.array([np.interp(score, self._levels, column) for score, column in pairs]).T


def _players(groups: Sequence[Sequence[int]] | None, columns: int) -> list[Integers]:
    if groups is None:
        groups = [[column] for column in range(columns)]
    players = [np.array(group, dtype=np.int64) for group in groups]
    if sorted(column for group in groups for column in group) != list(range(columns)):
        raise ValueError(f"the groups must hold each of the {columns} columns once")
    return players


def _finite(outputs: Floats, where: str) -> Floats:
    outputs = np.asarray(outputs, dtype=float)
    if failed := np.count_nonzero(~np.isfinite(outputs)):
        raise InputError(
            f"Shapley effects: the model gave no finite result at {failed:,} of "
            f"{outputs.size:,} {where}; narrow the priors to where it runs"
        )
    return outputs
