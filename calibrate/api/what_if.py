"""A finished fit under other hours, another target or budget, and with programmes switched on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import combinations

import pandas as pd

from calibrate._core.errors import InputError, unknown
from calibrate.api.drafts import hours_by_site, is_dated, require_sensible_target
from calibrate.decisions.findings import Budget, Ranking
from calibrate.decisions.ranking import rank_additions
from calibrate.decisions.spending import best_sets
from calibrate.forecast.findings import Summary
from calibrate.forecast.fit import Fit
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.scenario import Scenario, predict
from calibrate.forecast.totals import totals
from calibrate.inference.problem import Problem
from calibrate.interventions.actions import Action
from calibrate.monitoring.scope import year_ahead
from calibrate.study.study import with_window

_PLANS_KEPT = 3
# With many sites, the bands of the year ahead use fewer draws. Totals and rankings use them all.
_CHART_CELLS, _LEAST_CHART_DRAWS = 200_000, 1000


def planned_hours(problem: Problem, total: float) -> float | dict[str, float]:
    """`hours` of `[forecast]` for a total. Each open site keeps its share of those to come."""
    hours = hours_by_site(problem)
    if not hours:
        raise InputError("these data have no hours, so none can be planned")
    worked, to_come = sum(h.worked for h in hours.values()), sum(h.to_come for h in hours.values())
    if total <= worked:
        raise InputError(f"{worked:,.0f} hours have been worked already; plan more than that")
    if not problem.table.pooled:
        return total
    scale = (total - worked) / to_come
    return {site: h.worked + scale * h.to_come for site, h in hours.items() if h.to_come > 0}


class _Sketch(Forecast):
    """A forecast on no more draws than a chart needs."""

    @cached_property
    def joint(self) -> JointDraws:
        if self.as_fitted:
            return self.as_fitted.joint
        cells = len(self.problem.table.sites) * len(self.problem.timeline.axis)
        return self.thinned(min(self._usual_count, max(_LEAST_CHART_DRAWS, _CHART_CELLS // cells)))


@dataclass(frozen=True, eq=False)
class WhatIf:
    """The same posterior under a plan. Each result is worked out when it is first asked for."""

    fit: Fit
    # Over the study's window, for the totals.
    forecast: Forecast
    # Over the window in which programmes are compared, for the ranking and for the chart.
    ahead: Forecast
    charted: Forecast

    @classmethod
    def of(cls, fit: Fit, forecast: Forecast | None = None) -> WhatIf:
        """As the study plans it."""
        forecast = forecast or fit.forecast
        if not is_dated(fit.study):
            return cls(fit, forecast, forecast, forecast)
        ahead = predict(fit, Scenario(year_ahead(forecast.problem)))
        if ahead.problem.timeline.window == forecast.problem.timeline.window:
            return cls(fit, forecast, ahead, forecast)
        return cls(fit, forecast, ahead, _Sketch(fit.posterior, fit.baselines, ahead.problem))

    def under(self, hours: float | None, applied: Sequence[str] = ()) -> WhatIf:
        """`hours` are for the whole window and all sites; None keeps the study's."""
        known = {each.name: each for each in self.fit.problem.actions}
        if strange := [name for name in applied if name not in known]:
            raise unknown("intervention", strange[0], known)
        names = tuple(name for name in known if name in applied)
        for first, second in combinations([known[name] for name in names], 2):
            if _clash(first, second):
                raise InputError(
                    f'"{first.label}" and "{second.label}" cannot both hold; switch one of them off'
                )
        return self if hours is None and not names else self._recent(hours, names)

    @cached_property
    def _recent(self) -> Callable[[float | None, tuple[str, ...]], WhatIf]:
        return lru_cache(_PLANS_KEPT)(self._made)

    def _made(self, hours: float | None, names: tuple[str, ...]) -> WhatIf:
        if hours is not None and not names:
            planned = {"hours": planned_hours(self.fit.problem, hours)}
            window = self.fit.study.settings.forecast.model_copy(update=planned)
            return WhatIf.of(self.fit, predict(self.fit, Scenario(window)))
        base, actions = self.under(hours), [a for a in self.fit.problem.actions if a.name in names]
        forecast = base.forecast.under(actions)
        charted = forecast if base.charted is base.forecast else base.charted.under(actions)
        return WhatIf(self.fit, forecast, base.ahead.under(actions), charted)

    def problem(self, target: float | None) -> Problem:
        """That of the window, with this target in place of the study's."""
        problem = self.forecast.problem
        window = problem.study.settings.forecast.model_copy(update={"target": target})
        problem = replace(problem, study=with_window(problem.study, window))
        require_sensible_target(problem)
        return problem

    def summary(self, target: float | None) -> Summary:
        """The window's totals. Another target needs no new draws."""
        return totals(self.forecast, target)

    def bands(self, column: str, site: str) -> pd.DataFrame:
        """One series at one site, or a count at all of them together, as in `bands.csv`."""
        return self.charted.predictive.band(column, site)

    @cached_property
    def ranking(self) -> Ranking | None:
        """What each of the others would add to those applied. None where none is left."""
        applied = self.ahead.actions
        offered = [
            each
            for each in self.ahead.problem.actions
            if not any(each.name == other.name or _clash(each, other) for other in applied)
        ]
        return rank_additions(self.ahead, offered) if offered else None

    @cached_property
    def best_sets(self) -> Callable[[float], Budget]:
        """`budget.csv` for a budget, from all the interventions, whichever are applied."""
        return lru_cache(_PLANS_KEPT)(partial(best_sets, self.ahead))


def _clash(first: Action, second: Action) -> bool:
    """Whether they set one parameter to different values, as two choices of an option do."""
    given = {move.target: move.amount for move in first.moves if move.operation == "set"}
    sets = (move for move in second.moves if move.operation == "set")
    return any(given.get(move.target, move.amount) != move.amount for move in sets)
