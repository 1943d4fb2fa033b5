"""Dates level shifts and outliers by forward selection, as in intervention analysis.

Each round scores every date, and refits the likeliest of each kind. The better is kept if its
posterior odds against no such event are above 1 (compare Chen and Liu 1993, doi:10.2307/2290724).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from calibrate._core.arrays import Floats
from calibrate.latent.laplace import MixedModel, Mode

# An event inflates the noise that it is scored against, so lesser odds still earn a refit.
_LEAST_LOG_ODDS_TRIED = -4.0


@dataclass(frozen=True, eq=False)
class Candidates:
    """One kind of event at each of a record's values."""

    lasting: bool
    chances: Floats
    sds: Floats
    # How many values to either side are the same event, with its date in doubt.
    reach: int = 0

    def row(self, at: int) -> Floats:
        places = np.arange(len(self.sds))
        return np.asarray(self.sds[at] * (places >= at if self.lasting else places == at))

    def log_odds(self, model: MixedModel, mode: Mode) -> Floats:
        """By one Newton step from the fit without the event, which is exact for normal values."""

        def summed(terms: Floats) -> Floats:
            return np.cumsum(terms[..., ::-1], axis=-1)[..., ::-1] if self.lasting else terms

        overlap = summed(model.basis * mode.weights)
        left = summed(mode.weights) - np.sum(overlap * (mode.covariance @ overlap), axis=0)
        precision = 1 + self.sds**2 * np.maximum(left, 0)
        gain = (self.sds * summed(mode.gradient)) ** 2 / precision - np.log(precision)
        return np.asarray(gain / 2 + special.logit(self.chances))


def search(
    model: MixedModel, kinds: Sequence[Candidates], most: int
) -> tuple[list[tuple[int, int]], MixedModel, Mode]:
    """The kind and the place of each event found, and the model with them in it, fitted."""
    found: list[tuple[int, int]] = []
    mode = model.fit()
    while len(found) < most:
        trials = []
        for number, kind in enumerate(kinds):
            odds = kind.log_odds(model, mode)
            odds[[at for each, at in found if each == number]] = -np.inf
            at = int(odds.argmax())
            near = special.logsumexp(odds[max(0, at - kind.reach) : at + kind.reach + 1])
            if near > _LEAST_LOG_ODDS_TRIED:
                wider = model.with_row(kind.row(at))
                fitted = wider.fit(mode.scores)
                prior = special.logit(kind.chances[at]) + near - odds[at]
                trials.append((fitted.evidence - mode.evidence + prior, number, at, wider, fitted))
        if not trials or (best := max(trials, key=lambda trial: trial[0]))[0] <= 0:
            break
        _, number, at, model, mode = best
        found.append((number, at))
    return found, model, mode
