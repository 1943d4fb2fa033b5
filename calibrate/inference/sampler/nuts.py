"""Runs NUTS chains on threads: windowed warm-up, then draws, in blocks that are checkpointed."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from calibrate._core import progress
from calibrate._core.arrays import Booleans, Floats
from calibrate._core.checkpoints import Checkpoint
from calibrate._core.distributions import stream
from calibrate._core.programs import on_device
from calibrate._core.workers import parallel_map
from calibrate.inference.sampler.metric import Preconditioner, estimate
from calibrate.inference.sampler.optima import Position, near_optima
from calibrate.inference.sampler.trajectories import (
    BLOCK,
    LP,
    MAX_TREE_DEPTH,
    STATISTICS,
    BlockDraws,
    BlockOptions,
    Data,
    Energy,
    NutsKernel,
    initial_tuning,
)

CHAINS = 4
# Shares of the warm-up. The preconditioner is estimated after each but the last.
_WINDOWS = (0.04, 0.06, 0.1, 0.2, 0.4, 0.2)
# Within a window, the chains wait for one another no more often than this. No draw depends on it.
_SECONDS_A_ROUND = 1.0


@dataclass(frozen=True)
class NutsOptions:
    """Each chain's warm-up length, number of draws, target acceptance rate and thinning."""

    warmup: int = 500
    draws: int = 1000
    acceptance: float = 0.85
    thin: int = 1


@dataclass(frozen=True, eq=False)
class Chains:
    """The draws after warm-up, on the unconstrained scale, with the sampler's statistics."""

    # [chain, draw, unknown], and each statistic as [chain, draw].
    points: Floats
    statistics: dict[str, Floats]
    # Where they stopped, if they can go on from there.
    state: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Block:
    number: int
    # None once the warm-up is over.
    window: int | None
    options: BlockOptions
    ends_window: bool


class Sampler:
    """NUTS for one potential energy. It compiles once, and then takes any data of one shape."""

    def __init__(self, energy: Energy, searched: Booleans, key: str | None = None) -> None:
        """The search for starting optima moves only the `searched` unknowns."""
        self._searched = searched
        self._kernel = NutsKernel(energy, key)

    def sample(
        self, data: Data, starts: Floats, options: NutsOptions, seed: int, checkpoint: Checkpoint
    ) -> Chains:
        """Draws the chains, from the optima found from `starts`, which is [start, unknown]."""
        data = on_device(data)
        begin = partial(self._begin, data, starts, seed)
        return self._run(begin, list(_blocks(options)), data, options, seed, checkpoint)

    def extend(
        self,
        chains: Chains,
        factor: int,
        data: Data,
        options: NutsOptions,
        seed: int,
        checkpoint: Checkpoint,
    ) -> Chains:
        """The chains run on to `factor` times their length, and thinned to as many draws."""
        assert chains.state is not None
        state: dict[str, Any] = chains.state | {
            "done": 0,
            "points": chains.points[:, ::factor],
            "statistics": np.stack([_thinned(each, factor) for each in chains.state["statistics"]]),
        }
        options = replace(options, thin=factor * options.thin)
        first, length = int(chains.state["done"]), options.draws - state["points"].shape[1]
        blocks = [
            _Block(number, None, BlockOptions(min(BLOCK, length * options.thin - done)), False)
            for number, done in enumerate(range(0, length * options.thin, BLOCK), first)
        ]
        return self._run(lambda: state, blocks, on_device(data), options, seed, checkpoint)

    def _run(
        self,
        begin: Callable[[], dict[str, Any]],
        blocks: Sequence[_Block],
        data: Data,
        options: NutsOptions,
        seed: int,
        checkpoint: Checkpoint,
    ) -> Chains:
        counts = [block.options.length for block in blocks]
        with threadpool_limits(1), progress.bar("Compiling and sampling", sum(counts)) as advance:
            state = checkpoint.load() or begin()
            done, most_draws = int(state["done"]), 0.0
            advance(sum(counts[:done]))
            while done < len(blocks):
                began, some = time.monotonic(), _next_round(blocks[done:], most_draws)
                self._run_round(state, some, data, options, seed)
                drawn = sum(block.options.length for block in some)
                most_draws = drawn * _SECONDS_A_ROUND / max(time.monotonic() - began, 1e-3)
                state["done"] = done = done + len(some)
                checkpoint.offer(state, last=done == len(blocks))
                advance(drawn)
        statistics = dict(zip(STATISTICS, np.moveaxis(state["statistics"], -1, 0), strict=True))
        return Chains(state["points"], statistics, state)

    def _begin(self, data: Data, starts: Floats, seed: int) -> dict[str, Any]:
        scales = np.where(np.ptp(starts, axis=0) > 0, starts.std(axis=0), 1.0)
        preconditioner = Preconditioner.diagonal(scales)
        evaluate = partial(self._kernel.evaluate, on_device(preconditioner), data)
        near = near_optima(
            evaluate, starts / scales, self._searched, CHAINS, stream(seed, "starts")
        )
        return {"done": 0} | _window_start(preconditioner, near, step=0.05)

    def _run_round(
        self,
        state: dict[str, Any],
        blocks: Sequence[_Block],
        data: Data,
        options: NutsOptions,
        seed: int,
    ) -> None:
        preconditioner = Preconditioner.from_arrays(state)
        advance = partial(self._kernel.advance, on_device(preconditioner), data)

        def one_chain(chain: int) -> dict[str, Floats]:
            position = Position(*(state[name][chain] for name in Position._fields))
            tuning, kept = state["tuning"][chain], []
            for block in blocks:
                rng = stream(seed, "nuts", block.number, chain)
                path = advance(position, tuning, block.options, rng)
                position, tuning = path.end, path.tuning
                kept.append(_kept(path, preconditioner, block.window is not None, options.thin))
            joined = {name: np.concatenate([each[name] for each in kept]) for name in kept[0]}
            return position._asdict() | {"tuning": tuning} | joined

        chains = list(parallel_map(one_chain, range(CHAINS), remote=False))
        for name in chains[0]:
            new = np.stack([chain[name] for chain in chains])
            state[name] = np.concatenate([state[name], new], axis=1) if name in _KEPT else new
        if blocks[-1].ends_window:
            if blocks[-1].window != len(_WINDOWS) - 1:
                preconditioner = estimate(state["points"], state["gradients"], preconditioner)
            ends = preconditioner.to_sampled(state["points"][:, -1])
            # The chains share one step: one chain's may be tuned to an easy corner.
            step = float(np.exp(np.median(state["tuning"][:, 1])))
            state |= _window_start(
                preconditioner, self._kernel.evaluate(preconditioner, data, ends), step
            )


