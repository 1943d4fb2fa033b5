"""Compiles a whole file, checks the graph, and sorts its variables into parameters and outputs."""

from __future__ import annotations

import math
from collections import Counter

from calibrate._core.errors import InputError
from calibrate.simulators.system_dynamics.compiler import Compiler, is_stock
from calibrate.simulators.system_dynamics.constructs import shown
from calibrate.simulators.system_dynamics.graph import Circle, Variable, in_order, upstream
from calibrate.simulators.system_dynamics.request import Request, initial_name
from calibrate.simulators.system_dynamics.stocks import limit_flows
from calibrate.simulators.system_dynamics.syntax import ModelFile
from calibrate.simulators.system_dynamics.system import System


def build(file: ModelFile, request: Request) -> System:
    """The compiled model. What cannot be run is refused by the variable's name."""
    try:
        return _built(Compiler(file, request))
    except Circle as circle:
        names = ", ".join(f'"{name}"' for name in circle.names[:6])
        cause, remedy = "values", "put a stock or a delay in the loop"
        if circle.phase == "start":
            cause, remedy = "initial values", "give one of them a number to start from"
        raise InputError(
            f"{file.name}: the {cause} of {names} depend on one another in a circle; {remedy}"
        ) from None


def _built(compiler: Compiler) -> System:
    file, request = compiler.file, compiler.request
    start, step = compiler.start, compiler.step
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
    # This compiles every equation, those inside macros too.
    upstream(equations, lambda node: node.sources())
    limit_flows(compiler.stocks, compiler.uniflows)
    nodes = upstream(equations, lambda node: node.sources())
    in_order(nodes, "step")
    in_order([each for each in nodes if each.op == "state"], "start")
    # Before a rounding, the last digit of a quotient matters.
    roundings = (each for each in nodes if each.op in ("floor", "truncate"))
    for node in in_order(roundings, "step"):
        node.op = "divide_exactly" if node.op == "divide" else node.op
    for work in compiler.put_off:
        work()
    end, saved_every = (_first_value(compiler, name) for name in ("final_time", "saveper"))
    if not start <= end < math.inf:
        raise InputError(f"{file.name}: it runs from {start:g} to {end:g}; end after the start")

    variables: dict[str, Variable] = {each.name: each for each in equations}
    # A constant flow that may be cut short is both a parameter and an output.
    outputs = {name: each for name, each in variables.items() if each.definition.op != "parameter"}
    units = {variable.name: equation.unit for variable, equation in equations.items()}
    initials = {request.spelling(initial_name(name)): unit for name, unit in units.items()}
    order = [name for name in (*units, *initials) if name in compiler.parameters]
    return System(
        file=file,
        parameters={name: compiler.parameters[name] for name in order},
        structural=compiler.structural,
        outputs=outputs or variables,
        variables=variables,
        stocks=frozenset(each.name for each, equation in equations.items() if is_stock(equation)),
        units=initials | units,
        inputs=tuple(name for name in request.inputs if name in variables),
        time=compiler.time,
        start=start,
        end=end,
        step=step,
        saved_every=saved_every if saved_every > step else step,
        size=len(nodes),
        warnings=tuple(compiler.warnings),
        foreign=compiler.foreign,
    )


def _first_value(compiler: Compiler, control: str) -> float:
    value = compiler.at_start(compiler.clock[control], structural=False)
    if compiler.moves(compiler.clock[control]):
        compiler.warn(
            f"{compiler.file.name}: {shown(control)} changes during the run. The times that are "
            f"reported follow its first value, {value:g}."
        )
    return value
