"""Whether a program that has no gradient is quick enough to sample as it is."""

import time
from collections.abc import Callable

import numpy as np

from calibrate._core.arrays import Values
from calibrate.model.equations import Region

# What the direct sampler needs, roughly. Beyond the most unknowns it needs far more.
_RUNS_AN_UNKNOWN = 4000
_MOST_UNKNOWNS = 30
_MOST_SECONDS = 300
_TIMED_RUNS = 5


def is_affordable(run: Callable[[Values], object], region: Region) -> bool:
    """Times `run` across the middle of the priors."""
    if region.unknowns > _MOST_UNKNOWNS:
        return False
    seconds = []
    for level in np.linspace(0.3, 0.7, _TIMED_RUNS):
        values = {name: float(prior.quantile(level)) for name, prior in region.priors.items()}
        # The processor's time, so that a busy machine makes the same choice. A model that waits on
        # another program uses little of it, and gets a tenth of the clock's.
        began = time.thread_time(), time.perf_counter()
        run({**region.fixed, **values})
        seconds.append(max(time.thread_time() - began[0], (time.perf_counter() - began[1]) / 10))
    runs = _RUNS_AN_UNKNOWN * region.unknowns * region.sites
    return bool(np.median(seconds) * runs <= _MOST_SECONDS)
