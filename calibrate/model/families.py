"""Observation noise: each family as a PyMC distribution and as a NumPy draw, from one place."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Booleans, Floats, Values
from calibrate._core.links import POSITIVE, REAL, UNIT, Support
from calibrate.model.observation import Series

COUNTS = ("Poisson", "NegativeBinomial", "Binomial", "BetaBinomial")
OUT_OF_TRIALS = ("Binomial", "BetaBinomial")
DEGREES_OF_FREEDOM = 4.0
# Among a custom likelihood's arguments. No parameter can have this name.
MEAN = "the output"
# Keeps a shape parameter finite, and its log-gamma accurate, as the noise goes to 0.
_LEAST_VARIANCE = 1e-7
_EDGE = 1e-9


def support(series: Series) -> Support:
    """The range of the series' level, which sets the scale of its trend."""
    if series.family in OUT_OF_TRIALS:
        return UNIT
    return REAL if series.family in ("Normal", "StudentT", "Custom") else POSITIVE


def impossible(series: Series, observed: Floats) -> tuple[Booleans, str]:
    """Which values the family cannot give, and what it needs instead."""
    if series.family in COUNTS:
        return (observed < 0) | (observed % 1 > 0), "whole numbers from 0"
    if support(series) == POSITIVE:
        return observed <= 0, "values above 0"
    return np.isinf(observed), "finite values"


def mean(series: Series, level: Array, exposure: Array) -> Array:
    return level * series.factor * exposure


def arguments(
    series: Series, level: Array, exposure: Array, values: Values, xp: Any
) -> dict[str, Array]:
    """The keyword arguments of PyMC's distribution, less the trials.

    `values` are those of the series' noise parameters.
    """
    noise: Array = values.get(series.noise or "")
    if series.family in OUT_OF_TRIALS:
        chance = xp.clip(level, _EDGE, 1 - _EDGE)
        if series.family == "Binomial":
            return {"p": chance}
        size = (1 + 2 * _LEAST_VARIANCE) / (noise**2 + _LEAST_VARIANCE) - 1
        return {"alpha": chance * size, "beta": (1 - chance) * size}
    expected = mean(series, level, exposure)
    if series.custom:
        return {MEAN: expected, **values}
    if series.family == "Normal":
        return {"mu": expected, "sigma": noise}
    if series.family == "StudentT":
        nu = values[series.nu] if series.nu else xp.asarray(DEGREES_OF_FREEDOM)
        return {"nu": nu, "mu": expected, "sigma": noise}
    expected = xp.maximum(expected, 1e-100)
    if series.family == "Poisson":
        return {"mu": expected}
    if series.family == "LogNormal":
        variance = noise**2 + xp.log1p((series.rounding / expected) ** 2 / 12)
        return {
            "mu": xp.log(expected) - (0 if series.median else variance / 2),
            "sigma": xp.sqrt(variance),
        }
    shape = 1 / (noise**2 + _LEAST_VARIANCE)
    if series.family == "Gamma":
        return {"alpha": shape, "beta": shape / expected}
    return {"mu": expected, "alpha": shape}


def draw(
    series: Series, given: Mapping[str, Floats], trials: Array, rng: np.random.Generator
) -> Floats:
    """Noisy values for `arguments` of any shape, which must be finite."""
    if series.custom:
        return series.custom.draw(given[MEAN], given, rng)
    full = dict(zip(given, np.broadcast_arrays(*given.values()), strict=True))
    match series.family:
        case "Normal":
            return rng.normal(full["mu"], full["sigma"])
        case "StudentT":
            return np.asarray(full["mu"] + full["sigma"] * rng.standard_t(full["nu"]))
        case "LogNormal":
            return rng.lognormal(full["mu"], full["sigma"])
        case "Gamma":
            return rng.gamma(full["alpha"], 1 / full["beta"])
        case "Poisson":
            return poisson(full["mu"], rng)
        case "NegativeBinomial":
            return poisson(rng.gamma(full["alpha"], full["mu"] / full["alpha"]), rng)
    chance = full["p"] if "p" in full else rng.beta(full["alpha"], full["beta"])
    return rng.binomial(np.asarray(trials).astype(np.int64), chance).astype(float)


def poisson(expected: Floats, rng: np.random.Generator) -> Floats:
    # NumPy refuses larger means, which only the far tail of a prior reaches.
    return rng.poisson(np.minimum(expected, 1e15)).astype(float)
