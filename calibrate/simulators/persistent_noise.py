"""A factor model of the autocorrelated part of a stochastic model's noise.

Data are one run of such a model, not its mean. Noise that is independent between times is taken up
by the observation noise. Noise that persists, as in a random walk, would pass for evidence about
the parameters, so its factors enter the likelihood, each with a standard normal score.
"""

from collections.abc import Sequence

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.simulators.links import Link

_MOST_PATTERNS = 40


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
    spread = np.sqrt(np.mean(deviations**2, axis=0))
    variances, vectors = _components(deviations)
    if not len(variances):
        return np.zeros((0, len(spread))), spread
    count = min(len(variances) - 1, _MOST_PATTERNS)
    fresh = max(float(variances[count:].mean()), 1e-6)
    count = int(np.sum(variances[:count] > fresh))
    found = np.zeros((count, len(spread)))
    found[:, spread > 0] = np.sqrt(variances[:count, None] - fresh) * vectors[:count]
    return found * spread, np.sqrt(fresh) * spread


def conditional_draws(known: Floats, deviations: Floats, normals: Floats) -> Floats:
    """[draw, column]: noise at further columns, drawn given the `known` noise at the first ones.

    `deviations` has the known columns, then the further ones. `normals` is [draw, pattern].
    """
    found, fresh = factor_loadings(deviations)
    width = known.shape[1]
    weights = np.divide(1, fresh[:width], out=np.zeros(width), where=fresh[:width] > 0)
    seen = found[:, :width] * weights
    variances, axes = np.linalg.eigh(np.eye(len(found)) + seen @ seen.T)
    centre = (known * weights) @ seen.T @ axes / variances
    scores = (centre + normals[:, : len(found)] / np.sqrt(variances)) @ axes.T
    return np.asarray(scores @ found[:, width:])


def normals_for(scores: Floats) -> Floats:
    """Standard normals that are seeded by a draw's scores, so that scenarios share them."""
    seeds = np.ascontiguousarray(scores, dtype=np.float64).view(np.uint64)
    return np.array([np.random.default_rng(seed).normal(size=_MOST_PATTERNS) for seed in seeds])


def _components(deviations: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues, largest first, and eigenvectors of the noisy columns' correlation matrix."""
    spread = np.sqrt(np.mean(deviations**2, axis=0))
    standard = deviations[:, spread > 0] / spread[spread > 0]
    variances, vectors = np.linalg.eigh(standard.T @ standard / len(standard))
    return variances[::-1], vectors.T[::-1]
