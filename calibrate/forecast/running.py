"""Runs a design in pieces, over the cores or a cluster, with checkpoints.

Runs that failed are counted and shown with their inputs, never dropped or read as zeros.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from calibrate._core import progress
from calibrate._core.arrays import Booleans, Floats
from calibrate._core.checkpoints import Checkpoint
from calibrate._core.errors import InputError
from calibrate._core.workers import parallel_map
from calibrate.model.equations import Equations

_EXAMPLES = 2


class FailedRuns(InputError):
    """`inputs` holds the parameter values of failed runs, one a row."""

    def __init__(self, count: int, total: int, inputs: pd.DataFrame, cause: str) -> None:
        self.count, self.total, self.inputs, self.cause = count, total, inputs, cause
        examples = " and at ".join(
            ", ".join(f"{name}={value:.6g}" for name, value in row.items())
            for _, row in inputs.head(_EXAMPLES).iterrows()
        )
        place = f", for example at {examples}" if inputs.size else ""
        narrow = "narrow the priors or ranges to where it runs, or " if inputs.size else ""
        super().__init__(
            f"{count:,} of {total:,} runs of the model failed ({cause}){place}; "
            f"{narrow}mend the model"
        )

    def __reduce__(self) -> tuple[type, tuple[int, int, pd.DataFrame, str]]:
        return FailedRuns, (self.count, self.total, self.inputs, self.cause)


def failed_rows(outputs: Mapping[str, Floats]) -> Booleans:
    broken = [~np.isfinite(each).reshape(len(each), -1).all(axis=1) for each in outputs.values()]
    return np.asarray(np.any(broken, axis=0))


def require_finite(
    outputs: Mapping[str, Floats], values: Mapping[str, Floats], equations: Equations, times: Floats
) -> None:
    """`outputs` are [run, ...] and `values` are [run]."""
    failed = failed_rows(outputs)
    if not failed.any():
        return
    scalars = {name: value for name, value in values.items() if value.ndim == 1}
    first = {name: float(value[failed][0]) for name, value in scalars.items()}
    varying = {name: value for name, value in scalars.items() if np.ptp(value) > 0} or scalars
    inputs = pd.DataFrame({name: value[failed] for name, value in varying.items()})
    raise FailedRuns(int(failed.sum()), len(failed), inputs, equations.why_failed(first, times))


Piece = TypeVar("Piece")
State = dict[str, Any]


def map_reduce(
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
        for result in parallel_map(
            partial(_caught, work), pieces[done:], threads=equations.batching.threadsafe
        ):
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


def _caught(work: Callable[[Piece], State], piece: Piece) -> State | FailedRuns:
    try:
        return work(piece)
    except FailedRuns as failure:
        return failure
