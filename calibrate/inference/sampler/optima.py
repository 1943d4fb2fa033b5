"""Starting points for the chains, near the highest modes that multi-start L-BFGS finds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from calibrate._core.arrays import Array, Booleans, Floats
from calibrate._core.errors import InputError

# Optima this close in log-density to the best get chains too, so that other modes show in R-hat.
_NEARLY_BEST = 4.0
# Where this many starts all reach one height, there is no sign of false modes, and no more are
# tried.
_STARTS_TO_AGREE = 8
# A start need only be near its optimum.
_STOPS = {"maxfun": 200, "ftol": 1e-6}


class Position(NamedTuple):
    """One point or several, each with its potential energy and that energy's gradient.

    The energy is infinite where the density or its gradient is not finite.
    """

    point: Array
    energy: Array
    gradient: Array


Evaluate = Callable[[Floats], Position]


def scales_of(starts: Floats) -> Floats:
    """Each unknown's SD over [start, unknown], or 1 where all starts are the same."""
    return np.where(np.ptp(starts, axis=0) > 0, starts.std(axis=0), 1.0)


def near_optima(
    evaluate: Evaluate, starts: Floats, searched: Booleans, count: int, rng: np.random.Generator
) -> Position:
    """`count` starting points, spread over the best optimum and those nearly as good.

    `starts` is [start, unknown], with an SD of about 1. Only `searched` unknowns are optimised.
    """
    points, energies = descend(evaluate, starts[:_STARTS_TO_AGREE], searched)
    if energies.max() >= energies.min() + 1 and len(starts) > _STARTS_TO_AGREE:
        more, theirs = descend(evaluate, starts[_STARTS_TO_AGREE:], searched)
        points, energies = np.vstack([points, more]), np.append(energies, theirs)
    if np.isinf(energies.min()):
        raise InputError(
            f"the model or its gradient is not finite at any of {len(starts)} draws from the "
            "priors; narrow them to where it runs, and check that it can give the data's values"
        )
    best = np.argsort(energies, kind="stable")[: sum(energies < energies.min() + _NEARLY_BEST)]
    picks = best[np.linspace(0, len(best) - 1, count).round().astype(int)]
    return _jittered(evaluate, points[picks], energies[picks], rng)


def _jittered(
    evaluate: Evaluate, optima: Floats, energies: Floats, rng: np.random.Generator
) -> Position:
    """A point near each optimum, about as far downhill as a posterior draw."""
    offsets = rng.normal(size=optima.shape)
    for _ in range(20):
        near = evaluate(optima + offsets)
        too_far = near.energy >= energies + optima.shape[1] + 2
        if not too_far.any():
            return near
        offsets[too_far] /= 2
    return evaluate(optima + np.where(too_far[:, None], 0.0, offsets))


def descend(evaluate: Evaluate, starts: Floats, searched: Booleans) -> tuple[Floats, Floats]:
    """Minimises the energy by L-BFGS from each start. Returns the points and their energies."""

    def from_one(start: Floats, first: float) -> Floats:
        def energy(point: Floats) -> tuple[float, Floats]:
            found = evaluate(point[None])
            # The line search backs away from a higher value, but stops at an infinite one.
            value = found.energy[0] if np.isfinite(found.energy[0]) else first + 1
            return value, found.gradient[0] * searched

        return np.asarray(minimize(energy, start, jac=True, method="L-BFGS-B", options=_STOPS).x)

    pairs = zip(starts, evaluate(starts).energy, strict=True)
    points = np.array([from_one(*pair) if np.isfinite(pair[1]) else pair[0] for pair in pairs])
    return points, evaluate(points).energy
