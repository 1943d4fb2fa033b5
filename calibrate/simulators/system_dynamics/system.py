"""A compiled model: its graph, its parameters and its clock."""

from collections.abc import Mapping
from dataclasses import dataclass

from calibrate.simulators.system_dynamics.graph import Node, Variable
from calibrate.simulators.system_dynamics.syntax import ModelFile


@dataclass(frozen=True, eq=False)
class System:
    """All names are the study's own spellings, and an array's elements are as `stock[a,b]`."""

    file: ModelFile
    # Each parameter's value in the file.
    parameters: Mapping[str, float]
    # The parameters that shape the graph, such as a delay's order, at the values built in.
    structural: Mapping[str, float]
    outputs: Mapping[str, Variable]
    # Every variable that has a value, the constants too.
    variables: Mapping[str, Variable]
    stocks: frozenset[str]
    units: Mapping[str, str]
    # The columns of the data that it reads.
    inputs: tuple[str, ...]
    time: Node
    start: float
    end: float
    step: float
    saved_every: float
    # The count of nodes in the graph.
    size: int
    warnings: tuple[str, ...]
    # For each variable that uses a function which only PySD has, that function.
    foreign: Mapping[str, str]
