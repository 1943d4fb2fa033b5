"""What a set of interventions does to a model's parameters and outputs, draw by draw."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from calibrate._core.arrays import Array, Booleans, Floats
from calibrate._core.distributions import Prior, stream
from calibrate.inference.prior_draws import Draws, stratified
from calibrate.inference.problem import Problem
from calibrate.interventions.actions import ON_PARAMETERS, Action, Move, ratio_name, share_name
from calibrate.interventions.catalogue import Programme
from calibrate.latent.changes import STEP_SD, DatedChange
from calibrate.model.definition import Lever, Model
from calibrate.model.equations import SAME_TIME, Equations, Schedule

# Each action with its intensity from 0 to 1, [draw, site]; one site may serve for all.
Dosed = Sequence[tuple[Action, Floats]]
# The multiples of a lever's gap that are run, 1 among them.
_FACTORS = np.concatenate([np.linspace(0, 1, 21), np.linspace(1, 3, 12)[1:]])


def draw_amounts(problem: Problem, count: int, seed: int) -> Draws:
    """[draw, site] of all that is uncertain about the interventions; one site serves for all."""
    priors: dict[str, Prior] = {}
    amounts: Draws = {}
    for action in problem.actions:
        for move in action.moves:
            if isinstance(move.amount, Prior):
                priors[action.amount_name(move)] = move.amount
        if action.programme:
            priors[ratio_name(action.programme)] = action.programme.ratio
        if action.programme and (hazard := action.programme.hazard):
            shapes, name = problem.causes.share(hazard), share_name(hazard)
            amounts[name] = stream(seed, name).beta(*shapes, (count, len(shapes[0])))
    for name, prior in priors.items():
        chances = np.clip(stratified(count, stream(seed, name)), 1e-4, 1 - 1e-4)
        amounts[name] = prior.quantile(chances)[:, None]
    return amounts


def learned_ratios(problem: Problem, values: Draws) -> Draws:
    """[draw, 1]: the rate ratio of each programme on offer that a dated change has tried."""
    ratios: Draws = {}
    for programme in (each.programme for each in problem.actions if each.programme):
        if tried := [each for each in problem.discrepancy.changes() if each.programme == programme]:
            ratios[ratio_name(programme)] = _learned(problem, values, programme, tried)
    return ratios


def _learned(
    problem: Problem, values: Draws, programme: Programme, tried: Sequence[DatedChange]
) -> Floats:
    """The firm's own steps, joined with the catalogue's ratio."""
    for change in tried:
        if problem.priors.get(change.name) != change.weak_prior:
            # Its own prior has already said all that is known from elsewhere.
            ratio: Floats = 1 + np.expm1(change.size(values)) / programme.national_share
            return ratio.clip(0.0)

    def log_likelihood(ratios: Floats) -> Floats:
        """Each step's posterior, taken as normal, with its prior divided out."""
        total = np.zeros(len(ratios))
        for change in tried:
            draws, share = values[change.name], 1.0
            if programme.hazard:
                by_site = values[share_name(programme.hazard)].mean(axis=0)
                treated = np.isfinite(change.starts)
                share = programme.part * np.resize(by_site, len(treated))[treated].mean()
            steps = np.log1p(share * (ratios - 1))
            precision = max(1 / draws.var() - (STEP_SD * change.unit) ** -2, 0.0)
            total += steps * draws.mean() / draws.var() - precision * steps**2 / 2
        return total

    return programme.ratio_given(log_likelihood, programme.ratio.cdf(values[ratio_name(programme)]))


def prorated(problem: Problem, actions: Sequence[Action]) -> list[tuple[float, list[Action]]]:
    """Weighted plans whose starts fall between periods, and whose mean stands for these actions.

    For each part of a period, an action has begun in that period or begins with the next.
    """
    inside = [each.start % 1 for each in actions if math.isfinite(each.start)]
    if problem.timeline.axis.period is None or not any(inside):
        return [(1.0, list(actions))]
    return [
        (end - part, [replace(each, start=_edge(each.start, part)) for each in actions])
        for part, end in pairwise(sorted({0.0, *inside, 1.0}))
    ]


def _edge(start: float, part: float) -> float:
    if not math.isfinite(start):
        return start
    return float(math.ceil(start) if start % 1 > part else math.floor(start))


@dataclass(frozen=True, eq=False)
class Stage:
    """A site from one start date to the next. Each array is [draw, site]."""

    # What the equations read.
    values: Draws
    # The part of the programmes' rate ratios that goes through no lever.
    rate_ratio: Array


