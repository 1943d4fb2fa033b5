"""Each figure of Liang, Lin and Zhang (2018) beside this model's, and its factorial study."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd

import calibrate
from calibrate._core.arrays import Floats, Values
from calibrate.model import Claim

from .. import Verdict, verdict
from . import MODEL
from .agents import run_agents
from .rules import DEFAULT_READING, WORKERS, Rates, outputs_of, rules_of

LEVERS = [lever.name for lever in MODEL.levers]
RESPONSES = ["accident_rate", "routine_ratio", "situational_ratio", "productivity"]
HAZARDS = {"Table 6": 100, "Table 7": 150, "Table 8": 50}
# The terms that must be taken as error to get the paper's standardized effects.
_ERROR_TERMS = ("safe_goal", "proac_man", "production_incr"), tuple(LEVERS)
_RUNS = 100
_BASE_RUNS = 400
# A figure within the first share of the published one is reproduced, and within the second, partly.
_CLOSE, _NEAR = 0.1, 0.35
# The rise in each output, in percent, when each lever in turn is raised by half.
_TABLE_3 = {
    "violation_ratio": (18.55, 48.52, 17.56, 14.71),
    "accident_rate": (18.95, 55.79, 23.16, 11.58),
    "near_miss_rate": (19.13, 57.58, 10.31, 9.71),
    "productivity": (0.41, 0.96, 0.52, 1.38),
}
# Of contagion, on the routine ratio and on the situational ratio (section 5.2).
_STANDARDIZED = {"Table 6": (87.65, 6.22), "Table 7": (23.19, 1.11), "Table 8": (25.30, 2.33)}


def reproduce() -> list[Claim]:
    """The paper's claims, with our figures and verdicts."""
    ours = {table: rerun(table, _RUNS) for table in HAZARDS}
    return [
        *_baseline(),
        *_one_at_a_time(),
        *_factorial_tables(ours),
        *_main_effects(),
        *_statements(ours),
        *_standardized_effects(),
        *_extensions(),
    ]


def _graded(error: float) -> Verdict:
    return verdict(error <= _CLOSE, in_part=error <= _NEAR)


def _compared(source: str, quantity: str, theirs: float, ours: float, note: str = "") -> Claim:
    grade = _graded(abs(ours / theirs - 1))
    return Claim(source, quantity, float(f"{theirs:.4g}"), float(f"{ours:.4g}"), grade, note)


def _held(statement: str, holds: list[bool], cases: str) -> Claim:
    """A statement of section 5.2, by how many of its cases bear it out."""
    ours = f"in {sum(holds)} of {len(holds)} {cases}"
    return Claim("Section 5.2", statement, "yes", ours, verdict(all(holds), in_part=any(holds)))


def _baseline() -> Iterator[Claim]:
    values = MODEL.defaults({})
    weeks = run_agents(values, np.arange(_BASE_RUNS), len(MODEL.times))
    runs = outputs_of(Rates(*(rate.mean(axis=1) for rate in weeks.rates())), rules_of(values))
    for source, name, theirs, note in [
        ("Table 2", "violation_ratio", 0.32, "Table 3 prints 3.15, presumably for 0.315"),
        ("Table 2", "situational_share", 0.11, ""),
        ("Table 2", "accident_rate", 3.16, ""),
        ("Table 2", "near_misses_per_accident", 8.18, "An input here; Table 3 implies 10.6"),
        ("Table 3", "near_miss_rate", 33.56, ""),
        ("Table 3", "productivity", 19.35, ""),
    ]:
        yield _compared(source, f"base {name}", theirs, runs[name].mean(), note)
    runs["accident_rate"] *= weeks.accidents.sum(axis=1) / (
        values["accident_probability"] * (weeks.routine + weeks.situational).sum(axis=1)
    )
    for name, theirs, note in [
        ("violation_ratio", 0.090, ""),
        ("situational_share", 0.028, ""),
        ("accident_rate", 2.136, "Of the accidents that happened, not those expected"),
    ]:
        quantity = f"SD between runs of {name}"
        yield _compared("Section 4.2.2", quantity, theirs, runs[name].std(ddof=1), note)
    yield Claim(
        "Figures 5 to 7",
        "R² of acceptable hazard on coworkers' violations, ambivalence and pressure",
        "0.32, 0.36, 0.26",
        "not computed",
        "not reproduced",
        "The paper does not say which workers or days it regressed",
    )


