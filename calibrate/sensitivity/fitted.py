"""The experiments on a fit: its interventions, or its parameters and levers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from calibrate._core import links
from calibrate._core.arrays import Array, Booleans, Floats
from calibrate._core.distributions import stream
from calibrate._core.errors import InputError, unknown
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import objective, site_shares
from calibrate.inference.prior_draws import stratified
from calibrate.inference.problem import ALL_SITES, Problem
from calibrate.interventions.actions import Action, Move
from calibrate.model.equations import EMULATOR_ERROR, FUTURE_NOISE, PROCESS_NOISE
from calibrate.sensitivity.copula import Copula, Marginal, Ridge, to_scores, to_unit
from calibrate.sensitivity.experiment import POSTERIOR, REST, Column, Experiment
from calibrate.sensitivity.factors import (
    LEVER,
    Factor,
    Factors,
    factor_groups,
    lever_factor,
    over_window,
)
from calibrate.sensitivity.given_data import differ

# The most uncertain numbers that a copula is fitted to, and the least draws.
_MOST_INPUTS = 400
_LEAST_DRAWS = 1000
# The periods of the data at which the bend of the posterior's ridge is read.
_PROBED = 8
_A_DRAW = Factor(POSTERIOR, "draw", words="a joint posterior draw")


class FitExperiment(Experiment):
    """Gives each output of a forecast over the whole window, and in the periods from `first` on."""

    on = "fit"

    def __init__(
        self, joint: JointDraws, outputs: Sequence[str], first: float, *, by_site: bool
    ) -> None:
        problem, timeline = joint.problem, joint.problem.timeline
        self.joint, self.equations, self.by_site = joint, joint.equations, by_site
        self.runs_per_row = len(joint.sites)
        later = np.flatnonzero(timeline.positions >= first - 1e-9)
        once = {name for name, each in problem.study.derived.items() if each.is_single}
        self.periods = {name: later[:0] if name in once else later for name in outputs}
        whole, columns = ALL_SITES if by_site else "", []
        for name, periods in self.periods.items():
            times = ["", *(timeline.labels[period] for period in periods)]
            columns += [Column(name, time, whole) for time in times]
            columns += [Column(name, "", site) for site in joint.site_names if by_site]
        self.columns = tuple(columns)
        self.focus = self.column_of(problem.goal.output.name)
        # A new site is ranked too, but is no part of the whole.
        known = joint.known_sites() if by_site else joint
        self.shares = np.zeros(len(joint.sites))
        self.shares[: len(known.sites)] = site_shares(known)

    def _rows(self, unit: Floats) -> Array:
        """The draws that the last input picks."""
        return np.minimum((unit[:, -1] * len(self.joint)).astype(int), len(self.joint) - 1)

    def _columns(self, joint: JointDraws, intensities: Array) -> Floats:
        outputs, parts = joint.outputs(list(self.periods), joint.problem.actions, intensities), []
        for name, periods in self.periods.items():
            by_site = objective(joint, outputs[name], over_window(joint.problem.study, name))
            from_end = periods - len(joint.problem.timeline.axis)
            parts.append(np.einsum("ds,s->d", by_site, self.shares))
            parts.append(np.einsum("dsp,s->dp", outputs[name][..., from_end], self.shares))
            if self.by_site:
                parts.append(by_site)
        return np.column_stack(parts)


class InterventionExperiment(FitExperiment):
    """Varies each intervention's intensity, with the joint draw as one more factor.

    An output is taken less the same draw's output with no intervention.
    """

    varied = "interventions"

    def __init__(
        self, joint: JointDraws, key: str, outputs: Sequence[str] = (), *, over_time: bool = True
    ) -> None:
        problem = joint.problem
        if not problem.actions:
            remedy = "add [[interventions]], or give a lever its safe end in [levers]"
            if problem.study.settings.in_place:
                remedy = "all are named in in_place, so add others under [[interventions]]"
            raise InputError(
                f"{problem.study.origin}: there is no intervention to compare; {remedy}"
            )
        first = min(action.start for action in problem.actions) if over_time else np.inf
        first = np.floor(first) if problem.timeline.axis.period else first
        outputs = outputs or [problem.goal.output.name]
        before = int((problem.timeline.positions < first - 1e-9).sum())
        joint = joint.since(min(before, problem.timeline.window.start))
        super().__init__(joint, outputs, first, by_site=len(joint.sites) > 1)
        words = "intensity, uniform from 0 to 1"
        applied = (Factor(action.name, "range", 0.0, words=words) for action in problem.actions)
        self.factors, self.key = (*applied, _A_DRAW), f"{key} {self.columns}"
        self.as_fitted = self._columns(joint, np.zeros((len(joint), len(problem.actions))))
        in_percent = [each.output in problem.unidentified for each in self.columns]
        self.scale = np.divide(100, self.as_fitted, np.ones_like(self.as_fitted), where=in_percent)
        self.magnitudes = np.abs(self.scale * self.as_fitted).max(axis=0)

    def evaluate(self, unit: Floats) -> Floats:
        rows = self._rows(unit)
        change = self._columns(self.joint.take(rows), unit[:, :-1]) - self.as_fitted[rows]
        return np.asarray(self.scale[rows] * change)


class PosteriorExperiment(FitExperiment):
    """Varies parameters over their posterior, and levers over their ranges.

    All else that is uncertain is one more factor. With levers alone that is a real draw. With
    parameters, every uncertain number is an input, and a copula keeps their dependence.
    """

    def __init__(
        self, forecast: Forecast, chosen: Factors, outputs: Sequence[str], *, over_time: bool
    ) -> None:
        problem = forecast.problem
        own = forecast.own(max(len(forecast.joint), _LEAST_DRAWS)).known_sites()
        groups = _groups(own, chosen)
        names = [name for members in groups.values() for name in members]
        levers = {name: _set_lever(own, name) for name in names if name.startswith(LEVER)}
        self.varied = "levers" if len(levers) == len(names) else "parameters"
        joint = forecast.joint.known_sites() if self.varied == "levers" else own
        first = problem.timeline.positions[problem.timeline.window][0] if over_time else np.inf
        actions = tuple(action for _, action in levers.values())
        super().__init__(joint.with_actions(actions), outputs, first, by_site=False)

        uncertain = [name for members in _unknowns(own).values() for name in members]
        if self.varied == "parameters" and (rest := [n for n in uncertain if n not in names]):
            groups[REST], names = rest, names + rest
        inputs: dict[str, tuple[Factor, ...]] = {
            name: (factor,) for name, (factor, _) in levers.items()
        }
        self.marginals: dict[str, list[Marginal]] = {}
        for name in (each for each in names if each not in levers):
            support = problem.priors[name].support if name in problem.priors else links.REAL
            columns = joint.values[name].reshape(len(joint), -1).T
            self.marginals[name] = [Marginal.of(each, support) for each in columns]
            inputs[name] = (Factor(name, "prior", words="its posterior"),) * len(columns)
        self.factors = tuple(_factor(problem, name, groups[name], inputs) for name in groups)
        # Where each name's inputs begin.
        firsts = accumulate((len(inputs[name]) for name in names), initial=0)
        self.places = dict(zip(names, firsts, strict=False))
        self.levers = levers
        if self.varied == "levers":
            self.factors += (_A_DRAW,)
        self.key = f"{forecast.key} {groups} {self.columns}"

    def evaluate(self, unit: Floats) -> Floats:
        if self.copula is None:
            return self._columns(self._at(to_scores(unit), self._rows(unit)), 1.0)
        return self._columns(self._at(self._ridge.bent(to_scores(unit))), 1.0)

    def runs(self, samples: int | None, seed: int) -> tuple[Floats, Floats]:
        """With parameters, the posterior's own draws, or as many as `samples`."""
        if self.varied == "levers":
            return super().runs(samples, seed)
        count = len(self.joint)
        rows = np.linspace(0, count - 1, min(samples or count, count)).astype(int)
        return to_unit(self._scores[rows]), self._at_draws[rows]

    @cached_property
    def copula(self) -> Copula | None:
        if self.varied == "levers":
            return None
        if len(self.inputs) > _MOST_INPUTS:
            raise InputError(
                f"the forecast depends on {len(self.inputs)} uncertain numbers, and conditional "
                f"draws take up to {_MOST_INPUTS}; use delta or pawn, or fit fewer sites"
            )
        return Copula.of(self._ridge.straight, self._independent)

    @property
    def _independent(self) -> list[int]:
        """The inputs on which the data have no bearing. A seed must not move with any other."""
        return [
            at
            for at, each in enumerate(self.inputs)
            if each.kind == "range" or each.name == FUTURE_NOISE
        ]

    @cached_property
    def missed(self) -> Booleans:
        if self.copula is None:
            return super().missed
        shocks = stream(0, "copula").standard_normal(self._scores.shape)
        scores = self._ridge.bent(self.copula.scores(shocks))
        real, made = self._at_draws, self._columns(self._at(scores), 1.0)
        varies = ~self.is_constant(real.min(axis=0), real.max(axis=0))
        # One input stands for each name, as a latent path or many sites have hundreds.
        first = list(self.places.values())
        return varies & differ((self._scores[:, first], real), (scores[:, first], made))

    @cached_property
    def _scores(self) -> Floats:
        """[draw, input] of the real draws, each with levers of its own."""
        columns = []
        for name in self.places:
            if name in self.levers:
                columns.append(to_scores(stratified(len(self.joint), stream(0, name))))
            columns += [each.scores for each in self.marginals.get(name, ())]
        return np.column_stack(columns)

    @cached_property
    def _at_draws(self) -> Floats:
        return self._columns(self._at(self._scores), 1.0)

    @cached_property
    def _ridge(self) -> Ridge:
        return Ridge(self._scores, self._as_fitted, self._independent)

    def _as_fitted(self, scores: Floats) -> Floats:
        """[row, figure]: the outputs that the likelihood reads, at a few of the data's periods."""
        problem = self.joint.problem
        periods = np.unique(np.linspace(0, problem.timeline.fitted - 1, _PROBED).astype(int))
        outputs = self._at(scores).outputs(problem.likelihood_outputs).values()
        return np.hstack([each[..., periods].reshape(len(scores), -1) for each in outputs])

    def _at(self, scores: Floats, rows: Array = 0) -> JointDraws:
        """Those rows of the joint draws, with the inputs set to these scores."""
        joint = self.joint.take(np.broadcast_to(rows, len(scores)))
        values = dict(joint.values)
        for name, first in self.places.items():
            if name in self.levers:
                factor, action = self.levers[name]
                amount = factor.value(to_unit(scores[:, [first]]))
                values[action.amount_name(action.moves[0])] = amount
            else:
                own = [each.at(scores[:, n]) for n, each in enumerate(self.marginals[name], first)]
                values[name] = np.column_stack(own).reshape(values[name].shape)
        return replace(joint, values=values)


