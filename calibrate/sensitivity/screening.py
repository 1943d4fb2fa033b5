"""Screening designs: Morris's elementary effects, and the papers' one-at-a-time and factorial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Z95, stream
from calibrate._core.errors import InputError
from calibrate.inference.prior_draws import stratified
from calibrate.sensitivity.experiment import NOISE, Experiment, Factor
from calibrate.sensitivity.findings import Indices

MOST_FACTORIAL_FACTORS = 12
_MOST_ROWS = 262_144
_REPEATS = 64
# Beyond this many factors, only two-way interactions are listed.
_FEW_FACTORS = 6


def one_at_a_time(experiment: Experiment, samples: int | None, seed: int) -> Indices:
    """The change in each output as one factor goes from its base to its low and its high end."""
    factors = _ordered(experiment)
    points = np.tile([factor.base for factor in factors], (1 + 2 * len(factors), 1))
    for number, factor in enumerate(factors):
        points[1 + 2 * number : 3 + 2 * number, number] = _ends(factor)
    outputs = _repeated("One at a time", experiment, points, samples, seed)
    low, high = outputs[:, 1::2] - outputs[:, :1], outputs[:, 2::2] - outputs[:, :1]
    names = [factor.name for factor in factors]
    changes = {"swing": high - low, "at_low": low, "at_high": high}
    parts = [_rows(index, names, experiment, each) for index, each in changes.items()]
    design = experiment.design(len(outputs), len(outputs) * len(points), seed)
    return Indices.of("oat", parts, design)


def factorial(experiment: Experiment, samples: int | None, seed: int) -> Indices:
    """Main effects and interactions from every corner of the factors' box."""
    factors = _ordered(experiment)
    if len(factors) > MOST_FACTORIAL_FACTORS:
        raise InputError(
            f"a factorial design takes up to {MOST_FACTORIAL_FACTORS} factors, not {len(factors)}; "
            "name fewer with --factors a,b,c, or use --method morris"
        )
    signs = np.array(list(product((-1.0, 1.0), repeat=len(factors))))
    corners = np.array(list(product(*map(_ends, factors))))
    outputs = _repeated("Factorial", experiment, corners, samples, seed)
    highest = len(factors) if len(factors) <= _FEW_FACTORS else 2
    terms = [term for n in range(highest) for term in combinations(range(len(factors)), n + 1)]
    contrasts = np.array([signs[:, term].prod(axis=1) for term in terms])
    effects = contrasts @ (outputs - outputs[:, :1]) * 2 / len(signs)
    names = [":".join(factors[number].name for number in term) for term in terms]
    with np.errstate(all="ignore"):
        share = (effects.mean(axis=0) / 2) ** 2 / outputs.mean(axis=0).var(axis=0)
    parts = [_rows("effect", names, experiment, effects), experiment.rows("share", names, share)]
    design = experiment.design(len(outputs), len(outputs) * len(corners), seed)
    return Indices.of("factorial", parts, design)


def _ordered(experiment: Experiment) -> list[Factor]:
    if len(experiment.inputs) > len(experiment.factors):
        raise InputError("a group has no low and high end; use sobol, morris or shapley for groups")
    return [factor for factor in experiment.factors if factor.kind != "draw"]


def _ends(factor: Factor) -> tuple[float, float]:
    return (0.0, 1.0) if factor.kind == "range" else (0.05, 0.95)


def _repeated(
    label: str, experiment: Experiment, points: Floats, samples: int | None, seed: int
) -> Floats:
    """[repeat, point, column]: every point on each of the same posterior draws or seeds."""
    if points.shape[1] == len(experiment.factors):
        return experiment.evaluate_varying(label, points[None])
    repeats = samples or max(2, min(_REPEATS, _MOST_ROWS // len(points)))
    if repeats * len(points) > _MOST_ROWS:
        raise InputError(
            f"samples: too many for this design; use {_MOST_ROWS // len(points):,} or fewer"
        )
    draws = np.repeat(stratified(repeats, stream(seed, "repeats")), len(points))
    unit = np.column_stack([np.tile(points, (repeats, 1)), draws])
    return experiment.evaluate_varying(label, unit.reshape(repeats, len(points), -1))


def _rows(index: str, names: list[str], experiment: Experiment, repeated: Floats) -> pd.DataFrame:
    """Over seeds, the interval is that of the mean; over posterior draws, that of the effect."""
    mean = repeated.mean(axis=0)
    if experiment.factors[-1] == Factor(NOISE, "draw"):
        margin = Z95 * repeated.std(axis=0, ddof=1) / np.sqrt(len(repeated))
        low, high = mean - margin, mean + margin
    else:
        low, high = np.quantile(repeated, [0.05, 0.95], axis=0)
    return experiment.rows(index, names, mean, low, high)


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
