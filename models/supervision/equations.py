"""The game over time: one differentiable run in JAX, and batches through the numba kernel."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.errors import InputError
from calibrate.model import Equations, Integrator, Options, Schedule
from calibrate.model.equations import SAME_TIME

from . import game
from .game import OVERSHOOT, Method, Stakes, State

ACCURATE_STEP = 1 / 8
PAPER_STEP = 1 / 128
_MOST_STEPS = 2_000_000


def equations(options: Options) -> Equations:
    """The game under the chosen integrator."""
    return Game(euler=options.get("integrator") == "euler")


class Game(Equations):
    """Classical Runge-Kutta with cubic Hermite interpolation, or Euler with straight lines."""

    self_contained = extensible = True

    def __init__(self, euler: bool = False, step: float | None = None) -> None:
        self.euler = euler
        self.method = game.EULER if euler else game.RUNGE_KUTTA
        self.step = step or (PAPER_STEP if euler else ACCURATE_STEP)

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        times = np.asarray(times, dtype=float)
        schedule = jax.tree.map(lambda value: jnp.asarray(value, dtype=float), schedule)
        starts = [start for start, _ in schedule.changes]
        grid = step_grid(times, self.step, starts, not self.euler, jnp if starts else np)
        stakes = schedule.blend(game.stakes_of)(grid.begins)
        initial = game.initial_state(schedule.values)
        lengths = grid.lengths if starts else jnp.asarray(self.step)
        states = _march(self.method, len(grid.lengths), initial, stakes, lengths)
        if not starts and not (times % self.step).any():
            shares = states[:, np.rint(times / self.step).astype(int)]
        else:
            shares = _between_nodes(states, stakes, grid)
        sound = jnp.abs(shares - 0.5) <= 0.5 + OVERSHOOT
        x, u1, u2 = jnp.where(sound, jnp.clip(shares, 0.0, 1.0), jnp.nan)
        values = schedule.blend(dict)(times)
        return {name: output((x, u1, u2), values) for name, output in game.OUTPUTS.items()}

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        """By the numba kernel, which needs no compilation for other times."""
        times = np.asarray(times, dtype=float)
        stages = schedule.stages
        initial = np.array(game.initial_state(schedule.values), dtype=float)
        runs = initial.shape[1]
        starts = np.array([start for start, _ in schedule.changes]).reshape(-1, runs)
        with np.errstate(all="ignore"):
            stakes = np.array([jax.tree.leaves(game.stakes_of(each)) for each in stages], float)
            # A change that leaves the stakes alone adds no node, and so not even round-off.
            jumps = np.where((stakes[1:] != stakes[:-1]).any(axis=1), starts, np.inf)
            if (jumps == jumps[:, :1]).all():
                states = self._integrate(initial, stakes, jumps[:, 0], times)
            else:
                states = np.empty((3, len(times), runs))
                patterns, pattern_of = np.unique(jumps, axis=1, return_inverse=True)
                for index, pattern in enumerate(patterns.T):
                    alike = pattern_of.ravel() == index
                    part = initial[:, alike], stakes[..., alike]
                    states[..., alike] = self._integrate(*part, pattern, times)
            values = _ValuesOverTime(stages, starts, times)
            state = (states[0].T, states[1].T, states[2].T)
            return {name: game.OUTPUTS[name](state, values) for name in outputs}

    def _integrate(self, initial: Floats, stakes: Floats, jumps: Floats, times: Floats) -> Floats:
        """States [3, time, run]. A stage whose jump is at infinity is passed over."""
        from calibrate._core.kernels import compiled

        from .batch import integrate

        real = np.isfinite(jumps)
        grid = step_grid(times, self.step, jumps[real].tolist(), not self.euler, np)
        states = np.empty((3, len(times), initial.shape[1]))
        arguments = (
            np.array(self.method),
            np.ascontiguousarray(initial),
            np.ascontiguousarray(stakes[np.append(True, real)]),
            grid.lengths,
            np.searchsorted(jumps[real] - SAME_TIME, grid.begins, side="right"),
            grid.step_of,
            np.stack(grid.weights, axis=1),
            states,
        )
        compiled(integrate, *arguments, fast=True)(*arguments)
        return states

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        return (
            f"the game moves too fast for a step of {self.step:g} years; "
            "gaps, penalties and the cost of supervision set its speed, so scale them down"
        )

    @property
    def integrator(self) -> Integrator:
        # Euler's step is the paper's own.
        return Integrator(
            self.step, lambda: Game(self.euler, self.step / 2), refinable=not self.euler
        )


class _ValuesOverTime(dict[str, Floats]):
    """Each parameter as [run, time], worked out only if an output reads it."""

    def __init__(self, stages: Sequence[Values], starts: Floats, times: Floats) -> None:
        self._stages, self._starts, self._times = stages, starts, times

    def __missing__(self, name: str) -> Floats:
        value = self._stages[0][name][:, None]
        for start, stage in zip(self._starts, self._stages[1:], strict=True):
            started = self._times >= start[:, None] - SAME_TIME
            value = np.where(started, stage[name][:, None], value)
        self[name] = value
        return self[name]


class Grid(NamedTuple):
    """The integrator's steps, and the weights that interpolate the asked times within them."""

    # Of each step.
    begins: Array
    lengths: Array
    # For each asked time, its step, and the weights of that step's first state, last state, first
    # slope and last slope.
    step_of: Array
    weights: tuple[Array, Array, Array, Array]


