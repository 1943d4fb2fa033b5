"""The verdict on each intervention at one site, and their order with its ties."""

from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Z95
from calibrate.decisions.findings import BASELINE, HARMS, HELPS, NEGLIGIBLE, UNCERTAIN
from calibrate.decisions.outcomes import Outcomes

# A share of the objective.
NEGLIGIBLE_EFFECT = 0.01
# Two interventions tie unless one beats the other on this share of the draws.
_CLEARLY_BETTER = 0.8


class _Tier(IntEnum):
    """Groups in their order. No tie spans two of them."""

    FREE = auto()
    HELPFUL = auto()
    UNPRICED = auto()
    NEGLIGIBLE = auto()
    NO_GAIN = auto()
    HARMFUL = auto()


@dataclass(frozen=True, eq=False)
class SiteGains:
    """What each option gains at one site, draw by draw. Option 0 is to do nothing."""

    # [option, draw]: the fall in the loss, in cases where the objective counts any.
    gain: Floats
    # The size of the objective with no intervention, in the same units.
    size: float
    costs: Floats
    # [1 + resample, option], or None where the order does not use the indices.
    totals: Floats | None

    @classmethod
    def of(cls, found: Outcomes, site: int, costs: Floats, totals: Floats | None) -> "SiteGains":
        value = found.objective[..., site]
        if found.cases is not None and found.cases[0, :, site].any():
            value = found.cases[..., site]
        if totals is not None:
            totals = np.column_stack([np.zeros(len(totals)), np.nan_to_num(totals)])
        gain = found.sign * (value[0] - value)
        # Round-off is no effect.
        gain = np.where(np.abs(gain) > 1e-12 * np.abs(value[0]), gain, 0.0)
        return cls(gain, float(np.abs(value[0]).mean()), costs, totals)

    def chance_improves(self, option: int) -> float:
        return float((self.gain[option] > 0).mean())

    def percent(self, option: int) -> float:
        """The mean gain, as a percentage of the objective."""
        return 100 * float(self.gain[option].mean()) / (self.size or np.nan)

    def verdict(self, option: int) -> str:
        gain = self.gain[option]
        if option == 0:
            return BASELINE
        if abs(gain.mean()) <= NEGLIGIBLE_EFFECT * self.size:
            return NEGLIGIBLE
        if gain.mean() <= 0 or (gain < 0).mean() > (gain > 0).mean():
            return HARMS
        return HELPS if (gain < 0).mean() <= 0.05 else UNCERTAIN

    def scores(self, by: str) -> Floats:
        """[option, draw], higher being better."""
        if by != "value":
            return self.gain
        # What is free ranks by its effect, ahead of all that costs; what has no cost gets no value.
        costs = np.where(self.costs > 0, self.costs, 1e-9 * max(np.nanmax(self.costs), 1.0))
        return np.asarray(self.gain / np.where(np.isnan(self.costs), np.inf, costs)[:, None])

    def ranks(self, by: str) -> dict[int, int]:
        """Each option's rank, best first."""
        scores = self.scores(by)
        measure = scores.mean(axis=1) if self.totals is None else self.totals[0]
        # Doing nothing has no index.
        options = range(1 if by == "index" else 0, len(scores))
        tiers = {option: self._tier(option, by) for option in options}

        def merit(option: int) -> tuple[int, float, float]:
            # Among those that do not help, the least harm comes first.
            helping = tiers[option] < _Tier.NO_GAIN
            return (
                tiers[option],
                -(measure if helping else self.gain.mean(axis=1))[option],
                -self.gain[option].mean(),
            )

        ranks: dict[int, int] = {}
        leader = None
        for place, option in enumerate(sorted(options, key=merit), 1):
            if (
                leader is None
                or tiers[leader] != tiers[option]
                or self._apart(scores, leader, option)
            ):
                leader = option
            ranks[option] = ranks.get(leader, place)
        return ranks

    def _tier(self, option: int, by: str) -> _Tier:
        verdict, cost = self.verdict(option), self.costs[option]
        if verdict == HARMS:
            return _Tier.HARMFUL
        if self.gain[option].mean() <= 0:
            return _Tier.NO_GAIN
        if verdict == NEGLIGIBLE:
            return _Tier.NEGLIGIBLE
        if by != "value" or cost > 0:
            return _Tier.HELPFUL
        return _Tier.FREE if cost == 0 else _Tier.UNPRICED

    def _apart(self, scores: Floats, first: int, second: int) -> bool:
        if not (scores[first].any() or scores[second].any()):
            scores = self.gain
        gap = scores[first] - scores[second]
        gap = np.where(np.abs(gap) > 1e-9 * np.abs(scores[first]), gap, 0.0)
        if (gap > 0).mean() + (gap == 0).mean() / 2 < _CLEARLY_BETTER:
            return False
        if self.totals is None:
            return True
        difference = self.totals[:, first] - self.totals[:, second]
        return bool(abs(difference[0]) > Z95 * np.std(difference[1:], ddof=1))
