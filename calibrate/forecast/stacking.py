"""A stacked forecast: after the data, a share of the model's draws follow its plain rivals.

In such a draw the rival sets the level and the noise. An intervention then moves that level as far,
on the link scale, as it moves the model's own, so that every table rests on the same futures.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from calibrate._core import links
from calibrate._core.arrays import Floats, Integers
from calibrate._core.distributions import stream
from calibrate.forecast import baselines
from calibrate.forecast.baseline_scores import Baseline, Weights
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.local_level import local_level
from calibrate.inference.prior_draws import Draws
from calibrate.inference.problem import Problem
from calibrate.latent.changes import DatedChange
from calibrate.latent.events import Shifts
from calibrate.model import families
from calibrate.model.observation import Series

# The values that a rival needs from a site.
_LEAST_PAST = 3
# How near a level may come to an end of its range, where the link is infinite.
_EDGE = 1e-12
_FORECASTERS = {
    "constant": baselines.constant,
    "recent_level": local_level,
    "last_value": baselines.random_walk,
}


def rivals_of(problem: Problem) -> tuple[Baseline, Baseline]:
    """A constant, and "the same as lately" in the form that suits the data's period."""
    is_coarse = problem.table.axis.period in (None, "year")
    return "constant", "last_value" if is_coarse else "recent_level"


def rival_forecast(
    rival: Baseline,
    problem: Problem,
    series: Series,
    site: int,
    ahead: slice,
    draws: int,
    seed: int,
) -> baselines.BaselineForecast:
    """A rival's draws for the periods `ahead`, from the site's data before them alone."""
    times, observed = problem.timeline.positions, problem.observed[series.column][site]
    exposure = problem.exposure(series)[site]
    past = _usable(problem, series, site, ahead.start)
    for start in _steps(problem, series, site):
        # What came before a step says little of what follows it.
        since = past[times[past] >= start]
        past = since if len(since) else past
    record = times[past], observed[past], exposure[past]
    forecaster = _FORECASTERS[rival]
    rng, kind = stream(seed, rival, series.column, site), baselines.kind_of(series)
    return forecaster(*record, times[ahead], np.nan_to_num(exposure[ahead]), kind, rng, draws)


def sites_with_a_record(problem: Problem, series: Series, before: int) -> list[int]:
    """The sites whose values before a period are enough for a rival."""
    sites = range(len(problem.table.sites))
    return [site for site in sites if len(_usable(problem, series, site, before)) >= _LEAST_PAST]


def _usable(problem: Problem, series: Series, site: int, before: int) -> Integers:
    values, exposure = problem.observed[series.column][site], problem.exposure(series)[site]
    return np.flatnonzero(np.isfinite(values[:before]) & (exposure[:before] > 0))


def _steps(problem: Problem, series: Series, site: int) -> Iterator[float]:
    """The positions of the site's dated changes, and of the level shifts found in its data."""
    for component in problem.discrepancy.of(series):
        if isinstance(component, DatedChange):
            yield component.starts[site]
        elif isinstance(component, Shifts):
            own = [each.period for each in component.prior.found if each.site in (None, site)]
            yield from problem.timeline.positions[own]


@dataclass(frozen=True, eq=False)
class StackedDraws(JointDraws):
    """Joint draws whose values hold offsets on the link scale, from the model to its rivals.

    Each is [draw, site, period after the data], and NaN in the model's own draws.
    """

    # The scale of each output that has an offset.
    supports: tuple[tuple[str, links.Support], ...] = ()

    def _site_outputs(self, raw: Draws) -> Draws:
        outputs = super()._site_outputs(raw)
        return outputs | {
            name: self._moved(outputs[name], f"output {name}", support)
            for name, support in self.supports
            if name in outputs
        }

    def level(self, series: Series, outputs: Draws) -> Floats:
        own = super().level(series, outputs)
        return self._moved(own, f"level {series.column}", families.support(series))

    def observe(self, series: Series, outputs: Draws, rng: np.random.Generator) -> Floats:
        values, key = super().observe(series, outputs, rng), f"rate {series.column}"
        if key not in self.values:
            return values
        rate = self._moved(self.level(series, outputs), key, families.support(series))
        theirs = np.isfinite(values)
        theirs[..., : self.problem.timeline.fitted] = False
        theirs[..., self.problem.timeline.fitted :] &= np.isfinite(self.values[key])
        exposure = np.broadcast_to(self.exposure(series.exposure), values.shape)[theirs]
        kind = baselines.kind_of(series)
        values[theirs] = baselines.recorded(series.factor * rate[theirs], exposure, kind, rng)
        return values

    def with_offset(
        self, key: str, own: Floats, theirs: Floats, support: links.Support
    ) -> "StackedDraws":
        """With the offset that leads from `own` to `theirs`, both after the data."""
        offset = _linked(theirs, support) - _linked(own, support)
        return replace(self, values=self.values | {key: offset})

    def _moved(self, own: Floats, key: str, support: links.Support) -> Floats:
        if key not in self.values:
            return own
        offset = self.values[key]
        whole = np.broadcast_to(own, (*offset.shape[:2], own.shape[2])).copy()
        ahead, theirs = whole[..., self.problem.timeline.fitted :], np.isfinite(offset)
        ahead[theirs] = links.bound(_linked(ahead[theirs], support) + offset[theirs], support)
        return whole


