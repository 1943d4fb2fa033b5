"""What a reader of a `climate` report must know."""

from calibrate._core.words import listed, number_word
from calibrate.model import Finding, FittedModel
from calibrate.model.copies import copies
from calibrate.model.definition import LEARNED

from .published import ITEMS

_SHOWN = {"cost": "Cost", "spf3": "Accidents", "spf4": "Near misses", "spe14": "Breakdown"}
_NO_CHANGE = 1e-9


def findings(fit: FittedModel) -> list[Finding]:
    """The report's notes on the effects' directions, the indices' origin and copied series."""
    return [_directions(fit), _origin_of_indices(fit), *_copies(fit)]


def _directions(fit: FittedModel) -> Finding:
    means = fit.window_means(list(_SHOWN), 1024)
    percent_changes = 100 * (means.iloc[1:] / means.iloc[0] - 1)
    raising = int((percent_changes["spf4"] > _NO_CHANGE).sum())
    how_many = f", for {number_word(raising)} of the interventions" if raising else ""
    conflict = (
        f"The model's equations make near misses rise with better safety inputs{how_many}. That "
        "is a flaw of the equations, and never a reason to do less for safety."
    )
    against_the_paper = (
        "Section 4.3 of the paper says that better inputs lower accidents. Its equations give the "
        "opposite, and its section 5 agrees with them. The table shows each intervention's effect "
        "on the model's indices, on average over the forecast window."
    )
    table = (
        percent_changes.map(lambda each: f"{each:+.3f}%" if abs(each) > _NO_CHANGE else "none")
        .rename(index={each.name: each.label for each in fit.model.levers}, columns=_SHOWN)
        .reset_index(names="Intervention")
    )
    paragraphs = [conflict, against_the_paper]
    return Finding("Which way each lever pushes", paragraphs, table, headline=conflict)


def _origin_of_indices(fit: FittedModel) -> Finding:
    levers = fit.parameters[fit.parameters["parameter"].isin(list(ITEMS))]
    names = levers.loc[levers["verdict"] == LEARNED, "parameter"]
    learned = [f'"{fit.model.parameter(name).label}"' for name in names]
    headline = "The levers' indices come from the model's equations, not from this project's data."
    if learned:
        detail = f"The series say where {listed(learned)} stand now, but not what moving them does."
    else:
        detail = "The series taught next to nothing about any of the eight levers."
    if surveyed := int((levers["share_survey"] > 0).sum()):
        detail += f" The survey says where {number_word(surveyed)} of them stand, and no more."
    paragraphs = [
        f"{headline} {detail} No series shows the stock of cost.",
        "By default each intervention is applied from month 0, since a later one has almost no "
        "effect in these equations. So it shows what would have been, not what can still be "
        "changed.",
    ]
    return Finding("Where the indices come from", paragraphs, headline=headline)


def _copies(fit: FittedModel) -> list[Finding]:
    repeated = copies(fit.table)
    if not repeated:
        return []
    count = (
        f"{number_word(len(repeated)).capitalize()} of the {number_word(len(fit.table.columns))} "
        "series"
    )
    pairs = listed([f"{copy} repeats {original}" for copy, original in repeated.items()])
    headline = (
        f"{count} {'are copies' if len(repeated) > 1 else 'is a copy'}: {pairs}, as it is or as a "
        f"function of it. Only {listed(list(fit.scope.observed))} went into the fit."
    )
    reason = "Fitting a copy would count the same evidence again, and make the bands too narrow."
    return [Finding("Series that are copies", [headline, reason], headline=headline)]
