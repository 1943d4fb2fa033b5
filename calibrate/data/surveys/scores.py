"""A construct's score, reliability and loadings, from answers with gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats

_FEWEST_TO_CORRELATE = 3


@dataclass(frozen=True)
class Score:
    construct: str
    parameter: str | None
    # On the scale of the answers.
    mean: float
    standard_error: float
    # Those who answered at least one of the items.
    respondents: int
    # Cronbach's alpha; None for one item, or for too few or too uniform answers.
    reliability: float | None
    # Each item's correlation with the items' first principal component; empty if there is none.
    loadings: Mapping[str, float]
    published: Mapping[str, float]


def item_weights(items: Sequence[str], published: Mapping[str, float]) -> Floats:
    """In proportion to the published loadings; an item without one gets their mean."""
    known = [abs(published[item]) for item in items if published.get(item)]
    usual = float(np.mean(known)) if known else 1.0
    weights: Floats = np.array([abs(published.get(item) or usual) for item in items])
    return weights / float(weights.sum())


def mean_and_error(answers: Floats, weights: Floats, scale: tuple[int, int]) -> tuple[float, float]:
    """The weighted mean of the items' means, so that skipping a hard item does not raise it.

    `answers` are [respondent, item]. The error adds up each respondent's influence on the mean,
    and so allows for the gaps and for the items' correlation.
    """
    people = len(answers)
    means = np.nanmean(answers, axis=0)
    influence = np.nan_to_num(answers - means) / np.isfinite(answers).sum(axis=0) @ weights
    variance = float(influence @ influence) * people / max(people - 1, 1)
    # Agreement is no certainty: one more respondent, answering at random, would move it this far.
    floor = ((scale[1] - scale[0] + 1) ** 2 - 1) / 12 / people**2
    return float(means @ weights), float(np.sqrt(max(variance, floor)))


def cronbach_alpha(answers: Floats) -> float | None:
    items = answers.shape[1]
    covariance = pd.DataFrame(answers).cov(min_periods=_FEWEST_TO_CORRELATE).to_numpy()
    if items < 2 or not covariance.sum() > 1e-12:
        return None
    return min(1.0, float(items / (items - 1) * (1 - np.trace(covariance) / covariance.sum())))


def principal_loadings(answers: Floats) -> Floats | None:
    """What PLS in mode A gives for a block on its own."""
    correlation = pd.DataFrame(answers).corr(min_periods=_FEWEST_TO_CORRELATE).to_numpy()
    if not np.isfinite(correlation).all():
        return None
    values, vectors = np.linalg.eigh(correlation)
    loadings: Floats = np.clip(vectors[:, -1] * np.sqrt(values[-1]), -1, 1)
    # With two opposed items the sum is 0, and the first item sets the direction.
    return loadings if loadings.sum() + 1e-6 * loadings[0] > 0 else -loadings
