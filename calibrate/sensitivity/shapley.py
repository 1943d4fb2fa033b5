"""Shapley effects: shares of an output's variance among inputs that are correlated."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special, stats
from threadpoolctl import threadpool_limits

from calibrate._core.arrays import Floats, Integers
from calibrate._core.distributions import stream
from calibrate._core.errors import InputError
from calibrate._core.notices import tell
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import objective, site_shares
from calibrate.sensitivity.experiment import ROUND_OFF, Experiment
from calibrate.sensitivity.findings import Design, Indices

# Each order of the players costs a Cholesky factor. With more samples, rows share an order.
_MOST_ORDERS = 2048
_LEAST_ORDERS = 32
_CELLS_IN_A_CALL = 4_000_000
# The most uncertain numbers that a forecast may depend on.
_MOST_COLUMNS = 400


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
    def copula_misses(self) -> bool:
        return self.variance_ratio < 2 / 3 or self.variance_ratio > 3 / 2

    def rows(self, output: str, players: Sequence[str]) -> pd.DataFrame:
        """As `sensitivity.csv` has them."""
        labels = {"output": output, "time": "", "factor": players, "index": "shapley"}
        return pd.DataFrame({**labels, "value": self.value, "low": self.low, "high": self.high})


def shapley_effects(
    draws: Floats,
    evaluate: Callable[[Floats], Floats],
    samples: int,
    seed: int,
    owners: Sequence[int] = (),
) -> ShapleyEffects:
    """Shapley effects of the columns of `draws`, or of groups: `owners` has each one's player.

    Each sample conditions on the players one by one, in a random order. A player's contribution is
    the fall in half the squared difference from the sample's own output, whose expectation is the
    fall in the conditional variance. That takes about samples × (players + 1) evaluations.

    Chance correlations among the draws give an inert player about its columns / (2 × draws).
    """
    owners = owners or range(draws.shape[1])
    players = [np.flatnonzero(np.equal(owners, each)) for each in range(max(owners) + 1)]
    actual = _finite(evaluate(draws), "draws")
    if np.ptp(actual) <= ROUND_OFF * np.abs(actual).max():
        undefined = np.full(len(players), np.nan)
        return ShapleyEffects(undefined, undefined, undefined, np.nan, len(draws))

    rng = np.random.default_rng(seed)
    copula = _Copula(draws)
    pairs = int(np.clip(samples, _LEAST_ORDERS, _MOST_ORDERS)) // 2
    rows = max(1, math.ceil(samples / (2 * pairs)))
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


def _finite(outputs: Floats, where: str) -> Floats:
    outputs = np.asarray(outputs, dtype=float)
    if failed := np.count_nonzero(~np.isfinite(outputs)):
        raise InputError(
            f"Shapley effects: the model gave no finite result at {failed:,} of "
            f"{outputs.size:,} {where}; narrow the priors to where it runs"
        )
    return outputs


def on_model(experiment: Experiment, samples: int | None, seed: int) -> Indices:
    """Shapley effects of an experiment's factors on its objective.

    The factors are independent, so the copula is exact.
    """
    draws = stream(seed, "shapley").random((65_536, len(experiment.inputs)))

    def evaluate(unit: Floats) -> Floats:
        return experiment.evaluate_all("Shapley effects", unit)[:, experiment.focus]

    samples = samples or 4 * experiment.equations.batching.samples
    shares = shapley_effects(draws, evaluate, samples, seed, experiment.owners)
    design = experiment.design(samples, shares.evaluations, seed)
    return Indices.of("shapley", [shares.rows(design.objective, experiment.names)], design)


def on_forecast(forecast: Forecast, samples: int | None, seed: int) -> Indices:
    """Shapley effects of the parameters on the forecast. A latent component is one player.

    They are undefined where the copula misses the posterior.
    """
    problem, joint = forecast.problem, forecast.own().known_sites()
    bearing = _bearing(joint)
    if not bearing:
        raise InputError(
            "the objective depends on no fitted parameter, so it has no variance to share"
        )
    widths = [joint.values[name][0].size for name in bearing]
    if sum(widths) > _MOST_COLUMNS:
        raise InputError(
            f"the forecast depends on {sum(widths)} uncertain numbers, and Shapley effects take up "
            f"to {_MOST_COLUMNS}; fit fewer sites"
        )
    player_of = {
        name: component.name
        for component in problem.discrepancy.components
        for name in (
            *(each.name for each in component.parameters()),
            *component.innovations(len(problem.timeline.axis)),
        )
    }
    owners, players = pd.Series([player_of.get(name, name) for name in bearing]).factorize()
    edges = np.cumsum(widths)[:-1]

    def evaluate(matrix: Floats) -> Floats:
        results = []
        for part in np.array_split(matrix, 1 + len(matrix) * len(joint.sites) // 32_768):
            some = joint.take(np.zeros(len(part), dtype=int))
            changed = {
                name: columns.reshape(some.values[name].shape)
                for name, columns in zip(bearing, np.hsplit(part, edges), strict=True)
            }
            results.append(_objective(replace(some, values=some.values | changed)))
        return np.concatenate(results)

    draws = np.hstack([joint.values[name].reshape(len(joint), -1) for name in bearing])
    samples = samples or 8 * joint.equations.batching.samples
    shares = shapley_effects(draws, evaluate, samples, seed, np.repeat(owners, widths).tolist())
    runs = shares.evaluations * len(joint.sites)
    design = Design(samples, runs, seed, "fit", problem.goal.output.name)
    table = shares.rows(design.objective, list(players))
    if shares.copula_misses:
        table[["value", "low", "high"]] = np.nan
        design = replace(design, missed_variance_ratio=shares.variance_ratio)
        tell(*design.notices)
    return Indices.of("shapley", [table], design)


def _objective(joint: JointDraws) -> Floats:
    name = joint.problem.goal.output.name
    return np.asarray(objective(joint, joint.outputs([name])[name]) @ site_shares(joint))


def _bearing(joint: JointDraws) -> list[str]:
    """The uncertain values that move the objective when they are swapped between draws."""
    count = min(64, joint.equations.batching.chunk)
    few = joint.take(np.linspace(0, len(joint) - 1, count).astype(int))
    unswapped = _objective(few)

    def moves(name: str) -> bool:
        swapped = _objective(replace(few, values=few.values | {name: few.values[name][::-1]}))
        return bool(np.abs(swapped - unswapped).max() > ROUND_OFF * np.abs(unswapped).max())

    return [name for name, each in few.values.items() if np.ptp(each, axis=0).any() and moves(name)]
