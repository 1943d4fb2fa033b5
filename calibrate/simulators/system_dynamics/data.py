"""Data variables, whose values are a column of the study's table."""

from typing import Any

from calibrate._core.arrays import Floats
from calibrate.simulators.system_dynamics.graph import Node, held
from calibrate.simulators.system_dynamics.lookups import look_up
from calibrate.simulators.system_dynamics.scope import Scope
from calibrate.simulators.system_dynamics.syntax import Equation, Refusal, Table

_BETWEEN_TIMES: dict[str, Any] = {
    "": "continuous",
    ":INTERPOLATE:": "continuous",
    ":HOLD BACKWARD:": "discrete",
    ":LOOK FORWARD:": "forward",
}


def column(scope: Scope, equation: Equation, times: Floats, values: Floats) -> Node:
    """A series over time, which stays level beyond both ends."""
    if equation.data not in _BETWEEN_TIMES:
        raise Refusal(f"is {equation.data} data; make it :INTERPOLATE: or :HOLD BACKWARD:")
    table = Table(tuple(times.tolist()), tuple(values.tolist()), _BETWEEN_TIMES[equation.data])
    series = look_up(scope, table, scope.time)
    return held(series) if scope.compiler.file.dialect == "vensim" else series


def unfed(name: str) -> Refusal:
    return Refusal(
        f'is a data variable; give the data a column for it, and add inputs = ["{name}"]'
    )
