"""Interventions as the engine applies them, and how a study's or a model's are made into those."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from calibrate._core.distributions import Prior, parse_prior
from calibrate._core.errors import InputError, unknown
from calibrate.interventions import catalogue
from calibrate.interventions.catalogue import Programme
from calibrate.model.definition import Lever, Model, Options, require_within_bounds
from calibrate.model.observation import Series
from calibrate.model.table import Table, require_sites
from calibrate.settings.study import Intervention
from calibrate.study.timeline import Timeline

# "down_to" and "up_to" leave a value alone that is already beyond the target.
Operation = Literal["set", "down_to", "up_to", "scale", "shift", "reduces"]
# The order in which moves of parameters are applied.
ON_PARAMETERS = ("set", "down_to", "up_to", "scale", "shift")
# What an effect rests on: studies of real programmes, the equations alone, or the study's figure.
Basis = Literal["evidence", "model", "user"]


@dataclass(frozen=True)
class Move:
    """One change to one parameter or output, whose amount may be uncertain."""

    operation: Operation
    # A parameter, or for "reduces" an output.
    target: str
    amount: float | Prior

    @property
    def extremes(self) -> tuple[float, float]:
        if isinstance(self.amount, Prior):
            low, high = self.amount.quantile([1e-4, 1 - 1e-4])
            return float(low), float(high)
        return self.amount, self.amount


@dataclass(frozen=True)
class Action:
    """An intervention, resolved against a model: some moves, or a programme of the catalogue."""

    name: str
    moves: tuple[Move, ...]
    # A position on the timeline; minus infinity replays the whole history.
    start: float
    basis: Basis
    label: str
    # At each site. None only where it has no price of any kind.
    cost: float | None = None
    examples: str = ""
    caveat: str = ""
    programme: Programme | None = None
    # The share of the workforce that the programme reaches.
    reach: float = 1.0
    # The lever that it acts through, if it has just one, with a safe end.
    lever: Lever | None = None
    cost_per_worker: float = 0.0
    firm_cost: float = 0.0
    # The positions of the sites that are not offered it, or run it already. A new site is last.
    not_at: frozenset[int] = frozenset()

    @property
    def duty(self) -> str:
        """The rule that requires it, if one does."""
        return self.programme.duty if self.programme else ""

    @property
    def guards_life(self) -> bool:
        """Such a control is never judged by whether it pays."""
        if self.programme and not self.programme.name.startswith(catalogue.UNSTUDIED):
            return self.programme.guards_life
        return self.basis != "model" and catalogue.names_a_guard(self.name)

    def amount_name(self, move: Move) -> str:
        return f'the size of "{self.name}" ({move.operation} {move.target})'


def ratio_name(programme: Programme) -> str:
    """The name of a programme's rate ratio among the joint draws."""
    return f"the rate ratio of {programme.name}"


def share_name(hazard: str) -> str:
    """The name of a hazard's share of cases among the joint draws."""
    return f"the share of {hazard}"


def to_safe_end(lever: Lever, start: float) -> Action:
    """A lever moved over its whole range, which is the most that the model can give for it."""
    move = Move("down_to" if lever.safe == "low" else "up_to", lever.name, lever.ends[0])
    return Action(
        lever.name,
        (move,),
        start,
        "model",
        lever.label or lever.name,
        examples=lever.examples,
        caveat=lever.caveat,
        lever=lever,
    )


def reachable(
    ranges: Mapping[str, tuple[float, float]], actions: Sequence[Action], model: Model
) -> dict[str, tuple[float, float]]:
    """Each parameter's least and greatest value, with any of the actions or levers applied."""
    widest = dict(ranges)
    for lever in (action.lever for action in actions if action.programme and action.lever):
        widest[lever.name] = _holding(widest[lever.name], lever)
    moves = [move for action in actions for move in action.moves if move.operation in ON_PARAMETERS]
    for move in sorted(moves, key=lambda each: ON_PARAMETERS.index(each.operation)):
        now, ends = widest[move.target], list(move.extremes)
        if move.operation == "scale":
            ends = [value * end for value in now for end in ends]
        elif move.operation == "shift":
            ends = [value + end for value in now for end in ends]
        low, high = model.parameter(move.target).bounds
        widest[move.target] = max(low, min(*now, *ends)), min(high, max(*now, *ends))
    return widest | {lever.name: _holding(widest[lever.name], lever) for lever in model.levers}


def _holding(ends: tuple[float, float], lever: Lever) -> tuple[float, float]:
    return min(ends[0], lever.low), max(ends[1], lever.high)


