"""Samples without gradients, by emcee's Metropolis-Hastings moves.

The proposal is a Crank-Nicolson step about a Student t that the warm-up fits to the posterior
(Grumitt, Karamanis and Seljak 2024, arXiv:2407.07781). Where that fit is close, the step grows
until the draws are nearly independent. Where it is poor, the step shrinks to a random walk's.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import emcee
import jax
import numpy as np
from threadpoolctl import threadpool_limits

from calibrate._core import progress
from calibrate._core.arrays import Booleans, Floats
from calibrate._core.checkpoints import Checkpoint
from calibrate._core.distributions import stream
from calibrate._core.programs import Program, on_device
from calibrate.inference.diagnostics import mixing
from calibrate.inference.sampler.nuts import CHAINS, Chains, NutsOptions
from calibrate.inference.sampler.optima import Position, near_optima
from calibrate.inference.sampler.trajectories import Data, Energy

# Each is a half of a chain, as split R-hat has them. A step of all costs JAX one call.
_WALKERS = 2 * CHAINS
_DEGREES_OF_FREEDOM = 8
_ACCEPTANCE = 0.25
# Shares of the warm-up. The Student t is fitted again after each.
_WINDOWS = (0.1, 0.15, 0.25, 0.5)
# Steps between two tunings of the step's size, or two checkpoints.
_ROUND = 25
# The effective draws that thinning aims at, for each one that is kept.
_EFFICIENCY = 0.25
# As a share of the draws, so that a short run stays short.
_MOST_THINNING = 1 / 40
# Of the differences that give the first curvature, in prior SDs. A solver's noise swamps less.
_NUDGE = 0.01


@dataclass(frozen=True, eq=False)
class Proposal:
    """A move that leaves a Student t as it is. A `step` of 1 forgets where it started."""

    centre: Floats
    covariance: Floats
    step: float

    def __call__(self, points: Floats, rng: np.random.RandomState) -> tuple[Floats, Floats]:
        """The new points, and the logarithm of Hastings's ratio."""
        (root, inverse), shape = self._roots, _DEGREES_OF_FREEDOM + len(self.centre)
        old = (points - self.centre) @ inverse.T
        # Some short steps let a chain leave a place that the Student t takes for unlikely.
        step = self.step * np.where(rng.random((len(old), 1)) < 0.15, 0.3, 1.0)
        spread = np.sqrt(_distance(old) / rng.chisquare(shape, len(old)))[:, None]
        new = np.sqrt(1 - step**2) * old + step * spread * rng.normal(size=old.shape)
        return self.centre + new @ root.T, shape / 2 * np.log(_distance(new) / _distance(old))

    @cached_property
    def _roots(self) -> tuple[Floats, Floats]:
        root = np.linalg.cholesky(self.covariance)
        return np.asarray(root, float), np.asarray(np.linalg.inv(root), float)


def _distance(scores: Floats) -> Floats:
    return np.asarray(_DEGREES_OF_FREEDOM + (scores**2).sum(axis=1))


