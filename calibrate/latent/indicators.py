"""Leading indicators as they were known at the time, and the terms of those that predict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats, padded_to
from calibrate.data.vocabulary import is_amount
from calibrate.latent.component import PREDICTS, Component, Indicator, Scope
from calibrate.latent.covariates import Covariate
from calibrate.model.names import compact
from calibrate.model.table import YEARS, Axis
from calibrate.study.study import Study

# In standard deviations. One odd month must not decide a verdict, or a forecast.
_FARTHEST = 3.0


@dataclass(frozen=True, eq=False)
class Lead(Covariate):
    """An indicator that predicts the series, `lag` periods before it."""

    # Its place among the study's indicators, from 1.
    number: int
    lag: int
    kind = "indicator"

    @property
    def name(self) -> str:
        return f"{self.column}_indicator_{self.number}"

    @property
    def method(self) -> str:
        return f"a regression on {self.input} within each site, at a lag of {self.lag}"


@dataclass(frozen=True, eq=False)
class History:
    """A study's columns as a series' forecast could have used them, in each period."""

    study: Study
    scope: Scope
    # The series' components, of which the dated changes matter here.
    components: Sequence[Component]

    def per(self, name: str) -> str:
        """The column that an amount is divided by. Empty for a share or a score."""
        table, columns = self.study.table, self.study.model.layout.columns
        assert table is not None
        if not table.has(name) or not is_amount(name, table.columns[name]):
            return ""
        own = [each.per or "" for each in columns if compact(each.name) == compact(name)]
        return next(filter(table.has, [*own, self.scope.series.exposure or "", "hours"]), "")

    def scores(self, name: str) -> Floats:
        """[site, period]: how far a column stood from its site's mean so far, in SDs so far.

        No later value bears on a score. The mean starts afresh at a dated change, so that what a
        programme does to an indicator is credited to the programme.
        """
        table, periods = self.study.table, self.scope.last + 1
        assert table is not None
        values = table.columns.get(name, np.full((self.scope.sites, periods), np.nan))[:, :periods]
        work = table.columns[per][:, :periods] if (per := self.per(name)) else np.ones(values.shape)
        seen = np.isfinite(values) & (work > 0)
        values, work = np.where(seen, values, 0.0), np.where(seen, work, 0.0)
        weight = work / np.maximum(self._so_far(work), 1e-300)
        usual = weight * self._so_far(values)
        # Half a case more keeps a small count in few hours from standing far out.
        departures = (values - usual) / (usual + 0.5 if per else 1.0)
        departures[np.isclose(values, usual, rtol=1e-9, atol=0)] = 0.0
        squares, freedom = (each.sum(axis=0).cumsum() for each in (departures**2, seen - weight))
        sds = np.sqrt(np.where(squares > 0, squares, 1.0) / np.maximum(freedom, 0.5))
        return np.where(seen, np.clip(departures / sds, -_FARTHEST, _FARTHEST), np.nan)

    def lagged(self, scores: Floats, lag: int) -> Floats:
        """[site, period of the timeline]. Periods shorter than a month are pooled into one."""
        axis = self.scope.timeline.axis
        window = periods_a_lag(axis)
        pooled = pd.DataFrame(scores.T).rolling(window, min_periods=1).mean() * np.sqrt(window)
        whole = padded_to(pooled.to_numpy().T, (len(scores), len(axis)), np.nan)
        return np.asarray(pd.DataFrame(whole.T).shift(lag)).T

    def leads(self, tested: Sequence[Indicator]) -> list[Lead]:
        """The terms of the indicators that predict. Nothing is known of a new site's."""
        found = []
        for number, each in enumerate(tested, 1):
            if each.verdict == PREDICTS:
                known = self.lagged(self.scores(each.indicator), each.lag)
                scores = np.vstack([known, np.full(known.shape[1], np.nan)])
                found.append(Lead(self.scope, each.indicator, scores, 1.0, number, each.lag))
        return found

    def _so_far(self, cells: Floats) -> Floats:
        """Each site's running total, since its last dated change."""
        positions = self.scope.timeline.positions[: cells.shape[1]]
        spells = np.zeros(cells.shape, int)
        for change in (each for each in self.components if each.kind == "change"):
            for site, row in enumerate(spells):
                row += positions >= min(change.steps(site), default=np.inf)
        own = [spells == spell for spell in np.unique(spells)]
        return np.asarray(np.sum([each * (each * cells).cumsum(axis=1) for each in own], axis=0))


def periods_a_lag(axis: Axis) -> int:
    """The periods in a month, or one that is longer."""
    return max(1, round(YEARS["month"] / YEARS[str(axis.period)]))
