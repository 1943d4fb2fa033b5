"""The scale on which an observed output is emulated."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Floats
from calibrate.model.emulators.emulator import Emulator
from calibrate.model.families import OUT_OF_TRIALS
from calibrate.simulators.observing import ADDITIVE

_LEAST = 1e-12


@dataclass(frozen=True, eq=False)
class Link:
    """The link on which an output is emulated: asinh(output / scale), or a shifted logit.

    It is linear below `scale`, so an output may span many orders of magnitude under the prior and
    still touch 0. The scale has one value a time.
    """

    family: str
    scale: Floats

    @classmethod
    def suited_to(cls, family: str, runs: Floats, additive_noise: bool) -> Link:
        """The link for a family, scaled to finite `runs` as [run, time]."""
        sizes = np.minimum(runs, 1 - runs) if family in OUT_OF_TRIALS else runs
        typical = np.median(np.abs(sizes), axis=0)
        largest = typical.max() or np.abs(sizes).max() or 1.0
        if family in ADDITIVE:
            scale = 1e3 * (np.abs(runs).max() or 1.0) if additive_noise else 2 * largest
            return cls(family, np.full(len(typical), scale))
        return cls(family, 0.1 * np.maximum(typical, 1e-3 * largest))

    def forward(self, output: Floats) -> Floats:
        if self.family in OUT_OF_TRIALS:
            share = np.clip(output, 0, 1)
            return np.asarray(np.log((share + self.scale) / (1 - share + self.scale)))
        return np.asarray(np.arcsinh(output / self.scale))

    def inverse(self, linked: Array, xp: Any = np) -> Array:
        """The inverse link, clipped to the means that the family allows."""
        if self.family in OUT_OF_TRIALS:
            share = 0.5 + (0.5 + self.scale) * xp.tanh(linked / 2)
            return xp.clip(share, _LEAST, 1 - _LEAST)
        output = self.scale * xp.sinh(linked)
        return output if self.family in ADDITIVE else xp.maximum(output, _LEAST * self.scale)

    def slope(self, output: Floats) -> Floats:
        """The derivative of `forward`."""
        if self.family in OUT_OF_TRIALS:
            share = np.clip(output, 0, 1)
            return np.asarray(1 / (share + self.scale) + 1 / (1 - share + self.scale))
        return np.asarray(1 / np.hypot(output, self.scale))

    def variance_stabilised(self, output: Floats) -> Floats:
        """The output under its family's variance-stabilising transform."""
        if self.family in ADDITIVE:
            return output
        if self.family in OUT_OF_TRIALS:
            return np.asarray(np.arcsin(np.sqrt(np.clip(output, 0, 1))))
        positive = np.maximum(output, _LEAST * self.scale)
        return np.asarray(
            np.log(positive) if self.family in ("LogNormal", "Gamma") else positive**0.5
        )


def links_of(emulator: Emulator) -> list[Link]:
    """The link of each output that the emulator was trained on."""
    families, scales = emulator.extras["families"], emulator.extras["knees"]
    return [Link(str(family), scale) for family, scale in zip(families, scales, strict=True)]
