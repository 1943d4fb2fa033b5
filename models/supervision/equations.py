"""The game over time: one differentiable run in JAX, and batches through the numba kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from calibrate.arrays import Array, Floats
from calibrate.equations import Equations, Schedule
from calibrate.numerics import jax, jnp, lax

from . import game
from .game import Stakes, State
from .grid import OVERSHOOT, lay_grid

ACCURATE_STEP = 1 / 8
PAPER_STEP = 1 / 128

Advance = Callable[[State, Stakes, Array], State]


class Game(Equations):
    """Classical Runge-Kutta with cubic Hermite interpolation, or Euler with straight lines."""

    step: float

    def __init__(self, euler: bool = False, step: float | None = None) -> None:
        self.euler = euler
        self.step = step or (PAPER_STEP if euler else ACCURATE_STEP)

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        times = np.asarray(times, dtype=float)
        schedule = jax.tree.map(lambda value: jnp.asarray(value, dtype=float), schedule)
        starts = [start for start, _ in schedule.changes]
        grid = lay_grid(times, self.step, starts, not self.euler, jnp if starts else np)
        stakes_at = schedule.blend(game.stakes_of)
        initial = game.initial_state(schedule.values)
        lengths = grid.lengths if starts else jnp.asarray(self.step)
        after = _march(self._advance, len(grid.lengths), initial, stakes_at(grid.begins), lengths)

        first = _pick(_shifted(initial, after), grid.step_of)
        last = _pick(after, grid.step_of)
        held = stakes_at(grid.begins[grid.step_of])
        ends = zip(first, last, game.rates(first, held), game.rates(last, held), strict=True)
        x, u1, u2 = (
            _as_share(sum(weight * part for weight, part in zip(grid.weights, parts, strict=True)))
            for parts in ends
        )
        values = schedule.blend(dict)(times)
        return {name: output((x, u1, u2), values) for name, output in game.OUTPUTS.items()}

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        from .batch import kernel

        if any(np.ptp(start) > 0 for start, _ in schedule.changes) or (np.diff(times) < 0).any():
            return super().run_many(schedule, times, outputs)
        times = np.asarray(times, dtype=float)
        starts = [float(np.ravel(start)[0]) for start, _ in schedule.changes]
        stages = [schedule.values, *(values for _, values in schedule.changes)]
        grid = lay_grid(times, self.step, starts, not self.euler, np)
        initial = np.array(game.initial_state(schedule.values), dtype=float)
        states = np.empty((*initial.shape, len(times)))
        with np.errstate(all="ignore"):
            kernel(self._advance)(
                initial,
                np.array([jax.tree.leaves(game.stakes_of(each)) for each in stages], dtype=float),
                grid.lengths,
                _stage_at(grid.begins, starts),
                grid.step_of,
                np.stack(grid.weights, axis=1),
                states,
            )
            values = _ValuesOverTime(stages, _stage_at(times, starts))
            state = (states[0], states[1], states[2])
            return {name: game.OUTPUTS[name](state, values) for name in outputs}

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        return (
            f"the game moves too fast for a step of {self.step:g} years; "
            "gaps, penalties and the cost of supervision set its speed, so scale them down"
        )

    def refined(self) -> Game | None:
        return None if self.euler else self.halved()

    def halved(self) -> Game:
        return Game(self.euler, self.step / 2)

    @property
    def _advance(self) -> Advance:
        return game.euler_step if self.euler else game.runge_kutta_step


class _ValuesOverTime(dict[str, Floats]):
    """Each parameter as [run, time], worked out only if an output reads it."""

    def __init__(self, stages: Sequence[Mapping[str, Floats]], stage_of: Array) -> None:
        self._stages = stages
        self._stage_of = stage_of if len(stages) > 1 else stage_of[:1]

    def __missing__(self, name: str) -> Floats:
        self[name] = np.stack([stage[name] for stage in self._stages], axis=1)[:, self._stage_of]
        return self[name]


def _stage_at(times: Floats, starts: Sequence[float]) -> Array:
    """As `Schedule.blend` picks it."""
    return np.searchsorted(np.array(starts) - 1e-9, times, side="right")


def _as_share(value: Array) -> Array:
    sound = (value >= -OVERSHOOT) & (value <= 1 + OVERSHOOT)
    return jnp.where(sound, jnp.clip(value, 0.0, 1.0), jnp.nan)


def _pick(states: State, steps: Array) -> State:
    return states[0][steps], states[1][steps], states[2][steps]


def _shifted(initial: State, after: State) -> State:
    """The state before each step."""
    x, u1, u2 = (jnp.append(first, rest[:-1]) for first, rest in zip(initial, after, strict=True))
    return x, u1, u2


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _march(advance: Advance, steps: int, initial: State, stakes: Stakes, lengths: Array) -> Any:
    """The state after each step. A stake or length is one number, or one for each step."""

    def body(state: State, index: Array) -> tuple[State, State]:
        now = jax.tree.map(lambda each: each[index] if each.ndim else each, (stakes, lengths))
        state = advance(state, *now)
        return state, state

    return lax.scan(body, initial, jnp.arange(steps))[1]


@_march.defjvp
def _march_jvp(advance: Advance, steps: int, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """Linearises all the steps at once, which leaves only a 3 × 3 recurrence in the loop.

    XLA compiles a small loop as one kernel but interprets a large one, and JAX's own derivative of
    the loop is large.
    """
    initial, *inputs = primals
    initial_tangent, *input_tangents = tangents
    after = _march(advance, steps, *primals)
    before = _shifted(initial, after)
    forcing = jax.jvp(partial(advance, before), inputs, input_tangents)[1]
    columns = [
        jax.jvp(lambda state: advance(state, *inputs), (before,), (tuple(unit),))[1]
        for unit in np.eye(3)[:, :, None] * np.ones(steps)
    ]

    def body(tangent: Any, step: Any) -> tuple[Any, Any]:
        jacobian, pushed = step
        tangent = tuple(
            pushed[row] + sum(jacobian[column][row] * tangent[column] for column in range(3))
            for row in range(3)
        )
        return tangent, tangent

    return after, lax.scan(body, initial_tangent, (columns, forcing))[1]
