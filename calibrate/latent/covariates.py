"""Regression terms on a series' link scale: a covariate, a site's trade, and its own intercept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.distributions import Prior, stream
from calibrate._core.errors import InputError
from calibrate.latent.component import (
    BY_SITE,
    DEFAULT_SOURCE,
    LEARNED_SOURCE,
    ComponentKind,
    Regression,
    Scope,
)
from calibrate.model.definition import Parameter
from calibrate.model.learned import learned_priors
from calibrate.model.observation import Series
from calibrate.model.table import Table
from calibrate.study.inputs import input_over, site_means
from calibrate.study.study import Study
from calibrate.study.trades import trade_of_firm, trades_of

# In units of the link scale: the prior SD of the move that goes with one SD of a covariate.
COEFFICIENT_SD = 0.25
_MOST_PERSISTENCE = 0.95
# How many quantiles of a covariate's past innovations its future ones are drawn from.
_QUANTILES = 256


@dataclass(frozen=True, eq=False)
class Covariate(Regression):
    """A column of the data. Its coefficient is for a rise of one standard deviation.

    Where its future is unknown it is an AR(1) process about each site's mean, whose innovations
    are resampled from the past.
    """

    input: str
    # [site, period], standardised, and NaN where it is unknown. A new site is last.
    scores: Floats
    sd: float
    kind: ClassVar[ComponentKind] = "covariate"
    lasting = False

    @property
    def name(self) -> str:
        return f"{self.column}_with_{self.input}"

    @property
    def words(self) -> str:
        return f"the association with {self.input}"

    def parameters(self) -> list[Parameter]:
        return [
            Parameter(
                self.name,
                prior=Prior("Normal", {"mu": 0.0, "sigma": COEFFICIENT_SD * self.unit}),
                label=f"Association of {self.scope.label} with {self.input}",
                unit=f"link scale, for a rise of {self.sd:.3g}",
                source=DEFAULT_SOURCE,
                reason="Either direction; a doubling for one standard deviation is unlikely",
                role="observation",
            )
        ]

    def regressor(self, periods: int) -> Floats:
        """With the expected value wherever it is unknown."""
        departures = self._departures[:, :periods].copy()
        before = np.zeros(len(departures))
        for now in departures.T:
            before = now[:] = np.where(np.isnan(now), self._persistence * before, now)
        return np.asarray(departures + self._means)

    def innovations(self, periods: int) -> Mapping[str, int]:
        unknown = self._unknown(periods)
        return {self._ahead: len(unknown)} if len(unknown) else {}

    def design(self, periods: int) -> Mapping[str, Floats]:
        """In a forecast, each site's row goes on with its unknown periods and its quantiles."""
        if not len(unknown := self._unknown(periods)):
            return super().design(periods)
        ages = np.arange(periods) - unknown[:, None]
        parts = self.regressor(periods), np.isnan(self.scores[:, :periods]), self._quantiles
        return {BY_SITE: np.hstack(parts), "ahead": (ages >= 0) * self._persistence ** abs(ages)}

    def effect(self, values: Values, design: Values) -> Array:
        if "ahead" not in design:
            return super().effect(values, design)
        count, periods = design["ahead"].shape
        expected, is_unknown, quantiles = np.split(design[BY_SITE], [periods, 2 * periods], axis=1)
        chances = special.ndtr(values[self._ahead][:, 0, :count])
        drawn = quantiles[:, np.minimum(chances * _QUANTILES, _QUANTILES - 1).astype(int)]
        departures = drawn.swapaxes(0, 1) @ design["ahead"]
        return self.size(values)[..., None] * (expected + is_unknown * departures)

    def passing(self, values: Values, design: Values) -> Array:
        """What a site usually has of it is a part of that site's level."""
        effect = self.effect(values, design)
        return effect - effect[..., : self.scope.last + 1].mean(axis=-1, keepdims=True)

    def _unknown(self, periods: int) -> Array:
        """The periods of a forecast in which some site's value is unknown."""
        coming = self.scope.coming(min(periods, self.scores.shape[1]))
        return coming[np.isnan(self.scores[:, coming]).any(axis=0)]

    @property
    def _ahead(self) -> str:
        return f"{self.name}_ahead"

    @cached_property
    def _means(self) -> Floats:
        return site_means(self.scores[:, : self.scope.last + 1])

    @cached_property
    def _departures(self) -> Floats:
        return self.scores - self._means

    @cached_property
    def _persistence(self) -> float:
        past = np.nan_to_num(self._departures[:-1, : self.scope.last + 1])
        correlation = (past[:, 1:] * past[:, :-1]).sum() / ((past**2).sum() or 1.0)
        return float(np.clip(correlation, 0, _MOST_PERSISTENCE))

    @cached_property
    def _quantiles(self) -> Floats:
        """[site, quantile]. Each site has its own order, so one uniform moves the sites apart."""
        past = self._departures[:-1, : self.scope.last + 1]
        moves = past[:, 1:] - self._persistence * past[:, :-1]
        moves = moves[np.isfinite(moves)] if np.isfinite(moves).any() else np.zeros(1)
        quantiles = np.quantile(moves - moves.mean(), (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
        return stream(0, self.name).permuted(np.tile(quantiles, (len(self.scores), 1)), axis=1)


@dataclass(frozen=True, eq=False)
class TradeOffset(Regression):
    """Centres each site's prior on its own trade's rate, so that it is drawn toward its peers."""

    # [site]: the logarithm of its trade's rate over the study's. A new site is last.
    log_ratios: Floats
    words = "each site's trade"
    kind = "trade"
    lasting = True

    @property
    def name(self) -> str:
        return f"{self.column}_trade"

    def parameters(self) -> list[Parameter]:
        return [
            Parameter(
                self.name,
                default=float(trade_power(self.series, {})),
                label=f"How closely {self.scope.label} follow their trade's published rate",
                unit="power",
                source=LEARNED_SOURCE,
                reason="Firms differ by trade less than the published rates do",
                role="observation",
            )
        ]

    def regressor(self, periods: int) -> Floats:
        return np.tile(self.log_ratios[:, None], periods)


@dataclass(frozen=True, eq=False)
class Intercepts(Regression):
    """Each site's lasting gap between its record and the model's output.

    Without them, a model's parameters go to extremes to give each site its level.
    """

    words = "each site's own standard for what is recorded"
    kind = "intercept"
    lasting = True

    @property
    def name(self) -> str:
        return f"{self.column}_intercept"

    def parameters(self) -> list[Parameter]:
        return [
            Parameter(
                self.name,
                prior=Prior("Normal", {"mu": 0.0, "sigma": self.unit}),
                label=f"How far {self.scope.label} stand above the model",
                unit="link scale",
                source=DEFAULT_SOURCE,
                reason="Sites differ in what they record, for reasons outside the model",
                role="observation",
                site_spread=0.5 * self.unit,
            )
        ]

    def regressor(self, periods: int) -> Floats:
        return np.ones(periods)


def covariates_in(study: Study, table: Table, scope: Scope) -> list[Covariate]:
    """The study's inputs, but for those that the model's equations take."""
    seen, found = np.isfinite(table.columns[scope.series.column]), []
    for name in study.settings.inputs:
        if name in study.model.inputs:
            continue
        values = input_over(table, name, study.settings, len(scope.timeline.axis), seen)
        past = table.columns[name][seen]
        if not np.ptp(past):
            raise InputError(
                f'{table.source}: "{name}" never changes while {scope.label} is recorded, so no '
                "association can be found; remove it from inputs"
            )
        scores = (np.vstack([values, values.mean(axis=0)]) - past.mean()) / past.std()
        found.append(Covariate(scope, name, scores, float(past.std())))
    return found


def trade_power(series: Series, values: Values) -> Array:
    """The power of a trade's published rate in a site's: a fit's own, or else the learned one."""
    return values.get(f"{series.column}_trade", learned_priors()["trade"]["power"])


def trade_offsets(study: Study, scope: Scope) -> list[TradeOffset]:
    """One for the series of injuries, where any site has another trade than the study's."""
    firm = trade_of_firm(study)
    if firm is None or scope.series.output != study.model.injury_rate:
        return []
    log_ratios = np.log([each.rate / firm.rate for each in trades_of(study)])
    with_new_site = np.append(log_ratios, log_ratios.mean())
    return [TradeOffset(scope, with_new_site)] if log_ratios.any() else []
