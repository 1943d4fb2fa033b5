"""How each parameter reaches the outputs: smoothly, through a jump, or only at the start."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from calibrate.simulators.system_dynamics.graph import Node, State, upstream
from calibrate.simulators.system_dynamics.operations import GUARDS, JUMPS
from calibrate.simulators.system_dynamics.system import System


class Jumps(NamedTuple):
    """Parameters that act through a condition, a rounding or the time of an event."""

    # Those that act in no other way, so that their gradient is 0.
    only: set[str]
    # Those that act smoothly too, so that their gradient leaves a part out.
    partly: set[str]


def find_jumps(system: System, outputs: Iterable[str]) -> Jumps:
    targets = [system.outputs[name] for name in outputs]
    nodes = upstream(targets, lambda node: (*_smooth(node), *_jumping(node)))
    jumping = _parameters(
        [each for node in nodes for each in _jumping(node)],
        lambda node: (*_smooth(node), *_jumping(node)),
    )
    smooth = _parameters(targets, _smooth)
    return Jumps(jumping - smooth, jumping & smooth)


def only_at_start(system: System) -> set[str]:
    """The parameters that set initial values and are never read again."""
    targets = list(system.outputs.values())
    later = _parameters(targets, lambda n: n.updates if isinstance(n, State) else n.needs("step"))
    return _parameters(targets, lambda node: node.sources()) - later


def _parameters(targets: Sequence[Node], sources: Callable[[Node], Iterable[Node]]) -> set[str]:
    return {node.value for node in upstream(targets, sources) if node.op == "parameter"}


def _jumping(node: Node) -> tuple[Node, ...]:
    if node.op in JUMPS or (node.op == "lookup" and node.value.is_stepped):
        return node.arguments
    return node.arguments[:1] if node.op == "choose" else ()


def _smooth(node: Node) -> tuple[Node, ...]:
    if node.op in ("choose", "gate"):
        return node.arguments[1:]
    return () if node.op in GUARDS or _jumping(node) else node.sources()
