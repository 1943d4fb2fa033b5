"""A finished fit under other hours, another target or budget, and with programmes switched on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import combinations

import numpy as np
import pandas as pd

from calibrate._core.errors import InputError, unknown
from calibrate.api.drafts import hours_by_site, is_dated, require_sensible_target
from calibrate.decisions.findings import Budget
from calibrate.decisions.order import SiteGains
from calibrate.decisions.outcomes import outcomes
from calibrate.decisions.ranking import NOTHING
from calibrate.decisions.spending import best_sets
from calibrate.forecast.bands import QUANTILES, Predictive, predictive
from calibrate.forecast.fit import Fit
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.scenario import Scenario, predict
from calibrate.inference.problem import ALL_SITES, Problem
from calibrate.interventions.actions import Action
from calibrate.model import families
from calibrate.monitoring.scope import year_ahead
from calibrate.report.answer import findings_of
from calibrate.study.study import Study, with_parts

_BANDS = ("q05", "q50", "q95")
_PLANS_KEPT = 4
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


@dataclass(frozen=True, eq=False)
class WhatIf:
    """The same posterior under a plan. Each table is worked out when it is first asked for."""

    # With the study's window, for its totals, and with that over which programmes are compared.
    fit: Fit
    forecast: Forecast
    ahead: Forecast
    # The names of the interventions that are switched on.
    applied: Sequence[str] = ()

    @classmethod
    def of(cls, fit: Fit, forecast: Forecast | None = None) -> "WhatIf":
        """As the study plans it."""
        forecast = forecast or fit.forecast
        if not is_dated(fit.study):
            return cls(fit, forecast, forecast)
        return cls(fit, forecast, predict(fit, Scenario(year_ahead(forecast.problem))))

    def under(self, hours: float | None, applied: Sequence[str] = ()) -> "WhatIf":
        """`hours` are for the whole window and all sites; None keeps the study's."""
        known = [each.name for each in self.fit.problem.actions]
        for name in set(applied) - set(known):
            raise unknown("intervention", name, known)
        on = [each for each in self.fit.problem.actions if each.name in applied]
        for first, second in (pair for pair in combinations(on, 2) if _clash(*pair)):
            raise InputError(
                f'"{first.label}" and "{second.label}" cannot both hold; switch one of them off'
            )
        base = self if hours is None else self._recent(hours, ())
        return self._recent(hours, tuple(sorted(set(applied)))) if applied else base

    @cached_property
    def _recent(self) -> Callable[[float | None, tuple[str, ...]], "WhatIf"]:
        @lru_cache(_PLANS_KEPT)
        def made(hours: float | None, applied: tuple[str, ...]) -> WhatIf:
            if applied or hours is None:
                return replace(self.under(hours), applied=applied)
            study = _planning(self.fit.study, hours=planned_hours(self.fit.problem, hours))
            return WhatIf.of(self.fit, predict(self.fit, Scenario(study.settings.forecast)))

        return made

    def with_target(self, target: float | None) -> Predictive:
        """The window's draws, whose summary judges this target."""
        joint = self._totals.joint
        problem = replace(joint.problem, study=_planning(joint.problem.study, target=target))
        require_sensible_target(problem)
        return replace(self._totals, joint=replace(joint, problem=problem))

    def bands(self, column: str, site: str) -> pd.DataFrame:
        """One series at one site, or a count at all of them together, as in `bands.csv`."""
        problem = self.ahead.problem
        sites, fitted = problem.table.sites, problem.timeline.fitted
        rows = list(range(len(sites))) if site == ALL_SITES else [sites.index(site)]
        draws, observed = self._periods.series[column][:, rows], problem.observed[column][rows]
        seen = np.isfinite(observed)
        inside = np.hstack([seen, np.isfinite(draws[0, :, fitted:])])
        draws = np.where(inside, draws, 0.0).sum(axis=1)
        counts = any(s.column == column and s.family in families.COUNTS for s in problem.series)
        method = "inverted_cdf" if counts else "linear"
        ends = np.quantile(draws, [QUANTILES[each] for each in _BANDS], axis=0, method=method)  # type: ignore[call-overload]
        table = pd.DataFrame({"time": problem.timeline.labels, "mean": draws.mean(axis=0)})
        table["kind"] = np.where(table.index < fitted, "fit", "forecast")
        table["observed"] = pd.Series(np.nansum(observed, axis=0))
        return table.assign(**dict(zip(_BANDS, ends, strict=True)))[inside.any(axis=0)]

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """What each of the others would add to those applied, with the columns of `ranking.csv`."""
        problem, joint = self.ahead.problem, self.ahead.joint
        on = tuple(at for at, each in enumerate(problem.actions) if each.name in self.applied)
        rest = [
            at
            for at, each in enumerate(problem.actions)
            if not any(at == other or _clash(each, problem.actions[other]) for other in on)
        ]
        if not rest:
            return pd.DataFrame(columns=["site"])
        found = outcomes(joint, [on, *((*on, at) for at in rest)], self.ahead.key)
        costs = np.array([0.0, *(problem.actions[at].cost for at in rest)], dtype=float)
        by = "value" if np.isfinite(costs).all() else "effect"
        working = sum(each.to_come > 0 for each in hours_by_site(problem).values())
        working = working or len(problem.table.sites) - len(problem.finished)
        rows = []
        for index, site in enumerate(found.sites):
            gains = SiteGains.of(found, index, costs * (working if site == ALL_SITES else 1), None)
            for option, rank in gains.ranks(by).items() if site not in problem.finished else ():
                row = _gain(gains, option, found.sign, counted=found.cases is not None)
                name = problem.actions[rest[option - 1]].name if option else NOTHING
                rows.append({"site": site, "rank": rank, "intervention": name, **row})
        table = pd.DataFrame(rows)
        table.attrs = {"by": by, "window": problem.timeline.describe_window()}
        return table

    @cached_property
    def best_sets(self) -> Callable[[float], Budget]:
        """`budget.csv` for a budget, from all the interventions, whichever are applied."""
        return lru_cache(_PLANS_KEPT)(partial(best_sets, self.ahead))

    @cached_property
    def caveats(self) -> list[str]:
        """What the model itself says at the head of the report."""
        return [each.headline for each in findings_of(self.fit) if each.headline]

    @cached_property
    def _totals(self) -> Predictive:
        return self._predicted(self.forecast.joint)

    @cached_property
    def _periods(self) -> Predictive:
        problem = self.ahead.problem
        if problem.timeline.window == self.forecast.problem.timeline.window:
            return self._totals
        cells = len(problem.table.sites) * len(problem.timeline.axis)
        count = max(_LEAST_CHART_DRAWS, _CHART_CELLS // cells)
        return self._predicted(self.ahead.thinned(min(count, len(self._totals.joint))))

    def _predicted(self, joint: JointDraws) -> Predictive:
        problem = joint.problem
        actions = [each for each in problem.actions if each.name in self.applied]
        whole = predictive(joint, self.fit.seed, actions)
        # The other outputs would only fill the memory.
        used = {problem.goal.output.name, *(each.output for each in problem.series)}
        return replace(whole, outputs={name: whole.outputs[name] for name in used})


def _clash(first: Action, second: Action) -> bool:
    """Whether they set one parameter to different values, as two choices of an option do."""
    given = {move.target: move.amount for move in first.moves if move.operation == "set"}
    sets = (move for move in second.moves if move.operation == "set")
    return any(given.get(move.target, move.amount) != move.amount for move in sets)


def _planning(study: Study, **keys: object) -> Study:
    forecast = study.settings.forecast.model_copy(update=keys)
    return with_parts(study, settings=study.settings.model_copy(update={"forecast": forecast}))


def _gain(gains: SiteGains, option: int, sign: int, *, counted: bool) -> dict[str, object]:
    draws = gains.gain[option] if counted else -sign * gains.gain[option]
    name, (low, high) = "cases_avoided" if counted else "effect", np.quantile(draws, [0.05, 0.95])
    return {
        name: draws.mean(),
        f"{name}_low": low,
        f"{name}_high": high,
        "effect_percent": -sign * gains.percent(option),
        "p_improves": gains.chance_improves(option),
        "cost": gains.costs[option],
        "verdict": gains.verdict(option),
    }
