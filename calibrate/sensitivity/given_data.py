"""Indices from runs that are already made, which need no design and no independent inputs."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.distributions import stream
from calibrate.sensitivity.copula import rank_scores
from calibrate.sensitivity.experiment import Experiment
from calibrate.sensitivity.findings import Indices

DUMMY = "(dummy)"
_DUMMIES = 20
_BATCHES = 10
# Two samples differ by this log ratio of variances, or by this share of the variance.
_SPREAD = math.log(4 / 3)
_SHARE = 0.1


def first_order(scores: Floats, outputs: Floats) -> Floats:
    """Var(E[Y | X]) / Var(Y) as [input, column], by a straight line in each slice of the input.

    It is taken beyond what the input explains by chance, when shifted along the runs.
    """
    centred, slices = outputs - outputs.mean(axis=0), round(len(outputs) ** 0.3)

    def unexplained(score: Floats) -> Floats:
        left = np.zeros(outputs.shape[1])
        for rows in np.array_split(np.argsort(score), slices):
            line, _ = np.linalg.qr(np.vander(score[rows], 2, increasing=True))
            left += ((centred[rows] - line @ (line.T @ centred[rows])) ** 2).sum(axis=0)
        return left

    shift = 3 * len(outputs) // 8
    with np.errstate(all="ignore"):
        return np.array([1 - unexplained(x) / unexplained(np.roll(x, shift)) for x in scores.T])


def first_order_error(scores: Floats, outputs: Floats) -> Floats:
    """Its standard error, by a jackknife over batches of runs, which allows for a chain's order."""
    batch = np.arange(len(outputs)) * _BATCHES // len(outputs)
    others = [first_order(scores[batch != b], outputs[batch != b]) for b in range(_BATCHES)]
    return np.asarray(np.std(others, axis=0) * math.sqrt(_BATCHES - 1))


def differ(*samples: tuple[Floats, Floats]) -> Booleans:
    """For two samples of inputs' scores and outputs, the columns in which they clearly differ.

    An output may have the same distribution in both and yet depend otherwise on the inputs, so
    they are also compared in what each input, and each product of two, tells of its rank.
    """
    ranges, variances, errors, alone, paired = [], [], [], [], []
    with np.errstate(all="ignore"):
        for scores, outputs in samples:
            ranks, squares = rank_scores(outputs), (outputs - outputs.mean(axis=0)) ** 2
            ranges.append(2 * np.log(stats.iqr(outputs, axis=0, rng=(5, 95))))
            variances.append(np.log(squares.mean(axis=0)))
            # A few rare events may hold much of a forecast's variance.
            errors.append(stats.variation(squares, axis=0) / math.sqrt(len(squares)))
            alone.append(first_order(scores, ranks))
            paired.append([np.triu((scores.T * each) @ scores, 1) / len(each) for each in ranks.T])
        return np.asarray(
            (np.ptp(ranges, axis=0) > _SPREAD)
            | (np.ptp(variances, axis=0) > _SPREAD + 2 * np.hypot(*errors))
            | (np.ptp(alone, axis=0).max(axis=0) > _SHARE)
            | (np.ptp(paired, axis=0).max(axis=(1, 2)) ** 2 > _SHARE)
        )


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
