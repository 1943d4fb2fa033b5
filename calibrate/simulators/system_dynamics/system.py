"""A compiled model: how it is built from a file, and how each parameter reaches its outputs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from calibrate._core.errors import InputError
from calibrate.model.names import decoded
from calibrate.simulators.system_dynamics import notice
from calibrate.simulators.system_dynamics.compiler import Compiler, is_stock, shown
from calibrate.simulators.system_dynamics.graph import (
    GUARDS,
    JUMPS,
    Circle,
    Node,
    State,
    Variable,
    in_order,
    upstream,
)
from calibrate.simulators.system_dynamics.stocks import limit_flows
from calibrate.simulators.system_dynamics.syntax import ModelFile, Request, initial_name
from calibrate.simulators.system_dynamics.vensim import read_vensim
from calibrate.simulators.system_dynamics.xmile import read_xmile


class System:
    """A model's graph, with its parameters, outputs and clock.

    All names are the study's own spellings, and an array's elements are as `stock[a,b]`.
    """

    def __init__(self, file: ModelFile, request: Request) -> None:
        compiler = Compiler(file, request)
        self.file, self.time = file, compiler.time
        self.start, self.step = compiler.start, compiler.step
        equations = {
            variable: equation
            for variable, equation in compiler.equations.items()
            if not (variable.is_lookup or compiler.is_control(equation))
        }
        if not equations:
            raise InputError(f"{file.name}: it has no variables; check that it is the right file")
        for name, count in Counter(each.name for each in equations).items():
            if count > 1:
                raise InputError(f'{file.name}: two variables would be called "{name}"; rename one')
        # The count of nodes in the graph.
        self.size = len(_compile_all(compiler, equations))
        self.end = _first_value(compiler, "final_time")
        self.saved_every = max(self.step, _first_value(compiler, "saveper"))
        if not self.start <= self.end < math.inf:
            raise InputError(
                f"{file.name}: it runs from {self.start:g} to {self.end:g}; end after the start"
            )

        # Every variable that has a value, the constants too.
        self.variables = {each.name: each for each in equations}
        # A constant flow that may be cut short is both a parameter and an output.
        outputs = {each.name: each for each in equations if each.definition.op != "parameter"}
        self.outputs = outputs or self.variables
        self.stocks = {each.name for each, equation in equations.items() if is_stock(equation)}
        units = {variable.name: equation.unit for variable, equation in equations.items()}
        initials = {request.spelling(initial_name(name)): unit for name, unit in units.items()}
        self.units = initials | units
        # Each parameter's value in the file.
        order = [name for name in (*units, *initials) if name in compiler.parameters]
        self.parameters = {name: compiler.parameters[name] for name in order}
        # The parameters that shape the graph, such as a delay's order, at the values built in.
        self.structural = compiler.structural
        # The columns of the data that it reads.
        self.inputs = tuple(name for name in request.inputs if name in self.variables)
        # Where the file's own program may give other numbers.
        self.doubts = tuple(dict.fromkeys(compiler.doubts))
        # For each variable that uses a function which only PySD has, that function.
        self.foreign = compiler.foreign


def _compile_all(compiler: Compiler, variables: Collection[Variable]) -> list[Node]:
    """Every node of the finished graph. Raises Circle if they cannot be put in order."""
    # This compiles every equation, those inside macros too.
    upstream(variables)
    limit_flows(compiler.stocks, compiler.uniflows)
    nodes = upstream(variables)
    in_order(nodes, "step")
    in_order([each for each in nodes if each.op == "state"], "start")
    # Before a rounding, the last digit of a quotient matters.
    roundings = (each for each in nodes if each.op in ("floor", "truncate"))
    for node in in_order(roundings, "step"):
        if node.op == "divide":
            node.op = "divide_exactly"
    for work in compiler.put_off:
        work()
    return nodes


def _first_value(compiler: Compiler, control: str) -> float:
    value = compiler.at_start(compiler.clock[control], structural=False)
    if compiler.moves(compiler.clock[control]):
        compiler.doubts.append(
            notice("clock_changes", compiler.file.name, control=shown(control), value=value)
        )
    return value


@lru_cache(maxsize=4)
def read_model(name: str, content: bytes) -> ModelFile:
    """The file's ending tells its format. Nothing in it is run."""
    text, _ = decoded(name, content, ".mdl or XMILE")
    return read_vensim(name, text) if name.lower().endswith(".mdl") else read_xmile(name, text)


def build(file: ModelFile, request: Request) -> System:
    """The compiled model. What cannot be run is refused by the variable's name."""
    try:
        return System(file, request)
    except Circle as circle:
        names = ", ".join(f'"{name}"' for name in circle.names[:6])
        cause, remedy = "values", "put a stock or a delay in the loop"
        if circle.phase == "start":
            cause, remedy = "initial values", "give one of them a number to start from"
        raise InputError(
            f"{file.name}: the {cause} of {names} depend on one another in a circle; {remedy}"
        ) from None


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
