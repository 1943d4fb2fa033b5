"""The conclusions of the Tanzania paper, each as a test of one draw of the parameters."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np
from scipy import stats

from calibrate._core.arrays import Floats, Values
from calibrate.model import Conclusion, Paper

from .. import at_each_point
from . import MODEL
from .published import scenario_runs

# By design, then by stock: [draw, run, month].
Runs: TypeAlias = dict[str, dict[str, Floats]]

# The mean and standard deviation of both starting values in each scenario study.
_SCENARIOS = {"Table 14": (2, 0.8), "Table 16": (2, 1), "Table 17": (1, 1)}
_MONTHS = np.array([0.0, 6.0, 12.0, 18.0])
_INCIDENTS = ("frequency", "extent", "cost")
_LEADING, _PROCESSES = ("MRF", "WRF", "SRF", "ERF"), ("SMP1", "SMP2", "SMP3", "SMP4")


def conclusions() -> Paper[Runs]:
    """The paper's three scenario studies, and what it says of its eight factors."""
    table = {name: scenario_runs()[f"{name}_18"].to_numpy()[None, :, None] for name in _INCIDENTS}
    growth = "the least growth in six months of the median or the range of {}, as a ratio"
    accumulates = "These stocks only accumulate, so their rise is true by construction."
    without_overtime = "Cost leaves out overtime here, as it must to match Table 15."
    return Paper(
        study="temeke",
        simulated=False,
        summary="The paper runs three scenario studies, and shows their bands over 18 months. "
        "Table 15 shows that the first varies the two starting values, five levels of each. The "
        "other two do not say what they vary, and are read in the same way. It prints no effect "
        "of any of its eight factors. Here its random inputs are held at their means.",
        design="oat",
        factors="levers",
        ranges="Each factor covers its whole scale, from 1 to 5. All else that is uncertain is the "
        "two starting values, which the paper does not print, and the survey's loadings.",
        outputs=("cost", "frequency"),
        experiment=_experiment,
        meaning="In these equations better safety raises incidents, which is a flaw of the "
        "equations. A conclusion that is overturned does not follow from the paper's model, as it "
        "was recovered from its tables. That is never a reason to do less for safety.",
        conclusions=[
            Conclusion(
                "Scenario 1: extent and cost rise",
                "Section 4.3.1, Table 14",
                "In the first scenario study, the extent and the cost of incidents rise over the "
                "project, and their bands widen.",
                growth.format("extent or cost"),
                partial(_least_growth, "Table 14", ("extent", "cost")),
                above=1,
                note=accumulates,
            ),
            Conclusion(
                "Scenario 2: frequency rises",
                "Section 4.3.2, Table 16",
                "In the second scenario study, the frequency of incidents rises over the project, "
                "and its band widens.",
                growth.format("frequency"),
                partial(_least_growth, "Table 16", ("frequency",)),
                above=1,
                note=accumulates,
            ),
            Conclusion(
                "Scenario 3: better safety, fewer incidents",
                "Section 4.3.3, Table 17",
                "In the third scenario study, better leading factors and safety management lower "
                "the frequency of incidents.",
                "the change in frequency from the lowest starts to the highest, in %",
                lambda runs: _changes(runs["Table 17"]["frequency"])[:, -1],
                at_most=0,
            ),
            *(
                Conclusion(
                    f"{group} lower {stock}",
                    "Section 4.3.3",
                    f"Better {words} lower the {stock} of incidents.",
                    f"the change in {stock} when all four go from 1 to 5, in %",
                    partial(_effect, group, stock),
                    at_most=0,
                    note=without_overtime if stock == "cost" else "",
                )
                for group, words in (
                    ("Leading factors", "management, worker, site and external factors"),
                    ("Safety processes", "safety management processes"),
                )
                for stock in _INCIDENTS
            ),
            Conclusion(
                "Frequency, extent and cost go together",
                "Abstract",
                "The frequency, extent and cost of incidents are positively correlated, which is "
                "read here as from one run to another.",
                "the least correlation of any two, over the first scenario study's runs",
                lambda runs: _least_correlation(runs["Table 14"]),
                above=0,
                printed=_least_correlation(table).item(),
                note="Over time, and not over runs, all three rise together by construction.",
            ),
        ],
    )


def _experiment(values: Values) -> Runs:
    designs = {}
    for table, (mean, sd) in _SCENARIOS.items():
        start = stats.truncnorm((1 - mean) / sd, (5 - mean) / sd, mean, sd)
        levels = start.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
        leading, management = np.array(list(product(levels, levels))).T
        designs[table] = {"leading_0": leading, "management_0": management}
    designs["Leading factors"] = dict.fromkeys(_LEADING, np.array([1.0, 5.0]))
    designs["Safety processes"] = dict.fromkeys(_PROCESSES, np.array([1.0, 5.0]))
    equations = MODEL.equations({})
    return {
        name: at_each_point(equations, values, design, _MONTHS, _INCIDENTS)
        for name, design in designs.items()
    }


def _least_growth(table: str, stocks: Sequence[str], runs: Runs) -> Floats:
    """From month 6 on, since every run starts with these stocks at 1."""
    paths = np.array([runs[table][name][..., 1:] for name in stocks])
    bands = np.concatenate([np.median(paths, axis=2), np.ptp(paths, axis=2)])
    return np.asarray((bands[..., 1:] / bands[..., :-1]).min(axis=(0, 2)))


def _changes(stock: Floats) -> Floats:
    """[draw, run]: the last month's stock over that of the first run, in percent."""
    return np.asarray(100 * (stock[..., -1] / stock[:, :1, -1] - 1))


def _effect(group: str, stock: str, runs: Runs) -> Floats:
    return _changes(runs[group][stock])[:, -1]


def _least_correlation(stocks: dict[str, Floats]) -> Floats:
    last = np.stack([stocks[name][..., -1] for name in _INCIDENTS], axis=1)
    return np.array([np.corrcoef(draw).min() for draw in last])
