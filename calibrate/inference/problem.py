"""A study, resolved into everything that a fit needs. It loads no sampler."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError, Remedy, unknown
from calibrate._core.joint_priors import JointPrior
from calibrate._core.links import POSITIVE
from calibrate._core.notices import Notice, tell
from calibrate.inference import notice
from calibrate.inference.observed import recorded_in, series_of, values_of, workload_of
from calibrate.inference.unknowns import gather_evidence, parameters_in_use, spread_name, spread_of
from calibrate.interventions.actions import Action, Resolver, to_safe_end
from calibrate.interventions.causes import CasesByHazard, cases_by_hazard
from calibrate.interventions.harm import Burden
from calibrate.latent.changes import everywhere, where_begun
from calibrate.latent.component import Structure
from calibrate.latent.discrepancy import Discrepancy, discrepancy_of
from calibrate.model import families
from calibrate.model.definition import Model, Output, Parameter
from calibrate.model.observation import Evidence, Level, Observation, Series
from calibrate.model.table import Table
from calibrate.settings.study import AIMS, ForecastSettings
from calibrate.study.exposure import plan_hours
from calibrate.study.inputs import input_notices
from calibrate.study.study import Study, with_window
from calibrate.study.timeline import Timeline, nothing_to_forecast
from calibrate.study.trades import on_unknown_trades, trade_of_firm, trades_of

ALL_SITES = "(all sites)"
NEW_SITE = "(new site)"
# A year stays open while this share of its cases is still to be reported.
_OPEN = 0.02


@dataclass(frozen=True)
class Goal:
    """The output that interventions are to improve."""

    output: Output
    # 1 to minimise and -1 to maximise, so that sign × output is a loss.
    sign: int
    over: Literal["mean", "last"]
    # Whether it is derived as one number for the whole window, such as a peak.
    is_single: bool = False
    # Where the output is an injury rate: which of `AIMS` the advice weighs its cases by.
    aim: str = ""

    @property
    def label(self) -> str:
        return self.output.words

    @property
    def is_weighed(self) -> bool:
        """Whether cases count for more or less by their hazard."""
        return self.aim not in ("", "cases")


@dataclass(frozen=True, eq=False)
class Problem:
    """A study's statistical model: its data, parameters and latent terms, and what it forecasts."""

    study: Study

    # The likelihood.
    series: tuple[Series, ...]
    # By column: [site, fitted period], NaN where the likelihood has no term.
    observed: Mapping[str, Floats]
    evidence: tuple[Evidence, ...]
    discrepancy: Discrepancy

    # The priors. A parameter that has none is held at its default.
    parameters: Mapping[str, Parameter]
    # The parameters that differ between sites.
    pooled: tuple[str, ...]
    # The parameters whose default priors follow the data, and those still to be matched to a level.
    data_driven: tuple[str, ...]
    levels: Mapping[str, Level]

    # The forecast.
    timeline: Timeline
    # By column of the table: [site, period], over the whole timeline.
    exposures: Mapping[str, Floats]
    # The sites that have stopped work. Their exposure in the forecast is NaN.
    finished: tuple[str, ...]
    # [site, period]: the hours of the latest periods that the file still lacks.
    unreported: Floats
    # The sites at work that have not reported the latest period.
    awaited: tuple[str, ...]
    # Whether a site ends with the file's plan for it, and its latest hours may be incomplete.
    plans_end: bool
    actions: tuple[Action, ...]
    causes: CasesByHazard
    # The outputs whose size these data cannot tell, and those that the tables leave out.
    unidentified: tuple[str, ...]
    withheld: tuple[str, ...]

    # A question among them stops `sample`, and nothing before it.
    notices: tuple[Notice, ...]

    @property
    def table(self) -> Table:
        assert self.study.table is not None
        return self.study.table

    @cached_property
    def goal(self) -> Goal:
        return goal_of(self.study)

    @cached_property
    def burden(self) -> Burden:
        trades = [*trades_of(self.study), *filter(None, [trade_of_firm(self.study)])]
        return Burden(self.table, self.model.layout.cases, self.causes, [t.code for t in trades])

    @property
    def model(self) -> Model:
        return self.study.model

    @property
    def times(self) -> Floats:
        return self.timeline.times

    @property
    def data_end(self) -> float:
        return self.timeline.data_end * self.timeline.time_per_position

    @property
    def reference_period(self) -> int:
        """The period of the data to which outside figures apply."""
        positions = self.timeline.positions[: self.timeline.fitted]
        return int(np.abs(positions - self.discrepancy.reference).argmin())

    @cached_property
    def is_open(self) -> Booleans:
        """[site], and then a new site."""
        return np.append(~np.isin(self.table.sites, self.finished), True)

    @property
    def in_percent(self) -> bool:
        """Whether the data cannot tell the objective's size, so that effects are percentages."""
        return self.goal.output.name in self.unidentified

    @cached_property
    def priors(self) -> dict[str, Prior]:
        return {name: each.prior for name, each in self.parameters.items() if each.prior}

    @cached_property
    def joint_prior(self) -> JointPrior:
        return JointPrior.among(self.priors)

    @cached_property
    def fixed(self) -> dict[str, float]:
        return {
            name: each.default
            for name, each in self.parameters.items()
            if each.prior is None and each.default is not None
        }

    @cached_property
    def model_inputs(self) -> tuple[str, ...]:
        return tuple(name for name, each in self.parameters.items() if each.role != "observation")

    @cached_property
    def likelihood_outputs(self) -> tuple[str, ...]:
        names = [series.output for series in self.series]
        names += [each.about for each in self.evidence if each.about not in self.parameters]
        return tuple(dict.fromkeys(names))

    @cached_property
    def headline(self) -> Series | None:
        """The series that shows the objective."""
        shows = (s for s in self.series if s.output == self.goal.output.name and not s.complement)
        return next(shows, None)

    @property
    def main_series(self) -> Series:
        """The series that shows the objective or, failing that, the first."""
        return self.headline or self.series[0]

    @property
    def resolver(self) -> Resolver:
        return Resolver(
            self.model,
            self.study.options,
            self.series,
            self.timeline,
            self.goal.output.name,
            self.table,
        )

    @property
    def whole_ranges(self) -> tuple[Action, ...]:
        """Each lever, moved to the safe end of its range."""
        start = self.resolver.default_start
        return tuple(to_safe_end(lever, start) for lever in self.model.levers if lever.safe)

    def work(self, series: Series) -> Floats:
        """[site, period]: the hours or trials behind a series, and 1 where it has none."""
        if series.exposure is None:
            return np.ones((len(self.table.sites), len(self.timeline.axis)))
        return self.exposures[series.exposure]

    def reported(self, series: Series) -> tuple[Floats, Floats]:
        """[period]: the share of a series' cases that is on record, and the SD of its log."""
        column = series.column if families.may_be_late(series) else ""
        return self.table.reported(column, len(self.timeline.axis))

    def exposure(self, series: Series) -> Floats:
        """[site, period]: the offset of the likelihood, which is the work whose cases are known."""
        return self.work(series) * self.reported(series)[0]

    def require_open_site(self) -> None:
        if self.finished == self.table.sites:
            closed = _no_open_site(self.table)
            raise InputError(closed.placed, *closed.remedies)

    def width(self, name: str) -> float:
        """The SD of a parameter's prior, were that normal. A fixed one has next to none."""
        prior = self.priors.get(name)
        return float(np.ptp(prior.quantile([0.16, 0.84]))) / 2 if prior else 1e-6

    def with_priors(self, priors: Mapping[str, Prior]) -> "Problem":
        changed = {name: replace(self.parameters[name], prior=new) for name, new in priors.items()}
        return replace(self, parameters={**self.parameters, **changed})

    def over(self, window: ForecastSettings) -> "Problem":
        """The same data, priors and interventions, with another window, hours or target."""
        study = with_window(self.study, window)
        table, own = self.table, self.study.settings.forecast
        recorded = recorded_in({each.column: values_of(table, each) for each in self.series})
        work = workload_of(
            study, table, self.series, recorded, self.timeline.fitted, self.finished, self.plans_end
        )
        if (window.hours, window.start) != (own.hours, own.start):
            tell(*work.questions())
        structures = self.discrepancy.structures
        moved = replace(
            self,
            study=study,
            timeline=work.timeline,
            exposures=work.exposures,
            finished=work.finished,
            unreported=work.unreported,
            awaited=tuple(work.awaited),
            discrepancy=discrepancy_of(
                study, table, self.series, work.timeline, recorded, structures
            ),
        )
        _require_something_to_come(moved)
        return moved

    def as_fitted(self, priors: Mapping[str, Prior], fixed: Mapping[str, float]) -> "Problem":
        """With the priors, values and pooling of an earlier fit, whatever the defaults are now."""
        fitted = {*priors, *fixed}
        pooled = tuple(name for name in priors if self.table.pooled and spread_name(name) in fitted)
        dropped = set(map(spread_name, self.pooled)) - fitted
        added = {
            spread_name(name): spread_of(self.parameters[name])
            for name in pooled
            if name not in self.pooled
        }
        parameters = {
            name: replace(each, prior=priors.get(name), default=fixed.get(name, each.default))
            for name, each in {**self.parameters, **added}.items()
            if name not in dropped
        }
        return replace(self, parameters=parameters, pooled=pooled, levels={})


