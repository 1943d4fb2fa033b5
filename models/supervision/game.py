"""The game's arithmetic, which runs on floats, NumPy, JAX and numba alike.

Equation numbers are those of Gong et al. (2021). The state holds noncompliance, 1 - y, in place
of y: a contractor who all but always complies then keeps the digits that say how soon they could
lapse again.
"""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from calibrate._core.arrays import Array, Values

# Supervision x, then u1 = 1 - y1 and u2 = 1 - y2.
State: TypeAlias = tuple[Array, Array, Array]
# A contractor's gap, then the three terms of their expected penalty.
Stake: TypeAlias = tuple[Array, Array, Array, Array]
# The cost of supervision, then each contractor's stake. Revenue and loss have no part in it.
Stakes: TypeAlias = tuple[Array, Stake, Stake]
# For each slope of a step: its weight, and how far along it the next slope is taken.
Method: TypeAlias = tuple[tuple[float, float], ...]

EULER: Method = ((1.0, 0.0),)
RUNGE_KUTTA: Method = ((1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0))
# Further than this outside 0 to 1, a share shows that the step was too long, and the run fails.
OVERSHOOT = 1e-3


def initial_state(values: Values) -> State:
    """The shares x, 1 - y1 and 1 - y2 at time 0."""
    return values["supervision_0"], 1 - values["compliance_1_0"], 1 - values["compliance_2_0"]


def stakes_of(values: Values) -> Stakes:
    """The terms of the payoffs that the replicator equations depend on."""

    def stake(gap: Array, k: Array) -> Stake:
        fine = k * gap  # (1)
        for_record = values["penalty_for_record"] * fine  # (2)
        for_detection = values["penalty_for_detection"] * gap  # (5)
        return gap, fine, for_record, for_detection

    return (
        values["supervision_cost"],
        stake(values["gap_1"], values["k_1"]),
        stake(values["gap_2"], values["k_2"]),
    )


def expected_penalty(x: Array, u: Array, stake: Stake) -> Array:
    """The expected penalty x P, multiplied out so that the gap / x of (5) is finite at x = 0."""
    _, fine, for_record, for_detection = stake
    return x * (fine + for_record * u) + for_detection


def incentives(state: State, stakes: Stakes) -> State:
    """The brackets of (4): x times the gain from supervising, and each gain from not complying."""
    x, u1, u2 = state
    cost, first, second = stakes
    gap_1, gap_2 = first[0], second[0]
    p1 = expected_penalty(x, u1, first)
    p2 = expected_penalty(x, u2, second)
    # When both are caught, each pays both penalties (3).
    return u1 * p1 + u2 * p2 - x * cost, gap_1 - p1 - u2 * p2, gap_2 - p2 - u1 * p1


def rates(state: State, stakes: Stakes) -> State:
    """The replicator equations (4)."""
    x, u1, u2 = state
    to_supervise, to_lapse_1, to_lapse_2 = incentives(state, stakes)
    return (1 - x) * to_supervise, u1 * (1 - u1) * to_lapse_1, u2 * (1 - u2) * to_lapse_2


def moved(state: State, slope: State, length: Array) -> State:
    """The state plus `length` times `slope`."""
    return state[0] + length * slope[0], state[1] + length * slope[1], state[2] + length * slope[2]


def advance(method: Method, state: State, stakes: Stakes, length: Array) -> State:
    """One step of an explicit Runge-Kutta method."""
    probe = after = state
    for weight, next_probe in method:
        slope = rates(probe, stakes)
        after = moved(after, slope, weight * length)
        probe = moved(state, slope, next_probe * length)
    return after


def _government_payoff(state: State, values: Values) -> Array:
    """The expectation of Table 3."""
    _, u1, u2 = state
    return incentives(state, stakes_of(values))[0] - u1 * values["loss_1"] - u2 * values["loss_2"]


def _contractor_payoff(who: int) -> Callable[[State, Values], Array]:
    """The expectation of Table 2."""

    def payoff(state: State, values: Values) -> Array:
        complying = values[f"revenue_{who}"] - values[f"investment_{who}"]
        return complying + state[who] * incentives(state, stakes_of(values))[who]

    return payoff


OUTPUTS: Mapping[str, Callable[[State, Values], Array]] = {
    "supervision": lambda state, _: state[0],
    "compliance_1": lambda state, _: 1 - state[1],
    "compliance_2": lambda state, _: 1 - state[2],
    "noncompliance": lambda state, _: (state[1] + state[2]) / 2,
    "payoff_government": _government_payoff,
    "payoff_1": _contractor_payoff(1),
    "payoff_2": _contractor_payoff(2),
}
