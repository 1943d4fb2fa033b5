"""A study, resolved into everything that a fit needs. It loads no sampler."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError
from calibrate._core.notices import Notice, untyped
from calibrate._core.words import listed
from calibrate.inference.unknowns import (
    gather_evidence,
    site_spreads,
    spread_name,
    spread_of,
    with_study_values,
)
from calibrate.interventions.actions import Action, to_safe_end
from calibrate.interventions.causes import CasesByHazard, cases_by_hazard
from calibrate.interventions.resolver import Resolver
from calibrate.latent.changes import everywhere
from calibrate.latent.discrepancy import Discrepancy, discrepancy_of
from calibrate.latent.structure import Structure
from calibrate.model import families
from calibrate.model.definition import Model, Output, Parameter
from calibrate.model.observation import Evidence, Level, Observation, Series
from calibrate.model.table import Table
from calibrate.settings import limits
from calibrate.settings.study import ForecastSettings
from calibrate.study.finished import NONE_OPEN, Activity
from calibrate.study.inputs import input_notes
from calibrate.study.study import Study, with_window
from calibrate.study.timeline import Timeline, exposure_over, lay_out

ALL_SITES = "(all sites)"
NEW_SITE = "(new site)"


@dataclass(frozen=True)
class Goal:
    output: Output
    # 1 to minimise and -1 to maximise, so that sign × output is a loss.
    sign: int
    over: Literal["mean", "last"]
    # Whether it is derived as one number for the whole window, such as a peak.
    is_single: bool = False

    @property
    def label(self) -> str:
        return self.output.words


@dataclass(frozen=True, eq=False)
class Problem:
    study: Study
    table: Table
    timeline: Timeline
    series: tuple[Series, ...]
    # By column: [site, fitted period], NaN where the likelihood has no term.
    observed: Mapping[str, Floats]
    # By column of the table: [site, period], over the forecast too.
    exposures: Mapping[str, Floats]
    evidence: tuple[Evidence, ...]
    discrepancy: Discrepancy
    # Everything in use. One without a prior is held at its default.
    parameters: Mapping[str, Parameter]
    # The parameters that differ between sites.
    pooled: tuple[str, ...]
    # The parameters whose default priors follow the data, and those still to be matched to a level.
    data_driven: tuple[str, ...]
    levels: Mapping[str, Level]
    goal: Goal
    actions: tuple[Action, ...]
    causes: CasesByHazard
    notices: tuple[Notice, ...]
    # The sites that have stopped work. Their exposure in the forecast is NaN.
    finished: tuple[str, ...] = ()
    # The outputs whose size these data cannot tell, and those of them that the tables leave out:
    # all, but in a folder of format 1.
    unidentified: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()

    @property
    def model(self) -> Model:
        return self.study.model

    @property
    def times(self) -> Floats:
        return self.timeline.times

    @property
    def data_end(self) -> float:
        return self.timeline.data_end * self.timeline.time_per_position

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
    def resolver(self) -> Resolver:
        return Resolver(
            self.model, self.study.options, self.series, self.timeline, self.goal.output.name
        )

    @property
    def whole_ranges(self) -> tuple[Action, ...]:
        """Each lever, moved to the safe end of its range."""
        start = self.resolver.default_start
        return tuple(to_safe_end(lever, start) for lever in self.model.levers if lever.safe)

    def exposure(self, series: Series) -> Floats:
        if series.exposure is None:
            return np.ones((len(self.table.sites), len(self.timeline.axis)))
        return self.exposures[series.exposure]

    def require_open_site(self) -> None:
        if self.finished == self.table.sites:
            raise InputError(f"{self.table.source}: {NONE_OPEN}")

    def width(self, name: str) -> float:
        """The SD of a parameter's prior, were that normal. A fixed one has next to none."""
        prior = self.priors.get(name)
        return float(np.ptp(prior.quantile([0.16, 0.84]))) / 2 if prior else 1e-6

    def with_priors(self, priors: Mapping[str, Prior]) -> "Problem":
        changed = {name: replace(self.parameters[name], prior=new) for name, new in priors.items()}
        return replace(self, parameters={**self.parameters, **changed})

    def over(self, window: ForecastSettings) -> "Problem":
        """The same data, priors and interventions, with another window, hours or target."""
        study, fitted = with_window(self.study, window), self.timeline.fitted
        observed = {each.column: _observed(self.table, each) for each in self.series}
        future = _future(study, self.table, self.series, observed, fitted, self.finished)
        discrepancy = discrepancy_of(
            study,
            self.table,
            self.series,
            future.timeline,
            _seen(observed),
            self.discrepancy.structures,
        )
        return replace(
            self,
            study=study,
            timeline=future.timeline,
            exposures=future.exposures,
            finished=future.finished,
            discrepancy=discrepancy,
        )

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
) -> Problem:
    """`fitted` keeps that many periods in the fit, even if the last ones hold no value.

    No site is then finished. `finished` names those of an earlier fit, in place of finding them,
    and `structures` are its latent components, in place of the defaults.
    """
    model, settings, origin, table = study.model, study.settings, study.origin, study.table
    if table is None:
        raise InputError(f"{origin}: there are no data to fit; give --data FILE, or file in [data]")
    observation = model.observe(table, study.options)
    series = _series(study, observation)
    observed = {each.column: _observed(table, each) for each in series}
    seen = _seen(observed)
    if not len(seen):
        raise InputError(f"{table.source}: no row has a value to fit; check the file's columns")
    finished = () if fitted else finished
    fitted = fitted or int(seen[-1]) + 1
    future = _future(study, table, series, observed, fitted, finished)
    timeline, exposures, finished = future.timeline, future.exposures, future.finished
    discrepancy = discrepancy_of(study, table, series, timeline, seen, structures)
    if any(each.trend == "local linear" for each in discrepancy.structures.values()):
        # A format 1 fit had other levels, so the reasons for today's would misdescribe it.
        observation = replace(observation, levels={})
    parameters, pooled = _parameters(study, table, observation, series, discrepancy)
    own = set(parameters) - set(settings.parameters)
    evidence = gather_evidence(study, observation, parameters)
    survey = study.survey
    levels = {name: level for name, level in observation.levels.items() if name in own}
    resolver = Resolver(model, study.options, series, timeline, goal_of(study).output.name)
    causes = cases_by_hazard(table)
    in_place = [*settings.in_place, *everywhere(study, table, timeline)]
    return Problem(
        study=study,
        table=table,
        timeline=timeline,
        series=series,
        observed={column: values[:, :fitted] for column, values in observed.items()},
        exposures=exposures,
        evidence=evidence,
        discrepancy=discrepancy,
        parameters=parameters,
        pooled=pooled,
        data_driven=tuple(sorted(own & {*observation.priors, *observation.levels})),
        levels=levels,
        goal=goal_of(study),
        actions=resolver.all(settings.interventions, in_place, origin) if with_actions else (),
        causes=causes,
        notices=(
            *table.notices,
            *(survey.notices if survey else ()),
            *observation.notices,
            *causes.notices,
            *untyped(
                (
                    *(_sharing_notes(observation, parameters, pooled) if table.pooled else ()),
                    *(
                        f'The prior of "{parameters[name].label or name}": {level.reason}.'
                        for name, level in levels.items()
                    ),
                    *future.notes,
                ),
                (
                    *[f"{table.source}: {NONE_OPEN}."] * (finished == table.sites),
                    *_target_warnings(study, observation),
                ),
            ),
        ),
        finished=finished,
        unidentified=observation.unidentified,
        withheld=observation.unidentified,
    )


