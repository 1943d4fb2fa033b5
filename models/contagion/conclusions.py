"""The conclusions of Liang, Lin and Zhang (2018), each as a test of one draw of the parameters."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats, Values
from calibrate.model import Conclusion, Paper

from .. import at_each_point
from . import MODEL
from .reproduce import LEVERS, RESPONSES, at_points, design_of, published

# By table, then by response: [draw, design point].
Tables: TypeAlias = dict[str, dict[str, Floats]]

MODEST, HIGH, LOW = TABLES = "Table 6", "Table 7", "Table 8"
ROUTINE = "routine_ratio"
# A mechanism is reproduced if its main effect is within this share of the printed one.
REPRODUCED = 0.25
_SOCIAL, _MANAGED = ("contagion", "production_incr"), ("safe_goal", "proac_man")


def conclusions() -> Paper[Tables]:
    """The paper's factorial study at three levels of hazard, and the advice drawn from it."""
    theirs = {t: {name: published(t)[name].to_numpy()[None] for name in RESPONSES} for t in TABLES}
    ours = _experiment(at_points({}))

    def concluded(
        label: str,
        source: str,
        claim: str,
        quantity: str,
        measure: Callable[[Tables], Floats],
        above: float,
        rests_on: Sequence[str],
        response: str = ROUTINE,
        note: str = "",
    ) -> Conclusion[Tables]:
        printed, own = measure(theirs).item(), measure(ours).item()
        reason = not_reproduced(ours, theirs, rests_on, response)
        if not reason and (printed > above) != (own > above):
            reason = "At the paper's values, this implementation and its tables disagree on it."
        return Conclusion(
            label,
            source,
            claim,
            quantity,
            measure,
            above,
            printed=printed,
            untestable=reason,
            note=note,
        )

    return Paper(
        study="bls",
        simulated=False,
        summary="The paper runs its agents at the 16 corners of four levers, for 21 weeks, at a "
        "modest, a high and a low level of hazard (Tables 6 to 8). It holds every other constant "
        "at one value, and judges the effects by their t statistics. Here the agents' mean field "
        "runs in their place, and the effects are judged by their size.",
        design="factorial",
        factors="levers",
        ranges="Each lever covers the range of Table 4, at the rates to which a site settles. The "
        "hazard is among all else that is uncertain.",
        outputs=(ROUTINE, "accident_rate", "situational_ratio", "productivity"),
        experiment=_experiment,
        printed=_printed_effects(theirs),
        printed_in=MODEST,
        meaning="National rates do not show a lever being moved, and the paper's design sets the "
        "levers and the hazard itself. The data bear on the other constants, so a verdict says "
        "whether a conclusion survives in the calibrated equations. It is no measured effect. "
        "Nor is it independent of the paper, as our reading of its rules was chosen to match "
        "Table 6.",
        conclusions=[
            concluded(
                "Violations are contagious",
                "Title, and section 5.2",
                "Routine violations spread by social contagion, at every level of hazard.",
                "the least of contagion's three effects on routine violations",
                lambda tables: np.min([effect(tables, t, "contagion") for t in TABLES], axis=0),
                0,
                ["contagion"],
                note="Contagion is built into the equations, and the data hardly inform it.",
            ),
            concluded(
                "Modest hazard: social levers first",
                "Sections 6.3 and 7, Table 6",
                "At a modest hazard, lowering contagion and the gain from cutting corners should "
                "have priority.",
                "their effects on routine violations, divided by those of the other two levers",
                lambda tables: _sum(tables, MODEST, _SOCIAL) / _sum(tables, MODEST, _MANAGED),
                1,
                _SOCIAL,
                note="The paper also recommends the two management levers there.",
            ),
            concluded(
                "Low hazard: manage proactively",
                "Sections 6.3 and 7, Table 8",
                "At a low hazard, intensive management before any accident is what is needed.",
                "its effect on routine violations, divided by that of the next lever",
                lambda tables: _lead(tables, LOW, "proac_man"),
                1,
                ["proac_man"],
            ),
            concluded(
                "High hazard: add a strict goal",
                "Sections 6.3 and 7, Table 7",
                "At a high hazard, a strict safety goal should be added to intensive proactive "
                "management, to cut violations further.",
                "the further cut in routine violations, in %",
                _further_cut,
                0,
                _MANAGED,
            ),
            concluded(
                "Contagion peaks at modest hazard",
                "Sections 5.2 and 6.3",
                "Contagion has a stronger effect at a modest hazard than at a low or a high one.",
                "its effect on routine violations there, divided by the larger of the other two",
                _modest_over_others,
                1,
                ["contagion"],
                note="The paper compares t statistics, whose error has two degrees of freedom.",
            ),
            concluded(
                "Proactive beats reactive",
                "Section 6.1",
                "Proactive management does more against accidents than any other lever, a strict "
                "safety goal included.",
                "the least of its three effects on accidents, each divided by the next lever's",
                lambda tables: _least_lead(tables, "proac_man", "accident_rate"),
                1,
                _MANAGED,
                "accident_rate",
            ),
            concluded(
                "Lax goal and lax management compound",
                "Section 5.2",
                "A lax goal and lax management together are worse than the sum of the two.",
                "the least of their three interactions on routine violations",
                lambda tables: np.min([effect(tables, t, *_MANAGED) for t in TABLES], axis=0),
                0,
                _MANAGED,
            ),
            concluded(
                "Cutting corners drives productivity",
                "Section 5.2",
                "The gain from cutting corners moves productivity more than any other lever.",
                "the least of its three effects, each divided by the next lever's",
                lambda tables: _least_lead(tables, "production_incr", "productivity"),
                1,
                ["production_incr"],
                "productivity",
            ),
            concluded(
                "Less hazard, more violations",
                "Section 5.2",
                "Workers commit more routine violations as the hazard falls.",
                "the smaller step in mean routine violations from one level to the next",
                _smaller_step,
                0,
                [],
            ),
        ],
    )


