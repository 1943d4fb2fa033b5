"""NUTS: NumPyro's trajectories inside one `jax.jit`, drawn in blocks, with a chain a thread."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpyro.infer import hmc_util
from scipy import optimize
from threadpoolctl import threadpool_limits

from calibrate import progress
from calibrate.arrays import Array, Floats
from calibrate.checkpoints import Checkpoint
from calibrate.errors import InputError
from calibrate.inference.density import Data, Density
from calibrate.inference.metric import Metric, estimate
from calibrate.numerics import jax, jnp, lax
from calibrate.seeds import stream
from calibrate.workers import spread

CHAINS = 4
_BLOCK = 100
_DEEPEST = 10
# Shares of the warm-up. The metric is estimated after each but the last.
_WINDOWS = (0.04, 0.06, 0.1, 0.2, 0.4, 0.2)
# Optima this close in log-density to the best get chains too, so that rival modes show in R-hat.
_RIVAL_OPTIMA = 4.0
# Where this many starts all reach one height, there is no sign of false modes, and no more are
# tried.
_STARTS_TO_AGREE = 8
_OPTIMISER = {"maxiter": 100, "ftol": 1e-6}
_STATISTICS = ("diverging", "energy", "lp", "n_steps", "acceptance_rate", "step_size")


@dataclass(frozen=True)
class Effort:
    warmup: int = 500
    draws: int = 1000
    acceptance: float = 0.85
    thin: int = 1


@dataclass(frozen=True, eq=False)
class Chains:
    # [chain, draw, unknown], and each statistic as [chain, draw].
    points: Floats
    statistics: dict[str, Floats]


@dataclass(frozen=True)
class _Block:
    count: int
    window: int | None
    closes: bool = False


class Sampler:
    """Compiles once, and then samples any data of the density's shapes."""

    def __init__(self, density: Density, held: Iterable[str] = ()) -> None:
        """The search for optima leaves the scalars named in `held` where they start."""
        self.density = density
        self._searched = 1 - density.flatten(dict.fromkeys(held, np.ones(1)), 1)[0]
        self._advance = jax.jit(partial(_advance, _with_known_gradient(density)))

    def sample(
        self, data: Data, starts: Floats, effort: Effort, seed: int, checkpoint: Checkpoint
    ) -> Chains:
        """`starts` are [start, unknown], such as prior draws; the chains begin at their optima."""
        data = jax.device_put(data)
        blocks = list(_blocks(effort))
        total = sum(block.count for block in blocks)
        with threadpool_limits(1), progress.bar("Compiling and sampling", total) as advance:
            state = checkpoint.load() or self._begin(data, starts, seed)
            advance(sum(block.count for block in blocks[: int(state["done"])]))
            for number in range(int(state["done"]), len(blocks)):
                self._run_block(state, blocks[number], data, effort, stream(seed, "nuts", number))
                state["done"] = number + 1
                checkpoint.offer(state, last=number + 1 == len(blocks))
                advance(blocks[number].count)
        statistics = dict(zip(_STATISTICS, np.moveaxis(state["statistics"], -1, 0), strict=True))
        return Chains(state["points"], statistics)

    def _begin(self, data: Data, starts: Floats, seed: int) -> dict[str, Any]:
        size = self.density.size
        scales = np.where(np.ptp(starts, axis=0) > 0, starts.std(axis=0), 1.0)

        def scaled(point: Floats) -> tuple[float, Floats]:
            energy, gradient = self.density.energy_and_gradient(point * scales, data)
            energy, gradient = float(energy), np.asarray(gradient) * scales * self._searched
            return (
                (energy, gradient) if np.isfinite(energy + gradient.sum()) else (1e100, 0 * scales)
            )

        search = partial(optimize.minimize, scaled, jac=True, method="L-BFGS-B", options=_OPTIMISER)
        optima = list(spread(search, starts[:_STARTS_TO_AGREE] / scales, remote=False))
        energies = [each.fun for each in optima]
        if max(energies) >= min(1e100, min(energies) + 1):
            optima += spread(search, starts[_STARTS_TO_AGREE:] / scales, remote=False)
        optima.sort(key=lambda optimum: optimum.fun)
        if optima[0].fun >= 1e100:
            raise InputError(
                f"the model or its gradient is not finite at any of {len(starts)} draws from the "
                "priors; narrow them to where it runs, and check that it can give the data's values"
            )
        rivals = [each.x for each in optima if each.fun < optima[0].fun + _RIVAL_OPTIMA]
        picks = np.linspace(0, len(rivals) - 1, CHAINS).round().astype(int)
        rng = stream(seed, "starts")
        points = np.array([_jittered(rivals[pick], scaled, rng) * scales for pick in picks])
        evaluated = [self.density.energy_and_gradient(point, data) for point in points]
        return {
            "done": 0,
            "point": points,
            "energy": np.array([energy for energy, _ in evaluated]),
            "gradient": np.array([gradient for _, gradient in evaluated]),
            "tuning": np.tile(_fresh_tuning(0.05), (CHAINS, 1)),
            **Metric.diagonal(scales)._asdict(),
            **_empty(size),
        }

    def _run_block(
        self,
        state: dict[str, Any],
        block: _Block,
        data: Data,
        effort: Effort,
        rng: np.random.Generator,
    ) -> None:
        metric = Metric(*(state[name] for name in Metric._fields))
        warming = block.window is not None
        # Before the first estimates of the metric, long trajectories are wasted.
        depth = min(_DEEPEST, 6 + block.window) if block.window is not None else _DEEPEST
        keys = rng.integers(2**32, size=(CHAINS, 2), dtype=np.uint32)
        white = metric.to_white(state["point"])
        white_gradient = metric.gradient_to_white(state["gradient"])
        settings = (block.count, warming, effort.acceptance, depth)

        def one_chain(chain: int) -> Any:
            position = white[chain], state["energy"][chain], white_gradient[chain]
            tuning = state["tuning"][chain]
            return jax.device_get(
                self._advance(position, tuning, keys[chain], metric, data, *settings)
            )

        results = zip(*spread(one_chain, range(CHAINS), remote=False), strict=True)
        tuning, points, gradients, statistics = map(np.stack, results)
        points = metric.to_point(points[:, : block.count])
        gradients = metric.gradient_to_point(gradients[:, : block.count])
        statistics = statistics[:, : block.count]
        state.update(
            tuning=tuning,
            point=points[:, -1],
            gradient=gradients[:, -1],
            energy=-statistics[:, -1, _STATISTICS.index("lp")],
        )
        if not warming:
            # A divergence counts even where its draw is thinned away.
            diverged = statistics[..., 0].reshape(CHAINS, -1, effort.thin).max(axis=-1)
            points, statistics = points[:, :: effort.thin], statistics[:, :: effort.thin].copy()
            statistics[..., 0] = diverged
            gradients = gradients[:, :0]
        for name, new in (("points", points), ("gradients", gradients), ("statistics", statistics)):
            state[name] = np.concatenate([state[name], new], axis=1)
        if block.closes:
            # The chains share one step: one chain's may be tuned to an easy corner.
            step = float(np.exp(np.median(tuning[:, 1])))
            if block.window != len(_WINDOWS) - 1:
                state.update(estimate(state["points"], state["gradients"], metric)._asdict())
            state.update(
                _empty(self.density.size), tuning=np.tile(_fresh_tuning(step), (CHAINS, 1))
            )


