"""Numbers and lists as a reader would say them."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from calibrate._core import links
from calibrate._core.arrays import Floats
from calibrate._core.words import number
from calibrate.model import families
from calibrate.model.observation import Series


def interval(low: float, high: float, digits: int = 3) -> str:
    return f"{number(low, digits)} to {number(high, digits)}"


def central(mean: float, low: float, high: float, median: float = math.nan) -> float:
    """The figure to state beside an interval: the mean or, where that lies outside, the median.

    A long tail can put a mean outside, and so can draws that are nearly all 0.
    """
    slack = 1e-9 * abs(mean)
    return median if mean < low - slack or mean > high + slack else mean


def estimate(
    mean: float,
    low: float,
    high: float,
    median: float = math.nan,
    *,
    unit: str = "",
    form: Callable[[float], str] = number,
    brief: bool = False,
) -> str:
    """A figure with its 90% interval, or the interval alone where no figure at hand is inside it.

    `brief` is for a table, whose heading names the interval.
    """
    figure, span = central(mean, low, high, median), f"{form(low)} to {form(high)}"
    if math.isnan(figure) and not math.isnan(mean):
        return f"{span} {unit}".strip() + ("" if brief else " (90% interval)")
    which = "the median; " if math.isfinite(figure) and figure != mean else ""
    return f"{form(figure)} {unit}".strip() + f" ({which}{'' if brief else '90% interval '}{span})"


def estimates(table: pd.DataFrame) -> list[str]:
    """A table's rows, each as a figure with its interval."""
    figures = table.reindex(columns=["mean", "q05", "q95", "q50"]).to_numpy(float)
    return [
        number(each[0]) if pd.isna(each[1]) or len(set(each)) == 1 else estimate(*each, brief=True)
        for each in figures
    ]


def link_change(series: Series, draws: Floats, per: str = "") -> str:
    """Draws of a move on a series' link scale, as a percentage where that has a meaning."""
    middle, low, high = np.quantile(draws, [0.5, 0.05, 0.95])
    if families.support(series) == links.REAL:
        return f"{number(middle)}{per} (90% interval {interval(low, high)})"
    odds = " in its odds" if families.support(series) == links.UNIT else ""
    middle, low, high = 100 * np.expm1([middle, low, high])
    decimals = int(high - low < 10)
    return (
        f"{middle:+,.{decimals}f}%{odds}{per} (90% interval {low:+,.{decimals}f}% to "
        f"{high:+,.{decimals}f}%)"
    )


def two_digits(value: float) -> str:
    return number(value, 2)


def unit_words(unit: str) -> str:
    """A unit as it follows a number in a sentence."""
    return {"index": "on the model's index", "probability": ""}.get(unit, unit)


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]
