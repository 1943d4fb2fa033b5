"""Each claim of Gong et al. (2021), beside what its equations give at its Table 4."""

from functools import cache

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate.model import Claim, Schedule

from .. import verdict
from . import MODEL
from .conclusions import VISIBLE
from .equilibria import SHARES, basins, equilibria, long_run

# The paper's two starts, as supervision and each compliance.
_STARTS = np.array([[0.5, 0.5, 0.5], [0.3, 0.6, 0.6]])
_TIMES = np.arange(50 * 128 + 1) / 128


def reproduce() -> list[Claim]:
    """The paper's claims under each penalty, with our figures and verdicts."""
    return [*_static(), *_dynamic(), *_optimized(), _euler()]


def _values(penalty: str) -> dict[str, Floats]:
    values = {k: np.full(len(_STARTS), v) for k, v in MODEL.defaults({"penalty": penalty}).items()}
    return values | {f"{name}_0": start for name, start in zip(SHARES, _STARTS.T, strict=True)}


@cache
def _paths(penalty: str, integrator: str = "euler") -> Floats:
    """[share, start, time], by default as the paper integrates."""
    equations = MODEL.equations({"integrator": integrator})
    outputs = equations.run_many(Schedule(_values(penalty)), _TIMES, SHARES)
    return np.array([outputs[name] for name in SHARES])


def _years_until(holds: Booleans) -> float:
    """The time from which something holds in every run, [..., time], up to the paper's 50 years."""
    fails = np.flatnonzero(~holds.reshape(-1, len(_TIMES)).all(axis=0))
    return float(np.append(_TIMES, np.inf)[fails[-1] + 1]) if len(fails) else 0.0


def _static() -> list[Claim]:
    paths = _paths("static")
    kinds = equilibria(_values("static")).query("draw == 0")["kind"]
    swing = np.ptp(paths[1, :, _TIMES >= 40], axis=0)
    gap = np.abs(paths[2] - _paths("dynamic")[2]).max()
    lowest = min(_paths(penalty)[2, :, -1].min() for penalty in ("static", "dynamic"))
    return [
        Claim(
            "Figures 8 and 10",
            "Static penalty: stable equilibria",
            0,
            int((kinds == "stable").sum()),
            verdict(not (kinds == "stable").any() and swing.min() > VISIBLE),
            f"There are {(kinds == 'centre').sum()} centres, which runs circle for ever.",
        ),
        Claim(
            "Figures 11 and 13",
            "Static penalty: y1's swing in years 40 to 50, from the two starts",
            "depends on the start",
            " and ".join(f"{each:.2f}" for each in swing),
            verdict(np.ptp(swing) > VISIBLE),
        ),
        Claim(
            "Figure 9",
            "Greatest difference in y2 between the static and dynamic penalties",
            "the curves overlap",
            round(float(np.abs(paths[2, 0] - _paths("dynamic")[2, 0]).max()), 3),
            verdict(gap <= VISIBLE),
            "They share only their limit.",
        ),
        Claim(
            "Section 4.3.1",
            "Static and dynamic penalties: y2 after 50 years",
            1,
            round(float(lowest), 4),
            verdict(lowest > 0.995),
        ),
    ]


def _dynamic() -> list[Claim]:
    values, equations = _values("dynamic"), MODEL.equations({})
    rests = equilibria(values)
    run = long_run(equations, Schedule(values), 0.0, rests)
    loose, tight = (np.sort(run.years_to_settle(tolerance)) for tolerance in (VISIBLE, 0.01))
    final = _paths("dynamic")[:, :, -1]
    miss = abs(final[1, 0] - 0.80)
    apart = float(np.ptp(final, axis=1).max())
    stable = rests.query("draw == 0 and kind == 'stable'")
    others = stable.drop(run.destination[0], errors="ignore")
    first_only = {name: value[:1] for name, value in values.items()}
    elsewhere = np.isin(basins(equations, first_only, rests, 8192), others.index).mean()
    points = "; ".join(f"({x:.3f}, {y1:.3f}, {y2:.3f})" for x, y1, y2 in others[SHARES].to_numpy())
    return [
        Claim(
            "Section 4.3.3",
            "Dynamic penalty: y1 at rest",
            0.80,
            round(float(final[1, 0]), 3),
            verdict(miss <= 0.005, in_part=miss <= VISIBLE),
            'The paper says "approximately".',
        ),
        Claim(
            "Section 5",
            f"Dynamic penalty: years to settle within {VISIBLE}",
            "10 to 15",
            f"{loose[0]:.1f} to {loose[1]:.1f}",
            verdict(10 <= loose[1] <= 15),
            "The paper gives no tolerance, so the slower start is judged at this one. "
            f"Within 0.01 it takes {tight[0]:.0f} to {tight[1]:.0f} years.",
        ),
        Claim(
            "Section 4.3.2",
            "Dynamic penalty: the start hardly matters",
            "one outcome",
            f"{elsewhere:.1%} of starts end elsewhere",
            verdict(elsewhere == 0, in_part=apart < VISIBLE),
            f"The paper's two starts end within {apart:.0e} of each other.",
        ),
        Claim(
            "Equations 2 and 4",
            "Dynamic penalty: stable equilibria",
            1,
            len(stable),
            "extension",
            f"The paper misses (x, y1, y2) = {points}.",
        ),
    ]


def _optimized() -> list[Claim]:
    paths = _paths("optimized")
    nearly, all_but = (_years_until(paths[1:] >= level) for level in (0.95, 0.99))
    apart = float(np.ptp(paths[:, :, -1], axis=1).max())
    return [
        Claim(
            "Section 6",
            "Optimized penalty: years until both compliances stay above 0.95",
            "1 to 2",
            round(nearly, 1),
            verdict(nearly <= 2, in_part=nearly <= 3),
            f"Staying above 0.99 takes {all_but:.0f} years, as the approach slows like 1/t.",
        ),
        Claim(
            "Figures 14 and 15",
            "Optimized penalty: distance between the two starts' runs after 50 years",
            "one outcome",
            round(apart, 4),
            verdict(apart < VISIBLE),
            "Supervision tends to 0, so the fine of equation 5 grows without limit.",
        ),
    ]


def _euler() -> Claim:
    drift = float(np.abs(_paths("static") - _paths("static", "accurate")).max())
    return Claim(
        "Section 3.4.1",
        "Static penalty: greatest error of Euler's method over 50 years",
        "not given",
        round(drift, 3),
        "extension",
        "Euler's method widens each cycle; the exact cycles keep their size.",
    )
