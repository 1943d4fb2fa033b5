"""Runs NUTS chains on threads: windowed warm-up, then draws, in blocks that are checkpointed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from calibrate._core import progress
from calibrate._core.arrays import Booleans, Floats
from calibrate._core.checkpoints import Checkpoint
from calibrate._core.distributions import stream
from calibrate._core.programs import on_device
from calibrate._core.workers import parallel_map
from calibrate.inference.sampler.metric import Metric, estimate_metric
from calibrate.inference.sampler.optima import Position, near_optima, scales_of
from calibrate.inference.sampler.trajectories import (
    BLOCK,
    Data,
    Energy,
    NutsKernel,
    Path,
    Statistics,
    StepTuning,
)

# Shares of the warm-up. The metric is estimated after each but the last.
_WINDOWS = (0.04, 0.06, 0.1, 0.2, 0.4, 0.2)
# Within a window, the chains wait for one another no more often than this. No draw depends on it.
_SECONDS_A_ROUND = 1.0


@dataclass(frozen=True)
class ChainOptions:
    """Each chain's warm-up length, draws, target acceptance rate and thinning, and their number."""

    warmup: int = 500
    draws: int = 1000
    acceptance: float = 0.85
    thin: int = 1
    chains: int = 4


class NutsState(NamedTuple):
    """All that the chains need to go on. All but the metric are by chain."""

    # How many blocks of transitions have been made.
    done: int
    metric: Metric
    position: Position
    tuning: StepTuning
    # The draws of the window under way, or those after the warm-up.
    kept: Path


@dataclass(frozen=True, eq=False)
class Chains:
    """The draws after warm-up, on the unconstrained scale, with the sampler's statistics."""

    # [chain, draw, unknown], and each statistic as [chain, draw].
    points: Floats
    statistics: dict[str, Floats]
    # Where they stopped, if they can go on from there.
    state: NutsState | None = None


@dataclass(frozen=True)
class _Block:
    """Transitions that are made in one call, with a random stream of their own."""

    # None once the warm-up is over.
    window: int | None
    length: int
    # The rate of acceptance that the step is tuned toward; at 0 the step is left alone.
    acceptance: float


