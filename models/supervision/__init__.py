"""The evolutionary game between a regulator and two contractors, of Gong et al. (2021)."""

from importlib.resources import files

from calibrate.model import Lever, Model, Option, Output, Wording, read_parameters

from .. import dataset_file, deferred
from .columns import LAYOUT

notice = Wording(__name__)

_TOP_FINES = "fining at the top of the legal range"
_GAP = "Fines grow with the saving, so a larger one can lower noncompliance."


def _template() -> str:
    return dataset_file("inspections", "inspections.csv").read_text(encoding="utf-8")


MODEL = Model(
    name="supervision",
    title="A regulator and two contractors",
    citation="Gong, Gao, Li and Chen (2021), doi:10.3390/ijerph18073594",
    parameters=read_parameters(files("calibrate.priors") / "supervision.toml"),
    outputs=(
        Output("supervision", "Chance of supervision", "probability"),
        Output("compliance_1", "Contractor 1's compliance", "probability"),
        Output("compliance_2", "Contractor 2's compliance", "probability"),
        Output(
            "noncompliance",
            "Noncompliance",
            "probability",
            linear_in=(("compliance_1", -0.5), ("compliance_2", -0.5)),
        ),
        Output("payoff_government", "The regulator's expected payoff", "money", minor=True),
        Output("payoff_1", "Contractor 1's expected payoff", "money", minor=True),
        Output("payoff_2", "Contractor 2's expected payoff", "money", minor=True),
    ),
    objective="noncompliance",
    times=tuple(quarter / 4 for quarter in range(201)),
    time_unit="year",
    row_at=0.5,
    layout=LAYOUT,
    equations=deferred(__name__, "equations"),
    observe=deferred(__name__, "observe"),
    levers=(
        Lever("k_1", 1.2, 1.5, "high", "Higher fines for contractor 1", _TOP_FINES),
        Lever("k_2", 1.2, 1.5, "high", "Higher fines for contractor 2", _TOP_FINES),
        Lever(
            "supervision_cost",
            0.5,
            2.0,
            "low",
            label="Cheaper supervision",
            examples="shared records of safety spending, remote checks, joint visits",
        ),
        Lever("gap_1", 1.25, 5.0, None, "What contractor 1 saves by not complying", caveat=_GAP),
        Lever("gap_2", 0.5, 2.0, None, "What contractor 2 saves by not complying", caveat=_GAP),
    ),
    options=(
        Option(
            "penalty",
            ("dynamic", "static", "optimized"),
            "How fines are set: static is a multiple of the saving; dynamic grows with the "
            "contractor's record; optimized also grows as supervision gets rarer",
            settings={
                "dynamic": {"penalty_for_record": 1.0, "penalty_for_detection": 0.0},
                "static": {"penalty_for_record": 0.0, "penalty_for_detection": 0.0},
                "optimized": {"penalty_for_record": 1.0, "penalty_for_detection": 1.0},
            },
            intervention=True,
            rival=True,
        ),
        Option(
            "integrator",
            ("accurate", "euler"),
            "Runge-Kutta with a checked step, or the paper's Euler at 1/128 of a year",
        ),
    ),
    caveats=(
        "The model takes the counts to be a regulator's routine inspections. A firm's own "
        "inspections, and those that follow accidents or complaints, do not measure compliance.",
        "The paper is theoretical: its game was not tested against inspection records.",
        "The optimized penalty wins by construction. It adds the saving divided by the chance of "
        "supervision to each fine, so not complying never pays, and fines grow without limit as "
        "inspections get rarer. Both it and the dynamic penalty exceed the legal range of k.",
    ),
    findings=deferred(__name__, "findings"),
    reproduce=deferred(__name__, "reproduce"),
    paper=deferred(__name__, "conclusions"),
    template=_template,
)