class DirectSampler:
    """Gradients serve only to find the starting optima, so they may be rough."""

    def __init__(self, energy: Energy, searched: Booleans) -> None:
        self._searched = searched
        self._energies = Program(jax.vmap(energy, (0, None)))
        self._with_gradient = Program(jax.value_and_grad(energy))

    def sample(
        self, data: Data, starts: Floats, options: NutsOptions, seed: int, checkpoint: Checkpoint
    ) -> Chains:
        """As `Sampler.sample`. More unknowns get a longer warm-up, and slow chains are thinned."""
        data = on_device(data)
        length = options.warmup / 2 * options.thin * max(1, starts.shape[1] / 6)
        ends = np.cumsum([math.ceil(share * length / _ROUND) for share in _WINDOWS]).tolist()
        half = math.ceil(options.draws / 2)
        usual = ends[-1] + 2 * math.ceil(half / _ROUND)
        with threadpool_limits(1), progress.bar("Sampling without gradients", usual) as advance:
            state = checkpoint.load() or self._begin(data, starts, seed)
            advance(done := int(state["done"]))
            while done < ends[-1] or not _is_enough(state["points"], half, options):
                accepted = self._round(state, data, stream(seed, "direct", done))
                state["done"] = done = done + 1
                if done <= ends[-1]:
                    factor = math.exp(2 * (accepted - _ACCEPTANCE))
                    state["step"] = min(1.0, state["step"] * factor)
                if done in ends:
                    state |= _refitted(state) | _no_draws(starts.shape[1])
                checkpoint.offer(state)
                advance(done < usual)
            checkpoint.offer(state, last=True)
        kept = {name: _as_chains(state[name], half)[:, : options.draws] for name in _no_draws(0)}
        return Chains(kept.pop("points"), kept | {"diverging": np.zeros_like(kept["lp"])})

    def _begin(self, data: Data, starts: Floats, seed: int) -> dict[str, Any]:
        scales = np.where(np.ptp(starts, axis=0) > 0, starts.std(axis=0), 1.0)
        evaluate = partial(self._evaluate, data, scales)
        near = near_optima(
            evaluate, starts / scales, self._searched, _WALKERS, stream(seed, "starts")
        )
        best = near.point[near.energy.argmin()]
        nudges = _NUDGE * np.eye(len(best))
        curvature = (evaluate(best + nudges).gradient - evaluate(best - nudges).gradient) / 2
        values, vectors = np.linalg.eigh((curvature + curvature.T) / (2 * _NUDGE))
        # No wider than the starts.
        root = scales[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1.0))
        return _no_draws(len(best)) | {
            "done": 0,
            "step": min(1.0, 1.5 / math.sqrt(len(best))),
            "centre": best * scales,
            "covariance": root @ root.T,
            "last": near.point * scales,
            "last_lp": -near.energy,
        }

    def _evaluate(self, data: Data, scales: Floats, points: Floats) -> Position:
        found = [self._with_gradient(point * scales, data) for point in points]
        energies, gradients = (np.array(each) for each in zip(*found, strict=True))
        # Where only the gradient fails, a descent just ends.
        gradients = np.where(np.isfinite(gradients), gradients * scales, 0.0)
        return Position(points, np.where(np.isfinite(energies), energies, np.inf), gradients)

    def _round(self, state: dict[str, Any], data: Data, rng: np.random.Generator) -> float:
        """Adds a round of draws to the state. Returns the share of moves that were accepted."""
        failed = []

        def log_density(points: Floats) -> Floats:
            energies = np.asarray(self._energies(points, data))
            failed.append(np.isnan(energies))
            return np.where(np.isfinite(energies), -energies, -np.inf)

        move = emcee.moves.MHMove(Proposal(state["centre"], state["covariance"], state["step"]))
        sampler = emcee.EnsembleSampler(
            *state["last"].shape, log_density, vectorize=True, moves=move
        )
        random_state = np.random.RandomState(rng.integers(2**32)).get_state()
        start = emcee.State(state["last"], state["last_lp"], random_state=random_state, copy=True)
        # That check is for moves that build on the other walkers.
        end = sampler.run_mcmc(start, _ROUND, skip_initial_state_check=True)
        drawn = {
            "points": sampler.get_chain(),
            "lp": sampler.get_log_prob(),
            "failed_runs": np.array(failed, float),
        }
        for name, each in drawn.items():
            state[name] = np.concatenate([state[name], each.swapaxes(0, 1)], axis=1)
        state["last"], state["last_lp"] = end.coords, end.log_prob
        return float(sampler.acceptance_fraction.mean())


def _is_enough(points: Floats, half: int, options: NutsOptions) -> bool:
    """Asked whenever the walkers have gone `half` steps further."""
    lengths, beyond = divmod(points.shape[1], half)
    if not lengths or beyond >= _ROUND:
        return False
    if lengths >= _MOST_THINNING * options.draws * options.thin:
        return True
    wanted = _EFFICIENCY * options.thin * CHAINS * options.draws
    return bool(mixing(_as_chains(points, half))[1].min() >= wanted)


def _as_chains(by_walker: Floats, half: int) -> Floats:
    """Each walker's steps, thinned to `half`, with two walkers end to end in a chain."""
    halves = by_walker[:, :: by_walker.shape[1] // half][:, :half]
    return halves.reshape(CHAINS, -1, *halves.shape[2:])


def _no_draws(size: int) -> dict[str, Floats]:
    empty = np.empty((_WALKERS, 0))
    return {"points": np.empty((_WALKERS, 0, size)), "lp": empty, "failed_runs": empty}


def _refitted(state: dict[str, Any]) -> dict[str, Floats]:
    """The window's mean and covariance, shrunk toward the last ones where it moved little."""
    points = state["points"]
    flat = points.reshape(-1, points.shape[2])
    moves = np.diff(points, axis=1).any(axis=2).sum() * state["step"] ** 2
    weight = moves / (moves + 2 * flat.shape[1])
    covariance = weight * np.atleast_2d(np.cov(flat.T)) + (1 - weight) * state["covariance"]
    # Too wide a start leaves every chain where it was.
    return {"centre": flat.mean(axis=0), "covariance": covariance if moves else covariance / 100}