class NutsSampler:
    """NUTS for one potential energy. It compiles once, and then takes any data of one shape."""

    def __init__(self, energy: Energy, searched: Booleans, key: str | None = None) -> None:
        """The search for starting optima moves only the `searched` unknowns."""
        self._searched = searched
        self.kernel = NutsKernel(energy, key)

    def sample(
        self, data: Data, starts: Floats, options: ChainOptions, seed: int, checkpoint: Checkpoint
    ) -> Chains:
        """Draws the chains, from the optima found from `starts`, which is [start, unknown]."""
        data = on_device(data)
        blocks = []
        for window, share in enumerate(_WINDOWS):
            blocks += _blocks(max(5, round(share * options.warmup)), window, options.acceptance)
        blocks += _blocks(options.draws * options.thin)
        begin = partial(self.begin, data, starts, seed, options.chains)
        return self._run(begin, blocks, data, options.thin, seed, checkpoint)

    def extend(
        self,
        chains: Chains,
        factor: int,
        data: Data,
        options: ChainOptions,
        seed: int,
        checkpoint: Checkpoint,
    ) -> Chains:
        """The chains run on to `factor` times their length, and thinned to as many draws."""
        assert chains.state is not None
        before = chains.state.kept
        kept = before._replace(
            points=before.points[:, ::factor], statistics=_thinned(before.statistics, factor)
        )
        state, thin = chains.state._replace(kept=kept), factor * options.thin
        blocks = _blocks((options.draws - kept.points.shape[1]) * thin)
        return self._run(lambda: state, blocks, on_device(data), thin, seed, checkpoint, state.done)

    def begin(self, data: Data, starts: Floats, seed: int, chains: int) -> NutsState:
        """The state before the warm-up, near the best optima."""
        scales = scales_of(starts)

        def evaluate(points: Floats) -> Position:
            found = self.kernel.evaluate(data, points * scales)
            return Position(points, found.energy, found.gradient * scales)

        rng = stream(seed, "starts")
        near = near_optima(evaluate, starts / scales, self._searched, chains, rng)
        position = Position(near.point * scales, near.energy, near.gradient / scales)
        return _window_start(0, Metric.diagonal(scales), position, step=0.05)

    def _run(
        self,
        begin: Callable[[], NutsState],
        blocks: Sequence[_Block],
        data: Data,
        thin: int,
        seed: int,
        checkpoint: Checkpoint,
        earlier: int = 0,
    ) -> Chains:
        """Takes the chains through the blocks, which follow so many `earlier` ones."""
        counts = [block.length for block in blocks]
        with threadpool_limits(1), progress.bar("Compiling and sampling", sum(counts)) as advance:
            state, most_draws = checkpoint.load_as(NutsState) or begin(), 0.0
            advance(sum(counts[: state.done - earlier]))
            while left := blocks[state.done - earlier :]:
                began, window = time.monotonic(), left[0].window
                in_window = [block for block in left if block.window == window]
                some = in_window[: max(1, int(most_draws / BLOCK))]
                state = self._after(state, some, data, thin, seed)
                if window is not None and len(some) == len(in_window):
                    state = self._adapted(state, window)
                drawn = sum(block.length for block in some)
                most_draws = drawn * _SECONDS_A_ROUND / max(time.monotonic() - began, 1e-3)
                checkpoint.offer(state, last=len(some) == len(left))
                advance(drawn)
        return Chains(state.kept.points, state.kept.statistics._asdict(), state)

    def _after(
        self, state: NutsState, blocks: Sequence[_Block], data: Data, thin: int, seed: int
    ) -> NutsState:
        """Takes every chain through these blocks of one window, each chain on a thread."""
        advance = partial(self.kernel.advance, on_device(state.metric), data)

        def one_chain(chain: int) -> tuple[Position, StepTuning, Path]:
            position = Position(*(each[chain] for each in state.position))
            tuning = StepTuning(*(each[chain] for each in state.tuning))
            paths = []
            for number, block in enumerate(blocks, state.done):
                rng = stream(seed, "nuts", number, chain)
                path, tuning = advance(position, tuning, block.length, block.acceptance, rng)
                position = path.end
                paths.append(_kept(path, thin) if block.window is None else path)
            return position, tuning, jax.tree.map(lambda *each: np.concatenate(each), *paths)

        chains = parallel_map(one_chain, range(len(state.position.point)), remote=False)
        position, tuning, new = jax.tree.map(lambda *each: np.stack(each), *chains)
        kept = jax.tree.map(lambda *each: np.concatenate(each, axis=1), state.kept, new)
        return NutsState(state.done + len(blocks), state.metric, position, tuning, kept)

    def _adapted(self, state: NutsState, window: int) -> NutsState:
        """The state in which the next window begins, from what this one drew."""
        metric = state.metric
        if window != len(_WINDOWS) - 1:
            metric = estimate_metric(state.kept.points, state.kept.gradients, metric)
        # The chains share one step: one chain's may be tuned to an easy corner.
        step = float(np.exp(np.median(state.tuning.mean_log_step)))
        return _window_start(state.done, metric, state.position, step)


def _window_start(done: int, metric: Metric, position: Position, step: float) -> NutsState:
    chains, size = position.point.shape
    no_points = np.empty((chains, 0, size))
    no_statistics = Statistics(*(np.empty((chains, 0)) for _ in Statistics._fields))
    kept = Path(no_points, no_points, no_statistics)
    return NutsState(done, metric, position, StepTuning.at(np.full(chains, step)), kept)


def _kept(path: Path, thin: int) -> Path:
    """A block's draws after the warm-up, which alone has a use for the gradients."""
    return Path(path.points[::thin], path.gradients[:0], _thinned(path.statistics, thin))


def _thinned(statistics: Statistics, thin: int) -> Statistics:
    """Of [..., draw]. A divergence counts even where its draw is thinned away."""
    kept = np.arange(0, statistics.lp.shape[-1], thin)
    diverging = np.maximum.reduceat(statistics.diverging, kept, axis=-1)
    return Statistics(*(each[..., kept] for each in statistics))._replace(diverging=diverging)


def _blocks(length: int, window: int | None = None, acceptance: float = 0.0) -> list[_Block]:
    """Those of so many draws, or with a `window` those of a part of the warm-up."""
    firsts = range(0, length, BLOCK)
    return [_Block(window, min(BLOCK, length - first), acceptance) for first in firsts]
