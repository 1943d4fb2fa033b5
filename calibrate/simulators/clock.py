"""The times and the input columns that a user's function gets, for the times that are asked."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate.model.table import Axis
from calibrate.settings import limits


@dataclass(frozen=True, eq=False)
class Clock:
    """By default, the function gets the times as they are."""

    # The times from the model's start until the data's first row.
    lead: Floats = field(default_factory=lambda: np.empty(0))
    # What is added to a time, for the function's own t.
    shift: float = 0.0
    # Each input as times and its values at them. It stays level beyond both ends.
    inputs: Mapping[str, tuple[Floats, Floats]] = field(default_factory=dict)

    def arguments(self, times: Floats) -> dict[str, Floats]:
        """`t` and the inputs. They end with the times that are asked."""
        whole = np.concatenate([self.lead[self.lead < times[0]], times])
        inputs = {name: np.interp(whole, *known) for name, known in self.inputs.items()}
        return {"t": whole + self.shift, **inputs}


def lead_in(start: float | date | None, axis: Axis | None) -> tuple[Floats, float]:
    """A clock's `lead` and `shift`. With dates, t is 0 at the start."""
    if start is None or (axis is None and isinstance(start, date)):
        return np.empty(0), 0.0
    if axis is None:
        return np.array([start], float), 0.0
    first, begins = axis.positions[0], axis.position(start, "start")
    if begins > first:
        raise InputError(f"start: it is after the first row, {axis.labels()[0]}; make it earlier")
    count = math.ceil((first - begins) / axis.step - 1e-9)
    limits.require_between("start, periods before the first row", count, 0, limits.PERIODS)
    # A function may take one step for each of t, so evenly spaced times stay so.
    even = np.allclose(np.diff(axis.positions), axis.step)
    between = first - axis.step * np.arange(count - 1 if even else 0, 0, -1)
    return np.append(begins, between), -begins if axis.period else 0.0
