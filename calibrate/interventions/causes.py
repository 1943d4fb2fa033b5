"""Each hazard's share of a site's cases: from the causes in its log, or else the national one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.notices import Notice
from calibrate.data.hazards import ANY_FALL, HAZARDS, HEIGHT, LEVEL, UNCLEAR
from calibrate.interventions import notice
from calibrate.interventions.catalogue import hazards
from calibrate.model.table import Table

# The national share counts as this many cases. It is an assumption about how far sites differ.
PRIOR_CASES = 10.0


@dataclass(frozen=True, eq=False)
class CasesByHazard:
    """The cases whose cause is known: each hazard's, and all of them, as [site]."""

    cases: Mapping[str, Floats] = field(default_factory=dict)
    known: Floats = field(default_factory=lambda: np.zeros(1))
    notices: tuple[Notice, ...] = ()

    def share(self, hazard: str, prior_cases: float = PRIOR_CASES) -> tuple[Floats, Floats]:
        """The Beta posterior's two shapes, [site], with a new site last where there are many.

        Each site's prior is centred on what the national share and the other sites say.
        """
        own, known = self.cases.get(hazard, np.zeros(1)), self.known
        if len(known) > 1:
            own, known = np.append(own, 0.0), np.append(known, 0.0)
        # Sites differ, so however many cases one has, it tells another little more than the prior.
        weights = prior_cases / (prior_cases + known)
        others, all_others = (weights @ each - weights * each for each in (own, known))
        centre = (prior_cases * hazards()[hazard].national_share + others) / (
            prior_cases + all_others
        )
        return prior_cases * centre + own, prior_cases * (1 - centre) + known - own


def cases_by_hazard(table: Table) -> CasesByHazard:
    """The log's counts, with falls of no stated kind split as falls are nationally."""
    if not table.hazards:
        return CasesByHazard()

    def count(kind: str) -> Floats:
        return np.array([table.hazards.get(site, {}).get(kind, 0) for site in table.sites], float)

    falls = {name: hazards()[name].national_share for name in (HEIGHT, LEVEL)}
    cases = {
        name: count(name) + count(ANY_FALL) * falls.get(name, 0.0) / sum(falls.values())
        for name in HAZARDS
    }
    read = np.sum(list(cases.values()), axis=0)
    # Where most texts name no mechanism, those that do are no fair sample of the cases.
    if count(UNCLEAR).sum() > read.sum():
        return CasesByHazard(notices=(notice("national_shares", table.source),))
    return CasesByHazard(cases, read)
