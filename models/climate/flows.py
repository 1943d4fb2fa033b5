"""The equations of the paper's Table 8, as its other tables show them to have been run."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from calibrate._core.arrays import Array, Values

from .published import ITEMS, loading_name

# The first and last input, then the evenly spaced outputs.
Points = tuple[tuple[int, int], Sequence[float]]


def place(x: Array, points: Points) -> Array:
    """How many intervals `x` is past the first point."""
    (first, last), heights = points
    return (x - first) * ((len(heights) - 1) / (last - first))


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def graph(x: Array, points: Points) -> Array:
    """`jnp.interp` for evenly spaced points, which need no search for the interval."""
    return _with_slope(points, (x,), (0.0,))[0]


@graph.defjvp
def _with_slope(points: Points, at: tuple[Array], change: tuple[Array]) -> tuple[Array, Array]:
    heights = np.array(points[1])
    rises = np.diff(heights, prepend=heights[0], append=heights[-1])
    steps = jnp.clip(place(at[0], points), -1, len(heights) - 1)
    segment = (steps + 1).astype(int)
    starts = np.append(heights[0], heights) - rises * np.arange(-1, len(heights))
    start, rise = (jnp.asarray(each).at[segment].get(mode="clip") for each in (starts, rises))
    return start + rise * steps, rise * place(points[0][0] + 1, points) * change[0]


LOWEST_ANSWER, HIGHEST_ANSWER = 1.0, 5.0

# Table 8's graphs.
_LEADING_RATE = (0, 5), (0.105, 0.127, 0.253, 0.262, 0.31, 0.445, 0.541, 0.62, 0.773, 0.917, 0.956)
_MANAGEMENT_RATE = (
    (0, 5),
    (0.624, 0.616, 0.371, 0.472, 0.253, 0.406, 0.1, 0.332, 0.035, 0.031, 0.035),
)
_SMP1 = (1, 5), (0.664, 1.17, 1.1, 1.109, 1.066, 1.048, 1.074, 0.961, 1.022, 1.345, 1.563)
_SMP4 = (0, 2), (2.341, 1.869, 1.869, 1.607, 1.52, 1.502, 1.537, 1.712, 1.38, 2.026, 1.939)

# Table 8's NORMAL inputs and their standard deviations.
JITTER = {"SRF": 1.0, "WRF": 0.13, "SMP3": 0.14, "SMP4": 0.15}


class Stocks(NamedTuple):
    """The state of the model: the stocks L, M, E, F and C."""

    leading: Array
    management: Array
    extent: Array
    frequency: Array
    cost: Array


class Drivers(NamedTuple):
    """The four combinations of the parameters on which the stocks' rates depend."""

    leading_sum: Array
    management_mean: Array
    overtime_weight: Array
    printed_accidents: Array


class Indicators(NamedTuple):
    """The paper's lagging indicators, which are functions of the stocks."""

    spf3: Array
    spf4: Array
    spe14: Array
    spc10: Array
    spc9: Array


def paper_answers() -> dict[str, float]:
    """The mean of each item's distribution."""
    return {item: fmean(shape) for items in ITEMS.values() for item, shape in items.items()}


def drivers(values: Values, answers: Mapping[str, Array], jitter: Mapping[str, Array]) -> Drivers:
    """The drivers, from the answers to Table 8's items and standard normal `jitter`."""
    score = {
        name: _moved(_weighted_mean(name, answers, values), name, values[name]) for name in ITEMS
    }
    noise = {name: sd * jitter.get(name, 0.0) for name, sd in JITTER.items()}
    erf = 2 * score["ERF"] * (values["loading_ERF1"] + values["loading_ERF2"]) / 2
    srf = jnp.clip(score["SRF"] + noise["SRF"], LOWEST_ANSWER, HIGHEST_ANSWER)
    borrowed = _moved(answers["SMP3.3"], "SMP3", values["SMP3"])
    # As printed, the means of SMP3 and SMP4 take in their change factors, and SMP4's takes SMP3.3.
    processes = (
        graph(2 * score["SMP1"] * 0.15, _SMP1),
        2 * score["SMP2"] * 0.13,
        (3 * score["SMP3"] + 0.14) / 4 + noise["SMP3"],
        graph((3 * score["SMP4"] + borrowed + 0.15) / 5 + noise["SMP4"], _SMP4),
    )
    leading_sum = erf + srf + score["WRF"] + noise["WRF"] + score["MRF"]
    return Drivers(
        leading_sum, sum(processes) / 4, values["overtime_weight"], values["printed_accidents"]
    )


def indicators(stocks: Stocks, given: Drivers) -> Indicators:
    """Accidents, near misses, equipment breakdown and the two costs (Table 8)."""
    L, M, E, F, C = stocks
    z = 1 / (F * (L + M))
    # The unprinted Weibull factor, with shape and scale 1.
    from_tables = 0.6065 * jnp.exp(-z)
    return Indicators(
        spf3=from_tables + given.printed_accidents * (z - from_tables),
        spf4=1 / (1 / M + 1 / L),
        spe14=E / 4.5,
        spc10=1 / (L * C),
        spc9=given.overtime_weight * E * L,
    )


def rates(stocks: Stocks, given: Drivers) -> Stocks:
    """Each stock's derivative with respect to time, in months (Table 8)."""
    L, M, E, F, _ = stocks
    now = indicators(stocks, given)
    growth = M * jnp.log(M) * (1 / E + 1 / L + 1 / F) / given.management_mean
    return Stocks(
        leading=graph(given.leading_sum / (L * M * E * F), _LEADING_RATE),
        management=graph(growth, _MANAGEMENT_RATE),
        extent=M * L / now.spe14,
        frequency=now.spf3 + now.spf4,
        cost=now.spc10 + now.spc9,
    )


def advance(stocks: Stocks, given: Drivers, step: float) -> Stocks:
    """One of the paper's Euler steps."""
    pairs = zip(stocks, rates(stocks, given), strict=True)
    return Stocks(*(stock + step * rate for stock, rate in pairs))


def _moved(answer: Array, construct: str, lever: Array) -> Array:
    """Answers drawn toward an end of the scale, so that the construct's mean is the lever."""
    base = fmean(map(fmean, ITEMS[construct].values()))
    end = jnp.where(lever > base, HIGHEST_ANSWER, LOWEST_ANSWER)
    return end + (answer - end) * (lever - end) / (base - end)


def _weighted_mean(construct: str, answers: Mapping[str, Array], values: Values) -> Array:
    """Items with no loading keep an equal weight; the others share the rest by their loadings."""
    items = ITEMS[construct]
    loadings = {item: values[loading_name(item)] for item in items if loading_name(item) in values}
    total = sum(answers[item] for item in items if item not in loadings)
    if loadings:
        weighted = sum(loading * answers[item] for item, loading in loadings.items())
        total = total + len(loadings) * weighted / sum(loadings.values())
    return total / len(items)