def _unknowns(joint: JointDraws) -> dict[str, list[str]]:
    """All that is uncertain in the outputs: each parameter, and each latent component whole."""
    problem = joint.problem
    scales = [name for output in problem.model.outputs for name in output.scales]
    found = {name: [name] for name in (*joint.model_values(), *scales)}
    for each in problem.discrepancy.components:
        if each.series.direct and not each.series.complement:
            innovations = each.innovations(len(problem.timeline.axis))
            found[each.name] = [*(parameter.name for parameter in each.parameters()), *innovations]
    varying = {
        name: [each for each in members if np.ptp(joint.values[each], axis=0).any()]
        for name, members in found.items()
    }
    return {name: members for name, members in varying.items() if members}


def _groups(joint: JointDraws, chosen: Factors) -> dict[str, list[str]]:
    """Each factor's members: names among the joint draws, and levers as `levers.NAME`."""
    problem, unknowns = joint.problem, _unknowns(joint)
    levers = {each.name: [LEVER + each.name] for each in problem.model.levers}
    if chosen in ("parameters", "all", "levers"):
        if groups := levers if chosen == "levers" else unknowns:
            return groups
        raise InputError(
            f"{problem.study.origin}: there is nothing to vary; give priors in [parameters], or "
            "ranges in [levers]"
        )
    # Of a lever that is also fitted, the plain name is the fitted parameter's.
    known = levers | {name: [name] for name in problem.priors} | unknowns
    known |= {name: [name] for (name,) in levers.values()}
    groups = {}
    for group, members in factor_groups(chosen).items():
        for name in members:
            if name not in known:
                keywords = ["parameters", "levers", "interventions"]
                raise unknown("factor", name, [*keywords, *known], "factors")
        groups[group] = [each for name in members for each in known[name]]
    names = [name for members in groups.values() for name in members]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f'factors: "{twice[0]}" is a part of two factors; leave one out')
    return groups


def _set_lever(joint: JointDraws, name: str) -> tuple[Factor, Action]:
    """A lever's factor, and the action that sets it to an amount among the joint draws."""
    problem, name = joint.problem, name.removeprefix(LEVER)
    (lever,) = (each for each in problem.model.levers if each.name == name)
    factor = lever_factor(lever, float(np.median(joint.values[name])))
    assert factor.prior is not None
    move = Move("set", name, factor.prior)
    return factor, Action(name, (move,), problem.resolver.default_start, "model", name)


def _factor(
    problem: Problem, name: str, members: Sequence[str], inputs: dict[str, tuple[Factor, ...]]
) -> Factor:
    own = tuple(each for member in members for each in inputs[member])
    latent = [each.name for each in problem.discrepancy.components]
    unordered = (REST, EMULATOR_ERROR, PROCESS_NOISE, FUTURE_NOISE)
    if name in unordered or (name in latent and len(own) > 1):
        return Factor(name, "draw", members=own, words=f"the posterior of {', '.join(members)}")
    if len(members) == 1:
        return replace(own[0], name=name, members=own, words=own[0].describe())
    words = "; ".join(f"{inputs[each][0].name}: {inputs[each][0].describe()}" for each in members)
    return Factor(name, "group", members=own, words=words)
