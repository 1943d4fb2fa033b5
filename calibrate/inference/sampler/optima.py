"""Starting points for the chains, near the highest modes that multi-start L-BFGS finds.

The descents run in step, so that one call gives all of their gradients. SciPy's L-BFGS takes one
start at a time, and a call costs ten times what a gradient does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from calibrate._core.arrays import Array, Booleans, Floats
from calibrate._core.errors import InputError

# Optima this close in log-density to the best get chains too, so that other modes show in R-hat.
_NEARLY_BEST = 4.0
# Where this many starts all reach one height, there is no sign of false modes, and no more are
# tried.
_STARTS_TO_AGREE = 8
_MOST_GRADIENTS = 200
_HISTORY = 10
# A descent ends where its next move promises less than this, in log-density.
_LEAST_GAIN = 1e-3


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
    points, energies = starts.copy(), np.full(len(starts), np.inf)
    gradients, tries = np.zeros((2, *starts.shape))
    # Each start's last moves, newest first, and how each changed the gradient.
    moves, changes = np.zeros((2, len(starts), _HISTORY, starts.shape[1]))
    going = np.arange(len(starts))
    for _ in range(_MOST_GRADIENTS):
        reached = evaluate(points[going] + tries[going])
        better = reached.energy < energies[going]
        tries[going[~better]] /= 4
        rows, gradient = going[better], reached.gradient[better] * searched
        move, change = tries[rows], gradient - gradients[rows]
        points[rows], energies[rows] = reached.point[better], reached.energy[better]
        gradients[rows] = gradient

        curved = np.vecdot(move, change) > 0
        for memory, new in ((moves, move), (changes, change)):
            memory[rows[curved], 1:] = memory[rows[curved], :-1]
            memory[rows[curved], 0] = new[curved]
        with np.errstate(all="ignore"):
            onward = _quasi_newton(gradient, moves[rows], changes[rows])
            # Where the slope is still steepening, the last move was too short.
            onward = np.where(
                (~curved & (np.vecdot(move, gradient) < 0))[:, None], 2 * move, onward
            )
            tries[rows] = onward / np.maximum(np.abs(onward).max(axis=1, keepdims=True), 1)
            going = going[-np.vecdot(gradients[going], tries[going]) > _LEAST_GAIN]
        if not len(going):
            break
    return points, energies


def _quasi_newton(gradients: Floats, moves: Floats, changes: Floats) -> Floats:
    """L-BFGS's two-loop recursion, for each start. A remembered row of zeros does nothing."""
    curvatures = np.vecdot(moves, changes)
    weights = np.where(curvatures > 0, 1 / curvatures, 0)
    step, shares = -gradients, []
    for age in range(_HISTORY):
        shares.append(weights[:, age] * np.vecdot(moves[:, age], step))
        step -= shares[age][:, None] * changes[:, age]
    latest = changes[:, 0]
    step *= np.where(curvatures[:, 0] > 0, curvatures[:, 0] / np.vecdot(latest, latest), 1)[:, None]
    for age in reversed(range(_HISTORY)):
        share = shares[age] - weights[:, age] * np.vecdot(changes[:, age], step)
        step += share[:, None] * moves[:, age]
    return step