class _Future(NamedTuple):
    """The parts of a problem that its `[forecast]` sets."""

    timeline: Timeline
    exposures: dict[str, Floats]
    finished: tuple[str, ...]
    notes: list[str]


def _future(
    study: Study,
    table: Table,
    series: tuple[Series, ...],
    observed: Mapping[str, Floats],
    fitted: int,
    finished: Collection[str] | None,
) -> _Future:
    settings, origin = study.settings, study.origin
    timeline = lay_out(study.model, table, fitted, settings.forecast, origin)
    cells = len(table.sites) * len(timeline.axis)
    limits.require_between(f"{origin}, sites × periods", cells, 1, 2 * limits.SITE_PERIODS)
    exposures, notes = _exposures(study, table, series, timeline)
    worked = _worked(table, observed, exposures)
    activity = Activity(table, timeline, worked, settings.forecast.hours)
    finished = activity.finished(finished)
    return _Future(
        timeline,
        {name: activity.applied_to(each, finished) for name, each in exposures.items()},
        finished,
        [*notes, *input_notes(table, settings, len(timeline.axis)), *activity.notes(finished)],
    )


def _seen(observed: Mapping[str, Floats]) -> Integers:
    """The periods in which any series has a value at any site."""
    return np.flatnonzero(np.isfinite(list(observed.values())).any(axis=(0, 1)))


def goal_of(study: Study) -> Goal:
    objective = study.settings.objective
    name = objective.minimize or objective.maximize or study.model.objective
    output = study.output(name, f"{study.origin}, objective")
    single = name in study.derived and study.derived[name].is_single
    return Goal(output, -1 if objective.maximize else 1, objective.over or output.over, single)


def _series(study: Study, observation: Observation) -> tuple[Series, ...]:
    if not observation.series:
        wanted = ", ".join(column.name for column in study.model.layout.columns)
        remedy = (
            f"it reads {wanted}" if wanted else "tie an output to a column with [observe.OUTPUT]"
        )
        raise InputError(f"{study.origin}: no column of the data bears on the model; {remedy}")
    for name, wish in study.settings.observe.items():
        if not any(
            name == each.column and wish.family == each.family for each in observation.series
        ):
            used = ", ".join(f"{each.column} ({each.family})" for each in observation.series)
            raise InputError(
                f"{study.origin}, observe.{name}: the fit uses {used}; "
                "remove this table, or add its column to the data"
            )
        stated = wish.center == "median" or wish.nu is not None
        if stated and not (study.code or study.from_function):
            raise InputError(
                f"{study.origin}, observe.{name}: center and nu are for a model of your own; "
                "remove them"
            )
    trend = study.settings.discrepancy.trend
    return tuple(
        each if trend is None else replace(each, trend=trend) for each in observation.series
    )


