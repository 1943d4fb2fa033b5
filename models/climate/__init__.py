"""Safety performance on Tanzanian building projects: a system-dynamics model."""

from importlib.resources import files

from calibrate.model import Lever, Model, Option, Output, Wording, read_parameters

from .. import deferred
from .columns import LAYOUT
from .published import questionnaire, template

notice = Wording(__name__)

_LEVERS = {
    "MRF": ("Prompt corrective action", "Close each safety finding within a set time"),
    "WRF": ("Worker involvement", "Blame-free reporting; workers join meetings and inspections"),
    "SRF": ("A safer site", "Housekeeping, walkways and edge protection"),
    "ERF": (
        "Compliance and outside inspection",
        "Audit against the regulations; invite the inspectorate",
    ),
    "SMP1": ("Risk planning", "A risk assessment and a plan for each work package"),
    "SMP2": ("Regular inspections", "Scheduled site inspections, with workers' concerns recorded"),
    "SMP3": ("Safety audits", "Audit the safety processes, and ask workers about them"),
    "SMP4": ("Acting on reviews", "Change processes after a review, and tell the workers"),
}


MODEL = Model(
    name="climate",
    title="Safety performance on Tanzanian building projects (system dynamics)",
    citation="Safety 10(3):57, 2024, doi:10.3390/safety10030057",
    parameters=read_parameters(files("calibrate.priors") / "climate.toml"),
    levers=tuple(Lever(name, 1.0, 5.0, "high", *words) for name, words in _LEVERS.items()),
    options=(
        Option(
            "reading",
            ("tables", "printed"),
            "The equations that reproduce the paper's tables, or its Table 8 taken literally",
            settings={
                "tables": {"overtime_weight": 0.0, "printed_accidents": 0.0},
                "printed": {"overtime_weight": 1.0, "printed_accidents": 1.0},
            },
            rival=True,
        ),
    ),
    outputs=(
        Output("leading", "safety leading factors", "index", "last", minor=True),
        Output("management", "safety management process", "index", "last", minor=True),
        Output("extent", "extent of incidents", "index", "last", minor=True),
        Output("frequency", "frequency of incidents", "index", "last", minor=True),
        Output("cost", "cost of incidents", "index", "last"),
        Output("spf3", "frequency of accidents", "index", minor=True),
        Output("spf4", "frequency of near misses", "index"),
        Output("spe14", "extent of equipment breakdown", "index"),
        Output("spc10", "cost of production time lost", "index", minor=True),
        Output("spc9", "cost of overtime", "index", minor=True),
    ),
    objective="cost",
    times=tuple(map(float, range(19))),
    time_unit="month",
    layout=LAYOUT,
    equations=deferred(__name__, "equations"),
    observe=deferred(__name__, "observe"),
    interventions_start="time_zero",
    survey=questionnaire(),
    # Better safety inputs raise near misses.
    has_wrong_signs=True,
    caveats=(
        "The paper prints no starting values and only 4 of its 18 graphical functions. These "
        "equations were recovered from its tables, and they do not reproduce its spe14.",
        "The model's outputs are indices with no unit. Each series is tied to its index by a "
        "fitted offset and scale, and cost is not money.",
    ),
    findings=deferred(__name__, "findings"),
    reproduce=deferred(__name__, "reproduce"),
    paper=deferred(__name__, "conclusions"),
    template=template,
)
