"""Joint draws of the parameters and of all that the future adds to them.

That is the latent components' next innovations, a new site's values and the size of each uncertain
intervention. Plans are compared on the same draws, as common random numbers.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from calibrate._core import links
from calibrate._core.arrays import Array, Booleans, Floats
from calibrate._core.distributions import stream
from calibrate.forecast.plans import Dosed, Plan, Stage, draw_amounts, learned_ratios, prorated
from calibrate.forecast.running import require_finite
from calibrate.inference import response
from calibrate.inference.prior_draws import Draws, at_sites
from calibrate.inference.problem import NEW_SITE, Problem
from calibrate.interventions.actions import Action
from calibrate.latent.discrepancy import Designs
from calibrate.model import families
from calibrate.model.equations import (
    EMULATOR_ERROR,
    FUTURE_NOISE,
    PROCESS_NOISE,
    Equations,
    Schedule,
)
from calibrate.model.observation import Series, by_site_name
from calibrate.study.derived import sources_of


@dataclass(frozen=True, eq=False)
class JointDraws:
    """Draws from a prior or a posterior, each complete enough to run the model to the horizon."""

    problem: Problem
    equations: Equations
    # [draw, site, ...], with a site axis of 1 for what all sites share.
    values: Draws
    # Positions among the table's sites. One past the last is a new site.
    sites: tuple[int, ...]
    # Outputs and levels hold only this many of the last periods. With 0 they hold all.
    last: int = field(default=0, kw_only=True)

    @classmethod
    def of(cls, problem: Problem, equations: Equations, draws: Draws, seed: int) -> Self:
        """Completes draws of the parameters. Each part has its own stream, so scenarios agree."""
        count = len(next(iter(draws.values())))
        by_site = {by_site_name(name) for name in problem.pooled}
        values = {name: each[:, None] for name, each in draws.items() if name not in by_site}
        values |= {name: np.full((count, 1), value) for name, value in problem.fixed.items()}
        for name in problem.pooled:
            scores = stream(seed, "new site", name).normal(size=(count, 1))
            new = at_sites(problem, draws, name, scores)
            values[name] = np.hstack([draws[by_site_name(name)], new])
        if (noise := draws.get(PROCESS_NOISE)) is not None:
            new = stream(seed, "new site", PROCESS_NOISE).normal(size=noise[:, :1].shape)
            values[PROCESS_NOISE] = np.hstack([noise, new]) if problem.table.pooled else noise
            shape = values[PROCESS_NOISE].shape[:2]
            values[FUTURE_NOISE] = stream(seed, FUTURE_NOISE).normal(size=shape)
        for name, length in problem.discrepancy.innovations(len(problem.timeline.axis)).items():
            # Drawn in order of time, so that a longer horizon keeps the earlier innovations.
            past = values.get(name, np.empty((count, 1, 0)))
            future = stream(seed, "future", name).normal(size=(length - past.shape[2], count, 1))
            values[name] = np.concatenate([past, np.moveaxis(future, 0, 2)], axis=2)
        values |= draw_amounts(problem, count, seed)
        values |= learned_ratios(problem, values)
        sites = list(range(len(problem.table.sites)))
        if problem.table.pooled:
            sites.append(len(sites))
        return cls(problem, equations, values, tuple(sites))

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def site_names(self) -> list[str]:
        names = (*self.problem.table.sites, NEW_SITE)
        return [names[site] for site in self.sites]

    @property
    def is_open(self) -> Booleans:
        return self.problem.is_open[list(self.sites)]

    def offered(self, action: Action) -> Booleans:
        """[site]: where the action is on offer, and so where it has any effect."""
        return np.array([site not in action.not_at for site in self.sites])

    def dosed(self, actions: Sequence[Action], intensities: Array = 1.0) -> Dosed:
        """Each action with its intensity [draw, action], which is 0 where it is not on offer."""
        degrees = np.broadcast_to(intensities, (len(self), len(actions))).T[..., None]
        # Sites that are treated alike may share their runs of the model.
        offers = (at if len(set(at)) > 1 else at[:1] for at in map(self.offered, actions))
        return [(a, d * at) for a, d, at in zip(actions, degrees, offers, strict=True)]

    def take(self, rows: Any) -> Self:
        taken = replace(self, values={name: each[rows] for name, each in self.values.items()})
        return self._sharing_effects(taken, rows)

    def since(self, period: int) -> Self:
        """The same draws, with outputs from that period on, where no derived one needs the rest."""
        if self.problem.study.derived:
            return self
        if self.problem.headline:
            # Once, and not by each thread that runs a plan.
            self._effect(self.problem.headline)
        last = len(self.problem.timeline.axis) - period
        return self._sharing_effects(replace(self, last=last), np.s_[..., -last:])

    def _sharing_effects(self, other: Self, part: Any) -> Self:
        for column, effect in list(self._effects.items()):
            other._effects[column] = None if effect is None else np.ascontiguousarray(effect[part])
        return other

    def in_window(self, output: Floats) -> Floats:
        """The window's periods, of an output that may lack the first ones."""
        window, lacks = (
            self.problem.timeline.window,
            len(self.problem.timeline.axis) - output.shape[-1],
        )
        return output[..., window.start - lacks : window.stop - lacks]

    def with_actions(self, actions: tuple[Action, ...]) -> Self:
        """The same draws, for other interventions whose amounts are all known."""
        return replace(self, problem=replace(self.problem, actions=actions))

    def at_sites(self, sites: Sequence[int]) -> Self:
        columns = [self.sites.index(site) for site in sites]
        values = {
            name: each[:, columns] if each.shape[1] > 1 else each
            for name, each in self.values.items()
        }
        return replace(self, values=values, sites=tuple(sites))

    def at_site(self, site: int) -> Self:
        return self.at_sites([site])

    def known_sites(self) -> Self:
        return self.at_sites(range(len(self.problem.table.sites)))

    def model_values(self) -> Draws:
        """All that the equations read."""
        names = (*self.problem.model_inputs, EMULATOR_ERROR, PROCESS_NOISE, FUTURE_NOISE)
        return {name: self.values[name] for name in names if name in self.values}

    def exposure(self, column: str | None) -> Floats:
        """[site, period]. A finished site has no future, and a new one the middle open site's."""
        if column not in self._exposures:
            self._exposures[column] = self._exposure(column)
        return self._exposures[column].copy()

    @cached_property
    def _exposures(self) -> dict[str | None, Floats]:
        return {}

    def _exposure(self, column: str | None) -> Floats:
        timeline = self.problem.timeline
        if column is None:
            past = np.arange(len(timeline.axis)) < timeline.fitted
            return np.where(self.is_open[:, None] | past, 1.0, np.nan)
        known = self.problem.exposures[column]
        new = np.full(len(timeline.axis), np.nan)
        if len(known) in self.sites and np.isfinite(known[:, timeline.fitted :]).any():
            new[timeline.fitted :] = np.ceil(np.nanmedian(known[:, timeline.fitted :], axis=0))
        return np.vstack([known, new])[list(self.sites)]

    def outputs(
        self,
        names: Sequence[str],
        actions: Sequence[Action] = (),
        intensities: Array = 1.0,
        *,
        strict: bool = True,
    ) -> Draws:
        """[draw, site, period] with each action applied to a degree from 0 to 1, [draw, action]."""
        total: Draws = {}
        derived, window = self.problem.study.derived, self.problem.timeline.window
        for share, some in prorated(self.problem, actions):
            found = self._outputs(sources_of(names, derived), some, intensities, strict)
            for name, each in found.items():
                total[name] = each if share == 1 else total.get(name, 0.0) + share * each
        return {
            name: derived[name].of_runs(total, window, strict) if name in derived else total[name]
            for name in names
        }

    def _outputs(
        self, names: Sequence[str], actions: Sequence[Action], intensities: Array, strict: bool
    ) -> Draws:
        timeline = self.problem.timeline
        plan = Plan(self.problem, self.equations, self.values, self.dosed(actions, intensities))
        stages = plan.stages(self.model_values())
        outputs = self._site_outputs(self._run(names, stages, strict))
        for name, factor in plan.factors(stages, self.last).items():
            if name in outputs:
                outputs[name] = outputs[name] * factor
        shape = (len(self), len(self.sites), self.last or len(timeline.axis))
        return {name: np.broadcast_to(output, shape) for name, output in outputs.items()}

    def _site_outputs(self, raw: Draws) -> Draws:
        return response.site_outputs(self.problem, raw, self.values, self._effect, np)

    def level(self, series: Series, outputs: Draws) -> Floats:
        """The series' expected value for a unit of exposure, [draw, site, period]."""
        level = response.level(self.problem, series, outputs, self.values, self._effect, np)
        if families.support(series) == (0.0, 1.0):
            level = np.clip(level, 0, 1)
        return np.asarray(level)

    def underlying(self, series: Series, outputs: Draws) -> Floats:
        """The level without what comes and goes, such as seasons and outliers."""
        components = self.problem.discrepancy.of(series)
        by = sum(each.passing(self.values, self._designs[each.name]) for each in components)
        return np.asarray(links.moved(self.level(series, outputs), -by, families.support(series)))

    def observe(self, series: Series, outputs: Draws, rng: np.random.Generator) -> Floats:
        """The series with its noise, [draw, site, period]; NaN where its exposure is unknown."""
        exposure = self.exposure(series.exposure) * self.problem.reported(series)[0]
        return self.drawn(series, self.level(series, outputs), exposure, rng)

    @property
    def unreported(self) -> Floats:
        """[site, period]: the hours that the file still lacks. A new site has none."""
        return np.pad(self.problem.unreported, ((0, 1), (0, 0)))[list(self.sites)]

    def late_cases(self, series: Series, outputs: Draws, rng: np.random.Generator) -> Floats:
        """The nowcast of a count: its cases that have happened and are not yet on record.

        They are [draw, site, elapsed period], and those of the unreported hours are among them.
        """
        timeline = self.problem.timeline
        past = np.s_[..., timeline.fitted - timeline.elapsed : timeline.fitted]
        shares, log_sds = (each[past] for each in self.problem.reported(series))
        # All the shares come from one estimate of the delay, so they err together.
        shares = np.minimum(shares * np.exp(log_sds * rng.normal(size=(len(self), 1, 1))), 1)
        exposure = np.nan_to_num(self.exposure(series.exposure)[past]) * (1 - shares)
        exposure += self.unreported[past] * (series.exposure == "hours")
        if not exposure.any():
            return exposure
        return np.nan_to_num(self.drawn(series, self.level(series, outputs)[past], exposure, rng))

    def drawn(
        self, series: Series, level: Floats, exposure: Floats, rng: np.random.Generator
    ) -> Floats:
        """Values of a series at this level and exposure; NaN where either is unknown."""
        known = np.isfinite(exposure) & np.isfinite(level)
        exposure = np.nan_to_num(exposure)
        noise = response.noise(series, self.values)
        given = families.arguments(series, np.where(known, level, 0.5), exposure, noise, np)
        return np.where(known, families.draw(series, given, exposure, rng), np.nan)

    def _effect(self, series: Series) -> Floats | None:
        """No intervention changes it, so every plan shares it."""
        if series.column not in self._effects:
            effect = self.problem.discrepancy.effect(series, self.values, self._designs)
            self._effects[series.column] = None if effect is None else effect[..., -self.last :]
        return self._effects[series.column]

    @cached_property
    def _effects(self) -> dict[str, Floats | None]:
        return {}

    @cached_property
    def _designs(self) -> Designs:
        return self.problem.discrepancy.designs(len(self.problem.timeline.axis), self.sites)

    def _run(self, names: Sequence[str], stages: Mapping[float, Stage], strict: bool) -> Draws:
        problem, count = self.problem, len(self)
        sites = max(each.shape[1] for stage in stages.values() for each in stage.values.values())

        def flat(stage: Stage) -> Draws:
            return {
                name: np.broadcast_to(each, (count, sites, *each.shape[2:])).reshape(
                    -1, *each.shape[2:]
                )
                for name, each in stage.values.items()
            }

        changes = tuple(
            (np.full(count * sites, start * problem.timeline.time_per_position), flat(stage))
            for start, stage in stages.items()
            if math.isfinite(start)
        )
        schedule = Schedule(flat(stages[-math.inf]), changes)
        raw = self.equations.run_many(schedule, problem.times, names)
        if strict:
            require_finite(raw, schedule.stages[-1], self.equations, problem.times)
        return {
            name: each.reshape(count, sites, -1)[..., -self.last :] for name, each in raw.items()
        }
