"""A what-if in words and figures, beside the same plan with no programme switched on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from calibrate._core.errors import unknown
from calibrate._core.words import chance, number
from calibrate.api.drafts import is_dated
from calibrate.api.what_if import WhatIf
from calibrate.forecast.bands import CHANCE, objective_quantity
from calibrate.inference.problem import ALL_SITES, NEW_SITE, Problem
from calibrate.interventions.actions import Action
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.monitoring.year import Measure, year
from calibrate.report import money
from calibrate.report.review.terms import figure
from calibrate.report.words import central, estimate, interval, sentence_case
from calibrate.store.results import Results

_RESTS_ON = {
    "moderate": "Moderate evidence",
    "weak": "Weak evidence",
    "assumption": "An assumption",
    "model": "The equations alone",
    "user": "Your own figure",
}


@dataclass(frozen=True, eq=False)
class Trial:
    """All that the screen shows of one site, or of all together."""

    base: WhatIf
    changed: WhatIf
    target: float | None
    budget: float | None
    chosen_site: str
    chosen_series: str

    @property
    def problem(self) -> Problem:
        return self.base.forecast.problem

    @property
    def cases(self) -> list[WhatIf]:
        return [self.base, *[self.changed] * bool(self.changed.applied)]

    @cached_property
    def site(self) -> str:
        table = self.problem.table
        if not table.pooled:
            return table.sites[0]
        known = [ALL_SITES, *(each for each in table.sites if each not in self.problem.finished)]
        if self.chosen_site not in known:
            raise unknown("site", self.chosen_site, known)
        return self.chosen_site

    @property
    def is_firm(self) -> bool:
        return self.site == ALL_SITES

    @property
    def noise(self) -> int:
        """Two Monte Carlo standard errors of the difference of two even chances, in points."""
        return math.ceil(200 * math.sqrt(0.5 / len(self.base.with_target(self.target).joint)))

    @cached_property
    def figures(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """Each row's words, with a figure and its range for each of the `cases`."""
        rows = [self._figures(each) for each in self.cases]
        return [(words, [each[words] for each in rows]) for words in rows[0]]

    def _figures(self, case: WhatIf) -> dict[str, tuple[str, str]]:
        judged = case.with_target(self.target)
        problem, summary = judged.joint.problem, judged.summary()
        measure = Measure(problem)
        rows = {row.quantity: row for row in summary[summary["site"] == self.site].itertuples()}
        reviewed, found = is_dated(problem.study), {}
        names = [name for name in ("rate", "cases") if name in rows]
        for name in names or [measure.quantity, objective_quantity(problem)]:
            if row := rows.get(name):
                # The review states medians, and the report means.
                middle = row.q50 if reviewed else central(row.mean, row.q05, row.q95, row.q50)
                span = f"{figure(row.q05)} to {figure(row.q95)}"
                found[self._words(name, row.unit)] = figure(middle), span
        odds, allowed = rows[CHANCE].mean if CHANCE in rows else float("nan"), float("nan")
        if reviewed:
            own = year(measure, summary).set_index("site").loc[self.site]
            odds, allowed = own["chance"], own["cases_allowed"]
        if pd.notna(odds):
            met = ("0%", "already missed") if allowed < 0 else (chance(odds), "")
            found["Chance of meeting the target"] = met
        if allowed >= 0:
            found["Further cases that the target allows"] = f"{allowed:,.0f}", ""
        return found

    def _words(self, quantity: str, unit: str) -> str:
        if quantity == "rate":
            name = self.problem.study.settings.review.rate_name or self.problem.table.rate_name
            return f"{name or 'Rate'} {unit}"
        is_objective = quantity == objective_quantity(self.problem)
        return sentence_case(self.problem.goal.label if is_objective else unit or quantity)

    @property
    def series(self) -> Series:
        chosen = (each for each in self.problem.series if each.column == self.chosen_series)
        return next(chosen, Measure(self.problem).series)

    @cached_property
    def chart(self) -> dict[str, Any] | None:
        """None for all sites together, unless the series is one that adds up."""
        series = self.series
        counts = series.family in families.COUNTS
        if self.is_firm and not counts:
            return None
        tables = [each.bands(series.column, self.site) for each in self.cases]
        period = self.problem.table.axis.period
        return {
            "kind": "bands",
            "title": sentence_case(series.label or series.column)
            + f" a {period}" * (counts and bool(period)),
            "period": period,
            "middle": "mean" if counts else "q50",
            "cases": [
                each.astype(object).where(each.notna(), None).to_dict("list") for each in tables
            ],
        }

    @property
    def forecast_rows(self) -> list[tuple[str, list[str]]]:
        """The chart's forecast in words: each period, with a figure for each of the `cases`."""
        assert self.chart is not None
        timeline, middle = self.base.ahead.problem.timeline, self.chart["middle"]
        shown = {
            timeline.labels[at]: at for at in range(timeline.window.start, timeline.window.stop)
        }
        return [
            (
                sentence_case(timeline.describe(slice(shown[time], shown[time] + 1))),
                [
                    f"{number(each[middle][row])} ({interval(each['q05'][row], each['q95'][row])})"
                    for each in self.chart["cases"]
                ],
            )
            for row, time in enumerate(self.chart["cases"][0]["time"])
            if time in shown
        ]

    @property
    def unmeasured(self) -> bool:
        """Whether anything that is switched on rests on no study."""
        return any(each.basis != "evidence" for each in self._switched_on)

    @property
    def sources(self) -> list[str]:
        """What is switched on, each with what its effect rests on."""
        return [f"{each.label} ({_rests_on(each).lower()})" for each in self._switched_on]

    @property
    def _switched_on(self) -> list[Action]:
        return [each for each in self.problem.actions if each.name in self.changed.applied]

    @cached_property
    def ranking(self) -> list[dict[str, Any]]:
        """The programmes that are off, best first."""
        table, actions = self.changed.ranking, {each.name: each for each in self.problem.actions}
        own = table[table["site"] == self.site]
        if own.empty:
            return []
        name = "cases_avoided" if "cases_avoided" in own else "effect"
        form, rows = _to_the_decimals_of(own[name].abs().max()), []
        for row in own.to_dict("records"):
            if (action := actions.get(row["intervention"])) is None:
                rows.append({"rank": row["rank"], "label": "Add nothing"})
                continue
            ends = row[name], row[f"{name}_low"], row[f"{name}_high"]
            rows.append(
                {
                    "rank": row["rank"],
                    "label": action.label,
                    "effect": estimate(*ends, form=form, brief=True),
                    "percent": f"{row['effect_percent']:+z.1f}%",
                    "verdict": sentence_case(row["verdict"]),
                    "cost": "" if pd.isna(row["cost"]) else money.amount(row["cost"]),
                    "basis": _rests_on(action),
                }
            )
        return rows

    @property
    def effect_words(self) -> str:
        if "cases_avoided" in self.changed.ranking:
            return "Cases avoided"
        return f"Change in {self.problem.goal.label}" + " in %" * self.problem.in_percent

    @cached_property
    def best_set(self) -> dict[str, Any] | None:
        """What the budget buys, in words, and the set's names where all sites choose the same."""
        if self.budget is None:
            return None
        found = self.base.best_sets(self.budget)
        table = found.table
        own = table[table["site"] != NEW_SITE if self.is_firm else table["site"] == self.site]
        results = Results(self.base.fit.study, self.base.fit, {"budget": replace(found, table=own)})
        chosen = own[own["chosen"]]
        alike = (chosen["intervention"].value_counts() == own["site"].nunique()).all()
        return {
            "sentences": [*money.on_budget(results), *money.on_whose_cost(results)],
            "names": list(dict.fromkeys(chosen["intervention"])) if alike else [],
        }


def _rests_on(action: Action) -> str:
    measured = action.programme if action.basis == "evidence" else None
    return _RESTS_ON[measured.strength if measured else action.basis]


def _to_the_decimals_of(largest: float) -> Callable[[float], str]:
    """Writes a column of figures with the decimals that give its largest two digits."""
    decimals = max(0, 1 - math.floor(math.log10(largest))) if largest > 0 else 0
    return lambda value: f"{value:z,.{decimals}f}"