def build_problem(
    study: Study,
    fitted: int | None = None,
    *,
    with_actions: bool = True,
    finished: Collection[str] | None = None,
    structures: Mapping[str, Structure] | None = None,
    plans_end: bool = True,
) -> Problem:
    """The study's problem. Without actions it serves the likelihood alone, and asks nothing.

    `fitted` keeps that many periods in the fit, even if the last ones hold no value. No site is
    then finished. `finished`, `structures` and `plans_end` are as an earlier fit had them, in
    place of the defaults. What that fit took as settled is not asked again.
    """
    model, settings, origin, table = study.model, study.settings, study.origin, study.table
    if table is None:
        raise InputError(f"{origin}: there are no data to fit; give --data FILE, or file in [data]")
    observation = model.observe(table, study.options)
    series = series_of(study, observation)
    observed = {each.column: values_of(table, each) for each in series}
    recorded = recorded_in(observed)
    if not recorded.any():
        raise InputError(f"{table.source}: no row has a value to fit; check the file's columns")
    if fitted:
        finished, plans_end = (), False
    else:
        fitted = int(np.flatnonzero(recorded.any(axis=0))[-1]) + 1
    work = workload_of(study, table, series, recorded, fitted, finished, plans_end)
    timeline = work.timeline
    discrepancy = discrepancy_of(study, table, series, timeline, recorded, structures)
    parameters, pooled = parameters_in_use(study, table, observation, discrepancy)
    at_default = set(parameters) - set(settings.parameters)
    causes = cases_by_hazard(table)
    problem = Problem(
        study=study,
        series=series,
        observed={column: values[:, :fitted] for column, values in observed.items()},
        evidence=gather_evidence(study, observation, parameters),
        discrepancy=discrepancy,
        parameters=parameters,
        pooled=pooled,
        data_driven=tuple(sorted(at_default & {*observation.priors, *observation.levels})),
        levels={name: level for name, level in observation.levels.items() if name in at_default},
        timeline=timeline,
        exposures=work.exposures,
        finished=work.finished,
        unreported=work.unreported,
        awaited=tuple(work.awaited),
        plans_end=plans_end,
        actions=(),
        causes=causes,
        unidentified=observation.unidentified,
        withheld=observation.unidentified,
        notices=(),
    )
    _require_something_to_come(problem)
    _require_testable(problem)
    notices = [
        *table.notices,
        *(study.survey.notices if study.survey else ()),
        *observation.notices,
        *causes.notices,
        *_on_priors(problem, observation),
        *input_notices(model, table, settings, len(timeline.axis)),
        *on_unknown_trades(study),
        *work.notices(),
        *_on_delay(problem),
        *_on_forecast(problem),
    ]
    if not with_actions:
        return replace(problem, notices=tuple(notices))
    if finished is None:
        notices += work.questions()
    in_place = [*settings.in_place, *everywhere(study, table, timeline)]
    actions = tuple(
        replace(each, not_at=each.not_at | where_begun(each, study, table))
        for each in problem.resolver.all(settings.interventions, in_place, origin)
    )
    return replace(problem, actions=actions, notices=tuple(notices))


