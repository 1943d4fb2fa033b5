"""A stacked forecast: after the data, a share of the model's draws follow the baselines.

In such a draw the baseline sets the level and the noise. An intervention then moves that level as
far, on the link scale, as it moves the model's own, so that every table rests on the same futures.
"""

from dataclasses import dataclass, replace

import numpy as np

from calibrate._core import links
from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate.forecast import baselines
from calibrate.forecast.baseline_scores import Baseline, BaselineScores
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.local_level import local_level
from calibrate.inference.prior_draws import Draws
from calibrate.inference.problem import Problem
from calibrate.latent.component import RareEvents
from calibrate.model import families
from calibrate.model.observation import Series

# The values that a baseline needs from a site.
_LEAST_PAST = 3
# How near a level may come to an end of its range, where the link is infinite.
_EDGE = 1e-12
FORECASTERS: dict[str, baselines.Forecaster] = {
    "constant": baselines.constant,
    "trend": baselines.trend,
    "recent_level": local_level,
    "last_value": baselines.random_walk,
}


def baselines_of(problem: Problem) -> tuple[Baseline, Baseline]:
    """A constant, and "the same as lately" in the form that suits the data's period."""
    is_coarse = problem.table.axis.period in (None, "year")
    return "constant", "last_value" if is_coarse else "recent_level"


def latest_record(problem: Problem, series: Series, site: int, before: int) -> baselines.Record:
    """What a baseline reads: a site's values before a period, since the last step among them."""
    record = _record(problem, series, site, before)
    # What came before a dated change or a level shift says little of what follows it.
    steps = [step for step in problem.discrepancy.steps(series, site) if record.since(step)]
    return record.since(max(steps)) if steps else record


def sites_with_a_record(problem: Problem, series: Series, before: int) -> list[int]:
    """The sites whose values before a period are enough for a baseline."""
    sites = range(len(problem.table.sites))
    return [site for site in sites if len(_record(problem, series, site, before)) >= _LEAST_PAST]


def _record(problem: Problem, series: Series, site: int, before: int) -> baselines.Record:
    return baselines.Record.of(
        problem.timeline.positions[:before],
        problem.observed[series.column][site, :before],
        problem.exposure(series)[site, :before],
        baselines.kind_of(series),
    )


@dataclass(frozen=True, eq=False)
class StackedDraws(JointDraws):
    """Joint draws whose values hold offsets on the link scale, from the model to its baselines.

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
        periods = min(own.shape[2], self.values[key].shape[2])
        offset = self.values[key][..., -periods:]
        whole = np.broadcast_to(own, (*offset.shape[:2], own.shape[2])).copy()
        ahead, theirs = whole[..., -periods:], np.isfinite(offset)
        ahead[theirs] = links.bound(_linked(ahead[theirs], support) + offset[theirs], support)
        return whole


def stacked(own: JointDraws, scores: BaselineScores, seed: int) -> JointDraws:
    """Gives each baseline its share of the draws of a series, and of the outputs that it shows."""
    problem = own.problem
    ahead = np.s_[..., problem.timeline.fitted :]
    weighted = [each for each in problem.series if each.column in scores.weights]
    if problem.timeline.fitted == len(problem.timeline.axis):
        return own
    mixed = {each: _mixture(own, each, scores, seed) for each in weighted}
    derived = [each for each in problem.model.outputs if each.linear_in]
    names = [each.output for each in weighted] + [each.name for each in derived]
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


def _mixture(own: JointDraws, series: Series, scores: BaselineScores, seed: int) -> Floats:
    """[level or rate, draw, site, period after the data], and NaN in the model's own draws.

    A new site, or one with too short a record, follows another site in each draw.
    """
    problem, count, fitted = own.problem, len(own), own.problem.timeline.fitted
    shares = dict(sorted(scores.weights[series.column].items()))
    times, known = problem.timeline.positions[fitted:], sites_with_a_record(problem, series, fitted)
    # One order for all series and sites, so that a draw is the model's throughout where it can be.
    order = stream(seed, "stacking").permutation(count)
    ends = np.rint(count * np.cumsum(list(shares.values()))).astype(int)
    mixed = np.full((2, count, len(own.sites), len(times)), np.nan)
    for name, rows in zip(shares, np.split(order, ends), strict=False):
        if not len(rows):
            continue
        for site in known:
            record = latest_record(problem, series, site, fitted)
            rng = stream(seed, name, series.column, site)
            mixed[:, rows, site] = FORECASTERS[name](record, times, rng, len(rows))
    for site in np.setdiff1d(own.sites, known):
        others = stream(seed, "stacking", int(site)).choice(known, count)
        mixed[:, :, site] = mixed[:, np.arange(count), others]
    if scores.shifts and series.family in families.COUNTS:
        rng = stream(seed, "stacking", "shifts", series.column)
        mixed = with_shifts(mixed.swapaxes(1, 2), series, scores.shifts, rng).swapaxes(1, 2)
    return np.asarray(mixed / series.factor)


def with_shifts(
    rates: Floats, series: Series, shifts: RareEvents, rng: np.random.Generator
) -> Floats:
    """Forecasts [..., draw, period], with the level shifts that may come in them."""
    support, (count, periods) = families.support(series), rates.shape[-2:]
    # In order of time, so that a longer horizon keeps the earlier draws.
    scores = rng.normal(size=(periods, count)).T
    jumps = shifts.jumps(scores, shifts.sd, centred=support == links.POSITIVE)
    return np.asarray(links.moved(rates, jumps.cumsum(axis=1), support))


def _linked(value: Floats, support: links.Support) -> Floats:
    low, high = support
    return np.asarray(links.unbound(np.clip(value, low + _EDGE, high - _EDGE), support))
