"""The figures of the default priors that were learned from real series."""

import math
import tomllib
from functools import cache
from importlib.resources import files

from calibrate._core.distributions import Prior

# How far series differ in a scale such as a random walk's SD. The files cannot tell; it is assumed.
SCALE_LOG_SD = 1.0
# With no bound on a random walk's SD, a rate would have no finite mean.
MOST_WANDER = 0.6


@cache
def learned_priors() -> dict[str, dict[str, float]]:
    """priors/latent.toml, by its sections."""
    return tomllib.loads((files("calibrate.priors") / "latent.toml").read_text(encoding="utf-8"))


def scale_prior(centre: float, upper: float = math.inf) -> Prior:
    """The prior of a standard deviation, about a learned figure."""
    return Prior("LogNormal", {"mu": math.log(centre), "sigma": SCALE_LOG_SD}, upper=upper)