@dataclass(frozen=True, eq=False)
class Plan:
    """Some interventions, each at an intensity, on a set of joint draws."""

    problem: Problem
    equations: Equations
    draws: Draws
    actions: Dosed

    def stages(self, fitted: Draws) -> dict[float, Stage]:
        """By the position at which each starts, from minus infinity on."""
        starts = {
            action.start
            for action, _ in self.actions
            if action.programme or any(move.operation in ON_PARAMETERS for move in action.moves)
        }
        return {start: self._stage(fitted, start) for start in sorted({-math.inf, *starts})}

    def factors(self, stages: Mapping[float, Stage], last: int = 0) -> dict[str, Array]:
        """What multiplies each output that is reduced directly, [draw, site, period].

        With `last`, for only so many of the last periods.
        """
        timeline, factors = self.problem.timeline, {}
        times, positions = timeline.times[-last:], timeline.positions[-last:]
        injuries = self.problem.model.injury_rate
        if injuries and any(action.programme for action, _ in self.actions):
            ratio: Array = 1.0
            for start, stage in stages.items():
                started = times >= start * timeline.time_per_position - SAME_TIME
                ratio = np.where(started, np.asarray(stage.rate_ratio)[..., None], ratio)
            factors[injuries] = ratio
        for action, degree, move in self._moves("reduces", self.actions):
            cut = degree * (1 - self._amount(action, move))
            started = positions >= action.start - SAME_TIME
            left = np.where(started, 1 - cut[..., None], 1.0)
            factors[move.target] = factors.get(move.target, 1.0) * left
        return factors

    def _stage(self, fitted: Draws, start: float) -> Stage:
        begun = [(a, degree) for a, degree in self.actions if a.start <= start and degree.any()]
        values = dict(fitted)
        for operation in ON_PARAMETERS:
            for action, degree, move in self._moves(operation, begun):
                now, bounds = values[move.target], self.problem.parameters[move.target].bounds
                target = np.clip(_target(operation, now, self._amount(action, move)), *bounds)
                values[move.target] = now + degree * (target - now)
        direct: Array = 1.0
        for action, ratio in self._rate_ratios(begun):
            if lever := action.lever:
                factor, rest = self._split(ratio, lever)
                now = values[lever.name]
                values[lever.name] = _moved(lever, now, factor)
                ratio = np.where(_has_room(lever, now), rest, 1.0)
            direct = direct * ratio
        return Stage(values, direct)

    def _split(self, ratio: Floats, lever: Lever) -> tuple[Floats, Floats]:
        """The multiple of a lever's gap that gives a typical site a rate ratio, and what is left.

        The gap is that between the lever and its safe end. So a site that is near that end gains
        little, and a second programme on the lever has less left to work on.
        """
        problem, wanted = self.problem, np.log(ratio)
        options, time = tuple(problem.study.options.items()), float(problem.times[-1])
        log_ratios = _response(problem.model, options, self.equations, lever, time)
        carried = np.clip(wanted, log_ratios[0], log_ratios[-1])
        factor = np.where(wanted == 0, 1.0, np.interp(carried, log_ratios, _FACTORS))
        return factor, np.exp(wanted - carried)

    def _rate_ratios(self, begun: Dosed) -> Iterator[tuple[Action, Floats]]:
        """Each programme's rate ratio at a typical site, for its reach and its hazard's share."""
        uses = {action.programme.name: action for action, _ in begun if action.programme}
        for action in uses.values():
            programme = action.programme
            assert programme is not None
            # A programme that is listed twice can reach the whole workforce only once.
            reached = sum(d * each.reach for each, d in begun if each.programme == programme)
            affected = np.minimum(reached, 1.0)
            if programme.hazard:
                affected = affected * programme.part * self.draws[share_name(programme.hazard)]
            yield action, 1 - affected * (1 - self.draws[ratio_name(programme)])

    def _moves(self, operation: str, actions: Dosed) -> Iterator[tuple[Action, Floats, Move]]:
        for action, degree in actions:
            yield from ((action, degree, m) for m in action.moves if m.operation == operation)

    def _amount(self, action: Action, move: Move) -> Array:
        uncertain = isinstance(move.amount, Prior)
        return self.draws[action.amount_name(move)] if uncertain else move.amount


def _target(operation: str, now: Floats, amount: Array) -> Array:
    match operation:
        case "down_to":
            return np.minimum(now, amount)
        case "up_to":
            return np.maximum(now, amount)
        case "scale":
            return now * amount
        case "shift":
            return now + amount
    return amount


def _has_room(lever: Lever, value: Floats) -> Booleans:
    """Whether a lever is still short of its safe end."""
    safe, unsafe = lever.ends
    return np.asarray((value - safe) / (unsafe - safe) > 0)


def _moved(lever: Lever, value: Floats, factor: Floats) -> Floats:
    """The lever with its gap multiplied. It is never taken further out of its range."""
    ends = np.minimum(value, lever.low), np.maximum(value, lever.high)
    new = np.clip(value + (value - lever.ends[0]) * (factor - 1), *ends)
    return np.where(_has_room(lever, value), new, value)


@lru_cache(maxsize=16)
def _response(
    model: Model,
    options: tuple[tuple[str, str], ...],
    equations: Equations,
    lever: Lever,
    time: float,
) -> Floats:
    """The typical site's log rate ratio at each multiple of the lever's gap.

    Studies measure a mean over sites, so this is one over draws of the default priors.
    """
    assert model.injury_rate is not None
    count = equations.batching.samples // 8
    sites = {name: np.full(count, value) for name, value in model.defaults(dict(options)).items()}
    for each in model.parameters:
        if each.prior and each.name in sites:
            chances = (stream(0, "typical site", each.name).permutation(count) + 0.5) / count
            sites[each.name] = each.prior.quantile(chances)
    grid = _moved(lever, sites[lever.name], _FACTORS[:, None])
    values = {name: np.tile(each, len(_FACTORS)) for name, each in sites.items()}
    schedule = Schedule(values | {lever.name: grid.ravel()})
    rates = equations.run_many(schedule, np.array([time]), [model.injury_rate])[model.injury_rate]
    logs = np.log(rates).reshape(grid.shape).mean(axis=1)
    # Interpolation needs a rising curve.
    return np.asarray(np.maximum.accumulate(logs - logs[_FACTORS == 1]))