def _one_at_a_time() -> Iterator[Claim]:
    base = MODEL.defaults({})
    # [lever, point]. The first point is the base, and each later one raises one lever by half.
    factors = 1 + 0.5 * np.eye(len(LEVERS), len(LEVERS) + 1, 1)
    raised = {name: base[name] * row for name, row in zip(LEVERS, factors, strict=True)}
    outputs = simulated(raised, _BASE_RUNS)
    for name, rises in _TABLE_3.items():
        ours = 100 * (outputs[name][1:] / outputs[name][0] - 1)
        for lever, theirs, rise in zip(LEVERS, rises, ours, strict=True):
            yield _compared("Table 3", f"% rise in {name}, {lever} +50%", theirs, rise)


def _factorial_tables(ours: dict[str, pd.DataFrame]) -> Iterator[Claim]:
    for table, rows in ours.items():
        theirs, errors = published(table), rms_errors(table, rows)
        use = "Fitted" if table == "Table 6" else "Not fitted, but seen before the fit"
        for name in RESPONSES:
            share = errors[name] / np.ptp(theirs[name])
            yield Claim(
                table,
                f"{name} at the 16 design points",
                f"{theirs[name].min():.4g} to {theirs[name].max():.4g}",
                f"{rows[name].min():.4g} to {rows[name].max():.4g}",
                _graded(share),
                f"RMS error {errors[name]:.2g}, {share:.0%} of the published range. {use}",
            )


