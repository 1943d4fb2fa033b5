"""Morris's elementary effects, on SALib's trajectories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Z95, stream
from calibrate._core.errors import InputError
from calibrate.sensitivity.experiment import Experiment
from calibrate.sensitivity.findings import Indices

LEVELS = 4


@dataclass(frozen=True, eq=False)
class MorrisEffects:
    """The elementary effects of an experiment, from which μ*, μ and σ are tabulated."""

    experiment: Experiment
    # [trajectory, factor, column]: the output's change for the factor's whole range.
    effects: Floats
    seed: int
    levels: int

    @property
    def mu_star(self) -> Floats:
        return np.asarray(np.abs(self.effects).mean(axis=0))

    def indices(self) -> Indices:
        """μ*, μ and σ, each with the 90% interval of its sampling error."""
        experiment, names, count = self.experiment, self.experiment.names, len(self.effects)

        def margin(terms: Floats) -> Floats:
            return np.asarray(Z95 * terms.std(axis=0, ddof=1) / np.sqrt(count))

        # A group's members move in different directions, so its effect has no sign.
        grouped = np.array([len(factor.members) > 1 for factor in experiment.factors])
        signed = np.where(grouped[:, None], np.nan, self.effects)
        mu, sigma = signed.mean(axis=0), signed.std(axis=0, ddof=1)
        # The delta method, from the spread of the squared deviations.
        sigma_margin = margin((signed - mu) ** 2) / np.where(sigma > 0, 2 * sigma, 1.0)
        parts = []
        for index, value, half_width, least in (
            ("mu_star", self.mu_star, margin(np.abs(self.effects)), 0.0),
            ("mu", mu, margin(signed), -np.inf),
            ("sigma", sigma, sigma_margin, 0.0),
        ):
            low = np.maximum(value - half_width, least)
            parts.append(experiment.rows(index, names, value, low, value + half_width))
        rows = count * (len(names) + 1)
        design = replace(experiment.design(count, rows, self.seed), levels=self.levels)
        return Indices.of("morris", parts, design)


def trajectories(
    factors: int, count: int, seed: int, levels: int = LEVELS, owners: Sequence[int] = ()
) -> Floats:
    """Morris's design on the unit cube's grid, as [trajectory, step, input].

    With groups, `owners` has the factor of each input.
    """
    from SALib.sample import morris

    inputs = len(owners) or factors
    problem = {
        "num_vars": inputs,
        "names": [f"x{number}" for number in range(inputs)],
        "bounds": [[0.0, 1.0]] * inputs,
    }
    if inputs > factors:
        if factors == 1:
            raise InputError("factors: Morris's design needs two groups or more; add one")
        problem["groups"] = [f"group{owner}" for owner in owners]
    # A generator, because SALib reads a seed of 0 as no seed in places.
    grid = morris.sample(problem, count, num_levels=levels, seed=stream(seed, "morris"))
    return np.asarray(grid).reshape(count, factors + 1, inputs)


def elementary_effects(grid: Floats, outputs: Floats) -> Floats:
    """Difference quotients [trajectory, input, column] of outputs [trajectory, step, column]."""
    moves = np.diff(grid, axis=1)
    step = np.abs(moves).argmax(axis=1)
    length = np.take_along_axis(moves, step[:, None], axis=1)[:, 0]
    change = np.take_along_axis(np.diff(outputs, axis=1), step[..., None], axis=1)
    return np.asarray(change / length[..., None])


def morris_effects(
    experiment: Experiment, samples: int | None, seed: int, levels: int = LEVELS
) -> MorrisEffects:
    """Runs Morris's screening with `samples` trajectories."""
    count = samples or max(16, min(256, experiment.equations.batching.samples // 4))
    grid = trajectories(len(experiment.factors), count, seed, levels, experiment.owners)
    unit = grid.copy()
    places = np.rint(grid * (levels - 1)).astype(int)
    for column, factor in enumerate(experiment.inputs):
        if factor.kind == "prior":
            # The middles of equal slices, as a prior's own ends may be infinite.
            unit[..., column] = (places[..., column] + 0.5) / levels
        elif factor.kind == "draw":
            # Each trajectory has its own draws, or a few would stand for the whole posterior.
            draws = stream(seed, "morris draws").random((count, levels))
            unit[..., column] = np.take_along_axis(draws, places[..., column], axis=1)
    effects = elementary_effects(grid, experiment.evaluate_varying("Morris effects", unit))
    first_members = np.unique(experiment.owners, return_index=True)[1]
    return MorrisEffects(experiment, effects[:, first_members], seed, levels)
