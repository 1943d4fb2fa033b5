"""How a site's harm, days lost and cost of cases divide among the hazards.

Harm weighs deaths and days-away cases by a published scheme. Both come at national rates for the
hours worked, since deaths have not followed the recordable rate. Each array is [hazard, site], with
a new site last where there are many.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.interventions.catalogue import death_weight, figures, hazards
from calibrate.interventions.causes import PRIOR_CASES, CasesByHazard
from calibrate.model.table import Table

# A log of mostly minor cases says little of what kills. So for harm the national shares count as
# this many cases, and the result moves them only this part of the way. Both are assumptions.
_HARM_PRIOR_CASES, _OWN_PART = 100.0, 1 / 3


@dataclass(frozen=True, eq=False)
class Burden:
    """The weights of the hazards at one firm's sites."""

    table: Table
    # The column that counts the cases.
    cases: str | None
    causes: CasesByHazard
    # The NAICS code of each site, and then of a new one. Empty for a model with no trades.
    trades: Sequence[str]

    @cached_property
    def harm(self) -> tuple[Floats, Floats]:
        """The shares of a site's harm that are deaths, and that are injuries. They sum to 1."""
        known, national = figures("harm"), _by_hazard("national_share")
        mix = national + _OWN_PART * (self._mix(_HARM_PRIOR_CASES) - national)
        shares = _by_hazard("deaths") / _by_hazard("deaths").sum()
        deaths = np.tile(known["rates"]["deaths"] * shares, mix.shape[1])
        for at_site, trade in zip(deaths.T, self.trades, strict=False):
            for name, rate in known["trades"].get(trade, {}).items():
                at_site[list(hazards()).index(name)] = rate
        # Each hazard keeps its deaths per case, and the trade keeps its death rate.
        own = mix * deaths / national
        fatal = death_weight() * deaths.sum(axis=0) * own / own.sum(axis=0)
        injuries = known["rates"]["days_away_cases"] * mix
        total = (fatal + injuries).sum(axis=0)
        return fatal / total, injuries / total

    @cached_property
    def per_case(self) -> dict[str, tuple[Floats, Floats]]:
        """For "days" and "cost": a site's mean case against the firm's, and then each hazard's
        case against its site's."""
        claims, (lost, counts) = figures("harm")["claims"], self._days_away()
        amounts = {
            "days": lost * _by_hazard("days"),
            "cost": lost * claims["lost_time"] * _by_hazard("cost")
            + (1 - lost) * claims["medical_only"],
        }
        found = {}
        for name, each in amounts.items():
            mean = (each * self._mix(PRIOR_CASES)).sum(axis=0)
            firm = np.average(mean, weights=counts if counts.any() else None)
            found[name] = mean / firm, each / mean
        return found

    def _mix(self, prior_cases: float) -> Floats:
        """The posterior mean shares of cases."""
        shapes = np.array([self.causes.share(name, prior_cases) for name in hazards()])
        sites = len(self.table.sites) + self.table.pooled
        return np.broadcast_to(shapes[:, 0] / shapes.sum(axis=1), (len(shapes), sites))

    def _days_away(self) -> tuple[Floats, Floats]:
        """[site]: the share of cases with days away, drawn toward the firm's, and all cases."""
        blank = np.full((len(self.table.sites), len(self.table.axis)), np.nan)
        cases = self.table.columns.get(self.cases or "", blank)
        away = self.table.breakdown.get("days_away_cases", blank)
        seen = np.isfinite(cases + away)
        own, known, counts = (
            np.pad(np.nansum(each, axis=1), (0, int(self.table.pooled)))
            for each in (np.minimum(away, cases) * seen, cases * seen, cases)
        )
        shapes = class_share(self.table, self.cases, "days_away_cases", own.sum(), known.sum())
        firm = shapes[0] / sum(shapes)
        return (PRIOR_CASES * firm + own) / (PRIOR_CASES + known), counts


def class_share(
    table: Table, column: str | None, name: str, own: float, cases: float
) -> tuple[float, float]:
    """The Beta posterior of a class's share of the column's cases, of which `own` were in it.

    The prior has the national share of recordables, and is flat for any other kind of case.
    """
    national = figures("severity")["shares"]["of_recordables"]
    is_known = name in national and column not in table.definitions
    weight, centre = (PRIOR_CASES, national[name]) if is_known else (2.0, 0.5)
    return weight * centre + own, weight * (1 - centre) + max(cases - own, 0.0)


def _by_hazard(figure: str) -> Floats:
    return np.array([[getattr(each, figure)] for each in hazards().values()], float)