@dataclass(frozen=True, eq=False)
class Resolver:
    """Checks interventions against one model, its data's series and the objective."""

    model: Model
    options: Options
    series: Sequence[Series]
    timeline: Timeline
    objective: str
    table: Table

    def all(
        self, given: Sequence[Intervention], in_place: Sequence[str], origin: str
    ) -> tuple[Action, ...]:
        """The study's interventions or else the defaults, less the programmes already in place."""
        actions = [
            self._offer(each, f'{origin}, intervention "{each.name or each.use}"') for each in given
        ]
        names = [each.name for each in actions]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f'{origin}: two interventions are called "{name}"; rename one')
        actions = actions or self._defaults()
        present = self._present(
            in_place, [*names, *(each.name for each in self._defaults())], origin
        )
        return tuple(
            each
            for each in actions
            if each.name not in present and not (each.programme and each.programme.name in present)
        )

    def _offer(self, given: Intervention, place: str) -> Action:
        """The intervention with its prices, at the sites that it is offered to."""
        action, sites = self.one(given, place), self.table.sites
        if given.cost_per_worker and not self.table.has("hours"):
            raise InputError(f"{place}: the data have no hours to count workers by; give its cost")
        if given.sites is not None:
            require_sites(given.sites, self.table, place)
            others = (at for at, site in enumerate((*sites, None)) if site not in given.sites)
            action = replace(action, not_at=frozenset(others))
        if (given.cost, given.cost_per_worker, given.firm_cost) == (None, None, None):
            return action
        return replace(
            action,
            cost=given.cost or 0.0,
            cost_per_worker=given.cost_per_worker or 0.0,
            firm_cost=given.firm_cost or 0.0,
        )

    def _present(self, in_place: Sequence[str], names: Collection[str], origin: str) -> set[str]:
        place = f"{origin}, in_place"
        for name in in_place:
            if name not in names and self.model.injury_rate is None:
                raise unknown("intervention", name, names, place)
        return {name if name in names else catalogue.find(name, place, names) for name in in_place}

    def one(self, given: Intervention, place: str) -> Action:
        """A programme of the catalogue, or the moves that the study gives."""
        if given.use is not None:
            key = catalogue.find(given.use, place, [*catalogue.programmes(), catalogue.UNSTUDIED])
            programme = catalogue.programmes().get(key) or catalogue.unstudied(given.name)
            return self._used(given, programme, place)
        moves = [
            move for name, amount in given.set.items() for move in self._set(name, amount, place)
        ]
        for name, amount in given.scale.items():
            moves.append(Move("scale", self._movable(name, place), _factor(amount, place)))
        for name, amount in given.shift.items():
            moves.append(Move("shift", self._movable(name, place), _uncertain(amount, place)))
        moves_parameters = bool(moves)
        for name, amount in given.reduces.items():
            moves.append(Move("reduces", self._output(name, place), _reduction(amount, place)))
        if not moves_parameters and all(move.target != self.objective for move in moves):
            raise InputError(
                f"{place}: it reduces {moves[0].target}, which does not bear on the objective; "
                f"reduce {self.objective} too, or change [objective]"
            )
        if moves_parameters:
            start = self.default_start
        elif self.timeline.window.start < self.timeline.fitted:
            start = -math.inf
        else:
            start = self.timeline.data_end
        if given.start is not None:
            if moves_parameters and self.model.interventions_start == "always":
                why = self.model.why_not_midway
                moved = [move.target for move in moves if move.operation != "reduces"]
                if reason := why(moved) if why else "this model cannot change midway":
                    raise InputError(f'{place}: {reason}; otherwise remove "from"')
            start = self._start(given.start, place)
        levers = [lever for lever in self.model.levers if lever.name in (m.target for m in moves)]
        caveats = [lever.caveat for lever in levers]
        if given.reduces:
            caveats.append(
                f"Its reduction is outside evidence ({given.source or 'no source given'})."
            )
        return Action(
            given.name,
            tuple(moves),
            start,
            "user",
            given.name,
            caveat=" ".join(caveats).strip(),
            lever=levers[0] if len(moves) == len(levers) == 1 and levers[0].safe else None,
        )

    def _start(self, moment: float | date, place: str) -> float:
        start = self.timeline.axis.position(moment, f"{place}, from")
        last = self.timeline.positions[-1]
        too_late = start >= last + 1 if self.timeline.axis.period else start > last
        if too_late:
            raise InputError(
                f"{place}: it starts after the forecast ends ({self.timeline.labels[-1]}); "
                "start it earlier or lengthen the horizon"
            )
        return start

    @property
    def default_start(self) -> float:
        return self.timeline.data_end if self.model.interventions_start == "data_end" else -math.inf

    def _used(self, given: Intervention, programme: Programme, place: str) -> Action:
        if self.model.injury_rate is None:
            raise InputError(
                f"{place}: the catalogue's effects are on injury rates, and {self.model.name} "
                'names none; give your own figure with "reduces"'
            )
        if self.objective != self.model.injury_rate:
            raise InputError(
                f"{place}: studies measured its effect on {self.model.injury_rate}, not on "
                f'{self.objective}; change [objective], or give your own figure with "reduces"'
            )
        return replace(
            self._of(programme),
            name=given.name or programme.name,
            label=given.name or programme.label,
            start=self.default_start if given.start is None else self._start(given.start, place),
            reach=given.reach,
        )

    def _of(self, programme: Programme) -> Action:
        levers = (each for each in self.model.levers if each.safe and each.name == programme.lever)
        return Action(
            programme.name,
            (),
            self.default_start,
            "evidence",
            programme.label,
            examples=programme.action,
            caveat=programme.caveat,
            programme=programme,
            lever=next(levers, None),
        )

    def _of_lever(self, lever: Lever) -> Action:
        """A lever's default intervention: as large as a typical programme, where it can be."""
        whole = to_safe_end(lever, self.default_start)
        if not (lever.sized_by_evidence and self.model.injury_rate):
            return whole
        caveat = f"No study measured it, so it is sized as a typical programme. {lever.caveat}"
        programme = replace(
            catalogue.unstudied(whole.label),
            name=lever.name,
            action=lever.examples,
            caveat=caveat.strip(),
            lever=lever.name,
        )
        # On any other output, the effect of that move is the equations' own.
        on_injuries = self.objective == self.model.injury_rate
        return replace(self._of(programme), basis="evidence" if on_injuries else "model")

    def _defaults(self) -> list[Action]:
        actions = [self._of_lever(lever) for lever in self.model.levers if lever.safe]
        if self.objective == self.model.injury_rate:
            actions += (self._of(e) for e in catalogue.programmes().values() if not e.duty)
        return actions + [
            Action(
                f"{option.name}={choice}",
                tuple(self._set(option.name, choice, "")),
                self.default_start,
                "model",
                f"Switch the {option.name} to {choice}",
            )
            for option in self.model.options
            if option.intervention
            for choice in option.choices
            if choice != self.options[option.name]
        ]

    def _set(self, name: str, amount: float | tuple[float, float] | str, place: str) -> list[Move]:
        if name in self.options:
            option = self.model.option(name)
            if not option.settings:
                raise InputError(
                    f'{place}: "{name}" cannot change after a fit; set it in [options]'
                )
            self.model.choose({name: str(amount)}, place)
            return [Move("set", key, value) for key, value in option.settings[str(amount)].items()]
        parameter = self.model.parameter(self._movable(name, place))
        if isinstance(amount, str):
            raise InputError(f'{place}: {name} = "{amount}" is not a number; give one')
        for end in amount if isinstance(amount, tuple) else (amount,):
            require_within_bounds(parameter, end, place)
        value = _uncertain(amount, place)
        if isinstance(value, Prior):
            value = value.within(*parameter.bounds)
        return [Move("set", name, value)]

    def _movable(self, name: str, place: str) -> str:
        if self.model.parameter(name, place).role != "model":
            raise InputError(
                f'{place}: "{name}" is not a lever; use "reduces" on an output instead'
            )
        return name

    def _output(self, name: str, place: str) -> str:
        outputs = {output.name: output.name for output in self.model.outputs}
        outputs |= {series.column: series.output for series in self.series if not series.complement}
        # Counts and their published rate are one thing, whichever the data hold.
        for column in self.model.layout.columns:
            if column.rate_of and column.name in outputs:
                outputs.setdefault(column.rate_of, outputs[column.name])
        if name not in outputs:
            raise unknown("output or observed column", name, outputs, f"{place}, reduces")
        return outputs[name]


def _uncertain(
    amount: float | tuple[float, float], place: str, dist: str = "Normal"
) -> float | Prior:
    if not isinstance(amount, tuple):
        return amount
    if amount[0] == amount[1]:
        return amount[0]
    return parse_prior({"dist": dist, "between": sorted(amount)}, place)


def _factor(amount: float | tuple[float, float], place: str) -> float | Prior:
    # A single factor may be 0. An interval is of a LogNormal, so its ends may not.
    impossible = min(amount) <= 0 if isinstance(amount, tuple) else amount < 0
    if impossible:
        raise InputError(f"{place}: a scale of {amount} is not above 0; for 20% less, give 0.8")
    return _uncertain(amount, place, "LogNormal")


def _reduction(amount: float | tuple[float, float], place: str) -> float | Prior:
    """The share that remains, which is LogNormal like a published rate ratio."""
    if not isinstance(amount, tuple) and amount <= 1:
        return 1 - amount
    if isinstance(amount, tuple) and max(amount) < 1:
        return _uncertain((1 - amount[1], 1 - amount[0]), place, "LogNormal")
    raise InputError(f"{place}: reduces by {amount}; give a share below 1, such as 0.2 for 20%")