def stacked(own: JointDraws, weights: Weights, seed: int) -> JointDraws:
    """Gives each rival its share of the draws of a series, and of the outputs that it shows."""
    problem = own.problem
    ahead = np.s_[..., problem.timeline.fitted :]
    leaning = [each for each in problem.series if each.column in weights]
    if problem.timeline.fitted == len(problem.timeline.axis):
        return own
    mixed = {each: _mixture(own, each, weights, seed) for each in leaning}
    derived = [each for each in problem.model.outputs if each.linear_in]
    names = [each.output for each in leaning] + [each.name for each in derived]
    names = list(dict.fromkeys(names + [name for each in derived for name, _ in each.linear_in]))
    before = {name: each[ahead] for name, each in own.outputs(names).items()}

    wanted: dict[str, tuple[Floats, links.Support]] = {}
    for series, (level, _) in mixed.items():
        if not (series.scale or series.offset):
            shown = 1 - level if series.complement else level
            wanted.setdefault(series.output, (shown, families.support(series)))
    for output in derived:
        parts = [(name, slope) for name, slope in output.linear_in if name in wanted]
        if parts and output.name not in wanted:
            steps = np.array([slope * (wanted[name][0] - before[name]) for name, slope in parts])
            step = np.where(np.isnan(steps).all(axis=0), np.nan, np.nansum(steps, axis=0))
            wanted[output.name] = before[output.name] + step, wanted[parts[0][0]][1]

    supports = tuple((name, support) for name, (_, support) in wanted.items())
    joint = StackedDraws(problem, own.equations, own.values, own.sites, supports)
    for name, (theirs, support) in wanted.items():
        joint = joint.with_offset(f"output {name}", before[name], theirs, support)
    # What is left for a series is its own scale, and any discrepancy that its output lacks.
    outputs = joint.outputs(names)
    for series, (level, rate) in mixed.items():
        support, now = families.support(series), joint.level(series, outputs)[ahead]
        joint = joint.with_offset(f"level {series.column}", now, level, support)
        joint = joint.with_offset(f"rate {series.column}", level, rate, support)
    return joint


def _mixture(own: JointDraws, series: Series, weights: Weights, seed: int) -> Floats:
    """[level or rate, draw, site, period after the data], and NaN in the model's own draws.

    A new site, or one with too short a record, follows another site in each draw.
    """
    problem, shares, count = own.problem, dict(sorted(weights[series.column].items())), len(own)
    ahead = slice(problem.timeline.fitted, len(problem.timeline.axis))
    known = sites_with_a_record(problem, series, ahead.start)
    # One order for all series and sites, so that a draw is the model's throughout where it can be.
    order = stream(seed, "stacking").permutation(count)
    ends = np.rint(count * np.cumsum(list(shares.values()))).astype(int)
    mixed = np.full((2, count, len(own.sites), ahead.stop - ahead.start), np.nan)
    for rival, rows in zip(shares, np.split(order, ends), strict=False):
        for site in known if len(rows) else ():
            drawn = rival_forecast(rival, problem, series, site, ahead, len(rows), seed)
            mixed[:, rows, site] = drawn.level, drawn.rate
    for site in np.setdiff1d(own.sites, known):
        others = stream(seed, "stacking", int(site)).choice(known, count)
        mixed[:, :, site] = mixed[:, np.arange(count), others]
    return np.asarray(mixed / series.factor)


def _linked(value: Floats, support: links.Support) -> Floats:
    low, high = support
    return np.asarray(links.unbound(np.clip(value, low + _EDGE, high - _EDGE), support))
