"""Indices from runs that are already made, which need no design and no independent inputs."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate.sensitivity.copula import rank_scores
from calibrate.sensitivity.experiment import Experiment
from calibrate.sensitivity.findings import Indices

DUMMY = "(dummy)"
_DUMMIES = 20
_BATCHES = 10


def first_order(scores: Floats, outputs: Floats) -> Floats:
    """Var(E[Y | X]) / Var(Y) as [input, column], by a straight line in each slice of the input."""
    count, slices = len(outputs), round(len(outputs) ** (1 / 3))
    centred, left = outputs - outputs.mean(axis=0), np.zeros((scores.shape[1], outputs.shape[1]))
    for own, each in zip(left, scores.T, strict=True):
        for rows in np.array_split(np.argsort(each), slices):
            line, _ = np.linalg.qr(np.vander(each[rows], 2, increasing=True))
            own += ((centred[rows] - line @ (line.T @ centred[rows])) ** 2).sum(axis=0)
    with np.errstate(all="ignore"):
        return np.asarray(1 - left / (count - 2 * slices) / outputs.var(axis=0, ddof=1))


def first_order_error(scores: Floats, outputs: Floats) -> Floats:
    """Its standard error, by a jackknife over batches of runs, which allows for a chain's order."""
    batch = np.arange(len(outputs)) * _BATCHES // len(outputs)
    others = [first_order(scores[batch != b], outputs[batch != b]) for b in range(_BATCHES)]
    return np.asarray(np.std(others, axis=0) * math.sqrt(_BATCHES - 1))


def _delta(inputs: Floats, output: Floats) -> Floats:
    """Borgonovo's delta, by the estimator and the slices of Plischke et al. (2013)."""
    from SALib.analyze.delta import calc_delta

    count = len(output)
    slices = min(math.ceil(count ** (2 / (7 + math.tanh((1500 - count) / 500)))), 48)
    grid, edges = np.linspace(output.min(), output.max(), 100), np.linspace(0, count, slices + 1)
    return np.array([calc_delta(output, grid, each, edges) for each in inputs.T])


def _pawn(inputs: Floats, output: Floats) -> Floats:
    """The median Kolmogorov-Smirnov distance over ten slices of each input."""
    from SALib.analyze import pawn

    problem = {"num_vars": inputs.shape[1], "names": list(map(str, range(inputs.shape[1])))}
    return np.asarray(pawn.analyze(problem, inputs, output)["median"])


ESTIMATORS: dict[str, Callable[[Floats, Floats], Floats]] = {"delta": _delta, "pawn": _pawn}


def from_runs(method: str, experiment: Experiment, samples: int | None, seed: int) -> Indices:
    """Delta or PAWN for each factor that has an order, and for a dummy that has no effect."""
    unit, outputs = experiment.runs(samples, seed)
    ordered = [each.name for each in experiment.ordered]
    rng = stream(seed, "ties")

    def untied(values: Floats) -> Floats:
        """Neither index changes with the scale, and SALib's slices go wrong at ties."""
        ranks = pd.DataFrame(values).rank(method="dense").to_numpy()
        return rank_scores(ranks + rng.random(ranks.shape))

    inputs = untied(unit @ experiment.averages)
    # An input that is shifted along the runs has no effect, and keeps a chain's autocorrelation.
    shifts = np.linspace(0, len(inputs), _DUMMIES + 2).astype(int)[1:-1]
    dummies = [np.roll(inputs[:, n % len(ordered)], shift) for n, shift in enumerate(shifts)]
    inputs = np.column_stack([inputs, *dummies])
    found = np.full((inputs.shape[1], outputs.shape[1]), np.nan)
    for column in np.flatnonzero(~experiment.is_constant(outputs.min(axis=0), outputs.max(axis=0))):
        found[:, column] = ESTIMATORS[method](inputs, untied(outputs[:, column])[:, 0])
    own, noise = np.split(found, [len(ordered)])
    every = pd.DataFrame(own, ordered).reindex(experiment.names).to_numpy()
    level = noise.mean(axis=0, keepdims=True), *np.quantile(noise[:, None], [0.05, 0.95], axis=0)
    parts = (
        experiment.rows(method, experiment.names, every),
        experiment.rows(method, [DUMMY], *level),
    )
    return Indices.of(method, parts, experiment.design(len(unit), len(unit), seed))
