"""BlackJAX's NUTS and step-size tuning, as a program that the cache keeps.

BlackJAX is imported only where that is traced, so a fit that finds it kept does without.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrate._core.arrays import Array, Floats, padded_to
from calibrate._core.programs import Program, as_one_kernel
from calibrate.inference.sampler.metric import Metric
from calibrate.inference.sampler.optima import Position

# Any tree of arrays. It is an argument, so that other data of its shape need no compilation.
Data = Any
# Minus the log-density, of a point and the data.
Energy = Callable[[Array, Data], Array]

# The most transitions in one call.
BLOCK = 100
_ABOVE_ANY_ENERGY = 1e300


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
    """The state of dual averaging, which tunes the step size, in BlackJAX's order."""

    # The logarithm of the next step size, and the weighted mean of those so far.
    log_step: Array
    mean_log_step: Array
    # The number of the next transition, from 1.
    transition: Array
    # The mean shortfall of the acceptance rate from its target.
    mean_error: Array
    # The value toward which `log_step` is shrunk.
    centre: Array

    @classmethod
    def at(cls, step: Array) -> "StepTuning":
        """The state before any transition, for one step size or for one a chain."""
        zero = np.zeros_like(step)
        return cls(np.log(step), np.log(step), zero + 1, zero, np.log(2 * step))


class Path(NamedTuple):
    """Successive draws, with the energy's gradient at each."""

    points: Array
    gradients: Array
    statistics: Statistics

    @property
    def end(self) -> Position:
        return Position(self.points[-1], -self.statistics.lp[-1], self.gradients[-1])


class NutsKernel:
    """The NUTS transition kernel for one potential energy, compiled once."""

    def __init__(self, energy: Energy, key: str | None = None) -> None:
        """`key` covers all that the energy reads, as a `Program`'s does."""
        transitions = as_one_kernel(partial(_transitions, energy))
        self._transitions = Program(transitions, key and f"NUTS {key}")

    def advance(
        self,
        metric: Metric,
        data: Data,
        start: Position,
        tuning: StepTuning,
        length: int,
        acceptance: float,
        rng: np.random.Generator,
    ) -> tuple[Path, StepTuning]:
        """Takes one chain through a block, and tunes the step toward any `acceptance` above 0."""
        noise = rng.normal(size=(BLOCK, len(start.point)))
        keys = rng.integers(2**32, size=(BLOCK, 2), dtype=np.uint32)
        scalars = np.array([start.energy, False, length, acceptance])
        *drawn, tuned = self._transitions(
            metric, data, start.point, start.gradient, scalars, np.array(tuning), noise, keys
        )
        return _path(drawn, length), StepTuning(*np.asarray(tuned))

    def evaluate(self, data: Data, points: Floats) -> Position:
        """The energy and its gradient at each of [point, unknown].

        Each is a trajectory with a step of 0, since a second program would take seconds to compile.
        """
        zero, keys = np.zeros(points.shape[1]), np.zeros((BLOCK, 2), np.uint32)
        metric, tuning = Metric.diagonal(zero + 1), np.array(StepTuning.at(1.0))
        paths = []
        for first in range(0, len(points), BLOCK):
            some = points[first : first + BLOCK]
            rows = padded_to(some, (BLOCK, len(zero)))
            scalars = np.array([_ABOVE_ANY_ENERGY, True, len(some), 0.0])
            *drawn, _ = self._transitions(metric, data, zero, zero, scalars, tuning, rows, keys)
            paths.append(_path(drawn, len(some)))
        energies = -np.concatenate([path.statistics.lp for path in paths])
        gradients = np.concatenate([path.gradients for path in paths])
        sound = (np.abs(energies) < _ABOVE_ANY_ENERGY) & np.isfinite(gradients).all(axis=1)
        return Position(
            points, np.where(sound, energies, np.inf), np.where(sound[:, None], gradients, 0.0)
        )


def _path(drawn: list[Array], length: int) -> Path:
    points, gradients, statistics = (np.asarray(each)[:length] for each in drawn)
    return Path(points, gradients, Statistics(*statistics.T))


class _Filled(NamedTuple):
    """A block's `Path` and `StepTuning` as the compiled loop fills them, in few arrays."""

    points: Array
    gradients: Array
    # [transition, field of Statistics].
    statistics: Array
    tuning: Array


def _transitions(
    energy: Energy,
    metric: Metric,
    data: Data,
    point: Array,
    gradient: Array,
    scalars: Array,
    tuning: Array,
    rows: Array,
    keys: Array,
) -> _Filled:
    """A block of transitions. `rows` holds each one's normal noise or, when probing, its point."""
    from blackjax.mcmc import integrators, metrics, nuts
    from blackjax.optimizers.dual_averaging import dual_averaging

    potential, probing, count, acceptance = scalars
    first = Position(point, potential, gradient)
    mass = metrics.gaussian_euclidean_low_rank(*metric)
    leapfrog = integrators.velocity_verlet(lambda x: -energy(x, data), mass.kinetic_energy)
    propose = nuts.iterative_nuts_proposal(leapfrog, mass.kinetic_energy, mass.check_turning)
    _, tune, _ = dual_averaging()

    def transition(index: Array, carried: tuple[Position, _Filled]) -> tuple[Position, _Filled]:
        position, path = carried
        momentum = mass.scale(point, rows[index], inv=False, trans=False)
        step = jnp.exp(StepTuning(*path.tuning).log_step)
        probe = first._replace(point=rows[index]), 0.0, 0.0
        position, momentum, step = jax.tree.map(
            partial(jnp.where, probing), probe, (position, momentum, step)
        )
        start = position.point, momentum, -position.energy, -position.gradient
        end, info = propose(keys[index], integrators.IntegratorState(*start), step)
        position = Position(end.position, -end.logdensity, -end.logdensity_grad)
        tuned = jnp.stack(tune(tuple(path.tuning), acceptance - info.acceptance_rate))
        statistics = Statistics(
            diverging=info.is_divergent,
            energy=info.energy,
            lp=end.logdensity,
            n_steps=info.num_integration_steps,
            acceptance_rate=info.acceptance_rate,
            step_size=step,
        )
        return position, _Filled(
            path.points.at[index].set(position.point),
            path.gradients.at[index].set(position.gradient),
            path.statistics.at[index].set(jnp.array(list(statistics), dtype=float)),
            jnp.where(acceptance > 0, tuned, path.tuning),
        )

    zeros = jnp.zeros_like(rows)
    blank = _Filled(zeros, zeros, jnp.zeros((BLOCK, len(Statistics._fields))), tuning)
    path: _Filled = lax.fori_loop(0, count.astype(int), transition, (first, blank))[1]
    return path
