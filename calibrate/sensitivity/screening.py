"""Screening designs: Morris's elementary effects, and the papers' one-at-a-time and factorial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import linalg

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Z95, stream
from calibrate._core.errors import InputError
from calibrate.inference.prior_draws import stratified
from calibrate.sensitivity.copula import Copula, to_scores, to_unit
from calibrate.sensitivity.experiment import NOISE, Experiment
from calibrate.sensitivity.factors import Factor
from calibrate.sensitivity.findings import Indices

MOST_FACTORIAL_FACTORS = 12
_MOST_ROWS = 262_144
_REPEATS = 64
# Beyond this many factors, only two-way interactions are listed.
_FEW_FACTORS = 6


def one_at_a_time(experiment: Experiment, samples: int | None, seed: int) -> Indices:
    """The change in each output as one factor goes from its base to its low and its high end.

    Factors that depend on it go to their medians given that end.
    """
    factors = experiment.ordered
    points = np.tile([factor.base for factor in factors], (1 + 2 * len(factors), 1))
    for number, factor in enumerate(factors):
        points[1 + 2 * number : 3 + 2 * number, number] = _ends(factor)
    outputs = _repeated("One at a time", experiment, points, samples, seed, 1.0)
    low, high = outputs[:, 1::2] - outputs[:, :1], outputs[:, 2::2] - outputs[:, :1]
    names = [factor.name for factor in factors]
    changes = {"swing": high - low, "at_low": low, "at_high": high}
    parts = [_rows(index, names, experiment, each) for index, each in changes.items()]
    design = experiment.design(len(outputs), len(outputs) * len(points), seed)
    return Indices.of("oat", parts, design)


def factorial(experiment: Experiment, samples: int | None, seed: int) -> Indices:
    """Main effects and interactions from every corner of the factors' box.

    For dependent factors the box is that of the uncorrelated variables that are nearest to them,
    as in Johnson's relative weights, so that its corners follow their joint distribution.
    """
    factors = experiment.ordered
    if len(factors) > MOST_FACTORIAL_FACTORS:
        raise InputError(
            f"a factorial design takes up to {MOST_FACTORIAL_FACTORS} factors, not {len(factors)}; "
            "name fewer with --factors a,b,c, or use --method morris"
        )
    signs = np.array(list(product((-1.0, 1.0), repeat=len(factors))))
    corners = np.array(list(product(*map(_ends, factors))))
    outputs = _repeated("Factorial", experiment, corners, samples, seed, 0.5)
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


def _ends(factor: Factor) -> tuple[float, float]:
    return (0.0, 1.0) if factor.kind == "range" else (0.05, 0.95)


def _repeated(
    label: str, experiment: Experiment, points: Floats, samples: int | None, seed: int, power: float
) -> Floats:
    """[repeat, point, column]: every point on each of the same posterior draws or seeds.

    The points of dependent factors are mixed by this `power` of their correlation matrix.
    """
    repeats = samples or max(2, min(_REPEATS, _MOST_ROWS // len(points)))
    if points.shape[1] == len(experiment.inputs):
        repeats = 1
    elif repeats * len(points) > _MOST_ROWS:
        raise InputError(
            f"samples: too many for this design; use {_MOST_ROWS // len(points):,} or fewer"
        )
    rng, unit = stream(seed, "repeats"), np.tile(points, (repeats, 1, 1))
    if copula := experiment.copula:
        averages = experiment.averages
        weights = averages / np.sqrt(np.diag(averages.T @ copula.correlation @ averages))
        mixing = linalg.fractional_matrix_power(weights.T @ copula.correlation @ weights, power)
        shocks = to_scores(np.column_stack([stratified(repeats, rng) for _ in weights]))
        draws = copula.scores(shocks)[:, None]
        unit = to_unit(copula.given(draws, weights, to_scores(points) @ mixing.real))
    elif repeats > 1:
        unit = np.dstack([unit, np.tile(stratified(repeats, rng)[:, None], len(points))])
    return experiment.evaluate_varying(label, unit)


def _rows(index: str, names: list[str], experiment: Experiment, repeated: Floats) -> pd.DataFrame:
    """Over seeds, the interval is that of the mean; over posterior draws, that of the effect."""
    mean = repeated.mean(axis=0)
    if (experiment.factors[-1].name, experiment.factors[-1].kind) == (NOISE, "draw"):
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
    # With dependent inputs, the others follow the factor in `effects`, and are held in these.
    independent: Floats | None = None

    @property
    def mu_star(self) -> Floats:
        return np.asarray(np.abs(self.effects).mean(axis=0))

    def indices(self) -> Indices:
        """μ*, μ and σ, each with the 90% interval of its sampling error."""
        experiment, count = self.experiment, len(self.effects)
        parts, rows = self._summary(self.effects, ""), count * (len(experiment.factors) + 1)
        if self.independent is not None:
            parts += self._summary(self.independent, "_independent")
            rows = count * 4 * len(experiment.factors)
        design = replace(experiment.design(count, rows, self.seed), levels=self.levels)
        return Indices.of("morris", parts, design)

    def _summary(self, effects: Floats, suffix: str) -> list[pd.DataFrame]:
        experiment, names, count = self.experiment, self.experiment.names, len(effects)

        def margin(terms: Floats) -> Floats:
            return np.asarray(Z95 * terms.std(axis=0, ddof=1) / np.sqrt(count))

        # A group's members move in different directions, so its effect has no sign.
        grouped = np.array([len(factor.members) > 1 for factor in experiment.factors])
        signed = np.where(grouped[:, None], np.nan, effects)
        mu, sigma = signed.mean(axis=0), signed.std(axis=0, ddof=1)
        # The delta method, from the spread of the squared deviations.
        sigma_margin = margin((signed - mu) ** 2) / np.where(sigma > 0, 2 * sigma, 1.0)
        parts = []
        for index, value, half_width, least in (
            ("mu_star", np.abs(effects).mean(axis=0), margin(np.abs(effects)), 0.0),
            ("mu", mu, margin(signed), -np.inf),
            ("sigma", sigma, sigma_margin, 0.0),
        ):
            low = np.maximum(value - half_width, least)
            parts.append(experiment.rows(index + suffix, names, value, low, value + half_width))
        return parts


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
        if factor.whole:
            # Anywhere in equal slices, so that each whole number is equally likely.
            within = stream(seed, "morris", factor.name).random((count, 1))
            unit[..., column] = (places[..., column] + within) / levels
            grid[..., column] = factor.value(unit[..., column]) / np.ptp(
                factor.value(np.arange(2.0))
            )
        elif factor.kind == "prior":
            # The middles of equal slices, as a prior's own ends may be infinite.
            unit[..., column] = (places[..., column] + 0.5) / levels
        elif factor.kind == "draw":
            # Each trajectory has its own draws, or a few would stand for the whole posterior.
            draws = stream(seed, "morris draws").random((count, levels))
            unit[..., column] = np.take_along_axis(draws, places[..., column], axis=1)
    first_members = np.unique(experiment.owners, return_index=True)[1]
    if experiment.copula:
        steps = _conditional_steps(experiment.copula, experiment.owners, unit[:, [0, -1]], seed)
        change = np.diff(experiment.evaluate_varying("Morris effects", steps), axis=3)[:, :, :, 0]
        full, independent = (
            change.swapaxes(1, 2) / (grid[:, -1] - grid[:, 0])[:, first_members, None]
        )
        return MorrisEffects(experiment, full, seed, levels, independent)
    effects = elementary_effects(grid, experiment.evaluate_varying("Morris effects", unit))
    return MorrisEffects(experiment, effects[:, first_members], seed, levels)


def _conditional_steps(copula: Copula, owners: Sequence[int], ends: Floats, seed: int) -> Floats:
    """[full or independent, factor, trajectory, end, input], as in Ge and Menendez (2017).

    In a full step the factor comes first, and the others follow it. In an independent one it comes
    last, and moves only as far as the others leave it free.
    """
    others = stream(seed, "morris draws").standard_normal((len(ends), 1, len(owners)))
    steps = []
    for own in np.equal.outer(range(max(owners) + 1), owners):
        shocks = np.where(own, to_scores(ends), others)
        steps.append([copula.scores(shocks, np.argsort(late)) for late in (~own, own)])
    return to_unit(np.swapaxes(steps, 0, 1))
