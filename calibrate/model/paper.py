"""A model's paper, as `calibrate reproduce --out` re-analyses it: its study and its conclusions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

if TYPE_CHECKING:
    import pandas as pd

    from calibrate._core.arrays import Booleans, Floats, Values

# The results of a paper's own experiment for each of many draws, in any form that its model likes.
Runs = TypeVar("Runs")


@dataclass(frozen=True)
class Conclusion(Generic[Runs]):
    """One of a paper's conclusions, as a quantity that must lie in a range."""

    # A few words for a figure, the place in the paper, and the conclusion in our own words.
    label: str
    source: str
    claim: str
    # What `measure` gives for each draw, in words.
    quantity: str
    measure: Callable[[Runs], Floats]
    above: float = -math.inf
    at_most: float = math.inf
    # The quantity in the paper's printed tables, where they give it.
    printed: float = math.nan
    # Why this implementation cannot test it, if it cannot. There is then no verdict either way.
    untestable: str = ""
    note: str = ""

    @property
    def condition(self) -> str:
        """The range in words, such as "over 0 and at most 1"."""
        ends = {"over": self.above, "at most": self.at_most}
        return " and ".join(f"{word} {end:g}" for word, end in ends.items() if math.isfinite(end))

    def holds(self, measured: Floats) -> Booleans:
        """Whether it holds in each draw."""
        return (measured > self.above) & (measured <= self.at_most)


@dataclass(frozen=True, eq=False)
class Paper(Generic[Runs]):
    """What a paper did and concluded, and the data on which its model is calibrated."""

    # A bundled study, and whether its data are simulated.
    study: str
    simulated: bool
    # The paper's sensitivity study in a paragraph, and its design: "oat" where it has none.
    summary: str
    design: Literal["oat", "factorial"]
    # What every design varies: "levers", or the names of parameters.
    factors: str | Sequence[str]
    # A sentence on what they are varied over.
    ranges: str
    # Figures show the first two.
    outputs: tuple[str, ...]
    # Runs the paper's experiment on draws of all that the equations read.
    experiment: Callable[[Values], Runs]
    conclusions: Sequence[Conclusion[Runs]]
    # What a verdict does and does not mean for this model.
    meaning: str
    # The design's printed results, as `output`, `factor`, `index` and `value`, and where they are.
    printed: pd.DataFrame | None = None
    printed_in: str = ""
