"""A problem's priors as PyMC variables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrate._core.arrays import Values
from calibrate.inference.problem import Problem
from calibrate.inference.quiet_pymc import pm


@dataclass(frozen=True, eq=False)
class Priors:
    """Declares parameters in the PyMC model that is open."""

    problem: Problem
    # The arguments that are `pm.Data`, by parameter.
    from_data: Mapping[str, Values]

    def arguments(self, name: str) -> dict[str, Any]:
        return {**self.problem.priors[name].arguments, **self.from_data.get(name, {})}

    def variable(self, name: str) -> Any:
        """The parameter, with its own prior."""
        prior, arguments = self.problem.priors[name], self.arguments(name)
        if not prior.truncated:
            return getattr(pm, prior.dist)(name, **arguments)
        low, high = (np.float64(end) if math.isfinite(end) else None for end in prior.support)
        if prior.dist == "Normal":
            return pm.TruncatedNormal(name, **arguments, lower=low, upper=high)
        # Confining the sampler truncates the prior, up to a constant.
        return getattr(pm, prior.dist)(
            name,
            **arguments,
            default_transform=pm.distributions.transforms.Interval(low, high),
            initval=float(prior.quantile(0.5)),
        )
