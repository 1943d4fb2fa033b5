"""An intervention as the engine applies it: what it changes, by how much and from when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from calibrate._core.distributions import Prior
from calibrate.interventions.catalogue import Programme
from calibrate.model.definition import Lever, Model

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
    cost: float | None = None
    examples: str = ""
    caveat: str = ""
    programme: Programme | None = None
    # The share of the workforce that the programme reaches.
    reach: float = 1.0
    # The lever that it acts through, if it has just one, with a safe end.
    lever: Lever | None = None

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
    """Each parameter's least and greatest value, with any of the actions applied."""
    widest = dict(ranges)
    for action in actions:
        if action.programme and (lever := action.lever):
            low, high = widest[lever.name]
            widest[lever.name] = min(low, lever.low), max(high, lever.high)
    moves = [move for action in actions for move in action.moves if move.operation in ON_PARAMETERS]
    for move in sorted(moves, key=lambda each: ON_PARAMETERS.index(each.operation)):
        now, ends = widest[move.target], list(move.extremes)
        if move.operation == "scale":
            ends = [value * end for value in now for end in ends]
        elif move.operation == "shift":
            ends = [value + end for value in now for end in ends]
        low, high = model.parameter(move.target).bounds
        widest[move.target] = max(low, min(*now, *ends)), min(high, max(*now, *ends))
    return widest
