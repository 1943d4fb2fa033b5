"""NumPyro's NUTS trajectories for one density, as a single compiled program."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrate._core.arrays import Array, Floats
from calibrate._core.programs import Program, as_one_kernel
from calibrate.inference.sampler.metric import Preconditioner
from calibrate.inference.sampler.optima import Position

# Any tree of arrays. It is an argument, so that other data of its shape need no compilation.
Data = Any
# Minus the log-density, of a point and the data.
Energy = Callable[[Array, Data], Array]

# The most transitions in one call.
BLOCK = 100
MAX_TREE_DEPTH = 10
_ABOVE_ANY_ENERGY = 1e300


class BlockOptions(NamedTuple):
    """A block's number of transitions, maximum tree depth and target acceptance rate."""

    length: int
    depth: int = MAX_TREE_DEPTH
    # The rate of acceptance that the step is tuned toward; at 0 the step is left alone.
    acceptance: float = 0.0


class Statistics(NamedTuple):
    """What NUTS reports of each transition, under ArviZ's names."""

    # 1 where the trajectory's error in energy grew without bound.
    diverging: Array
    # The Hamiltonian at the draw.
    energy: Array
    # The log-density at the draw.
    lp: Array
    # The trajectory's leapfrog steps.
    n_steps: Array
    # The mean chance of accepting a point of the trajectory.
    acceptance_rate: Array
    step_size: Array


class StepTuning(NamedTuple):
    """The state of dual averaging, which tunes the step size, in NumPyro's order."""

    # The logarithm of the next step size, and the weighted mean of those so far.
    log_step: Array
    mean_log_step: Array
    # The mean shortfall of the acceptance rate from its target.
    mean_error: Array
    # The transitions so far.
    transitions: Array
    # The value toward which `log_step` is shrunk.
    centre: Array

    @classmethod
    def at(cls, step: Array) -> "StepTuning":
        """The state before any transition, for one step size or for one a chain."""
        zero = np.zeros_like(step)
        return cls(np.log(step), np.log(step), zero, zero, np.log(2 * step))


class Path(NamedTuple):
    """Successive draws, with the energy's gradient at each."""

    points: Array
    gradients: Array
    statistics: Statistics

    @property
    def end(self) -> Position:
        return Position(self.points[-1], -self.statistics.lp[-1], self.gradients[-1])


class _Filled(NamedTuple):
    """A block's `Path` and `StepTuning` as the compiled loop fills them, in few arrays."""

    points: Array
    gradients: Array
    # [transition, field of Statistics].
    statistics: Array
    tuning: Array


class NutsKernel:
    """The NUTS transition kernel for one potential energy, compiled once."""

    def __init__(self, energy: Energy, key: str | None = None) -> None:
        """`key` covers all that the energy reads, as a `Program`'s does."""
        transitions = as_one_kernel(partial(_transitions, energy))
        self._transitions = Program(transitions, key and f"NUTS {key}")

    def advance(
        self,
        preconditioner: Preconditioner,
        data: Data,
        start: Position,
        tuning: StepTuning,
        options: BlockOptions,
        rng: np.random.Generator,
    ) -> tuple[Path, StepTuning]:
        """Takes one chain through a block of transitions, in sampler coordinates."""
        momenta = rng.normal(size=(BLOCK, len(start.point)))
        keys = rng.integers(2**32, size=(BLOCK, 2), dtype=np.uint32)
        return self._run(preconditioner, data, start, tuning, options, momenta, keys, False)

    def evaluate(self, preconditioner: Preconditioner, data: Data, points: Floats) -> Position:
        """The energy and its gradient at each of [point, unknown].

        Each is a trajectory with a step of 0, since a second program would take seconds to compile.
        """
        zero, keys = np.zeros(points.shape[1]), np.zeros((BLOCK, 2), np.uint32)
        start, unused = Position(zero, _ABOVE_ANY_ENERGY, zero), StepTuning.at(1.0)
        paths = []
        for first in range(0, len(points), BLOCK):
            some = points[first : first + BLOCK]
            padded = np.zeros((BLOCK, len(zero)))
            padded[: len(some)] = some
            options = BlockOptions(len(some), depth=1)
            path, _ = self._run(preconditioner, data, start, unused, options, padded, keys, True)
            paths.append(path)
        energies = -np.concatenate([path.statistics.lp for path in paths])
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
        tuning: StepTuning,
        options: BlockOptions,
        rows: Floats,
        keys: Array,
        probing: bool,
    ) -> tuple[Path, StepTuning]:
        scalars = np.array([start.energy, probing, *options], dtype=float)
        *drawn, tuned = self._transitions(
            preconditioner, data, start.point, start.gradient, scalars, np.array(tuning), rows, keys
        )
        points, gradients, statistics = (np.asarray(each)[: options.length] for each in drawn)
        return Path(points, gradients, Statistics(*statistics.T)), StepTuning(*np.asarray(tuned))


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
) -> _Filled:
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

    def transition(index: Array, carried: tuple[Position, _Filled]) -> tuple[Position, _Filled]:
        position, path = carried
        probe = first._replace(point=rows[index])
        position = jax.tree.map(partial(jnp.where, probing), probe, position)
        step = jnp.where(probing, 0.0, jnp.exp(StepTuning(*path.tuning).log_step))
        tree: Any = hmc_util.build_tree(
            leapfrog,
            kinetic,
            hmc_util.IntegratorState(
                position.point, rows[index], position.energy, position.gradient
            ),
            jnp.ones(len(point)),
            step,
            keys[index],
            max_tree_depth=(depth, MAX_TREE_DEPTH),
        )
        accepted = tree.sum_accept_probs / tree.num_proposals
        tuned = jnp.stack(tune(acceptance - accepted, tuple(path.tuning)))
        statistics = Statistics(
            diverging=tree.diverging,
            energy=tree.z_proposal_energy,
            lp=-tree.z_proposal_pe,
            n_steps=tree.num_proposals,
            acceptance_rate=accepted,
            step_size=step,
        )
        return Position(tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad), _Filled(
            path.points.at[index].set(tree.z_proposal),
            path.gradients.at[index].set(tree.z_proposal_grad),
            path.statistics.at[index].set(jnp.array(list(statistics), dtype=float)),
            jnp.where(acceptance > 0, tuned, path.tuning),
        )

    zeros = jnp.zeros_like(rows)
    blank = _Filled(zeros, zeros, jnp.zeros((BLOCK, len(Statistics._fields))), tuning)
    path: _Filled = lax.fori_loop(0, count.astype(int), transition, (first, blank))[1]
    return path
