"""The conclusions of Gong et al. (2021), each as a test of one draw of the parameters."""

from typing import NamedTuple

import numpy as np

from calibrate._core.arrays import Booleans, Floats, Values
from calibrate.model import Conclusion, Paper, Schedule

from . import MODEL
from .equilibria import equilibria, paths_of

_YEARS = np.arange(0, 50.125, 0.125)
# Two curves in the paper's figures are taken to agree within this.
VISIBLE = 0.05
_STARTS = ("supervision_0", "compliance_1_0", "compliance_2_0")
_BEST_FIRST = ("optimized", "dynamic", "static")


class Games(NamedTuple):
    """The paper's 50 years under each penalty."""

    values: Values
    # By penalty: [draw, time, share].
    paths: dict[str, Floats]


def conclusions() -> Paper[Games]:
    """The paper's comparison of three penalties."""
    swing = "the widest swing of any player in years 40 to 50"
    about = "The paper's years are approximate, so any that round to them count."
    return Paper(
        study="inspections",
        simulated=True,
        summary="The paper plays its game for 50 years under three penalties, from two starts, at "
        "one set of values. It varies no cost, gain or fine, so it has no sensitivity study. Its "
        "conclusion on an information system is no part of its equations, and is not tested.",
        design="oat",
        factors=("gap_1", "gap_2", "k_1", "k_2", "supervision_cost", *_STARTS),
        ranges="Each factor covers its prior or its posterior, under the dynamic penalty. So an "
        "index is a share of what is still uncertain.",
        outputs=("noncompliance", "supervision"),
        experiment=_play,
        meaning="A verdict says whether a conclusion survives in the paper's own game, at values "
        "other than the paper's. It is no evidence on how real fines work.",
        conclusions=[
            Conclusion(
                "The order of the penalties",
                "Section 6",
                "The optimized penalty leaves the least noncompliance, then the dynamic one, and "
                "the static one the most.",
                "the smaller step in mean noncompliance from one penalty to the next",
                _smaller_step,
                above=0,
                note="The optimized penalty wins by construction: its expected fine always "
                "exceeds the saving, and has no legal limit.",
            ),
            Conclusion(
                "Static: cycles for ever",
                "Section 6, conclusion 2",
                "Under the static penalty the players' strategies cycle, and never settle.",
                swing,
                lambda games: _late_swing(games.paths["static"]),
                above=VISIBLE,
            ),
            Conclusion(
                "Dynamic: the cycles die out",
                "Section 6, conclusion 3",
                "The dynamic penalty damps the cycles.",
                swing,
                lambda games: _late_swing(games.paths["dynamic"]),
                at_most=VISIBLE,
            ),
            Conclusion(
                "Dynamic: settled in 15 years",
                "Section 6, conclusion 3",
                "Under the dynamic penalty the game settles within 15 years.",
                f"the years until all players stay within {VISIBLE} of where they end",
                _years_to_settle,
                at_most=15.5,
                note=about,
            ),
            Conclusion(
                "Dynamic: one outcome from any start",
                "Section 4.3.2",
                "Under the dynamic penalty the game ends in the same state wherever it starts.",
                "the number of stable rest points",
                _stable_points,
                above=0,
                at_most=1,
                note="The paper tries two starts that lie close together.",
            ),
            Conclusion(
                "Optimized: compliance in 2 years",
                "Section 6, conclusion 4",
                "Under the optimized penalty both contractors all but comply within 2 years.",
                f"the years until both compliances stay above {1 - VISIBLE}",
                lambda games: _years_until(games.paths["optimized"][..., 1:] > 1 - VISIBLE),
                at_most=2.5,
                note=about,
            ),
            Conclusion(
                "Less to gain, more compliance",
                "Sections 4.3.1 and 5",
                "The contractor who gains less by breaking the rules complies more.",
                "that contractor's lead in mean compliance, under the static or the dynamic "
                "penalty, whichever gives less",
                _lead_of_smaller_gap,
                above=0,
            ),
        ],
    )


def _under(penalty: str, values: Values) -> Values:
    settings, draws = MODEL.option("penalty").settings[penalty], len(values["gap_1"])
    return {**values, **{name: np.full(draws, value) for name, value in settings.items()}}


def _play(values: Values) -> Games:
    equations = MODEL.equations({})
    schedules = {penalty: Schedule(_under(penalty, values)) for penalty in _BEST_FIRST}
    return Games(values, {name: paths_of(equations, s, _YEARS) for name, s in schedules.items()})


def _smaller_step(games: Games) -> Floats:
    noncompliance = [1 - games.paths[name][..., 1:].mean(axis=(1, 2)) for name in _BEST_FIRST]
    return np.asarray(np.diff(noncompliance, axis=0).min(axis=0))


def _late_swing(paths: Floats) -> Floats:
    return np.asarray(np.ptp(paths[:, _YEARS >= 40], axis=1).max(axis=1))


def _years_until(holds: Booleans) -> Floats:
    """The last year, of the 50, in which it fails for any share of [draw, time, share]."""
    return np.asarray(np.where(holds.all(axis=2), 0, _YEARS).max(axis=1))


def _years_to_settle(games: Games) -> Floats:
    paths = games.paths["dynamic"]
    return _years_until(np.abs(paths - paths[:, -1:]) <= VISIBLE)


def _stable_points(games: Games) -> Floats:
    stable = equilibria(_under("dynamic", games.values)).query("kind == 'stable'")
    return np.bincount(stable["draw"], minlength=len(games.values["gap_1"])).astype(float)


def _lead_of_smaller_gap(games: Games) -> Floats:
    second_gains_less = np.sign(games.values["gap_1"] - games.values["gap_2"])
    means = np.array([games.paths[name].mean(axis=1) for name in ("static", "dynamic")])
    return np.asarray((second_gains_less * (means[..., 2] - means[..., 1])).min(axis=0))
