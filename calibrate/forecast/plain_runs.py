"""Plain runs of a model: at the paper's values, under changes, or over a design."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats, Integers
from calibrate._core.distributions import stream
from calibrate._core.errors import InputError, unknown
from calibrate.forecast.running import State, joined, map_reduce, require_finite
from calibrate.inference import step
from calibrate.inference.unknowns import central_value, model_parameters
from calibrate.model.definition import require_within_bounds
from calibrate.model.equations import Equations, Schedule, Stochastic, replicate_count
from calibrate.settings import limits
from calibrate.study.study import Study, with_values

Design: TypeAlias = str | os.PathLike[str] | pd.DataFrame
_MOST_ROWS = 20_000_000


def simulate(
    study: Study,
    changes: Mapping[str, float | str],
    design: Design | None,
    replicates: int | None,
    seed: int,
) -> pd.DataFrame:
    """Each output at each time, for one run or for each row of a design."""
    model = study.model
    varied = {} if design is None else _read_design(study, design)
    if both := sorted(changes.keys() & varied.keys()):
        raise InputError(f'"{both[0]}" is both set and in the design; keep one of the two')
    for name in changes:
        if name not in (*_settable(study), *study.options):
            raise unknown("parameter or option", name, [*_settable(study), *study.options], "set")
    study = with_values(study, {**changes, **{name: each[0] for name, each in varied.items()}})
    runs = len(next(iter(varied.values()))) if varied else 1
    values = {
        name: varied.get(name, np.full(runs, central_value(parameter)))
        for name, parameter in model_parameters(study).items()
    }
    times = np.array(study.times, dtype=float)
    limits.require_between("runs × times", runs * len(times), 1, _MOST_ROWS)
    equations = model.equations(study.options)
    replicates = replicate_count(equations, replicates)
    names = [output.name for output in model.outputs]
    if not replicates:
        equations = step.fine_enough(equations, values, times, names)
    # Every run has the same seeds, so that differences between runs are not noise.
    seeds = stream(seed, "replicates").integers(2**31, size=max(replicates, 1))
    total = runs * len(seeds)
    pieces = [
        (first, min(first + equations.batching.chunk, total))
        for first in range(0, total, equations.batching.chunk)
    ]
    work = partial(_piece, equations, values, seeds if replicates else None, times, names)
    key: tuple[str | bytes, ...] = (
        study.fingerprint,
        repr((replicates, seed)),
        *(each.tobytes() for each in varied.values()),
    )
    parts = map_reduce("Simulating", key, work, pieces, joined, equations, total)
    # A run's replicates may lie in several pieces.
    means = _by_run(parts["runs"], parts["sums"])["sums"] / len(seeds)
    outputs = {name: means[:, :, index] for index, name in enumerate(names)}
    outputs |= {name: each.of_runs(outputs) for name, each in study.derived.items()}
    columns = {"run": np.repeat(np.arange(runs), len(times)), "time": np.tile(times, runs)}
    for name, each in outputs.items():
        columns[name.capitalize() if name in ("run", "time") else name] = each.ravel()
    return pd.DataFrame(columns)


def _piece(
    equations: Equations,
    values: dict[str, Floats],
    seeds: np.ndarray | None,
    times: Floats,
    names: list[str],
    span: tuple[int, int],
) -> State:
    """The sum over this piece's replicates, for each run that it touches."""
    runs, replicates = np.divmod(np.arange(*span), 1 if seeds is None else len(seeds))
    own = {name: value[runs] for name, value in values.items()}
    if seeds is None:
        outputs = equations.run_many(Schedule(own), times, names)
    else:
        assert isinstance(equations, Stochastic)
        outputs = equations.run_noisy(own, seeds[replicates], times)
    require_finite(outputs, own, equations, times)
    return _by_run(runs, np.stack([outputs[name] for name in names], axis=-1))


def _by_run(runs: Integers, values: Floats) -> State:
    """The sum of each run's rows, which lie together."""
    distinct, starts = np.unique(runs, return_index=True)
    return {"runs": distinct, "sums": np.add.reduceat(values, starts)}


def _settable(study: Study) -> list[str]:
    return [each.name for each in study.model.parameters if each.role == "model"]


def _read_design(study: Study, design: Design) -> dict[str, Floats]:
    from calibrate.data.design import read_design

    source = design if isinstance(design, pd.DataFrame) else Path(design)
    varied = read_design(source, _settable(study))
    where = "the design" if isinstance(design, pd.DataFrame) else str(design)
    for name, values in varied.items():
        parameter = study.model.parameter(name)
        for run in (int(values.argmin()), int(values.argmax())):
            require_within_bounds(parameter, values[run], f"{where}, run {run}")
    return varied
