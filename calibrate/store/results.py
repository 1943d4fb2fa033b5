"""Everything that has been worked out for one study."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from calibrate._core.errors import InputError
from calibrate._core.result import Result
from calibrate.study.study import Study

if TYPE_CHECKING:
    from calibrate.forecast.fit import Fit

R = TypeVar("R", bound=Result)


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A results folder, as `run`, `review` and `load` return it. It serves wherever a fit does.

    Attributes
    ----------
    study : Study
        What was analysed.
    fit : Fit or None
        None where the folder holds only the indices of a model.
    tables : dict of DataFrame
        By the stem of each file, such as "ranking".
    folder : Path
        Where it is.
    """

    study: Study
    fit: Fit | None = None
    # By the stem of their file.
    found: Mapping[str, Result] = field(default_factory=dict)
    timings: Mapping[str, float] = field(default_factory=dict)
    folder: Path | None = None
    # Of the packages that made a stored fit; empty for a new one.
    versions: Mapping[str, str] = field(default_factory=dict)
    # The stored tables that were left out as damaged, each with the error that says so.
    damaged: Mapping[str, InputError] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Results of {self.study.name} in {self.folder}: {', '.join(self.found)}>"

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables, by the stems of their files."""
        return {stem: result.to_frame() for stem, result in self.found.items()}

    def get(self, kind: type[R]) -> R | None:
        """The result of this kind, if there is one."""
        result = self.found.get(kind.stem)
        return result if isinstance(result, kind) else None

    def __getitem__(self, kind: type[R]) -> R:
        if (result := self.get(kind)) is None:
            raise KeyError(kind.stem)
        return result

    def adding(self, *results: Result) -> Results:
        """With these results in place of any of the same kinds."""
        new = {result.stem: result for result in results}
        damaged = {stem: error for stem, error in self.damaged.items() if stem not in new}
        return replace(self, found={**self.found, **new}, damaged=damaged)
