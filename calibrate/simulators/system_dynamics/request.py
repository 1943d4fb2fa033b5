"""What a study asks of a model file, and the names by which it asks."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from calibrate._core.arrays import Floats
from calibrate.simulators.system_dynamics.syntax import key


def loosely(name: str) -> str:
    """A study's name for a variable, whatever its case and spacing."""
    plain = key(name.replace("/", " per ").replace('"', ""))
    return re.sub(r"^initial\(", "init(", re.sub(r"_?([][(),])_?", r"\1", plain))


def initial_name(stock: str) -> str:
    """The parameter that is a stock's initial value."""
    return f"INIT({stock})"


@dataclass(frozen=True, eq=False)
class Request:
    """All names are as the study spells them."""

    # Every name that the study uses.
    names: Collection[str] = ()
    # Values that replace the file's own, where they shape the graph.
    values: Mapping[str, float] = field(default_factory=dict)
    # Series that replace variables, each as times and values.
    inputs: Mapping[str, tuple[Floats, Floats]] = field(default_factory=dict)
    # How many times the file's step is halved.
    halvings: int = 0

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {loosely(name): name for name in sorted({*self.names, *self.inputs})}

    def asks_for(self, name: str) -> bool:
        return loosely(name) in self._spellings

    def spelling(self, name: str) -> str:
        """The study's, or else the file's, as a table of runs and a stored fit can hold it."""
        own = name.capitalize() if name in ("run", "time") else name.replace("/", " per ")
        return self._spellings.get(loosely(name), own)
