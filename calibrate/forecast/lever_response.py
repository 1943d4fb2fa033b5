"""How far a lever must move for a typical site to get a given rate ratio.

A move multiplies the gap between the lever and its safe end. So a site that is near that end gains
little, and a second programme on the lever has less left to work on.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.distributions import stream
from calibrate.inference.problem import Problem
from calibrate.model.definition import Lever, Model
from calibrate.model.equations import Equations, Schedule

# The multiples of the gap that are run, 1 among them.
_FACTORS = np.concatenate([np.linspace(0, 1, 21), np.linspace(1, 3, 12)[1:]])


@dataclass(frozen=True, eq=False)
class LeverResponse:
    """The typical site's log rate ratio at each multiple of the gap."""

    log_ratios: Floats

    def split(self, ratio: Floats) -> tuple[Floats, Floats]:
        """The multiple of the gap that gives a rate ratio, and what it leaves of that ratio."""
        wanted = np.log(ratio)
        carried = np.clip(wanted, self.log_ratios[0], self.log_ratios[-1])
        factor = np.where(wanted == 0, 1.0, np.interp(carried, self.log_ratios, _FACTORS))
        return factor, np.exp(wanted - carried)


def has_room(lever: Lever, value: Floats) -> Booleans:
    """Whether a lever is still short of its safe end."""
    safe, unsafe = lever.ends
    return np.asarray((value - safe) / (unsafe - safe) > 0)


def moved(lever: Lever, value: Floats, factor: Floats) -> Floats:
    """The lever with its gap multiplied. It is never taken further out of its range."""
    ends = np.minimum(value, lever.low), np.maximum(value, lever.high)
    new = np.clip(value + (value - lever.ends[0]) * (factor - 1), *ends)
    return np.where(has_room(lever, value), new, value)


def response_of(problem: Problem, equations: Equations, lever: Lever) -> LeverResponse:
    options = tuple(problem.study.options.items())
    return _response(problem.model, options, equations, lever, float(problem.times[-1]))


@lru_cache(maxsize=16)
def _response(
    model: Model,
    options: tuple[tuple[str, str], ...],
    equations: Equations,
    lever: Lever,
    time: float,
) -> LeverResponse:
    """Studies measure a mean over sites, so this is one over draws of the default priors."""
    assert model.injury_rate is not None
    count = equations.batching.samples // 8
    sites = {name: np.full(count, value) for name, value in model.defaults(dict(options)).items()}
    for each in model.parameters:
        if each.prior and each.name in sites:
            chances = (stream(0, "typical site", each.name).permutation(count) + 0.5) / count
            sites[each.name] = each.prior.quantile(chances)
    grid = moved(lever, sites[lever.name], _FACTORS[:, None])
    values = {name: np.tile(each, len(_FACTORS)) for name, each in sites.items()}
    schedule = Schedule(values | {lever.name: grid.ravel()})
    rates = equations.run_many(schedule, np.array([time]), [model.injury_rate])[model.injury_rate]
    logs = np.log(rates).reshape(grid.shape).mean(axis=1)
    # Interpolation needs a rising curve.
    return LeverResponse(np.maximum.accumulate(logs - logs[_FACTORS == 1]))
