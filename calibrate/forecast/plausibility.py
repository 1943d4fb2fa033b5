"""Caveats on effects on injuries that are larger than any controlled study has found."""

import pandas as pd

from calibrate._core.notices import Notice
from calibrate.forecast import notice
from calibrate.inference.problem import Problem
from calibrate.interventions.catalogue import largest_measured_cut


def beyond_measured(problem: Problem, label: str, percent: float) -> list[Notice]:
    """A caveat, or none, for a change in the objective that does not come from the catalogue."""
    most = 100 * largest_measured_cut()
    if problem.goal.output.name != problem.model.injury_rate or not -percent > most:
        return []
    return [notice("beyond_measured", label=label, cut=-percent, most=most)]


def beyond_evidence(problem: Problem, ranking: pd.DataFrame) -> list[Notice]:
    """The caveats for a ranking, by each intervention's largest effect at any site."""
    own = ranking[ranking["basis"] != "evidence"]
    largest = own.groupby("label", sort=False)["effect_percent"].min()
    return [
        text for label, each in largest.items() for text in beyond_measured(problem, label, each)
    ]