def step_grid(times: Floats, step: float, starts: Sequence[Array], cubic: bool, xp: Any) -> Grid:
    """The grid for `times`. `xp` is NumPy, or `jax.numpy` where `starts` are traced.

    The nodes are the multiples of the step, so a result does not depend on which times are asked
    for. Each change of parameters adds a node at its start, so no step straddles a jump.
    """
    if not (np.isfinite(times).all() and times.min() >= 0):
        raise InputError(f"time {times.min():g}: the game starts at 0; use years from 0 on")
    if (np.diff(times) < 0).any():
        raise InputError("the times of a run must rise; sort them")
    steps = max(1, math.ceil(times.max() / step))
    if steps > _MOST_STEPS:
        raise InputError(
            f"time {times.max():g} is too far off: time is in years from the game's start, "
            f"so use at most {_MOST_STEPS * step:,.0f}"
        )
    nodes = step * np.arange(steps + 1)
    step_of = np.minimum(times // step, steps - 1).astype(np.int64)
    if starts:
        added = xp.clip(xp.stack(starts), 0.0, nodes[-1])
        nodes = xp.sort(xp.concatenate([nodes, added]))
        step_of = step_of + (added[:, None] <= times).sum(axis=0)
    lengths = xp.diff(nodes)
    length = lengths[step_of]
    s = (times - nodes[step_of]) / xp.where(length > 0, length, 1.0)
    if cubic:
        last = s * s * (3 - 2 * s)
        weights = (1 - last, last, length * s * (1 - s) ** 2, length * s * s * (s - 1))
    else:
        weights = (1 - s, s, 0 * s, 0 * s)
    return Grid(nodes[:-1], lengths, step_of, weights)


def _march(method: Method, steps: int, initial: State, stakes: Stakes, lengths: Array) -> Array:
    """The states [3, node]. A stake or length is one number, or one for each step."""

    # A gradient is faster working out each step again than storing all that the step went through.
    @jax.checkpoint
    def body(state: State, index: Array) -> tuple[State, State]:
        now = jax.tree.map(lambda each: each[index] if each.ndim else each, (stakes, lengths))
        state = game.advance(method, state, *now)
        return state, state

    after = lax.scan(body, initial, jnp.arange(steps))[1]
    return jnp.concatenate([jnp.stack(initial)[:, None], jnp.stack(after)], axis=1)


def _between_nodes(states: Array, stakes: Stakes, grid: Grid) -> Array:
    """[3, time] from states [3, node]."""
    ends = jnp.stack([states[:, :-1], states[:, 1:]], axis=1)
    slopes = jnp.stack(game.rates(tuple(ends), stakes))
    parts = jnp.concatenate([ends, slopes], axis=1)
    return (parts[..., grid.step_of] * jnp.stack(grid.weights)).sum(axis=1)
