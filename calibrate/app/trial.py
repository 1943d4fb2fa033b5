"""What the Try screen shows: a what-if, beside the same plan with no programme switched on."""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from calibrate._core.errors import unknown
from calibrate._core.words import sentence_case
from calibrate.api.drafts import require_sensible_target
from calibrate.api.what_if import WhatIf
from calibrate.decisions.findings import Budget, Ranking
from calibrate.decisions.trust import Trust
from calibrate.forecast.findings import Estimate, Summary
from calibrate.forecast.fit import Fit
from calibrate.forecast.outlook import totals
from calibrate.inference.problem import ALL_SITES, Problem
from calibrate.model.observation import Series
from calibrate.monitoring.findings import Target
from calibrate.monitoring.year import Measure
from calibrate.reporting import plots
from calibrate.reporting.chart import Chart
from calibrate.reporting.view import View
from calibrate.store.results import Results
from calibrate.study.study import with_window


@dataclass(frozen=True, eq=False)
class Trial:
    """The findings of one site, or of all together. Each list has an entry for each of `cases`."""

    fit: Fit
    base: WhatIf
    changed: WhatIf
    target: float | None
    budget: float | None
    site_budget: float | None
    chosen_site: str
    chosen_series: str

    @cached_property
    def problem(self) -> Problem:
        """That of the window, with this target in place of the study's. It needs no new draws."""
        problem = self.base.forecast.problem
        window = problem.study.settings.forecast.model_copy(update={"target": self.target})
        problem = replace(problem, study=with_window(problem.study, window))
        require_sensible_target(problem)
        return problem

    @property
    def cases(self) -> list[WhatIf]:
        return [self.base, self.changed] if self.changed.forecast.actions else [self.base]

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

    @cached_property
    def summaries(self) -> list[Summary]:
        return [totals(each.forecast, self.target) for each in self.cases]

    @property
    def quantities(self) -> list[str]:
        """The rate and the cases or, failing both, the main series and the objective."""
        known = self.summaries[0].totals[self.site]
        others = dict.fromkeys([self.view.measure.quantity, self.view.objective_quantity])
        usual: list[str] = [name for name in ("rate", "cases") if name in known]
        return usual or [name for name in others if name in known]

    @property
    def targets(self) -> list[Target]:
        """Empty where there is no target to judge."""
        judged = (Measure(self.problem).judge(each, self.site) for each in self.summaries)
        return [each for each in judged if each]

    @cached_property
    def ranking(self) -> Ranking | None:
        """Of the programmes that are off."""
        return self.changed.ranking(self.site)

    @cached_property
    def spent(self) -> Budget | None:
        """The whole firm's plan, whichever site is shown."""
        if (self.budget is None and self.site_budget is None) or Trust.of(self.fit).bars_all:
            return None
        return self.base.best_sets(self.budget, site_budget=self.site_budget)

    @cached_property
    def view(self) -> View:
        """For the macros that the report words the same findings with."""
        results = Results(self.fit.study, self.fit)
        return View(results.adding(*filter(None, [self.ranking, self.spent])))

    @property
    def series(self) -> Series:
        chosen = (each for each in self.problem.series if each.column == self.chosen_series)
        return next(chosen, self.view.measure.series)

    @cached_property
    def _bands(self) -> list[pd.DataFrame]:
        column = self.series.column
        return [each.charted.predictive.band(column, self.site) for each in self.cases]

    @property
    def chart_title(self) -> str:
        title = sentence_case(self.view.series[self.series.column])
        counts = self.series.column in self.view.counted_series
        period = self.problem.table.axis.period
        return f"{title} a {period}" if counts and period else title

    @cached_property
    def chart(self) -> Chart | None:
        """None for all sites together, unless the series is one that adds up."""
        if self.is_firm and self.series.column not in self.view.counted_series:
            return None
        timeline = self.base.charted.problem.timeline
        names = {at: timeline.describe(slice(n, n + 1)) for n, at in enumerate(timeline.labels)}
        return plots.what_if(self._bands, names)

    @property
    def periods(self) -> dict[str, list[Estimate]]:
        """The chart's forecast, by the name of each period."""
        timeline = self.base.charted.problem.timeline
        tables = [each.set_index("time")[["q50", "q05", "q95"]] for each in self._bands]
        window = enumerate(timeline.labels[timeline.window], timeline.window.start)
        return {
            timeline.describe(slice(at, at + 1)): [Estimate(*each.loc[time]) for each in tables]
            for at, time in window
            if time in tables[0].index
        }
