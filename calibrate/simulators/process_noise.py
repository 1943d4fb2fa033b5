"""A factor model of a stochastic simulator's process noise, where that is autocorrelated.

Data are one run of such a model, not its mean. Noise that is independent between times is taken up
by the observation noise. Noise that persists, as in a random walk, would pass for evidence about
the parameters, so its factors enter the likelihood, each with a standard normal score.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from calibrate._core.arrays import Floats, Integers, Values
from calibrate.model.emulators.emulator import Emulator
from calibrate.model.equations import EMULATOR_ERROR, Schedule, Stochastic
from calibrate.simulators.simulator import Simulator
from calibrate.simulators.training import Link, links_of

_MOST_FACTORS = 40
# Runs at each of the emulator's held-out points, to measure the noise at a forecast's times.
_NOISE_SEEDS = 256


class WithProcessNoise(Stochastic):
    """Equations for forecasts: a stochastic simulator's mean, plus each draw's process noise."""

    always_noisy = True

    def __init__(
        self, simulator: Simulator, emulator: Emulator, fixed: Mapping[str, float]
    ) -> None:
        self.simulator, self.emulator, self.fixed = simulator, emulator, fixed
        self.batching = simulator.batching
        self._measured: dict[bytes, Floats] = {}

    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        return self.simulator.run_seeded(values, seeds, times, self.simulator.outputs)

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        return self.simulator.why_failed(values, times)

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        results = self.simulator.run_many(schedule, times, outputs)
        if EMULATOR_ERROR not in schedule.values:
            return results
        extras = self.emulator.extras
        names, fitted = extras["outputs"].tolist(), extras["times"]
        scores = np.asarray(schedule.values[EMULATOR_ERROR])[:, -extras["lasting"] :]
        known = scores @ self.emulator.basis[-extras["lasting"] :]

        grid = np.union1d(fitted, times)
        is_fitted = np.tile(np.isin(grid, fitted), len(names))
        links = [
            Link(link.family, np.interp(grid, fitted, link.scale))
            for link in links_of(self.emulator)
        ]
        noise = np.zeros((len(scores), len(is_fitted)))
        noise[:, is_fitted] = known
        if not is_fitted.all():
            measured = self._deviations(grid, links)
            noise[:, ~is_fitted] = _conditional_draws(
                known,
                np.hstack([measured[:, is_fitted], measured[:, ~is_fitted]]),
                _normals_for(scores),
            )
        asked = np.searchsorted(grid, times)
        by_output = noise.reshape(len(scores), len(names), -1)[:, :, asked]
        for index, name in enumerate(names):
            if name in results:
                link = Link(links[index].family, links[index].scale[asked])
                results[name] = link.inverse(link.forward(results[name]) + by_output[:, index])
        return results

    def _deviations(self, grid: Floats, links: Sequence[Link]) -> Floats:
        if grid.tobytes() not in self._measured:
            points = self.emulator.extras["points"]
            inputs = np.repeat(points, _NOISE_SEEDS, axis=0)
            values: Values = dict(self.fixed) | dict(
                zip(self.emulator.domain.names, inputs.T, strict=True)
            )
            names = self.emulator.extras["outputs"].tolist()
            runs = self.simulator.run_seeded(values, np.arange(len(inputs)), grid, names)
            repeats = np.stack(list(runs.values()), axis=1)
            self._measured[grid.tobytes()] = deviations(
                repeats.reshape(len(points), _NOISE_SEEDS, len(names), -1), links
            )
        return self._measured[grid.tobytes()]


def deviations(repeats: Floats, links: Sequence[Link]) -> Floats:
    """Single runs less their mean, [run, column], from [point, seed, output, time].

    They are on the links' scales, and are 0 for an output whose noise is not autocorrelated.
    """
    repeats = repeats[np.isfinite(repeats).all(axis=(1, 2, 3))]
    parts = []
    for runs, link in zip(np.moveaxis(repeats, 2, 0), links, strict=True):
        means = runs.mean(axis=1, keepdims=True)
        part = ((runs - means) * link.slope(means)).reshape(-1, runs.shape[-1])
        # A run that has no noise differs from its mean by round-off.
        part[:, (runs == runs[:, :1]).all(axis=(0, 1))] = 0
        parts.append(part if is_autocorrelated(part) else np.zeros_like(part))
    return np.hstack(parts)


def is_autocorrelated(deviations: Floats) -> bool:
    """Whether the correlation matrix's largest eigenvalue is well above that of white noise."""
    variances, _ = _components(deviations)
    # The greatest variance that chance gives (Marchenko and Pastur).
    chance = (1 + np.sqrt(len(variances) / len(deviations))) ** 2
    return bool(variances.max(initial=0) > 1.25 * chance)


def factor_loadings(deviations: Floats) -> tuple[Floats, Floats]:
    """Loadings [factor, column] and each column's residual SD, by probabilistic PCA."""
    sd = np.sqrt(np.mean(deviations**2, axis=0))
    variances, vectors = _components(deviations)
    if not len(variances):
        return np.zeros((0, len(sd))), sd
    count = min(len(variances) - 1, _MOST_FACTORS)
    fresh = max(float(variances[count:].mean()), 1e-6)
    count = int(np.sum(variances[:count] > fresh))
    found = np.zeros((count, len(sd)))
    found[:, sd > 0] = np.sqrt(variances[:count, None] - fresh) * vectors[:count]
    return found * sd, np.sqrt(fresh) * sd


def _conditional_draws(known: Floats, deviations: Floats, normals: Floats) -> Floats:
    """[draw, column]: noise at further columns, drawn given the `known` noise at the first ones.

    `deviations` has the known columns, then the further ones. `normals` is [draw, factor].
    """
    found, fresh = factor_loadings(deviations)
    width = known.shape[1]
    weights = np.divide(1, fresh[:width], out=np.zeros(width), where=fresh[:width] > 0)
    seen = found[:, :width] * weights
    variances, axes = np.linalg.eigh(np.eye(len(found)) + seen @ seen.T)
    centre = (known * weights) @ seen.T @ axes / variances
    scores = (centre + normals[:, : len(found)] / np.sqrt(variances)) @ axes.T
    return np.asarray(scores @ found[:, width:])


def _normals_for(scores: Floats) -> Floats:
    """Standard normals that are seeded by a draw's scores, so that scenarios share them."""
    seeds = np.ascontiguousarray(scores, dtype=np.float64).view(np.uint64)
    return np.array([np.random.default_rng(seed).normal(size=_MOST_FACTORS) for seed in seeds])


def _components(deviations: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues, largest first, and eigenvectors of the noisy columns' correlation matrix."""
    sd = np.sqrt(np.mean(deviations**2, axis=0))
    standard = deviations[:, sd > 0] / sd[sd > 0]
    variances, vectors = np.linalg.eigh(standard.T @ standard / len(standard))
    return variances[::-1], vectors.T[::-1]