_KEPT = ("points", "gradients", "statistics")


def _window_start(
    preconditioner: Preconditioner, position: Position, step: float
) -> dict[str, Any]:
    """The state in which a window, or the draws, begin."""
    size = position.point.shape[1]
    widths = zip(_KEPT, (size, size, len(STATISTICS)), strict=True)
    return (
        preconditioner.arrays()
        | position._asdict()
        | {"tuning": np.tile(initial_tuning(step), (CHAINS, 1))}
        | {name: np.empty((CHAINS, 0, width)) for name, width in widths}
    )


def _kept(
    path: BlockDraws, preconditioner: Preconditioner, warming: bool, thin: int
) -> dict[str, Floats]:
    """What is stored of a block's draws, on the unconstrained scale."""
    if warming:
        gradients = preconditioner.gradient_to_unconstrained(path.points, path.gradients)
        return {"points": preconditioner.to_unconstrained(path.points), "gradients": gradients}
    points, statistics = path.points[::thin], _thinned(path.statistics, thin)
    statistics[:, LP] -= preconditioner.log_jacobian(points)
    return {"points": preconditioner.to_unconstrained(points), "statistics": statistics}


def _thinned(statistics: Floats, thin: int) -> Floats:
    """A divergence counts even where its draw is thinned away."""
    kept = statistics[::thin].copy()
    kept[:, 0] = np.maximum.reduceat(statistics[:, 0], np.arange(0, len(statistics), thin))
    return kept


def _blocks(options: NutsOptions) -> Iterator[_Block]:
    lengths = [max(5, round(share * options.warmup)) for share in _WINDOWS]
    windows: list[tuple[int | None, int]] = [
        *enumerate(lengths),
        (None, options.draws * options.thin),
    ]
    numbers = itertools.count()
    for window, length in windows:
        for first, stop in itertools.pairwise([*range(0, length, BLOCK), length]):
            block = BlockOptions(stop - first)
            if window is not None:
                # Before the first estimates of the metric, long trajectories are wasted.
                depth = min(MAX_TREE_DEPTH, 6 + window)
                block = BlockOptions(stop - first, depth, options.acceptance)
            yield _Block(next(numbers), window, block, stop == length and window is not None)


def _next_round(blocks: Sequence[_Block], most_draws: float) -> list[_Block]:
    """The first block, and as many more of its window as fit."""
    alike = [block for block in blocks if block.window == blocks[0].window]
    return alike[: max(1, int(most_draws / BLOCK))]
