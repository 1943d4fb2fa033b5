"""NumPyro's NUTS trajectories for one density, as a single compiled program."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrate._core.arrays import Array, Floats
from calibrate._core.programs import Program
from calibrate.inference.sampler.metric import Preconditioner
from calibrate.inference.sampler.optima import Position

# Any tree of arrays. It is an argument, so that other data of its shape need no compilation.
Data = Any
# Minus the log-density, of a point and the data.
Energy = Callable[[Array, Data], Array]

# The most transitions in one call.
BLOCK = 100
MAX_TREE_DEPTH = 10
STATISTICS = ("diverging", "energy", "lp", "n_steps", "acceptance_rate", "step_size")
LP = STATISTICS.index("lp")
_ABOVE_ANY_ENERGY = 1e300


class BlockOptions(NamedTuple):
    """A block's number of transitions, maximum tree depth and target acceptance rate."""

    length: int
    depth: int = MAX_TREE_DEPTH
    # The rate of acceptance that the step is tuned toward; at 0 the step is left alone.
    acceptance: float = 0.0


class BlockDraws(NamedTuple):
    """One chain's draws in sampler coordinates, and its step-size adaptation after them."""

    points: Array
    gradients: Array
    statistics: Array
    tuning: Array

    @property
    def end(self) -> Position:
        return Position(self.points[-1], -self.statistics[-1, LP], self.gradients[-1])


def initial_tuning(step: float) -> Floats:
    """NumPyro's dual-averaging state: log step, its average, mean error, count and centre."""
    return np.array([np.log(step), np.log(step), 0.0, 0.0, np.log(2 * step)])


class NutsKernel:
    """The NUTS transition kernel for one potential energy, compiled once."""

    def __init__(self, energy: Energy, key: str | None = None) -> None:
        """`key` covers all that the energy reads, as a `Program`'s does."""
        self._transitions = Program(partial(_transitions, energy), key and f"NUTS {key}")

    def advance(
        self,
        preconditioner: Preconditioner,
        data: Data,
        start: Position,
        tuning: Floats,
        options: BlockOptions,
        rng: np.random.Generator,
    ) -> BlockDraws:
        """Takes one chain through a block of transitions."""
        momenta = rng.normal(size=(BLOCK, len(start.point)))
        keys = rng.integers(2**32, size=(BLOCK, 2), dtype=np.uint32)
        return self._run(preconditioner, data, start, tuning, options, momenta, keys, False)

    def evaluate(self, preconditioner: Preconditioner, data: Data, points: Floats) -> Position:
        """The energy and its gradient at each of [point, unknown].

        Each is a trajectory with a step of 0, since a second program would take seconds to compile.
        """
        zero, keys = np.zeros(points.shape[1]), np.zeros((BLOCK, 2), np.uint32)
        start, paths = Position(zero, _ABOVE_ANY_ENERGY, zero), []
        for first in range(0, len(points), BLOCK):
            some = points[first : first + BLOCK]
            padded = np.zeros((BLOCK, len(zero)))
            padded[: len(some)] = some
            options = BlockOptions(len(some), depth=1)
            paths.append(
                self._run(preconditioner, data, start, np.zeros(5), options, padded, keys, True)
            )
        energies = -np.concatenate([path.statistics[:, LP] for path in paths])
        gradients = np.concatenate([path.gradients for path in paths])
        sound = (np.abs(energies) < _ABOVE_ANY_ENERGY) & np.isfinite(gradients).all(axis=1)
        return Position(
            points, np.where(sound, energies, np.inf), np.where(sound[:, None], gradients, 0.0)
        )

    def _run(
        self,
        preconditioner: Preconditioner,
        data: Data,
        start: Position,
        tuning: Floats,
        options: BlockOptions,
        rows: Floats,
        keys: Array,
        probing: bool,
    ) -> BlockDraws:
        scalars = np.array([start.energy, probing, *options], dtype=float)
        *drawn, tuned = self._transitions(
            preconditioner, data, start.point, start.gradient, scalars, tuning, rows, keys
        )
        points, gradients, statistics = (np.asarray(each)[: options.length] for each in drawn)
        return BlockDraws(points, gradients, statistics, np.asarray(tuned))


def _transitions(
    energy: Callable[[Array, Data], Array],
    preconditioner: Preconditioner,
    data: Data,
    point: Array,
    gradient: Array,
    scalars: Array,
    tuning: Array,
    rows: Array,
    keys: Array,
) -> BlockDraws:
    """A block of transitions. `rows` holds each one's momentum or, when probing, its point."""
    from numpyro.infer import hmc_util

    potential, probing, count, depth, acceptance = scalars
    first = Position(point, potential, gradient)
    kinetic = hmc_util.euclidean_kinetic_energy

    def potential_energy(sampled: Array) -> Array:
        unconstrained = preconditioner.to_unconstrained(sampled, jnp)
        return energy(unconstrained, data) - preconditioner.log_jacobian(sampled, jnp)

    _, leapfrog = hmc_util.velocity_verlet(potential_energy, kinetic)
    _, tune = hmc_util.dual_averaging()

    def transition(
        index: Array, carried: tuple[Position, BlockDraws]
    ) -> tuple[Position, BlockDraws]:
        position, path = carried
        probe = first._replace(point=rows[index])
        position = jax.tree.map(partial(jnp.where, probing), probe, position)
        step = jnp.where(probing, 0.0, jnp.exp(path.tuning[0]))
        tree: Any = hmc_util.build_tree(
            leapfrog,
            kinetic,
            hmc_util.IntegratorState(position.point, rows[index], *position[1:]),
            jnp.ones(len(point)),
            step,
            keys[index],
            max_tree_depth=(depth, MAX_TREE_DEPTH),
        )
        accepted = tree.sum_accept_probs / tree.num_proposals
        tuned = jnp.stack(tune(acceptance - accepted, tuple(path.tuning)))
        row = tree.diverging, tree.z_proposal_energy, -tree.z_proposal_pe, tree.num_proposals
        return Position(tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad), BlockDraws(
            path.points.at[index].set(tree.z_proposal),
            path.gradients.at[index].set(tree.z_proposal_grad),
            path.statistics.at[index].set(jnp.array([*row, accepted, step], dtype=float)),
            jnp.where(acceptance > 0, tuned, path.tuning),
        )

    zeros = jnp.zeros_like(rows)
    blank = BlockDraws(zeros, zeros, jnp.zeros((BLOCK, len(STATISTICS))), tuning)
    path: BlockDraws = lax.fori_loop(0, count.astype(int), transition, (first, blank))[1]
    return path