def goal_of(study: Study) -> Goal:
    """The study's objective, or else its model's."""
    objective = study.settings.objective
    name = objective.minimize or objective.maximize or study.model.objective
    injuries, aim = study.model.injury_rate, ""
    own = [*study.derived, *(each.name for each in study.model.outputs)]
    if name in AIMS and name not in own:
        if not (injuries and objective.minimize):
            raise InputError(
                f'{study.origin}, objective: "{name}" can only be minimised, in a model of injury '
                f"rates such as contagion; choose from {', '.join(own)}"
            )
        name, aim = injuries, name
    elif name == injuries and not objective.maximize:
        aim = "cases"
    elif injuries and name not in own:
        raise unknown("objective", name, [*AIMS, *own], f"{study.origin}, objective")
    output = study.output(name, f"{study.origin}, objective")
    single = name in study.derived and study.derived[name].is_single
    return Goal(output, -1 if objective.maximize else 1, objective.over or output.over, single, aim)


def _require_something_to_come(problem: Problem) -> None:
    """A window that ends with the data is open only while hours or many cases await a report."""
    timeline, study = problem.timeline, problem.study
    if timeline.is_over and not (problem.awaited or problem.unreported.any()):
        shares = problem.reported(problem.main_series)[0]
        if shares[timeline.whole_window].mean() > 1 - _OPEN:
            raise nothing_to_forecast(study.settings.forecast, study.origin)


