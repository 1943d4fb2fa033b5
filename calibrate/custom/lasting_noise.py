"""The part of a stochastic model's noise that lasts from one time to the next.

Data are one run of such a model, not its mean. Noise that is fresh at each time is taken up by
the observation noise. Noise that lasts, as in a random walk, would pass for evidence about the
parameters, so its patterns enter the likelihood, each with a standard normal score.
"""

from collections.abc import Sequence

import numpy as np

from calibrate.arrays import Floats
from calibrate.custom.links import Link

_MOST_PATTERNS = 24


def patterns(deviations: Floats) -> tuple[Floats, Floats]:
    """[pattern, column], and each column's remaining standard deviation, by probabilistic PCA.

    `deviations` is [run, column]: single runs less their mean.
    """
    spread = np.sqrt(np.mean(deviations**2, axis=0))
    noisy = spread > 1e-12 * spread.max()
    if not noisy.any():
        return np.zeros((0, len(spread))), spread
    standard = deviations[:, noisy] / spread[noisy]
    variances, vectors = np.linalg.eigh(standard.T @ standard / len(standard))
    variances, vectors = variances[::-1], vectors.T[::-1]
    fresh = max(float(variances[len(variances) // 2]), 1e-6)
    # The greatest variance that independent columns give by chance (Marchenko and Pastur).
    chance = (1 + np.sqrt(standard.shape[1] / len(standard))) ** 2
    count = min(int(np.sum(variances > 1.25 * chance * fresh)), _MOST_PATTERNS)
    found = np.zeros((count, len(spread)))
    found[:, noisy] = np.sqrt(variances[:count, None] - fresh) * vectors[:count] * spread[noisy]
    return found, np.sqrt(fresh) * spread


def continued(known: Floats, deviations: Floats, normals: Floats) -> Floats:
    """[draw, column]: noise at further columns, drawn given the `known` noise at the first ones.

    `deviations` has the known columns, then the further ones. `normals` is [draw, pattern].
    """
    found, fresh = patterns(deviations)
    width = known.shape[1]
    weights = np.divide(1, fresh[:width], out=np.zeros(width), where=fresh[:width] > 0)
    seen = found[:, :width] * weights
    variances, axes = np.linalg.eigh(np.eye(len(found)) + seen @ seen.T)
    centre = (known * weights) @ seen.T @ axes / variances
    scores = (centre + normals[:, : len(found)] / np.sqrt(variances)) @ axes.T
    return np.asarray(scores @ found[:, width:])


def normals_for(scores: Floats) -> Floats:
    """Fresh normals that depend on a draw's scores alone, so that scenarios share them."""
    seeds = np.ascontiguousarray(scores, dtype=np.float64).view(np.uint64)
    return np.array([np.random.default_rng(seed).normal(size=_MOST_PATTERNS) for seed in seeds])


def deviations(repeats: Floats, links: Sequence[Link]) -> Floats:
    """[run, column] on the links' scales, from [point, seed, output, time]."""
    repeats = repeats[np.isfinite(repeats).all(axis=(1, 2, 3))]
    means = repeats.mean(axis=1, keepdims=True)
    slopes = np.stack([link.slope(means[:, :, index]) for index, link in enumerate(links)], axis=2)
    return np.asarray(((repeats - means) * slopes).reshape(-1, repeats[0, 0].size))
