"""Runs a design in pieces, over the cores or a cluster, with checkpoints and no lost failure."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from calibrate import progress
from calibrate.arrays import Floats
from calibrate.checkpoints import Checkpoint
from calibrate.equations import Equations
from calibrate.failures import FailedRuns
from calibrate.sensitivity.experiment import Experiment
from calibrate.workers import spread

Piece = TypeVar("Piece")
State = dict[str, Any]


def fold(
    label: str,
    key: Sequence[str | bytes],
    work: Callable[[Piece], State],
    pieces: Sequence[Piece],
    combine: Callable[[State, State], State],
    equations: Equations,
    runs: int,
) -> State:
    """`combine` over the pieces' results, in order. `runs` is the size of the whole design."""
    checkpoint = Checkpoint(label, *key)
    state = checkpoint.load() or {}
    done = int(state.pop("done", 0))
    failures: list[FailedRuns] = []
    with threadpool_limits(1), progress.bar(label, len(pieces)) as advance:
        advance(done)
        for result in spread(partial(_caught, work), pieces[done:], threads=equations.threadsafe):
            done += 1
            if isinstance(result, FailedRuns):
                failures.append(result)
            elif not failures:
                state = combine(state, result) if state else result
                checkpoint.offer({**state, "done": done}, last=done == len(pieces))
            advance(1)
    if failures:
        inputs = pd.concat([each.inputs for each in failures], ignore_index=True)
        raise FailedRuns(sum(each.count for each in failures), runs, inputs, failures[0].cause)
    return state


def joined(first: State, second: State) -> State:
    return {name: np.concatenate([first[name], second[name]]) for name in first}


def evaluate_all(label: str, experiment: Experiment, unit: Floats) -> Floats:
    """[row, column] for a whole design."""
    size = experiment.rows_per_piece
    pieces = [unit[first : first + size] for first in range(0, len(unit), size)]
    key = experiment.key, unit.tobytes()
    work = partial(_outputs, experiment)
    runs = len(unit) * experiment.runs_per_row
    outputs: Floats = fold(label, key, work, pieces, joined, experiment.equations, runs)["outputs"]
    return outputs


def _outputs(experiment: Experiment, unit: Floats) -> State:
    return {"outputs": experiment.evaluate(unit)}


def _caught(work: Callable[[Piece], State], piece: Piece) -> State | FailedRuns:
    try:
        return work(piece)
    except FailedRuns as failure:
        return failure