def _with_known_gradient(density: Density) -> Callable[[Array, Data], Array]:
    """The energy, with the gradient that the optimiser has already traced."""
    energy = jax.custom_vjp(density.energy)
    energy.defvjp(density.energy_and_gradient, lambda gradient, seed: (seed * gradient, None))
    return energy


def _empty(size: int) -> dict[str, Floats]:
    widths = {"points": size, "gradients": size, "statistics": len(_STATISTICS)}
    return {name: np.empty((CHAINS, 0, width)) for name, width in widths.items()}


def _blocks(effort: Effort) -> Iterator[_Block]:
    lengths = [max(5, round(share * effort.warmup)) for share in _WINDOWS]
    windows: list[tuple[int | None, int]] = [
        *enumerate(lengths),
        (None, effort.draws * effort.thin),
    ]
    for window, length in windows:
        edges = [*range(0, length, _BLOCK), length]
        for first, stop in itertools.pairwise(edges):
            yield _Block(stop - first, window, closes=stop == length and window is not None)


def _jittered(
    optimum: Floats, energy: Callable[[Floats], tuple[float, Floats]], rng: np.random.Generator
) -> Floats:
    """A point near the optimum, about as far downhill as a posterior draw."""
    direction = rng.normal(size=len(optimum))
    highest = energy(optimum)[0] + len(optimum) + 2
    for distance in 0.5 ** np.arange(20):
        if energy(optimum + distance * direction)[0] < highest:
            break
    return np.asarray(optimum + distance * direction)


def _fresh_tuning(step: float) -> Floats:
    """NumPyro's dual-averaging state: log step, its average, mean error, count and centre."""
    return np.array([np.log(step), np.log(step), 0.0, 0.0, np.log(2 * step)])


def _advance(
    energy: Callable[[Array, Data], Array],
    position: tuple[Array, Array, Array],
    tuning: Array,
    key: Array,
    metric: Metric,
    data: Data,
    count: Array,
    warming: Array,
    acceptance: Array,
    depth: Array,
) -> tuple[Array, Array, Array, Array]:
    """Up to `_BLOCK` transitions of one chain, in whitened coordinates."""
    size = len(position[0])
    unit_mass = jnp.ones(size)
    kinetic = hmc_util.euclidean_kinetic_energy
    _, leapfrog = hmc_util.velocity_verlet(
        lambda white: energy(metric.to_point(white), data), kinetic
    )
    _, tune = hmc_util.dual_averaging()
    momentum_key, tree_key = jax.random.split(key)
    momenta = jax.random.normal(momentum_key, (_BLOCK, size))
    tree_keys = jax.random.split(tree_key, _BLOCK)

    def transition(index: Array, carried: Any) -> Any:
        (white, potential, gradient), tuning, points, gradients, statistics = carried
        step = jnp.exp(tuning[0])
        start = hmc_util.IntegratorState(white, momenta[index], potential, gradient)
        tree = hmc_util.build_tree(
            leapfrog,
            kinetic,
            start,
            unit_mass,
            step,
            tree_keys[index],
            max_tree_depth=(depth, _DEEPEST),
        )
        accepted = tree.sum_accept_probs / tree.num_proposals
        tuned = jnp.stack(tune(acceptance - accepted, tuple(tuning)))
        row = tree.diverging, tree.z_proposal_energy, -tree.z_proposal_pe, tree.num_proposals
        return (
            (tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad),
            jnp.where(warming, tuned, tuning),
            points.at[index].set(tree.z_proposal),
            gradients.at[index].set(tree.z_proposal_grad),
            statistics.at[index].set(jnp.array([*row, accepted, step], dtype=float)),
        )

    blank = jnp.zeros((_BLOCK, size))
    first = position, tuning, blank, blank, jnp.zeros((_BLOCK, len(_STATISTICS)))
    result: tuple[Array, Array, Array, Array] = lax.fori_loop(0, count, transition, first)[1:]
    return result