def _experiment(values: Values) -> Tables:
    equations, weeks, tables = MODEL.equations({}), np.array(MODEL.times), {}
    for table in TABLES:
        runs = at_each_point(equations, values, design_of(table), weeks, RESPONSES)
        tables[table] = {name: each.mean(axis=2) for name, each in runs.items()}
    return tables


def _is_high(lever: str) -> Floats:
    """The lever's sign at each design point, which is the same in every table."""
    levels = design_of(MODEST)[lever]
    return np.asarray(np.sign(levels - levels.mean()))


def effect(tables: Tables, table: str, *levers: str, on: str = ROUTINE) -> Floats:
    """A main effect or an interaction, for each draw."""
    signs = np.prod([_is_high(lever) for lever in levers], axis=0)
    return np.asarray(2 * (signs * tables[table][on]).mean(axis=1))


def not_reproduced(ours: Tables, theirs: Tables, levers: Sequence[str], response: str) -> str:
    """Which of these levers' main effects miss Table 6's, in a sentence; empty if none does."""
    misses = []
    for lever in levers:
        own, printed = (effect(each, MODEST, lever, on=response).item() for each in (ours, theirs))
        if abs(own / printed - 1) > REPRODUCED:
            misses.append(f"{own:.2g} for {lever}, where {MODEST} has {printed:.2g}")
    if not misses:
        return ""
    return (
        "This implementation does not reproduce the mechanism. At the paper's values, its main "
        f"effect on {MODEL.output(response).words} is {', and '.join(misses)}."
    )


def _printed_effects(theirs: Tables) -> pd.DataFrame:
    rows = []
    for response in RESPONSES:
        for term in (term for size in (1, 2) for term in combinations(LEVERS, size)):
            size = effect(theirs, MODEST, *term, on=response).item()
            share = (size / 2) ** 2 / theirs[MODEST][response].var()
            rows += [
                (response, ":".join(term), *each) for each in (("effect", size), ("share", share))
            ]
    return pd.DataFrame(rows, columns=["output", "factor", "index", "value"])


def _sum(tables: Tables, table: str, levers: Sequence[str]) -> Floats:
    return np.asarray(np.sum([effect(tables, table, lever) for lever in levers], axis=0))


def _lead(tables: Tables, table: str, lever: str, on: str = ROUTINE) -> Floats:
    others = [np.abs(effect(tables, table, other, on=on)) for other in LEVERS if other != lever]
    return np.asarray(effect(tables, table, lever, on=on) / np.max(others, axis=0))


def _least_lead(tables: Tables, lever: str, on: str) -> Floats:
    return np.asarray(np.min([_lead(tables, table, lever, on) for table in TABLES], axis=0))


def _further_cut(tables: Tables) -> Floats:
    proactive, strict = _is_high("proac_man") < 0, _is_high("safe_goal") < 0
    both, alone = (tables[HIGH][ROUTINE][:, proactive & goal] for goal in (strict, ~strict))
    return np.asarray(100 * (1 - both.mean(axis=1) / alone.mean(axis=1)))


def _modest_over_others(tables: Tables) -> Floats:
    modest, high, low = (effect(tables, table, "contagion") for table in TABLES)
    return np.asarray(modest / np.maximum(high, low))


def _smaller_step(tables: Tables) -> Floats:
    means = [tables[table][ROUTINE].mean(axis=1) for table in (HIGH, MODEST, LOW)]
    return np.asarray(np.diff(means, axis=0).min(axis=0))