def _require_testable(problem: Problem) -> None:
    series, study = problem.main_series, problem.study
    is_positive = series.family in families.COUNTS or families.support(series) == POSITIVE
    if study.settings.indicators and not (problem.table.axis.period and is_positive):
        raise InputError(
            f"{study.origin}: indicators are tested on dated counts or rates, and "
            f"{series.label or series.column} are not such",
            Remedy("Test no indicators", "", {"indicators": None}),
        )
    if series.column in study.settings.indicators:
        raise InputError(f'{study.origin}, indicators: "{series.column}" is forecast; remove it')


def _on_delay(problem: Problem) -> Iterator[Notice]:
    series, timeline = problem.main_series, problem.timeline
    shares = problem.reported(series)[0]
    if late := np.flatnonzero(shares < 1)[::-1].tolist():
        yield notice(
            "cases_reported_late",
            shares={timeline.describe(slice(at, at + 1)): float(shares[at]) for at in late[:3]},
            dated=problem.table.completeness[series.column].dated,
        )


def _on_priors(problem: Problem, observation: Observation) -> Iterator[Notice]:
    parameters, pooled = problem.parameters, problem.pooled
    shared = [name for name in observation.shared if name in problem.priors and name not in pooled]
    if shared and problem.table.pooled:
        spreads = {spread_name(name): {"dist": "HalfNormal", "sigma": 0.3} for name in shared}
        yield notice(
            "sites_share_parameters",
            labels=[parameters[name].label or name for name in shared],
            levers_alike=all(parameters[name].role == "observation" for name in pooled),
            remedies=[Remedy("Let the sites differ", "parameters", spreads, example=True)],
        )
    for name, level in problem.levels.items():
        yield notice("prior_level", label=parameters[name].label or name, reason=level.reason)


def _on_forecast(problem: Problem) -> Iterator[Notice]:
    if problem.finished == problem.table.sites:
        yield _no_open_site(problem.table)
    observed = any(each.output == problem.goal.output.name for each in problem.series)
    if problem.study.settings.forecast.target is not None and problem.in_percent and not observed:
        remedy = Remedy("Set no target", "forecast", {"target": None})
        yield notice("target_set_aside", objective=problem.goal.label, remedies=[remedy])


def _no_open_site(table: Table) -> Notice:
    remedy = plan_hours("Plan the hours to come", table, table.sites[0])
    return notice("no_open_site", table.source, remedies=[remedy])
