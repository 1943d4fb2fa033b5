"""Many runs at once, in numba.

XLA works out each of the three states' steps separately, and compiles anew for each set of times.
This kernel takes the same steps on vector registers, and is compiled once.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np
from numba.extending import register_jitable

from calibrate.arrays import Floats, Integers

from . import game
from .game import Stakes, State
from .grid import OVERSHOOT

# Runs that step together. With offsets known in one flat buffer, the compiler can vectorise.
LANES = 32
_STAKES, _STATE, _BEFORE, _SLOPE_BEFORE, _SLOPE, _ROWS = 0, 9, 12, 15, 18, 21
# A share that decays for centuries would reach the subnormal numbers, which are slow.
_TINY = 1e-150

_inlined = register_jitable(forceinline=True)
for _function in (
    game.expected_penalty,
    game.incentives,
    game.rates,
    game.moved,
    game.euler_step,
    game.runge_kutta_step,
):
    _inlined(_function)


def _read(work: Floats, row: int, lane: int) -> State:
    at = row * LANES + lane
    return work[at], work[at + LANES], work[at + 2 * LANES]


def _write(work: Floats, row: int, lane: int, state: State) -> None:
    at = row * LANES + lane
    work[at], work[at + LANES], work[at + 2 * LANES] = state


def _stakes(work: Floats, lane: int) -> Stakes:
    a, b, c = _read(work, _STAKES, lane), _read(work, 3, lane), _read(work, 6, lane)
    return a[0], (a[1], a[2], b[0], b[1]), (b[2], c[0], c[1], c[2])


def _flushed(share: float) -> float:
    return 0.0 if abs(share) < _TINY else share


for _helper in (_read, _write, _stakes, _flushed):
    _inlined(_helper)


@cache
def kernel(advance: Callable[[State, Stakes, float], State]) -> Callable[..., None]:
    def integrate(
        initial: Floats,  # [3, run]
        stakes: Floats,  # [stage, 9, run]
        lengths: Floats,  # [step]
        stage_of: Integers,  # [step]
        step_of: Integers,  # [time], rising
        weights: Floats,  # [time, 4]
        states: Floats,  # [3, run, time], which is filled
    ) -> None:
        runs, times = initial.shape[1], len(step_of)
        work = np.zeros(_ROWS * LANES)
        for first in range(0, runs, LANES):
            used = min(LANES, runs - first)
            for row in range(3):
                for lane in range(used):
                    work[(_STATE + row) * LANES + lane] = initial[row, first + lane]
            stage, time = -1, 0
            for step in range(len(lengths)):
                if stage_of[step] != stage:
                    stage = stage_of[step]
                    for row in range(9):
                        for lane in range(used):
                            work[row * LANES + lane] = stakes[stage, row, first + lane]
                length = lengths[step]
                for lane in range(LANES):
                    before = _read(work, _STATE, lane)
                    x, u1, u2 = advance(before, _stakes(work, lane), length)
                    _write(work, _BEFORE, lane, before)
                    _write(work, _STATE, lane, (_flushed(x), _flushed(u1), _flushed(u2)))
                if time == times or step_of[time] != step:
                    continue
                for lane in range(LANES):
                    held = _stakes(work, lane)
                    _write(work, _SLOPE_BEFORE, lane, game.rates(_read(work, _BEFORE, lane), held))
                    _write(work, _SLOPE, lane, game.rates(_read(work, _STATE, lane), held))
                while time < times and step_of[time] == step:
                    for row in range(3):
                        for lane in range(used):
                            at = row * LANES + lane
                            share = (
                                weights[time, 0] * work[_BEFORE * LANES + at]
                                + weights[time, 1] * work[_STATE * LANES + at]
                                + weights[time, 2] * work[_SLOPE_BEFORE * LANES + at]
                                + weights[time, 3] * work[_SLOPE * LANES + at]
                            )
                            sound = -OVERSHOOT <= share <= 1 + OVERSHOOT
                            share = min(max(share, 0.0), 1.0) if sound else np.nan
                            states[row, first + lane, time] = share
                    time += 1

    compiled: Callable[..., None] = numba.njit(nogil=True, error_model="numpy")(integrate)
    return compiled
