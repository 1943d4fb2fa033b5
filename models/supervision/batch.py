"""Many runs at once, in numba.

XLA works out each of the three states' steps separately, and compiles anew for each set of times.
This kernel takes the same steps on vector registers, and is compiled once.
"""

import numpy as np
from numba.extending import register_jitable

from calibrate._core.arrays import Floats, Integers

from . import game
from .game import OVERSHOOT, Stakes, State

# Runs that step together. With offsets known in one flat buffer, the compiler can vectorise.
LANES = 64
# The buffer's rows: nine stakes, then triples.
_BEFORE, _AFTER, _PROBE, _SLOPE_BEFORE, _SLOPE_AFTER, _ROWS = range(9, 25, 3)
# A share that decays for centuries would reach the subnormal numbers, which are slow.
_TINY = 1e-150


def _read(work: Floats, row: int, lane: int) -> State:
    at = row * LANES + lane
    return work[at], work[at + LANES], work[at + 2 * LANES]


def _write(work: Floats, row: int, lane: int, state: State) -> None:
    at = row * LANES + lane
    work[at], work[at + LANES], work[at + 2 * LANES] = state


def _slope(work: Floats, row: int, lane: int) -> State:
    a, b, c = _read(work, 0, lane), _read(work, 3, lane), _read(work, 6, lane)
    stakes: Stakes = a[0], (a[1], a[2], b[0], b[1]), (b[2], c[0], c[1], c[2])
    return game.rates(_read(work, row, lane), stakes)


for _each in (
    game.expected_penalty,
    game.incentives,
    game.rates,
    game.moved,
    _read,
    _write,
    _slope,
):
    register_jitable(forceinline=True)(_each)


def integrate(
    method: Floats,  # [slope, 2]
    initial: Floats,  # [3, run]
    stakes: Floats,  # [stage, 9, run]
    lengths: Floats,  # [step]
    stage_of: Integers,  # [step]
    step_of: Integers,  # [time], rising
    weights: Floats,  # [time, 4]
    states: Floats,  # [3, time, run], which is filled
) -> None:
    """Integrates every run, and fills `states` at the asked times. A run that fails is NaN."""
    runs, times = initial.shape[1], len(step_of)
    work = np.zeros(_ROWS * LANES)
    for first in range(0, runs, LANES):
        used = min(LANES, runs - first)
        for row in range(3):
            for lane in range(used):
                work[(_AFTER + row) * LANES + lane] = initial[row, first + lane]
        stage, time = -1, 0
        for step in range(len(lengths)):
            if stage_of[step] != stage:
                stage = stage_of[step]
                for row in range(9):
                    for lane in range(used):
                        work[row * LANES + lane] = stakes[stage, row, first + lane]
            for at in range(3 * LANES):
                share = work[_AFTER * LANES + at]
                share = 0.0 if abs(share) < _TINY else share
                work[_BEFORE * LANES + at] = work[_PROBE * LANES + at] = share

            # `game.advance`, with the lanes innermost so that no slope waits for the one before.
            for index in range(len(method)):
                weight, reach = method[index, 0] * lengths[step], method[index, 1] * lengths[step]
                for lane in range(LANES):
                    slope = _slope(work, _PROBE, lane)
                    _write(work, _AFTER, lane, game.moved(_read(work, _AFTER, lane), slope, weight))
                    _write(work, _PROBE, lane, game.moved(_read(work, _BEFORE, lane), slope, reach))

            if time == times or step_of[time] != step:
                continue
            for lane in range(LANES):
                _write(work, _SLOPE_BEFORE, lane, _slope(work, _BEFORE, lane))
                _write(work, _SLOPE_AFTER, lane, _slope(work, _AFTER, lane))
            while time < times and step_of[time] == step:
                a, b, c, d = weights[time, 0], weights[time, 1], weights[time, 2], weights[time, 3]
                for at in range(3 * LANES):
                    share = (
                        a * work[_BEFORE * LANES + at]
                        + b * work[_AFTER * LANES + at]
                        + c * work[_SLOPE_BEFORE * LANES + at]
                        + d * work[_SLOPE_AFTER * LANES + at]
                    )
                    sound = abs(share - 0.5) <= 0.5 + OVERSHOOT
                    work[_PROBE * LANES + at] = min(max(share, 0.0), 1.0) if sound else np.nan
                for row in range(3):
                    into = states[row, time, first:]
                    for lane in range(used):
                        into[lane] = work[(_PROBE + row) * LANES + lane]
                time += 1