def _observed(table: Table, series: Series) -> Floats:
    values = table.columns[series.column].copy()
    wrong, needed = families.impossible(series, values)
    for site, period in np.argwhere(wrong)[:1]:
        raise InputError(
            f"{table.place(series.column, site, period)}: {values[site, period]:g} cannot be "
            f"{series.family} noise, which needs {needed}; correct the cell or leave it empty"
        )
    if series.exposure is not None:
        exposure = table.columns[series.exposure]
        for site, period in np.argwhere(~(exposure > 0) & (values > 0))[:1]:
            raise InputError(
                f"{table.place(series.column, site, period)}: {values[site, period]:g} with no "
                f"{series.exposure}; fill those in, or leave the cell empty"
            )
        values[~(exposure > 0)] = np.nan
    return values


def _exposures(
    study: Study, table: Table, series: tuple[Series, ...], timeline: Timeline
) -> tuple[dict[str, Floats], list[str]]:
    hours = study.settings.forecast.hours
    columns = [each.exposure for each in series if each.exposure]
    if any(is_rate(study.model, each) for each in series) and (hours or table.has("hours")):
        columns.append("hours")
    if hours is not None and "hours" not in columns:
        raise InputError(
            f"{study.origin}, forecast.hours: the data have no hours to compare them with; "
            "add hours to the data, or remove this key"
        )
    found = {column: exposure_over(table, column, timeline, hours) for column in columns}
    notes = [note for _, note in found.values()] if len(timeline.axis) > timeline.fitted else []
    return {column: exposure for column, (exposure, _) in found.items()}, notes


def _worked(table: Table, observed: Mapping[str, Floats], exposures: Collection[str]) -> Booleans:
    given = (table.columns[name] > 0 for name in {"hours", *exposures} if name in table.columns)
    return np.asarray(np.any([*map(np.isfinite, observed.values()), *given], axis=0))


def _target_warnings(study: Study, observation: Observation) -> list[str]:
    goal = goal_of(study)
    shown = any(each.output == goal.output.name for each in observation.series)
    if (
        study.settings.forecast.target is None
        or shown
        or goal.output.name not in observation.unidentified
    ):
        return []
    return [f"The target is set aside, as these data cannot tell the {goal.label}."]


def is_rate(model: Model, series: Series) -> bool:
    return any(each.name == series.column and each.kind == "rate" for each in model.layout.columns)


def _parameters(
    study: Study,
    table: Table,
    observation: Observation,
    series: tuple[Series, ...],
    discrepancy: Discrepancy,
) -> tuple[dict[str, Parameter], tuple[str, ...]]:
    model = study.model
    used = {name for each in series for name in (*each.noise_parameters, each.scale, each.offset)}
    used |= {name for output in model.outputs for name in output.scales}
    used |= {each.about for each in observation.evidence}
    in_use = [each for each in model.parameters if each.role != "observation" or each.name in used]
    in_use += [each for component in discrepancy.components for each in component.parameters()]
    found = []
    for parameter in in_use:
        if parameter.name in observation.priors:
            prior = observation.priors[parameter.name].within(*parameter.bounds)
            parameter = replace(parameter, prior=prior)
        elif parameter.name in observation.levels:
            # A stand-in until the equations are loaded to match the level.
            level = observation.levels[parameter.name]
            prior = Prior("LogNormal", {"mu": 0.0, "sigma": level.log_sd})
            parameter = replace(parameter, prior=prior, reason=level.reason)
        found.append(parameter)
    if not table.pooled:
        return with_study_values(study, found), ()
    declared = any(parameter.site_spread for parameter in model.parameters)
    spreads = site_spreads(with_study_values(study, found, strict=False), declared)
    for name in observation.shared:
        if spread_name(name) not in study.settings.parameters:
            spreads.pop(name, None)
    return with_study_values(study, [*found, *spreads.values()]), tuple(spreads)


def _sharing_notes(
    observation: Observation, parameters: Mapping[str, Parameter], pooled: tuple[str, ...]
) -> list[str]:
    shared = [name for name in observation.shared if parameters[name].prior and name not in pooled]
    if not shared:
        return []
    labels = listed([f'"{parameters[name].label or name}"' for name in shared])
    alike = all(parameters[name].role == "observation" for name in pooled)
    return [
        f"These data cannot tell how the sites differ in {labels}, so the sites share "
        f"one value{' of each' * (len(shared) > 1)}{', and rank the levers alike' * alike}. To let "
        f"them differ, give {', '.join(map(spread_name, shared))} in [parameters]."
    ]
