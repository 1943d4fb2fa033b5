"""The game's rest points, their stability, and which of them runs end up at, for many draws."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import qmc

from calibrate._core.arrays import Array, Floats, Integers, Values
from calibrate.model import Equations, Schedule

from . import game

SHARES = ["supervision", "compliance_1", "compliance_2"]
EIGENVALUES = ["eigenvalue_1", "eigenvalue_2", "eigenvalue_3"]
# A centre is circled for ever. At a marginal point, a zero eigenvalue makes any approach slow.
NOT_REPELLING = ("stable", "centre", "marginal")

_GUESSES = (0.1, 0.5, 0.9)
_ITERATIONS = 30
_ZERO = 1e-9
_SAME_POINT = 1e-6

YEARS_AHEAD = 400
# Years on from the reference time: every step of the integrator at first, then more sparsely.
_AHEAD = np.concatenate([np.arange(0, 60, 0.125), np.arange(60, YEARS_AHEAD + 0.5, 0.5)])
_LATE = _AHEAD >= 0.75 * YEARS_AHEAD
# A run belongs to a rest point if its late mean is this near, as that of a cycle is to its centre.
_NEAR = 0.05
# The destination of a run that nears no rest point.
NOWHERE = -1


def equilibria(values: Values) -> pd.DataFrame:
    """One row a rest point: `draw`, the three shares, `kind` and the eigenvalues.

    On each corner, edge and face of the unit cube, and inside it, Newton's method zeroes the
    incentives of the players who are not at 0 or 1.
    """
    values = {name: np.atleast_1d(value).astype(float) for name, value in values.items()}
    guesses = np.array(sorted(product((0.0, 1.0, *_GUESSES), repeat=3), key=_inner_count))
    free = np.isin(guesses, _GUESSES)
    stakes = game.stakes_of({name: value[:, None] for name, value in values.items()})
    points = np.tile(guesses, (len(values["gap_1"]), 1, 1))
    with np.errstate(all="ignore"):
        for _ in range(_ITERATIONS):
            miss, jacobian = _linearised(game.incentives, points, stakes)
            jacobian = np.where(free[:, :, None] & free[:, None], jacobian, np.eye(3))
            points = np.clip(points - _solve(jacobian, miss * free), -1, 2)
        miss, jacobian = _linearised(game.rates, points, stakes)
    scale = (values["supervision_cost"] + values["gap_1"] + values["gap_2"])[:, None]
    inside = (~free | (np.abs(points - 0.5) < 0.5 - _SAME_POINT)).all(axis=-1)
    found = inside & (np.abs(miss).max(axis=-1) <= 1e-13 * scale)
    for index in range(1, len(guesses)):
        same = np.abs(points[:, :index] - points[:, [index]]).max(axis=-1) < _SAME_POINT
        found[:, index] &= ~(same & found[:, :index]).any(axis=1)

    draws = np.nonzero(found)[0]
    x, u1, u2 = points[found].T
    # Turning u into 1 - u leaves the eigenvalues as they are.
    eigenvalues = np.sort_complex(np.linalg.eigvals(jacobian[found]))
    return pd.DataFrame(
        {
            "draw": draws,
            **dict(zip(SHARES, (x, 1 - u1, 1 - u2), strict=True)),
            "kind": _kinds(eigenvalues, _ZERO * scale[draws]),
            **dict(zip(EIGENVALUES, eigenvalues.T, strict=True)),
        }
    )


def is_mixed(rests: pd.DataFrame) -> pd.Series:
    """Whether some player mixes strategies at each rest point."""
    return ((rests[SHARES] > 0) & (rests[SHARES] < 1)).any(axis=1)


def _inner_count(guess: tuple[float, ...]) -> int:
    return sum(share in _GUESSES for share in guess)


def _linearised(function: Array, points: Floats, stakes: game.Stakes) -> tuple[Floats, Floats]:
    """Values and Jacobians. A complex step differentiates polynomials without round-off."""
    columns = np.stack(
        [
            np.stack(function(tuple(np.moveaxis(points + nudge, -1, 0)), stakes), axis=-1)
            for nudge in 1e-30j * np.eye(3)
        ],
        axis=-1,
    )
    return columns[..., 0].real, columns.imag / 1e-30


def _solve(matrices: Floats, right: Floats) -> Floats:
    """Cramer's rule, because one singular matrix must not stop the rest."""
    a, b, c = np.moveaxis(matrices, -1, 0)
    inverse = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=-2)
    determinant = np.einsum("...i,...i", a, inverse[..., 0, :])[..., None]
    return np.asarray(np.einsum("...ij,...j", inverse, right) / determinant)


