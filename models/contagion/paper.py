"""The paper's factorial study (Tables 4 to 8), and the same study on this model."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy import optimize

from calibrate._core.arrays import Floats, Values
from calibrate.model import Schedule

from . import MODEL
from .agents import run_agents
from .rules import WORKERS, Rates, outputs_of, rules_of

LEVERS = [lever.name for lever in MODEL.levers]
RESPONSES = ["accident_rate", "routine_ratio", "situational_ratio", "productivity"]
HAZARDS = {"Table 6": 100, "Table 7": 150, "Table 8": 50}
# Round numbers, far from the answer, from which the search for the constants starts.
_FIRST_GUESS = {
    "mean_workload": 5.0,
    "constraint_probability": 0.05,
    "accident_probability": 1e-3,
    "efficiency": 0.8,
}
_STEP = 1e-6
# The terms that must be taken as error to get the paper's standardized effects.
_ERROR_TERMS = ("safe_goal", "proac_man", "production_incr"), tuple(LEVERS)


@cache
def published(table: str) -> pd.DataFrame:
    """One row a design point, as printed in Liang, Lin and Zhang (2018)."""
    with (files(__package__) / "factorial.csv").open(encoding="utf-8") as file:
        rows = pd.read_csv(file)
    return rows[rows["hazard_mode"] == HAZARDS[table]].reset_index(drop=True)


def at_points(changed: Values) -> dict[str, Floats]:
    """The paper's values, [point], but for those changed: each a number, or one a point."""
    values = MODEL.defaults({}) | dict(changed)
    return dict(zip(values, np.broadcast_arrays(*values.values(), np.zeros(1)), strict=False))


def design_of(table: str) -> dict[str, Floats]:
    """The levers and the hazard at each of a table's design points."""
    return {name: published(table)[name].to_numpy(float) for name in (*LEVERS, "hazard_mode")}


def simulated(
    changed: Values, runs: int, *, printed: bool = False, workers: int = WORKERS
) -> dict[str, Floats]:
    """Each output over the paper's 21 weeks, for the mean of `runs` runs of the agents.

    All points share their seeds.
    """
    values = at_points(changed)
    points = len(values["safe_goal"])
    repeated = {name: np.repeat(value, runs) for name, value in values.items()}
    seeds = np.tile(np.arange(runs), points)
    weeks = run_agents(repeated, seeds, len(MODEL.times), printed=printed, workers=workers)
    means = (rate.reshape(points, -1).mean(axis=1) for rate in weeks.rates(workers))
    return outputs_of(Rates(*means), rules_of(values))


def rerun(
    table: str, runs: int, constants: Mapping[str, float] | None = None, *, printed: bool = False
) -> pd.DataFrame:
    """A published table with the agents' responses in place of the paper's."""
    outputs = simulated(design_of(table) | dict(constants or {}), runs, printed=printed)
    return published(table).assign(**{name: outputs[name] for name in RESPONSES})


def rms_errors(table: str, ours: pd.DataFrame) -> pd.Series:
    """Each response's root mean square difference from the published table."""
    return np.sqrt(((ours[RESPONSES] - published(table)[RESPONSES]) ** 2).mean())


def effect(rows: pd.DataFrame, response: str, *levers: str) -> float:
    """A main effect or an interaction: the mean at its plus signs less that at its minus signs."""
    signs = np.sign(rows[list(levers)] - rows[list(levers)].mean()).prod(axis=1)
    return float(2 * (signs * rows[response]).mean())


def standardized_effect(rows: pd.DataFrame, response: str, *levers: str) -> float:
    """The t statistic, on two degrees of freedom."""
    error = np.sqrt(np.mean([effect(rows, response, *term) ** 2 for term in _ERROR_TERMS]))
    return float(abs(effect(rows, response, *levers)) / error)


def fit_constants(runs: int) -> dict[str, float]:
    """The four constants that the paper does not print, by least squares on Table 6 alone.

    The search runs on the mean field, which is quick and smooth. Each later round takes out its
    difference from the agents, and weighs each response by the error that is left in it.
    """
    equations, times = MODEL.equations({}), np.array(MODEL.times)
    target = published("Table 6")[RESPONSES].to_numpy()

    def constants(logs: Floats) -> dict[str, float]:
        return dict(zip(_FIRST_GUESS, np.exp(logs).tolist(), strict=True))

    def mean_field(logs: Floats) -> Floats:
        """[..., point, response] for [..., constant]."""
        tried = np.repeat(np.exp(np.atleast_2d(logs)), len(target), axis=0)
        design = {name: np.resize(each, len(tried)) for name, each in design_of("Table 6").items()}
        values = at_points(design | dict(zip(_FIRST_GUESS, tried.T, strict=True)))
        outputs = equations.run_many(Schedule(values), times, RESPONSES)
        means = np.column_stack([outputs[name].mean(axis=1) for name in RESPONSES])
        return means.reshape(*logs.shape[:-1], *target.shape)

    def solve(start: Floats, wanted: Floats, scale: Floats) -> Floats:
        def jacobian(logs: Floats) -> Floats:
            changes = mean_field(logs) - mean_field(logs - _STEP * np.eye(len(logs)))
            return np.asarray(changes / (_STEP * scale)).reshape(len(logs), -1).T

        solved = optimize.least_squares(
            lambda logs: ((mean_field(logs) - wanted) / scale).ravel(),
            start,
            jacobian,
            bounds=np.log([MODEL.parameter(name).bounds for name in _FIRST_GUESS]).T,
            ftol=1e-4,
        )
        return np.asarray(solved.x)

    logs = solve(np.log(list(_FIRST_GUESS.values())), target, target.std(axis=0))
    for _ in range(2):
        misses = rerun("Table 6", runs, constants(logs))[RESPONSES].to_numpy() - target
        logs = solve(logs, mean_field(logs) - misses, np.sqrt((misses**2).mean(axis=0)))
    return constants(logs)
