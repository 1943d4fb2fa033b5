"""How safety violations spread in crews, after Liang, Lin and Zhang (2018)."""

from importlib.resources import files

import numpy as np

from calibrate.model import Lever, Model, Option, Output, Wording, read_parameters

from .. import deferred
from .columns import LAYOUT
from .national import trades
from .rules import HOURS_A_RATE, READINGS

notice = Wording(__name__)

GOAL_CAVEAT = (
    "The model treats a site as independent units of 100 workers, each managed on its own weekly "
    "events. The effect of a stricter goal depends on that: it is about nil for a single crew."
)
_MATCHED = "Its effect rests on rules that were chosen to match the paper's own simulations."
_PER_RATE = "per 200,000 hours"
_TRADES = trades()


def _template() -> str:
    """Two years of a site of about 200 workers."""
    rng = np.random.default_rng(0)
    lines = ["date,hours,recordables,near_misses,violations,note"]
    for month in range(24):
        hours = 100 * int(rng.integers(280, 380))
        counts = rng.poisson(np.array([2.4, 15, 60]) * hours / HOURS_A_RATE)
        day = f"{2023 + month // 12}-{month % 12 + 1:02}-01"
        lines.append(",".join(map(str, [day, hours, *counts, "simulated"])))
    return "\n".join(lines) + "\n"


MODEL = Model(
    name="contagion",
    title="How safety violations spread in crews",
    citation="Liang, Lin and Zhang (2018), doi:10.3390/ijerph15122696",
    parameters=read_parameters(files("calibrate.priors") / "contagion.toml"),
    outputs=(
        Output("accident_rate", "Accident rate", _PER_RATE, scales=("rate_scale",)),
        Output("near_miss_rate", "Near-miss rate", _PER_RATE, scales=("rate_scale",)),
        Output("routine_ratio", "Routine violations", "a worker-day"),
        Output("situational_ratio", "Situational violations", "a worker-day"),
        Output("violation_ratio", "All violations", "a worker-day"),
        Output("productivity", "Productivity", "units of work a worker-day"),
        Output("situational_share", "Situational share of violations", "share", minor=True),
        Output("near_misses_per_accident", "Near misses an accident", "ratio", minor=True),
    ),
    objective="accident_rate",
    times=tuple(float(week) for week in range(1, 22)),
    time_unit="week",
    row_at=0.5,
    layout=LAYOUT,
    equations=deferred(__name__, "equations"),
    observe=deferred(__name__, "observe"),
    # The ranges are the two levels of the paper's Table 4.
    levers=(
        Lever(
            "safe_goal",
            0.5,
            2.0,
            "low",
            "Respond to every near miss",
            "a stricter weekly goal, and a stand-down or review after any event",
            GOAL_CAVEAT,
            sized_by_evidence=True,
        ),
        Lever(
            "proac_man",
            0.2,
            0.8,
            "low",
            "Manage safety before anything happens",
            "daily walk-rounds, feedback on the spot, and removing what makes rules hard to follow",
            sized_by_evidence=True,
        ),
        Lever(
            "contagion",
            0.2,
            0.8,
            "low",
            "Make workers less ready to copy others",
            "induction and training that build a worker's own judgement of risk",
            _MATCHED,
            sized_by_evidence=True,
        ),
        # Its whole range does far less than a typical programme.
        Lever(
            "production_incr",
            0.08,
            0.32,
            "low",
            "Take the gain out of cutting corners",
            "quicker safe methods, equipment close at hand, and no bonus for speed alone",
            _MATCHED,
        ),
    ),
    options=(
        Option(
            "trade",
            tuple(each.code for each in _TRADES),
            "the NAICS code whose US rate centres the prior and is the benchmark",
        ),
        Option(
            "reading",
            tuple(READINGS),
            "the rules that best match the paper's Table 6, those in which workers adapt both "
            "ways, or its equations as printed (agents only)",
        ),
        Option(
            "likelihood",
            ("emulator", "mean_field"),
            "what gives a fit its settled rates; the mean field itself is far slower",
            of_fit=True,
        ),
    ),
    caveats=(
        "The paper's printed equations do not give its own tables. This model uses a reading that "
        "comes close to them, which may not be its authors' mechanism.",
        "Every accident in the model comes from a rule violation. Real ones have other causes "
        "too, so what the equations give for a lever may be overstated.",
    ),
    findings=deferred(__name__, "findings"),
    reproduce=deferred(__name__, "reproduce"),
    paper=deferred(__name__, "conclusions"),
    template=_template,
    injury_rate="accident_rate",
    trades=_TRADES,
    peers=deferred(__name__, "findings", "peers"),
)