def _kinds(eigenvalues: Array, zero: Floats) -> Array:
    grows, shrinks = eigenvalues.real > zero, eigenvalues.real < -zero
    circles = ~grows & ~shrinks & (np.abs(eigenvalues.imag) > zero)
    return np.select(
        [grows.any(1) & shrinks.any(1), grows.any(1), shrinks.all(1), circles.any(1)],
        ["saddle", "unstable", "stable", "centre"],
        "marginal",
    )


@dataclass(frozen=True, eq=False)
class LongRun:
    """Runs continued for 400 years, each with the equilibrium that it approaches, if any."""

    # [run, time ahead, share]
    paths: Floats
    # Each run's row in the table of equilibria, or NOWHERE, and that row's shares.
    destination: Integers
    target: Floats

    @property
    def late_noncompliance(self) -> Floats:
        """Each run's mean over its last century."""
        return np.asarray(1 - self.paths[:, _LATE, 1:].mean(axis=(1, 2)))

    def until(self, years: float) -> Floats:
        """The paths' first years."""
        return self.paths[:, : np.searchsorted(_AHEAD, years, side="right")]

    def years_to_settle(self, tolerance: float) -> Floats:
        """The years until all shares stay within `tolerance` of the rest point, or infinity."""
        away = ~(np.abs(self.paths - self.target[:, None]).max(axis=2) <= tolerance)
        last = np.where(away.any(axis=1), len(_AHEAD) - 1 - away[:, ::-1].argmax(axis=1), -1)
        return np.where(away[:, _LATE].any(axis=1), np.inf, np.append(_AHEAD, np.inf)[last + 1])


def long_run(equations: Equations, schedule: Schedule, now: float, rests: pd.DataFrame) -> LongRun:
    """Continues each run from `now`, and matches it to one of the last stage's equilibria.

    `rests` is the table of those equilibria, with a draw for each run.
    """
    paths = paths_of(equations, schedule, now + _AHEAD)
    destination = _destinations(paths[:, _LATE], np.arange(len(paths)), rests)
    shares = np.vstack([rests[SHARES].to_numpy(), np.full(3, np.nan)])
    return LongRun(paths, destination, shares[destination])


def basins(equations: Equations, values: Values, rests: pd.DataFrame, starts: int) -> Integers:
    """The destinations of `starts` points (a power of 2) spread over the cube, among the draws."""
    draws = np.arange(starts) * len(values["gap_1"]) // starts
    points = qmc.Sobol(3, rng=0).random(starts)
    runs = {name: value[draws] for name, value in values.items()}
    runs |= {f"{name}_0": share for name, share in zip(SHARES, points.T, strict=True)}
    return _destinations(paths_of(equations, Schedule(runs), _AHEAD[_LATE]), draws, rests)


def paths_of(equations: Equations, schedule: Schedule, times: Floats) -> Floats:
    """The three shares over time, [run, time, share]."""
    outputs = equations.run_many(schedule, times, SHARES)
    return np.stack([outputs[name] for name in SHARES], axis=-1)


def _destinations(late: Floats, draws: Integers, rests: pd.DataFrame) -> Integers:
    means, shares = late.mean(axis=1), rests[SHARES].to_numpy()
    owner = np.where(rests["kind"].isin(NOT_REPELLING), rests["draw"], NOWHERE)
    destination = np.full(len(late), NOWHERE)
    for draw in np.intersect1d(draws, owner):
        runs, rows = np.flatnonzero(draws == draw), np.flatnonzero(owner == draw)
        distance = np.abs(means[runs, None] - shares[rows]).max(axis=2)
        near = distance.min(axis=1) <= _NEAR
        destination[runs[near]] = rows[distance.argmin(axis=1)][near]
    return destination