def _main_effects() -> Iterator[Claim]:
    for lever, theirs, ours, error in main_effects().itertuples():
        note = f"Monte Carlo error {error:.1g}. The reading was chosen to match this table"
        yield _compared("Table 6", f"effect of {lever} on routine_ratio", theirs, ours, note)
    for reading, words in ("tables", "adapting both ways"), ("printed", "equations as printed"):
        theirs, ours, _ = main_effects(reading, _RUNS // 2).loc["contagion"]
        yield _compared("Table 6", f"effect of contagion on routine_ratio, {words}", theirs, ours)


def _statements(ours: dict[str, pd.DataFrame]) -> Iterator[Claim]:
    safety = [
        (rows, name) for rows in ours.values() for name in RESPONSES if name != "productivity"
    ]
    holds = [_largest_effect(*case) == "proac_man" for case in safety]
    yield _held("proac_man has the largest effect on safety", holds, "responses")

    holds = [effect(*case, "safe_goal", "proac_man") > 0 for case in safety]
    yield _held("safe_goal and proac_man reinforce each other", holds, "responses")

    holds = [_largest_effect(rows, "productivity") == "production_incr" for rows in ours.values()]
    yield _held("production_incr has the largest effect on productivity", holds, "tables")

    holds = [
        effect(rows, "routine_ratio", "contagion")
        > effect(rows, "routine_ratio", "production_incr")
        for rows in ours.values()
    ]
    yield _held("contagion raises routine_ratio more than production_incr does", holds, "tables")

    routine = {table: rows["routine_ratio"] for table, rows in ours.items()}
    holds = [each.idxmin() == 0 and each.idxmax() == len(each) - 1 for each in routine.values()]
    yield _held(
        "routine_ratio is least with all levers low, and most with all high", holds, "tables"
    )

    rises = (routine["Table 8"] > routine["Table 6"]) & (routine["Table 6"] > routine["Table 7"])
    yield _held("routine_ratio rises as hazard falls", list(rises), "design points")


def _largest_effect(rows: pd.DataFrame, response: str) -> str:
    return max(LEVERS, key=lambda lever: abs(effect(rows, response, lever)))


def _standardized_effects() -> Iterator[Claim]:
    raw = {}
    for table, (routine, _) in _STANDARDIZED.items():
        rows = published(table)
        raw[table] = effect(rows, "routine_ratio", "contagion")
        yield _compared(
            "Section 5.2",
            f"standardized effect of contagion on routine_ratio, {table}",
            routine,
            standardized_effect(rows, "routine_ratio", "contagion"),
            "From the paper's own rounded table, with the interactions ABD and ABCD as error",
        )
    yield Claim(
        "Section 5.2",
        "standardized effects of contagion on situational_ratio",
        ", ".join(str(situational) for _, situational in _STANDARDIZED.values()),
        "not recoverable",
        "not reproduced",
        "The effects are smaller than the tables' rounding",
    )
    strongest = max(raw, key=lambda table: raw[table])
    yield Claim(
        "Section 5.2",
        "the hazard mode at which contagion's effect on routine_ratio is largest",
        HAZARDS["Table 6"],
        HAZARDS[strongest],
        verdict(strongest == "Table 6"),
        "The paper compares t statistics, which go by a residual on two degrees of freedom. Its "
        "own raw effects are "
        + ", ".join(f"{size:.3f} at {HAZARDS[table]}" for table, size in raw.items()),
    )


def _extensions() -> Iterator[Claim]:
    def over_levers(indices: pd.DataFrame, index: str) -> pd.Series:
        rows = indices[(indices["output"] == "routine_ratio") & (indices["time"] == "")]
        return rows[rows["index"] == index].set_index("factor")["value"]

    def in_words(values: pd.Series) -> str:
        return ", ".join(f"{name} {value:.2f}" for name, value in values.nlargest(5).items())

    sobol = calibrate.sobol(MODEL.name, 512)
    total, first = over_levers(sobol, "ST"), over_levers(sobol, "S1")
    morris = over_levers(calibrate.morris(MODEL.name), "mu_star")
    agents = over_levers(calibrate.sobol(MODEL.name, 256, replicates=1), "ST")
    leads = [each.idxmax() == "proac_man" for each in (total, morris, agents)]
    yield _held("proac_man comes first on routine_ratio", leads, "global methods")

    rows = published("Table 6")
    variance = rows["routine_ratio"].var(ddof=0)
    corners = (effect(rows, "routine_ratio", "contagion") / 2) ** 2 / variance
    every = over_levers(calibrate.sobol(MODEL.name, 256, factors="all"), "ST")
    goals = {"safe_goal": np.array([MODEL.defaults({})["safe_goal"], MODEL.levers[0].low])}
    by_size = {n: simulated(goals, _RUNS, workers=n)["accident_rate"] for n in (20, 100, 400)}
    for source, quantity, ours, note in [
        (
            "Sobol",
            "total indices on routine_ratio",
            in_words(total),
            f"Over the whole box. At its 16 corners, the paper's contagion has {corners:.0%} of "
            "the variance",
        ),
        (
            "Sobol",
            "share of safe_goal's total index that is interaction",
            f"{1 - first['safe_goal'] / total['safe_goal']:.0%}",
            "A strict goal helps where management is lax. One factor at a time cannot show this",
        ),
        ("Morris", "mean absolute effects on routine_ratio", in_words(morris), ""),
        (
            "Sobol",
            "total indices on one run of the agents",
            in_words(agents),
            "The paper's means of 50 runs hide the share of chance",
        ),
        (
            "Sobol",
            "largest total indices, with every parameter over its prior",
            in_words(every),
            "The paper varied no constant but the hazard",
        ),
        (
            "Agents",
            "change in accident_rate from the strictest safe_goal",
            ", ".join(f"{b / a - 1:+.0%} at {n} workers" for n, (a, b) in by_size.items()),
            "The paper ran 100 workers only",
        ),
    ]:
        yield Claim(source, quantity, "", ours, "extension", note)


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


def _each_run(changed: Values, runs: int, reading: str, workers: int = WORKERS) -> Rates:
    """[point, run]: the agents' rates over the paper's 21 weeks. All points share their seeds."""
    values = at_points(changed)
    points = len(values["safe_goal"])
    repeated = {name: np.repeat(value, runs) for name, value in values.items()}
    seeds = np.tile(np.arange(runs), points)
    weeks = run_agents(repeated, seeds, len(MODEL.times), reading=reading, workers=workers)
    return Rates(*(rate.mean(axis=1).reshape(points, runs) for rate in weeks.rates(workers)))


def simulated(
    changed: Values, runs: int, *, reading: str = DEFAULT_READING, workers: int = WORKERS
) -> dict[str, Floats]:
    """Each output at each point, for the mean of `runs` runs of the agents."""
    means = (rate.mean(axis=1) for rate in _each_run(changed, runs, reading, workers))
    return outputs_of(Rates(*means), rules_of(at_points(changed)))


def rerun(table: str, runs: int, reading: str = DEFAULT_READING) -> pd.DataFrame:
    """A published table with the agents' responses in place of the paper's."""
    outputs = simulated(design_of(table), runs, reading=reading)
    return published(table).assign(**{name: outputs[name] for name in RESPONSES})


def main_effects(reading: str = DEFAULT_READING, runs: int = _BASE_RUNS) -> pd.DataFrame:
    """By lever, the main effect on the routine ratio in Table 6, ours, and its standard error."""
    rows = published("Table 6")
    contrasts = 2 * np.sign(rows[LEVERS] - rows[LEVERS].mean()).T / len(rows)
    ours = contrasts @ _each_run(design_of("Table 6"), runs, reading).routine_ratio
    theirs = contrasts @ rows["routine_ratio"]
    return pd.DataFrame({"published": theirs, "ours": ours.mean(axis=1), "se": ours.sem(axis=1)})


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
