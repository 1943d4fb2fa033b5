"""What a reader of a `climate` report must know."""

import pandas as pd

from calibrate.model import LEARNED, Finding, FittedModel, listed, number_word
from calibrate.model.copies import copies

from .published import ITEMS

_SHOWN = {"cost": "Cost", "spf3": "Accidents", "spf4": "Near misses", "spe14": "Breakdown"}
_NO_CHANGE = 1e-9


def findings(fit: FittedModel) -> list[Finding]:
    """The report's notes on the effects' directions, the ranking's origin and copied series."""
    return [*_directions(fit), _origin_of_ranking(fit), *_copies(fit)]


def percent_changes(fit: FittedModel) -> pd.DataFrame:
    """Each intervention's mean effect on each output over the forecast window."""
    means = fit.window_means(list(_SHOWN), 1024)
    return 100 * (means.iloc[1:] / means.iloc[0] - 1)


def _directions(fit: FittedModel) -> list[Finding]:
    changes = percent_changes(fit).rename({each.name: each.label for each in fit.model.levers})
    raising = list(changes.index[changes["spf4"] > _NO_CHANGE])
    table = changes.map(lambda each: f"{each:+.3f}%" if abs(each) > _NO_CHANGE else "none")
    conflict = (
        "The model's equations make near misses rise with better safety inputs"
        + (f", for {number_word(len(raising))} of the interventions." if raising else ".")
        + " That is a flaw of the equations, and never a reason to do less for safety."
    )
    return [
        Finding(
            "Which way each lever pushes",
            [
                conflict,
                "Section 4.3 of the paper says that better inputs lower accidents. Its equations "
                "give the opposite, and its section 5 agrees with them. The table shows each "
                "intervention's effect on the model's indices, on average over the forecast "
                "window.",
            ],
            table.rename(columns=_SHOWN).rename_axis("Intervention").reset_index(),
            headline=conflict,
        )
    ]


def _origin_of_ranking(fit: FittedModel) -> Finding:
    levers = fit.parameters[fit.parameters["parameter"].isin(list(ITEMS))]
    names = levers.loc[levers["verdict"] == LEARNED, "parameter"]
    learned = [f'"{fit.model.parameter(name).label}"' for name in names]
    headline = "The ranking comes from the model's equations, not from this project's data."
    if learned:
        detail = f"The data say where {listed(learned)} stand now, but not what moving them does."
    else:
        detail = "The data taught next to nothing about any of the eight levers."
    paragraphs = [
        f"{headline} {detail} No series shows the stock of cost.",
        "By default each intervention is applied from month 0, since a later one has almost no "
        "effect in these equations. So it shows what would have been, not what can still be "
        "changed.",
    ]
    return Finding("Where the ranking comes from", paragraphs, headline=headline)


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
