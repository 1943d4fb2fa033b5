"""A finished fit under other hours, another target or budget, and with programmes switched on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from itertools import combinations

from calibrate._core.errors import InputError, unknown
from calibrate.api.drafts import hours_by_site, is_dated
from calibrate.decisions.findings import Budget, Ranking
from calibrate.decisions.ranking import rank_additions
from calibrate.decisions.spending import best_sets
from calibrate.forecast.fit import Fit
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.scenario import Scenario, predict
from calibrate.inference.problem import Problem
from calibrate.interventions.actions import Action
from calibrate.monitoring.scope import year_ahead

_PLANS_KEPT = 4
# With many sites, the bands of the year ahead use fewer draws. Totals and rankings use them all.
_CHART_CELLS, _LEAST_CHART_DRAWS = 200_000, 1000


def planned_hours(problem: Problem, total: float) -> float | dict[str, float]:
    """`hours` of `[forecast]` for a total. Each open site keeps its share of those to come.

    A site that ends inside the window keeps the file's plan, as long as another goes on.
    """
    hours = hours_by_site(problem)
    if not hours:
        raise InputError("these data have no hours, so none can be planned")
    last = dict(zip(problem.table.sites, problem.exposures["hours"][:, -1], strict=True))
    going_on = {site: each for site, each in hours.items() if last[site] > 0}
    scaled = going_on or {site: each for site, each in hours.items() if each.to_come > 0}
    settled = sum(each.worked if site in scaled else each.total for site, each in hours.items())
    if total <= settled:
        ending = any(each.to_come > 0 for site, each in hours.items() if site not in scaled)
        also = ", or are planned at sites that end" if ending else ""
        raise InputError(
            f"{settled:,.0f} hours have been worked already{also}; plan more than that"
        )
    if not problem.table.pooled:
        return total
    scale = (total - settled) / sum(each.to_come for each in scaled.values())
    return {site: each.worked + scale * each.to_come for site, each in scaled.items()}


@dataclass(frozen=True, eq=False)
class WhatIf:
    """The same posterior under a plan. Each result is worked out when it is first asked for."""

    # Over the study's window, for the totals.
    forecast: Forecast
    # Over the window in which programmes are compared, for the ranking and for the chart.
    ahead: Forecast
    charted: Forecast

    @cached_property
    def ranking(self) -> Callable[[str], Ranking | None]:
        """By site, what each of the others would add to those applied. None where none is left."""
        ahead, applied = self.ahead, self.ahead.actions
        offered = [
            each
            for each in ahead.problem.actions
            if not any(each.name == other.name or _clash(each, other) for other in applied)
        ]
        return cache(lambda site: rank_additions(ahead, offered, site) if offered else None)

    @cached_property
    def best_sets(self) -> Callable[..., Budget]:
        """`budget.csv` for the budgets, from all the interventions, whichever are applied."""
        return lru_cache(_PLANS_KEPT)(partial(best_sets, self.ahead))


@lru_cache(_PLANS_KEPT)
def what_if(fit: Fit, hours: float | None, applied: tuple[str, ...]) -> WhatIf:
    """`hours` are for the whole window and all sites; None keeps the study's."""
    if applied:
        actions, base = _compatible(fit.problem, applied), what_if(fit, hours, ())
        forecast = base.forecast.under(actions)
        charted = forecast if base.charted is base.forecast else base.charted.under(actions)
        return WhatIf(forecast, base.ahead.under(actions), charted)
    forecast = fit.forecast
    if hours is not None:
        planned = {"hours": planned_hours(fit.problem, hours)}
        forecast = predict(fit, Scenario(fit.study.settings.forecast.model_copy(update=planned)))
    if not is_dated(fit.study):
        return WhatIf(forecast, forecast, forecast)
    ahead = predict(fit, Scenario(year_ahead(forecast.problem)))
    if ahead.problem.timeline.window == forecast.problem.timeline.window:
        return WhatIf(forecast, ahead, forecast)
    cells = len(ahead.problem.table.sites) * len(ahead.problem.timeline.axis)
    charted = replace(ahead, most_draws=max(_LEAST_CHART_DRAWS, _CHART_CELLS // cells))
    return WhatIf(forecast, ahead, charted)


def _compatible(problem: Problem, names: Sequence[str]) -> list[Action]:
    """The interventions of these names, if they can all hold together."""
    known = [each.name for each in problem.actions]
    if strange := [name for name in names if name not in known]:
        raise unknown("intervention", strange[0], known)
    actions = [each for each in problem.actions if each.name in names]
    for first, second in combinations(actions, 2):
        if _clash(first, second):
            raise InputError(
                f'"{first.label}" and "{second.label}" cannot both hold; switch one of them off'
            )
    return actions


def _clash(first: Action, second: Action) -> bool:
    """Whether they set one parameter to different values, as two choices of an option do."""
    given = {move.target: move.amount for move in first.moves if move.operation == "set"}
    sets = (move for move in second.moves if move.operation == "set")
    return any(given.get(move.target, move.amount) != move.amount for move in sets)
