"""Shapley shares of the variance of a fit's forecast, or of a model's objective."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate._core.errors import InputError
from calibrate._core.notices import log
from calibrate.forecast.fit import Fit
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import objective, site_shares
from calibrate.sensitivity.experiment import Column, Experiment, evaluate_all
from calibrate.sensitivity.shapley_effects import shapley_effects
from calibrate.sensitivity.table import rows, stacked

_MOST_COLUMNS = 400


def on_model(experiment: Experiment, samples: int | None, seed: int) -> pd.DataFrame:
    draws = stream(seed, "shapley").random((65_536, len(experiment.inputs)))

    def evaluate(unit: Floats) -> Floats:
        return evaluate_all("Shapley effects", experiment, unit)[:, experiment.focus]

    samples = samples or 4 * experiment.equations.batching.samples
    output = experiment.columns[experiment.focus].output
    owners = np.array(experiment.owners)
    groups = [np.flatnonzero(owners == each).tolist() for each in np.unique(owners)]
    return _table(output, experiment.names, draws, evaluate, groups, samples, seed)


def on_fit(fit: Fit, samples: int | None, seed: int) -> pd.DataFrame:
    """Shapley effects of a fit's parameters on its forecast. A latent component is one player."""
    joint = fit.forecast.own().known_sites()
    bearing = _bearing(joint)
    if not bearing:
        raise InputError(
            "the objective depends on no fitted parameter, so it has no variance to share"
        )
    widths = [joint.values[name][0].size for name in bearing]
    if sum(widths) > _MOST_COLUMNS:
        raise InputError(
            f"the forecast depends on {sum(widths)} uncertain numbers, and Shapley effects take up "
            f"to {_MOST_COLUMNS}; fit fewer sites"
        )
    edges = np.cumsum([0, *widths])
    player_of = {
        name: component.name
        for component in fit.problem.discrepancy.components
        for name in (
            *(each.name for each in component.parameters()),
            *component.innovations(len(fit.problem.timeline.axis)),
        )
    }
    groups: dict[str, list[int]] = {}
    for name, first, stop in zip(bearing, edges, edges[1:], strict=False):
        groups.setdefault(player_of.get(name, name), []).extend(range(first, stop))

    def evaluate(matrix: Floats) -> Floats:
        results = []
        for part in np.array_split(matrix, 1 + len(matrix) * len(joint.sites) // 32_768):
            some = joint.take(np.zeros(len(part), dtype=int))
            changed = {
                name: columns.reshape(some.values[name].shape)
                for name, columns in zip(bearing, np.hsplit(part, edges[1:-1]), strict=True)
            }
            results.append(_forecast(replace(some, values=some.values | changed)))
        return np.concatenate(results)

    draws = np.hstack([joint.values[name].reshape(len(joint), -1) for name in bearing])
    samples = samples or 8 * fit.posterior.equations.batching.samples
    output = fit.problem.goal.output.name
    return _table(output, list(groups), draws, evaluate, list(groups.values()), samples, seed)


def _forecast(joint: JointDraws) -> Floats:
    name = joint.problem.goal.output.name
    return np.asarray(objective(joint, joint.outputs([name])[name]) @ site_shares(joint))


def _bearing(joint: JointDraws) -> list[str]:
    """The uncertain values that move the forecast when they are swapped between draws."""
    few = joint.take(
        np.linspace(0, len(joint) - 1, min(64, joint.equations.batching.chunk)).astype(int)
    )
    forecast = _forecast(few)
    return [
        name
        for name, each in few.values.items()
        if np.ptp(each, axis=0).any()
        and np.abs(_forecast(replace(few, values=few.values | {name: each[::-1]})) - forecast).max()
        > 1e-12 * np.abs(forecast).max()
    ]


def _table(
    output: str,
    names: Sequence[str],
    draws: Floats,
    evaluate: Callable[[Floats], Floats],
    groups: Sequence[Sequence[int]] | None,
    samples: int,
    seed: int,
) -> pd.DataFrame:
    shares = shapley_effects(draws, evaluate, samples, seed, groups)
    note = ""
    if not shares.copula_holds:
        note = (
            "The Shapley shares are rough: the Gaussian copula that they rest on gives "
            f"{shares.variance_ratio:.2g} times the forecast's real variance."
        )
        log.warning("%s", note)
    figures = (each[:, None] for each in (shares.value, shares.low, shares.high))
    table = rows("shapley", "shapley", names, [Column(output)], *figures)
    return stacked([table], samples=samples, runs=shares.evaluations, note=note)
