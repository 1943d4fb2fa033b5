"""Where an emulator of a user's model is trained: over the priors, then round the posterior."""

from collections.abc import Mapping

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Prior
from calibrate.model.emulators.emulator import Box, design

_TAIL = 5e-4
# How far a box reaches past the outermost posterior draws, in their standard deviations.
_MARGIN = 2.5
# The share of a sharper emulator's runs that are spread over its whole box.
_EVEN_SHARE = 0.25


def prior_box(priors: Mapping[str, Prior]) -> Box:
    """The box that holds at least the central 99.9% of each prior, on a log scale where skewed."""
    sides = []
    for name, prior in priors.items():
        low, middle, high = prior.quantile(np.array([_TAIL, 0.5, 1 - _TAIL]))
        skewed = low > 0 and middle - low < 0.25 * (high - low)
        log = bool(skewed and np.log(middle / low) < 0.7 * np.log(high / low))
        # A near end of the support is taken in, so that the prior is not cut short there.
        bottom, top = prior.quantile(np.array([0.0, 1.0]))
        near = 0.1 * (high - low)
        if (bottom > low / 2) if log else (low - bottom < near):
            low = bottom
        sides.append((name, low, top if top - high < near else high, log))
    return Box(*zip(*sides, strict=True))


def binding_sides(box: Box, priors: Mapping[str, Prior], draws: Floats) -> list[tuple[str, int]]:
    """The box's sides, -1 or 1, that truncate the posterior where the prior's support does not."""
    unit = box.to_unit(draws)
    sides = []
    for index, name in enumerate(box.names):
        column, ends = unit[:, index], priors[name].quantile(np.array([0.0, 1.0]))
        for side, edge, end in zip((-1, 1), box.ranges[name], ends, strict=True):
            own = abs(edge - end) > 1e-6 * (box.high[index] - box.low[index])
            if own and np.mean(1 - side * column < 0.25 * column.std()) > 0.005:
                sides.append((name, side))
    return sides


def posterior_box(box: Box, priors: Mapping[str, Prior], draws: Floats) -> Box:
    """A box round the posterior draws with a margin, extended far past any binding side."""
    unit = box.to_unit(draws)
    against = binding_sides(box, priors, draws)
    sides = []
    for index, (name, log) in enumerate(zip(box.names, box.log, strict=True)):
        warp, unwarp = (np.log, np.exp) if log else (np.positive, np.positive)
        width = warp(box.high[index]) - warp(box.low[index])
        column = warp(draws[:, index])
        margin = max(_MARGIN * unit[:, index].std() / 2, 1e-4) * width
        low = unwarp(column.min() - (width if (name, -1) in against else margin))
        high = unwarp(column.max() + (width if (name, 1) in against else margin))
        bottom, top = priors[name].quantile(np.array([0.0, 1.0]))
        sides.append((name, max(low, bottom), min(high, top), log))
    return Box(*zip(*sides, strict=True))


def design_points(
    box: Box, draws: Floats | None, training: int, held_out: int, rng: np.random.Generator
) -> Floats:
    """Training points, then held-out ones. With `draws`, most are near the posterior.

    A posterior is often a thin ridge, which a uniform design over its box would hardly touch.
    """
    unit = design(len(box.names), training, held_out, rng)
    if draws is not None:
        cloud = box.to_unit(draws)
        first, second, third = rng.choice(cloud, (3, len(unit)))
        trains = np.arange(len(unit)) < training
        # Held-out points keep nearer, as their error is to be the error at the posterior.
        near = first + np.where(trains, 1.0, 0.5)[:, None] * (second - third)
        # Folded back at the sides, so that no points pile up on them.
        near = np.abs((near - 1) % 4 - 2) - 1
        even = (rng.random(len(unit)) < _EVEN_SHARE) & trains
        unit = np.where(even[:, None], unit, near)
    return box.from_unit(unit)
